"""A journal entry, the rules that it obeys, and the result of promoting it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, TypeAlias, cast, final, get_args

import attrs
from returns.result import Failure, Result, Success

from memhtml._core.format.secrets import findings
from memhtml._core.format.text import is_encodable
from memhtml._core.format.vocabulary import in_listed_case
from memhtml._core.os.arguments import instance_of, strings
from memhtml.journal._failures import InvalidEntry, UnknownEntryType, quoted

EntryType: TypeAlias = Literal["pointer", "decision", "plan", "elimination"]
RefKind: TypeAlias = Literal["query", "node", "output", "command", "doc"]
EntryField: TypeAlias = Literal["type", "status", "refs", "references", "body", "excerpt"]
PromotionOutcome: TypeAlias = Literal["created", "updated", "unchanged"]

TYPES: tuple[EntryType, ...] = get_args(EntryType)
KINDS: tuple[RefKind, ...] = get_args(RefKind)
FIELDS: tuple[EntryField, ...] = get_args(EntryField)

# A file name may have 255 bytes, and the temporary file of a write adds a suffix to the entry's name.
_MAX_NAME = 230
_NAME = re.compile("[a-z0-9]+(?:-[a-z0-9]+)*")
_NAME_RULE = "A name is lower-case letters and digits, joined by single hyphens, such as import-speed-2."
_REF_RULE = (
    "A ref is `kind: target`, where kind is query, node, output, command or doc: "
    "`command: make test`, `node: file:src/app.py`, `node: memory:areas/inbox/x.html`, `doc: README.md`."
)


@final
@attrs.frozen
class EntryRef:
    """A command, file or other thing that an entry points at. ``str()`` gives it as ``kind: target``."""

    kind: RefKind
    target: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.target}"


def _refs(refs: Iterable[EntryRef]) -> tuple[EntryRef, ...]:
    return tuple(instance_of("each item of refs", ref, EntryRef) for ref in refs)


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return strings("references", names) if names else ()


@final
@attrs.frozen(kw_only=True)
class JournalEntry:
    """One entry of a journal or, given to ``update``, the fields of one that are to change.

    ``references`` names other entries. The journal stamps ``created`` and ``updated``, in Unix seconds, and
    ``revision``, which changes whenever the file does and takes no part in equality.
    """

    name: str
    type: EntryType | Literal[""] = ""
    status: str = ""
    refs: tuple[EntryRef, ...] = attrs.field(default=(), converter=_refs)
    references: tuple[str, ...] = attrs.field(default=(), converter=_names)
    body: str = ""
    excerpt: str = ""
    created: int = 0
    updated: int = 0
    revision: str = attrs.field(default="", eq=False)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Each place in the entry that seems to hold a credential."""
        return secrets_among(self, FIELDS)


def secrets_among(entry: JournalEntry, fields: Collection[EntryField]) -> tuple[str, ...]:
    """A sentence for each of these fields that seems to hold a credential."""
    texts = {
        "status": ("the status", entry.status),
        "refs": ("a ref", [ref.target for ref in entry.refs]),
        "body": ("the body", entry.body),
        "excerpt": ("the excerpt", entry.excerpt),
    }
    return findings(dict(text for field, text in texts.items() if field in fields))


def validate_entry(entry: JournalEntry) -> Result[JournalEntry, InvalidEntry | UnknownEntryType]:
    """Return the entry if it may be stored exactly as it is, or fail with the first rule that it breaks."""
    broken = next(_broken_rules(entry), None)
    return Failure(broken) if broken else Success(entry)


def is_valid(entry: JournalEntry) -> bool:
    return next(_broken_rules(entry), None) is None


def _broken_rules(entry: JournalEntry) -> Iterator[InvalidEntry | UnknownEntryType]:
    if bad := bad_name(entry.name):
        yield bad
    if entry.type not in TYPES:
        yield UnknownEntryType(type=entry.type)
    if not entry.refs:
        yield InvalidEntry(reason="an entry needs at least one ref", advice=_REF_RULE)
    yield from filter(None, map(_bad_ref, entry.refs))
    body, excerpt = entry.body.strip(), entry.excerpt.strip()
    if entry.type == "pointer" and body:
        advice = "Drop the body, or write a decision or plan."
        yield InvalidEntry(reason="a pointer has no body", advice=advice)
    if entry.type == "elimination":
        if not body:
            yield InvalidEntry(reason="an elimination needs a body, which says what was ruled out")
        if not excerpt:
            yield InvalidEntry(reason="an elimination needs an excerpt: the evidence, copied in")
    elif excerpt:
        yield InvalidEntry(reason=f"only an elimination has an excerpt, and this is a {entry.type}")
    for name in entry.references:
        if bad := bad_name(name, "reference"):
            yield bad
    if not is_encodable(_all_text(entry)):
        yield InvalidEntry(
            reason="the entry holds text that is not valid Unicode", advice="Give it as UTF-8."
        )


