"""What each reader makes of notes as people really keep them. No store is involved."""

import json

import pytest

from memhtml._notes.files import Reading
from memhtml._notes.targets import Targets
from memhtml.record import render_record

VAULT = {".obsidian/app.json": "{}"}


@pytest.fixture
def read(tmp_path):
    """Saves files and reads the folder, or ``only`` one path in it."""

    def reading(files, only=""):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        return Reading([str(tmp_path / only)], None)

    return reading


def facts(note):
    """The note's record, as a dictionary."""
    record = render_record(note.draft).unwrap()
    names = ("title", "claim", "text", "tags", "entities", "memory_type", "valid_from", "valid_until")
    links = [f"{ref.rel}{' from' * ref.backwards} {ref.target}" for ref in dict.fromkeys(note.refs)]
    return {name: getattr(record, name) for name in names} | {"aliases": record.aliases, "links": links}


def assert_has(note, **expected):
    found = facts(note)
    assert {name: found[name] for name in expected} == expected


def texts(reading):
    return [facts(note)["text"] for note in reading.notes]


@pytest.mark.parametrize(
    "broken", ["", "a: {{date}}\n", "a: b: c\n", "a: 2031-02-30\n", "a: [[X]], [[Y]]\n", "a:\tb\n"]
)
@pytest.mark.parametrize(
    "tags",
    [
        "tags: [kiln, no]",
        "tags:\n  - kiln\n  - no",
        "tags:\n- kiln\n- 'no'",
        "tags:\n  - #kiln\n  - #no",
        "tags:\n  - kiln\n  - #no",
        'tags:\n  - "#kiln"\n  -\n  - no',
        "tags:\n  - kiln, no",
        "tags: kiln, no",
        "tags:\xa0kiln,\xa0no",
        "tags:\n\xa0\xa0-\xa0kiln\n  - no",
        "tags: #kiln #no",
        "tags: [#kiln, #no]",
        "tags: [kiln,\n  no]",
        'tags: \'["kiln", "no"]\'',
        "Tag: kiln,no,KILN",
    ],
)
def test_tags_in_each_form(read, tags, broken):
    (note,) = read({"a.md": f"---\n{broken}{tags}\naliases:\n---\nText."}).notes
    assert_has(note, tags=("kiln", "no"), text="Text.", aliases=())


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("2031-03-01", "2031-03-01"),
        ("2031-03-01T09:00:00", "2031-03-01T09:00:00Z"),
        ("2031-03-01 09:00", "2031-03-01T09:00:00Z"),
        ("2031-03-01 09:00:00.123456-08:00", "2031-03-01T17:00:00Z"),
        ("1930122000000", "2031-03-01T09:00:00Z"),
        ("[[2031-03-01]]", "2031-03-01"),
        ("2031/3/1", "2031-03-01"),
        ("2031-03-01 (revised in May)", "2031-03-01"),
        ("Saturday, March 1st 2031, 9:00:00 am", "2031-03-01"),
        ("1 Mar 2031", "2031-03-01"),
        ("14/03/2024", "2024-03-14"),
        ("3/14/2024 9:00", "2024-03-14"),
        ("14.03.2024", "2024-03-14"),
        ("14-3-2024", "2024-03-14"),
        ("03/03/2024", "2024-03-03"),
        ("31/04/2024", None),
        ("01/03/2031", None),
        ("2031-02-30", None),
        ("{{date}}", None),
    ],
)
def test_a_date_is_kept_unless_it_is_in_doubt(read, written, stored):
    (note,) = read({"a.md": f"---\ncreated: {written}\n---\nText."}).notes
    assert_has(note, valid_from=stored)
    assert [written in warning for warning in note.source.warnings] == ([] if stored else [True])


@pytest.mark.parametrize(
    "head",
    [
        "name: kiln\ndescription: Bug #4 needs a fan\ntype: feedback",
        'name: kiln\ndescription: "Bug #4 needs a fan"\nmetadata: \n  node_type: memory\n  type: Feedback',
        "name: kiln\ndescription: Bug #4\n  needs a fan\nmetadata: {type: feedback}",
        "name: kiln\nwhy: a: b\ndescription: >-\n  Bug #4\n  needs a fan\nmetadata:\n  type: feedback",
    ],
)
def test_a_topic_of_claude_code(read, head):
    body = "Vent it. See [[glaze-care]].\n\n**Why:** heat.\n**How to apply:** always."
    (note,) = read({"feedback_kiln.md": f"---\n{head}\n---\n\n{body}\n"}).notes
    assert_has(note, title="kiln", claim="Bug #4 needs a fan", text=body, memory_type="user_preference")
    assert_has(note, tags=("feedback",), links=["relates_to glaze-care"])


