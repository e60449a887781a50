"""What is particular to ordered answers. ``test_properties.py`` has what all families share."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import rbbm
from rbbm import Mixture
from rbbm.families import Ordinal
from rbbm.mixture.uncertainty import SampleOfStream
from tests.scale.limits import lower_limits

WORDS = ["never", "at times", "often", "always"]


def likert(n=600, d=5, seed=0):
    """Two classes of cut normal variables, so that the model is not exactly true."""
    rng = np.random.default_rng(seed)
    shift = rng.choice([-0.8, 0.8], (n, 1), p=[0.6, 0.4]) * np.resize([1, -1, 0.7], d)
    codes = pd.DataFrame(np.digitize(rng.normal(shift), [-1, 0.2, 0.9]), columns=[*"abcdefg"[:d]])
    return codes.mask(rng.random((n, d)) < 0.1)


def in_words(codes, ordered=True):
    return codes.map(dict(enumerate(WORDS)).get).astype(pd.CategoricalDtype(WORDS, ordered))


def test_the_maximum_and_its_errors_are_those_of_plain_scipy():
    X = likert()
    indicators = X.to_numpy()[:, :, None] == np.arange(4)

    def logs(p):
        weight, locations, free = special.expit(p[0]), p[1:11].reshape(2, 5), p[11:].reshape(5, 2)
        log_odds = locations[:, :, None] - np.c_[free, -free.sum(axis=1)]
        levels = special.log_softmax(np.pad(log_odds.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)]), 2)
        joint = np.einsum("ijm,cjm->ic", indicators, levels)
        return special.logsumexp(joint, axis=1, b=[weight, 1 - weight])

    start = np.r_[0, 0.5, np.zeros(4), -0.5, np.zeros(14)]
    best = optimize.minimize(lambda p: -logs(p).sum(), start, jac="3-point", tol=1e-7)
    model = Mixture("ordinal", 2).fit(X)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-7)
    assert model.n_parameters_ == len(start)
    assert_allclose(model.parameters_["location"].ravel(), best.x[1:11], atol=1e-5)
    assert_allclose(model.parameters_["threshold"][1, :, :2].ravel(), best.x[11:], atol=1e-5)

    steps = 1e-4 * np.eye(len(start))

    def scores(p):
        return np.array([logs(p + h) - logs(p - h) for h in steps]) / 2e-4

    H = np.array([(scores(best.x - h) - scores(best.x + h)).sum(axis=1) for h in steps]) / 2e-4
    influence = np.linalg.solve(H, scores(best.x))
    assert model.nic_ == pytest.approx((influence * scores(best.x)).sum(), rel=1e-4)
    errors = model.summary().query("component == 0")
    found = errors.query("parameter == 'location' or detail in ['0|1', '1|2']")["stderr"]
    assert_allclose(found, np.linalg.norm(influence, axis=1)[np.r_[1:6, 11:21]], rtol=1e-4)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_items_of_two_levels_are_categorical_even_on_the_boundary(dataset, k):
    X = dataset("carcinoma")
    ordinal, free = (Mixture(family, k).fit(X) for family in ("ordinal", "categorical"))
    assert ordinal.log_likelihood_ == pytest.approx(free.log_likelihood_, abs=1e-8)
    assert ordinal.n_parameters_ == free.n_parameters_
    assert ordinal.nic_ == pytest.approx(free.nic_, rel=1e-3)
    assert_allclose(np.sort(ordinal.weights_), np.sort(free.weights_), atol=1e-4)


def test_one_class_has_each_items_own_shares(dataset):
    X = dataset("election")
    shares = [X[name].value_counts(normalize=True).sort_index() for name in X]
    assert_allclose(Mixture("ordinal", 1).fit(X).parameters_["probability"][0], shares, atol=1e-9)


def test_the_size_is_chosen_and_reported():
    truth = Mixture("ordinal", 2).fit(likert())
    X, _ = truth.sample(800, random_state=0)
    assert Mixture("ordinal").fit(X).n_components_ == 2
    table = rbbm.select_components(X, family="ordinal", max_components=3).report(n_resamples=0)
    assert table["n_parameters"].tolist() == [15, 21, 27]
    assert table["df"].tolist() == [4**5 - 1 - p for p in (15, 21, 27)]
    assert table["BIC"].argmin() == 1


def test_every_way_to_give_the_order_is_one_fit(tmp_path):
    codes = likert()
    text = in_words(codes).astype(object)
    enums = {name: text[name].where(text[name].notna(), None).tolist() for name in text}
    expected = Mixture("ordinal", 2).fit(codes)
    for family, X in [
        ("ordinal", codes**2 - 3),
        ("ordinal", in_words(codes)),
        ("ordinal", pl.DataFrame(enums, schema=dict.fromkeys(enums, pl.Enum(WORDS)))),
        ({tuple(codes): "ordinal"}, in_words(codes)),
        (Ordinal(["not asked", *WORDS]), text.to_numpy()),
        (Ordinal(np.array(WORDS)), in_words(codes, ordered=False)),
    ]:
        model = Mixture(family, 2).fit(X)
        assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=1e-8)
    model.save(tmp_path / "model.json")
    loaded = rbbm.load(tmp_path / "model.json")
    assert (loaded.family, loaded.family_.categories["a"]) == (Ordinal(WORDS), WORDS)
    assert_array_equal(loaded.predict(text), expected.predict(codes))
    assert_allclose(loaded.summary()["stderr"], expected.summary()["stderr"], rtol=1e-5)


def test_an_ordered_categorical_overrules_its_numbers():
    answers = pd.Series(pd.Categorical([1, 2, 2, 9], [9, 1, 2], ordered=True))
    assert Mixture("ordinal", 1).fit(answers).family_.categories == {0: [9, 1, 2]}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_order_survives_a_tally_and_a_stream(monkeypatch, is_streamed):
    codes = likert(3000, 3)
    held = Mixture("ordinal", 2).fit(codes)
    lower_limits(monkeypatch, tallied=10 if is_streamed else 500)
    model = Mixture("ordinal", 2).fit(in_words(codes))
    assert isinstance(model._fit.rows, SampleOfStream) == is_streamed
    assert model.log_likelihood_ == pytest.approx(held.log_likelihood_, abs=1e-3)


@pytest.mark.parametrize(
    ("family", "cells", "message"),
    [
        ("ordinal", ["lo", "hi"], "column 'x' has text such as 'hi'.* ordered categorical.*levels"),
        ("ordinal", pd.Categorical(["lo", "hi"]), "column 'x' has text"),
        ("ordinal", [1, "unsure"], "column 'x' has text such as 'unsure'"),
        (Ordinal([1, 2]), [1, 9], r"column 'x' has the answer 9, .* levels \[1, 2\]"),
        ("ordinal", [np.nan] * 2, "column 'x' is empty"),
    ],
)
def test_an_unknown_order_names_the_column(family, cells, message):
    with pytest.raises(ValueError, match=message):
        Mixture(family, 1).fit(pd.DataFrame({"x": cells}))


@pytest.mark.parametrize("levels", ["abc", {"a", "b"}, {"x": [1, 2]}, [1, 1.0]])
def test_levels_must_be_a_list_of_different_answers(levels):
    with pytest.raises(ValueError, match="levels must"):
        Ordinal(levels)


def test_what_needs_free_probabilities_is_refused():
    with pytest.raises(ValueError, match="cannot tell the thresholds of the ordinal family"):
        Mixture("ordinal", "any").fit(likert())
    with pytest.raises(ValueError, match="no conjugate prior for these ordinal data"):
        Mixture("ordinal", criterion="evidence").fit(likert())


@pytest.mark.parametrize(
    ("levels", "k", "known"),
    [
        ([5], 2, "4 of the 6"),  # One item has only its four free shares.
        ([2, 2, 2, 2], 3, "13 of the 14"),  # Goodman's example falls one short.
        ([3, 3], 3, "8 of the 10"),
        ([5, 5], 2, None),  # Free probabilities would need a third item.
        ([4, 4, 4], 3, None),
    ],
)
def test_how_many_classes_the_items_identify(levels, k, known):
    X = np.random.default_rng(0).integers(levels, size=(200, len(levels)))
    reason = Mixture("ordinal", 1).fit(X).family_.too_few_items(k, [])
    assert reason is None if known is None else known in reason


def test_too_few_items_warn():
    with pytest.warns(RuntimeWarning, match="too few to identify 3 components"):
        Mixture("ordinal", 3).fit(likert(d=2).clip(0, 2))
    with pytest.warns(RuntimeWarning, match="determine 8 of the 10 parameters"):
        Mixture({"a": "ordinal", "b": "ordinal"}, 3).fit(likert(d=2).clip(0, 2))


def test_separation_is_said_and_gets_no_errors():
    X = likert(d=4).fillna(1)
    is_high = np.arange(len(X)) % 3 == 0
    for name in "abc":
        X[name] = X[name] % 2 + np.where(is_high, 2, 0)
    model = Mixture("ordinal", 2, random_state=0).fit(X)
    assert model.converged_
    assert_array_equal(model.predict(X), is_high if model.predict(X)[0] else ~is_high)
    shares = X.loc[is_high, "a"].value_counts(normalize=True).reindex(range(4), fill_value=0)
    assert_allclose(model.parameters_["probability"][model.predict(X)[0], 0], shares, atol=1e-8)
    assert model.nic_ == pytest.approx(1 + 3 * 2 + 4, abs=0.5)  # Those that are finite count.
    frame = model.summary(n_resamples=40)
    assert "stand for infinity because of separation" in frame.attrs["reason"]
    is_logit = frame["parameter"].isin(["location", "threshold"])
    assert_array_equal(frame["stderr"].isna(), is_logit & (frame["column"] != "d"))


def test_an_item_with_one_level_has_no_parameters():
    plain, padded = (Mixture("ordinal", 2).fit(X) for X in (likert(), likert().assign(z=1)))
    assert padded.n_parameters_ == plain.n_parameters_
    assert padded.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-8)
    assert Mixture("ordinal", 1).fit([[1, 2]] * 5).nic_ == 0


def test_the_command_fits_saves_and_predicts(command, tmp_path):
    X, table, saved = likert().dropna(), tmp_path / "table.csv", tmp_path / "model.json"
    X.to_csv(table, index=False)
    assert command("fit", table, "--family", "ordinal", "--components", 2, "--save", saved)[0] == 0
    expected = Mixture("ordinal", 2).fit(X).log_likelihood_
    assert rbbm.load(saved).log_likelihood_ == pytest.approx(expected, abs=1e-8)
    assert command("predict", saved, table)[0] == 0
