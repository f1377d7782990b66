"""Parse a query into terms, and normalise text so that queries and records compare equal."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Final, Literal, NamedTuple

_STOP_WORDS = """
a about after again all also am an and any are aren't as at be because been before being both but by can can't
could couldn't did didn't do does doesn't doing don't during each for from had hadn't has hasn't have haven't
having he her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't it its itself just
me might more most much must my myself no nor not of on or other our ours ourselves shall she should shouldn't
so some such than that the their theirs them themselves then there these they they're this those to too us very
was wasn't we we'll we're we've were weren't what when where which while who whom whose why will with won't
would wouldn't you you're your yours yourself
"""

# Forms that are more often another word (left, rose, ground, bit) are not listed.
_IRREGULAR = """
become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
child/children choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk drive/drove/driven eat/ate/eaten
fall/fell/fallen feed/fed feel/felt fight/fought find/found fly/flew/flown foot/feet forget/forgot/forgotten
freeze/froze/frozen get/got/gotten give/gave/given go/goes/went/gone grow/grew/grown hang/hung hear/heard
hide/hid/hidden hold/held index/indices keep/kept know/knew/known lead/led lend/lent lose/lost make/made man/men
mean/meant meet/met mouse/mice pay/paid person/people ride/rode/ridden run/ran say/said see/saw/seen seek/sought
sell/sold send/sent shoot/shot show/shown sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent
stand/stood steal/stole/stolen swim/swam take/took/taken teach/taught tell/told think/thought throw/threw/thrown
tooth/teeth understand/understood wake/woke/woken wear/wore/worn win/won woman/women write/wrote/written
"""

STOP_WORDS: Final = frozenset(_STOP_WORDS.split())
FORMS: Final = {form: group.split("/") for group in _IRREGULAR.split() for form in group.split("/")}
"""Maps each form of an irregular English word, which Porter's stemmer misses, to all of its forms."""


MAX_QUERY_LENGTH: Final = 10_000
"""The most characters that a query may have."""

MAX_PHRASE_WORDS: Final = 16
"""FTS5 holds the positions of every word of a phrase in memory at once, so a longer one is searched in pieces."""

SHORTEST_ID: Final = 7
"""git's short commit ids have seven digits, and some have no letter."""

# Scripts that put no space after a word: Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)
# SQLite knows Unicode 6.1, and takes any later emoji for a letter.
_EMOJI = "\U0001f000-\U0001faff"
# Combining accents, Hebrew and Arabic vowel signs, variation selectors and the soft hyphen.
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f\u00ad"
# Accented letters and ligatures that Unicode normalisation does not decompose, and apostrophes.
_PLAIN = {
    "ł": "l",
    "ø": "o",
    "đ": "d",
    "ħ": "h",
    "ı": "i",
    "æ": "ae",
    "œ": "oe",
    "’": "'",
    "‘": "'",
    "ʼ": "'",
}
# The parts of camelCase words are indexed behind this letter, so that they rank below the words themselves.
_PART = "ǂ"
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
_HAS_HUMP = re.compile("[A-Z](?:(?<=[a-z].)|(?<=[A-Z0-9].)[a-z]{2})")
_OPENERS, _CLOSERS = "([{<\"'`*«", ".,;:!?)]}>\"'`*»"


class Term(NamedTuple):
    """One thing to look for. A record holds it if it has any of ``forms``, each a run of words.

    A term typed with punctuation also has its ``literal`` spelling, which counts for more, and its separate
    ``parts``, which count for less. A term with no forms is punctuation alone.

    ``respellings`` are other runs of words that mean the same, and count for a little less. ``typed`` is the term's
    only word, with its accents, from which more variants are found. ``exact`` says whether the ``best``
    record with that very word, or ``every`` one, ranks above those with others of its stem.
    ``times`` is how often the query has the term, and ``weight`` is what it is worth in the store, once that is known.
    """

    forms: tuple[str, ...]
    literal: str = ""
    parts: tuple["Term", ...] = ()
    respellings: tuple[str, ...] = ()
    typed: str = ""
    exact: Literal["best", "every"] | None = None
    times: int = 1
    weight: float = 1.0


@functools.cache
def _pattern(template: str) -> re.Pattern[str]:
    """Compile a pattern on first use, because wide character ranges take some milliseconds."""
    return re.compile(template)


