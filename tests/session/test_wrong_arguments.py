"""A wrong argument is refused before it changes anything, and a lone string is never read letter by letter."""

from datetime import timedelta
from pathlib import Path

import attrs
import pytest
from returns.io import IOSuccess

from memhtml.git import make_plumbing
from memhtml.head import memory_head
from memhtml.record import Edge
from memhtml.session import (
    Put,
    WriteBarPolicy,
    append_ops,
    append_requests,
    commit_message,
    commit_session,
    commit_subject,
    ensure_excluded,
    is_reserved_path,
    land_on_ref,
    land_session,
    missing_repoints,
    prune_sessions,
    rebase_session,
    replace_ops,
    save_session,
    start_at_tip,
    start_session,
    validate_ops,
    with_checkout_lock,
    with_repoints,
    with_session_lock,
    write_bar_reasons,
)
from tests.session.kit import MAIN, PUT, A, B, begin, commit, stored, tip, write
from tests.support import assert_clean, git, ok


async def nothing():
    return IOSuccess(None)


WRONG = [
    ("scopes", lambda it: commit(it, scopes="curate")),
    ("known", lambda it: commit(it, known=())),
    ("scope", lambda it: commit(it, scope="curator")),
    ("archived_at", lambda it: commit(it, archived_at=0)),
    ("wait", lambda it: commit(it, wait=5)),
    ("wait", lambda it: land_session(it.root, it.id, "m", wait=5)),
    ("message", lambda it: land_session(it.root, it.id, None)),
    ("wait", lambda it: with_checkout_lock(it.root, nothing, wait=5)),
    ("update", lambda it: with_session_lock(it.root, it.id, nothing, update=1000)),
    ("timeout", lambda it: with_session_lock(it.root, it.id, nothing, timeout=timedelta(1))),
    ("ops", lambda it: append_ops(it, [{"kind": "put", "path": A, "html": ""}])),
    ("ops", lambda it: replace_ops(it, [Edge("relates_to", "/a.html")])),
    ("ops must be a list", lambda it: append_ops(it, PUT)),
    ("session must be", lambda it: append_ops(IOSuccess(it), [])),
    ("session must be", lambda it: commit_session((it, None), memory_head({}), "m")),
    ("session must be", lambda it: rebase_session(it.id, it.base_sha)),
    ("id must be", lambda it: land_session(it.root, it, "m")),
    ("base", lambda it: start_session(it.root, it.id, None, force=True)),
    ("force", lambda it: start_session(it.root, it.id, it.base_sha, force="false")),
    ("force", lambda it: start_at_tip(it.root, it.id, force="false")),
    ("start", lambda it: append_requests(it.root, it.id, [], start="no")),
    ("strict", lambda it: append_requests(it.root, it.id, [], strict="no")),
    ("rebase", lambda it: land_session(it.root, it.id, "m", rebase="no")),
    ("drop_refused", lambda it: land_session(it.root, it.id, "m", drop_refused="no")),
    ("dry_run", lambda it: prune_sessions(it.root, timedelta(0), dry_run="no")),
    ("scope", lambda _: validate_ops(memory_head({}), [], scope="curator")),
    ("known", lambda _: validate_ops(memory_head({}), [], known=())),
    ("scope", lambda _: with_repoints(memory_head({}), [], "curator")),
    ("scope", lambda _: missing_repoints(memory_head({}), [], "curator")),
    ("scope", lambda _: is_reserved_path("index.html", "curator")),
    ("base", lambda it: rebase_session(it, 5)),
    ("base_sha", lambda it: save_session(attrs.evolve(it, base_sha=None))),
    ("ref", lambda it: save_session(attrs.evolve(it, ref=None))),
    ("older_than", lambda it: prune_sessions(it.root, 60_000)),
    ("now", lambda it: prune_sessions(it.root, timedelta(0), now="2026-01-01")),
    ("patterns", lambda it: ensure_excluded(it.root, b"*.tmp")),
    ("scope", lambda _: commit_subject("m", "curator")),
    ("scope", lambda _: commit_message("m", "s", "curator")),
    ("session_id", lambda _: commit_message("m", None)),
    ("refused_types", lambda _: WriteBarPolicy(refused_types=["task"])),
    ("refused type", lambda _: WriteBarPolicy(refused_types={"tasks": "no"})),
]


async def test_a_wrong_argument_is_a_type_error_that_names_it_and_changes_nothing(root):
    session, before = await begin(root, PUT), tip(root)
    for name, call in WRONG:
        with pytest.raises(TypeError, match=name):
            await call(session)
        assert (await stored(root), tip(root)) == (session, before)
    assert_clean(root)
    assert ok(await commit(session)).kind == "committed"


async def test_a_scope_and_a_refused_type_match_in_any_case(root):
    assert write_bar_reasons(PUT.path, PUT.html, WriteBarPolicy(refused_types={"Semantic": "no"})) == ("no",)
    assert not is_reserved_path("areas/arcs/pears.html", "Curate")
    session = await begin(root, Put("areas/arcs/pears.html", PUT.html))
    assert ok(await commit(session, scope="Curate")).kind == "committed"
    assert git(root, "log", "-1", "--format=%s").startswith("memhtml(curate): ")


async def test_patterns_may_come_from_a_generator(root):
    assert ok(await ensure_excluded(root, (f"*.{end}" for end in "ab"))).added == ("*.a", "*.b")


@pytest.mark.parametrize("paths", [A, [A], [Path(A)]])
async def test_a_lone_path_is_one_path(root, tmp_path, paths):
    plumbing, base = make_plumbing(root, tmp_path / "index"), tip(root)
    ok(await plumbing.read_tree(base))
    ok(await plumbing.update_index_remove(paths))
    assert ok(await plumbing.diff_tree_paths(base, ok(await plumbing.write_tree()))) == (A,)

    sha = ok(await plumbing.commit_tree(ok(await plumbing.write_tree_with(base, {B: None})), base, "m"))
    assert tip(root, f"{sha}^") == base
    write(root, {A: "edited"})
    assert ok(await plumbing.dirty_paths(paths)) == (A,)
    landing = ok(await land_on_ref(root, ref=MAIN, expected=base, from_sha=base, to_sha=sha, paths=paths))
    assert (landing.kind, landing.paths) == ("worktree-dirty", (A,))


async def test_a_lone_ref_is_one_ref(root):
    git(root, "branch", "spare")
    ok(await make_plumbing(root).delete_refs("refs/heads/spare"))
    assert not git(root, "for-each-ref", "refs/heads/spare")
