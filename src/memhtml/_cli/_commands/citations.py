"""The commands that compare facts with the code that they cite."""

from __future__ import annotations

from typing import TYPE_CHECKING

from memhtml._api.operations import citations
from memhtml._api.problems import Fx
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, counted, text

if TYPE_CHECKING:
    from memhtml.store import Checked, Confirmed

_STYLES = {"holds": "green", "changed": "yellow", "gone": "red", "unknown": "dim", "+": "green", "-": "red"}


@command("check", waits=False)
async def check(fx: Fx, call: Invocation, request: citations.Check) -> Reply:
    """Find the facts whose code has changed or is gone.

    It compares the citations of this project's records with its working tree, and makes no commit. Code that only
    moved, or was only reformatted, holds.

    \b
    Example:
      memhtml check --all
    """
    answer = await citations.check(fx, await call.memory(fx), request)
    return answer, _show_checked(answer.result)


def _show_checked(found: Checked) -> Lines:
    for record in found.records:
        yield text(f"{record.state:<8}", _STYLES[record.state]) + text(record.title, "bold")
        yield text(f"  {record.path}", "cyan")
        for cite in record.cites:
            yield f"  {cite}"
            yield from (
                text(f"    {line}", _STYLES.get(line[:1], "dim")) for line in (cite.diff or "").splitlines()
            )
        yield ""
    unsettled = sum(record.state != "holds" for record in found.records)
    verdict = f"{unsettled:,} to look at" if unsettled else "nothing to look at"
    yield f"Checked {counted(found.checked, 'record')}: {verdict}."


@command("confirm", waits=False)
async def confirm(fx: Fx, call: Invocation, request: citations.Confirm) -> Reply:
    """Say that a fact is still true of the code as it is now.

    It takes new fingerprints where the cited code now is, and drops the citations of code that is gone.

    \b
    Example:
      memhtml confirm projects/billing/retry-limit.html --cite README.md
    """
    answer = await citations.confirm(fx, await call.memory(fx), request)
    return answer, _show_confirmed(answer.result)


def _show_confirmed(done: Confirmed) -> Lines:
    yield f"Confirmed {done.path}" if done.commit_sha else f"{done.path} holds as it is."
    yield from (f"  cites {cite}" for cite in done.cites)
    yield from (text(f"  no longer cites {cite}", "yellow") for cite in done.dropped)
