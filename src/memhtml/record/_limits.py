"""The limits on a record, checked before Lexbor sees it.

Building the tree takes quadratic time on deep nesting, many attributes or many different names, and quadratic
memory on formatting tags left open. Lexbor cannot be stopped part-way, so a scan estimates those first.
"""

from typing import Final

from memhtml.record._nesting import OpenElements
from memhtml.record._tokens import attribute_names, tokens

MAX_RECORD_BYTES: Final = 1024 * 1024
MAX_DEPTH: Final = 256
MAX_ATTRIBUTES: Final = 256
_MAX_NAMES = 10_000

TOO_DEEP: Final = f"elements are nested past the limit of {MAX_DEPTH} deep"
TOO_MANY_ATTRIBUTES: Final = f"an element has more than the limit of {MAX_ATTRIBUTES} attributes"
_TOO_MANY_COPIES = "too many formatting tags, such as <b>, are left open across paragraphs; close them"

# Below both of these the worst case takes milliseconds, and the scan is skipped.
_HARMLESS_LENGTH = 16 * 1024
_HARMLESS_TAGS = 256


def too_large(size: int) -> str:
    return f"the record is {size:,} bytes long, and the limit is {MAX_RECORD_BYTES:,} (1 MiB)"


def cost_problem(html: str) -> str | None:
    """Why building the tree of ``html`` would take too long, or ``None``.

    The estimate can run high on sloppy markup, so it allows twice each limit. The tree gets the exact checks.
    """
    if len(html) <= _HARMLESS_LENGTH and html.count("<") <= _HARMLESS_TAGS:
        return None
    elements = OpenElements()
    seen_names: set[str] = set()
    merged = position = 0
    for token in tokens(html):
        if position < token.start:
            elements.reopen_formatting()
        position = token.end
        attributes = attribute_names(token)
        seen_names.update(attributes, (token.name,))
        if token.name in ("html", "body"):
            # A repeated <html> or <body> adds its attributes to the first.
            merged += len(attributes)
        elif token.kind == "start":
            elements.start(token.name, token.attributes)
        elif token.kind == "end":
            elements.end(token.name)
        if max(len(attributes), merged) > 2 * MAX_ATTRIBUTES:
            return TOO_MANY_ATTRIBUTES
        if len(seen_names) > _MAX_NAMES:
            return f"the markup has more than the limit of {_MAX_NAMES:,} different tag and attribute names"
        if elements.depth > 2 * MAX_DEPTH:
            return TOO_DEEP
        if elements.copied > MAX_RECORD_BYTES:
            return _TOO_MANY_COPIES
    return None
