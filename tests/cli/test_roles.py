"""Which columns are fitted and how, on the command line and by ``Mixture("auto")``."""

import json
import pickle
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest

import rbbm
from rbbm.results import InputError

pytestmark = pytest.mark.filterwarnings("default")
FILES = Path(__file__).with_name("files")
N = 200
GROUP = np.arange(N) % 2
ONE = "--components", 1


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """The JSON of a command, or its error. A frame or a dict among the words becomes a file."""
    monkeypatch.chdir(tmp_path)

    def printed(*words):
        for table in (word for word in words if isinstance(word, dict | pd.DataFrame)):
            pd.DataFrame(table).to_csv("t.csv", index=False)
        words = ["t.csv" if isinstance(word, dict | pd.DataFrame) else word for word in words]
        status, out, _ = command(*words, *["--json"] * ("--json" not in words))
        return status or json.loads(out)

    return printed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def advised(error):
    return [shlex.split(line)[1:] for line in error.split("\n") if line.startswith("  rbbm ")]


def measurements(rng):
    return {name: rng.normal(20 + 8 * GROUP).round(2) for name in ("x", "y")}


def items(rng, top=5, names="abcd"):
    return {name: 1 + rng.binomial(top - 1, 0.25 + 0.5 * GROUP) for name in names}


@pytest.mark.parametrize(
    ("name", "n_columns", "agreement"),
    [
        ("ratings_half_dropped.csv", 6, 0.87),
        ("ratings_0_to_10.csv", 6, 0.96),
        ("nested_codes.csv", 6, 0.75),
        ("tick_boxes.csv", 6, 0.92),
        ("two_groups.arff", 2, 1),
    ],
)
def test_files_that_need_no_option(run, name, n_columns, agreement):
    found = run("fit", FILES / name)
    assert len(found["columns"]) == n_columns
    assert found["agreement"]["class"] >= agreement


@pytest.mark.parametrize(
    ("name", "option", "agreement"),
    [
        ("likert_zero_is_missing.csv", "--missing 0", 0.91),
        ("qualtrics_export.csv", "--columns Q1,Q2,Q3,Q4,Q5,Q6", 0.95),
        ("long_id_day.csv", "--subject id --sample day", 0.85),
    ],
)
def test_the_first_advice_finds_the_groups(run, name, option, agreement):
    first = advised(run("fit", FILES / name))[0]
    assert " ".join(first).endswith(option)
    assert run(*first)["agreement"]["class"] >= agreement


def test_a_code_gives_the_fit_of_empty_cells_and_is_saved_with_it(run):
    path = FILES / "missing_code_99.dat"
    Path("clean.dat").write_text(path.read_text().replace("-99", "NA"))
    words = "--components", 2, "--covariance", "diag"
    declared, _ = advised(run("fit", path, *words))
    found = run(*declared, "--save", "m.json")
    assert found["log_likelihood"] == run("fit", "clean.dat", *words)["log_likelihood"]
    assert run("predict", "m.json", path)["counts"] == found["counts"]
    Path("other.dat").write_text(path.read_text().replace("-99", "777"))
    assert run("predict", "m.json", "other.dat", "--missing", 777)["counts"] == found["counts"]


