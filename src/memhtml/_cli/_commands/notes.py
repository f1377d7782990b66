"""The commands that import notes and export records."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from memhtml._api.operation import Fx
from memhtml._api.operations import notes
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Lines, Once, Reply, command, text

if TYPE_CHECKING:
    from memhtml.store import FilesImported

_MOST_SHOWN = 20


@command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
@click.option(
    "--workspace",
    cls=Once,
    metavar="NAME|auto",
    help="The notes' project. auto is the current one, as its agent names it.",
)
@click.option("--dry-run", is_flag=True, help="Report what would be imported, and write nothing.")
@ALLOW_SECRETS
async def import_files(
    fx: Fx, call: Invocation, paths: tuple[str, ...], workspace: str | None, dry_run: bool
) -> Reply:
    """Bring in existing notes, from files or folders.

    It reads Markdown, Obsidian vaults, ADRs, CLAUDE.md, AGENTS.md, GEMINI.md, Claude Code's memory, basic-memory,
    the MCP memory server's file, mem0's JSON, and what `memhtml export` wrote. Run it again at any time: an edited
    note corrects its record, and nothing else changes.

    \b
    Example:
      memhtml import CLAUDE.md docs/adr --workspace auto
    """
    answer = await notes.import_files(
        fx, call.store(fx), paths, workspace=workspace, dry_run=dry_run, progress=call.progress("Importing")
    )
    return answer, _show_imported(answer.result)


def _show_imported(done: FilesImported) -> Lines:
    edited = f" ({done.corrected:,} edited)" * bool(done.corrected)
    yield (
        f"{'Would import' if done.dry_run else 'Imported'} {done.imported:,}{edited}, "
        f"unchanged {done.unchanged:,}, skipped {len(done.skipped):,}"
    )
    yield from _section("Skipped", [f"{it.path}: {it.reason}" for it in done.skipped])
    yield from _section("Warnings", [f"{it.path}: {it.reason}" for it in done.warnings])
    yield from _section(
        "Notes that have gone; their records stay", [f"{it.path}: {it.record}" for it in done.gone]
    )
    yield from _section("Links with no target", [f"{it.path}: {it.target}" for it in done.unresolved])


def _section(heading: str, lines: list[str]) -> Lines:
    if lines:
        yield text(heading, "bold yellow")
        yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
    if len(lines) > _MOST_SHOWN:
        yield f"  and {len(lines) - _MOST_SHOWN:,} more; --json lists them all"


@command("export")
@click.argument("directory", metavar="DIR", type=click.Path(readable=False))
async def export_files(fx: Fx, call: Invocation, directory: str) -> Reply:
    """Write each record as a Markdown file.

    The folder must be new or empty. Obsidian opens it as a vault, and `memhtml import` reads it back whole.

    \b
    Example:
      memhtml export ~/memory-vault
    """
    answer = await notes.export_files(fx, call.store(fx), directory, progress=call.progress("Exporting"))
    done = answer.result

    def lines() -> Lines:
        yield f"Exported {done.exported:,} to {done.directory}"
        yield from _section("Damaged files, left out", [f"{it.path}: {it.reason}" for it in done.skipped])

    return answer, lines()
