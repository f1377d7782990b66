"""Why an operation did not do its job, in the terms that every front end shows."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, TypeAlias

from memhtml.effect import Raise
from memhtml.failures import InvalidQuery, TaggedFailure

Json: TypeAlias = dict[str, Any]


class Problem(NamedTuple):
    """A failure's code, message and advice. ``status`` is a command's exit status: 2 for a malformed request."""

    code: str
    error: str
    suggestions: tuple[str, ...] = ()
    status: int = 1

    @classmethod
    def of(cls, failure: TaggedFailure | Problem) -> Problem:
        if isinstance(failure, Problem):
            return failure
        return cls(
            failure.code, str(failure), failure.suggestions, 2 if isinstance(failure, InvalidQuery) else 1
        )


Fx: TypeAlias = Raise[TaggedFailure | Problem]


def refuse(fx: Fx, complaint: str, code: str = "ERR_INVALID_FLAG") -> NoReturn:
    """Fail because the request is malformed."""
    fx.fail(Problem(code, complaint, ("Correct what is named and try again.",), 2))
