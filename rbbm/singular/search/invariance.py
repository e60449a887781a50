"""The search for a network's symmetries.

The kernel of the Jacobian at a random point says what there is to find. It is explained first by
fields with simple coefficients, and then by groups of fields whose conditions are only counted.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from rbbm.algebra.linear import Vector
from rbbm.singular.proof.symmetry import Field, Symmetries
from rbbm.singular.search import modular
from rbbm.singular.search.fields import Candidates, Shapes, added, along, combined, rates_of, shift
from rbbm.singular.search.gains import Gains
from rbbm.singular.search.kernel import SPARE, Evaluator
from rbbm.singular.search.modular import Matrix
from rbbm.singular.search.passes import RESIDUES, in_batches
from rbbm.singular.search.symmetry_steps import LARGEST_GROUP, StepFinder

# No further group is tried once those that gave no step have had this many fields in all.
_MOST_FAILURES = 3_000


class SymmetrySearch:
    def __init__(self, evaluator: Evaluator, shapes: Shapes) -> None:
        self._evaluator, self._shapes, self._finder = evaluator, shapes, StepFinder(evaluator)
        self._in_kernel = self._finder.kernel.moves
        self._is_used = self._finder.kernel.is_used

    def symmetries(self, preferred: Sequence[int] = (), *, are_simple: bool = False) -> Symmetries:
        """The symmetries that are found, holding the ``preferred`` parameters if they can.

        Simple ones have no conditions, and so hold where the Jacobian loses rank too.
        """
        stages = [self._try_unused, self._try_affine]
        if not are_simple:
            stages += [self._try_units, self._try_gains, self._try_groups]
        for stage in stages:
            if not self._finder.is_done():
                stage()
        return self._finder.symmetries(preferred)

    @property
    def generic_rank(self) -> int:
        return self._finder.kernel.rank

    def _try_unused(self) -> None:
        """A parameter on which no output depends can move freely."""
        fields = list(map(shift, np.flatnonzero(~self._is_used).tolist()))
        if not self._finder.try_group(fields):
            self._try_each([[field] for field in fields])

    def _try_each(self, groups: Sequence[Sequence[Field]]) -> None:
        point = self._evaluator.point(RESIDUES)
        for group in groups:
            divisors = [~j for field in group for term in field for j in term[2:] if j < 0]
            if point[divisors].all() and not self._finder.is_done():
                self._finder.try_group(group)

    @cached_property
    def _candidates(self) -> list[Field]:
        return Candidates(self._evaluator.circuit, self._shapes, self._finder.kernel).fields()

    def _invariant(self, candidates: Sequence[Field]) -> tuple[list[Field], list[list[Field]]]:
        """The combinations that keep the outputs everywhere, with each equation at a new point.

        Those with simple coefficients come as fields, and the others as the groups that they use.
        """
        evaluator = self._evaluator

        def work(generators: Matrix) -> Matrix:
            rows, outputs = np.divmod(generators, len(evaluator.outputs))
            run = evaluator.run(evaluator.random(evaluator.size, len(rows)), rows)
            return along(candidates, run.adjoints(evaluator.outputs[outputs]), run.values)

        def equations(generators: Matrix) -> Matrix:
            return in_batches(evaluator.circuit, work, generators)

        def violated(shares: Matrix) -> Matrix:
            field = combined(candidates, shares.tolist()) or ((0, 0),)
            return evaluator.changed(self._finder.point, lambda run: added(field, run.values))

        first = np.resize(evaluator.rng.permutation(evaluator.count), len(candidates) + SPARE)
        fields, groups = [], []
        for shares in evaluator.solutions(first, equations, violated):
            used = [candidates[t] for t in np.flatnonzero(shares).tolist()]
            if whole := modular.whole_numbers(shares[shares != 0]):
                fields.append(combined(used, whole))
            else:
                groups.append(used)
        return sorted(filter(None, fields), key=len), sorted(groups, key=len)

    def _try_affine(self) -> None:
        """Changes of basis, scalings and shifts, which hold with no condition."""
        fields, groups = self._invariant(self._candidates)
        # Fields that are independent at a random point may not be so where a bias is 0.
        for t in modular.pivots(rates_of(fields, self._evaluator.point(RESIDUES)).T):
            self._finder.try_group([fields[t]], even_if_explained=True)
        self._try_each([*([field] for field in fields), *groups])

    def _try_gains(self) -> None:
        """The same across the gains of a layer norm. A field's terms past ``size`` are its push."""
        if not (gains := Gains(self._evaluator.circuit)):
            return
        size, pushes = self._evaluator.size, gains.pushes()
        fields, _ = self._invariant([*gains.rewritten(self._candidates), *pushes])
        self._try_each([[field] for field in fields if field[-1][0] < size])
        pushed = [field for field in fields if field[0][0] < size <= field[-1][0]]
        if pushed and not self._finder.is_done():
            self._finder.try_exchange(
                [tuple(term for term in field if term[0] < size) for field in pushed],
                [tuple(term for term in field if term[0] >= size) for field in pushed],
            )

    @cached_property
    def _units(self) -> dict[Vector, list[int]]:
        """The parameters that enter a node together and move in the kernel, and all such nodes."""
        units: dict[Vector, list[int]] = {}
        for n, partials in enumerate(self._evaluator.circuit.partials):
            unit = sorted(s for s in partials if s < self._evaluator.size and self._in_kernel[s])
            is_plain_sum = all(slope.rational is not None for slope in partials.values())
            if len(unit) > 1 and not is_plain_sum:
                units.setdefault(tuple(unit), []).append(n)
        return units

    def _try_units(self) -> None:
        """A unit's inputs may be dependent, as after a layer norm."""
        partials, run = self._evaluator.circuit.partials, self._finder.run
        for unit, nodes in self._units.items():
            table = np.zeros((len(unit), len(nodes), self._evaluator.n_rows + 1), np.int64)
            for k, j in np.ndindex(table.shape[:2]):
                table[k, j] = run.value(partials[nodes[j]][unit[k]])
            basis = modular.null_space(table[:, :, :-1].reshape(len(unit), -1).T)
            self._finder.try_group(list(map(shift, unit)), basis)

    def _try_groups(self) -> None:
        """The groups are tried first without elimination, and then with it.

        An elimination is slow where it fails, and a larger group often needs none.
        """
        finder = self._finder
        for may_eliminate in False, True:
            finder.may_eliminate = may_eliminate
            tried, failures = set(), 0
            for group in self._groups():
                if (key := frozenset(group)) not in tried and not finder.try_group(group):
                    failures += min(len(group), LARGEST_GROUP)
                tried.add(key)
                if finder.is_done():
                    return
                if failures > _MOST_FAILURES:
                    break

    def _groups(self) -> Iterator[list[Field]]:
        """Fields whose effects may depend on each other, from the most local groups on."""
        circuit = self._evaluator.circuit
        for unit in self._units:
            yield list(map(shift, unit))
            yield from self._dependent(list(map(shift, unit)))
        moving = np.flatnonzero(self._in_kernel & self._is_used).tolist()
        first_use = {i: circuit.users[i][0] for i in moving}
        heights = {i: circuit.gates[n].height for i, n in first_use.items()}
        forward = [shift(i) for i in sorted(moving, key=lambda i: (heights[i], first_use[i]))]
        # With the biases first, a change of basis depends on few other fields.
        biases = [shift(i) for i, n in first_use.items() if circuit.partials[n][i].rational]
        mixing = [field for field in self._candidates if len(field[0]) > 2]
        orders = forward, forward[::-1], [*biases, *mixing]
        groups = [group for order in orders for group in self._dependent(order)]
        for low, high in combinations_with_replacement(sorted({*heights.values()}), 2):
            groups.append([shift(i) for i in moving if low <= heights[i] <= high])
        # A whole layer often has plain conditions where a part of it has none, so the groups that
        # explain most for their size come first.
        yield from sorted(
            groups, key=lambda group: -self._finder.n_explained_by(group) / max(len(group), 1)
        )

    def _dependent(self, fields: Sequence[Field]) -> Iterator[list[Field]]:
        """Each field that has the effect of a combination of earlier ones, with those."""
        finder = self._finder
        basis = finder.relations(fields)
        new = finder.explained.remainder(modular.product(basis, rates_of(fields, finder.point)))
        for shares in basis[new.any(axis=1)]:
            yield [fields[t] for t in np.flatnonzero(shares).tolist()]
