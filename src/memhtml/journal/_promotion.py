"""Copies a journal entry into a store as a memory.

Only the store records what was promoted. A promoted memory carries an entity that names its entry, and keeps it
through moves, archiving and corrections. Its author is `PROMOTER`, which a correction does not inherit, so the
author tells a version that promotion wrote from one that somebody corrected.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias, TypeVar

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.format.claims.prose import lay_out
from memhtml._core.format.facets import qualified
from memhtml._core.format.html.checks import block_tag_as_text
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.identity import PROMOTER
from memhtml._core.format.legacy import legacy_article
from memhtml._core.format.markup import escape_attribute, escape_text, write_layout
from memhtml._core.format.paths import folder_name
from memhtml._core.format.text import trim
from memhtml._core.head.cache import consult
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do, Raise
from memhtml.head import HeadView
from memhtml.journal._entry import EntryRef, JournalEntry, Promotion, PromotionOutcome
from memhtml.journal._failures import GetFailure, MemoryCorrected
from memhtml.journal._files import journal_key
from memhtml.journal._inspection import memory_path
from memhtml.record import Draft, MemoryType, Record, href_to_path, normalize_path, render_record
from memhtml.store import CorrectFailure, Handle, Store, Transaction

T = TypeVar("T")

PromoteFailure: TypeAlias = GetFailure | MemoryCorrected | CorrectFailure
"""How `Journal.promote` can fail."""

_MEMORY_TYPES: dict[str, MemoryType] = {
    "pointer": "semantic",
    "decision": "precedent",
    "plan": "procedural",
    "elimination": "verdict",
}


def title_of(entry: JournalEntry) -> str:
    """The memory's title. It names the entry's type, so that a plan found by search is not read as a fact."""
    return f"{entry.type.title()}: {entry.name.replace('-', ' ')}"


def article_of(entry: JournalEntry, project: str) -> str:
    """The memory's article. It leaves out times and links, so the same text always has the same hash."""
    facets = {"project": project, "entry": entry.name, "status": entry.status.strip()}
    terms = [f"<dt>{name}</dt><dd>{escape_text(value)}</dd>" for name, value in facets.items() if value]
    terms += [
        f"<dt>{ref.kind}</dt><dd>{_citation(ref)}</dd>"
        for ref in dict.fromkeys(entry.refs)
        if memory_path(ref) is None
    ]
    evidence = [_verbatim(entry.excerpt)] if entry.excerpt.strip() else []
    # HTML cannot carry a NUL, which an excerpt of a program's output may well hold.
    return "\n".join((_prose(entry), *evidence, "<dl>", *terms, "</dl>")).replace("\0", "\ufffd")


def _prose(entry: JournalEntry) -> str:
    heading, body = legacy_article("", title_of(entry)), trim(entry.body)
    if not body:
        return heading
    prose = legacy_article(body, title_of(entry) if body.startswith("```") else None)
    # An entry that release 1.0 promoted is known by its hash, so the text is kept as typed only where that stays.
    if content_hash(typed := write_layout(lay_out(title_of(entry), body, None))) == content_hash(prose):
        prose = typed
    # A store refuses a paragraph that spells out a block tag, but takes the same text as code.
    return f"{heading}\n{_verbatim(body)}" if block_tag_as_text(f"<article>{prose}</article>") else prose


def _verbatim(text: str) -> str:
    return f"<figure><pre><code>{escape_text(text)}</code></pre></figure>"


def _citation(ref: EntryRef) -> str:
    shown = escape_text(ref.target)
    if ref.kind in ("command", "query"):
        shown = f"<code>{shown}</code>"
    elif re.fullmatch(r"https?://\S+", ref.target, re.IGNORECASE):
        shown = f'<a href="{escape_attribute(ref.target)}">{shown}</a>'
    return f"<cite>{shown}</cite>"


async def promote(
    fx: Raise[PromoteFailure],
    directory: Path,
    entry: JournalEntry,
    store: Store,
    kind: MemoryType | None,
    workspace: str | None,
) -> Promotion:
    """Promote an entry. This is planned under the store's lock, so only one of several at once writes."""
    base, digest = await in_thread(journal_key, directory)

    async def body(tx: Transaction, head: HeadView) -> IOResult[Promotion, PromoteFailure]:
        with Do[PromoteFailure]() as fx:
            promoter = _Promoter(fx, store.root, tx, head, entry, folder_name(base), digest, workspace)
            return IOSuccess(await promoter.run(kind))
        return IOFailure(fx.failure)

    promotion, done = await fx(store.transact(body, title_of(entry), operation="promote"))
    return attrs.evolve(promotion, commit_sha=done.commit_sha, warnings=done.warnings)


