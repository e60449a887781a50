"""Example 1, Theorem 2 and the two figures of Yamazaki, Aoyagi and Watanabe, recomputed."""

from fractions import Fraction
from math import comb

from matplotlib.figure import Figure

from rbbm.newton.algorithm import make_nondegenerate
from rbbm.newton.diagram import NewtonDiagram
from rbbm.papers.findings import Claim, Findings
from rbbm.plot import newton
from rbbm.singular.coefficient import learning_coefficient

_TRUTHS = [(2, Fraction(1, 3)), (3, Fraction(1, 4)), (5, Fraction(1, 10)), (8, Fraction(2, 5))]


def findings() -> Findings:
    example = NewtonDiagram("w1^5 + w1^3*w2^3 + w1^2*w2^2 + w2^5")
    claims, diagrams = zip(*(_theorem_2(*truth) for truth in _TRUTHS), strict=True)
    figures = {"newton_figure_1": _figure(example), "newton_figure_2": _figure(diagrams[0])}
    return Findings([*_example_1(example), *claims], figures)


def _example_1(diagram: NewtonDiagram) -> list[Claim]:
    edges = [face for face in diagram.faces if face.dimension == 1]
    verdict, fan = diagram.is_nondegenerate(), diagram.fan()
    added = set(fan.subdivide().rays) - set(fan.rays)
    chart = diagram.chart([(3, 2), (1, 1)])
    u1, u2 = chart.variables
    return [
        (
            "Example 1: the diagram has four faces, and is non-degenerate",
            f"{len(edges)} edges, vertices {diagram.vertices}; non-degeneracy {verdict.status}",
            len(edges) == 4 and bool(verdict),
        ),
        (
            "Example 1: (3, 2) and (1, 1) are vectors of the subdivided fan",
            f"the fan has the rays {fan.rays}, and subdivision adds {tuple(sorted(added))}",
            {(3, 2), (1, 1)} <= {*fan.rays, *added},
        ),
        (
            "Example 1: in their chart, H = u1^10 u2^4 (u1^5 u2 + u1^5 u2^2 + 1 + u2)",
            f"H = {chart.common_factor}*({chart.remaining_factor})",
            chart.common_factor == u1**10 * u2**4
            and chart.remaining_factor == u1**5 * u2 + u1**5 * u2**2 + 1 + u2,
        ),
    ]


def _theorem_2(trials: int, truth: Fraction) -> tuple[Claim, NewtonDiagram]:
    """The claim, and the diagram after Algorithm 1."""
    cells, at = _cells(trials, truth), {"p1": truth, "p2": truth}
    changed = make_nondegenerate(cells, at=at, nonnegative="a")
    pole = max(changed.diagram.chart([(0, 1, 2), (1, 0, 0), (1, 0, 1)]).poles)
    result = learning_coefficient(cells, at=at, nonnegative="a")
    steps = ", ".join(f"{step.variable}' = {step.coordinate}" for step in changed.steps)
    claim = (
        f"Theorem 2: F(n) = 3/4 log n + O(1), for N = {trials} and p* = {truth}",
        f"Algorithm 1 takes {steps}; the paper's chart has the largest pole {pole}; "
        f"λ = {result.value}, m = {result.multiplicity}",
        changed.nondegenerate
        and -pole == result.value == Fraction(3, 4)
        and result.multiplicity == 1,
    )
    return claim, changed.diagram


def _cells(trials: int, truth: Fraction) -> list[str]:
    """p(k | w) − q(k). Near the truth, H is comparable with the sum of their squares."""
    return [
        f"{comb(trials, k)} * (a * p1^{k} * (1 - p1)^{trials - k} "
        f"+ (1 - a) * p2^{k} * (1 - p2)^{trials - k} - {truth**k * (1 - truth) ** (trials - k)})"
        for k in range(trials + 1)
    ]


def _figure(diagram: NewtonDiagram) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    solid = len(diagram.variables) == 3
    panels = [
        figure.add_subplot(1, 3, 1, projection="3d" if solid else None),
        figure.add_subplot(1, 3, 2),
        figure.add_subplot(1, 3, 3),
    ]
    newton.diagram(diagram, ax=panels[0])
    newton.fan(diagram.fan(), ax=panels[1])
    newton.fan(diagram.fan().subdivide(), ax=panels[2])
    titles = "(a) Newton diagram", "(b) fan", "(c) subdivided fan"
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title)
    return figure
