"""The text arm: BM25+ scores for each term of a query, in its own spelling or in a variant."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from memhtml._core.os.threads import stop_if_abandoned
from memhtml.search._text.context import Neighbours, Scores
from memhtml.search._text.corpus import COUNTED, TEXT, Corpus, Part
from memhtml.search._text.masks import size_of
from memhtml.search._text.query import MAX_PHRASE_WORDS, Term, any_of, as_part, fold, words_of
from memhtml.search._text.vocabulary import completions, corrections, inflections

# In a short query, holding a term at all earns half of its weight, and BM25's count and length decide the rest. So
# a long record with more of the terms beats a short one that repeats a few. A longer query describes a topic, and
# no record holds all of it, so past this many terms that share shrinks in proportion.
_HOLDING, _SHORT_QUERY = 0.5, 3
# What another spelling of a term earns at most, as a share of what the exact spelling earns at least.
_CLOSE, _LOOSE = 0.8, 0.5
# A word that this many records hold is not the start of another, and is not worth the time to inflect in 24 languages.
_WHOLE_WORD, _COMMON_WORD = 50, 500
# Prose writes "boundary-layer" and "boundary layer" alike. So in a long query such words count in full, each by
# itself, and standing together adds only this share of their worth as a phrase.
_COMPOUND, _JOINED = re.compile("[a-z]+(?:[-/][a-z]+)+"), 0.5
_MOST_VARIED, _MOST_VARIANTS = 32, 16
_SPELLED = "({})".format(
    " OR ".join(
        f"instr({text}, :literal) AND spells({text}, :literal)" for text in ("title", "body", "names")
    )
)
_AS_TYPED = f"{TEXT} GLOB '*[^a-z0-9]' || :word || '[^a-z0-9]*'"
_RANK = "bm25(words, 2.0)"  # a word of the title counts twice
_HOLDERS = "FROM words WHERE words MATCH :phrase"
_IN_SCOPE = "substr(:mask, words.rowid + 1, 1) = x'01'"
_NEEDED = "+words.rowid IN (SELECT rowid FROM words WHERE words MATCH :needed)"

# Past this many matches, reading each into Python would take longer than FTS5 takes to rank them all.
_READ_ALL = 2000
# FTS5's memory grows with the words of all the phrases in one query.
_SHORTLIST_WORDS = 2 * MAX_PHRASE_WORDS
# In a query of more terms, holding a rare one earns too little to rule out any record.
_MOST_PRUNED = 6


class _Variants(NamedTuple):
    """Other phrases for a term, and their ``worth``. Inflections are ``foreign``, and skip English records."""

    phrases: tuple[str, ...]
    worth: float
    foreign: bool = False


def rarity(text: Corpus, holders: int) -> float:
    """The inverse document frequency (IDF) of a term that this many records hold. It is always positive."""
    return math.log(1 + (text.size - holders + 0.5) / (holders + 0.5))


class Matches:
    """The text scores of the records in scope that could be among the best ``size``, and of those ``also`` named.

    ``by_term`` has the scores for each term, and ``own`` their sum for each record, without context. ``weights``
    has each term's weight, also if no record holds it. The best of the records in the mask ``favoured``
    are scored too.
    """

    def __init__(
        self,
        text: Corpus,
        terms: Sequence[Term],
        in_scope: bytearray,
        size: int,
        also: Iterable[int],
        favoured: bytearray | None,
    ) -> None:
        self._text, self.neighbours = text, Neighbours(text)
        self.holding = _HOLDING * _SHORT_QUERY / max(sum(term.times for term in terms), _SHORT_QUERY)
        self._counts: dict[str, int] = {}
        self._own_words = None
        if text.is_confined:
            from memhtml.search._text.own_words import OwnWords  # late, since no other search needs it

            self._own_words = OwnWords(text)
        self._masks = {part.start: part.cut(in_scope) for part in text.parts}
        # By a part's start and a phrase, the holders with which FTS5 reckons, whether they count or not.
        self._holders: dict[tuple[int, str], int] = {}
        words = dict.fromkeys([*terms, *(part for term in terms for part in term.parts)])
        self._variants = {word: self._variants_of(word, at < _MOST_VARIED) for at, word in enumerate(words)}
        # These are by a part's start too, and have the ids of its index.
        self._wanted: dict[int, set[int]] | None = None
        self._ranked: dict[tuple[int, tuple[str, ...]], dict[int, float]] = {}
        # A single phrase's shortlist already holds its ranks, so it is worth making for fewer matches.
        held = [count for count in self._counts.values() if count]
        if sum(held) > _READ_ALL * (max(len(terms) / 4, 1) if len(held) > 1 else 1 / 4):
            wanted = self._shortlist(terms, size, favoured).union(also)
            if len(terms) > 1:
                wanted.update(*self.neighbours.of(wanted).values())
            self._wanted = {part.start: set(own) for part, own in text.spread(wanted)}
        self.by_term = [scores for term in terms if (scores := self._term(term))]
        self.weights = {term: term.times * self._rarity(term.forms) for term in terms}
        self.terms = [
            term._replace(respellings=self._respellings(term), weight=self.weights[term]) for term in terms
        ]
        """The terms, each with its ``weight``, and with the variants that the store has as its ``respellings``."""
        self.own: Scores = {}
        for scores in self.by_term:
            for id, score in scores.items():
                self.own[id] = self.own.get(id, 0.0) + score

    def _respellings(self, term: Term) -> tuple[str, ...]:
        return tuple(
            phrase
            for word in (term, *term.parts)
            for found in self._variants[word]
            for phrase in found.phrases
        )

    def _select(self, part: Part, query: str, *phrases: str, **named: object) -> list[Any]:
        stop_if_abandoned()
        values = {"phrase": any_of(phrases), "mask": self._masks[part.start], "counted": part.counted} | named
        return part.text.db.execute(f"SELECT {query}", values).fetchall()

    def _ids(self, source: str, *phrases: str, **named: object) -> list[int]:
        """The records that a query of ``words``, from its ``FROM`` on, finds in any part."""
        return [
            part.start + id
            for part in self._text.parts
            for (id,) in self._select(part, f"words.rowid {source}", *phrases, **named)
        ]

    def _count(self, phrase: str) -> int:
        if phrase not in self._counts:
            self._counts[phrase] = 0
            for part in self._text.parts:
                counted = "count(*)" if part.counted is None else f"count(*), total({COUNTED})"
                [counts] = self._select(part, f"{counted} {_HOLDERS}", phrase)
                self._holders[part.start, phrase] = counts[0]
                self._counts[phrase] += int(counts[-1])
        return self._counts[phrase]

    def _held(self, phrases: Iterable[str], most: int | None = None) -> tuple[str, ...]:
        return tuple(itertools.islice(filter(self._count, dict.fromkeys(phrases)), most))

    def _is_in_foreign_record(self, phrase: str) -> bool:
        holders = "FROM words CROSS JOIN docs ON id = words.rowid WHERE words MATCH :phrase"
        return bool(self._ids(f"{holders} AND {COUNTED} AND NOT english LIMIT 1", phrase))

    def _is_held(self, word: str) -> bool:
        return bool(self._held((word, as_part(word))))

    def _variants_of(self, term: Term, look_up: bool) -> list[_Variants]:
        holders, db, own = sum(map(self._count, term.forms)), self._text, self._own_words
        variants = [_Variants(self._held(term.respellings), _CLOSE)]

        def add(words: Iterable[str], worth: float, *, foreign: bool = False) -> None:
            others: Iterable[str] = (
                word for word in words if word not in term.forms and words_of(word) == [word]
            )
            if own:  # each of its words has cost the reading of a record
                others = itertools.islice(others, _MOST_VARIANTS)
            new = filter(self._is_held, dict.fromkeys(others))
            kept: Iterable[str] = (form for word in new for form in (word, as_part(word)))
            if foreign:
                kept = filter(self._is_in_foreign_record, new)
            variants.append(_Variants(self._held(kept, _MOST_VARIANTS), worth, foreign))

        if term.typed and look_up:
            word = fold(term.typed)
            if holders < _COMMON_WORD or not word.isascii():
                inflected = own.inflections(term.typed) if own else map(fold, inflections(db, term.typed))
                add(inflected, _CLOSE, foreign=True)
            if holders < _WHOLE_WORD:
                add(own.completions(word) if own else completions(db, word), _LOOSE)
                known = [
                    *self._held(term.forms),
                    *(phrase for new in variants if not new.foreign for phrase in new.phrases),
                ]
                if not (known and self._ids(f"{_HOLDERS} AND {_IN_SCOPE} LIMIT 1", *known)):
                    add(own.corrections(word) if own else corrections(db, word, self._is_held), _LOOSE)
        return [found for found in variants if found.phrases]

    def _shortlist(self, terms: Sequence[Term], size: int, favoured: bytearray | None) -> set[int]:
        """FTS5's best records for the whole query, and for each exact spelling, which FTS5 cannot rank."""
        # FTS5 would rank a rare variant above the word itself, so variants get a list of their own.
        exact = [
            phrase
            for term in terms
            for word in (term, *term.parts)
            for phrase in self._held(word.forms) * min(term.times, 3)
        ]
        varied = [phrase for found in itertools.chain(*self._variants.values()) for phrase in found.phrases]
        lists = [
            self._leaders(size, self._rarest(phrases), needed=needed)
            for phrases, needed in ((exact, self._needed(terms, size)), (varied, ()))
            if phrases
        ]
        if favoured and exact:
            lists.append(self._leaders(size, self._rarest(exact), mask=favoured))
        spelled = (
            self._leaders(size, term.forms, term.literal) for term in terms if term.forms and term.literal
        )
        return set().union(*lists, *spelled)

    def _needed(self, terms: Sequence[Term], size: int) -> Sequence[str]:
        """Phrases of which each of the best records holds one, or none if that rules out no record.

        If ``size`` records hold a rare word, none that holds only very common words can be among the best. Most of
        the time goes to ranking those, and is saved.
        """
        if len(terms) > _MOST_PRUNED or any(term.literal for term in terms):
            return ()
        weights = {term: term.times * self._rarity(term.forms) for term in terms if self._held(term.forms)}
        ordered = sorted(weights, key=weights.__getitem__, reverse=True)
        forms: list[str] = []
        for term in ordered[:-1]:
            forms += self._held(term.forms)
            if len(self._ids(f"{_HOLDERS} AND {_IN_SCOPE} LIMIT {size:d}", *forms)) >= size:
                sums = itertools.accumulate(weights[common] for common in reversed(ordered))
                spared = sum(most < self.holding * weights[term] for most in sums)
                kept = ordered[:-spared] if spared else []
                return [form for rarer in kept for form in self._held(rarer.forms)]
        return ()

    def _rarest(self, phrases: Iterable[str]) -> list[str]:
        ordered = sorted(phrases, key=self._count)
        lengths = itertools.accumulate(len(phrase.split()) for phrase in ordered)
        return ordered[: sum(length <= _SHORTLIST_WORDS for length in lengths)]

    def _leaders(
        self,
        size: int,
        phrases: Sequence[str],
        literal: str = "",
        mask: bytearray | None = None,
        needed: Sequence[str] = (),
    ) -> set[int]:
        """The records in scope that FTS5 ranks highest for the phrases: ``size`` or more, if there are as many."""
        holders = f"{_HOLDERS} AND {_SPELLED if literal else 1} AND {_NEEDED if needed else 1}"
        named, found = {"literal": literal, "needed": any_of(needed)}, set[int]()
        if self._text.is_confined:
            return self._text.highest(self._merits(holders, phrases, mask, named), 4 * size)
        everything = max(self._text.size, 1)
        for part in self._text.parts:
            own = part.cut(mask) if mask else self._masks[part.start]
            # Even the smallest part may have all of the best records.
            most = max(4 * size * part.text.size // everything, 3 * size // 2)
            ranks = self._leaders_in(part, holders, phrases, own, size, most, named)
            self._ranked.setdefault((part.start, tuple(phrases)), {}).update(ranks)
            found.update(part.start + id for id in ranks)
        return found

    def _merits(
        self, holders: str, phrases: Sequence[str], mask: bytearray | None, named: Mapping[str, object]
    ) -> Scores:
        """BM25+ by the records that count. FTS5's own sum is quicker, but weighs each phrase by the whole store."""
        text, query, counts = self._text, f"rowid, {_RANK} {holders} AND {_IN_SCOPE}", Counter(phrases)
        merits: Scores = {}
        for phrase, part in itertools.product(self._held(counts), text.parts):
            own = part.cut(mask) if mask else self._masks[part.start]
            ranks = dict(self._select(part, query, phrase, mask=own, **named))
            shares = text.saturations(part, "words", ranks, self._holders[part.start, phrase], part.text.size)
            weight, start = counts[phrase] * self._rarity([phrase]), part.start
            held, earned = weight * self.holding, weight * (1 - self.holding)
            for id, share in shares.items():
                merits[start + id] = merits.get(start + id, 0.0) + held + earned * share
        return merits

    def _leaders_in(
        self,
        part: Part,
        holders: str,
        phrases: Sequence[str],
        mask: bytearray,
        size: int,
        most: int,
        named: Mapping[str, object],
    ) -> dict[int, float]:
        # Testing the scope in SQL adds a fifth to the time, so a scope of most records is applied afterwards.
        narrow = _IN_SCOPE if 2 * size_of(mask) < part.text.size else 1
        query = f"rowid, {_RANK} {holders} AND {narrow} ORDER BY 2 LIMIT {most:d}"
        rows = self._select(part, query, *phrases, mask=mask, **named)
        # Ids change on a rebuild, so they must not decide which of the records tied for last place are cut.
        cut = rows[-1][1] if len(rows) == most else None
        clear = {id: rank for id, rank in rows if rank != cut and mask[id]}
        if cut is not None and len(clear) < size:
            ranked = (
                f"(SELECT rowid AS id, {_RANK} AS merit {holders} AND {_IN_SCOPE}) CROSS JOIN docs USING (id)"
            )
            query = f"id, merit FROM {ranked} ORDER BY merit, moment DESC, path LIMIT {most:d}"
            clear = dict(self._select(part, query, *phrases, mask=mask, **named))
        return clear

    def _ranks(self, part: Part, phrase: str) -> dict[int, float]:
        """FTS5's rank of each wanted record that holds the phrase."""
        known, among = self._ranked.get((part.start, (phrase,)), {}), ""
        if self._wanted is not None:
            if not (rest := self._wanted.get(part.start, set()) - known.keys()):
                return known
            # The unary plus hides the test from FTS5, which would otherwise run the query again for each id.
            among = f"AND +rowid IN ({','.join(map(str, rest))})"
        return known | dict(self._select(part, f"rowid, {_RANK} {_HOLDERS} {among} AND {_IN_SCOPE}", phrase))

    def _term(self, term: Term) -> Scores:
        if not term.forms:
            found = self._ids(f"FROM words WHERE {_IN_SCOPE} AND {_SPELLED}", literal=term.literal)
            return dict.fromkeys(found, 1.0)
        scores = self._any_of(term.forms)
        if term.exact:
            scores = self._as_typed_first(term, scores)
        repunctuated: Scores = {}
        if term.literal and scores:
            found = self._ids(f"{_HOLDERS} AND {COUNTED} AND {_SPELLED}", *term.forms, literal=term.literal)
            if (spelled := scores.keys() & found) or self._variants[term]:
                rarer = rarity(self._text, len(found)) / self._rarity(term.forms)
                repunctuated = {id: score * _LOOSE for id, score in scores.items()}
                scores = {id: scores[id] * rarer for id in spelled}
        least = min(scores.values(), default=math.inf)
        for phrases, worth, foreign in self._variants[term]:
            varied = self._any_of(phrases, term.forms)
            if foreign:
                varied = {id: varied[id] for (id,) in self._text.rows("", varied, "AND NOT english")}
            scores = _scaled(varied, worth, least) | scores
        scores = repunctuated | scores
        loose: Scores = {}
        for part in term.parts:
            for id, score in self._term(part).items():
                loose[id] = loose.get(id, 0.0) + score
        if self.holding < _HOLDING and len(term.parts) > 1 and _COMPOUND.fullmatch(term.literal):
            scores = loose | {id: loose.get(id, 0.0) + _JOINED * score for id, score in scores.items()}
        else:
            scores = _scaled(loose, _LOOSE, min(scores.values(), default=math.inf)) | scores
        return {id: term.times * score for id, score in scores.items()} if term.times > 1 else scores

    def _as_typed_first(self, term: Term, scores: Scores) -> Scores:
        """The scores, with the records that have the word as typed put before those with only another of its stem."""

        def holding(ids: Iterable[int]) -> set[int]:
            found = set[int]()
            for part, own in self._text.spread(ids):
                typed = f"rowid FROM words WHERE rowid IN ({','.join(map(str, own))}) AND {_AS_TYPED}"
                found.update(part.start + id for (id,) in self._select(part, typed, word=term.typed))
            return found

        # Reading a record's text is slow, and needless for the rest if the best has the word.
        top = max(scores.values(), default=0.0)
        if term.exact == "best" and holding(best := {id for id in scores if scores[id] == top}) == best:
            return scores
        if not (typed := {id: scores[id] for id in holding(scores)}):
            return scores
        if term.exact == "every":
            others = {id: score for id, score in scores.items() if id not in typed}
            return scores | _scaled(others, _CLOSE, min(typed.values()))
        # Only one is lifted, or a record about "migrations" would be buried under mentions of a migration.
        most = max(typed.values())
        tied = (id for id, score in typed.items() if score == most)
        [leader] = self._text.newest(tied, "moment", 1)
        return scores | {leader: top / _CLOSE}

    def _any_of(self, phrases: Sequence[str], as_rare_as: Sequence[str] = ()) -> Scores:
        text, holding = self._text, self.holding
        weight = self._rarity(as_rare_as if self._held(as_rare_as) else phrases)
        scores: Scores = {}
        for phrase, part in itertools.product(self._held(phrases), text.parts):
            if holders := self._holders[part.start, phrase]:
                shares = text.saturations(part, "words", self._ranks(part, phrase), holders, part.text.size)
                start, earned = part.start, 1 - holding
                found = {start + id: weight * (holding + earned * share) for id, share in shares.items()}
                found |= {id: scores[id] for id in scores.keys() & found.keys() if scores[id] > found[id]}
                scores |= found
        return scores

    def _rarity(self, phrases: Iterable[str]) -> float:
        return rarity(self._text, min(sum(map(self._count, phrases)), self._text.size))


def _scaled(scores: Scores, worth: float, least: float) -> Scores:
    """The scores of a variant, lowered until the best is ``worth`` times ``least``, the lowest of an exact match."""
    scale = min(_CLOSE, worth * least / max(scores.values(), default=1.0))
    return {id: score * scale for id, score in scores.items()}
