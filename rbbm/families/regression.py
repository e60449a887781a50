"""Components that are regressions of one response on covariates.

``measured.py`` and ``counted.py`` have the kinds of response. A row is encoded as a *record*: the
response, its *size*, which is its trials or the logarithm of its exposure, 1 or 0 for whether it
has a response, and the row of the design matrix.

The engine's *units* are the records. With a ``subject`` they are the subjects instead, and a unit's
value is only its number: the family then holds the records, in ``subjects``.

theta has the p coefficients, and then the parameters of the response's *spread*, such as log σ.

References
----------
Grün, B. and Leisch, F. (2008). FlexMix version 2: finite mixtures with concomitant variables and
varying and constant parameters. Journal of Statistical Software 28(4), 1–35.
Lambert, D. (1992). Zero-inflated Poisson regression, with an application to defects in
manufacturing. Technometrics 34, 1–14.
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.design import Design, column_named, response_values
from rbbm.data.formula import Terms
from rbbm.data.subjects import Subjects
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import InputError
from rbbm.families.base import with_learnt
from rbbm.families.chart import Chart, Sums, differenced_curvature
from rbbm.families.entries import COEFFICIENT, LIMITS, REAL, Entry, Trait
from rbbm.families.linear import Linear
from rbbm.families.protocols import (
    Itemised,
    Noisy,
    Positioned,
    Profiled,
    Redrawn,
    Separable,
    StartedFromSubsets,
)
from rbbm.kernels.checks import Array

RESPONSE, SIZE, PRESENT, DESIGN = 0, 1, 2, slice(3, None)
"""The columns of a record."""

# A parameter of the spread is a logarithm, so a Newton step moves it by at most this much.
_LONGEST_STEP = 5


@dataclass(frozen=True, repr=False)
class Regression(
    Linear, Itemised, Noisy, Positioned, Profiled, Redrawn, Separable, StartedFromSubsets
):
    """The parameters are "coefficient", (k, p), and those of the response's spread."""

    names_its_columns = True

    response: Terms = Terms()  # noqa: RUF009  A named tuple cannot be changed.
    own: Terms = Terms()  # noqa: RUF009
    common: Terms = Terms()  # noqa: RUF009
    noise: bool = False  # Whether a point mass at 0, or a uniform, is beside the components.
    subject: Hashable = None  # The column that says whose each row is.
    leaves_out: bool = False  # Whether a collinear column is left out, and not refused.
    subjects: Subjects | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name in "response", "own", "common":  # A file gives them back as plain tuples.
            object.__setattr__(self, name, Terms(*getattr(self, name)))

    def __repr__(self) -> str:
        return f"<{self.name} of {self.response_name} on {', '.join(self.design.names)}>"

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"subjects": None}

    @property
    def response_name(self) -> str:
        return self.response.terms[0][0]

    # What depends on the kind of response.

    @abstractmethod
    def _learn_response(self, table: Table, weights: Array) -> dict[str, Any]:
        """What ``_responses`` needs."""

    @abstractmethod
    def _responses(self, table: Table) -> tuple[Array, Array]:
        """Each row's response, which is NaN if it is missing, and its size."""

    @abstractmethod
    def _linked(self, records: Array) -> Array:
        """Each response on the scale of the linear predictor, roughly and always finite."""

    @abstractmethod
    def _record_kernel(self, k: int) -> native.Kernel:
        """The kernel for single records. With subjects, ``kernel`` wraps it."""

    @abstractmethod
    def _record_base(self, records: Array) -> Array:
        """``log_base``, for each record."""

    @abstractmethod
    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        """A response for each linear predictor, with its row of the spread's parameters."""

    @abstractmethod
    def mean_of(self, predictors: Array) -> Array:
        """The inverse of the link: the mean response, for one trial or one unit of exposure."""

    @abstractmethod
    def slope_of_mean(self, means: Array) -> Array:
        """The derivative of ``mean_of``, where it has these values."""

    def sizes(self, table: Table) -> Array:
        """The factor from ``mean_of`` to each row's own mean."""
        return np.ones(len(table))

    @property
    def _initial_spread(self) -> Array:
        return np.zeros(0)

    @property
    def _spread_limits(self) -> Array:
        """The least and the greatest of each parameter of the spread, (2, ·)."""
        return np.outer([-np.inf, np.inf], np.ones(len(self._initial_spread)))

    @property
    def _shared_spread(self) -> Flags:
        return np.zeros(len(self._initial_spread), bool)

    def _spread_parameters(self, spread: Array) -> dict[str, Array]:
        return {}

    def _curvature(self, statistics: Array) -> Array | None:
        """Minus the Hessian of Σ r log f, where the statistics give it."""
        return None

    def _log_noise(self, values: Array, responses: Array) -> Array:
        """The noise of counts is a point mass at 0."""
        return np.where(responses > 0, native.NO_DENSITY, 0)

    def _drawn_noise(self, n: int, rng: Any) -> Array:
        return np.zeros(n)

    # From a table to records.

    def read(self, table: Table) -> Table:
        return table

    def _response_table(self, table: Table) -> Table:
        """The table with the response in the place of its column. New rows may lack that."""
        (name,) = self.columns
        others = [j for j, other in enumerate(table.names) if other != name]
        response = np.full(len(table), np.nan)
        if name in table.names:
            response = response_values(table, self.response)
        columns = [response, *(table.columns[j] for j in others)]
        return replace(table, columns=columns, names=(name, *(table.names[j] for j in others)))

    def fitted_to(self, table: Table, weights: Array) -> Self:
        table = table.blanked(weights == 0)
        learnt: dict[str, Any] = {"columns": (column_named(table, self.response.variables[0]),)}
        learnt |= with_learnt(self, learnt)._learn_response(table, weights)
        responses, _ = with_learnt(self, learnt)._responses(table)
        is_present = ~np.isnan(responses)
        table.select(learnt["columns"]).refuse_empty(is_present[:, None])
        weights = weights * is_present
        learnt["design"] = Design.learnt(
            table, weights, self.own, self.common, self.leaves_out
        ).as_data()
        family = with_learnt(self, learnt)
        return with_learnt(self, learnt | family._pooled(family.records(table), weights))

    def _pooled(self, records: Array, weights: Array) -> dict[str, Any]:
        """The least squares of the linked responses, from which a search starts."""
        shares = weights / weights.sum()
        return {"pooled": np.einsum("i,ij", shares * self._linked(records), records[:, DESIGN])}

    def observed_responses(self, table: Table) -> Array:
        """As numbers, on the scale of the formula's left-hand side. A missing one is NaN."""
        return self._responses(table)[0]

    def observed_sizes(self, table: Table) -> Array:
        """``sizes``, which here may be missing where the response is."""
        return np.ones(len(table))

    def records(self, table: Table) -> Array:
        """A row without a response has only zeros, and its covariates are not looked at."""
        responses, sizes = self._responses(table)
        is_present = ~np.isnan(responses)
        records = np.empty((len(table), 3 + self.p))
        records[:, RESPONSE] = np.where(is_present, responses, 0)
        records[:, SIZE] = np.where(is_present, sizes, 0)
        records[:, PRESENT] = is_present
        records[:, DESIGN] = self.design.matrix(table, is_present)
        return records

    def encode(self, table: Table) -> Array:
        assert self.subject is None, "the rows of subjects go through with_subjects"
        records = self.records(table)
        return self._with_noise(records, records[:, RESPONSE])

    def with_subjects(self, table: Table, owners: NDArray[np.intp]) -> tuple[Self, Array]:
        """The family with the records of these rows, and the values of their ``owners``."""
        records = self.records(table)
        return self._holding(Subjects.of(records, owners, records[:, PRESENT] > 0))

    def _holding(self, subjects: Subjects) -> tuple[Self, Array]:
        """The family that holds these subjects, and their values."""
        events = subjects.totals(subjects.records[:, RESPONSE])
        numbers = np.arange(len(subjects), dtype=float)[:, None]
        return replace(self, subjects=subjects), self._with_noise(numbers, events)

    def _with_noise(self, values: Array, responses: Array) -> Array:
        """Any noise gets a last column for its log density. A subject has its total response."""
        if not self.noise:
            return values
        return np.column_stack([values, self._log_noise(values, responses)])

    # The units, which are records or subjects.

    def _own_records(self, values: Array) -> Array:
        return values[:, : 3 + self.p]

    def _record_sums(self, records: Array) -> Array:
        """What ``positions`` adds up: 1, the squared length of x, and x times the residual."""
        own = records[:, DESIGN][:, : self.design.n_own]
        residuals = self._linked(records) - records[:, DESIGN] @ self.initial[: self.p]
        squares = np.einsum("ij,ij->i", own, own)
        return np.column_stack([records[:, PRESENT], squares, own * residuals[:, None]])

    @cached_property
    def _of_subjects(self) -> tuple[Array, Array]:
        """Each subject's base, and its ``_record_sums``."""
        assert self.subjects
        records = self.subjects.records
        bases, sums = self._record_base(records), self._record_sums(records)
        return self.subjects.totals(bases), self.subjects.totals(sums)

    def observed(self, values: Array) -> Flags:
        if self.subjects is None:
            return values[:, PRESENT, None] > 0
        return self.subjects.counts[values[:, :1].astype(np.intp)] > 0

    def log_base(self, values: Array) -> Array:
        if self.subjects is None:
            return self._record_base(self._own_records(values))
        return self._of_subjects[0][values[:, 0].astype(np.intp)]

    def positions(self, values: Array) -> Array:
        """How each unit would change the own coefficients of the pooled fit.

        For one row, that is the least change which takes the plane through it. For a subject of
        many rows it is about the change to the subject's own least squares.
        """
        if self.subjects is None:
            sums = self._record_sums(self._own_records(values))
        else:
            sums = self._of_subjects[1][values[:, 0].astype(np.intp)]
        rank = np.minimum(sums[:, :1], self.design.n_own)
        return np.asarray(sums[:, 2:] * rank / (sums[:, 1:2] + 1e-300))

    @property
    def subset_size(self) -> int:
        """Twice the records that fix a plane and its spread, so that few starts are spurious."""
        per_unit = 1 if self.subjects is None else self.subjects.counts.mean()
        return math.ceil(2 * (self.design.n_own + 1) / per_unit)

    def start(self, values: Array, like: Array) -> Array:
        theta, n_own = like.copy(), self.design.n_own
        theta[:, :n_own] = self.initial[:n_own] + self.positions(values)
        return theta

    # The density, and its maximum.

    def kernel(self, k: int) -> native.Kernel:
        if self.subject is None:
            return self._record_kernel(k)
        subjects = self.subjects or Subjects.none(3 + self.p)
        return native.BySubject(k, self._record_kernel(k), subjects.records, subjects.starts)

    @cached_property
    def initial(self) -> Array:
        return np.concatenate([self.learnt["pooled"], self._initial_spread])

    @cached_property
    def shared(self) -> Flags:
        return np.concatenate([np.arange(self.p) >= self.design.n_own, self._shared_spread])

    def n_parameters(self, k: int) -> int:
        """Any noise adds its weight."""
        return super().n_parameters(k) + self.noise

    def chart(self, theta: Array) -> Chart:
        p, limits = self.p, self._spread_limits
        theta = np.hstack([theta[:, :p], theta[:, p:].clip(*limits)])

        def moved(steps: Array) -> Chart:
            steps = np.hstack([steps[:, :p], steps[:, p:].clip(-_LONGEST_STEP, _LONGEST_STEP)])
            return self.chart(theta + steps)

        def curvature(sums: Sums) -> Array:
            exact = self._curvature(sums.statistics)
            return differenced_curvature(chart, sums, self.shared) if exact is None else exact

        on_limit = (np.abs(theta[0, p:] - limits) < 1e-9).any(axis=0)
        held = np.concatenate([np.zeros(p, bool), on_limit])
        chart = Chart(theta, np.zeros((len(theta), 0)), moved, curvature, held)
        return chart

    def unbounded(self, statistics: Array) -> dict[str, Flags]:
        return {COEFFICIENT: self.unbounded_coefficients(statistics)}

    # Back to the user's units.

    def _in_units(self, coefficients: Array) -> Array:
        """Those that give the linear predictor of the response as the user knows it."""
        return coefficients

    def parameters(self, theta: Array) -> dict[str, Array]:
        coefficients = self.design.coefficients(self._in_units(theta[:, : self.p]))
        return {COEFFICIENT: coefficients} | self._spread_parameters(theta[:, self.p :])

    def entries(self, theta: Array) -> Iterator[Entry]:
        for j, name in enumerate(self.design.names):
            yield Entry(COEFFICIENT, (j,), REAL, name)
        for name, value in self._spread_parameters(theta[:, self.p :]).items():
            if value.ndim == 1:
                yield Entry(name, (), LIMITS[name], kurtosis=15)

    def profile(self, theta: Array) -> list[Trait]:
        parameters: dict[str, Any] = self.parameters(theta)
        return [
            Trait(entry.column, entry.parameter, parameters[entry.parameter][:, *entry.place])
            for entry in self.entries(theta)
            if entry.detail in (None, entry.column)
        ]

    def predictors(self, table: Table, theta: Array) -> Array:
        """Each component's linear predictor for each row, (n, k)."""
        return np.asarray(self.design.matrix(table) @ self._in_units(theta[:, : self.p]).T)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        means = self.mean_of(self.predictors(table, theta)) * responsibilities[:, : len(theta)]
        return [means.sum(axis=1) * self.sizes(table)]

    def _redrawn(self, records: Array, theta: Array, labels: NDArray[np.intp], rng: Any) -> Array:
        """The records with new responses. The noise has the label k."""
        own = theta[np.minimum(labels, len(theta) - 1)]
        predictors = np.einsum("ij,ij->i", records[:, DESIGN], own[:, : self.p])
        drawn = self._drawn(predictors, records[:, SIZE], own[:, self.p :], rng)
        records = records.copy()
        drawn = np.where(labels < len(theta), drawn, self._drawn_noise(len(labels), rng))
        records[:, RESPONSE] = drawn * records[:, PRESENT]
        return records

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        records = self._redrawn(self._own_records(values), theta, labels, rng)
        return self._with_noise(records, records[:, RESPONSE])

    def redrawn_subjects(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> tuple[Self, Array]:
        """New subjects with the covariates of these, from the components that the labels name."""
        assert self.subjects
        subjects = self.subjects.take(values[:, 0].astype(np.intp))
        return self._holding(self._with_new_responses(subjects, theta, labels, rng))

    def _with_new_responses(
        self, subjects: Subjects, theta: Array, labels: NDArray[np.intp], rng: Any
    ) -> Subjects:
        records = self._redrawn(subjects.records, theta, labels[subjects.owners], rng)
        return replace(subjects, records=records)

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        raise InputError("a regression has no model of its covariates, so it cannot draw new rows")
