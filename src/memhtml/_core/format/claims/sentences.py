"""Finds where a sentence ends, in any script."""

import re
from typing import Final

from memhtml._core.format.vocabulary import names

MAX_CLAIM: Final = 300

# Stops of Chinese, Japanese, Indic scripts, Arabic, Urdu, Armenian, Ethiopic, Burmese, Khmer, Tibetan, Mongolian
# and Greek. They have no other use, and many are written with no space after them.
_SURE_STOPS = (
    "\u3002\uff01\uff1f\uff61\u0964\u0965\u061f\u06d4\u0589\u1362\u1367\u104b\u17d4\u0f0d\u1803\u037e"
)
_OPENERS = "\"'([*_\u201c\u2018\u201e\u00ab\u00bf\u00a1"
_CLOSERS = "\"')\\]*_\u201d\u2019\u00bb\u300d\u300f\uff09"
_CANDIDATE = (
    r"(?s)(?<!`)(`++).+?(?<!`)\1(?!`)"  # A code span.
    r"|\([^()]*+\)(?=\s+[a-z]|[,;:.])"  # An aside, after which the sentence goes on.
    r"|[\u300c\u300e][^\u300d\u300f]*+[\u300d\u300f](?=[\u3041-\u309f])"  # A quotation, and then a particle.
    rf"|(?P<sure>[{_SURE_STOPS}]++|\uff0e(?!\d)|(?<=[\u3041-\u9fff])[!?]++)[{_CLOSERS}]*+"
    rf"|(?P<stop>[.!?\u2026]++)(?P<closers>[{_CLOSERS}]*+)(?=\s|\Z)"
)
# The first candidate of most texts, which is far quicker to compile and to find.
_USUAL = r"[A-Za-z0-9 ,'-]*+(?P<stop>\.)(?P<closers>)(?= |\Z)"

# Abbreviations that lead into the next word, so never end a sentence.
_LEADING = names(
    "e.g eg i.e ie cf vs viz approx incl excl esp resp a.k.a w.r.t z.b d.h bzw vgl ggf p.ex p.ej т.е т.к напр см"
)
# These do so only with a capital, since "5 ms." and "in prod or dev." do end one.
_TITLES = names(
    "Dr Mr Mrs Ms Mx Prof Rev Hon Fr Gen Col Capt Lt Sgt Sen Rep Gov Pres Mt St Sra Srta Dra Mme Mlle Hr Ing"
)
# Abbreviations that end a sentence only if a capital follows.
_TRAILING = names(
    "etc al inc ltd co corp bros jr sr dept univ ave blvd rd est misc ca usw ph.d mins hrs secs др руб г ул"
)
# Words that are abbreviations when a number follows.
_BEFORE_NUMBER = names(
    "no nos nr fig figs eq sec sect ch chap vol p pp para art ref ver rev v ext tel min max avg "
    "jan feb mar apr jun jul aug sep sept oct nov dec mon tue wed thu fri sat sun"
)
# After one of these words, a single capital is a name in itself and no initial.
_BEFORE_LETTER = names(
    "plan option type class grade vitamin drive appendix section series team group zone in use uses press"
)
# With its number, one of these opens a text as a label does: "Step 1. Build it."
_LABELS = names("step rule phase stage part item option note tip schritt regel étape paso шаг")
# German writes an ordinal with a stop: "zum 3. Mal", "am 3. März".
_BEFORE_ORDINAL = names("der dem das vom zum zur beim")
_AFTER_ORDINAL = r"(?:Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember)\b"
_SENTENCE_STARTERS = names(
    "a an the it its this that these those there then they he she we i you our your their his her if when but "
    "and so do don't never always use run see also all each every no not in on for to after before please"
)


def sentence_end(text: str) -> int | None:
    """The offset just past the first sentence of ``text``, or ``None`` if nothing in it ends one."""
    if (usual := re.match(_USUAL, text)) and _ends_sentence(text, usual):
        return usual.end()
    for found in re.finditer(_CANDIDATE, text):
        if found["sure"] or (found["stop"] and _ends_sentence(text, found)):
            return found.end()
    return None


def _ends_sentence(text: str, found: re.Match[str]) -> bool:
    before, after = text[: found.start("stop")], text[found.end() :]
    following = after.lstrip().lstrip(_OPENERS)
    if not following:
        return True
    if not before[-1:].strip():
        # A mark that stands alone is usually code, as in "git add . first", but French spaces its "?" too.
        return following[0].isupper() and bool(before)
    if found["stop"] != "." or found["closers"]:
        is_plain = found["stop"][-1] in "!?" and not found["closers"]
        if following[0].islower() and not is_plain:
            return False
        if found["stop"] != ".":
            return True
    *_, previous, word = ("", *(word.lstrip(_OPENERS) for word in before.split()))
    if word.isdecimal():
        is_label = previous.lower() in _LABELS and len(before.split()) == 2
        is_date = re.match(_AFTER_ORDINAL, following) or (
            previous.lower() == "am" and following.startswith(("April", "August", "September", "November"))
        )
        is_ordinal = len(word) < 3 and (previous.lower() in _BEFORE_ORDINAL or is_date)
        return not (is_label or is_ordinal or _is_item_number(word, before, after))
    return not _is_abbreviation(previous, word, following)


def _is_item_number(number: str, before: str, after: str) -> bool:
    """Whether the number belongs to a list that runs along the line, as in "Steps: 1. build 2. test"."""
    if number == "1":
        return bool(re.search(r"(?:^|[:;(] ?)1\Z", before) and re.search(r" 2\. |^ [a-z]", after))
    return len(number) < 3 and bool(re.search(rf"(?<![\w.]){int(number) - 1}\. ", before))


def _is_abbreviation(previous: str, word: str, following: str) -> bool:
    lower, next_word = word.lower(), following.split()[0]
    starts_sentence = next_word.lower().rstrip(",") in _SENTENCE_STARTERS
    if lower in _LEADING or (
        previous.endswith(".") and previous.lower() + lower in _LEADING
    ):  # as in "i. e."
        return True
    if word in _TITLES:
        return not starts_sentence
    if lower in _BEFORE_NUMBER and next_word[0].isdigit():
        return True
    if (
        lower in ("г", "ул") and not previous[-1:].isdigit()
    ):  # before a town or a street, and not after a year
        return True
    if lower in _TRAILING:
        return not next_word[0].isupper()
    if re.fullmatch(r"(?:[^\W\d_]\.-?)+[^\W\d_]", word):  # As in U.S., a.m. and J.R.R.
        return not next_word[0].isupper() or (word.isupper() and not starts_sentence)
    if len(word) == 1 and word.isupper():
        if re.fullmatch(r"[^\W\d_]\.", next_word):
            return next_word.isupper()
        is_name = previous[-1:].isdigit() or previous.lower() in _BEFORE_LETTER
        return next_word[0].isupper() and not is_name and not starts_sentence
    return len(word) == 1 and word.isalpha() and bool(re.match(r"[^\W\d_]\.", next_word))  # As in "z. B."


def shortened(text: str) -> str:
    """As much of ``text`` as a claim may hold, cut between words where it has any."""
    if len(text) <= MAX_CLAIM:
        return text
    words = re.match(rf"(?s).{{{MAX_CLAIM // 3},{MAX_CLAIM}}}(?<=\S)(?=\s)", text)
    return words[0] if words else text[:MAX_CLAIM]
