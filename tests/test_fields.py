"""Every row of the table of fields makes the whole journey, so a new row is tested as soon as it is there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import memhtml
from memhtml._api.encoding import camel_case
from memhtml._core.format.fields import FIELDS, GIVEN, UPDATABLE
from memhtml._core.head.rows import VERSION
from memhtml._core.planning.edits import with_value
from memhtml._notes.readers.frontmatter import split_note
from memhtml.record import RELS, Draft
from tests.access.machines import clone, new_remote, new_store
from tests.mcp.wire import call, connected
from tests.store.facts import commit_by_hand
from tests.support import cli, git, ok
from tests.sync.pairs import Pair

# Two values for a field that those of its kind do not suit, such as one with a pattern.
SAMPLES = {
    "cites": (("clay.txt:1-2", "a b.txt"), ("clay.txt:3",)),
    "memory_type": ("task", "task"),
    "title": ("Order clay", "Order more clay"),
}
BY_SHAPE = {
    "text": ('first "one" & <b>', "second: é"),
    "list": (("red", 'a "b" & c'), ("blue",)),
    "time": ("2031-03-01T09:00:00Z", "2032-04-02"),
    "flag": (True, False),
}
PATH = "areas/tasks/clay.html"


def samples(fields, which):
    """The first or the second sample of each field, by name."""

    def pair_for(field):
        kind = field.kind
        return (
            SAMPLES.get(field.name) or BY_SHAPE.get(kind.shape) or kind.choices[1:] or (kind.high, kind.low)
        )

    return {field.name: pair_for(field)[which] for field in fields}


def held(record, fields):
    return {field.name: getattr(record, field.name) for field in fields}


def named(fields):
    return pytest.mark.parametrize("field", fields, ids=lambda field: field.name)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder, with the files that the samples cite."""
    (folder := tmp_path / "project").mkdir()
    for name in ("clay.txt", "a b.txt"):
        (folder / name).write_text("red\nwhite\nblue\n")
    monkeypatch.chdir(folder)


@pytest.fixture
async def store(tmp_path):
    """A store with one record, at PATH, that has the first sample of every field that a draft can give."""
    made = await new_store(tmp_path / "store")
    ok(await made.write(Draft(body="Order clay by Friday.", path=PATH, **samples(GIVEN, 0))))
    return made


def test_no_two_fields_share_a_name_anywhere():
    properties = [field.name if field.is_list else field.key for field in FIELDS]
    properties += [*RELS, "workspace", "memhtml", "claim", "article"]
    for names in (properties, [field.key for field in FIELDS], [field.flag for field in GIVEN]):
        assert len(set(names)) == len(names)


def test_a_field_that_is_not_given_has_no_value():
    assert all(field.default == (() if field.is_list else None) for field in FIELDS if not field.required)


def test_the_metas_are_those_that_other_programs_accept():
    """Their list is closed, so a new field must be a ``data-`` attribute."""
    assert " ".join(field.key for field in FIELDS if field.place.where == "meta") == (
        "type status created updated confidence importance content-hash author session prompt turn valid-from "
        "valid-until reprieves archived superseded-by needs-revision task-status due entity tag alias"
    )


async def test_what_is_written_is_read(store):
    assert held(ok(await store.read(PATH)), GIVEN) == samples(GIVEN, 0)


async def test_a_correction_keeps_each_field_or_leaves_it_as_its_row_says(store):
    old = ok(await store.read(PATH))
    done = ok(await store.correct(PATH, Draft(title=old.title, body="Order clay by Monday.")))
    new = ok(await store.read(done.path))
    kept = [field for field in FIELDS if field.correction == "kept"]
    assert held(new, kept) == held(old, kept)
    left = [field for field in GIVEN if field.correction == "left"]
    assert not held(new, left).items() & held(old, left).items()


async def test_a_correction_replaces_the_values_that_it_gives_and_adds_to_lists(store):
    first, second = samples(GIVEN, 0), samples(GIVEN, 1)
    done = ok(await store.correct(PATH, Draft(body="Order clay by Monday.", **second)))
    for field in GIVEN:
        if field.correction == "kept" and field.is_list:
            second[field.name] = first[field.name] + second[field.name]
    assert held(ok(await store.read(done.path)), GIVEN) == second


