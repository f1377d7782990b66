"""`frozen` makes what ``attrs.frozen`` would."""

import copy
import itertools

import attrs
import pytest

from memhtml._values import frozen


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
