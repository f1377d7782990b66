"""How a record holds an exact value under an exact key. It does no I/O.

The value is the record's text, in one fenced block, so whatever works on a text works on it. The key is a field. It is
also the claim, which keeps the content hashes of two keys with one value apart.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple
from urllib.parse import quote, unquote

from returns.result import Failure, Result, Success

from memhtml._core.format.editors import article_tag, set_data, set_meta
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.html.limits import MAX_RECORD_BYTES
from memhtml._core.format.html.markdown import OMITTED
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Record
from memhtml._core.format.parser import invalid, read_fields
from memhtml.failures import InvalidMemory

KEY: Final = "memhtml-key"
OPTIONS: Final = "memhtml-value-options"
"""The keys, in the table of fields, of a record's `key` and `value_options`."""

_LONGEST_NAME = 200
_LONGEST_INDENTED = 200_000
# Besides "/" and "%": what a title loses or cannot show, and what could be read as a tag.
_UNSAFE_IN_KEY = r"[^!-~ ]|[/%<>]|(?<![^ ]) | \Z"
_ESCAPE, _PICTURES = "\u241b", 0x2400
# HTML cannot carry NUL, CR or a lone surrogate, and shows no other control. Unicode has a picture of each control.
_UNSAFE_IN_TEXT = "[\0-\x08\x0b-\x1f\u2400-\u241f\ud800-\udfff]"
_ESCAPED = f"{_ESCAPE}([0-9a-f]{{4}})|[\u2400-\u241f]"
_FENCED = r"(?s)(`{3,}+)(?:text|json)\n(?:(.*)\n)?\1(?:\n++(.*+))?"


def key_text(parts: Sequence[str]) -> str:
    """A key as a record states it: its parts, percent-encoded where they must be, with ``/`` between them."""

    def escaped(found: re.Match[str]) -> str:
        is_shown = not found[0].isascii() and found[0].isprintable()
        return found[0] if is_shown else quote(found[0], safe="", errors="surrogatepass")

    return "/".join(re.sub(_UNSAFE_IN_KEY, escaped, part) for part in parts)


def key_parts(text: str) -> tuple[str, ...] | None:
    """The reverse of `key_text`. It is ``None`` for a text that no key has, which only a hand can have written."""
    with suppress(UnicodeError):
        parts = tuple(unquote(part, errors="surrogatepass") for part in text.split("/"))
        return parts if key_text(parts) == text else None
    return None


def name_of(key: str) -> str:
    """The title and the claim for the text of a key. A long one is cut, and ends in a digest."""
    if len(key) <= _LONGEST_NAME:
        return key
    return f"{key[:_LONGEST_NAME]}…{hashlib.sha256(key.encode()).hexdigest()[:16]}"


class Options(NamedTuple):
    """What the field `value_options` says. ``until`` is the record's ``valid_until`` with its fraction of a second."""

    is_json: bool = False
    put_at: datetime | None = None
    ranked_by: tuple[str, ...] | None = None
    ttl: timedelta | None = None
    until: datetime | None = None

    def __str__(self) -> str:
        stated = {
            "json": self.is_json or None,
            "put": self.put_at and self.put_at.isoformat(),
            "ranked": self.ranked_by,
            "ttl": None if self.ttl is None else self.ttl.total_seconds(),
            "until": self.until and self.until.isoformat(),
        }
        return json.dumps({name: value for name, value in stated.items() if value is not None})


def options_of(record: Record) -> Options:
    """The record's options. If a hand has spoilt them, it has none."""

    def moment(text: str | None) -> datetime | None:
        return datetime.fromisoformat(text).astimezone(UTC) if text else None

    with suppress(ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        stated = json.loads(record.value_options or "{}")
        return Options(
            is_json=bool(stated.get("json")),
            put_at=moment(stated.get("put")),
            ranked_by=tuple(map(str, stated["ranked"])) if "ranked" in stated else None,
            ttl=timedelta(seconds=stated["ttl"]) if "ttl" in stated else None,
            until=moment(stated.get("until")),
        )
    return Options()


def changed_at(record: Record) -> datetime:
    """When the record last changed. That is known to the microsecond if a put was the change."""
    updated, put_at = moment_of(record.updated_at), options_of(record).put_at
    return max(updated, put_at or updated)


def moment_of(date: str) -> datetime:
    """A date of a record. The format allows a 60th second, and Python does not."""
    return datetime.fromisoformat(date.replace(":60Z", ":59Z")).replace(tzinfo=UTC)


def json_text(value: dict[str, Any]) -> str:
    """A JSON object as a record shows it. Raises ``TypeError`` or ``ValueError`` as ``json.dumps`` does."""
    compact = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if len(compact) > _LONGEST_INDENTED:
        return compact
    indented = json.dumps(value, ensure_ascii=False, indent=2)
    return indented if len(indented) <= _LONGEST_INDENTED else compact


def json_object(text: str) -> dict[str, Any] | None:
    """The object that the text states in JSON, if it does."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        return value if isinstance(value, dict) else None
    return None


def exact_text(text: str) -> str:
    """The value that a record's `text` stands for. What a person has added after the fenced block is part of it."""

    def restored(found: re.Match[str]) -> str:
        return chr(int(found[1], 16) if found[1] else ord(found[0]) - _PICTURES)

    if fenced := re.fullmatch(_FENCED, text):
        text = fenced[2] or ""
        if addition := fenced[3]:
            text += addition if text[-1:] in ("", "\n") else f"\n{addition}"
    return re.sub(_ESCAPED, restored, text)


def holding(record: Record, key: str, options: Options, text: str) -> Result[Record, InvalidMemory]:
    """The record with this key, and with exactly ``text`` as its value. Fails if it would pass the size limit."""

    def shown(found: re.Match[str]) -> str:
        code = ord(found[0])
        return chr(_PICTURES + code) if code < 0x20 and code != 0x1B else f"{_ESCAPE}{code:04x}"

    html = set_data(record.html, {KEY: key, OPTIONS: str(options)})
    article = article_tag(html)
    assert article, "a record has an article"
    html = (
        f"{html[: article.end]}\n<p {OMITTED}><mark>{escape_text(name_of(key))}</mark></p>\n"
        f'<figure><pre><code data-lang="{"json" if options.is_json else "text"}">'
        f"{escape_text(re.sub(_UNSAFE_IN_TEXT, shown, text))}</code></pre></figure>\n</article>\n</body>\n</html>\n"
    )
    if record.stated_hash == record.content_hash and len(html) <= MAX_RECORD_BYTES:
        html = set_meta(html, "memhtml-content-hash", content_hash(html))
    fields = read_fields(html)
    return (
        Failure(fields) if isinstance(fields, InvalidMemory) else Success(Record(**fields, path=record.path))
    )


def with_edited_value(record: Record, text: str) -> Result[Record, InvalidMemory]:
    """A record that has a key, with the value that the edited `text` stands for. JSON must still be JSON."""
    assert record.key
    options, value = options_of(record), exact_text(text)
    if options.is_json and json_object(value) is None:
        return Failure(invalid("a program reads this text as a JSON object, and it would no longer be one"))
    return holding(record, record.key, options, value)
