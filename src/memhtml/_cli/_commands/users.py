"""The commands that list the users of a root, and forget one."""

from memhtml._api.operations import users as operations
from memhtml._api.problems import Fx, Problem
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import counted


@command("users", waits=False)
async def users(fx: Fx, call: Invocation) -> Reply:
    """List the users who have a store in this folder.

    Any other command acts on one of those stores with --user.

    \b
    Example:
      memhtml users --repo /srv/memories
      memhtml export ann --repo /srv/memories --user ann@example.com
    """
    answer = await operations.list_users(fx, call.stores(fx))
    return answer, answer.result or ["No users."]


@command("forget")
async def forget(fx: Fx, call: Invocation, request: operations.Forget) -> Reply:
    """Erase a user's store, with all its history. This cannot be undone.

    Memories that were queued for the user are never delivered. Their chat threads are in the application's database,
    which this does not reach.

    \b
    Example:
      memhtml forget --repo /srv/memories --user ann@example.com --yes
    """
    if call.user is None:
        advice = "Pass --user ID. To remove records from a store, see `memhtml archive` and `memhtml purge`."
        fx.fail(Problem("ERR_MISSING_ARGUMENT", "forget erases a user, and none is named", (advice,), 2))
    answer = await operations.forget(fx, call.stores(fx), call.user, request)
    done = answer.result
    if not done.existed:
        return answer, ["This user has no store. An id must be given exactly as `memhtml users` shows it."]
    if not done.dry_run:
        return answer, ["Erased the user's store."]
    would = f"This would erase {counted(done.records or 0, 'record')} and all their history."
    return answer, [would, "Nothing was changed. Add --yes to do it; it cannot be undone."]
