// Every page works without this file. It loads the slow parts in place, and lets "/" go to the search field.

async function load(holder) {
  holder.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(holder.dataset.load);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    holder.replaceChildren(...page.getElementById("part").childNodes);
  } catch {
    holder.prepend("This could not be loaded. Is the server still running? ");
  }
  holder.setAttribute("aria-busy", "false");
}

document.querySelectorAll("[data-load]").forEach(load);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  }
});
