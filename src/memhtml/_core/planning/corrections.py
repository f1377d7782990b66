"""What a correction keeps of the record that it replaces: all that its draft does not replace. It does no I/O.

Only what was about the old wording stays behind. The table of fields says which fields those are.
"""

import re
from collections import defaultdict
from typing import Any

import attrs

from memhtml._core.format.fields import DATA_FIELDS, FIELDS
from memhtml._core.format.fields.kinds import as_text
from memhtml._core.format.identity import ID_GAINED, article_data, qualifier_of
from memhtml._core.format.markup import DATA_NAME
from memhtml._core.format.model import Draft, Edge, Facet, Record
from memhtml._core.format.paths import is_archived_path
from memhtml._core.format.text import flatten
from memhtml._core.format.vocabulary import passes_to_correction

_KEPT = tuple(field for field in FIELDS if field.correction == "kept")
# By these attributes an import knows which note gave a record its wording.
_IMPORT_DATA = "import-.*|shared"
# A facet as `Record.text` shows it, with each further value on an indented line.
_SHOWN_FACET = r"(?m)^- ([^:\n]++): (.*+(?:\n  .*+)*+)"


def corrected_draft(old: Record, draft: Draft) -> Draft:
    """``draft`` with the type, the items of lists and the ``article_data`` that it keeps of ``old``."""
    lists = {
        field.name: tuple(dict.fromkeys((*field.stated_by(old), *field.stated_by(draft))))
        for field in _KEPT
        if field.is_list and field.given
    }
    replaced = {name for name, *_ in draft.article_data}  # rendering refuses what is no pair
    data = [
        pair for pair in article_data(old).items() if is_callers_data(pair[0]) and pair[0] not in replaced
    ]
    kept: dict[str, Any] = {"article_data": (*draft.article_data, *data), **lists}
    return attrs.evolve(draft, memory_type=draft.memory_type or old.memory_type, **kept)


def is_callers_data(name: str) -> bool:
    """Whether this ``data-`` attribute of an article is one that a caller gave, and none of ours."""
    is_ours = f"data-{name}" in DATA_FIELDS or name == ID_GAINED or re.fullmatch(_IMPORT_DATA, name)
    return not is_ours and bool(re.fullmatch(DATA_NAME, name))


def kept_values(old: Record, draft: Draft) -> dict[str, str]:
    """The text of each field that ``old`` hands on unless the `corrected_draft` states it, for `render_with`."""
    values = {
        field.key: "\n".join(map(as_text, stated))
        for field in _KEPT
        if not (field.is_list and field.given) and (stated := field.stated_by(old))
    }
    if draft.memory_type != "task":
        values.pop("task-status", None)
    return values


def kept_facets(old: Record, new: Record) -> list[Facet]:
    """The facets of ``old`` whose names ``new`` does not have.

    Where the new prose shows one with another value, as after an edit of the old `text`, it has that value.
    """
    facets = list(old.facets)
    if (qualifier := qualifier_of(old)) is not None and Facet("workspace", qualifier) in facets:
        facets.remove(Facet("workspace", qualifier))
    replaced = {facet.name for facet in new.facets}
    if not (facets := [facet for facet in facets if facet.name not in replaced]):
        return []
    before, names = _shown_facets(old.text), {facet.name for facet in facets}
    edited = {
        name: values
        for name, values in _shown_facets(new.text).items()
        if name in names and values != before[name]
    }
    unedited = [facet for facet in facets if facet.name not in edited]
    return unedited + [Facet(name, value) for name, values in edited.items() for value in values]


def _shown_facets(text: str) -> defaultdict[str, list[str]]:
    shown: defaultdict[str, list[str]] = defaultdict(list)
    for name, values in re.findall(_SHOWN_FACET, text):
        shown[flatten(name)] += map(flatten, values.split("\n"))
    return shown


def keeps_edge(edge: Edge, old_type: str, new_type: str) -> bool:
    """Whether a correction of ``new_type`` keeps this edge of the record that it replaces.

    A ``supersedes`` edge into the archive tells of an earlier correction, so it stays in that chain. One to an
    active record was stated, as by an imported decision record.
    """
    if edge.rel == "supersedes":
        return not is_archived_path(edge.href[1:]) and (old_type == "task") == (new_type == "task")
    return passes_to_correction(edge.rel, old_type, new_type)
