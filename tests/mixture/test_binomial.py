import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from rbbm import BinomialMixture, _core
from tests.mixture import binomial_oracle as oracle

TRUTH = BinomialMixture.from_parameters([[0.1, 0.6], [0.5, 0.0], [0.8, 1.0]], [0.5, 0.3, 0.2])
TRIALS = np.random.default_rng(0).integers(40, size=(600, 2))
SUCCESSES, LABELS = TRUTH.sample(600, TRIALS, random_state=1)


def same(a, b):
    assert_array_equal(a.probabilities_, b.probabilities_)
    assert_array_equal(a.weights_, b.weights_)
    assert a.log_likelihood_ == b.log_likelihood_


@pytest.fixture(scope="module")
def model():
    return BinomialMixture(3).fit(SUCCESSES, trials=TRIALS)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_every_output_agrees_with_scipy(instruction_set, request):
    request.addfinalizer(partial(_core.use_instruction_set, _core.instruction_set()))
    _core.use_instruction_set(instruction_set)
    model = BinomialMixture(3).fit(SUCCESSES, TRIALS)
    joint = oracle.joint(SUCCESSES, TRIALS, model.probabilities_, model.weights_)
    logs, shares = special.logsumexp(joint, axis=1), special.softmax(joint, axis=1)
    assert_allclose(model.score_samples(SUCCESSES, TRIALS), logs, atol=1e-12)
    assert_allclose(model.predict_proba(SUCCESSES, TRIALS), shares, atol=1e-12)
    assert_array_equal(model.predict(SUCCESSES, TRIALS), joint.argmax(axis=1))
    assert model.log_likelihood_ == pytest.approx(logs.sum(), abs=1e-9)
    # A maximum is a fixed point of EM.
    assert_allclose(model.weights_, shares[TRIALS.any(axis=1)].mean(axis=0), atol=1e-7)
    assert_allclose(model.probabilities_, shares.T @ SUCCESSES / (shares.T @ TRIALS), atol=1e-7)


def test_the_truth_is_found_with_its_zero_and_one_exact(model):
    assert_allclose(model.probabilities_, TRUTH.probabilities_, atol=0.02)
    assert model.probabilities_[1:, 1].tolist() == [0, 1]
    assert (model.predict(SUCCESSES, TRIALS) == LABELS).mean() > 0.98


