"""Where a new record goes."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Final

from memhtml._os.clock import instant
from memhtml.record._draft import Draft
from memhtml.record._paths import is_usable_path, normalize_path
from memhtml.record._slugs import MAX_SLUG, cut_stem, file_stem, folder_name, is_device_name
from memhtml.record._text import is_blank

MAX_SUFFIX: Final = 1000

_FILED_BY_TAG = (None, "semantic", "procedural", "precedent")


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
    if day or not (stem == "index" or is_device_name(stem)):
        yield f"{start}{stem}.html"
    yield from _suffixed(start, stem)


def suffixed_paths(path: str) -> Iterator[str]:
    """The paths to try when ``path`` is taken: ``-2`` to ``-1000``. It is not among them."""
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
    home = f"projects/{folder_name(draft.workspace)}" if draft.workspace else "areas/inbox"
    if draft.memory_type == "task":
        return f"{home}/tasks"
    if not draft.workspace and draft.memory_type in _FILED_BY_TAG:
        topic = next((folder_name(tag) for tag in draft.tags if not is_blank(tag)), None)
        if topic and topic != "people":
            return f"resources/{topic}"
    return home
