"""Reads an architecture decision record (ADR), in Nygard's style or MADR's."""

import re
from collections.abc import Iterator

from memhtml._core.format.claims.prose import lay_out
from memhtml._notes.model import Note, Ref, Source, distinct, draft_of
from memhtml._notes.readers import syntax
from memhtml._notes.readers.frontmatter import Properties, first, time_in
from memhtml._notes.readers.pages import DATE_KEYS, refs_in, tags_of, whole_file

_DECISION = r"(?:the )?decisions?(?: outcome| made)?"
_SUPERSEDES = r"(?:super[sc]ede|replace)(?:(d[-_ ]by)|s)\b"


def is_adr(source: Source, properties: Properties, body: str) -> bool:
    if not re.search(rf"(?mi)^[^a-z\n]*+{_DECISION}[^a-z\n]*+$", body) or not syntax.section(body, _DECISION):
        return False
    is_numbered = re.match(r"(?i)(?:adr[-_ ]?)?\d++(?!-\d\d-\d\d)", source.stem)
    if is_numbered and not source.in_vault:
        return True
    # The minutes of a meeting may have a status too, and list several decisions.
    return bool(_field("status", properties, body) and (is_numbered or not syntax.section(body, "decisions")))


def read_adr(source: Source, properties: Properties, body: str) -> Note:
    visible = syntax.without_comments(body, syntax.HTML_COMMENT)
    status = _field("status", properties, visible)
    decision = lay_out(
        "", syntax.section(visible, "decision outcome") or syntax.section(visible, _DECISION), None
    )
    claim = "" if isinstance(decision.claim, str) else decision.text[slice(*decision.claim)]
    said = [
        status,
        *(
            f"{key} {value}"
            for key, values in properties.items()
            if re.fullmatch(_SUPERSEDES, key)
            for value in values
        ),
    ]
    said += [found[0] for found in re.finditer(rf"(?mi)^[-*| ]*+{_SUPERSEDES}\**+ *+[:|].*", visible)]
    refs = [ref for text in said for ref in _successions(text)]
    ordered = {ref.target for ref in refs}
    refs += [ref for ref in refs_in(properties, visible) if ref.target not in ordered]
    state = (
        "superseded" if any(ref.backwards for ref in refs) else "".join(re.findall(r"[^\W\d_]+", status)[:1])
    )
    date = _field("date", properties, visible).partition("\n")[0]
    draft = draft_of(
        syntax.first_heading(body) or first(properties, "title") or source.stem,
        body,
        claim,
        memory_type="precedent",
        tags=distinct(
            [state.lower(), *tags_of(properties), *(syntax.inline_tags(body) if source.in_vault else ())]
        ),
        valid_from=time_in(source, date or first(properties, *DATE_KEYS)),
    )
    number = re.search(r"\d{1,9}", source.stem)
    return whole_file(source, properties, draft, refs, f"adr {int(number[0])}" if number else "")


def _field(label: str, properties: Properties, body: str) -> str:
    """What a property, a section, a line such as ``Date: ...`` or a table's row gives for ``label``."""
    found = re.search(rf"(?mi)^[-*_|> ]*+{label}[*_ ]*+[:|][*_ ]*+(.*[^\s|])", body)
    return first(properties, label) or syntax.section(body, label) or (found[1] if found else "")


def _successions(text: str) -> Iterator[Ref]:
    """The ADRs that ``text`` says replace this one or are replaced by it, by link or else by number."""
    # What follows the verb ends with its paragraph or item, or at the next verb, such as "amended by".
    end = rf"\n\n|\n[-*] |;|\b(?:{_SUPERSEDES}|amend(?:s|ed)\b|see\b)(?![^\[\]()]*+[\])])|\Z"
    for said in re.finditer(rf"(?is){_SUPERSEDES}(?P<rest>.*?)(?={end})", text):
        numbers = re.findall(r"(?i)(?:^\W*+|\badr\W?|(?:,|\band) #?)(\d{1,9})(?!\d|-\d)", said["rest"])
        for target in syntax.link_targets(said["rest"]) or [f"adr {int(number)}" for number in numbers]:
            yield Ref("supersedes", target, backwards=bool(said[1]))
