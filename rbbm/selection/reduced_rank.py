"""The rank of a regression of several outputs, by the singular BIC.

The model is y = μ + Cx + e, where C has at most the rank k and e is N(0, Σ). Its maximum likelihood
for every k comes from one singular value decomposition. If Σ is unknown, the singular values are
the canonical correlations ρ of x and y, and the k-th adds −n/2 log(1 − ρ²) to the log-likelihood.

The prior is on the factors of C = BA. The Kullback information is of the size of ‖BA − C‖² plus the
squared errors of μ and Σ. So λ is Aoyagi and Watanabe's, plus half for each parameter of those two.

References
----------
Anderson, T. W. (1951). Estimating linear restrictions on regression coefficients for multivariate
normal distributions. Annals of Mathematical Statistics 22, 327–351.
Aoyagi, M. and Watanabe, S. (2005). Stochastic complexities of reduced rank regression in Bayesian
estimation. Neural Networks 18, 924–933.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_triangular

from rbbm.data.table import Table, table_of
from rbbm.diagnostics import Diagnostic, InputError, Kind, warn_of
from rbbm.families.units import COLLINEAR, measurements, varying_columns
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_finite, check_numbers
from rbbm.kernels.frames import as_pandas, is_pandas
from rbbm.kernels.labelled import Labels, column_labels
from rbbm.selection import largest_root
from rbbm.selection.coefficients import Coefficient, Triangle, singular_bics
from rbbm.selection.ranks import RankSelection, best_rank, check_rank, with_labels
from rbbm.singular.families import ClosedForm

# No rank is chosen unless each step up to it passes the test of the largest root at this level.
_LEVEL = 0.05
# A model has a coefficient for each lower rank, so the table of all of them grows as its square.
_MOST_RANKS = 1000
# The noise has a matrix of this side, which takes 200 MB.
_MOST_OUTPUTS = 5000


def select_rank(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    max_rank: int | None = None,
    intercept: bool = True,
    noise_covariance: ArrayLike | None = None,
) -> RankSelection:
    """The rank of C in the regression y = μ + Cx + Gaussian noise, by the singular BIC.

    Every learning coefficient is exact, by Aoyagi and Watanabe's theorem. Where one of X and Y has
    far more columns than the other, the singular BIC charges a rank less than chance gains. So it
    chooses only among the ranks that Roy's test of the largest root reaches at the level of 5%, and
    a warning says where that decided.

    Parameters
    ----------
    X : array_like or frame of shape (n_samples, n_inputs)
        Numbers, with no missing cell. A constant or collinear column is left out, with a warning.
    Y : array_like or frame of shape (n_samples, n_outputs)
        The same. Its rows are matched to those of X by position.
    max_rank : int, optional
        By default every rank is tried, up to the lesser number of columns or 1,000.
    intercept : bool, default True
        Whether there is a free μ, which does not count towards the rank.
    noise_covariance : number or array_like, optional
        If the noise is known: one variance, one for each output, or the matrix. By default a full
        matrix is estimated, so the units of the outputs do not matter.

    Returns
    -------
    RankSelection

    References
    ----------
    Drton, M. and Plummer, M. (2017). A Bayesian information criterion for singular models. Journal
    of the Royal Statistical Society B 79, 323–380.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 6))
    >>> Y = X[:, :2] @ rng.normal(size=(2, 5)) + rng.normal(size=(200, 5))
    >>> select_rank(X, Y)
    RankSelection(best=2 of 0 to 5)
    """
    most = _MOST_RANKS if max_rank is None else min(check_rank(max_rank, "max_rank"), _MOST_RANKS)
    X, Y = as_pandas(X), as_pandas(Y)
    inputs, outputs = table_of(X, "X"), table_of(Y, "Y")
    if len(inputs) != len(outputs):
        raise InputError(f"X has {len(inputs)} rows, and Y has {len(outputs)}")
    if len(outputs.names) > _MOST_OUTPUTS:
        raise InputError(
            f"Y has {len(outputs.names):,} columns, and the limit is {_MOST_OUTPUTS:,}"
        )
    inputs.check_order(Y, "Y")
    noise = None if noise_covariance is None else _known_noise(noise_covariance, outputs.names)
    regression = _regress(
        inputs, outputs, bool(intercept), noise, column_labels(X), column_labels(Y)
    )
    result = _choose(regression, most)
    warn_of(result.diagnostics)
    return result


def _known_noise(given: Any, names: tuple[Hashable, ...]) -> Array:
    """The covariance as a checked matrix. Labels that are those of Y are matched by name."""
    n_outputs = len(names)
    if is_pandas(given) and all(axis.is_unique and {*axis} == {*names} for axis in given.axes):
        given = given.loc[(list(names),) * given.ndim]
    noise = check_numbers(given, "noise_covariance").astype(float)
    check_finite(noise, "noise_covariance")
    if noise.shape in ((), (n_outputs,)):
        noise = noise * np.eye(n_outputs)
    if noise.shape != (n_outputs, n_outputs):
        raise InputError(
            f"noise_covariance must be a number, or have the shape ({n_outputs},) or "
            f"({n_outputs}, {n_outputs}), not {noise.shape}"
        )
    if (noise.diagonal() > 0).all():
        deviations = np.sqrt(noise.diagonal())
        correlations = noise / np.outer(deviations, deviations)
        is_symmetric = np.allclose(correlations, correlations.T)
        if is_symmetric and np.linalg.eigvalsh(correlations)[0] > COLLINEAR**2:
            return noise
    raise InputError("noise_covariance must be symmetric and positive definite")


def _complete_numbers(table: Table, name: str) -> Array:
    for j, column in enumerate(table.columns):
        if column.dtype == object:
            is_text = np.array([isinstance(cell, str) for cell in column])
            if is_text.any():
                reason = f"{name} needs numbers, so give each category a column of 0 and 1"
                table.fail(int(is_text.argmax()), j, reason)
    numbers = measurements(table, np.ones(len(table)))
    reason = f"the cell is missing, and {name} must be complete: drop or fill such rows"
    table.refuse(np.isnan(numbers), numbers, reason)
    largest = np.abs(numbers).max(axis=0)
    if (is_tiny := (largest > 0) & (largest < 1e-130)).any():
        label = table.names[is_tiny.argmax()]
        raise InputError(f"column {label!r} of {name} is too small to be squared in float64", label)
    return numbers


def _centred(numbers: Array, intercept: bool) -> tuple[Array, Array]:
    """The means that an intercept takes up, and what is left. A constant leaves exactly 0."""
    if not intercept:
        return np.zeros(numbers.shape[1]), numbers
    means, varying = numbers.mean(axis=0), varying_columns(numbers, np.ones(len(numbers)))
    is_varying = np.isin(np.arange(numbers.shape[1]), varying)
    return means, np.where(is_varying, numbers - means, 0)


class _Span(NamedTuple):
    """The columns that those before them do not determine. They are ``basis @ triangle``."""

    kept: NDArray[np.intp]
    basis: Array
    triangle: Array


def _span(columns: Array) -> _Span:
    """By Gram and Schmidt's method. Each projection is made twice, which removes its rounding."""
    basis, kept = np.empty((min(columns.shape), len(columns))), list[int]()
    for j, column in enumerate(columns.T):
        earlier, rest = basis[: len(kept)], column
        for _ in range(2):
            rest = rest - (earlier @ rest) @ earlier
        length = np.linalg.norm(rest)
        if length > COLLINEAR * np.linalg.norm(column):
            basis[len(kept)] = rest / length
            kept.append(j)
    basis = basis[: len(kept)]
    return _Span(np.array(kept, np.intp), basis.T, np.triu(basis @ columns[:, kept]))


