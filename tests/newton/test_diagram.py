import random
from collections import Counter
from fractions import Fraction
from itertools import combinations
from math import prod

import pytest
import sympy
from scipy.optimize import linprog

import rbbm

EXAMPLE_1 = "w1^5 + w1^3*w2^3 + w1^2*w2^2 + w2^5"
w1, w2, x, y, z = sympy.symbols("w1 w2 x y z")


def test_example_1():
    diagram = rbbm.NewtonDiagram(EXAMPLE_1)
    assert diagram.vertices == ((5, 0), (2, 2), (0, 5))
    assert {(f.normal, f.compact, f.polynomial) for f in diagram.faces if f.dimension == 1} == {
        ((1, 0), False, w2**5),
        ((3, 2), True, w1**2 * w2**2 + w2**5),
        ((2, 3), True, w1**2 * w2**2 + w1**5),
        ((0, 1), False, w1**5),
    }
    assert diagram.face((2, 2)).vertices == ((2, 2),)
    assert diagram.is_nondegenerate().status == "proven"
    fan = diagram.fan()
    assert (fan.rays, fan.cones) == (((1, 0), (3, 2), (2, 3), (0, 1)), ((0, 1), (1, 2), (2, 3)))
    assert set(fan.subdivide().rays) - set(fan.rays) == {(2, 1), (1, 1), (1, 2)}
    chart = diagram.chart([(3, 2), (1, 1)])
    u1, u2 = chart.variables
    assert chart.substitution == ((w1, u1**3 * u2), (w2, u1**2 * u2))
    assert (chart.jacobian, chart.common_factor) == (u1**4 * u2, u1**10 * u2**4)
    assert chart.remaining_factor == u1**5 * u2 + u1**5 * u2**2 + 1 + u2
    assert chart.poles == (Fraction(-1, 2), Fraction(-1, 2))


def test_diagram_that_misses_the_axes():
    diagram = rbbm.NewtonDiagram("x^4*y^2 + x^6 + x^4*y^5")
    assert diagram.vertices == ((6, 0), (4, 2))
    face = diagram.face((1, 0))
    assert (face.level, face.compact, face.polynomial) == (4, False, x**4 * y**2 + x**4 * y**5)


def test_one_variable():
    diagram = rbbm.NewtonDiagram("x^3 + x^4")
    assert [face.polynomial for face in diagram.faces] == [x**3]
    assert diagram.chart(diagram.fan().subdivide().rays).poles == (Fraction(-1, 3),)


def test_analytic_functions():
    assert rbbm.NewtonDiagram("tanh(x) - sin(x) + y*log(1 + y)").vertices == ((3, 0), (0, 2))
    assert rbbm.NewtonDiagram("x/(1 - y) + x^2").face((1, 0)).polynomial == x / (1 - y)
    assert "O(" in str(rbbm.NewtonDiagram("x*exp(y)").face((1, 0)).polynomial)
    with pytest.raises(ValueError, match="no Taylor order"):
        rbbm.NewtonDiagram("y + exp(x)*exp(-x) - 1")


@pytest.mark.parametrize(
    "f",
    [
        "(x - y)^2",
        "x^4 - 4*x^2*y^2 + 4*y^4 + y^8",
        "(x*y + z*t)^2",
        "x^4*y^2 + x^2*y^4 + z^6 - 3*x^2*y^2*z^2",
        "(x^2 - 5*y^2)^2 + (z^2 - 7*y^2)^2 + x^2*y^2*z^2",
    ],
)
def test_refutation_has_a_true_witness(f):
    diagram = rbbm.NewtonDiagram(f)
    verdict = diagram.is_nondegenerate()
    assert verdict.status == "refuted"
    assert not verdict
    point = dict(zip(sympy.symbols(diagram.variables), verdict.witness, strict=True))
    assert all(value.is_real and value != 0 for value in point.values())
    assert {sympy.simplify(verdict.face.polynomial.diff(w).subs(point)) for w in point} == {0}


