"""Follow the content hashes under which records are counted, when a merge changes them."""

from pathlib import Path

from memhtml._core.format.identity import text_key
from memhtml._core.git.listing import batched, changes_between
from memhtml._core.git.process import GitFx
from memhtml._core.lineage.files import parsed, record_files
from memhtml._core.lineage.ids import id_of
from memhtml._core.lineage.pairing import Pairing

_BATCH = 2000


def new_hashes(fx: GitFx, root: Path, old: str, new: str) -> dict[str, str]:
    """The old content hash to the new, for each record of ``old`` that has another hash in ``new``.

    That happens when it is edited, when its ``workspace`` facet changes, and when it gives way to a duplicate with
    other markup.
    """
    changes = changes_between(fx, root, old, new)
    gone = record_files(change._replace(new=None) for change in changes if change.old)
    before = [record for _, record in parsed(fx, root, gone)]
    texts = set(map(text_key, before))
    ids = set(map(id_of, before))
    came = (record_files(change._replace(old=None) for change in batch) for batch in batched(changes, _BATCH))
    arrivals = (record for files in came for _, record in parsed(fx, root, files)) if before else ()
    after = [record for record in arrivals if record.id in ids or text_key(record) in texts]
    return {
        was.content_hash: now.content_hash
        for was, now in Pairing(before, after).by_one_commit().pairs
        if was.content_hash != now.content_hash and (now.id == id_of(was) or text_key(was) == text_key(now))
    }
