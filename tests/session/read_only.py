"""Try each kind of operation on the store given, and print what came of each."""

import json
import sys
from datetime import timedelta
from pathlib import Path

from memhtml.effect import run
from memhtml.head import load_head
from memhtml.session import append_ops, land_session, prune_sessions, start_session
from tests.session.kit import PUT, commit, stored
from tests.support import failed, ok


async def main(root):
    session, head = await stored(root), ok(await load_head(root))
    writes = [
        await start_session(root, "new", head),
        await append_ops(session, [PUT]),
        await commit(session),
        await land_session(root, "s", "m"),
        await prune_sessions(root, timedelta(0)),
    ]
    print(json.dumps({"size": head.size, "failures": [str(failed(result)) for result in writes]}))


if __name__ == "__main__":
    run(main(Path(sys.argv[1])))
