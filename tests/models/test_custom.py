import pytest
import sympy

import rbbm
from rbbm import models

CUBE = dict.fromkeys("apq", (0, 1))
CELLS = ["a*(1-p)^2 + (1-a)*(1-q)^2", "2*a*p*(1-p) + 2*(1-a)*q*(1-q)", "a*p^2 + (1-a)*q^2"]
TRUTH = ["4/9", "4/9", "1/9"]
ZERO = dict.fromkeys("abcd", 0)


def pair(model):
    result = rbbm.learning_coefficient(model)
    return str(result.value), result.multiplicity


@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        ((CELLS, TRUTH, CUBE), {}, ("3/4", 1)),
        ((CELLS, TRUTH, CUBE), {"prior": "a^(-3/4)"}, ("5/8", 1)),
        ((CELLS, TRUTH, CUBE), {"at": {"p": "1/5", "q": "1/3"}}, ("1", 1)),
        # The Kullback information is −log(1 − p), which is linear in p.
        ((["p", "1 - p"], [0, 1], {"p": (0, 1)}), {}, ("1", 1)),
        ((["p*q", "1 - p*q"], [0, 1], {"p": (0, 1), "q": (0, 1)}), {}, ("1", 2)),
        ((["1/(1 + exp(a*b))", "1/(1 + exp(-a*b))"], [0.5, 0.5]), {"at": {}}, ("1/2", 2)),
    ],
)
def test_discrete(arguments, options, expected):
    assert pair(models.discrete(*arguments, **options)) == expected


@pytest.mark.parametrize(
    ("formula", "inputs", "truth", "expected"),
    [
        ("a*tanh(b*x) + c*tanh(d*x)", "x", ZERO, ("2/3", 1)),
        ("a*sin(b*x) + c*sin(d*x)", "x", ZERO, ("2/3", 1)),
        ("a*(exp(b*x) - 1) + c*(exp(d*x) - 1)", "x", ZERO, ("3/4", 1)),
        ("a*x + b*y + c", "x y", {"a": 1, "b": 2, "c": 3}, ("3/2", 1)),
        # Two design points leave a quadratic one free direction.
        ("a + b*x + c*x^2", {"x": [0, 1]}, {"a": 1, "b": 2, "c": 3}, ("1", 1)),
        ("a*x/(1 + b*x)", "x", {"a": 0, "b": 0}, ("1/2", 1)),
        (["a*b*x", "a*c*x"], "x", {"a": 0, "b": 0, "c": 0}, ("1/2", 1)),
    ],
)
def test_regression(formula, inputs, truth, expected):
    assert pair(models.regression(formula, inputs, truth)) == expected


def test_regression_over_a_region_finds_the_deeper_point():
    a, b, x = sympy.symbols("a b x")
    local = models.regression(a * b * x, [x], {a: 0, b: 1})
    whole = models.regression(a * b * x, [x], {a: 0, b: 1}, {a: (-2, 2), b: (-2, 2)})
    assert (pair(local), pair(whole)) == (("1/2", 1), ("1/2", 2))


@pytest.mark.parametrize("bounds", [None, {"a": (-1, 1), "b": (0, 1)}])
def test_a_bump_that_narrows_to_nothing_is_refused(bounds):
    """Its Taylor coefficients stay large while its mean square goes to 0."""
    model = models.regression("a*b^2/(b^2 + x^2)", "x", {"a": 0, "b": 1}, bounds)
    assert rbbm.learning_coefficient(model, at={"b": 1}).value == 0.5
    with pytest.raises(ValueError, match="denominator vanishes"):
        rbbm.learning_coefficient(model, at=None if bounds else {})


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (models.discrete, (CELLS, [0.3, 0.3, 0.3], CUBE), "sum to exactly 1"),
        (models.discrete, (CELLS[:2], [0.5, 0.5], CUBE), "do not sum to 1"),
        (models.discrete, (CELLS, TRUTH), "give the parameters' bounds"),
        (models.discrete, (["__import__('os')", "1"], [0, 1], CUBE), "at character"),
        (models.regression, ("a*x + b", "x", {"a": 0}), "b must occur"),
        (models.regression, ("a*tanh(b*x^2)", "x", {"a": 0, "b": 0}), "no finite list"),
        (models.regression, ("a/x", "x", {"a": 0}), "divides by zero"),
        (models.regression, ("a*x", {"x": [0]}, {"a": 0}), "does not depend"),
    ],
)
def test_bad_input(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)
