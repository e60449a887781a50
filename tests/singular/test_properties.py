"""Random problems whose pair is known by construction. No answer may ever be wrong."""

import random
import re
from fractions import Fraction

import pytest
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

import rbbm

NAMES = ("x", "y", "z")


def check(result, value, multiplicity):
    assert result.lower <= value <= result.upper, result
    assert not result.exact or (result.value, result.multiplicity) == (value, multiplicity)
    return result.exact


def least(pairs):
    return min(pairs, key=lambda pair: (pair[0], -pair[1]))


def expanded(formula):
    """The same polynomial with nothing left to recognise. The formulas here are the test's own."""
    import sympy

    return sympy.expand(sympy.sympify(formula))


def lines(draw):
    """Lines through the origin: the radius gives one pole, and each allowed line another."""
    slopes = draw.sample([-3, -2, -1, 1, 2, 3], draw.randint(1, 3))
    powers = [draw.randint(1, 4) for _ in slopes]
    axes = [draw.randint(0, 3) for _ in "xy"]
    prior = [draw.choice([0, 0, 1, Fraction(-1, 2)]) for _ in "xy"]
    signs = draw.choice(["", "x", "x y"])
    definite = draw.randint(0, 1)
    radial = Fraction(2 + sum(prior), sum(powers) + sum(axes) + 2 * definite)
    poles = [Fraction(1, k) for s, k in zip(slopes, powers, strict=True) if s > 0 or signs != "x y"]
    poles += [Fraction(1 + h) / k for h, k in zip(prior, axes, strict=True) if k]
    value = min([radial, *poles])
    factors = [f"(y - {s}*x)^{k}" for s, k in zip(slopes, powers, strict=True)]
    f = "*".join([*factors, f"x^{axes[0]}*y^{axes[1]}*(x^2 + x*y + y^2)^{definite}"])
    options = {"nonnegative": signs, "prior": f"x^({prior[0]})*y^({prior[1]})"}
    return f, options, (value, (radial == value) + (value in poles))


@pytest.mark.slow
def test_products_of_lines_with_signs_and_priors():
    draw, exact = random.Random(1), 0
    for i in range(200):
        f, options, expected = lines(draw)
        exact += check(
            rbbm.learning_coefficient(expanded(f) if i % 4 == 0 else f, **options), *expected
        )
    assert exact == 200


def disguised(draw, *, squared_out):
    """A monomial ideal, and the same after a change of coordinates and a mixing of generators."""
    ring = fmpq_mpoly_ctx.get(NAMES)
    x, y, z = ring.gens()
    points = [[draw.randint(0, 2) for _ in NAMES] for _ in range(draw.randint(1, 3))]
    plain = [ring.term(1, point) if any(point) else x**3 for point in points]
    tails = [0, 0, y, -z, y * z, z**2, x**2, x * y]
    images = [x + draw.choice(tails), y + draw.choice([0, 0, z, z**2, x * z]), 2 * z]
    moved = [g.compose(*images) for g in plain]
    moved[0] = moved[0] * (1 + y) + draw.choice([0, 1, x]) * sum(moved[1:])
    f = str(sum(g**2 for g in moved)) if squared_out else [str(g) for g in moved]
    return [str(g) for g in plain], f


@pytest.mark.parametrize(("squared_out", "count", "floor"), [(False, 80, 60), (True, 30, 20)])
def test_changes_of_coordinates_and_of_generators(squared_out, count, floor):
    draw, exact = random.Random(2), 0
    for _ in range(count):
        plain, f = disguised(draw, squared_out=squared_out)
        truth = rbbm.learning_coefficient(plain)
        exact += check(rbbm.learning_coefficient(f, timeout=1), truth.value, truth.multiplicity)
    assert exact >= floor


PARTS = [
    ("(x - y^2)^2 + y^10", Fraction(3, 5), 1),
    ("x^2*y^2", Fraction(1, 2), 2),
    ("(x^2 - y^3)^2", Fraction(5, 12), 1),
    ("(x^2 - 2*y^2)^2 + y^8", Fraction(1, 2), 2),
    ("(x*y + z)^2 + x^2*y^4", Fraction(3, 4), 1),
]


