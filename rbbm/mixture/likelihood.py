"""The passes of a mixture over its rows, in blocks on threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import BLOCK_COST, EXP_COST, MIN_ROWS, in_blocks, map_blocks, summed
from rbbm.mixture.sample import Sample

Output = Literal["log_density", "responsibilities", "labels", "certainty"]
IMPOSSIBLE = -1e199  # below this, a height stands for the logarithm of 0
_CLIMB_BLOCKS = 4  # the work of a block of climbs, most of which end long before their last step
_CONVERGED, _DEGENERATE = int(native.Status.CONVERGED), int(native.Status.DEGENERATE)


class Point(NamedTuple):
    """A mixture. Its ``height`` is the total log-likelihood, less the sample's constant."""

    roots: Array  # of the weights, up to a factor; one more than theta has rows, for noise
    theta: Array
    height: float = -np.inf
    converged: bool = False

    @property
    def weights(self) -> Array:
        return np.asarray(self.roots**2 / (self.roots**2).sum())

    @property
    def noise(self) -> bool:
        return len(self.roots) > len(self.theta)

    def joined(self, theta: Array, weight: float) -> "Point":
        """With these components before its own, each of this weight. It keeps its height."""
        roots = np.sqrt(np.concatenate([np.full(len(theta), weight), self.weights]))
        return Point(roots, np.vstack([theta, self.theta]), self.height)


def _evaluated(
    outputs: Sequence[Output], family: Family, values: Array, point: Point, n_threads: int | None
) -> list[NDArray[Any]]:
    """In one pass. A log density lacks its base."""
    n, k = len(values), len(point.theta)
    shapes = {"responsibilities": (n, len(point.roots))}
    outs = {
        name: np.empty(shapes.get(name, n), np.intp if name == "labels" else float)
        for name in outputs
    }

    def work(rows: slice) -> None:
        passes = native.Passes(family.kernel(k), values[rows], None, point.noise)
        passes.evaluate(*point[:2], **{name: out[rows] for name, out in outs.items()})

    for _ in map_blocks(work, n, k * (EXP_COST + point.theta.shape[1]), n_threads):
        pass
    return list(outs.values())


