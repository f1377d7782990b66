"""A text file as tokens and indentation, which is all that is known of its language."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from memhtml._values import cached_property

# A quote after a letter is an apostrophe, unless that letter is a prefix such as the f of f"...".
_TOKEN = re.compile(
    r"""\"{3}|'{3}|"(?:[^"\\]|\\.){0,400}+"|(?<!\w{3})(?<![^\WbBfFrRuU])'(?:[^'\\]|\\.){0,400}+'|\w+|[^\s\\]|\\(?!$)"""
)
_PROSE = re.compile(r"\w+|\S")
_WORD = re.compile(r"\w+")
# What a formatter adds and removes.
_LAYOUT = frozenset("(),;")
_KEY = re.compile(r"\W*+[^=:({<]*+(?:\([^()]*\) \w+ ?(?=\())?")
_CLOSES = re.compile(r"[)\]}>]|</|(?:end|fi|done|esac)\b")
_TYPE_THEN_NAME = re.compile(r"\w[\w *&]*+\n[\w:~]++ ?\([^;\n]*[,{)]$")
_PREAMBLE = ("@", "#", "//", "/*", "*")
_INDENTED = (".py", ".pyi", ".pyx", ".yaml", ".yml", ".coffee", ".nim", ".sass", ".pug", ".haml", ".gd")
_LONG_STRINGS = (
    ".py",
    ".pyi",
    ".pyx",
    ".toml",
    ".java",
    ".kt",
    ".scala",
    ".swift",
    ".ex",
    ".exs",
    ".jl",
    ".dart",
)
_DEEPEST = 8


class Span(NamedTuple):
    """The lines from ``start`` up to ``stop``, which count from 0."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def short_hash(text: str) -> int:
    """Twenty bits: enough to tell the parts of one file apart, and too few to give a line away."""
    return zlib.crc32(text.encode()) >> 12


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


def lines_of(text: str) -> list[str]:
    """The lines as an editor counts them, without their ends."""
    lines = re.split("\r\n?|\n", text) if "\r" in text else text.split("\n")
    return lines if lines[-1] else lines[:-1]


def _tokens(line: str, quote: str) -> tuple[list[str], str]:
    """The tokens of a line, and the triple quote that is open after it. ``quote`` is the one that was open before."""
    if not quote and "'" not in line and '"' not in line:
        return _TOKEN.findall(line), ""
    tokens, at = list[str](), 0
    while at < len(line):
        if quote:
            text, closing, _ = line[at:].partition(quote)
            tokens += _PROSE.findall(text.replace('"', "'")) + (["'''"] if closing else [])
            at, quote = at + len(text + closing), "" if closing else quote
        elif found := _TOKEN.search(line, at):
            at, quote = found.end(), found[0] if found[0] in ("'''", '"""') else ""
            tokens.append("'''" if quote else _requoted(found[0]))
        else:
            break
    return tokens, quote


def _requoted(token: str) -> str:
    """A string starts with a double quote and has no other, however it was quoted."""
    if token[0] not in "'\"":
        return token
    return "'" if len(token) == 1 else '"' + re.sub(r"""\\?['"]""", "'", token[1:-1])


