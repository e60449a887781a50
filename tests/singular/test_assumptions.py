"""What an answer rests on is checked: a model's domain, the prior's integral, exact numbers."""

import dataclasses
import json
import random
import warnings
from fractions import Fraction

import numpy as np
import pytest
import sympy

import rbbm
from rbbm import models
from rbbm.algebra.rounding import warn_if_rounded
from rbbm.algebra.symbolic import expression_from, tree_of
from rbbm.singular import prior
from rbbm.singular.proof.statement import Statement

SIGNED = dict.fromkeys(["a1", "a2", "a3"], (-1, 1))
SQUARE = dict.fromkeys("xy", (-1, 1))
X, Y = sympy.symbols("x y")


def pair(f, **options):
    result = rbbm.learning_coefficient(f, **options)
    return str(result.value), result.multiplicity


def sampled(f, **options):
    return rbbm.free_energy(f, 10, n_particles=1024, random_state=0, **options)


@pytest.mark.parametrize("call", [pair, sampled])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (models.binomial_mixture(4, trials=4), {"bounds": SIGNED}),
        (models.binomial_mixture(4, trials=4), {"bounds": SIGNED, "at": [0, 0, 0, *[0.5] * 4]}),
        (models.binomial_mixture(2, 3), {"bounds": {"a1": (0, 2)}}),  # the last weight
        (models.binomial_mixture(2, 3), {"bounds": {"`a1`": (None, 1)}}),
        (models.binomial_mixture(2, 3, 0), {"bounds": {sympy.Symbol("b1"): (-1, 1)}}),
        (models.poisson_mixture(2), {"bounds": {"b2": (-1, 2)}}),
        (models.gaussian_mixture(3), {"bounds": {"a2": ("-1/1000", 1)}}),
        (models.multinomial_mixture(2, 2, ["1/3"] * 3), {"bounds": {"a1": (0, np.inf)}}),
        (models.naive_bayes(3), {"bounds": {"b1_1": (0, 2)}}),
        (models.factor_analysis(3, 1), {"bounds": {"s1": (-1, 2)}}),
        (dataclasses.replace(models.binomial_mixture(5, 4), bounds=SIGNED), {}),
    ],
)
def test_bounds_cannot_leave_a_model(call, model, options):
    with pytest.raises(ValueError, match="leave the model"):
        call(model, **options)


def test_bounds_can_narrow_a_model_or_widen_a_choice_of_range():
    narrow = models.binomial_mixture(2, 3, "1/3", probability_range=("1/3", 1))
    assert pair(narrow) == ("1", 2)
    assert pair(narrow, bounds={"b1": (0, 1), "b2": (0, 1)}) == ("3/4", 1)
    assert pair(models.binomial_mixture(3, 4), bounds={"a1": (0, None)}) == ("1", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"a1": (0, None)}, "constraints": ["1 - a1"]},
        {"bounds": {"a1": (-1, 1)}, "nonnegative": "a1"},
        {"bounds": {"b1": (None, None)}, "at": ["1/2"] * 3},
        {"prior": "1/b1", "at": ["1/2"] * 3},
    ],
)
def test_only_the_region_that_counts_must_lie_in_the_model(options):
    assert pair(models.binomial_mixture(2, 3), **options) == ("3/4", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "(1 + 1e-9/(x^2 + y^2)^2)*cos(x)"},
        {"prior": "1 + 1e-9/(x^2 + y^2)^2", "constraints": "2 - abs(x)"},
    ],
)
def test_the_sampler_says_when_it_cannot_judge_a_prior(options):
    with pytest.warns(UserWarning, match="not shown to have an integral"):
        sampled("(x - 1/2)^2 + y^2", **options)
    assert sampled("x^2 + y^2", prior="1/(1.1 + cos(4*x)*sin(y))").converged


def test_an_edited_model_loses_its_closed_form():
    model = models.reduced_rank(3, 3, 2)
    model.bounds["w1_1_1"] = (1, 2)
    with pytest.raises(ValueError, match="no closed form"):
        rbbm.learning_coefficient(model, route="closed form")


