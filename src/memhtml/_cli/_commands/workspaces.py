"""The commands that list workspaces and rename one."""

from memhtml._api.operations import workspace_upkeep as operations
from memhtml._api.problems import Fx
from memhtml._cli._frame import Invocation, Reply, command, group
from memhtml._cli._terminal import cautioned, counted, short, table

workspace = group(
    "workspace",
    """List the workspaces, which keep projects apart, or rename one.

    \b
    Example:
      memhtml workspace list
    """,
)


@command("list", workspace, waits=False)
async def list_workspaces(fx: Fx, call: Invocation) -> Reply:
    """Show each workspace, its size and its projects.

    A star marks that of the current project.

    \b
    Example:
      memhtml workspace list
    """
    answer = await operations.list_workspaces(fx, call.store(fx))
    rows = [
        (
            "*" if found["current"] else "",
            found["name"],
            found["active"],
            found["archived"],
            ", ".join(found["projects"]),
        )
        for found in answer.data["workspaces"]
    ]
    return answer, [
        table(("", "Workspace", "Active", "Archived", "Projects"), rows) if rows else "No workspaces."
    ]


@command("rename", workspace)
async def rename(fx: Fx, call: Invocation, request: operations.Rename) -> Reply:
    """Move all of a workspace's records to another name, in one commit.

    Their ids stay, and edges and projects follow them. Either name may be auto, the current project's.

    \b
    Example:
      memhtml workspace rename shop acme/shop --merge
    """
    answer = await operations.rename(fx, call.store(fx), request)
    done = answer.result
    if not done.commit_sha:
        return answer, [f"{done.old} has that name already."]
    lines = [
        f"Moved {counted(done.moved, 'record')} from {done.old} to {done.new} ({short(done.commit_sha)})"
    ]
    if done.folded:
        lines.append(f"  Archived {counted(done.folded, 'duplicate')}")
    return answer, cautioned(lines, done.warnings)
