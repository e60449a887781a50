"""Known labels: against closed forms, a plain EM, scikit-learn's checks and MclustDA's figures."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbbm
from benchmarks.classifier import MCLUST_DA, accuracy
from rbbm import MixtureClassifier
from rbbm.families import Gaussian
from tests.scale.limits import lower_limits

_rng = np.random.default_rng(0)
Y = _rng.integers(3, size=240)
X = _rng.normal(np.array([[0, 0], [3, 0], [0, 3]])[Y], np.array([1, 0.5, 1.5])[Y, None])
FEW = np.where(np.arange(240) % 6 == 0, Y, -1)


# Their data are tiny, tied or collinear.
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:the fit stopped short")
@parametrize_with_checks([MixtureClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_one_component_for_each_class_has_the_moments_of_its_rows():
    model = MixtureClassifier(Gaussian("full"), 1).fit(X, Y)
    for c, label in enumerate(model.component_classes_):
        own = X[label == Y]
        assert model.weights_[c] == pytest.approx(len(own) / len(X))
        assert_allclose(model.parameters_["mean"][c], own.mean(axis=0), atol=1e-9)
        assert_allclose(model.parameters_["covariance"][c], np.cov(own.T, ddof=0), atol=1e-9)
    assert model.n_parameters_ == 2 + 3 * 5


def test_a_common_covariance_is_linear_discriminant_analysis():
    model = MixtureClassifier(Gaussian("EEE"), 1).fit(X, Y)
    peer = LinearDiscriminantAnalysis("lsqr").fit(X, Y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-8)


def test_unlabelled_rows_count_as_in_a_plain_em():
    allowed = np.where(FEW[:, None] < 0, True, FEW[:, None] == np.arange(3))
    r = np.eye(3)[Y]
    for _ in range(500):
        laws = [
            stats.multivariate_normal(np.average(X, 0, own), np.cov(X.T, aweights=own, ddof=0))
            for own in r.T
        ]
        logs = np.column_stack([law.logpdf(X) for law in laws]) + np.log(r.mean(axis=0))
        r = special.softmax(np.where(allowed, logs, -np.inf), axis=1)
    model = MixtureClassifier(Gaussian("full"), 1).fit(X, FEW)
    assert model.log_likelihood_ == pytest.approx(special.logsumexp(logs, 1, allowed).sum())
    assert_allclose(model.predict_proba(X), special.softmax(logs, axis=1), atol=1e-5)


@pytest.mark.parametrize(
    "y",
    [
        np.where(FEW < 0, np.nan, FEW),
        np.ma.masked_array(Y, FEW < 0),
        [-1 if label < 0 else "abc"[label] for label in FEW],
        [None if label < 0 else label for label in FEW],
        pd.Series(FEW, dtype="Int64").mask(FEW < 0),
        pd.Series(np.array(["a", "b", "c"])[FEW]).mask(FEW < 0),
        pd.Series(np.array(["a", "b", "c"])[FEW], dtype="category").mask(FEW < 0),
    ],
)
def test_every_way_to_write_no_label(y):
    model, plain = (MixtureClassifier(n_components=1).fit(X, each) for each in (y, FEW))
    assert len(model.classes_) == 3
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(X, y) == np.mean(plain.predict(X)[::6] == Y[::6])


def test_minus_one_and_one_are_two_classes():
    assert MixtureClassifier().fit(X, np.where(Y, 1, -1)).classes_.tolist() == [-1, 1]


def test_each_class_gets_the_components_that_it_needs():
    centres = np.repeat([[0, 0], [7, 7], [7, 0], [0, 7], [20, 20]], 60, axis=0)
    rows, y = np.random.default_rng(1).normal(centres), np.repeat([0, 0, 1, 1, 2], 60)
    model = MixtureClassifier().fit(rows, y)
    assert model.n_components_.tolist() == [2, 2, 1]
    assert model.score(rows, y) == 1
    assert MixtureClassifier(n_components=2).fit(rows, y).n_components_.tolist() == [2, 2, 2]
    assert MixtureClassifier(max_components=1).fit(rows, y).n_components_.tolist() == [1, 1, 1]
    with pytest.warns(RuntimeWarning, match="a cap decided on 2 components for the class 0"):
        MixtureClassifier(max_components=2).fit(rows, np.repeat([0, 0, 0, 0, 2], 60))


def test_a_mixed_table_with_gaps_is_naive_bayes():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"n": rng.poisson(1 + 2 * Y), "q": rng.random(240) < 0.2 + 0.3 * Y})
    frame = frame.astype(float).mask(rng.random(frame.shape) < 0.1)
    model = MixtureClassifier({"n": "poisson", "q": "categorical"}, 1).fit(frame, Y)
    rates, yes = frame.groupby(Y).mean().to_numpy().T
    joint = np.bincount(Y[frame.notna().any(axis=1)]) * stats.poisson.pmf(2, rates) * yes
    found = model.predict_proba(pd.DataFrame({"n": [2], "q": [1.0]}))
    assert_allclose(found[0], joint / joint.sum(), atol=1e-7)


@pytest.mark.parametrize("family", ["multinomial", "poisson"])
def test_a_word_that_a_class_never_had_does_not_rule_it_out(family):
    rng, y = np.random.default_rng(0), np.arange(1200) % 4
    counts = rng.multinomial(40, rng.dirichlet(np.full(300, 0.3), 4)[y])
    model = MixtureClassifier(family, 1).fit(counts[:200], y[:200])
    peer = MultinomialNB(alpha=0.5).fit(counts[:200], y[:200])
    assert model.score(counts[200:], y[200:]) >= peer.score(counts[200:], y[200:]) - 0.005


def test_classes_of_one_row_do_not_stop_the_others_from_growing():
    centres = np.repeat(
        [[-7, 0], [0, 0], [7, 0], [0, 30], [30, 30], [0, 60]], [99] * 3 + [1] * 3, 0
    )
    y = np.repeat([0, 1, 0, 2, 3, 4], [99] * 3 + [1] * 3)
    model = MixtureClassifier().fit(np.random.default_rng(0).normal(centres), y)
    assert model.n_components_.tolist() == [2, 1, 1, 1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_a_few_labels_are_not_drowned_by_the_other_rows(seed):
    rows, y = load_wine(return_X_y=True)
    rng, few = np.random.default_rng(seed), np.full(len(y), -1)
    for label in range(3):
        few[rng.choice(np.flatnonzero(y == label), 3, replace=False)] = label
    assert MixtureClassifier(Gaussian("EEE"), 1).fit(rows, few).score(rows, y) > 0.95


def test_a_new_answer_is_taken_for_a_missing_one():
    model = MixtureClassifier("categorical", 1).fit(np.where(X > 1.5, "high", "low"), Y)
    with pytest.warns(RuntimeWarning, match="column 1 has answers that the fit never saw"):
        found = model.predict_proba([["low", "other"]])
    assert_array_equal(found, model.predict_proba([["low", None]]))


def test_no_probability_exceeds_one():
    assert MixtureClassifier(n_components=3).fit(X, Y).predict_proba(3 * X).max() <= 1


def test_a_class_without_data_is_named():
    with pytest.raises(ValueError, match="no row of the class 2 has data"):
        MixtureClassifier().fit(np.where(Y[:, None] == 2, np.nan, X), Y)


def test_streamed_rows_give_the_fit_of_held_ones(monkeypatch):
    rng = np.random.default_rng(3)
    rows, y = rng.normal(np.tile(X, (12, 1)), 0.1), np.tile(FEW, 12)
    held = MixtureClassifier(Gaussian("full"), 1).fit(rows, y)
    lower_limits(monkeypatch)
    streamed = MixtureClassifier(Gaussian("full"), 1).fit(rows, y)
    assert streamed.log_likelihood_ == pytest.approx(held.log_likelihood_, abs=1e-4)
    assert_allclose(streamed.predict_proba(X), held.predict_proba(X), atol=1e-3)


def test_a_saved_classifier_predicts_the_same_bits(tmp_path):
    model = MixtureClassifier().fit(X, np.array(["a", "b", "c"])[Y])
    model.save(path := tmp_path / "model.json")
    loaded = rbbm.load(path)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.get_params() == model.get_params()


def test_the_stored_classifier_opens():
    stored = rbbm.load(Path(__file__).parent / "stored" / "classifier" / "classifier_1.json")
    again = MixtureClassifier(Gaussian("full"), 1).fit(X, FEW)
    assert_allclose(stored.predict_proba(X), again.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, np.zeros(240), "1 class among its labelled rows"),
        ({}, np.full(240, -1), "0 class"),
        ({}, Y[1:], "y"),
        ({}, X[:, 0], "continuous"),
        ({"criterion": "nic"}, Y, "criterion must be one of"),
        ({"family": Gaussian(noise=True)}, Y, "no component of noise"),
    ],
)
def test_mistakes(options, y, message):
    with pytest.raises(ValueError, match=message):
        MixtureClassifier(**options).fit(X, y)


@pytest.mark.slow
def test_it_is_as_accurate_as_the_better_form_of_mclustda(dataset):
    own = [accuracy(dataset(f"groups/{name}")) for name in MCLUST_DA]
    assert np.mean(own) >= np.mean([max(forms) for forms in MCLUST_DA.values()])
