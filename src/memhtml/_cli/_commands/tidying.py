"""The commands that list what needs a look, and keep an item as it is."""

from __future__ import annotations

from memhtml._api.operations import tidying
from memhtml._api.problems import Fx, Json
from memhtml._cli._frame import Invocation, Reply, command
from memhtml._cli._terminal import Lines, cautioned, short, text
from memhtml._core.format.times import with_local_times


@command("tidy")
async def tidy(fx: Fx, call: Invocation, request: tidying.Tidy) -> Reply:
    """List what most needs a look, and how to settle it.

    That is stale citations, conflicts, near duplicates, expired records, overdue tasks, records that were rated
    unhelpful, and old ones that were never read. It changes nothing.

    \b
    Example:
      memhtml tidy --workspace billing
    """
    answer = await tidying.tidy(fx, await call.memory(fx), request)
    return answer, _show(answer.data)


def _show(data: Json) -> Lines:
    for item in data["items"]:
        yield text(f"{item['kind']}: ", "bold") + text(with_local_times(item["reason"]))
        for record in item["records"]:
            yield text(f"  {record['claim']}", "cyan") + text(f"  {record['path']}", "dim")
        yield from (f"  if {way['when']}: {way['command']}" for way in item["calls"])
        yield ""
    counts = ", ".join(f"{count:,} {kind}" for kind, count in data["counts"].items())
    yield (
        f"Showing {len(data['items']):,} of {data['total']:,}: {counts}."
        if counts
        else "Nothing needs a look."
    )


@command("keep", waits=False)
async def keep(fx: Fx, call: Invocation, request: tidying.Keep) -> Reply:
    """Leave a record that `memhtml tidy` lists as it is.

    It stays off that list, on every clone, until something changes. For a stale citation use `memhtml confirm`, and
    for a conflict `memhtml settle --keep-both`.

    \b
    Example:
      memhtml keep projects/billing/retry-limit.html
    """
    answer = await tidying.keep(fx, await call.memory(fx), request)
    done = answer.result
    said = f"Kept {done.path} ({short(done.commit_sha)})" if done.commit_sha else "There was nothing to keep."
    return answer, cautioned([said], done.warnings)
