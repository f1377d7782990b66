"""Read stored checkpoints as LangGraph's own, and choose those that a listing gives or a pruning keeps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol

from memhtml.integrations.langgraph._recipients import unaddressed
from memhtml.integrations.langgraph._thread import Key, Saved, Thread, Write
from memhtml.integrations.langgraph._waiting import IDS

VALUE = "channel:"
# How the names of LangGraph's own channels begin.
_CONTROL = ("__start__", "__pregel_", "branch:", "join:")


def thread_of(config: RunnableConfig) -> str:
    """The id as a plain string, even if it is `Admitted`."""
    return str.__str__(str(config["configurable"]["thread_id"]))


def namespace_of(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""


def config_of(thread: object, namespace: str, id: str | None) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": id}}


def matching(
    serde: SerializerProtocol,
    history: Sequence[tuple[str, Saved, Sequence[Write]]],
    config: RunnableConfig | None,
    filter: dict[str, Any] | None,
    before: RunnableConfig | None,
) -> Iterator[CheckpointTuple]:
    wanted = config.get("configurable", {}) if config else {}
    bound = get_checkpoint_id(before) if before else None
    for name, saved, writes in history:
        namespace, id = saved.key
        if wanted.get("checkpoint_ns") not in (None, namespace) or (bound and id >= bound):
            continue
        if (wanted.get("checkpoint_id") or id) != id:
            continue
        metadata = load(serde, saved, "metadata") if filter else {}
        if all(metadata.get(key) == value for key, value in (filter or {}).items()):
            yield as_tuple(serde, name, saved, writes)


def load(serde: SerializerProtocol, saved: Saved, part: str) -> Any:
    return serde.loads_typed(saved.parts[part].serialised())


def as_tuple(
    serde: SerializerProtocol, thread: str, saved: Saved, writes: Sequence[Write]
) -> CheckpointTuple:
    checkpoint = load(serde, saved, "checkpoint")
    checkpoint["channel_values"] = {
        part.removeprefix(VALUE): load(serde, saved, part) for part in saved.parts if part.startswith(VALUE)
    }
    return CheckpointTuple(
        config=config_of(thread, *saved.key),
        checkpoint=checkpoint,
        metadata=load(serde, saved, "metadata"),
        parent_config=config_of(thread, saved.key[0], saved.parent) if saved.parent else None,
        pending_writes=[(write.task, write.channel, _written(serde, write)) for write in writes],
    )


def _written(serde: SerializerProtocol, write: Write) -> Any:
    if write.value[0] == IDS:
        return {id: unaddressed(serde.loads_typed(text)) for id, text in (write.texts or {}).items()}
    return serde.loads_typed(write.value)


def outside_runs(serde: SerializerProtocol, runs: set[str], thread: Thread) -> set[Key]:
    saved = thread.checkpoints.values()
    others = (
        checkpoint.key
        for checkpoint in saved
        if str(load(serde, checkpoint, "metadata").get("run_id")) not in runs
    )
    return _with_sources(serde, thread, others)


def latest(serde: SerializerProtocol, thread: Thread) -> set[Key]:
    return _with_sources(serde, thread, thread.latest.items())


def _with_sources(serde: SerializerProtocol, thread: Thread, keys: Iterable[Key]) -> set[Key]:
    """These checkpoints, with the ancestors from which a ``DeltaChannel`` of theirs may be rebuilt.

    Such a channel has a version but no value. Any other that looks so is treated alike, which only keeps more.
    """
    wanted = set(keys)
    kept = set(wanted)
    sources = {VALUE + channel for channel in thread.written_channels()}
    sources.update(*(checkpoint.parts for checkpoint in thread.checkpoints.values()))
    for key in wanted:
        saved: Saved | None = thread.checkpoints[key]
        versions = load(serde, thread.checkpoints[key], "checkpoint")["channel_versions"]
        lacking = sources & {VALUE + channel for channel in versions if not channel.startswith(_CONTROL)}
        while saved:
            kept.add(saved.key)
            lacking -= saved.parts.keys()
            saved = thread.checkpoints.get((key[0], saved.parent or "")) if lacking else None
            if saved and saved.key in wanted:
                break  # its own walk goes on from there
    return kept
