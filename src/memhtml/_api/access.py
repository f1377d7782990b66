"""Results as the command line and the MCP server give them, where `plain` alone does not."""

from memhtml._api.encoding import plain
from memhtml.access import Imported


def imported(done: Imported) -> dict[str, object]:
    # An import creates the database, so one that succeeds always has it.
    return {**plain(done), "hasState": True}
