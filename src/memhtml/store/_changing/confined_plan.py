"""`ConfinedPlan`: a plan whose caller may reach only some workspaces."""

from datetime import datetime
from pathlib import Path

import attrs

from memhtml._core.format.facets import qualified
from memhtml._core.format.paths import explicit_path, workspace_of
from memhtml._core.head.confinement import Confinement
from memhtml._core.lineage.ids import holders, id_in
from memhtml._core.planning.config import WriteBarPolicy
from memhtml._core.planning.screening import Screen
from memhtml.effect import Raise
from memhtml.failures import InvalidMemory, PathNotFound
from memhtml.head import HeadView
from memhtml.record import Draft, Record, normalize_path
from memhtml.store._changing.overlay import Item, Target
from memhtml.store._changing.plan import Plan, Rendered
from memhtml.store._failures import DraftFailure, WriteConflict


class ConfinedPlan(Plan):
    """To its caller, no record outside exists. The plan itself sees them all, so that their edges still follow."""

    def __init__(
        self,
        root: Path,
        view: HeadView,
        now: datetime,
        bar: WriteBarPolicy,
        screen: Screen,
        inside: Confinement,
    ) -> None:
        super().__init__(root, view, now, bar, screen)
        self._inside = inside

    @property
    def visible(self) -> HeadView:
        return self._inside.view(self.view)

    def path_of(self, fx: Raise[PathNotFound], target: Target) -> str:
        path = target.path if isinstance(target, Item) else normalize_path(target)
        if record_id := id_in(path):
            is_inside = record_id in self._written or bool(holders(self.visible, record_id))
        else:
            is_inside = self._inside.holds(path)
        return super().path_of(fx, target) if is_inside else fx.fail(PathNotFound(path=path))

    def render(self, fx: Raise[DraftFailure], draft: Draft) -> Rendered:
        if draft.workspace is None and not explicit_path(draft):
            draft = attrs.evolve(draft, workspace=self._inside.names[0])
        return super().render(fx, draft)

    def _copy_in(self, workspace: str | None, record: Record, draft: Draft | None = None) -> Item | None:
        return super()._copy_in(workspace, record, draft) if self._inside.has_folder(workspace) else None

    def _require_free(
        self, fx: Raise[InvalidMemory | WriteConflict], path: str, *, curating: bool = False
    ) -> None:
        if not self._inside.holds(path):
            # The path is left out, since its suffix would tell which names are taken there.
            names = " or ".join(map(repr, self._inside.names))
            fx.fail(InvalidMemory(reasons=(f"a record can be filed only in the workspace {names}",)))
        super()._require_free(fx, path, curating=curating)

    def _distinct(
        self, fx: Raise[InvalidMemory], record: Record, path: str, own: Item | None = None
    ) -> Record:
        """Always with the facet. If only copies had it, the content hash would tell what other workspaces say."""
        return super()._distinct(fx, fx.bind(qualified(record, workspace_of(path) or "")), path, own)
