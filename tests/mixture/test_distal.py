"""``Mixture.distal`` against the formulas of the literature in plain NumPy, and in simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import rbbm
from benchmarks.distal import FAMILIES, study
from rbbm import Mixture, families
from rbbm.mixture.uncertainty import SampleOfStream
from tests.mixture.cases import NAMES, case
from tests.scale.limits import lower_limits

NUMBERS = ["estimate", "stderr", "lower", "upper"]


def counts(n=600, seed=0):
    """Overlapping counts, and an outcome that also depends on them, as BCH assumes it does not."""
    rng = np.random.default_rng(seed)
    z = rng.random(n) < 0.4
    x = rng.poisson(np.where(z, 8, 3))
    return x, rng.normal(2 * z + 0.1 * (x - 5) ** 2)


def assert_same(frame, other, rtol=1e-4):
    assert_allclose(frame[NUMBERS], other[NUMBERS], rtol=rtol)
    assert frame.attrs["statistic"] == pytest.approx(other.attrs["statistic"], rel=rtol)


def equations(p, x, y):
    """Each row's scores for a weight and two rates, and its normal equations for two means."""
    joint = stats.poisson.logpmf(x[:, None], p[1:3]) + np.log([p[0], 1 - p[0]])
    r = special.softmax(joint, axis=1)
    of_weight = r[:, 0] / p[0] - r[:, 1] / (1 - p[0])
    return np.c_[
        of_weight, r * (x[:, None] / p[1:3] - 1), r * np.nan_to_num(y - r @ p[3:])[:, None]
    ]


def sandwich(total, terms, at):
    """The covariance of the root of ``total``, which is the sum of the rows of ``terms``."""
    jacobian = np.column_stack([total(at + h) - total(at - h) for h in 1e-5 * np.eye(5)]) / 2e-5
    influence = np.linalg.solve(jacobian, terms.T)
    return (influence @ influence.T)[3:, 3:]


def point(model, frame):
    return np.r_[model.weights_[0], model.parameters_["rate"][:, 0], frame["estimate"]]


def test_the_estimates_are_those_of_the_inverse_matrix_of_classification_errors():
    x, y = counts()
    model = Mixture("poisson", 2).fit(x)
    r = model.predict_proba(x)
    weights = r @ np.linalg.inv(r.T @ r / r.sum(axis=0)[:, None])
    frame = model.distal(x, y)
    assert list(frame) == ["component", *NUMBERS]
    assert_allclose(frame["estimate"], y @ weights / weights.sum(axis=0), rtol=1e-10)


@pytest.mark.parametrize("is_survey", [False, True])
def test_the_errors_and_the_test_are_those_of_the_stacked_equations(is_survey):
    x, y = counts()
    y[::7] = np.nan
    w = np.random.default_rng(1).uniform(50, 400, len(x)) if is_survey else np.ones(len(x))
    given = {"survey_weight": w} if is_survey else {}
    model = Mixture("poisson", 2).fit(x, **given)
    frame = model.distal(x, y, **given)
    at = point(model, frame)
    assert_allclose(w @ equations(at, x, y) / w.sum(), 0, atol=1e-6)
    V = sandwich(lambda p: w @ equations(p, x, y), w[:, None] * equations(at, x, y), at)
    assert_allclose(frame["stderr"], np.sqrt(V.diagonal()), rtol=1e-4)
    wald = (at[3] - at[4]) ** 2 / (V[0, 0] + V[1, 1] - 2 * V[0, 1])
    assert (frame.attrs["statistic"], frame.attrs["df"]) == (pytest.approx(wald, rel=1e-4), 1)
    assert frame.attrs["p_value"] == pytest.approx(stats.chi2.sf(wald, 1), rel=1e-2, abs=0)


def test_new_rows_are_independent_of_the_fit():
    (old, _), (x, y) = counts(200), counts(seed=1)
    model = Mixture("poisson", 2).fit(old)
    frame = model.distal(x, y)

    def terms(p):
        return np.r_[equations(p, old, np.nan), equations(p, x, y) * [0, 0, 0, 1, 1]]

    at = point(model, frame)
    V = sandwich(lambda p: terms(p).sum(axis=0), terms(at), at)
    assert_allclose(frame["stderr"], np.sqrt(V.diagonal()), rtol=1e-4)