@pytest.mark.parametrize(
    ("f", "signs"),
    [
        ("(x^2 + y^2)^2", ""),
        ("x^2 - y^2", ""),
        ("(x + y)^2", "x y"),
        ("(x^2 + y^2 + z^2 - x*y - y*z)^2", ""),
    ],
)
def test_nondegenerate_over_the_allowed_reals(f, signs):
    assert rbbm.NewtonDiagram(f, nonnegative=signs).is_nondegenerate().status == "proven"


def test_time_limit_means_unknown():
    assert rbbm.NewtonDiagram("x^2 - y^2").is_nondegenerate(timeout=1e-9).status == "unknown"


def random_polynomial(seed):
    draw, symbols = random.Random(seed), sympy.symbols(f"w:{2 + seed % 3}")
    points = {tuple(draw.randint(0, 6 - len(symbols)) for _ in symbols) for _ in range(5)}
    points = sorted(point for point in points if any(point))
    terms = (draw.choice([-2, 1, 3]) * prod(map(pow, symbols, point)) for point in points)
    return sum(terms), symbols, points


@pytest.mark.parametrize("seed", range(18))
def test_charts_of_a_random_polynomial(seed):
    f, symbols, points = random_polynomial(seed)
    d = len(symbols)
    diagram = rbbm.NewtonDiagram(f, variables=symbols)
    fan = diagram.fan().subdivide()
    spans = [[fan.rays[i] for i in cone] for cone in fan.cones]

    # The cones fill the orthant's volume, and meet wall to wall.
    assert sum(Fraction(1, prod(map(sum, rays))) for rays in spans) == 1
    walls = Counter(wall for rays in spans for wall in combinations(rays, d - 1))
    for wall, count in walls.items():
        assert count == (2 if all(map(any, zip(*wall, strict=True))) else 1)

    charts = [diagram.chart(rays) for rays in spans]
    for chart in charts[:: 1 + len(charts) // 4]:
        assert f.subs(chart.substitution) == (chart.common_factor * chart.remaining_factor).expand()
        assert chart.remaining_factor.subs(dict.fromkeys(chart.variables, 0)) != 0
        images = sympy.Matrix([image for _, image in chart.substitution])
        assert images.jacobian(chart.variables).det(method="laplace") / chart.jacobian in (1, -1)

    pole = max(pole for chart in charts for pole in chart.poles)
    optimum = linprog([1] * d, [[-e for e in point] for point in points], [-1] * len(points))
    assert float(-pole) == pytest.approx(optimum.fun, rel=1e-9)
    result = rbbm.learning_coefficient(f.as_ordered_terms(), variables=symbols)
    order = max(chart.poles.count(pole) for chart in charts)
    assert (2 * result.value, result.multiplicity) == (-pole, order)


@pytest.mark.parametrize(
    ("rays", "message"),
    [
        ([(3, 2), (2, 3)], "determinant 5"),
        ([(1, 0), (0, 1)], "no one cone"),
        ([(1, 0)], "needs 2 rays"),
        ([(1, -1), (0, 1)], "non-negative"),
    ],
)
def test_bad_chart(rays, message):
    with pytest.raises(ValueError, match=message):
        rbbm.NewtonDiagram(EXAMPLE_1).chart(rays)


def test_chart_variables_differ_from_the_functions():
    diagram = rbbm.NewtonDiagram("u1^2 + u2^3")
    chart = diagram.chart([(3, 2), (1, 1)])
    pulled_back = diagram.function.subs(chart.substitution)
    assert sympy.expand(pulled_back - chart.common_factor * chart.remaining_factor) == 0


def test_few_vertices_among_many_terms():
    assert rbbm.NewtonDiagram("(x+y+z)^40").vertices == ((40, 0, 0), (0, 40, 0), (0, 0, 40))
