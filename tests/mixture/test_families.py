"""Maxima that plain EM, L-BFGS and other programs found on public data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from rbbm import Mixture, families, load

MAXIMA = {
    ("death_notices", "poisson"): [-2001.3978, -1989.9459],
    ("illness_spells", "poisson"): [-2135.4219, -1633.5294, -1568.2811, -1553.8102],
    ("articles", "poisson"): [-1742.5735, -1624.7223, -1604.7528, -1603.8651],
    ("death_notices", "negative-binomial"): [-1990.8287],
    ("illness_spells", "negative-binomial"): [-1563.3386],
    ("articles", "negative-binomial"): [-1609.9367],
    ("lirat", "beta-binomial"): [-123.3261],
    ("tacks", "beta-binomial"): [-640.8713],
    ("betablocker", "beta-binomial"): [-173.7001],
    ("carcinoma", "categorical"): [-524.4648, -317.2568, -293.705, -289.2858],
    ("gss82", "categorical"): [-2872.2296, -2783.268, -2754.5454, -2746.6208],
    ("election", "categorical"): [-23782.306, -22127.9133, -21311.5357, -20837.3139],
}


@pytest.mark.filterwarnings("ignore:.*(fits|fit the data) better")
@pytest.mark.parametrize(("name", "family"), MAXIMA)
def test_known_maxima(dataset, name, family):
    X, known = dataset(name), {}
    if family != "categorical":
        role = "trials" if family == "beta-binomial" else "sample_weight"
        X, known = X.iloc[:, :1], {role: X.iloc[:, 1]} if X.shape[1] > 1 else {}
    sizes = range(1, len(MAXIMA[name, family]) + 1)
    found = [Mixture(family, k).fit(X, **known).log_likelihood_ for k in sizes]
    assert_allclose(found, MAXIMA[name, family], rtol=0, atol=1e-3)


def test_air_quality_with_its_missing_cells(dataset):
    model = Mixture(families.Gaussian("VVV"), 1).fit(dataset("airquality"))
    assert model.log_likelihood_ == pytest.approx(-2326.6974, abs=1e-3)
    assert_allclose(model.parameters_["mean"][0], [41.8712, 184.8468, 9.9575, 77.8824], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_penguins_with_blank_cells(dataset, seed):
    X = dataset("groups/penguins")
    species = X.pop("label")
    X = X.mask(np.random.default_rng(seed).random(X.shape) < 0.15)
    assert adjusted_rand_score(species, Mixture(n_components=3).fit_predict(X)) > 0.8


def test_a_rate_of_zero_is_exact():
    x = np.r_[np.zeros(150), np.random.default_rng(0).poisson(12, 200)]
    model = Mixture("poisson", 2).fit(x)
    (low, high), share = model.parameters_["rate"][:, 0], model.weights_[1]
    assert low == 0
    assert high / -np.expm1(-high) == pytest.approx(x[x > 0].mean())  # the zero-inflated maximum
    assert share * high == pytest.approx(x.mean())


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_the_unit_of_exposure_changes_only_the_rates(family, scale):
    rng = np.random.default_rng(0)
    exposure = rng.uniform(1, 9, 200)
    x = rng.poisson(exposure * rng.choice([1, 5], 200))
    plain, scaled = (Mixture(family, 2).fit(x, exposure=s * exposure) for s in (1, scale))
    assert_allclose(scaled.parameters_["rate"] * scale, plain.parameters_["rate"], rtol=1e-5)
    assert scaled.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-6)


def test_counts_with_no_extra_variation_give_the_narrower_familys_likelihood():
    x = np.random.default_rng(0).binomial(6, 0.5, 300)
    model = Mixture("negative-binomial", 1).fit(x)
    assert model.log_likelihood_ == pytest.approx(stats.poisson.logpmf(x, x.mean()).sum(), abs=1e-3)
    assert model.parameters_["dispersion"] == pytest.approx(1e-6)


def test_answers_as_text_codes_or_categories_give_one_fit():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(
        rng.binomial(2, rng.choice([0.2, 0.8], (300, 1)), (300, 4)), columns=[*"abcd"]
    )
    codes = codes.mask(rng.random(codes.shape) < 0.1)
    text = codes.map({0: "agree", 1: "neither", 2: "oppose"}.get)
    forms = codes, codes.astype("Int64"), text, text.astype("category"), text.to_numpy()
    models = [Mixture("categorical", 2).fit(X) for X in forms]
    assert len({model.log_likelihood_ for model in models}) == 1
    assert models[2].family_.categories["a"] == ["agree", "neither", "oppose"]
    assert_array_equal(models[0].predict(forms[1]), models[2].predict(text))
    filled = models[3].impute(forms[3])
    assert filled.notna().all(axis=None)
    assert (filled.dtypes == "category").all()


def test_two_questions_cannot_identify_two_classes():
    X = np.random.default_rng(0).integers(3, size=(200, 2))
    with pytest.warns(RuntimeWarning, match="questions are too few .* 7 of the 9 parameters"):
        Mixture("categorical", 2).fit(X)


@pytest.mark.parametrize(
    ("family", "cells", "known", "message"),
    [
        ("poisson", [3, -1], {}, "row b, column 'x': the number of events, -1.0, is negative"),
        ("negative-binomial", [0.5, 1], {}, "row a, column 'x': .* 0.5, is not a whole number"),
        (
            "poisson",
            [1, 2],
            {"exposure": [1, 0]},
            "row b, column 'x': 2 events have an exposure of 0",
        ),
        ("poisson", [1, 2], {"exposure": [1, np.inf]}, "row b, column 'x': the exposure, inf,"),
        ("beta-binomial", [1, 7], {"trials": 5}, "row b, column 'x': 7 successes exceed the 5"),
        ("binomial", [1, 2], {}, "trials is needed"),
        ("poisson", [1, 2], {"trials": 5}, "the poisson family takes no trials"),
        ("gaussian", [1, np.inf], {}, "row b, column 'x': inf is not a finite number"),
        ("gaussian", [1, "n/a"], {}, "row b, column 'x': 'n/a' is text"),
        ("gaussian", [1, 2], {"stderr": [1, 0]}, "row b, column 'x': the standard error, 0.0,"),
        *(
            (f, [np.nan] * 2, {}, "column 'x' is empty")
            for f in ("gaussian", "poisson", "categorical")
        ),
        ("multinomial", [1, 2], {}, "at least 2 outcomes"),
        ("gamma ray", [1, 2], {}, "family must be .* poisson"),
        ({"y": "poisson"}, [1, 2], {}, "there is no column 'y'"),
        (families.Binomial(trials="n"), [1, 2], {}, "there is no column 'n'"),
    ],
)
def test_bad_input_names_the_column_and_the_row(family, cells, known, message):
    with pytest.raises(ValueError, match=message):
        Mixture(family, 1).fit(pd.DataFrame({"x": cells}, index=["a", "b"]), **known)


def test_an_unseen_category_names_the_column_and_the_row():
    model = Mixture("categorical", 1).fit(pd.DataFrame({"pet": ["cat", "dog"]}))
    with pytest.raises(ValueError, match="row 1, column 'pet': the category 'eel' is not among"):
        model.predict(pd.DataFrame({"pet": ["cat", "eel"]}))


def test_rows_of_no_weight_add_no_categories():
    model = Mixture("categorical", 1).fit([*"aabbc"], sample_weight=[1, 1, 1, 1, 0])
    assert (model.n_parameters_, model.family_.categories) == (1, {0: ["a", "b"]})


@pytest.mark.parametrize(
    "new", [pd.Series([np.nan]), pd.Series(["b", None], dtype="category"), pd.Series([None, "b"])]
)
def test_an_answer_is_imputed_whatever_the_dtype(new):
    filled = Mixture("categorical", 1).fit(pd.Series([*"aab"])).impute(new)
    assert filled[new.isna()].tolist() == ["a"]


def test_an_impossible_cell_leaves_the_label_to_the_others():
    x = np.random.default_rng(0).poisson(np.repeat([1, 30], 100))
    model = Mixture("poisson", 2).fit(np.column_stack([x, 0 * x]))
    assert model.predict([[30, 1], [1, 1]]).tolist() == [1, 0]


def test_a_known_total_makes_the_missing_cells_one_outcome():
    X = np.random.default_rng(0).multinomial(20, [0.1, 0.2, 0.3, 0.4], 200).astype(float)
    X[:80, 2:] = X[80:99, 0] = np.nan
    model = Mixture(families.Multinomial(20), 1).fit(X)
    p, rows = model.parameters_["probability"][0], [[3, 7, np.nan, np.nan], [10, 5, 4, np.nan]]
    merged = stats.multinomial.logpmf([3, 7, 10], 20, [*p[:2], p[2:].sum()])
    whole = stats.multinomial.logpmf([10, 5, 4, 1], 20, p)
    assert_allclose(model.score_samples(rows), [merged, whole])
    assert_allclose(model.impute(rows)[:, 3], [10 * p[3] / p[2:].sum(), 1])
    assert_allclose(model.impute(X).mean(axis=0) / 20, p, atol=1e-7)
    with pytest.raises(ValueError, match=r"row 0, .* sum to 19, of 20 trials"):
        model.predict([[10, 5, 4, 0]])


class Poisson(families.ExponentialFamily):
    """Of counts that were multiplied by ``step``."""

    def __init__(self, step):
        self.step = step

    def statistics(self, x):
        return x[:, None] / self.step

    def natural(self, theta):
        return theta

    def log_partition(self, theta):
        return np.exp(theta[:, 0])

    def estimate(self, means):
        return np.log(means)


def test_a_users_family_keeps_its_settings_and_replaces_no_other(tmp_path):
    Mixture(Poisson(5), 1).fit([5, 10, 15]).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert (model.family_.step, model.parameters_["theta0"]) == (5, pytest.approx(np.log(2)))
    assert Mixture("poisson", 1).fit([5, 10, 15]).family_ == families.Poisson()
    with pytest.raises(ValueError, match="centre and scale the data"):
        Mixture(Poisson(1e-9), 1).fit([5, 10, 15])


def test_questions_with_one_answer_each_have_no_parameters():
    model = Mixture("categorical", 1).fit([["a", "b"]] * 5)
    assert (model.log_likelihood_, model.n_parameters_, model.nic_) == (0, 0, 0)