def test_one_component_has_the_t_interval_and_no_test():
    x, y = counts(30)
    frame = Mixture("poisson", 1).fit(x).distal(x, y + 1e9, 0.9)
    interval = stats.ttest_1samp(y, 0).confidence_interval(0.9)
    assert_allclose(frame[["lower", "upper"]].iloc[0] - 1e9, interval, atol=1e-6)
    assert np.isnan(frame.attrs["p_value"])


@pytest.mark.parametrize("name", NAMES)
def test_in_every_family_a_weight_of_two_is_a_repeated_row(name):
    data, rng = case(name, missing=True), np.random.default_rng(0)
    weights, y = rng.integers(3, size=300), rng.normal(size=300)
    model = Mixture(data.family, 2).fit(data.X, sample_weight=weights, **data.known)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    known = {role: given[rows] for role, given in data.known.items()}
    weighted = model.distal(data.X, y, sample_weight=weights, **data.known)
    assert weighted[NUMBERS].notna().all(axis=None)
    assert_same(weighted, model.distal(data.X.take(rows, axis=0), y[rows], **known), 1e-6)


def test_shares_are_the_means_of_indicators():
    x, y = counts()
    model = Mixture("poisson", 2).fit(x)
    grade = pd.cut(np.where(np.arange(600) % 9, y, np.nan), [-99, 1, 2, 99, 100], labels=[*"cbaz"])
    frame = model.distal(x, grade)
    assert frame["category"].tolist() == [*"cbacba"]
    assert frame.attrs["df"] == 2
    assert_allclose(frame.groupby("component")["estimate"].sum(), 1)
    own = model.distal(x, np.where(grade.isna(), np.nan, grade == "b"))
    assert_allclose(frame.query("category == 'b'")[NUMBERS[:2]], own[NUMBERS[:2]], rtol=1e-6)
    two, one = model.distal(x, y > 1), model.distal(x, 1.0 * (y > 1))
    assert two.attrs["statistic"] == pytest.approx(one.attrs["statistic"], rel=1e-6)


def test_the_interval_of_a_rare_share_stays_in_range_and_holds_its_estimate():
    x, _ = counts()
    frame = Mixture("poisson", 2).fit(x).distal(x, np.where(x > 12, "rare", "usual"))
    rare = frame.query("category == 'rare'").iloc[0]
    assert rare.lower == rare.estimate < 0


def test_an_outcome_may_be_a_column_a_series_or_a_list():
    x, y = counts()
    table = pd.DataFrame({"x": x, "y": y, "kind": pd.Categorical(1 + (y > 1))}, index=range(1, 601))
    model = Mixture("poisson", 2).fit(table[["x"]])
    with_gaps = [None, *y[1:]]
    for given, same in [
        ("y", y),
        (table[["y"]], table["y"]),
        ("kind", table["kind"].array),
        (with_gaps, pd.Series(with_gaps, index=table.index, dtype="Float64")),
    ]:
        assert_frame_equal(model.distal(table, given), model.distal(table, same))
    assert model.distal(table, "kind")["category"].tolist() == [1, 2, 1, 2]


def test_a_saved_model_needs_the_rows_of_its_fit(tmp_path):
    x, y = counts()
    model = Mixture("poisson", 2).fit(x)
    model.save(tmp_path / "model.json")
    loaded = rbbm.load(tmp_path / "model.json")
    assert_same(loaded.distal(x[::-1], y[::-1]), model.distal(x, y))
    with pytest.raises(ValueError, match="needs all the rows and the weights"):
        loaded.distal(x[1:], y[1:])


def test_a_streamed_fit_has_the_errors_of_all_its_rows(monkeypatch):
    data = case("poisson", n=3000)
    y = data.X[:, 0] % 3
    held = Mixture(data.family, 2).fit(data.X, **data.known).distal(data.X, y, **data.known)
    lower_limits(monkeypatch)
    model = Mixture(data.family, 2).fit(data.X, **data.known)
    assert isinstance(model._fit.rows, SampleOfStream)
    assert_same(model.distal(data.X, y, **data.known), held)


def test_threads_change_no_bit():
    x, y = counts(10_000)
    one, two = (Mixture("poisson", 2, n_threads=n).fit(x).distal(x, y) for n in (1, 2))
    assert_frame_equal(one, two, check_exact=True)


