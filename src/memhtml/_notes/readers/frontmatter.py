"""Reads the YAML between ``---`` lines at the top of a note, or the TOML between ``+++`` lines. Values stay text."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import TypeAlias

import attrs
import yaml

from memhtml._core.format.secrets import redacted
from memhtml._core.format.times import TIME_FORMS, utc_time
from memhtml._notes.model import Source

Properties: TypeAlias = dict[str, list[str]]
"""The values under each key, which is in lower case. A nested key is joined to its parent's by a dot."""

_BLOCK = re.compile(r"\s*+---[ \t]*+\n((?:.*+\n)*?)(?:---|\.\.\.)[ \t]*+(?:\n|\Z)")
_TOML_BLOCK = re.compile(r"\s*+\+\+\+[ \t]*+\n((?:.*+\n)*?)\+\+\+[ \t]*+(?:\n|\Z)")
_LINE = re.compile(r"([ \t]*+)(?:- ++(.*)|([^\s:#][^:]*+):(?:[ \t]++(.*))?)")
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
# YAML takes the # of "title: bug #4" or "- #kiln" for a comment. We keep it before a number, at the start of a value,
# and before a word in the keys that hold tags or a sentence.
_CUT_AT_HASH = (
    r"(?mi)^((name|description|tags?|alias(?:es)?)|[^\s:#][^:\n]*+):"
    r"(?:[ \t]*+(?:#++ .*+)?(?:\n *+- .*+)*?\n *+-)? ++(?![\"'\[|>])"
    r"(?:#++\S|(?:(?! #++\s).)* #++(?(2)\S|\d))"
)
_COMMENTED = r"(\"[^\"]*+\"|'[^']*+'|(?![\"']).*?)(?:^|(?<![ \t])[ \t]++)#++(?:[ \t].*)?"
_ONLY_ENTRIES = r"(?:(?:[ \t-].*+|[\w-][\w -]*+:(?:[ \t].*+)?)?\n)++"
_NULLS = ("", "~", "null", "Null", "NULL")
_MAX_DEPTH = 20
_DEEP_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_MAX_DEPTH}}}"""
_MAX_BLOCKS = 10
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH, _DAY = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*+\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
    rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
    rf"{_DAY}[- ]{_MONTH},?[- ](?P<year>\d{{4}})",
)
_YEAR_LAST = r"(?a)(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?!\d)"


@attrs.define
class _Collection:
    is_mapping: bool
    is_flow: bool
    name: str
    key: str | None = None


def split_note(text: str) -> tuple[Properties, str]:
    """A note's properties, and the text under them. YAML that does not load is read as ``key: rest`` lines."""
    if (toml := _TOML_BLOCK.match(text)) and (properties := _from_toml(toml[1])):
        return properties, text[toml.end() :]
    found = _BLOCK.match(text)
    block = _spaced(found[1]) if found else ""
    # Two rules with prose between them look the same, but have no key.
    if not found or (block.strip() and not re.search(r"(?m)^[^\s:#][^:\n]*+:(?:\s|$)", block)):
        return {}, text
    try:
        properties = _from_yaml(block)
    except yaml.YAMLError:
        properties = {}
        for entry in re.split(r"(?m)^(?=[^\s#-][^:\n]*+:(?:\s|$))", block):
            properties |= _from_entry(entry)
    if cut := {key.strip().lower() for key, _ in re.findall(_CUT_AT_HASH, block)}:
        properties |= {key: values for key, values in _from_lines(block).items() if key in cut}
    return properties, text[found.end() :]


def with_further_blocks(properties: Properties, body: str) -> tuple[Properties, str]:
    """Take in the blocks of properties that directly follow the first, as when a tool has put its own on top.

    The lower block is the writer's, so its values come first.
    """
    for _ in range(_MAX_BLOCKS):
        found = _BLOCK.match(body) if properties else None
        if not found or not re.fullmatch(_ONLY_ENTRIES, _spaced(found[1])):
            break
        further, body = split_note(body)
        properties = properties | {
            key: list(dict.fromkeys([*values, *properties.get(key, ())])) for key, values in further.items()
        }
    return properties, body


