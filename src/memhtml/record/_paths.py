"""Record paths, hrefs and archive slots."""

import re
import unicodedata
from typing import Final, NamedTuple

from memhtml.record._text import is_encodable, quoted

BUCKETS: Final = ("projects", "areas", "resources", "archive")
MAX_SEGMENT_BYTES: Final = 255
MAX_PATH_BYTES: Final = 1000
USABLE_PATH_RULE: Final = (
    "a record's path starts with projects/, areas/, resources/ or archive/, ends in .html, "
    "and has no . or .. segment"
)

# The year is bounded so that int() accepts it; no file system takes a longer name.
_SLOT = re.compile(r"archive/([0-9]{4,255})(?:\.([2-9]|[1-9][0-9]{1,254}))?/(.+)", re.DOTALL)

# HFS+ leaves these out when it compares names, so git does too when it looks for its own.
_HFS_IGNORED = dict.fromkeys((*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF))
_GIT_NAMES = frozenset((".git", "git~1", ".gitmodules", ".gitattributes", ".gitignore"))
# What NTFS may shorten .gitmodules and .gitattributes to, before the tilde.
_SHORT_STEMS = ("gitmod", "gi7eba", "gitatt", "gi7d29")


class Slot(NamedTuple):
    """The parts of ``archive/<year>[.<generation>]/<original>``. Slots sort oldest first."""

    year: int
    generation: int
    original: str


def normalize_path(path: str) -> str:
    """Drop leading, repeated and trailing slashes. Dots, case and backslashes stay."""
    return "/".join(filter(None, path.split("/")))


def path_to_href(path: str) -> str:
    """The href that links to ``path``. Nothing is percent-coded."""
    return path if path.startswith("/") else "/" + path


def href_to_path(href: str) -> str:
    """The path that ``href`` links to."""
    return href.removeprefix("/")


def is_usable_path(path: str) -> bool:
    """Whether ``path``, once normalised, is an ``.html`` file under one of the four top folders."""
    segments = normalize_path(path).split("/")
    return (
        segments[0] in BUCKETS
        and segments[-1].endswith(".html")
        and "." not in segments
        and ".." not in segments
    )


def archive_slot(path: str, year: int, generation: int = 1) -> str:
    """Where ``path`` goes when archived in ``year``. Later generations are for when that place is taken."""
    suffix = f".{generation}" if generation > 1 else ""
    return f"archive/{year:04d}{suffix}/{normalize_path(path)}"


def parse_slot(path: str) -> Slot | None:
    found = _SLOT.fullmatch(normalize_path(path))
    return Slot(int(found[1]), int(found[2] or 1), found[3]) if found else None


def is_archived_path(path: str) -> bool:
    return path.startswith("archive/")


def is_root_relative(href: str) -> bool:
    """Whether ``href`` starts with one slash and has no empty or dot segment before a ``?`` or ``#``."""
    closed = href.partition("#")[0].partition("?")[0] + "/"
    return href.startswith("/") and "//" not in closed and "/./" not in closed and "/../" not in closed


def workspace_of(path: str) -> str | None:
    """The folder directly under ``projects/`` that holds ``path``, or held it before it was archived."""
    slot = parse_slot(path) if is_archived_path(path) else None
    segments = (slot.original if slot else path).split("/", 2)
    return segments[1] if len(segments) == 3 and segments[0] == "projects" else None


def fold_path(path: str) -> str:
    """A key that is equal for paths which some file system takes for one: by case, or NFC against NFD."""
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


def path_problem(path: str) -> str | None:
    """Why no new record may be written at exactly ``path``, or ``None``."""
    if "\0" in path or not is_encodable(path):
        return "the path holds a NUL or a lone surrogate"
    if not is_usable_path(path):
        return f"the path is not usable: {USABLE_PATH_RULE}"
    if path != normalize_path(path):
        return f"the path has a leading, doubled or trailing slash; write {quoted(normalize_path(path))}"
    encoded = path.encode()
    if len(encoded) > MAX_PATH_BYTES:
        return f"the path is {len(encoded):,} bytes long, and the limit is {MAX_PATH_BYTES:,}"
    if max(map(len, encoded.split(b"/"))) > MAX_SEGMENT_BYTES:
        return f"a name in the path is over the limit of {MAX_SEGMENT_BYTES} bytes"
    visible = (path if path.isascii() else path.translate(_HFS_IGNORED)).lower()
    if ".git" in visible or "~" in visible:
        for name in visible.replace("\\", "/").split("/"):
            if _is_name_of_git(name):
                return f"git keeps the name {quoted(name)} for itself"
    return None


def _is_name_of_git(name: str) -> bool:
    """Whether NTFS could read ``name`` as one of git's files. Git refuses those on every system."""
    name = name.partition(":")[0].rstrip(". ")
    stem, _, number = name.partition("~")
    is_short = len(name) == 8 and number.isdigit() and any(short.startswith(stem) for short in _SHORT_STEMS)
    return is_short or name in _GIT_NAMES
