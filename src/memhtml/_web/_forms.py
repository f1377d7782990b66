"""The forms that change a store. One that is refused or stale is shown again with what was typed."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import attrs
from starlette.responses import Response

from memhtml._api.decoding import decode
from memhtml._api.memory import TEAM, home_of
from memhtml._api.operations import changes, overview, review, writes
from memhtml._api.operations.drafts import CHANGES, CLEARABLE
from memhtml._api.problems import Fx, Problem, refuse
from memhtml._core.format.fields import BY_NAME, UPDATABLE
from memhtml._core.format.paths import workspace_of
from memhtml._core.format.rewording import reworded_markup
from memhtml._core.format.text import trim
from memhtml._core.os.threads import in_thread
from memhtml._core.planning.corrections import corrected_draft
from memhtml._web._diff import shown_values
from memhtml._web._names import parts_of, placed, target_of
from memhtml._web._rendering import record_address
from memhtml._web._visit import Failure, Notice, Place, Visit
from memhtml.effect import Do
from memhtml.record import Draft, Record
from memhtml.store import (
    Corrected,
    Edited,
    LoggedChange,
    Moved,
    NoConflict,
    RecordChanged,
    UndoBlocked,
    Updated,
    Written,
)

T = TypeVar("T")

_BLOCKERS_SHOWN = 10
_UPDATED = {field.name: field for field in UPDATABLE} | {"expires": BY_NAME["valid_until"]}


class Outcome(NamedTuple):
    """What a form did, and the page to go to next."""

    notice: Notice
    place: Place


class Form(ABC):
    @abstractmethod
    async def show(self, fx: Fx, visit: Visit) -> Response: ...

    @abstractmethod
    async def submit(self, fx: Fx, visit: Visit) -> Outcome: ...

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        """The page after ``submit`` failed. A form with fields shows them, and cannot fail, or they would be lost."""
        return await visit.page("problem", 409, problem=Problem.of(failure))


async def _record_at(fx: Fx, visit: Visit, field: str) -> Record:
    return (await overview.surroundings(fx, visit.memory, visit.value(field))).record


def _target(visit: Visit) -> str:
    """The form's record, even if another has taken its path."""
    return target_of(visit.value("path"), visit.value("id"))


async def _or_none(read: Callable[[Fx], Awaitable[T]]) -> T | None:
    with Do[Failure]() as fx:
        return await read(fx)
    _ = fx.failure  # the form is shown without it
    return None


class _RecordForm(Form):
    """A form about the record at ``path``. It sends back its ``id``, and as ``seen`` the blob that it showed."""

    template: str

    async def show(self, fx: Fx, visit: Visit) -> Response:
        record = await _record_at(fx, visit, "path")
        fields = self.fields_of(record)
        return await visit.page(self.template, record=record, fields=fields, was=fields, updatable=UPDATABLE)

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        record = await self.current(visit)
        stale = not record or (placed(record), record.blob_sha) != (visit.value("path"), visit.value("seen"))
        was = self.fields_of(record) if record else {}
        return await visit.page(
            self.template,
            409 if stale else 422,
            record=record,
            fields=was | self.typed(visit, was),
            was=was,
            updatable=UPDATABLE,
            stale=stale,
            problem=Problem.of(failure),
        )

    async def current(self, visit: Visit) -> Record | None:
        """What the form's record has become."""
        return await _or_none(lambda fx: overview.latest(fx, visit.memory, _target(visit)))

    def fields_of(self, record: Record) -> dict[str, str]:
        """The fields as the form starts."""
        return {}

    def typed(self, visit: Visit, now: dict[str, str]) -> dict[str, str]:
        """The fields to keep when the form is shown again, for a record whose fields are ``now`` these."""
        return dict(visit.given)


def _finished(
    visit: Visit, text: str, path: str, done: Corrected | Edited | Moved | Updated | Written
) -> Outcome:
    """Go back to the list that the visitor came from, or else to the record, which is now at ``path``."""
    if place := visit.last_list:
        return Outcome(
            Notice(text, done.commit_sha, done.warnings, record_address(path, done.id), path), place
        )
    record = Place("/record", {"path": target_of(path, done.id)})
    return Outcome(Notice(text, done.commit_sha, done.warnings, path=path), record)


