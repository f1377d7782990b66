"""Reads a note of basic-memory: its prose, its observations and its relations."""

import re
import textwrap
from collections.abc import Iterator

import attrs

from memhtml._notes.model import Note, Ref, Source, distinct, draft_of, first_words, item_key
from memhtml._notes.readers import syntax
from memhtml._notes.readers.frontmatter import Properties, first
from memhtml._notes.readers.pages import read_page, rel_named

_GAP = r"[ \t\xa0]++"
_BULLET = rf"[ \t]*+[-*+]{_GAP}"
# Not a checkbox, a time such as [00:12], a link or a footnote.
_CATEGORY = r"\[(?![xX]\]|[\d:.,\s-]++\]|\^)([^\[\]()\n]{2,}+|\w)\]" + rf"{_GAP}(?=\S)"
_RELATION = rf"(?m)^{_BULLET}([\w-]++|\"[^\"\n]++\"|'[^'\n]++'):?{_GAP}({syntax.WIKILINK})"
# Its entries, such as "- [fix] ...", look like observations.
_CHANGELOG = r"(?i)change[-_ ]?(?:s|log)\b|history$|news$|release"


def is_basic_memory(source: Source, properties: Properties, body: str) -> bool:
    # Obsidian Publish and site generators have permalinks too: the one alone, the others from the root.
    permalink = first(properties, "permalink")
    if source.in_vault:
        return bool(permalink) and ("title" in properties or "type" in properties)
    if permalink and not permalink.startswith("/"):
        return True
    if "[" not in body or re.match(_CHANGELOG, source.stem):
        return False
    labels = [found[0] for found in re.findall(_RELATION, body)]
    has_rel = any("_" in label or rel_named(label) != "relates_to" for label in labels)
    return has_rel or bool(re.search(f"(?m)^{_BULLET}{_CATEGORY}", syntax.outside_code(body)))


def _end_of_children(text: str, item: re.Match[str]) -> int:
    """Where the lines that are nested under an item end, short of any that is an observation or a relation itself."""
    indent = item[0][: len(item[0]) - len(item[0].lstrip(" \t"))]
    children = re.compile(rf"(?:(?!{_BULLET}(?:{_CATEGORY}|\S++{_GAP}\[\[)){indent}[ \t]++\S.*+\n?)*+")
    found = children.match(text, item.end())
    return found.end() if found else item.end()


def read_basic_memory(source: Source, properties: Properties, body: str) -> Iterator[Note]:
    """A note for the prose, and one for each observation, which is ``part_of`` it."""
    title, visible = first(properties, "title") or source.stem, syntax.outside_code(body)
    prose, observed, position = [], [], 0
    for found in re.finditer(rf"(?m)^{_BULLET}(.++(?:\n[ \t]++(?![-*+] )\S.*+)*+)\n?", visible):
        if found.start() < position:
            continue  # it went with its parent
        end = _end_of_children(visible, found)
        line, _, rest = body[found.start(1) : end].partition("\n")
        text = f"{line}\n{textwrap.dedent(rest)}".strip()
        category = re.match(_CATEGORY, text)
        is_tagged = syntax.inline_tags(found[1]) and not re.match(rf"{_RELATION}|{_BULLET}\[(?!\[)", found[0])
        if category or is_tagged:
            observed.append((category[1], text[category.end() :]) if category else ("", text))
            prose.append(body[position : found.start()])
            position = end
    remaining = "".join(prose) + body[position:]
    if not syntax.has_prose(re.sub(f"{_RELATION}.*", "", remaining)):
        # Without its title, the note would share a record with any other that has the same relations.
        remaining = f"{title}\n\n{remaining.strip()}"
    page = read_page(source, properties, remaining, title)
    entities = (f"{(first(properties, 'type') or 'note').strip('[]')}:{title}".lower(),)
    page = attrs.evolve(page, draft=attrs.evolve(page.draft, entities=entities))
    typed = [
        Ref(rel_named(label), target)
        for label, link, _ in re.findall(_RELATION, visible)
        for target in syntax.link_targets(link)
    ]
    named = {ref.target for ref in typed}
    page.refs = (*typed, *(ref for ref in page.refs if ref.target not in named))
    yield page
    for category_name, text in observed:
        draft = draft_of(
            first_words(f"{title}: {text}"),
            text if text.casefold().startswith(f"{title} ".casefold()) else f"{title}: {text}",
            tags=distinct([category_name, *syntax.inline_tags(text)]),
            entities=entities,
            valid_from=page.draft.valid_from,
        )
        links = (Ref("relates_to", target) for target in syntax.link_targets(text))
        yield Note(source, item_key(title, text), draft, (Ref("part_of", ""), *links))
