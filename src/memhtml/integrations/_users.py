"""Whose run this is. The application says so, and a model never does."""

from collections.abc import Callable, Mapping
from typing import Any, Final, TypeAlias

from memhtml._core.os.arguments import user_id_of

UserOption: TypeAlias = str | Callable[[Any], str | None]
"""The name under which a run has its user's id, or a function that finds it."""

USUAL_NAME: Final = "user_id"


def checked_option(user: UserOption | None) -> UserOption:
    if user is None:
        return USUAL_NAME
    if not (callable(user) or (isinstance(user, str) and user)):
        raise TypeError(
            f"user must be a name such as {USUAL_NAME!r}, or a function, not {type(user).__name__}"
        )
    return user


def user_in(user: UserOption, run: object, *holders: object) -> str | None:
    """The id that a function finds in ``run``, or that the ``holders`` have as a key or an attribute.

    Raises ``TypeError`` for what is no id, and if two holders differ.
    """
    if callable(user):
        found = [user(run)]
    else:
        found = [
            holder.get(user) if isinstance(holder, Mapping) else getattr(holder, user, None)
            for holder in holders
        ]
    ids = {user_id_of("the id of the run's user", given) for given in found if given is not None}
    if len(ids) > 1:
        raise TypeError(f"the run's configuration and its context name different users as {user!r}")
    return next(iter(ids), None)


def required(found: str | None, user: UserOption, where: str) -> str:
    """Raises ``TypeError`` if no user was found. ``where`` says where a run has a value by name."""
    if found is None:
        cause = "the function given as `user` found none" if callable(user) else f"give it {user!r} {where}"
        raise TypeError(f"this run has no user: {cause}")
    return found
