"""Formats that have types, and numbers and headers as people write them."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbbm.cli.tables.sheet import read_sheet
from rbbm.cli.tables.table import TextFormat

FILES = Path(__file__).with_name("files")
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": _rng.normal(size=40), "kind": ["a", "b"] * 20, "code": ["1", "20"] * 20})
SURVEY = pd.DataFrame(_rng.integers(1, 4, (60, 3)).astype(float), columns=["p", "q", "r"])
LABELS = {1: "never", 2: "at times", 3: "daily"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(command):
    def printed(*words):
        status, out, _ = command(*words, "--json")
        return status or json.loads(out)

    return printed


def read(text=None, path="data", **form):
    if text:
        Path(path).write_text(text, encoding="utf-8")
    return read_sheet(Path(path), TextFormat(**form))


WRITERS = {
    "SPSS": pyreadstat.write_sav,
    "compressed SPSS": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "Stata 114": lambda table, path: table.to_stata(path, write_index=False),
    "Stata 118": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "SAS transport": pyreadstat.write_xport,
    "Feather": pd.DataFrame.to_feather,
    "Parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_typed_formats_keep_their_types(name):
    WRITERS[name](TABLE, "data")
    frame = read().frame
    assert_allclose(frame.x, TABLE.x, rtol=1e-14)
    assert frame[["kind", "code"]].to_dict("list") == TABLE[["kind", "code"]].to_dict("list")
    Path("data").write_bytes(Path("data").read_bytes()[:300])
    with pytest.raises(ValueError, match="damaged"):
        read()


def test_digits_typed_as_text_are_numbers_on_request(run):
    TABLE.to_parquet("data")
    found = run("fit", "data", "--columns", "code", "--family", "poisson", "--components", 1)
    assert found["parameters"]["rate"] == [[pytest.approx(10.5)]]


def test_decimals_dates_and_infinities(run):
    money = [Decimal("1.25"), None] * 20
    TABLE.assign(money=money, day=pd.Timestamp(2020, 1, 1), far=-np.inf).to_parquet("data")
    assert_array_equal(read().frame.money[:2], [1.25, np.nan])
    assert "row 1, column far: the number is infinite" in run("fit", "data")
    assert "'day' holds datetime" in run("fit", "data", "--columns", "day,x")


def test_a_parquet_folder():
    TABLE.to_parquet("data", partition_cols=["kind"])
    Path("data/_SUCCESS").touch()
    frame = read().frame.sort_values("x")
    assert frame[[*TABLE]].to_dict("list") == TABLE.sort_values("x").to_dict("list")


def test_value_labels_and_declared_codes(run):
    coded, labels = SURVEY.copy(), dict.fromkeys(SURVEY, LABELS | {9: "refused"})
    coded.loc[:4, "p"] = 9
    pyreadstat.write_sav(coded, "data", variable_value_labels=labels, missing_ranges={"p": [9]})
    one = "--components", 1
    found = run("fit", "data", "--family", "ordinal", *one, "--save", "m.json")
    assert found["categories"]["p"] == list(LABELS.values())
    shares = SURVEY.p[5:].value_counts(normalize=True).sort_index()
    assert_allclose(found["parameters"]["probability"][0][0], shares, atol=1e-6)
    assert run("predict", "m.json", "data")["counts"] == [60]
    for code in 3, "daily":
        found = run("fit", "data", "--missing", code, *one)
        assert set(found["categories"]["q"]) == {"never", "at times"}
    found = run("fit", "data", "--columns", "p", "--family", "poisson", *one)
    assert found["parameters"]["rate"] == [[pytest.approx(SURVEY.p[5:].mean())]]


def test_a_scale_that_labels_only_its_ends_keeps_its_numbers():
    pyreadstat.write_dta(SURVEY, "data", variable_value_labels={"p": {1: "low", 3: "high"}})
    assert_array_equal(read().frame, SURVEY)


def test_arff_with_missing_cells():
    lines = "% note", "@RELATION r", "@attribute x real", "@attribute k {1,2}", "@data"
    text = "\r\n".join([*lines, "1.5,?", "?,2", ""])
    frame = read(text).frame
    assert_array_equal(frame.x, [1.5, np.nan])
    assert frame.k.astype(object).fillna("gap").tolist() == ["gap", "2"]


def test_money_and_percentages():
    sheet = read(path=FILES / "currency.csv")
    written = pd.read_csv(FILES / "currency.csv")[["spend", "discount"]]
    expected = written.replace("[$,%]", "", regex=True).astype(float)
    assert_array_equal(sheet.take(["spend,discount"]), expected)
    assert read('x\n"-$1,200.50"\n($3.25)\n$4\n').take().x.tolist() == [-1200.5, -3.25, 4]
    assert read("x;y\n1.200,50 €;2,5 %\n3,25 €;7 %\n").take().x.tolist() == [1200.5, 3.25]
    for text, message in [
        ("x\n$1.50\n€2.50\n$3.50\n", "is not a number"),
        ("x\n0.5\n25%\n0.75\n", "'25%' is not a number"),
        ('k,x\na,"$1,200"\nb,"$3,400"\n', "pass --decimal"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text).take()


def test_thousands_that_a_workbook_holds_as_text():
    pd.DataFrame({"x": [1.5, 2.5], "mass": ["3,750", "950"]}).to_excel("t.xlsx", index=False)
    with pytest.raises(ValueError, match=r"column mass: .* pass --decimal"):
        read(path="t.xlsx").take()
    assert read(path="t.xlsx", decimal=".").take().mass.tolist() == [3750, 950]


def test_a_second_row_of_names():
    frame = read(path=FILES / "two_header_rows.csv").frame
    assert (len(frame), list(frame)[:3]) == (200, ["RespondentID", "Bus", "Train"])
    frame = read("Q1,Q2,Q3\nWho?,Why?,How?\n" + "yes,no,no\nno,yes,no\n" * 10).frame
    assert (len(frame), list(frame)) == (20, ["Q1", "Q2", "Q3"])
