"""Let a client call some of our tools without asking, by the narrowest setting that it has."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from memhtml._api.operation import Tool
from memhtml._api.setup.client_files import ClientFile
from memhtml._api.setup.clients import SERVER, Client
from memhtml._api.setup.entries import set_whole
from memhtml._api.setup.receipts import Addition

# Its priority is so low that a rule of the user's own wins.
_GEMINI_POLICY = '[[rule]]\nmcpName = "%s"\ntoolName = %s\ndecision = "allow"\npriority = 1\n'


def set_allowed(file: ClientFile, client: Client, tools: Sequence[Tool[..., Any]]) -> bool:
    """Allow these tools in place of those that setup allowed before, and say whether that is a change.

    What the user has set for a tool stays.
    """
    if client.name == "gemini":
        names = [tool.name for tool in tools]
        return set_whole(file, "#", _GEMINI_POLICY % (SERVER, json.dumps(names)) if names else None)
    before, wanted = file.text, list(_permissions(file, client, tools).values())
    for added in [
        added for added in file.receipt.added if added.what == "permission" and added not in wanted
    ]:
        file.take_back(added)
    for permission in wanted:
        if permission.listed or file.get(object, *permission.keys) is None:
            file.add(permission)
    return file.text != before


def allowed_in(file: ClientFile, client: Client, tools: Sequence[Tool[..., Any]]) -> list[str]:
    """The names of those of the tools that the file allows in the way that setup would."""
    if client.name == "gemini":
        return [tool.name for tool in tools if json.dumps(tool.name) in file.text and '"allow"' in file.text]
    return [name for name, permission in _permissions(file, client, tools).items() if file.has(permission)]


def _permissions(file: ClientFile, client: Client, tools: Sequence[Tool[..., Any]]) -> Mapping[str, Addition]:
    if client.name == "claude":
        return {
            tool.name: Addition(
                "permission", ("permissions", "allow"), f"mcp__{SERVER}__{tool.name}", listed=True
            )
            for tool in tools
        }
    if client.name == "codex":  # it asks only before a tool that is marked as destructive
        entry, approve = (client.servers_key, SERVER), {"approval_mode": "approve"}
        asked = (tool.name for tool in tools if tool.effect == "replaces")
        return {name: Addition("permission", (*entry, "tools", name), approve) for name in asked}
    # In opencode the last matching rule wins, so ours would overrule the user's pattern for our tools.
    rules = file.get(object, "permission") or {}
    if not isinstance(rules, dict) or any(SERVER in pattern and "*" in pattern for pattern in rules):
        return {}
    return {
        tool.name: Addition("permission", ("permission", f"{SERVER}_{tool.name}"), "allow") for tool in tools
    }
