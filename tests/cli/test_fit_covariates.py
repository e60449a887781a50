"""``rbbm fit``, ``rbbm predict`` and ``rbbm select`` with covariates, outcomes and levels."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy.special import expit

import rbbm
from benchmarks.regression_data import classes_with_covariate, regressions

pytestmark = pytest.mark.filterwarnings("default")
TWO = "--components", 2


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """With a frame as the file. Gives the JSON or the text, or else the error."""
    monkeypatch.chdir(tmp_path)

    def printed(frame, *words, start=("fit",), as_json=True):
        frame.to_csv("t.csv", index=False)
        status, out, _ = command(*start, "t.csv", *words, *["--json"] * as_json)
        return status or (json.loads(out) if as_json else out)

    return printed


@pytest.fixture
def lines():
    """Two lines that lie far apart, so that each row's component is certain."""
    rng = np.random.default_rng(0)
    x, z, site = rng.normal(size=200), rng.normal(size=200), rng.choice(["north", "south"], 200)
    is_high = rng.random(200) < expit(z)
    y = rng.normal(np.where(is_high, 50 + 2 * x, -x) + (site == "south"))
    return pd.DataFrame({"x": x, "z": z, "site": site, "y": y, "cost": rng.normal(5 * is_high)})


def test_one_component_is_least_squares_and_the_labels_have_its_mean(run, lines):
    lines.loc[3, "y"] = np.nan
    found = run(lines, "--formula", "y ~ x + site", "--components", 1, "--labels", "l.csv")
    design = np.column_stack([np.ones(200), lines["x"], lines["site"] == "south"])
    expected = np.linalg.lstsq(np.delete(design, 3, axis=0), lines["y"].dropna())[0]
    assert found["terms"] == {"coefficient": ["Intercept", "x", "site[T.south]"]}
    assert (found["n_without_data"], found["distal"]) == (1, {})
    assert_allclose(found["parameters"]["coefficient"], [expected])
    labels = pd.read_csv("l.csv")
    assert list(labels) == ["component", "p0", "mean"]
    assert labels.index[labels["component"].isna()].tolist() == [3]
    assert_allclose(labels["mean"], design @ expected, rtol=1e-8)


def test_new_rows_without_a_response_get_the_mean_over_the_components(run, lines):
    found = run(lines, "--formula", "y ~ x", "--membership", "z", *TWO, "--save", "m.json")
    assert found["terms"] == {"membership": ["Intercept", "z"], "coefficient": ["Intercept", "x"]}
    new = pd.DataFrame({"z": [-1.5, 0.25, 2.5], "x": [0.5, 1.75, -2.25]})
    assert run(new, "--labels", "l.csv", start=("predict", "m.json"))["labels"] == [None] * 3
    second = expit(np.polyval(found["parameters"]["membership"][1][::-1], new["z"]))
    means = [np.polyval(own[::-1], new["x"]) for own in found["parameters"]["coefficient"]]
    expected = (1 - second) * means[0] + second * means[1]
    assert_allclose(pd.read_csv("l.csv")["mean"], expected, rtol=1e-8)
    assert_allclose(rbbm.load("m.json").predict(new), expected)


def test_certain_components_have_the_plain_means_and_shares_of_their_outcomes(run, lines):
    words = "--formula", "y ~ x", *TWO, "--distal", "cost", "--distal", "site", "--labels", "l.csv"
    cost, site = run(lines, *words)["distal"].values()
    by_label = lines.groupby(pd.read_csv("l.csv")["component"])
    assert_allclose([line["estimate"] for line in cost["lines"]], by_label["cost"].mean())
    assert (cost["df"], cost["level"], cost["p_value"] < 1e-9) == (1, 0.95, True)
    shares = {(line["component"], line["category"]): line["estimate"] for line in site["lines"]}
    assert shares == pytest.approx(by_label["site"].value_counts(normalize=True).to_dict())
    assert "The mean of cost in each component" in run(lines, *words, as_json=False)


