import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.decomposition import FactorAnalysis

import rbbm


def draw(seed, n=300, d=8, q=2, missing=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, q)) @ rng.normal(size=(q, d)) + rng.normal(size=(n, d))
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def frame():
    return pd.DataFrame(draw(0), columns=list("abcdefgh"))


def log_likelihood(X, mean, loadings, uniqueness):
    """Of the cells that are there, pattern by pattern."""
    covariance, total = loadings @ loadings.T + np.diag(uniqueness), 0
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = X[(~np.isnan(X) == seen).all(axis=1)][:, seen]
        if seen.any():
            normal = stats.multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            total += normal.logpdf(rows).sum()
    return total


def profile_maximum(X, q):
    """The best of ten quasi-Newton runs on the uniquenesses, with the loadings profiled out."""
    (n, d), S, rng = X.shape, np.corrcoef(X.T), np.random.default_rng(0)

    def loss(logs):
        values, axes = np.linalg.eigh(S * np.exp(-(logs[:, None] + logs) / 2))
        fitted = np.r_[np.ones(d - q), np.maximum(values[-q:], 1)]
        ratios = values / fitted
        return logs.sum() + (np.log(fitted) + ratios).sum(), axes**2 @ (1 - ratios)

    settings = {"jac": True, "bounds": [(np.log(1e-6), 1)] * d, "tol": 1e-12}
    starts = np.log(rng.uniform(0.02, 1, (10, d)))
    least = min(optimize.minimize(loss, start, **settings).fun for start in starts)
    return -n * (least + d * np.log(2 * np.pi) + np.log(X.var(axis=0)).sum()) / 2


@pytest.mark.parametrize("seed", range(3))
def test_every_size_is_at_its_maximum(seed):
    X = draw(seed) * np.arange(1, 9) + 5
    found = rbbm.select_factors(X)
    assert found.best == 2
    expected = [stats.norm(X.mean(axis=0), X.std(axis=0)).logpdf(X).sum()]
    expected += [profile_maximum(X, q) for q in found.ranks[1:]]
    assert_allclose(found.log_likelihood, expected, rtol=0, atol=1e-3)
    for q in found.ranks:
        assert log_likelihood(X, **found.parameters(q)) == pytest.approx(expected[q], abs=1e-3)


def test_the_estimates_are_those_of_scikit_learn():
    X = frame()
    peer = FactorAnalysis(2, tol=1e-10, max_iter=10_000, svd_method="lapack").fit(X)
    mean, loadings, uniqueness = (
        pickle.loads(pickle.dumps(rbbm.select_factors(X))).parameters().values()
    )
    assert list(loadings.index) == list(X.columns)
    assert_allclose(mean, peer.mean_, atol=1e-6)
    assert_allclose(loadings @ loadings.T + np.diag(uniqueness), peer.get_covariance(), atol=1e-4)


def test_the_coefficients_are_drton_and_plummer_s_for_six_columns():
    """Their model has no mean, which adds 3."""
    found = rbbm.select_factors(draw(1, d=6, q=1), max_factors=3)
    table = [[3], [9 / 2, 6], [6, 29 / 4, 17 / 2], [15 / 2, 17 / 2, 19 / 2, 21 / 2]]
    assert [[entry.value - 3 for entry in row] for row in found.coefficients] == table
    assert [entry.standing for entry in found.coefficients[1]] == ["upper bound", "exact"]
    assert_allclose(found.sbic + 3 * np.log(300), rbbm.sbic(found.log_likelihood, 300, table))


def test_missing_cells_count_by_what_is_there():
    X = draw(2, 200, 5, 1, missing=0.1)
    X[0] = np.nan
    found = rbbm.select_factors(X)
    assert (found.best, found.n_samples) == (1, 199)
    for q in found.ranks:
        assert log_likelihood(X, **found.parameters(q)) == pytest.approx(found.log_likelihood[q])
    for name, values in found.parameters().items():
        for step in 0.01 * np.vstack([np.eye(5), -np.eye(5)]):
            moved = found.parameters() | {name: values + step.reshape(values.shape)}
            assert log_likelihood(X, **moved) < found.log_likelihood[1]


@pytest.mark.filterwarnings("ignore:the best number of factors")
def test_columns_that_are_never_together_leave_only_bounds():
    X = frame()
    X.loc[:149, "a"] = X.loc[150:, "b"] = np.nan
    with pytest.warns(RuntimeWarning, match="no row has both 'a' and 'b'"):
        found = rbbm.select_factors(X[list("abcde")], max_factors=1)
    assert found.coefficients[1][1].standing == "upper bound"


def test_units_order_and_constant_columns_change_nothing():
    X = frame()
    changed = (X * 10.0 ** np.arange(-35, 40, 10)).iloc[::-1, ::-1].assign(one=1.0)
    with pytest.warns(RuntimeWarning, match="'one' is constant"):
        found = rbbm.select_factors(changed)
    assert_allclose(found.sbic, rbbm.select_factors(X).sbic, rtol=0, atol=1e-4)


def test_a_heywood_case_is_named():
    """One factor would need the loading √(0.8 · 0.8/0.5) in the first column, which exceeds 1."""
    correlations = [[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]
    X = np.random.default_rng(3).multivariate_normal(np.zeros(3), correlations, 500)
    with pytest.warns(RuntimeWarning, match="Heywood"):
        found = rbbm.select_factors(X)
    assert (found.best, found.diagnostics[0].columns) == (1, (0,))
    assert found.coefficients[1][1].standing == "approximate"
    # The factor is then the first column, on which the others are regressed.
    gain = -250 * np.log(1 - np.corrcoef(X.T)[0, 1:] ** 2).sum()
    assert np.diff(found.log_likelihood)[0] == pytest.approx(gain, abs=1e-3)


def test_few_rows_do_not_make_factors_of_noise():
    with pytest.warns(RuntimeWarning):
        found = [rbbm.select_factors(draw(seed, 25, 15, 1)) for seed in range(20)]
    assert sum(each.sbic.argmax() > 1 for each in found) >= 8
    assert sum(each.best == 1 for each in found) >= 17


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (draw(4), {"max_factors": 1}, "is 1, the most that max_factors allows"),
        (draw(4), {"max_factors": 9}, "only up to 4 .* 8 independent columns identify"),
        (np.tile(draw(4)[:4], (30, 1)), {}, "is 2, the most that so few distinct rows allow"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Heywood")
def test_a_cap_is_told_of(X, options, message):
    with pytest.warns(RuntimeWarning, match=message):
        rbbm.select_factors(X, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[["a", "b"]], "at least 3 columns, not 2"),
        (lambda X: X[["a", "b"]].assign(one=1), "3 columns that vary, not 2"),
        (lambda X: X[:9], "9 rows are too few"),
        (lambda X: X.assign(total=X.a + X.c), r"'total' is a linear function of \['a', 'c'\]"),
        (lambda X: X.assign(total=X.a + X.c)[:15], r"'total' is a linear function of \['a', 'c'\]"),
        (lambda X: draw(5, 30, 40)[:, [*range(40), 3]], r"column 40 is a linear function of \[3\]"),
        (lambda X: X.assign(note="x"), "column 'note': 'x' is text"),
        (lambda X: X.assign(blank=np.nan), "'blank' is empty"),
        (lambda X: np.zeros((3, 2001)), "the limit is 2,000"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(ValueError, match=message):
        rbbm.select_factors(change(frame()))