@pytest.mark.slow
@pytest.mark.parametrize("first", PARTS)
@pytest.mark.parametrize("second", PARTS)
def test_sums_and_products_in_separate_variables(first, second):
    (f, a, m), (g, b, n) = first, second
    g = re.sub("[xyz]", r"\g<0>2", g)
    assert check(rbbm.learning_coefficient(f"{f} + {g}"), a + b, m + n - 1)
    product = (a, m + n) if a == b else least([(a, m), (b, n)])
    assert check(rbbm.learning_coefficient(f"({f})*({g})"), *product)


def test_moving_the_point():
    draw = random.Random(3)
    for f, value, multiplicity in PARTS[:3]:
        at = {name: Fraction(draw.randint(-9, 9), draw.randint(1, 9)) for name in "xy"}
        moved = re.sub("[xy]", lambda match, at=at: f"({match[0]} - ({at[match[0]]}))", f)
        assert check(rbbm.learning_coefficient(expanded(moved), at=at), value, multiplicity)


SINGULAR = [
    (["a*b + c*d", "a*b^3 + c*d^3"], Fraction(2, 3), 1),
    (["a*b + c*d"], Fraction(1, 2), 1),
    (["a*c", "a*d", "b*c", "b*d"], Fraction(1), 2),
    (["a^2 - b^3", "c*d"], Fraction(11, 12), 2),
    (["a*b - c^2", "d^2"], Fraction(3, 4), 1),
]


def in_other_coordinates(draw, generators):
    """After renaming, rescaling, a triangular change and a mixing. Also the names' order."""
    ring = fmpq_mpoly_ctx.get(("a", "b", "c", "d"))
    w = draw.sample(ring.gens(), 4)
    images = [
        draw.choice([1, -1, 2, fmpq(-1, 3)]) * x
        + sum(draw.choice([0, 0, 0, 1, -2]) * y ** draw.randint(1, 2) for y in w[i + 1 :])
        for i, x in enumerate(w)
    ]
    moved = [fmpq_mpoly(g, ring).compose(*images) for g in generators]
    for i in range(len(moved)):
        moved[i] *= draw.choice([1, -3, 1 + w[0]])
        moved[i] += draw.choice([0, 1, w[1]]) * sum(moved[i + 1 :])
    return list(map(str, moved))


@pytest.mark.parametrize(("generators", "value", "multiplicity"), SINGULAR)
def test_singular_ideals_in_other_coordinates(generators, value, multiplicity):
    draw = random.Random(4)
    problems = [in_other_coordinates(draw, generators) for _ in range(5)]
    results = [rbbm.learning_coefficient(f, timeout=2) for f in problems]
    assert sum(check(result, value, multiplicity) for result in results) >= 3


@pytest.mark.slow
def test_the_global_pair_is_the_least_of_the_local_ones():
    """Σ of powers of distances: each point's pair is known, and so is the least in a box."""
    draw = random.Random(5)
    for _ in range(25):
        places = draw.sample([(i, j) for i in range(4) for j in range(4)], 3)
        orders = [(draw.randint(1, 3), draw.randint(1, 2)) for _ in places]
        f = "*".join(
            f"((x - {x})^{2 * i} + (y - {y})^{2 * j})"
            for (x, y), (i, j) in zip(places, orders, strict=True)
        )
        high, h = draw.randint(max(places[0][0], 1), 3), draw.choice([0, 1, Fraction(-1, 2)])
        local = {
            (x, y): (1 + h * (x == 0)) / Fraction(2 * i) + Fraction(1, 2 * j)
            for (x, y), (i, j) in zip(places, orders, strict=True)
            if x <= high
        }
        bounds = {"x": (0, high), "y": (0, None)}
        result = rbbm.learning_coefficient(f, bounds=bounds, prior=f"x^({h})")
        assert check(result, min(local.values()), 1)
        assert local[result.point["x"], result.point["y"]] == result.value
