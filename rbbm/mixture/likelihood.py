"""The likelihood of a mixture on a sample, and EM, which raises it.

The E step gives each row i its responsibilities, r_ic = π_c f(x_i | θ_c) / Σ_c' π_c' f(x_i | θ_c'),
and adds up each component's sufficient statistics with those weights. The M step sets π and θ to
their maximum for these sums. The family's compiled kernel does both, on blocks of rows on threads.

References
----------
Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from incomplete data via
the EM algorithm. Journal of the Royal Statistical Society B 39, 1–38.
Varadhan, R. and Roland, C. (2008). Simple and globally convergent methods for accelerating the
convergence of any EM algorithm. Scandinavian Journal of Statistics 35, 335–353.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import BLOCK_COST, EXP_COST, MIN_ROWS, in_blocks, map_blocks, summed
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.membership import smallest_mixture
from rbbm.mixture.sample import Sample

Output = Literal["log_density", "responsibilities", "labels", "certainty"]
IMPOSSIBLE = -1e199  # Below this, a log density stands for the logarithm of 0
_CLIMB_BLOCKS = 4  # the work of a block of climbs, most of which end long before their last step
_CONVERGED, _DEGENERATE = int(native.Status.CONVERGED), int(native.Status.DEGENERATE)


class Expectation(NamedTuple):
    """The result of an E step. Each is a sum over the rows, with their repeats."""

    log_likelihood: float  # Less the terms that are free of the parameters, as in an ``Estimate``.
    masses: Array  # The sum of each component's responsibilities.
    statistics: Array  # (k, ·), the sufficient statistics, weighted by the responsibilities.


def _evaluated(
    outputs: Sequence[Output],
    family: Family,
    values: Array,
    estimate: Estimate,
    n_threads: int | None,
) -> list[NDArray[Any]]:
    """In one pass. A log density lacks its base."""
    n, k = len(values), estimate.k
    shapes = {"responsibilities": (n, len(estimate.roots))}
    outs = {
        name: np.empty(shapes.get(name, n), np.intp if name == "labels" else float)
        for name in outputs
    }

    def work(rows: slice) -> None:
        passes = native.Passes(family.kernel(k), values[rows], None, estimate.noise)
        passes.evaluate(*estimate[:2], **{name: out[rows] for name, out in outs.items()})

    for _ in map_blocks(work, n, k * (EXP_COST + estimate.theta.shape[1]), n_threads):
        pass
    return list(outs.values())


def per_row(
    output: Output, family: Family, values: Array, estimate: Estimate, n_threads: int | None
) -> NDArray[Any]:
    """A row's ``certainty`` is its largest responsibility. Noise is the last component."""
    (out,) = _evaluated([output], family, values, estimate, n_threads)
    if output == "log_density":
        out = np.where(out < IMPOSSIBLE, -np.inf, out + family.log_base(values))
        out[~family.observed(values).any(axis=1)] = 0  # and not the rounding of the weights' sum
    return out