def test_a_rare_event_is_not_taken_for_an_impossible_one():
    model = BinomialMixture(2).fit([0, 1, 10**9 // 2], 10**9, sample_weight=[10**4 - 1, 1, 1])
    assert_allclose(model.probabilities_, [1e-13, 0.5], rtol=1e-6)


def test_an_impossible_row():
    model = BinomialMixture.from_parameters([0, 1, 0.5], [0.3, 0.7, 0])
    assert_allclose(model.score_samples([0, 1, 5], 5), [np.log(0.3), -np.inf, np.log(0.7)])
    assert_allclose(model.predict_proba([1, 4], 5), [[1, 0, 0], [0, 1, 0]], rtol=0, atol=1e-70)
    assert model.score([0, 1], 5, sample_weight=[1, 0]) == pytest.approx(np.log(0.3))


@pytest.mark.parametrize(("successes", "p"), [([0, 0], 0), ([7], 1), ([3, 4, 3, 4], 0.5)])
def test_components_that_add_nothing_have_no_weight(successes, p):
    model = BinomialMixture(3).fit(successes, 7)
    assert_allclose(model.probabilities_, [p] * 3, rtol=1e-14)
    assert model.weights_.tolist() == [1, 0, 0]
    assert model.log_likelihood_ == pytest.approx(stats.binom.logpmf(successes, 7, p).sum())


def test_order_repeats_and_rows_without_trials_change_nothing(model):
    order = np.random.default_rng(0).permutation(610)
    padded = [np.pad(part, ((0, 10), (0, 0)))[order] for part in (SUCCESSES, TRIALS)]
    same(model, BinomialMixture(3).fit(*padded))
    assert model.score(*padded) == pytest.approx(model.score(SUCCESSES, TRIALS), abs=1e-13)
    assert_allclose(model.predict_proba([[0, 0]], 0), [model.weights_])
    assert model.score_samples([[0, 0]], 0) == 0
    histogram = [9, 7, 2, 0, 5, 5]
    weighted = BinomialMixture(2).fit(range(6), 5, sample_weight=histogram)
    same(weighted, BinomialMixture(2).fit(np.repeat(range(6), histogram), 5))
    for scale in 1e-9, 1e9:
        scaled = BinomialMixture(2).fit(range(6), 5, sample_weight=np.multiply(histogram, scale))
        assert_allclose(scaled.probabilities_, weighted.probabilities_, atol=1e-6)
        assert scaled.log_likelihood_ == pytest.approx(scale * weighted.log_likelihood_)


def test_threads_change_no_bit():
    trials = np.random.default_rng(0).integers(20, 999, size=(150_000, 2))
    successes, _ = TRUTH.sample(len(trials), trials, random_state=0)
    same(*(BinomialMixture(3, n_threads=n).fit(successes, trials) for n in (1, 3)))


@pytest.mark.slow
def test_a_million_rows_take_memory_in_proportion():
    trials = np.random.default_rng(0).integers(1000, 100_000, size=10**6)
    truth = BinomialMixture.from_parameters([0.2, 0.45, 0.7])
    successes, _ = truth.sample(len(trials), trials, random_state=0)
    tracemalloc.start()
    model = BinomialMixture(3).fit(successes, trials)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * (successes.nbytes + trials.nbytes)
    assert_allclose(model.probabilities_, truth.probabilities_, atol=2e-5)


def test_samples_follow_the_model():
    model = BinomialMixture.from_parameters([0.2, 0.7], [3, 1])
    successes, labels = model.sample(20_000, 6, random_state=0)
    expected = stats.binom.pmf(np.arange(7)[:, None], 6, [0.2, 0.7]) @ [15_000, 5_000]
    assert stats.chisquare(np.bincount(successes), expected).pvalue > 0.01
    assert successes[labels == 1].mean() == pytest.approx(4.2, abs=0.05)


def test_common_trials_need_not_be_repeated(model):
    fitted = BinomialMixture(2).fit([0, 1, 8, 9], 9)
    assert fitted.predict([2, 7]).tolist() == [0, 1]
    assert fitted.sample(50, random_state=0)[0].max() == 9
    with pytest.raises(ValueError, match="trials is needed"):
        model.predict(SUCCESSES)


def test_scikit_learn_conventions(model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.score(SUCCESSES, TRIALS) == model.score(SUCCESSES, TRIALS)
    with pytest.raises(NotFittedError):
        clone(model).predict(SUCCESSES, TRIALS)
    search = GridSearchCV(BinomialMixture(), {"n_components": [1, 2, 3]}, cv=2)
    assert search.fit(SUCCESSES, TRIALS).best_params_ == {"n_components": 3}
    frame = pd.DataFrame(SUCCESSES, columns=["a", "b"])
    named = BinomialMixture(3)
    assert_array_equal(named.fit_predict(frame, TRIALS), model.predict(SUCCESSES, TRIALS))
    with pytest.raises(ValueError, match="feature names should match"):
        named.predict(frame[["b", "a"]], TRIALS)
    assert not hasattr(named.fit(frame["a"], TRIALS[:, 0]), "feature_names_in_")


def test_too_few_trials_draw_a_warning():
    BinomialMixture(3).fit([0, 1, 5], [2, 2, 5])
    with pytest.warns(RuntimeWarning, match="5 are needed in some row, but the most is 4"):
        BinomialMixture(3).fit([0, 1, 4], 4)
    BinomialMixture(2).fit(np.eye(3), 1)
    with pytest.warns(RuntimeWarning, match="determine 13 of the 14 parameters"):
        BinomialMixture(3).fit(np.eye(4), 1)


def test_mistakes(model):
    with pytest.raises(ValueError, match="n_components must be a positive integer"):
        BinomialMixture(0).fit([1], 2)
    with pytest.raises(ValueError, match="row 1: 3 successes exceed the 2 trials"):
        BinomialMixture(1).fit([1, 3], 2)
    with pytest.raises(ValueError, match=r"shape \(n_rows, 2\)"):
        model.predict([1, 2], 5)
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict([[1, 2, 3]], 5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        BinomialMixture.from_parameters([0.5, 1.5])
