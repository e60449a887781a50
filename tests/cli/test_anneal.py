import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests import reference

X, LABELS, _ = reference.blobs(150, 2, 2, spread=8, seed=2)


@pytest.fixture
def file(tmp_path):
    frame = pd.DataFrame({"$a_": X[:, 0], "kind": "k", "b": 1000 * X[:, 1]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_the_table_the_figure_and_the_labels(command, file):
    figure, labels = file.with_name("path.png"), file.with_name("labels.csv")
    status, out, err = command(
        "anneal", file, "--standardize", "--plot", figure, "--labels", labels
    )
    assert (status, err) == (0, "")
    assert out.startswith("150 rows; columns used: $a_, b; not used: kind; standardized")
    assert out.count("<- chosen") == 1
    assert figure.read_bytes().startswith(b"\x89PNG")
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert pd.read_csv(labels)["cluster"].tolist() == rbbm.RBBM().fit_predict(Z).tolist()


def test_json_rebuilds_the_model(command, file):
    arguments = "--columns", "b", "$a_", "--standardize", "--components", 2, "--json"
    result = json.loads(command("anneal", file, *arguments)[1])
    assert (result["format"], result["format_version"]) == ("rbbm.anneal", 1)
    stored = result["model"]
    model = rbbm.RBBM.from_parameters(stored["means"], stored["beta"], stored["weights"])
    Z = (pd.read_csv(file)[result["columns"]].to_numpy() - result["center"]) / result["scale"]
    assert_allclose(model.score(Z), stored["log_likelihood"])
    assert abs(np.corrcoef(model.predict(Z), LABELS)[0, 1]) == pytest.approx(1)
    assert [len(t["means_after"]) for t in result["transitions"]] == [2]


@pytest.mark.filterwarnings("default")
def test_unlike_scales_draw_a_warning(command, file):
    assert "warning: b spreads" in command("anneal", file, "--components", 2)[2]


def test_mistakes_give_one_line(command, file):
    assert "No such file" in command("anneal", file.with_name("none.csv"))[0]
    assert "end its name with .png" in command("anneal", file, "--plot", "path.xyz")[0]
    assert "would overwrite" in command("anneal", file, "--labels", file)[0]
    assert "one too many" in command("anneal", file, "other.csv")[0]
    file.write_text("x\n1\n1\n")
    assert "every row has the same values" in command("anneal", file)[0]


@pytest.mark.parametrize(
    ("name", "options", "clusters"),
    [
        ("galaxies", [], 6),
        ("faithful", ["--standardize", "--components", 2], 2),
        ("s1", ["--columns", "x,y", "--components", 15], 15),
    ],
)
def test_public_data(command, data_file, name, options, clusters):
    assert f"Chosen model: {clusters} clusters" in command("anneal", data_file(name), *options)[1]


@pytest.mark.slow
def test_reproduce(command, tmp_path):
    result = json.loads(command("reproduce", tmp_path, "--json")[1])
    differs = [row["claim"].split(":")[0] for row in result["claims"] if not row["agrees"]]
    assert differs == ["Proposition 1, κ₄ > 0", "Proposition 3", "Figure 4, h = 100"]
    for number in range(1, 7):
        assert (tmp_path / f"figure_{number}.png").read_bytes().startswith(b"\x89PNG")
        assert np.isfinite(pd.read_csv(tmp_path / f"figure_{number}.csv")).all(axis=None)
    assert pd.read_csv(tmp_path / "learning_curve.csv")["n"].tolist() == [10, 30, 100, 300, 1000]
