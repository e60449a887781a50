"""Mixtures of rows that are streamed. The limits are lowered, so that few rows are many."""

import os
import pickle
import signal
import threading
import time
import weakref

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import rbbm
from rbbm import families
from rbbm.data import dataset
from rbbm.data.table import table_of
from rbbm.mixture import encoding
from rbbm.mixture.stream import Stream, StreamedLikelihood
from rbbm.mixture.uncertainty import SampleOfStream
from tests.mixture.cases import case
from tests.scale.faults import dying
from tests.scale.limits import lower_limits
from tests.scale.test_memory import traced

N = 3000
NAMES = "gaussian VVV", "student-t VEI", "errors", "poisson", "negative-binomial", "binomial"
NAMES += "beta-binomial", "multinomial", "categorical", "ordinal", "rayleigh", "mixed"
QUICK = "errors", "binomial"
EACH = [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in NAMES]


@pytest.fixture
def few_are_many(monkeypatch):
    lower_limits(monkeypatch)


def is_streamed(model):
    return isinstance(model._fit.rows, SampleOfStream)


def blobs(sizes, means, seed=0):
    return np.random.default_rng(seed).normal(np.repeat(means, sizes, axis=0))


def assert_alike(model, other, rtol):
    assert model.log_likelihood_ == pytest.approx(other.log_likelihood_, rel=rtol**2, abs=1e-5)
    assert model.nic_ == pytest.approx(other.nic_, rel=max(rtol, 1e-6))
    assert_allclose(model.weights_, other.weights_, rtol=rtol)
    for name, value in model.parameters_.items():
        assert_allclose(value, other.parameters_[name], rtol=rtol, atol=rtol / 10)


@pytest.mark.parametrize("name", EACH)
def test_every_number_is_of_all_the_rows(name, monkeypatch, tmp_path):
    data, repeats = case(name, missing=True, n=N), np.arange(N) % 3
    held = rbbm.Mixture(data.family, 2).fit(data.X, None, repeats, **data.known)
    lower_limits(monkeypatch)
    model = rbbm.Mixture(data.family, 2).fit(data.X, None, repeats, **data.known)
    assert is_streamed(model)
    assert model.converged_
    assert_alike(model, held, 1e-3)
    for column in "bic", "icl":
        found, expected = (m.selection_.to_frame()[column][0] for m in (model, held))
        assert found == pytest.approx(expected, abs=0.05)
    assert_allclose(model.summary().stderr, held.summary().stderr, rtol=2e-3)

    joint = data.joint(model.weights_, model.parameters_)
    logs = special.logsumexp(joint, axis=1)
    assert model.log_likelihood_ == pytest.approx(repeats @ logs, rel=1e-10)
    assert_allclose(model.score_samples(data.X, **data.known), logs, atol=1e-9)
    assert_allclose(model.predict_proba(data.X, **data.known), special.softmax(joint, 1), atol=1e-9)
    assert_array_equal(model.predict(data.X, **data.known), joint.argmax(axis=1))
    has_data = model.family_.observed(model._predictor.values(table_of(data.X, **data.known))).any(
        axis=1
    )
    mean = np.average(logs, weights=repeats * has_data)
    assert model.score(data.X, None, repeats, **data.known) == pytest.approx(mean, rel=1e-10)
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(rbbm.load(tmp_path / "model.json").summary(), model.summary())


