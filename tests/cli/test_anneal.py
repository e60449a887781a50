import doctest
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests import reference
from tests.annealing.caution_cases import uncautioned

X, LABELS, _ = reference.blobs(150, 2, 2, spread=8, seed=2)
FILES = Path(__file__).with_name("files")


@pytest.fixture
def file(tmp_path):
    frame = pd.DataFrame({"$a_": X[:, 0], "kind": "k", "b": 1000 * X[:, 1]})
    frame.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.filterwarnings("default")
def test_the_table_the_figure_and_the_labels(command, file):
    figure, labels = file.with_name("path.png"), file.with_name("labels.csv")
    status, out, err = command(
        "anneal", file, "--standardize", "--plot", figure, "--labels", labels
    )
    assert status == 0
    assert err.startswith("warning: the groups are not spheres")  # standardizing stretched them
    assert out.startswith("150 rows; columns used: $a_, b; not used: kind; standardized")
    assert out.count("<- chosen") == 1
    assert figure.read_bytes().startswith(b"\x89PNG")
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    with pytest.warns(RuntimeWarning, match="not spheres"):
        assert pd.read_csv(labels)["cluster"].tolist() == rbbm.RBBM().fit_predict(Z).tolist()


@uncautioned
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
@uncautioned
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


@uncautioned
def test_the_answer_comes_first_and_in_the_units_of_the_file(command, file):
    options = "--standardize", "--components", 2, "--free-weights"
    lines = command("anneal", file, *options)[1].splitlines()
    assert lines[2].startswith("Chosen model: 2 clusters")
    means = [[float(cell) for cell in line.split()[2:]] for line in lines[4:6]]
    groups = np.array([X[c == LABELS].mean(axis=0) * [1, 1000] for c in (0, 1)])
    assert_allclose(means, groups[groups[:, 0].argsort()], rtol=1e-3)


@pytest.mark.filterwarnings("default")
def test_a_cap_that_decides_is_named(command):
    err = command("anneal", FILES / "two_points.csv", "--components", 2)[2]
    assert "a cap decided on 1 cluster, and there may be more" in err
    assert "half of the 2 distinct rows" in err


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("options", [[], ["--standardize"]])
def test_a_clipped_value_is_named_in_the_units_of_the_file(command, options):
    _, out, err = command("anneal", FILES / "saturated.csv", "--json", *options)
    signal = pd.read_csv(FILES / "saturated.csv")["signal"]
    share = 100 * (signal == signal.max()).mean()
    assert f"{signal.max():g} in column signal, its largest ({share:.3g}% of the rows)" in err
    assert [f"warning: {text}" for text in json.loads(out)["warnings"]] == err.splitlines()


@pytest.mark.filterwarnings("default")
def test_a_constant_column_is_named_once(command, file):
    pd.read_csv(file).assign(site=0.1).to_csv(file, index=False)
    err = command("anneal", file, "--standardize")[2]
    assert err.startswith("warning: column site is constant")
    assert err.count("\n") == 1


@pytest.mark.filterwarnings("default")
def test_fixed_weights_are_said_to_be_fixed(command, data_file):
    words = "anneal", data_file("faithful"), "--standardize", "--components", 2
    _, out, err = command(*words)
    assert "The weights were fixed at multiples of 1/2: --free-weights fits them." in out
    assert "To fit them, pass --free-weights" in err
    stored = json.loads(command(*words, "--free-weights", "--json")[1])
    assert not stored["weights_are_fixed"]
    assert_allclose(stored["model"]["weights"], [97 / 272, 175 / 272], atol=0.005)


@uncautioned
@pytest.mark.filterwarnings("ignore:b spreads")
@pytest.mark.parametrize("options", [["--standardize"], ["--components", 2, "--free-weights"]])
def test_the_manuals_way_to_rebuild_a_model_takes_raw_rows(command, file, options):
    manual = (Path(__file__).parents[2] / "docs/annealing.md").read_text(encoding="utf-8")
    space = {}
    for example in doctest.DocTestParser().get_examples(manual.split("## From the command")[1]):
        exec(example.source, space)
    labels = file.with_name("labels.csv")
    stored = json.loads(command("anneal", file, "--json", "--labels", labels, *options)[1])
    found = space["clusters_of"](pd.read_csv(file), stored)
    assert found.tolist() == pd.read_csv(labels)["cluster"].tolist()
    assert len(set(found)) == stored["model"]["n_clusters"] > 1
