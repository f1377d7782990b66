"""Word the library's messages for a reader of the pages, and give commands that work when they are pasted."""

import re
import shlex
from pathlib import Path

from markupsafe import Markup

from memhtml._core.format.fields import FIELDS, Field
from memhtml._core.format.times import with_local_times
from memhtml.failures.advice import Mention, worded

_PAGES = {
    "log": "the Activity page",
    "list": "the Records page",
    "search": "its search",
    "read": "the link to its page",
    "conflicts": "the Conflicts page",
    "correct": "the button Correct",
}
_KINDS = {"integer": "a whole number", "number": "a number", "boolean": "yes or no"}
_TAG = re.compile(r"^[a-z]+(?:\.[a-z-]+)+: (?<!\.html: )")


def label_of(field: Field) -> str:
    """What the pages call a field."""
    return re.sub("[-_]", " ", field.name if field.is_list else field.flag).capitalize()


_LABELS = {field.name: label_of(field).lower() for field in FIELDS if "_" in field.name} | {"body": "text"}
# A field's name, unless it is part of a path or of a quoted value.
_FIELD_NAME = re.compile(rf"""'[^' ]*'|"[^"]*"|(?<![\w/.-])({"|".join(_LABELS)})(?![\w/-]|\.\w)""")


def command(line: str, root: Path) -> str:
    """A line of commands of memhtml or git, made to work on the store at ``root`` from any folder."""
    folder = shlex.quote(str(root))

    def aimed(part: str) -> str:
        if part.startswith("git ") and not part.startswith("git -C "):
            return f"git -C {folder} {part.removeprefix('git ')}"
        return f"{part} --repo {folder}" if part.startswith("memhtml ") and "--repo" not in part else part

    return " && ".join(map(aimed, line.split(" && ")))


def in_words(message: str, root: Path) -> Markup:
    """A failure or a piece of advice as a sentence. Whatever is in backticks is code, and nothing else is markup."""
    text = _TAG.sub("", worded(message, _spelled))
    text = re.sub(r"(\w+): (.*) is not of type '(integer|number|boolean)'$", _wrong_kind, text)
    parts = re.split(r"`([^`]+)`", text if text.endswith((".", "?", "!")) else f"{text}.")
    parts[::2] = map(_prose, parts[::2])
    if re.match(r"[a-z]+[ ,]", parts[0]) and not parts[0].startswith(("git ", "memhtml ")):
        parts[0] = parts[0][0].upper() + parts[0][1:]
    return Markup().join(
        Markup("<code>{}</code>").format(command(part, root)) if place % 2 else part
        for place, part in enumerate(parts)
    )


def _spelled(mention: Mention) -> str:
    return _PAGES.get(mention.name, str(mention)) if mention.kind == "operation" else f"`{mention}`"


def _wrong_kind(found: re.Match[str]) -> str:
    return f"{found[1]} must be {_KINDS[found[3]]}, and is {found[2]}"


def _prose(text: str) -> str:
    return with_local_times(_FIELD_NAME.sub(lambda found: _LABELS.get(found[1], found[0]), text))