@dataclass(frozen=True, eq=False)
class Likelihood:
    family: Family  # the sample's, or one that encodes rows as it does
    sample: Sample
    n_threads: int | None
    negligible: float = 0  # the share of its weight below which a responsibility is left out

    @cached_property
    def is_bounded(self) -> bool:
        return optional.is_bounded(self.family)

    @cached_property
    def is_regularised(self) -> bool:
        return optional.is_regularised(self.family)

    @property
    def has_noise(self) -> bool:
        return optional.has_noise(self.family)

    @cached_property
    def smallest(self) -> Estimate:
        """A start of the least size: one component, or with known labels one for each class."""
        return smallest_mixture(self.family)

    @cached_property
    def _component_cost(self) -> int:
        return EXP_COST + 2 * self.family.kernel(1).n_sums

    def cost(self, k: int) -> int:
        """The multiply-adds of one EM step."""
        return len(self.sample.repeats) * (k + 1) * self._component_cost

    def _is_spread(self, k: int) -> bool:
        """Whether a pass has enough blocks of rows for threads."""
        return self.cost(k) > 2 * BLOCK_COST and len(self.sample.repeats) >= 2 * MIN_ROWS

    def _passes(self, estimate: Estimate, rows: slice, given: Array | None) -> native.Passes:
        data = self.sample.values[rows], self.sample.repeats[rows]
        fixed = None if given is None else given[rows]
        return native.Passes(
            self.family.kernel(estimate.k), *data, estimate.noise, fixed, self.negligible
        )

    def _summed(self, work: Callable[[slice], list[Any]], cost: int) -> list[Any]:
        n = len(self.sample.repeats)
        return summed(map_blocks(work, n, cost // n, self.n_threads))

    def per_row(self, output: Output, estimate: Estimate) -> NDArray[Any]:
        return per_row(output, self.family, self.sample.values, estimate, self.n_threads)

    def explained(self, estimate: Estimate) -> tuple[Array, Array, NDArray[np.intp]]:
        """Each row's responsibilities, its log density, and the component that holds it."""
        outputs: list[Output] = ["responsibilities", "log_density", "labels"]
        r, logs, labels = _evaluated(
            outputs, self.family, self.sample.values, estimate, self.n_threads
        )
        return (
            r,
            logs + self.sample.log_base,
            r[:, :-1].argmax(axis=1) if estimate.noise else labels,
        )

    def sums(self, estimate: Estimate) -> Expectation:
        """The E step."""
        return Expectation(*self._sums(estimate.roots, estimate.theta))

    def _sums(self, roots: Array, theta: Array, given: Array | None = None) -> list[Any]:
        passes = partial(self._passes, Estimate(roots, theta), given=given)
        return self._summed(lambda rows: passes(rows).sums(roots, theta), self.cost(len(theta)))

    def score_sums(
        self, estimate: Estimate, directions: Array, places: Any = None, given: Array | None = None
    ) -> list[Array]:
        """As ``Passes.score_sums`` describes them."""
        k, side = estimate.k, self.family.n_parameters(estimate.k)
        # Each block has matrices of its own to set up and add, which its rows must pay for.
        cost = self.cost(k) + len(self.sample.repeats) * min(side**2 // 2, BLOCK_COST // 4096)
        passes = partial(self._passes, estimate, given=given)
        return self._summed(lambda s: passes(s).score_sums(*estimate[:2], directions, places), cost)

    def second_order(self, estimate: Estimate, chart: Chart, places: Any) -> list[Array]:
        """The masses, the two ``score_sums`` and the chart's curvature, each a sum over rows.

        Design weights add a fifth: the second of the ``score_sums``, with the squared weights.
        """
        _, mass, sums = self.sums(estimate)
        moments, outer = self.score_sums(estimate, chart.directions, places)
        given = cache(lambda: self.per_row("responsibilities", estimate))

        def gradient_in(other: Chart) -> Array:
            there = Estimate(estimate.roots, other.theta)
            return self.score_sums(there, other.directions, None, given())[0][:, 0, 1:]

        found = [mass, moments, outer, chart.curvature(Sums(sums, moments, gradient_in))]
        if (squares := self.sample.squares) is not None:
            squared = replace(self, sample=self.sample.with_rows(self.sample.values, squares))
            found.append(squared.score_sums(estimate, chart.directions, places)[1])
        return found

    def _climb(self, estimate: Estimate, given: Array | None = None) -> native.Climb:
        """A few rows are climbed in one compiled call, and many with each pass on threads."""
        gather = partial(self._sums, given=given) if self._is_spread(estimate.k) else None
        return native.Climb(self._passes(estimate, slice(None), given), gather)

    def stepped(
        self, estimate: Estimate, n_steps: int, given: Array | None = None
    ) -> Estimate | None:
        """After plain EM steps, or M steps on ``given`` responsibilities. None if one fails."""
        after = self._climb(estimate, given).steps(*estimate[:2], n_steps)
        return after and Estimate(*after)

    def started(self, roots: Array, rows: NDArray[np.intp], given: Array) -> Estimate | None:
        """A component at each of these rows, and then fitted to the ``given`` responsibilities."""
        values = self.sample.values[rows]
        theta = self.family.start(values, np.tile(self.family.initial, (len(values), 1)))
        return self.stepped(Estimate(roots, theta), 2, given)

    def em(
        self,
        starts: Sequence[Estimate],
        max_steps: int,
        tol: float,
        ahead: bool = False,
        rival: float = -np.inf,
        hope: float = np.inf,
    ) -> list[Estimate]:
        """Accelerated EM from starts of one size. Those that degenerate are left out.

        With ``ahead``, a point is one step past the one whose height it has, for a climb to go on.
        One is given up if it trails the ``rival`` or another by ``hope`` times its recent gain.
        """
        if not starts:
            return []
        size, (k, width) = len(starts[0].roots), starts[0].theta.shape
        flat = np.concatenate([part.ravel() for start in starts for part in start[:2]])
        flat = flat.reshape(len(starts), -1)

        def work(rows: Array, rival: float) -> list[Estimate]:
            heights, statuses = self._climb(starts[0]).run(rows, max_steps, tol, ahead, rival, hope)
            return [
                Estimate(
                    row[:size], row[size:].reshape(k, width), log_likelihood, status == _CONVERGED
                )
                for row, log_likelihood, status in zip(rows, heights, statuses, strict=True)
                if status != _DEGENERATE
            ]

        each = 1 + _CLIMB_BLOCKS * BLOCK_COST // (self.cost(k) * max_steps)
        found, rest = work(flat[:each], rival), flat[each:]
        rival = max([rival, *(estimate.log_likelihood for estimate in found)])
        threads = 1 if self._is_spread(k) else self.n_threads
        blocks = in_blocks(lambda some: work(rest[some], rival), len(rest), each, threads)
        return found + [estimate for block in blocks for estimate in block]

    def degenerate(self, estimate: Estimate) -> bool:
        """By the family's rule for what a climb does not refuse by itself."""
        squares = estimate.roots * estimate.roots
        rows = squares[: estimate.k] * (self.sample.n / (estimate.roots @ estimate.roots))
        return optional.degenerate(self.family, estimate.theta, rows)

    def status(self, estimate: Estimate) -> native.Status:
        return self._passes(estimate, slice(1), None).status(*estimate[:2])
