"""The commands that import notes and export records."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from memhtml._api.operations import notes
from memhtml._api.problems import Fx
from memhtml._api.setup.checks import clients_using
from memhtml._cli._frame import ALLOW_SECRETS, Invocation, Reply, command
from memhtml._cli._terminal import Lines, text
from memhtml._core.os.threads import in_thread

if TYPE_CHECKING:
    from memhtml.store import FilesImported

_MOST_SHOWN = 20


@command("import")
@ALLOW_SECRETS
async def import_files(fx: Fx, call: Invocation, request: notes.Import) -> Reply:
    """Bring in existing notes, from files or folders.

    It reads Markdown, Obsidian vaults, ADRs, CLAUDE.md, AGENTS.md, GEMINI.md, Claude Code's memory, basic-memory,
    the MCP memory server's file, mem0's JSON, and what `memhtml export` wrote. Run it again at any time: an edited
    note corrects its record, and a rule that you deleted from its file is archived.

    \b
    Example:
      memhtml import CLAUDE.md docs/adr --workspace auto
    """
    store = call.store(fx)
    clients = await in_thread(clients_using, store.root)
    answer = await notes.import_files(fx, store, request, clients, call.progress("Importing"))
    personal = "They are personal. `memhtml share --workspace` offers this project's to the team."
    return answer, chain(_show_imported(answer.result), [personal] if "store" in answer.data else [])


def _show_imported(done: FilesImported) -> Lines:
    edited = f" ({done.corrected:,} edited)" if done.corrected else ""
    yield (
        f"{'Would import' if done.dry_run else 'Imported'} {done.imported:,}{edited}, "
        f"unchanged {done.unchanged:,}, skipped {len(done.skipped):,}"
    )
    yield from _section("Skipped", [f"{file.path}: {file.reason}" for file in done.skipped])
    yield from _section("Warnings", [f"{file.path}: {file.reason}" for file in done.warnings])
    archived = [f"{note.path}: {note.record}" for note in done.gone if note.archived]
    kept = [f"{note.path}: {note.record}" for note in done.gone if not note.archived]
    verb = "would be" if done.dry_run else "were"
    yield from _section(f"Notes that were deleted; their records {verb} archived", archived)
    yield from _section("Notes that have gone; their records stay", kept)
    yield from _section("Links with no target", [f"{link.path}: {link.target}" for link in done.unresolved])


def _section(heading: str, lines: list[str]) -> Lines:
    if lines:
        yield text(heading, "bold yellow")
        yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
    if len(lines) > _MOST_SHOWN:
        yield f"  and {len(lines) - _MOST_SHOWN:,} more; --json lists them all"


@command("export")
async def export_files(fx: Fx, call: Invocation, request: notes.Export) -> Reply:
    """Write each record as a Markdown file.

    The folder must be new or empty. Obsidian opens it as a vault, and `memhtml import` reads it back whole.
    Without a filter, archived records are written too. With one, it writes those that `memhtml list` would show.
    In a team's project, the team's records go in the folder team inside it. If it is stopped, run it again to carry on.

    \b
    Example:
      memhtml export ~/memory-vault
    """
    answer = await notes.export_files(fx, await call.memory(fx), request, call.progress("Exporting"))
    done = answer.result

    def lines() -> Lines:
        yield f"Exported {done.exported:,} to {done.directory}"
        yield from _section(
            "Damaged files, left out", [f"{file.path}: {file.reason}" for file in done.skipped]
        )

    return answer, lines()