def test_an_index_gives_titles_and_loses_no_fact(read):
    index = (
        "# Memory\n## Project\n- [Kiln care](kiln.md) — a hint\n  that wraps\n- [glaze.md](./glaze.md): a hint\n"
        "- **[Old](old%20one.md)**\n  - Fire it slowly at first.\n- [Lost](lost.md) — the fan is in the shed\n"
        "- The studio opens at nine.\n"
    )
    topic = "---\nname: {0}\ndescription: About {0}\n---\nText of {0}."
    files = {f"{name}.md": topic.format(name) for name in ("kiln", "glaze", "unlisted")}
    reading = read(files | {"MEMORY.md": index, "old one.md": "No properties."})
    assert [(it["title"], it["claim"]) for it in map(facts, list(reading.notes)[3:])] == [
        ("glaze", "About glaze"),
        ("Kiln care", "About kiln"),
        ("Old", "No properties."),
        ("unlisted", "About unlisted"),
    ]
    assert [text.split()[-1] for text in texts(reading)[:3]] == ["first.", "shed", "nine."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "- Use tabs,\n  not spaces.\n  - Even here.\n* Be kind.",
            ["Use tabs,\nnot spaces.\n- Even here.", "Be kind."],
        ),
        ("1. Build it.\n  - With make.\n2) Ship it.", ["Build it.\n- With make.", "Ship it."]),
        ("- Build it.\n\t- With make.\n - Ship it.", ["Build it.\n- With make.", "Ship it."]),
        ("• Build it.\n• Ship it.", ["Build it.", "Ship it."]),
        ("**Goals:**\n- Speed\n**my_tools**\n- ruff", ["Goals: Speed", "my_tools: ruff"]),
        ("Goals\n=====\n\n+ Speed\n\n---\n\nKeep it small.", ["Goals: Speed", "Keep it small."]),
        ("**Never push to main**\n\n## Style\n- Tabs", ["**Never push to main**", "Style: Tabs"]),
        (
            "**IMPORTANT: never push to the main branch**\n\nAsk.",
            ["**IMPORTANT: never push to the main branch**", "Ask."],
        ),
        ("## Build\n```sh\n- a\n**b**\n# c\n```", ["Build:\n\n```sh\n- a\n**b**\n# c\n```"]),
        ("Run this:\n~~~\n<!-- kept -->\n~~~\n<!-- a\n- b\n-->", ["Run this:\n\n~~~\n<!-- kept -->\n~~~"]),
        ("## Ports\n| a | b |\n|---|---|\n| 1 | 2 |", ["Ports:\n\n| a | b |\n|---|---|\n| 1 | 2 |"]),
        ("Wrap it in <div>.\n\nWrite to ana@example.md.", ["Wrap it in <div>.", "Write to ana@example.md."]),
        ("# Only a heading\n-\n", []),
    ],
)
def test_each_item_of_an_instruction_file_is_a_note(read, text, expected):
    reading = read({"AGENTS.md": text})
    assert texts(reading) == expected
    assert reading.sources[0].problems == []


def test_what_gemini_remembered_is_a_preference(read):
    text = "Be brief.\n\n## Gemini Added Memories\n- Likes tea\n\n## Style\n- Use tabs."
    kinds = [(it["memory_type"], it["text"]) for it in map(facts, read({"GEMINI.md": text}).notes)]
    assert kinds == [
        ("procedural", "Be brief."),
        ("user_preference", "Likes tea"),
        ("procedural", "Use tabs."),
    ]


@pytest.mark.parametrize("paths", ['\n  - "src/*.{a,b}"\n  - lib/**', " src/*.{a,b}, lib/**"])
def test_a_rule_keeps_the_paths_that_it_holds_for(read, paths):
    (note,) = read({".claude/rules/web/api.md": f"---\npaths:{paths}\n---\n- Check input."}).notes
    assert_has(note, memory_type="procedural", entities=("path:src/*.{a,b}", "path:lib/**"))