@pytest.mark.usefixtures("few_are_many")
class TestTheChoice:
    @pytest.mark.parametrize("k", [None, 3])
    def test_a_group_too_small_for_the_sample_is_found(self, k):
        X = blobs([12_000, 8_000, 12], [[0, 0], [6, 0], [3, 9]])
        model = rbbm.Mixture(families.Gaussian("VII"), k).fit(X)
        assert sorted(np.bincount(model.predict(X)))[0] == 12
        assert model.n_components_ == 3

    def test_groups_that_only_all_the_rows_can_tell_apart(self):
        x = blobs([20_000, 20_000], [0, 1.4])
        assert rbbm.Mixture().fit(x[::80]).n_components_ == 1
        assert_allclose(rbbm.Mixture().fit(x).parameters_["mean"].ravel(), [0, 1.4], atol=0.1)

    @pytest.mark.parametrize("criterion", ["auto", "icl", "nic"])
    def test_the_table_is_of_all_the_rows(self, criterion):
        x = blobs([2000, 3000], [0, 8])
        model = rbbm.Mixture(families.Gaussian("V"), criterion=criterion, max_components=2).fit
        with pytest.warns(RuntimeWarning, match="a cap decided on 2"):
            table = model(x).selection_.to_frame()
        assert table.n_components.tolist() == [2, 1]
        one = stats.norm(x.mean(), x.std()).logpdf(x).sum()
        assert_allclose(table.loc[1, ["log_likelihood", "bic"]], [one, one - np.log(5000)])

    def test_no_group_is_made_up(self):
        assert rbbm.Mixture().fit(blobs([9000], [[0, 0]])).n_components_ == 1

    def test_a_common_value_keeps_the_variances_off_zero(self):
        x = np.maximum(blobs([N], [0.5]), 0)
        with pytest.warns(RuntimeWarning, match="tied values draw|a cap decided"):
            model = rbbm.Mixture(max_components=2).fit(x)
        assert model.weights_[0] == pytest.approx((x == 0).mean(), abs=0.01)
        assert model.log_likelihood_ == pytest.approx(model.score_samples(x).sum())

    def test_a_fit_that_degenerates_on_all_the_rows_is_regularised(self, monkeypatch):
        m_step = StreamedLikelihood.m_step

        def only_regularised(likelihood, *arguments):
            return m_step(likelihood, *arguments) if likelihood.family.is_regularised else None

        monkeypatch.setattr(StreamedLikelihood, "m_step", only_regularised)
        x = blobs([2000, 1000], [0, 8])
        with pytest.warns(RuntimeWarning, match="variances held off zero"):
            model = rbbm.Mixture(families.Gaussian("V"), 2).fit(x)
        assert_allclose(model.weights_, [2 / 3, 1 / 3], atol=1e-3)
        assert model.log_likelihood_ == pytest.approx(model.score_samples(x).sum(), rel=1e-12)

    def test_components_that_add_nothing_have_no_weight(self):
        with pytest.warns(RuntimeWarning, match="the other 2 have the weight 0"):
            model = rbbm.Mixture("poisson", 3).fit(np.zeros(N), exposure=np.linspace(1, 2, N))
        assert model.weights_.tolist() == [1, 0, 0]

    def test_overdispersion_is_said_to_be_of_a_sample(self):
        rng = np.random.default_rng(0)
        spans = rng.uniform(1, 2, N)
        with pytest.warns(RuntimeWarning) as caught:
            rbbm.Mixture("poisson", max_components=2).fit(
                rng.poisson(spans * rng.gamma(2, 20, N)), exposure=spans
            )
        assert "on a sample of" in str(caught[0].message)


