"""Upper bounds from vector fields that keep the outputs, as docs/network-proofs.md proves.

A step gives some fields, and linear conditions under which a combination of them keeps
every output. The conditions are found where the fields' effect ends, at nodes called *stops*.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from flint import arb, fmpq

from rbbm.algebra.circuit import Circuit, Known, cleared
from rbbm.algebra.dependence import eliminates_to
from rbbm.algebra.germ import Polynomial, ring_of
from rbbm.algebra.limits import MAX_UNFOLDED, MAX_VARIABLES, require
from rbbm.algebra.linear import Vector
from rbbm.algebra.sparse import ZERO, Monomial, Sparse, derivatives
from rbbm.singular.proof.case import demand
from rbbm.singular.proof.network import Network, Table, demand_invertible

# A term (i, c, j, k, …) adds c times the parameters j, k, … to the rate of the parameter i. A
# factor −1 − j divides by the parameter j.
Field = tuple[Vector, ...]
Conditions = Callable[[], Table]  # a column for each field, at the working precision


def _rates(network: Network, field: Field) -> dict[int, Sparse]:
    """The symbols of the parameters' reciprocals follow those of the nodes."""
    demand(all(len(term) > 1 for term in field), "a term of a field needs two numbers")
    first, parts = len(network.circuit.gates), dict[int, list[Sparse]]()
    for i, c, *factors in field:
        network.demand_parameters(~j for j in factors if j < 0)
        demand(i >= 0 and max([i, *factors]) < first, "there is no such node")
        monomial = tuple(sorted(j if j >= 0 else first + ~j for j in factors))
        parts.setdefault(i, []).append(Sparse({monomial: fmpq(c)}))
    return {i: Sparse.total(terms) for i, terms in parts.items()}


def _values(network: Network, field: Field) -> dict[int, Any]:
    """Enclosures of the rates at the point."""
    point, rates = network.row(0).values, dict[int, Any]()
    for i, c, *factors in field:
        network.demand_parameters([i, *(max(j, ~j) for j in factors)])
        term = prod((point[j] if j >= 0 else 1 / point[~j] for j in factors), start=arb(c))
        demand(term.is_finite(), "a field divides by 0")
        rates[i] = rates.get(i, 0) + term
    return rates


def _carried(
    network: Network, known: Known, rates: dict[int, Sparse], stops: Collection[int]
) -> dict[int, Sparse]:
    """The rates of the stops that are reached, by the chain rule along paths that pass no stop."""
    circuit, folding = network.circuit, network.folding
    arrived = {n: [rate] for n, rate in rates.items()}
    waiting, found = sorted(arrived), {}
    while waiting:
        rate = Sparse.total(arrived.pop(n := heapq.heappop(waiting)))
        require(len(rate.terms), MAX_UNFOLDED, "the number of terms in a rate")
        if rate and n in stops:
            found[n] = rate
        elif rate := folding.centred(folding.folded(rate), n):
            demand(n < circuit.outputs[0] or n not in circuit.outputs, "a field changes an output")
            for user in circuit.users[n]:
                if slope := circuit.partials[user][n].given(known):
                    if user not in arrived:
                        heapq.heappush(waiting, user)
                    arrived.setdefault(user, []).append(slope * rate)
    return found


def rates_at(
    network: Network, known: Known, fields: Sequence[Field], stops: Vector
) -> list[Sparse]:
    """The rates of the stops, along a combination of the fields."""
    carried = [_carried(network, known, _rates(network, field), {*stops}) for field in fields]
    return _combined(network.circuit, carried)


def _combined(circuit: Circuit, by_field: Sequence[dict[int, Sparse]]) -> list[Sparse]:
    """Each node's rate, less its denominators. The share of field t is the symbol −1 − t."""
    parts: dict[int, list[Sparse]] = {}
    for t, own in enumerate(by_field):
        for n, rate in own.items():
            parts.setdefault(n, []).append(rate * Sparse.symbol(-1 - t))
    rates, first = [Sparse.total(parts[n]) for n in sorted(parts)], len(circuit.gates)
    for k, rate in enumerate(rates):
        for s in sorted(s for s in rate.symbols if s >= first):
            rates[k] = cleared(rates[k], s, Sparse.symbol(s - first))
    return rates


