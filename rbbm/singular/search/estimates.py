"""What a network's value means for a sample. These are estimates in floats, and prove nothing."""

import math

import numpy as np

from rbbm.algebra.circuit import SIGN
from rbbm.singular.layout import Layout
from rbbm.singular.search.kernel import Evaluator, Kernel
from rbbm.singular.search.modular import PRIME, Matrix
from rbbm.singular.search.passes import FLOATS, RESIDUES, Pass

# The information is estimated from a sample of rows that has at most this many generators.
_GENERATORS = 6_000
# This many new inputs are drawn, to see whether they raise the rank.
_FRESH_ROWS = 200
# Floats do not resolve a singular value below this share of the largest.
_FINEST = 1e-14


def shows_from(evaluator: Evaluator, spanning: Matrix, rank: int, layout: Layout) -> float:
    """1/σ², for the least eigenvalue σ² of one input's Fisher information that is not 0."""
    point, width = evaluator.point(FLOATS), len(evaluator.outputs)
    sample = evaluator.rng.permutation(evaluator.n_rows)[: max(1, _GENERATORS // width)]
    rows = np.union1d(sample, spanning // width)
    table = evaluator.jacobian(point, (rows[:, None] * width + np.arange(width)).ravel(), FLOATS)
    if layout.n_classes:
        logits = evaluator.run(point, rows, FLOATS).values[evaluator.outputs].T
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


def is_limited(evaluator: Evaluator, kernel: Kernel, layout: Layout) -> bool:
    """Whether further inputs like the given ones would raise the rank of the Jacobian."""
    if not len(kernel.basis):
        return False
    rng, circuit = evaluator.rng, evaluator.circuit
    given = np.array(evaluator.network.inputs, dtype=object).astype(float)
    if layout.has_tokens:
        fresh = rng.choice(given.ravel(), (given.shape[1], _FRESH_ROWS))
        residues = fresh.astype(np.int64) % PRIME
    else:
        spread = given.std(axis=0) if len(given) > 1 else np.ones(given.shape[1])
        fresh = rng.normal(given.mean(axis=0), spread, (_FRESH_ROWS, len(spread))).T
        residues = evaluator.random(*fresh.shape)
        residues[spread == 0] = evaluator.run(kernel.point, np.arange(1)).values[
            circuit.n_parameters + np.flatnonzero(spread == 0)
        ]
    values = Pass(circuit, FLOATS, evaluator.point(FLOATS)[:, None], fresh).values
    kinks = (n for n, gate in enumerate(circuit.gates) if gate.function == SIGN)
    signs = {n: np.nan_to_num(values[n]).astype(np.int64) % PRIME for n in kinks}
    direction = (evaluator.random(len(kernel.basis), 1) * kernel.basis % PRIME).sum(axis=0) % PRIME
    rates, _ = Pass(circuit, RESIDUES, kernel.point[:, None], residues, signs).rates(direction)
    return bool(rates[evaluator.outputs].any())
