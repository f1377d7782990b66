"""Which store of a group a name means."""

from collections.abc import Collection
from typing import final

from memhtml._core.lineage.ids import holders, id_in
from memhtml._values import frozen
from memhtml.record import normalize_path
from memhtml.store._reading.sources import Sources
from memhtml.store._store import Store


@final
@frozen(kw_only=True)
class Location:
    """Where a name leads: to the ``store`` that a group calls ``name``, whose methods take ``path``."""

    name: str
    store: Store
    path: str


def split_name(stores: Collection[str], name: str) -> tuple[str | None, str]:
    """The store that a name starts with, if it does, and the rest."""
    store, colon, rest = name.partition(":")
    store = store.strip().lstrip("/").lower()
    return (store, rest.lstrip()) if colon and store in stores else (None, name)


def holders_in(sources: Sources, target: str) -> list[tuple[str, str]]:
    """The store and the path of each record that a path or an ``id:ID`` names.

    A record that has gone to another store leaves an archived copy with its id, which then means the active one.
    """
    record_id, path = id_in(target), normalize_path(target)
    found = [
        (str(source.name), record)
        for source in sources.members
        for record in (
            holders(source.view, record_id) if record_id else filter(None, [source.view.get(path)])
        )
    ]
    active = [(store, record) for store, record in found if not record.archived]
    return [(store, record.path) for store, record in active or found]
