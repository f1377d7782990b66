"""Read the blocks of a text as Markdown only where the markup is unmistakable.

Most records are plain text. So a list keeps the markers that were typed, a quotation keeps its ``>``, and lines that
are no other block keep their breaks and indentation.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, heading, lheading, list_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

# markdown-it drops whatever lies more than 20 levels deep, and each list takes two.
_DEEPEST = 12
_FULL_LINE = 55
# How an indented line, an item, a prompt, a setting or a line of a log starts.
_OWN_LINE = re.compile(r"\s|[^\w\s]+\s|\w{1,3}[.)]\s|[\w.-]+ ?=|\[?\d+[-:/]\d")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})[ \t]*")


def keep_characters(parser: MarkdownIt) -> None:
    """Change the parser's rules for blocks."""
    parser.disable(["blockquote", "reference"])
    parser.block.ruler.at("list", _list, {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.at("heading", _heading, {"alt": ["paragraph", "blockquote"]})
    parser.block.ruler.at("lheading", _underlined_heading)
    parser.block.ruler.before("paragraph", "outdent", _outdent, {"alt": ["paragraph"]})
    parser.core.ruler.after("block", "as_typed", _as_typed)


def _list(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Items right under a line of text, or indented ones, may be part of a configuration file."""
    is_text = not state.level and (state.sCount[line] or (silent and state.parentType == "paragraph"))
    return not is_text and state.level <= _DEEPEST and list_block(state, line, end, silent)


def _heading(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """An indented ``#`` starts a comment, and one after a list's marker may mean a number."""
    return not state.level and not state.sCount[line] and heading(state, line, end, silent)


def _underlined_heading(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    is_underlined = line + 1 < end and _UNDERLINE.fullmatch(
        state.src, state.bMarks[line + 1], state.eMarks[line + 1]
    )
    return bool(is_underlined) and not state.level and lheading(state, line, end, silent)


def _outdent(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A line that is not indented under a list's item ends that item."""
    return silent and state.sCount[line] < state.blkIndent


def _as_typed(state: StateCore) -> None:
    """Put back what the parser took from a block and was not surely markup."""
    if state.inlineMode:
        return
    lines, kept = state.src.split("\n"), list[Token]()
    tokens = iter(state.tokens)
    for token in tokens:
        source = lines[slice(*token.map)] if token.map and token.type != "list_item_open" else []
        if token.type == "table_open" and _has_spare_cells(source):
            next(later for later in tokens if later.type == "table_close")
            token = _verbatim(source, token)
        elif token.type == "code_block" and not token.level:
            token = _verbatim(source, token)
        elif token.type == "fence" and len(source) < len(token.content.removesuffix("\n").split("\n")) + 2:
            opening = token.markup + token.info  # it is empty, or never closed
            closing = source[1:] if not token.content else []
            token = _verbatim([opening, *closing, token.content.removesuffix("\n")], token)
        elif token.type == "inline" and kept[-1].type in ("th_open", "td_open"):
            token.content = token.content.replace("|", "\\|")
        elif token.type == "inline" and kept[-1].type == "paragraph_open":
            token.content = _unwrapped("\n".join(source).rstrip() if token.level == 1 else token.content)
        kept.append(token)
    state.tokens = kept


def _unwrapped(paragraph: str) -> str:
    """Prose whose lines an editor wrapped is wrapped anew, since it would be ragged at any other width."""
    lines = paragraph.split("\n")
    is_prose = all(len(line) >= _FULL_LINE and line.count(" ") >= 3 for line in lines[:-1])
    is_one_block = not any(map(_OWN_LINE.match, lines)) and paragraph.endswith(tuple(".:!?"))
    is_run_on = not all(line.endswith(tuple(".:;!?")) for line in lines[:-1])
    return " ".join(lines) if is_prose and is_one_block and is_run_on else paragraph


def _has_spare_cells(rows: list[str]) -> bool:
    """Whether a row has more cells than the table has columns. The parser would drop them."""
    cells = [re.split(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|")) for row in rows]
    columns = len([cell for cell in cells[1] if cell.strip()])
    return any("".join(row[columns:]).strip() for row in cells[2:]) or "|" not in "".join(rows[:2])


def _verbatim(lines: list[str], block: Token) -> Token:
    return Token("code_block", "code", 0, content="\n".join(lines) + "\n", level=block.level, block=True)
