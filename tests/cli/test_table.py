import io
import sys
from pathlib import Path

import numpy as np
import pytest

from rbbm.cli.tables.table import TextFormat, read_table

VALUES = [[1.5, 20], [-2.25, 31], [3, 40]]


@pytest.fixture
def read(tmp_path):
    def run(text, columns=(), drop=False, **form):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, columns, TextFormat(**form), drop)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,20\n-2.25,31\n3,40",
        "\ufeffx,y\r\n1.5,20\r\n\r\n-2.25,31\r\n,\r\n3,40\r\n",
        "x,y\r1.5,20\r-2.25,31\r3,40\r",
        "x\ty\n1.5\t20\n-2.25\t31\n3\t40\n",
        "  x   y\n 1.5 \t20\n-2.25  31\n 3    40 \n",
        "x;y\n1,5;20\n−2,25;31\n3;40\n",
        'x,y\n"1,5",20\n"-2,25",31\n3,40\n',
        "x|y\n1.5|20\n-2.25|31\n3|40\n",
        "x, y,\n1.5, 20,\n-2.25, 31,\n3, 4e1,\n",
        "Survey of 2024\nExported,2025\n\n# by hand\nx,y\n1.5,20\n-2.25,31\n3,40\n",
        "# x y\n1.5 20\n-2.25 31\n3 40\n",
        'x,name,y\n1.5,"Ito, K.",20\n-2.25,b c,31\n3,,40\n',
        ",x,y\n0,1.5,20\n1,-2.25,31\n2,3,40\n",
        '"x" "y"\n"1" 1.5 20\n"2" -2.25 31\n"3" 3 40\n',
    ],
)
def test_files_as_people_save_them(read, text):
    table = read(text)
    assert (table.names, table.values.tolist()) == (["x", "y"], VALUES)


@pytest.mark.parametrize(
    ("text", "form", "names", "values"),
    [
        ("1.5,20\n-2.25,31\n3,40\n", {}, ["1", "2"], VALUES),
        ("x;y\n1\u202f234,5;2\n", {}, ["x", "y"], [[1234.5, 2]]),
        ("body mass\n1.5\n2\n", {}, ["body mass"], [[1.5], [2]]),
        ("x\n1,5\n2\n", {"decimal": ","}, ["x"], [[1.5], [2]]),
        ("x\n1,500\n2,000.5\n", {"decimal": "."}, ["x"], [[1500], [2000.5]]),
        ("x,y\n1,500\n2,100\n", {"decimal": "."}, ["x", "y"], [[1, 500], [2, 100]]),
        ("x;y\n1.500;2\n", {"decimal": ","}, ["x", "y"], [[1500, 2]]),
        ("0,1\n5,6\n7,8\n", {"header": True}, ["0", "1"], [[5, 6], [7, 8]]),
        ("x,2020\n5,6\n7,8\n", {"header": True}, ["x", "2020"], [[5, 6], [7, 8]]),
        ("Title\n5,6\n7,8\n", {"header": False}, ["1", "2"], [[5, 6], [7, 8]]),
        ("größe\n1\n".encode("cp1252"), {"encoding": "cp1252"}, ["größe"], [[1]]),
    ],
)
def test_options_settle_what_is_ambiguous(read, text, form, names, values):
    table = read(text, **form)
    assert (table.names, table.values.tolist()) == (names, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("9,80\n9,07\n12,33\n", "line 2: 9,07 could be one number or two"),
        ("x,y\na,b\n", "no column holds numbers"),
        ("x,y\n1,2\n3,oops\n4,5\n", "line 3, column y: 'oops' is not a number"),
        ("x,y\n1,oops\n3,4\n4,5\n", "line 2, column y: 'oops' is not a number"),
        ("x,y\n1,2\n3,\n4,5\n", "line 3, column y: no value: pass --drop-incomplete"),
        ("x,y\nNA,NA\n3,4\n4,5\n", "line 2, column x: no value"),
        ("x,y\n1,2\n3,inf\n4,5\n", "line 3, column y"),
        ("x,y\n1,2\n3,1e999\n", "line 3, column y: 1e999 is too large"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ("x\n#DIV/0!\n1\n2\n", "line 2, column x: '#DIV/0!' is not"),
        ("x\nabout 5\n1\n2\n", "line 2 could be the header, or bad data"),
        ('x\n1\n""\n2\n', "line 3, column x: no value"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4 is labelled 'total'"),
        ("x\n1,5\n2,5\n", "--decimal"),
        ("x;y\n1,500;2\n2,250;3\n", "decimals or thousands: pass --decimal"),
        ("x;y\n1.500;2\n2.250;3\n", "decimals or thousands: pass --decimal"),
        ("1.5x,2\n3,4\n5,6\n", "--header or --no-header"),
        ("0,1\n3,4\n5,6\n", "--header or --no-header"),
        ("größe\n1\n".encode("cp1252"), "--encoding"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(text)


def test_columns_by_name_letter_case_and_position(read):
    text = "a,B,c,note\n1,2,3,x\n4,5,,y\n"
    assert read(text, ["b,1"]).values.tolist() == [[2, 1], [5, 4]]
    assert read(text, drop=True).summary() == (
        "1 row (1 incomplete left out); columns used: a, B, c; not used: note"
    )
    with pytest.raises(ValueError, match="no column 'z'; the columns are: a, B, c, note"):
        read(text, ["z"])


def test_titles_are_reported(read):
    assert read("Survey\nx\n3\n4\n").summary() == "2 rows below 1 title line; columns used: x"


def test_arrays_and_standard_input(tmp_path, monkeypatch):
    np.save(tmp_path / "data.npy", VALUES)
    assert read_table(tmp_path / "data.npy", ["2"], TextFormat()).values.tolist() == [
        [20],
        [31],
        [40],
    ]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1.5 20\n-2.25 31\n3 40\n")))
    assert read_table(Path("-"), [], TextFormat()).values.tolist() == VALUES
