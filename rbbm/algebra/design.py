"""A regression function at finitely many inputs, written once and not once for each."""

from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from rbbm.algebra.limits import MAX_NODES, require
from rbbm.algebra.syntax import CHANGE, Call, Node, Power, branches, parse, rebuilt
from rbbm.algebra.text import read_names, read_number

PARTS = "inputs", "rows", "definitions", "outputs"


class Design(dict[str, Any]):
    """It stands for the change of each output, at each row, from its value at the point.

    ``inputs`` are names, and each of the ``rows`` gives their values. Each of the ``definitions``
    is a name and its formula, for use in later ones and in the ``outputs``. All are text.
    """

    def trees(self) -> list[Node]:
        inputs = read_names(self["inputs"], {})
        defined: dict[str, Node] = {}

        def read(text: str) -> Node:
            return rebuilt([parse(text)], partial(_looked_up, defined))[0]

        for word, text in self["definitions"]:
            (name,) = read_names([word], {})
            if name in defined or name in inputs:
                raise ValueError(f"the design defines {name} twice")
            defined[name] = read(text)
        outputs = [Call(CHANGE, read(text)) for text in self["outputs"]]
        size = len(self["rows"]) * len(branches(outputs))
        require(size, MAX_NODES, "the number of operations over all the inputs")
        if not size or any(len(row) != len(set(inputs)) for row in self["rows"]):
            raise ValueError("a design needs outputs, and rows with one value for each input")
        rows = (zip(inputs, map(read_number, row, inputs), strict=True) for row in self["rows"])
        return [g for row in rows for g in rebuilt(outputs, partial(_looked_up, dict(row)))]


def _looked_up(values: Mapping[str, Node], node: Node) -> Node:
    if isinstance(node, str):
        return values.get(node, node)
    # A root is not analytic at 0, but the root of an input that is 0 is just a number.
    if isinstance(node, Power) and node.exponent > 0 and node.exponent.denominator > 1:
        return Fraction(0) if node.base == Fraction(0) else node
    return node
