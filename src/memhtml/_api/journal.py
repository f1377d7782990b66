"""What the command line and the MCP server share: the JSON of each answer, and a ``put`` given as text."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias, cast

from returns.io import IOFailure, IOResult

from memhtml.effect import Do
from memhtml.journal import (
    Brief,
    EntryField,
    Inspection,
    InvalidEntry,
    Issue,
    Journal,
    JournalEntry,
    Promotion,
    UpdateFailure,
    Verification,
    parse_refs,
)
from memhtml.journal.entry import fields_given

Json: TypeAlias = dict[str, object]

CURSOR_WARNING = "The cursor is read-only and may be out of date. Note where work stopped in a plan instead."


async def put(
    journal: Journal,
    name: str,
    *,
    type: str = "",
    status: str = "",
    body: str = "",
    excerpt: str = "",
    refs: str = "",
    references: str = "",
    clear: Collection[EntryField] = (),
    allow_missing: bool = True,
    if_revision: str | None = None,
) -> IOResult[JournalEntry, UpdateFailure]:
    """Write the fields given and empty those in ``clear``. Refs are lines, and references have commas."""
    with Do[UpdateFailure]() as fx:
        change = JournalEntry(
            name=name,
            type=cast("Any", type),
            status=status,
            body=body,
            excerpt=excerpt,
            refs=fx.bind(parse_refs(refs)),
            references=filter(None, map(str.strip, references.split(","))),
        )
        given = fields_given(change)
        if both := [field for field in given if field in clear]:
            fx.fail(InvalidEntry(reason=f"{both[0]} is both given and cleared"))
        mask = (*given, *clear)
        return await journal.update(change, mask=mask, allow_missing=allow_missing, if_revision=if_revision)
    return IOFailure(fx.failure)


def entry_data(entry: JournalEntry) -> Json:
    """Empty text and lists are left out."""
    data: Json = {
        "name": entry.name,
        "type": entry.type,
        "status": entry.status,
        "refs": [{"kind": ref.kind, "target": ref.target} for ref in entry.refs],
        "references": list(entry.references),
        "created": entry.created,
        "updated": entry.updated,
        "excerpt": entry.excerpt,
        "body": entry.body,
        "revision": entry.revision,
    }
    return {key: value for key, value in data.items() if value not in ("", [])}


def inspection_data(found: Inspection) -> Json:
    return {"records": [entry_data(entry) for entry in found.entries], "issues": _issues(found.issues)}


def verification_data(found: Verification) -> Json:
    return {"records": found.entries, "issues": _issues(found.issues)}


def _issues(issues: Iterable[Issue]) -> list[Json]:
    return [
        {
            "severity": issue.severity,
            "code": issue.code,
            "path": str(issue.path),
            **({"record": issue.entry} if issue.entry else {}),
            "message": issue.message,
            "hint": issue.hint,
        }
        for issue in issues
    ]


def deletion_data(name: str) -> Json:
    return {"deleted": name}


def cursor_data(cursor: str) -> Json:
    return {"cursor": cursor, "warning": CURSOR_WARNING}


def brief_data(brief: Brief) -> Json:
    """Counts, since the names of what did not fit would themselves break the budget."""
    return {
        "markdown": brief.markdown,
        "whole": len(brief.whole),
        "shortened": len(brief.shortened),
        "omitted": len(brief.omitted),
    }


def promotion_data(promotion: Promotion) -> Json:
    return {
        "name": promotion.name,
        "outcome": promotion.outcome,
        "path": promotion.path,
        "commitSha": promotion.commit_sha,
        "notCarried": [{"ref": ref, "reason": reason} for ref, reason in promotion.not_carried],
    }