@pytest.mark.parametrize("call", [pair, sampled])
@pytest.mark.parametrize("name", ["at", "bounds"])
def test_a_variable_given_twice(call, name):
    value = 0 if name == "at" else (-1, 1)
    for other in (X, "`x`"):
        with pytest.raises(ValueError, match="gives x twice"):
            call("x^2", **{name: {"x": value, other: value}})


@pytest.mark.parametrize("call", [pair, sampled])
@pytest.mark.parametrize(
    ("f", "options"),
    [
        ("x^2", {"bounds": {"x": (-2, 2)}, "prior": "(x^2-2)^(-2)"}),
        ("x^2", {"bounds": {"x": (-2, 2)}, "prior": "1/(x^2-2)"}),
        # Each factor is integrable by itself.
        ("(x - 1/2)^2 + y^2", {"bounds": SQUARE, "prior": "abs(x*y*(x + y))^(-2/3)"}),
        ("(x - 1/2)^2 + y^2", {"bounds": SQUARE, "prior": "abs(x^2 - y^3)^(-5/6)"}),
        ("(x - 1/2)^2 + y^2", {"bounds": SQUARE, "prior": "1/(x^2 + y^2)"}),
        ("x^2 + y^2", {"bounds": SQUARE, "at": [0, 0], "prior": "1/(x^2 + y^2)"}),
        ("x^2 + y^2", {"constraints": "x", "at": [0, 0], "prior": "(x^2 + y^4)^(-3/4)"}),
        (models.binomial_mixture(2, 3), {"prior": "1/((b1 - 1/5)^2 + (b2 - 1/5)^2)"}),
    ],
)
def test_a_prior_with_no_integral(call, f, options):
    with pytest.raises(ValueError, match="not integrable"):
        call(f, **options)


def test_a_local_value_needs_a_prior_on_the_stated_ranges():
    with pytest.raises(ValueError, match="diverges near x = sqrt"):
        pair("x^2", bounds={"x": (-1, 2)}, at=[0], prior="(x^2-2)^(-2)")
    assert pair("x^2", prior="(x^2-2)^(-2)") == ("1/2", 1)


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"prior": "abs(x*y*(x + y))^(-3/5)"}, "1/10"),
        ({"prior": "(x^2 + y^2)^(-3/4)"}, "1/4"),
        ({"prior": "(x^2 - 2)^(-2)"}, "1"),
        # The region is too thin at the pole for the integral to diverge.
        ({"prior": "abs(x + y)^(-3/2)", "constraints": ["x", "y"]}, "1/4"),
    ],
)
def test_a_prior_with_poles_and_an_integral(options, value):
    """In polar coordinates, a prior of degree −k gives λ = (2 − k)/2."""
    result = rbbm.learning_coefficient("x^2 + y^2", bounds=SQUARE, **options)
    assert str(result.value) == value
    assert rbbm.verify(result.certificate) == result


def test_a_certificate_for_a_prior_with_no_integral():
    """The steps hold, since the pole lies away from the true parameter."""
    proof = rbbm.learning_coefficient("x^2", bounds={"x": (-2, 2)}, prior="(x^2-2)^2").certificate
    proof["problem"]["prior"] = "(x^2-2)^(-2)"
    with pytest.raises(ValueError, match="rejected: the prior is not integrable"):
        rbbm.verify(proof)


def test_an_undecided_prior_is_taken_on_trust(monkeypatch):
    problem = rbbm.learning_coefficient("x^2 + y^2", bounds=SQUARE).certificate["problem"]
    monkeypatch.setattr(prior, "_LAST_EFFORT", 0)
    statement = Statement(problem | {"prior": "(x^2 + y^2)^(-3/4)"})
    assert "neither proven nor refuted" in prior.assumed(statement)[0]


