"""`land_session`: rebase, repoint, drop what is refused, and commit."""

import asyncio
import json

from memhtml.record import Edge, parse_record
from memhtml.session import Label, Link, OverlayOpSchema, Put, Refused, append_ops, land_session
from memhtml.testing import Call, Injector
from tests.session.kit import (
    FILES,
    OTHER_PUT,
    PUT,
    A,
    B,
    H,
    P,
    Q,
    S,
    archive,
    begin,
    commit_by_hand,
    commit_past_the_lock,
    html,
    landed,
    move,
    pair,
    pointing,
    stored,
    tip,
    write,
)
from tests.support import assert_clean, failed, git, ok

TRAIL = ".memhtml/sessions/s.dropped.jsonl"


async def land(root, id="s", **options):
    return ok(await land_session(root, id, "a summary", **options))


def links(root, path):
    return ok(parse_record((root / path).read_bytes())).links


def trail(root):
    return [json.loads(line) for line in (root / TRAIL).read_text().splitlines()]


async def test_it_rebases_unless_told_not_to(root):
    await begin(root, PUT)
    sha = commit_by_hand(root, {"notes.txt": "x"})
    assert (await land(root, rebase=False)).outcome.kind == "rebase-needed"
    report = await land(root)
    assert (report.outcome.sha, report.base_sha, report.rebased) == (tip(root), sha, 1)


async def test_it_goes_on_after_losing_the_swap_to_plain_git(root):
    await begin(root, PUT)
    rival = Injector(root, Call(lambda: commit_past_the_lock(root, {"notes.txt": "x"}), before="swap"))
    report = await land(root, plumbing=rival)
    assert (landed(root), report.rebased) == ([report.outcome.sha], 1)
    assert_clean(root)


async def test_racing_sessions_all_land_with_at_most_one_rebase_each(root):
    ids = [f"s{number}" for number in range(8)]
    for id in ids:
        await begin(root, Put(f"areas/{id}.html", html(id)), id=id)
    reports = await asyncio.gather(*(land(root, id) for id in ids))
    assert sorted(report.rebased for report in reports) == [0] + [1] * 7
    assert all((root / f"areas/{id}.html").exists() for id in ids)
    assert_clean(root)


async def test_an_empty_log_commits_nothing(root):
    await begin(root)
    assert ((await land(root)).outcome, landed(root)) == (Refused(violations=()), [])


async def test_the_stores_bar_is_applied_and_the_scope_follows_the_ref(root):
    arc = Put("areas/arcs/x.html", PUT.html)
    await begin(root, arc)
    await begin(root, arc, id="c", ref="refs/heads/curate/today")
    write(root, {"memhtml.config.json": "{"})
    assert failed(await land_session(root, "s", "m")).code == "ERR_STORE_CONFIG"
    write(root, {"memhtml.config.json": '{"writeBar": {"requireAnchor": true}}'})
    assert [it.kind for it in (await land(root)).outcome.violations] == ["reserved-path", "write-bar"]
    write(root, {"memhtml.config.json": None})
    assert git(root, "log", "-1", "--format=%s", (await land(root, "c")).outcome.sha).startswith(
        "memhtml(curate)"
    )


async def test_edges_that_arrived_meanwhile_are_repointed_and_a_taken_slot_is_picked_again(root):
    await begin(root, Put(P, pointing("A successor.", S, rel="supersedes")), *pair(S), archive())
    commit_by_hand(root, {S: html("An earlier one."), Q: pointing("Late.", A)})
    assert (await land(root)).outcome.kind == "committed"
    assert {links(root, path)[0].href for path in (H, P, Q)} == {f"/archive/2026.2/{A}"}
    assert (root / S).read_text() == html("An earlier one.")


async def test_an_archive_with_too_many_edges_is_refused_by_name_and_can_be_dropped(root):
    commit_by_hand(root, {f"areas/{number}.html": pointing(f"N{number}", B) for number in range(100)})
    await begin(root, archive(B), PUT)
    [violation] = (await land(root)).outcome.violations
    assert violation.path == B and "100 inbound edges" in str(violation)
    report = await land(root, drop_refused=True)
    assert (report.outcome.paths, [it.op for it in report.dropped]) == ((P,), [archive(B)])


