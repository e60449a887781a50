"""What a file holds: text, a worksheet, or a table whose columns have types.

A format is known by the signature in its first bytes, and is read by one call to its library.
"""

import bz2
import csv
import gzip
import lzma
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from python_calamine import SheetVisibleEnum, load_workbook

MOST_BYTES = 2**29  # that an archive may expand to: five million rows of five full-length floats
_MOST_LAYERS = 4  # of archives within archives: a workbook in a .tar.gz has three
_CELL_BYTES = 32  # that a workbook's cell takes in memory, even if it is empty
_BATCH_ROWS = 1024  # Arrow spells out this many rows at a time, so that it can be stopped.


class Worksheet(NamedTuple):
    """Titles and totals are found in its tab-separated ``text``, as in any other text."""

    text: str
    numbers: NDArray[np.float64]  # The cells that are typed as numbers, and NaN for the others.


class Typed(NamedTuple):
    frame: pd.DataFrame
    labels: Mapping[str, Mapping[Any, str]] = {}  # By the column, the meaning of each code.


Content = bytes | Worksheet | Typed


def _limit(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it expands past the limit of {MOST_BYTES >> 20} MiB: use plain text")


def _extracted(file: Any) -> bytes:
    content: bytes = file.read(MOST_BYTES + 1)
    _limit(len(content))
    return content


def _compressed(opener: Callable[[BytesIO], Any]) -> Callable[[BytesIO], bytes]:
    return lambda file: _extracted(opener(file))


def _only(names: list[str]) -> str:
    names = [name for name in names if not name.rpartition("/")[2].startswith(".")]  # as macOS adds
    if len(names) != 1:
        raise ValueError(f"the archive holds {len(names)} files: extract the table")
    return names[0]


def _zip(file: BytesIO) -> Content:
    archive = zipfile.ZipFile(file)
    _limit(sum(member.file_size for member in archive.infolist()))
    if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
        return _largest_sheet(file)
    return _extracted(archive.open(_only([name for name in archive.namelist() if name[-1] != "/"])))


def _tar(file: BytesIO) -> bytes:
    tar = tarfile.TarFile(fileobj=file)
    return _extracted(tar.extractfile(_only([member.name for member in tar if member.isfile()])))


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


def _scanned(source: Any, schema: Any) -> Typed:
    """All the rows of one of Arrow's files or folders."""
    _limit(8 * source.count_rows() * len(schema))
    batches, size = [], 0
    for batch in source.to_batches(batch_size=_BATCH_ROWS, batch_readahead=1):
        batches.append(batch)
        _limit(size := size + batch.nbytes)
    return Typed(pyarrow.Table.from_batches(batches, schema).to_pandas())


def _arrow(file_format: str) -> Callable[[BytesIO], Typed]:
    def read(file: BytesIO) -> Typed:
        from pyarrow import dataset

        whole = getattr(dataset, file_format)().make_fragment(pyarrow.py_buffer(file.getvalue()))
        return _scanned(whole, whole.physical_schema)

    return read


def parquet_folder(path: Path) -> Typed:
    """A name such as ``year=2024`` among its subfolders becomes a column."""
    from pyarrow import dataset

    parts = dataset.dataset(path, format="parquet", partitioning="hive")
    return _scanned(parts, parts.schema)


def _statistical(reader: str) -> Callable[[BytesIO], Typed]:
    """ReadStat makes the codes that a file declares as missing into missing cells."""

    def read(file: BytesIO) -> Typed:
        import pyreadstat

        about = getattr(pyreadstat, reader)(file, metadataonly=True)[1]
        _limit(8 * (about.number_rows or 0) * about.number_columns)
        file.seek(0)
        frame, about = getattr(pyreadstat, reader)(file, output_format="pandas")
        return Typed(frame, about.variable_value_labels)

    return read


def _arff(file: BytesIO) -> Typed:
    from scipy.io.arff import loadarff

    rows, about = loadarff(StringIO(file.getvalue().decode(), newline=None))
    frame = pd.DataFrame(rows)
    for name in (name for name in about.names() if about[name][0] == "nominal"):
        answers = frame[name].str.decode("ascii")
        frame[name] = answers.mask(answers == "?").astype(pd.CategoricalDtype(about[name][1]))
    return Typed(frame)


def _array(file: BytesIO) -> Typed:
    X = np.load(file, allow_pickle=False)
    if X.ndim not in (1, 2) or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(f"a table of real numbers is needed, not {X.shape} of {X.dtype}")
    return Typed(pd.DataFrame(X.astype(float)).rename(columns=lambda position: position + 1))


_READERS: dict[bytes, Callable[[BytesIO], Content]] = {
    rb"\x1f\x8b\x08": _compressed(gzip.open),
    rb"BZh": _compressed(bz2.open),
    rb"\xfd7z": _compressed(lzma.open),
    # Zstandard begins with a frame, or with one of sixteen kinds of frame that a reader skips.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _compressed(
        partial(pyarrow.input_stream, compression="zstd")
    ),
    rb"PK\x03\x04": _zip,
    rb"(?s:.){257}ustar(\0|  \0)": _tar,
    rb"\xd0\xcf\x11\xe0": _largest_sheet,  # .xls
    rb"PAR1[\x00\x15]": _arrow("ParquetFileFormat"),
    rb"ARROW1\0": _arrow("IpcFileFormat"),  # Feather
    rb"\$FL[23]": _statistical("read_sav"),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": _statistical("read_dta"),
    rb"\0{12}\xc2\xea\x81\x60": _statistical("read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": _statistical("read_xport"),
    rb"(?i)(?:\s|%.*\n)*+@relation\s": _arff,
    rb"\x93NUMPY": _array,
}


def unpack(content: bytes, depth: int = 0) -> Content:
    """What the file holds, within any archives. Bytes with no signature are text."""
    for signature, read in _READERS.items():
        if re.match(signature, content):
            found = read(BytesIO(content))
            if not isinstance(found, bytes):
                return found
            if depth == _MOST_LAYERS:
                raise ValueError(f"it is packed more than {depth} times over: extract the table")
            return unpack(found, depth + 1)
    return content
