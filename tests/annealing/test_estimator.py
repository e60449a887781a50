import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbbm
from rbbm.results import InputError
from tests import reference
from tests.annealing.caution_cases import uncautioned

X, LABELS, MEANS = reference.blobs(240, 2, 3, spread=5, seed=1)
SETTINGS = [{}, {"beta": 0.4}, {"n_components": 3, "beta": "ml"}, {"n_components": 7, "beta": 0.3}]


@parametrize_with_checks([rbbm.RBBM(), rbbm.RBBM(2, beta="ml"), rbbm.RBBM(beta=0.5)])
@uncautioned
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("equal", [True, False])
@pytest.mark.parametrize("solver", ["newton", "em"])
def test_a_given_start_leads_where_plain_em_does(equal, solver):
    means, weights, _ = reference.em(X, MEANS, 0.4, free=not equal)
    model = rbbm.RBBM(beta=0.4, init=MEANS, equal_weights=equal, solver=solver).fit(X)
    order = means[:, 0].argsort()
    assert_allclose(model.means_, means[order], atol=1e-6)
    assert_allclose(model.weights_, weights[order], atol=1e-6)


@pytest.mark.parametrize("beta", [0.3, 0.8, 4.0])
@pytest.mark.parametrize("solver", ["newton", "em"])
def test_the_papers_start_leads_where_plain_em_does(beta, solver):
    x = reference.SECTION_5_1.sample((40, 1), rng=np.random.default_rng(0))
    kernels = reference.em(x, x, beta, free=False)[0]
    model = rbbm.RBBM(beta=beta, init="samples", solver=solver).fit(x)
    found = np.repeat(model.means_, model.multiplicities_)
    assert_allclose(found, np.sort(kernels[:, 0]), atol=1e-6)


def test_beta_by_maximum_likelihood():
    model = rbbm.RBBM(3, beta="ml", equal_weights=False).fit(X)
    r = reference.responsibilities(X, model.means_, model.beta_, model.weights_)
    variance = (r * ((X[:, None] - model.means_) ** 2).sum(axis=2)).sum() / X.size
    assert model.beta_ == pytest.approx(1 / (2 * variance), rel=1e-8)


def test_attributes_agree_with_the_kernels():
    model = rbbm.RBBM().fit(X)
    parameters = X, model.means_, model.beta_
    density = reference.log_density(*parameters, model.weights_)
    assert_allclose(model.score_samples(X), density)
    assert_allclose([model.score(X), model.log_likelihood_], density.mean())
    assert_array_equal(
        model.predict(X), reference.responsibilities(*parameters, model.weights_).argmax(1)
    )
    for nic, count in (model.nic_, False), (model.nic_with_weights_, True):
        assert_allclose(nic, rbbm.nic(*parameters, weights=model.weights_, count_weights=count))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_the_nic_of_a_large_model_is_summed_over_separate_groups():
    wide, _, means = reference.blobs(1500, 30, 24, spread=3)
    model = rbbm.RBBM(beta=0.5, init=means, equal_weights=False).fit(wide)
    for nic, count in (model.nic_, False), (model.nic_with_weights_, True):
        whole = rbbm.nic(wide, model.means_, 0.5, weights=model.weights_, count_weights=count)
        assert nic == pytest.approx(whole, rel=1e-7)


def test_samples_have_the_models_moments():
    model = rbbm.RBBM.from_parameters([[0, 0], [10, 0]], 2.0, [3, 1])
    draws, labels = model.sample(40_000, random_state=0)
    assert labels.mean() == pytest.approx(0.25, abs=0.01)
    assert_allclose((draws - model.means_[labels]).var(axis=0), 0.25, rtol=0.03)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize(("shift", "scale"), [(1e8, 1), (0, 1e100), (0, 1e-100)])
def test_the_fit_moves_and_scales_with_the_data(options, shift, scale):
    expected = rbbm.RBBM(**options).fit(X)
    if isinstance(options.get("beta"), float):
        options = options | {"beta": options["beta"] / scale**2}
    model = rbbm.RBBM(**options).fit(X * scale + shift)
    assert_allclose((model.means_ - shift) / scale, expected.means_, atol=1e-5)
    assert_allclose(
        [model.beta_ * scale**2, model.nic_], [expected.beta_, expected.nic_], rtol=1e-5
    )


