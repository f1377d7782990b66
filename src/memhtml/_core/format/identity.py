"""What makes two records the same fact besides the content hash."""

import hashlib
import re
import unicodedata

from memhtml._core.format.html.dom import digest, parse_document
from memhtml._core.format.html.markdown import OMITTED
from memhtml._core.format.model import Record
from memhtml._core.format.paths import UNTITLED
from memhtml._core.format.text import BOM

ID_GAINED = "memhtml-id-gained"
PROMOTER = "memhtml journal promote"
"""The author of a journal entry's memory, whose stated hash is always that of the text which was promoted."""
QUALIFIER = rf"<dl {OMITTED}>\s*<dt>workspace</dt>\s*<dd>([^<]*)</dd>\s*</dl>(?:\r?\n)?"
# The authors that release 1.1 gave by itself: its own front ends, and the agents that it set up.
_CLIENTS = frozenset(("cli", "web", "mcp", "claude-code", "codex-mcp-client", "gemini-cli-mcp-client"))


def text_key(record: Record) -> str:
    """A digest of the record's `text` in NFC. Records with the same key say the same thing."""
    return digest_of_text(record.text, record.key)


def digest_of_text(text: str, key: str | None) -> str:
    """The `text_key` of a text. A value under a key is exact, and says the same as no value under another key."""
    return digest(f"{key}\0{text}" if key else unicodedata.normalize("NFC", text))


def derived_id(workspace: str | None, created_at: str, content_hash: str) -> str:
    """The id that every clone gives a record which was written without one."""
    parts = "\0".join((workspace or "", created_at, content_hash))
    return hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:16]


def may_be_from_1_0(record: Record, workspace: str | None) -> bool:
    """Whether ``workspace`` is ``untitled``, and release 1.0 can have filed the record or its original there.

    1.0 gave no id, though the record may have gained one since. It had no import, and named no client as the author.
    """
    if workspace != UNTITLED:
        return False
    is_own_id = record.id and record.id != derived_id(workspace, record.created_at, record.content_hash)
    if is_own_id and not (ID_GAINED in record.html and ID_GAINED in article_data(record)):
        return False
    is_later = record.author in _CLIENTS or (
        "data-import-digest" in record.html and "import-digest" in article_data(record)
    )
    return not is_later or any(edge.rel == "supersedes" for edge in record.links)


def qualifier_of(record: Record) -> str | None:
    """The workspace that `qualified` put in the record's article, if any."""
    found = re.search(QUALIFIER, record.html) if OMITTED in record.html else None
    return parse_document(found[0]).text().strip().removeprefix("workspace").strip() if found else None


def article_data(record: Record) -> dict[str, str]:
    """The ``data-`` attributes of the record's ``<article>``, named as in `Draft.article_data`."""
    from memhtml._core.format.parser import article_attributes  # a search starts without the parser

    attributes = article_attributes(record.html.removeprefix(BOM))
    return {name[5:]: value or "" for name, value in attributes.items() if name.startswith("data-")}