class Source:
    """The text of the file at ``path``. Each view of it is worked out when it is first used."""

    def __init__(self, path: str, text: str) -> None:
        self.lines = lines_of(text)
        self.is_indented = path.lower().endswith(_INDENTED)
        self._has_long_strings = path.lower().endswith(_LONG_STRINGS)
        self.is_yaml = path.lower().endswith((".yaml", ".yml"))

    @cached_property
    def _scanned(self) -> list[tuple[list[str], bool]]:
        """The tokens of each line, and whether it starts inside a long string."""
        scanned, quote = [], ""
        for line in self.lines:
            tokens, after = _tokens(line.rstrip(), quote)
            scanned.append((tokens, bool(quote)))
            quote = after if self._has_long_strings else ""
        return scanned

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [tokens for tokens, _ in self._scanned]

    @cached_property
    def gists(self) -> list[str]:
        """Each line without anything that a formatter may change. However they are wrapped, the gists join alike."""
        return [
            "".join([token.removeprefix('"') + " " for token in tokens if token not in _LAYOUT])
            for tokens in self.tokens
        ]

    @cached_property
    def gist(self) -> str:
        return "".join(self.gists)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each line starts in `gist`, and then where the last one ends."""
        return list(accumulate(map(len, self.gists), initial=0))

    @cached_property
    def stops(self) -> dict[int, int]:
        """For each place in `gist` at which a line ends, the number of the next line."""
        return {self.offsets[at + 1]: at + 1 for at, gist in enumerate(self.gists) if gist}

    @cached_property
    def indents(self) -> list[int | None]:
        """The column at which each line starts, or ``None`` for one that is blank or inside a long string."""
        columns: list[int | None] = []
        for line, (tokens, is_quoted) in zip(self.lines, self._scanned, strict=True):
            margin = line[: len(line) - len(line.lstrip(" \t-" if self.is_yaml else None))]
            columns.append(len(margin.expandtabs(8)) if tokens and not is_quoted else None)
        return columns

    @cached_property
    def keys(self) -> list[int]:
        """A hash of the start of each line, which names what it defines or sets."""
        return [short_hash(" ".join(_WORD.findall(_start_of(line)))) for line in self.lines]

    @cached_property
    def pairs(self) -> dict[int, list[int]]:
        """For the hash of each pair of neighbouring tokens in a line, the lines that have it."""
        found = defaultdict(list)
        for at, gist in enumerate(self.gists):
            for pair in pairwise(gist.split()):
                found[short_hash(" ".join(pair))].append(at)
        return found

    def core(self, span: Span) -> Span:
        """The span without the lines at its ends that have no gist. It may be empty."""
        filled = [at for at in range(*span) if self.gists[at]]
        return Span(filled[0], filled[-1] + 1) if filled else Span(span.start, span.start)

    def head(self, span: Span) -> int:
        """The span's first line that is no comment or decorator."""
        return next((at for at in range(*span) if self._is_statement(at, span.start)), span.start)

    def _is_statement(self, at: int, level_with: int) -> bool:
        text, indent = self.lines[at].lstrip(), self.indents[at]
        is_level = indent is not None and indent <= (self.indents[level_with] or 0)
        return (
            is_level
            and not text.startswith(_PREAMBLE)
            and not (_CLOSES.match(text) or self._is_return_type(at))
        )

    def with_decorators(self, head: int) -> int:
        """The first line of the decorators above ``head``, or else ``head``."""
        start = head
        for at in range(head - 1, max(head - 60, -1), -1):
            if not self.tokens[at] or self._is_statement(at, head):
                break
            is_decorator = self.lines[at].lstrip().startswith(("@", "#[")) or self._is_return_type(at)
            if is_decorator and self.indents[at] == self.indents[head]:
                start = at
        return start

    def block_stop(self, head: int) -> int:
        """Where the lines end that are indented under ``head``, with the one that closes them."""
        level, stop, is_in_braces = self.indents[head] or 0, head + 1, self._opens_braces(head)
        for at in range(head + 1, len(self.lines)):
            indent, text = self.indents[at], self.lines[at].strip()
            if indent is None or indent > level:
                stop = at + 1 if text else stop
            elif indent == level and (_CLOSES.match(text) or text in ("{", "where")):
                stop, is_in_braces = at + 1, self._opens_braces(at)
                if text.startswith("}") and not text.endswith(("{", "(", "[")):
                    break
            # A label, a line for the preprocessor or a comment may stand further left than the block that it is in.
            elif text.startswith("}") or not (
                is_in_braces or (indent < level and text.startswith(("#", "//")))
            ):
                break
            # The brace may follow parameters that take several lines.
            is_in_braces |= self.tokens[at][-2:] == [")", "{"] and not self.is_indented
        return stop

    def _opens_braces(self, at: int) -> bool:
        return self.tokens[at][-1:] == ["{"] and not self.is_indented

    def _is_return_type(self, at: int) -> bool:
        """Whether the line has only the type of a C function, whose name starts the next."""
        text = "\n".join(line[:200].strip() for line in self.lines[at : at + 2])
        return (
            not self.is_indented
            and bool(_TYPE_THEN_NAME.match(text))
            and self.indents[at] == self.indents[at + 1]
        )

    def surroundings(self, span: Span) -> tuple[int, int, int]:
        """Hashes of the blocks that hold the span, and of the statements before and after it."""
        start = self.head(span)
        before = next((at for at in range(span.start - 1, -1, -1) if self._is_named(at, start)), None)
        after = next((at for at in range(span.stop, len(self.lines)) if self._is_named(at, start)), None)
        parents = short_hash(str([self.keys[at] for at in self._parents(start)]))
        return parents, 0 if before is None else self.keys[before], 0 if after is None else self.keys[after]

    def _is_named(self, at: int, level_with: int) -> bool:
        return self._is_statement(at, level_with) and bool(_WORD.search(self.gists[at]))

    @cached_property
    def _holders(self) -> list[int | None]:
        """For each line, the line that opens its block, or its section of an INI or TOML file."""
        holders: list[int | None] = []
        opened: list[tuple[int, int]] = []
        for at, indent in enumerate(self.indents):
            level = -1 if indent == 0 and re.fullmatch(r"\[.*\]\s*", self.lines[at]) else indent
            opens = level is not None and self._is_named(at, at)
            while opens and level is not None and opened and opened[-1][0] >= level:
                opened.pop()
            holders.append(opened[-1][1] if opened else None)
            if opens and level is not None:
                opened.append((level, at))
        return holders

    def _parents(self, at: int) -> Iterator[int]:
        holder = self._holders[at]
        for _ in range(_DEEPEST):
            if holder is not None:
                yield holder
                holder = self._holders[holder]

    def words(self, span: Span) -> set[str]:
        return set(chain.from_iterable(map(_WORD.findall, self.lines[span.start : span.stop])))


def _start_of(line: str) -> str:
    found = _KEY.match(line[:300])
    return found[0] if found else ""
