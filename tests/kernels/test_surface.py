"""The functions of _core.pxd, called through their addresses as compiled code calls them."""

import ctypes
import ctypes.util

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from rbbm import _core
from tests import reference
from tests.kernels.test_values import problems

pytestmark = pytest.mark.usefixtures("instruction_set")

KINDS = {"p": ctypes.c_void_p, "n": ctypes.c_ssize_t, "x": ctypes.c_double, "b": ctypes.c_int}
GUARD = 16


def exported(name, kinds):
    api, capsule = ctypes.pythonapi, _core.__pyx_capi__[name]
    label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", api))(capsule, label(capsule))
    function = ctypes.CFUNCTYPE(*(KINDS[kind] for kind in kinds))(address)
    return lambda *arguments: function(*(getattr(a, "ctypes", a) for a in arguments))


workspace_size = exported("workspace_size", "nnnb")


def call(name, X, means, beta, weights, sample_weight, *outputs, offset=0):
    """With a workspace full of NaN, which the kernel must neither rely on nor overrun."""
    (n, d), k = X.shape, len(means)
    memory = np.full(offset + workspace_size(k, d, name == "information") + GUARD, np.nan)
    head = [X, sample_weight][: len(outputs)]
    kinds = "x" + "p" * len(head) + "nnppnx" + "p" * (len(outputs) + 1)
    result = exported(name, kinds)(*head, n, d, means, weights, k, beta, *outputs, memory[offset:])
    assert np.isnan(memory[:offset]).all()
    assert np.isnan(memory[-GUARD:]).all()
    return result


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


@settings(max_examples=40)
@given(problems(most_d=35, most_k=9))
def test_every_kernel(problem):
    X, means, beta, weights, shares = problem
    model, offset = (X, means, beta, 3 * weights), len(X) % 8
    density = reference.log_density(X, means, beta, weights)
    for name in "log_density", "responsibilities", "scores":
        expected = getattr(reference, name)(X, means, beta, weights)
        out = np.full(expected.shape, np.nan)
        close(call(name, *model, None, out, offset=offset), density.mean())
        close(out, expected)
    for name, expected in (
        ("em_step", reference.em_step(*problem)),
        ("information", reference.information(*problem)),
    ):
        outputs = [np.full(part.shape, np.nan) for part in expected]
        close(call(name, *model, 5 * shares, *outputs, offset=offset), shares @ density)
        for found, part in zip(outputs, expected, strict=True):
            close(found, part)


X, _, MEANS = reference.blobs(100, 2, 3)


def test_a_step_in_place_with_equal_weights():
    means = MEANS.copy()
    call("em_step", X, means, 0.5, None, None, means, None)
    close(means, reference.em_step(X, MEANS, 0.5, np.full(3, 1 / 3), np.full(100, 0.01))[0])


@pytest.mark.parametrize(
    "change",
    [
        {"X": X[:0]},
        {"X": np.where(X[50, 1] == X, np.nan, X)},
        {"X": np.where(X[99, 0] == X, np.inf, X)},
        {"means": MEANS[:0]},
        {"means": MEANS * [1, np.inf]},
        *({"beta": beta} for beta in (0.0, -1.0, np.inf, np.nan)),
        *({"weights": np.array(w)} for w in ([1.0, -1, 1], [0.0, 0, 0], [1, np.nan, 1])),
        *({"sample_weight": np.full(100, w)} for w in (0.0, -1.0, np.inf)),
    ],
)
def test_bad_input_gives_nan(change):
    good = {"X": X, "means": MEANS, "beta": 0.5, "weights": None, "sample_weight": None}
    for name in "em_step", "information":
        assert np.isnan(call(name, *(good | change).values(), *np.empty((2, 6, 6))))


def test_the_floating_point_flags_are_left_as_they_were():
    libm, every = ctypes.CDLL(ctypes.util.find_library("m")), 0xFF
    step, work = exported("em_step", "xppnnppnxppp"), np.empty(workspace_size(3, 2, False))
    weights, moved = np.array([1.0, 0, 1]), np.empty((3, 2))  # log 0 divides by zero
    arguments = [getattr(a, "ctypes", a) for a in (X, None, 100, 2, MEANS, weights, 3, 0.5)]
    libm.feclearexcept(every)
    step(*arguments, moved, None, work)
    assert libm.fetestexcept(every) == 0
    assert_array_equal(moved[1], MEANS[1])