@dataclass(frozen=True)
class Identity:
    """The rates of the stops are written out down to the height ``floor``, and the coefficient of
    each product of features must be 0. One list of ``stops`` serves all rows, or each has its own.

    Those conditions have a rank no higher than the number of them that are ``chosen``.
    """

    fields: tuple[Field, ...]
    stops: tuple[Vector, ...]
    floor: int
    chosen: Vector

    def all_conditions(self, network: Network, most: int) -> list[dict[int, Sparse]]:
        """Each has a polynomial for each field that enters it, under that field's symbol.

        More than ``most`` conditions are refused.
        """
        circuit, basis = network.circuit, dict[Monomial, Sparse]()
        knowns = [network.common] if len(self.stops) == 1 else [row.known for row in network.rows]
        demand(len(knowns) == len(self.stops), "each row needs a list of stops")
        for known, stops in zip(knowns, self.stops, strict=True):
            for rate in rates_at(network, known, self.fields, stops):
                collect(circuit, circuit.unfolded(rate, known, self.floor), basis, most)
        return as_rows(basis)

    def conditions(self, network: Network) -> Conditions:
        rows = self.all_conditions(network, MAX_UNFOLDED if self.chosen else 0)
        return _spanning(network, rows, self.chosen, len(self.fields))


@dataclass(frozen=True)
class Exchange:
    """Each field keeps the outputs once its *push* adds to the rates of some inner nodes.

    Each has its own ``stops``, whose rates are 0. The conditions are that the pushes cancel, with
    ``floor`` and ``chosen`` as for an ``Identity``.
    """

    fields: tuple[Field, ...]
    pushes: tuple[Field, ...]
    stops: tuple[Vector, ...]
    floor: int
    chosen: Vector

    def all_conditions(self, network: Network, most: int) -> list[dict[int, Sparse]]:
        circuit, basis = network.circuit, dict[Monomial, Sparse]()
        for rate in _combined(circuit, [_rates(network, push) for push in self.pushes]):
            collect(circuit, circuit.unfolded(rate, network.common, self.floor), basis, most)
        return as_rows(basis)

    def conditions(self, network: Network) -> Conditions:
        for field, push, stops in zip(self.fields, self.pushes, self.stops, strict=True):
            # This raises unless the field and its push keep the outputs with no condition.
            Identity((field + push,), (stops,), 0, ()).all_conditions(network, 0)
            demand(all(j >= 0 for term in push for j in term[2:]), "a push may not divide")
        rows = self.all_conditions(network, MAX_UNFOLDED)
        return _spanning(network, rows, self.chosen, len(self.fields))


def _spanning(
    network: Network, rows: Sequence[dict[int, Sparse]], chosen: Vector, n_fields: int
) -> Conditions:
    """The chosen conditions, once the rank of all is shown to be at most their number."""
    demand(all(0 <= i < len(rows) for i in chosen), "there is no such condition")
    are_enough = len(rows) == len(chosen) or eliminates_to(_dense(rows), len(chosen))
    demand(are_enough, "the fields need further conditions")
    polynomials = [[rows[i].get(-1 - t, ZERO) for t in range(n_fields)] for i in chosen]
    return lambda: [list(map(network.row(0).value, row)) for row in polynomials]


def as_rows(basis: dict[Monomial, Sparse]) -> list[dict[int, Sparse]]:
    """Each condition is linear in the fields' shares, and becomes its coefficient of each."""
    return [{t: p for t, p in derivatives(basis[key]).items() if t < 0} for key in sorted(basis)]


def _dense(rows: Sequence[dict[int, Sparse]]) -> list[dict[int, Polynomial]]:
    symbols = sorted(set().union(*(p.symbols for row in rows for p in row.values())))
    require(len(symbols), 2 * MAX_VARIABLES, "the number of nodes in the conditions")
    ring = ring_of(len(symbols) or 1)

    def dense(p: Sparse) -> Polynomial:
        return ring.from_dict({tuple(map(m.count, symbols)) or (0,): c for m, c in p.terms.items()})

    return [{t: dense(p) for t, p in row.items()} for row in rows]


