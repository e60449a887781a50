"""The parameters of a mixture of binomials, and what they give for each row."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels import binomial
from rbbm.kernels.checks import Array

_LOG_ZERO = -1e200  # finite, so that its product with a count of zero is zero


@dataclass(frozen=True, eq=False)
class Binomials:
    """p(x) = Σ_k weights[k] Π_j Binomial(x_j | trials_j, probabilities[k, j])."""

    probabilities: Array  # (k, d)
    weights: Array  # (k,)

    def per_row(
        self,
        output: Literal["log_density", "responsibilities", "labels"],
        successes: Array,
        trials: Array,
        n_threads: int | None,
    ) -> NDArray[Any]:
        """The log density is without the binomial coefficients, and −∞ for an impossible row.

        Such a row belongs to the components that it contradicts in the fewest trials.
        """
        with np.errstate(divide="ignore"):
            logs = np.stack([np.log(self.probabilities), np.log1p(-self.probabilities)], axis=-1)
            log_weights = np.maximum(np.log(self.weights), 1e50 * _LOG_ZERO)
        logs = np.maximum(logs, _LOG_ZERO)
        out = binomial.per_row(output, successes, trials, log_weights, logs, n_threads)
        if output == "log_density":
            out[out < _LOG_ZERO / 2] = -np.inf
        return out
