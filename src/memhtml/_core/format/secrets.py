"""Recognise credentials in text, by the shapes that their issuers give them."""

import re
from collections.abc import Iterator, Mapping
from typing import Final, TypeAlias

Texts: TypeAlias = Mapping[str, object]
"""Each place, worded as in "the title", with its text or a tuple of texts. Any other value is ignored."""

# A line break as it is typed, escaped or marked up, with what a quotation, a comment or a string puts around it.
_GAP = r"""(?:[\s>#*"',]|\\++[nr"]|</?\w+/?>|&(?:gt|quot);)*+"""
_PEM = (
    r"-----BEGIN[ A-Z0-9]{0,40} PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_GAP}[\w-]{{1,40}}: [^\n]{{0,200}}\n){{0,8}}{_GAP}"
    rf"(?P<value>[A-Za-z0-9+/]{{40}}(?:{_GAP}[A-Za-z0-9+/=]){{24,}}+)"
)
_SAMPLE_CLAIMS = "eyJzdWIiOiIxMjM0NTY3ODkwI"  # {"sub":"1234567890"
# Each kind with its prefixes and what follows them. Issuers lengthen their tokens, so most lengths are minimums.
_SHAPES: Final = (
    ("an AWS key id", ("AKIA", "ASIA", "ABIA", "ACCA"), r"(?P<value>[A-Z2-7]{16})(?![A-Za-z0-9])"),
    ("a GitHub token", ("ghp_", "gho_", "ghu_", "ghr_"), r"(?P<value>\w{36,})"),
    ("a GitHub token", ("ghs_",), r"(?P<value>[\w.-]{36,})"),
    ("a GitHub token", ("github_pat_",), r"(?P<value>[A-Za-z0-9]{22,}_[A-Za-z0-9]{59,})"),
    ("a GitLab token", ("glpat-", "gldt-", "glrt-"), r"(?P<value>[\w-]{20,})"),
    ("a Slack token", ("xoxb-", "xoxp-"), r"(?:\d{10,13}-){2,3}+(?P<value>[A-Za-z0-9]+)"),
    ("a Stripe key", ("sk_live_", "rk_live_"), r"(?P<value>[A-Za-z0-9]{20,})"),
    ("an OpenAI key", ("sk-",), r"(?:proj-|svcacct-|admin-)?(?P<value>[\w-]{20,200}T3BlbkFJ[\w-]{20,})"),
    ("an Anthropic key", ("sk-ant-api03-", "sk-ant-admin01-"), r"(?P<value>[\w-]{93,300})AA"),
    ("a Google key", ("AIza",), r"(?P<value>[\w-]{35,})"),
    ("a Hugging Face token", ("hf_",), r"(?P<value>[A-Za-z0-9]{34,})"),
    ("an npm token", ("npm_",), r"(?P<value>[A-Za-z0-9]{36,})"),
    ("a PyPI token", ("pypi-",), r"(?P<value>[\w-]{85,})"),
    ("a memhtml token", ("memhtml_",), r"(?P<value>[0-9a-f]{64}(?:_[0-9a-z]+)?)"),
    ("a SendGrid key", ("SG.",), r"(?P<value>[\w-]{20,24}\.[\w-]{39,})"),
    (
        "a JSON web token",
        ("eyJ",),
        rf"(?<![_-]eyJ)[\w-]{{9,}}+\.(?!{_SAMPLE_CLAIMS})(?P<value>eyJ[\w-]{{9,}}+\.[\w-]{{12,}})",
    ),
)
# A token starts a word, or follows an escape such as \n, %3D or a terminal's colour.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
# Digits that end in punctuation are a port, and an @ further on belongs to something else.
_URL = r"""://(?<=[A-Za-z0-9]://)(?!git@)[^\s:/"\[]*+:(?!\d+[?#,;'<>)\]])(?P<value>[^\s/@"]++)@[\w\[$<{%&]"""
_PLACEHOLDER = (
    r"(?is)\$\w+|\$?\{.*\}|\$\(.*\)|%\w+%|%(\(\w+\))?s|<.*>|&lt;.*&gt;"
    r"|password|pass|secret|changeme|your.*|\[?redacted\]?|.*(example|abcdefghij).*"
)

# Text is searched for prefixes only within its long runs of a token's characters, which are marked by a 1.
_IN_TOKENS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+/"
_TOKEN_BYTES = bytes(byte in _IN_TOKENS for byte in range(256))
_SHORTEST_TOKEN = b"\1" * 20
_RUN = re.compile(_SHORTEST_TOKEN + b"+")


def _secrets_in(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """The kind and the match of each credential in the text. Samples and placeholders are none."""
    for kind, pattern in _patterns_for(text):
        for found in re.finditer(pattern, text, re.ASCII):
            if not _is_placeholder(found["value"]):
                yield kind, found


def _patterns_for(text: str) -> list[tuple[str, str]]:
    """The patterns that could match. Nearly all prose has none, which keeps the check cheap."""
    patterns = [("a password in a URL", _URL)] if "@" in text and re.search(_URL, text, re.ASCII) else []
    data = text.encode(errors="replace")
    if _SHORTEST_TOKEN in (marks := data.translate(_TOKEN_BYTES)):
        runs = b" ".join([data[run.start() : run.end()] for run in _RUN.finditer(marks)]).decode()
        patterns += [
            (kind, _START + re.escape(prefix) + rest)
            for kind, prefixes, rest in _SHAPES
            for prefix in prefixes
            if prefix in runs
        ]
        if "-----BEGIN" in text:
            patterns.append(("a private key", _PEM))
    return patterns


def _is_placeholder(value: str) -> bool:
    characters = set(re.sub(r"T3BlbkFJ|[\s_.-]", "", value))
    return len(characters) <= 1 or bool(re.fullmatch(_PLACEHOLDER, value))


def findings(texts: Texts) -> tuple[str, ...]:
    """A sentence for each kind of credential in each place. It holds no part of the credential."""
    joined = {place: _as_text(value) for place, value in texts.items() if value}
    if not _patterns_for("\0 ".join(joined.values())):
        return ()
    found = (f"{place} seems to hold {kind}" for place in joined for kind, _ in _secrets_in(joined[place]))
    return tuple(dict.fromkeys(found))


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "\0 ".join(map(_as_text, value)) if isinstance(value, tuple | list) else ""


def may_hold_credential(text: str) -> bool:
    """A quick check, which is false for nearly all prose and true for any text that has a credential."""
    return bool(_patterns_for(text))


def credentials_in(text: str) -> tuple[str, ...]:
    """The credentials themselves, so that a purge can look for them elsewhere. Never show them."""
    return tuple({found["value"] for _, found in _secrets_in(text)})


def redacted(text: str) -> str:
    """The text without its credentials, for a file's name, a commit's subject or a message."""
    if not _patterns_for(text):
        return text
    kept, done = [], 0
    for start, end in sorted(found.span("value") for _, found in _secrets_in(text)):
        if start >= done:
            kept += [text[done:start], "REDACTED"]
        done = max(done, end)
    return "".join(kept) + text[done:]
