import pickle
from fractions import Fraction

import pytest
import sympy

import rbbm

a, b, c, d, p1, p2, x, y, z = sympy.symbols("a b c d p1 p2 x y z")


@pytest.mark.parametrize(
    ("trials", "truth"), [(2, "1/2"), (2, "1/7"), (3, "1/3"), (4, "3/10"), (6, "1/100")]
)
def test_theorem_2_through_the_papers_chart(trials, truth):
    truth = sympy.Rational(truth)

    def binomial(k, p):
        return sympy.binomial(trials, k) * p**k * (1 - p) ** (trials - k)

    cells = [
        a * binomial(k, p1) + (1 - a) * binomial(k, p2) - binomial(k, truth)
        for k in range(trials + 1)
    ]
    at = {p1: truth, p2: truth}
    assert rbbm.NewtonDiagram(cells, at=at).is_nondegenerate().status == "refuted"
    result = rbbm.make_nondegenerate(cells, at=at, nonnegative=[a])
    (step,) = result.steps
    assert (step.variable, step.coordinate) == (p2, sympy.expand(a * p1 + (1 - a) * p2))
    assert result.nondegenerate
    assert result.diagram.vertices == ((2, 4, 0), (0, 0, 2))
    chart = result.diagram.chart([(0, 1, 2), (1, 0, 0), (1, 0, 1)])
    u1, _, u3 = chart.variables
    assert (chart.jacobian, chart.common_factor) == (u1**2 * u3, u1**4 * u3**2)
    fan = result.diagram.fan().subdivide()
    ratios = (Fraction(sum(r), level) for r in fan.rays if (level := result.diagram.face(r).level))
    assert -max(chart.poles) == min(ratios) == Fraction(3, 4)


@pytest.mark.parametrize(
    ("f", "vertices"),
    [
        ((x - y) ** 2, ((2, 0),)),
        ((x - y**2) ** 2 + y**10, ((2, 0), (0, 10))),
        ((x - y**2 - x**2) ** 2, ((2, 0),)),
        ((x - y - y**2 - y**3) ** 2 + y**12, ((2, 0), (0, 12))),
        ((a * b + c) ** 2 + 3 * a**2 * b**4, ((2, 4, 0), (0, 0, 2))),
        ((x + y * z + x * z) ** 2 + (y - z**2) ** 2 + z**8, ((2, 0, 0), (0, 2, 0), (0, 0, 8))),
        ((x**2 - y**2) ** 2 + y**8, ((8, 0), (2, 2), (0, 8))),
    ],
)
@pytest.mark.parametrize("form", [sympy.Id, sympy.expand])
def test_undoing_the_steps_gives_back_the_function(f, vertices, form):
    result = rbbm.make_nondegenerate(form(f))
    assert result.nondegenerate
    assert result.diagram.vertices == vertices
    function = result.function
    for step in reversed(result.steps):
        function = function.subs(step.variable, step.coordinate)
    assert sympy.cancel(function - f) == 0


def test_endless_shift_keeps_its_remainder():
    result = rbbm.make_nondegenerate("(x - y^2 - x^2)^2 + x^7")
    assert result.diagram.vertices == ((2, 0), (0, 14))
    assert "O(" in str(result.steps[0].inverse)


def test_result_travels_between_processes():
    result = pickle.loads(pickle.dumps(rbbm.make_nondegenerate("(x - y^2)^2 + y^10")))
    assert result.diagram.face((5, 1)).polynomial == x**2 + y**10


def test_nothing_to_do():
    result = rbbm.make_nondegenerate("x - y^2")
    assert (result.nondegenerate, result.steps, result.function) == (True, (), x - y**2)


def test_the_open_problem_names_its_face():
    result = rbbm.make_nondegenerate("(a*b + c*d)^2 + (a*b^3 + c*d^3)^2")
    assert not result.nondegenerate
    assert result.face.polynomial == sympy.expand((a * b + c * d) ** 2)
    assert result.reason.startswith("condition A1 fails on the face (a*b + c*d)**2")


def test_a_constrained_variable_is_not_replaced():
    assert rbbm.make_nondegenerate("(x - y)^2", nonnegative="x").steps[0].variable == y
    assert not rbbm.make_nondegenerate("(x - y)^2", nonnegative="x y").nondegenerate


@pytest.mark.parametrize("f", ["(x*y*(x + y))^2", "(y^2 + z^2 - x^2)^2"])
def test_changes_that_go_in_circles_stop(f):
    result = rbbm.make_nondegenerate(f)
    assert not result.nondegenerate
    assert "A1 fails" in result.reason
