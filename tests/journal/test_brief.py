import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.journal import EntryRef, Inspection, Journal
from memhtml.journal._brief import write_brief
from tests.journal.entries import FIXTURE, entry, put, save
from tests.support import ok

EXPECTED = """\
# Handoff journal

## Open plans

### import-speed-plan `no`

> Parse lazily.
>
> ---
>
> Потом измерить ещё раз.

- node: `file:src/importer.py`
- query: `kind: function`

## Decisions

### keep-sqlite

- doc: `https://sqlite.org/whentouse.html`

## Ruled out

### slow-import-not-dns `done`

> Lookups take 2 ms, so DNS is not the cause.

    lookup 2ms
    ---
    parse 4100ms

- command: `make profile`
- see also: import-speed-plan

## Left out

- Not listed: 1 pointer

See `memhtml journal ls` and `memhtml journal get NAME`.
"""


def brief_of(entries, budget):
    return write_brief(Inspection(entries=tuple(entries), issues=()), budget)


async def test_a_brief_that_just_fits_is_given_whole():
    brief = ok(await Journal(FIXTURE).brief(budget=len(EXPECTED.encode())))
    assert (brief.markdown, brief.shortened, brief.omitted) == (EXPECTED, (), ())


async def test_an_empty_journal_says_so(journal):
    assert (
        ok(await journal.brief()).markdown
        == "# Handoff journal\n\nNo open plans, decisions or eliminations.\n"
    )


async def test_finished_withdrawn_and_unreadable_entries_are_only_counted(journal):
    await put(journal, "finished", status="Done")
    await put(journal, "withdrawn", "decision", status="superseded")
    await put(journal, "settled", "decision", status="done")
    await put(journal, "blocked", status="blocked")
    save(journal, "broken", "?")
    brief = ok(await journal.brief())
    assert brief.whole == ("blocked", "settled")
    assert "- Not listed: 2 finished or withdrawn, 1 unreadable file\n" in brief.markdown


def test_the_newest_of_every_section_come_first():
    plans = [entry(f"plan-{n}", body="Step. " * 40, updated=100 + n) for n in range(200)]
    brief = brief_of([*plans, entry("old-decision", "decision", updated=1)], 2000)
    assert brief.whole[:3] == ("plan-199", "old-decision", "plan-198")
    assert f"- No room for: {len(brief.omitted)} plans\n" in brief.markdown
    assert brief.omitted[-1] == "plan-0"


def test_one_huge_entry_is_cut_short_and_crowds_out_no_other():
    brief = brief_of([entry("huge", body="Long. " * 9000, updated=2), entry("small", updated=1)], 1000)
    assert (brief.whole, brief.shortened, brief.omitted) == (("small",), ("huge",), ())
    assert "- Cut short, marked […]: 1\n" in brief.markdown


def test_an_entry_cannot_forge_a_section_or_drive_the_terminal():
    forged = "x\n## Decisions\r## Decisions\n```\n\x1b[2J"
    fields = {"status": forged, "body": forged, "excerpt": forged, "refs": [EntryRef("doc", forged)]}
    markdown = brief_of([entry(type="elimination", **fields)], 8000).markdown
    assert re.findall("(?m)^(?:## |```).*", markdown) == ["## Ruled out"]
    assert not {"\x1b", "\r"} & set(markdown)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.sampled_from(["plan", "decision", "elimination"]), st.integers(0, 300)), max_size=30
    ),
    st.integers(500, 6000),
)
def test_a_brief_keeps_to_its_budget_and_accounts_for_every_entry(shapes, budget):
    entries = [entry(f"e{n}", kind, body="語\x07" * size) for n, (kind, size) in enumerate(shapes)]
    brief = brief_of([*entries, entry("p", "pointer"), entry("d", status="done")], budget)
    assert len(brief.markdown.encode()) <= budget
    assert sorted(brief.whole + brief.shortened + brief.omitted) == sorted(each.name for each in entries)
    assert set(re.findall("(?m)^### (.*)", brief.markdown)) == {*brief.whole, *brief.shortened}
    assert ("No room for" in brief.markdown) == bool(brief.omitted)


async def test_a_budget_too_small_to_say_what_is_left_out_is_a_mistake(journal):
    with pytest.raises(ValueError, match="at least 500"):
        await journal.brief(budget=499)
