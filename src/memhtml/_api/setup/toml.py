"""Change one value in our server's table of a TOML file, and leave the rest as it is. It raises ``ValueError``."""

import difflib
import tomllib
from typing import Any

from memhtml._api.setup.jsonc import Keys


def edit(text: str, path: Keys, value: object) -> str:
    """Set the value at ``path``, or with ``None`` remove it. The first two keys name our table."""
    servers, ours = map(str, path[:2])

    def others(text: str) -> object:
        data = tomllib.loads(text)
        return data | {
            servers: {name: entry for name, entry in data.get(servers, {}).items() if name != ours}
        }

    # Among dotted keys, tomlkit may put our header where it takes in the keys after it.
    for start in (text, f"{text.rstrip()}\n\n[{servers}.{ours}]\n"):
        if others(edited := _edited(start, path, value)) == others(text):
            # The file ends as it did, so that no blank line is left behind when our table goes.
            ending = text[len(text.rstrip("\n")) :] if text else "\n"
            return edited.rstrip("\n") + ending if edited.strip() else ""
    raise ValueError("an edit would change other settings")


def _edited(text: str, path: Keys, value: object) -> str:
    import tomlkit
    from tomlkit.items import InlineTable

    document = tomlkit.parse(text)
    tables: list[Any] = [document]
    for depth, key in enumerate(path[:-1]):
        if key not in tables[-1]:
            inline = depth > 1 or isinstance(tables[-1], InlineTable)
            tables[-1][key] = tomlkit.inline_table() if inline else tomlkit.table(depth == 0)
        tables.append(tables[-1][key])
    table = tables[-1]
    if value is None:
        depth = len(path) - 1
        while depth > 2 and len(tables[depth]) == 1:  # inside our table, none is left empty
            depth -= 1
        del tables[depth][path[depth]]
        return _with_comments(text, tomlkit.dumps(document))
    if isinstance(value, dict):
        inner = table.setdefault(path[-1], tomlkit.inline_table())
        table[path[-1]].update({key: item for key, item in value.items() if inner.get(key) != item})
    else:
        table[path[-1]] = value
    return tomlkit.dumps(document)


def _with_comments(before: str, after: str) -> str:
    """Put back the comments of a removed table. tomlkit drops them, though they may be about the next one."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for change, start, end, _, at in reversed(changes):
        if change != "equal":
            new[at:at] = [line for line in old[start:end] if line.lstrip().startswith("#")]
    return "".join(new)
