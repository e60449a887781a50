"""Each version of each JSON format, as it was first printed. The samples are never rewritten."""

import json
from pathlib import Path

import pandas as pd
import pytest

import rbbm

STORED = Path(__file__).with_name("stored")
COMMANDS = {
    "anneal": "anneal table.csv --columns width,height --standardize",
    "select": "select table.csv --max-components 2 --criteria sbic,bic,evidence",
    "select_gaussian": "select table.csv --columns width --beta 0.5 --max-components 2 "
    "--criteria bic",
    "rlct": "rlct (a*b+c)^2+3*a^2*b^4",
    "verify": "verify rlct_1.json",
    "info": "info",
    "fit": "fit table.csv --columns width,height --components 2 --covariance full --groups 2",
}
# Of prose, and of what the machine, a sampler or a proof's route decides, only the type is kept.
FREE = {
    "linkage",
    *("reason", "route", "trusted", "certificate", "method", "measured", "agrees"),
    *("version", "python", "numpy", "instruction_set", "available_instruction_sets", "threads"),
}


def stored(name, version=1):
    return json.loads((STORED / f"{name}_{version}.json").read_text(encoding="utf-8"))


def assert_kept(old, new, place=()):
    """Every key of ``old`` is in ``new``, with the same value to the accuracy of a fit."""
    if place and place[-1] in FREE:
        assert old is None or type(new) is type(old), place
    elif isinstance(old, dict):
        assert set(old) <= set(new), place
        for key in old:
            assert_kept(old[key], new[key], (*place, key))
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for i, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, (*place, i))
    elif isinstance(old, float):
        slack = 0.01 if place[-1] == "gap" else 1e-5  # a gap is tight to 1%
        assert new == pytest.approx(old, rel=slack, abs=1e-5), place
    else:
        assert (type(new), new) == (type(old), old), place


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("name", COMMANDS)
def test_todays_output_says_all_that_version_1_said(command, monkeypatch, name):
    monkeypatch.chdir(STORED)
    status, out, _ = command(*COMMANDS[name].split(), "--json")
    assert status == 0
    old, today = stored(name), json.loads(out)
    assert today.pop("format_version") >= old.pop("format_version")
    assert_kept(old, today)


@pytest.mark.filterwarnings("default")
def test_select_says_all_that_version_2_said(command, monkeypatch):
    monkeypatch.chdir(STORED)
    options = "--max-components", 2, "--criteria", "auto,evidence", "--json"
    out = command("select", "table.csv", *options)[1]
    assert_kept(stored("select", 2), json.loads(out))


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_reproduce_says_all_that_version_1_said(command, tmp_path):
    today = json.loads(command("reproduce", tmp_path, "--replicates", 2, "--json")[1])
    assert_kept(stored("reproduce"), today)


@pytest.mark.filterwarnings("default")
def test_predict_says_all_that_version_1_said(command, monkeypatch, tmp_path):
    monkeypatch.chdir(STORED)
    command(*COMMANDS["fit"].split(), "--save", tmp_path / "model.json")
    today = command("predict", tmp_path / "model.json", "table.csv", "--json")[1]
    assert_kept(stored("predict"), json.loads(today))


@pytest.mark.filterwarnings("default")
def test_a_model_that_fit_saved_still_opens(command):
    path, table = STORED / "fit_saved_1.json", STORED / "table.csv"
    assert_kept(stored("predict"), json.loads(command("predict", path, table, "--json")[1]))
    assert rbbm.load(path).predict(pd.read_csv(table)).tolist() == stored("predict")["labels"]


def test_a_stored_model_still_scores_its_table():
    old = stored("anneal")
    fit, rows = old["model"], pd.read_csv(STORED / "table.csv")[old["columns"]].to_numpy()
    model = rbbm.RBBM.from_parameters(fit["means"], fit["beta"], fit["weights"])
    score = model.score((rows - old["center"]) / old["scale"])
    assert score == pytest.approx(fit["log_likelihood"])


@pytest.mark.parametrize("new", [{}, {"a": [{"b": 1.1}]}, {"a": []}, {"a": [{"c": 1.0}]}])
def test_the_comparison_notices_a_change(new):
    with pytest.raises(AssertionError):
        assert_kept({"a": [{"b": 1.0}]}, new)
