import attrs
import pytest

from memhtml.head import load_head, memory_head
from memhtml.record import content_hash, parse_record
from tests.session.kit import FILES, OLD, PUT, A, B, H, P, commit_by_hand, html, pointing, tip, view, write
from tests.support import failed, ok

FRAME = "the owner of the billing queue is"
RIVAL = html(f"{FRAME} blue", entities=["system:billing"])


async def test_a_head_holds_the_commits_records_and_not_the_working_trees(root):
    write(root, {P: PUT.html, A: "edited"})
    head = ok(await load_head(root))
    assert (head.sha, head.size, head.paths()) == (tip(root), 4, (OLD, A, B, H))
    assert head.get(A) == attrs.evolve(ok(parse_record(FILES[A])), path=A, blob_sha=tip(root, f"HEAD:{A}"))
    assert (head.get(OLD).archived, head.get(A).archived) == (True, False)
    assert list(head.records()) == list(view().records())


@pytest.mark.parametrize("path", [P, f"/{A}", A.upper(), "", "%", "\0", "\ud800"])
def test_a_lookup_is_exact(path):
    head = view()
    assert (head.get(path), head.by_content_hash(path), head.by_entity(path)) == (None, None, ())


def test_hashes_and_frames_find_active_records_and_edges_and_entities_find_all():
    retired, twin = "archive/2020/areas/x.html", "areas/a-twin.html"
    head = view({P: RIVAL, retired: RIVAL, twin: FILES[B], OLD: pointing("Old.", A, A)})
    assert head.by_content_hash(content_hash(FILES[B])) == twin
    assert head.by_content_hash(content_hash(RIVAL)) == P
    assert head.by_content_hash(head.get(OLD).content_hash) is None
    assert head.by_frame_key(FRAME) == (A, P)
    assert head.by_entity("system:billing") == (retired, A, P)
    assert (head.inbound(f"/{A}"), head.inbound(A)) == ((OLD, H), ())


def test_lookups_sort_as_javascript_does():
    paths = ["areas/🚀.html", "areas/\uff21.html"]
    assert memory_head(dict.fromkeys(paths, RIVAL)).by_frame_key(FRAME) == tuple(paths)


async def test_what_is_no_record_is_ignored_or_counted_and_named(root):
    ignored = dict.fromkeys(["index.html", "areas/index.html", ".memhtml/x.html", "areas/x.txt"], PUT.html)
    records = {"anywhere.html": "\ufeff" + PUT.html, "areas/reindex.html": PUT.html.replace("\n", "\r\n")}
    commit_by_hand(root, ignored | records | {"areas/cut.html": PUT.html[:200], "areas/empty.html": ""})
    head = ok(await load_head(root))
    assert set(head.paths()) == {*FILES, *records}
    assert {head.get(path).content_hash for path in records} == {content_hash(PUT.html)}
    assert (head.skipped, list(head.skipped_files())) == (
        3,
        ["README.html", "areas/cut.html", "areas/empty.html"],
    )
    assert head.occupant("areas/CUT.html") == "areas/cut.html"


def test_records_are_read_by_prefix_and_from_a_place_across_pages(monkeypatch):
    monkeypatch.setattr("memhtml._core.head.view._PAGE", 2)
    head = view()
    assert [it.path for it in head.records(prefix="areas/")] == [A, B, H]
    assert [it.path for it in head.records(after=A)] == [B, H]


def test_a_view_in_memory_has_the_sha_that_it_is_given():
    assert (memory_head({}).sha, memory_head({}, sha="abc").sha, memory_head({}).size) == (None, "abc", 0)


@pytest.mark.parametrize("rev", ["absent", "f" * 40, "--all", "\0"])
async def test_a_name_of_no_commit_is_a_failure(root, rev):
    assert failed(await load_head(root, rev)).command == "rev-parse"
