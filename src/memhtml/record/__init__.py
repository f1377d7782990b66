"""The record format: parse, hash, render and edit one HTML file, and name it. Nothing here does I/O."""

from memhtml.record._draft import Draft
from memhtml.record._editors import add_link, add_meta, remove_link, remove_meta, set_meta
from memhtml.record._frames import frame_key
from memhtml.record._hash import content_hash
from memhtml.record._limits import MAX_DEPTH, MAX_RECORD_BYTES
from memhtml.record._model import Edge, Facet, Record
from memhtml.record._parse import parse_record
from memhtml.record._paths import archive_slot, href_to_path, is_usable_path, normalize_path, path_to_href
from memhtml.record._render import render_record
from memhtml.record._slugs import slugify
from memhtml.record._vocabulary import MEMORY_TYPES, RELS, MemoryType, Rel, TaskStatus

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
