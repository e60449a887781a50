"""What a file holds, whatever its name says: text, or a frame whose cells have types."""

import bz2
import csv
import gzip
import lzma
import tarfile
import warnings
import zipfile
from io import BytesIO, StringIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from python_calamine import SheetVisibleEnum, load_workbook

MOST_BYTES = 2**29  # that an archive may expand to: five million rows of five full-length floats
_MOST_LAYERS = 4  # of archives within archives: a workbook in a .tar.gz has three
_CELL_BYTES = 32  # that a workbook's cell takes in memory, even if it is empty
_STREAMS: dict[bytes, Any] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7z": lzma.open,
}
# Zstandard begins with a frame, or with one of sixteen kinds of frame that a reader skips.
_ZSTANDARD = b"\x28\xb5\x2f\xfd", *(bytes([0x50 + i]) + b"\x2a\x4d\x18" for i in range(16))
_DICTIONARY_ENCODINGS = {"PLAIN", "RLE", "BIT_PACKED", "PLAIN_DICTIONARY", "RLE_DICTIONARY"}


class Worksheet(NamedTuple):
    """Titles and totals are found in its tab-separated ``text``, as in any other text."""

    text: str
    numbers: NDArray[np.float64]  # The cells that are typed as numbers, and NaN for the others.


def unpack(content: bytes, depth: int = 0) -> bytes | Worksheet | pd.DataFrame:
    file = BytesIO(content)
    if opener := _STREAMS.get(content[:3]):
        inner = opener(file)
    elif content.startswith(_ZSTANDARD):
        inner = pyarrow.input_stream(file, "zstd")
    elif content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        _limit(sum(member.file_size for member in archive.infolist()))
        if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
            return _largest_sheet(file)
        inner = archive.open(_only([name for name in archive.namelist() if name[-1] != "/"]))
    elif content.startswith(b"ustar", 257) and b"\0" in content:
        tar = tarfile.TarFile(fileobj=file)
        inner = tar.extractfile(_only([member.name for member in tar if member.isfile()]))
    elif content.startswith(b"\xd0\xcf\x11\xe0"):  # .xls
        return _largest_sheet(file)
    elif content.startswith(b"PAR1") and b"\0" in content:
        return _parquet(file)
    else:
        return _array(file) if content.startswith(np.lib.format.MAGIC_PREFIX) else content
    if depth == _MOST_LAYERS:
        raise ValueError(f"it is packed more than {depth} times over: extract the table")
    _limit(len(content := inner.read(MOST_BYTES + 1)))
    return unpack(content, depth + 1)


def _limit(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it expands past the limit of {MOST_BYTES >> 20} MiB: use plain text")


def _only(names: list[str]) -> str:
    names = [name for name in names if not name.rpartition("/")[2].startswith(".")]  # as macOS adds
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files: extract the table")
    return names[0]


def _largest_sheet(file: BytesIO) -> Worksheet:
    file.seek(0)
    book = load_workbook(file)
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in shown}
    sizes = {name: (s.end[0] + 1) * (s.end[1] + 1) if s.end else 0 for name, s in sheets.items()}
    _limit(_CELL_BYTES * sizes[name := max(sizes, key=sizes.__getitem__)])
    if others := [other for other in sizes if other != name and sizes[other]]:
        warnings.warn(f"the largest sheet, {name}, is read: not {', '.join(others)}", stacklevel=1)
    rows = sheets[name].to_python(skip_empty_area=False)
    csv.writer(text := StringIO(), "excel-tab").writerows(map(_written, row) for row in rows)
    numbers = [[cell if type(cell) in (int, float) else np.nan for cell in row] for row in rows]
    return Worksheet(text.getvalue(), np.array(numbers, float))


def _written(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())


def _parquet(file: BytesIO) -> pd.DataFrame:
    from pyarrow import compute, parquet

    about = parquet.read_metadata(file)
    _limit(8 * about.num_rows * about.num_columns)
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    _limit(sum(group.total_byte_size for group in groups))
    # A text that repeats is stored once, so its size is counted before it is spelt out.
    # Arrow can read only some encodings in that way, and no column within a list or a structure.
    unspelt = [
        j
        for j in range(about.num_columns)
        if about.schema.column(j).path == about.schema.column(j).name
        and all(set(group.column(j).encodings) <= _DICTIONARY_ENCODINGS for group in groups)
    ]
    table = parquet.ParquetFile(file, read_dictionary=unspelt).read()
    _limit(table.nbytes)
    texts = (c for column in table for c in column.chunks if pyarrow.types.is_dictionary(c.type))
    lengths = (compute.binary_length(c.dictionary).take(c.indices) for c in texts)
    _limit(sum(own.sum().as_py() or 0 for own in lengths))
    frame: pd.DataFrame = table.cast(parquet.ParquetFile(file).schema_arrow).to_pandas()
    for name in frame.columns[[dtype.kind in "OSU" for dtype in frame.dtypes]]:  # Lists too.
        text = frame[name].astype(object).map(str, na_action="ignore")
        frame[name] = text.astype("string[pyarrow]")
    return frame


def _array(file: BytesIO) -> pd.DataFrame:
    X = np.load(file, allow_pickle=False)
    if X.ndim not in (1, 2) or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(f"a table of real numbers is needed, not {X.shape} of {X.dtype}")
    return pd.DataFrame(X.astype(float)).rename(columns=lambda position: position + 1)
