"""What a reader is given, and the notes that it returns."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from memhtml._core.format.claims.prose import lay_out, literal_text
from memhtml._core.format.claims.sentences import shortened
from memhtml._core.format.fields import BY_NAME
from memhtml._core.format.html.checks import shown_block_tag
from memhtml._core.format.html.dom import digest, parse_document
from memhtml._core.format.html.markdown import OMITTED
from memhtml._core.format.identity import digest_of_text
from memhtml._core.format.markup import escape_text, write_layout
from memhtml._core.format.model import Draft, Facet
from memhtml._core.format.secrets import redacted
from memhtml._core.format.text import flatten, storable

_TITLE_LENGTH = 70
# A terminal's codes for colour and the cursor, for titles and links, and its short ones.
_ESCAPE = r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-~]|[78=>cM])?"


class UnreadableError(Exception):
    """A file cannot be imported. The message says why."""


@attrs.define(eq=False)
class Source:
    """A file to read. ``path`` and ``root`` are absolute, and ``root`` is the folder that it is named from.

    It ``is_partial`` if it says that it holds only some of its notes. ``read_by`` has the clients that load an
    instructions file by themselves, directly or through another that includes it. ``number`` is its place among
    the files of an import.
    """

    path: str
    root: str
    in_vault: bool = False
    is_instructions: bool = False
    is_partial: bool = False
    read_by: frozenset[str] = frozenset()
    problems: list[str] = attrs.Factory(list)
    warnings: list[str] = attrs.Factory(list)
    number: int = 0

    @property
    def stem(self) -> str:
        return os.path.splitext(os.path.basename(self.path))[0]

    @property
    def relative(self) -> str:
        inside = self.path.removeprefix(self.root + "/")
        return inside if inside != self.path else os.path.relpath(self.path, self.root)


class Ref(NamedTuple):
    """A link as a note spells it. With ``backwards``, the edge goes from the target to the note."""

    rel: str
    target: str
    backwards: bool = False


class Original(NamedTuple):
    """What an export says of a record beyond a draft: its path, and its fields as `RecordEdit` holds them.

    ``labels`` has only the lists that a draft cannot give.
    """

    path: str
    values: Mapping[str, str | None]
    labels: tuple[tuple[str, str], ...] = ()


@attrs.define(eq=False)
class Note:
    """One future record. ``key`` tells it from the others of its file, and is empty for a whole file.

    ``names`` are what links may call it besides its file's name. ``facets`` are the properties that fill no field,
    which the draft's article holds.
    """

    source: Source
    key: str
    _draft: Draft | Callable[[], Draft]
    refs: tuple[Ref, ...] = ()
    names: tuple[str, ...] = ()
    original: Original | None = None
    facets: tuple[Facet, ...] = ()

    @property
    def draft(self) -> Draft:
        """A large import keeps its drafts out of memory, and gives each note a function that fetches its own."""
        return self._draft if isinstance(self._draft, Draft) else self._draft()


def without_escapes(text: str) -> str:
    """``text`` without the codes that come along when a terminal's output is saved."""
    return re.sub(_ESCAPE, "", text) if "\x1b" in text else text


def short_digest(text: str) -> str:
    return digest(storable(text))[-16:]


def text_key_of(note: Note) -> str:
    """The `text_key` that the note's record will have."""
    key = note.original.values.get(BY_NAME["key"].key) if note.original else None
    return digest_of_text(storable(note.draft.body), key and storable(key))


def item_key(group: str, text: str) -> str:
    """The key of an item that has no name but its text. An edited item is looked for within its ``group``."""
    return f"{group}#{short_digest(text)}"


def first_words(text: str) -> str:
    """The start of ``text``, short enough for a title. A credential is left out, since a cut would disguise it."""
    line = flatten(redacted(text)[: 4 * _TITLE_LENGTH])
    if len(line) <= _TITLE_LENGTH:
        return line
    return (line[:_TITLE_LENGTH].rpartition(" ")[0] or line[:_TITLE_LENGTH]) + "…"


def distinct(words: Iterable[str]) -> tuple[str, ...]:
    """The words that are not blank, each in the first letter case that it has."""
    kept: dict[str, str] = {}
    for word in filter(None, map(flatten, words)):
        kept.setdefault(word.casefold(), word)
    return tuple(kept.values())


def draft_of(title: str, text: str, claim: str | None = None, **fields: Any) -> Draft:
    """A draft whose `text` is ``text``, whole. A ``claim`` stands apart from it, in place of its first sentence."""
    text, claim = literal_text(text), shortened(flatten(claim or ""))
    if claim and claim != text and not shown_block_tag(claim):
        fields["article_html"] = write_layout(lay_out(title, text, None, literal=True)._replace(claim=claim))
    return Draft(title=flatten(title), body=text, literal=True, **fields)


def draft_with_facets(draft: Draft, facets: Sequence[Facet]) -> Draft:
    """A draft of `draft_of` with these facets, which a search finds though they are no part of its `text`."""
    if not facets:
        return draft
    article = draft.article_html or write_layout(lay_out(draft.title, draft.body, None, literal=True))
    terms = "".join(
        f"<dt>{escape_text(facet.name)}</dt> <dd>{escape_text(facet.value)}</dd>\n" for facet in facets
    )
    return attrs.evolve(draft, article_html=f"{article}\n<section {OMITTED}><dl>\n{terms}</dl></section>")


def added_facets(html: str) -> list[Facet]:
    """The facets of a record that are no part of its `text`, apart from the one that names its workspace."""
    terms = parse_document(html).css(f"section[{OMITTED}] dd") if f"<section {OMITTED}>" in html else []
    facets = []
    for definition in terms:
        term = definition.prev
        while term is not None and term.tag != "dt":
            term = term.prev
        if term is not None:
            facets.append(Facet(flatten(term.text()), flatten(definition.text())))
    return facets
