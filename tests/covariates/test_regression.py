"""``MixtureRegression`` and ``membership=``: known values, conventions and bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbbm
from benchmarks import regression_coverage
from benchmarks.regression_data import classes_with_covariate, regressions
from rbbm import Mixture, MixtureRegression
from rbbm.families import Binomial, Gaussian, StudentT
from rbbm.results import InputError
from tests.covariates.cases import case

ARTICLES, ALL = "art ~ fem + mar + kid5 + phd + ment", "fem + mar + kid5 + phd + ment"
GROWTH = "weight ~ Time + I(Time**2)"
# The maxima of flexmix, MASS, pscl, nlme and poLCA, with their numbers of parameters. flexmix
# corrects a Gaussian variance for its degrees of freedom, which costs it up to 0.014.
KNOWN = [
    ("npreg", MixtureRegression("yn ~ x + I(x**2)", "gaussian", 2), -642.5452, 9),
    ("npreg", MixtureRegression("yp ~ x", "poisson", 2), -440.6403, 5),
    (
        "betablocker_arms",
        MixtureRegression("Deaths ~ 1", Binomial("Total"), 3, common="Treatment", subject="Center"),
        -159.3605,
        6,
    ),
    ("patent", MixtureRegression("Patents ~ lgRD", "poisson", 3), -203.5332, 8),
    ("patent", MixtureRegression("Patents ~ lgRD", "poisson", 3, membership="RDS"), -197.675, 10),
    ("biochemists", MixtureRegression(ARTICLES, "poisson", 2), -1561.0709, 13),
    ("biochemists", MixtureRegression(ARTICLES, "negative-binomial", 1), -1560.9583, 7),
    ("biochemists", MixtureRegression(ARTICLES, "poisson", 1, zero_inflated=True), -1620.784, 7),
    (
        "biochemists",
        MixtureRegression(ARTICLES, "poisson", 1, membership=ALL, zero_inflated=True),
        -1604.7729,
        12,
    ),
    (
        "biochemists",
        MixtureRegression(ARTICLES, "negative-binomial", 1, membership=ALL, zero_inflated=True),
        -1549.9909,
        13,
    ),
    ("chickweight", MixtureRegression(GROWTH, "gaussian", 3, subject="Chick"), -2549.6411, 14),
    (
        "chickweight",
        MixtureRegression(GROWTH, "gaussian", 1, subject="Chick", random="1 + Time"),
        -2365.8147,
        7,
    ),
    ("cheating", Mixture("categorical", 2, membership="GPA"), -429.6384, 10),
    ("election_party", Mixture("categorical", 3, membership="PARTY"), -16222.3234, 112),
]


@pytest.fixture
def frame():
    return case("gaussian").frame


@pytest.mark.parametrize(("file", "model", "log_likelihood", "n_parameters"), KNOWN)
def test_the_maxima_of_other_programs_are_reached(
    data_file, file, model, log_likelihood, n_parameters
):
    model.fit(pd.read_csv(data_file(f"regression/{file}")))
    assert -1e-3 < model.log_likelihood_ - log_likelihood < 0.015
    assert (model.n_parameters_, model.converged_) == (n_parameters, True)


def plain_loss(design, y):
    """Of two Gaussian regressions, in their coefficients, their log σ and the weights' log odds."""

    def loss(p):
        logs = stats.norm.logpdf(y, design @ p[:-3].reshape(2, -1).T, np.exp(p[-3:-1]))
        return -special.logsumexp(logs + special.log_softmax([0, p[-1]]), axis=1).sum()

    return loss


def test_a_maximum_above_flexmixs_is_that_of_a_plain_search(data_file):
    rows = pd.read_csv(data_file("regression/npreg"))
    model = MixtureRegression("yn ~ x + I(x**2)", n_components=2).fit(rows)
    loss = plain_loss(np.vander(rows["x"], 3, increasing=True), rows[["yn"]].to_numpy())
    found = optimize.minimize(loss, [0, 5, 0, 15, 10, -1, 1, 1, 0], method="BFGS")
    assert model.log_likelihood_ == pytest.approx(-found.fun, abs=1e-6)


