"""Discrete variables on a directed acyclic graph, of which a part is seen.

Latent trees, hidden Markov models and Bayesian networks all write their generators from here.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from graphlib import TopologicalSorter
from itertools import product
from math import prod
from typing import Any, NamedTuple

from rbbm.algebra.syntax import number_text
from rbbm.models import parts
from rbbm.singular.model import Model

Parents = Mapping[int, Sequence[int]]
"""The parents of every node, which are none for a root."""


class _Factor(NamedTuple):
    """A formula or a number for each joint state of some nodes."""

    nodes: tuple[int, ...]
    values: Mapping[tuple[int, ...], Any]

    def at(self, states: Mapping[int, int]) -> Any:
        return self.values[tuple(states[node] for node in self.nodes)]


class Process(NamedTuple):
    """Each node's distribution given its parents, in formulas or in numbers.

    A node's table has a row for each joint state of its parents, of which the last changes fastest.
    """

    parents: Parents
    tables: Mapping[int, Sequence[Sequence[Any]]]

    def n_states(self, node: int) -> int:
        return len(self.tables[node][0])

    def mean(self, functions: Mapping[int, Sequence[Any]]) -> Any:
        """Of the product of ``functions``, each of which is a value for each state of its node.

        The nodes are summed out one by one, children before their parents.
        """
        factors = [
            _Factor((node,), {(state,): x for state, x in enumerate(values)})
            for node, values in functions.items()
        ]
        for node in reversed([*TopologicalSorter(self.parents).static_order()]):
            own = [factor for factor in factors if node in factor.nodes]
            if own:  # Otherwise the node's probabilities only sum to 1.
                factors = [factor for factor in factors if node not in factor.nodes]
                factors.insert(0, self._summed_out(node, own))
        return _product([factor.at({}) for factor in factors])

    def _summed_out(self, node: int, factors: Sequence[_Factor]) -> _Factor:
        others = {other for factor in factors for other in factor.nodes} - {node}
        nodes = tuple(sorted(others.union(self.parents[node])))
        values = {}
        for joint in product(*(range(self.n_states(other)) for other in nodes)):
            states, row = dict(zip(nodes, joint, strict=True)), 0
            for parent in self.parents[node]:
                row = row * self.n_states(parent) + states[parent]
            products = [
                _product([factor.at(states | {node: state}) for factor in factors])
                for state in range(self.n_states(node))
            ]
            values[joint] = _average(self.tables[node][row], products)
        return _Factor(nodes, values)


def _product(factors: Sequence[Any]) -> Any:
    """Of numbers and formulas. The result is a number if it is 0 or if no factor is a formula."""
    number = prod(x for x in factors if not isinstance(x, str))
    formulas = [x for x in factors if isinstance(x, str)]
    if not number or not formulas:
        return number
    return "*".join(formulas if number == 1 else [f"({number})", *formulas])


def _average(shares: Sequence[Any], values: Sequence[Any]) -> Any:
    terms = [term for pair in zip(shares, values, strict=True) if (term := _product(pair))]
    if not any(isinstance(term, str) for term in terms):
        return sum(terms)
    return f"({' + '.join(x if isinstance(x, str) else f'({x})' for x in terms)})"


def moment_gaps(seen: Sequence[int], fitted: Process, truth: Process) -> list[str]:
    """The gaps in the means of products of the seen nodes' indicators, centred at their true means.

    These means and the cells' probabilities are linear functions of each other. No true cell is
    empty, so the Kullback information is of the size of the squared gaps in either.
    """
    inner = {parent for parents in fitted.parents.values() for parent in parents}
    possible = (sum(map(any, zip(*fitted.tables[node], strict=True))) for node in inner)
    parts.require_terms(prod(map(fitted.n_states, seen)) * prod(possible))

    def indicators(node: int) -> Iterator[dict[int, list[Fraction]]]:
        yield {}
        for outcome in range(fitted.n_states(node) - 1):
            plain = [Fraction(x == outcome) for x in range(fitted.n_states(node))]
            centre = truth.mean({node: plain})
            yield {node: [x - centre for x in plain]}

    gaps = []
    for choice in product(*map(indicators, seen)):
        functions = {node: x for part in choice for node, x in part.items()}
        formula = fitted.mean(functions)
        if isinstance(formula, str):  # A mean that has no parameter in it is the truth's too.
            gaps.append(formula + parts.minus(truth.mean(functions)))
    return gaps


def model_of_rows(
    name: str,
    rows: Sequence[parts.Weights],
    generators: Callable[[], list[str]],
    at: Sequence[Sequence[Fraction]] | None = None,
) -> Model:
    """A model whose parameters are these distributions. It is local if ``at`` gives each one."""
    variables, point = parts.flat(row.variables for row in rows), None
    if at is not None:
        values = (number_text(x) for row in at for x in row[:-1])
        point = dict(zip(variables, values, strict=True))
    return Model(
        name,
        generators,
        variables,
        dict.fromkeys(variables, (0, 1)),
        parts.flat(row.constraints for row in rows),
        "*".join(row.prior for row in rows if row.prior) or None,
        point,
        _domain={w: ends for row in rows for w, ends in row.domain.items()},
    )
