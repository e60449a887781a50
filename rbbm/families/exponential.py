"""The base of users' own families."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.families.base import Family, with_learnt
from rbbm.families.chart import Chart, Sums
from rbbm.families.counts import PSEUDOCOUNT
from rbbm.families.protocols import Positioned, Unbounded
from rbbm.kernels.checks import Array

# Central differences in theta take this step, which suits second derivatives.
_STEP = 1e-4
# A term of the log density that is larger than this shows that a component has collapsed.
_MOST_CANCELLATION = 1e10
# The fit of one component must stay below that by this factor, to leave room for narrower ones.
_NARROWEST = 1e4


class ExponentialFamily(Family, Positioned, Unbounded):
    """Independent columns, each with the log density T(x)·η(θ) − A(θ) + log h(x).

    A subclass gives four functions of one column: ``statistics``, ``natural``,
    ``log_partition`` and ``estimate``. It may add ``log_measure``, ``named``, ``random`` for
    ``sample``, and ``mean`` for ``impute``. θ has a row of q numbers for each component. They
    should be of order one and free of constraints, as the logarithm of a rate is.

    The passes over the rows are compiled, and the derivatives of η and A are found by differences.
    With q > 1 a density may be unbounded, so a component of fewer than 2q rows is degenerate.

    Examples
    --------
    Waiting times, with θ the logarithm of the rate:

    >>> import numpy as np, rbbm
    >>> class Waiting(rbbm.families.ExponentialFamily):
    ...     def statistics(self, x):
    ...         return x[:, None]
    ...     def natural(self, theta):
    ...         return -np.exp(theta)
    ...     def log_partition(self, theta):
    ...         return -theta[:, 0]
    ...     def estimate(self, means):
    ...         return -np.log(means)
    ...     def named(self, theta):
    ...         return {"rate": np.exp(theta[:, 0])}
    >>> rbbm.Mixture(Waiting(), 1).fit([1.0, 2.0, 9.0]).parameters_["rate"].round(4)
    array([[0.25]])
    """

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())
        super().__init_subclass__()

    @abstractmethod
    def statistics(self, x: Array) -> Array:
        """T(x), from (n,) to (n, m). A value that gives NaN or infinity is refused."""

    @abstractmethod
    def natural(self, theta: Array) -> Array:
        """η, from (k, q) to (k, m)."""

    @abstractmethod
    def log_partition(self, theta: Array) -> Array:
        """A, from (k, q) to (k,)."""

    @abstractmethod
    def estimate(self, means: Array) -> Array:
        """The θ of maximum likelihood, (k, q), from the means of T, (k, m)."""

    def log_measure(self, x: Array) -> Array:
        """log h(x), from (n,) to (n,)."""
        return np.zeros(len(x))

    def named(self, theta: Array) -> dict[str, Array]:
        """The parameters as users know them, each (k,)."""
        return {f"theta{i}": column for i, column in enumerate(theta.T)}

    def random(self, theta: Array, rng: np.random.Generator) -> Array:
        """One draw for each row of θ."""
        raise NotImplementedError(f"{type(self).__name__} needs random() to draw")

    def mean(self, theta: Array) -> Array:
        """The mean of x for each row of θ."""
        raise NotImplementedError(f"{type(self).__name__} needs mean() to impute")

    def _state(self) -> dict[str, Any]:
        return dict(vars(self))  # A subclass need not be a dataclass.

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        family = cls.__new__(cls)
        family.__dict__.update(state)
        return family

    # A cell's values are T(x), 1 and log h(x), or zeros if it is missing.

    def _cells(self, array: Array) -> Array:
        """The same array, with a row for each cell of the table."""
        return array.reshape(len(array) * len(self.columns), -1)

    def _eta(self, cells: Array) -> Array:
        """(η, −A, 0) for each row of θ: the factors of a cell's values in its log density."""
        return np.column_stack([self.natural(cells), -self.log_partition(cells), 0 * cells[:, 0]])

    def _natural(self, theta: Array) -> Array:
        """Those for every column of each component, or NaN where a component has collapsed."""
        with np.errstate(all="ignore"):
            eta = self._eta(self._cells(theta)).reshape(len(theta), -1)
            return np.where(np.abs(eta * self.learnt["pooled"]) < _MOST_CANCELLATION, eta, np.nan)

    def _estimate(self, sums: Array) -> Array:
        """The M step. A trace of the pooled means gives a component without rows a finite θ."""
        cells = self._cells(sums + 1e-100 * self.learnt["pooled"])
        with np.errstate(all="ignore"):
            return np.array(self.estimate(cells[:, :-2] / cells[:, [-2]])).reshape(len(sums), -1)

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        values = self.encode(table)
        learnt = {"pooled": np.average(values, axis=0, weights=weights)}
        trial = with_learnt(self, learnt | {"columns": table.names})
        table.refuse_empty(trial.observed(values))
        with np.errstate(all="ignore"):
            terms = trial._eta(trial._cells(trial.initial[None])).ravel() * learnt["pooled"]
        if not np.abs(terms).max() < _MOST_CANCELLATION / _NARROWEST:
            raise ValueError(
                f"the terms of the {self.name} family's log density cancel, or are not finite, "
                "even for one component: centre and scale the data, or check estimate()"
            )
        return learnt

    def encode(self, table: Table) -> Array:
        x = table.finite_numbers()
        is_seen = ~np.isnan(x)
        seen = x[is_seen]
        with np.errstate(all="ignore"):
            terms = np.column_stack(
                [self.statistics(seen), np.ones(len(seen)), self.log_measure(seen)]
            )
        values = np.zeros((*x.shape, terms.shape[1]))
        values[is_seen] = terms
        outside = np.asarray(~np.isfinite(values).all(axis=2))
        table.refuse(outside, x, f"{{}} is outside the {self.name} family")
        return values.reshape(len(x), -1)

    def observed(self, values: Array) -> Flags:
        return self._cells(values)[:, -2].reshape(len(values), -1) > 0

    def log_base(self, values: Array) -> Array:
        return np.asarray(self._cells(values)[:, -1].reshape(len(values), -1).sum(axis=1))

    def kernel(self, k: int) -> native.Kernel:
        sizes = len(self.learnt["pooled"]), len(self.initial)
        # With a parameter for its spread, a component can close in on a few rows.
        per_column = len(self.initial) // len(self.columns)
        least_rows = 2 * per_column if per_column > 1 else 0
        return native.Supplied(k, *sizes, self._natural, self._estimate, least_rows)

    @property
    def initial(self) -> Array:
        return np.asarray(self._estimate(self.learnt["pooled"][None])[0])

    def start(self, values: Array, like: Array) -> Array:
        return self._estimate(values + PSEUDOCOUNT * self.learnt["pooled"])

    def positions(self, values: Array) -> Array:
        deviations = values.std(axis=0)
        return np.asarray(values / np.where(deviations > 0, deviations, np.inf))

    @property
    def shared(self) -> Flags:
        return np.zeros(len(self.initial), bool)

    def chart(self, theta: Array) -> Chart:
        def derivative(function: Any, at: Array) -> Array:
            steps = _STEP * np.eye(at.shape[1])
            return np.stack([(function(at + h) - function(at - h)) / (2 * _STEP) for h in steps], 1)

        def slopes(at: Array) -> Array:
            return derivative(self._natural, at)

        def curvature(sums: Sums) -> Array:
            return -derivative(lambda at: (slopes(at) @ sums.statistics[..., None])[..., 0], theta)

        directions = slopes(theta).reshape(len(theta), -1)
        return Chart(theta, directions, lambda steps: self.chart(theta + steps), curvature)

    def parameters(self, theta: Array) -> dict[str, Array]:
        named = self.named(self._cells(theta))
        return {name: np.reshape(value, (len(theta), -1)) for name, value in named.items()}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(self.random(self._cells(theta[labels]), rng).reshape(len(labels), -1).T)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        return list((responsibilities @ self.mean(self._cells(theta)).reshape(len(theta), -1)).T)
