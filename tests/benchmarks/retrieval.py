"""How well search ranks, beside plain FTS5: ``python -m tests.benchmarks.retrieval FILE...``.

A file is one of two kinds.

- ``data/locomo10.json`` of snap-research/LoCoMo (Maharana et al., 2024; CC BY-NC 4.0), or a part of it. Each
  conversation becomes a store with one episodic record for each turn, valid from the time of its session. The
  questions of categories 1 to 4 are asked as written, if their evidence names a turn.
- A test collection, such as CACM or CISI (Fox, 1983), as ``{"documents": [{"id", "title", "text"}], "queries":
  [{"text", "relevant": [id]}]}``. It becomes one store of semantic records.

With ``--long``, the same files make long notes. A conversation has one record for each day, with a paragraph for each
turn. A collection has one for every twelve documents, each under its title as a heading. A relevant turn or
document is found if its note is in the top three, and shown if that note's snippet also holds half of its text.

With ``--split``, each store's records are also dealt at random to the two stores of a `StoreGroup`, evenly and 95 to
5. The second is shared, as a team's is, and only the first has the models turned on. The time is the processor's.

Plain FTS5 is ``bm25`` over title and text, with Porter stems, stop words dropped and terms ORed. The mark `weak` is
judged on each store's own questions and on a sample of the other files' questions, which it cannot answer.
"""

import argparse
import difflib
import itertools
import json
import random
import re
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import attrs

from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from memhtml.search._text.query import STOP_WORDS
from memhtml.search._vectors import table
from memhtml.store import StoreGroup
from tests.benchmarks.measure import print_table
from tests.support import git, ok

SEARCHES = ("text", "vectors", "reranker")
STRANGERS = 10
SECTIONS = 12
SPLITS = {"one store": None, "50 to 50": 0.5, "95 to 5": 0.05, "5 to 95": 0.95}
MOST_LOST, MOST_SLOWER = 0.02, 1.5


class Collection(NamedTuple):
    """The drafts of one store by their ids, and its questions, each with the ids that answer it."""

    drafts: dict
    questions: list


