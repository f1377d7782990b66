"""Export counters to git and import them."""

from datetime import timedelta
from pathlib import Path
from typing import TypeAlias, final

import attrs
from returns.io import IOFailure, IOResult, IOSuccess

from memhtml._core.counters.formats import SIDECAR, is_counter_file, mistyped_numbers, parse_sidecar
from memhtml._core.counters.plane import Plane, restore_sidecar
from memhtml._core.git.plumbing import PlumbingFactory, plumbing_for
from memhtml._core.git.process import is_bare
from memhtml._core.git.refs import full_ref
from memhtml._core.head.cache import no_commit
from memhtml._core.landing.checkout import checked_out_ref, open_checkout
from memhtml._core.landing.commits import Tip, at_tip
from memhtml._core.landing.waits import QUEUE_WAIT
from memhtml._core.os.arguments import duration, optional_callable, string
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.effect.causes import fails_by_cause
from memhtml.effect.events import logger
from memhtml.failures import CheckoutLocked, DirtyTree, GitFailure, StorageFailure

ImportFailure: TypeAlias = CheckoutLocked | GitFailure | StorageFailure
"""How `import_state` can fail."""
ExportFailure: TypeAlias = DirtyTree | ImportFailure
"""How `export_state` can fail."""


@final
@attrs.frozen(kw_only=True)
class Exported:
    """The sidecar at ``path`` has ``rows`` lines and a size of ``bytes``. ``written`` is false if it was unchanged."""

    path: str
    rows: int
    bytes: int
    written: bool
    commit_sha: str | None


@final
@attrs.frozen(kw_only=True)
class Imported:
    """The sidecar at ``path`` had ``rows`` lines, and this device had no higher counts for ``restored`` of them.

    ``skipped`` counts the lines, there and in the devices' files, that could not be read.
    """

    path: str
    rows: int
    restored: int
    skipped: int


@fails_by_cause
async def export_state(
    root: Path,
    *,
    ref: str | None = None,
    plumbing: PlumbingFactory | None = None,
    wait: timedelta = QUEUE_WAIT,
) -> IOResult[Exported, ExportFailure]:
    """Commit this device's counters, and the sidecar with the totals of all devices.

    It imports first, so no count is lost, and it commits nothing if nothing has changed.
    """
    ref, wait = ref and string("ref", ref), duration("wait", wait)
    optional_callable("plumbing", plumbing)
    with Do[ExportFailure]() as fx:
        root = Path(root).absolute()

        async def work(tip: Tip) -> Exported:
            sha, plane = tip.sha or fx.fail(no_commit(tip.ref)), Plane(fx, root)
            checked_out = await checked_out_ref(fx, root, tip.git) == tip.ref
            checkout = await plane.open(sha, checked_out=checked_out)
            await plane.save()
            files, text, rows, size = await plane.export(sha, even_if_empty=True)
            # Uncommitted counters may be overwritten, now that the database has them.
            adopted = [path for path in files if checked_out and is_counter_file(path)]
            commit = await tip.commit(files, text, adopted=adopted) if files else None
            written = bool(files) or (checked_out and await restore_sidecar(fx, tip))
            if written and (bad := (await in_thread(parse_sidecar, checkout.sidecar))[1]):
                logger().warning("%s: unreadable lines were dropped: %d", SIDECAR, bad)
            if written:
                await in_thread(_warn_of_mistyped, checkout.sidecar)
            return Exported(path=SIDECAR, rows=rows, bytes=size, written=written, commit_sha=commit)

        return IOSuccess(
            await at_tip(fx, root, work, ref=ref and full_ref(ref), plumbing=plumbing, wait=wait)
        )
    return IOFailure(fx.failure)


@fails_by_cause
async def import_state(
    root: Path, *, ref: str | None = None, wait: timedelta = QUEUE_WAIT
) -> IOResult[Imported, ImportFailure]:
    """Bring the counters of the branch, and of the working tree, into the state database.

    No counter falls, none is counted twice, and a line that cannot be read is skipped.
    """
    ref, wait = ref and string("ref", ref), duration("wait", wait)
    with Do[ImportFailure]() as fx:
        root, rev = Path(root).absolute(), full_ref(ref) if ref else "HEAD"
        git, plane = plumbing_for(root, None), Plane(fx, root)
        checked_out = rev in ("HEAD", await fx(git.head_ref())) and not is_bare(root)
        # Half of an export in the working tree would look like counts that no device explains.
        async with open_checkout(fx, root, git, wait):
            sha = await fx(git.rev_parse(rev)) or fx.fail(no_commit(rev))
            checkout = await plane.open(sha, checked_out=checked_out)
            lines, skipped = await in_thread(parse_sidecar, checkout.sidecar)
            await in_thread(_warn_of_mistyped, checkout.sidecar)
            restored = await plane.restored(sha, lines)
            await plane.save()
        return IOSuccess(
            Imported(path=SIDECAR, rows=len(lines), restored=restored, skipped=skipped + checkout.skipped)
        )
    return IOFailure(fx.failure)


def _warn_of_mistyped(sidecar: bytes) -> None:
    if places := mistyped_numbers(sidecar):
        more = f", and {len(places) - 3} more" if len(places) > 3 else ""
        named = ", ".join(places[:3]) + more
        logger().warning("%s: not a number, so read as 0: %s", SIDECAR, named)
