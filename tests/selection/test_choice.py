import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import rbbm
from rbbm.selection import sizes
from tests.selection import oracle

REPEATS, EVIDENCES = oracle.KNOWN[1]
DATA = oracle.histogram(REPEATS) | {"max_components": 3, "n_particles": 1024, "random_state": 0}


@pytest.fixture(scope="module")
def result():
    return rbbm.select_components(**DATA)


def test_every_criterion_against_its_definition(result):
    heights = [rbbm.BinomialMixture(k).fit(range(6), 5, REPEATS).log_likelihood_ for k in (1, 2, 3)]
    assert_allclose(result.log_likelihood, heights)
    assert_allclose(result.bic, heights - np.array([1, 3, 5]) / 2 * np.log(30))
    lambdas = [[(3 * j + i - 2) / 4 for j in range(1, i + 1)] for i in (1, 2, 3)]
    assert_allclose(result.sbic, rbbm.sbic(heights, 30, lambdas))
    assert_allclose(result.posterior, special.softmax(EVIDENCES), atol=1e-5)
    assert_allclose(result.log_evidence, EVIDENCES, rtol=0, atol=1e-5)
    assert not result.log_evidence_stderr.any()
    assert (result.best, result.n_samples, result.model().n_components) == (2, 30, 2)


def test_the_default_is_the_test_that_mixture_has():
    X = np.random.default_rng(3).binomial(20, np.resize([0.25, 0.45, 0.65], 200))
    result = rbbm.select_components(X, trials=20, criteria="auto")
    model = rbbm.Mixture("binomial").fit(X, trials=20)
    frame = model.selection_.to_frame().sort_values("n_components")
    assert (result.criterion, result.best) == ("auto", model.n_components_)
    assert np.isfinite(result.p_value[2])
    assert_array_equal(result.to_frame()["p_value"][: len(frame)], frame["p_value"])
    assert_allclose(result.posterior, special.softmax(result.bic))


def test_spheres_are_served_up_to_a_stated_distance():
    X, corners = np.random.default_rng(0).normal(size=(90, 2)), np.eye(3, 2)[np.arange(90) % 3]
    options = {"beta": 0.5, "max_components": 5, "criteria": "auto"}
    for gap in 6, 5e5:
        assert rbbm.select_components(X + gap * corners, **options).best == 3
    with pytest.raises(ValueError, match=r"more than 1e\+06 of its standard errors"):
        rbbm.select_components(X + 3e6 * corners, **options)


def test_overdispersion_is_pointed_out():
    rng = np.random.default_rng(0)
    X = rng.binomial(500, rng.beta(30, 69, 500))
    with pytest.warns(RuntimeWarning, match="1 beta-binomial component.*Try the beta-binomial"):
        rbbm.select_components(X, trials=500, criteria="auto")


@pytest.mark.parametrize("criterion", ["auto", "sbic", "bic", "evidence"])
def test_no_criterion_chooses_a_size_that_is_not_identified(criterion):
    data = oracle.histogram([900, 200, 900]) | {"max_components": 2, "random_state": 0}
    with pytest.warns(RuntimeWarning) as caught:
        assert rbbm.select_components(**data, criteria=criterion).best == 1
    assert "more than 1 component(s), but the trials are too few" in str(caught[-1].message)


def test_the_default_samples_only_when_it_is_asked_to(result):
    waiting = rbbm.select_components(**DATA)
    assert (repr(waiting), waiting.model().n_components) == (repr(result), 2)
    assert "estimates" not in vars(waiting)
    assert_array_equal(pickle.loads(pickle.dumps(waiting)).wbic, result.wbic)
    assert not hasattr(waiting, "aic")


def test_wbic_against_integrals(result):
    power, hits = 1 / np.log(30), np.arange(6) @ REPEATS
    shapes = 1 + power * np.array([hits, 150 - hits])
    logs = special.digamma(shapes) - special.digamma(shapes.sum())
    one = logs @ [hits, 150 - hits] + np.log(special.comb(5, range(6))) @ REPEATS
    errors = result.wbic[:2] - [one, oracle.wbic_of_two(REPEATS)]
    assert (abs(errors) < 3 * result.wbic_stderr[:2]).all()
    assert result.wbic_stderr.max() < 0.2


