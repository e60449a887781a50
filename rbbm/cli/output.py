"""What every command writes: JSON with a format version, and files that are whole or absent."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
