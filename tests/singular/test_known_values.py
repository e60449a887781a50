"""Values from the literature, and values with a short derivation."""

import json
from fractions import Fraction
from math import comb
from pathlib import Path

import pytest

import rbbm

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
SLOW = "mixture-1d-K4-signed-weights", "naive-bayes-3-global", "vandermonde-M1-H4-Q1"


def pair(f, **options):
    result = rbbm.learning_coefficient(f, **options)
    assert result.exact, result
    return str(result.value), result.multiplicity


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c["id"], marks=[pytest.mark.slow] * (c["id"] in SLOW)) for c in CASES],
)
def test_published_case(case):
    options = {k: case[k] for k in ("variables", "nonnegative", "prior", "bounds") if k in case}
    result = rbbm.learning_coefficient(case["f"], **options)
    assert (str(result.value), result.multiplicity) == (case["lambda"], case["multiplicity"])
    assert rbbm.verify(json.loads(json.dumps(result.certificate))) == result


def cells(trials, truth):
    return [
        f"{comb(trials, k)}*(a*p^{k}*(1-p)^{trials - k} + (1-a)*q^{k}*(1-q)^{trials - k}"
        f" - ({truth})^{k}*(1-{truth})^{trials - k})"
        for k in range(trials + 1)
    ]


@pytest.mark.parametrize("trials", [2, 3, 7, 20])
@pytest.mark.parametrize("truth", ["1/3", "0.05", "1/2"])
def test_theorem_2_from_the_probabilities(trials, truth):
    at = {"p": truth, "q": truth}
    assert pair(cells(trials, truth), at=at, nonnegative="a") == ("3/4", 1)


def test_theorem_2_from_the_kullback_information():
    model = ["a*(1-p)^2 + (1-a)*(1-q)^2", "2*a*p*(1-p) + 2*(1-a)*q*(1-q)", "a*p^2 + (1-a)*q^2"]
    truth = ["4/9", "4/9", "1/9"]
    divergence = " + ".join(f"{q}*log({q}/({p}))" for p, q in zip(model, truth, strict=True))
    assert pair(divergence, at={"p": "1/3", "q": "1/3"}, nonnegative="a") == ("3/4", 1)
    assert pair(divergence, bounds=dict.fromkeys("apq", (0, 1))) == ("3/4", 1)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        ("x*y - log(1 + x*y)", ("1/2", 2)),
        ("(1 + x^3)*log(1 + x^3) - x^3", ("1/6", 1)),
        ("-log(1 + x^2)/2 - log(1 - x^2)/2 + y^2", ("3/4", 1)),
        ("log(1 + x^2) + y^2", ("1", 1)),
        ("log(1 + x) - log(1 + y)", ("1", 1)),
        ("x - log(1 + x) - x^2/2", ("1/3", 1)),
        ("log(1 + x) - x + y^2", ("1", 2)),
        ("log(1 + s) + (1 + m^2)/(1 + s) - 1", ("1", 1)),
    ],
)
def test_sums_of_logarithms(f, expected):
    assert pair(f) == expected


@pytest.mark.parametrize(
    ("f", "options", "expected", "point"),
    [
        ("x^2*(x - 1)^4", {"bounds": {"x": (-2, 2)}}, ("1/4", 1), {"x": 1}),
        ("x^2*(x - 1)^4", {"bounds": {"x": (-2, 0.99)}}, ("1/2", 1), {"x": 0}),
        ("x^2*(x - 1)^4", {"bounds": {"x": (1, None)}}, ("1/4", 1), {"x": 1}),
        ("x^2*(x - 1)^2", {"bounds": {"x": (0, 1)}, "prior": "x"}, ("1/2", 1), {"x": 1}),
        ("(x - y)^2", {"bounds": {"x": (0, 1), "y": (1, 2)}}, ("1", 1), {"x": 1, "y": 1}),
        ("(x*y - y)^2", {"bounds": {"x": (-1, 1), "y": (-1, 1)}}, ("1/2", 2), {"x": 1, "y": 0}),
        # A disc touches the line y = 0, so the area where y² < ε is of order ε^(3/4).
        (
            "y^2",
            {"bounds": {"x": (-2, 2), "y": (-2, 2)}, "constraints": "1 - x^2 - (y - 1)^2"},
            ("3/4", 1),
            {"x": 0, "y": 0},
        ),
        (
            "(x^2 + y^2 - 2)^2*(x^2 + 2*y^2 + x*y^2 - 4)^2",
            {"bounds": {"x": (-3, 3), "y": (0, 3)}},
            ("1/2", 2),
            {"x": 1, "y": 1},
        ),
        ("x^2 + y^2", {"constraints": ["y", "x^3 - y"]}, ("2", 1), {"x": 0, "y": 0}),
        (
            "(1 - a + y^2)^2",
            {"at": {"a": 1}, "bounds": {"a": (0, 1)}},
            ("3/4", 1),
            {"a": 1, "y": 0},
        ),
    ],
)
def test_regions(f, options, expected, point):
    result = rbbm.learning_coefficient(f, **options)
    assert ((str(result.value), result.multiplicity), result.point) == (expected, point)


