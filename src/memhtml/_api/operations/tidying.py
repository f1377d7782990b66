"""The operations that list what needs a look, and keep an item as it is."""

import shlex
from typing import TYPE_CHECKING, Annotated, NamedTuple

from memhtml._api.encoding import answer, whose
from memhtml._api.memory import Memory, home_of, labelled, own
from memhtml._api.operation import Answer, tool
from memhtml._api.operations.drafts import RecordPath
from memhtml._api.operations.filters import filter_shape, resolved
from memhtml._api.problems import Fx, Json
from memhtml._api.requests import Argument, Between, Flag
from memhtml._core.format.fields import BY_NAME
from memhtml.store import Filter, TidyKind

if TYPE_CHECKING:
    from memhtml.store import TidyCall, Tidying, TidyItem, Updated

_OPERANDS = ("path", "keep", "other")
_STILL_TO_GIVE = {"correct": " --title TITLE --body TEXT --reason WHY", "edit": " --old TEXT --new TEXT"}


class Tidy(NamedTuple):
    where: Annotated[Filter, filter_shape("workspace")]
    kinds: Annotated[tuple[TidyKind, ...], Flag("Only items of this kind. Repeatable.", name="kind")] = ()
    limit: Annotated[int, Between(1), Flag("The most items to list.", "N"), Argument()] = 20


@tool("memory_tidy", "reads")
async def tidy(fx: Fx, memory: Memory, request: Tidy) -> "Answer[Tidying]":
    """What most needs a look, best first, each with its reason and the calls that would settle it."""
    where = await resolved(fx, own(memory).root, request.where)
    found = await fx(memory.tidy(where, kinds=request.kinds, limit=request.limit))
    data = {
        "items": list(map(_item, found.items)),
        "counts": dict(found.counts),
        "total": sum(found.counts.values()),
    }
    return Answer("memory.tidy", found, data)


def _item(item: "TidyItem") -> Json:
    records = [
        {"path": record.name, "id": record.id, "title": record.title, "claim": record.claim, **whose(record)}
        for record in item.records
    ]
    return {
        "kind": item.kind,
        "path": item.records[0].name,
        **({"store": store} if (store := item.records[0].store) else {}),
        "records": records,
        "reason": item.reason,
        "calls": list(map(_call, item.calls)),
    }


def _call(call: "TidyCall") -> Json:
    """A call as a command and as a tool."""
    words = ["memhtml", call.method]
    for name, value in call.arguments.items():
        flag = f"--{BY_NAME[name].flag if name in BY_NAME else name.replace('_', '-')}"
        words += [str(value)] if name in _OPERANDS else [flag] if value is True else [flag, str(value)]
    arguments = {"target_path": call.arguments["path"]} if call.method == "correct" else dict(call.arguments)
    command = shlex.join(words) + _STILL_TO_GIVE.get(call.method, "")
    return {"when": call.when, "command": command, "tool": f"memory_{call.method}", "arguments": arguments}


class Keep(NamedTuple):
    path: RecordPath
    item: Annotated[
        str | None,
        Flag(
            "One item, as `memhtml tidy` names it. [default: all that it lists of the record]",
            "ITEM",
            once=True,
        ),
        Argument(),
    ] = None


@tool("memory_keep", "adds")
async def keep(fx: Fx, memory: Memory, request: Keep) -> "Answer[Updated]":
    """Leave an item of memory_tidy as it is. It stays off the list until something changes."""
    name, _, _ = await home_of(fx, memory, request.path)
    return await labelled(
        memory, name, answer("memory.kept", await fx(memory.keep(request.path, request.item)))
    )
