import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memhtml.record import add_meta, set_meta
from memhtml.session import (
    UNANCHORED_REASON,
    Archive,
    BatchCapViolation,
    DuplicateViolation,
    Label,
    Link,
    Move,
    Put,
    Unlabel,
    Unlink,
    WriteBarPolicy,
    WriteBarViolation,
    is_reserved_path,
    touched_paths,
    validate_ops,
    write_bar_reasons,
)
from tests.session.kit import FILES, OLD, PUT, A, B, H, P, Q, S, archive, html, move, pair, pointing, view

NEW = html("Something new.")
PERSON, ARC, WORK = "resources/people/x.html", "areas/arcs/x.html", "projects/atlas/w.html"
BILLING = "system:billing"
ANCHOR = WriteBarPolicy(require_anchor=True)


def found(ops, extra=None, **options):
    return [(it.kind, it.path) for it in validate_ops(view(extra), ops, **options)]


def to(path, holder=B):
    return Link(holder, "supports", f"/{path}")


def undo(link):
    return Unlink(link.path, link.rel, link.href)


SOUND = {
    "no ops": [],
    "the article of an archived record": [Put(P, FILES[OLD])],
    "a link to a slot before the archive": [to(S), *pair(S), archive()],
    "a link to a slot after the archive": [*pair(S), archive(), to(S)],
    "a link to an archived record": [to(OLD)],
    "a link to a later put": [to(P), PUT],
    "a link that is already there": [Link(H, "relates_to", f"/{A}")],
    "a link and its unlink": [to(A), undo(to(A))],
    "an unlabel and its label": [Unlabel(A, BILLING), Label(A, BILLING)],
    "edits of a put": [PUT, Label(P, BILLING), to(A, P), Unlabel(P, BILLING)],
    "a put whose own edge dangles": [Put(P, pointing("Dangles.", Q))],
    "an archive after its pair": [*pair(S), archive()],
    "an archive before its pair": [archive(), *pair(S)],
    "an archive with a bare unlink": [archive(), pair(S)[0]],
    "an archive with its holder's": [archive(), archive(H)],
    "an archive of a put": [PUT, archive(P, text=PUT.html)],
    "an archive written for other head lines": [archive(B, text=set_meta(FILES[B], "memhtml-author", "x"))],
    "a label at a move's destination": [move(B), Label(P, BILLING)],
    "an unlink of an edge that moved with its holder": [move(H), pair(S, P)[0]],
}

