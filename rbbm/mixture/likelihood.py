"""The likelihood of a mixture on a sample, and the EM algorithm, which raises it.

A mixture has k components with weights π_c and parameters θ_c. On rows x_i, of which each is
repeated w_i times, its log-likelihood is

    ℓ = Σ_i w_i log p(x_i),    where    p(x) = Σ_c π_c f(x | θ_c).

EM alternates two steps, and ℓ never falls (Dempster, Laird and Rubin 1977).

1. The E step finds the responsibilities r_ic = π_c f(x_i | θ_c) / p(x_i), which are the
   probabilities that row i came from component c. It adds up each component's sufficient statistics
   with the weights w_i r_ic.
2. The M step sets π_c = Σ_i w_i r_ic / Σ_i w_i, and sets θ_c to its maximum for those statistics.

``Likelihood.em`` repeats them, and extrapolates from every two steps by SQUAREM (Varadhan and
Roland 2008). The loops are compiled: ``native.Passes`` makes one pass over some rows with the
family's kernel, and ``native.Climb`` repeats the steps. This module shares the work among threads.
The blocks are added in a fixed order, so the number of threads changes no result.

These terms are used throughout the package:

- An ``Estimate`` holds ``theta``, with a row θ_c for each component, and ``roots``, with
  π_c = roots_c² / Σ roots². Square roots make a weight of 0 an ordinary maximum, and no boundary.
- A *climb* goes from a start to its local maximum of ℓ, by EM and perhaps Newton's method.
- A *chart* is a set of local coordinates for θ that are free of constraints, for derivatives.
- A fit is *degenerate*, and is discarded, in two cases. A component may have *collapsed*: its
  variance falls below what the rounding of the data explains, and ℓ could grow without bound. Or it
  may be *spurious*: a Gaussian in d columns holds under 2(d + 1) rows, and is very flat only
  because so few rows happen to lie near a plane. docs/mixtures.md has the thresholds.
- The *base* of a log density is the part that is free of θ, such as −log x! for a Poisson count.
  The log-likelihood of an ``Estimate`` leaves it out, and ``Sample.constant`` is its total.

References
----------
Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from incomplete data via
the EM algorithm. Journal of the Royal Statistical Society B 39, 1–38.
Varadhan, R. and Roland, C. (2008). Simple and globally convergent methods for accelerating the
convergence of any EM algorithm. Scandinavian Journal of Statistics 35, 335–353.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._core import TILE_SIZE
from rbbm._native import mixture as native
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import BLOCK_COST, EXP_COST, MIN_ROWS, map_blocks, summed
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.membership import smallest_mixture
from rbbm.mixture.sample import Sample

Output = Literal["log_density", "responsibilities", "labels", "certainty"]
"""What can be computed for each row: log p(x_i), r_ic, argmax_c r_ic and max_c r_ic."""

# The kernels keep every number finite, so a log density below this stands for the logarithm of 0.
IMPOSSIBLE = -1e199
# Where sums need not be exact, they leave out responsibilities below this times their weight.
NEGLIGIBLE = 1e-4
# A component that holds fewer rows than this is one row by itself.
ONE_ROW = 1.5
# An EM step of a large model takes more multiply-adds than this, which is a few milliseconds.
_LARGE_STEP = 100_000_000
# A large model also has more parameters than this, so that Newton's method is costly too.
_MANY_PARAMETERS = 300
# A block of rows has at least this many, as long as that leaves a few blocks for the threads.
_LEAST_BLOCK_ROWS, _LEAST_SPARSE_BLOCK_ROWS, _FEWEST_BLOCKS = 2048, 8192, 8
# Each block of score sums has matrices of its own to set up and add, which this many rows pay for.
_SCORE_BLOCK_ROWS = 4096
# The compiled runs report plain integers, which compare faster with integers than with an enum.
_CONVERGED = int(native.Status.CONVERGED)
_DEGENERATE = int(native.Status.DEGENERATE)


class Expectation(NamedTuple):
    """The result of an E step."""

    log_likelihood: float  # ℓ, without the base.
    masses: Array  # Σ_i w_i r_ic, for each component and any noise.
    statistics: Array  # (k, ·), the sufficient statistics, summed with the weights w_i r_ic.


class Assignment(NamedTuple):
    """What a mixture says of each of the m rows of a sample."""

    responsibilities: Array  # (m, k), with a further column for any noise.
    log_density: Array  # (m,), with the base.
    labels: NDArray[np.intp]  # (m,), the most probable component, which is never the noise.


class Neighbours(NamedTuple):
    """The few components that matter to each of the m rows of a sample."""

    log_likelihood: float
    keys: NDArray[np.intp]  # (m,), k times the most probable component plus the next one.
    flags: NDArray[np.uint8]  # (m, k), with those two always set.


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log-likelihood of one family on one sample, as a function of an ``Estimate``."""

    family: Family  # The sample's own, or one that encodes rows as it does.
    sample: Sample
    n_threads: int | None
    negligible: float = 0  # To save time, the sums leave out each r_ic below this times π_c.
    # For each tile of rows, the only components that it may have. ``sparse.py`` sets this.
    near: NDArray[np.uint8] | None = None

    # What the search needs to know of the family.

    @cached_property
    def is_bounded(self) -> bool:
        """Whether the density has an upper bound, so that no fit can be degenerate."""
        return optional.is_bounded(self.family)

    @cached_property
    def is_regularised(self) -> bool:
        """Whether the M step holds the variances off zero."""
        return optional.is_regularised(self.family)

    @property
    def has_noise(self) -> bool:
        """Whether there is a uniform component, or a point mass at 0, beside the k others."""
        return optional.has_noise(self.family)

    @property
    def least_rows(self) -> float:
        """A component with fewer rows than this makes a fit degenerate."""
        return ONE_ROW if self.family.learnt.get("strays") else 0

    @cached_property
    def smallest(self) -> Estimate:
        """A start of the least size: one component, or with known labels one for each class."""
        return smallest_mixture(self.family)

    def is_large(self, k: int) -> bool:
        """Whether a climb to the exact maximum of k components could take minutes."""
        is_step_costly = self.step_cost(k) > _LARGE_STEP
        return is_step_costly and self.family.n_parameters(k) > _MANY_PARAMETERS

    def is_degenerate(self, estimate: Estimate) -> bool:
        """Whether a component has collapsed, or is spurious given the n π_c rows that it has."""
        passes = self._passes(estimate, slice(1))
        return passes.is_degenerate(estimate.roots, estimate.theta, self.sample.n, self.least_rows)

    def status(self, estimate: Estimate) -> native.Status:
        """Whether the parameters are valid, are degenerate, or give no density at all."""
        return self._passes(estimate, slice(1)).status(estimate.roots, estimate.theta)

    # The EM algorithm.

    def e_step(self, estimate: Estimate) -> Expectation:
        """The log-likelihood, and the sums that an M step needs."""
        return Expectation(*self._e_step(estimate.roots, estimate.theta))

    def log_likelihood(self, estimate: Estimate) -> float:
        """ℓ alone, without the base. That takes about half as long as an E step."""

        def on_block(rows: slice) -> list[Any]:
            return [self._passes(estimate, rows).total(estimate.roots, estimate.theta)]

        return float(self._sum_over_blocks(on_block, self.step_cost(estimate.k))[0])

    def em_steps(self, estimate: Estimate, n_steps: int) -> Estimate | None:
        """The estimate after plain EM steps, or None if one of them leaves the family."""
        return self._steps(estimate, n_steps, None)

    def m_steps(self, estimate: Estimate, responsibilities: Array, n_steps: int) -> Estimate | None:
        """The estimate after M steps on fixed responsibilities, or None if one of them fails."""
        return self._steps(estimate, n_steps, responsibilities)

    def start_from(self, responsibilities: Array, n_steps: int = 2) -> Estimate | None:
        """A mixture that is fitted to the responsibilities, or None if that fails.

        Some families' M steps depend on the parameters before them. So each component is first put
        at the row that is most its own, and then takes more than one step.
        """
        n_roots = responsibilities.shape[1]
        members = responsibilities[:, : n_roots - self.has_noise].argmax(axis=0)
        like = np.tile(self.family.initial, (len(members), 1))
        theta = self.family.start(self.sample.values[members], like)
        return self.m_steps(Estimate(np.ones(n_roots), theta), responsibilities, n_steps)

    def by_loss(self, estimate: Estimate) -> NDArray[np.intp]:
        """The components in the order of the loss from deleting each, the least first."""
        kernel, rows = self.family.kernel(estimate.k), self.sample.for_search
        return native.losses_of_deletion(kernel, rows, flattened(estimate)).argsort(kind="stable")

    def em(
        self, starts: Sequence[Estimate], max_steps: int, tol: float, target: float = -math.inf
    ) -> list[Estimate]:
        """Accelerated EM from each of the starts, which all have the same size.

        A climb has converged when it expects to gain less than ``tol`` in ℓ. It is given up once it
        is unlikely to reach the ``target``. One that degenerates is left out of the result.
        """
        ends = (self.last_estimate(start, max_steps, tol, target) for start in starts)
        return [estimate for estimate, is_sound in ends if is_sound]

    def last_estimate(
        self, start: Estimate, max_steps: int, tol: float, target: float = -math.inf
    ) -> tuple[Estimate, bool]:
        """Where one such climb ends, and whether it is *sound*: it did not stop at a collapse."""
        climb, numbers = self._climb(start), flattened(start)
        status = climb.run(numbers, max_steps, tol, target)
        converged = status == _CONVERGED
        estimate = unflattened(numbers, start.k, start.noise, climb.log_likelihood, converged)
        return estimate, status != _DEGENERATE

    # Results for each row.

    def per_row(self, output: Output, estimate: Estimate) -> NDArray[Any]:
        """The function ``per_row``, on the sample's rows."""
        return per_row(output, self.family, self.sample.values, estimate, self.n_threads)

    def log_density(self, estimate: Estimate) -> Array:
        """log p(x_i) with the base, where a row that is ruled out has a finite, very low value."""
        values, n_threads = self.sample.values, self.n_threads
        (logs,) = _evaluate(["log_density"], self.family, values, estimate, n_threads)
        return np.asarray(logs + self.sample.log_base)

    def assignment(self, estimate: Estimate) -> Assignment:
        """The responsibilities, log densities and labels, from one pass."""
        outputs: list[Output] = ["responsibilities", "log_density", "labels"]
        responsibilities, log_density, labels = _evaluate(
            outputs, self.family, self.sample.values, estimate, self.n_threads
        )
        if estimate.noise:
            labels = responsibilities[:, :-1].argmax(axis=1)
        return Assignment(responsibilities, log_density + self.sample.log_base, labels)

    def neighbours(self, estimate: Estimate, least: float) -> Neighbours:
        """For each row, the components with at least ``least`` times its largest r_ic."""
        keys = np.empty(len(self.sample.repeats), np.intp)
        flags = np.zeros((len(keys), estimate.k), np.uint8)

        def on_block(rows: slice) -> list[Any]:
            passes = self._passes(estimate, rows)
            return [
                passes.neighbours(estimate.roots, estimate.theta, least, keys[rows], flags[rows])
            ]

        (log_likelihood,) = self._sum_over_blocks(on_block, self.step_cost(estimate.k))
        return Neighbours(log_likelihood, keys, flags)

    # The sums from which ``information.py`` builds the gradient and the Hessian.

    def score_sums(
        self,
        estimate: Estimate,
        directions: Array,
        places: Any = None,
        responsibilities: Array | None = None,
    ) -> list[Array]:
        """Sums of the scores u_ic = ∂ log f(x_i | θ_c), along the q ``directions`` of a chart.

        The first result is Σ_i w_i r_ic (1, u_ic)(1, u_ic)ᵀ, of shape (k, 1 + q, 1 + q). The second
        is Σ_i w_i t_i t_iᵀ, where t_i begins with the r_ic, and has each r_ic u_ic added at the
        indices ``places[c]``. With a logit membership, t_i ends with each π_c(z_i) z_i. Without
        ``places``, only the first row of the first is computed.
        """
        n_parameters = self.family.n_parameters(estimate.k)
        row_cost = min(n_parameters**2 // 2, BLOCK_COST // _SCORE_BLOCK_ROWS)
        cost = self.step_cost(estimate.k) + len(self.sample.repeats) * row_cost

        def on_block(rows: slice) -> list[Array]:
            passes = self._passes(estimate, rows, responsibilities)
            return passes.score_sums(estimate.roots, estimate.theta, directions, places)

        return self._sum_over_blocks(on_block, cost)

    def second_order(self, estimate: Estimate, chart: Chart, places: Any) -> list[Array]:
        """The masses, the two ``score_sums`` and the chart's curvature, each a sum over rows.

        Design weights add a fifth: the second of the ``score_sums``, with the squared weights.
        """
        expectation = self.e_step(estimate)
        moments, outer = self.score_sums(estimate, chart.directions, places)

        @cache
        def responsibilities() -> Array:
            return self.per_row("responsibilities", estimate)

        def gradient_in(other: Chart) -> Array:
            moved = Estimate(estimate.roots, other.theta)
            return self.score_sums(moved, other.directions, None, responsibilities())[0][:, 0, 1:]

        def rows() -> tuple[Array, Array, Array]:
            return self.sample.values, self.sample.repeats, responsibilities()

        curvature = chart.curvature(Sums(expectation.statistics, moments, gradient_in, rows))
        sums = [expectation.masses, moments, outer, curvature]
        if self.sample.squares is not None:
            squared = self.sample.with_rows(self.sample.values, self.sample.squares)
            _, outer = replace(self, sample=squared).score_sums(estimate, chart.directions, places)
            sums.append(outer)
        return sums

    # How the work reaches the compiled code.

    def step_cost(self, k: int) -> int:
        """The multiply-adds of one EM step with k components."""
        per_row = k if self.near is None else math.ceil(self.near.sum() / len(self.near))
        return len(self.sample.repeats) * (per_row + 1) * self._component_cost

    @cached_property
    def _component_cost(self) -> int:
        kernel = self.family.kernel(1)
        return round(kernel.cost_factor * (EXP_COST + 2 * kernel.n_sums))

    def _shares_rows_among_threads(self, k: int) -> bool:
        """Whether one pass has enough blocks of rows to be worth threads."""
        return self.step_cost(k) > 2 * BLOCK_COST and len(self.sample.repeats) >= 2 * MIN_ROWS

    def _passes(
        self, estimate: Estimate, rows: slice, responsibilities: Array | None = None
    ) -> native.Passes:
        """The compiled passes over these rows. Any ``responsibilities`` replace the E step's."""
        return native.Passes(
            self.family.kernel(estimate.k),
            self.sample.values[rows],
            self.sample.repeats[rows],
            estimate.noise,
            None if responsibilities is None else responsibilities[rows],
            self.negligible,
            None if self.near is None else self.near[(rows.start or 0) // TILE_SIZE :],
        )

    def _sum_over_blocks(self, work: Callable[[slice], list[Any]], cost: int) -> list[Any]:
        n_rows = len(self.sample.repeats)
        # Each block prepares every component, which takes as long as a sparse step on many rows.
        wanted = _LEAST_BLOCK_ROWS if self.near is None else _LEAST_SPARSE_BLOCK_ROWS
        least = max(min(wanted, n_rows // _FEWEST_BLOCKS) // MIN_ROWS, 1) * MIN_ROWS
        return summed(map_blocks(work, n_rows, cost // n_rows, self.n_threads, least))

    def _e_step(
        self, roots: Array, theta: Array, responsibilities: Array | None = None
    ) -> list[Any]:
        """The fields of an ``Expectation``, in the form that ``native.Climb`` calls for."""
        estimate = Estimate(roots, theta)

        def on_block(rows: slice) -> list[Any]:
            return self._passes(estimate, rows, responsibilities).sums(roots, theta)

        return self._sum_over_blocks(on_block, self.step_cost(estimate.k))

    def _climb(self, estimate: Estimate, responsibilities: Array | None = None) -> native.Climb:
        """The compiled EM loop. With many rows, it calls back for an E step on threads."""
        passes = self._passes(estimate, slice(None), responsibilities)
        if self._shares_rows_among_threads(estimate.k):
            return native.Climb(passes, partial(self._e_step, responsibilities=responsibilities))
        return native.Climb(passes, None)

    def _steps(
        self, estimate: Estimate, n_steps: int, responsibilities: Array | None
    ) -> Estimate | None:
        climb = self._climb(estimate, responsibilities)
        after = climb.steps(estimate.roots, estimate.theta, n_steps)
        return None if after is None else Estimate(*after)


def per_row(
    output: Output, family: Family, values: Array, estimate: Estimate, n_threads: int | None
) -> NDArray[Any]:
    """One ``Output`` for each row of the encoded ``values``. Any noise is the last component."""
    (result,) = _evaluate([output], family, values, estimate, n_threads)
    if output == "log_density":
        result = np.where(result < IMPOSSIBLE, -np.inf, result + family.log_base(values))
        # A row with no data has the density 1 exactly, whatever the rounding of Σ π_c.
        result[~family.observed(values).any(axis=1)] = 0
    return result


def _evaluate(
    outputs: Sequence[Output],
    family: Family,
    values: Array,
    estimate: Estimate,
    n_threads: int | None,
) -> list[NDArray[Any]]:
    """Several outputs from one pass. The log density is without its base."""
    n_rows = len(values)
    results: dict[str, NDArray[Any]] = {}
    for name in outputs:
        shape = (n_rows, len(estimate.roots)) if name == "responsibilities" else (n_rows,)
        results[name] = np.empty(shape, np.intp if name == "labels" else float)

    def fill(rows: slice) -> None:
        passes = native.Passes(family.kernel(estimate.k), values[rows], None, estimate.noise)
        blocks = {name: result[rows] for name, result in results.items()}
        passes.evaluate(estimate.roots, estimate.theta, **blocks)

    row_cost = estimate.k * (EXP_COST + estimate.theta.shape[1])
    list(map_blocks(fill, n_rows, row_cost, n_threads))  # The blocks run only when asked for.
    return list(results.values())


def flattened(estimate: Estimate) -> Array:
    """Its roots and then its theta, as the compiled climbs take them."""
    return np.concatenate([estimate.roots, estimate.theta.ravel()])


def unflattened(
    numbers: Array, k: int, noise: bool, log_likelihood: float = -math.inf, converged: bool = False
) -> Estimate:
    """The reverse of ``flattened``."""
    n_roots = k + noise
    return Estimate(numbers[:n_roots], numbers[n_roots:].reshape(k, -1), log_likelihood, converged)
