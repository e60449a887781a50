import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbbm
from rbbm import BinomialMixture, Mixture, families
from rbbm.estimators import storage

_rng = np.random.default_rng(0)
LABELS = _rng.integers(2, size=240)
FRAME = pd.DataFrame(_rng.normal(size=(240, 2)) + [5, -50] * LABELS[:, None], columns=["a", "b"])
DEPTH = _rng.integers(5, 60, 240)
READS = pd.DataFrame({"alt": _rng.binomial(DEPTH, 0.2 + 0.4 * LABELS), "depth": DEPTH})


@pytest.fixture(scope="module")
def model():
    return Mixture().fit(FRAME)


def inapplicable(estimator):
    if not isinstance(estimator, BinomialMixture):
        return {}
    checks = {"check_sample_weight_equivalence_on_dense_data": "its X has fractions"}
    if sklearn.__version__.startswith("1.6."):
        checks["check_positive_only_tag_during_fit"] = "it subtracts a float from integers in place"
    return checks


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # their data are tiny, tied or collinear
@parametrize_with_checks(
    [Mixture(), BinomialMixture(2, trials=999)], expected_failed_checks=inapplicable
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("steps", "X"),
    [
        ((StandardScaler(), Mixture()), FRAME),
        ((FunctionTransformer(), Mixture(families.Binomial(trials="depth"))), READS),
        (
            (FunctionTransformer(), BinomialMixture(trials=99)),
            30 * LABELS[:, None] + DEPTH[:, None] // 6,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*better")
def test_a_grid_search_over_a_pipeline(steps, X):
    name = f"{type(steps[-1]).__name__.lower()}__n_components"
    search = GridSearchCV(make_pipeline(*steps), {name: [1, 2]}, cv=3).fit(X)
    assert search.best_params_ == {name: 2}
    assert abs(np.corrcoef(search.predict(X), LABELS)[0, 1]) > 0.9


@pytest.mark.parametrize("estimator", [Mixture("binomial", 2), BinomialMixture(2)], ids=repr)
def test_cross_validation_with_varying_trials(estimator):
    by_name = cross_val_score(Mixture(families.Binomial(trials="depth"), 2), READS)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_val_score(estimator, READS[["alt"]], params={"trials": DEPTH})
    assert_allclose(routed, by_name, rtol=1e-9)
    assert_allclose(cross_val_score(BinomialMixture(2), READS[["alt"]], DEPTH), by_name, rtol=1e-9)


def test_trials_that_do_not_reach_the_score_are_named():
    search = GridSearchCV(BinomialMixture(), {"n_components": [1, 2]}, error_score="raise")
    with pytest.raises(ValueError, match=r"give them as y, as in search\.fit\(successes, trials\)"):
        search.fit(READS[["alt"]], trials=DEPTH)


@pytest.mark.parametrize("estimator", [Mixture("binomial", 2), BinomialMixture(2)], ids=repr)
def test_trials_in_a_frame_are_matched_by_name(estimator):
    trials = pd.DataFrame({"a": DEPTH, "b": 3 * DEPTH})
    hits = trials.apply(np.random.default_rng(0).binomial, p=0.2 + 0.4 * LABELS)
    estimator, swapped = sklearn.clone(estimator), trials[["b", "a"]]
    expected = estimator.fit(hits, trials=trials.to_numpy()).score(hits, trials=trials.to_numpy())
    assert estimator.fit(hits, trials=swapped).score(hits, trials=swapped) == expected
    assert estimator.score(hits, trials=trials.add_prefix("depth_")) == expected
    with pytest.raises(ValueError, match="there is no column 'b'"):
        estimator.fit(hits, trials=trials.set_axis(["c", "a"], axis=1))


@pytest.mark.parametrize("sets", [[[0], [1]], [[0, 1], [2, 3]]])
def test_columns_that_no_row_has_together_identify_nothing(sets):
    trials = np.zeros((240, 2 * len(sets[0])), int)
    trials[:120, sets[0]] = trials[120:, sets[1]] = 50
    hits = np.random.default_rng(0).binomial(trials, 0.2 + 0.5 * LABELS[:, None])
    for estimator in BinomialMixture(2), Mixture("binomial", 2):
        with pytest.warns(RuntimeWarning, match="sets that no row has together"):
            estimator.fit(hits, trials=trials)


def test_columns_are_matched_by_name(model):
    other = FRAME[["b", "a"]].assign(note="text")
    for method in "predict", "predict_proba", "score_samples", "score":
        assert_array_equal(getattr(model, method)(other), getattr(model, method)(FRAME.to_numpy()))
    holed = other.assign(a=np.nan)
    assert_array_equal(model.impute(holed).a, model.impute(holed[["a", "b"]].to_numpy())[:, 0])
    with pytest.raises(ValueError, match="there is no column 'b'"):
        model.predict(FRAME.rename(columns={"b": "c"}))
    numbered = Mixture(n_components=2).fit(FRAME.set_axis([2010, 2020], axis=1))
    assert_array_equal(numbered.predict(other.iloc[:, :2].set_axis([2020, 2010], axis=1)), LABELS)


def test_a_masked_cell_is_a_missing_one():
    X = np.where(np.random.default_rng(0).random(FRAME.shape) < 0.1, -999, FRAME)
    masked, holed = np.ma.masked_equal(X, -999), np.where(X == -999, np.nan, X)
    first, second = (Mixture(n_components=2).fit(given) for given in (masked, holed))
    for method in "predict_proba", "score", "impute":
        assert_array_equal(getattr(first, method)(masked), getattr(second, method)(holed))


def test_a_failed_fit_leaves_no_fit():
    model = Mixture(n_components=2).fit(FRAME)
    with pytest.raises(ValueError, match="X is constant"):
        model.fit(np.ones((5, 2)))
    with pytest.raises(NotFittedError):
        model.predict(FRAME)


def test_a_cap_that_decides_is_named():
    with pytest.warns(RuntimeWarning, match="a cap decided on 2 components"):
        Mixture(max_components=2).fit(np.r_[FRAME, FRAME + 20])


def test_copies_that_count_as_evidence_are_named():
    with pytest.warns(RuntimeWarning, match="60 distinct rows count as 120"):
        Mixture(families.Gaussian("tied")).fit(np.tile(FRAME[:60], (2, 1)))


def test_an_index_in_another_order_is_refused():
    for role in "exposure", "sample_weight":
        with pytest.raises(ValueError, match=f"{role} has the rows of X in another order"):
            Mixture("poisson", 1).fit(READS.alt, **{role: READS.depth[::-1]})


def test_numbered_columns_in_another_order_are_matched():
    frame = pd.DataFrame(FRAME.to_numpy())
    model = Mixture(n_components=2).fit(frame)
    assert model.score(frame[[1, 0]]) == model.score(frame)


def test_each_criterion_chooses_its_best_candidate():
    for criterion in "bic", "icl", "nic":
        model = Mixture(criterion=criterion).fit(FRAME)
        frame = model.selection_.to_frame()
        scores = frame.log_likelihood - frame.nic if criterion == "nic" else frame[criterion]
        assert scores.idxmax() == 0
        assert (frame.n_components[0], frame.nic[0]) == (model.n_components_, model.nic_)
        assert criterion == "nic" or frame.covariance.nunique() == 14


def test_the_chosen_family_gives_the_same_fit_again(model):
    again = Mixture(model.family_, model.n_components_).fit(FRAME)
    assert again.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-8)


def test_a_damaged_file_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole) - 2, size=150):
        for damaged in whole[:place], whole[:place] + b"7" + whole[place + 1 :]:
            path.write_bytes(damaged)
            try:
                assert_array_equal(rbbm.load(path).score_samples(FRAME), model.score_samples(FRAME))
            except ValueError as error:
                assert str(error).startswith(f"cannot load {path}: ")  # noqa: PT017


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("family", {"type": "family", "name": "os.system", "fields": {}}, "must be defined"),
        ("family", "gaussian", "damaged"),
        ("theta", {"type": "array", "dtype": "O", "shape": [1], "items": [1]}, "damaged"),
        ("theta", {"type": "array", "dtype": "f", "shape": [2, 1], "items": [1, 1]}, "must number"),
        ("weight_roots", None, "cannot load"),
    ],
)
def test_a_right_checksum_does_not_excuse_nonsense(model, tmp_path, key, value, message):
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"][key] = value
    path.write_text(json.dumps(document | {"sha256": storage._digest(document["model"])}))
    with pytest.raises(ValueError, match=message):
        rbbm.load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "rbbm.mixture", "format_version": 99}', "needs a later rbbm"),
        ('{"format": "rbbm.anneal", "format_version": 1}', "no saved model"),
        ("x,y\n1,2\n", "not JSON"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(ValueError, match=message):
        rbbm.load(tmp_path / "file")
