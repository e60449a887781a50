import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests.mixture.binomial_oracle import best_of_restarts
from tests.selection import oracle

REPEATS, EVIDENCES = oracle.KNOWN[1]
HISTOGRAM = "successes,trials,count\n" + "".join(f"{x},5,{n}\n" for x, n in enumerate(REPEATS))
QUICK = "--max-components", 2, "--criteria", "sbic"


@pytest.fixture
def select(command, tmp_path):
    def run(text, *options):
        (tmp_path / "data.csv").write_text(text)
        return command("select", tmp_path / "data.csv", *options)

    return run


def test_the_table_the_figure_and_the_labels(select, tmp_path):
    figure, labels = tmp_path / "fit.png", tmp_path / "labels.csv"
    options = "--max-components", 2, "--particles", 512, "--plot", figure, "--labels", labels
    status, out, err = select(HISTOGRAM, "--weights", "count", *options)
    assert (status, err) == (0, "")
    assert "Read 6 rows; columns used: successes, trials, count. The weights make 30 rows." in out
    usual, singular = (line.split() for line in out.splitlines() if line.lstrip().startswith(">"))
    assert usual[:3] == [">", "2", "3"]
    assert singular[1:5] == ["2", "3/2", "1", "exact"]
    assert f"{EVIDENCES[1]:.3f}" in singular
    assert figure.read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv(labels)["component"].tolist() == [0, 0, 0, 1, 1, 1]


def test_json_rebuilds_every_model(select):
    options = "--weights", "count", "--max-components", 2, "--criteria", "evidence", "--json"
    result = json.loads(select(HISTOGRAM, *options)[1])
    assert (result["format"], result["format_version"], result["best"]) == ("rbbm.select", 2, 2)
    for row, evidence in zip(result["candidates"], EVIDENCES[:2], strict=True):
        model = rbbm.BinomialMixture.from_parameters(**row["model"])
        assert_allclose(30 * model.score(range(6), 5, REPEATS), row["log_likelihood"])
        assert (row["evidence"]["value"], row["wbic"]) == (pytest.approx(evidence, abs=1e-5), None)


def test_gaussians(select):
    X = np.random.default_rng(0).normal(size=(40, 2)) + 9 * (np.arange(40) % 2)[:, None]
    text = pd.DataFrame(X, columns=["x", "y"]).to_csv(index=False)
    result = json.loads(select(text, "--beta", 0.5, "--json", *QUICK)[1])
    model = rbbm.RBBM.from_parameters(**result["model"])
    assert_allclose(40 * model.score(X), result["candidates"][1]["log_likelihood"])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Litters\n\nSUCCESSES;Trials;\r\n0;9;\r\n1,0;9;\r\n8;9;\r\n9;9;\r\n", []),
        ("successes\n0\n1\n8\n9\n", ["--trials", 9]),
        ("0 9\n1 9\n8 9\n9 9\n", ["--successes", 1, "--trials", "column=2"]),
        ("a,b\n0,9\n1,8\n8,1\n9,0\n0,0\n", ["--successes", "a", "--failures", "b"]),
        ("successes,trials\n0,9\n1,9\nNA,9\n8,9\n9,9\n", ["--drop-incomplete"]),
        ("successes,trials\n0,9\n1,9\n4,\n8,9\n9,9\n", []),
    ],
)
def test_the_same_counts_written_in_other_ways(select, text, options):
    found = json.loads(select(text, "--json", *QUICK, *options)[1])["candidates"][1]
    assert found["log_likelihood"] == rbbm.BinomialMixture(2).fit([0, 1, 8, 9], 9).log_likelihood_


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("6,5,1", [], "line 3, column 'successes': 6 successes exceed the 5 trials"),
        ("-1,5,1", [], "line 3, column 'successes': .*-1.* is negative"),
        ("1,5.5,1", [], "line 3, .*trials, 5.5, is not a whole number"),
        ("1,5,0.5", ["--weights", "w"], "--weights counts repeats and is not whole"),
        ("1,5,1", ["--trials", 2], "line 4, .*3 successes exceed the 2 trials"),
        (
            "1,5,1",
            ["--successes", "hits"],
            "no column 'hits'; the columns are: successes, trials, w$",
        ),
        ("1,5,1", ["--trials", "trials", "--failures", "w"], "not both"),
        ("1,5,1", ["--beta", 1, "--trials", 5], "--beta goes with --columns"),
        ("1,5,1", ["--criteria", "aic"], "criteria must be some of"),
        ("1,5,1", ["--plot", "fit.xyz"], "end its name with .png"),
    ],
)
def test_a_mistake_gives_one_line(select, row, options, message):
    status, out, _ = select(f"successes,trials,w\n2,5,1\n{row}\n3,5,1\n", *options)
    assert re.fullmatch(f"error: .*{message}.*", status)
    assert not out