def test_the_tone_data_have_a_thin_component_that_flexmix_misses(data_file):
    rows = pd.read_csv(data_file("regression/tone"))
    model = MixtureRegression("tuned ~ stretchratio", n_components=2).fit(rows)
    loss = plain_loss(np.vander(rows["stretchratio"], 2, increasing=True), rows[["tuned"]].values)
    wide, thin = (optimize.minimize(loss, [0, 1, 2, 0, log_sigma, -2, 0]) for log_sigma in (-2, -5))
    assert 0 < -wide.fun - 141.1885 < 0.015  # This is flexmix's.
    assert model.log_likelihood_ == pytest.approx(-thin.fun, abs=1e-6)
    assert model.log_likelihood_ > -wide.fun + 4
    assert (model.n_parameters_, model.converged_) == (7, True)


def finds_thin_component(seed):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(400, 2)), rng.choice(3, 400, p=[0.4, 0.35, 0.25])
    planes, sigmas = rng.normal(0, 0.5, (3, 3)), np.array([0.5, 0.2, 0.01])
    means = planes[:, 0] + X @ planes[:, 1:].T
    y = rng.normal(means[np.arange(400), labels], sigmas[labels])
    # Two components do at least as well as the thin one with a plane through the other rows.
    is_wide = labels < 2
    residuals = y - LinearRegression().fit(X[is_wide], y[is_wide]).predict(X)
    wide = stats.norm.pdf(residuals, 0, residuals[is_wide].std())
    bound = np.log(0.75 * wide + 0.25 * stats.norm.pdf(y, means[:, 2], sigmas[2])).sum()
    return MixtureRegression(n_components=2).fit(X, y).log_likelihood_ > bound


def test_a_thin_component_among_wide_ones_is_mostly_found():
    """Its basin is narrow. Starts at single rows reach it in under half of these tables."""
    assert sum(map(finds_thin_component, range(20))) >= 15


def test_one_component_is_the_plain_regression(frame):
    X, y = frame[["x", "z"]].to_numpy(), frame["y"].to_numpy()
    for family, peer, response in (
        ("gaussian", LinearRegression(), y),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12), (y**2).round()),
        ("binomial", LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12), y > 0),
    ):
        model = MixtureRegression(None, family, 1).fit(X, response)
        peer.fit(X, response)
        expected = np.append(peer.intercept_, peer.coef_)
        assert_allclose(model.parameters_["coefficient"][0], expected, atol=1e-7)
        assert model.terms_ == ["Intercept", "x0", "x1"]


def test_the_errors_of_one_component_are_whites(frame):
    model = MixtureRegression("y ~ x + z", n_components=1).fit(frame)
    X = np.column_stack([np.ones(len(frame)), frame[["x", "z"]]])
    influence = np.linalg.pinv(X) * (frame["y"] - model.predict(frame)).to_numpy()
    errors = model.summary().query("parameter == 'coefficient'")["stderr"]
    assert_allclose(errors, np.linalg.norm(influence, axis=1), rtol=1e-6)
    assert_allclose(model.curves(frame)["stderr"], np.linalg.norm(X @ influence, axis=1), rtol=1e-6)


def test_odds_ratios_are_those_of_a_logistic_regression_on_known_classes():
    rng = np.random.default_rng(0)
    age = rng.normal(40, 10, 500)
    is_second = rng.random(500) < special.expit((age - 40) / 10)
    rows = pd.DataFrame({"age": age, "mark": rng.normal(100 * is_second)})
    model = Mixture(n_components=2, membership="age").fit(rows)
    peer = LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12)
    peer.fit(age[:, None], is_second)
    lines = model.summary().set_index(["parameter", "column"]).sort_index()
    ratio, slope = (lines.loc[(name, "age")].squeeze() for name in ("odds ratio", "membership"))
    assert (ratio["component"], model.membership_terms_) == (1, ["Intercept", "age"])
    assert ratio["estimate"] == pytest.approx(np.exp(peer.coef_.item()), rel=1e-7)
    assert ratio["upper"] == pytest.approx(np.exp(slope["upper"]))
    # The classes are known, so a weight has the error of a share, whatever predicts it.
    share = is_second.mean()
    stderr = model.summary()["stderr"][0]
    assert stderr == pytest.approx(np.sqrt(share * (1 - share) / 500), rel=0.02)
    assert isinstance(model.family_, Gaussian)


