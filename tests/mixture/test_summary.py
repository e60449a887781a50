import json
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import rbbm
from benchmarks.intervals import PROBLEMS, covered
from rbbm import families
from rbbm.mixture import uncertainty
from tests.mixture.cases import NAMES, case


def lines(frame, parameter):
    return frame[frame["parameter"] == parameter]


def counts(n=400, rates=(2, 9), seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.choice(rates, n))


def test_one_gaussian_has_the_t_interval_and_the_moments_errors():
    x = np.random.default_rng(0).exponential(size=40) * 1e3 + 1e7
    frame = rbbm.Mixture(n_components=1).fit(x).summary(0.9)
    weight, mean, variance = (row for _, row in frame.iterrows())
    assert list(frame)[:6] == ["parameter", "component", "estimate", "stderr", "lower", "upper"]
    assert list(weight[2:6]) == [1, 0, 1, 1]
    interval = stats.ttest_1samp(x, 0).confidence_interval(0.9)
    assert (mean.lower, mean.upper) == pytest.approx(interval, abs=1e-3)
    assert variance.stderr == pytest.approx(((x - x.mean()) ** 2).std() / np.sqrt(40), rel=1e-5)
    assert variance.lower * variance.upper == pytest.approx(variance.estimate**2)


def test_the_sandwich_agrees_with_differences_of_scipys_density():
    x = counts()
    frame = rbbm.Mixture("poisson", 2).fit(x).summary()
    at, steps = frame["estimate"].to_numpy()[[0, 2, 3]], 1e-4 * np.eye(3)

    def logs(p):
        return special.logsumexp(stats.poisson.logpmf(x[:, None], p[1:]), 1, [p[0], 1 - p[0]])

    def scores(p):
        return np.array([logs(p + h) - logs(p - h) for h in steps]) / 2e-4

    H = np.array([(scores(at - h) - scores(at + h)).sum(axis=1) for h in steps]) / 2e-4
    expected = np.linalg.norm(np.linalg.solve(H, scores(at)), axis=1)
    assert frame["stderr"].to_numpy() == pytest.approx(expected[[0, 0, 1, 2]], rel=1e-5)
    assert set(frame["method"]) == {frame.attrs["method"]} == {"sandwich"}


@pytest.mark.parametrize("name", [name for name in NAMES if "wide" not in name])
def test_the_two_methods_agree_in_every_family(name):
    data = case(name, missing=name in ("gaussian VVV", "poisson", "mixed"), n=3000)
    model = rbbm.Mixture(data.family, 2, random_state=0).fit(data.X, **data.known)
    sandwich = model.summary(method="sandwich")
    bootstrap = model.summary(method="bootstrap", n_resamples=60)
    assert np.abs(np.log(sandwich["stderr"] / bootstrap["stderr"]).to_numpy()).max() < 0.45
    for frame in sandwich, bootstrap:
        assert ((frame["lower"] < frame["estimate"]) & (frame["estimate"] < frame["upper"])).all()
    assert len(sandwich) > model.n_parameters_


@pytest.mark.parametrize("name", list(PROBLEMS)[:3])
def test_intervals_cover(name):
    assert 0.9 < np.mean([covered(PROBLEMS[name], seed)[0] for seed in range(30)]) < 0.99


def test_lines_name_their_columns_and_categories():
    data = case("mixed")
    model = rbbm.Mixture(data.family, 2).fit(data.X)
    frame = model.summary().set_index(["parameter", "column", "detail", "component"])["estimate"]
    own = model.parameters_
    assert frame["a,b.covariance", "a", "b", 1] == own["a,b.covariance"][1, 0, 1]
    assert frame["smokes.probability", "smokes", "yes", 0] == own["smokes.probability"][0, 0, 1]
    assert len(frame) == 2 * (1 + 2 + 3 + 1 + 2)


def test_a_diagonal_covariance_lists_no_zeros_and_noise_has_a_weight():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(300, 2)), rng.uniform(-15, 15, (60, 2))]
    frame = rbbm.Mixture(families.Gaussian("VVI", noise=True), 1).fit(X).summary()
    assert len(lines(frame, "covariance")) == 2
    noise = frame[frame["component"] == -1].iloc[0]
    assert noise.lower < 1 / 6 < noise.upper
    assert noise.method == "sandwich"


def test_a_weight_of_two_is_a_repeated_row():
    x, model = counts(), rbbm.Mixture("poisson", 2)
    twice = model.fit(np.repeat(x, 2)).summary()
    assert model.fit(x, sample_weight=np.full(len(x), 2)).summary().equals(twice)


def test_no_event_gets_the_exact_bound():
    rate = rbbm.Mixture("poisson", 1).fit([0] * 20, exposure=3).summary().iloc[1]
    assert (rate.lower, rate.upper) == pytest.approx((0, stats.chi2.ppf(0.975, 2) / 2 / 60))
    frame = rbbm.Mixture("binomial", 1).fit([5] * 20, trials=5).summary()
    assert tuple(frame.iloc[1][["lower", "upper"]]) == pytest.approx(
        stats.binomtest(100, 100).proportion_ci()
    )
    assert frame.attrs["method"] == "bootstrap"
    assert "on the boundary, at 1" in frame.attrs["reason"]


