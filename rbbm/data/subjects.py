"""Rows that belong together, such as the visits of one patient."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Flags, Table
from rbbm.kernels.checks import Array


def owners_of(table: Table, subject: Hashable) -> NDArray[np.intp]:
    """The number of each row's subject. They are numbered in the order of their names."""
    import pandas as pd

    own = table.select([subject])
    owners, _ = pd.factorize(own.columns[0], sort=True)
    own.refuse_unusable(0)
    if (owners < 0).any():
        own.fail(
            int(owners.argmin()), 0, "the subject is missing: fill it in, or leave the row out"
        )
    return np.asarray(owners, np.intp)


@dataclass(frozen=True, eq=False)
class Subjects:
    """Subject s has the ``records`` from ``starts[s]`` to before ``starts[s + 1]``."""

    records: Array
    starts: NDArray[np.intp]
    effects: Array  # For each record, the covariates of any random effects.

    @classmethod
    def of(
        cls, records: Array, owners: NDArray[np.intp], kept: Flags, effects: Array | None = None
    ) -> "Subjects":
        """Of the ``kept`` rows. A subject may be left with none."""
        rows = np.flatnonzero(kept)
        rows = rows[owners[rows].argsort(kind="stable")]
        counts = np.bincount(owners[rows], minlength=owners.max() + 1)
        effects = np.zeros((len(records), 0)) if effects is None else effects
        return cls(records.take(rows, axis=0), np.append(0, counts.cumsum()), effects[rows])

    @classmethod
    def none(cls, width: int) -> "Subjects":
        return cls(np.zeros((0, width)), np.zeros(1, np.intp), np.zeros((0, 0)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.diff(self.starts)

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """The subject of each record."""
        return np.arange(len(self)).repeat(self.counts)

    def totals(self, of_records: Array) -> Array:
        """Each subject's sum of numbers, or of rows of numbers, that its records have."""
        totals = np.zeros((len(self), *of_records.shape[1:]))
        has_records = self.counts > 0
        totals[has_records] = np.add.reduceat(of_records, self.starts[:-1][has_records])
        return totals

    def take(self, subjects: NDArray[np.intp]) -> "Subjects":
        """These subjects, in this order. One may come several times."""
        counts = self.counts[subjects]
        starts = np.append(0, counts.cumsum())
        rows = np.arange(starts[-1]) + (self.starts[subjects] - starts[:-1]).repeat(counts)
        return Subjects(self.records[rows], starts, self.effects[rows])