def _spaced(block: str) -> str:
    """``block`` with plain spaces in each line whose key or marker has a no-break one, as pasted text does."""
    pasted = r"(?m)^ *+(?:[\w-]++:|-)?\xa0.*"
    return re.sub(pasted, lambda line: line[0].replace("\xa0", " "), block) if "\xa0" in block else block


def _from_entry(entry: str) -> Properties:
    """One key of a block that does not load, so that a fault under one key does no harm to the others."""
    try:
        return _from_yaml(entry)
    except yaml.YAMLError:
        return _from_lines(entry)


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
            is_link = len(stack) > 2 and all(outer.is_flow and not outer.is_mapping for outer in stack[-2:])
            properties[name].append(f"[[{event.value}]]" if is_link and not event.style else event.value)
    return dict(properties)


def _from_toml(block: str) -> Properties:
    """The properties of a block that loads. Any other has none, and so stays in the note's text."""
    if re.search(_DEEP_KEY, block):  # which tomllib reads in quadratic time
        return {}
    properties: Properties = defaultdict(list)
    try:
        for name, value in _leaves("", tomllib.loads(block, parse_float=str)):
            properties[name].append(value)
    except (ValueError, RecursionError):
        return {}
    return dict(properties)


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key.lower()}" if name else key.lower(), inner)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif isinstance(value, date):
        yield name, value.isoformat()
    else:
        yield name, value if isinstance(value, str) else str(value).lower()


def _from_lines(block: str) -> Properties:
    properties: Properties = defaultdict(list)
    name = parent = ""
    # A value goes on in the indented lines under it.
    unfolded = re.sub(
        r"(?m)^([^\s:#][^:\n]*+:) ++(?:[|>][-+]?$|(?!#++\s)(\S.*+))((?:\n++[ \t]++[^\s#].*+)++)",
        lambda found: " ".join([found[1], found[2] or "", *found[3].split()]),
        block,
    )
    for found in filter(None, map(_LINE.fullmatch, unfolded.split("\n"))):
        indent, item, key, rest = found.groups("")
        if key:
            name = f"{parent}.{key.strip().lower()}" if indent else key.strip().lower()
            parent = parent if indent else name
        value = (item or rest).strip()
        if "#" in value and (commented := re.fullmatch(_COMMENTED, value)):
            value = commented[1]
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
    """``value`` as a record stores a time. One that may mean two days, or none, is left out with a warning."""
    text = value.strip("[]*_` ")
    when = utc_time(re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text)) or _unix_time(text) or _day_in(text)
    if value and not when:
        source.warnings.append(
            f"the date {redacted(value)[:60]!r} was not used, since it may mean two days or none; write it {TIME_FORMS}"
        )
    return when


def _unix_time(text: str) -> str | None:
    """Seconds or milliseconds since 1970, from 2001 to 2033. Other runs of digits may be a day and its time."""
    found = re.fullmatch(r"(1\d{9})(?:\d{3}|\.\d+)?", text)
    return utc_time(datetime.fromtimestamp(int(found[1]), UTC).isoformat()) if found else None


def _day_in(text: str) -> str | None:
    """The day that ``text`` starts with, if it can mean only one."""
    for form in _DAYS:
        if found := re.match(rf"(?ai)(?:[a-z]+day,? |[a-z]{{3}}, )?{form}", text):
            month = found["month"].lower()
            number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
            return utc_time(f"{found['year']}-{number:02}-{int(found['day']):02}")
    if found := re.match(_YEAR_LAST, text):
        orders = ((int(found[1]), int(found[3])), (int(found[3]), int(found[1])))
        days = {utc_time(f"{found[4]}-{month:02}-{day:02}") for month, day in orders} - {None}
        return days.pop() if len(days) == 1 else None
    return None
