"""Files whose names, types or encodings break an assumption that is easy to make."""

import csv
import json
import struct
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from rbbm.cli.tables.sheet import read_sheet
from rbbm.cli.tables.table import TextFormat

FILES = Path(__file__).parent / "files"
X = np.random.default_rng(0).normal(np.repeat([0, 8], 20)).round(3)


@pytest.fixture
def fit(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status, printed, _ = command("fit", *words, "--json")
        return status or json.loads(printed)

    return run


def test_a_column_named_compute(fit):
    assert fit(FILES / "compute.csv")["counts"] == [100, 100]


def test_sodium_is_an_answer(fit):
    found = fit(FILES / "ions.csv", "--components", 1)
    assert found["categories"]["a"] == ["Ca", "K", "Na"]
    Path("names.csv").write_text("name,x\n" + "Nan,1\nNull,2\nNA,3\nnull,4\n" * 3)
    names = read_sheet(Path("names.csv"), TextFormat()).frame["name"]
    assert names.fillna("gone").tolist()[:4] == ["Nan", "Null", "gone", "gone"]


def test_stability_with_an_answer_that_resamples_lack(fit):
    assert min(fit(FILES / "rare_answer.csv", "--stability")["stability"]) > 0.9


def test_rows_without_a_standard_error_are_missing(fit):
    words = "--columns", "beta", "--stderr", "se", "--components", "any"
    found = fit(FILES / "stderr_missing.csv", *words)
    pd.read_csv(FILES / "stderr_missing.csv").dropna().to_csv("complete.csv", index=False)
    assert found["n_without_data"] == 2
    assert found["log_likelihood"] == fit("complete.csv", *words)["log_likelihood"]


def test_ten_estimates_keep_their_errors(fit):
    words = "--columns", "beta", "--stderr", "se", "--components", "any", "--labels", "l.csv"
    fit(FILES / "ten_estimates.csv", *words, "--level", 0.9)
    table, written = pd.read_csv(FILES / "ten_estimates.csv"), pd.read_csv("l.csv")
    assert written.sd[9] == pytest.approx(0.33, abs=0.03)
    assert_allclose(written.upper - written.lower, 2 * 1.645 * table.se, rtol=0.15)


def test_the_two_kinds_of_weight(fit):
    weights = np.tile([10, 30], 20)
    pd.DataFrame({"x": X, "w": weights, "share": weights / 7}).to_csv("t.csv", index=False)

    def error(*words):
        found = fit("t.csv", "--columns", "x", "--components", 1, "--summary", *words)
        return found if isinstance(found, str) else found["summary"]["lines"][1]["stderr"]

    residuals = X - np.average(X, weights=weights)
    assert error("--weights", "w") == pytest.approx(np.sqrt(weights @ residuals**2) / 800)
    for column in "w", "share":
        expected = np.linalg.norm(weights * residuals) / 800
        assert error("--survey-weights", column) == pytest.approx(expected)
    assert "as --weights, or a survey's design weights as --survey-weights" in error(
        "--weights", "share"
    )
    assert "not both" in error("--weights", "w", "--survey-weights", "share")


@pytest.mark.parametrize("name", ["=1+1", "@SUM(1,1)", "+x", "-x", "red\x1b[31m"])
def test_the_header_of_the_labels_is_text(fit, name):
    pd.DataFrame({name: np.arange(40) % 5, "b": np.arange(40) % 7}).to_csv("t.csv", index=False)
    fit("t.csv", "--family", "poisson", "--components", 1, "--threshold", 1, "--labels", "l.csv")
    header = next(csv.reader(Path("l.csv").read_text().splitlines()))
    assert header[2] == ("red\\x1b[31m.mean" if "red" in name else f"'{name}.mean")


def test_a_workbook_keeps_the_types_of_its_cells(fit):
    typed = pd.read_excel(path := FILES / "text_beside_numbers.xlsx", engine="openpyxl")
    for mark in None, ",", ".":
        assert_array_equal(read_sheet(path, TextFormat(decimal=mark)).frame.ph, typed.ph)
    assert fit(path)["columns"] == ["ph"]


def test_numbers_beside_text_in_one_column_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in ["A title"], [], ["x", "y"], [2.501, 1], [850, "NA"], ["1,5", 3], [1.234, 4]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    frame = read_sheet(path, TextFormat()).frame
    assert_array_equal(frame, [[2.501, 1], [850, np.nan], [1.5, 3], [1.234, 4]])


def test_the_delta_encodings_of_parquet(fit):
    assert fit(FILES / "delta.parquet")["counts"] == [20, 20]
    table = pa.table({"x": X, "n": np.arange(40) % 9, "text": ["apple", "apricot"] * 20})
    for text in "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY":
        encodings = {"x": "BYTE_STREAM_SPLIT", "n": "DELTA_BINARY_PACKED", "text": text}
        parquet.write_table(table, "t.parquet", use_dictionary=False, column_encoding=encodings)
        frame = read_sheet(Path("t.parquet"), TextFormat()).frame
        assert frame.to_dict("list") == table.to_pydict()


def test_arrow_text_and_nested_text_in_several_row_groups(tmp_path):
    frame = pd.DataFrame({"x": X, "kind": ["a", None] * 20, "tags": [["p", "q"], ["r"]] * 20})
    frame["kind"] = frame["kind"].astype(pd.ArrowDtype(pa.string()))
    frame["place"] = [{"town": "Ede"}] * 40
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=7)
    found = read_sheet(path, TextFormat()).frame
    assert_array_equal(found.x, X)
    assert found["kind"].fillna("gone").tolist()[:2] == ["a", "gone"]
    assert found.tags.nunique() == 2


@pytest.mark.parametrize("magic", [0x184D2A50, 0x184D2A5F])
def test_zstandard_that_begins_with_a_skippable_frame(tmp_path, magic):
    packed = pa.compress(pd.DataFrame({"x": X}).to_csv(index=False).encode(), "zstd", asbytes=True)
    (path := tmp_path / "t.zst").write_bytes(struct.pack("<III", magic, 4, len(packed)) + packed)
    assert_array_equal(read_sheet(path, TextFormat()).frame.x, X)