async def test_dropping_takes_rounds_and_saves_each_op_whole(root):
    bad, link = Put(P, "<p>not a record"), Link(B, "supports", f"/{P}")
    await begin(root, bad, link, OTHER_PUT)
    write(root, {TRAIL: ""})
    report = await land(root, drop_refused=True)
    assert (report.outcome.paths, [it.op for it in report.dropped]) == ((Q,), [bad, link])
    assert [ok(OverlayOpSchema.decode(line["op"])) for line in trail(root)] == [bad, link]
    assert [(line["kind"], line["path"], tuple(line["reasons"])) for line in trail(root)] == [
        (it.op.kind, it.op.path, it.reasons) for it in report.dropped
    ]
    assert_clean(root)


async def test_a_good_op_at_the_path_of_a_bad_one_is_kept(root):
    await begin(root, Label(B, "Not:Lower"), Label(B, "a:b"))
    report = await land(root, drop_refused=True)
    assert (report.outcome.paths, [it.op for it in report.dropped]) == ((B,), [Label(B, "Not:Lower")])


async def test_ops_meant_for_a_dropped_put_do_not_fall_on_the_record_that_took_its_path(root):
    ops = [PUT, Label(P, "a:b"), Link(B, "supports", f"/{P}")]
    await begin(root, *ops, OTHER_PUT)
    commit_by_hand(root, {P: html("Someone else's.")})
    report = await land(root, drop_refused=True)
    assert (report.outcome.paths, [it.op for it in report.dropped]) == ((Q,), ops)


async def test_a_dropped_move_takes_its_pair_and_edges_to_it_are_aimed_back(root):
    await begin(root, *pair(P), move(text=FILES[B]), Label(A, "a:b"), Link(B, "supports", f"/{P}"))
    report = await land(root, drop_refused=True)
    assert [it.op.kind for it in report.dropped] == ["move", "link", "unlink"]
    assert (links(root, H), links(root, B)) == ((Edge("relates_to", f"/{A}"),), (Edge("supports", f"/{A}"),))
    assert report.outcome.paths == (A, B)


async def test_an_edit_at_a_dropped_moves_destination_is_made_where_the_record_stays(root):
    commit_by_hand(root, {"areas/arcs/x.html": pointing("An arc.", B)})
    await begin(root, move(B), Label(P, "a:b"))
    report = await land(root, drop_refused=True)
    assert [it.op.kind for it in report.dropped] == ["move"]
    assert "a:b" in (root / B).read_text()


async def test_an_edit_stays_when_another_session_made_the_same_move(root):
    await begin(root, move(B), Label(P, "a:b"))
    commit_by_hand(root, {B: None, P: FILES[B]})
    assert (await land(root, drop_refused=True)).outcome.paths == (P,)


async def test_an_edit_meant_for_a_moved_record_does_not_fall_on_the_one_that_took_its_destination(root):
    await begin(root, move(B), Label(P, "a:b"), OTHER_PUT)
    commit_by_hand(root, {P: PUT.html})
    report = await land(root, drop_refused=True)
    assert (report.outcome.paths, [it.op for it in report.dropped]) == ((Q,), [move(B), Label(P, "a:b")])


async def test_when_everything_is_dropped_the_refusal_stands_and_the_ops_can_be_put_back(root):
    await begin(root, Put(P, FILES[B]))
    report = await land(root, drop_refused=True)
    assert (report.outcome.violations[0].kind, (await stored(root)).ops) == ("duplicate", ())
    commit_by_hand(root, {B: None})
    ok(await append_ops(await stored(root), [ok(OverlayOpSchema.decode(trail(root)[0]["op"]))]))
    assert (await land(root)).outcome.paths == (P,)


async def test_no_op_leaves_the_log_unless_it_was_saved(root):
    session = await begin(root, Put(P, "bad"), OTHER_PUT)
    (root / TRAIL).mkdir()
    assert failed(await land_session(root, "s", "m", drop_refused=True)).tag == "session.write"
    assert await stored(root) == session


async def test_a_log_over_the_cap_drops_nothing(root):
    session = await begin(root, *[Label(B, "Bad")] * 201)
    report = await land(root, drop_refused=True)
    assert (report.outcome.violations[0].kind, report.dropped) == ("batch-cap", ())
    assert await stored(root) == session
