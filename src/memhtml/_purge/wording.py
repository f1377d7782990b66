"""Take a purged record's names out of commit messages, without I/O."""

import re
from collections.abc import Collection, Iterable
from posixpath import basename

from memhtml._core.format.secrets import redacted
from memhtml._core.landing.commits import one_line

_GONE = "(purged)"
_OPERATION = re.compile(r"(?:memhtml\([\w-]+\): )?")
_TRAILER = re.compile(r"Memhtml-\w+: ")
_FREE_TEXT = ("Memhtml-Reason: ", "Memhtml-Path: ")
_SHORTEST_CUT = 12


class Names:
    """The titles, claims, paths, slugs and credentials of the versions that are purged."""

    def __init__(self, paths: Iterable[str], phrases: Iterable[str], credentials: Collection[str]) -> None:
        paths, phrases = set(paths), set(map(one_line, phrases))
        slugs = {basename(path).removesuffix(".html") for path in paths}
        names = {*paths, *slugs, *phrases, *map(redacted, phrases)} - {""}
        self._names = sorted(names, key=lambda name: (-len(name), name))
        self._credentials = sorted(credentials, key=lambda value: (-len(value), value))
        self._pattern = re.compile(
            rf"(?<![\w-])(?:{'|'.join(map(re.escape, self._names)) or '(?!)'})(?![\w-])"
        )

    def found_in(self, text: str) -> bool:
        return bool(self._pattern.search(text)) or any(value in text for value in self._credentials)

    def scrubbed(self, message: str, others: Iterable[str] = ()) -> str:
        """The message without the names. ``others`` are titles and paths of other records, which it may mean."""
        others = [one_line(spelling) for other in others for spelling in (other, redacted(other))]

        def replacement(name: str) -> str:
            return name if any(name in other for other in others) else _GONE

        def scrub(line: str) -> str:
            start = _TRAILER.match(line) or _OPERATION.match(line)
            if not start or (line.startswith("Memhtml-") and not line.startswith(_FREE_TEXT)):
                return line
            text = self._pattern.sub(lambda found: replacement(found[0]), line[start.end() :])
            if cut := self._cut_name(text):
                text = f"{text[: -len(cut) - 1]}{replacement(cut)}…"
            return start[0] + text

        for value in self._credentials:
            message = message.replace(value, _GONE)
        return "\n".join(map(scrub, message.split("\n")))

    def _cut_name(self, text: str) -> str | None:
        """The start of a name, with which a subject that was too long ends."""
        ends = (text[at:-1] for at in range(len(text) - _SHORTEST_CUT)) if text.endswith("…") else ()
        names = (*self._names, *self._credentials)
        return next((end for end in ends if any(name.startswith(end) for name in names)), None)


def without_reason(message: str) -> str:
    """The message of a commit that changed the record, whose reason may quote it."""
    return redacted(re.sub(r"\nMemhtml-Reason: .*", "", message))


def emptied(message: str) -> str:
    """The message of a commit that was about nothing else: its operation, and the trailers that are no free text."""
    subject, *lines = message.split("\n")
    operation = _OPERATION.match(subject)
    trailers = [line for line in lines if _TRAILER.match(line) and not line.startswith(_FREE_TEXT)]
    return "\n".join([f"{operation[0] if operation else ''}{_GONE}", "", *trailers, ""])