async def _update(fx: Fx, visit: Visit, request: changes.Update) -> Outcome:
    done = (await changes.update(fx, visit.memory, request)).result
    text = "Updated." if done.commit_sha else "Nothing was different, so nothing was saved."
    return _finished(visit, text, done.path, done)


class _Correct(_RecordForm):
    """If the record has gone, ``finish`` is ``restore`` to bring it back first, or ``new`` to write another."""

    template = "correct"

    def fields_of(self, record: Record) -> dict[str, str]:
        return {"title": record.title, "body": record.text}

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        path, seen, reason, title, body = map(visit.value, ("path", "seen", "reason", "title", "body"))
        if visit.value("finish") == "new":
            return await self._write(fx, visit)
        if visit.value("finish") == "restore":
            restored = (await changes.restore(fx, visit.memory, changes.Restore(path, seen))).result
            path = target_of(restored.to, None, parts_of(path)[0])
        record = (await overview.surroundings(fx, visit.memory, path)).record
        seen = record.blob_sha if visit.value("finish") else seen
        if body.rstrip() == record.text.replace("\r", "\n"):
            return await _update(fx, visit, changes.Update(path, {"title": title}, (), seen, reason))
        draft = await self._draft(visit, record)
        done = (await changes.correct(fx, visit.memory, changes.Correct(path, draft, reason, seen))).result
        return _finished(visit, "Corrected. The old version is archived.", done.path, done)

    async def _draft(self, visit: Visit, old: Record | None) -> Draft:
        """What was typed, in the markup of ``old`` if that has any."""
        title, body = visit.value("title"), visit.value("body")
        if old and (article := await in_thread(reworded_markup, old, trim(body))):
            return Draft(title=title, article_html=article)
        # The field is for Markdown, so a tag in it is meant as text.
        return Draft(title=title, body=body, literal=True)

    async def _write(self, fx: Fx, visit: Visit) -> Outcome:
        draft = await self._draft(visit, old := await self.current(visit))
        draft = attrs.evolve(draft, workspace=workspace_of(parts_of(visit.value("path"))[1]))
        if old:
            draft = corrected_draft(old, draft)
        # What was typed for a personal record must not go to the team.
        name, store, _ = await home_of(fx, visit.memory, _target(visit))
        memory = visit.memory if name == TEAM else store
        done = (await writes.write(fx, memory, writes.Write(draft, similar=False))).result
        text = "Another record says this already." if done.deduped else "Saved as a new record."
        return _finished(visit, text, done.path, done)


class _Edit(_RecordForm):
    template = "edit"

    def fields_of(self, record: Record) -> dict[str, str]:
        return {"body": record.text}

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        record, body = await _record_at(fx, visit, "path"), visit.value("body")
        # A browser has no way to send back a lone CR.
        new = record.text if body.rstrip() == record.text.replace("\r", "\n") else body
        request = changes.Edit(
            placed(record), record.text, new, None, visit.value("reason"), visit.value("seen")
        )
        done = (await changes.edit(fx, visit.memory, request)).result
        text = "Edited." if done.commit_sha else "Nothing was different, so nothing was saved."
        return _finished(
            visit, f"{text} It now contradicts another record." if done.contradicts else text, done.path, done
        )


class _Update(_RecordForm):
    """Each field comes with a ``was-`` field, so that only what was edited is changed, down to a list's items."""

    template = "update"

    def fields_of(self, record: Record) -> dict[str, str]:
        return {name: "\n".join(shown_values(field, record)) for name, field in _UPDATED.items()}

    def typed(self, visit: Visit, now: dict[str, str]) -> dict[str, str]:
        sent = {name: visit.value(name) for name in _UPDATED if name in visit.given}
        return {
            name: _merged(was, text, now.get(name, was)) if _UPDATED[name].is_list else text
            for name, text in sent.items()
            if text != (was := visit.value(f"was-{name}"))
        }

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        record = await _record_at(fx, visit, "path")
        now = self.fields_of(record)
        typed = {name: text.strip() for name, text in self.typed(visit, now).items()}
        # Another's change is in the way only if it set a single value that this form also sets.
        singles = (name for name in typed if not _UPDATED[name].is_list)
        is_apart = record.id == visit.value("id") and all(
            now[name] == visit.value(f"was-{name}") for name in singles
        )
        cleared = tuple(name for name in CLEARABLE if typed.get(name) == "")
        given = {
            name: _items(text) if _UPDATED[name].is_list else text
            for name, text in typed.items()
            if name not in cleared
        }
        seen = record.blob_sha if is_apart else visit.value("seen")
        request = changes.Update(placed(record), decode(fx, CHANGES, CHANGES.typed(given)), cleared, seen)
        return await _update(fx, visit, request)