@parametrize_with_checks([MixtureRegression()])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_formula_and_x_and_y_give_one_fit(frame):
    by_formula = MixtureRegression("y ~ x + t", n_components=2).fit(frame)
    by_arrays = MixtureRegression(n_components=2).fit(frame[["x", "t"]], frame["y"])
    assert by_arrays.terms_ == by_formula.terms_ == ["Intercept", "x", "t[T.treated]"]
    assert_array_equal(by_arrays.predict(frame[["t", "x"]]), by_formula.predict(frame))
    labels = by_arrays.predict_component(frame[["x", "t"]], frame["y"])
    assert_array_equal(labels, by_formula.predict_proba(frame).argmax(axis=1))
    assert_allclose(by_formula.predict_proba(frame[["x", "t"]])[0], by_formula.weights_)
    with_y, without = (cross_val_score(by_formula, frame, y, cv=2) for y in (frame["y"], None))
    assert_array_equal(with_y, without)


def test_a_response_of_two_words_is_a_success_or_a_failure(frame):
    words = frame.assign(y=np.where(frame["y"] > 0, "yes", "no"))
    fits = [
        MixtureRegression("y ~ x", "binomial", 1).fit(rows)
        for rows in (words, frame.assign(y=frame["y"] > 0))
    ]
    assert_array_equal(*(fit.predict(words) for fit in fits))


def test_a_distal_outcome_belongs_to_the_subject():
    data = case("gaussian common membership subject")
    model, rng = data.model().fit(data.frame), np.random.default_rng(0)
    firsts = np.unique(data.owners, return_index=True)[1]
    shares = model.predict_proba(data.frame)[firsts]
    outcomes = rng.normal(shares[:, 1])
    found = model.distal(data.frame, outcomes[data.owners])
    assert_allclose(found["estimate"], np.linalg.lstsq(shares, outcomes)[0])
    once = np.full(len(data.frame), np.nan)
    once[firsts] = outcomes
    pd.testing.assert_frame_equal(model.distal(data.frame, once), found)
    with pytest.raises(InputError, match="the outcome must be the same in all the rows"):
        model.distal(data.frame, "x")


@pytest.mark.parametrize("where", ["coefficient", "membership"])
def test_separation_names_its_term_and_gives_it_no_interval(frame, where):
    is_marked = (frame["y"] > 0.8) & (frame["x"] < 1)
    rows = frame.assign(mark=is_marked.astype(float), good=frame["y"] > 0)
    model = MixtureRegression("y ~ x", n_components=2, membership="z + mark")
    if where == "coefficient":
        model = MixtureRegression("good ~ z + mark", "binomial", 1)
    with pytest.warns(RuntimeWarning, match=f"separation: .* the {where} of mark in"):
        model.fit(rows)
    assert [(str(each.kind), each.columns) for each in model.diagnostics_] == [
        ("separation", ("mark",))
    ]
    lines = model.summary(n_resamples=50)
    assert lines.query("column == 'mark'")[["stderr", "lower", "upper"]].isna().all(axis=None)
    assert (lines.query("column == 'z'")["stderr"] > 0).all()


def test_a_missing_covariate_or_a_new_level_is_named(frame):
    model = MixtureRegression("y ~ x + t", n_components=2, membership="z")
    for column in "x", "t", "z":
        with pytest.raises(InputError, match=f"row 7, column '{column}': a covariate is missing"):
            model.fit(frame.assign(**{column: frame[column].where(frame.index != 7)}))
    with pytest.raises(InputError, match="row 3, column 't': the level 'sham' of t is not among"):
        model.fit(frame).predict(frame.assign(t=frame["t"].where(frame.index != 3, "sham")))


def test_a_row_of_weight_zero_is_not_looked_at(frame):
    model = MixtureRegression("y ~ x + t", n_components=2, membership="z")
    spoilt = frame.assign(when=pd.Timestamp(0))
    spoilt.loc[0, ["x", "t", "z"]] = np.nan, "sham", np.nan
    expected = model.fit(frame[1:]).log_likelihood_
    assert model.fit(spoilt, sample_weight=frame.index > 0).log_likelihood_ == pytest.approx(
        expected
    )


