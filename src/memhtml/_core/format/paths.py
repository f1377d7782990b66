"""Slugs, record paths, hrefs and archive slots, and where a new record is filed."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Final, NamedTuple

from memhtml._core.format.model import Draft
from memhtml._core.format.text import is_blank, is_encodable, quoted
from memhtml._core.os.arguments import whole_number, wrong_argument
from memhtml._core.os.clock import instant

MAX_SLUG: Final = 80
MAX_SUFFIX: Final = 1000
UNTITLED: Final = "untitled"

# A stem is cut between words if that leaves it at least this long.
_MIN_WORD_CUT = 60
# Leaves room under 255 bytes for a date, a suffix and the extension.
_MAX_STEM_BYTES = 180
_SEPARATORS = re.compile(r"[\s./_-]+")
_LATIN_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_STROKED = str.maketrans("øłđħ", "oldh")
_WORD = re.compile("[a-z0-9]+")
# Windows takes a file with one of these names for a device, whatever its extension.
_DEVICES = frozenset(
    ("con", "prn", "aux", "nul", *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)))
)

BUCKETS: Final = ("projects", "areas", "resources", "archive")
LISTINGS: Final = ("index.html", "sitemap.xml")  # the TypeScript tool generates these from the records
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

_FILED_BY_TAG = (None, "semantic", "procedural", "precedent")


def slugify(title: str) -> str:
    """``title`` as at most 80 lower-case ASCII letters, digits and hyphens; ``untitled`` if none is left.

    >>> slugify("Crème Brûlée: v2!")
    'creme-brulee-v2'
    """
    return _kebab(title)[:MAX_SLUG].rstrip("-") or UNTITLED


def folder_name(name: str) -> str:
    """A tag's folder, and a workspace's in 1.0: the slug, with ``_`` added if Windows could not create that."""
    slug = slugify(name)
    return slug + "_" if slug in _DEVICES else slug


def workspace_folder(name: str) -> str:
    """The folder of a workspace. Case, Latin accents, spaces, ``.``, ``/``, ``-`` and ``_`` make no difference.

    A name with any other symbol, or too long a name, ends in a digest, so that it has a folder of its own.

    >>> workspace_folder("Café_API"), workspace_folder("Склад")
    ('cafe-api', 'склад')
    """
    letters = _LATIN_ACCENTS.sub("", unicodedata.normalize("NFKD", name).casefold().translate(_STROKED))
    key = unicodedata.normalize("NFC", _SEPARATORS.sub("-", letters).strip("-"))
    stem = cut_stem(_own_script(key), MAX_SLUG)
    if stem == key:
        return folder_name(key) if key.isascii() else key
    mark = hashlib.sha256(key.encode(errors="replace")).hexdigest()[:8]
    return f"{cut_stem(stem, MAX_SLUG // 2)}-{mark}".lstrip("-")


def workspace_folders(name: str) -> tuple[str, ...]:
    """The folders of a workspace: its own, and one made by hand with this very name."""
    return tuple(dict.fromkeys((workspace_folder(name), name)))


def early_folders(name: str) -> tuple[str, ...]:
    """Where a workspace also has records of release 1.0: ``untitled``, if its name has no slug.

    Any other slug, such as ``c`` for ``C++``, is a workspace of its own, and no file says which of the two it is from.
    """
    return (UNTITLED,) if slugify(name) == UNTITLED != workspace_folder(name) else ()


def workspace_problem(name: str) -> str | None:
    """Why this names no workspace, or ``None``."""
    if _SEPARATORS.sub("", unicodedata.normalize("NFKD", name)):
        return None
    return f"the workspace {quoted(name)} is blank; give a name, or leave it out"


def filing_problem(draft: Draft) -> str | None:
    """Why the draft cannot be filed in the workspace that it names, or ``None``."""
    if not isinstance(name := draft.workspace, str):
        return None
    path = explicit_path(draft) if isinstance(draft.path, str) else None
    folders = map(fold_path, workspace_folders(name))
    if (problem := workspace_problem(name)) or not path or fold_path(workspace_of(path) or "") in folders:
        return problem
    return f"the path {quoted(path)} is not in the workspace {quoted(name)}; give only one of the two"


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


def _kebab(title: str) -> str:
    if not title.isascii():
        title = "".join(c for c in unicodedata.normalize("NFKD", title) if unicodedata.category(c) != "Mn")
    return "-".join(_WORD.findall(title.lower()))


def _own_script(title: str) -> str:
    """A stem in the title's own script, for a title that has no ASCII letter or digit."""
    kept = [" "]
    for character in unicodedata.normalize("NFC", title.lower()):
        # Many scripts write vowels as marks. One that follows no letter belongs to an emoji.
        is_mark = kept[-1] != " " and unicodedata.category(character) in ("Mn", "Mc")
        kept.append(character if is_mark or character.isalnum() else " ")
    return "-".join("".join(kept).split())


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


