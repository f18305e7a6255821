"""A balanced binary tree of Python objects."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import cuferry as cf
from benchmarks import peers
from benchmarks.figures import Figure
from benchmarks.timing import check, median_time, on_gpu, require, uploaded


@dataclass
class Node:
    value: int
    left: Node | None
    right: Node | None


def build(nodes: int, index: int = 0) -> Node | None:
    """Each node's value is its place in breadth-first order."""
    if index >= nodes:
        return None
    return Node(index, build(nodes, 2 * index + 1), build(nodes, 2 * index + 2))


def number_tree(root: Node) -> list[np.ndarray]:
    """The fastest numbering, which is right only if no node is shared."""
    order, children = [root], []
    for node in order:
        for child in (node.left, node.right):
            if child is None:
                children.append(-1)
            else:
                children.append(len(order))
                order.append(child)
    return [np.array([node.value for node in order], np.int64), np.array(children, np.int32)]


def number_graph(root: Node) -> list[np.ndarray]:
    """A numbering that keeps shared nodes and cycles, as an upload does."""
    order, children, numbers = [root], [], {id(root): 0, id(None): -1}
    for node in order:
        for child in (node.left, node.right):
            number = numbers.setdefault(id(child), len(order))
            if number == len(order):
                order.append(child)
            children.append(number)
    return [np.array([node.value for node in order], np.int64), np.array(children, np.int32)]


def verify_numbering(nodes: int, arrays: list) -> None:
    children = np.arange(1, 2 * nodes + 1)
    children[children >= nodes] = -1
    values, links = (a if isinstance(a, np.ndarray) else a.get() for a in arrays)
    check(np.array_equal(values, np.arange(nodes)) and np.array_equal(links, children))


def verifier(nodes: int):
    module = cf.Module.from_file(Path(__file__).with_suffix(".cu"), types=[Node], check=False)

    def verify(tree):
        values = cf.zeros(nodes, np.int64)
        module.read_tree.forall(nodes)(tree, values, nodes)
        check(np.array_equal(values.download(), np.arange(nodes)))

    return verify


def time_upload(root: Node, nodes: int) -> float:
    return median_time(lambda: uploaded(root), verifier(nodes))


def run(nodes: int):
    root = build(nodes)
    ours = time_upload(root, nodes)
    cupy = require("cupy") if on_gpu() else None
    verify = partial(verify_numbering, nodes)

    def time_peer(number):
        return median_time(lambda: peers.send(cupy, number(root)) if cupy else number(root), verify)

    name, then = f"tree of {nodes:,} nodes", ", CuPy" if cupy else ""
    yield Figure(name, ours, f"numbering in Python{then}", time_peer(number_tree))
    yield Figure(name, ours, f"the same, keeping identity{then}", time_peer(number_graph))