def test_subjects_keep_their_labels_in_a_saved_model(run):
    problem = regressions("gaussian", 60, 1, 2, 3, membership=True, visits=4, random=True)
    words = "--formula", "y ~ x0", "--subject", "id", "--random", "1 + x0", "--membership", "z"
    found = run(problem.frame, *words, *TWO, "--save", "m.json", "--plot", "f.png")
    model = rbbm.MixtureRegression(**problem.settings).fit(problem.frame)
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_)
    assert imread("f.png").std() > 0
    labels = run(problem.frame[::-1], start=("predict", "m.json"))["labels"]
    assert labels[::-1] == model.predict_component(problem.frame).tolist()


def test_counts_take_an_exposure_and_a_point_mass(run):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200), "years": rng.uniform(30, 60, 200)})
    rows["y"] = rng.poisson(rows["years"]) * (rng.random(200) < 0.7)
    words = "--formula", "y ~ 1", "--exposure", "years", "--zero-inflated", "--components", 1
    found, counted = run(rows, *words), rows[rows["y"] > 0]
    assert found["n_noise"] == 200 - len(counted)
    rate = counted["y"].sum() / counted["years"].sum()
    assert_allclose(np.exp(found["parameters"]["coefficient"]), rate, rtol=1e-6)


def test_a_membership_is_no_item_in_a_fit_or_in_the_table_of_sizes(run):
    rows = classes_with_covariate(300, 0)
    model = rbbm.Mixture("categorical", 2, membership="z").fit(rows)
    found = run(rows, "--membership", "z", *TWO)
    assert (found["columns"], found["labelled_by"]) == (list(rows)[:-1], "component")
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_)
    ratio = np.exp(model.parameters_["membership"][1, 1])
    assert f"z  {ratio:.4g}\n" in run(rows, "--membership", "z", *TWO, as_json=False)

    words = "--membership", "z", "--max-components", 2, "--resamples", 0, "--save", "m.json"
    table = run(rows, *words, "--criteria", "bic", start=("select",))["report"]
    assert table[1]["log_likelihood"] == pytest.approx(model.log_likelihood_)
    assert run(rows, start=("predict", "m.json"))["labels"] == model.predict(rows).tolist()


def test_levels_order_answers_that_are_text(run):
    codes = classes_with_covariate(200, 0).drop(columns="z")
    words = ["None", "some, at times", "all"]
    texts = codes.map(lambda code: words[code - 1]).assign(sex=["f", "m"] * 100, age=20.5)
    assert "in --levels" in run(texts, "--family", "ordinal", "--columns", "q0,q1,q2")
    found = run(texts, "--levels", 'None, "some, at times", all', *TWO, "--save", "m.json")
    model = rbbm.Mixture("ordinal", 2).fit(codes)
    assert (found["family"], found["categories"]["q0"]) == ("ordinal", words)
    assert found["left_out"] == {"none of --levels": ["sex", "age"]}
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_)
    assert run(texts, start=("predict", "m.json"))["labels"] == model.predict(codes).tolist()
    assert run(codes, "--levels", "3,2,1", *TWO)["categories"]["q0"] == ["3", "2", "1"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--formula", "y ~ weight"], "there is no column 'weight'"),
        (["--formula", "y ~ gappy"], "line 6, column 'gappy': a covariate is missing"),
        (["--formula", "y ~ x + I(2 * x)"], "I(2 * x) is a linear function of x"),
        (["--formula", "y ~ x", "--random", "1"], "--random has effects for each subject"),
        (["--formula", "y ~ x", "--columns", "y"], "--formula names the columns itself"),
        (["--formula", "y ~ x", "--groups", "2"], "about components, not groups"),
        (["--formula", "y ~ eval(x)"], "eval is not among the functions"),
        (["--membership", "."], "a dot is only for the right of ~ in --formula"),
        (["--membership", "z", "--columns", "y,z"], "both fitted and a covariate"),
        (["--zero-inflated"], "--zero-inflated goes with --formula"),
    ],
)
def test_a_mistake_is_named_in_the_words_of_the_command(run, lines, words, message):
    assert message in run(lines.assign(gappy=lines["x"].mask(lines.index == 4)), *words)


def test_a_new_level_is_named_with_its_line(run, lines):
    run(lines, "--formula", "y ~ x + site", *TWO, "--save", "m.json")
    lines.loc[1, "site"] = "east"
    assert "line 3, column 'site': the level 'east'" in run(lines, start=("predict", "m.json"))
