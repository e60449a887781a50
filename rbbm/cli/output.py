"""What every command writes: JSON with a format version, and files that are whole or absent."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the label of each row, as CSV.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for a program.")]
Progress = Annotated[
    bool | None, typer.Option(help="Show progress on standard error. Default: in a terminal.")
]


def shows_progress(option: bool | None) -> bool:
    return sys.stderr.isatty() if option is None else option


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)


def print_json(kind: str, format_version: int, fields: Mapping[str, object]) -> None:
    """Print one JSON object. NaN and infinity are not JSON: the caller maps them to ``None``."""
    document = {"format": f"rbbm.{kind}", "format_version": format_version, **fields}
    print(json.dumps(document, allow_nan=False))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path beside ``path``, with the same suffix, that replaces it on success."""
    scratch = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist")


def check_figure_path(path: Path) -> None:
    """Refuse a figure that could not be saved, before the work for it is done."""
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot draw to {path}: end its name with .png, .pdf or .svg")
    check_folder(path)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def check_targets(file: Path, plot: Path | None, labels: Path | None) -> None:
    """Refuse what a command that reads ``file`` could not write, before its work is done."""
    if plot:
        check_figure_path(plot)
    if labels:
        check_folder(labels)
        if labels.exists() and file.exists() and labels.samefile(file):
            raise ValueError(f"--labels would overwrite the data in {file}")


def write_labels(
    path: Path, name: str, labels: NDArray[np.intp], complete: NDArray[np.bool_]
) -> None:
    """A line for each row of the data: its label if it is complete, and otherwise NA."""
    cells = np.full(len(complete), "NA", object)
    cells[complete] = labels
    with replacing(path) as scratch:
        np.savetxt(scratch, cells, fmt="%s", header=name, comments="")
