"""``rbbm info``: what this installation runs on."""

import platform

import numpy as np

from rbbm import __version__
from rbbm.cli import options
from rbbm.cli.output import print_json

_FORMAT_VERSION = 1


def info(as_json: options.AsJson = False) -> None:
    """The version, the instruction set in use and the default number of threads.

    Example: RBBM_SIMD=baseline rbbm info
    """
    from rbbm._core import instruction_set, instruction_sets
    from rbbm.kernels.threads import default_threads

    fields = {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "instruction_set": instruction_set(),
        "available_instruction_sets": instruction_sets(),
        "threads": default_threads(),
    }
    if as_json:
        print_json("info", _FORMAT_VERSION, fields)
        return
    for name, value in fields.items():
        print(
            f"{name.replace('_', ' ')}: {', '.join(value) if isinstance(value, tuple) else value}"
        )
