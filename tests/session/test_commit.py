"""What a commit writes."""

import math
import re

import pytest

from memhtml.head import load_head, memory_head
from memhtml.record import Edge, add_link, add_meta, content_hash, parse_record
from memhtml.session import (
    Committed,
    Contradiction,
    DuplicateViolation,
    Label,
    Link,
    Put,
    RebaseNeeded,
    Refused,
    Restatement,
    Unlabel,
    Unlink,
    WriteBarPolicy,
    archive_body,
    commit_message,
    commit_session,
    commit_subject,
    rebase_session,
)
from tests.session.kit import (
    FILES,
    PUT,
    A,
    B,
    H,
    P,
    Q,
    S,
    archive,
    begin,
    commit,
    commit_by_hand,
    html,
    move,
    pair,
    pointing,
    snapshot,
    stored,
    tip,
)
from tests.support import assert_clean, failed, git, ok

RIVAL = "The owner of the billing queue is team blue."


def record(root, path):
    return ok(parse_record((root / path).read_bytes()))


async def test_a_log_lands_as_one_commit_and_is_cleared(root):
    base = tip(root)
    outcome = ok(await commit(await begin(root, PUT, Label(B, "a:b"))))
    assert outcome == Committed(sha=tip(root), paths=(B, P), worktree_synced=True)
    assert git(root, "log", "-1", "--format=%P%n%B") == f"{base}\n{commit_message('a summary', 's')}"
    assert git(root, "ls-tree", "HEAD", P).startswith("100644 blob")
    assert (root / P).read_text() == PUT.html
    log = await stored(root)
    assert (log.base_sha, log.ops, log.pending) == (outcome.sha, (), None)
    assert_clean(root)


async def test_an_empty_log_is_an_empty_commit(root):
    assert ok(await commit(await begin(root))).paths == ()
    assert tip(root, "HEAD^{tree}") == tip(root, "HEAD^^{tree}")
    assert_clean(root)


async def test_a_refusal_writes_nothing_and_wins_over_a_rebase(root):
    session = await begin(root, PUT, Put(Q, FILES[A]))
    commit_by_hand(root, {"notes.txt": "x"})
    before = snapshot(root)
    assert ok(await commit(session)) == Refused(violations=(DuplicateViolation(path=Q, existing=A),))
    assert snapshot(root) == before


async def test_the_callers_bar_scope_and_cap_are_applied(root):
    session = await begin(root, Put("areas/arcs/x.html", PUT.html), *[Link(B, "supports", f"/{A}")] * 200)
    lifted = {"batch_cap": math.inf}
    for options, kind in (
        ({}, "batch-cap"),
        (lifted, "reserved-path"),
        (lifted | {"scope": "curate", "write_bar": WriteBarPolicy(require_anchor=True)}, "write-bar"),
    ):
        assert [it.kind for it in ok(await commit(session, **options)).violations] == [kind]
    assert ok(await commit(session, scope="curate", **lifted)).kind == "committed"
    assert git(root, "log", "-1", "--format=%s") == "memhtml(curate): a summary"
    assert record(root, B).links == (Edge("supports", f"/{A}"),)


async def test_any_advance_of_the_ref_needs_a_rebase_which_need_not_be_saved(root):
    session = await begin(root, PUT, Label(B, "a:b"))
    sha = commit_by_hand(root, {Q: html("Elsewhere.")})
    assert ok(await commit(session)) == RebaseNeeded(main_sha=sha, overlapping=())
    sha = commit_by_hand(root, {B: add_meta(FILES[B], "memhtml-tag", "x")})
    assert ok(await commit(session)) == RebaseNeeded(main_sha=sha, overlapping=(B,))
    assert ok(await commit(rebase_session(session, sha))).kind == "committed"
    assert (record(root, B).tags, record(root, B).entities) == (("x",), ("a:b",))


async def test_the_head_is_what_is_compared_with_the_ref(root):
    session = await begin(root, PUT)
    commit_by_hand(root, {"notes.txt": "x"})
    assert ok(await commit_session(session, ok(await load_head(root)), "m")).kind == "committed"


async def test_a_head_of_no_commit_cannot_be_committed_on(root):
    assert failed(await commit_session(await begin(root, PUT), memory_head({}), "m")).tag == "GitFailure"


async def test_a_rebase_can_reveal_a_duplicate(root):
    session = await begin(root, PUT)
    sha = commit_by_hand(root, {Q: PUT.html})
    assert ok(await commit(rebase_session(session, sha))).violations == (
        DuplicateViolation(path=P, existing=Q),
    )


async def test_an_archive_stamps_the_record_as_it_is_now(root):
    session = await begin(root, archive(B))
    now = add_link(FILES[B], "supports", f"/{A}")
    sha = commit_by_hand(root, {B: now})
    outcome = ok(await commit(rebase_session(session, sha), archived_at="2026-02-03T04:05:06Z"))
    slot = f"archive/2026/{B}"
    assert outcome.paths == (slot, B)
    assert (root / slot).read_text() == archive_body(now, "2026-02-03T04:05:06Z")
    archived = record(root, slot)
    assert (archived.status, archived.archived_at) == ("archived", "2026-02-03T04:05:06Z")
    assert (archived.links, archived.content_hash) == ((Edge("supports", f"/{A}"),), content_hash(FILES[B]))
    assert not (root / B).exists()