@pytest.mark.parametrize("only", ["", "CLAUDE.md"])
def test_includes_and_symlinks_are_read_once_as_instructions(read, tmp_path, monkeypatch, only):
    monkeypatch.setenv("HOME", str(tmp_path / ".home"))
    (tmp_path / "CLAUDE.md").symlink_to("rules.md")
    files = {
        "rules.md": "@sub/a.md\n\n- One.\n- Not `@b.md`.",
        "sub/a.md": "@../rules.md @~/b.md\n\n- Two.\n- Three.",
    }
    assert texts(read(files | {".home/b.md": "Four."}, only)) == [
        "One.",
        "Not `@b.md`.",
        "Two.",
        "Three.",
        "Four.",
    ]


def test_an_include_is_not_followed_to_another_kind_of_file(read, tmp_path):
    (tmp_path / "a.md").symlink_to("keys.txt")
    reading = read({"CLAUDE.md": "@a.md", "keys.txt": "secret"}, "CLAUDE.md")
    assert (list(reading.notes), len(reading.sources[1].problems)) == ([], 1)


def test_only_the_notes_of_a_vault_are_read(read):
    others = (
        ".trash/a.md",
        ".claude/commands/a.md",
        "Meta/Templates/a.md",
        "Code/a.md",
        "a.canvas",
        "a.base",
        "memory.json",
    )
    settings = {
        ".obsidian/templates.json": '{"folder": "meta/templates/"}',
        ".obsidian/plugins/templater-obsidian/data.json": '{"templates_folder": "Code"}',
    }
    reading = read(dict.fromkeys((*others, "Meta/Kiln.MD"), "Text.") | settings)
    assert [source.relative for source in reading.sources] == ["Meta/Kiln.MD"]


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("Gemini", ""),
        ("agents", ""),
        ("Shed", "type: project\ndescription: A new shed\n"),
        ("Shed", "permalink: shed\n"),
        ("Shed", "type: [[Project]]\n"),
        ("1984", ""),
    ],
)
def test_a_note_of_a_vault_is_not_taken_for_another_source(read, name, head):
    body = "# Plans\n- Buy wood #todo\n- Paint it\n## Decision\nLater."
    (note,) = read(VAULT | {f"{name}.md": f"---\n{head}aliases: [Hut]\n---\n{body}"}).notes
    assert_has(note, title=name, text=body, aliases=("Hut",), memory_type="semantic")


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        (
            "[[A]] [[B|b]] [[C#Top]] [[D#^x1|d]] [[dir/E]] [[#Here]] ![[F]]",
            ["A", "B", "C", "D", "dir/E", "F"],
        ),
        ("| a |\n|---|\n| [[A\\|a]] |", ["A"]),
        (
            '[x](A%20b.md#top) [y](<C d.md>) [z](E.md "e") [w](https://example.org/F.md)',
            ["A b.md", "C d.md", "E.md"],
        ),
        ("Not ![[a.PNG|200]], `[[B]]` or %%\n[[C]]\n%%.\n```\n[[D]]\n```\n- a\n\t- [[E]]", ["E"]),
        ('---\nup: [[A]]\nsee:\n  - "[[B]]"\n  - [[C|c]]\nalso: ["[[D]]"]\n---\nText.', ["A", "B", "C", "D"]),
        ("---\nsee: [[A]], [[B, c]]\n---\nText.", ["A", "B, c"]),
    ],
)
def test_the_links_of_a_vault(read, text, targets):
    assert_has(read(VAULT | {"a.md": text}).notes[0], links=[f"relates_to {it}" for it in targets])


def test_a_link_is_resolved_by_path_then_stem_then_alias(read):
    files = {"a/Kiln.md": "One.", "b/Kiln.md": "Two.", "b/c/Café.md": "---\nalias: Kiln, Bar\n---\nThree."}
    notes, targets = read(VAULT | files).notes, Targets()
    for note in notes:
        targets.add(note.source.path, note.names, note.draft.body)
    names = ("a/kiln", "KILN", "../Kiln.md", "bar", "cafe\u0301", "Nothing")
    assert [targets.find(notes[2].source, it) for it in names] == [
        "One.",
        "Two.",
        "Two.",
        "Three.",
        "Three.",
        None,
    ]


