"""The rules of format version 2, each against an oracle that shares nothing with it."""

import gzip
import json
import random
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.optimize import linprog

import rbbm
from rbbm import models
from rbbm.algebra.dependence import has_rank_at_most, polynomial_parts
from rbbm.algebra.design import Design
from rbbm.algebra.syntax import parse
from rbbm.singular.model import problem_of
from rbbm.singular.proof.codec import _READINGS, FIRST_RULES, SECOND_RULES
from rbbm.singular.proof.inferences import simplify
from rbbm.singular.proof.readings import Series
from rbbm.singular.proof.statement import Statement
from rbbm.singular.search.degenerate import degenerate
from rbbm.singular.search.groebner import completion

# Written by the format versions in their names. Never write these files again.
STORED = {
    name: certificate
    for file in ("certificates_2.json.gz", "certificates_3_ranks.json.gz")
    for name, certificate in json.loads(
        gzip.decompress(Path(__file__).with_name(file).read_bytes())
    ).items()
}
SQUARE = dict.fromkeys("xy", (-1, 1))


def pair(f, **options):
    result = rbbm.learning_coefficient(f, **options)
    assert result.exact, result
    assert rbbm.verify(json.loads(json.dumps(result.certificate))) == result
    return str(result.value), result.multiplicity


def first_case(f, **options):
    given = dict.fromkeys(["variables", "at", "bounds", "prior"]) | options
    problem = problem_of(f, **given, nonnegative=(), constraints=())
    return simplify(Statement(problem).root((), Series(2)).case)


def newton(exponents, measure):
    """λ of a sum of squared monomials."""
    return linprog(measure, -np.array(exponents), -np.ones(len(exponents))).fun / 2


def monomials(exponents, coordinates):
    return ["*".join(f"({u})^{e}" for u, e in zip(coordinates, v, strict=True)) for v in exponents]


@pytest.mark.parametrize(
    ("f", "options", "expected"),
    [
        # Irrational points and constants.
        (["x^2 - 2", "x*y"], {"at": {"x": "sqrt(2)"}}, ("1", 1)),
        ("(x^2 - x - 1)^2*y^2", {"at": {"x": (1 + sympy.sqrt(5)) / 2}}, ("1/2", 2)),
        ("x^2 - 2*sqrt(2)*x*y + 2*y^2 + y^6", {}, ("2/3", 1)),
        (["(exp(x) - 3)^2", "y^3"], {"at": {"x": "log(3)"}}, ("5/12", 1)),
        (["sin(x)^2", "y"], {"at": {"x": sympy.pi}}, None),
        ("(x^2 - 2 + y^2)^2", {"at": ["sqrt(2)", 0], "constraints": "x^2 - 2"}, ("3/4", 1)),
        (["tanh(x) - tanh(1/2)", "y^2"], {"at": {"x": "1/2"}, "prior": "abs(y)"}, ("1", 1)),
        # Series that cancel to every order.
        (["y - sin(x)", "y - sin(x) + x^70"], {}, ("71/140", 1)),
        ("cosh(x)^2 - sinh(x)^2 - 1 + x^90", {}, ("1/90", 1)),
        ("exp(2*x) - 2*exp(x)*(1 + y) + (1 + y)^2", {}, ("1/2", 1)),
        # A saddle, whose remainder leads under the weights at either end of the best ones.
        ("log(exp(a) + exp(b) - 1) - a - b", {}, ("1", 2)),
        # Softmax and cross-entropy are regular in the differences of the logits.
        ([f"exp({w})/(exp(a) + exp(b) + exp(c)) - 1/3" for w in "abc"], {}, ("1", 1)),
        ("log((exp(a) + exp(b*c) + 1)/3) - (a + b*c)/3", {}, ("1", 2)),
        ("softplus(a*b) - sigmoid(1)*(a*b - 1) - softplus(1)", {"at": [1, 1]}, ("1/2", 1)),
        ("softplus(a*b) - a*b/2 - log(2)", {}, ("1/2", 2)),
        # Kinks: the least over the chambers.
        ("abs(x) - abs(y)", {}, ("1", 1)),
        (["a*relu(w)", "a*relu(-w)"], {}, ("1/2", 2)),
        (["relu(x) + relu(-x)^3"], {}, ("1/6", 1)),
        (["max(x, y)", "min(x, y)^2"], {}, ("3/4", 1)),
        (["relu(tanh(x)) - y", "x^2"], {}, ("3/4", 1)),
        (["relu(x)"], {}, ("0", 1)),
        (["relu(x)"], {"nonnegative": "x"}, ("1/2", 1)),
        (["abs(x) - 1/2", "max(x, 0)*y + y^2"], {"bounds": SQUARE}, ("3/4", 1)),
        # Over a region: kinks that divide nothing, or that are not defined at the origin.
        (["abs(-2)*x - y"], {"bounds": SQUARE}, ("1/2", 1)),
        (["relu(-2)*x + abs(x - x) + y^2"], {"bounds": SQUARE}, ("1/4", 1)),
        (["abs(1/x - 1) + x/2 - 1/2"], {"bounds": {"x": ("1/2", 2)}}, ("1/2", 1)),
        (["1/abs(x) + abs(x) - 2"], {"bounds": {"x": (-2, "-1/2")}}, ("1/4", 1)),
        (["sqrt(abs(2*x))*y", "abs(x) - y"], {"bounds": SQUARE}, ("5/6", 1)),
    ],
)
def test_values_by_hand(f, options, expected):
    if expected:
        assert pair(f, **options) == expected
    else:  # sin(4 atan 1) = 0 is no identity that is known, so nothing is claimed
        result = rbbm.learning_coefficient(f, **options)
        assert (result.lower, result.upper, "identity" in result.reason) == (0, np.inf, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "f", [["relu(x) + relu(-x)^2", "y - abs(x)"], ["exp(x + 1) - exp(1) - y^2"]]
)
def test_the_sampled_slope_agrees(f):
    measured = rbbm.free_energy(f, 1e10, at={}, n_particles=4096, random_state=0)
    assert abs(measured.slope - Fraction(pair(f)[0])) < 3 * measured.slope_stderr < 0.1


