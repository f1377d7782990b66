import shutil

import attrs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.journal import EntryRef, Journal, JournalEntry, UnreadableEntry, validate_entry
from memhtml.journal._format import Document, Malformed, parse, render
from tests.journal.entries import FIXTURE, REFS, file_of, plan_file, put, save
from tests.support import failed, ok

DNS = JournalEntry(
    name="slow-import-not-dns",
    type="elimination",
    status="done",
    refs=[EntryRef("command", "make profile")],
    references=["import-speed-plan"],
    created=1790000000,
    updated=1790000600,
    excerpt="lookup 2ms\n---\nparse 4100ms",
    body="Lookups take 2 ms, so DNS is not the cause.",
)
DNS_FILE = (FIXTURE / "records/slow-import-not-dns.md").read_text()

AWKWARD = ["no", "NULL", "~", "1e3", "0x1f", "2031-01-01", "12:30", "---", "...", "\n---\n", ": ", " #", "- "]
AWKWARD += ["!!python/none", "<<", "=", "\r\n", *" \t\n\r\0\x1b\x85\xa0\u2028\ufeff\uffff'\"\\:|>&*[{%aЖ語🚀"]
texts = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=6), max_size=6).map("".join)
filled = texts.filter(str.strip)
words = st.sampled_from(["a", "no", "null", "007", "1e3", "2031", "01", "y"])
entry_names = st.lists(words, min_size=1, max_size=3).map("-".join)
refs = st.builds(EntryRef, st.sampled_from(["query", "node", "output", "command", "doc"]), filled)
common = {
    "name": entry_names,
    "status": texts,
    "refs": st.lists(refs, min_size=1, max_size=3),
    "references": st.lists(entry_names, max_size=2),
    "created": st.integers(0, 2**40),
    "updated": st.integers(0, 2**40),
}
valid_entries = (
    st.builds(JournalEntry, type=st.just("pointer"), **common)
    | st.builds(JournalEntry, type=st.sampled_from(["plan", "decision"]), body=texts, **common)
    | st.builds(JournalEntry, type=st.just("elimination"), body=filled, excerpt=filled, **common)
)
yaml_values = st.recursive(
    texts | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.dates() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | st.integers(), inner, max_size=3),
    max_leaves=6,
)


def frontmatter(data):
    """What another YAML reader makes of a file."""
    return yaml.safe_load(data.decode()[4:].partition("\n---")[0] + "\n")


async def test_the_fixture_opens_whole():
    journal = Journal(FIXTURE)
    found = ok(await journal.inspect())
    assert found.issues == ()
    assert found.entries == (
        JournalEntry(
            name="2-logs",
            type="pointer",
            refs=[EntryRef("output", "out-41c9")],
            created=1790000400,
            updated=1790000400,
        ),
        JournalEntry(
            name="import-speed-plan",
            type="plan",
            status="no",
            refs=[EntryRef("node", "file:src/importer.py"), EntryRef("query", "kind: function")],
            created=1790000100,
            updated=1790000200,
            body="Parse lazily.\n\n---\n\nПотом измерить ещё раз.",
        ),
        JournalEntry(
            name="keep-sqlite",
            type="decision",
            refs=[EntryRef("doc", "https://sqlite.org/whentouse.html")],
            created=1790000300,
            updated=1790000300,
        ),
        DNS,
    )
    assert ok(await journal.read_cursor()) == "Stopped halfway through the import work.\n\n"


async def test_rewriting_the_fixture_gives_the_same_bytes(journal, set_clock):
    shutil.copytree(FIXTURE, journal.directory)
    for stored in ok(await journal.list()):
        set_clock(stored.updated)
        assert ok(await journal.update(stored)).revision == stored.revision
        assert (
            file_of(journal, stored.name).read_bytes() == file_of(Journal(FIXTURE), stored.name).read_bytes()
        )


@settings(max_examples=300)
@given(valid_entries)
def test_any_valid_entry_round_trips(entry):
    data = render(Document(ok(validate_entry(entry))))
    stored = attrs.evolve(entry, body=entry.body.strip(), excerpt=entry.excerpt.rstrip("\n"))
    assert parse(entry.name, data).entry == stored
    theirs = frontmatter(data)
    assert (theirs["name"], theirs.get("status", "")) == (stored.name, stored.status)
    assert (theirs.get("references", []), theirs.get("excerpt", "")) == ([*stored.references], stored.excerpt)
    assert theirs["refs"] == [attrs.asdict(ref) for ref in stored.refs]


@settings(max_examples=150)
@given(yaml_values, st.booleans())
def test_any_unknown_value_means_the_same_after_a_rewrite(value, flow):
    given_text = yaml.safe_dump({"extra": value}, default_flow_style=False)
    if flow:
        given_text = "extra: " + yaml.safe_dump([value], default_flow_style=True, width=10**6)
    rewritten = render(parse("a", plan_file(given_text).encode()))
    assert frontmatter(rewritten)["extra"] == yaml.safe_load(given_text)["extra"]


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, len(DNS_FILE)), st.integers(0, 9), texts), min_size=1, max_size=3))
def test_a_damaged_file_is_refused_or_survives_a_rewrite(edits):
    text = DNS_FILE
    for at, cut, inserted in edits:
        text = text[:at] + inserted + text[at + cut :]
    try:
        document = parse(DNS.name, text.encode())
    except Malformed as error:
        assert str(error)
    else:
        assert parse(DNS.name, render(document)).entry == document.entry


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.rstrip("\n"),
        lambda text: "\n \n" + text.replace("\nrefs", "\n\n# why\nrefs") + "\n\n",
        lambda text: text.replace("---\nname", "--- \t\nname").replace("---\n\n", "---  \n"),
    ],
)
async def test_a_file_as_an_editor_saves_it_reads_like_a_clean_one(journal, resave):
    save(journal, DNS.name, resave(DNS_FILE))
    assert ok(await journal.get(DNS.name)) == DNS


