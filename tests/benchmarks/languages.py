"""Which model finds a record in another language: ``python -m tests.benchmarks.languages [LOCALE...]``.

The texts are git's own messages, as its translators wrote them, from the catalogues that are installed with git. For
each language, a store holds a seeded sample of the translations. Each English original is then a query, whose one
answer is its translation. Only messages of six or more plain words are taken, since an option or a placeholder is the
same in both languages.
"""

import argparse
import gettext
import random
import re
import tempfile
from pathlib import Path

from memhtml.effect import run
from memhtml.record import Draft
from tests.benchmarks.measure import print_table
from tests.benchmarks.retrieval import Collection, marks_of, mean, stocked
from tests.support import ok

PLAIN = re.compile(r"(?:[A-Za-z]+[,.]? ){5,}[A-Za-z]+[.?]?")
MODELS = (None, "english", "multilingual")


def messages(folder, locale, size):
    # gettext has no public way to list a catalogue.
    catalogue = gettext.translation("git", folder, [locale])._catalog
    originals = sorted(key for key in catalogue if isinstance(key, str) and PLAIN.fullmatch(key))
    chosen = random.Random(0).sample(originals, min(size, len(originals)))
    drafts = {
        original: Draft(title=f"No. {number}", memory_type="semantic", body=catalogue[original], literal=True)
        for number, original in enumerate(chosen, 1)
    }
    return Collection(drafts, [(original, [original]) for original in chosen])


async def main(folder, locales, size, scratch):
    rows = []
    for locale in locales:
        collection = messages(folder, locale, size)
        store, paths = await stocked(scratch / locale, collection)
        recalls = []
        for model in MODELS:
            if model:
                ok(await store.index.embed(model=model))
            found = []
            for question, [id] in collection.questions:
                answer = ok(await store.index.search(question, limit=10))
                assert ("vector" in answer.arms) == bool(model), answer.dropped
                found.append(marks_of([hit.path for hit in answer.hits], {paths[id]})[0])
            recalls.append(mean(found))
        rows.append((locale, str(len(collection.questions)), *recalls))
    print_table(("Language", "Queries", "Recall@10, text", "`english`", "`multilingual`"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("locales", nargs="*", default=["de", "ru", "zh_CN"], help="the records' languages")
    parser.add_argument("--size", type=int, default=200, help="the messages of each language")
    parser.add_argument("--catalogues", default="/usr/share/locale", help="holds LOCALE/LC_MESSAGES/git.mo")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(main(given.catalogues, given.locales, given.size, Path(scratch)))
