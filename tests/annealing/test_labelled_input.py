"""Masks and column names are honoured or refused, and a failed fit leaves nothing behind."""

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import rbbm
from rbbm.annealing import temperature
from tests import reference
from tests.annealing.caution_cases import messages

X, _, MEANS = reference.blobs(90, 2, 3, spread=8, seed=1)
MASKED = np.ma.masked_equal(np.r_[X, [[0, -999]]], -999)
MODEL = rbbm.RBBM.from_parameters(MEANS, 0.5)
KERNELS = "log_density", "responsibilities", "scores", "em_step", "information", "nic"
METHODS = "predict", "predict_proba", "score", "score_samples"
TAKE_DATA = {
    "fit": lambda X: rbbm.RBBM().fit(X),
    "fit_predict": lambda X: rbbm.RBBM().fit_predict(X),
    "anneal": rbbm.anneal,
    "critical_beta": rbbm.critical_beta,
    "symmetry_breaking": rbbm.symmetry_breaking,
    **{name: getattr(MODEL, name) for name in METHODS},
    **{name: lambda X, name=name: getattr(rbbm, name)(X, MEANS, 0.5) for name in KERNELS},
}


@pytest.mark.parametrize("form", [lambda X: X, list, da.from_array], ids=["array", "rows", "dask"])
@pytest.mark.parametrize("name", TAKE_DATA)
def test_masked_samples_are_refused(name, form):
    with pytest.raises(ValueError, match="X has masked entries"):
        np.asarray(TAKE_DATA[name](form(MASKED)))


def test_every_other_masked_argument_is_refused():
    last = np.ma.masked_greater(np.arange(1.0, 91), 89)
    for call in (
        lambda: rbbm.RBBM().fit(X, sample_weight=last),
        lambda: MODEL.score(X, sample_weight=last),
        lambda: rbbm.RBBM(beta=0.5, init=MASKED[-3:]).fit(X),
        lambda: rbbm.RBBM(beta=np.ma.array(0.5, mask=True)).fit(X),
        lambda: rbbm.RBBM.from_parameters(MASKED, 0.5),
        lambda: rbbm.em_step(X, MEANS, 0.5, weights=last[-3:]),
        lambda: rbbm.anneal(X, last),
        lambda: rbbm.generalization_bias(reference.SECTION_5_1, last),
        lambda: rbbm.plot.path(rbbm.anneal(X), samples=MASKED),
    ):
        with pytest.raises(ValueError, match="has masked entries"):
            call()


def test_a_mask_that_hides_nothing_changes_nothing():
    assert_array_equal(rbbm.RBBM().fit(MASKED[:-1]).means_, rbbm.RBBM().fit(X).means_)


@pytest.mark.parametrize("name", KERNELS[:-1])
def test_kernels_match_columns_by_name(name):
    frame, means = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(MEANS, columns=["a", "b"])
    found, expected = (
        getattr(rbbm, name)(*given, 0.5) for given in ((frame, means[["b", "a"]]), (X, MEANS))
    )
    field = {"em_step": "means", "information": "H"}.get(name, "T")
    assert_allclose(getattr(found, field), getattr(expected, field))
    with pytest.raises(ValueError, match=r"means has the columns \['a', 'c'\], but X has"):
        getattr(rbbm, name)(frame, means.rename(columns={"b": "c"}), 0.5)


BUILDERS = {
    "fit": lambda frame: rbbm.RBBM().fit(frame),
    "anneal": lambda frame: rbbm.anneal(frame).model(),
    "stored": lambda frame: rbbm.RBBM.from_parameters(frame[:3], 0.5),
    "dask": lambda frame: rbbm.RBBM().fit(dd.from_pandas(frame, npartitions=2)),
}


@pytest.mark.parametrize("build", BUILDERS)
def test_a_model_never_takes_swapped_columns_by_position(build):
    named = pd.DataFrame(X, columns=["a", "b"])
    model = BUILDERS[build](named)
    for method in METHODS:
        for swapped in named[["b", "a"]], dd.from_pandas(named[["b", "a"]], npartitions=2):
            with pytest.raises(ValueError, match="same order"):
                getattr(model, method)(swapped)
    for labels in [2020, 2021], [0, 1]:  # which scikit-learn takes for no names at all
        frame = pd.DataFrame(X, columns=labels)
        model = BUILDERS[build](frame)
        assert model.score(frame[labels[::-1]]) == model.score(X)


def test_init_and_drawn_samples_are_matched_by_name():
    frame, means = pd.DataFrame(X, columns=["a", "b"]), pd.DataFrame(MEANS, columns=["a", "b"])
    found = rbbm.RBBM(beta=0.5, init=means[["b", "a"]], equal_weights=False).fit(frame)
    assert_allclose(found.means_, MEANS[MEANS[:, 0].argsort()], atol=0.5)
    figure = rbbm.plot.path(rbbm.anneal(frame), samples=frame[["b", "a"]], feature=0)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), X[:, 0])


def test_a_dask_array_of_unknown_shape_gives_the_result_of_its_rows():
    lazy = da.from_array(np.c_[X, np.zeros(90)])
    lazy = lazy[:, lazy.std(axis=0) > 0]
    assert_array_equal(rbbm.anneal(lazy, [0.1]).means[0], rbbm.anneal(X, [0.1]).means[0])


def test_a_dask_frame_gives_the_result_of_its_rows():
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(count=np.arange(90) % 2 + 1)
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy = lazy[lazy.a > -100]  # the lengths are now unknown
    model = rbbm.RBBM().fit(lazy[["a", "b"]], sample_weight=lazy["count"])
    expected = rbbm.RBBM().fit(X, sample_weight=frame["count"])
    assert_allclose(model.means_, expected.means_)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_array_equal(model.predict(lazy[["a", "b"]]).compute(), expected.predict(X))
    assert rbbm.critical_beta(lazy.a) == pytest.approx(1 / (2 * X[:, 0].var()))
    with pytest.raises(ValueError, match=r"real numbers, not .* in the column 'kind'"):
        rbbm.RBBM().fit(lazy.assign(kind="k"))


@pytest.mark.parametrize("fitted", [False, True])
def test_a_failed_or_interrupted_fit_leaves_the_estimator_unfitted(fitted, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    first, second = (rbbm.RBBM().fit(X) if fitted else rbbm.RBBM() for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        first.fit(MASKED.filled(np.nan))
    monkeypatch.setattr(temperature, "choose", interrupt)
    with pytest.raises(KeyboardInterrupt):
        second.fit(X)
    for model in first, second:
        with pytest.raises(NotFittedError):
            check_is_fitted(model)
        with pytest.raises(NotFittedError):
            model.predict(X)


@pytest.mark.parametrize("weight", [1e15, 1e18])
@pytest.mark.parametrize("row", [0, 7, 31])
def test_a_huge_weight_leaks_no_warning_from_numpy(weight, row):
    weights = np.ones(40)
    weights[row] = weight
    found = messages(np.sort(X[:40, :1], axis=0), weights)
    assert any("a repeated value" in message for message in found)
    assert [message for message in found if "encountered" in message] == []


@pytest.mark.parametrize(
    "backend", ["multiprocessing", "threading", pytest.param("loky", marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_the_bias_is_the_same_under_each_backend(backend):
    options = {"n_replicates": 4, "n_components": 2, "random_state": 0}
    expected = rbbm.generalization_bias(reference.SECTION_5_1, [0.3, 1], **options)
    with joblib.parallel_config(backend):
        found = rbbm.generalization_bias(reference.SECTION_5_1, [0.3, 1], n_jobs=2, **options)
    assert_array_equal(found.replicates, expected.replicates)
