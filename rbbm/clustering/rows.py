"""The rows on which groups are judged: all of a table, or a sample of one too long to copy."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rbbm.families.table import Table, table_of
from rbbm.kernels import gather
from rbbm.kernels.frames import is_dask
from rbbm.kernels.sources import weight_sums
from rbbm.kernels.weights import Meaning, Weights
from rbbm.mixture import survey
from rbbm.mixture.blocks import Blocks, Part, block_rows, is_divisible, stacked
from rbbm.mixture.prediction import Known
from rbbm.mixture.sample import RowWeights


class Rows(NamedTuple):
    table: Table
    weights: RowWeights
    meaning: Meaning  # That of the whole table's weights.
    share: float  # of the whole table's rows

    def named(self, names: tuple[Hashable, ...]) -> "Rows":
        return self._replace(table=replace(self.table, names=names))


def rows_of(X: Any, weights: Weights, known: Known, n_threads: int | None) -> Rows:
    """A sample is drawn in proportion to the weights, in one pass."""
    if is_divisible(X) and (is_dask(X) or len(X) > survey.HELD.least):
        blocks = Blocks.of(X, weights, known, n_threads)
        n, d = blocks.source.shape
        if n > survey.HELD.of(d):
            unit = blocks.source.total / survey.SAMPLED.of(d)

            def drawn(part: Part) -> Part:
                first = int(part.places[0])
                lots = gather.lots(first, int(part.places[-1]) + 1 - first)[part.places - first]
                return part.take(np.flatnonzero(lots < part.weights / unit))

            part = blocks.reduce(drawn, stacked, block_rows(d))
            draws = np.maximum(part.weights / unit, 1)
            meaning = weights.meaning(weight_sums(blocks.source, weights))
            return Rows(
                part.table,
                RowWeights(draws, Meaning.FRACTIONS, draws),
                meaning,
                len(part.table) / n,
            )
    table = table_of(X, **known)
    checked = RowWeights.of(weights, table)
    return Rows(table, checked, checked.meaning, 1)
