"""The forms that change a store. One that is refused or stale is shown again with what was typed."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, TypeVar

from starlette.responses import Response

from memhtml._api.decoding import decode
from memhtml._api.operations import changes, overview, review
from memhtml._api.operations.drafts import CHANGES, CLEARABLE
from memhtml._api.problems import Fx, Problem, refuse
from memhtml._core.format.fields import BY_NAME, UPDATABLE
from memhtml._web._diff import shown_values
from memhtml._web._visit import Failure, Notice, Visit
from memhtml.effect import Do
from memhtml.record import Draft, Record
from memhtml.store import NoConflict, RecordChanged, UndoBlocked

T = TypeVar("T")


class Outcome(NamedTuple):
    """What a form did, and the page to go to next, with its query."""

    notice: Notice
    page: str
    query: Mapping[str, str]


class Form(ABC):
    @abstractmethod
    async def show(self, fx: Fx, visit: Visit) -> Response: ...

    @abstractmethod
    async def submit(self, fx: Fx, visit: Visit) -> Outcome: ...

    @abstractmethod
    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        """The form after ``submit`` failed. This cannot fail, or what was typed would be lost."""


async def _record_at(fx: Fx, visit: Visit, field: str) -> Record:
    return (await overview.surroundings(fx, visit.store, visit.value(field))).record


async def _or_none(read: Callable[[Fx], Awaitable[T]]) -> T | None:
    with Do[Failure]() as fx:
        return await read(fx)
    _ = fx.failure  # the form is shown without it
    return None


class _RecordForm(Form):
    """A form about the record at ``path``. It sends back as ``seen`` the blob that it showed."""

    template: str

    async def show(self, fx: Fx, visit: Visit) -> Response:
        record = await _record_at(fx, visit, "path")
        fields = self.fields_of(record)
        return await visit.page(self.template, record=record, fields=fields, was=fields, updatable=UPDATABLE)

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        record = await self.current(visit)
        stale = not record or (record.path, record.blob_sha) != (visit.value("path"), visit.value("seen"))
        was = self.fields_of(record) if record else {}
        return await visit.page(
            self.template,
            409 if stale else 422,
            record=record,
            fields=was | self.typed(visit),
            was=was,
            updatable=UPDATABLE,
            stale=stale,
            problem=Problem.of(failure),
        )

    async def current(self, visit: Visit) -> Record | None:
        """What the form's record has become."""
        return await _or_none(lambda fx: overview.latest(fx, visit.store, visit.value("path")))

    def fields_of(self, record: Record) -> dict[str, str]:
        """The fields as the form starts."""
        return {}

    def typed(self, visit: Visit) -> dict[str, str]:
        """The fields to keep when the form is shown again."""
        return dict(visit.given)


def _at_record(path: str, text: str, commit_sha: str | None, warnings: tuple[str, ...]) -> Outcome:
    return Outcome(Notice(text, commit_sha, warnings), "/record", {"path": path})


class _Correct(_RecordForm):
    template = "correct"

    def fields_of(self, record: Record) -> dict[str, str]:
        return {"title": record.title, "body": record.text}

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        path, seen, reason, title, body = map(visit.value, ("path", "seen", "reason", "title", "body"))
        # The field is for Markdown, so a tag in it is meant as text.
        request = changes.Correct(
            path, Draft(title=title, body=body, literal=True), reason, if_unchanged=seen
        )
        done = (await changes.correct(fx, visit.store, request)).result
        return _at_record(
            done.path, "Corrected. The old version is archived.", done.commit_sha, done.warnings
        )


class _Update(_RecordForm):
    """Each field comes with a ``was-`` field, so that one which was left alone never undoes another's change."""

    template = "update"

    def fields_of(self, record: Record) -> dict[str, str]:
        return {field.name: "\n".join(shown_values(field, record)) for field in UPDATABLE}

    def typed(self, visit: Visit) -> dict[str, str]:
        sent = (field.name for field in UPDATABLE if field.name in visit.given)
        return {name: visit.value(name) for name in sent if visit.value(name) != visit.value(f"was-{name}")}

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        typed = {name: text.strip() for name, text in self.typed(visit).items()}
        cleared = tuple(name for name in CLEARABLE if typed.get(name) == "")
        given = {
            name: list(map(str.strip, text.split("\n"))) if BY_NAME[name].is_list else text
            for name, text in typed.items()
            if name not in cleared
        }
        request = changes.Update(
            visit.value("path"),
            decode(fx, CHANGES, CHANGES.typed(given)),
            cleared,
            if_unchanged=visit.value("seen"),
        )
        done = (await changes.update(fx, visit.store, request)).result
        text = "Updated." if done.commit_sha else "Nothing was different, so nothing was saved."
        outcome = _at_record(done.path, text, done.commit_sha, done.warnings)
        if visit.value("back") == "tasks":
            return Outcome(outcome.notice, "/tasks", visit.values("workspace"))
        return outcome


class _Archive(_RecordForm):
    template = "archive"

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        path, seen, reason = map(visit.value, ("path", "seen", "reason"))
        done = (
            await changes.archive(fx, visit.store, changes.Archive(path, reason, if_unchanged=seen))
        ).result
        return _at_record(done.to, "Archived.", done.commit_sha, done.warnings)


class _Restore(_RecordForm):
    template = "restore"

    async def current(self, visit: Visit) -> Record | None:
        # While it is in the archive, the form is about that version and not about its correction.
        return await _or_none(lambda fx: _record_at(fx, visit, "path")) or await super().current(visit)

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        request = changes.Restore(visit.value("path"), if_unchanged=visit.value("seen"))
        done = (await changes.restore(fx, visit.store, request)).result
        return _at_record(done.to, "Restored.", done.commit_sha, done.warnings)


class _Undo(Form):
    async def show(self, fx: Fx, visit: Visit) -> Response:
        return await visit.page("undo", change=await overview.change(fx, visit.store, visit.value("commit")))

    async def submit(self, fx: Fx, visit: Visit) -> Outcome:
        done = (
            await review.undo(fx, visit.store, review.Undo(visit.value("commit"), visit.value("reason")))
        ).result
        return Outcome(Notice("Undone.", done.commit_sha, done.warnings), "/activity", {})

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        change = await _or_none(lambda fx: overview.change(fx, visit.store, visit.value("commit")))
        later = failure.later if isinstance(failure, UndoBlocked) else {}
        return await visit.page(
            "undo", 409 if later else 422, change=change, later=later, problem=Problem.of(failure)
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
        done = (await review.settle(fx, visit.store, request)).result
        text = "Settled. Both records stay." if keep == "both" else "Settled. The other record is archived."
        return Outcome(Notice(text, done.commit_sha, done.warnings), "/conflicts", visit.values("workspace"))

    async def show_again(self, visit: Visit, failure: Failure) -> Response:
        newer = await _or_none(lambda fx: _record_at(fx, visit, "newer"))
        older = await _or_none(lambda fx: _record_at(fx, visit, "older"))
        status = 409 if isinstance(failure, RecordChanged | NoConflict) else 422
        return await visit.page("settle", status, newer=newer, older=older, problem=Problem.of(failure))


FORMS: dict[str, Form] = {
    "/correct": _Correct(),
    "/update": _Update(),
    "/archive": _Archive(),
    "/restore": _Restore(),
    "/undo": _Undo(),
    "/settle": _Settle(),
}
