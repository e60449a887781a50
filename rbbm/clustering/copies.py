"""A data set without its copied rows, each of which would look like a tight group of its own."""

from dataclasses import replace

import numpy as np

from rbbm.data.dataset import Dataset
from rbbm.data.distinct import distinct_rows
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families.units import measurements
from rbbm.kernels.ties import describe_copies, without_copies
from rbbm.kernels.weights import Meaning, Weights


def uncopied(dataset: Dataset) -> tuple[Dataset, list[Diagnostic]]:
    """The same measurements, where the copies have the weight 0 (``kernels/ties.py``)."""
    if dataset.known or not dataset.is_small or dataset.meaning is not Meaning.REPEATS:
        return dataset, []
    rows = dataset.whole
    x = measurements(rows.table.blanked(rows.weights == 0), rows.weights)
    used = np.flatnonzero(rows.weights)
    firsts, repeats = distinct_rows(x[used], rows.weights[used])
    firsts = used[firsts]
    kept = without_copies(x[firsts], repeats)
    if kept.sum() == repeats.sum():
        return dataset, []
    weights = np.zeros(len(x))
    weights[firsts] = kept
    text = f"{describe_copies(len(firsts), repeats.sum())}, so the groups are those without copies"
    return replace(dataset, weights=Weights(weights)), [Diagnostic(Kind.COPIED_ROWS, text)]
