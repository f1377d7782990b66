"""String helpers. The format defines whitespace, length and sort order as JavaScript does, not as Python."""

import re
from datetime import date
from typing import Final

from memhtml._core.format.secrets import redacted

LONG_TEXT: Final = 1200
"""A record of more characters is a note about many things, and no longer one fact."""

# The characters that JavaScript counts as whitespace.
WIDE_SPACE: Final = (
    " \t\n\v\f\r\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
BOM: Final = "\ufeff"
DATETIME_FORMS: Final = "YYYY-MM-DD or YYYY-MM-DDThh:mm:ssZ"

_DATETIME = re.compile(r"\d{4}-\d\d-\d\d(?:T(?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)Z)?", re.ASCII)


def trim(text: str) -> str:
    return text.strip(WIDE_SPACE)


def is_blank(text: str) -> bool:
    return not text.strip(WIDE_SPACE)


def with_lf(text: str) -> str:
    """Turn CRLF and CR into LF, as an HTML parser does."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def collapse(text: str) -> str:
    """Turn each run of ASCII whitespace into one space."""
    # Several times quicker than a pattern, which would stop at every word.
    text = text.replace("\n", " ").replace("\t", " ").replace("\r", " ").replace("\f", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text


def flatten(text: str) -> str:
    """Turn each run of `WIDE_SPACE` characters into one space, and trim."""
    if not text.isprintable():
        for space in WIDE_SPACE:
            text = text.replace(space, " ")
    return collapse(text).strip(" ")


def utf16_key(text: str) -> bytes:
    """A sort key that orders by UTF-16 code unit."""
    return text.encode("utf-16-be", "surrogatepass")


def utf16_len(text: str) -> int:
    return len(text) if text.isascii() else len(utf16_key(text)) // 2


def is_datetime(text: str) -> bool:
    """Whether ``text`` is a real day of the year 100 or later, alone or with a UTC time in whole seconds."""
    if not _DATETIME.fullmatch(text):
        return False
    try:
        return date.fromisoformat(text[:10]).year >= 100
    except ValueError:
        return False


def is_encodable(text: str) -> bool:
    """False when ``text`` holds a lone surrogate, which UTF-8 cannot carry."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def quoted(value: object) -> str:
    """``value`` for a message: short, on one line, with control characters spelled out and no credential."""
    value = redacted(value) if isinstance(value, str) else value
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def storable(text: str) -> str:
    """``text`` with its lone surrogates spelled out, as in the name of a file that is not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
