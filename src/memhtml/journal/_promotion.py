"""Copies a journal entry into a store as a memory.

Only the store records what was promoted. A promoted memory carries an entity that names its entry, and keeps it
through moves, archiving and corrections. Its author is `_AUTHOR`, which a correction does not inherit, so the
author tells a version that promotion wrote from one that somebody corrected.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import attrs

from memhtml._core.format.claims.prose import lay_out
from memhtml._core.format.html.checks import block_tag_as_text
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.identity import qualified
from memhtml._core.format.legacy import legacy_article
from memhtml._core.format.markup import escape_attribute, escape_text, write_layout
from memhtml._core.format.paths import folder_name
from memhtml._core.format.text import trim
from memhtml._core.landing.commits import message
from memhtml._core.os.threads import in_thread
from memhtml.effect import Raise
from memhtml.journal._failures import GetFailure, MemoryCorrected
from memhtml.journal._files import journal_key
from memhtml.journal._inspection import memory_path
from memhtml.journal.entry import EntryRef, JournalEntry, Promotion, PromotionOutcome
from memhtml.record import Draft, MemoryType, Record, href_to_path, normalize_path, render_record
from memhtml.store import CorrectFailure, Store
from memhtml.store.bridge import Item, Plan, Tracer, commit_plan

PromoteFailure: TypeAlias = GetFailure | MemoryCorrected | CorrectFailure
"""How `Journal.promote` can fail."""

_AUTHOR = "memhtml journal promote"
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

    def planning(plan: Plan) -> Promotion:
        tracer = Tracer(fx, store.root, plan.view)
        return _Promoter(fx, plan, tracer, entry, folder_name(base), digest, workspace).run(kind)

    done = await commit_plan(fx, store, planning, message("promote", title_of(entry)))
    return attrs.evolve(done.value, commit_sha=done.commit_sha, warnings=done.warnings)


@attrs.frozen
class _Promoter:
    """Plans one promotion. It blocks, since following a memory may read git's log."""

    fx: Raise[PromoteFailure]
    plan: Plan
    tracer: Tracer
    entry: JournalEntry
    project: str
    digest: str
    workspace: str | None

    def run(self, kind: MemoryType | None) -> Promotion:
        outcome, memory = self._place(kind)
        edges = len(memory.edges)
        not_carried = tuple(self._link(memory))
        return Promotion(
            name=self.entry.name,
            outcome="updated" if outcome == "unchanged" and len(memory.edges) > edges else outcome,
            path=memory.path,
            commit_sha=None,
            not_carried=not_carried,
        )

    def _entity(self, name: str) -> str:
        return f"journal:{self.project}-{self.digest}/{name}"

    def _versions(self, name: str) -> list[Record]:
        """The records that carry this entry's entity, active before archived, and then newest first."""
        found = filter(None, map(self.plan.view.get, self.plan.view.by_entity(self._entity(name))))
        # A workspace facet changes the hash by which a version is known.
        records = (qualified(it, None).value_or(it) for it in found)
        return sorted(records, key=lambda it: (not it.archived, it.created_at), reverse=True)

    def _place(self, kind: MemoryType | None) -> tuple[PromotionOutcome, Item]:
        """Write, correct or find the entry's memory, and say which of these was done."""
        fx, plan, entry = self.fx, self.plan, self.entry
        draft = Draft(
            title=title_of(entry),
            article_html=article_of(entry, self.project),
            memory_type=kind,
            tags=("journal", entry.type),
            entities=self._entity(entry.name),
            author=_AUTHOR,
        )
        wanted, versions = fx.bind(render_record(draft)).content_hash, self._versions(entry.name)
        live = next((it for it in versions if not it.archived), None)
        # The stated hash is from the time of promotion, so it differs from the real one after an edit by hand.
        if live and live.author == _AUTHOR and live.stated_hash == live.content_hash != wanted:
            return "updated", plan.correct(fx, live.path, draft).item
        if same := next((it for it in versions if wanted in (it.stated_hash, it.content_hash)), None):
            return "unchanged", plan.find(fx, (live or self.tracer.latest(same.path) or same).path)
        if live:
            fx.fail(MemoryCorrected(name=entry.name, path=live.path))
        draft = attrs.evolve(
            draft, memory_type=kind or _MEMORY_TYPES[entry.type], workspace=self.workspace or self.project
        )
        placed = plan.write(fx, draft)
        return "unchanged" if placed.deduped else "created", placed.item

    def _targets(self) -> Iterator[tuple[str, Record | str]]:
        """Yield each ref or reference that should be a link, with its memory or the reason it has none."""
        for ref in dict.fromkeys(self.entry.refs):
            if (path := memory_path(ref)) is not None:
                yield str(ref), self.tracer.latest(normalize_path(path)) or "the store has no such memory"
        for name in dict.fromkeys(self.entry.references):
            if name != self.entry.name:
                found = next((self.tracer.latest(it.path) for it in self._versions(name)), None)
                yield f"reference: {name}", found or "that entry has not been promoted"

    def _link(self, memory: Item) -> Iterator[tuple[str, str]]:
        """Add the links that the memory lacks, and yield each one that it cannot have with the reason."""
        # An archived record's edges are never repointed, so they are compared by where they lead.
        followed = (self.tracer.latest(href_to_path(edge.href)) for edge in memory.edges)
        linked = {record.path for record in followed if record}
        for what, target in self._targets():
            if isinstance(target, str):
                yield what, target
            elif target.path == memory.path or self._entity(self.entry.name) in target.entities:
                yield what, "it is this entry's own memory"
            elif target.path in linked:
                continue
            elif memory.archived:
                yield what, "this entry's memory is archived"
            elif "task" in (target.memory_type, memory.record.memory_type):
                yield what, "a task takes no relates_to link"
            else:
                self.plan.link(self.fx, memory, "relates_to", target.path)
