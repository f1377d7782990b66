"""How a caller gives a `Filter`. Every command that takes one has the same flags."""

from collections.abc import Iterable
from pathlib import Path

import attrs

from memhtml._api.operations.drafts import AGENTS_TYPE
from memhtml._api.operations.workspaces import is_auto, workspace_named
from memhtml._api.problems import Fx, Json, refuse
from memhtml._api.requests import Argument, Flag, Parameter, Shape, one_of, several
from memhtml._core.format.citations import place_in
from memhtml._core.format.paths import BUCKETS
from memhtml._core.format.text import quoted
from memhtml._core.format.vocabulary import MEMORY_TYPES, TASK_FILTERS
from memhtml._core.head.filter import outside_workspaces
from memhtml.head import Filter

_PARAMETERS = (
    Parameter(
        "memory_types",
        several(one_of(MEMORY_TYPES)),
        Flag(f"Only this type; repeat for any of several. One of {', '.join(MEMORY_TYPES)}.", "TYPE", "type"),
        Argument("Tasks are left out unless named.", kind=several(AGENTS_TYPE)),
    ),
    Parameter("memory_type", AGENTS_TYPE, argument=Argument()),
    Parameter(
        "workspace",
        str,
        Flag("Only under projects/NAME/. auto is the current project.", "NAME|auto"),
        Argument(may_be_empty=True),  # so that it is refused, and not taken for the whole store
    ),
    Parameter(
        "tags", several(str), Flag("Only with this tag; repeat for any of several.", "TAG", "tag"), Argument()
    ),
    Parameter("tag", str, argument=Argument()),
    Parameter("entity", str, Flag("Only about this entity.", "TYPE:NAME", once=True), Argument()),
    Parameter(
        "facets",
        several(str),
        Flag(
            "Needs this <dt>/<dd> pair. Repeat for any value of one name, and for all of several names.",
            "NAME=VALUE",
            "facet",
        ),
        Argument("name=value"),
    ),
    Parameter(
        "about",
        str,
        Flag("Only what cites this file, or one in this folder.", "FILE", once=True),
        Argument("A file or folder that it cites."),
    ),
    Parameter("para", one_of(BUCKETS), Flag("Only in this top folder."), Argument("The top folder.")),
    Parameter(
        "task_status",
        one_of(TASK_FILTERS),
        Flag("Only tasks in this state. open is any but done.", name="status", once=True),
        Argument(),
    ),
    Parameter("include_archived", bool, Flag("Archived records too."), Argument()),
    Parameter("include_expired", bool, Flag("Records whose valid-until has passed, too."), Argument()),
    Parameter(
        "as_of",
        str,
        Flag(
            "Only what was valid then: YYYY-MM-DD or any ISO 8601 time, by default in your zone.",
            "DATE",
            time="moment",
        ),
        Argument("An ISO date or instant: what was held true then."),
    ),
)
# A tool may take one value of these lists, under another name.
_PLURALS = {"memory_type": "memory_types", "tag": "tags"}


def filter_shape(*tool_arguments: str) -> Shape[Filter]:
    """Every flag of a filter, and these of its tool arguments."""
    offered = (each if each.name in tool_arguments else each._replace(argument=None) for each in _PARAMETERS)
    return Shape((each for each in offered if each.flag or each.argument), _filter)


def _filter(fx: Fx, values: Json) -> Filter:
    criteria = {_PLURALS.get(name, name): value for name, value in values.items()}
    criteria["facets"] = _facets(fx, values.get("facets", ()))
    if about := values.get("about"):
        criteria["about"] = _from_the_root(about)
    return Filter(**criteria)


def _from_the_root(about: str) -> str:
    """A file or folder as a citation names it, if it was given as absolute or from the current folder."""
    from memhtml._core.git.project.files import path_from_root, project_root  # few commands need it

    top = project_root(Path())
    return path_from_root(top, Path(), place_in(about).path) if top else about


def _facets(fx: Fx, pairs: Iterable[str]) -> dict[str, list[str]]:
    facets: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, value = map(str.strip, pair.partition("="))
        if not (name and value):
            refuse(fx, f"the facet {quoted(pair)} is not written name=value")
        facets.setdefault(name, []).append(value)
    return facets


FILTER = filter_shape()


async def resolved(fx: Fx, root: Path, where: Filter) -> Filter:
    """The filter, with the current project in place of the workspace ``auto``.

    Where there is no project, that means the records that have none, as it does in a write and in the brief.
    """
    if not is_auto(where.workspace):
        return where
    name = await workspace_named(fx, root, "auto")
    return attrs.evolve(where, workspace=name) if name else outside_workspaces(where)