REFUSED = {
    "a record's bytes at its own path": ([Put(A, FILES[A])], [("duplicate", A)]),
    "an article that the batch archives": ([Put(P, FILES[B]), archive(B)], [("duplicate", P)]),
    "a new article at an active path": ([Put(B, NEW)], [("claim-edit", B)]),
    "a new article at an archived source": ([archive(B), Put(B, NEW)], [("claim-edit", B)]),
    "a put at a move's destination": ([move(B), PUT], [("claim-edit", P)]),
    "two articles at one path": ([PUT, Put(P, NEW)], [("claim-edit", P)]),
    "a put over an archived record": ([Put(OLD, NEW)], [("format", OLD)]),
    "a put of what is no record": ([Put(P, "<p>no")], [("format", P)]),
    "a put with a block tag as text": (
        [Put(P, NEW.replace("new.", "&lt;p&gt;new&lt;/p&gt;"))],
        [("format", P)],
    ),
    "a move onto a put": ([PUT, move(B)], [("format", B)]),
    "a move onto itself": ([move(B, B)], [("format", B)]),
    "a move onto a record": ([move(B, H)], [("format", B)]),
    "a move into a slot": ([move(B, f"archive/2026/{B}")], [("format", B)]),
    "a move under archive/": ([move(B, "archive/x.html")], [("format", B)]),
    "a move of a put": ([PUT, move(P, Q, PUT.html)], [("format", P)]),
    "a move of an archived record": ([move(OLD)], [("format", OLD)]),
    "a second move": ([move(B), move(P, Q, FILES[B])], [("format", P)]),
    "an archive after a move": ([move(B), archive(P, text=FILES[B])], [("format", P)]),
    "a move that strands an edge": ([move()], [("format", A)]),
    "a label at a move's source": ([move(B), Label(B, BILLING)], [("format", B)]),
    "a label after an archive": ([archive(B), Label(B, BILLING)], [("format", B)]),
    "a link after an archive": ([archive(B), to(A)], [("format", B)]),
    "a label on an archived record": ([Label(OLD, BILLING)], [("format", OLD)]),
    "a link to nothing": ([to(Q)], [("format", B)]),
    "a link to a fragment": ([to(f"{A}#x")], [("format", B)]),
    "a relative link": ([Link(B, "supports", A)], [("format", B)]),
    "an unknown rel": ([Link(B, "likes", f"/{A}")], [("format", B)]),
    "a second unlink": ([pair(S)[0]] * 2, [("format", H)]),
    "a second label": ([Label(B, BILLING)] * 2, [("format", B)]),
    "a label in upper case": ([Label(B, "System:X")], [("format", B)]),
    "an unlabel of what is not carried": ([Unlabel(B, BILLING)], [("format", B)]),
    "an archived put that is linked to": ([PUT, to(P), archive(P, text=PUT.html)], [("format", P)]),
    "a second archive": ([archive(B), archive(B, f"archive/2026.2/{B}")], [("format", B)]),
    "an archive into another's slot": ([archive(B, S)], [("format", B)]),
    "an archive of another article": ([archive(B, text=NEW)], [("format", B)]),
    "an archive of a put under archive/": (
        [Put("archive/x.html", NEW), archive("archive/x.html", text=NEW)],
        [("format", "archive/x.html")],
    ),
    "a bad put, which is still a link's target": ([Put(P, ""), to(P)], [("format", P)]),
    "a bad put, which cannot be edited": ([Put(P, ""), Label(P, BILLING)], [("format", P)] * 2),
    "a duplicate, which can be edited": ([Put(P, FILES[B]), Label(P, BILLING)], [("duplicate", P)]),
    "a bad archive, which still marks its source": ([archive(B, text=NEW), move(B)], [("format", B)] * 2),
    "stranded edges, moves first": (
        [to(B, H), archive(B), move()],
        [("format", A), ("format", B)],
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_batch_passes(name):
    assert found(SOUND[name]) == []


@pytest.mark.parametrize("name", REFUSED)
def test_an_unsound_batch_is_refused_at_the_path_at_fault(name):
    ops, expected = REFUSED[name]
    assert found(ops) == expected


def test_the_cap_is_200_ops_and_hides_every_other_violation():
    assert found([to(A)] * 200) == []
    assert validate_ops(view(), [Put("", "")] * 201) == (BatchCapViolation(count=201, cap=200),)
    assert found([to(A)] * 201, batch_cap=math.inf) == []


def test_only_the_curator_writes_people():
    ops = [Put(PERSON, NEW), to(A, PERSON)]
    assert found(ops) == [("reserved-path", PERSON)] * 2
    assert found(ops, scope="curate") == []
    assert found([move(B, ARC)]) == [("reserved-path", ARC)]


@pytest.mark.parametrize(
    "path", [".memhtml/x.html", "/memhtml.config.json", "areas//index.html", "index.html", "a/sitemap.xml"]
)
def test_some_paths_are_reserved_in_every_scope(path):
    assert is_reserved_path(path) and is_reserved_path(path, "curate")


def test_an_href_is_not_a_touched_path():
    assert [touched_paths(op) for op in (PUT, to(A), archive(), move())] == [(P,), (B,), (A, S), (A, P)]
    assert found([to(PERSON)], {PERSON: NEW}) == []


def test_a_duplicate_names_the_record_or_else_the_latest_put():
    assert validate_ops(view(), [Put(A, FILES[A])]) == (DuplicateViolation(path=A, existing=A),)
    ops = [Put(path, html("Same.", title=path)) for path in (P, Q, WORK)]
    assert validate_ops(view(), ops) == (
        DuplicateViolation(path=Q, existing=P),
        DuplicateViolation(path=WORK, existing=Q),
    )


def test_one_format_violation_lists_every_reason():
    [violation] = validate_ops(view(), [Link(Q, "likes", "nowhere")])
    assert len(violation.reasons) == 3


def test_what_is_already_in_a_file_can_be_removed_however_it_is_written():
    odd = add_meta(pointing("Odd.", Q), "memhtml-entity", "System:X")
    assert found([Unlabel(P, "System:X"), Unlink(P, "relates_to", f"/{Q}")], {P: odd}) == []


def test_a_stranded_edge_names_each_holder_in_order():
    first, second = validate_ops(view(), [to(A), archive()])
    assert (first.path, second.path) == (A, A)
    assert B in str(first) and H in str(second)


def test_an_arc_may_keep_its_edge_to_an_archived_record_but_not_to_a_moved_one():
    arc = {ARC: pointing("An arc.", B)}
    assert found([archive(B)], arc) == []
    assert found([move(B)], arc) == [("format", B)]
    assert found([archive(B)], arc, scope="curate") == [("format", B)]


def test_an_archive_takes_the_lowest_free_generation():
    held = {f"archive/2026/{B}": NEW}
    verdicts = [found([archive(B, f"archive/2026{suffix}/{B}")], held) for suffix in ("", ".2", ".3")]
    assert verdicts == [[("format", B)], [], [("format", B)]]


@pytest.mark.parametrize(
    "path",
    [
        *("/areas/x.html", "areas//x.html", "areas/.git/x.html", "areas/.GIT/x.html", "areas/x.html/"),
        *("../x.html", "areas/../../x.html", "/etc/x.html", "x.html", "areas/x.txt", "", "areas/\0.html"),
        f"areas/{'x' * 300}.html",
    ],
)
def test_a_path_that_git_would_skip_or_that_leaves_the_store_is_refused(path):
    assert found([Put(path, NEW)]) == [("format", path)]
    assert found([move(B, path)]) == [("format", B)]


@pytest.mark.parametrize(
    ("held", "new"),
    [
        ("areas/x.html", "areas/x.html/y.html"),
        ("areas/x.html/y.html", "areas/x.html"),
        ("areas/x.html", "areas/X.html"),
        ("areas/caf\u00e9.html", "areas/cafe\u0301.html"),
    ],
)
def test_a_path_that_collides_on_some_filesystem_is_refused_and_the_holder_named(held, new):
    in_head = validate_ops(view({held: PUT.html}), [Put(new, NEW)])
    in_batch = validate_ops(view(), [Put(held, PUT.html), Put(new, NEW)])
    for [violation] in (in_head, in_batch):
        assert (violation.kind, violation.path) == ("format", new)
        assert violation.reasons[0].endswith(held)


def test_nothing_overwrites_a_file_that_is_no_record():
    broken = {P: "<html>cut sho", f"archive/2026/{B}": b"\xff\xfe"}
    for op in (PUT, move(B), archive(B)):
        assert found([op], broken) == [("format", op.path)]


def test_the_last_anchor_cannot_be_removed():
    unlabel, label = Unlabel(A, BILLING), Label(A, "team:red")
    assert found([unlabel], write_bar=ANCHOR) == [("write-bar", A)]
    for ops in ([unlabel, label], [label, unlabel], [unlabel, *pair(S), archive()]):
        assert found(ops, write_bar=ANCHOR) == []
    assert found([Unlabel(WORK, BILLING)], {WORK: html("W.", entities=[BILLING])}, write_bar=ANCHOR) == []


def test_a_record_cannot_move_away_from_its_only_anchor():
    leave = move(WORK, P, NEW)
    assert found([leave], {WORK: NEW}, write_bar=ANCHOR) == [("write-bar", P)]
    assert found([leave, Label(P, BILLING)], {WORK: NEW}, write_bar=ANCHOR) == []


@pytest.mark.parametrize("scope", ["session", "curate"])
def test_the_bar_holds_for_tasks_in_every_scope_and_gives_the_type_first(scope):
    task = Put(P, html("Do it.", memory_type="task"))
    assert found([task], write_bar=ANCHOR, scope=scope) == [("write-bar", P)]
    bar = WriteBarPolicy(refused_types={"task": "no tasks"}, require_anchor=True)
    expected = WriteBarViolation(path=P, reasons=("no tasks", UNANCHORED_REASON))
    assert validate_ops(view(), [task], write_bar=bar, scope=scope) == (expected,)
    assert write_bar_reasons(P, task.html, bar) == expected.reasons
    assert write_bar_reasons(P, task.html) == write_bar_reasons(P, "<p>", bar) == ()


def test_a_refused_type_can_be_archived_but_not_put_into_a_slot():
    bar = WriteBarPolicy(refused_types={"semantic": "no"})
    assert found([archive(B)], write_bar=bar) == []
    assert found([Put(S, NEW)], write_bar=bar) == [("write-bar", S)]


def test_any_text_in_any_field_gives_an_answer():
    head, text = view(), st.text(st.characters(exclude_categories=()), max_size=6)
    path = st.sampled_from([A, B, H, P, S, OLD]) | text.map("areas/{}.html".format) | text
    body = st.sampled_from([*FILES.values(), NEW]) | text
    op = st.one_of(
        st.builds(Put, path, body),
        *(st.builds(kind, path, path, body) for kind in (Archive, Move)),
        *(st.builds(kind, path, st.just("relates_to"), path.map("/{}".format)) for kind in (Link, Unlink)),
        *(st.builds(kind, path, text.map("a:{}".format)) for kind in (Label, Unlabel)),
    )

    @settings(max_examples=150)
    @given(st.lists(op, max_size=6))
    def check(ops):
        touched = {path for op in ops for path in touched_paths(op)}
        assert all(it.path in touched and str(it) for it in validate_ops(head, ops))

    check()
