import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import rbbm
from rbbm.selection import largest_root

may_warn = pytest.mark.filterwarnings("ignore:the singular BIC alone")


def draw(seed, n=200, n_inputs=5, n_outputs=4, singular_values=(2, 1)):
    rng, C = np.random.default_rng(seed), np.zeros((n_inputs, n_outputs))
    C[np.diag_indices(len(singular_values))] = singular_values
    X = rng.normal(size=(n, n_inputs))
    return X, X @ C + rng.normal(size=(n, n_outputs))


def frames():
    X, Y = draw(0)
    return pd.DataFrame(X, columns=list("abcde")), pd.DataFrame(Y, columns=list("wxyz"))


def by_alternating_regressions(X, Y, rank, intercept, known):
    """The maximum over A, B and Σ of y = BAx + noise, with each in turn given the others."""
    if intercept:
        X, Y = X - X.mean(axis=0), Y - Y.mean(axis=0)
    least_squares, A = np.linalg.lstsq(X, Y)[0], np.eye(X.shape[1], rank)
    for _ in range(1000):
        B = np.linalg.lstsq(X @ A, Y)[0]
        residuals = Y - X @ A @ B
        noise = residuals.T @ residuals / len(X) if known is None else known
        weighted = np.linalg.solve(noise, B.T)
        A = least_squares @ weighted @ np.linalg.inv(B @ weighted)
    return stats.multivariate_normal(cov=noise).logpdf(residuals).sum()


@may_warn
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("known", [None, np.eye(4) + 0.5])
def test_the_maxima_and_their_parameters(intercept, known):
    X, Y = draw(1)
    X, Y = X @ np.triu(np.ones((5, 5))) + 1, Y @ np.tril(np.ones((4, 4))) - 2
    found = rbbm.select_rank(X, Y, intercept=intercept, noise_covariance=known)
    expected = [by_alternating_regressions(X, Y, k, intercept, known) for k in range(5)]
    assert_allclose(found.log_likelihood, expected, rtol=1e-10)
    for k in found.ranks:
        coef, mean, noise = found.parameters(k).values()
        density = stats.multivariate_normal(mean, noise).logpdf(Y - X @ coef.T)
        assert density.sum() == pytest.approx(expected[k], rel=1e-10)
        assert np.linalg.matrix_rank(coef, 1e-9) == k
    others = 4 * intercept + (10 if known is None else 0)
    assert found.n_parameters.tolist() == [k * (9 - k) + others for k in range(5)]


def aoyagi_and_watanabe(M, N, H, r):
    for a, b, c in (M, H, N), (N, H, M), (M, N, H):
        if a + b < c + r:
            return Fraction(a * b + (0 if c == H and b == N else (c - b) * r), 2), 1
    is_odd = (M + N + H + r) % 2
    return Fraction(2 * (H + r) * (M + N) - (M - N) ** 2 - (H + r) ** 2 + is_odd, 8), 1 + is_odd


@may_warn
@pytest.mark.parametrize(("M", "N"), [(9, 7), (3, 8), (6, 2), (4, 4)])
def test_the_coefficients_are_the_theorem_s_four_cases(M, N):
    X, Y = draw(2, 100, M, N)
    found = rbbm.select_rank(X, Y, intercept=False, noise_covariance=1)
    pairs = [[aoyagi_and_watanabe(M, N, H, r) for r in range(H + 1)] for H in found.ranks.tolist()]
    assert [[entry[:2] for entry in row] for row in found.coefficients] == pairs
    values, orders = ([[pair[k] for pair in row] for row in pairs] for k in (0, 1))
    assert_allclose(found.sbic, rbbm.sbic(found.log_likelihood, 100, values, orders))


@may_warn
def test_a_weak_third_direction_is_found_where_bic_misses_it():
    found = [rbbm.select_rank(*draw(seed, 300, 9, 7, (1, 0.6, 0.35))) for seed in range(300)]
    assert np.mean([each.best == 3 for each in found]) >= 0.8
    assert np.mean([each.bic.argmax() == 3 for each in found]) < 0.1


def test_many_inputs_do_not_make_a_rank_of_noise():
    with pytest.warns(RuntimeWarning, match="no more than chance"):
        found = [rbbm.select_rank(*draw(seed, 300, 30, 3, ())) for seed in range(60)]
    assert np.mean([each.sbic.argmax() > 0 for each in found]) > 0.9
    assert np.mean([each.best == 0 for each in found]) >= 0.9


