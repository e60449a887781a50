from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]
_Indices = NDArray[np.intp]
_Function = Callable[[_Array], _Array]

EDGE: float
NO_DENSITY: float
ROUNDING: float

class Status(IntEnum):
    VALID = 0
    CONVERGED = 1
    DEGENERATE = 2
    INVALID = 3

class Kernel:
    n_columns: int
    width: int
    n_sums: int
    cost_factor: float

class Proportions(Kernel):
    def __init__(self, k: int, n_columns: int, n_scores: int, ends: _Indices) -> None: ...

class Truncated(Proportions): ...

class Ordinal(Kernel):
    def __init__(self, k: int, n_columns: int, n_scores: int, ends: _Indices) -> None: ...

class Ratios(Kernel):
    def __init__(self, k: int, n_columns: int, n_scores: int, poisson: bool) -> None: ...

class Supplied(Kernel):
    def __init__(
        self,
        k: int,
        n_columns: int,
        n_scores: int,
        natural: _Function,
        estimate: _Function,
        least_rows: float,
    ) -> None: ...

class Elliptical(Kernel):
    def __init__(
        self,
        k: int,
        code: bytes,
        floor: _Array,
        ridge: bool,
        degrees: tuple[float, float] | None,
        may_be_flat: bool,
    ) -> None: ...

class FactorAnalysers(Kernel):
    def __init__(self, k: int, q: int, floor: _Array, ridge: bool, few_rows: float) -> None: ...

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

class Logit(Kernel):
    def __init__(self, k: int, p: int, n_own: int, noise: bool) -> None: ...

class GaussianRegression(Kernel):
    def __init__(self, k: int, p: int, n_own: int, floor: float, ridge: bool) -> None: ...

class StudentRegression(Kernel):
    def __init__(
        self, k: int, p: int, n_own: int, floor: float, ridge: bool, degrees: tuple[float, float]
    ) -> None: ...

class PoissonRegression(Kernel):
    def __init__(self, k: int, p: int, n_own: int) -> None: ...

class BinomialRegression(Kernel):
    def __init__(self, k: int, p: int, n_own: int) -> None: ...

class NegativeBinomialRegression(Kernel):
    def __init__(self, k: int, p: int, n_own: int, most: float) -> None: ...

class BySubject(Kernel):
    def __init__(self, k: int, inner: Kernel, records: _Array, starts: _Indices) -> None: ...

class Growth(Kernel):
    def __init__(
        self, k: int, p: int, n_own: int, floor: float, ridge: bool, grams: _Array, counts: _Array
    ) -> None: ...

class Passes:
    def __init__(
        self,
        kernel: Kernel,
        X: _Array,
        repeats: _Array | None,
        noise: bool,
        given: Any = None,
        negligible: float = 0,
        near: NDArray[np.uint8] | None = None,
    ) -> None: ...
    def status(self, roots: _Array, theta: _Array) -> Status: ...
    def is_degenerate(self, roots: _Array, theta: _Array, n: float, least_rows: float) -> bool: ...
    def total(self, roots: _Array, theta: _Array) -> float: ...
    def neighbours(
        self, roots: _Array, theta: _Array, least: float, keys: _Indices, flags: NDArray[np.uint8]
    ) -> float: ...
    def sums(self, roots: _Array, theta: _Array) -> list[Any]: ...
    def evaluate(self, roots: _Array, theta: _Array, **outputs: NDArray[Any]) -> None: ...
    def score_sums(
        self, roots: _Array, theta: _Array, directions: _Array, places: _Indices | None
    ) -> list[_Array]: ...

class Climb:
    log_likelihood: float
    def __init__(self, passes: Passes, e_step: Callable[..., list[Any]] | None) -> None: ...
    def steps(self, roots: _Array, theta: _Array, n_steps: int) -> tuple[_Array, _Array] | None: ...
    def run(self, estimate: _Array, max_steps: int, tol: float, target: float) -> int: ...

class Rows:
    def __init__(
        self,
        X: _Array,
        repeats: _Array,
        log_base: _Array,
        positions: _Array,
        anchors: _Array,
        places: _Indices,
        noise: bool,
        bounded: bool,
        subset_size: int,
    ) -> None: ...

def k_means(kernel: Kernel, rows: Rows, n_tries: int) -> _Indices: ...
def losses_of_deletion(kernel: Kernel, rows: Rows, estimate: _Array) -> _Array: ...

class Starts:
    def __init__(
        self,
        kernel: Kernel,
        pair: Kernel,
        rows: Rows,
        negligible: float,
        least_half: float,
        seed: int,
    ) -> None: ...

class Search:
    best: _Array
    log_likelihood: float
    converged: bool
    unsound: _Array
    has_unsound: bool
    work: float
    def __init__(
        self,
        starts: Starts,
        of_parent: Kernel,
        parent: _Array,
        tol: float,
        max_steps: int,
        target: float,
        least_rows: float,
        counts_draws: bool,
    ) -> None: ...
    def climb_from(self, start: _Array) -> None: ...
    def grow(self) -> None: ...
    def from_tree(self) -> None: ...
    def from_k_means(self) -> None: ...
    def tree(self, n_passed_over: int) -> _Array | None: ...
    def swap(self) -> None: ...
    def run(self, budget: float) -> None: ...

class Workspace:
    def __init__(self, family: str, k: int, d: int, n_categories: int) -> None: ...
