"""The user is told when something other than the groups in the data decides a fit."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import rbbm
from tests import reference
from tests.annealing import caution_cases as cases
from tests.annealing.caution_cases import messages

X = reference.blobs(300, 2, 3, spread=8, seed=1)[0]
NOISE = np.random.default_rng(0).normal(size=(500, 2))


def only(found):
    assert len(found) == 1, found
    return found[0]


def test_three_spheres_draw_no_warning():
    model = rbbm.RBBM().fit(X)
    assert (model.n_clusters_, model.diagnostics_) == (3, ())


def test_a_constant_column_is_named():
    assert only(messages(np.insert(X, 1, 7, axis=1))).startswith("column 1 is constant")
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(site=3, year=2020)
    assert only(messages(frame)).startswith("column site and column year are constant")


def test_a_column_that_varies_by_rounding_alone_is_constant():
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], 300)
    assert np.ptp(shares.sum(axis=1)) > 0
    assert "column 2 is constant" in only(messages(np.c_[X, shares.sum(axis=1)]))


def test_a_clipped_value_is_named():
    top = np.sort(X[:, 1])[240]
    found = only(messages(np.minimum(X, [np.inf, top])))
    assert f"{top:.10g} in column 1, its largest (20% of the rows)" in found


def test_a_code_for_missing_is_named():
    coded = X.copy()
    coded[:12, 0] = -999
    assert "-999 in column 0, its least (4% of the rows)" in only(messages(coded))


def test_a_column_of_zeros_and_ones_is_named():
    assert "in column 1" in only(messages(np.c_[NOISE[:, 0] / 4, np.arange(500) % 2]))


def test_each_cap_is_named():
    assert "a third of the 5 rows" in only(messages([[0], [0.1], [9], [9.1], [9.2]]))
    assert "half of the 3 distinct rows" in messages(np.repeat([[0], [5], [9]], 7, axis=0))[-1]
    coarse = np.c_[np.arange(500) % 14, NOISE[:, 0] / 10]
    assert "a cap decided beta: column 0 is rounded to steps of 1," in only(messages(coarse))


def test_fixed_weights_that_contradict_the_data():
    uneven = NOISE + 9 * (np.arange(500) < 100)[:, None]
    for beta in "nic", "ml", 0.5:
        found = only(messages(uneven, n_components=2, beta=beta))
        assert "fixed at multiples of 1/2" in found
        assert "equal_weights=False" in found
    weights = rbbm.RBBM(2, equal_weights=False).fit(uneven).weights_
    np.testing.assert_allclose(weights, [0.8, 0.2])
    np.testing.assert_allclose(rbbm.RBBM(5).fit(uneven).weights_, [0.8, 0.2])


@pytest.mark.parametrize("beta", ["nic", "cv"])
def test_one_correlated_gaussian(beta):
    stretched = NOISE @ np.linalg.cholesky([[1, 0.9], [0.9, 1]]).T
    found = only(messages(stretched, beta=beta, random_state=0))
    assert found.startswith("the groups are not spheres")
    assert "rbbm.Mixture" in found


def test_a_column_that_is_the_sum_of_two_others():
    assert "not spheres" in only(messages(np.c_[X, X.sum(axis=1)]))


def test_a_given_beta_is_the_users_own_choice():
    assert messages(np.insert(X, 1, 7, axis=1), beta=0.3) == []


@pytest.mark.parametrize(
    ("rows", "options", "kind", "columns"),
    [
        (
            pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "{site}": 3}),
            {},
            "constant_column",
            ("{site}",),
        ),
        (np.minimum(X, [np.inf, np.sort(X[:, 1])[240]]), {}, "tied_values", (1,)),
        (np.c_[np.arange(500) % 14, NOISE[:, 0] / 10], {}, "stopped_by_cap", (0,)),
        ([[0], [0.1], [9], [9.1], [9.2]], {}, "stopped_by_cap", ()),
        (NOISE + 9 * (np.arange(500) < 100)[:, None], {"n_components": 2}, "fixed_weights", ()),
        (np.c_[X, X.sum(axis=1)], {}, "not_spheres", ()),
    ],
)
def test_each_warning_is_kept_as_a_diagnostic(rows, options, kind, columns):
    with pytest.warns(RuntimeWarning) as caught:
        model = rbbm.RBBM(**options).fit(rows)
    found = only(model.diagnostics_)
    assert (found.kind, found.columns, str(found)) == (kind, columns, str(only(caught).message))
    assert str(only(pickle.loads(pickle.dumps(model)).diagnostics_)) == str(found)


def test_a_model_from_the_path_has_diagnostics_only_if_its_beta_was_chosen():
    path = rbbm.anneal(np.insert(X, 2, 7, axis=1), [0.1, 0.5])
    with pytest.warns(RuntimeWarning, match="constant"):
        assert only(path.model().diagnostics_).columns == (2,)
    assert path.model(0.1).diagnostics_ == ()


def test_the_path_and_its_model_warn_at_the_callers_line():
    with pytest.warns(RuntimeWarning, match="column 2 is constant") as first:
        path = rbbm.anneal(np.insert(X, 2, 7, axis=1))
    with pytest.warns(RuntimeWarning, match="column 2 is constant") as second:
        path.model()
    assert {first[0].filename, second[0].filename} == {__file__}


@pytest.mark.slow
def test_streamed_data_is_checked_too():
    values = np.minimum(np.random.default_rng(0).normal(size=(400_000, 1)), 1.25)
    found = messages(da.from_array(values, chunks=100_000), n_components=3, equal_weights=False)
    assert "1.25 in column 0, its largest" in only(found)


@pytest.mark.slow
def test_at_most_one_in_twenty_well_specified_sets_draws_a_warning():
    assert cases.share_warned(cases.well_specified, "", range(200)) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "about", "n_sets", "power"),
    [
        (cases.clipped, "a repeated value", 50, 0.8),
        (cases.correlated, "not spheres", 50, 0.8),
        (cases.unequal, "not spheres", 25, 0.7),
    ],
)
def test_the_warnings_have_power(make, about, n_sets, power):
    assert cases.share_warned(make, about, range(n_sets)) >= power
