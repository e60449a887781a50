"""Checked arrays in, blocks over threads, sums out."""

from importlib.util import find_spec

if find_spec("rbbm._core") is None:
    raise ImportError(
        f"the compiled core of rbbm is missing from {__path__[0].removesuffix('kernels')}. "
        "If that is a source checkout, it hides any installed copy: build it with "
        "`make install`, or run Python from another folder."
    )