def test_without_a_formula_a_collinear_column_is_left_out(frame):
    X = frame[["x", "z"]].assign(both=frame["x"] + frame["z"])
    with pytest.warns(RuntimeWarning, match="both is a linear function of x, z, so the fit leaves"):
        model = MixtureRegression(n_components=2).fit(X, frame["y"])
    assert model.terms_ == ["Intercept", "x", "z"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"formula": "y ~ x + I(2 * x + 1)"},
            r"I\(2 \* x \+ 1\) is a linear function of Intercept, x",
        ),
        ({"formula": "y ~ x + I(0 * x + 3)"}, "is the same in every row"),
        ({"formula": "y ~ dose"}, "there is no column 'dose'"),
        ({"formula": "y ~ log(x - 1)"}, r"column 'x': log\(x - 1\) is nan"),
        ({"formula": "y ~ y + x"}, "'y' is the response"),
        ({"formula": "t ~ x"}, "column 't': .* is text"),
        ({"formula": "y ~ 0", "common": "x"}, "each component's own"),
        ({"family": "poisson"}, "column 'y': the number of events"),
        ({"family": "categorical"}, "the family of a regression is"),
        ({"family": StudentT("V")}, "the family of a regression is"),
        ({"zero_inflated": True}, "zero_inflated is for counts"),
        ({"random": "1"}, "needs subject"),
        ({"random": "1", "subject": "id", "family": "poisson"}, "random is for the gaussian"),
        ({"random": "1", "subject": "id"}, "no subject has more rows"),
        ({"subject": "g", "membership": "z"}, "z in membership must be the same in all the rows"),
        ({"membership": "y"}, "'y' is modelled"),
        ({"membership": "0 + z"}, "must keep its intercept"),
        ({"n_components": "any"}, "not for a model with covariates"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(frame, settings, message):
    with pytest.raises(InputError, match=message):
        MixtureRegression(**{"formula": "y ~ x", "n_components": 2} | settings).fit(frame)


def test_a_subjects_rows_have_one_weight(frame):
    with pytest.raises(InputError, match=r"the weight must be the same .* is not for '[fm]'"):
        MixtureRegression("y ~ x", subject="g").fit(frame, sample_weight=1 + frame.index % 2)


def test_a_saved_model_holds_no_row(tmp_path):
    sizes = []
    for copies in 1, 10:
        rows = case("gaussian subject random").frame
        rows = pd.concat([rows.assign(id=rows["id"] + 1000 * i) for i in range(copies)])
        case("gaussian subject random").model().fit(rows).save(tmp_path / "model.json")
        sizes.append((tmp_path / "model.json").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_membership_goes_with_a_mixed_table_and_with_trials():
    rng = np.random.default_rng(0)
    shots = rng.integers(10, 30, 400)
    is_good = rng.random(400) < special.expit((shots - 20) / 4)
    rows = pd.DataFrame({"shots": shots, "hits": rng.binomial(shots, 0.2 + 0.5 * is_good)})
    alone = Mixture(Binomial(trials="shots"), 2, membership="shots").fit(rows)
    assert alone.parameters_["membership"][1, 1] == pytest.approx(0.25, abs=0.08)
    parts = {"hits": Binomial(trials="shots"), "height": "gaussian"}
    rows["height"] = rng.normal(180 + 10 * is_good, 5)
    mixed = Mixture(parts, 2, membership="shots").fit(rows)
    assert {"membership", "hits.probability", "height.mean"} <= set(mixed.parameters_)
    assert list(mixed.sample(5, trials=10)[0]) == ["hits", "height"]
    assert (
        rbbm.fit_many(alone, [rows[["shots", "hits"]]])[0].log_likelihood_ == alone.log_likelihood_
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", regression_coverage.STUDIES)
def test_intervals_cover(name):
    coverage = regression_coverage.coverage(name)
    assert ((coverage >= 0.92) & (coverage <= 0.98)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"membership": "."}, "cannot read membership '.': a dot is only for the right of ~"),
        ({"common": "."}, "cannot read common '.': a dot"),
        ({"common": "I(id == 'a')"}, "text cannot be compared"),
        ({"subject": "id", "random": "id"}, "effects of Intercept, id apart.* vary within"),
    ],
)
def test_terms_that_could_not_mean_what_they_say_are_refused(frame, settings, message):
    with pytest.raises(InputError, match=message):
        MixtureRegression("y ~ x", **settings).fit(frame.assign(id=np.arange(len(frame)) // 5))


@pytest.mark.parametrize("settings", [{}, {"subject": "id"}, {"subject": "id", "random": "1"}])
def test_a_response_far_from_every_component_is_named(settings):
    rows = regressions("gaussian", 100, 1, 2, 0, visits=3).frame
    model = MixtureRegression("y ~ x0", n_components=1, **settings)
    assert model.fit(rows).diagnostics_ == ()
    rows.loc[7, "y"] = 999
    with pytest.warns(RuntimeWarning, match=r"1 value\(s\) of y, such as 999, .* student-t family"):
        model.fit(rows)
    assert [(each.kind, each.columns) for each in model.diagnostics_] == [("stray_rows", ("y",))]


def test_the_tails_of_many_gaussian_rows_are_no_strays():
    rows = regressions("gaussian", 100_000, 1, 1, 0).frame
    model = MixtureRegression("y ~ x0", n_components=1).fit(rows)
    assert (abs(rows["y"] - model.predict(rows)) > 4 * model.parameters_["sigma"][0]).any()
    assert model.diagnostics_ == ()


def test_the_score_takes_the_design_weights_that_the_fit_did():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(100, 1)), rng.uniform(1, 9, 100)
    y = X[:, 0] + rng.normal(size=100)
    model = MixtureRegression(n_components=1).fit(X, y, survey_weight=w)
    residuals = y - np.polyval(np.polyfit(X[:, 0], y, 1, w=np.sqrt(w)), X[:, 0])
    total = w @ (y - np.average(y, weights=w)) ** 2
    assert model.score(X, y, survey_weight=w) == pytest.approx(1 - w @ residuals**2 / total)


def test_the_score_takes_the_exposure_that_the_fit_did():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(100, 1)), rng.uniform(1, 9, 100)
    y = rng.poisson(years * np.exp(X[:, 0]))
    model = MixtureRegression(None, "poisson", 1).fit(X, y, exposure=years)
    means = years * np.exp(np.polyval(model.parameters_["coefficient"][0, ::-1], X[:, 0]))
    assert model.score(X, y, exposure=years) == pytest.approx(
        1 - np.mean((y - means) ** 2) / y.var()
    )


