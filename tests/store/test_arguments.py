import functools
from datetime import timedelta

import pytest

from memhtml import Store
from memhtml.effect import Do
from memhtml.failures import InvalidQuery
from memhtml.sync import sync
from tests.store.facts import commits, fact, write
from tests.support import failed, ok

WRONG_FILTERS = [
    ({"type": "task"}, "unexpected keyword argument 'type'"),
    ({"tag": ["a"]}, "tag must be a string"),
    ({"workspace": 1}, "workspace must be a string"),
    ({"entity": ["system:x"]}, "entity must be a string"),
    ({"cursor": 2}, "cursor must be a string"),
    ({"facets": ["Env"]}, "facets must be a mapping"),
    ({"facets": {"Env": [1]}}, "facets must be a string"),
    ({"include_archived": "no"}, "include_archived must be True or False"),
    ({"limit": 2.5}, "limit must be a whole number"),
    ({"limit": "2"}, "limit must be a whole number"),
    ({"where": {"tags": ["a"]}}, "where must be of type Filter"),
]
IMPOSSIBLE_FILTERS = [
    ({"memory_type": "tasks"}, "the type 'tasks' is not one of"),
    ({"para": "project"}, "the top folder 'project' is not one of"),
    ({"limit": 0}, "must be at least 1"),
    ({"limit": -1}, "must be at least 1"),
]


async def test_a_wrong_filter_is_refused_by_name(store):
    with Do() as fx:
        async with store.transaction(fx) as tx:
            for lister in (store, tx):
                for options, message in WRONG_FILTERS:
                    with pytest.raises(TypeError, match=message):
                        await lister.list(**options)
                for options, message in IMPOSSIBLE_FILTERS:
                    refusal = failed(await lister.list(**options))
                    assert isinstance(refusal, InvalidQuery)
                    assert message in str(refusal)


async def test_a_filter_is_accepted_in_any_form_that_is_unambiguous(store):
    facet = "<p><mark>{}.</mark></p><dl><dt>Env</dt><dd>prod</dd></dl>"
    a, b = [await write(store, title, article_html=facet.format(title)) for title in "AB"]
    task = await write(store, "C", memory_type="task")

    async def listed(**options):
        return [record.path for record in ok(await store.list(**options)).records]

    assert await listed(memory_type="Task") == [task]
    assert await listed(limit=2.0) == await listed(facets={"Env": iter(["prod"])}) == [a, b]
    assert await listed(limit=10**30, para="Areas", tag=None, include_archived=None) == [a, b, task]


async def test_a_wrong_argument_changes_nothing(store):
    path = await write(store, "Old", "The port of billing is 1.")
    rival, before = fact("New", "The port of billing is 2."), commits(store)
    for name, call in [
        *(
            ("consolidate", functools.partial(store.apply, [rival], consolidate=wrong))
            for wrong in ("none", True, False, "")
        ),
        ("reason", lambda: store.archive(path, reason=None)),
        ("continue_on_error", lambda: store.apply([rival], continue_on_error="no")),
        ("each draft", lambda: store.apply("a fact")),
        ("draft", lambda: store.write("a fact")),
        ("draft", lambda: store.correct(path, {"title": "New"})),
        ("path", lambda: store.correct(None, rival)),
        ("reason", lambda: store.archive(path, reason=["old"])),
        ("path", lambda: store.archive([path])),
        ("to", lambda: store.move(path, store.root)),
        ("src", lambda: store.link(None, "relates_to", path)),
        ("dst", lambda: store.unlink(path, "relates_to", [path])),
        *(("path", functools.partial(read, 1)) for read in (store.read, store.resolve, store.history)),
        ("fix", lambda: store.doctor(fix="no")),
        ("timeout", lambda: store.sync(timeout=5)),
        ("timeout", lambda: store.sync(timeout=timedelta(seconds=-1))),
        ("republish", lambda: store.sync(republish="no")),
        ("remote", lambda: store.sync(remote=["origin"])),
        ("wait", lambda: sync(store.root, wait=5)),
        ("ref", lambda: sync(store.root, ref=1)),
    ]:
        with pytest.raises(TypeError, match=f"^{name} must be"):
            await call()
    assert commits(store) == before


async def test_a_transaction_refuses_a_wrong_argument_at_the_call(store):
    path, before = await write(store), commits(store)
    with pytest.raises(TypeError, match=r"^fx must be"):
        store.transaction("a message")
    with Do() as fx:
        async with store.transaction(fx) as tx:
            for name, call in [
                ("draft", lambda: tx.write("a fact")),
                ("path", lambda: tx.correct(None, fact("New"))),
                ("src", lambda: tx.link(1, "relates_to", path)),
                ("dst", lambda: tx.unlink(path, "relates_to", None)),
                ("to", lambda: tx.move(path, None)),
                ("reason", lambda: tx.archive(path, reason=1)),
            ]:
                with pytest.raises(TypeError, match=f"^{name} must be"):
                    call()
            with pytest.raises(TypeError, match=r"^path must be"):
                await tx.read(None)
    assert (tx.result.commit_sha, commits(store)) == (None, before)


@pytest.mark.parametrize("name", ["wait", "ref", "plumbing", "progress"])
def test_a_store_refuses_a_number_for_any_of_its_options(tmp_path, name):
    with pytest.raises(TypeError, match=f"^{name} must be"):
        Store(tmp_path, **{name: 5})


async def test_the_type_of_a_draft_may_be_in_any_letter_case(store):
    path = await write(store, "Do it", memory_type="Task")
    new = ok(await store.correct(path, fact("Do it now", memory_type="TASK"))).path
    assert (ok(await store.read(new)).memory_type, new.rpartition("/")[0]) == (
        "task",
        path.rpartition("/")[0],
    )