def collect(circuit: Circuit, rate: Sparse, basis: dict[Monomial, Sparse], most: int) -> None:
    """Extend the basis until it spans, over the rationals, conditions that make the rate 0.

    They are the coefficients of the products of features, each less the factors that all its terms
    share. The keys of the basis are its members' first monomials.
    """
    parts: dict[Monomial, dict[Monomial, fmpq]] = {}
    for monomial, c in rate.terms.items():
        features = tuple(s for s in monomial if s >= 0 and circuit.gates[s].is_feature)
        parts.setdefault(features, {})[tuple(s for s in monomial if s not in features)] = c
    for terms in parts.values():
        p = _without_shared_factors(Sparse(terms))
        while p and (first := min(p.terms)) in basis:
            p -= basis[first].scaled(p.lead)
        if p:
            basis[min(p.terms)] = p.scaled(1 / p.lead)
            demand(len(basis) <= most, "the fields need further conditions")


def _without_shared_factors(p: Sparse) -> Sparse:
    """Only nodes are taken out, and never the negative symbol of a field."""
    for s in set(min(p.terms)).intersection(*p.terms):
        while s >= 0 and all(s in m for m in p.terms):
            p = Sparse({m[: m.index(s)] + m[m.index(s) + 1 :]: c for m, c in p.terms.items()})
    return p


@dataclass(frozen=True)
class Cut:
    """On each row, every path from the ``parameters`` to an output passes one of its ``stops``.

    The fields are those parameters' own, and the conditions are that no stop changes.
    """

    parameters: Vector
    stops: tuple[Vector, ...]

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(((i, 1),) for i in self.parameters)

    def conditions(self, network: Network) -> Conditions:
        network.demand_parameters(self.parameters)
        demand(len(self.stops) == len(network.rows), "each row needs a list of stops")
        for row, stops in zip(network.rows, self.stops, strict=True):
            demand(not (stops and row.open), "a kink passes through the point")
            reached, waiting = set(stops), list(self.parameters)
            while waiting:
                if (n := waiting.pop()) not in reached:
                    reached.add(n)
                    users, partials = network.circuit.users[n], network.circuit.partials
                    waiting += (u for u in users if partials[u][n].given(row.known))
            passed = reached.difference(stops)
            demand(passed.isdisjoint(network.circuit.outputs), "a path passes no stop")
        nodes = [(index, n) for index, stops in enumerate(self.stops) for n in stops]
        return lambda: network.jacobian(nodes, self.parameters)


Step = Identity | Exchange | Cut


def conditions_of(network: Network, step: Step) -> Conditions:
    """A step is checked once for each network, since the search has often had it checked."""
    if step not in network.checked:
        network.checked[step] = step.conditions(network)
    conditions: Conditions = network.checked[step]
    return conditions


def system(network: Network, steps: Sequence[Step], held: Iterable[int]) -> Table:
    """A column for each field. The rows are all the conditions, and then the rates of ``held``."""
    fields = [_values(network, field) for step in steps for field in step.fields]
    zero, start = arb(0), 0
    table: list[list[Any]] = []
    for step in steps:
        end, rows = start + len(step.fields), conditions_of(network, step)()
        table += ([*[zero] * start, *row, *[zero] * (len(fields) - end)] for row in rows)
        start = end
    return table + [[rates.get(i, zero) for rates in fields] for i in held]


@dataclass(frozen=True)
class Symmetries:
    """Near the point, the outputs keep their values on a way to the slice where ``held`` rest.

    ``columns`` are the fields of a minor that has every row of the ``system``.
    """

    steps: tuple[Step, ...]
    columns: Vector
    held: Vector

    def check(self, network: Network) -> None:
        network.demand_parameters(self.held)
        count = sum(len(step.fields) for step in self.steps)
        demand(all(0 <= t < count for t in self.columns), "there is no such field")

        def minor() -> Table:
            table = system(network, self.steps, self.held)
            return [[row[t] for t in self.columns] for row in table]

        demand_invertible(minor)
