"""From Python 3.14 on, a class may name itself, or a later class, with no quotes."""

import sys

import pytest
from module.support import raises

import cuferry as cf

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are eager")


@pytest.mark.parametrize("slots", [False, True])
def test_a_local_dataclass_names_itself(device, slots):
    from dataclasses import dataclass

    def make():
        @dataclass(slots=slots)
        class Node:
            value: int
            next: Node | None = None  # noqa: F821
            kin: list[cf.Ref[Node]] = ()  # noqa: F821
            leaf: Leaf | None = None  # noqa: F821

        @dataclass
        class Leaf:
            weight: float

        return Node, Leaf

    node, leaf = make()
    first = node(1, node(2, None, [], leaf(0.5)), [])
    assert cf.upload(first).download() == first


def test_a_named_tuple_names_itself(device):
    from typing import NamedTuple

    class Chain(NamedTuple):
        value: int
        rest: Chain | None  # noqa: F821

    assert cf.upload(Chain(1, Chain(2, None))).download() == Chain(1, Chain(2, None))


def test_only_a_field_that_cannot_be_resolved_is_an_error(device):
    from dataclasses import dataclass
    from typing import ClassVar

    @dataclass
    class Fine:
        value: int
        registry: ClassVar[Undefined]  # noqa: F821

    @dataclass
    class Broken:
        value: int
        other: Undefined  # noqa: F821

    assert cf.upload(Fine(1)).download() == Fine(1)
    with raises(cf.ArgumentError, "Broken.other", "Undefined"):
        cf.upload(Broken(1, 2))


def test_a_class_whose_name_is_gone_names_itself(device):
    from dataclasses import dataclass

    @dataclass
    class Node:
        value: int
        next: Node | None = None  # noqa: F821

    chain = Node(1, Node(2))
    del Node
    assert cf.upload(chain).download() == chain
