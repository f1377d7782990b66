"""Use the pages over HTTP, as a browser with no scripts would: follow their links, and send their forms."""

import http.client
from urllib.parse import urlencode, urlsplit

from selectolax.lexbor import LexborHTMLParser


def ask(site, target, body=None, *, prefix=None, **headers):
    """A request with the headers that our own pages would send, except those given. ``None`` leaves one out."""
    address = urlsplit(site.url)
    prefix = f"/{site.key}" if prefix is None else prefix
    usual = {"Origin": site.origin} if body is not None else {}
    connection = http.client.HTTPConnection(address.hostname, address.port)
    sent = {name: value for name, value in (usual | headers).items() if value is not None}
    connection.request("GET" if body is None else "POST", prefix + target, body, sent)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def visit(site, route, **query):
    return Page(site, f"{route}?{urlencode(query)}")


def _words(node):
    return " ".join(node.text().split())


class Page:
    """The page at ``target``, after any redirect, with its parts loaded."""

    def __init__(self, site, target, body=None, came_from=None):
        referrer = came_from and f"{site.origin}/{site.key}{came_from}"
        response = ask(site, target.partition("#")[0], body, Referer=referrer)
        while response.status == 303:
            target = response.getheader("Location").removeprefix(".")
            response = ask(site, target, Referer=referrer)
        self.site, self.target, self.status, html = site, target, response.status, response.text
        parts = [holder.attributes["data-load"][1:] for holder in LexborHTMLParser(html).css("[data-load]")]
        loaded = "".join(LexborHTMLParser(ask(site, part).text).css_first("#part").html for part in parts)
        self.tree = LexborHTMLParser(html.replace("</main>", f"{loaded}</main>"))

    def texts(self, selector):
        return list(map(_words, self.tree.css(selector)))

    def text(self, selector):
        [only] = self.texts(selector)
        return only

    def _named(self, selector, name):
        return next(node for node in self.tree.css(selector) if name in _words(node))

    def link(self, name, within="main"):
        return self._named(f"{within} a", name).attributes["href"]

    def follow(self, name, within="main"):
        return Page(self.site, self.link(name, within).removeprefix("."), came_from=self.target)

    def form(self, button, **typed):
        """The target and the fields of the first form with this button."""
        form = pressed = self._named("main button", button)
        while form.tag != "form":
            form = form.parent
        fields = {node.attributes["name"]: node.attributes.get("value") or "" for node in form.css("input")}
        fields |= {node.attributes["name"]: node.text() for node in form.css("textarea")}
        for node in form.css("select"):
            fields[node.attributes["name"]] = (
                node.css_first("[selected]") or node.css_first("option")
            ).text()
        if name := pressed.attributes.get("name"):
            fields[name] = pressed.attributes["value"]
        return form.attributes["action"].removeprefix("."), fields | typed

    def press(self, button, **typed):
        target, fields = self.form(button, **typed)
        return Page(self.site, target, urlencode(fields), came_from=self.target)
