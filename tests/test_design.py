"""What keeps the mixture half simple: one way for the data, a small family, and typed messages."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import rbbm
from rbbm.data import dataset
from rbbm.diagnostics import Message
from rbbm.families.base import Family
from rbbm.families.elliptical import Elliptical
from rbbm.results import InputError

N = 120
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    _rng.normal(np.repeat([[0, 0, 0], [6, 6, 0]], N // 2, axis=0)), columns=[*"abc"]
)
FRAME["c"] += FRAME["a"]


@pytest.fixture
def calls(monkeypatch):
    """How often X is made into a table, and how often a table of all its rows is encoded."""
    counter, table_of, encode = Counter(), dataset.table_of, Elliptical.encode

    def reading(*arguments, **known):
        counter["read"] += 1
        return table_of(*arguments, **known)

    def encoding(family, table):
        counter["encoded"] += len(table) == N
        return encode(family, table)

    monkeypatch.setattr(dataset, "table_of", reading)
    monkeypatch.setattr(Elliptical, "encode", encoding)
    return counter


@pytest.mark.parametrize("estimator", [rbbm.Mixture, rbbm.MixtureClustering])
def test_a_fit_reads_and_encodes_x_once(calls, estimator):
    estimator().fit(FRAME)
    assert calls == {"read": 1, "encoded": 1}


@pytest.mark.parametrize("words", ["fit", "select --resamples 0"])
def test_a_command_reads_and_encodes_x_once(calls, command, tmp_path, words):
    FRAME.to_csv(path := tmp_path / "table.csv", index=False)
    options = ["--labels", tmp_path / "labels.csv", "--save", tmp_path / "model.json"]
    options += ["--max-components", 3]
    assert command(*words.split(), path, *options)[0] == 0
    assert calls == {"read": 1, "encoded": 1}


def test_a_family_is_small():
    members = {*dir(Family), *Family.__annotations__}
    assert len([name for name in members if not name.startswith("_")]) <= 20


def test_a_diagnostic_has_its_kind_and_its_columns(tmp_path):
    with pytest.warns(RuntimeWarning, match="column 'd' is constant") as caught:
        model = rbbm.Mixture(n_components=2).fit(FRAME.assign(d=7))
    model.save(tmp_path / "model.json")
    for each in model, pickle.loads(pickle.dumps(model)), rbbm.load(tmp_path / "model.json"):
        (diagnostic,) = each.diagnostics_
        assert (diagnostic.kind, diagnostic.columns) == ("column_left_out", ("d",))
        assert str(diagnostic) == str(caught[0].message)
    assert caught[0].filename == __file__


def test_an_error_has_its_row_and_its_column():
    frame = FRAME.rename(index="row {}".format)
    frame.loc["row 7", "b"] = np.inf
    with pytest.raises(InputError) as caught:
        rbbm.MixtureClustering().fit(frame)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.row, error.column, str(error)) == ("row 7", "b", str(caught.value))


def test_a_users_text_is_never_a_field():
    message = Message("{column} needs {max_components}", column="{max_components} {0} {")
    assert message.worded({"max_components": "--most"}) == "{max_components} {0} { needs --most"