async def test_a_put_that_is_archived_lists_both_paths_and_is_stamped_to_the_second(root):
    slot = f"archive/2026/{P}"
    assert ok(await commit(await begin(root, PUT, archive(P, text=PUT.html)))).paths == (slot, P)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", record(root, slot).archived_at)
    assert_clean(root)


@pytest.mark.parametrize("instant", ["yesterday", "2026-02-03T04:05:06.789Z"])
async def test_a_stamp_that_would_spoil_the_record_is_refused(root, instant):
    [violation] = ok(await commit(await begin(root, archive(B)), archived_at=instant)).violations
    assert (violation.kind, violation.path) == ("format", B)


async def test_a_move_keeps_the_blob_even_with_a_bom(root):
    commit_by_hand(root, {B: "\ufeff" + FILES[B]})
    blob = tip(root, f"HEAD:{B}")
    ok(await commit(await begin(root, move(B, "projects/new/b.html"))))
    assert tip(root, "HEAD:projects/new/b.html") == blob
    assert_clean(root)


async def test_an_edge_written_with_an_underscore_can_be_unlinked(root):
    commit_by_hand(root, {P: pointing("Part.", A, rel="part_of").replace("part-of", "part_of")})
    ok(await commit(await begin(root, Unlink(P, "part_of", f"/{A}"))))
    assert (root / P).read_text() == html("Part.")


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: text.replace("\n", ""),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n    "),
        lambda text: re.sub(r"</?\w+", lambda tag: tag[0].upper(), text),
    ],
    ids=["minified", "windows", "indented", "upper case"],
)
async def test_edits_land_in_the_head_of_a_record_however_it_is_laid_out(root, restyle):
    commit_by_hand(root, {path: restyle(FILES[path]) for path in (A, H)})
    ops = [Unlabel(A, "system:billing"), Label(A, "a:b"), *pair(S), archive()]
    assert ok(await commit(await begin(root, *ops))).kind == "committed"
    archived = record(root, S)
    assert (archived.entities, archived.status) == (("a:b",), "archived")
    assert archived.content_hash == content_hash(FILES[A])
    assert record(root, H).links == (Edge("relates_to", f"/{S}"),)


@pytest.mark.parametrize("entity", ["a:b\0", "a:\ud800"])
async def test_an_edit_that_would_not_read_back_is_refused(root, entity):
    [violation] = ok(await commit(await begin(root, Label(B, entity)))).violations
    assert (violation.kind, violation.path) == ("format", B)


async def test_a_rival_value_gets_an_edge_on_the_put_alone(root):
    outcome = ok(await commit(await begin(root, Put(P, html(RIVAL)))))
    assert (outcome.contradictions, outcome.restatements) == ((Contradiction(path=P, against=A),), ())
    assert record(root, P).links == (Edge("contradicts", f"/{A}"),)
    assert outcome.paths == (P,)


@pytest.mark.parametrize(
    ("ops", "reason"),
    [
        ([Put(P, html("The owner of the billing queue is Team Red"))], "same-value"),
        ([Put(P, pointing(RIVAL, S, rel="supersedes")), *pair(S), archive()], "superseded"),
        ([Put(P, html(RIVAL)), Link(P, "supersedes", f"/{A}")], "superseded"),
        ([Put(P, html(RIVAL)), *pair(S), archive()], "archived"),
    ],
)
async def test_a_restatement_gets_no_edge(root, ops, reason):
    outcome = ok(await commit(await begin(root, *ops)))
    assert outcome.restatements == (Restatement(path=P, against=A, reason=reason),)
    assert outcome.contradictions == ()
    assert "contradicts" not in (root / P).read_text()


async def test_a_rival_that_moves_is_contradicted_at_its_destination(root):
    outcome = ok(await commit(await begin(root, Put(P, html(RIVAL)), *pair(Q), move(A, Q))))
    assert outcome.contradictions == (Contradiction(path=P, against=Q),)
    assert record(root, P).links == (Edge("contradicts", f"/{Q}"),)


async def test_two_verdicts_on_one_claim_contradict_when_their_titles_differ(root):
    yes, no = (html("The cause of it is dns.", it, body=it, memory_type="verdict") for it in ("Yes", "No"))
    commit_by_hand(root, {Q: yes})
    assert ok(await commit(await begin(root, Put(P, no)))).contradictions == (
        Contradiction(path=P, against=Q),
    )


async def test_puts_of_one_batch_are_not_compared(root):
    ops = [
        Put(path, html(f"The colour of the door is {colour}.")) for path, colour in ((P, "red"), (Q, "tan"))
    ]
    assert ok(await commit(await begin(root, *ops))).contradictions == ()


async def test_a_path_put_again_after_its_archive_is_judged_once(root):
    ops = [PUT, archive(P, text=PUT.html), Put(P, html(RIVAL))]
    assert ok(await commit(await begin(root, *ops))).contradictions == (Contradiction(path=P, against=A),)


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("x" * 72, "x" * 72),
        ("x" * 100, "x" * 71 + "…"),
        ("x" * 70 + " yyy", "x" * 70 + "…"),
        ("🚀" * 40, "🚀" * 35 + "…"),
        (" \n", "(untitled)"),
        ("one\n\nMemhtml-Session: two", "one Memhtml-Session: two"),
        ("a\x1b[31mb\0", "a [31mb"),
    ],
)
def test_a_subject_is_one_short_inert_line(summary, expected):
    assert commit_subject(summary) == f"memhtml(session): {expected}"


def test_a_message_has_one_trailer():
    assert commit_message("s", "a\nX: y", "curate") == "memhtml(curate): s\n\nMemhtml-Session: a X: y\n"
