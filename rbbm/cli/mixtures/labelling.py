"""What a fitted model says of each row of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbbm._estimator import SURE
from rbbm.cli import options
from rbbm.cli.files import save_figure
from rbbm.cli.mixtures import terms
from rbbm.cli.tables.long import key_text
from rbbm.cli.tables.reading import Rows
from rbbm.clustering.model import ClusteringModel
from rbbm.clustering.stability import adjusted_rand_index
from rbbm.kernels.checks import Array
from rbbm.mixture.model import MixtureModel

_PRINT_DPI = 300


def mixture_of(model: MixtureModel | ClusteringModel) -> MixtureModel:
    return model.mixture_ if isinstance(model, ClusteringModel) else model


@dataclass(frozen=True, eq=False)
class Agreement:
    """Between the labels and a column of known ones."""

    column: str
    index: float  # the adjusted Rand index
    counts: pd.DataFrame  # a row for each known label, and a column for each found


@dataclass(frozen=True, eq=False)
class Labelling:
    """``known`` is what the model's methods take beside the frame, such as trials."""

    model: MixtureModel | ClusteringModel
    rows: Rows
    weights: Array | None = None
    known: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    level: float | None = None
    is_survey: bool = False  # Whether the weights are design weights, scaled to a mean of 1.

    def __post_init__(self) -> None:
        for option in options.given(threshold=self.threshold, level=self.level):
            if not self.mixture.family_.effect:
                raise ValueError(f"--{option} is for counts of events or successes, or --stderr")

    @property
    def groups(self) -> ClusteringModel | None:
        return self.model if isinstance(self.model, ClusteringModel) else None

    @property
    def mixture(self) -> MixtureModel:
        return mixture_of(self.model)

    @property
    def unit(self) -> str:
        return "group" if self.groups else "component"

    @property
    def size(self) -> int:
        return self.groups.n_clusters_ if self.groups else self.mixture.n_components_

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """Which cells tell the model anything."""
        with self.rows.located():
            return self.mixture.family_.observed(self.mixture._values(self.rows.frame, self.known))

    @cached_property
    def has_data(self) -> NDArray[np.bool_]:
        return np.asarray(self.seen.any(axis=1))

    @cached_property
    def repeats(self) -> Array:
        """How often each row counts: never, if it has no data."""
        return np.asarray(self.has_data * (1.0 if self.weights is None else self.weights))

    @cached_property
    def probabilities(self) -> Array:
        """With a last column for any noise."""
        with self.rows.located():
            return self.model.predict_proba(self.rows.frame, **self.known)

    @cached_property
    def labels(self) -> NDArray[np.intp]:
        with self.rows.located():
            return self.model.predict(self.rows.frame, **self.known)

    @cached_property
    def counts(self) -> Array:
        """The rows of each label, and last those of noise."""
        return np.bincount(self.labels % (self.size + 1), self.repeats, self.size + 1).astype(float)

    @property
    def n_uncertain(self) -> float:
        return float(self.repeats[self.probabilities.max(axis=1) < SURE].sum())

    @cached_property
    def stray(self) -> NDArray[np.bool_]:
        """Which rows are like no group of measurements: background, or far from all components."""
        groups, shape = self.groups, self.mixture.family_.elliptical
        if not groups or not shape or groups._labels_noise:
            return np.zeros(len(self.labels), bool)
        return groups._groups().are_stray(self.rows.frame, self.known) & (self.repeats > 0)

    @property
    def is_prior(self) -> bool:
        """Whether the components only carry a distribution, and are no kinds of row."""
        return self.mixture.n_components == "any"

    @property
    def has_posterior(self) -> bool:
        """Whether the fit is one of empirical Bayes, in which each row has a value of its own."""
        family, is_asked = self.mixture.family_, (self.threshold, self.level) != (None, None)
        return bool(family.effect) and (is_asked or self.is_prior or "stderr" in family.roles)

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

    def table(self) -> pd.DataFrame:
        """The label and then the probabilities, for each row of the file."""
        names = [*(f"p{i}" for i in range(self.size)), "p_noise"][: self.probabilities.shape[1]]
        table = pd.DataFrame(self.probabilities, columns=names)
        table.insert(0, self.unit, pd.Series(self.labels, dtype="Int64"))
        if self.has_posterior:
            with terms.reworded():
                posterior = self.mixture.posterior(
                    self.rows.frame,
                    threshold=self.threshold or 0,
                    level=0.95 if self.level is None else self.level,
                    **self.known,
                )
            table = table.join(posterior.reset_index(drop=True))
        table.loc[~self.has_data] = np.nan
        return table.iloc[self.rows.of_line]

    def draw(self, path: Path, panels: list[str]) -> None:
        from rbbm import plot

        units = self.rows.sheet.units
        names: dict[Any, str] = {name: f"{name} ({unit})" for name, unit in units.items()}
        draw: Any = plot.clusters if self.groups else plot.mixture
        figure = draw(
            self.model,
            self.rows.frame,
            sample_weight=self.weights,
            panels=panels,
            names=names,
            **self.known,
        )
        save_figure(figure, path, _PRINT_DPI)

    def write(self, path: Path) -> None:
        self.rows.sheet.write_beside(path, self.table())
