"""Which readings of a problem to try, from the cheapest on. Ranks are guessed modulo a prime."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from flint import fmpq, nmod, nmod_mat

from rbbm.algebra.balls import gradient
from rbbm.algebra.limits import LimitError
from rbbm.algebra.linear import Vector
from rbbm.singular.proof.analytic import Analytic, Factors
from rbbm.singular.proof.readings import ConstantRank, Factored, Rank
from rbbm.singular.search.regular import PRIME, pivots, residue

_MOST_CLASHES = 24  # regular variables that may join the singular ones, to keep columns apart
_FACTORED_ORDERS = 1, 2, 3, 4, 6, 8


class _Residues:
    """Each function takes arbitrary values, which keep only its symmetry and its value at 0."""

    def number(self, value: fmpq) -> Any:
        return nmod(residue(value), PRIME)

    def call(self, function: str, x: Any) -> Any:
        n = int(x)
        if function == "log":
            return self.root(x, 0) - 1
        e = self.root(nmod(min(n, PRIME - n) + 1, PRIME), 1) ** (1 if 2 * n < PRIME else -1)
        odd, even = (e - 1 / e) / 2, (e + 1 / e) / 2
        table = {"exp": e, "sinh": odd, "cosh": even, "cos": 1 / even}
        return table.get(function, odd if function in ("tan", "atan") else odd / even)

    def root(self, x: Any, degree: int) -> Any:
        return x if int(x) == 1 else nmod(hash((int(x), degree, int(x) >> 7)) or 2, PRIME)


class Jacobian:
    def __init__(self, analytic: Analytic) -> None:
        self._analytic, self._local = analytic, analytic.local
        self._known: dict[int, Any] = {}
        # Neighbouring inputs give nearly equal rows, whose minor takes more bits to prove.
        self._order = random.Random(0).sample(range(len(analytic.trees)), len(analytic.trees))

    def _value(self, p: Any) -> Any:
        return self._local.atoms.value(p, self._known, _Residues())

    @cached_property
    def _at_point(self) -> list[list[Any]]:
        local = self._local
        return self._slopes({w: self._value(local.read(w, frozenset())) for w in local.names})

    def _slopes(self, point: dict[str, Any]) -> list[list[Any]]:
        """The Jacobian's first rows, in the shuffled order: all, unless fewer have full rank."""
        local, trees = self._local, self._analytic.trees
        rows: list[list[Any]] = []
        for i in self._order:
            slopes = gradient(trees[i], point, _Residues())[1]
            rows.append([slopes.get(w, 0) for w in local.names])
            if len(rows) == len(point) and len(pivots(rows)) == len(point):
                break
        return rows

    def _rows(self, table: Sequence[Sequence[Any]], columns: Sequence[int]) -> Vector:
        return tuple(self._order[i] for i in pivots([[row[j] for row in table] for j in columns]))

    def rank(self) -> Rank | None:
        try:
            columns = pivots(self._at_point)
        except ZeroDivisionError:
            return None
        return Rank(self._rows(self._at_point, columns), tuple(columns)) if columns else None

    def constant_rank(self, rank: Rank) -> ConstantRank | None:
        """The same minor, if a random point has no larger one."""
        draw = random.Random(0)
        point = {w: nmod(draw.randrange(PRIME), PRIME) for w in self._local.names}
        with suppress(ZeroDivisionError):
            if len(pivots(self._slopes(point))) == len(rank.rows):
                return ConstantRank(rank.rows, rank.columns)
        return None

    def factored(self) -> Iterator[Factored]:
        """A variable is regular if no relation among the columns holds it."""
        if not self.rank() and self._analytic.trees:
            return
        regular = self._regular()
        if len(self._at_point) < len(self._order):
            return
        for order in _FACTORED_ORDERS:
            yield self._factored(regular, (order, 1))

    def _regular(self) -> list[int]:
        return sorted(
            self._local.everything - _related(self._at_point) - self._analytic.constrained
        )

    def unexpanded(self) -> Iterator[Factored]:
        """A reading with no series, if the generators combine polynomials that are 0 at the point.

        An attention head whose values are 0 is of this kind, whatever its softmax does.
        """
        with suppress(LimitError, ZeroDivisionError):
            if len(self._at_point) == len(self._order):
                regular = tuple(self._regular())
                factors = self._analytic.factors(regular, (), ())
                count = len(regular) + len(factors.basis)
                vanish = not any(() in g.terms or self._local.atoms.of(g) for g in factors.basis)
                if (
                    vanish
                    and count
                    and len(pivots(table := self._table(regular, factors))) == count
                ):
                    rows = self._rows(table, range(count))
                    yield Factored(regular, (), (), rows, tuple(range(len(factors.basis))))

    def _factored(self, regular: list[int], orders: Vector) -> Factored:
        """A low term may share a regular variable's column, as a constant unit does a bias's."""
        while True:
            kept = self._kept(regular)
            factors = self._analytic.factors(tuple(regular), kept, orders)
            table = self._table(regular, factors)
            degrees = [self._analytic.degree(next(iter(g.terms))) for g in factors.basis]
            low = len(regular) + sum(degree <= 2 for degree in degrees)
            clashes = {
                regular[j] for j in _related([row[:low] for row in table]) if j < len(regular)
            }
            if not 0 < len(clashes) <= _MOST_CLASHES:
                break
            regular[:] = [i for i in regular if i not in clashes]
        columns = pivots(table)
        if columns[: len(regular)] != list(range(len(regular))):
            raise LimitError("the regular variables are not independent")
        chosen = tuple(j - len(regular) for j in columns[len(regular) :])
        return Factored(tuple(regular), kept, orders, self._rows(table, columns), chosen)

    def _table(self, regular: Sequence[int], factors: Factors) -> list[list[Any]]:
        table = []
        for i, slopes in zip(self._order, self._at_point, strict=True):
            entries = (factors.matrix[i].get(j) for j in range(len(factors.basis)))
            table.append(
                [*(slopes[k] for k in regular), *(self._value(p) if p else 0 for p in entries)]
            )
        return table

    def _kept(self, regular: Sequence[int]) -> Vector:
        """The variables that shift an argument in the same way in most generators: a dead bias."""
        atoms, trees = self._local.atoms, self._analytic.trees
        free, uses = self._local.everything - {*regular}, Counter[tuple[int, object]]()
        for tree in trees:
            waiting, seen, found = atoms.of(self._local.read(tree, free)), set(), set()
            while waiting:
                if (s := waiting.pop()) not in seen and atoms[s].variables:
                    seen.add(s)
                    waiting += atoms.of(x := atoms[s].argument)
                    base = atoms.restricted(x).key
                    found |= {
                        (i, (base, str(x.terms[i,]))) for i in x.symbols & free if (i,) in x.terms
                    }
            uses.update(found)
        return tuple(sorted({i for (i, _), n in uses.items() if 2 * n > len(trees) > 1}))


def _related(table: Sequence[Sequence[Any]]) -> set[int]:
    """The columns that take part in a linear relation."""
    if not table or not table[0]:
        return set()
    basis, size = nmod_mat(list(table), PRIME).nullspace()
    return {i for i in range(basis.nrows()) if any(basis[i, j] for j in range(size))}
