"""pytest fixtures. pytest loads this in every run where memhtml is installed, so it imports the kit only on use."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from memhtml.store import Store
    from memhtml.testing import Fault, Injector

_INJECTORS: pytest.StashKey[list[Injector]] = pytest.StashKey()


@pytest.fixture
def memhtml_store() -> Iterator[Store]:
    """A new store, which is removed after the test."""
    from memhtml.testing import temporary_store

    with temporary_store() as store:
        yield store


@pytest.fixture
def memhtml_inject(request: pytest.FixtureRequest) -> Iterator[Callable[..., Injector]]:
    """``memhtml_inject(*faults)`` applies them to the rest of the test, which fails if one never fires."""
    from memhtml.testing import Kill, inject

    made = request.node.stash.setdefault(_INJECTORS, [])
    with ExitStack() as stack:

        def start(*faults: Fault) -> Injector:
            if any(isinstance(fault, Kill) for fault in faults):
                raise ValueError(
                    "Kill would end pytest itself; use `with inject(Kill(...))` in a child process"
                )
            made.append(injector := stack.enter_context(inject(*faults)))
            return injector

        yield start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if unfired := [fault for injector in item.stash.get(_INJECTORS, ()) for fault in injector.unfired]:
        message = (
            f"these faults never fired, so the test did not test them: {unfired}\n"
            "A fault fires only in code that runs after memhtml_inject(), and not in another thread or process.\n"
            "Under anyio's plugin, a fixture that calls it must come before any async fixture, or be async itself.\n"
            "A commit does not call every method of Plumbing, so prefer a phase, such as 'swap'."
        )
        pytest.fail(message, pytrace=False)