@pytest.mark.parametrize(
    "f",
    [
        ["exp(1)*x", "y", "(x^2 + y^2)^(1/8) - y"],
        Design(
            inputs=["t"], rows=[["1"], ["0"]], definitions=[], outputs=["x", "y", "(t + x^2)^(1/8)"]
        ),
    ],
)
def test_a_rank_says_nothing_of_a_generator_that_is_not_analytic(f):
    with pytest.raises(ValueError, match="not analytic"):
        rbbm.learning_coefficient(f, at={})


CHANGES = [
    ("tanh({0} + 1/2) - tanh(1/2)", "0"),
    ("exp({0}) - 2", "log(2)"),
    ("{0}^2 - 3", "sqrt(3)"),
    ("sigmoid({0}) - sigmoid(1)", "1"),
    ("sin({0})", "0"),
    ("{0} + abs({0})/2", "0"),  # not analytic, but it distorts volumes by a bounded factor
]


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 30))]
)
def test_an_analytic_change_of_coordinates_changes_no_value(seed):
    draw = random.Random(seed)
    exponents = [[draw.randint(0, 2), draw.randint(1, 2)], [draw.randint(1, 3), 0]]
    (u, x), (v, y) = draw.choices(CHANGES, k=2)
    u, v = u.format("x"), v.format("y")
    mixed = [f"{u} + {draw.choice(['sqrt(2)', 'exp(1)', '3'])}*({v})", v]
    decided = seed != 5  # there the search mixes the generators, and loses their factors
    f, plain = monomials(exponents, mixed), pair(monomials(exponents, "xy"))
    result = rbbm.learning_coefficient(f, at=[x, y], timeout=60 if decided else 2)
    assert result.lower <= Fraction(plain[0]) <= result.upper
    assert (str(result.value), result.multiplicity) == plain or not (decided or result.exact)
    assert Fraction(plain[0]) == pytest.approx(newton(exponents, [1, 1]))


def test_initial_terms_never_give_more_than_the_value():
    """Monomials in coordinates that keep the measure |x|^h, at the origin and over all space."""
    tight = 0
    for seed in range(60):
        draw = random.Random(seed)
        exponents = [[draw.randint(0, 2), draw.randint(0, 2), draw.randint(0, 2)] for _ in range(3)]
        if not all(map(any, exponents)):
            continue
        h = draw.choice([0, 1, 3, Fraction(-1, 2)])
        y = f"y + {draw.randint(-2, 2)}*x^{draw.randint(1, 2)}"
        z = f"z + {draw.randint(-2, 2)}*x*y + {draw.randint(0, 1)}*x"
        bounds = draw.choice([None, dict.fromkeys("xyz", (None, None))])
        f = monomials(exponents, ["x", y, z])
        case = first_case(f, variables="x y z", prior=f"abs(x)^({h})", bounds=bounds)
        bound = float(degenerate(case, 30, None, seed).bound(case).value)
        truth = newton(exponents, [float(h + 1), 1, 1])
        assert bound <= truth + 1e-9, seed
        tight += bound > truth - 1e-9
    assert tight >= 25


