"""What a fitted model says of each row of a file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm._estimator import SURE
from rbbm.cli import options
from rbbm.cli.files import save_figure
from rbbm.cli.tables.long import key_text
from rbbm.cli.tables.reading import FileRows
from rbbm.clustering.groups import Groups
from rbbm.clustering.stability import adjusted_rand_index
from rbbm.data.dataset import Dataset
from rbbm.families import optional
from rbbm.families.product import parts_of
from rbbm.families.regression import Regression
from rbbm.kernels.checks import Array
from rbbm.mixture.curves import mean_response
from rbbm.mixture.result import MixtureFit

_PRINT_DPI = 300


@dataclass(frozen=True, eq=False)
class Agreement:
    """Between the labels and a column of known ones."""

    column: str
    index: float  # the adjusted Rand index
    counts: pd.DataFrame  # a row for each known label, and a column for each found


@dataclass(frozen=True, eq=False)
class Labelling:
    """The rows are labelled by their groups if there are any, and otherwise by their components."""

    fit: MixtureFit
    groups: Groups | None
    rows: FileRows
    dataset: Dataset
    values: Array  # The encoded rows of the data set.
    threshold: float | None = None
    level: float | None = None

    @classmethod
    def of(
        cls,
        fit: MixtureFit,
        groups: Groups | None,
        rows: FileRows,
        dataset: Dataset,
        values: Array | None = None,
        threshold: float | None = None,
        level: float | None = None,
    ) -> "Labelling":
        """The rows are encoded here, unless their ``values`` are at hand."""
        for option in options.given(threshold=threshold, level=level):
            if not optional.effect(fit.family):
                raise ValueError(f"--{option} is for counts of events or successes, or --stderr")
        if values is None:
            with rows.located():
                fit, values = fit.on(dataset.whole)
        return cls(fit, groups, rows, dataset, values, threshold, level)

    @property
    def unit(self) -> str:
        return "group" if self.groups else "component"

    @property
    def size(self) -> int:
        return self.groups.size if self.groups else self.fit.k

    @property
    def is_weighted(self) -> bool:
        return self.dataset.weights.values is not None

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """Which cells tell the model anything."""
        return self.fit.family.observed(self.values)

    @cached_property
    def has_data(self) -> NDArray[np.bool_]:
        return np.asarray(self.seen.any(axis=1))

    @cached_property
    def repeats(self) -> Array:
        """How often each row counts: never, if it has no data."""
        return np.asarray(self.has_data * self.dataset.whole.counts)

    @cached_property
    def probabilities(self) -> Array:
        """With a last column for any noise."""
        if self.groups:
            return self.groups.probabilities(self.values)
        return self.fit.predictor.responsibilities(self.values)

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        return (self.groups or self.fit.predictor).labels(self.values)

    @cached_property
    def counts(self) -> Array:
        """The rows of each label, and last those of noise."""
        return np.bincount(self.labels % (self.size + 1), self.repeats, self.size + 1).astype(float)

    @property
    def n_uncertain(self) -> float:
        return float(self.repeats[self.probabilities.max(axis=1) < SURE].sum())

    @cached_property
    def stray(self) -> NDArray[np.bool_]:
        """Which rows are like no group. Noise that the family names is not counted among them."""
        if not self.groups or self.groups.labels_noise:
            return np.zeros(len(self.labels), bool)
        return (self.labels < 0) & (self.repeats > 0)

    @property
    def has_posterior(self) -> bool:
        """Whether the fit is one of empirical Bayes, in which each row has a value of its own."""
        family, is_asked = self.fit.family, (self.threshold, self.level) != (None, None)
        return bool(optional.effect(family)) and (
            is_asked or self.fit.is_any_size or "stderr" in family.roles
        )

    def agreement(self, column: str) -> Agreement | None:
        """Over the rows that have both labels, each taken once."""
        truth = self.rows.beside(column)
        if not (both := truth.notna().to_numpy() & (self.repeats > 0)).any():
            return None
        codes, names = truth[both].factorize(sort=True)
        counts = np.zeros((len(names), self.size + 1), int)
        np.add.at(counts, (codes, self.labels[both]), 1)
        table = pd.DataFrame(counts, list(map(key_text, names)), [*range(self.size), -1])
        index = adjusted_rand_index(counts)
        return Agreement(column, index, table if counts[:, -1].any() else table.iloc[:, :-1])

    @property
    def regression(self) -> Regression | None:
        last = parts_of(self.fit.family)[-1]
        return last if isinstance(last, Regression) else None

    def _mean_responses(self) -> Array:
        """From the covariates alone. A row that lacks one has none."""
        rows, means = self.dataset.whole.table, np.full(len(self.values), np.nan)
        assert self.regression
        others = self.rows.frame.drop(columns=list(self.regression.columns))
        if (used := others.notna().all(axis=1).to_numpy()).any():
            with self.rows.located():
                means[used] = mean_response(self.fit.family, self.fit.estimate, rows.take(used))
        return means

    def table(self) -> pd.DataFrame:
        """The label, the probabilities and any mean response, for each row of the file."""
        names = [*(f"p{i}" for i in range(self.size)), "p_noise"][: self.probabilities.shape[1]]
        table = pd.DataFrame(self.probabilities, columns=names)
        table.insert(0, self.unit, pd.Series(self.labels, dtype="Int64"))
        if self.has_posterior:
            level = 0.95 if self.level is None else self.level
            table = table.join(self.fit.posterior(self.values, self.threshold or 0, level))
        table.loc[~self.has_data] = np.nan
        if self.regression:
            table["mean"] = self._mean_responses()
        return table.iloc[self.rows.of_line]

    def draw(self, path: Path, panels: list[str]) -> None:
        from rbbm.plot.mixtures import figure_of
        from rbbm.plot.view import View

        units = self.rows.sheet.units
        names: dict[Any, str] = {name: f"{name} ({unit})" for name, unit in units.items()}
        view = View.of(self.fit, self.groups, self.dataset, self.values, names)
        save_figure(figure_of(view, panels), path, _PRINT_DPI)

    def write(self, path: Path) -> None:
        self.rows.sheet.write_beside(path, self.table())
