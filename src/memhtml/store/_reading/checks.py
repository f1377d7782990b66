"""The work of `Store.check`. It blocks."""

from pathlib import Path

from memhtml._citations.checking import Checker
from memhtml._citations.reporting import report
from memhtml._citations.results import Checked
from memhtml._core.head.conditions import ACTIVE, CITING, Conditions
from memhtml._core.head.selection import selected_records
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery
from memhtml.head import HeadView


def check(
    fx: Raise[InvalidQuery],
    root: Path,
    folder: Path | None,
    view: HeadView,
    conditions: Conditions,
    since: str | None,
    everything: bool,
) -> Checked:
    """Check the records that meet the conditions. Unless those name a workspace, only this project's are."""
    checker, records = Checker(root, folder), list(selected_records(view, (*conditions, ACTIVE, CITING)))
    if not any(condition.key == "workspace" for condition in conditions):
        records = list(checker.concerned(records))
    return report(fx, checker, records, since, everything)
