"""Who committed how much on each day."""

from collections import Counter
from datetime import date, datetime, time
from pathlib import Path

from memhtml._core.git.history.log import commits_since
from memhtml._core.git.process import GitFx

_UPKEEP = tuple(f"memhtml({verb}):" for verb in ("init", "state", "sync"))


def commits_by_day(fx: GitFx, root: Path, tip: str, since: date) -> dict[str, Counter[date]]:
    days: dict[str, Counter[date]] = {}
    for entry in commits_since(fx, root, tip, datetime.combine(since, time.min).astimezone()):
        commit = entry.commit
        if len(commit.parents) < 2 and not commit.message.startswith(_UPKEEP):
            days.setdefault(entry.author, Counter())[commit.at.astimezone().date()] += 1
    return days
