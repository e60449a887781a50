"""``rbbm fit`` and ``rbbm predict`` on counts, answers, mixed tables and long tables."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rbbm

pytestmark = pytest.mark.filterwarnings("default")
LONG = "--subject", "variant", "--sample", "biopsy"


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """With a frame as the file. Gives the JSON, or the error."""
    monkeypatch.chdir(tmp_path)

    def printed(frame, *words, model=None):
        pd.DataFrame(frame).to_csv("t.csv", index=False)
        start = ("predict", model) if model else ("fit",)
        status, out, _ = command(*start, "t.csv", *words, "--json")
        return status or json.loads(out)

    return printed


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def reads(rng):
    shares = np.repeat([[0.1, 0.5], [0.5, 0.05]], 20, axis=0).ravel()
    depth = rng.integers(100, 200, 80)
    alt = rng.binomial(depth, shares)
    keys = {"variant": np.repeat([f"v{i}" for i in range(40)], 2), "biopsy": ["T", "R"] * 40}
    return pd.DataFrame(keys | {"alt": alt, "ref": depth - alt}).drop(5).reset_index(drop=True)


def test_one_component_has_the_closed_form(run, rng):
    x, n, w = rng.integers(0, 9, 30), rng.integers(9, 30, 30), rng.integers(1, 5, 30)
    frame = {"x": x, "n": n, "w": w}
    for words, expected in [
        (["--trials", "n"], w @ x / (w @ n)),
        (["--trials", "12"], w @ x / (12 * w.sum())),
        (["--failures", "n"], w @ x / (w @ (n + x))),
        (["--exposure", "n"], w @ x / (w @ n)),
        (["--stderr", "n"], np.average(x, weights=w / n**2)),
        (["--family", "poisson"], np.average(x, weights=w)),
    ]:
        fit = run(frame, "--columns", "x", "--weights", "w", "--components", 1, *words)
        assert [*fit["parameters"].values()] == [[[pytest.approx(expected)]]], words
    assert fit["log_likelihood"] == pytest.approx(w @ stats.poisson.logpmf(x, expected))


def test_the_cells_and_the_names_suggest_a_family(run, rng):
    def family(**frame):
        return run(frame, "--components", 1)["family"]

    x, counts = rng.normal(size=100), rng.poisson(3, 100)
    items = dict(zip("abc", rng.integers(0, 3, (3, 100)), strict=True))
    assert family(x=x, a=items["a"]) == family(x=np.rint(50 + 10 * x)) == "gaussian"
    assert family(n=counts) == family(n=counts, exposure=np.exp(x)) == "poisson"
    assert family(**items) == family(a=rng.choice(["yes", "None"], 100)) == "categorical"
    both = run({"age": x, **items}, "--columns", "age,a,b,c", "--components", 1)
    assert both["family"] == "gaussian × categorical"
    assert family(successes=counts, trials=counts + 3, other=x) == "binomial"
    assert family(effect=x, stderr=np.exp(x)) == "gaussian with known errors"


def test_each_column_of_a_mixed_table_gets_its_family(run, rng):
    x, hits, visits = rng.normal(size=60), rng.binomial(20, 0.3, 60), rng.poisson(4, 60)
    frame = {"x": x, "hits": hits, "n": 20, "visits": visits, "sex": rng.choice(["f", "m"], 60)}
    families = "hits=binomial", "visits=poisson", "sex=categorical"
    words = [f"--family={family}" for family in families]
    found = run(frame, *words, "--trials", "n", "--components", 1)["parameters"]
    assert found["x.mean"] == [[pytest.approx(x.mean())]]
    assert found["hits.probability"] == [[pytest.approx(hits.mean() / 20)]]
    assert found["visits.rate"] == [[pytest.approx(visits.mean())]]
    assert found["sex.probability"][0][0][0] == pytest.approx(np.mean(frame["sex"] == "f"))


def test_a_long_table_is_fitted_and_predicted_by_subject(run, reads):
    assert "--subject variant --sample biopsy" in run(reads, "--failures", "ref")
    fit = run(reads, "--failures", "ref", *LONG, "--save", "m.json", "--labels", "l.csv")
    labels = pd.read_csv("l.csv").iloc[:, 0]
    assert fit["columns"] == ["alt[T]", "alt[R]"]
    assert fit["counts"] == [20, 20]
    assert (labels == labels[0]).tolist() == [True] * 39 + [False] * 40
    sums = reads[:39].groupby("biopsy", sort=False)[["alt", "ref"]].sum()
    found = fit["parameters"]["probability"][labels[0]]
    assert found == pytest.approx((sums.alt / sums.sum(axis=1)).tolist(), rel=1e-6)
    for new in reads.sample(frac=1, random_state=0), reads[reads.biopsy == "R"]:
        assert run(new, model="m.json")["labels"] == labels[new.index].tolist()
    assert "no biopsy is one of" in run(reads[::2][:2].assign(biopsy="X"), model="m.json")


def test_a_bad_cell_of_a_long_table_is_named_by_its_own_line(run, reads):
    reads.loc[8, "alt"] = -3
    assert reads.biopsy[8] == "R"
    assert "t.csv: line 10, column 'alt': " in run(reads, "--failures", "ref", *LONG)


@pytest.mark.parametrize(
    ("cells", "words", "message"),
    [
        ((-1, 9), "--family poisson --columns x", "line 4, column 'x': the number of events, -1"),
        ((12, 9), "--trials n", "line 4, column 'x': 12 successes exceed the 9 trials"),
        ((2, 0), "--stderr n", "line 4, column 'x': the standard error"),
        ((2, -1), "--weights n", "line 4, column n: the weight is negative"),
        ((2, None), "--weights n", "line 4, column n: the weight is missing"),
        (("2x", 9), "--trials n", "line 4, column x: '2x' is not a number"),
        ((2, 9), "--family binomial", "--trials is needed"),
        ((2, 9), "--family poisson --trials n", "--trials does not go with the poisson"),
        ((2, 9), "--trials n --failures n", "not both"),
        ((2, 9), "--family x=t --family x=poisson", "two families"),
        ((2, 9), "--subject n", "go together"),
    ],
)
def test_bad_input_is_named(run, cells, words, message):
    frame = {"x": [5, 3, cells[0], 4], "n": [9, 8, cells[1], 7]}
    assert message in run(frame, *words.split())


def test_any_size_writes_each_rows_posterior(run, rng):
    errors = rng.uniform(0.5, 2, 200)
    x = rng.choice([-2, 0, 3], 200) + errors * rng.normal(size=200)
    words = "--stderr", "se", "--components", "any", "--save", "m.json", "--labels", "l.csv"
    fit = run({"x": x, "se": errors}, *words)
    assert fit["gap_is_proven"]
    model = rbbm.Mixture(n_components="any").fit(x, stderr=errors)
    expected = model.posterior(x, stderr=errors, level=0.95)
    assert pd.read_csv("l.csv")[list(expected)].to_numpy() == pytest.approx(expected.values, 1e-6)
    words = "--stderr", "error", "--threshold", 1, "--labels", "l.csv"
    run({"error": errors, "x": x}, *words, model="m.json")
    expected = model.posterior(x, stderr=errors, threshold=1)
    assert pd.read_csv("l.csv").p_above.to_numpy() == pytest.approx(expected.p_above, abs=1e-7)


def test_a_column_is_not_taken_for_successes_unasked(run):
    frame = {"deaths": [3, 4], "total": [30, 40], "centre": [2, 5]}
    assert "any of deaths, centre" in run(frame, "--trials", "total")


def test_a_column_of_unclear_numbers_is_not_left_out_as_codes(run, rng):
    frame = {"x": rng.normal(size=40), "mass": [f"{m:,}" for m in rng.integers(1000, 9000, 40)]}
    assert "line 2, column mass: " in run(frame, "--components", 1)


def test_two_spellings_of_an_answer_are_pointed_out(run):
    fit = run({"sex": ["male", "female", "Male."] * 5}, "--components", 1)
    assert "has 'male' and 'Male.'" in fit["warnings"][0]


def test_a_histogram_and_trials_are_asked_about(run):
    bars = {"notices": range(7), "days": [16, 26, 27, 18, 11, 6, 2]}
    assert "--weights days\n" in run(bars, "--components", 1)
    assert not run(bars, "--components", 1, "--weights", "days")["warnings"]
    pairs = {"deaths": [3, 14, 11, 12, 27], "total": [39, 116, 93, 152, 365]}
    assert "--columns deaths --trials total\n" in run(pairs, "--components", 1)


def test_rows_that_are_all_alike_are_refused(run):
    assert "every row has the same a, b" in run({"a": ["yes"] * 3, "b": ["no"] * 3})


def test_predict_gives_trials_to_groups_that_had_them_as_an_array(run, rng):
    n = rng.integers(30, 90, 60)
    x = rng.binomial(n, np.repeat([0.1, 0.6], 30))
    (groups := rbbm.MixtureClustering(2, family="binomial").fit(x, trials=n)).save("m.json")
    assert "--trials is needed" in run({"x": x}, model="m.json")
    assert run({"n": n, "x": x}, "--trials", "n", model="m.json")["labels"] == list(groups.labels_)


def test_answers_keep_their_meaning_in_a_new_file(run, rng):
    frame = {"cars": rng.choice(["none", "many", "lots", "2"], 80), "pet": ["cat", "dog"] * 40}
    run(frame, "--components", 1, "--save", "m.json")
    assert run({"cars": [2], "pet": ["cat"]}, model="m.json")["labels"] == [0]
    unseen = run({"cars": [2, 2], "pet": ["cat", "fish"]}, model="m.json")
    assert "line 3, column 'pet': the category 'fish'" in unseen
