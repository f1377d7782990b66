"""``memhtml journal``: the handoff journal of the repository around the current directory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Coroutine, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from memhtml._api.operation import Answer
from memhtml._api.operations import journal as api
from memhtml._api.operations.workspaces import workspace_to_fill
from memhtml._api.problems import Fx, Problem
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command, group
from memhtml._cli._terminal import Lines, cautioned, details, stacked, table, text, text_block, warned
from memhtml._core.format.times import local_time
from memhtml.effect import Do
from memhtml.failures import TaggedFailure
from memhtml.journal import Issue, Journal, JournalEntry, open_journal

if TYPE_CHECKING:
    from rich.text import Text

_MOST_IN_A_TABLE, _WIDEST_COLUMN = 200, 40

journal = group(
    "journal",
    """Keep private handoff notes for the current git repository.

    It tells the next agent where work stopped, what was decided and what was ruled out. It is kept under
    $XDG_STATE_HOME (or ~/.local/state), never in the repository, and every worktree shares it. It is not the
    memory store: --repo matters only to verify and promote.

    \b
    Example:
      memhtml journal put faster-import --type plan --ref "command: make profile" --body "Parse lazily next."
      memhtml journal brief
    """,
)


def _directory_option() -> click.Option:
    def keep(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
        if value == "":
            raise click.BadParameter("it is empty")
        if value:
            ctx.meta[__name__] = Path(value)

    help = "Use the journal in this directory, which holds records/. [default: the repository's own]"
    return click.Option(["--dir"], metavar="DIR", help=help, expose_value=False, callback=keep)


journal.params.append(_directory_option())

_Reply: TypeAlias = tuple[Answer[Any], Lines, Iterable[str]]
"""An answer, its lines for a terminal, and the bare lines that ``-o`` prints instead."""
_Body: TypeAlias = Callable[..., Coroutine[Any, Any, _Reply]]


def _command(name: str, bare: str = "name") -> Callable[[_Body], click.Command]:
    """A subcommand with ``--dir`` and ``-o``, whose body also gets the open journal."""

    def decorate(body: _Body) -> click.Command:
        async def run(fx: Fx, call: Invocation, request: tuple[object, ...]) -> _Reply:
            directory = click.get_current_context().meta.get(__name__)
            return await body(fx, call, await fx(open_journal(directory=directory)), *request)

        @functools.wraps(body)
        async def printed(fx: Fx, call: Invocation, *request: object, output: str | None) -> Reply:
            call.json |= output == "json"
            if output != bare:
                return (await run(fx, call, request))[:2]
            with Do[TaggedFailure | Problem]() as inner:
                answer, _, lines = await run(inner, call, request)
                raise _print_bare(call, lines, answer.problem)
            raise _print_bare(call, (), Problem.of(inner.failure))

        made = command(name, journal)(printed)
        help = f"Print the JSON envelope, or only the {bare}, whether piped or not."
        choice = click.Option(
            ["-o", "--output"], type=click.Choice(["json", bare], case_sensitive=False), help=help
        )
        made.params += [choice, _directory_option()]
        return made

    return decorate


def _print_bare(call: Invocation, lines: Iterable[str], problem: Problem | None) -> click.exceptions.Exit:
    """Print the lines alone on standard output, for another program to read, and any problem on standard error."""
    call.stop_bars()
    for line in lines:
        click.echo(text(line).plain.encode())
    if problem:
        advice = (f"  {suggestion}" for suggestion in problem.suggestions)
        click.echo(stacked([f"error: {problem.error}", *advice]).plain, err=True)
    return click.exceptions.Exit(problem.status if problem else 0)


@_command("ls")
async def ls(fx: Fx, call: Invocation, book: Journal, request: api.List) -> _Reply:
    """List the entries, and what is wrong with any.

    A file that cannot be read hides no other entry. Exits 1 if an issue is an error.

    \b
    Example:
      memhtml journal ls --grep dns
    """
    answer = await api.list_entries(fx, book, request)
    found, grep = answer.result, request.grep

    def show() -> Lines:
        headings = "name", "type", "status", "updated", "about"
        if len(found.entries) > _MOST_IN_A_TABLE:
            yield _in_columns([headings, *map(_row, found.entries)])
        elif found.entries:
            yield table(headings, map(_row, found.entries))
        else:
            yield f"No entries{f' with {grep!r}' if grep else ''} in {book.directory}."
        yield from _show_issues(found.issues)

    return answer, show(), (entry.name for entry in found.entries)


@_command("get")
async def get(fx: Fx, call: Invocation, book: Journal, request: api.Get) -> _Reply:
    """Show one entry.

    \b
    Example:
      memhtml journal get faster-import
    """
    answer = await api.get(fx, book, request)
    return answer, _show_entry(answer.result), [answer.result.name]


@_command("put")
@ALLOW_SECRETS
async def put(fx: Fx, call: Invocation, book: Journal, request: api.Put) -> _Reply:
    """Create an entry, or change the fields that are given.

    NAME is lower-case words joined by hyphens. A new entry needs --type, which never changes, and a --ref,
    whose KIND is query, node, output, command or doc. --ref and --reference replace their whole list. An
    empty value changes nothing: use --clear.

    \b
    Example:
      memhtml journal put not-dns --type elimination --ref "command: make profile" \\
        --ref "node: file:src/app.py" --body "DNS is not why import is slow." --excerpt "lookup 2ms"
      memhtml journal put not-dns --amend --status done
    """
    answer = await api.put(fx, book, call.named_root, request._replace(allow_secrets=call.allow_secrets))
    return answer, cautioned(_show_entry(answer.result), answer.result.warnings), [answer.result.name]


@_command("delete")
async def delete(fx: Fx, call: Invocation, book: Journal, request: api.Delete) -> _Reply:
    """Remove an entry for good, even one that cannot be read.

    \b
    Example:
      memhtml journal delete faster-import
    """
    return await api.delete(fx, book, request), [f"Deleted {request.name}."], [request.name]


@_command("verify")
async def verify(fx: Fx, call: Invocation, book: Journal) -> _Reply:
    """Check every entry, and that its refs still resolve.

    doc and file: refs are looked for in the repository, and `node: memory:PATH` refs in the memory store,
    following moves and corrections. No command is run and no URL is fetched. Exits 1 if an issue is an error;
    a ref that is gone is only a warning. -o name lists the entries that have an issue.

    \b
    Example:
      memhtml journal verify
    """
    answer = await api.verify(fx, book, call.store(fx))
    found = answer.result
    total = f"Entries: {found.entries}. Issues: {len(found.issues) or 'none'}."
    names = dict.fromkeys(issue.path.name.removesuffix(".md") for issue in found.issues)
    return answer, itertools.chain(_show_issues(found.issues), [total]), names


@_command("brief", "markdown")
async def brief(fx: Fx, call: Invocation, book: Journal, request: api.Summarize) -> _Reply:
    """Sum up open plans, decisions and eliminations as Markdown.

    Read it at the start of a run. The newest entries come first, and the last section says what was left out.

    \b
    Example:
      memhtml journal brief --budget 4000 -o markdown
    """
    answer = await api.brief(fx, book, request)
    lines = answer.result.markdown.removesuffix("\n").split("\n")
    return answer, lines, lines


@_command("promote", "path")
@ALLOW_SECRETS
async def promote(fx: Fx, call: Invocation, book: Journal, request: api.Promote) -> _Reply:
    """Copy an entry into the memory store, where search finds it.

    Refs become citations. `node: memory:PATH` refs, and references to entries that were promoted, become
    links; any that cannot is reported. Promoting again adds nothing, unless the entry has changed: then the
    new text supersedes the old. The entry stays in the journal.

    \b
    Example:
      memhtml journal promote not-dns
    """
    store, name = call.store(fx), request.workspace
    if name is None and __name__ not in click.get_current_context().meta:  # --dir may be another project's
        name = "auto"
    answer = await api.promote(
        fx, book, store, request._replace(workspace=await workspace_to_fill(fx, store, name))
    )
    done = answer.result

    def show() -> Lines:
        said = {"created": "Promoted to", "updated": "Updated, at", "unchanged": "Already promoted, at"}
        yield f"{said[done.outcome]} {done.path}"
        for ref, reason in done.not_carried:
            yield text("not carried: ", "yellow") + text(f"{ref} ({reason})")

    return answer, cautioned(show(), done.warnings), [done.path]


@_command("cursor", "text")
async def cursor(fx: Fx, call: Invocation, book: Journal) -> _Reply:
    """Show cursor.md, where older programs noted their place.

    It is read-only. Note where work stopped in a plan instead.

    \b
    Example:
      memhtml journal cursor
    """
    answer = await api.cursor(fx, book)
    if not answer.result:
        return answer, ["This journal has no cursor."], []
    lines = answer.result.removesuffix("\n").split("\n")
    return answer, warned(lines, [answer.data["warning"]], "dim"), lines


@_command("dir", "path")
async def directory(fx: Fx, call: Invocation, book: Journal) -> _Reply:
    """Show where the journal is kept.

    \b
    Example:
      memhtml journal dir -o path
    """
    answer = api.directory(book)
    return answer, [answer.result], [answer.result]


def _show_entry(entry: JournalEntry) -> Lines:
    rows = [
        ("name", entry.name),
        ("type", entry.type),
        ("status", entry.status),
        *(("ref", str(ref)) for ref in entry.refs),
        ("references", ", ".join(entry.references)),
        ("created", _when(entry.created)),
        ("updated", _when(entry.updated)),
        ("revision", entry.revision),
    ]
    yield details(rows)
    if entry.body:
        yield from ("", text_block(entry.body))
    if entry.excerpt:
        yield from ("", text("excerpt", "dim"), text_block(entry.excerpt))


def _in_columns(rows: Sequence[Sequence[str]]) -> Text:
    """Plain lines, for more rows than rich can fit into a table in good time."""
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return stacked("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(entry: JournalEntry) -> Sequence[str]:
    about = " ".join((entry.body or str(entry.refs[0])).split())
    about = about if len(about) <= 60 else about[:59] + "…"
    return entry.name, entry.type, entry.status, _when(entry.updated)[:10], about


def _when(seconds: int) -> str:
    try:
        return local_time(datetime.fromtimestamp(seconds, UTC)) if seconds else ""
    except (ValueError, OverflowError, OSError):
        return str(seconds)


def _show_issues(issues: Iterable[Issue]) -> Lines:
    for issue in issues:
        label = text(f"{issue.severity} {issue.code}: ", "red" if issue.severity == "error" else "yellow")
        yield label + text(issue.message if issue.entry else f"{issue.path}: {issue.message}")
        yield text(f"  {issue.hint}", "dim")
