// Every page works without this file. It loads the slow parts in place, keeps the place in a list, keeps what was typed
// if the server has gone, and lets "/" go to the search field.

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

// A browser restores the scroll position before the parts have loaded, when the page is still too short for it.
const parts = [...document.querySelectorAll("[data-load]")];
const leftAt = history.state?.top;
Promise.all(parts.map(load)).then(() => parts.length && leftAt && scrollTo(0, leftAt));
addEventListener("click", () => parts.length && history.replaceState({ top: scrollY }, ""));

// After Back, the filters must show what the list was made with, and not what was typed before leaving it.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form:not([method])").forEach((form) => form.reset());
});

// A form is sent only to a server that can take it. Otherwise the browser would leave the page, and lose what was typed.
const checked = new WeakSet();
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || checked.delete(form)) return;
  event.preventDefault();
  if (await fetch("./running").then((response) => response.ok, () => false)) {
    checked.add(form);
    form.requestSubmit(submitter);
  } else if (!form.querySelector(".banner")) {
    offerNewAddress(form);
  }
});

function offerNewAddress(form) {
  const banner = document.getElementById("stopped").content.firstElementChild.cloneNode(true);
  const field = banner.querySelector("input");
  const go = () => {
    const start = field.value.match(/http:\/\/(127\.0\.0\.1|localhost)(:\d+)?\/[\w-]+/);
    field.setCustomValidity(start ? "" : "Paste the whole address, with its key.");
    const isValid = field.reportValidity();
    field.setCustomValidity("");
    if (!isValid) return;
    const typed = [...new FormData(form)];
    const about = typed.filter(([name]) => ["path", "commit", "newer", "older"].includes(name));
    // A fragment is sent to no server.
    location.href = `${start[0]}/${form.getAttribute("action")}?${new URLSearchParams(about)}#typed&${new URLSearchParams(typed)}`;
  };
  banner.querySelector("button").addEventListener("click", go);
  field.addEventListener("keydown", (event) => event.key === "Enter" && (event.preventDefault(), go()));
  form.prepend(banner);
  field.focus();
}

const carriedTo = location.hash.startsWith("#typed&") && document.querySelector("form[method=post]");
if (carriedTo) {
  for (const [name, value] of new URLSearchParams(location.hash)) {
    const field = carriedTo.elements.namedItem(name);
    if (field) field.value = value;
  }
  history.replaceState(null, "", location.pathname + location.search);
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  }
});
