"""Results as the command line and the MCP server give them."""

from memhtml.access._bumps import Reinforced
from memhtml.access._transfer import Exported, Imported


def reinforced_json(done: Reinforced) -> dict[str, object]:
    return {"bumped": list(done.bumped), "cooledDown": list(done.cooled_down), "signal": done.signal}


def exported_json(done: Exported) -> dict[str, object]:
    sidecar = {"path": done.path, "rows": done.rows, "bytes": done.bytes}
    return sidecar | {"written": done.written, "commitSha": done.commit_sha}


def imported_json(done: Imported) -> dict[str, object]:
    counts = {"rows": done.rows, "restored": done.restored, "skipped": done.skipped}
    # An import creates the database, so one that succeeds always has it.
    return {"path": done.path, **counts, "hasState": True}