@pytest.mark.usefixtures("few_are_many")
class TestWhatASampleMisses:
    def test_a_category_of_one_row(self):
        X = case("categorical", n=N).X
        X[2345, 1] = 9
        model = rbbm.Mixture("categorical", 2).fit(X)
        assert model.weights_ @ model.parameters_["probability"][:, 1, 3] == pytest.approx(
            1 / N, 1e-3
        )

    def test_one_missing_cell_and_the_box_of_the_noise(self):
        X = blobs([N], [[0, 0]])
        X[2345, 0], X[1234] = np.nan, 40
        model = rbbm.Mixture(families.Gaussian("full", noise=True), 1).fit(X)
        volume = np.prod(np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
        assert model.score_samples(X[[1234]]) == pytest.approx(np.log(model.noise_weight_ / volume))
        assert model.family_.learnt["missing"]

    def test_trials_that_differ_in_one_row(self):
        trials = np.where(np.arange(N) == 2345, 101, 100)
        hits = np.random.default_rng(0).binomial(100, 0.5, (N, 3))
        with pytest.raises(ValueError, match="trials is needed"):
            rbbm.Mixture("binomial", 1).fit(hits, trials=trials).predict(hits)


@pytest.mark.parametrize(
    "weights", [{}, {"sample_weight": np.arange(N) % 3}, {"survey_weight": np.linspace(0, 1, N)}]
)
def test_rows_that_repeat_are_held(weights, monkeypatch):
    frame = case("mixed", missing=True, n=N).X.assign(spans=np.arange(N) % 2 + 1)
    parts = {"visits": "poisson", "smokes": "categorical"}
    given = {"X": frame[list(parts)], "exposure": frame.spans, **weights}
    held = rbbm.Mixture(parts, 2).fit(**given)
    lower_limits(monkeypatch, tallied=500)
    model = rbbm.Mixture(parts, 2).fit(**given)
    assert not is_streamed(model)
    assert_alike(model, held, 1e-6)
    assert model.selection_.to_frame().bic[0] == pytest.approx(held.selection_.to_frame().bic[0])


def test_streamed_design_weights_give_the_same_errors(monkeypatch):
    x = blobs([N], [0])
    weights = np.where(np.abs(x) > 1, 90, 10)
    held = rbbm.Mixture(n_components=1).fit(x, survey_weight=weights)
    lower_limits(monkeypatch)
    model = rbbm.Mixture(n_components=1).fit(x, survey_weight=weights)
    assert is_streamed(model)
    assert_alike(model, held, 1e-6)
    assert_allclose(model.summary().stderr, held.summary().stderr, rtol=1e-6)
    with pytest.raises(ValueError, match=r"sample_weight.*survey_weight"):
        rbbm.Mixture().fit(x, sample_weight=weights / 7)


@pytest.mark.parametrize("tallied", [10, 500])
def test_streamed_rows_of_weight_0_and_dates_do_no_harm(tallied, monkeypatch):
    lower_limits(monkeypatch, tallied)
    frame = pd.DataFrame({"answer": ["no", "yes", "yes"] * (N // 3), "count": np.arange(N) % 7})
    frame.loc[2000, "answer"], frame["day"] = "unsure", pd.date_range("2020-01-01", periods=N)
    model = rbbm.Mixture({"answer": "categorical", "count": "poisson"}, 1)
    labels = model.fit_predict(frame, sample_weight=np.arange(N) != 2000)
    assert (is_streamed(model), len(labels)) == (tallied == 10, N)
    assert_allclose(model.parameters_["answer.probability"].ravel(), np.r_[1000, 1999] / 2999)


@pytest.mark.parametrize("tallied", [10, 500])
def test_bad_input_is_named(tallied, monkeypatch):
    lower_limits(monkeypatch, tallied)
    counts = np.random.default_rng(0).poisson(3, (N, 2)) * 1.0
    hits = counts.copy()
    hits[2345] = 3, 5
    trials = np.where(np.arange(N) == 2345, 4, 30)
    trials[:10] = 4 + hits[:10].max(axis=1)
    trials[10], hits[10] = 4, 0  # so that the bad row is no extreme one
    frame = pd.DataFrame(hits, [f"r{i}" for i in range(N)], ["a", "b"])
    for X, given, message in [
        (hits, {"trials": trials}, "row 2345, column 1: 5 successes exceed the 4 trials"),
        (frame, {"trials": trials}, "row r2345, column 'b'"),
        (counts, {"trials": trials[1:]}, "trials must be a number, or have 1 or 3000 rows"),
        (counts, {"trials": np.ones((N, 3))}, "trials must have 1 or 2 columns"),
        (counts, {"exposure": trials}, "takes no exposure"),
        (counts, {"trials": 30, "sample_weight": 2000.5 - np.arange(N)}, "but entry 2001"),
        (counts * [1, np.nan], {"trials": 30}, "column 1 is empty"),
        (frame, {"trials": pd.Series(trials, frame.index)[::-1]}, "in another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            rbbm.Mixture("binomial", 1).fit(X, **given)


@pytest.mark.parametrize("setting", [{"n_components": "any"}, {"criterion": "sbic"}])
def test_what_cannot_be_streamed_is_held_or_refused(setting, few_are_many, monkeypatch):
    x, errors = blobs([N], [0]), np.linspace(1, 2, N)
    assert rbbm.Mixture(**setting).fit(x, stderr=errors).gap_is_proven_
    monkeypatch.setattr(encoding, "MOST_HELD_CELLS", N - 1)
    with pytest.raises(ValueError, match="needs the rows in memory, and takes at most 2,999"):
        rbbm.Mixture(**setting).fit(x, stderr=errors)


def test_threads_change_no_bit_and_the_model_lets_go_of_the_rows(few_are_many):
    X = blobs([5000, 5000], [[0, 0], [4, 4]])
    one, three = (rbbm.Mixture(families.Gaussian("full"), 2, n_threads=t).fit(X) for t in (1, 3))
    assert_array_equal(one._fit.estimate.theta, three._fit.estimate.theta)
    assert len(pickle.dumps(one)) < X.nbytes / 3
    alive = weakref.ref(X)
    del X
    assert alive() is None
    sandwich = one.summary()
    resampled = one.set_params(random_state=0).summary(method="bootstrap", n_resamples=100)
    assert "drawn from" in resampled.attrs["reason"]
    assert_allclose(resampled.stderr, sandwich.stderr, rtol=0.35)
    assert (
        abs((resampled.lower + resampled.upper) / 2 - sandwich.estimate) < sandwich.stderr
    ).all()


def test_the_groups_of_a_streamed_mixture(few_are_many):
    groups = rbbm.MixtureClustering().fit(blobs([2000, 1000], [[0, 0], [9, 9]]))
    assert is_streamed(groups.mixture_)
    assert sorted(np.bincount(groups.labels_)) == [1000, 2000]


@pytest.mark.parametrize(
    ("shape", "k", "message"),
    [
        ((100, 50_001), None, "X has 50,001 columns, and the limit is 50,000"),
        ((10**7, 50_001), None, "X has 50,001 columns"),
        ((2000, 1), 1001, "n_components is 1,001, and the limit is 1,000"),
        ((1000, 100), 900, "900 components hold 9,090,000 numbers"),
    ],
)
def test_past_a_limit_a_fit_is_refused_before_it_takes_memory(shape, k, message):
    X = np.broadcast_to(0.0, shape) if k is None else np.random.default_rng(0).normal(size=shape)

    def refused():
        with pytest.raises(ValueError, match=message):
            rbbm.Mixture(families.Gaussian("full"), k).fit(X)

    assert traced(refused)[1] < 30


class TestBinomialMixture:
    rng = np.random.default_rng(0)
    trials = rng.integers(20, 200, (N, 2))
    hits = rng.binomial(trials, rng.choice([[0.2, 0.5], [0.6, 0.4]], N))
    repeats = np.arange(N) % 3

    @pytest.mark.parametrize("form", ["array", "frame", "dask"])
    def test_blocks_give_what_held_rows_do(self, form, monkeypatch):
        held = rbbm.BinomialMixture(2).fit(self.hits, self.trials, self.repeats)
        methods = "predict", "predict_proba", "score_samples", "score"
        expected = [getattr(held, name)(self.hits, self.trials) for name in methods]
        lower_limits(monkeypatch)
        data = {
            "array": (self.hits, self.trials),
            "frame": (pd.DataFrame(self.hits), pd.DataFrame(self.trials, np.arange(N)[::-1])),
            "dask": (chunked(self.hits), chunked(self.trials)),
        }[form]
        monkeypatch.delattr(dataset.Dataset, "whole")
        model = rbbm.BinomialMixture(2).fit(*data, self.repeats)
        assert model.converged_
        assert model.trials_ is None
        assert model.log_likelihood_ == pytest.approx(held.log_likelihood_, abs=1e-6)
        assert_allclose(model.probabilities_, held.probabilities_, rtol=1e-6)
        for name, values in zip(methods, expected, strict=True):
            assert_allclose(getattr(model, name)(*data), values, rtol=1e-5, atol=1e-6)

    @pytest.mark.parametrize("tallied", [10, 500])
    def test_common_trials_and_a_missing_cell(self, tallied, monkeypatch):
        lower_limits(monkeypatch, tallied)
        hits, trials = np.minimum(self.hits[:, 0], 90.0), np.full(N, 90)
        hits[7] = trials[7] = 0
        model = rbbm.BinomialMixture(2).fit(hits, trials)
        assert model.trials_.tolist() == [[90]]
        assert model.probabilities_.shape == (2,)
        hits[2345] = np.nan
        with pytest.raises(ValueError, match="row 2345: the number of successes is missing"):
            model.fit(hits, trials)


def chunked(X):
    if isinstance(X, pd.DataFrame):
        return dd.from_pandas(X, npartitions=2)
    return da.from_array(X, ((1100, 0, N - 1100), -1))


def check_dask(name):
    data, repeats = case(name, missing=True, n=N), np.arange(N) % 3
    X, known = chunked(data.X), {role: chunked(given) for role, given in data.known.items()}
    local = rbbm.Mixture(data.family, 2).fit(data.X, None, repeats, **data.known)
    model = rbbm.Mixture(data.family, 2).fit(
        X, None, da.from_array(repeats, 2000).persist(), **known
    )
    assert is_streamed(model)
    assert_alike(model, local, 1e-7)
    shares = model.predict_proba(X, **known)
    assert isinstance(shares, da.Array)
    assert_allclose(shares.compute(), local.predict_proba(data.X, **data.known), atol=1e-7)
    assert model.score(X, **data.known) == pytest.approx(local.score(data.X, **data.known))


@pytest.mark.parametrize("scheduler", ["synchronous"], indirect=True)
def test_dask(scheduler, few_are_many):
    check_dask("binomial")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_every_family_on_a_cluster(name, client, few_are_many):
    with get_task_stream() as tasks:
        check_dask(name)
    assert len({task["worker"] for task in tasks.data}) == 2


@pytest.mark.slow
def test_a_worker_is_killed_during_a_choice(client, tmp_path):
    X = blobs([400_000, 200_000, 120], [[0, 0], [6, 0], [3, 12]])
    before, family = set(client.run(os.getpid).values()), families.Gaussian("full")
    model = rbbm.Mixture(family).fit(dying(X, tmp_path, 45))
    assert int((tmp_path / "killed").read_text()) in before
    assert model.n_components_ == 3
    assert_alike(model, rbbm.Mixture(family).fit(X), 1e-7)


@pytest.mark.slow
def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "X", blobs([1_500_000] * 2, [[0, 0], [9, 9]]).astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")  # as float64, 48 MB
    model, peak = traced(rbbm.Mixture(families.Gaussian("full"), 2, n_threads=2).fit, X)
    assert peak < 20
    assert_allclose(
        model.parameters_["mean"][0], X[:1_500_000].mean(axis=0, dtype=float), atol=1e-6
    )
    assert traced(model.score, X)[1] < 10
    labels, peak = traced(model.predict, X)
    assert peak < labels.nbytes / 1e6 + 10


@pytest.mark.slow
def test_ctrl_c_stops_a_pass(monkeypatch, interruptible):
    """The rows are so many that the pass could not end by itself in time."""
    X, total, sent = blobs([600_000], [[0] * 8]), Stream.total, []

    def interrupt():
        sent.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def endless(stream, *arguments):
        vars(stream)["_dataset"] = dataset.prepare(np.broadcast_to(X[0], (10**11, 8)), n_threads=2)
        threading.Timer(0.2, interrupt).start()
        return total(stream, *arguments)

    monkeypatch.setattr(Stream, "total", endless)
    with pytest.raises(KeyboardInterrupt):
        (model := rbbm.Mixture(families.Gaussian("full"), 1)).fit(X)
    assert time.monotonic() - sent[0] < 1
    assert not hasattr(model, "weights_")


def test_streamed_rows_have_the_groups_of_held_ones(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.r_[rng.uniform(0, 4, (2000, 2)), rng.normal(9, 1, (1000, 2))]
    held = rbbm.MixtureClustering().fit(X)
    lower_limits(monkeypatch)
    for rows in X, da.from_array(X, chunks=(700, 2)):
        found = rbbm.MixtureClustering().fit(rows)
        assert is_streamed(found.mixture_)
        assert_array_equal(found.labels_, held.labels_)
        assert_array_equal(np.bincount(found.labels_), [2000, 1000])


@pytest.mark.usefixtures("few_are_many")
def test_streamed_rows_climb_from_a_given_start():
    x = blobs([2000, 1000], [0, 8])
    model = rbbm.Mixture(families.Gaussian("V"), init=(x.ravel() < 4).astype(int)).fit(x)
    assert is_streamed(model)
    assert_allclose(model.weights_, [1 / 3, 2 / 3], atol=1e-3)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(x).sum(), rel=1e-12)


@pytest.mark.usefixtures("few_are_many")
def test_a_wild_cell_among_streamed_rows_is_stray():
    X = blobs([2000, 1000], [[0, 0], [9, 9]])
    X[77, 1] = 9_999_999
    with pytest.warns(RuntimeWarning, match="about 1 row"):
        model = rbbm.Mixture().fit(X)
    assert is_streamed(model)
    assert model.n_components_ == 2
    assert_array_equal(np.flatnonzero(model.predict(X) == -1), [77])
