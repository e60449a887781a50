"""From a group of fields to a step that the checker accepts, and from the steps to their minor."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from flint import ctx
from scipy import linalg

from rbbm.algebra.balls import PRECISIONS
from rbbm.algebra.limits import MAX_UNFOLDED, LimitError
from rbbm.algebra.linear import Vector
from rbbm.algebra.sparse import Monomial, Sparse
from rbbm.singular.proof.case import ProofError
from rbbm.singular.proof.network import midpoints
from rbbm.singular.proof.symmetry import (
    Cut,
    Exchange,
    Field,
    Identity,
    Step,
    Symmetries,
    as_rows,
    collect,
    conditions_of,
    rates_at,
    system,
)
from rbbm.singular.search import modular
from rbbm.singular.search.fields import added, along, rates_of, shift
from rbbm.singular.search.kernel import Evaluator, Kernel
from rbbm.singular.search.modular import Matrix, Span
from rbbm.singular.search.passes import RESIDUES, Pass
from rbbm.singular.search.pivoting import best_columns, scaled

# The effect of a group is written out as polynomials only if it has at most this many fields.
LARGEST_GROUP = 150
# Where that must be done for each row of inputs, the limit is this.
_LARGEST_BY_ROW = 40
# An elimination may have this many conditions beyond those that are independent.
_MOST_CONDITIONS = 150
# The rates are written out down to at most this many heights below the group's first node.
_DEEPEST = 12
# The search ends once groups that give no step have taken this much CPU time.
_SECONDS_IN_VAIN = 15


class StepFinder:
    """Collects steps, until their fields span the kernel of the Jacobian at a random point.

    ``explained`` is the part of that kernel which the steps so far account for. A step may have
    more conditions than their rank only if ``may_eliminate``, since its check is then slow.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._network = evaluator, evaluator.network
        self.point = evaluator.random(evaluator.size)
        self.kernel = Kernel(evaluator, self.point, evaluator.rng.permutation(evaluator.count))
        self.explained = Span(evaluator.size)
        self.may_eliminate = True
        self._slopes = self.kernel.jacobian.T.copy()
        self._at_random = evaluator.run(self.point, np.arange(1))
        self._at_point = evaluator.run(evaluator.point(RESIDUES), np.arange(1))
        self._steps: list[Step] = []
        self._seconds_in_vain = 0.0

    @cached_property
    def run(self) -> Pass:
        """Over all the rows, and then the arbitrary one."""
        return self._evaluator.run(self.point, np.arange(self._evaluator.n_rows + 1))

    def is_done(self) -> bool:
        is_complete = len(self.explained) == len(self.kernel.basis)
        return is_complete or self._seconds_in_vain > _SECONDS_IN_VAIN

    def relations(self, fields: Sequence[Field]) -> Matrix:
        """A basis of the combinations that keep the outputs."""
        return modular.null_space(along(fields, self._slopes, self.point[:, None]))

    def n_explained_by(self, fields: Sequence[Field]) -> int:
        """How many further dimensions of the kernel these fields would account for."""
        directions = modular.product(self.relations(fields), rates_of(fields, self.point))
        return len(modular.pivots(self.explained.remainder(directions)))

    def _take(self, step: Step, directions: Matrix) -> None:
        conditions_of(self._network, step)
        self._steps.append(step)
        self.explained.add(directions)

    def try_group(
        self,
        fields: Sequence[Field],
        basis: Matrix | None = None,
        *,
        even_if_explained: bool = False,
    ) -> bool:
        """Add a step for these fields. False if one is needed and none is found.

        The rows of ``basis`` are the combinations to account for. By default they are all that
        keep the outputs.
        """
        basis = self.relations(fields) if basis is None else basis
        directions = modular.product(basis, rates_of(fields, self.point))
        if not (self.explained.remainder(directions).any() or even_if_explained):
            return True
        direction = modular.product(self._evaluator.random(1, len(basis)), directions)[0]
        rank, start = len(fields) - len(basis), time.process_time()
        with suppress(LimitError, ProofError):
            for step in self._proposals(tuple(fields), direction, rank):
                with suppress(ProofError):
                    self._take(step, directions)
                    return True
        self._seconds_in_vain += time.process_time() - start
        return False

    def try_exchange(self, fields: Sequence[Field], pushes: Sequence[Field]) -> None:
        """Each field keeps the outputs beside its push, and some combinations need no push."""
        gates, run = self._evaluator.circuit.gates, self._evaluator.run(self.point, np.array([-1]))
        lowest = min(
            gates[j].height for push in pushes for term in push for j in term[2:] if gates[j].height
        )
        step = Exchange(tuple(fields), tuple(pushes), (), lowest - 1, ())
        with suppress(LimitError, ProofError):
            rows = step.all_conditions(self._network, MAX_UNFOLDED)
            basis = modular.null_space(_table(rows, len(fields), self._at_random))
            directions = modular.product(basis, rates_of(fields, self.point))
            if self.explained.remainder(directions).any():
                passes = (
                    run.rates(added(f + p, run.values)) for f, p in zip(fields, pushes, strict=True)
                )
                stops = tuple(
                    tuple(np.flatnonzero(hit & (rates == 0)).tolist()) for rates, hit in passes
                )
                chosen = self._chosen(rows, len(fields), len(fields) - len(basis))
                self._take(replace(step, stops=stops, chosen=chosen), directions)

    def _proposals(self, fields: tuple[Field, ...], direction: Matrix, rank: int) -> Iterator[Step]:
        """Steps to try for a group whose conditions have this rank, with the simplest first.

        The stops are the nodes at which the effect of ``direction``, a kernel vector, cancels.
        """
        circuit = self._evaluator.circuit
        moved = np.unique([i for field in fields for i, *_ in field])
        rates, touched = self.run.rates(direction, moved)
        ends = touched & (rates == 0)
        *by_row, for_all = (tuple(np.flatnonzero(column).tolist()) for column in ends.T)
        are_shifts = all(field == shift(field[0][0]) for field in fields)
        if are_shifts and sum(map(len, by_row)) == rank:
            yield Cut(tuple(moved.tolist()), tuple(by_row))
        if len(fields) > LARGEST_GROUP:
            return
        is_identity = not rates[circuit.outputs, -1].any()
        stops: tuple[Vector, ...] = (for_all,) if is_identity else tuple(by_row)
        most = rank + _MOST_CONDITIONS if self.may_eliminate else rank
        if not rank:
            yield Identity(fields, stops, 0, ())
        elif is_identity:
            yield from self._by_rising_depth(fields, for_all, rank, most)
        elif len(fields) <= _LARGEST_BY_ROW:
            rows = Identity(fields, stops, 0, ()).all_conditions(self._network, most)
            if chosen := self._chosen(rows, len(fields), rank):
                yield Identity(fields, stops, 0, chosen)

    def _by_rising_depth(
        self, fields: tuple[Field, ...], stops: Vector, rank: int, most: int
    ) -> Iterator[Step]:
        """The first height down to which the rates give no more conditions than they must."""
        circuit, known = self._evaluator.circuit, self._network.common
        rates = rates_at(self._network, known, fields, stops)
        lowest = min(circuit.gates[circuit.users[i][0]].height for f in fields for i, *_ in f)
        top = max((circuit.gates[n].height for n in stops), default=0)
        for floor in range(top - 1, max(lowest - _DEEPEST, 0) - 1, -1):
            basis: dict[Monomial, Sparse] = {}
            with suppress(ProofError):
                for k, rate in enumerate(rates):
                    rates[k] = circuit.unfolded(rate, known, floor)
                    collect(circuit, rates[k], basis, most)
                if chosen := self._chosen(as_rows(basis), len(fields), rank):
                    yield Identity(fields, (stops,), floor, chosen)
                    return

    def _chosen(self, rows: Sequence[dict[int, Sparse]], n_fields: int, rank: int) -> Vector:
        """Conditions that span all at the point, or none if they do not have the rank."""
        if len(modular.pivots(_table(rows, n_fields, self._at_random))) != rank:
            return ()
        chosen = modular.pivots(_table(rows, n_fields, self._at_point).T)
        return tuple(chosen) if len(chosen) == rank else ()

    def symmetries(self, preferred: Sequence[int]) -> Symmetries:
        """The parameters to hold and the minor's columns, both as well conditioned as can be.

        The ``preferred`` parameters are held if the symmetries move them all independently.
        """
        steps, size = tuple(self._steps), self._evaluator.size
        if not steps:
            return Symmetries((), (), ())
        with ctx.workprec(PRECISIONS[0]):
            table = midpoints(system(self._network, steps, range(size)))
        conditions, rates = scaled(table[:-size], axis=1), table[-size:]
        allowed = linalg.qr(conditions.T)[0][:, len(conditions) :]
        moves, held = (rates @ allowed).T, list(preferred)
        if len(held) != len(self.explained) or not best_columns(moves[:, held], len(held))[1]:
            held = best_columns(moves, len(self.explained))[0]
        minor = np.vstack([conditions, scaled(rates[held], axis=1)])
        columns = sorted(linalg.qr(minor, mode="r", pivoting=True)[1][: len(minor)].tolist())
        return Symmetries(steps, tuple(columns), tuple(held))


def _table(rows: Sequence[dict[int, Sparse]], n_fields: int, run: Pass) -> Matrix:
    """The matrix of the conditions modulo the prime, with a column for each field."""
    table = np.zeros((len(rows), n_fields), np.int64)
    for values, row in zip(table, rows, strict=True):
        for t, p in row.items():
            values[-1 - t] = np.ravel(run.value(p))[0]
    return table
