"""Give ids of their own to the files that were copied by hand."""

from collections.abc import Iterable

from memhtml._core.head.cache import no_commit
from memhtml._core.landing.commits import Tip, message
from memhtml._core.lineage.ids import FORMER_ID, ID, holders, parted_id
from memhtml._core.lineage.tracer import Tracer
from memhtml._core.planning.edits import RecordEdit
from memhtml.effect import Raise
from memhtml.head import HeadView
from memhtml.store._branch import Branch
from memhtml.store._failures import ChangeFailure


async def part_copies(
    fx: Raise[ChangeFailure], branch: Branch, shared: Iterable[str]
) -> tuple[tuple[str, ...], str | None]:
    """Leave each of these ids to the file that had it first. Gives the paths of the others, and the commit."""

    def originals(view: HeadView) -> dict[str, str]:
        tracer = Tracer(fx, branch.root, view)
        groups = {record_id: holders(view, record_id) for record_id in shared}
        return {record_id: tracer.first_written(group).path for record_id, group in groups.items() if group}

    # This reads history, so it is done before the lock is taken.
    first = await branch.look(fx, originals)

    def parted_files(view: HeadView) -> dict[str, bytes]:
        files = {}
        for record_id, original in first.items():
            group = holders(view, record_id)
            if original not in (record.path for record in group):
                continue  # it has moved meanwhile, so this is left for the next run
            for copy in (record for record in group if record.path != original):
                edit = RecordEdit(copy)
                edit.values[ID] = parted_id(view, copy)
                edit.labels = {label: None for label in edit.labels if label[0] != FORMER_ID}
                if not edit.problems():
                    files[copy.path] = edit.text().encode()
        return files

    async def work(tip: Tip) -> tuple[tuple[str, ...], str | None]:
        files = await branch.look(fx, parted_files, tip.sha or fx.fail(no_commit(tip.ref)))
        sha = await tip.commit(files, message("doctor", "give copies their own ids")) if files else None
        return tuple(sorted(files)), sha

    return await branch.at_tip(fx, work)