@pytest.mark.parametrize(("outputs", "inputs", "residual"), [(4, 6, 60), (3, 30, 40), (12, 2, 20)])
def test_the_level_of_the_largest_root(outputs, inputs, residual):
    rng = np.random.default_rng(3)
    H, E = (x.mT @ x for x in (rng.normal(size=(3000, k, outputs)) for k in (inputs, residual)))
    roots = np.linalg.eigvals(np.linalg.solve(E, H)).real.max(axis=1)
    assert (
        0.025
        < np.mean([largest_root.p_value(x, outputs, inputs, residual) < 0.05 for x in roots])
        < 0.06
    )
    known = [
        largest_root.p_value_for_known_noise(x, outputs, inputs)
        for x in np.linalg.eigvalsh(H)[:, -1]
    ]
    assert 0.025 < np.mean(np.less(known, 0.05)) < 0.06


@may_warn
def test_one_column_has_the_test_of_a_plain_regression():
    X, Y = draw(4, 30, 1, 1, (0.3,))
    expected = stats.linregress(X[:, 0], Y[:, 0]).pvalue
    assert rbbm.select_rank(X[:, 0], Y[:, 0]).p_value[1] == pytest.approx(expected)


@may_warn
def test_units_and_origins_change_no_choice():
    X, Y = draw(5)
    plain, scales = rbbm.select_rank(X, Y), 10.0 ** np.array([-30, 0, 7, 23])
    moved = rbbm.select_rank(X @ linalg.pascal(5) + 1e4, (Y + 1e4) * scales)
    assert_allclose(moved.sbic, plain.sbic, rtol=1e-9)
    assert_allclose(moved.p_value, plain.p_value, rtol=1e-6)


@may_warn
def test_collinear_and_constant_columns_are_left_out():
    X, Y = frames()
    with pytest.warns(RuntimeWarning, match="leaves it out"):
        found = rbbm.select_rank(X.assign(one=1, gap=X.a - X.b), Y.assign(total=Y.w + Y.x + 3))
    assert [each.columns for each in found.diagnostics[:3]] == [("one",), ("gap",), ("total",)]
    assert_allclose(found.sbic, rbbm.select_rank(X, Y).sbic)
    coef, intercept, _ = pickle.loads(pickle.dumps(found)).parameters().values()
    assert_allclose(coef.loc["total"], coef.loc["w"] + coef.loc["x"], atol=1e-12)
    assert intercept["total"] == pytest.approx(intercept["w"] + intercept["x"] + 3)
    assert not coef[["one", "gap"]].any(axis=None)


@may_warn
def test_frames_of_polars():
    polars = pytest.importorskip("polars")
    X, Y = frames()
    found = rbbm.select_rank(*(polars.DataFrame(each.to_dict("list")) for each in (X, Y)))
    pd.testing.assert_frame_equal(found.to_frame(), rbbm.select_rank(X, Y).to_frame())
    assert list(found.parameters()["coef"].columns) == list("abcde")


@may_warn
def test_known_variances_are_matched_by_name():
    X, Y = frames()
    expected = rbbm.select_rank(X, Y, noise_covariance=[1, 2, 3, 4]).sbic
    variances = pd.Series({"z": 4, "y": 3, "x": 2, "w": 1})
    for given in variances, pd.DataFrame(np.diag(variances), variances.index, variances.index):
        assert_allclose(rbbm.select_rank(X, Y, noise_covariance=given).sbic, expected)


def test_a_cap_is_told_of():
    with pytest.warns(RuntimeWarning, match="a higher one may be better"):
        found = rbbm.select_rank(*draw(6), max_rank=1)
    assert found.best == 1
    with pytest.raises(ValueError, match="only the ranks 0 to 1"):
        found.parameters(2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X, Y: (X, Y[:9]), {}, "X has 200 rows, and Y has 9"),
        (lambda X, Y: (X, Y[::-1]), {}, "in another order"),
        (lambda X, Y: (X, Y.assign(y=Y.y.drop(7))), {}, "row 7, column 'y': the cell is missing"),
        (lambda X, Y: (X.assign(sex="f"), Y), {}, "column 'sex': X needs numbers"),
        (lambda X, Y: (X.assign(a=np.inf), Y), {}, "not a finite number"),
        (lambda X, Y: (X * 1e-200, Y), {}, "too small to be squared"),
        (lambda X, Y: (X * 0 + 0.1, Y), {}, "every column of X is constant"),
        (lambda X, Y: (X, Y.assign(z=X.a - Y.w)), {}, "'z' of Y is a linear function of X"),
        (lambda X, Y: (X[:10], Y[:10]), {}, "too few to estimate the noise"),
        (lambda X, Y: (X[:6], Y[:6]), {"noise_covariance": 1}, "X can fit them exactly"),
        (lambda X, Y: (X, Y), {"noise_covariance": np.ones((4, 4))}, "positive definite"),
        (lambda X, Y: (X, Y), {"noise_covariance": -1}, "positive definite"),
        (lambda X, Y: (X, Y), {"noise_covariance": [1, 2]}, r"the shape \(4,\)"),
        (lambda X, Y: (X, Y), {"max_rank": 1.5}, "max_rank must be a whole number"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(ValueError, match=message):
        rbbm.select_rank(*change(*frames()), **options)