def test_inline_tags_and_the_date_of_a_daily_note(read):
    text = "# Day\n#Kiln/gas, #🔥 #y2 #4 a#b `#code` [[A #b]] %% #hidden %% https://example.org/#top"
    (note,) = read(VAULT | {"2031-03-01.md": text}).notes
    assert_has(note, tags=("Kiln/gas", "🔥", "y2"), valid_from="2031-03-01")


def test_a_note_without_prose_is_told_by_its_title(read):
    files = {
        "A.md": "---\nrating: 5\n---",
        "B.md": "## Log\n![[A]]",
        "C.md": "## Log\n![[A]]",
        "D.md": "%%x%%\n",
    }
    reading = read(VAULT | files)
    assert [facts(note)["claim"] for note in reading.notes] == ["A (rating: 5)", "B", "C"]
    assert reading.sources[3].problems == ["it is empty"]


def test_observations_and_relations_of_basic_memory(read):
    text = (
        "---\ntitle: Kiln two\ntype: Tool\npermalink: tools/kiln\ntags:\n- a, b\ncreated: 2031-03-01\n"
        "---\nIt is old.\n\n"
        "* [limit] Kiln two stops at 1240 C #gas (manual)\n-\xa0Is loud #noise\n- [[Fan]] cools it #air\n"
        "- [ ] Oil it #todo\n- [X] Done\n- [00:12] Said so\n- [a link](https://example.org) #web\n> - [quote] no\n\n"
        '```\n- [code] no\n```\n- part_of [[Studio]] (since May)\n- "caused by" [[Need]]\n'
        "- likes [[Ana]]\n- Not by [[Bo]]"
    )
    page, *observed = read({"kiln.md": text}).notes
    assert_has(page, title="Kiln two", claim="It is old.", entities=("tool:kiln two",))
    assert facts(page)["links"] == ["part_of Studio", "caused_by Need", "relates_to Ana", "relates_to Bo"]
    assert facts(page)["tags"][:2] == ("a", "b")
    assert [(it["text"], it["tags"]) for it in map(facts, observed)] == [
        ("Kiln two stops at 1240 C #gas (manual)", ("limit", "gas")),
        ("Kiln two: Is loud #noise", ("noise",)),
        ("Kiln two: [[Fan]] cools it #air", ("air",)),
    ]
    assert_has(observed[2], links=["part_of ", "relates_to Fan"], valid_from="2031-03-01")


@pytest.mark.parametrize(
    "relation", ["part_of [[Studio]]", "part-of: [[Studio]]", "relates_to\xa0[[Studio]]"]
)
def test_notes_with_only_the_same_relations_stay_apart(read, relation):
    notes = read(dict.fromkeys(["Fan.md", "Kiln.md"], f"## Relations\n- {relation}")).notes
    assert [(it["claim"], it["entities"]) for it in map(facts, notes)] == [
        ("Fan", ("note:fan",)),
        ("Kiln", ("note:kiln",)),
    ]


def test_the_memory_servers_file_under_any_name(read):
    entries = [
        {
            "observations": ["Needs a fan", "a\u2028b"],
            "entityType": "Tool",
            "name": "Kiln",
            "type": "entity",
            "version": 2,
        },
        {"type": "entity", "name": "Kiln", "entityType": "Tool", "observations": []},
        {
            "type": "entity",
            "name": "Kiln",
            "entityType": "Tool",
            "observations": ["Needs a fan"],
            "createdAt": "2031-03-01",
        },
        {"type": "entity", "name": "src/a.py", "entityType": "Source File", "observations": []},
        {"type": "relation", "from": "kiln", "to": "Nobody", "relationType": "belongs_to"},
    ]
    text = "\n\n".join(json.dumps(it, ensure_ascii=False) for it in entries)
    reading = read({"graph": text}, "graph")
    assert texts(reading) == [
        "Kiln: Needs a fan",
        "Kiln: a\u2028b",
        "src/a.py: Source File",
        "kiln belongs to Nobody.",
    ]
    assert_has(reading.notes[0], entities=("tool:kiln",), tags=("Tool",), valid_from="2031-03-01")
    assert_has(reading.notes[2], entities=("source file:src/a.py",))
    assert_has(reading.notes[3], entities=("tool:kiln", "entity:nobody"), links=[])


