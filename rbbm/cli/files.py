"""The files of a command. Those it writes are checked first, and written whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = ".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff"


def read_bytes(path: Path) -> bytes:
    """``-`` is standard input."""
    if str(path) != "-":
        return path.read_bytes()
    return sys.stdin.buffer.read() if sys.stdin else b""


def check_targets(figure: Path | None, other: Path | None, source: Path | None = None) -> None:
    """Refuse files that could not be written, or that are the ``source`` of the data."""
    if figure and figure.suffix.lower() not in _FIGURES:
        raise ValueError(f"cannot draw to {figure}: end its name with {', '.join(_FIGURES)}")
    if figure and other and figure.resolve() == other.resolve():
        raise ValueError(f"{figure} is named for two outputs")
    source = Path("/dev/stdin") if str(source) == "-" else source
    for path in filter(None, (figure, other)):
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise ValueError(f"cannot write {path}: give the name of an ordinary file")
        if not (folder := path.resolve().parent).is_dir():
            raise ValueError(f"cannot write {path}: the folder {folder} does not exist")
        if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"cannot write {path}: it or its folder is read-only")
        if source and path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"writing {path} would overwrite the data")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same suffix, which on success replaces what ``path`` leads to."""
    target = path.resolve()
    scratch = target.with_name(f".rbbm-{os.getpid()}{path.suffix}")
    try:
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def save_figure(figure: "Figure", path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
