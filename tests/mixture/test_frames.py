"""Frames of pandas, polars, Arrow and Dask give the same fit, whatever their columns are called."""

from datetime import date

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

import rbbm
from rbbm import RBBM, BinomialMixture, Mixture, MixtureClustering

RNG = np.random.default_rng(0)
KIND = RNG.integers(2, size=200)
POINTS = pd.DataFrame(RNG.normal(6 * KIND[:, None], 1, (200, 2)), columns=["a", "b"])
DATED = POINTS.assign(day=pd.date_range("2020-01-01", periods=200))
ANSWERS = pd.DataFrame(np.where(KIND[:, None] ^ (RNG.random((200, 4)) < 0.15), "yes", "no"))
ANSWERS = ANSWERS.add_prefix("q").mask(RNG.random((200, 4)) < 0.2).astype("category")
LIBRARIES = {
    "arrow": pa.Table.from_pandas,
    "record batch": pa.RecordBatch.from_pandas,
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
}


@pytest.fixture(params=LIBRARIES)
def convert(request):
    return LIBRARIES[request.param]


def test_missing_answers_stay_missing(convert):
    expected = Mixture("categorical", 2).fit(ANSWERS)
    model = Mixture("categorical", 2).fit(convert(ANSWERS))
    assert model.log_likelihood_ == expected.log_likelihood_
    assert list(model.feature_names_in_) == list(ANSWERS)
    assert_array_equal(model.predict(convert(ANSWERS.iloc[:, ::-1])), expected.predict(ANSWERS))


def test_a_column_of_arrow_or_polars_keeps_its_missing_cells():
    counts = [1, None, 3, 8]
    for column in pa.array(counts), pa.chunked_array([counts]), pl.Series("x", counts):
        assert Mixture("poisson", 1).fit(column).parameters_["rate"].item() == pytest.approx(4)
    answers = pa.array(["a", None, "b", "b", "b"]).dictionary_encode()
    chances = Mixture("categorical", 1).fit(answers).parameters_["probability"]
    assert_allclose(chances.ravel(), [0.25, 0.75])


@pytest.mark.parametrize("library", ["arrow", "polars"])
def test_impute_returns_the_kind_of_frame_that_it_was_given(library):
    model, given = Mixture("categorical", 2).fit(ANSWERS), LIBRARIES[library](ANSWERS)
    filled = model.impute(given)
    assert type(filled) is type(given)
    assert_array_equal(filled.to_pandas().astype(str), model.impute(ANSWERS).astype(str))


@pytest.mark.parametrize("estimator", [Mixture(), MixtureClustering(), RBBM()], ids=repr)
def test_dates_are_refused_by_name(estimator, convert):
    for frame in DATED, convert(DATED):
        with pytest.raises(ValueError, match="'day'"):
            estimator.fit(frame)


def test_other_kinds_of_time_are_refused_by_name(convert):
    for days in DATED.day.dt.date, DATED.day - DATED.day[0], DATED.day.dt.tz_localize("UTC"):
        with pytest.raises(ValueError, match="'day'"):
            Mixture().fit(convert(POINTS.assign(day=days)))
    with pytest.raises(ValueError, match="'day'"):
        rbbm.critical_beta(convert(DATED))


def test_a_date_that_is_not_used_does_no_harm(convert):
    family = {"a": "gaussian", "b": "gaussian"}
    expected = Mixture(family, 2).fit(POINTS)
    for frame in DATED, convert(DATED):
        assert Mixture(family, 2).fit(frame).log_likelihood_ == expected.log_likelihood_
        assert_array_equal(expected.predict(frame), expected.predict(POINTS))
    weights = np.arange(200) % 3
    assert Mixture(family, 2).fit(DATED, None, weights).score(DATED, None, weights) < 0


@pytest.mark.parametrize("name", ["compute", "toarray", "column_names", "to_dask_array", "name"])
@pytest.mark.parametrize("estimator", [Mixture(), MixtureClustering(), RBBM()], ids=repr)
def test_a_column_may_have_any_name(estimator, name):
    labels = estimator.fit_predict(POINTS)
    assert_array_equal(estimator.fit_predict(POINTS.rename(columns={"a": name})), labels)


def test_sparse_input_is_refused():
    for kind in sparse.csr_matrix, sparse.coo_array:
        with pytest.raises(TypeError, match="X is sparse"):
            Mixture().fit(kind(POINTS))


def test_partitions_that_dask_fuses(tmp_path):
    wide = POINTS.join(pd.DataFrame(RNG.random((200, 12))).add_prefix("other"))
    dd.from_pandas(wide, npartitions=12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)[["a", "b"]]
    for estimator in Mixture(n_components=2), RBBM(beta=0.5):
        expected = estimator.fit(POINTS).score(POINTS)
        assert estimator.fit(lazy).score(lazy) == pytest.approx(expected)
        assert_array_equal(estimator.predict(lazy), estimator.predict(POINTS))


@pytest.mark.parametrize(
    "estimator",
    [Mixture("binomial", 2), MixtureClustering(2, family="binomial"), BinomialMixture(2)],
    ids=repr,
)
@pytest.mark.parametrize("routing", [True, False])
def test_a_pipeline_hands_on_the_trials(estimator, routing):
    trials = RNG.integers(30, 60, 200)
    X = RNG.binomial(trials, 0.1 + 0.7 * KIND)[:, None]
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(estimator)
        name = "trials" if routing else f"{pipeline.steps[0][0]}__trials"
        assert_array_equal(pipeline.fit_predict(X, **{name: trials}), KIND)
        assert_array_equal(pipeline.predict(X, trials=trials), KIND)
        assert_array_equal(pipeline.predict_proba(X, trials=trials).argmax(axis=1), KIND)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_impute_leaves_the_other_columns_as_they_were(library):
    others = {"id": [2**60 + 1, None, 3, 4], "day": [date(2020, 1, 1), None, None, None]}
    given = library({"x": [1.0, None, 2, 6], **others})
    filled = Mixture({"x": "gaussian"}, 1).fit(given).impute(given)
    assert filled.schema == given.schema
    assert pa.table(filled).to_pydict() == {"x": pytest.approx([1, 3, 2, 6]), **others}
