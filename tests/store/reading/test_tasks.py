"""Tasks can be worked from: what is open, what is due, and what waits for what."""

import re

import pytest

from memhtml._api.tools.registry import TOOLS, call
from memhtml.failures import InvalidMemory
from memhtml.record import Edge
from tests.store.facts import commit_by_hand, fact, html_of, write
from tests.support import cli, cli_process, failed, git, ok


async def task(store, title, blocks=None, **fields):
    links = [Edge("blocks", f"/{blocks}")] if blocks else []
    return await write(store, title, f"{title}.", memory_type="task", workspace="shop", links=links, **fields)


async def test_a_list_shows_the_state_of_tasks_and_filters_by_it(store):
    ship = await task(store, "Ship", due_at="2027-03-01")
    review = await task(store, "Review", ship, task_status="doing")
    await task(store, "Build", ship, task_status="done")
    await write(store, "A fact", workspace="shop")
    listed = cli("list", "--status", "open", "--repo", store.root).data["files"]
    assert [(row["path"], row["taskStatus"], row["dueAt"], row["blockers"]) for row in listed] == [
        (review, "doing", None, []),
        (ship, "todo", "2027-03-01", [review]),
    ]
    said = re.sub(r"\x1b\[[\d;]*m", "", cli("list", "--repo", store.root, terminal=True).stdout)
    assert f"{ship}  task, todo, due 2027-03-01, waiting for {review}\n" in said
    [done] = (await call(TOOLS["memory_list"], store, {"task_status": "done"})).data["files"]
    assert (done["title"], done["task_status"], done["blockers"]) == ("Build", "done", [])
    assert (await call(TOOLS["memory_read"], store, {"path": ship})).data["blockers"] == [review]
    [hit] = cli("search", "ship", "--type", "task", "--repo", store.root).data["hits"]
    assert (hit["taskStatus"], hit["dueAt"]) == ("todo", "2027-03-01")


@pytest.mark.parametrize("ending", ["done", "archived"])
async def test_the_brief_marks_a_waiting_task_and_puts_its_blocker_first(store, ending):
    async def lines():
        markdown = ok(await store.brief(workspace="shop")).markdown
        return re.findall(r"- (\w+)\. \S+ \[(.*?)\]", markdown)

    ship = await task(store, "Ship", due_at="2027-03-01")
    await task(store, "Sweep", due_at="2027-04-01")
    review = await task(store, "Review", ship)
    waiting = ("Ship", f"todo, due 2027-03-01, waiting for {review}")
    assert await lines() == [("Review", "todo"), waiting, ("Sweep", "todo, due 2027-04-01")]
    ok(await (store.update(review, task_status="done") if ending == "done" else store.archive(review)))
    assert (await lines())[0] == ("Ship", "todo, due 2027-03-01")
    assert ok(await store.blockers([ship])) == {}


async def test_the_brief_of_a_command_has_local_deadlines_and_that_of_the_library_utc(store):
    await task(store, "Ship", due_at="2027-03-01T20:00:00-08:00")
    ran = cli_process("brief", "--workspace", "shop", "--repo", store.root, env={"TZ": "PST8"})
    assert "due 2027-03-01 20:00 -08:00" in ran.data["markdown"]
    assert "due 2027-03-02T04:00:00Z" in ok(await store.brief(workspace="shop")).markdown


async def test_no_change_closes_a_ring_of_blocks(store):
    paint = await task(store, "Paint")
    sand = await task(store, "Sand", paint)
    strip = await task(store, "Strip", sand)
    ok(await store.link(strip, "blocks", paint))  # two ways to one task are no ring
    tip = ok(await store.tip())
    refusal = failed(await store.link(paint, "blocks", sand))
    assert isinstance(refusal, InvalidMemory) and f"{paint} blocks {sand} blocks {paint}" in str(refusal)
    again = fact("Paint", "Paint twice.", memory_type="task", links=[Edge("blocks", f"/{strip}")])
    assert "ring" in str(failed(await store.correct(paint, again)))
    assert ok(await store.tip()) == tip
    unlinked = ok(await store.unlink(strip, "blocks", paint)).commit_sha
    archived = ok(await store.archive(sand)).to
    ok(await store.link(paint, "blocks", strip))
    assert "ring" in str(failed(await store.restore(archived)))
    assert "ring" in str(failed(await store.undo(unlinked)))
    assert ok(await store.doctor()).task_rings == ()


@pytest.mark.parametrize("change", ["unlink", "archive"])
async def test_an_undo_that_gives_a_file_its_very_bytes_back_closes_no_ring(store, change):
    paint = await task(store, "Paint")
    sand = await task(store, "Sand", paint)
    ok(await (store.unlink(sand, "blocks", paint) if change == "unlink" else store.archive(sand)))
    undone, now = ok(await store.tip()), ok(await store.resolve(sand)).path
    if change == "unlink":
        ok(await store.link(paint, "blocks", sand))
    else:
        strip = await task(store, "Strip", now)
        ok(await store.link(paint, "blocks", strip))
    assert "ring" in str(failed(await store.undo(undone)))


async def test_doctor_finds_each_ring_that_came_in_through_git(store):
    blocks = {"a": "b", "b": "c", "c": "a", "d": "e", "e": "d", "f": "a"}
    commit_by_hand(
        store,
        {
            f"areas/{name}.html": html_of(
                name, memory_type="task", links=[Edge("blocks", f"/areas/{to}.html")]
            )
            for name, to in blocks.items()
        },
    )
    rings = cli("doctor", "--repo", store.root).data["taskRings"]
    assert sorted(rings) == [[f"areas/{name}.html" for name in ring] for ring in ("abc", "de")]
    said = cli("doctor", "--repo", store.root, terminal=True).stdout
    assert "areas/d.html blocks areas/e.html blocks areas/d.html" in said
    assert ok(await store.brief()).markdown.count("waiting for") == 5
    ok(await store.link("areas/a.html", "blocks", "areas/b.html"))  # it is there already
    ok(await store.unlink("areas/d.html", "blocks", "areas/e.html"))
    assert len(ok(await store.doctor()).task_rings) == 1 and git(store.root, "status", "--porcelain") == ""