def conversation(sample):
    talk, drafts = sample["conversation"], {}
    for session in sorted(int(key[8:]) for key in talk if re.fullmatch(r"session_\d+", key)):
        held = datetime.strptime(talk[f"session_{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in talk[f"session_{session}"]:
            drafts[turn["dia_id"]] = Draft(
                title=f"Turn {len(drafts) + 1}",
                memory_type="episodic",
                body=f"{turn['speaker']}: {turn['text']}",
                valid_from=f"{held.isoformat()}Z",
            )
    questions = []
    for asked in sample["qa"]:
        named = re.findall(r"D:?(\d+):(\d+)", " ".join(asked["evidence"]))
        evidence = {f"D{int(session)}:{int(turn)}" for session, turn in named} & drafts.keys()
        if asked["category"] <= 4 and evidence:
            questions.append((asked["question"], evidence))
    return Collection(drafts, questions)


def collections_in(file):
    data = json.loads(file.read_text("utf-8-sig"))
    if isinstance(data, list):
        return [conversation(sample) for sample in data]
    drafts = {
        document["id"]: Draft(title=document["title"], memory_type="semantic", body=document["text"])
        for document in data["documents"]
    }
    return [Collection(drafts, [(query["text"], query["relevant"]) for query in data["queries"]])]


async def stocked(root, collection):
    """A store of the collection, and the path of each id. Drafts with the same text share one record."""
    store, listing = Store(root), root.with_suffix(".json")
    if not listing.exists():
        ok(await store.init())
        written = ok(await store.apply(list(collection.drafts.values()))).results
        listing.write_text(json.dumps([result.path for result in written]))
    return store, dict(zip(collection.drafts, json.loads(listing.read_text()), strict=True))


def plain_fts5(collection, paths):
    """The ten best paths for each question."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE docs USING fts5(title, text, path UNINDEXED, tokenize = porter)")
        rows = {paths[id]: (draft.title, draft.body, paths[id]) for id, draft in collection.drafts.items()}
        db.executemany("INSERT INTO docs VALUES (?, ?, ?)", rows.values())
        for question, _ in collection.questions:
            words = [word for word in re.findall(r"\w+", question.lower()) if word not in STOP_WORDS]
            best = "SELECT path FROM docs WHERE docs MATCH ? ORDER BY bm25(docs) LIMIT 10"
            yield [path for (path,) in db.execute(best, (" OR ".join(f'"{word}"' for word in words),))]


def marks_of(found, relevant):
    """Recall and reciprocal rank."""
    ranks = [rank for rank, path in enumerate(found, 1) if path in relevant]
    return len(ranks) / len(relevant), 1 / ranks[0] if ranks else 0


async def hits_of(store, question, search, limit=10):
    answer = ok(await store.index.search(question, limit=limit, rerank=search == "reranker"))
    assert ("vector" in answer.arms) == (search != "text"), answer.dropped
    assert ("reranker" in answer.arms) == (search == "reranker"), answer.dropped
    return answer.hits


async def main(files, searches, scratch):
    sets = {file.stem: collections_in(file) for file in files}
    marks, weak = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for name, collections in sets.items():
        others = [sets[other][0].questions[:STRANGERS] for other in sets if other != name]
        for number, collection in enumerate(collections):
            store, paths = await stocked(scratch / f"{name}-{number}", collection)
            (store.root / ".memhtml/embed/model.json").unlink(missing_ok=True)
            answers = [{paths[id] for id in ids} for _, ids in collection.questions]
            marks[name, "plain FTS5"] += map(marks_of, plain_fts5(collection, paths), answers)
            for search in searches:
                if search != "text":
                    ok(await store.index.embed(rerank=search == "reranker"))
                for (question, _), relevant in zip(collection.questions, answers, strict=True):
                    hits = await hits_of(store, question, search)
                    marks[name, search].append(marks_of([hit.path for hit in hits], relevant))
                    if search != "reranker":  # which changes no mark
                        for hit in hits:
                            weak[name, search]["relevant" if hit.path in relevant else "other"].append(
                                hit.weak
                            )
                for question, _ in itertools.chain(*others) if search != "reranker" else ():
                    weak[name, search]["stranger"] += [
                        hit.weak for hit in await hits_of(store, question, search)
                    ]
    print_table(
        ("Set", "Search", "Queries", "Recall@10", "MRR@10"),
        [(*key, str(len(rows)), *map(mean, zip(*rows, strict=True))) for key, rows in marks.items()],
    )
    print_table(
        (
            "Set",
            "Search",
            "Precision of `weak`",
            "Recall, unanswerable",
            "Recall, all",
            "Relevant but `weak`",
        ),
        [(*key, *weak_figures(**kinds)) for key, kinds in weak.items()],
    )


def long_notes(collection):
    """The same collection as long notes, and the note that holds each of its ids."""
    drafts, groups = collection.drafts, defaultdict(list)
    if next(iter(drafts.values())).memory_type == "episodic":
        for id, turn in drafts.items():
            groups[turn.valid_from].append(id)
        notes = {
            day: Draft(
                title=f"Chat {number}",
                memory_type="episodic",
                body="\n\n".join(drafts[id].body for id in ids),
                valid_from=day,
            )
            for number, (day, ids) in enumerate(groups.items(), 1)
        }
    else:
        for place, id in enumerate(random.Random(0).sample(list(drafts), len(drafts))):
            groups[place // SECTIONS].append(id)
        notes = {
            number: Draft(
                title=f"Reading notes {number}",
                body="\n\n".join(f"## {drafts[id].title}\n\n{drafts[id].body}" for id in ids),
                literal=True,
            )
            for number, ids in groups.items()
        }
    return Collection(notes, collection.questions), {id: note for note, ids in groups.items() for id in ids}


def shows(snippet, text):
    shared = difflib.SequenceMatcher(None, snippet, text, autojunk=False).find_longest_match()
    return 2 * shared.size >= len(text)


async def main_long(files, searches, scratch, every):
    marks = defaultdict(list)
    for file in files:
        for number, short in enumerate(collections_in(file)):
            collection, notes = long_notes(short)
            store, paths = await stocked(scratch / f"{file.stem}-long-{number}", collection)
            (store.root / ".memhtml/embed/model.json").unlink(missing_ok=True)
            for search in searches:
                if search != "text":
                    ok(await store.index.embed(rerank=search == "reranker"))
                for question, ids in collection.questions[::every]:
                    hits = await hits_of(store, question, search, limit=3)
                    right = [(hit, id) for hit in hits for id in ids if paths[notes[id]] == hit.path]
                    shown = sum(shows(hit.snippet, short.drafts[id].body) for hit, id in right)
                    counts = len(right) > 0, shown > 0, len(right) / len(ids), shown / len(ids)
                    marks[file.stem, search].append(counts)
    print_table(
        ("Set", "Search", "Queries", "One found", "One shown", "Share found", "Share shown"),
        [(*key, str(len(rows)), *map(mean, zip(*rows, strict=True))) for key, rows in marks.items()],
    )


async def dealt(root, whole, share):
    """A group with the very files of the store ``whole``, of which the second store has about this share."""
    stores = {name: Store(root / name) for name in ("personal", "team")}
    if not root.exists():
        chance = random.Random(0)
        for store in stores.values():
            ok(await store.init())
        for record in ok(await whole.head()).records():
            file = stores["team" if chance.random() < share else "personal"].root / record.path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(record.html)
        for store in stores.values():
            git(store.root, "add", "--all")
            git(store.root, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Deal")
    return StoreGroup(stores, shared={"team": "work"})


async def main_split(files, searches, scratch, every):
    recalls, seconds = defaultdict(list), defaultdict(float)
    for file in files:
        for number, collection in enumerate(collections_in(file)):
            drafts = {id: attrs.evolve(draft, workspace="work") for id, draft in collection.drafts.items()}
            place = scratch / f"{file.stem}-split-{number}"
            whole, paths = await stocked(place, collection._replace(drafts=drafts))
            readers = {
                split: await dealt(Path(f"{place}-{share * 100:.0f}"), whole, share) if share else whole
                for split, share in SPLITS.items()
            }
            for reader in readers.values():
                (reader.index.root / ".memhtml/embed/model.json").unlink(missing_ok=True)
            for search in searches:
                for reader in readers.values():
                    if search != "text":
                        share_vectors(whole, reader)
                        ok(await reader.index.embed(rerank=search == "reranker"))
                    ok(await reader.search("warm the caches and the models", rerank=search == "reranker"))
                # The readers take turns, so that a busy machine slows them all alike.
                for (question, ids), split in itertools.product(collection.questions[::every], readers):
                    started = time.process_time()
                    answer = ok(await readers[split].search(question, rerank=search == "reranker"))
                    seconds[file.stem, search, split] += time.process_time() - started
                    assert ("vector" in answer.arms) == (search != "text"), answer.dropped
                    found = [hit.path for hit in answer.hits]
                    recalls[file.stem, search, split].append(marks_of(found, {paths[id] for id in ids})[0])
    rows = []
    for key, each in recalls.items():
        alone = (*key[:2], "one store")
        lost, slower = statistics.mean(recalls[alone]) - statistics.mean(each), seconds[key] / seconds[alone]
        met = "" if key == alone else "yes" if lost <= MOST_LOST and slower < MOST_SLOWER else "NO"
        milliseconds = f"{1000 * seconds[key] / len(each):.1f}"
        rows.append((*key, str(len(each)), mean(each), f"{lost:.3f}", milliseconds, f"{slower:.2f}", met))
    print_table(
        ("Set", "Search", "Split", "Queries", "Recall@10", "Lost", "ms", "Times one store", "Met"), rows
    )


def share_vectors(whole, reader):
    """Spare the stores of a group from embedding what the whole store already has."""
    for store in reader.stores.values() if reader is not whole else ():
        cache = store.root / ".memhtml/cache"
        for file in (whole.root / ".memhtml/cache").glob("vectors-*") if cache.exists() else ():
            if not (cache / file.name).exists():
                shutil.copy(file, cache)


def weak_figures(relevant, other, stranger=()):
    """The share of weak hits that are irrelevant, then the share that is weak of three kinds of hit."""
    irrelevant = [*other, *stranger]
    precision = mean([True] * sum(irrelevant) + [False] * sum(relevant))
    return precision, mean(stranger), mean(irrelevant), mean(relevant)


def mean(values):
    return f"{statistics.mean(values):.3f}" if values else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path, nargs="+", help="LoCoMo files and test collections")
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=SEARCHES, help="what to measure")
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the stores and vectors for the next run"
    )
    parser.add_argument("--long", action="store_true", help="measure on long notes")
    parser.add_argument("--split", action="store_true", help="compare one store with two")
    parser.add_argument(
        "--every", type=int, default=1, help="with --long or --split, ask only every nth question"
    )
    parser.add_argument("--coarse", action="store_true", help="round the vectors, as a very large store does")
    given = parser.parse_args()
    if given.coarse:
        table._MOST_EXACT_BYTES = 0
    with tempfile.TemporaryDirectory() as folder:
        asked = given.files, sorted(given.searches, key=SEARCHES.index), given.keep or Path(folder)
        measure = main_split if given.split else main_long if given.long else None
        run(measure(*asked, given.every) if measure else main(*asked))
