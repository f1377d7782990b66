"""Names of files and folders, made from what people type."""

import re
import unicodedata
from typing import Final

MAX_SLUG: Final = 80
UNTITLED: Final = "untitled"

# A stem is cut between words if that leaves it at least this long.
_MIN_WORD_CUT = 60
# Leaves room under 255 bytes for a date, a suffix and the extension.
_MAX_STEM_BYTES = 180
_WORD = re.compile("[a-z0-9]+")
_DEVICES = frozenset(
    ("con", "prn", "aux", "nul", *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)))
)


def slugify(title: str) -> str:
    """``title`` as at most 80 lower-case ASCII letters, digits and hyphens; ``untitled`` if none is left.

    >>> slugify("Crème Brûlée: v2!")
    'creme-brulee-v2'
    """
    return _kebab(title)[:MAX_SLUG].rstrip("-") or UNTITLED


def folder_name(name: str) -> str:
    """The folder of a workspace or a tag: its slug, with ``_`` added if Windows could not create that."""
    slug = slugify(name)
    return slug + "_" if is_device_name(slug) else slug


def file_stem(title: str) -> str:
    """A title's file name, before any date, suffix or extension."""
    return cut_stem(_kebab(title) or _own_script(title), MAX_SLUG) or UNTITLED


def cut_stem(stem: str, limit: int) -> str:
    """At most ``limit`` characters of ``stem``, ending with a whole word if one ends near the limit."""
    if not stem.isascii():
        limit = min(limit, len(stem.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore")))
    if len(stem) <= limit:
        return stem
    hyphen = stem.rfind("-", 0, limit + 1)
    return stem[: hyphen if hyphen >= _MIN_WORD_CUT else limit].rstrip("-")


def is_device_name(stem: str) -> bool:
    """Whether Windows takes ``stem`` for a device, whatever its extension."""
    return stem in _DEVICES


def _kebab(title: str) -> str:
    if not title.isascii():
        title = "".join(c for c in unicodedata.normalize("NFKD", title) if unicodedata.category(c) != "Mn")
    return "-".join(_WORD.findall(title.lower()))


def _own_script(title: str) -> str:
    kept = [" "]
    for character in unicodedata.normalize("NFC", title.lower()):
        # Many scripts write vowels as marks. One that follows no letter belongs to an emoji.
        is_mark = kept[-1] != " " and unicodedata.category(character) in ("Mn", "Mc")
        kept.append(character if is_mark or character.isalnum() else " ")
    return "-".join("".join(kept).split())