async def test_a_bom_and_crlf_change_neither_the_revision_nor_the_cursor(journal):
    save(journal, DNS.name, "\ufeff" + DNS_FILE.replace("\n", "\r\n"))
    (journal.directory / "cursor.md").write_bytes(b"\xef\xbb\xbf here\r\n\r\n")
    clean = ok(await Journal(FIXTURE).get(DNS.name))
    assert ok(await journal.update(clean, if_revision=clean.revision)).body == DNS.body
    assert ok(await journal.read_cursor()) == " here\n\n"


@pytest.mark.parametrize("status", ["no", "on", "1.10", "0x1f", "2031-01-01", "12:30", "=", ".inf"])
async def test_text_typed_without_quotes_stays_text(journal, status):
    save(journal, "a", plan_file(f"status: {status}\n"))
    assert ok(await journal.get("a")).status == status


async def test_a_missing_name_comes_from_the_file_and_missing_values_are_empty(journal):
    save(journal, "a", plan_file("status:\nreferences: null\n"))
    found = ok(await journal.get("a"))
    assert (found.name, found.status, found.references, found.created, found.updated) == ("a", "", (), 0, 0)


async def test_unknown_keys_survive_an_update(journal):
    unknown = "owner: &who ana\nreviewer: *who\nrounds: 2\ncode: '2'\nplan: {steps: [a, {b: ~}], none: []}\n"
    path = save(journal, "a", plan_file("    line: 7\n" + unknown))
    await put(journal, status="open", refs=[EntryRef("doc", "x"), EntryRef("command", "make test")])
    written = frontmatter(path.read_bytes())
    assert written.items() >= yaml.safe_load(unknown).items()
    assert written["refs"][1] == {"kind": "command", "target": "make test", "line": 7}


async def test_yaml_builds_no_objects(journal, tmp_path):
    marker = tmp_path / "built"
    call = f"!!python/object/apply:os.mkdir ['{marker}']"
    save(journal, "known", plan_file(f"status: {call}\n"))
    path = save(journal, "unknown", plan_file(f"extra: {call}\n"))
    assert "YAML tag" in str(failed(await journal.get("known")))
    await put(journal, "unknown", status="open")
    assert f"extra: {call}\n" in path.read_text()
    assert not marker.exists()


BOMB = "l0: &l0 []\n" + "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n},' * 9}]\n" for n in range(25))
CORRUPT = {
    "is empty": "",
    "does not begin with a ---": "Just notes.\n---\n",
    "no closing": "---\ntype: plan\n",
    "not UTF-8": plan_file(body="café").encode("latin-1"),
    "line 7: the frontmatter is not YAML": plan_file("\nstatus: blocked: on review\n"),
    "the frontmatter is not YAML": plan_file("status: \x07\n"),
    "the frontmatter must be": "---\n- a\n---\n",
    "named 'b'": plan_file("name: b\n"),
    "line 6: the key 'type' appears twice": plan_file("type: plan\n"),
    "a key must be text": plan_file("[a]: b\n"),
    "status must be text": plan_file("status: [a]\n"),
    "references must be a list": plan_file("references: b\n"),
    "each ref must be": "---\ntype: plan\nrefs: [x]\n---\n",
    "created must be whole seconds": plan_file("created: 2031-01-01\n"),
    "updated must be whole seconds": plan_file(f"updated: {'9' * 5000}\n"),
    "a pointer has no body": f"---\ntype: pointer\n{REFS}---\nProse.",
    "aliases expand": plan_file(BOMB),
    "more than 100,000 characters": plan_file(f"a: &a {'x' * 60_000}\nb: [*a, *a]\n"),
    "no anchor": plan_file("loop: &a [*a]\n"),
    "nested more than 32": plan_file(f"deep: {'[' * 40}{']' * 40}\n"),
    "nest": plan_file(f"deep: {'[' * 500_000}\n"),
    "limit of 1 MiB": plan_file(body="x" * 2**20),
}


@pytest.mark.parametrize("reason", CORRUPT)
async def test_a_corrupt_file_is_refused_with_its_cause_and_left_alone(journal, reason):
    path = save(journal, "a", CORRUPT[reason])
    before = path.read_bytes()
    failure = failed(await journal.get("a"))
    assert isinstance(failure, UnreadableEntry)
    assert reason in failure.reason
    assert failed(await journal.update(JournalEntry(name="a", status="done"))) == failure
    assert path.read_bytes() == before


async def test_without_libyaml_files_read_the_same(journal, monkeypatch):
    monkeypatch.delattr(yaml, "CBaseLoader", raising=False)
    assert ok(await Journal(FIXTURE).get(DNS.name)) == DNS
    for index, content in enumerate([*CORRUPT.values(), plan_file('status: "\\ud800"\n')]):
        save(journal, str(index), content)
    found = ok(await journal.inspect())
    assert (found.entries, len(found.issues)) == ((), len(CORRUPT) + 1)


async def test_a_cursor_that_is_not_utf8_is_named(journal):
    journal.directory.mkdir()
    (journal.directory / "cursor.md").write_bytes(b"\xff")
    assert "cursor.md: the file is not UTF-8" in str(failed(await journal.read_cursor()))
