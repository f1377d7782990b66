from memhtml.record import Edge, parse_record
from memhtml.session import (
    Label,
    Link,
    Put,
    Repoints,
    VacateFollower,
    after_dropped_vacates,
    missing_repoints,
    validate_ops,
    with_repoints,
)
from tests.session.kit import FILES, OLD, PUT, A, B, H, P, Q, S, archive, html, move, pair, pointing, view
from tests.support import ok

G = "areas/inbox/g.html"
SUCCESSOR = Put(Q, pointing("A successor.", S, rel="supersedes"))


def test_pairs_go_before_the_first_vacate_with_holders_sorted():
    head = view({G: pointing("Geese honk.", A, A)})
    completed = with_repoints(head, [PUT, archive(B), archive()])
    assert completed == (PUT, *pair(S, G), *pair(S), archive(B), archive())
    assert validate_ops(head, completed) == ()


def test_a_holder_that_moves_is_edited_before_its_move_or_at_its_destination():
    ops = [move(H), archive()]
    assert with_repoints(view(), ops) == (*pair(S, H), *ops)
    assert missing_repoints(view(), ops) == Repoints(ops=tuple(pair(S, P)))
    assert validate_ops(view(), [*ops, *pair(S, P)]) == ()


def test_a_completed_log_gains_nothing():
    ops = [move(H), archive()]
    for completed in (with_repoints(view(), ops), (*ops, *missing_repoints(view(), ops).ops)):
        assert with_repoints(view(), completed) == completed
        assert missing_repoints(view(), completed) == Repoints()


def test_no_pair_is_made_where_it_could_not_help():
    head = view({"areas/arcs/x.html": pointing("Arc.", B), "archive/2020/areas/y.html": pointing("Y.", B)})
    for ops in ([archive(), Put(A, html("New."))], [archive(), archive(H)], [archive(B)], [move(OLD)]):
        assert with_repoints(head, ops) == tuple(ops)
    assert len(with_repoints(head, [archive(B)], "curate")) == 3


def test_pairs_that_would_pass_the_cap_are_an_overflow():
    head = view({G: pointing("Geese honk.", A)})
    fits, over, already_over = (missing_repoints(head, [archive()], cap=cap) for cap in (5, 4, 0))
    assert (len(fits.ops), fits.overflow) == (4, ())
    assert (over.ops, [(it.kind, it.path) for it in over.overflow]) == ((), [("format", A)])
    assert already_over == Repoints()


def test_a_dropped_archive_takes_its_pair_and_a_successor_is_aimed_back():
    kept = after_dropped_vacates(view(), [*pair(S), SUCCESSOR], [archive()])
    [put] = kept.keep
    assert ok(parse_record(put.html)).links == (Edge("supersedes", f"/{A}"),)
    assert kept.removed == tuple(
        VacateFollower(kind=kind, path=H, detail="relates_to", vacate=archive())
        for kind in ("unlink", "link")
    )
    assert kept.retargeted == (
        VacateFollower(kind="put", path=Q, detail="supersedes", vacate=archive(), home=A),
    )
    assert kept.homes == {}


def test_an_edge_to_a_slot_that_is_held_stays():
    kept = after_dropped_vacates(view({S: html("Earlier.")}), [*pair(S), SUCCESSOR], [archive()])
    assert (kept.keep, len(kept.removed), kept.retargeted) == ((SUCCESSOR,), 2, ())


def test_an_edit_after_a_dropped_move_is_made_where_the_record_stays():
    kept = after_dropped_vacates(view(), [Label(P, "a:b")], [move()])
    assert (kept.keep, kept.homes) == ((Label(A, "a:b"),), {P: A})
    assert kept.returned == (VacateFollower(kind="label", path=P, detail="a:b", vacate=move(), home=A),)


def test_a_dropped_chain_leads_back_to_its_start():
    kept = after_dropped_vacates(view(), [Link(B, "supports", f"/{Q}")], [move(), move(P, Q, FILES[A])])
    assert kept.keep == (Link(B, "supports", f"/{A}"),)


def test_a_move_written_twice_still_names_one_record():
    assert after_dropped_vacates(view(), [Label(P, "a:b")], [move(), move()]).homes == {P: A}


def test_a_destination_that_names_no_one_live_record_is_not_rewritten():
    keep = (Label(P, "a:b"), Link(H, "supports", f"/{P}"), Link(H, "supports", f"/archive/2026/{P}"))
    for dropped in ([move(A), move(B)], [PUT, archive(P, text=PUT.html)]):
        kept = after_dropped_vacates(view(), keep, dropped)
        assert (kept.keep, kept.homes) == (keep, {})
