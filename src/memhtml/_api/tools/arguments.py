"""Read a tool's arguments as their sender meant them, and refuse any that could be read in two ways."""

import difflib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from returns.result import Failure, Result, Success

from memhtml._api.encoding import snake_case
from memhtml._api.operation import Json, Tool
from memhtml._core.format.text import is_encodable, quoted

# Any other unknown name is refused: to ignore a `dry_run` or a `project` would do what nobody asked for.
_ADDED_BY_CLIENTS = ("wait_for_previous", "_meta")
_MEANINGFUL_WHEN_EMPTY = ("if_revision",)


def checked(tool: Tool[..., Any], arguments: object) -> Result[Json, str]:
    """The arguments with which to run the tool, or what is wrong with them. It needs the jsonschema package."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    if isinstance(arguments, dict):  # a framework passes on whatever JSON the model wrote
        arguments = {name: value for name, value in arguments.items() if name not in _ADDED_BY_CLIENTS}
    meant: Json = _as_meant(arguments, tool.schema)
    if complaint := next(_unknown_names(meant, tool.schema, tool.name), None):
        return Failure(complaint)
    if error := best_match(Draft202012Validator(tool.schema).iter_errors(meant)):
        return Failure(f"{'.'.join(map(str, (tool.name, *error.absolute_path)))}: {error.message[-400:]}")
    return Success(meant)


def _as_meant(value: Any, schema: Json) -> Any:
    """The value in the type that ``schema`` asks for, if it can mean only one such thing. Otherwise it stays."""
    kind = schema.get("type")
    if isinstance(value, str) and kind not in ("string", None):
        value = _from_text(value.strip(), kind)
    match kind, value:
        case "object", dict():
            return _fields(value, schema)
        case "array", list():
            return [_as_meant(item, schema["items"]) for item in value if item not in (None, "")]
        case "array", dict():
            return [_as_meant(value, schema["items"])]
        case "string", str():
            return next((it for it in schema.get("enum", ()) if _folded(it) == _folded(value)), value)
        case "string", int() if not isinstance(value, bool):
            return str(value)
        case "integer" | "number", float() if value.is_integer():
            return int(value)
    return value


def _fields(given: Json, schema: Json) -> Json:
    """An object without the optional fields that are null or empty, which is how some models leave them out."""
    kept = {}
    for name, value in given.items():
        meant = _as_meant(value, schema["properties"].get(name, {}))
        may_be_empty = name in schema.get("required", ()) or name in _MEANINGFUL_WHEN_EMPTY
        if meant is not None and (may_be_empty or meant not in ("", [])):
            kept[name] = meant
    return kept


def _from_text(text: str, kind: object) -> Any:
    """What a string stands for where another type belongs: its JSON, or a list of this one item."""
    if kind == "boolean":
        text = text.lower()
    if kind == "array" and text not in ("", "null") and not text.startswith(("[", "{", '"')):
        return text if "," in text else [text]  # "a,b" may be one item or two
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if is_encodable(json.dumps(value, ensure_ascii=False, allow_nan=False)):
            return value
    return text


def _folded(choice: str) -> str:
    return re.sub("[- ]", "_", choice.strip().lower())


def _unknown_names(value: Any, schema: Json, where: str) -> Iterator[str]:
    if isinstance(value, list) and "items" in schema:
        for at, item in enumerate(value):
            yield from _unknown_names(item, schema["items"], f"{where}.{at}")
    elif isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        for name, item in value.items():
            if name in known:
                yield from _unknown_names(item, known[name], f"{where}.{name}")
                continue
            spelled = name.lower() if name.isupper() else snake_case(name).strip("_")
            near = difflib.get_close_matches(spelled[:80], known, 1) or [
                it for it in known if spelled in it.split("_")
            ]
            guess = f" Did you mean {near[0]}?" if near else ""
            yield f"{where}: there is no argument {quoted(name)}.{guess} It takes {', '.join(known) or 'none'}."