def test_the_deepest_point_may_be_irrational():
    result = rbbm.learning_coefficient(["x*(x^2 - 2)^2", "y"], bounds={"x": (0, 2), "y": (-1, 1)})
    assert result.point["x"] ** 2 == 2
    assert "irrational" in result.trusted[-1]


@pytest.mark.parametrize(
    ("trials", "options", "expected"),
    [
        (1, {}, ("1/2", 1)),
        (3, {"prior": "(a*(1-a))^(-3/4)"}, ("5/8", 1)),
        (3, {"prior": "(a*(1-a))^(-1/2)"}, ("3/4", 2)),
        (3, {"at": {"a": "1/2", "p": "1/3", "q": "1/3"}}, ("3/4", 1)),
        (3, {"at": {"p": "1/5", "q": "1/3"}}, ("1", 1)),
    ],
)
def test_beyond_theorem_2(trials, options, expected):
    options = {"at": {"p": "1/3", "q": "1/3"}, "nonnegative": "a", **options}
    assert pair(cells(trials, "1/3"), **options) == expected


def test_truth_on_the_boundary_of_the_range():
    moments = [f"a*p^{k} + (1-a)*q^{k}" for k in (1, 2, 3)]
    assert pair(moments, nonnegative="a p q") == ("1", 2)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        ("(a*b + c*d)^2", ("1/2", 1)),
        ("(a*b + c*d)^2 + z^4", ("3/4", 1)),
        ("(x^2 - y^3)^2", ("5/12", 1)),
        ("x^2 - 2*x*y^2 + y^4 + y^10", ("3/5", 1)),
        ("(x - y^2 - x^2)^2 + y^30", ("8/15", 1)),
        ("x^4 - 2*x^2*y^2 + y^4 + y^8", ("1/2", 2)),
        ("(x + y + z)^9000", ("1/9000", 1)),
        ("abs(x)^(1/3) + y^2", ("7/2", 1)),
        ("(a*tanh(b))^2", ("1/2", 2)),
        ("exp(x) - 1 - x + y^4", ("3/4", 1)),
        ("x - log(1 + x) + 1 - cos(y)", ("1", 1)),
        ("(exp(x) - exp(y))^2", ("1/2", 1)),
        ("(tanh(x) - sin(x))^2", ("1/6", 1)),
        ("(x/(1 + y) - x)^2", ("1/2", 2)),
        (["x^2 + y^2 - 5*z^2", "x^2*y^2 - 4*z^4"], ("5/8", 1)),
        (["sin(x) - y", "x - y"], ("2/3", 1)),
        (["x*y + z^3", "x*y + z^3 + z^2*x^2*y^2 + x*y"], ("2/3", 2)),
    ],
)
def test_pairs_with_a_short_derivation(f, expected):
    assert pair(f) == expected


def test_regular_models_of_many_parameters():
    assert pair([f"x{i} + x{i + 1}*x{i + 2}" for i in range(60)]) == ("30", 1)
    assert pair("+".join(f"x{i}^2" for i in range(200))) == ("100", 1)
    assert pair(["sin(x) + y", "x - y^2", "x*y + exp(y) - 1"]) == ("1", 1)


def test_monomial_ideal_is_one_linear_programme():
    from scipy.optimize import linprog

    from benchmarks.newton import monomials, random_exponents

    exponents = random_exponents()
    optimum = linprog([1] * 10, [[-2 * e for e in row] for row in exponents], [-1] * 200)
    result = rbbm.learning_coefficient(monomials(exponents))
    assert float(result.value) == pytest.approx(optimum.fun, rel=1e-9)
    assert [step["rule"] for step in result.certificate["below"]["steps"]] == ["below"]


@pytest.mark.parametrize("k", [1, 2, 5, 30])
def test_a_chain_of_products(k):
    """The best weights are the vertex covers of a path: k + 1 affinely independent ones."""
    assert pair([f"w{i}*w{i + 1}" for i in range(2 * k - 1)]) == (str(Fraction(k, 2)), k + 1)
