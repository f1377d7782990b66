"""``memhtml quickstart``: a tour in a temporary store, told from what really happens in it."""

import shutil
import tempfile
from pathlib import Path

import click

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx
from memhtml._cli._commands.session import describe
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, text
from memhtml._core.git.checkout import ensure_repository
from memhtml._core.git.history.log import next_commits
from memhtml._core.git.process import off_loop
from memhtml.record import Draft, render_record
from memhtml.search import Hit
from memhtml.session import CommitOutcome, Put, append_ops, commit_session, rebase_session, start_session
from memhtml.store import Store

_STALE_STEP = (
    'A fact cites retry.py:1-3. Someone then changes "range(3)" to "range(5)" there. A search finds:'
)
_CODE = "def retry(call):\n    for attempt in range(3):\n        call(timeout=30)\n"


@command("quickstart")
@click.option("--keep", is_flag=True, help="Keep the temporary store, to look around in it.")
async def quickstart(fx: Fx, call: Invocation, keep: bool) -> Reply:
    """See two agents race, and a fact go stale as its code changes.

    It all happens in a temporary store. Your own is not touched.

    \b
    Example:
      memhtml quickstart --keep
    """
    root = Path(tempfile.mkdtemp(prefix="memhtml-quickstart-"))
    try:
        steps = await _race(fx, Store(root))
        with tempfile.TemporaryDirectory(prefix="memhtml-quickstart-") as project:
            hit = await _go_stale(fx, Store(root, project=project), Path(project))
        log = await fx(off_loop("rev-list", next_commits, root, ["HEAD"]))
    finally:
        if not keep:
            shutil.rmtree(root, ignore_errors=True)
    lines = [f"{commit.sha[:7]} {commit.message.splitlines()[0]}" for commit, _, _ in log]
    told = [{"step": step, **plain(outcome)} for step, outcome in steps.items()]
    remark = hit.check.remark if hit.check else None
    stale = {"step": _STALE_STEP, "claim": hit.record.claim, "remark": remark}
    data = {"root": str(root) if keep else None, "steps": told, "citation": stale, "log": lines}
    return Answer("quickstart.report", steps, data), _show(steps, hit, lines, root if keep else None)


async def _race(fx: Fx, store: Store) -> dict[str, CommitOutcome]:
    def put(name: str, claim: str) -> list[Put]:
        record = fx.bind(render_record(Draft(title=name.replace("-", " ").capitalize(), claim=claim)))
        return [Put(f"projects/billing/{name}.html", record.html)]

    await fx(store.init())
    base = await fx(store.head())
    three, five = "The retry limit of billing is 3.", "The retry limit of billing is 5."
    first, second, third = [await fx(start_session(store.root, id, base)) for id in ("one", "two", "three")]
    first = await fx(append_ops(first, put("retry-limit", three)))
    second = await fx(append_ops(second, put("retry-limit-raised", five)))
    third = await fx(append_ops(third, put("retries", three)))

    steps = {}
    step = f'Two sessions start from one commit. The first notes "{three}" and commits.'
    steps[step] = await fx(commit_session(first, base, "note the retry limit"))
    step = f'The second, which noted "{five}", has lost the race.'
    steps[step] = await fx(commit_session(second, base, "note the raised limit"))
    tip = await fx(store.head())
    step = "It rebases and commits again. The claims conflict, so both stay and are linked."
    steps[step] = await fx(commit_session(rebase_session(second, tip), tip, "note the raised limit"))
    tip = await fx(store.head())
    step = "A third session offers the first fact again, under another name."
    steps[step] = await fx(commit_session(rebase_session(third, tip), tip, "note the retries"))
    return steps


async def _go_stale(fx: Fx, store: Store, project: Path) -> Hit:
    """Writes a fact about the project's code, changes that code, and gives the fact as a search then finds it."""
    # Without a repository of its own, the project would be whichever checkout holds the temporary folder.
    await fx(off_loop("init", ensure_repository, project, "main"))
    source = project / "retry.py"
    source.write_text(_CODE)
    draft = Draft(title="Attempts", claim="A failed call is tried three times.", cites=["retry.py:1-3"])
    await fx(store.write(draft))
    source.write_text("import time\n\n" + _CODE.replace("range(3)", "range(5)"))
    return (await fx(store.search("how often is a failed call tried"))).hits[0]


def _show(steps: dict[str, CommitOutcome], hit: Hit, log: list[str], kept: Path | None) -> Lines:
    for number, (step, outcome) in enumerate(steps.items(), 1):
        yield text(f"{number}. {step}", "bold")
        yield from (text("   ") + line for line in describe(outcome))
        yield ""
    yield text(f"{len(steps) + 1}. {_STALE_STEP}", "bold")
    yield f"   {hit.record.claim}"
    if hit.check and hit.check.stale:
        yield text(f"   stale: {hit.check.remark}", "yellow")
    yield ""
    yield text("The store is a git repository:", "bold")
    yield from (f"   {line}" for line in log)
    yield ""
    yield f"Look around: memhtml list --repo {kept}" if kept else "Give your agents one with `memhtml setup`."
