"""How a caller gives a record's fields. The parameters follow from the table of fields."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import attrs

from memhtml._api.operations.workspaces import is_auto, workspace_named, workspace_to_fill
from memhtml._api.problems import Fx, Json
from memhtml._api.requests import Argument, Between, Flag, Operand, Parameter, Shape, one_of, several
from memhtml._core.format.fields import BY_NAME, GIVEN, UPDATABLE, Field
from memhtml._core.format.model import Draft
from memhtml._core.format.vocabulary import MEMORY_TYPES
from memhtml.failures import InvalidMemory

if TYPE_CHECKING:
    from memhtml.store import Store

RecordPath = Annotated[str, Operand(completes="records"), Argument()]
AGENTS_TYPE = one_of(kind for kind in MEMORY_TYPES if kind != "arc")
PROVENANCE = ("session_id", "prompt_id", "turn_uuid")
CLEARABLE = (
    *(field.name for field in UPDATABLE if not field.required and field.name != "task_status"),
    "expires",
)

_TYPES = {"list": several(str), "integer": int, "number": float, "flag": bool}
_METAVARS = {"time": "DATE", "integer": "N", "number": "X"}
_HELP_ENDINGS = {
    "list": " Repeatable.",
    "time": " Give YYYY-MM-DD or any ISO 8601 time, by default in your zone.",
}
# The tool list is part of every prompt. So these get no hint, and each tool leaves out the fields that another sets.
_SELF_EVIDENT = ("title", "tags", "importance", "confidence", "task_status", "due_at", *PROVENANCE)
_NOT_IN_THE_WRITE_TOOL = ("claim", "task_status", "due_at", "valid_from", "valid_until")
_NOT_IN_THE_CORRECT_TOOL = (
    *_NOT_IN_THE_WRITE_TOOL,
    *("memory_type", "path", "strict_path", "workspace", "prompt_id", "turn_uuid"),
    *("tags", "entities", "aliases", "importance", "confidence", "pinned", "private"),
)


def parameter_of(field: Field) -> Parameter:
    """The flag and the tool argument for a row of the table."""
    shape, choices = field.kind.shape, field.kind.choices
    # A flag has two spellings, so that a change can also turn it off.
    name = f"{field.flag}/--no-{field.flag}" if shape == "flag" else field.flag
    metavar = None if choices else _METAVARS.get(shape, field.flag.rpartition("-")[2].upper())
    flag = Flag(field.about + _HELP_ENDINGS.get(shape, ""), metavar, name)
    if shape == "time":
        flag = flag._replace(time="deadline" if field.name == "due_at" else "moment")
    return Parameter(
        field.name,
        one_of(choices) if choices else _TYPES.get(shape, str),
        flag,
        Argument("" if field.name in _SELF_EVIDENT else field.about),
        Between(field.kind.low, field.kind.high) if shape in ("integer", "number") else Between(),
        field.required,
    )


_CONTENT = (
    Parameter(
        "claim", str, Flag("The fact, in one sentence. [default: the first sentence of --body]", once=True)
    ),
    Parameter(
        "body",
        str,
        Flag("A paragraph of detail. Repeatable.", join="\n\n"),
        Argument("Prose. Its first sentence is the claim."),
    ),
    Parameter(
        "article_html",
        str,
        Flag("Markup with one <mark>ed claim, instead of those two.", "HTML"),
        Argument("Instead of body: HTML with one <mark>ed claim in the first <p>."),
    ),
)
_PLACE = (
    Parameter(
        "workspace",
        str,
        Flag("File it under projects/NAME/. auto is the current project.", "NAME|auto"),
        Argument("The project.", may_be_empty=True),
    ),
    Parameter(
        "path",
        str,
        Flag("File it exactly here, such as areas/ops/retry-limit.html.", "PATH"),
        Argument("Chosen for you if left out."),
    ),
    Parameter("strict_path", bool, Flag("Refuse an unusable --path, rather than ignore it."), Argument()),
)
_EXPIRES = Parameter(
    "expires",
    str,
    Flag(
        "When it ceases to hold: a span such as 12h, 14d or 3mo, or a time.", "WHEN", once=True, time="moment"
    ),
    Argument("A time, or a span such as 14d."),
)
_TITLE = parameter_of(BY_NAME["title"])
_TYPE = parameter_of(BY_NAME["memory_type"])._replace(
    flag=Flag("See above.", "TYPE", "type"), argument=Argument(kind=AGENTS_TYPE)
)
# The author is whoever acts, and no caller may name another.
_OTHERS = [parameter_of(field) for field in GIVEN if not field.required and field.name != "author"]


def _draft(fx: Fx, values: Json) -> Draft:
    """An empty value, or an empty item of a list, counts as left out. An empty title or workspace is refused later."""
    stated = {name: value for name, value in values.items() if value != "" or name in ("title", "workspace")}
    stated.update(
        {name: tuple(filter(None, value)) for name, value in stated.items() if isinstance(value, tuple)}
    )
    return Draft(**stated)


def _draft_shape(memory_type: Parameter, not_in_the_tool: Collection[str]) -> Shape[Draft]:
    parameters = (_TITLE, memory_type, *_CONTENT, *_PLACE, *_OTHERS, _EXPIRES)
    return Shape(
        (each._replace(argument=None) if each.name in not_in_the_tool else each for each in parameters),
        _draft,
    )


def _values_of(fields: Iterable[Field], *others: Parameter) -> Shape[Json]:
    """Any of these fields and other parameters, by name."""
    optional = (parameter_of(field)._replace(required=False) for field in fields)
    return Shape((*optional, *others), lambda fx, values: values)


NEW_RECORD = _draft_shape(_TYPE, _NOT_IN_THE_WRITE_TOOL)
CORRECTION = _draft_shape(
    _TYPE._replace(required=False, flag=Flag("[default: the old record's]", "TYPE", "type")),
    _NOT_IN_THE_CORRECT_TOOL,
)
CHANGES = _values_of(UPDATABLE, _EXPIRES)
ORIGIN = _values_of(BY_NAME[name] for name in PROVENANCE)


def check_content(fx: Fx, draft: Draft) -> Draft:
    """The draft, unless it has both prose and markup, one of which would be dropped unseen."""
    if (draft.body + (draft.claim or "")).strip() and (draft.article_html or "").strip():
        fx.fail(InvalidMemory(reasons=(f"{draft.title!r} has both body and article_html; give one",)))
    return draft


async def filed(fx: Fx, store: "Store", drafts: Sequence[Draft], *, commits: bool = True) -> list[Draft]:
    """The drafts, checked by `check_content`, with the current project in place of the workspace ``auto``.

    Only a caller that ``commits`` may move the branch, which the store does to remember a new project.
    """
    drafts = [check_content(fx, draft) for draft in drafts]
    if not any(is_auto(draft.workspace) for draft in drafts):
        return drafts
    project = await (
        workspace_to_fill(fx, store, "auto") if commits else workspace_named(fx, store.root, "auto")
    )
    return [attrs.evolve(draft, workspace=project) if is_auto(draft.workspace) else draft for draft in drafts]


def rel_of(typed: str) -> Any:
    """A relation in its stored spelling. The library refuses an unknown one, and lists those that it knows."""
    return typed.lower().replace("-", "_")
