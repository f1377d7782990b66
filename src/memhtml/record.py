"""The record format: parse, hash, render and edit one HTML file, and name it. Nothing here does I/O."""

from memhtml._core.format.claims.frames import frame_key
from memhtml._core.format.editors import add_link, add_meta, remove_link, remove_meta, set_meta
from memhtml._core.format.html.dom import content_hash
from memhtml._core.format.html.limits import MAX_DEPTH, MAX_RECORD_BYTES
from memhtml._core.format.markup import render_record
from memhtml._core.format.model import Draft, Edge, Facet, Record
from memhtml._core.format.parser import parse_record
from memhtml._core.format.paths import (
    archive_slot,
    href_to_path,
    is_usable_path,
    normalize_path,
    path_to_href,
    slugify,
)
from memhtml._core.format.vocabulary import MEMORY_TYPES, RELS, MemoryType, Rel, TaskStatus

__all__ = [
    "MAX_DEPTH",
    "MAX_RECORD_BYTES",
    "MEMORY_TYPES",
    "RELS",
    "Draft",
    "Edge",
    "Facet",
    "MemoryType",
    "Record",
    "Rel",
    "TaskStatus",
    "add_link",
    "add_meta",
    "archive_slot",
    "content_hash",
    "frame_key",
    "href_to_path",
    "is_usable_path",
    "normalize_path",
    "parse_record",
    "path_to_href",
    "remove_link",
    "remove_meta",
    "render_record",
    "set_meta",
    "slugify",
]
