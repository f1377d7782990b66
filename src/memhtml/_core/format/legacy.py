"""The article that release 1.0 and the TypeScript tool make of prose, by which their records are recognised.

These rules are fixed: stores hold hashes that came from them.
"""

import re
from collections.abc import Iterator

from memhtml._core.format.claims.prose import lay_out
from memhtml._core.format.html.checks import LANGUAGE
from memhtml._core.format.html.dom import content_hash, digest
from memhtml._core.format.html.markdown import OMITTED, article_text
from memhtml._core.format.html.plain import plain_article
from memhtml._core.format.markup import escape_text
from memhtml._core.format.model import Draft, Record
from memhtml._core.format.text import WIDE_SPACE, flatten, is_blank, trim, with_lf


def legacy_hash(draft: Draft) -> str | None:
    """The hash that release 1.0 gave this valid draft, or ``None`` for markup, whose hash has not changed.

    That hash ignores indentation, so confirm a record that has it with `is_legacy_copy`.
    """
    if not is_blank(draft.article_html or ""):
        return None
    article = legacy_article(draft.body, draft.claim)
    if plain := plain_article(f"<article>\n{article}\n</article>\n</body>\n</html>\n", 0):
        return digest(plain.text().canonical())
    return content_hash(f"<article>{article}</article>")


def keeps_legacy_hash(record: Record, draft: Draft) -> bool:
    """Whether the record of this draft surely has its `legacy_hash`: it is paragraphs of ASCII, with no code."""
    is_prose = not any(sign in record.html for sign in ("<pre", OMITTED, "```"))
    return is_prose and bool(re.fullmatch("[ -~\n]*+", draft.body + (draft.claim or "")))


def is_legacy_copy(record: Record, draft: Draft) -> bool:
    """Whether ``record``, found by `legacy_hash`, is what 1.0 made of this draft and not of another indentation."""
    written = article_text(f"<article>\n{legacy_article(draft.body, draft.claim)}\n</article>")
    if written != record.text:
        return False
    # 1.0 dropped the indentation of a paragraph's first line. With none left, the record may be the flush text.
    typed = lay_out(draft.title, draft.body, draft.claim).text
    return _is_indented(written) or not _is_indented(typed)


def _is_indented(text: str) -> bool:
    return bool(re.search(r"\n[ \t]++\S", text))


def legacy_article(body: str, claim: str | None = None) -> str:
    """Turn prose into paragraphs and code blocks. The first sentence is the claim unless one is given."""
    body = trim(with_lf(body))
    claim = trim(with_lf(claim or ""))
    if not claim:
        end = _first_sentence_end(body)
        claim, body = body[:end], body[end:]
    lead = f"<mark>{escape_text(claim)}</mark>"
    blocks = []
    for index, part in enumerate(_parts(body)):
        if code := _code_block(part):
            blocks.append(code)
        elif index:
            blocks.append(f"<p>{escape_text(part)}</p>")
        else:
            lead += " " + escape_text(part)
    return "\n".join((f"<p>{lead}</p>", *blocks))


def _first_sentence_end(text: str) -> int:
    for stop in re.finditer("[.!?]", text):
        if text[stop.end() : stop.end() + 1] in WIDE_SPACE:
            return stop.end()
    return len(text)


def _parts(text: str) -> Iterator[str]:
    """Split the text at blank lines, except those inside a code fence, and trim each part."""
    lines: list[str] = []
    fence = 0
    for line in text.split("\n"):
        if fence:
            fence = 0 if _closes(line, fence) else fence
        elif is_blank(line):
            if lines:
                yield trim("\n".join(lines))
            lines = []
            continue
        else:
            fence = _opens(line)
        lines.append(line)
    if lines:
        yield trim("\n".join(lines))


def _opens(line: str) -> int:
    """The number of backticks with which ``line`` opens a fence, or 0."""
    line = trim(line)
    info = line.lstrip("`")
    return len(line) - len(info) if line.startswith("```") and "`" not in info else 0


def _closes(line: str, fence: int) -> bool:
    line = trim(line)
    return len(line) >= fence and not line.strip("`")


def _code_block(part: str) -> str | None:
    first, _, rest = part.partition("\n")
    code, _, last = rest.rpartition("\n")
    fence = _opens(first)
    if not fence or not _closes(last, fence):
        return None
    word = flatten(first[fence:]).partition(" ")[0].lower()
    language = f' data-lang="{word}"' if re.fullmatch(LANGUAGE, word) else ""
    return f"<figure><pre><code{language}>{escape_text(code)}</code></pre></figure>"
