"""A deep true parameter inside a region, found in floats and then made rational.

The point is only a suggestion: the resolver works out the pair there, which is an upper bound.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from rbbm.algebra.expansion import exact
from rbbm.singular.proof.case import Case
from rbbm.singular.proof.polynomials import Named
from rbbm.singular.search.terms import term_count

Floats = NDArray[np.float64]

# A larger case is not searched, since each step takes a Jacobian for each variable.
_MOST_VARIABLES, _MOST_TERMS = 60, 3_000
# Gauss–Newton runs from this many random points, for at most this many steps each time.
_STARTS, _STEPS = 6, 40
# It has converged once no residual is as large as this.
_SOLVED = 1e-13
# A singular value of the Jacobian counts as 0 below this.
_NEGLIGIBLE = 1e-6
# Each constraint must hold by this margin, so that the point is strictly inside.
_MARGIN = 0.01
# No coordinate moves further than this in one step.
_LONGEST_STEP = 0.3
# Second derivatives are finite differences with this step.
_DIFFERENCE = 1e-6
# A coordinate that is free to move is rounded to a fraction with one of these denominators.
_SIMPLE_DENOMINATORS = 4, 10, 50
# One that the others determine may need a denominator up to this.
_LARGEST_DENOMINATOR = 10**6


class _Functions:
    """Polynomials in floats."""

    def __init__(self, polynomials: Sequence[Named], size: int) -> None:
        terms = sorted({v for p in polynomials for v in p.points})
        self._exponents = np.array(terms, dtype=int).reshape(-1, size)
        rows = [[float(p.polynomial[v]) for v in terms] for p in polynomials]
        self._coefficients = np.array(rows).reshape(len(polynomials), len(terms))

    def values(self, x: Floats) -> Floats:
        return np.asarray(self._coefficients @ np.prod(x**self._exponents, axis=1))

    def jacobian(self, x: Floats) -> Floats:
        powers = x**self._exponents
        ones = np.ones((len(powers), 1))
        before = np.cumprod(np.hstack([ones, powers[:, :-1]]), axis=1)
        after = np.cumprod(np.hstack([ones, powers[:, :0:-1]]), axis=1)[:, ::-1]
        slopes = self._exponents * x ** np.maximum(self._exponents - 1, 0)
        return np.asarray(self._coefficients @ (before * slopes * after))


class _Solver:
    def __init__(self, case: Case) -> None:
        self._generators = _Functions(case.generators, case.size)
        self._constraints = _Functions(case.constraints, case.size)

    def rank_at(self, x: Floats) -> int:
        return int(np.linalg.matrix_rank(self._generators.jacobian(x), _NEGLIGIBLE))

    def _equations(self, x: Floats, rank: int) -> tuple[Floats, Floats]:
        """The residuals and their Jacobian. Beside the generators they hold each constraint that
        is short of its margin, and the part of the generators' Jacobian that is past the rank.
        """
        jacobian, slack = self._generators.jacobian(x), self._constraints.values(x)
        short = slack < _MARGIN
        residuals = [self._generators.values(x), slack[short] - 2 * _MARGIN]
        slopes = [jacobian, self._constraints.jacobian(x)[short]]
        if rank < min(jacobian.shape):
            u, _, v = np.linalg.svd(jacobian)
            left, right = u[:, rank:].T, v[rank:].T
            residuals.append((left @ jacobian @ right).ravel())
            moved = map(self._generators.jacobian, x + _DIFFERENCE * np.eye(len(x)))
            changes = [(left @ (other - jacobian) @ right).ravel() for other in moved]
            slopes.append(np.transpose(changes) / _DIFFERENCE)
        return np.concatenate(residuals), np.vstack(slopes)

    def solved(self, start: Floats, rank: int, first_free: int = 0) -> Floats | None:
        """A zero where the Jacobian has at most this rank. Earlier coordinates do not move."""
        x = start.copy()
        for _ in range(_STEPS):
            residuals, slopes = self._equations(x, rank)
            if np.abs(residuals).max() < _SOLVED:
                return x
            step = np.linalg.lstsq(slopes[:, first_free:], residuals, rcond=_NEGLIGIBLE)[0]
            if (length := np.abs(step).max(initial=0)) < _SOLVED / 100:
                break
            x[first_free:] -= step * min(1, _LONGEST_STEP / length)
        return None

    def deepened(self, x: Floats) -> Floats:
        """The Jacobian's rank can fall by several at once, so every lower rank is tried."""
        for rank in reversed(range(self.rank_at(x))):
            if rank < self.rank_at(x) and (deeper := self.solved(x, rank)) is not None:
                x = deeper
        return x

    def rational(self, x: Floats) -> list[Fraction] | None:
        """Each coordinate in turn becomes a simple fraction, and the later ones make up for it."""
        point, rank = [], self.rank_at(x)
        for i in range(len(x)):
            for denominator in (*_SIMPLE_DENOMINATORS, _LARGEST_DENOMINATOR):
                value, start = Fraction(x[i]).limit_denominator(denominator), x.copy()
                start[i] = value
                if (found := self.solved(start, rank, i + 1)) is not None:
                    break
            else:
                return None
            point.append(value)
            x = found
        return point


def deep_point(case: Case) -> list[Fraction] | None:
    """A rational zero strictly inside the constraints, where the Jacobian has a low rank."""
    is_small = case.size <= _MOST_VARIABLES and term_count(case) <= _MOST_TERMS
    if not is_small or case.zero or case.hidden or not case.generators:
        return None
    rng = np.random.default_rng(0)
    try:
        with np.errstate(all="raise", under="ignore"):
            solver = _Solver(case)
            zeros = (solver.solved(x, case.size) for x in rng.uniform(0, 0.5, (_STARTS, case.size)))
            deep = [solver.deepened(x) for x in zeros if x is not None]
            for point in filter(None, map(solver.rational, sorted(deep, key=solver.rank_at))):
                if not any(g.polynomial(*map(exact, point)) for g in case.generators):
                    return point
    except (ArithmeticError, np.linalg.LinAlgError):
        pass  # The coefficients or the powers are beyond the range of floats.
    return None
