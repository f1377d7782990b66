"""The quick reader of entries agrees with the YAML parser, or leaves the text to it."""

import random

import pytest

from memhtml.journal import EntryRef, Journal, JournalEntry, _format
from memhtml.journal._format import Document, parse, render
from memhtml.journal._usual import usual_entry
from tests.support import ok

PIECES = [
    *("word", "make test", "file:a.py", "null", "~", "no", "7", "é", "日本", "😀", "/", "\\n", "\\u0041"),
    *" :#-\"'\\|>&*![]{},?%@`\t\n\r\xa0\x85\u2028\ufeff\x7f\0",
    *(": ", " #", "\n    ", "\n  ", "\n\n", "---", "\n---\n", "\n...\n", "    - "),
]


def files(rng):
    def text():
        return "".join(rng.choices(PIECES, k=rng.choice([0, 0, 1, 2]))).join(rng.choices(PIECES[:3], k=2))

    for _ in range(1500):
        entry = JournalEntry(
            name="first",
            type="elimination",
            status=rng.choice(["", text()]),
            refs=[EntryRef("doc", text()) for _ in range(rng.randint(1, 2))],
            references=[text() for _ in range(rng.randint(0, 2))],
            body=text(),
            excerpt="\n".join(text() for _ in range(rng.randint(0, 3))),
            created=rng.randint(0, 2),
        )
        yield (written := render(Document(entry)).decode())
        for _ in range(6):
            ends = [at for at, character in enumerate(written) if character in " \n"]
            at = rng.choice(ends) + rng.randint(0, 1)
            yield written[:at] + rng.choice(PIECES) + written[at + rng.choice([0, 0, 1, 4]) :]


def test_it_gives_what_yaml_gives(monkeypatch):
    monkeypatch.setattr(_format, "usual_entry", lambda *_: None)
    read = [(text, entry) for text in files(random.Random(1)) if (entry := usual_entry("first", text, ""))]
    assert len(read) > 1500 and any("excerpt: |-" in text for text, _ in read)
    for text, entry in read:
        assert parse("first", text.encode()) == Document(entry), text


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
async def test_entries_that_the_journal_wrote_are_listed_without_yaml(tmp_path, monkeypatch, newline):
    refs = [EntryRef("command", 'grep "a: b" *.py'), EntryRef("node", "file:src/é.py")]
    entry = JournalEntry(name="2-a", type="elimination", refs=refs, body="No.", excerpt="one\n\n\ttwo")
    stored = ok(await Journal(tmp_path).update(entry, allow_missing=True))
    file = tmp_path / "records/2-a.md"
    file.write_bytes(file.read_bytes().replace(b"\n", newline))
    monkeypatch.delattr(_format, "load")
    [listed] = ok(await Journal(tmp_path).list())
    assert (listed, listed.revision) == (stored, stored.revision)