def test_probabilities_on_the_boundary_count_as_fixed(dataset):
    """The two families reach the boundary in different coordinates, and must agree."""
    X = dataset("carcinoma")
    y = np.random.default_rng(0).normal(X.sum(axis=1))
    frames = [Mixture(family, 3).fit(X).distal(X, y) for family in ("categorical", "ordinal")]
    assert_same(*(frame.sort_values("estimate") for frame in frames), rtol=1e-3)


def test_noise_gets_a_line_and_no_part_in_the_test():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(np.repeat([0, 6], 200)), rng.uniform(-40, 40, 80)]
    model = Mixture(families.Gaussian("E", noise=True), 2).fit(x)
    frame = model.distal(x, rng.normal(np.repeat([0, 0, 9], [200, 200, 80])))
    assert frame["component"].tolist() == [0, 1, -1]
    assert frame["lower"][2] < 9 < frame["upper"][2]
    assert frame.attrs["df"] == 1
    assert frame.attrs["p_value"] > 0.05


def test_a_component_without_outcomes_gets_no_estimate():
    rng = np.random.default_rng(0)
    x, y = rng.normal(np.repeat([0, 50, 99], 100)), np.r_[rng.normal(size=200), [np.nan] * 100]
    with pytest.warns(RuntimeWarning, match=r"component\(s\) \[2\] have two outcomes or fewer"):
        frame = Mixture(families.Gaussian("E"), 3).fit(x).distal(x, y)
    assert_allclose(frame["estimate"], [y[:100].mean(), y[100:200].mean(), np.nan])
    assert frame.attrs["df"] == 1


def test_a_fit_that_is_not_identified_gives_no_errors():
    X = case("categorical").X[:, 1:3]
    with pytest.warns(RuntimeWarning, match="too few"):
        model = Mixture("categorical", 2).fit(X)
    with pytest.warns(RuntimeWarning, match="there are no errors, since the questions are too few"):
        frame = model.distal(X, np.arange(len(X)))
    assert frame["stderr"].isna().all()
    assert np.isnan(frame.attrs["p_value"])


def test_an_answer_that_only_one_component_gives_is_a_certain_difference():
    x = np.random.default_rng(0).normal(np.repeat([0, 50, 99], 100))
    y = np.where(np.arange(300) < 100, "own", np.resize(["a", "b"], 300))
    frame = Mixture(families.Gaussian("E"), 3).fit(x).distal(x, y)
    assert (frame.attrs["statistic"], frame.attrs["p_value"]) == (np.inf, 0)


def test_a_constant_outcome_has_no_test():
    x, _ = counts()
    frame = Mixture("poisson", 2).fit(x).distal(x, np.full(len(x), 0.1))
    assert frame[NUMBERS].to_numpy().tolist() == [[0.1, 0, 0.1, 0.1]] * 2
    assert np.isnan(frame.attrs["p_value"])


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        ("x", {}, "fitted to column 'x', so that is no distal outcome"),
        ("pay", {}, "there is no column 'pay'"),
        ([1, 2], {}, "one value for each of the 100 rows"),
        (None, {}, "outcome must have"),
        ([np.nan] * 100, {}, "missing in every row"),
        (pd.Series([None] * 100, dtype="category"), {}, "missing in every row"),
        ([np.inf] * 100, {}, "row 0: inf is not a finite number"),
        ([*range(99), "n/a"], {}, "100 different answers, such as 'n/a'"),
        (pd.Series(range(100))[::-1], {}, "outcome has the rows of X in another order"),
        (pd.Series(pd.date_range("2020", periods=100)), {}, "holds datetime"),
        (range(100), {"level": 95}, "level"),
        (range(100), {"sample_weight": [0.5] * 100}, "survey_weight"),
    ],
)
def test_mistakes(outcome, options, message):
    table = pd.DataFrame({"x": counts(100)[0]})
    with pytest.raises(ValueError, match=message):
        Mixture("poisson", 2).fit(table).distal(table, outcome, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_intervals_cover_and_the_bias_is_small_in_500_simulations(name):
    found = study(name)
    assert found.entropy == pytest.approx(0.6, abs=0.01)
    assert ((found.coverage >= 0.92) & (found.coverage <= 0.98)).all()
    assert np.abs(found.bias).max() < 0.03
    assert 0.02 <= found.rejections <= 0.08