def fold(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower()
    # NFKD turns the trade mark sign into "TM", which would join the word before it.
    text = unicodedata.normalize("NFKD", text.replace("™", " ™ ")).casefold()
    for marked, plain in _PLAIN.items():
        text = text.replace(marked, plain)
    return unicodedata.normalize("NFC", _pattern(f"[{_ACCENTS}]").sub("", text))


def prepare(text: str) -> str:
    """Text as it is indexed: without case or accents, and with each character of an unspaced script a word."""
    text = fold(text)
    return text if text.isascii() else _pattern(f"[{_UNSPACED}{_EMOJI}]").sub(r" \g<0> ", text)


def camel_parts(text: str) -> str:
    """The parts of the text's camelCase words, as they are indexed."""
    if not _HAS_HUMP.search(text):
        return ""
    camels = filter(_HAS_HUMP.search, dict.fromkeys(words_of(text)))
    return " ".join(_as_parts(fold(_HUMP.sub(" ", word)).split()) for word in camels)


def as_part(word: str) -> str:
    """A word as it is indexed where it is a part of a camelCase word."""
    return _PART + word


def as_words(parts: str) -> list[str]:
    """The words that `camel_parts` gave."""
    return parts.replace(_PART, "").split()


def _as_parts(words: Iterable[str]) -> str:
    return " ".join(map(as_part, words))


def spells(text: str, literal: str) -> bool:
    """Whether prepared text has this very spelling, or its plural, and not as a part of a longer word or number."""
    spelling = re.escape(literal)
    start = rf"(?<!\w{spelling})" if literal[0].isalnum() else ""
    start += rf"(?<!\d\.{spelling})" if literal[0].isdigit() else ""
    end = r"s?(?!\w|\.\d)" if literal[-1].isalnum() else ""
    return re.search(spelling + start + end, text) is not None


def any_of(phrases: Iterable[str]) -> str:
    """The FTS5 query for these runs of words."""
    return " OR ".join(f'"{phrase}"' for phrase in phrases)


def scrub(query: str) -> str:
    """Replace lone surrogates and NUL characters, which SQLite and tokenizers refuse."""
    return query.encode(errors="replace").decode().replace("\0", " ")


def stop_words_of(query: str) -> frozenset[str]:
    """The stop words, without those that the query writes as an abbreviation (IT, US, WHO) or as the name Will."""
    names = () if query.isupper() else re.findall(r"\b[A-Z]{2,}\b|(?<=\w )Will\b|\bWill(?=['’]s)", query)
    return STOP_WORDS - {word.lower() for word in names if word not in ("AND", "OR")}


def terms_of(query: str) -> list[Term]:
    """Parse a query. Stop words count only if it has nothing else, and punctuation only if it has no words."""
    query = query.replace("“", '"').replace("”", '"')
    stop_words = stop_words_of(query)
    spans = query.split('"') if query.count('"') % 2 == 0 else [query.replace('"', " ")]
    terms: list[Term] = []
    for place, span in enumerate(spans):
        if place % 2 and len(words := words_of(prepare(span))) > 1 and " " in span.strip():
            terms.append(Term((" ".join(words),)))
        else:
            terms += (term for chunk in span.split() for term in _typed_terms(chunk))
    terms = [piece for term in terms for piece in _in_pieces(term)]
    telling = [term for term in terms if (term.literal or term.forms[0]) not in stop_words]
    counted = Counter(telling or terms or (Term((), mark) for mark in prepare(query).split()))
    capitalised = (
        ()
        if query.isupper() and len(counted) > 1
        else {word.lower() for word in words_of(query) if not word[1:].islower()}
    )
    return [
        term._replace(times=times, exact=_exactness(term.typed, term.typed in capitalised, len(counted) == 1))
        for term, times in counted.items()
    ]


def _exactness(word: str, is_abbreviation: bool, is_alone: bool) -> Literal["best", "every"] | None:
    """A stemmer takes HTTPS for HTTP, iOS for IO and news for new. In a sentence, other words tell the last apart."""
    if not (word.isascii() and word.isalpha()):
        return None
    return "every" if is_abbreviation and word.endswith("s") else "best" if is_alone else None


def _in_pieces(term: Term) -> list[Term]:
    words = term.forms[0].split()
    if len(words) <= MAX_PHRASE_WORDS:
        return [term]
    # The last piece overlaps the one before it, so that it is never a lone common word.
    starts = [*range(0, len(words) - MAX_PHRASE_WORDS, MAX_PHRASE_WORDS), len(words) - MAX_PHRASE_WORDS]
    first, *rest = ((" ".join(words[start : start + MAX_PHRASE_WORDS]),) for start in starts)
    return [term._replace(forms=first), *map(Term, rest)]


def words_of(text: str) -> list[str]:
    """The runs that the index's tokenizer takes for words."""
    if text.isascii():
        return re.findall("[A-Za-z0-9]+", text)
    runs = itertools.groupby(text, lambda character: unicodedata.category(character)[0] in "LNM")
    return ["".join(run) for is_word, run in runs if is_word]


def _typed_terms(typed: str) -> list[Term]:
    """The terms of a piece of the query that has no space, with the respellings that its case allows."""
    terms = [term for chunk in fold(typed).split() for term in _chunk_terms(chunk)]
    if len(terms) != 1:
        return terms
    [term], humps = terms, words_of(fold(_HUMP.sub(" ", typed.removesuffix("'s"))))
    respellings = [_as_parts(humps), " ".join(humps)] if 0 < len(humps) <= MAX_PHRASE_WORDS else []
    others = tuple(phrase for phrase in (*respellings, *_other_ids(term)) if phrase not in term.forms)
    words = words_of(unicodedata.normalize("NFC", typed.lower()))
    is_one_word = words and fold(words[0]) in term.forms
    # What stands before an apostrophe is an article or the like, as in dell'azienda, and is not worth varying.
    unelided = re.sub(r"\w+['’](?=\w\w)", " ", unicodedata.normalize("NFC", typed))
    as_typed = {fold(word): word for word in words_of(unelided)}
    parts = tuple(_as_typed(part, as_typed.get(part.forms[0], "")) for part in term.parts)
    return [term._replace(respellings=others, typed=words[0] if is_one_word else "", parts=parts)]


def _as_typed(part: Term, word: str) -> Term:
    """A part of a term, with the variants that it would have as a word of its own."""
    return next((alone for alone in _typed_terms(word) if part.forms[0] in alone.forms), part)


def _other_ids(term: Term) -> list[str]:
    """A version with its ``v`` added or taken away, or the abbreviations of a commit id."""
    form = term.forms[0]
    if form.count(" ") >= MAX_PHRASE_WORDS:
        return []
    if re.match(r"\W*v[0-9]+\.[0-9]", term.literal):
        return [form[1:]]
    if re.match(r"\W*[0-9]+\.[0-9]", term.literal) or re.fullmatch("[0-9]{1,3}", form):
        return [f"v{form}"]
    if re.fullmatch("[0-9a-f]{8,64}", form) and not form.isdigit():
        return [form[:length] for length in range(SHORTEST_ID, len(form))]
    return []


def _chunk_terms(chunk: str) -> Iterator[Term]:
    pieces = [chunk] if chunk.isascii() else _pattern(f"([{_UNSPACED}]+)|[{_EMOJI}、。]").split(chunk)
    for place, piece in enumerate(pieces):
        if place % 2:
            # These scripts do not mark where a word ends, so every pair of characters becomes a term.
            yield from (Term((" ".join(pair),)) for pair in itertools.pairwise(piece or ""))
            if piece:
                yield Term((" ".join(piece),))
            continue
        literal = piece.lstrip(_OPENERS).rstrip(_CLOSERS).removesuffix("'s")
        words = words_of(literal)
        if words == [literal]:
            yield Term(tuple(FORMS.get(literal, words)))
        elif words:
            parts = [word for word in words if len(words) > 1 and len(word) > 1 and word not in STOP_WORDS]
            # People also write such words without the punctuation: email, nodejs.
            if re.fullmatch("[a-z]+[-.][a-z]+", literal) and len(solid := "".join(words)) > 4:
                parts.append(solid)
            parts = [] if literal in STOP_WORDS else parts
            yield Term((" ".join(words),), literal, tuple(Term((part,)) for part in dict.fromkeys(parts)))
