"""Limits so low that a few thousand rows are streamed."""

from rbbm.data import dataset
from rbbm.mixture import encoding


def lower_limits(patch, tallied=10):
    limits = (dataset, "HELD", 1000), (dataset, "SAMPLED", 500), (encoding, "SAMPLED", 500)
    for module, name, rows in (*limits, (encoding, "TALLIED", tallied)):
        patch.setattr(module, name, dataset.RowLimit(rows, rows, 0))
    patch.setattr(dataset, "_MOST_BLOCK_ROWS", 1024)