@pytest.mark.parametrize(
    ("f", "options", "expected"),
    [
        # A square has λ = 1/2, and a fourth power 1/4.
        (sympy.expand((X - Y / 3.0) ** 2), {}, ("1/2", 1)),
        (sympy.Poly((X - Y / 7.0) ** 2), {}, ("1/2", 1)),
        (sympy.expand((X / 3.0 + 2 * Y / 7.0) ** 4), {}, ("1/4", 1)),
        (sympy.expand((X - 0.61 * Y) ** 2), {}, ("1/2", 1)),
        ([X - (0.1 + 0.2) * Y, X - 0.3 * Y], {}, ("1/2", 1)),
        ("(x - 1/3)^2", {"at": {"x": 1 / 3}}, ("1/2", 1)),
        ("(x + 2/3)^4", {"at": {"x": np.float32(-2 / 3)}}, ("1/4", 1)),
        # The prior's zero is the function's, so its power counts: (1 + 1)/2.
        ("(x - 1/3)^2", {"bounds": {"x": (1 / 3, 1)}, "prior": "x - 1/3"}, ("1", 1)),
        # A difference beyond rounding counts.
        ([X - 1.000000001 * Y, X - Y], {}, ("1", 1)),
    ],
)
def test_a_float_stands_for_the_simple_fraction_that_rounds_to_it(f, options, expected):
    assert pair(f, **options) == expected


def test_every_reader_of_exact_numbers_takes_the_fraction():
    square = sympy.expand((X - Y / 3.0) ** 2)
    assert rbbm.NewtonDiagram(square).is_nondegenerate().status == "refuted"
    # The two true units cancel, so this is the network whose truth is 0.
    assert pair(models.tanh_network(2, true_units=[(0.1 + 0.2, 1), (-0.3, 1)])) == ("2/3", 1)
    # The truth lies on the boundary of its range, which is an exception to Theorem 2.
    assert pair(models.binomial_mixture(2, 3, "1/3", probability_range=(1 / 3, 1))) == ("1", 2)
    assert pair(models.multinomial_mixture(2, 2, [1 / 3] * 3)) == ("3/2", 2)


@pytest.mark.parametrize(
    "f",
    [
        sympy.expand((X - np.pi * Y) ** 2),
        sympy.Poly((X - np.pi * Y) ** 2),
        sympy.expand((0.8137492837465123 * X - 1.2938475610293847 * Y) ** 2),
        sympy.expand((X - 0.61803399 * Y) ** 2),
        sympy.expand((X - 1.2345 * Y) ** 4),
        sympy.expand((X - Y / 3e13) ** 2),
        X**2 - 2 * 2**0.5 * X * Y + 2 * Y**2,
        sympy.expand((np.e * X + np.pi * Y + X * Y + 0.7 * X**2 - Y**3 / 7.0) ** 2),
    ],
    ids=range(8),
)
@pytest.mark.filterwarnings("ignore:.* looks like a rounded")
def test_a_power_that_was_expanded_in_floats_is_refused(f):
    with pytest.raises(ValueError, match="Leave the formula unexpanded"):
        rbbm.learning_coefficient(f)


def test_arbitrary_floats_are_read_as_they_print():
    draw = random.Random(0)
    monomials = [X**i * Y**j for i in range(3) for j in range(3)]
    for _ in range(30):
        f = sum(draw.gauss(0, 3) * monomial for monomial in monomials)
        read = expression_from(tree_of(f, {}), {})
        assert read == f.xreplace({c: sympy.Rational(str(c)) for c in f.atoms(sympy.Float)})


@pytest.mark.parametrize(
    ("f", "message"),
    [
        ("x^2 - 0.666667*x*y + 0.111111*y^2", "0.666667 looks like a rounded 2/3"),
        ([f"x - {0.1 + 0.2}*y", "x - 0.3*y"], "rounded 3/10"),
        (f"x - {np.float32(1 / 3)!s}*y", r"rounded 1/3\. It is read as exactly"),
        (f"x^2 - {2 * np.pi}*x*y + {np.pi**2}*y^2", "× .* looks like a rounded"),
        (X**2 + 2**0.5 * Y**2, r"rounded sqrt\(2\)"),
        ([X - sympy.Float("1.00000000000000000001") * Y, X - Y], r"rounded 1\."),
    ],
)
def test_a_decimal_that_looks_rounded_is_pointed_out(f, message):
    with pytest.warns(UserWarning, match=message) as caught:
        rbbm.learning_coefficient(f)
    assert [w.filename for w in caught] == [__file__]


