"""The Python side of the compiled core: it checks arrays, cuts them into blocks, and adds the sums.

For the whole library
    ``checks.py``, ``frames.py``, ``labelled.py`` and ``weights.py`` check what users pass, and
    ``ties.py`` finds copied rows. ``sources.py`` makes a source of rows, which are in this process
    (``rows.py``) or in Dask's chunks (``distributed.py``). ``threads.py`` runs the blocks, and
    ``blas.py`` keeps BLAS to one thread.
For spherical Gaussians with one β
    ``mixture.py``, ``critical.py`` and ``criterion.py`` have the public functions. They rest on the
    passes over the data in ``passes.py``, ``extent.py``, ``gather.py`` and ``kernel_sum.py``.
    Tr H⁻¹D has three routes: dense matrices (``curvature.py``), band matrices (``overlap.py`` and
    ``banded.py``), and fewer samples than parameters (``low_rank.py``).
"""

from importlib.util import find_spec

if find_spec("rbbm._core") is None:
    raise ImportError(
        f"the compiled core of rbbm is missing from {__path__[0].removesuffix('kernels')}. "
        "If that is a source checkout, it hides any installed copy: build it with "
        "`make install`, or run Python from another folder."
    )