@named(UPDATABLE)
async def test_an_update_changes_that_field_alone_and_is_undone(store, field):
    others = [other for other in FIELDS if other.name not in (field.name, "updated_at")]
    old, change = ok(await store.read(PATH)), samples([field], 1)
    done = ok(await store.update(PATH, **change))
    new = ok(await store.read(PATH))
    assert held(new, [field]) == change
    assert (held(new, others), new.content_hash) == (held(old, others), old.content_hash)
    assert ok(await store.history(PATH))[-1].kind == "updated"
    ok(await store.undo(done.commit_sha))
    assert held(ok(await store.read(PATH)), UPDATABLE) == samples(UPDATABLE, 0)


async def test_an_update_removes_each_field_and_brings_it_back(store):
    optional = [field for field in UPDATABLE if not field.required and field.name != "task_status"]
    ok(await store.update(PATH, **{field.name: () if field.is_list else None for field in optional}))
    record = ok(await store.read(PATH))
    assert held(record, optional) == {field.name: field.default for field in optional} | {"pinned": False}
    assert [field.name for field in optional if f"-{field.key}" in record.html] == ["pinned"]
    ok(await store.update(PATH, **samples(optional, 0)))
    assert held(ok(await store.read(PATH)), GIVEN) == samples(GIVEN, 0)


# A command or a tool may not name another author.
OFFERED = [field for field in GIVEN if field.name != "author"]


def flags(fields, which):
    for field, value in zip(fields, samples(fields, which).values(), strict=True):
        if field.kind.shape == "flag":
            yield f"--{field.flag}" if value else f"--no-{field.flag}"
        else:
            yield from (f"--{field.flag}={item}" for item in (value if field.is_list else [value]))


def shown(answer, fields):
    """The fields in an answer of ``read``, by name. A command spells them in camel case."""
    found = answer | answer.get("metas", {}) | answer.get("meta", {})
    values = {field: found.get(field.name, found.get(camel_case(field.name))) for field in fields}
    return {field.name: tuple(value) if field.is_list else value for field, value in values.items()}


async def test_the_commands_take_and_show_each_field(store):
    def run(*arguments):
        ran = cli(*arguments, "--repo", store.root, "--json")
        assert ran.status == 0, ran
        return ran.data

    path = run("write", "--body=Sweep the floor.", *flags(OFFERED, 0))["path"]
    assert shown(run("read", path), OFFERED) == samples(OFFERED, 0)
    run("update", path, *flags(UPDATABLE, 1))
    assert shown(run("read", path), UPDATABLE) == samples(UPDATABLE, 1)
    singles = [field for field in OFFERED if not field.is_list]
    path = run("correct", path, "--body=Mop the floor.", *flags(singles, 0))["path"]
    assert shown(run("read", path), OFFERED) == samples(OFFERED, 0) | samples(UPDATABLE, 1) | samples(
        singles, 0
    )


async def test_the_tools_take_and_show_each_field(store):
    async with connected(store.root) as client:
        schemas = {tool.name: tool.input_schema["properties"] for tool in (await client.list_tools()).tools}
        # To keep the list of tools short, a few older fields are left to memory_update or to the commands.
        written = [
            field for field in OFFERED if field.place.where == "data" or field.name in schemas["memory_write"]
        ]
        path = (await call(client, "memory_write", body="Sweep the floor.", **samples(written, 0)))["path"]
        assert shown(await call(client, "memory_read", path=path), written) == samples(written, 0)
        await call(client, "memory_update", path=path, **samples(UPDATABLE, 1))
        correction = {
            "target_path": path,
            "title": SAMPLES["title"][1],
            "body": "Mop the floor.",
            "reason": "Wet.",
        }
        path = (await call(client, "memory_correct", **correction))["path"]
        kept = [field for field in UPDATABLE if field.correction == "kept"]
        assert shown(await call(client, "memory_read", path=path), kept) == samples(kept, 1)


