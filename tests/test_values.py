"""`frozen` makes what ``attrs.frozen`` would."""

import copy
import inspect
import itertools
import threading
import weakref
from typing import ClassVar

import attrs
import pytest

from memhtml._values import cached_property, frozen


def samples(decorate):
    @decorate(kw_only=True)
    class Base:
        name: str
        ignored: int = attrs.field(default=0, eq=False)
        unhashed: dict = attrs.field(factory=dict, hash=False)
        _hidden: int = attrs.field(default=0, repr=False)

    class Plain(Base):
        __slots__ = ()

    @decorate
    class Wider(Base):
        more: int = 0

    @decorate
    class Empty:
        def __repr__(self):
            return "its own"

    varied = [{}, {}, {"name": "b"}, {"ignored": 1}, {"unhashed": {1: 2}}, {"hidden": 1}]
    made = [kind(**{"name": "a"} | given) for kind in (Base, Plain, Wider) for given in varied]
    return [*made, Wider(1, name="a"), Empty(), Empty(), "a"]


def test_values_compare_hash_and_print_as_those_of_attrs_do():
    def behaviour(values):
        pairs = itertools.product(values, map(copy.deepcopy, values))
        return [(repr(one), one == other, one != other, hash(one) == hash(other)) for one, other in pairs]

    ours, theirs = behaviour(samples(frozen)), behaviour(samples(attrs.frozen))
    assert [row[:3] for row in ours] == [row[:3] for row in theirs]
    assert all(same_hash for _, equal, _, same_hash in ours if equal)
    assert not all(same_hash for *_, same_hash in ours)


def test_a_value_cannot_be_changed():
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        samples(frozen)[0].name = "b"


def unused(decorate):
    @decorate
    class Base:
        tag: ClassVar[str] = "base"
        code: "ClassVar[int]" = 1
        name: str = attrs.field(converter=str)

    @decorate
    class Point(Base):
        name: str = attrs.field(default="a", converter=str)
        size: int = 2

    return Point


def matched(kind):
    match kind("b", 3):
        case kind(name, size):
            return name, size


def refuses_a_change(kind):
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        kind.__new__(kind).size = 1


def restored(kind):
    (value := kind.__new__(kind)).__setstate__({"name": "b", "size": 3})
    return value.name, value.size


def subclassed(kind):
    @attrs.define
    class Mine(kind):
        more: int = 0

    return attrs.asdict(Mine(1, more=4)), refuses_a_change(Mine)


@pytest.mark.parametrize(
    "use",
    [
        lambda kind: repr(kind(1)),
        lambda kind: str(inspect.signature(kind)),
        lambda kind: [(field.name, field.default, field.inherited) for field in attrs.fields(kind)],
        lambda kind: (attrs.has(kind), kind.tag, kind.code, kind.__qualname__, kind.__module__),
        lambda kind: (kind.__slots__, hasattr(kind(), "__dict__"), bool(weakref.ref(kind()))),
        lambda kind: repr(attrs.evolve(kind(), size=5)),
        matched,
        refuses_a_change,
        restored,
        subclassed,
    ],
)
def test_whatever_is_done_first_with_a_class_gives_what_attrs_would(use):
    assert use(unused(frozen)) == use(unused(attrs.frozen))


def test_a_class_has_every_member_that_attrs_gives_it():
    assert {*dir(unused(attrs.frozen))} <= {*dir(unused(frozen))}


def test_attrs_is_not_asked_before_a_class_is_used(monkeypatch):
    monkeypatch.delattr(attrs, "frozen")
    assert unused(frozen).tag == "base"


def test_a_cached_property_holds_no_lock_that_a_fork_could_copy():
    inside, leave = threading.Event(), threading.Event()

    class Slow:
        def __init__(self, waits):
            self.waits = waits

        @cached_property
        def answer(self):
            inside.set()
            return [self.waits and leave.wait(10)]

    waiting, other = Slow(True), Slow(False)
    thread = threading.Thread(target=lambda: waiting.answer)
    thread.start()
    inside.wait()
    assert other.answer is other.answer
    leave.set()
    thread.join()
    assert waiting.answer == [True]
