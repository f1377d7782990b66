"""What is registered with the clients, and what `doctor` says about it."""

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar, final

import attrs

from memhtml._api.encoding import plain
from memhtml._api.operation import Answer
from memhtml._api.problems import Fx, Problem
from memhtml._api.setup.activity import CLIENTS, Part, was_used
from memhtml._api.setup.clients import Client, client_named
from memhtml._api.setup.commands import words_of
from memhtml._api.setup.entries import hook_commands, server_in
from memhtml._core.os.threads import in_thread
from memhtml.effect import Do
from memhtml.failures import TaggedFailure

T = TypeVar("T")


@final
@attrs.frozen
class StaleRegistration:
    """A client's ``file`` names a program or a store that is ``missing``."""

    client: str
    file: Path
    missing: str


@final
@attrs.frozen
class UnusedRegistration:
    """A client has not used this ``part`` since it was registered. ``advice`` says so, and what to do."""

    client: str
    part: Part
    advice: str


_ADVICE = {
    "hook": "{client.title} has never run the hook that is registered. {client.step}",
    "server": "{client.title} has never called a tool of the server that is registered. "
    "Ask its agent to search its memory, and allow that if the client asks.",
}


class _Registered(NamedTuple):
    client: Client
    part: Part
    file: Path
    words: list[str]


def registered_store(fx: Fx, client: Client) -> Path | None:
    """The store that the client's entry for our server names by an absolute path, if it exists. It blocks."""
    entry = server_in(client.open(fx, client.servers_file), client) or {}
    words, variables = words_of(entry), entry.get(client.environment_key)
    named = _stores(words) + [word.removeprefix("--repo=") for word in words if word.startswith("--repo=")]
    named += [str(variables.get("MEMHTML_ROOT", ""))] if isinstance(variables, dict) else []
    paths = map(os.path.expanduser, named)
    return next((Path(path) for path in paths if os.path.isabs(path) and os.path.isdir(path)), None)


async def with_registrations(checked: Answer[T]) -> Answer[T]:
    """The answer of `doctor`, with what is amiss in the clients. A file that cannot be read is passed over."""
    stale, unused = await in_thread(_check)
    found = {"staleRegistrations": plain(stale), "unusedRegistrations": plain(unused)}
    return checked._replace(data=checked.data | found)


def _check() -> tuple[list[StaleRegistration], list[UnusedRegistration]]:
    stale, unused = [], []
    for client, part, file, words in itertools.chain.from_iterable(map(_registered, CLIENTS)):
        stale += [StaleRegistration(client.name, file, path) for path in _missing(words)]
        # Without --client, as an earlier release registered it, a command leaves no sign that it ran.
        if "--client" in words and not was_used(client.name, part):
            advice = _ADVICE[part].format(client=client)
            unused.append(UnusedRegistration(client.name, part, advice))
    return list(dict.fromkeys(stale)), list(dict.fromkeys(unused))


def clients_using(root: Path) -> list[str]:
    """The clients with which the store at ``root`` is registered. It blocks."""
    real = os.path.realpath(root)
    return [
        name
        for name in CLIENTS
        if any(real in map(os.path.realpath, _stores(entry.words)) for entry in _registered(name))
    ]


def _registered(name: str) -> list[_Registered]:
    client, found = client_named(name), []
    with Do[TaggedFailure | Problem]() as fx:
        if entry := server_in(client.open(fx, client.servers_file), client):
            found.append(_Registered(client, "server", client.servers_file, words_of(entry)))
        for line in hook_commands(client.open(fx, client.hooks_file), client):
            with suppress(ValueError):  # its quotes do not match
                found.append(_Registered(client, "hook", client.hooks_file, shlex.split(line)))
        return found
    _ = fx.failure
    return found


def _stores(words: list[str]) -> list[str]:
    return [word for flag, word in itertools.pairwise(words) if flag == "--repo"]


def _missing(words: list[str]) -> Iterator[str]:
    """The program and the store of a command line, if they are absolute paths to nothing."""
    program = [word for word in words if not re.match(r"\w+=", word)][:1]
    return (path for path in program + _stores(words) if os.path.isabs(path) and not os.path.exists(path))