@pytest.mark.parametrize("name", ["finalwgt", "hhweight", "sampling_weight", "pw"])
def test_design_weights_are_asked_about_and_then_the_sources(run, rng, name):
    table = {"school": np.arange(N) // 10, **measurements(rng), name: rng.uniform(1, 9, N)}
    weighted, ignored, fitted = advised(run("fit", table, *ONE))
    assert weighted[-2:] == ["--survey-weights", name]
    for command in weighted, ignored:
        assert run(*advised(run(*command))[0])["columns"] == ["x", "y"]
    assert name in run(*fitted)["columns"]
    frame = pd.DataFrame(table).drop(columns="school")
    with pytest.raises(InputError, match="pass survey_weight"):
        rbbm.Mixture("auto", 1).fit(frame)


@pytest.mark.parametrize("name", ["weight", "wt", "body_weight", "birthweight"])
def test_a_mass_is_a_measurement(run, rng, name):
    assert name in run("fit", measurements(rng) | {name: rng.uniform(1, 9, N)}, *ONE)["columns"]


def test_only_the_last_commands_for_a_mixed_table_fit_the_number_of_a_source(run, rng):
    table = {"stratid": rng.integers(1, 30, N), **items(rng), **measurements(rng)}
    offered = [command[-1] for command in advised(run("fit", table, *ONE))]
    assert offered == ["a,b,c,d", "x,y", "a,b,c,d,x,y", "stratid,x,y", "stratid,a,b,c,d,x,y"]


def test_the_table_of_components_accounts_for_all_the_weight(command, tmp_path, rng):
    frame = pd.DataFrame({"x": rng.lognormal(size=N), "y": rng.lognormal(size=N)})
    frame.loc[N] = 1e6, 1
    frame.to_csv(tmp_path / "t.csv", index=False)
    printed = command("fit", tmp_path / "t.csv")[1]
    found = json.loads(command("fit", tmp_path / "t.csv", "--json")[1])
    assert f"weight {1 - sum(found['weights']):.3f}." in printed.partition("uniform component")[2]


def test_a_negative_code_of_many_columns_is_one_where_it_does_not_stand_out(run, rng):
    clean = pd.DataFrame(items(rng) | {"cars": rng.binomial(5, 0.6 - 0.5 * GROUP)})
    clean = clean.mask(rng.random(clean.shape) < 0.1)
    declared, _ = advised(run("fit", clean.fillna(-1), *ONE))
    assert declared[-2:] == ["--missing", "-1"]
    assert run(*declared)["log_likelihood"] == run("fit", clean, *ONE)["log_likelihood"]


def test_value_labels_that_repeat_their_codes_are_numbers(run, rng):
    import pyreadstat

    frame = pd.DataFrame(measurements(rng) | {"years": rng.integers(8, 22, N)})
    labels = {"years": {year: str(year) for year in range(8, 22)}}
    pyreadstat.write_sav(frame, "t.sav", variable_value_labels=labels)
    assert run("fit", "t.sav", *ONE)["columns"] == ["x", "y", "years"]


def test_anneal_leaves_out_known_labels_unless_they_are_named(run, rng):
    table = measurements(rng) | {"label": GROUP}
    assert run("anneal", table)["columns"] == ["x", "y"]
    assert run("anneal", table, "--columns", "x,label")["columns"] == ["x", "label"]


@pytest.mark.parametrize("cell", [9999999, 120])
def test_the_table_of_sizes_gives_a_far_row_no_component(run, rng, cell):
    frame = pd.DataFrame(measurements(rng))
    frame.loc[0, "x"] = cell
    found = run("select", frame, "--max-components", 4, "--resamples", 0, "--save", "m.json")
    assert found["best"] == 2
    assert np.max(rbbm.load("m.json").parameters_["mean"]) < 30
    assert run("predict", "m.json", frame)["labels"].count(-1) == 1
    with pytest.warns(RuntimeWarning, match="far from all the others"):
        sizes = rbbm.select_components(frame, max_components=4)
    assert sizes.model(2).predict(frame)[0] == -1
    assert len(sizes.report(9)) == 4


def test_serial_numbers_with_letters_are_text_and_a_remark_among_numbers_is_an_error(run, rng):
    tickets = [f"PC {i}" if i % 4 == 0 else str(i) for i in rng.integers(1000, 9999, N)]
    assert run("fit", measurements(rng) | {"ticket": tickets}, *ONE)["columns"] == ["x", "y"]
    readings = ["trace" if ticket[0] == "P" else ticket for ticket in tickets]
    assert "'trace' is not a number" in run("fit", measurements(rng) | {"lead": readings}, *ONE)


def test_rows_of_types_and_flags_below_the_names_are_skipped(run, rng):
    frame = pd.DataFrame(measurements(rng) | {"z": rng.normal(size=N).round(2)})
    rows = frame.to_csv(sep="\t", index=False, header=False)
    Path("t.tab").write_text("x\ty\tz\ncontinuous\tcontinuous\tcontinuous\n\t\tclass\n" + rows)
    found, clean = run("fit", "t.tab", *ONE), run("fit", frame, *ONE)
    assert (found["columns"], found["parameters"]) == (["x", "y", "z"], clean["parameters"])


def test_a_group_of_equal_cells_is_printed_without_rounding_error(command, tmp_path, rng):
    frame = pd.DataFrame(measurements(rng) | {"discount": np.where(GROUP, 0.1, 0.7)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    printed = command("fit", tmp_path / "t.csv", "--groups", 2)[1]
    assert "e-1" not in printed
    assert " 0.100 (0.000)" in printed


def test_anneal_asks_about_a_code_and_takes_the_answer(run):
    path = FILES / "missing_code_99.dat"
    Path("clean.dat").write_text(path.read_text().replace("-99", "NA"))
    declared, kept = advised(run("anneal", path, "--drop-incomplete"))
    clean = run("anneal", "clean.dat", "--drop-incomplete")
    assert clean["model"]["n_clusters"] == 2
    assert run(*declared) == clean
    assert run(*kept)["n_rows"] == 400 > clean["n_rows"]


@pytest.mark.parametrize("code", [-99, -999, 999, 9999, 999.9, -1, -200, 32767])
def test_a_repeated_far_value_stops_the_fit(run, rng, code):
    table = measurements(rng)
    table["x"][:3] = code
    declared, kept = advised(run("fit", table, *ONE, "--covariance", "diag"))
    assert run(*declared)["parameters"]["mean"][0][0] == pytest.approx(table["x"][3:].mean())
    assert run(*kept)["parameters"]["mean"][0][0] == pytest.approx(table["x"].mean())


def test_a_code_is_declared_only_where_it_is_no_value(run, rng):
    table = items(rng) | {"e": rng.integers(1, 11, N)}
    table["a"][:5], table["b"][:5] = 9, 8
    table["b"][5:9] = 9
    declared, _ = advised(run("fit", table, "--columns", "a,b,e", *ONE))
    assert " ".join(declared).endswith("--missing a,b=9 --missing b=8")
    assert run(*declared)["categories"] == {"a": [*"12345"], "b": [*"12345"]}


def test_codes_may_be_text(run, rng):
    x = rng.normal(size=N).round(2)
    table = {"x": np.where(np.arange(N) < 120, "n.d.", x), "y": np.where(GROUP, "refused", x)}
    words = "--missing", "n.d.", "--missing", "y=refused", "--covariance", "diag"
    means = run("fit", table, *words, *ONE)["parameters"]["mean"][0]
    assert means == pytest.approx([x[120:].mean(), x[::2].mean()], abs=1e-4)
    table = {"a": ["yes", "no", "unsure", "no"] * 5}
    found = run("fit", table, "--missing", "unsure", "--family", "categorical", *ONE)
    assert found["categories"] == {"a": ["no", "yes"]}


def test_a_bad_cell_is_named_and_changes_no_role(run, rng):
    table = pd.DataFrame(items(rng) | {"id": range(N)}).astype(object)
    table.loc[3, "id"] = "#REF!"
    assert run("fit", table, *ONE)["columns"] == [*"abcd"]
    table.loc[5, "b"] = "about 2"
    assert "line 7, column b: 'about 2' is not a number" in run("fit", table)


def test_ordinary_values_raise_no_question(run, rng):
    for table in [
        {"cylinders": rng.choice([4, 6, 8], N), "sign": rng.integers(-1, 2, N)},
        {"percent": rng.integers(0, 100, N), "x": rng.normal(size=N)},
        {"claims": (GROUP * rng.lognormal(5, 2, N)).round(2)},
        {name: own - 1 for name, own in items(rng, 6).items()},
    ]:
        assert isinstance(run("fit", table, *ONE), dict), list(table)


def test_a_name_leaves_no_question_of_a_survey_out(run, rng):
    table = items(rng, names=["a", "b", "Party ID", "White Label", "social_class"])
    assert run("fit", table, *ONE)["columns"] == list(table)


def test_columns_on_one_scale_are_treated_alike(run, rng):
    table = {name: rng.integers(0, 17, N) for name in "abc"} | {"d": 3 * rng.integers(0, 6, N)}
    found = run("fit", table, *ONE, "--family", "gaussian")["columns"]
    assert run("fit", table, *ONE)["columns"] == found == list(table)
    assert run("fit", table, *ONE)["family"] == "gaussian"


def test_every_printed_command_runs(run, rng):
    x, n = rng.normal(size=N), rng.integers(20, 90, N)
    odd_names = items(rng, names=["a, b", "it's", "$HOME", "-d"])
    long = {"who": np.arange(N) // 4 + 50, "week": np.arange(N) % 4, "x": x}
    for table, columns in [
        (odd_names | {"age": x}, [list(odd_names), ["age"], [*odd_names, "age"]]),
        (long, [[f"x[{week}]" for week in range(4)], ["x"]]),
        ({"school": np.arange(N) // 10 * 7, "x": x}, [["x"], ["school", "x"]]),
        ({"dead": rng.binomial(n, 0.3), "size": n}, [["dead"], ["dead", "size"]]),
        ({"beta": x, "se": np.exp(rng.normal(size=N))}, [["beta"], ["beta", "se"]]),
        ({"k": range(8), "days": [9, 20, 31, 22, 12, 5, 2, 1]}, [["k"], ["days"]]),
    ]:
        assert [run(*words)["columns"] for words in advised(run("fit", table, *ONE))] == columns


def test_an_empty_box_is_an_answer_in_new_rows_too(run):
    table = pd.read_csv(FILES / "tick_boxes.csv")
    found = run("fit", table, "--components", 2, "--save", "m.json")
    explicit = rbbm.Mixture("categorical", 2).fit(table.filter(like="uses").notna())
    assert found["log_likelihood"] == pytest.approx(explicit.log_likelihood_)
    labels = run("predict", "m.json", table)["labels"]
    assert run("predict", "m.json", table[:2])["labels"] == labels[:2]
    assert rbbm.load("m.json").predict(table).tolist() == labels


def test_the_labels_have_a_line_for_every_row(run):
    path = FILES / "blank_respondents.csv"
    assert not run("fit", path, "--components", 2, "--labels", "l.csv")["warnings"]
    is_blank = pd.read_csv(path).isna().all(axis=1)
    assert pd.read_csv("l.csv")["component"].isna().tolist() == is_blank.tolist()
    Path("t.csv").write_text("x,y\n,\n1.5,2\n2.5,1\n4.5,7\n")
    run("fit", "t.csv", *ONE, "--labels", "l.csv")
    assert pd.read_csv("l.csv")["component"].isna().tolist() == [True, False, False, False]


def frames(rng):
    text = {name: np.array(["no", "yes"])[own - 1] for name, own in items(rng, 2, "pqr").items()}
    yield measurements(rng) | {"id": range(N), "kind": np.array(["s", "t"])[GROUP], "one": 1}
    yield items(rng) | items(rng, 10, "efg") | text | {"class": GROUP}
    yield {"visits": rng.poisson(1 + 5 * GROUP), "name": [f"p{i}" for i in range(N)]}
    yield {"successes": rng.binomial(30, 0.2 + 0.5 * GROUP), "trials": 30}


@pytest.mark.filterwarnings("ignore:family='auto' leaves out")
@pytest.mark.parametrize("which", range(4))
def test_python_follows_the_rules_of_the_command(run, rng, which):
    frame = pd.DataFrame([*frames(rng)][which])
    found = run("fit", frame, "--components", 2)
    for X in frame, polars.from_pandas(frame), frame.convert_dtypes():
        model = rbbm.Mixture("auto", 2).fit(X)
        assert list(model.family_.columns) == found["columns"]
        assert model.log_likelihood_ == pytest.approx(found["log_likelihood"])
    model.save("m.json")
    assert np.bincount(rbbm.load("m.json").predict(frame)).tolist() == found["counts"]
    groups = rbbm.MixtureClustering(family="auto").fit(frame)
    groups.save("g.json")
    assert np.bincount(rbbm.load("g.json").predict(frame)).tolist() == run("fit", frame)["counts"]


def test_python_says_what_it_leaves_out_and_asks_the_same_questions(rng):
    frame = pd.DataFrame(measurements(rng) | {"id": range(N)})
    with pytest.warns(RuntimeWarning, match="leaves out id as identifiers"):
        assert rbbm.Mixture("auto", 1).fit(frame).diagnostics_[0].columns == ("id",)
    with pytest.warns(RuntimeWarning, match="leaves out id as identifiers"):
        assert rbbm.MixtureClustering(family="auto").fit(frame).diagnostics_[0].columns == ("id",)
    with pytest.raises(InputError, match=r"fit X\[\['a', 'b', 'c', 'd'\]\] with family=") as caught:
        rbbm.Mixture("auto").fit(frame.assign(**items(rng)))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    survey = pd.DataFrame(items(rng)).assign(age=frame.x)
    assert rbbm.Mixture("auto", 2, membership="age").fit(survey).family_.columns == (*"abcd",)
    found = rbbm.select_components(survey[[*"abcd"]], family="auto", max_components=2)
    assert (found.best, found.family) == (2, "categorical")
    with pytest.raises(InputError, match="name one in the place of 'auto'"):
        rbbm.MixtureClassifier(family="auto").fit(frame, GROUP)
