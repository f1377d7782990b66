"""Search quality on LoCoMo: ``python -m tests.benchmarks.locomo locomo10.json``.

The data is ``data/locomo10.json`` of snap-research/LoCoMo (Maharana et al., 2024; CC BY-NC 4.0), whose authors
labelled the turns that answer each question. Each conversation becomes a store with one episodic record for
each turn. The questions of categories 1 to 4 are asked as written, if their evidence names a turn.
"""

import argparse
import json
import re
import statistics
import tempfile
from pathlib import Path

from memhtml import Store
from memhtml.effect import run
from memhtml.record import Draft
from tests.support import ok


def turns_of(conversation):
    sessions = sorted(int(key[8:]) for key in conversation if re.fullmatch(r"session_\d+", key))
    return [turn for number in sessions for turn in conversation[f"session_{number}"]]


def questions_of(sample, paths):
    """Each question, with the paths of its evidence."""
    for asked in sample["qa"]:
        named = re.findall(r"D:?(\d+):(\d+)", " ".join(asked["evidence"]))
        evidence = {paths.get(f"D{int(session)}:{int(turn)}") for session, turn in named} - {None}
        if asked["category"] <= 4 and evidence:
            yield asked["question"], evidence


async def measure(store, questions, *, vectors):
    """Recall and reciprocal rank in the top ten, for each question."""
    marks = []
    for question, evidence in questions:
        answer = ok(await store.search(question, limit=10))
        assert ("vector" in answer.arms) == vectors, answer.dropped
        ranks = [rank for rank, hit in enumerate(answer.hits, 1) if hit.path in evidence]
        marks.append((len(ranks) / len(evidence), 1 / ranks[0] if ranks else 0))
    return marks


async def main(options, scratch):
    marks = {"text": [], "text and vectors": []}
    for number, sample in enumerate(json.loads(options.data.read_text("utf-8-sig"))):
        store, turns = Store(scratch / str(number)), turns_of(sample["conversation"])
        ok(await store.init())
        drafts = [
            Draft(title=f"Turn {place}", memory_type=options.type, body=f"{turn['speaker']}: {turn['text']}")
            for place, turn in enumerate(turns, 1)
        ]
        written = ok(await store.apply(drafts)).results
        paths = {turn["dia_id"]: result.path for turn, result in zip(turns, written, strict=True)}
        questions = list(questions_of(sample, paths))
        marks["text"] += await measure(store, questions, vectors=False)
        if not options.no_vectors:
            ok(await store.index.embed())
            marks["text and vectors"] += await measure(store, questions, vectors=True)
    print("| Search | Questions | Recall@10 | MRR@10 |\n|---|---|---|---|")
    for name, rows in marks.items():
        if rows:
            recall, reciprocal = map(statistics.mean, zip(*rows, strict=True))
            print(f"| {name} | {len(rows)} | {recall:.3f} | {reciprocal:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the LoCoMo file")
    parser.add_argument("--no-vectors", action="store_true", help="measure the text arm alone")
    parser.add_argument(
        "--type",
        choices=("episodic", "semantic"),
        default="episodic",
        help="the records' type; semantic ones have no neighbours as context",
    )
    with tempfile.TemporaryDirectory() as folder:
        run(main(parser.parse_args(), Path(folder)))
