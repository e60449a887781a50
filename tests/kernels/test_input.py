"""Arrays as users pass them, to the functions and to the estimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbbm
from tests import reference

X, _, MEANS = reference.blobs(150, 2, 3, spread=2.5, seed=3)
X = np.round(8 * X)  # whole numbers, which every dtype and shift keeps exactly
MEANS, BETA = np.round(8 * MEANS), 0.5 / 64
SUMS = rbbm.em_step, rbbm.information, rbbm.nic
KERNELS = rbbm.log_density, rbbm.responsibilities, rbbm.scores, *SUMS


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(float).reshape(values.shape)
    array[:] = values
    assert not array.flags.aligned
    return array


def read_only(values):
    array = values.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "float32": lambda a: a.astype(np.float32),
    "integer": lambda a: a.astype(np.int16),
    "big-endian": lambda a: a.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a[::-1], 2, axis=0)[::-2],
    "unaligned": unaligned,
    "read-only": read_only,
    "frame": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "list": np.ndarray.tolist,
}


def everything(X, means, beta=BETA, **options):
    step = rbbm.em_step(X, means, beta, **options)
    both = rbbm.information(X, means, beta, count_weights=True, **options)
    critical = rbbm.critical_beta(X, sample_weight=options.get("sample_weight"))
    nic = rbbm.nic(X, means, beta, **options)
    return step.means, step.weights, step.log_likelihood, both.H, both.D, nic, critical


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_array_gives_the_same_bits(form):
    options = {"weights": np.array([4.0, 5, 6]), "sample_weight": 1.0 + np.arange(len(X)) % 3}
    formed = {name: form(values) for name, values in options.items()}
    found = everything(form(X), form(MEANS), **formed)
    for a, b in zip(found, everything(X, MEANS, **options), strict=True):
        assert_array_equal(a, b)
    assert_array_equal(rbbm.scores(form(X), form(MEANS), BETA), rbbm.scores(X, MEANS, BETA))
    model, plain = rbbm.RBBM(3, beta=BETA).fit(form(X)), rbbm.RBBM(3, beta=BETA).fit(X)
    assert_array_equal(model.means_, plain.means_)
    assert_array_equal(model.predict_proba(form(X)), plain.predict_proba(X))


def test_a_weight_of_three_is_three_copies():
    counts = np.arange(len(X)) % 4
    copies = everything(np.repeat(X, counts, axis=0), MEANS)
    for a, b in zip(everything(X, MEANS, sample_weight=counts), copies, strict=True):
        assert_allclose(a, b, rtol=1e-11, atol=1e-14)


def test_a_shift_of_1e8():
    found, expected = everything(X + 1e8, MEANS + 1e8), everything(X, MEANS)
    assert_allclose(found[0] - 1e8, expected[0], atol=2e-8)  # the spacing of float64 at 1e8
    for a, b in zip(found[1:], expected[1:], strict=True):
        assert_allclose(a, b, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_change_of_units(scale):
    means, weights, height, H, _, nic, critical = everything(
        X * scale, MEANS * scale, BETA / scale**2
    )
    expected = everything(X, MEANS)
    assert_allclose(means / scale, expected[0], rtol=1e-11)
    assert_allclose(weights, expected[1], rtol=1e-11)
    assert_allclose(height + 2 * np.log(scale), expected[2], rtol=1e-11)
    assert_allclose(H[:6, :6] * scale**2, expected[3][:6, :6], rtol=1e-9, atol=1e-15)
    assert_allclose([nic, critical * scale**2], expected[5:], rtol=1e-11)


def with_entry(values, entry):
    changed = values.copy()
    changed[1, 1] = entry
    return changed


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": with_entry(X, np.nan)}, "X contains NaN, first in row 1"),
        ({"X": with_entry(X, -np.inf)}, "X contains infinity"),
        ({"X": X[:0]}, "X is empty"),
        ({"X": X[None]}, "X must have one or two dimensions"),
        ({"X": X + 0j}, "X must hold real numbers"),
        ({"X": [["1", "2"]]}, "X must hold real numbers"),
        ({"X": X * 1e160}, "overflows"),
        ({"means": with_entry(MEANS, np.nan)}, "means contains NaN"),
        ({"means": MEANS[:0]}, "means is empty"),
        ({"means": MEANS[:, :1]}, "means has 1 feature"),
        *(({"beta": beta}, "beta must be") for beta in (0, -1, np.nan, np.inf, "1", None, [1, 2])),
        ({"weights": [1, -1, 1]}, "weights must not be negative"),
        ({"weights": [1, 1]}, "weights must have shape"),
        ({"weights": [0, 0, 0]}, "weights is zero"),
        ({"n_threads": 0}, "n_threads must be"),
    ],
)
def test_a_bad_argument_is_named(kernel, arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel(**{"X": X, "means": MEANS, "beta": BETA} | arguments)


@pytest.mark.parametrize("counts", [[1, 2], -np.ones(150), np.zeros(150), np.full(150, np.nan)])
def test_a_bad_sample_weight_is_named(counts):
    for kernel in SUMS:
        with pytest.raises(ValueError, match="sample_weight"):
            kernel(X, MEANS, BETA, sample_weight=counts)
    for function in rbbm.critical_beta, rbbm.anneal, rbbm.symmetry_breaking, rbbm.RBBM().fit:
        with pytest.raises(ValueError, match="sample_weight"):
            function(X, sample_weight=counts)


@pytest.mark.parametrize("bad", [with_entry(X, np.nan), with_entry(X, np.inf), X[:0]])
def test_bad_samples_are_named_by_every_function(bad):
    model = rbbm.RBBM.from_parameters(MEANS, BETA)
    functions = rbbm.critical_beta, rbbm.anneal, rbbm.symmetry_breaking, rbbm.RBBM().fit
    for function in *functions, model.predict, model.score:
        with pytest.raises(ValueError, match=r"X (contains|is empty)"):
            function(bad)
