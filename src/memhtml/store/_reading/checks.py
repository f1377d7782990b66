"""The work of `Store.check`. It blocks."""

from operator import itemgetter

import attrs

from memhtml._citations.checking import Checker
from memhtml._citations.reporting import report
from memhtml._citations.results import Checked
from memhtml._core.head.conditions import ACTIVE, CITING, Conditions
from memhtml._core.head.selection import selected_records
from memhtml.effect import Raise
from memhtml.failures import InvalidQuery
from memhtml.store._reading.sources import Sources


def check(
    fx: Raise[InvalidQuery], sources: Sources, conditions: Conditions, since: str | None, everything: bool
) -> Checked:
    """Check the records that meet the conditions. Unless those name a workspace, only this project's are."""
    checks, count = [], 0
    for source in sources.members:
        checker = Checker(source.root, source.project)
        records = list(selected_records(source.view, (*conditions, ACTIVE, CITING)))
        if not (source.is_shared or any(condition.key == "workspace" for condition in conditions)):
            records = list(checker.concerned(records))
        found = report(fx, checker, records, since, everything)
        names = sources.names(source, [checked.path for checked in found.records])
        checks += [
            (checked.path, attrs.evolve(checked, path=name, store=source.name))
            for checked, name in zip(found.records, names, strict=True)
        ]
        count += found.checked
    return Checked(records=tuple(checked for _, checked in sorted(checks, key=itemgetter(0))), checked=count)
