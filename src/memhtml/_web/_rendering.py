"""Turn a template and its values into a response. Every value is escaped, unless one of our filters made it markup."""

import os
import shlex
from datetime import datetime, timedelta
from functools import lru_cache
from urllib.parse import urlencode

import jinja2
from starlette.responses import Response

from memhtml._api.operations.workspaces import is_auto
from memhtml._core.format.claims.deep import opposed_claims
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.times import is_overdue
from memhtml._core.os.clock import utc_now
from memhtml._web._advice import command, in_words, label_of
from memhtml._web._diff import differences
from memhtml._web._markdown import markdown, markdown_line
from memhtml._web._names import placed, target, target_of
from memhtml._web._snippets import excerpt


def address(page: str, /, **query: object) -> str:
    """The address of one of our pages, without the values that are empty.

    It is relative, so that it keeps the key with which every page's path starts. No route has a second slash.
    """
    given = "&".join([_parameter(name, str(value)) for name, value in query.items() if value])
    return f".{page}?{given}" if given else f".{page}"


@lru_cache(1024)
def _parameter(name: str, value: str) -> str:
    if name == "workspace" and is_auto(
        value
    ):  # a link means the folder of that name, and not the current project
        value = "auto/"
    return urlencode({name: value}, safe="/:", errors="replace")


def record_address(
    path: str, record_id: str | None, since: str | None = None, store: str | None = None
) -> str:
    """A record's page. By its id, the address outlasts a move, and never leads to a later record at that path.

    For a record with no id, ``since`` does the same. It is a commit in which the record was at ``path``.
    """
    return address("/record", path=target_of(path, record_id, store), since=None if record_id else since)


def _zone() -> str:
    now = utc_now().astimezone()
    return f"{now:%Z} (UTC{now.isoformat(timespec='seconds')[19:]})" if now.utcoffset() else "UTC"


@lru_cache(1024)
def _when(moment: datetime | str, clock: str = "%H:%M") -> str:
    """A date as it is, or an instant in this machine's time zone."""
    try:
        at = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
        has_time = not isinstance(moment, str) or "T" in moment
        at = at.astimezone() if has_time else at
    except (ValueError, OverflowError):  # the format allows a 60th second, and years that have no local time
        return str(moment)
    return f"{at.day} {at:%b %Y}" + (f", {at:{clock}}" if has_time else "")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("memhtml._web"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    address=address,
    record_address=record_address,
    target_of=target_of,
    target=target,
    placed=placed,
    differences=differences,
    opposed_claims=opposed_claims,
    days_ago=lambda days: utc_now().astimezone().date() - timedelta(days=days),
    zone=_zone,
    nonce=lambda: os.urandom(8).hex(),
)
_templates.tests.update(past=lambda due: is_overdue(due, utc_now()))
_templates.filters.update(
    command=command,
    counted=_counted,
    excerpt=excerpt,
    in_words=in_words,
    label=label_of,
    field_label=lambda name: label_of(BY_NAME[name]).lower(),
    markdown=markdown,
    markdown_line=markdown_line,
    number="{:,}".format,
    shell=shlex.join,
    when=_when,
    words=lambda name: name.replace("_", " "),
    workspace=workspace_of,
)


def compile_templates() -> None:
    """Compile every template now, so that no first visit to a page waits for that."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def html_page(template: str, status: int, /, **values: object) -> Response:
    html = _templates.get_template(f"{template}.html").render(values)
    # git's messages and paths need not be UTF-8. The browser's cache must not keep what may later be purged.
    return Response(html.encode(errors="replace"), status, {"Cache-Control": "no-store"}, "text/html")
