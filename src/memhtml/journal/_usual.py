"""Reads the frontmatter of an entry that is laid out as the journal writes it, without a YAML parser.

Nearly all entries are. The patterns match only text that YAML reads in the same way, and any other is left to it.
"""

import json
import re
from typing import cast

from memhtml.journal._entry import EntryRef, EntryType, JournalEntry

# No control character, and nothing else that YAML forbids or reads as a line break.
_UNSAFE = r"\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff"
_PLAIN = rf"(?!(?:null|Null|NULL)\n)(?=[\w/])(?:[^{_UNSAFE}: ]++|:(?![ \n])| (?![#\n]))++"
_QUOTED = rf'"(?:[^{_UNSAFE}"\\]++|\\["\\nt])*+"'
_SCALAR = rf"(?:{_PLAIN}|{_QUOTED})"
_MARGIN = "    "
_BLOCK = rf"\|-\n(?P<lines>(?={_MARGIN}\S)(?:(?:{_MARGIN}(?:[^{_UNSAFE}]++|\t)*+)?\n)++)"
_FRONTMATTER = re.compile(
    rf"---\nname: (?P<name>{_SCALAR})\ntype: (?P<type>pointer|decision|plan|elimination)\n"
    rf"(?:status: (?P<status>{_SCALAR})\n)?"
    rf"refs:\n(?P<refs>(?:{_MARGIN}- kind: (?:query|node|output|command|doc)\n{_MARGIN}  target: {_SCALAR}\n)++)"
    rf"(?:references:\n(?P<references>(?:{_MARGIN}- {_SCALAR}\n)++))?"
    r"(?:created: (?P<created>[0-9]{1,18})\n)?(?:updated: (?P<updated>[0-9]{1,18})\n)?"
    rf"(?:excerpt: (?:(?P<excerpt>{_SCALAR})\n|{_BLOCK}))?---\n"
)
_REF = re.compile("- kind: (.*)\n +target: (.*)")
_ITEM = re.compile("- (.*)")


def usual_entry(name: str, text: str, revision: str) -> JournalEntry | None:
    """The entry ``name``, not validated, or ``None`` if the text of its file needs a YAML parser."""
    found = _FRONTMATTER.match(text)
    if not found:
        return None
    named, kind, status, refs, references, created, updated, excerpt, lines = found.groups("")
    if _unquoted(named) != name:
        return None
    excerpt = lines.removeprefix(_MARGIN).replace(f"\n{_MARGIN}", "\n") if lines else _unquoted(excerpt)
    return JournalEntry(
        name=name,
        type=cast("EntryType", kind),
        status=_unquoted(status),
        refs=[EntryRef(ref_kind, _unquoted(target)) for ref_kind, target in _REF.findall(refs)],
        references=list(map(_unquoted, _ITEM.findall(references))),
        body=text[found.end() :].strip(),
        excerpt=excerpt.rstrip("\n"),
        created=int(created or 0),
        updated=int(updated or 0),
        revision=revision,
    )


def _unquoted(scalar: str) -> str:
    return str(json.loads(scalar)) if scalar.startswith('"') else scalar