def _items(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split("\n"))))


def _merged(was: str, typed: str, now: str) -> str:
    """The list that was typed, with the items that others have added and removed since it ``was`` shown."""
    shown, held = set(_items(was)), _items(now)
    removed = shown.difference(held)
    kept = [item for item in _items(typed) if item not in removed]
    return "\n".join(dict.fromkeys([*kept, *(item for item in held if item not in shown)]))


class _Archive(_RecordForm):
    template = "archive"

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        path, seen, reason = map(visit.value, ("path", "seen", "reason"))
        done = (
            await changes.archive(fx, visit.memory, changes.Archive(path, reason, if_unchanged=seen))
        ).result
        return _finished(visit, "Archived.", done.to, done)


class _Restore(_RecordForm):
    template = "restore"

    async def current(self, visit: Visit) -> Record | None:
        # While it is in the archive, the form is about that version and not about its correction.
        return await _or_none(lambda fx: _record_at(fx, visit, "path")) or await super().current(visit)

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        request = changes.Restore(visit.value("path"), if_unchanged=visit.value("seen"))
        done = (await changes.restore(fx, visit.memory, request)).result
        return _finished(visit, "Restored.", done.to, done)


class _Undo(Form):
    async def show(self, fx: Fx, visit: Visit) -> Response:
        return await visit.page("undo", change=await overview.change(fx, visit.memory, visit.value("commit")))

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        done = (
            await review.undo(fx, visit.memory, review.Undo(visit.value("commit"), visit.value("reason")))
        ).result
        return Outcome(
            Notice("Undone.", done.commit_sha, done.warnings), visit.back or Place("/activity", {})
        )

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        async def logged(commit: str) -> LoggedChange | None:
            return await _or_none(lambda fx: overview.change(fx, visit.memory, commit))

        later = list(failure.later) if isinstance(failure, UndoBlocked) else []
        return await visit.page(
            "undo",
            409 if later else 422,
            change=await logged(visit.value("commit")),
            later=later,
            blockers=list(filter(None, [await logged(sha) for sha in later[:_BLOCKERS_SHOWN]])),
            problem=Problem.of(failure),
        )


class _Settle(Form):
    """A conflict between the records at ``newer`` and ``older``. ``keep`` is one of those words, or ``both``."""

    async def show(self, fx: Fx, visit: Visit) -> Response:
        newer, older = await _record_at(fx, visit, "newer"), await _record_at(fx, visit, "older")
        return await visit.page("settle", newer=newer, older=older)

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        keep, reason = visit.value("keep"), visit.value("reason")
        if keep not in ("newer", "older", "both"):
            refuse(fx, "choose which record to keep")
        kept, other = ("older", "newer") if keep == "older" else ("newer", "older")
        seen = visit.value(f"seen-{kept}"), visit.value(f"seen-{other}")
        request = review.Settle(
            visit.value(kept), visit.value(other), keep == "both", reason, if_unchanged=seen
        )
        done = (await review.settle(fx, visit.memory, request)).result
        text = "Settled. Both records stay." if keep == "both" else "Settled. The other record is archived."
        return Outcome(Notice(text, done.commit_sha, done.warnings), visit.back or Place("/conflicts", {}))

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        newer = await _or_none(lambda fx: _record_at(fx, visit, "newer"))
        older = await _or_none(lambda fx: _record_at(fx, visit, "older"))
        status = 409 if isinstance(failure, RecordChanged | NoConflict) else 422
        return await visit.page("settle", status, newer=newer, older=older, problem=Problem.of(failure))


FORMS: dict[str, Form] = {
    "/correct": _Correct(),
    "/edit": _Edit(),
    "/update": _Update(),
    "/archive": _Archive(),
    "/restore": _Restore(),
    "/undo": _Undo(),
    "/settle": _Settle(),
}