def per_row(
    output: Output, family: Family, values: Array, point: Point, n_threads: int | None
) -> NDArray[Any]:
    """A row's ``certainty`` is its largest responsibility. Noise is the last component."""
    (out,) = _evaluated([output], family, values, point, n_threads)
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
    def _component_cost(self) -> int:
        return EXP_COST + 2 * self.family.kernel(1).n_sums

    def cost(self, k: int) -> int:
        """The multiply-adds of one EM step."""
        return len(self.sample.repeats) * (k + 1) * self._component_cost

    def _is_spread(self, k: int) -> bool:
        """Whether a pass has enough blocks of rows for threads."""
        return self.cost(k) > 2 * BLOCK_COST and len(self.sample.repeats) >= 2 * MIN_ROWS

    def _passes(self, point: Point, rows: slice, given: Array | None) -> native.Passes:
        data = self.sample.values[rows], self.sample.repeats[rows]
        fixed = None if given is None else given[rows]
        return native.Passes(
            self.family.kernel(len(point.theta)), *data, point.noise, fixed, self.negligible
        )

    def _summed(self, work: Callable[[slice], list[Any]], cost: int) -> list[Any]:
        n = len(self.sample.repeats)
        return summed(map_blocks(work, n, cost // n, self.n_threads))

    def per_row(self, output: Output, point: Point) -> NDArray[Any]:
        return per_row(output, self.family, self.sample.values, point, self.n_threads)

    def explained(self, point: Point) -> tuple[Array, Array, NDArray[np.intp]]:
        """Each row's responsibilities, its log density, and the component that holds it."""
        outputs: list[Output] = ["responsibilities", "log_density", "labels"]
        r, logs, labels = _evaluated(
            outputs, self.family, self.sample.values, point, self.n_threads
        )
        return r, logs + self.sample.log_base, r[:, :-1].argmax(axis=1) if point.noise else labels

    def sums(self, roots: Array, theta: Array, given: Array | None = None) -> list[Any]:
        """The height, each component's mass and its statistics."""
        passes = partial(self._passes, Point(roots, theta), given=given)
        return self._summed(lambda rows: passes(rows).sums(roots, theta), self.cost(len(theta)))

    def score_sums(
        self, point: Point, directions: Array, places: Any = None, given: Array | None = None
    ) -> list[Array]:
        """As ``Passes.score_sums`` describes them."""
        k, side = len(point.theta), self.family.n_parameters(len(point.theta))
        # Each block has matrices of its own to set up and add, which its rows must pay for.
        cost = self.cost(k) + len(self.sample.repeats) * min(side**2 // 2, BLOCK_COST // 4096)
        passes = partial(self._passes, point, given=given)
        return self._summed(lambda s: passes(s).score_sums(*point[:2], directions, places), cost)

    def second_order(self, point: Point, chart: Chart, places: Any) -> list[Array]:
        """The masses, the two ``score_sums`` and the chart's curvature, each a sum over rows.

        Design weights add a fifth: the second of the ``score_sums``, with the squared weights.
        """
        _, mass, sums = self.sums(*point[:2])
        moments, outer = self.score_sums(point, chart.directions, places)
        given = cache(lambda: self.per_row("responsibilities", point))

        def gradient_in(other: Chart) -> Array:
            there = Point(point.roots, other.theta)
            return self.score_sums(there, other.directions, None, given())[0][:, 0, 1:]

        found = [mass, moments, outer, chart.curvature(Sums(sums, moments, gradient_in))]
        if (squares := self.sample.squares) is not None:
            squared = replace(self, sample=self.sample.with_rows(self.sample.values, squares))
            found.append(squared.score_sums(point, chart.directions, places)[1])
        return found

    def _climb(self, point: Point, given: Array | None = None) -> native.Climb:
        """A few rows are climbed in one compiled call, and many with each pass on threads."""
        gather = partial(self.sums, given=given) if self._is_spread(len(point.theta)) else None
        return native.Climb(self._passes(point, slice(None), given), gather)

    def stepped(self, point: Point, n_steps: int, given: Array | None = None) -> Point | None:
        """After plain EM steps, or M steps on ``given`` responsibilities. None if one fails."""
        after = self._climb(point, given).steps(*point[:2], n_steps)
        return after and Point(*after)

    def started(self, roots: Array, rows: NDArray[np.intp], given: Array) -> Point | None:
        """A component at each of these rows, and then fitted to the ``given`` responsibilities."""
        values = self.sample.values[rows]
        theta = self.family.start(values, np.tile(self.family.initial, (len(values), 1)))
        return self.stepped(Point(roots, theta), 2, given)

    def em(
        self,
        starts: Sequence[Point],
        max_steps: int,
        tol: float,
        ahead: bool = False,
        rival: float = -np.inf,
        hope: float = np.inf,
    ) -> list[Point]:
        """Accelerated EM from starts of one size. Those that degenerate are left out.

        With ``ahead``, a point is one step past the one whose height it has, for a climb to go on.
        One is given up if it trails the ``rival`` or another by ``hope`` times its recent gain.
        """
        if not starts:
            return []
        size, (k, width) = len(starts[0].roots), starts[0].theta.shape
        flat = np.concatenate([part.ravel() for start in starts for part in start[:2]])
        flat = flat.reshape(len(starts), -1)

        def work(rows: Array, rival: float) -> list[Point]:
            heights, statuses = self._climb(starts[0]).run(rows, max_steps, tol, ahead, rival, hope)
            return [
                Point(row[:size], row[size:].reshape(k, width), height, status == _CONVERGED)
                for row, height, status in zip(rows, heights, statuses, strict=True)
                if status != _DEGENERATE
            ]

        each = 1 + _CLIMB_BLOCKS * BLOCK_COST // (self.cost(k) * max_steps)
        found, rest = work(flat[:each], rival), flat[each:]
        rival = max([rival, *(point.height for point in found)])
        threads = 1 if self._is_spread(k) else self.n_threads
        blocks = in_blocks(lambda some: work(rest[some], rival), len(rest), each, threads)
        return found + [point for block in blocks for point in block]

    def degenerate(self, point: Point) -> bool:
        """By the family's rule for what a climb does not refuse by itself."""
        squares = point.roots * point.roots
        rows = squares[: len(point.theta)] * (self.sample.n / (point.roots @ point.roots))
        return self.family.degenerate(point.theta, rows)

    def status(self, point: Point) -> native.Status:
        return self._passes(point, slice(1), None).status(*point[:2])
