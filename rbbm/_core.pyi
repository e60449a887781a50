import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

TILE_SIZE: int
TILE_STRIDE: int

def instruction_sets() -> tuple[str, ...]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str) -> None: ...
def evaluate(
    X: _Array,
    means: _Array,
    weights: _Array,
    beta: float,
    log_density: _Array | None = None,
    responsibilities: _Array | None = None,
    scores: _Array | None = None,
    labels: NDArray[np.intp] | None = None,
) -> float: ...
def em_sums(
    X: _Array,
    sample_weight: _Array | None,
    means: _Array,
    weights: _Array,
    beta: float,
    first: _Array,
) -> float: ...
def second_order_sums(
    X: _Array,
    sample_weight: _Array | None,
    means: _Array,
    weights: _Array,
    beta: float,
    moments: _Array,
    outer: _Array | None,
) -> float: ...
def site_sums(
    tiles: _Array,
    boxes: _Array,
    sites: _Array,
    beta: float,
    log_total: _Array,
    moments: _Array | None,
) -> None: ...
def binomial_evaluate(
    successes: _Array,
    trials: _Array,
    slopes: _Array,
    intercepts: _Array,
    log_density: _Array | None = None,
    responsibilities: _Array | None = None,
    labels: NDArray[np.intp] | None = None,
) -> None: ...
def binomial_sums(
    successes: _Array,
    trials: _Array,
    repeats: _Array,
    slopes: _Array,
    intercepts: _Array,
    tangents: _Array | None,
    total: _Array,
    first: _Array,
    moments: _Array | None = None,
    outer: _Array | None = None,
) -> None: ...