def test_the_frame(result):
    frame = result.to_frame()
    assert frame["learning_coefficient"].tolist() == [0.5, 1.5, 1.75]
    assert set(frame["standing"]) == {"exact"}
    assert_array_equal(frame["wbic"], result.wbic)


def test_the_first_criterion_chooses_and_others_are_not_paid_for():
    result = rbbm.select_components(**DATA, criteria=["evidence"])
    assert result.best == 3
    assert_allclose(result.posterior, special.softmax(EVIDENCES), atol=1e-5)
    assert np.isnan(result.wbic).all()
    assert list(result.estimates) == ["evidence"]


def test_asking_for_one_criterion_changes_no_other():
    X = np.random.default_rng(0).normal(size=30)
    options = {"beta": 0.5, "max_components": 2, "n_particles": 512, "random_state": 1}
    both, wbic, evidence = (
        rbbm.select_components(X, criteria=names, **options) for names in (None, "wbic", "evidence")
    )
    assert both.estimates["evidence"][1].method == "sampling"
    assert_array_equal(both.wbic, wbic.wbic)
    assert_array_equal(both.log_evidence, evidence.log_evidence)


def test_gaussians():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2)) + 7 * np.eye(3, 2)[rng.integers(3, size=150)]
    result = rbbm.select_components(X, beta=0.5, max_components=4, criteria="sbic")
    assert (result.best, result.bic.argmax() + 1) == (3, 3)
    model = result.model()
    joint = stats.norm.logpdf(X[:, None], model.means_).sum(axis=2) + np.log(model.weights_)
    assert_allclose(result.log_likelihood[2], special.logsumexp(joint, axis=1).sum())
    assert (np.diff(result.log_likelihood) > -1e-9).all()
    assert result.coefficients[3][2] == (4.5, 2, "exact")


def test_sizes_that_the_trials_cannot_identify_are_marked_and_not_chosen():
    result = rbbm.select_components(**oracle.histogram([40, 10, 10, 40]), criteria="sbic")
    assert result.identifiable.tolist() == [True] * 2 + [False] * 6
    assert result.best == 2
    assert result.posterior[1] > 0.99


@pytest.mark.slow
def test_noise_in_many_columns_is_one_component(monkeypatch):
    X, options = np.random.default_rng(0).binomial(50, 0.4, (200, 10)), {"trials": 50}
    with pytest.warns(RuntimeWarning, match="sBIC tends to choose too many"):
        assert rbbm.select_components(X, max_components=3, criteria="sbic", **options).best == 3
    few = rbbm.select_components(
        X[:10, :5], max_components=2, n_particles=512, random_state=0, **options
    )
    assert (few.criterion, few.best) == ("auto", 1)
    monkeypatch.setattr(sizes, "_SAMPLER_BUDGET", 0)
    with pytest.warns(RuntimeWarning, match="left out"):
        result = rbbm.select_components(X, max_components=3, **options)
    assert (result.criterion, result.best) == ("auto", 1)


def test_a_probability_of_zero_makes_lambda_approximate():
    data = oracle.histogram([50, 0, 1, 5, 9, 5, 1, 0])
    result = rbbm.select_components(**data, max_components=3, criteria="sbic")
    assert [entry.standing for entry in result.coefficients[2]][:2] == ["exact", "approximate"]


def test_dear_criteria_are_left_out_unless_named(monkeypatch):
    monkeypatch.setattr(sizes, "_SAMPLER_BUDGET", 10)
    with pytest.warns(RuntimeWarning, match="WBIC and the evidence are left out"):
        assert np.isnan(rbbm.select_components(**DATA).log_evidence).all()
    assert np.isfinite(rbbm.select_components(**DATA, criteria="evidence").log_evidence).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": 1}, "give either trials"),
        ({"criteria": "aic"}, "criteria must be some of"),
        ({"criteria": []}, "criteria must be some of"),
        ({"max_components": 0}, "max_components must be a positive integer"),
        ({"sample_weight": [0.5] * 6}, "counts repeats and is not whole"),
        ({"sample_weight": [1, 0, 0, 0, 0, 0]}, "only 1 row with data"),
        ({"trials": 3}, "row 4: 4 successes exceed the 3 trials"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        rbbm.select_components(**DATA | options)