@pytest.mark.parametrize("row", ["11,10,1", "2,x,1", "y,10,1", "2,10,-1", "2,10,"])
def test_a_bad_row_is_named(select, row):
    text = f"successes,trials,w\n1,10,1\n{row}\n3,10,1\n"
    assert "line 3," in select(text, "--weights", "w")[0]


@pytest.mark.filterwarnings("default")
def test_a_histogram_without_weights_draws_a_warning(select):
    assert "pass --weights count" in select(HISTOGRAM, *QUICK)[2]
    assert "--weights count" in select("x,count\n1,2\n4,5\n", "--beta", 0.5, *QUICK)[0]


@pytest.mark.filterwarnings("default")
def test_counts_under_other_names_are_pointed_out(select):
    assert "--columns dead --trials size" in select("dead,size\n1,4\n2,5\n", *QUICK)[0]


@pytest.mark.filterwarnings("default")
def test_measurements_state_their_prior_and_warn_of_unlike_scales(select):
    options = "--beta", 1e-4, "--max-components", 1, "--criteria", "evidence"
    _, out, err = select("x,y\n1,100\n3,300\n", *options)
    assert "normal prior at 2, 200, of deviation 100." in out
    assert "y spreads 100 times as far as x" in err


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    ("name", "options", "height"),
    [
        ("saxony", "--weights count", -12492.40622),
        ("betablocker", "--successes deaths --trials total", -193.35056),
    ],
)
def test_public_data(command, data_file, name, options, height):
    arguments = *options.split(), "--max-components", 2, "--particles", 1024, "--json"
    _, out, err = command("select", data_file(name), *arguments)
    result = json.loads(out)
    assert result["best"] == 2
    assert "overdispersed" in err if name == "betablocker" else err == ""
    assert result["candidates"][1]["log_likelihood"] == pytest.approx(height, abs=1e-5)


def test_two_samples_of_read_counts(command, data_file, dataset, tmp_path):
    hits, totals = ["tumor_alt", "relapse_alt"], ["tumor_depth", "relapse_depth"]
    options = "--successes", ",".join(hits), "--trials", ",".join(totals), "--json"
    options += "--criteria", "sbic", "--max-components", 4, "--plot", tmp_path / "fit.png"
    result = json.loads(command("select", data_file("aml28_readcounts"), *options)[1])
    table = dataset("aml28_readcounts")
    restarts = best_of_restarts(table[hits].to_numpy(), table[totals].to_numpy(), 4, 30, 40)
    assert result["candidates"][3]["log_likelihood"] >= restarts - 1e-6


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("three_clones.csv", "--successes alt1,alt2 --trials depth1,depth2", 3),
        (
            "long_format.tsv",
            "--successes alt_counts --failures ref_counts --subject mutation_id --sample sample_id",
            2,
        ),
    ],
)
def test_clones(command, name, options, size):
    path = Path(__file__).with_name("files") / name
    status, out, err = command("select", path, *options.split(), "--criteria", "auto", "--json")
    result = json.loads(out)
    assert (status, err, result["best"], result["format_version"]) == (0, "", size, 2)
    assert f"{size} components" in command("select", path, *options.split())[1]