def test_resamples_can_leave_a_boundary(dataset):
    frame = rbbm.Mixture("categorical", 3, random_state=0).fit(dataset("carcinoma")).summary()
    assert frame[frame["estimate"] == 0]["stderr"].max() > 1e-3
    assert (frame["upper"] - frame["lower"]).min() > 0.05
    assert 0 <= frame["lower"].min() < frame["upper"].max() <= 1


def test_overlapping_components_take_the_bootstrap():
    model = rbbm.Mixture("poisson", 2, random_state=0).fit(counts(300, (2, 4)))
    frame = model.summary()
    assert frame.attrs["method"] == "bootstrap"
    assert "nearly singular" in frame.attrs["reason"]
    assert frame.equals(model.summary())
    assert (
        "asked for, but the information is nearly"
        in model.summary(method="sandwich").attrs["reason"]
    )


def test_correlated_columns_are_no_overlap():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) @ [[1, 1], [0, 0.02]] + rng.choice([0, 20], (200, 1))
    assert rbbm.Mixture(families.Gaussian("VVV"), 2).fit(X).summary().attrs["method"] == "sandwich"


def test_a_dispersion_on_its_bound_takes_the_bootstrap():
    model = rbbm.Mixture("negative-binomial", 1).fit([3, 4, 5] * 30)
    assert "on the boundary" in model.summary(n_resamples=40).attrs["reason"]
    with pytest.raises(ValueError, match=r"the sandwich fails.*use the bootstrap"):
        model.summary(method="sandwich")


def test_too_many_parameters_take_the_bootstrap(monkeypatch):
    monkeypatch.setattr(uncertainty, "MAX_PARAMETERS", 2)
    frame = rbbm.Mixture("poisson", 2).fit(counts()).summary()
    assert (frame.attrs["method"], frame.attrs["reason"][:17]) == ("bootstrap", "H takes at most 2")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("family", "k", "x", "known", "reason"),
    [
        ("binomial", 2, [0, 2, 2] * 20, {"trials": 2}, "too few to identify"),
        ("gaussian", 2, [0, 1] * 20, {}, "degenerate"),
        ("poisson", "any", counts(), {}, "stand for a distribution"),
    ],
)
def test_no_interval_is_better_than_a_false_one(family, k, x, known, reason):
    frame = rbbm.Mixture(family, k).fit(x, **known).summary()
    assert frame[["stderr", "lower", "upper"]].isna().all(axis=None)
    assert frame["estimate"].notna().all()
    assert frame.attrs["method"] == "none"
    assert reason in frame.attrs["reason"]


def test_a_component_of_one_row_gets_no_error():
    frame = rbbm.Mixture("poisson", 2, random_state=0).fit([*counts(99, (3,)), 60]).summary()
    assert frame["stderr"].isna().tolist() == [False, False, False, True]
    assert "[1] hold two rows or fewer" in frame.attrs["reason"]


def test_spare_components_leave_the_weights_open():
    with pytest.warns(RuntimeWarning, match="have the weight 0"):
        model = rbbm.Mixture("poisson", 2, random_state=0).fit([3, 4] * 50)
    assert model.summary()["stderr"].isna().tolist() == [True, True, False, True]


def test_a_fit_does_no_work_for_its_summary():
    with mock.patch.object(
        uncertainty.FittedRows, "sandwich", side_effect=AssertionError
    ) as sandwich:
        rbbm.Mixture("poisson", 2).fit(counts())
    sandwich.assert_not_called()


def test_a_saved_model_gives_the_sandwich_without_its_rows(tmp_path):
    sizes, path = [], tmp_path / "model.json"
    for n in 200, 2000:
        rng = np.random.default_rng(0)
        X = pd.DataFrame({"length": rng.normal(rng.choice([0, 8], n))})
        model = rbbm.Mixture(families.Gaussian("V"), 2).fit(X)
        model.save(path)
        sizes.append(json.dumps(json.loads(path.read_text())).count(","))
    assert sizes[0] == sizes[1]
    rbbm.load(path).save(path)
    for copy in rbbm.load(path), pickle.loads(pickle.dumps(model)):
        assert copy.summary(0.8).equals(model.summary(0.8))
        assert copy.summary().attrs == model.summary().attrs


def test_a_saved_model_says_when_it_needs_its_rows(tmp_path):
    rbbm.Mixture("poisson", 1).fit([0] * 20).save(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"on the boundary.*holds no rows"):
        rbbm.load(tmp_path / "model.json").summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "between 0 and 1"),
        ({"method": "wald"}, "method must be one of"),
        ({"method": "bootstrap", "level": 0.999}, "at least 1999, not 500"),
        ({"n_resamples": 0}, "n_resamples"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        rbbm.Mixture("poisson", 1).fit(counts()).summary(**options)


def test_one_precise_row_does_not_shrink_the_error_below_the_models():
    errors = np.r_[0.03, np.ones(40)]
    x = np.random.default_rng(0).normal(1, errors)
    model = rbbm.Mixture("gaussian", 1).fit(x, stderr=errors)
    assert model.summary().stderr.iloc[-1] == pytest.approx((errors**-2).sum() ** -0.5)
    alike = rbbm.Mixture("binomial", 1).fit([3] * 30, trials=10).summary()
    assert alike.stderr.iloc[-1] == pytest.approx(np.sqrt(0.3 * 0.7 / 300), rel=1e-4)
