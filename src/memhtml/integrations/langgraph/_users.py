"""The user of a LangGraph run, and who may have a thread."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, Final, NamedTuple, Self, final

from langchain_core.runnables import RunnableConfig, ensure_config

from memhtml.integrations._owners import Marks, check_owner, mark_of
from memhtml.integrations._users import UserOption, required, user_in
from memhtml.integrations.langgraph._thread import Saved

RUNTIME: Final = "__pregel_runtime"
MARKS: Final = Marks("langgraph.user")

_ADVICE: Final = (
    "Name the thread's own user in each config, also for `get_state` and `update_state`. For a group chat, open the"
    " saver with `shared_threads=True`"
)


@final
class Admitted(str):
    """A thread's id in a config that the saver gave to ``user``, or to the application if that is ``None``.

    LangGraph calls the saver again with such configs, and keeps only the id when it asks for a subgraph's state. So
    the id has to say who was let in. One that has been sent anywhere as text comes back as a plain string.
    """

    user: str | None = None

    @classmethod
    def to(cls, user: str | None, thread: str) -> Self:
        admitted = cls(thread)
        admitted.user = user
        return admitted

    def __str__(self) -> str:
        return self  # LangGraph passes each id through `str`


def _user_in(user: UserOption, config: RunnableConfig) -> str | None:
    configurable = config.get("configurable", {})
    return user_in(user, config, configurable, getattr(configurable.get(RUNTIME), "context", None))


def user_of_this_run(user: UserOption) -> str:
    """The user of the running node or tool. Raises ``TypeError`` if there is none."""
    return required(
        _user_in(user, ensure_config()), user, "in its config's `configurable`, or in its context"
    )


def user_of_call(user: UserOption, config: RunnableConfig) -> str | None:
    """The user that the config names, if any."""
    with suppress(LookupError):
        return _user_in(user, config)
    return None


def user_in_metadata(user: UserOption, thread: str, metadata: Mapping[str, Any]) -> str | None:
    """The user that a checkpoint names. LangGraph copies each plain value of a run's config to its metadata."""
    config: RunnableConfig = {"configurable": {**metadata, "thread_id": thread}, "metadata": dict(metadata)}
    with suppress(LookupError, AttributeError, TypeError):  # the function wants what the metadata lacks
        found = user(config) if callable(user) else config["configurable"].get(user)
        return None if found is None else str(found)
    return None


class Caller(NamedTuple):
    """Who asks for a thread: a user, or a call that names none. ``user_of`` gives the user that a checkpoint names."""

    user: str | None
    is_run: bool
    may_share: bool
    user_of: Callable[[str, Saved], str | None]

    def marks_in(self, thread: str, checkpoints: Iterable[Saved]) -> set[str]:
        """The marks that a thread lacks because it ran before the saver had users, or under another saver."""
        return {mark_of(user) for saved in checkpoints if (user := self.user_of(thread, saved))}

    def is_among(self, marks: Collection[str]) -> bool:
        return self.user is not None and mark_of(self.user) in marks

    def check(self, thread: str, marks: Collection[str]) -> None:
        """Raises ``PermissionError`` if the thread that has these marks is someone else's."""
        if not self.may_share:
            check_owner(self.user, marks, f"the thread {thread!r}", _ADVICE)