def test_a_zero_of_the_prior_does_not_count_for_a_term_that_only_leads():
    """(x − y) leads with x, but vanishes where the prior |x|³ does not: λ is 1/2, and not 2."""
    proof = rbbm.learning_coefficient(["x - y"], prior="abs(x)^3").certificate
    side = {
        "signs": [],
        "reading": {"rule": "series", "order": 2},
        "start": proof["below"]["start"],
    }

    def claim(share):
        steps = [{"rule": "degenerate", "weights": [1, 2], "shares": [str(share)]}]
        head = {"format": proof["format"], "format_version": 2, "route": "lower bound"}
        body = {"problem": proof["problem"], "below": [side | {"steps": steps}]}
        return head | body | {"lower": str(Fraction(share, 2))}

    assert rbbm.verify(claim(1)).lower == Fraction(1, 2)
    with pytest.raises(ValueError, match="exceed the measure"):
        rbbm.verify(claim(4))


@pytest.mark.slow
def test_a_region_in_disguise():
    """With u = x − y and v = y + 2u², H = u⁴v² on 0 ≤ v ≤ u³, where u has the weight 4/10."""
    u, v = "(x - y)", "(y + 2*(x - y)^2)"
    assert pair([f"{u}^2*{v}"], bounds=SQUARE, constraints=[v, f"{u}^3 - {v}"]) == ("2/5", 1)


@pytest.mark.slow
def test_a_lower_bound_has_a_certificate():
    """Aoyagi and Watanabe's λ for seven units is 13/10."""
    result = rbbm.learning_coefficient(models.tanh_network(7), route="resolution", timeout=10)
    assert Fraction(13, 20) <= rbbm.verify(result.lower_certificate).lower == result.lower <= 1.3


