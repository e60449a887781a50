"""Read-only memory maps. NumPy and the core both report what they allocate to tracemalloc."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests import reference


def mapped(folder, n, d):
    """float32 samples and weights on disk, and the means that they came from."""
    X, _, means = reference.blobs(n, d, 3, spread=6, seed=4)
    np.save(folder / "X", X.astype(np.float32))
    np.save(folder / "w", np.arange(n, dtype=np.int32) % 3)
    return *(np.load(folder / f"{name}.npy", mmap_mode="r") for name in "Xw"), means


def traced(call, *arguments, **options):
    """The result, and the peak of the memory in MB."""
    tracemalloc.start()
    try:
        return call(*arguments, **options), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_the_kernels_copy_neither_samples_nor_weights(tmp_path):
    X, weights, means = mapped(tmp_path, 2_000_000, 2)  # as float64, 32 MB and 16 MB
    model = rbbm.RBBM.from_parameters(means, 0.5).set_params(n_threads=1)
    options = {"sample_weight": weights, "n_threads": 1}
    for call in rbbm.em_step, rbbm.information, rbbm.nic:
        assert traced(call, X, means, 0.5, **options)[1] < 8
    assert traced(rbbm.critical_beta, X, **options)[1] < 10
    score, peak = traced(model.score, X, sample_weight=weights)
    assert peak < 8
    assert score == model.score(np.array(X, float), sample_weight=np.array(weights, float))
    labels, peak = traced(model.predict, X)
    assert peak < labels.nbytes / 1e6 + 8


@pytest.mark.slow
def test_ten_million_rows_take_under_100_megabytes(tmp_path):
    X, weights, means = mapped(tmp_path, 10_000_000, 1)
    model, peak = traced(rbbm.RBBM(n_threads=2).fit, X, sample_weight=weights)
    assert peak < 100
    assert_allclose(model.means_, np.sort(means, axis=0), atol=0.005)
    path, peak = traced(rbbm.anneal, X, [0.02, 0.2], n_threads=2)
    assert peak < 100
    assert path.log_likelihood[1] == pytest.approx(path.model(0.2).score(X), abs=1e-6)
