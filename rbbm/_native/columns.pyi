from typing import Any

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[np.float64]

FIELDS: tuple[str, ...]
LEAST_TIE: int

def spikes(counts: NDArray[Any]) -> NDArray[np.bool_]: ...
def summaries(x: _Array, weights: _Array) -> _Array: ...
def tree_order(points: _Array, leaf: int) -> NDArray[np.intp]: ...
