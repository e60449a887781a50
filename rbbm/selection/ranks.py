"""The criteria for each rank of a matrix, which is a regression's coefficients or the loadings."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rbbm.diagnostics import Diagnostic, InputError, Kind
from rbbm.kernels.checks import Array
from rbbm.selection.coefficients import Triangle, coefficient_columns

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class RankSelection:
    """The criteria for each rank of a regression, or for each number of factors.

    Attributes
    ----------
    best : int
        The chosen rank, or number of factors, which may be 0. It has the largest ``sbic`` among
        the ranks up to which every step gains more than chance would.
    n_samples : int
        The rows that have data.
    log_likelihood : array
        The maximised total. This and each other array has its entry for the rank k at position k.
    sbic, bic : array
        Both stand for the log marginal likelihood, so larger is better.
    posterior : array
        The exponential of ``sbic``, scaled to sum to one. It takes no account of the tests.
    ranks, n_parameters : array
        The ranks from 0 up, and the dimension of each one's model.
    p_value : array
        Of the test of each rank against the one below. For factors it is NaN unless the test had
        to be simulated to its end.
    coefficients : tuple
        ``[i][j]`` has λ, m and their standing for the rank i when the truth has the rank j.
    diagnostics : tuple of Diagnostic
        What the call warned of.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> found = rbbm.select_rank(X, X[:, :1] + noise)
    >>> found.best, found.parameters()["coef"].shape
    (1, (3, 3))
    """

    best: int
    n_samples: int
    log_likelihood: Array
    sbic: Array
    p_value: Array
    coefficients: Triangle = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]
    _parameters: Callable[[int], dict[str, Any]] = field(repr=False)

    @property
    def ranks(self) -> NDArray[np.intp]:
        return np.arange(len(self.sbic))

    @property
    def n_parameters(self) -> NDArray[np.intp]:
        """Where a model has no spare rank, λ is half its dimension."""
        return np.array([int(2 * row[-1].value) for row in self.coefficients])

    @property
    def bic(self) -> Array:
        return self.log_likelihood - self.n_parameters / 2 * math.log(self.n_samples)

    @property
    def posterior(self) -> Array:
        return np.asarray(softmax(self.sbic))

    def __repr__(self) -> str:
        return f"RankSelection(best={self.best} of 0 to {self.ranks[-1]})"

    def parameters(self, rank: int | None = None) -> dict[str, Any]:
        """The estimates for this rank, or for the best. They are labelled if the data were.

        A regression has ``coef``, with a row for each output, ``intercept`` and
        ``noise_covariance``. It predicts ``X @ coef.T + intercept``. Factor analysis has ``mean``,
        ``loadings``, with a row for each column of X, and ``uniqueness``, in the units of X.
        """
        k = self.best if rank is None else check_rank(rank, "rank")
        if k > self.ranks[-1]:
            raise InputError(f"only the ranks 0 to {self.ranks[-1]} were fitted, not {k}")
        return self._parameters(k)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each rank. Its λ is for a truth of the rank ``best``, or its own if lower."""
        import pandas as pd

        columns = {
            "rank": self.ranks,
            "n_parameters": self.n_parameters,
            "log_likelihood": self.log_likelihood,
            "bic": self.bic,
            **coefficient_columns(self.coefficients, self.best),
            "sbic": self.sbic,
            "posterior": self.posterior,
            "p_value": self.p_value,
        }
        return pd.DataFrame(columns)


def check_rank(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"{name} must be a whole number of at least 0, not {value!r}")
    return int(value)


def best_rank(scores: Array, is_significant: Callable[[int], bool]) -> tuple[int, list[Diagnostic]]:
    """The best by the singular BIC, short of the first rank that gains no more than chance would.

    The criterion ignores terms that stay bounded as n grows. With many columns or few rows, those
    outweigh what it charges for a spare rank, and it would find structure in pure noise.
    """
    highest = int(scores.argmax())
    for k in range(1, highest + 1):
        if not is_significant(k):
            best = int(scores[:k].argmax())
            text = (
                f"the singular BIC alone would choose {highest}, but the step from {k - 1} to {k} "
                f"gains no more than chance would, so the choice is {best}"
            )
            return best, [Diagnostic(Kind.SIZE_IN_DOUBT, text)]
    return highest, []


def with_labels(
    values: Array, rows: Sequence[Hashable] | None, columns: Sequence[Hashable] | None = None
) -> Any:
    """A series or a frame, or the array itself if nothing has a label."""
    if rows is None and columns is None:
        return values
    import pandas as pd

    index = None if rows is None else pd.Index(list(rows))
    if values.ndim == 1:
        return pd.Series(values, index)
    return pd.DataFrame(values, index, None if columns is None else pd.Index(list(columns)))