@pytest.mark.parametrize("options", SETTINGS)
def test_a_weight_of_three_is_three_copies(options):
    counts = np.arange(len(X)) % 4
    weighted = rbbm.RBBM(**options).fit(X, sample_weight=counts)
    assert_array_equal(weighted.means_, rbbm.RBBM(**options).fit(np.repeat(X, counts, 0)).means_)


def test_metadata_routing_hands_on_the_survey_weights_without_being_asked():
    weights = 0.5 + LABELS
    train, test = np.arange(0, 240, 2), np.arange(1, 240, 2)
    expected = rbbm.RBBM(beta=0.1).fit(X[train], survey_weight=weights[train])
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(rbbm.RBBM(beta=0.1))
        labels = pipeline.fit_predict(X[train], survey_weight=weights[train])
        (score,) = cross_val_score(
            rbbm.RBBM(beta=0.1), X, cv=[(train, test)], params={"survey_weight": weights}
        )
    assert_array_equal(pipeline[-1].weights_, expected.weights_)
    assert_array_equal(labels, expected.predict(X[train]))
    assert score == expected.score(X[test], survey_weight=weights[test])
    assert score != expected.score(X[test])


@pytest.mark.parametrize("distance", [1e3, 1e12])
def test_a_far_outlier_gets_its_own_cluster(distance):
    model = rbbm.RBBM().fit(np.vstack([X, [distance, distance]]))
    assert_allclose(model.means_[-1], distance)
    assert_allclose(model.means_[:-1], MEANS[MEANS[:, 0].argsort()], atol=0.4)


@pytest.mark.parametrize("h", [None, 40])
def test_a_huge_beta_puts_a_kernel_on_each_sample(h):
    x = X[:10][X[:10, 0].argsort()]
    model = rbbm.RBBM(h, beta=1e20).fit(np.vstack([x, x]))
    assert_allclose(model.means_, x)
    assert_allclose(model.weights_, 0.1)
    with pytest.raises(InputError, match="too narrow for float64"):
        rbbm.RBBM(h, beta=1e30).fit(x)


@pytest.mark.parametrize("rows", [1, 9])
def test_constant_data(rows):
    same = np.full((rows, 2), 0.1)
    model = rbbm.RBBM(4, beta=2).fit(same)
    assert_array_equal(model.means_, same[:1])
    assert (model.nic_, model.score(same)) == pytest.approx((0, np.log(2 / np.pi)))
    with pytest.raises(InputError, match="sets no scale for beta"):
        rbbm.RBBM().fit(same)


@pytest.mark.parametrize(
    "values", [[0, 1], [0, 0, 0, 1], [0, 1, 5], [0, 1] * 500, [*range(12)] * 9]
)
@pytest.mark.parametrize("h", [None, 30])
@uncautioned
def test_tiny_and_repetitive_data_give_a_finite_model(values, h):
    x = np.array(values, float)[:, None]
    model = rbbm.RBBM(h).fit(x)
    assert np.isfinite([model.beta_, model.nic_, model.gap_, model.score(x)]).all()
    assert model.weights_ @ model.means_ == pytest.approx(x.mean(), abs=0.2)


def test_a_fit_that_is_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = rbbm.RBBM(3, beta=0.1, init=X[:3], max_iter=2).fit(X)
    assert not model.converged_
    assert [each.kind for each in model.diagnostics_] == ["not_converged"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 0}, "beta must be positive"),
        ({"beta": "aic"}, "beta must be a positive number"),
        ({"beta": "ml"}, "needs n_components"),
        ({"beta": "ml", "n_components": 240}, "unbounded"),
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 2.5}, "n_components must be"),
        ({"init": "samples"}, 'needs init="anneal"'),
        ({"init": "random", "beta": 1}, "init must be"),
        ({"init": [[1, 2, 3]], "beta": 1}, "init is not a valid"),
        ({"init": MEANS, "beta": 1, "n_components": 2}, "init gives 3 kernels"),
        ({"solver": "lbfgs"}, "solver must be"),
        ({"tol": -1}, "tol must be"),
        ({"beta": "cv", "cv": 1}, "cv must be at least 2"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        rbbm.RBBM(**options).fit(X)
