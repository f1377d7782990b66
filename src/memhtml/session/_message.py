"""Commit messages, in which a user's text stays one inert line."""

import re

from memhtml.record._text import flatten, utf16_len
from memhtml.session._violations import CommitScope

_SUBJECT_UNITS = 72


def one_line(text: str) -> str:
    """Control characters would act on the terminal of whoever runs ``git log``."""
    return flatten(re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text))


def subject(operation: str, summary: str) -> str:
    summary = one_line(summary) or "(untitled)"
    if utf16_len(summary) > _SUBJECT_UNITS:
        kept = summary.encode("utf-16-le")[: 2 * (_SUBJECT_UNITS - 1)]
        summary = kept.decode("utf-16-le", "ignore").rstrip(" ") + "…"
    return f"memhtml({operation}): {summary}"


def message(operation: str, summary: str, **trailers: str | None) -> str:
    """A subject, then a ``Memhtml-<Name>`` trailer for each value given."""
    lines = "".join(
        f"Memhtml-{name.title()}: {one_line(value)}\n" for name, value in trailers.items() if value
    )
    return f"{subject(operation, summary)}\n" + (f"\n{lines}" if lines else "")


def commit_subject(summary: str, scope: CommitScope = "session") -> str:
    """``memhtml(<scope>): <summary>`` on one line. The summary is cut to 72 UTF-16 units, and never empty."""
    return subject(scope, summary)


def commit_message(summary: str, session_id: str, scope: CommitScope = "session") -> str:
    """The subject, a blank line and a ``Memhtml-Session`` trailer."""
    return message(scope, summary, session=session_id)
