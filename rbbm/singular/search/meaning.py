"""What a network's value means for a sample. These are estimates in floats, and prove nothing."""

import math

import numpy as np

from rbbm.algebra.circuit import SIGN
from rbbm.singular.layout import Layout
from rbbm.singular.search.kernel import Kernel, Sampler
from rbbm.singular.search.modular import PRIME, Matrix
from rbbm.singular.search.passes import FLOATS, RESIDUES, Pass

_GENERATORS = 6_000  # at most, from which the information is estimated
_FRESH_ROWS = 200
_FINEST = 1e-14  # the least singular value that floats resolve, as a share of the largest


def shows_from(sampler: Sampler, spanning: Matrix, rank: int, layout: Layout) -> float:
    """1/σ², for the least eigenvalue σ² of one input's Fisher information that is not 0."""
    point, width = sampler.point(FLOATS), len(sampler.outputs)
    sample = sampler.rng.permutation(sampler.n_rows)[: max(1, _GENERATORS // width)]
    rows = np.union1d(sample, spanning // width)
    table = sampler.jacobian(point, (rows[:, None] * width + np.arange(width)).ravel(), FLOATS)
    if layout.n_classes:
        logits = sampler.run(point, rows, FLOATS).values[sampler.outputs].T
        table = _weighted(table, logits.reshape(-1, layout.n_classes - 1))
    if not np.isfinite(table).all():
        return math.inf
    sizes = np.linalg.svd(table, compute_uv=False) / math.sqrt(len(rows))
    return float(sizes[rank - 1] ** -2) if sizes[rank - 1] > _FINEST * sizes[0] else math.inf


def _weighted(table: Matrix, gaps: Matrix) -> Matrix:
    """Rows whose squares sum to the variance of the logits' change, under the softmax."""
    logits = np.column_stack([gaps, np.zeros(len(gaps))])
    p = np.exp(logits - logits.max(axis=1, keepdims=True))[:, :, None]
    p /= p.sum(axis=1, keepdims=True)
    slopes = np.pad(table.reshape(*gaps.shape, -1), ((0, 0), (0, 1), (0, 0)))
    centred = slopes - (p * slopes).sum(axis=1, keepdims=True)
    return np.asarray((np.sqrt(p) * centred).reshape(-1, table.shape[1]))


def is_limited(sampler: Sampler, kernel: Kernel, layout: Layout) -> bool:
    """Whether further inputs like the given ones would raise the rank of the Jacobian."""
    if not len(kernel.basis):
        return False
    rng, circuit = sampler.rng, sampler.circuit
    given = np.array(sampler.network.inputs, dtype=object).astype(float)
    if layout.has_tokens:
        fresh = rng.choice(given.ravel(), (given.shape[1], _FRESH_ROWS))
        residues = fresh.astype(np.int64) % PRIME
    else:
        spread = given.std(axis=0) if len(given) > 1 else np.ones(given.shape[1])
        fresh = rng.normal(given.mean(axis=0), spread, (_FRESH_ROWS, len(spread))).T
        residues = sampler.random(*fresh.shape)
        residues[spread == 0] = sampler.run(kernel.point, np.arange(1)).values[
            circuit.n_parameters + np.flatnonzero(spread == 0)
        ]
    values = Pass(circuit, FLOATS, sampler.point(FLOATS)[:, None], fresh).values
    kinks = (n for n, gate in enumerate(circuit.gates) if gate.function == SIGN)
    signs = {n: np.nan_to_num(values[n]).astype(np.int64) % PRIME for n in kinks}
    direction = (sampler.random(len(kernel.basis), 1) * kernel.basis % PRIME).sum(axis=0) % PRIME
    rates, _ = Pass(circuit, RESIDUES, kernel.point[:, None], residues, signs).rates(direction)
    return bool(rates[sampler.outputs].any())