@attrs.frozen
class _Promoter:
    """Makes the changes of one promotion in ``tx``, which will land on ``head``."""

    fx: Raise[PromoteFailure]
    root: Path
    tx: Transaction
    head: HeadView
    entry: JournalEntry
    project: str
    digest: str
    workspace: str | None

    async def run(self, kind: MemoryType | None) -> Promotion:
        outcome, target, memory = await self._place(kind)
        links, not_carried = await self._consult(lambda view: self._links(view, memory))
        for path in links:
            self.tx.link(target, "relates_to", path)
        return Promotion(
            name=self.entry.name,
            outcome="updated" if outcome == "unchanged" and links else outcome,
            path=memory.path,
            commit_sha=None,
            not_carried=tuple(not_carried),
        )

    async def _consult(self, reader: Callable[[HeadView], T]) -> T:
        """Read the store in a thread, since following a memory may read git's log."""
        return await consult(self.fx, self.root, self.head, reader)

    def _entity(self, name: str) -> str:
        return f"journal:{self.project}-{self.digest}/{name}"

    def _versions(self, view: HeadView, name: str) -> list[Record]:
        """The records that carry this entry's entity, active before archived, and then newest first."""
        found = filter(None, map(view.get, view.by_entity(self._entity(name))))
        # A workspace facet changes the hash by which a version is known.
        records = (qualified(record, None).value_or(record) for record in found)
        return sorted(records, key=lambda record: (not record.archived, record.created_at), reverse=True)

    async def _place(self, kind: MemoryType | None) -> tuple[PromotionOutcome, str | Handle, Record]:
        """Write, correct or find the entry's memory. Gives which was done, its name in ``tx``, and the memory."""
        fx, tx, entry = self.fx, self.tx, self.entry
        draft = Draft(
            title=title_of(entry),
            article_html=article_of(entry, self.project),
            memory_type=kind,
            tags=("journal", entry.type),
            entities=self._entity(entry.name),
            author=PROMOTER,
        )
        wanted = fx.bind(render_record(draft)).content_hash
        versions = await self._consult(lambda view: self._versions(view, entry.name))
        live = next((version for version in versions if not version.archived), None)
        # The stated hash is from the time of promotion, so it differs from the real one after an edit.
        if live and live.author == PROMOTER and live.stated_hash == live.content_hash != wanted:
            handle = tx.correct(live.path, draft)
            return "updated", handle, await fx(tx.read(handle))
        same = next((old for old in versions if wanted in (old.stated_hash, old.content_hash)), None)
        if same:
            memory = (
                live
                or await self._consult(lambda view: Tracer(fx, self.root, view).latest(same.path))
                or same
            )
            return "unchanged", memory.path, memory
        if live:
            fx.fail(MemoryCorrected(name=entry.name, path=live.path))
        kind, workspace = (
            kind or _MEMORY_TYPES[entry.type],
            self.project if self.workspace is None else self.workspace,
        )
        handle = tx.write(attrs.evolve(draft, memory_type=kind, workspace=workspace))
        memory = await fx(tx.read(handle))
        was_there = await self._consult(lambda view: view.get(memory.path))
        return "unchanged" if was_there else "created", handle, memory

    def _targets(self, view: HeadView, tracer: Tracer) -> Iterator[tuple[str, Record | str]]:
        """Yield each ref or reference that should be a link, with its memory or the reason it has none."""
        for ref in dict.fromkeys(self.entry.refs):
            if (path := memory_path(ref)) is not None:
                yield str(ref), tracer.latest(normalize_path(path)) or "the store has no such memory"
        for name in dict.fromkeys(self.entry.references):
            if name != self.entry.name:
                found = next((tracer.latest(version.path) for version in self._versions(view, name)), None)
                yield f"reference: {name}", found or "that entry has not been promoted"

    def _links(self, view: HeadView, memory: Record) -> tuple[list[str], list[tuple[str, str]]]:
        """The paths of the links that the memory lacks, and each link that it cannot have with the reason."""
        tracer = Tracer(self.fx, self.root, view)
        # An archived record's edges are never repointed, so they are compared by where they lead.
        followed = (tracer.latest(href_to_path(edge.href)) for edge in memory.links)
        linked = {record.path for record in followed if record}
        lacking, refused = [], []
        for what, target in self._targets(view, tracer):
            if isinstance(target, str):
                refused.append((what, target))
            elif target.path == memory.path or self._entity(self.entry.name) in target.entities:
                refused.append((what, "it is this entry's own memory"))
            elif target.path in linked:
                continue
            elif memory.archived:
                refused.append((what, "this entry's memory is archived"))
            elif "task" in (target.memory_type, memory.memory_type):
                refused.append((what, "a task takes no relates_to link"))
            else:
                lacking.append(target.path)
        return lacking, refused
