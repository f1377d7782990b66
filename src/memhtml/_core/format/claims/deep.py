"""The claims that a long record makes after its first."""

import functools
import re
from collections.abc import Iterator, Mapping

from memhtml._core.format.claims.contradictions import subject_key, surely_contradict
from memhtml._core.format.claims.sentences import sentence_end
from memhtml._core.format.model import Record
from memhtml._core.format.text import LONG_TEXT, flatten

_FEWEST_WORDS, _LONGEST_SENTENCE = 4, 400
_CODE = r"(?ms)^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)"
_FENCE = r"(?m)^…?[ \t]*(?:`{3,}|~{3,}).*"
# A blank line, a line that is a heading, a quotation or a row of a table, or the mark of a list's item.
_BREAK = r"(?m)\n[ \t]*\n|^[ \t]*(?:(?:#{1,6} |[>|]).*|[-*+] |\d+[.)] )"
# Parsing every sentence would slow each load of the store, and few without one of these can be contradicted.
_DEFINITE = r"\d|\b(?:is|not|never|no|cannot)\b|n['’]t"


def sentences_in(text: str) -> Iterator[str]:
    """The sentences of Markdown or plain text, each on one line, apart from code, headings, quotations and tables."""
    for paragraph in map(flatten, re.split(_BREAK, re.sub(_CODE, "\n\n", text))):
        start = 0
        while rest := paragraph[start : start + _LONGEST_SENTENCE]:
            end = sentence_end(rest) or len(rest)
            yield rest[:end].strip()
            start += end


def sentences_shown(snippet: str, text: str) -> Iterator[str]:
    """Those of the text's sentences that a snippet of it has. It may start or end inside a block of code."""
    prose = flatten(re.sub(_CODE, "\n\n", text))
    sentences = (sentence.strip("…") for sentence in sentences_in(re.sub(_FENCE, "", snippet)))
    return (sentence for sentence in sentences if sentence in prose)


def deep_claims(record: Record) -> Mapping[str, str]:
    """The definite sentences of a long record, apart from its claim, by `subject_key`. A short record has none.

    A subject of which the record says different things is left out, since those depend on where they stand.
    """
    return _deep_claims(record.claim, record.text) if len(record.body_text) > LONG_TEXT else {}


@functools.lru_cache(16)
def _deep_claims(claim: str, text: str) -> Mapping[str, str]:
    said: dict[str, set[str]] = {}
    for sentence in sentences_in(text):
        is_statement = sentence.count(" ") + 1 >= _FEWEST_WORDS and not sentence.endswith(("?", ":"))
        if is_statement and re.search(_DEFINITE, sentence, re.IGNORECASE):
            said.setdefault(subject_key(sentence), set()).add(sentence)
    said.pop(subject_key(claim), None)
    return {key: min(sentences) for key, sentences in said.items() if key and len(sentences) == 1}


def all_claims(record: Record) -> dict[str, str]:
    """The record's own claim and its `deep_claims`, by `subject_key`."""
    return {subject_key(record.claim): record.claim, **deep_claims(record)}


def opposed_claims(one: Record, other: Record) -> tuple[str, str] | None:
    """What each record says, if that surely cannot both hold. At least one of the two is a record's own claim."""
    if surely_contradict(one.claim, other.claim):
        return one.claim, other.claim
    if (deep := deep_claims(other).get(subject_key(one.claim))) and surely_contradict(one.claim, deep):
        return one.claim, deep
    if (deep := deep_claims(one).get(subject_key(other.claim))) and surely_contradict(deep, other.claim):
        return deep, other.claim
    return None
