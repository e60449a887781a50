import io
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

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
        "Survey of 2024\nExported,2025\n\n# checked twice\nx,y\n1.5,20\n-2.25,31\n3,40\n",
        "# x y\n1.5 20\n-2.25 31\n3 40\n",
        'x,name,y\n1.5,"Ito, K.",20\n-2.25,b c,31\n3,,40\n',
        ",x,y\n0,1.5,20\n1,-2.25,31\n2,3,40\n",
        '"x" "y"\n"1" 1.5 20\n"2" -2.25 31\n"3" 3 40\n',
        '"x","y"\n"2",1.5,20\n"5",-2.25,31\n"9",3,40\n',
        '"x" "y"\n"Fiat 128" 1.5 20\n"Valiant" -2.25 31\n"Merc 230" 3 40\n',
        "Date of visit,x,y\n1 Jan 2020,1.5,20\n2 Jan 2020,-2.25,31\n3 Jan 2021,3,40\n",
        "plot\tx\ty\nPlot 101 A\t1.5\t20\nPlot 102 B\t-2.25\t31\nPlot 103 A\t3\t40\n",
        "site x y\nA 1,5 20\nB -2,25 31\nC 3,0 40\n",
        "date;x;y\n01.02.2020;1,5;20\n02.02.2020;-2,25;31\n3.2.20;3;40\n",
        "id,x,y\n#1,1.5,20\n#2,-2.25,31\n#3,3,40\n",
        'x,y,note\n1.5,20,"two\nlines"\n-2.25,31,5" disk\n3,40,\n',
        "# note 1\n" * 600 + "x,y\n1.5,20\n-2.25,31\n3,40\n",
        "Survey of 2024\n" * 6 + "x,y\n1.5,20\n-2.25,31\n3,40\n",
        "Survey,,\n,,\nx,y,\n1.5,20,\n-2.25,31,\n3,40,\n",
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
        (
            "Title,,\nsite,2019,2020\nA,5,6\nB,7,8\n",
            {"header": True},
            ["2019", "2020"],
            [[5, 6], [7, 8]],
        ),
        ("\ufeff1.5\n2\n".encode("utf-16-le"), {"encoding": "utf-16-le"}, ["1"], [[1.5], [2]]),
        ("Plot 101,5\nPlot 102,7\n", {"separator": ","}, ["2"], [[5], [7]]),
        ("Study A,Site B\nx1,x2\n5,6\n7,8\n", {}, ["x1", "x2"], [[5, 6], [7, 8]]),
        ("1,10\n2,10\n8,10\n", {}, ["1", "2"], [[1, 10], [2, 10], [8, 10]]),
        ("x,kind\n1,poor\n2,average\n", {}, ["x"], [[1], [2]]),
        ("x¦y\n5¦6\n7¦8\n", {"separator": "¦"}, ["x", "y"], [[5, 6], [7, 8]]),
        ("Survey\nm\n5\n7\n", {}, ["m"], [[5], [7]]),
        ("day,x,y\n01.02.2020,5,6\n02.02.2020,7,8\n", {}, ["x", "y"], [[5, 6], [7, 8]]),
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
        ("9,8\nNA\n-0,7\n", "line 3: -0,7 could be one number or two"),
        ("x,y\na,b\n", "no column holds numbers"),
        ("x,y\n1,2\n3,oops\n4,5\n", "line 3, column y: 'oops' is not a number"),
        ("x,y\n1,oops\n3,4\n4,5\n", "line 2, column y: 'oops' is not a number"),
        ("x,y\n1,2\n3,\n4,5\n", "line 3, column y: no value: pass --drop-incomplete"),
        ("id,x,y\nA,,\nB,3,4\nC,4,5\n", "line 2, column x: no value"),
        ("x,y\nNA,NA\n3,4\n4,5\n", "line 2, column x: no value"),
        ("x,y\n1,2\n3,inf\n4,5\n", "line 3, column y"),
        ("x,y\n1,2\n3,1e999\n", "line 3, column y: 1e999 is too large"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ("x\n#DIV/0!\n1\n2\n", "line 2, column x: '#DIV/0!' is not"),
        ("x\nabout 5\n1\n2\n", "line 2 could be the header or data"),
        ('x\n1\n""\n2\n', "line 3, column x: no value"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4 is labelled 'total'"),
        (",id,x\n0,a,1\n1,b,2\n2,Total,3\n", "line 4 is labelled 'total'"),
        ("id,x\na,1\nb,2\nMean:,1.5\nSD,0.7\n", "line 4 is labelled 'mean:'"),
        ('x,note\n1,ok\n2,"big\n3,ok\n4,ok\n', "line 3: a quote opens"),
        ('x\ty\tnote\n1\t2\tok\n3\t4\t"\n5\t6\t"\n7\t8\tok\n', "line 3: a quote opens"),
        ("site,2019,2020\nA,1.5,2.5\nB,3.5,4.5\n", "line 1 could be the header or data"),
        ("site,2019,2020\nA,15,25\nB,35,45\n", "line 1 could be the header or data"),
        (",2019,2020\n0,1.5,2.5\n1,3.5,4.5\n", "line 1 could be the header or data"),
        ("1.5*\n2.5\n3.5\n", "line 1 could be the header or data"),
        ("0\n79\n54\n", "line 1 could be the header or data"),
        ("id,x\na,ND\nb,ND\nc,1.5\nd,3.5\ne,4.5\n", "line 3 could be the header or data"),
        ("Plot 101,5\nPlot 102,7\n", "pass --separator"),
        ("a\tb\n1.234\t987\n2.500\t1.020\n850\t3.400\n", "decimals or thousands"),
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


def test_decimal_commas_are_no_row_names(read):
    with pytest.raises(ValueError, match="pass --decimal"):
        read("x\n3,5\n7,25\n", header=True)


def test_labels_line_up_with_a_column_that_has_gaps(read, tmp_path):
    table = read("x\n\n1.5\nNA\n\n# a remark\n2.5\n\n", drop=True)
    table.write_labels(tmp_path / "labels.csv", "cluster", np.arange(2))
    assert (tmp_path / "labels.csv").read_text().split() == ["cluster", "NA", "0", "NA", "NA", "1"]


def test_a_bad_first_row_is_no_title(read):
    with pytest.raises(ValueError, match=r"line 1, column 1: '1\.5x' is not a number"):
        read("1.5x\n2.5\n3.5\n", header=False)


def test_what_may_be_one_column_of_decimals_draws_a_warning(read):
    with pytest.warns(UserWarning, match="3,6 is read as two numbers"):
        assert read("3,6\n1,8\n3,3\n").values.shape == (3, 2)


def test_rows_of_empty_cells_are_reported(read, tmp_path):
    table = read("x,y\n1,2\n,\n\n3,4\n,\n")
    assert table.summary() == "2 rows (2 empty rows skipped); columns used: x, y"
    table.write_labels(tmp_path / "labels.csv", "cluster", np.arange(2))
    assert (tmp_path / "labels.csv").read_text().split() == ["cluster", "0", "NA", "1", "NA"]


def test_titles_are_reported(read):
    assert read("Survey\nx\n3\n4\n").summary() == "2 rows below 1 title line; columns used: x"


def test_arrays_and_standard_input(tmp_path, monkeypatch):
    np.save(tmp_path / "data.npy", VALUES)
    column = read_table(tmp_path / "data.npy", ["2"], TextFormat())
    assert column.values.tolist() == [[20], [31], [40]]
    for content in b"1.5 20\n-2.25 31\n3 40\n", (tmp_path / "data.npy").read_bytes():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert read_table(Path("-"), [], TextFormat()).values.tolist() == VALUES


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    pieces=st.lists(st.sampled_from([*'0123,,;\t \n\n\n"#.x-', "1.5", "NA", "Total", "2020"])),
    header=st.sampled_from([None, True, False]),
    decimal=st.sampled_from([None, ".", ","]),
)
def test_any_text_is_read_or_refused(read, pieces, header, decimal):
    with suppress(ValueError):
        table = read("".join(pieces), header=header, decimal=decimal)
        assert table.values.shape == (len(table.sheet.frame), len(table.names))
        assert np.isfinite(table.values).all()