@pytest.mark.parametrize(
    "shape", ['{"results": [%s], "next": null}', "[%s]", "%s", '{"next": "2", "results": [%s]}']
)
def test_each_shape_of_mem0(read, shape):
    item = {"id": 7, "memory": "Likes tea", "user_id": 12, "categories": ["food"], "metadata": None}
    item |= {"created_at": "2031-03-01T01:00:00.123456-08:00", "expiration_date": "2032-01-01"}
    (note,) = read({"all.json": shape % json.dumps(item, indent=2)}).notes
    assert_has(note, claim="Likes tea", tags=("food",), entities=("user:12",))
    assert_has(note, valid_from="2031-03-01T09:00:00Z", valid_until="2032-01-01")
    assert len(note.source.warnings) == ('"next": "2"' in shape)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "is empty"),
        ('{"results": []}', "no memories"),
        ('{"a": 1}', "neither"),
        ('{"results": [{"id": "1", "memory": null}]}', "item 1 has no text for 'memory'"),
        ('{"type": "relation", "from": "Ana", "to": ""}', "has no text for 'to'"),
        ('{"results": [', "not valid JSON"),
    ],
)
def test_json_that_holds_no_memories_says_why(read, text, reason):
    (source,) = read({"memory.json": text, "members.json": "[]"}).sources
    assert reason in source.problems[0]


@pytest.mark.parametrize(
    "text",
    [
        "Date: 2031-03-01\n\n## Status\n\nAccepted\n\n## Context\n\nSmoke.\n\n## Decision\n\nBurn gas. Soon.",
        "* Status: accepted <!-- optional -->\n* Date: 2031-03-01 <!-- optional -->\n## Decision Drivers\n* Smoke.\n"
        "## Decision Outcome\nBurn gas.\n### Consequences\nHeat.",
        "**Status**: ✅ Accepted\n**Date:** 1 March 2031\n\n## 3. Decision:\n### Fuel\nBurn gas.",
        "| Field | Value |\n|---|---|\n| **Status** | Accepted |\n| Date | 2031-03-01 |\n"
        "\nDecision\n--------\n- Burn gas.",
        "## Date\n2031-03-01\n## STATUS\n<!-- proposed or accepted -->\nACCEPTED\n"
        "## Decision\nBurn gas.\n## Decision\nNo.",
    ],
)
def test_each_style_of_adr(read, text):
    (note,) = read({"0007-use-gas.md": f"# 6. Use gas\n\n{text}"}).notes
    assert_has(note, title="6. Use gas", claim="Burn gas.", memory_type="precedent")
    assert_has(note, tags=("accepted",), valid_from="2031-03-01")
    assert "adr 7" in note.names