@pytest.fixture
async def pair(store, tmp_path):
    remote = new_remote(tmp_path / "remote.git", "--initial-branch=main", "--template=")
    git(store.root, "remote", "add", "origin", str(remote))
    ok(await store.sync())
    return Pair(store, clone(remote, tmp_path / "other"), remote)


async def test_a_merge_has_the_fields_that_each_side_updated(pair):
    ok(await pair.a.update(PATH, **samples(UPDATABLE[::2], 1)))
    ok(await pair.b.update(PATH, **samples(UPDATABLE[1::2], 1)))
    assert await pair.meet() == [("merged", PATH, None)]
    assert held(ok(await pair.b.read(PATH)), UPDATABLE) == samples(UPDATABLE, 1)


async def test_a_merge_joins_what_both_sides_did_to_a_list(pair):
    lists = [field for field in UPDATABLE if field.is_list]
    first, second = samples(lists, 0), samples(lists, 1)
    ok(await pair.a.update(PATH, **{name: items[1:] for name, items in first.items()}))
    ok(await pair.b.update(PATH, **{name: items + second[name] for name, items in first.items()}))
    await pair.meet()
    assert held(ok(await pair.b.read(PATH)), lists) == {
        name: first[name][1:] + second[name] for name in first
    }


async def test_a_merge_passes_an_update_to_the_other_sides_correction(pair):
    done = ok(await pair.a.correct(PATH, Draft(title="Order clay", body="Order clay by Monday.")))
    ok(await pair.b.update(PATH, **samples(UPDATABLE, 1)))
    await pair.meet()
    assert held(ok(await pair.b.read(done.path)), UPDATABLE) == samples(UPDATABLE, 1)


async def test_an_export_is_imported_whole_and_its_edits_are_followed(store, tmp_path):
    html = with_value(with_value(ok(await store.read(PATH)).html, "reprieves", "2"), "needs-revision", "true")
    commit_by_hand(store, {PATH: html})
    vault, other = tmp_path / "vault", await new_store(tmp_path / "other")
    ok(await store.export_files(vault))
    ok(await other.import_files(vault))
    exported = [field for field in FIELDS if field.transfer != "never"]
    assert held(ok(await other.read(PATH)), exported) == held(ok(await store.read(PATH)), exported)
    [note] = vault.rglob("*.md")
    assert not split_note(note.read_text())[0].keys() & {
        field.key for field in FIELDS if field not in exported
    }

    ok(await store.update(PATH, **samples(UPDATABLE, 1)))
    shutil.rmtree(vault)
    ok(await store.export_files(vault))
    ok(await other.import_files(vault))
    followed = [field for field in UPDATABLE if field.transfer == "followed"]
    assert held(ok(await other.read(PATH)), followed) == samples(followed, 1)


NEW_ROWS = """
    new_text: str | None = field(default=None, metadata=row(data("new-text"), TEXT, "A text."))
    new_flag: bool | None = field(default=None, metadata=row(data("new-flag"), FLAG, "A flag."))
    new_items: tuple[str, ...] = field(
        default=(), converter=strings, metadata=row(data("new-item"), LIST, "An item.", flag="new-item")
    )
"""


@pytest.mark.long
def test_a_new_field_takes_one_row(tmp_path):
    """Runs the tests above on a copy of the package whose table has a text, a flag and a list more."""
    package = shutil.copytree(Path(memhtml.__file__).parent, tmp_path / "src/memhtml")
    table, before = package / "_core/format/fields/__init__.py", "    importance: "
    table.write_text(table.read_text().replace(before, NEW_ROWS + before, 1))

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(package.parent)}
        top = Path(__file__).parents[1]
        done = subprocess.run([sys.executable, *arguments], env=env, cwd=top, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    said = python("-m", "pytest", "-v", "-m", "not long", "-p", "no:cacheprovider", __file__)
    assert all(f"{name}] PASSED" in said for name in ("new_text", "new_flag", "new_items"))
    assert int(python("-c", "from memhtml._core.head.rows import VERSION; print(VERSION)")) != VERSION
