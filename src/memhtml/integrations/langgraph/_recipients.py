"""Whom a queued memory is for. Only the saver knows that, and the graph's state never has it.

The state is shown to other users, through a node's cache or a shared thread, and a run's input can put anything in it.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Final, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol

from memhtml._core.os.clock import ordered_now
from memhtml.durable import Tx
from memhtml.integrations.langgraph import _waiting
from memhtml.integrations.langgraph._thread import Thread

_FOR: Final = "for"


def for_user(user: str | None) -> dict[str, Any]:
    """The fields that make a memory this user's. They have the time, since the user may be forgotten while it waits."""
    # A serialiser cannot hold every string.
    return {_FOR: [user.encode(errors="surrogatepass").hex(), ordered_now().isoformat()]} if user else {}


def recipient_of(fields: Mapping[str, Any]) -> tuple[str, datetime] | tuple[None, None]:
    """What `for_user` put in these fields."""
    if not (recipient := fields.get(_FOR)):
        return None, None
    return bytes.fromhex(recipient[0]).decode(errors="surrogatepass"), datetime.fromisoformat(recipient[1])


def unaddressed(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in dict(fields).items() if name != _FOR}


class Recipients(NamedTuple):
    """Addresses the memories that reach the saver in a call by ``user``.

    ``promised`` has, by their ids, those that `remember` has made in this process, with their recipients.
    ``needs_user`` is false if the saver has no users, or the call is the application's own.
    """

    promised: Mapping[str, Any]
    user: str | None
    needs_user: bool
    serde: SerializerProtocol

    def address(self, tx: Tx, thread: Thread, memories: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the memories that are not queued yet, each with its recipient.

        One that was promised, or that waits in the thread for its user, keeps that user and its text. Any other has
        come from a node's cache or the run's input, and is the caller's.
        """
        fresh = [id for id in memories if id not in thread.memories]
        known = dict(self.promised)
        if unknown := set(fresh) - known.keys():
            for key, text in _waiting.all_held(tx, thread.conversation).items():
                if (id := _waiting.id_in(key)) in unknown and _FOR in (held := self.serde.loads_typed(text)):
                    known[id] = held
        return {id: known.get(id) or unaddressed(memories[id]) | for_user(self.user) for id in fresh}

    def default_user(self) -> str | None:
        """The user of a memory that has none when it is queued. Raises ``TypeError`` if the caller lacks one too."""
        if self.needs_user and not self.user:
            raise TypeError("this run has no user, so it cannot queue the memories in its state")
        return self.user

    def hold(self, tx: Tx, thread: Thread, memories: Mapping[str, Any]) -> None:
        """Keeps the memories in a task's writes until its step is stored."""
        addressed = self.address(tx, thread, memories)
        texts = {id: self.serde.dumps_typed(fields) for id, fields in addressed.items()}
        _waiting.hold(tx, thread.conversation, texts)
