"""Files as frames: formats, identifiers, comments, summaries and long tables."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

import rbbm
from rbbm.cli.tables import formats
from rbbm.cli.tables.long import crossed
from rbbm.cli.tables.sheet import read_sheet
from rbbm.cli.tables.table import TextFormat, read_table

FILES = Path(__file__).with_name("files")
CLEAN = pd.read_csv(FILES / "id_column.csv")[["width", "height"]]
TEXT = CLEAN.to_csv(index=False).encode()
ROWS = "a,1.5,20\nb,2.5,31\nc,3.5,40\nd,2.5,22\ne,3.25,35\nf,1.25,38\n"
QUICK = "--max-components", 2, "--criteria", "sbic", "--json"


@pytest.fixture
def read(tmp_path):
    def run(content, **form):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / "data", TextFormat(**form))

    return run


def saved(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(*contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._data.csv", "")
        for i, content in enumerate(contents):
            archive.writestr(f"data{i}.csv", content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("data.csv")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


PACKED = {
    "gzip": gzip.compress(TEXT),
    "bzip2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zstd": pyarrow.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped(TEXT),
    "excel": saved(CLEAN.to_excel, index=False),
    "excel with an index, off the corner": saved(CLEAN.to_excel, startrow=2, startcol=1),
    "tar": tarred(TEXT),
    "excel in a zip": zipped(saved(CLEAN.to_excel, index=False)),
    "parquet with numbered rows": saved(CLEAN.set_axis(CLEAN.index**2).rename_axis("k").to_parquet),
    "two levels of row names": gzip.compress(
        CLEAN.set_index([CLEAN.index // 3, CLEAN.index % 3]).to_csv().encode()
    ),
    "feather": saved(CLEAN.to_feather),
    "parquet": saved(CLEAN.to_parquet),
    "parquet with an index": saved(CLEAN.rename_axis("k").rename(index="p{}".format).to_parquet),
}


@pytest.mark.parametrize(
    ("name", "n", "said"),
    [
        ("id_column.csv", 60, "left out as identifiers: id"),
        ("commented_row.csv", 20, "1 comment skipped"),
        ("comments_between.txt", 60, "1 comment skipped"),
        ("r_rownames_unquoted.csv", 60, "left out as identifiers: the unnamed first column"),
        ("units_row.csv", 12, "below 1 title line"),
        ("table.csv.gz", 60, "60 rows"),
    ],
)
def test_the_same_table_saved_in_other_ways(name, n, said):
    table = read_table(FILES / name, [], TextFormat())
    assert (table.names, len(table.values)) == (["width", "height"], n)
    assert_array_equal(table.values[:3], CLEAN[:3])
    assert table.values.max() < 999
    assert said in table.summary()


@pytest.mark.parametrize("name", PACKED)
def test_formats_are_known_by_their_content(read, name):
    frame = read(PACKED[name]).take()
    assert list(frame) == list(CLEAN)
    assert_array_equal(frame, CLEAN)


@pytest.mark.parametrize("name", PACKED)
def test_a_file_cut_short_is_refused(read, name):
    with pytest.raises(ValueError, match=r"damaged|corrupted"):
        read(PACKED[name][:-30])


@pytest.mark.parametrize("name", PACKED)
def test_expansion_is_limited(read, name, monkeypatch):
    monkeypatch.setattr(formats, "MOST_BYTES", 500)
    with pytest.raises(ValueError, match="expands past the limit"):
        read(PACKED[name])


def test_what_is_stored_once_counts_in_full(read, monkeypatch):
    monkeypatch.setattr(formats, "MOST_BYTES", 100_000)
    repeats = pyarrow.table({"note": ["x" * 1000] * 200, "x": range(200)})
    far = pd.DataFrame([1.5, 2.5])
    for content in (
        saved(lambda file: pyarrow.parquet.write_table(repeats, file)),
        saved(far.to_excel, startrow=100, startcol=100),
    ):
        with pytest.raises(ValueError, match="expands past the limit"):
            read(content)


def test_parquet_may_hold_any_type(read):
    others = {
        "list": [[1, 2], [3]] * 30,
        "bytes": b"\xff",
        "kind": pd.Categorical(["a", None] * 30),
    }
    sheet = read(saved(CLEAN.assign(**others).to_parquet))
    assert_array_equal(sheet.frame.select_dtypes(float), CLEAN)
    assert sheet.frame["kind"].astype(object).fillna("gap").tolist()[:2] == ["a", "gap"]


def test_workbooks(read):
    assert read_sheet(FILES / "table.xlsx", TextFormat()).frame["1"].tolist()[:3] == [1, 1.2, 0.9]
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        pd.DataFrame().to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3)
        CLEAN[:3].to_excel(book, sheet_name="Old")
        pd.concat([CLEAN, CLEAN]).to_excel(book, sheet_name="Lookup")
        book.sheets["Lookup"].sheet_state = "hidden"
    with pytest.warns(UserWarning, match="sheet, Data, is read: not Old$"):
        assert read(file.getvalue()).frame.index.tolist() == list(range(5, 65))


def test_a_frame_has_floats_text_and_line_numbers(read):
    text = 'Survey\n\nid,age,pain,ok\n7,30,None,TRUE\n# left\n9,,"a\n# b",\n\n8,NA,NA,FALSE\n'
    sheet = read(text)
    assert (sheet.frame.index.tolist(), sheet.identifiers) == ([4, 6, 9], ["id"])
    assert_array_equal(sheet.take()["age"], [30, np.nan, np.nan])
    assert sheet.take()["pain"].fillna("gap").tolist() == ["None", "a\n# b", "gap"]
    assert sheet.take()["ok"].fillna("gap").tolist() == ["TRUE", "gap", "FALSE"]
    assert (list(sheet.take()), sheet.take(["ID"])["id"].tolist()) == (
        ["age", "pain", "ok"],
        [7, 9, 8],
    )


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("title", ["", "A poll\n"])
@pytest.mark.parametrize("answer", ["Mostly true", "1 to 5 years", "yes, often"])
def test_a_table_of_text(read, separator, title, answer):
    frame = pd.DataFrame({"q1": ["no", answer, "no", answer], "q2": ["yes", "no", "", answer]})
    found = read(title + frame.assign(q3="no").to_csv(sep=separator, index=False)).take(["q1,q2"])
    assert found.fillna("").to_numpy().tolist() == frame.to_numpy().tolist()


@pytest.mark.parametrize("n", [3, 3000])
@pytest.mark.parametrize("cell", ["oops", "inf", "TRUE", "1e999", "1_0", "4\0005"])
def test_a_stray_cell_leaves_its_column_numeric(read, n, cell):
    sheet = read("x,y\n" + "1.5,2\n" * n + f"{cell},3\n4,5\n")
    assert (sheet.frame["x"].dtype, len(sheet.take(["y"]))) == (float, n + 2)
    with pytest.raises(ValueError, match=f"line {n + 2}, column x: '?{cell.split(chr(0))[0]}"):
        sheet.take()


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), (" ", ".")])
def test_every_digit_is_kept(read, separator, decimal):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 2)) * 10.0 ** generator.integers(-20, 20, (3000, 2))
    text = pd.DataFrame(X, columns=["x", "y"]).to_csv(sep=separator, decimal=decimal, index=False)
    assert_array_equal(read(text).frame, X)


@pytest.mark.parametrize(
    ("name", "column", "is_identifier"),
    [
        ("k", range(1, 7), True),
        ("k", range(6), True),
        ("PatientID", [17, 4, 4, 230, 9, 12], True),
        ("subject", [17, 4, 5, 230, 9, 12], True),
        ("k", list("abcdef"), True),
        ("k", list("abcabc"), False),
        ("year", range(2001, 2007), False),
        ("LIPID", [17, 4, 5, 230, 9, 12], False),
        ("id", [1.5, 4, 5, 2.5, 9, 12], False),
    ],
)
def test_identifiers(read, name, column, is_identifier):
    sheet = read(CLEAN[:6].assign(**{name: column}).to_csv(index=False))
    assert sheet.identifiers == [name] * is_identifier


def test_numbers_with_one_unit_are_numbers(read):
    text = CLEAN.assign(width=CLEAN.width.map("{} mm".format)).to_csv(index=False)
    assert_array_equal(read(text).frame, CLEAN)
    assert read(text).units == {"width": "mm"}
    with pytest.warns(UserWarning, match="width is read as text, since .* different units"):
        read(text.replace("mm", "cm", 1))


def test_the_values_of_a_histogram_are_no_row_counter(read):
    assert read("deaths,days\n0,162\n1,267\n2,271\n3,185\n4,111\n5,61\n").identifiers == []


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x,y\n1.5,2\n#9.5,9\n2.5,3\n# end\n", [1.5, 2.5]),
        ("x,y\n#9.5,9\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ('x y\n1.5 2\n  # a 5" disk, "left open\n2.5 3\n', [1.5, 2.5]),
        ("k,x\nctrl,1.5\n#2,2.5\n#ff0000,3.5\n#old,9\n", [1.5, 2.5, 3.5]),
        ("tag,x\n#a,1.5\n#b,2.5\n#c,3.5\n", [1.5, 2.5, 3.5]),
        ("x,y\n(kg),[m/s]\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ("x,y\nfurlongs,furlongs\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ("x,y\nValiant,1.5,2\nFiat 128,2.5,3\n", [1.5, 2.5]),
        ("k,x\na,1.5\nb,2.5\n\nSource: a census\nof 2020\n", [1.5, 2.5]),
        ("Exported,today\n\n# x,y\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ("x y\n# first batch\n1.5 2\n2.5 3\n", [1.5, 2.5]),
        ("Survey of 2024\n# x y z\n1.5 2 3\n2.5 3 4\n", [1.5, 2.5]),
        ("Title;\n#k;x\na;1,5\nb;2,5\n", [1.5, 2.5]),
        ("x\ncm\n1.5\n2.5\n", [1.5, 2.5]),
        ("x;y\n1;1,5;2\n2;2,5;3\n", [1.5, 2.5]),
        ("x,y\nseconds,pounds\n1.5,2\n2.5,3\n", [1.5, 2.5]),
        ("y x\n2 1.5 # the first\n3 2.5  #checked\n", [1.5, 2.5]),
        ("x,lot\n1.5,7 # 2\n2.5,8 # 1\n", [1.5, 2.5]),
        ('x,y\nAge?,"Well, then?"\n"{""ImportId"":""QID1""}",{}\n1.5,no\n2.5,yes\n', [1.5, 2.5]),
        (pd.DataFrame({"x": np.arange(5) + 0.5, "y": 2}).to_string(), [0.5, 1.5, 2.5, 3.5, 4.5]),
    ],
)
def test_comments_units_and_row_names(read, text, x):
    assert read(text).take(["x"])["x"].tolist() == x


def test_a_number_in_a_title_does_not_make_spaces_the_separator(read):
    frame = read("Survey of 2024\nx\ty\tz\n1.5\t2\t3\n\t4\t5\n2.5\t6\t7\n").frame
    assert_array_equal(frame, [[1.5, 2, 3], [np.nan, 4, 5], [2.5, 6, 7]])


def test_a_row_may_be_very_long(read):
    row = ",".join(["0." + "1" * 1400] * 100)
    assert read(f"{row}\n" * 3).frame.shape == (3, 100)


def test_what_comes_late_in_a_file_counts_too(read):
    assert len(read("x,y\n" + "1,2\n" * 900 + "3,4,,\n").frame) == 901
    assert read("x;y\n" + "1;2\n" * 900 + "1,500;2\n2,5;3\n").frame["x"].iloc[-2] == 1.5
    with pytest.raises(ValueError, match=r"line 902, column x: the mark in 2\.500"):
        read("x\ty\n" + "850\t2\n" * 900 + "2.500\t2\n").take()
    with pytest.raises(ValueError, match="line 400002, column x: 'TRUE'"):
        read("x,y\n" + "1,2\n" * 400_000 + "TRUE,2\n").take()


def test_row_names_that_could_be_data_need_a_word(read):
    text = "x,y\n2,1.5,20\n5,2.5,31\n9,3.5,40\n"
    with pytest.raises(ValueError, match="--header if the first column holds row names"):
        read(text)
    assert read(text, header=True).take()["y"].tolist() == [20, 31, 40]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"k,x,y\n{ROWS}All,2.4,31\n", "line 8 is labelled 'all'"),
        (f"k,x,y\n{ROWS}Summe,14.5,186\n", "line 8 is labelled 'summe'"),
        (f"k,x,y\n{ROWS}Yhteensä,14.5,186\n", "line 8 has the sums"),
        (f"k,x,y\n{ROWS},,\n,,186\n", "line 9 has the sums"),
        ("x,y\n" + "1,2\n" * 900 + "1,2,3\n", "line 902 has 3 cells"),
        ("x,y\n" + "1,a\n" * 900 + '1,"a\n', "line 902: a quote opens"),
        ("x,y\n1,2\n3,4\0\0\0", "zero bytes"),
        (zipped(TEXT, TEXT), "holds 2 files"),
        (zipped(zipped(zipped(zipped(zipped(TEXT))))), "packed more than 4 times"),
        (CLEAN.to_json(orient="records", lines=True), "is JSON"),
        (CLEAN.to_html(), "HTML"),
        (saved(CLEAN.to_pickle), "save it as CSV"),
    ],
    ids=range(12),
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"k,x,y\nTotal,14.5,186\n{ROWS}", "line 2 is labelled 'total'"),
        (f"k,x,y\n{ROWS}Subtotal,14.5,186\n{ROWS}", "line 8 is labelled 'subtotal'"),
        ("x,k\n1.5,a\n2.5,b\n2,All\n", "line 4 is labelled 'all'"),
        (f"k,x,y\n{ROWS}Keskiarvo,2.42,31\n", "line 8 has the means"),
        (f"k,x,y\n{ROWS}g,2.", "line 8 has 2 cells, not 3"),
        ("x y z\n1.5 2 3\n2.5 4\n3.5 4 5\n", "line 3 has 2 cells, not 3"),
    ],
    ids=range(6),
)
def test_what_may_be_no_data_draws_a_warning(tmp_path, text, message):
    (tmp_path / "data").write_text(text)
    with pytest.warns(UserWarning, match=message):
        read_table(tmp_path / "data", [], TextFormat(), drop_incomplete=True)


def test_a_long_table_is_widened(read):
    text = "gene,visit,n,kind\nz,2,5,a\nz,1,6,b\ny,1,7,c\n"
    rows, subjects = crossed(read(text), "gene", "visit")
    assert (rows.index.tolist(), list(rows), subjects.tolist()) == ([2, 4], ["2", "1"], [0, 0, 1])
    assert_array_equal(rows, [[0, 1], [-1, 2]])
    with pytest.raises(ValueError, match="line 5 repeats gene z and visit 1, of line 3"):
        crossed(read(text + "z,1,8,d\n"), "gene", "visit")
    with pytest.raises(ValueError, match="line 5, column visit: no value"):
        crossed(read(text + "z,,8,d\n"), "gene", "visit")


def test_select_does_not_pool_a_long_table(command):
    words = "select", FILES / "long_format.tsv", "--successes", "alt_counts", "--failures", 3
    assert "--subject mutation_id --sample sample_id" in command(*words)[0]
    assert json.loads(command(*words, "--pool", *QUICK)[1])["n_samples"] == 60
    with pytest.warns(UserWarning, match="a row for each mutation_id and sample_id"):
        read_table(FILES / "long_format.tsv", [], TextFormat())


@pytest.mark.parametrize("totals", ["--failures ref_counts", "--trials depth", "--trials 150"])
def test_select_reads_a_long_table_with_an_absent_pair(command, tmp_path, totals):
    long = pd.read_csv(FILES / "long_format.tsv", sep="\t").drop(5)
    long = long.assign(depth=long.ref_counts + long.alt_counts)
    long.to_csv(tmp_path / "long.csv", index=False)
    words = f"--successes alt_counts {totals} --subject mutation_id --sample sample_id".split()
    out = command("select", tmp_path / "long.csv", *words, *QUICK, "--labels", tmp_path / "labels")
    result = json.loads(out[1])
    assert (result["n_samples"], result["roles"]["samples"]) == (30, ["a", "b"])
    wide = long.pivot(index="mutation_id", columns="sample_id").fillna(0)
    model = rbbm.BinomialMixture(2).fit(wide["alt_counts"].to_numpy(), wide["depth"].to_numpy())
    assert result["candidates"][1]["log_likelihood"] == pytest.approx(model.log_likelihood_)
    labels = pd.read_csv(tmp_path / "labels")["component"].groupby(long.mutation_id.to_numpy())
    assert (labels.nunique() == 1).all()
    assert labels.first().nunique() == 2
