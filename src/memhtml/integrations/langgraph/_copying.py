"""Copies the threads of another checkpointer into ours."""

from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol

from memhtml.integrations.langgraph._checkpoints import config_of, namespace_of, thread_of
from memhtml.integrations.langgraph._worker import Worker


class Side(NamedTuple):
    """The database of one of our own savers."""

    worker: Worker
    serde: SerializerProtocol


def copy_beside_checkpoints(source: Side, target: Side, name: str) -> None:
    """Copies what no checkpoint of a thread shows: whose it is, and the memories that wait for a retried node."""
    if target.worker.submit(lambda threads: threads.get(name, "", None, None)).result():
        return  # they came before its first checkpoint, and the memories may have been queued since
    marks = source.worker.submit(lambda threads: threads.marks(name)).result()
    texts = source.worker.submit(lambda threads: threads.held(name)).result()
    held = {key: target.serde.dumps_typed(source.serde.loads_typed(text)) for key, text in texts.items()}
    if marks or held:
        target.worker.submit(lambda threads: threads.prepare(name, marks, held)).result()


def copy_checkpoints(
    source: BaseCheckpointSaver[Any],
    target: BaseCheckpointSaver[int],
    places: list[RunnableConfig],
    admitted: Callable[[str], str],
) -> int:
    """Copies those of these checkpoints that the target lacks, and counts them.

    ``admitted`` gives the id by which the target knows that a call for a thread is the application's own.
    """
    copied = 0
    # Parents come first, so that each checkpoint is stored as a difference.
    for place in sorted(places, key=lambda place: (thread_of(place), get_checkpoint_id(place))):
        thread, namespace = admitted(thread_of(place)), namespace_of(place)
        here = config_of(thread, namespace, get_checkpoint_id(place))
        if target.get_tuple(here) or not (found := source.get_tuple(place)):
            continue
        tasks: dict[str, list[tuple[str, Any]]] = {}
        for task, channel, value in found.pending_writes or ():
            tasks.setdefault(task, []).append((channel, value))
        # The writes go first, since the checkpoint marks the copy as done. A task's path keeps their order.
        for order, (task, writes) in enumerate(tasks.items()):
            target.put_writes(here, writes, task, f"{order:08}")
        checkpoint = found.checkpoint.copy()
        checkpoint["channel_versions"] = _numbered(checkpoint["channel_versions"])
        checkpoint["versions_seen"] = {
            node: _numbered(seen) for node, seen in checkpoint["versions_seen"].items()
        }
        parent = get_checkpoint_id(found.parent_config) if found.parent_config else None
        target.put(config_of(thread, namespace, parent), checkpoint, found.metadata, {})
        copied += 1
    return copied


def _numbered(versions: ChannelVersions) -> ChannelVersions:
    """Our versions are whole numbers. LangGraph's own savers write a number, a dot and a random part."""
    return {channel: int(str(version).partition(".")[0] or 0) for channel, version in versions.items()}