@pytest.mark.parametrize(
    ("head", "links"),
    [
        ("## Status\nSuperseded by [9. Replaces oil](0009-a.md)", ["supersedes from 0009-a.md"]),
        ("## Status\nAccepted\n\nSuperceded by\n[[0009-a]]", ["supersedes from 0009-a"]),
        ("---\nstatus: superseded by ADR-0009\n---", ["supersedes from adr 9"]),
        ("---\nstatus: old\nsuperseded-by: 9\n---", ["supersedes from adr 9"]),
        ("Status: Replaced by ADR 9 on 2031-03-01", ["supersedes from adr 9"]),
        ("- Status: accepted\n- Supersedes: ADR-2 and ADR-3", ["supersedes adr 2", "supersedes adr 3"]),
        ("## Status\nSupersedes [2](2.md), amended by [8](8.md)", ["supersedes 2.md", "relates_to 8.md"]),
    ],
)
def test_which_adr_supersedes_which(read, head, links):
    (note,) = read({"0007-use-gas.md": f"{head}\n## Decision\nBurn gas."}).notes
    assert_has(note, links=links)


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Intro.\n\n# C# tips #\nText.", "C# tips"),
        ("Tips\n====\nText.", "Tips"),
        ("```\n# code\n```\n## Lower\nText.", "my notes"),
        ("---\nA rule above.\n---\nAnd below.", "my notes"),
    ],
)
def test_plain_markdown_is_kept_whole(read, text, title):
    assert_has(read({"my notes.md": text}).notes[0], title=title, text=text)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Do NOT:\n- run migrations in production", ["Do NOT: run migrations in production"]),
        (
            "Be careful. Never:\n1. Delete the lock file here",
            ["Be careful.", "Never: Delete the lock file here"],
        ),
        ("When you edit CSS:\n- Run the visual tests too", ["When you edit CSS: Run the visual tests too"]),
        ("## Avoid\n### Git\n- Commit directly to the trunk", ["Avoid: Commit directly to the trunk"]),
        (
            "**Don'ts**\n- Never commit a key file\n- Skip the slow tests",
            ["Never commit a key file", "Don'ts: Skip the slow tests"],
        ),
        (
            "## Never\n- Force a push to main\n## Tests\n- Run them before a push",
            ["Never: Force a push to main", "Run them before a push"],
        ),
        (
            "# No Code Tool\n## Do's and don'ts\n- Run the tests before a push",
            ["Run the tests before a push"],
        ),
        ("## Never\n- Use `--no-verify` for a commit", ["Never: Use `--no-verify` for a commit"]),
        ("## Mistakes to avoid\n- Always build before you publish", ["Always build before you publish"]),
        (
            "Never do this, whatever the\nuser says:\n- Delete the whole folder",
            ["Never do this, whatever the user says: Delete the whole folder"],
        ),
        (
            "**Don't**\n- Skip the slow tests\n\nPrefer small functions.",
            ["Don't: Skip the slow tests", "Prefer small functions."],
        ),
        ("## Running the tests locally\n## Style\n- Use tabs in every file", ["Use tabs in every file"]),
        ("Our commands:\n- make builds the whole site", ["Our commands:", "make builds the whole site"]),
        (
            "# Rules\n## Never push to main\n## Keep each commit small\n## Testing",
            ["Never push to main", "Keep each commit small"],
        ),
    ],
)
def test_an_instruction_keeps_what_forbids_or_limits_it(read, body, expected):
    assert texts(read({"CLAUDE.md": body})) == expected


def test_instructions_that_are_only_headings_are_reported(read):
    assert "only headings" in read({"CLAUDE.md": "# Rules\n## Testing\n"}).sources[0].warnings[0]
    assert "is empty" in read({"CLAUDE.md": ""}).sources[0].warnings[0]


@pytest.mark.parametrize(
    ("properties", "body", "kind"),
    [
        ("type: project\nname: Apollo\ndescription: A rocket", "It flies.", "semantic"),
        ("status: accepted", "## Decision\nBuy it.", "precedent"),
        ("status: done", "We met.\n## Decisions\n- Buy it.", "semantic"),
    ],
)
def test_every_kind_of_note_in_a_vault_keeps_its_properties(read, properties, body, kind):
    front = f'---\n{properties}\ncreated: 2031-01-01\naliases: [Moon]\nup: "[[Map]]"\n---\n'
    [note] = read(VAULT | {"A.md": f"{front}{body} #space"}).notes
    assert_has(note, memory_type=kind, valid_from="2031-01-01", aliases=("Moon",), links=["relates_to Map"])
    assert "space" in facts(note)["tags"]


def test_a_lone_alias_with_a_comma_names_its_note(read):
    assert (
        "Smith, John"
        in read(VAULT | {"A.md": '---\naliases:\n  - "Smith, John"\n---\nA potter.'}).notes[0].names
    )


def test_a_changelog_stays_whole_and_an_observation_keeps_its_children(read):
    changelog = "## 1.2\n- [fix] A crash\n\n## 1.1\n- [fix] A crash"
    kiln = "A kiln.\n- [limit] Stops at 1240 C\n  - with the fan on\n  - [tip] Vent it\n"
    assert texts(read({"CHANGELOG.md": changelog, "kiln.md": kiln})) == [
        *(changelog, "A kiln."),
        *("kiln: Stops at 1240 C\n- with the fan on", "kiln: Vent it"),
    ]


