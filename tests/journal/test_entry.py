import pytest

from memhtml.journal import EntryRef, InvalidEntry, UnknownEntryType, parse_refs, validate_entry
from tests.journal.entries import REF, entry
from tests.support import failed, ok

VALID = [
    entry("a"),
    entry("2-b"),
    entry("a" * 1000),
    entry(type="decision"),
    entry(type="pointer", body=" \n", excerpt="\t"),
    entry(type="elimination", body="Not DNS.", excerpt="2ms"),
    entry(refs=[REF, REF], references=["a", "a", "absent"], status="any: text"),
    entry(refs=[EntryRef(kind, "x") for kind in ("query", "node", "output", "command", "doc")]),
]
INVALID = [
    *(
        (entry(name), "not a valid name")
        for name in ("A", "a--b", "-a", "a-", "a_b", "../a", "a\n", "", "é", "٣")
    ),
    (entry(refs=[]), "at least one ref"),
    (entry(refs=[REF, EntryRef("Doc", "x")]), "'Doc' is not a kind"),
    (entry(refs=[EntryRef("doc", " \n")]), "blank target"),
    (entry(type="pointer", body="Prose."), "a pointer has no body"),
    (entry(excerpt="log"), "only an elimination"),
    (entry(type="elimination", excerpt="log"), "needs a body"),
    (entry(type="elimination", body="Not DNS.", excerpt=" "), "needs an excerpt"),
    (entry(references=["fine", "Not Fine"]), "'Not Fine' is not a valid reference"),
    (entry(body="\udcff"), "not valid Unicode"),
]


@pytest.mark.parametrize("valid", VALID)
def test_a_valid_entry_passes(valid):
    assert ok(validate_entry(valid)) is valid


@pytest.mark.parametrize(("invalid", "reason"), INVALID)
async def test_an_invalid_entry_is_refused_by_name_and_nothing_is_written(journal, invalid, reason):
    failure = failed(validate_entry(invalid))
    assert isinstance(failure, InvalidEntry)
    assert reason in str(failure)
    assert failed(await journal.update(invalid, allow_missing=True)) == failure
    assert not journal.directory.exists()


@pytest.mark.parametrize("type", ["hunch", "Plan", ""])
def test_any_other_type_is_unknown(type):
    assert failed(validate_entry(entry(type=type))) == UnknownEntryType(type=type)


def test_the_first_broken_rule_is_the_one_reported():
    fields = {"name": "A", "type": "hunch", "refs": [], "references": ["B"]}
    for expected, repair in [
        ("valid name", {"name": "a"}),
        ("unknown type", {"type": "elimination"}),
        ("at least one ref", {"refs": [EntryRef("url", "")]}),
        ("kind of ref", {"refs": [EntryRef("doc", "")]}),
        ("blank target", {"refs": [REF]}),
        ("needs a body", {"body": "x"}),
        ("needs an excerpt", {"excerpt": "x"}),
        ("valid reference", {}),
    ]:
        assert expected in str(failed(validate_entry(entry(**fields))))
        fields |= repair


def test_one_reference_given_as_a_string_is_not_taken_for_its_letters():
    assert entry(references="other").references == ("other",)


def test_refs_as_text_split_at_the_first_colon():
    refs = ok(parse_refs("\ufeffnode: file:a.py\r\n\r\n  \n command :make  test "))
    assert refs == (EntryRef("node", "file:a.py"), EntryRef("command", "make  test"))
    assert ok(parse_refs("\n".join(map(str, refs)))) == refs


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("doc: x\nREADME.md", "'README.md' has no kind"),
        ("https://x", "'https' is not a kind"),
        ("doc:", "blank"),
    ],
)
def test_a_bad_line_of_refs_is_named(text, reason):
    assert reason in str(failed(parse_refs(text)))
