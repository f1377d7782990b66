"""The user of a LangGraph run, and who may have a thread."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from contextvars import Context
from typing import Any, Final, NamedTuple, Self, final

from langchain_core.runnables import RunnableConfig, ensure_config
from yaml import ScalarNode
from yaml.representer import Representer, SafeRepresenter

from memhtml.integrations._owners import check_owner, mark_of
from memhtml.integrations._users import UserOption, required, user_in
from memhtml.integrations.langgraph._checkpoints import config_of
from memhtml.integrations.langgraph._thread import Saved

RUNTIME: Final = "__pregel_runtime"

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

    user: str | None
    _unnamed: object

    @classmethod
    def to(cls, user: str | None, thread: str, option: UserOption) -> Self:
        admitted = cls(thread)
        # The application's function may have a default user, or raise, for a config that names nobody.
        admitted.user, admitted._unnamed = user, _outcome(option, config_of(thread, "", None))
        return admitted

    def speaks_for(self, config: RunnableConfig, option: UserOption) -> bool:
        """Whether the config that has this id says nothing else of who is calling."""
        given = config["configurable"]
        # Ours and LangGraph's have a namespace. Without one, the id was taken out and put in a new config.
        if RUNTIME in given or "checkpoint_ns" not in given:
            return False
        return _outcome(option, config) in (None, self._unnamed)

    def __str__(self) -> str:
        return self  # LangGraph passes each id through `str`


def _as_plain_text(representer: SafeRepresenter, thread: Admitted) -> ScalarNode:
    return representer.represent_str(str.__str__(thread))


# Otherwise `yaml.safe_dump` refuses a snapshot's config, and `yaml.dump` writes out who was let in.
SafeRepresenter.add_multi_representer(Admitted, _as_plain_text)
Representer.add_multi_representer(Admitted, _as_plain_text)


def _user_in(user: UserOption, config: RunnableConfig) -> str | None:
    configurable = config.get("configurable", {})
    return user_in(user, config, configurable, getattr(configurable.get(RUNTIME), "context", None))


def _outcome(user: UserOption, config: RunnableConfig) -> object:
    """What `user_of_call` gives, or the name of the exception that it raises, in a tuple."""
    try:
        return user_of_call(user, config)
    except Exception as error:  # the function is the application's own
        return (type(error).__name__,)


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

    def found_in(thread: str, values: Mapping[str, Any]) -> str | None:
        config: RunnableConfig = {"configurable": {**values, "thread_id": thread}, "metadata": dict(values)}
        with suppress(Exception):  # the function wants what the metadata lacks
            # In an empty context it cannot answer with whoever is signed in now.
            found = Context().run(user, config) if callable(user) else config["configurable"].get(user)
            return None if found is None else str(found)
        return None

    named, default = found_in(thread, metadata), found_in("", {})
    return None if named == default else named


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