@dataclass(frozen=True, eq=False)
class _Regression:
    """The fits of all ranks. That of the rank k regresses Y on the first k canonical variates."""

    n: int
    n_inputs: int  # This and the next count the columns that are not left out.
    n_outputs: int
    has_intercept: bool
    known_noise: Array | None
    log_likelihood_at_zero: float
    roots: Array  # For each variate, the squares that it explains, in units of the noise's.
    directions: Array  # (inputs, variates). The variates are X times this, and are orthonormal.
    slopes: Array  # (variates, outputs)
    residual_squares: Array  # (outputs, outputs), at the full rank.
    means: tuple[Array, Array]
    labels: tuple[Labels, Labels]
    left_out: tuple[Diagnostic, ...]

    def log_likelihoods(self) -> Array:
        gains = self.n * np.log1p(self.roots) if self.known_noise is None else self.roots
        return np.asarray(self.log_likelihood_at_zero + np.r_[0, gains.cumsum()] / 2)

    def p_values(self) -> Array:
        """The k-th root is at most the largest of a problem that has k − 1 fewer of each column."""
        p_values = np.full(len(self.roots) + 1, np.nan)
        for k, root in enumerate(self.roots):
            inputs, outputs = self.n_inputs - k, self.n_outputs - k
            if self.known_noise is None:
                residual = self.n - self.has_intercept - self.n_inputs
                p_values[k + 1] = largest_root.p_value(root, outputs, inputs, residual)
            else:
                p_values[k + 1] = largest_root.p_value_for_known_noise(root, outputs, inputs)
        return p_values

    def coefficients(self, most: int) -> Triangle:
        d = self.n_outputs
        n_regular = d * self.has_intercept + (d * (d + 1) // 2 if self.known_noise is None else 0)
        regular = Fraction(n_regular, 2)

        def coefficient(rank: int, true_rank: int) -> Coefficient:
            if not rank:
                return Coefficient(regular, 1, "exact")
            sizes = {"n_inputs": self.n_inputs, "n_outputs": d, "rank": rank}
            pair = ClosedForm("reduced rank", sizes | {"true_rank": true_rank}).pair()
            return Coefficient(regular + pair.value, pair.multiplicity, "exact")

        return tuple(tuple(coefficient(i, j) for j in range(i + 1)) for i in range(most + 1))

    def parameters(self, rank: int) -> dict[str, Any]:
        (input_means, output_means), (inputs, outputs) = self.means, self.labels
        coef = (self.directions[:, :rank] @ self.slopes[:rank]).T
        noise = self.known_noise
        if noise is None:
            unused = self.slopes[rank:]
            noise = (self.residual_squares + unused.T @ unused) / self.n
        return {
            "coef": with_labels(coef, outputs, inputs),
            "intercept": with_labels(output_means - coef @ input_means, outputs),
            "noise_covariance": with_labels(noise.copy(), outputs, outputs),
        }


@serial_blas
def _regress(
    inputs: Table,
    outputs: Table,
    intercept: bool,
    noise: Array | None,
    input_labels: Labels,
    output_labels: Labels,
) -> _Regression:
    n, width = len(inputs), len(inputs.names)
    input_means, x = _centred(_complete_numbers(inputs, "X"), intercept)
    output_means, y = _centred(_complete_numbers(outputs, "Y"), intercept)
    # Only inner products matter, and the triangle of a QR decomposition has the same in few rows.
    x, y = np.split(np.linalg.qr(np.hstack([x, y]), "r"), [width], axis=1)

    of_x = _span(x)
    kept = _span(y).kept if noise is None else np.arange(y.shape[1])
    _check_sizes(n, intercept, len(of_x.kept), len(kept), is_noise_known=noise is not None)
    explained = of_x.basis.T @ y
    residuals = y - of_x.basis @ explained

    # Σ, or n times its estimate at the full rank, is the square of this triangle.
    if noise is None:
        triangle = np.asarray(np.linalg.qr(residuals[:, kept], "r"))
        is_exact = np.abs(triangle.diagonal()) <= COLLINEAR * np.linalg.norm(y[:, kept], axis=0)
        if is_exact.any():
            _refuse_noiseless(outputs.names[kept[is_exact.argmax()]])
    else:
        triangle = np.linalg.cholesky(noise).T
    whitened = solve_triangular(triangle, explained[:, kept].T, trans="T").T
    variates, singular_values, _ = np.linalg.svd(whitened, full_matrices=False)
    roots = singular_values**2

    d, log_determinant = len(kept), 2 * np.log(np.abs(triangle.diagonal())).sum()
    if noise is None:
        log_determinant += np.log1p(roots).sum() - d * math.log(n)
        squares = float(n * d)
    else:
        squares = (solve_triangular(triangle, y.T, trans="T") ** 2).sum()
    directions = np.zeros((width, len(roots)))
    directions[of_x.kept] = solve_triangular(of_x.triangle, variates)
    return _Regression(
        n=n,
        n_inputs=len(of_x.kept),
        n_outputs=d,
        has_intercept=intercept,
        known_noise=noise,
        log_likelihood_at_zero=-(n * (d * math.log(2 * math.pi) + log_determinant) + squares) / 2,
        roots=roots,
        directions=directions,
        slopes=variates.T @ explained,
        residual_squares=residuals.T @ residuals,
        means=(input_means, output_means),
        labels=(input_labels, output_labels),
        left_out=(*_left_out(inputs, x, of_x.kept, "X"), *_left_out(outputs, y, kept, "Y")),
    )


def _check_sizes(
    n: int, intercept: bool, n_inputs: int, n_outputs: int, is_noise_known: bool
) -> None:
    """The inputs must leave some rows over, and one for each output if the noise is estimated."""
    if n_inputs + intercept >= n or n < 3:
        raise InputError(
            f"{n} rows are too few, since X can fit them exactly: there must be at least 3, and "
            "more than it has independent columns, with the intercept"
        )
    for name, count in ("X", n_inputs), ("Y", n_outputs):
        if not count:
            raise InputError(f"every column of {name} is constant")
    if not is_noise_known and n_inputs + n_outputs + intercept >= n:
        raise InputError(
            f"{n} rows are too few to estimate the noise: there must be more than X and Y have "
            "columns together, with the intercept. Use fewer columns, or give noise_covariance"
        )


def _refuse_noiseless(column: Hashable) -> None:
    raise InputError(
        f"column {column!r} of Y is a linear function of X and the outputs before it, so it has no "
        "noise and the likelihood has no maximum. Leave it out, or give noise_covariance",
        column,
    )


def _left_out(
    table: Table, columns: Array, kept: NDArray[np.intp], name: str
) -> Iterator[Diagnostic]:
    for j in np.setdiff1d(np.arange(len(table.names)), kept).tolist():
        what = "a linear function of the columns before it" if columns[:, j].any() else "constant"
        text = f"column {table.names[j]!r} of {name} is {what}, so the fit leaves it out"
        yield Diagnostic(Kind.COLUMN_LEFT_OUT, text, (table.names[j],))


def _choose(regression: _Regression, most: int) -> RankSelection:
    full_rank = len(regression.roots)
    most = min(most, full_rank)
    log_likelihoods = regression.log_likelihoods()[: most + 1]
    p_values = regression.p_values()[: most + 1]
    coefficients = regression.coefficients(most)
    scores = singular_bics(log_likelihoods, regression.n, coefficients)

    best, doubts = best_rank(scores, lambda k: p_values[k] <= _LEVEL)
    diagnostics = [*regression.left_out, *doubts]
    if 0 < best == most < full_rank:
        text = f"the best rank is {most}, the highest that was tried, so a higher one may be better"
        diagnostics.append(Diagnostic(Kind.STOPPED_BY_CAP, text))
    return RankSelection(
        best=best,
        n_samples=regression.n,
        log_likelihood=log_likelihoods,
        sbic=scores,
        p_value=p_values,
        coefficients=coefficients,
        diagnostics=tuple(diagnostics),
        _parameters=regression.parameters,
    )