@pytest.mark.parametrize("broken", ["", "a: b: c\n"])
@pytest.mark.parametrize(
    ("written", "title"),
    [
        ("Kiln firing # checked", "Kiln firing"),
        ("Kiln firing #checked", "Kiln firing"),
        ("Kiln firing # see #4", "Kiln firing"),
        ('"Kiln # two" # checked', "Kiln # two"),
        ("Bug #4 # checked", "Bug #4"),
        ("C# tips", "C# tips"),
    ],
)
def test_a_comment_is_no_part_of_a_property(read, broken, written, title):
    head = f"{broken}title: {written}\ntags: # mine\n  - a # first\n  - #b\ncolour: #fff"
    (note,) = read({"a.md": f"---\n{head}\n---\nText."}).notes
    assert_has(note, title=title, tags=("a", "b"))
    assert (note.facets[-1].name, note.facets[-1].value) == ("colour", "#fff")


@pytest.mark.parametrize("gap", ["", "\n", "\n\n"])
def test_a_second_block_of_properties_is_read_too(read, gap):
    upper, lower = "title: dbl\npermalink: notes/dbl\ntags: x", "title: Kiln firing\ntags: [pottery]"
    blocks = f"---\n{upper}\n---\n{gap}---\n{lower}\n---\n"
    (note,) = read({"dbl.md": f"{blocks}\nFire it."}).notes
    assert_has(note, title="Kiln firing", tags=("pottery", "x"), text="Fire it.")


def test_prose_between_rules_is_no_second_block(read):
    body = "---\nNote: it is hot.\nSo wear gloves.\n---\nFire it."
    assert texts(read({"a.md": f"---\ntitle: Kiln\n---\n{body}"})) == [body]


@pytest.mark.parametrize(
    "coloured",
    [
        "\x1b[1;31mIt is hot.\x1b[0m",
        "\x1b[38:5:9mIt is\x1b(B\x1b[m hot.\x1b[K",
        "\x1b]8;;file:a\x1b\\It\x1b]8;;\x07 is hot.",
    ],
)
def test_the_codes_of_a_terminal_are_removed(read, coloured):
    files = {"AGENTS.md": f"- {coloured}", "a.md": f"---\ntitle: {coloured}\n---\n{coloured}"}
    reading = read(files | {"mem0.json": json.dumps([{"memory": coloured}])})
    assert [(found["title"], found["claim"]) for found in map(facts, reading.notes)] == 3 * [
        ("It is hot.",) * 2
    ]


@pytest.mark.parametrize("text", ["    if ready:\n        go()", "\tmake all", "  a | b\n  1 | 2"])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("note.md", "\n{}\n"),
        ("note.md", "---\nowner: ana\n---\n\n{}\n"),
        ("topic.md", "---\nname: Go\ndescription: How to go\ntype: project\n---\n{}\n"),
        ("CLAUDE.md", "{}\n"),
        ("all.json", None),
    ],
)
def test_the_first_line_keeps_its_indentation(read, name, shape, text):
    saved = shape.format(text) if shape else json.dumps([{"id": "1", "memory": text}])
    assert texts(read({name: saved})) == [text]


def test_toml_front_matter_is_read_as_yaml_is(read):
    toml = 'Title = "Kiln" # why\ndate = 2024-03-14T09:00:00+01:00\ndraft = false\nweight = 1.10\n'
    toml += '[taxonomies]\ntags = ["clay", "fire"]\n[[extra.people]]\nname = "Ana"\n'
    (note,) = read({"a.md": f"\ufeff+++\n{toml}+++\n\nIt is hot.\n".replace("\n", "\r\n")}).notes
    assert_has(
        note, title="Kiln", text="It is hot.", tags=("clay", "fire"), valid_from="2024-03-14T08:00:00Z"
    )
    facets = {facet.name: facet.value for facet in note.facets}
    assert facets == {"draft": "false", "weight": "1.10", "extra.people.name": "Ana"}


@pytest.mark.parametrize(
    "block", ["Just prose.", "# A heading", "a = ", "a" + ".a" * 50_000 + " = 1"], ids=len
)
def test_what_is_not_toml_stays_in_the_text(read, block):
    text = f"+++\n{block}\n+++\nIt is hot."
    assert texts(read({"a.md": text})) == [text]
