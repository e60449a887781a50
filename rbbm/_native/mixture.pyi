from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]
_Indices = NDArray[np.intp]
_Function = Callable[[_Array], _Array]

EDGE: float
ROUNDING: float

def are_definite(matrices: _Array) -> bool: ...

class Status(IntEnum):
    VALID = 0
    CONVERGED = 1
    DEGENERATE = 2
    INVALID = 3

class Kernel:
    n_columns: int
    width: int
    n_sums: int

class Proportions(Kernel):
    def __init__(self, k: int, n_columns: int, n_scores: int, ends: _Indices) -> None: ...

class Truncated(Proportions): ...

class Ratios(Kernel):
    def __init__(self, k: int, n_columns: int, n_scores: int, poisson: bool) -> None: ...

class Supplied(Kernel):
    def __init__(
        self, k: int, n_columns: int, n_scores: int, natural: _Function, estimate: _Function
    ) -> None: ...

class Elliptical(Kernel):
    def __init__(
        self, k: int, code: bytes, floor: _Array, ridge: bool, degrees: tuple[float, float] | None
    ) -> None: ...

def conditional_means(
    kernel: Kernel, X: _Array, theta: _Array, responsibilities: _Array
) -> _Array: ...

class Dispersed(Kernel):
    def __init__(self, k: int, d: int, most: float) -> None: ...

class BetaBinomial(Dispersed): ...
class NegativeBinomial(Dispersed): ...

class Product(Kernel):
    def __init__(self, k: int, kernels: list[Kernel]) -> None: ...

class Labels(Kernel):
    def __init__(self, k: int, n_classes: int, most: int) -> None: ...

class Passes:
    def __init__(
        self,
        kernel: Kernel,
        X: _Array,
        repeats: _Array | None,
        noise: bool,
        given: Any = None,
        negligible: float = 0,
    ) -> None: ...
    def status(self, roots: _Array, theta: _Array) -> Status: ...
    def sums(self, roots: _Array, theta: _Array) -> list[Any]: ...
    def evaluate(self, roots: _Array, theta: _Array, **outputs: NDArray[Any]) -> None: ...
    def score_sums(
        self, roots: _Array, theta: _Array, directions: _Array, places: _Indices | None
    ) -> list[_Array]: ...

class Climb:
    def __init__(self, passes: Passes, e_step: Callable[..., list[Any]] | None) -> None: ...
    def steps(self, roots: _Array, theta: _Array, n_steps: int) -> tuple[_Array, _Array] | None: ...
    def run(
        self,
        estimates: _Array,
        max_steps: int,
        tol: float,
        ahead: bool,
        target: float,
        max_lag: float,
    ) -> tuple[list[float], list[int]]: ...

class Splitter:
    def __init__(
        self,
        kernel: Kernel,
        X: _Array,
        repeats: _Array,
        noise: bool,
        responsibilities: _Array,
        share: float,
        negligible: float,
    ) -> None: ...
    def halves(
        self,
        theta: _Array,
        positions: _Array,
        axes: _Array,
        whitened: _Array,
        levels: _Array,
        surprisal: _Array | None,
    ) -> tuple[_Array, _Array]: ...

class Workspace:
    def __init__(self, family: str, k: int, d: int, n_categories: int) -> None: ...