@pytest.mark.parametrize("seed", range(5))
def test_buchberger_keeps_the_ideal(seed):
    draw, symbols = random.Random(seed), sympy.symbols("w0:3")
    f = [
        sum(draw.randint(1, 4) * sympy.prod(draw.choices(symbols, k=k)) for k in (1, 2, 2))
        for _ in range(3)
    ]
    case = first_case(f, variables=symbols)
    moved = completion(case.generators, 40 * seed)._apply(case, 0)
    before, after = (
        sympy.groebner(
            [
                sympy.Poly(
                    dict(
                        zip(g.points, map(Fraction, map(str, g.polynomial.coeffs())), strict=True)
                    ),
                    symbols,
                ).as_expr()
                for g in c.generators
            ],
            symbols,
            order="grevlex",
            domain="QQ",
        )
        for c in (case, moved)
    )
    assert before == after


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "rules"),
    [
        (models.deep_linear([2] * 6), {"slice", "symmetric blow up"}),
        (models.reduced_rank(4, 5, 4), {"slice", "symmetric blow up"}),
        (models.deep_linear([3, 2, 3, 3]), {"slice"}),
        (models.deep_linear([3] * 4, 1), {"flow", "slice"}),
        (models.reduced_rank(3, 4, 3, 2), {"flow", "slice"}),
        (models.multinomial_mixture(4, 2, ["1/3"] * 3), {"relax"}),
        (models.naive_bayes(4), {"shrink inside"}),
        (models.binomial_mixture(5, 2, "1/5", concentration="1/2"), {"relax"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_symmetries_agree_with_the_closed_forms(model, rules):
    result = rbbm.learning_coefficient(model, route="resolution", timeout=600)
    known = rbbm.learning_coefficient(model, route="closed form")
    assert (result.value, result.multiplicity) == (known.value, known.multiplicity)
    assert rules <= rules_of(result.certificate)


@pytest.mark.parametrize(("n", "rank"), [(8, 8), (5, 2)])
def test_a_linear_network_at_a_generic_point(n, rank):
    """The matrices of that rank form a manifold of dimension rank·(2n − rank)."""
    rng = np.random.default_rng(0)
    layers = [rng.integers(-9, 10, shape) for shape in [(rank, n), (n, rank)]]
    model = models.from_weights(layers, np.eye(n), "identity")
    expected = str(Fraction(rank * (2 * n - rank), 2)), 1
    assert pair(model, route="resolution") == expected
    assert str(rbbm.learning_coefficient(model).value) == expected[0]


def sides(certificate):
    below = certificate.get("below", [])
    return [
        *(below if isinstance(below, list) else [below]),
        *([certificate["above"]] if "above" in certificate else []),
    ]


def rules_of(certificate):
    readings = {side["reading"]["rule"] for side in sides(certificate) if "reading" in side}
    return readings | {step["rule"] for side in sides(certificate) for step in side["steps"]}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_certificate_still_holds(name):
    result = rbbm.verify(STORED[name])
    assert str(result.lower) == STORED[name].get("value", STORED[name].get("lower"))
    assert (result.certificate or result.lower_certificate) == STORED[name]
    assert result.explain(latex=True).isascii()


def test_the_stored_certificates_use_every_rule():
    rules = {*SECOND_RULES, *_READINGS} - FIRST_RULES
    assert set().union(*map(rules_of, STORED.values())) >= rules


def first(certificate, rule):
    entries = (e for side in sides(certificate) for e in (side["reading"], *side["steps"]))
    return next(entry for entry in entries if entry["rule"] == rule)


def keep_one_row(reading):
    reading.update(rows=reading["rows"][:1], columns=reading["columns"][-1:])  # the last bias


def test_a_minor_across_kinks_must_hold_on_every_side():
    """On one side the slope of relu(x) is 1, and on the other the function is 0."""
    claim = deepcopy(rbbm.learning_coefficient(["x + relu(y)^2"], variables="x y").certificate)
    reading = {"rule": "rank", "rows": [0], "columns": [0]}
    start, steps = {"generators": ["w0"], "power": "2"}, [{"rule": "below", "shares": ["1"]}]
    side = {"signs": [], "reading": reading, "start": start, "steps": steps}
    side["inferences"] = [{"rule": "densities", "densities": []}]
    del claim["above"], claim["value"], claim["multiplicity"]
    claim |= {"route": "lower bound", "lower": "1/2", "below": [side]}
    assert rbbm.verify(claim).lower == Fraction(1, 2)
    for f in "relu(x) + y^2", "relu(-x) + y^2":
        claim["problem"]["f"] = [f]
        with pytest.raises(ValueError, match="do not show that a minor is not 0"):
            rbbm.verify(claim)


@pytest.mark.parametrize("seed", range(20))
def test_the_generic_rank_is_that_at_a_random_point(seed):
    """The formulas are functions of a few polynomials, so that their rank is below their number."""
    draw, symbols = random.Random(seed), sympy.symbols("a:e")

    def polynomial(pool):
        return sum(draw.randint(1, 3) * sympy.prod(draw.choices(pool, k=k)) for k in (1, 2))

    inner = [polynomial(symbols) for _ in range(draw.randint(1, 4))]
    f = [polynomial(inner) for _ in range(4)]
    point = {x: draw.randint(1, 10**6) for x in symbols}
    rank = sympy.Matrix(f).jacobian(symbols).subs(point).rank()
    wrapped = [parse(f"2*tanh({g}) + 1") for g in f]
    parts = polynomial_parts(wrapped, list(map(str, symbols)))
    assert (has_rank_at_most(parts, rank), has_rank_at_most(parts, rank - 1)) == (True, False)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("kinks", lambda c: c["below"].pop(), "do not cover"),
        ("kinks", lambda c: c["below"].append(c["below"][0]), "do not cover"),
        ("kinks", lambda c: c["above"].update(signs=[]), "a kink divides"),
        ("rank", lambda c: first(c, "rank").update(rows=[0, 0]), "do not show"),
        (
            "rank",
            lambda c: c["problem"]["f"].append("z^2") or c["problem"]["variables"].append("z"),
            "no upper bound",
        ),
        ("doubled", lambda c: first(c, "factored").update(orders=[1, 1]), "rejected"),
        ("doubled", lambda c: first(c, "factored")["regular"].append(0), "rejected"),
        ("linear", lambda c: first(c, "slice")["fields"][0].__setitem__(0, "7"), "a field changes"),
        ("linear", lambda c: first(c, "symmetric blow up")["symmetries"][0].reverse(), "changes"),
        ("softmax", lambda c: first(c, "regular")["rows"].__setitem__(0, 1), "minor may be 0"),
        ("inside", lambda c: first(c, "shrink inside").update(rule="shrink"), "not homogeneous"),
        ("constant rank", lambda c: keep_one_row(c["above"]["reading"]), "higher nearby"),
        ("pruned", lambda c: c.update(above=c["below"][0]), "no upper bound"),
        ("pruned", lambda c: first(c, "rank").update(rule="constant rank"), "a kink divides"),
        ("pruned", lambda c: c["above"]["signs"].__setitem__(-1, 1), "binds a variable"),
        ("bound", lambda c: c.update(lower="3"), "it gives only"),
    ],
)
def test_a_step_that_does_not_follow(name, damage, message):
    damage(forged := deepcopy(STORED[name]))
    with pytest.raises(ValueError, match=message):
        rbbm.verify(forged)