def linked_path(href: str) -> str:
    """The path that ``href`` links to, without a ``#fragment`` or ``?query``. A file's name may hold either sign."""
    path = href_to_path(href)
    found = None if path.endswith(".html") else re.match(r".*?\.html(?=[#?])", path)
    return found[0] if found else path


def aimed_at(href: str, path: str) -> str:
    """``href`` with ``path`` in place of its `linked_path`."""
    return "/" + path + href_to_path(href).removeprefix(linked_path(href))


def followed(href: str, moves: Mapping[str, str]) -> str:
    """``href`` after these moves, each from one plain href to another."""
    to = moves.get(f"/{linked_path(href)}")
    return aimed_at(href, href_to_path(to)) if to else href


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
    year, generation = whole_number("year", year), whole_number("generation", generation)
    if year < 0 or generation < 1:
        raise wrong_argument("year and generation", "at least 0 and 1", (year, generation))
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


def explicit_path(draft: Draft) -> str | None:
    """The path that the draft asks for, normalised, if it is usable."""
    return normalize_path(draft.path) if draft.path and is_usable_path(draft.path) else None


def candidate_paths(draft: Draft, at: datetime) -> Iterator[str]:
    """The paths to try, in order: an explicit one alone, or the default place and then its suffixes."""
    if path := explicit_path(draft):
        yield path
        return
    day = instant(at)[:10].replace("-", "") + "-" if draft.memory_type == "episodic" else ""
    start, stem = f"{_folder(draft)}/{day}", file_stem(draft.title)
    # index.html is reserved for listings, and con.html cannot be checked out on Windows.
    if day or not (stem == "index" or stem in _DEVICES):
        yield f"{start}{stem}.html"
    yield from _suffixed(start, stem)


def suffixed_paths(path: str) -> Iterator[str]:
    """The paths to try when ``path`` is taken: the same with the suffixes ``-2`` to ``-1000``."""
    folder, slash, name = path.removesuffix(".html").rpartition("/")
    day = name[:9] if re.match("[0-9]{8}-.", name) else ""
    return _suffixed(folder + slash + day, name[len(day) :])


def _suffixed(start: str, stem: str) -> Iterator[str]:
    for number in range(2, MAX_SUFFIX + 1):
        suffix = f"-{number}"
        cut = cut_stem(stem, MAX_SLUG - len(suffix))
        if cut + suffix == stem:
            cut = cut_stem(stem, len(cut) - 1)
        yield f"{start}{cut}{suffix}.html"


def _folder(draft: Draft) -> str:
    if draft.memory_type == "arc":
        return "areas/arcs"
    home = f"projects/{workspace_folder(draft.workspace)}" if draft.workspace else "areas/inbox"
    if draft.memory_type == "task":
        return f"{home}/tasks"
    if not draft.workspace and draft.memory_type in _FILED_BY_TAG:
        topic = next((folder_name(tag) for tag in draft.tags if not is_blank(tag)), None)
        if topic and topic != "people":
            return f"resources/{topic}"
    return home
