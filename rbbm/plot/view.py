"""A fitted mixture and the rows to draw with it, in the forms that the panels need."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.clustering.groups import Groups
from rbbm.data.dataset import Dataset
from rbbm.data.table import Table
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.entries import Trait
from rbbm.families.regression import Regression
from rbbm.kernels.checks import Array
from rbbm.mixture.logit import logit_of
from rbbm.mixture.membership import without_membership
from rbbm.mixture.result import MixtureFit
from rbbm.plot.figures import literal

Names = Mapping[Hashable, str] | Sequence[str] | None

_DIVISORS = "trials", "exposure"


@dataclass(frozen=True, eq=False)
class View:
    """What every panel draws from. A *label* is a group if there are groups, or else a component.

    Attributes
    ----------
    with_membership : MixtureFit
        The fit as it is, whose weights may depend on covariates.
    all_columns : Table
        The user's table, with any covariates.
    responsibilities : array of shape (n, k)
        Under that fit, with a further column for any noise.
    fit : MixtureFit
        Without the membership, so that its weights are the means over the rows.
    groups : Groups or None
    table, values
        The rows as the family of ``fit`` has read them, and as it has encoded them.
    repeats : array of shape (n,)
        It is 0 for a row with no data, which is not drawn.
    names : mapping
        The text for a column, where the user gave one.
    """

    with_membership: MixtureFit
    all_columns: Table
    responsibilities: Array
    fit: MixtureFit
    groups: Groups | None
    table: Table
    values: Array
    repeats: Array
    names: Mapping[Hashable, str]

    @classmethod
    def of(
        cls, fit: MixtureFit, groups: Groups | None, dataset: Dataset, values: Array, names: Names
    ) -> "View":
        repeats = fit.family.observed(values).any(axis=1) * dataset.whole.counts
        if not repeats.any():
            raise ValueError("no row has any data")
        if names is not None and not isinstance(names, Mapping):
            if isinstance(names, str) or len(names) != len(dataset.names):
                raise ValueError(
                    f"names must be a list of {len(dataset.names)}, one for each column"
                )
            names = dict(zip(dataset.names, names, strict=True))
        whole, table = fit, dataset.whole.table
        responsibilities = fit.predictor.responsibilities(values)
        if logit := logit_of(fit.family):
            family, estimate, _ = without_membership(fit.family, fit.estimate, is_mixed_table=False)
            predictor = replace(fit.predictor, family=family, estimate=estimate, unseen=None)
            fit, values = replace(fit, predictor=predictor), values[:, logit.p :].copy()
        own = fit.family.read(table)
        return cls(whole, table, responsibilities, fit, groups, own, values, repeats, names or {})

    @property
    def family(self) -> Family:
        return self.fit.family

    @property
    def theta(self) -> Array:
        return self.fit.estimate.theta

    @property
    def unit(self) -> str:
        return "group" if self.groups else "component"

    @property
    def is_prior(self) -> bool:
        """Whether the components only carry a distribution, and are no kinds of row."""
        return self.fit.is_any_size

    @cached_property
    def of_components(self) -> NDArray[np.intp]:
        """The label of each component."""
        return self.groups.of_components if self.groups else np.arange(len(self.theta))

    @cached_property
    def weights(self) -> Array:
        """The weight of each label."""
        return (self.groups or self.fit).weights

    @cached_property
    def probabilities(self) -> Array:
        return self.groups.probabilities(self.values) if self.groups else self.responsibilities

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        if self.groups:
            return self.groups.labels(self.values)
        labels = self.probabilities.argmax(axis=1)
        return np.where(labels < len(self.weights), labels, -1)

    @cached_property
    def traits(self) -> list[Trait]:
        return [
            trait for trait in optional.profile(self.family, self.theta) if trait.column is not None
        ]

    @cached_property
    def ellipsoids(self) -> tuple[tuple[Hashable, ...], Array, Array] | None:
        return optional.ellipsoids(self.family, self.theta)

    def name(self, column: Hashable) -> str:
        plain = column if self.fit.predictor.named else f"column {column}"
        return literal(self.names.get(column, plain))

    def completed(self, columns: Sequence[Hashable]) -> Array:
        """These columns, with its expectation in each missing cell."""
        x = self.table.select(columns).numbers()
        if not np.isnan(x).any():
            return x
        guesses = self.family.expected(self.table, self.theta, self.responsibilities)
        expected = Table(guesses, self.family.columns).select(columns).numbers()
        return np.where(np.isnan(x), expected, x)

    @cached_property
    def divisor(self) -> str | None:
        """What a count is out of, unless that is always 1."""
        given = (role for role in _DIVISORS if role in self.table.known)
        return next((role for role in given if (self.table.beside(role) != 1).any()), None)

    @cached_property
    def has_estimates(self) -> bool:
        """Whether each cell by itself estimates its column's one trait."""
        if isinstance(self.family, Regression):
            return False
        plain = (
            len(self.traits) == len(self.table.names) and self.table.names == self.family.columns
        )
        if not plain or any(trait.category is not None for trait in self.traits):
            return False
        kinds = {trait.parameter for trait in self.traits}
        return kinds in ({"mean"}, {"rate"}) or (kinds == {"probability"} and bool(self.divisor))

    def estimates(self, table: Table) -> Array:
        """Each row's own, (n, d): its values, or its counts over their trials or exposure."""
        x = table.numbers()
        if not self.divisor:
            return x
        out_of = table.beside(self.divisor)
        return np.asarray(x / np.where(out_of > 0, out_of, np.nan))

    def estimate_name(self, column: Hashable) -> str:
        return f"{self.name(column)} / {self.divisor}" if self.divisor else self.name(column)

    def marginal(self, column: Hashable, x: Array) -> Array:
        """π_k f(x | θ_k) in one column, (len(x), k), with a last column for any noise.

        Whatever is known beside the cells is as in the first row.
        """
        blank = np.full(len(x), np.nan)
        columns = [x if name == column else blank for name in self.table.names]
        first = {role: self.table.beside(role)[:1] for role in self.table.known}
        table = replace(self.table, columns=columns, index=None, known=first)
        values: Any = self.family.encode(self.family.read(table))
        density = np.exp(self.fit.predictor.log_density(values))
        return np.asarray(self.fit.predictor.responsibilities(values) * density[:, None])