def test_what_covariates_rule_out_is_refused_by_name(frame):
    regression = MixtureRegression("y ~ x", n_components=1).fit(frame).family_
    with pytest.raises(InputError, match="no model of its covariates"):
        Mixture(regression, 1).fit(frame).sample()
    counts = frame[["x"]].assign(y=(frame["y"] ** 2).round())
    with pytest.raises(InputError, match="only by a mixture without covariates"):
        Mixture("poisson", 2, membership="x").fit(counts).posterior(counts)


def test_the_table_of_sizes_takes_a_membership():
    rows = classes_with_covariate(300, 0)
    found = rbbm.select_components(
        rows, family="categorical", membership="z", max_components=3, criteria="bic"
    )
    alone = Mixture("categorical", 3, membership="z").fit(rows)
    assert found.report(0)["n_parameters"].tolist() == [16, 34, 52]
    assert found.log_likelihood[2] == pytest.approx(alone.log_likelihood_, abs=1e-5)
    assert (found.model(3).membership, found.model(3).membership_terms_) == (
        "z",
        ["Intercept", "z"],
    )
    assert found.model(3).score(rows) == pytest.approx(alone.score(rows))
    with pytest.raises(InputError, match="membership needs a family"):
        rbbm.select_components(rows, trials=3, membership="z")


@pytest.mark.parametrize("wild", [30, 1e6])
def test_a_stray_response_goes_to_a_uniform_component_and_spoils_no_line(wild, tmp_path):
    rows = regressions("gaussian", 400, 1, 2, 0, truth=3).frame
    clean = MixtureRegression("y ~ x0").fit(rows.drop(index=3))
    rows.loc[3, "y"] = wild
    with pytest.warns(RuntimeWarning, match=r"about 1 row\(s\) lie far"):
        model = MixtureRegression("y ~ x0").fit(rows)
    assert (model.n_components_, model.n_parameters_) == (2, clean.n_parameters_ + 2)
    assert_allclose(model.predict(rows), clean.predict(rows), atol=0.02)
    assert np.flatnonzero(model.predict_component(rows) == -1).tolist() == [3]

    # The density is that of the lines, and a constant over about the range of the residuals.
    model.save(tmp_path / "model.json")
    y = np.linspace(-10, 20, 3001)
    densities = np.exp(rbbm.load(tmp_path / "model.json").log_likelihood(rows.loc[[0] * 3001], y))
    of_noise = np.exp(model.log_likelihood(rows.loc[[3]]).item())
    assert np.trapezoid(densities - of_noise, y) == pytest.approx(1 - model.noise_weight_)
    width = np.ptp(rows["y"] - model.predict(rows))
    assert model.noise_weight_ / of_noise == pytest.approx(width, rel=0.3)
