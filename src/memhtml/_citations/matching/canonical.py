"""One spelling for all the ways in which a formatter may lay out the same code."""

import hashlib
from collections.abc import Iterable, Iterator

from memhtml._citations.matching.source import Source, Span

_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
# A parenthesis after one of the first, that closes before one of the second, holds a whole expression.
_STARTS = {
    *("", "=", "(", "[", "{", ",", ":", "?", "=>"),
    *(
        "return",
        "yield",
        "if",
        "elif",
        "else",
        "while",
        "for",
        "in",
        "assert",
        "with",
        "import",
        "del",
        "throw",
    ),
}
_OPERATORS = {"and", "or", "not", "is", "if", "else", "as"}
_ENDS = {"", ";", ",", ":", "=", "{", "in", "for", *_CLOSERS}


def digest_of(source: Source, span: Span) -> str:
    """A hash that changes with the span's tokens and, where indentation has a meaning, with its nesting."""
    tokens, line_ends = [""], set[int]()
    for line in _lines(source, span):
        tokens += line
        line_ends.add(len(tokens) - 1)
    unclosed = max(tokens.count("(") - tokens.count(")"), 0)
    line_ends.add(len(tokens) - 1 + unclosed)
    tokens += [*[")"] * unclosed, ""]
    needless = set(_needless_parentheses(tokens, line_ends))
    kept = [token for at, token in enumerate(tokens) if at not in needless and token != ";"]
    spelled = _spelled(kept, bare_keys=source.is_yaml or not source.is_indented)
    return hashlib.sha256("\0".join(spelled).encode()).hexdigest()[:16]


def _lines(source: Source, span: Span) -> Iterator[list[str]]:
    """The tokens of each line, after a mark if it starts a statement at another depth than the last one."""
    depth, levels, is_continued = 0, list[int](), False
    for at in range(*span):
        tokens, indent = source.tokens[at], source.indents[at]
        is_comment = tokens[:1] == ["#"]
        if source.is_indented and indent is not None:
            if not (depth or is_continued or is_comment) and levels[-1:] != [indent]:
                levels = [*(level for level in levels if level < indent), indent]
                if at > span.start:
                    yield [f"\n{len(levels)}"]
            code = tokens[: tokens.index("#")] if "#" in tokens else tokens
            depth = max(depth + sum((token in _OPENERS) - (token in _CLOSERS) for token in code), 0)
            is_continued = source.lines[at].endswith("\\")
        yield tokens


def _needless_parentheses(tokens: list[str], line_ends: set[int]) -> Iterator[int]:
    """The places of the parentheses that change no meaning."""
    opened: list[int] = []
    lists: set[int] = set()
    for at, token in enumerate(tokens):
        if token in _OPENERS:
            opened.append(at)
        elif token == "," and opened:
            lists.add(opened[-1])
        elif token in _CLOSERS and opened and tokens[start := opened.pop()] + token == "()":
            before = "=>" if tokens[start - 2 : start] == ["=", ">"] else tokens[start - 1]
            is_lone_parameter = at - start == 2 and tokens[at + 1 : at + 3] == ["=", ">"]
            is_tuple = start in lists and before in ("(", "[", "{", ",")
            is_whole = before in _STARTS and (tokens[at + 1] in _ENDS or at in line_ends)
            # C and its heirs need these, whether or not the statement that follows starts a line.
            is_whole |= (
                before in ("if", "while", "for")
                and tokens[at + 1].isidentifier()
                and tokens[at + 1] not in _OPERATORS
            )
            if is_lone_parameter or (is_whole and not is_tuple and at - start > 1):
                yield from (start, at)
        elif token == ")" and not opened:
            yield at


def _spelled(tokens: list[str], *, bare_keys: bool) -> Iterable[str]:
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token == "," and after in ("", ">", *_CLOSERS):
            continue
        is_key = bare_keys and after == ":" and before not in ("?", "case")
        yield token.removeprefix('"') if is_key else token