def bad_name(name: str, role: str = "name") -> InvalidEntry | None:
    """The failure for an invalid entry name, or ``None``. ``role`` is what the message calls the name."""
    if _NAME.fullmatch(name):
        return None
    return InvalidEntry(reason=f"{quoted(name)} is not a valid {role}", advice=_NAME_RULE)


def bad_update(name: str, mask: Iterable[str]) -> InvalidEntry | None:
    """The failure for an update whose mask or name is invalid, or ``None``."""
    for field in mask:
        if field not in FIELDS:
            return InvalidEntry(reason=f"a mask may name {', '.join(FIELDS)}, but not {quoted(field)}")
    if len(name) > _MAX_NAME:
        return InvalidEntry(reason=f"the name is longer than the limit of {_MAX_NAME} characters")
    return bad_name(name)


def _bad_ref(ref: EntryRef) -> InvalidEntry | None:
    if ref.kind not in KINDS:
        return InvalidEntry(reason=f"{quoted(ref.kind)} is not a kind of ref", advice=_REF_RULE)
    if not ref.target.strip():
        return InvalidEntry(reason=f"a {ref.kind} ref has a blank target", advice=_REF_RULE)
    return None


def parse_refs(text: str) -> Result[tuple[EntryRef, ...], InvalidEntry]:
    """Read one ``kind: target`` from each line that is not blank."""
    refs: list[EntryRef] = []
    for line in filter(str.strip, text.removeprefix("\ufeff").split("\n")):
        kind, colon, target = line.partition(":")
        if not colon:
            reason = f"the ref {quoted(line.strip())} has no kind"
            return Failure(InvalidEntry(reason=reason, advice=_REF_RULE))
        refs.append(EntryRef(cast("RefKind", kind.strip()), target.strip()))
        if bad := _bad_ref(refs[-1]):
            return Failure(bad)
    return Success(tuple(refs))


def fields_given(entry: JournalEntry) -> tuple[EntryField, ...]:
    """The fields of ``entry`` that are not empty, which an update writes when it is given no mask."""
    return tuple(field for field in FIELDS if getattr(entry, field))


def merge(
    stored: JournalEntry | None, change: JournalEntry, mask: Collection[EntryField], now: int
) -> Result[JournalEntry, InvalidEntry | UnknownEntryType]:
    """Write the fields that ``mask`` names from ``change`` over ``stored``, and validate the result."""
    change = attrs.evolve(change, type=in_listed_case(change.type, TYPES))
    base = stored or JournalEntry(name=change.name, created=now)
    merged = attrs.evolve(base, updated=now, **{str(field): getattr(change, field) for field in mask})
    if stored and merged.type != stored.type:
        reason = f"{stored.name} has the type {stored.type}, and a type cannot change"
        return Failure(InvalidEntry(reason=reason, advice="Use another name, or delete the entry first."))
    return validate_entry(merged)


def matching(entries: Iterable[JournalEntry], text: str) -> tuple[JournalEntry, ...]:
    """The entries that hold the text in any field, whatever its letter case or line breaks."""
    wanted = _folded(text)
    return tuple(entry for entry in entries if not wanted or wanted in _folded(_all_text(entry)))


def _all_text(entry: JournalEntry) -> str:
    # The fields are joined by NUL, so that a phrase cannot match across two of them.
    fields = (entry.name, entry.type, entry.status, entry.body, entry.excerpt)
    return "\0".join((*fields, *map(str, entry.refs), *entry.references))


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@final
@attrs.frozen(kw_only=True)
class Promotion:
    """The result of `Journal.promote`. ``path`` is where the entry's memory is now, perhaps under ``archive/``.

    ``not_carried`` has a pair for each ref (``node: memory:<path>``) or reference (``reference: <name>``) that
    could not become a link. The pair holds that text and the reason.
    """

    name: str
    outcome: PromotionOutcome
    path: str
    commit_sha: str | None
    not_carried: tuple[tuple[str, str], ...]
    warnings: tuple[str, ...] = ()
