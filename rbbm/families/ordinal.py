"""Ordered answers, such as Likert items: latent classes with adjacent-category logits.

In component c, an item with the levels m = 0, …, L − 1 has

    log P(m + 1) / P(m) = location_c − threshold_m,

where the thresholds are common to the components and sum to 0. Unlike cumulative logits, these make
an exponential family whose statistics are the counts of the levels. So the E step is that of
``Categorical``, the M step is concave, and the thresholds need not be kept in order.

theta has the logarithms of the levels' probabilities, up to a constant in each item.

References
----------
Agresti, A. (2010). Analysis of Ordinal Categorical Data, second edition. Wiley.
Masters, G. N. (1982). A Rasch model for partial credit scoring. Psychometrika 47, 149–174.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Flags, Table, plain_answer
from rbbm.diagnostics import InputError, error
from rbbm.families.categorical import Categorical
from rbbm.families.chart import Chart, Sums
from rbbm.families.dimension import ordinal_dimension
from rbbm.families.entries import REAL, Entry
from rbbm.families.protocols import LimitedByItems, Positioned
from rbbm.kernels.checks import Array

# A step in a chart is sized by the information in its coordinate. A location near infinity has
# almost none, so no step may change a logit by more than this.
_LONGEST_STEP = 5
# A fit only approaches a probability of 0, so one below this counts as that.
_NEVER = 1e-10


@dataclass(frozen=True, repr=False)
class Ordinal(Categorical, LimitedByItems, Positioned):
    """Latent classes for ordered answers. A class has one location on each item.

    The log odds of each level against the one below it are the class's location less a threshold.
    An item's thresholds are common to the classes, and sum to 0.

    Its parameters are "location", (k, d); "threshold", (k, d, the most levels − 1); and the
    "probability" of each level, as for ``Categorical``. Both of the last have zeros past an item's
    last level. After a fit, ``categories`` has each item's levels in their order. A level that no
    row gives is left out.

    Parameters
    ----------
    levels : list or None
        The answers from the lowest to the highest, for all the columns. By default a column must
        hold numbers, or be an ordered categorical.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> survey = pd.DataFrame({"argues": ["never"] * 4 + ["at times"] * 2 + ["often"]})
    >>> family = rbbm.families.Ordinal(levels=["never", "at times", "often"])
    >>> model = rbbm.Mixture(family, 1).fit(survey)
    >>> model.family_.categories["argues"]
    ['never', 'at times', 'often']
    >>> model.parameters_["location"].round(2)
    array([[-0.69]])
    """

    name = "ordinal"

    levels: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        if self.levels is None:
            return
        if np.ndim(self.levels) != 1:
            raise InputError(f"levels must be a list of answers in order, not {self.levels!r}")
        levels = tuple(map(plain_answer, self.levels))
        if len(set(levels)) < len(levels):
            raise InputError(f"levels must all differ, unlike {list(levels)}")
        vars(self)["levels"] = levels

    def _in_order(self, answers: set[Any], table: Table, column: int) -> list[Any]:
        name = table.names[column]
        order = self.levels or table.levels_of(name, if_ordered=True)
        if not order:
            text = sorted(answer for answer in answers if isinstance(answer, str))
            if text:
                raise error(
                    "column {column!r} has text such as {answer!r}, whose order is not known. Code "
                    "its answers as numbers, or list them from the lowest to the highest in "
                    "{ordinal_levels}",
                    column=name,
                    answer=text[0],
                )
            return sorted(answers)
        unlisted = sorted(answers - set(order), key=str)
        if unlisted:
            raise error(
                "column {column!r} has the answer {answer!r}, which is not among the levels "
                "{order}: add it to them, or make it a missing cell",
                column=name,
                answer=unlisted[0],
                order=list(order),
            )
        return [level for level in order if level in answers]

    # The density, and its maximum.

    @cached_property
    def _n_levels(self) -> NDArray[np.intp]:
        return np.array(self.learnt["outcomes"], np.intp)

    @cached_property
    def _ranks(self) -> Array:
        """The number m of each level within its item."""
        return np.concatenate([np.arange(float(n)) for n in self._n_levels])

    @cached_property
    def _is_inner(self) -> Flags:
        """Whether a level is neither the first nor the last of its item."""
        return np.asarray((self._ranks > 0) & (self._ranks < self._n_levels[self._groups] - 1))

    def _normalised(self, theta: Array) -> Array:
        largest = np.maximum.reduceat(theta, self.ends - self._n_levels, axis=1)
        logs = theta - largest[:, self._groups]
        return np.ascontiguousarray(logs - np.log(self.totals(np.exp(logs)))[:, self._groups])

    def probabilities(self, theta: Array) -> Array:
        return np.exp(self._normalised(theta))

    def kernel(self, k: int) -> native.Kernel:
        return native.Ordinal(k, len(self._groups), len(self.shared), self.ends)

    def positions(self, values: Array) -> Array:
        """Each answer on a scale from 0 to 1. A missing one is in the middle."""
        shares = self.totals(values * self._ranks) / np.maximum(self._n_levels - 1, 1)
        return np.where(self.observed(values), shares, 0.5)

    def start(self, values: Array, like: Array) -> Array:
        """A bell around each answer, with the same width for every row, is within the model."""
        span = np.maximum(self._n_levels - 1, 1)[self._groups]
        answers = self.positions(values)[:, self._groups] * span
        return np.ascontiguousarray(-((self._ranks - answers) ** 2) / span)

    @cached_property
    def shared(self) -> Flags:
        """Each level but an item's first has a coordinate. The last one's is the location."""
        return np.asarray(self._is_inner[self._ranks > 0])

    @cached_property
    def _basis(self) -> Array:
        """How theta changes with each coordinate, (q, width).

        A location adds m to the log probability of level m. Any other adds 1 to its own level's.
        """
        own_level = np.eye(len(self._ranks))
        whole_item = (self._groups[:, None] == self._groups) * self._ranks
        has_coordinate = self._ranks > 0
        return np.where(self.shared[:, None], own_level[has_coordinate], whole_item[has_coordinate])

    def _sides(self, theta: Array) -> tuple[Flags, Flags]:
        """Whether each component never answers below each level, and whether never above it."""
        p, same_item = self.probabilities(theta), self._groups[:, None] == self._groups
        is_below = same_item & (self._ranks[:, None] < self._ranks)
        return p @ is_below < _NEVER, p @ is_below.T < _NEVER

    def _separating_levels(self, theta: Array) -> Flags:
        """The inner levels that no component has answers on both sides of.

        The likelihood then rises for ever as the thresholds around the level move apart.
        """
        never_below, never_above = self._sides(theta)
        return np.asarray(self._is_inner & (never_below | never_above).all(axis=0))

    def chart(self, theta: Array) -> Chart:
        """The coordinate of a separating level is held, since H would be singular with it."""
        theta = self._normalised(theta)
        p = np.exp(theta)
        # A coordinate bears on one item, whose normalising constant takes off its mean.
        in_item = self._groups[self._ranks > 0, None] == self._groups
        slopes = self._basis - (p @ self._basis.T)[:, :, None] * in_item

        def curvature(sums: Sums) -> Array:
            expected_counts = self.totals(sums.statistics)[:, self._groups] * p
            return np.asarray((slopes * expected_counts[:, None]) @ slopes.mT)

        def moved(steps: Array) -> Chart:
            return self.chart(theta + steps.clip(-_LONGEST_STEP, _LONGEST_STEP) @ self._basis)

        held = self._separating_levels(theta)[self._ranks > 0]
        return Chart(theta, slopes.reshape(len(theta), -1), moved, curvature, held)

    # No probability is exactly 0, and what is known of free probabilities does not hold here.

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        yield from ()

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        return theta

    def conjugate(self, values: Array, repeats: Array) -> None:
        return None

    def design(self, values: Array) -> None:
        return None

    def moments(self, values: Array) -> Array:
        return np.zeros(len(values))

    def too_few_items(self, k: int, others: Sequence[Self]) -> str | None:
        needed = self.n_parameters(k) + sum(part.n_parameters(k) - (k - 1) for part in others)
        n_levels = np.concatenate([part._n_levels for part in (self, *others)])
        known = ordinal_dimension(n_levels, k, needed)
        if known == needed:
            return None
        return (
            f"the questions are too few to identify {k} components: they determine {known} of the "
            f"{needed} parameters, so other mixtures may fit exactly as well"
        )

    # Back to the user's units.

    def parameters(self, theta: Array) -> dict[str, Array]:
        locations = np.zeros((len(theta), len(self.ends)))
        thresholds = np.zeros((*locations.shape, self._n_levels.max() - 1))
        for j, logs in enumerate(np.split(theta, self.ends[:-1], axis=1)):
            log_odds = np.diff(logs, axis=1)
            if log_odds.size:
                locations[:, j] = log_odds.mean(axis=1)
                thresholds[:, j, : log_odds.shape[1]] = locations[0, j] - log_odds[0]
        return {"location": locations, "threshold": thresholds} | super().parameters(theta)

    def entries(self, theta: Array) -> Iterator[Entry]:
        """A threshold is named by the levels on its two sides. A single one is 0, and left out."""
        is_separated = self.totals(self._separating_levels(theta)[None].astype(float))[0] > 0
        never_below, never_above = self._sides(theta)
        is_at_end = never_below[:, self.ends - 1] | never_above[:, self.ends - self._n_levels]
        for j, (column, levels) in enumerate(self.categories.items()):
            if len(levels) > 1:
                infinite = tuple(np.flatnonzero(is_at_end[:, j] | is_separated[j]).tolist())
                yield Entry("location", (j,), REAL, column, infinite_in=infinite)
        for j, (column, levels) in enumerate(self.categories.items()):
            if len(levels) > 2:
                infinite = tuple(range(len(theta))) if is_separated[j] else ()
                for m, (below, above) in enumerate(pairwise(levels)):
                    detail = f"{below}|{above}"
                    yield Entry("threshold", (j, m), REAL, column, detail, infinite_in=infinite)
        yield from super().entries(theta)