@pytest.mark.parametrize(
    "call",
    [
        lambda: rbbm.NewtonDiagram("x^2 + 0.333333*y"),
        lambda: rbbm.make_nondegenerate("x^2 + 0.333333*y"),
        lambda: models.tanh_network(2, true_units=[(0.333333, 1), ("-1/3", 1)]),
        lambda: models.binomial_mixture(2, 3, "1/3", probability_range=(0.333333, 1)),
        lambda: models.regression("a*x", "x", {"a": 0.666667}),
    ],
)
def test_every_reader_of_exact_numbers_points_it_out(call):
    with pytest.warns(UserWarning, match="looks like a rounded"):
        call()


def test_the_advice_gives_the_value_that_was_meant():
    assert pair(sympy.expand((X - sympy.Rational(1, 3) * Y) ** 2)) == ("1/2", 1)
    assert pair(sympy.expand((X - 0.25 * Y) ** 2)) == ("1/2", 1)


@pytest.mark.parametrize("digits", [2, 4, 6, 8, 17])
def test_coefficients_that_are_meant_rarely_draw_the_warning(digits):
    warned = 0
    for seed in range(200):
        draw = random.Random(seed)
        terms = (f"({draw.gauss(0, 3):.{digits}g})*x^{k}" for k in range(draw.randint(1, 12)))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warn_if_rounded(" + ".join(terms))
        warned += bool(caught)
    assert warned <= 4


def test_a_number_of_thousands_of_digits():
    huge = 7 * 10**5000 + 1
    text = "7" + "0" * 4999 + "1"
    for f in (f"(x - {text}*y)^2", f"(x - 0.{text}*y)^2", (X - huge * Y) ** 2, "1e30000*x^2"):
        assert pair(f) == ("1/2", 1)
    result = rbbm.learning_coefficient(f"(x - {text})^2", at={"x": huge})
    assert rbbm.verify(json.loads(json.dumps(result.certificate))).point == {"x": huge}
    assert pair(models.poisson_mixture(2, Fraction(huge, 3))) == ("3/4", 1)
    assert rbbm.NewtonDiagram(f"(x - {text}*y)^2").is_nondegenerate().status == "refuted"
    assert rbbm.NewtonDiagram(f"x^2 + {text}*y").vertices == ((2, 0), (0, 1))


@pytest.mark.parametrize("number", ["1" + "0" * 30_103, "1e30103", "1e-30103", "1e" + "9" * 5000])
def test_a_number_of_too_many_bits(number):
    with pytest.raises(ValueError, match="bits in a number exceeds the limit of 100,000"):
        pair(f"{number}*x")


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.regression("a*(b*x+c*y+d*z+1)^60", "x y z", dict.fromkeys("abcd", 0)),
        lambda: models.regression("a*(b*x+c+d+e+1)^90", "x", dict.fromkeys("abcde", 0)),
        lambda: models.regression("a*sin((b*x+c+d+1)^200)", "x", dict.fromkeys("abcd", 0)),
        lambda: models.discrete(["exp(a)*(a+b+c+d+1)^20", "1/2"], [0.5, 0.5], at={}),
        lambda: models.regression("a*(b*x+c)^9999", {"x": [1]}, {"a": 0, "b": 0, "c": "1e9000"}),
        lambda: models.discrete(["(a+b+c+d+1)^200", "1/2"], [0.5, 0.5], at={}),
    ],
)
def test_a_model_past_a_limit_is_refused_before_it_is_expanded(build):
    """Expanded by SymPy, each would take from many minutes to days."""
    with pytest.raises(ValueError, match=r"exceeds the limit|no finite list|do not sum"):
        build()


@pytest.mark.parametrize("k", [17, 33, pytest.param(63, marks=pytest.mark.slow)])
def test_a_series_is_lengthened_as_far_as_the_manual_says(k):
    assert pair(["y-sin(x)", f"y-sin(x)+x^{k}"]) == (str(Fraction(k + 1, 2 * k)), 1)
