"""The files that commands write: checked before the work, and written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_target(path: Path | None, source: Path | None = None) -> None:
    """Refuse a file that could not be written, or that is the ``source`` of the data."""
    if path is None:
        return
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise ValueError(f"cannot write {path}: give the name of an ordinary file")
    if not (folder := path.resolve().parent).is_dir():
        raise ValueError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"cannot write {path}: the folder {folder} is read-only")
    if source and path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"writing {path} would overwrite the data")


def check_figure(path: Path | None) -> None:
    if path is None:
        return
    from matplotlib.backend_bases import FigureCanvasBase

    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot draw to {path}: end its name with .png, .pdf or .svg")
    check_target(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same suffix, which on success replaces what ``path`` leads to."""
    target = path.resolve()
    scratch = target.with_name(f".rbbm-{os.getpid()}{path.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def write_labels(
    path: Path, name: str, labels: NDArray[np.intp], complete: NDArray[np.bool_]
) -> None:
    """A line for each row of the data: its label if it is complete, and otherwise NA."""
    cells = np.full(len(complete), "NA", object)
    cells[complete] = labels
    with replacing(path) as scratch:
        np.savetxt(scratch, cells, fmt="%s", header=name, comments="")
