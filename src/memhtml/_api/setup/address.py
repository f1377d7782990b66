"""How each client is told of a server at a URL. Its files name the variable that holds the token, never the token."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode, urlsplit

from memhtml._api.operations.workspaces import is_auto
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.setup.commands import PAGE_SIZE
from memhtml._api.tools.pages import MIN_PAGE_SIZE
from memhtml._core.format.paths import workspace_problem
from memhtml._core.format.secrets import redacted

TOKEN_VARIABLE = "MEMHTML_TOKEN"
_OPTIONS = ("workspace", "tools", "page_size")


def check_address(fx: Fx, url: str, variable: str) -> None:
    """It fails if the server would refuse the URL, or a token would be kept in a file or sent in the clear."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable) or redacted(variable) != variable:
        refuse(
            fx, f"--token-variable takes the name of a variable, such as {TOKEN_VARIABLE}, and not a token"
        )
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
    except ValueError:
        host = None
    if not host or not url.isprintable() or " " in url:
        refuse(fx, "--url must be an address such as https://memory.example.com/mcp")
    if "@" in parts.netloc or redacted(url) != url:
        refuse(fx, f"--url must hold no password or token; the client reads its token from {variable}")
    if parts.scheme == "http" and not _is_this_machine(host):
        refuse(fx, "--url must start with https://, unless the server is on this machine")
    if problem := query_problem(parts.query):
        refuse(fx, problem)


def query_problem(query: str) -> str | None:
    """A URL's mistake, by which records would go elsewhere unseen. It is not quoted, since it may be a token."""
    pairs = parse_qsl(query, keep_blank_values=True)
    options = dict(pairs)
    if len(options) < len(pairs) or options.keys() - _OPTIONS:
        return "The URL takes only workspace, tools and page_size, and each of them once."
    if "workspace" in options and (workspace_problem(options["workspace"]) or is_auto(options["workspace"])):
        return "The URL's workspace must be a name. The server cannot see your project for auto."
    if options.get("tools", "all").lower() not in ("all", "daily"):
        return "The URL's tools must be all or daily."
    size = options.get("page_size", str(MIN_PAGE_SIZE))
    if not re.fullmatch("[0-9]{1,9}", size) or int(size) < MIN_PAGE_SIZE:
        return f"The URL's page_size must be a number of characters, at least {MIN_PAGE_SIZE}."
    return None


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def full_url(url: str, tools: str) -> str:
    """The URL with the tools and the pages that a local server is registered with, unless it names its own."""
    parts = urlsplit(url)
    query = {"tools": tools, "page_size": str(PAGE_SIZE)} | dict(
        parse_qsl(parts.query, keep_blank_values=True)
    )
    return parts._replace(path=parts.path.rstrip("/") or "/mcp", query=urlencode(query), fragment="").geturl()


def remote_entry(client: str | None, url: str, variable: str) -> Json:
    """How a client reaches the server. ``None`` is any other client."""
    if client == "codex":
        return {"url": url, "bearer_token_env_var": variable}
    if client == "opencode":
        headers = {"Authorization": f"Bearer {{env:{variable}}}"}
        return {"type": "remote", "url": url, "headers": headers}
    reference = f"${{env:{variable}}}" if client in ("cursor", "vscode") else f"${{{variable}}}"
    entry: Json = {"url": url, "headers": {"Authorization": f"Bearer {reference}"}}
    return entry if client == "cursor" else {"type": "http"} | entry
