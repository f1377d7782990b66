"""Reads the YAML between ``---`` lines at the top of a note, with every value kept as the text that was typed."""

import re
from collections import defaultdict
from typing import TypeAlias

import attrs
import yaml

from memhtml._core.format.times import TIME_FORMS, utc_time
from memhtml._core.notes.model import Source

Properties: TypeAlias = dict[str, list[str]]
"""The values under each key, which is in lower case. A nested key is joined to its parent's by a dot."""

_BLOCK = re.compile(r"\s*+---[ \t]*+\n((?:.*+\n)*?)(?:---|\.\.\.)[ \t]*+(?:\n|\Z)")
_LINE = re.compile(r"([ \t]*+)(?:- ++(.*)|([^\s:#][^:]*+):(?:[ \t]++(.*))?)")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_MAX_DEPTH = 20


@attrs.define
class _Collection:
    is_mapping: bool
    is_flow: bool
    name: str
    key: str | None = None


def split_note(text: str) -> tuple[Properties, str]:
    """A note's properties, and the text under them. YAML that does not load is read as ``key: rest`` lines."""
    found = _BLOCK.match(text)
    # Two rules with prose between them look the same, but have no key.
    if not found or (found[1].strip() and not re.search(r"(?m)^[^\s:#][^:\n]*+:(?:\s|$)", found[1])):
        return {}, text
    try:
        properties = _from_yaml(found[1])
    except yaml.YAMLError:
        properties = _from_lines(found[1])
    # YAML takes the # of "title: bug #4" or "tags: #kiln" for a comment.
    for key, rest in re.findall(r"(?mi)^(title|name|description|tags?): ++(?![\"'\[|>])(.*#.*)", found[1]):
        properties[key.lower()] = [rest.strip()]
    return properties, text[found.end() :]


def _from_yaml(block: str) -> Properties:
    """Reads the parser's events, so that no value is converted and no alias is expanded."""
    properties: Properties = defaultdict(list)
    stack: list[_Collection] = []
    for event in yaml.parse(block, _LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        name = stack[-1].name if stack else ""
        if stack and (parent := stack[-1]).is_mapping:
            if parent.key is None:
                if not isinstance(event, yaml.ScalarEvent):
                    raise yaml.YAMLError("a key is not text")
                parent.key = event.value.lower()
                continue
            name, parent.key = f"{name}.{parent.key}" if name else parent.key, None
        if isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > _MAX_DEPTH:
                raise yaml.YAMLError("it is nested too deeply")
            stack.append(_Collection(isinstance(event, yaml.MappingStartEvent), bool(event.flow_style), name))
        elif isinstance(event, yaml.ScalarEvent) and (event.style or event.value not in _NULLS):
            is_link = len(stack) > 2 and all(it.is_flow and not it.is_mapping for it in stack[-2:])
            properties[name].append(f"[[{event.value}]]" if is_link and not event.style else event.value)
    return dict(properties)


def _from_lines(block: str) -> Properties:
    properties: Properties = defaultdict(list)
    name = parent = ""
    for found in filter(None, map(_LINE.fullmatch, block.split("\n"))):
        indent, item, key, rest = found.groups("")
        if key:
            name = f"{parent}.{key.strip().lower()}" if indent else key.strip().lower()
            parent = parent if indent else name
        value = (item or rest).strip()
        is_list = re.fullmatch(r"\[[^\[\]]*\]", value)
        for part in map(str.strip, value[1:-1].split(",") if is_list else [value]):
            if part not in _NULLS:
                properties[name].append(re.sub(r"^([\"'])(.*)\1$", r"\2", part))
    return dict(properties)


def first(properties: Properties, *keys: str) -> str:
    """The first value under any of ``keys``, or the empty string."""
    return next((value for key in keys for value in properties.get(key, ()) if value.strip()), "")


def listed(properties: Properties, *keys: str) -> list[str]:
    """All values under ``keys``, with each split at its commas."""
    return [part.strip() for key in keys for value in properties.get(key, ()) for part in value.split(",")]


def time_in(source: Source, value: str) -> str | None:
    """``value`` as a record stores a time. Any other form is ambiguous, so it is left out with a warning."""
    when = utc_time(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", value.strip("[] ")))
    if value and not when:
        source.warnings += (f"the date {value[:60]!r} was left out, since it is not written {TIME_FORMS}",)
    return when
