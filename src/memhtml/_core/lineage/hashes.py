"""Follow the content hashes under which records are counted, when a merge changes them."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from memhtml._core.format.identity import text_key
from memhtml._core.format.model import Record
from memhtml._core.format.paths import is_archived_path
from memhtml._core.git.listing import batched, changes_between
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.files import parsed, record_files
from memhtml._core.lineage.ids import id_of
from memhtml._core.lineage.pairing import Pairing, home, pairing_of

_BATCH = 2000


def new_hashes(fx: GitFx, root: Path, old: str, new: str) -> dict[str, str]:
    """The old content hash to the new, for each record of ``old`` that has another hash in ``new``.

    That happens when it is edited, when its ``workspace`` facet changes, and when it gives way to a duplicate with
    other markup.
    """
    changes = changes_between(fx, root, old, new)
    # A record that was archived is paired with its copy there, even if another with its id has taken its path.
    vacated = {home(path) for path, _, blob in changes if blob and is_archived_path(path)}
    hashes: dict[str, str] = {}
    before: list[Record] = []
    unpaired: list[Record] = []
    # Any number of records may have been edited in place, so those are paired as they come.
    for batch in batched((change for change in changes if change.old), _BATCH):
        found = pairing_of(batch, dict(parsed(fx, root, record_files(batch))))
        for path, was in found.gone.items():
            now = found.came.get(path)
            if now and id_of(now) == id_of(was) and path not in vacated and not is_archived_path(path):
                hashes |= _changed([(was, found.came.pop(path))])
            else:
                before.append(was)
        unpaired += found.came.values()
    if not before:
        return hashes
    texts = set(map(text_key, before))
    ids = set(map(id_of, before))
    added = batched((change for change in changes if not change.old), _BATCH)
    arrivals = (record for batch in added for _, record in parsed(fx, root, record_files(batch)))
    after = [record for record in chain(unpaired, arrivals) if record.id in ids or text_key(record) in texts]
    return hashes | _changed(Pairing(before, after).by_one_commit().pairs)


def _changed(pairs: Iterable[tuple[Record, Record]]) -> dict[str, str]:
    return {
        was.content_hash: now.content_hash
        for was, now in pairs
        if was.content_hash != now.content_hash and (now.id == id_of(was) or text_key(was) == text_key(now))
    }
