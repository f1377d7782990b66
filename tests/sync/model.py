"""What people decided about some texts, and what must therefore hold in a clone that has heard of it.

The model knows nothing of ids, paths or merges. A text stands for its record.
"""

from collections import Counter
from typing import NamedTuple


class Event(NamedTuple):
    """``past`` has the numbers of the events that its clone knew of.

    ``wrote``, ``revived`` (by someone who knew that it was archived) and ``retired`` have only a ``text``.
    ``corrected``, ``outvoted`` and ``withdrawn`` (by an undo) retire ``text`` in favour of ``other``.
    ``annulled`` is the undo of the choice that retired ``text`` in favour of ``other``.
    ``linked``, ``unlinked`` and ``reconciled`` (both were kept) are about the two.
    ``edited`` put the step ``text`` in a runbook, in place of the step ``other`` if there is one.
    """

    number: int
    past: frozenset[int]
    kind: str
    text: str
    other: str | None = None

    def is_concurrent_with(self, event):
        return event.number not in self.past and self.number not in event.past and self != event


SUPERSEDING = ("corrected", "outvoted")
CHOOSING = (*SUPERSEDING, "withdrawn")


def reach(text, steps):
    """The texts to which one or more of the steps lead."""
    found, last = set(), {text}
    while last := {end for start, end in steps if start in last} - found:
        found |= last
    return found


def family(text, events):
    steps = [(event.text, event.other) for event in events]
    return {text} | reach(text, steps + [step[::-1] for step in steps])


def check_edits(events, runbooks, conflicts):
    """No edit is lost or doubled. There is one runbook, with no replaced step, until two edit the same step."""
    edits = [event for event in events if event.kind == "edited"]
    replaced = Counter(event.other for event in edits if event.other)
    for step in {event.text for event in edits} - replaced.keys():
        assert max(text.count(step) for text in runbooks) == 1, f"{step} was lost or doubled"
    if max(replaced.values(), default=0) < 2:
        [text] = runbooks
        assert not any(step in text for step in replaced), "a step that was replaced is back"
    for text in runbooks if len(runbooks) > 1 else ():
        assert any(text in pair for pair in conflicts), "a copy of the runbook is in no conflict"


class Verdict:
    """Checks one clone's ``records``, by path, and its ``conflicts``, as sets of two texts, against ``events``."""

    def __init__(self, events, records, conflicts):
        self.events, self.records, self.conflicts = events, records, conflicts
        self.active = {record.text: record for record in records.values() if not record.archived}
        assert len(self.active) == sum(not record.archived for record in records.values()), (
            "a fact is doubled"
        )
        copies = Counter(record.text for record in records.values())
        self.with_several_lives = {text for text, count in copies.items() if count > 1}
        self.choices = self.of(*CHOOSING)

    def of(self, *kinds):
        return [event for event in self.events if event.kind in kinds]

    def heirs(self, text):
        return reach(text, [(event.text, event.other) for event in self.choices])

    def check(self):
        self.no_fact_vanished()
        self.what_was_superseded_stays_so()
        self.versions_are_in_conflict()
        self.edges_lead_to_what_they_meant()

    def no_fact_vanished(self):
        retired = {event.text for event in self.of("retired")}
        replaced = {event.text for event in self.choices}
        for text in {event.text for event in self.of("wrote")}:
            assert any(record.text == text for record in self.records.values()), f"{text!r} was erased"
            assert text in self.active or text in retired | replaced, f"nobody retired {text!r}"
            versions = family(text, self.choices)
            assert versions & retired or versions & self.active.keys(), f"the fact of {text!r} vanished"

    def what_was_superseded_stays_so(self):
        for event in self.of(*SUPERSEDING):
            if event.text in self.active:
                revivals = (other for other in self.of("revived") if other.text == event.text)
                is_revived = any(revival.number not in event.past for revival in revivals)
                assert is_revived or self.was_crossed(event), f"{event.text!r} is back"

    def was_crossed(self, event):
        """Whether someone who had not heard of this choice made one that cannot hold together with it."""
        versions = family(event.text, self.choices)
        rivals = [other for other in self.of("retired", *CHOOSING) if other.text in versions]
        if not any(one.is_concurrent_with(other) for one in rivals for other in rivals):
            return False
        heirs = self.heirs(event.text)
        return event.text in heirs or any(other.kind == "retired" for other in rivals)

    def versions_are_in_conflict(self):
        """Those that were chained by corrections always are. A record that lost a vote is its own once it is back."""
        plain = [
            event
            for event in self.of(*SUPERSEDING)
            if not {event.text, event.other} & self.with_several_lives
        ]
        for text in self.active:
            lasting = [event for event in plain if event.kind == "corrected" or self.still_lost(event)]
            # A vote that was undone leaves its two records in conflict, but chains neither to the other's versions.
            undone = [event for event in lasting if self.was_annulled(event)]
            versions = family(text, [event for event in lasting if event not in undone])
            versions.update(*({vote.text, vote.other} for vote in undone if text in (vote.text, vote.other)))
            if not any(
                {event.text, event.other} <= family(text, self.choices) for event in self.of("reconciled")
            ):
                for other in versions & self.active.keys() - {text}:
                    assert {text, other} in self.conflicts, f"{text!r} and {other!r} are not in conflict"

    def was_annulled(self, event):
        return event.kind == "outvoted" and any(
            (undo.text, undo.other) == (event.text, event.other) and event.number in undo.past
            for undo in self.of("annulled")
        )

    def still_lost(self, event):
        """Whether the loser of a vote has not come back, or nothing has been decided since it did."""
        revivals = [other for other in self.of("revived") if other.text == event.text]
        if not revivals and not self.was_crossed(event):
            return True
        later = [other for other in self.of("retired", *CHOOSING) if event.number in other.past]
        return not later and {event.text, event.other} <= self.active.keys()

    def edges_lead_to_what_they_meant(self):
        links = self.of("linked")
        for text, holder in self.active.items():
            ends = set()
            for edge in holder.links:
                target = self.records.get(edge.href[1:])
                assert target, f"{edge} of {text!r} leads nowhere"
                if edge.rel == "supports":
                    ends.add(target.text)
                if edge.rel == "supersedes":
                    assert target.archived, f"{text!r} supersedes {target.text!r}, which is active"
                    assert target.text in family(text, self.choices), f"{text!r} supersedes a stranger"
            meant = {link.other for link in links if text in {link.text} | self.heirs(link.text)}
            allowed = meant.union(*map(self.heirs, meant))
            assert ends <= allowed, f"{text!r} leads to the strangers {ends - allowed}"
            for link in links:
                if link.text == text and self.must_stand(link):
                    assert ends & ({link.other} | self.heirs(link.other)), f"{text!r} lost {link.other!r}"

    def must_stand(self, link):
        holders, targets = family(link.text, self.choices), family(link.other, self.choices)
        removed = any(event.text in holders and event.other in targets for event in self.of("unlinked"))
        return not removed and holders != targets and link.text not in self.with_several_lives
