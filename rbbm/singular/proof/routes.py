"""The checks of the routes on which no formula is expanded: by symmetry, and at a minimum."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from flint import fmpq

from rbbm.algebra.balls import gradient
from rbbm.algebra.design import Design
from rbbm.algebra.expansion import exact
from rbbm.algebra.syntax import parse
from rbbm.singular.certificate import is_plain
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import ProofError, demand
from rbbm.singular.proof.codec import exactly, record, typed
from rbbm.singular.proof.minimum import demand_minimum
from rbbm.singular.proof.minor import Minor
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.replay import checked_problem
from rbbm.singular.proof.symmetry import Cut, Exchange, Identity, Step, Symmetries

STEPS: dict[str, type[Step]] = {"identity": Identity, "exchange": Exchange, "cut": Cut}


def _point(problem: Any) -> dict[str, str]:
    demand(is_plain(checked_problem(problem)), "the route needs a point, and no region or prior")
    demand({*problem["at"]} == {*problem["variables"]}, "the point must give each variable")
    return {name: problem["at"][name] for name in problem["variables"]}


def network_of(problem: Any) -> Network:
    point = _point(problem)
    return Network(Design(typed(problem["f"], dict)), point)


def loss_of(f: Any) -> Design:
    """A design whose last output is a row's loss. A formula is one with no inputs."""
    if isinstance(f, dict):
        return Design(f)
    for formula in [f] if isinstance(f, str) else f:
        parse(formula)  # so that no bracket of one formula closes in another
    outputs = [f] if isinstance(f, str) else [*f, " + ".join(f"({g})^2" for g in f)]
    return Design(inputs=[], rows=[[]], definitions=[], outputs=outputs)


def _symmetries(entry: Any) -> Symmetries:
    steps = []
    for step in typed(exactly(entry, "steps", "columns", "held")["steps"], list):
        rule = typed(typed(step, dict).get("rule"), str)
        demand(rule in STEPS, f"there is no rule {rule!r:.40}")
        steps.append(record(STEPS[rule], step, "rule"))
    columns, held = (typed(entry[key], tuple[int, ...]) for key in ("columns", "held"))
    return Symmetries(tuple(steps), columns, held)


def lower_by_minor(network: Network, entry: Any) -> Fraction:
    minor: Minor = record(Minor, entry)
    demand(not minor.hinges, "hinges give no bound without the symmetries")
    minor.check(network)
    return Fraction(len(minor.parameters), 2)


def pair_by_symmetry(network: Network, certificate: Mapping[str, Any]) -> Pair:
    """The symmetries need only be those of the network in which the ``fixed`` are constants."""
    minor: Minor = record(Minor, certificate["minor"])
    symmetries = _symmetries(certificate["symmetries"])
    fixed = typed(certificate["fixed"], tuple[int, ...])
    demand(not (fixed and minor.hinges), "hinges need symmetries that fix no parameter")
    held = set(symmetries.held).difference(fixed)
    is_onto = len(minor.generators) == len(network.rows) * len(network.circuit.outputs)
    is_slice = sorted([*minor.parameters, *held]) == list(range(len(network.names)))
    demand(is_slice or (is_onto and not minor.hinges), "some directions are not accounted for")
    demand(minor.parameters, "the function is zero everywhere")
    minor.check(network)
    symmetries.check(network.fixing(fixed))
    return Pair(Fraction(len(minor.parameters), 2), 1)


class _Rationals:
    """Exact arithmetic, for quotients of polynomials."""

    def number(self, value: fmpq) -> Any:
        return value

    def call(self, function: str, x: Any) -> Any:
        raise ProofError("a minimum at the point itself needs a quotient of polynomials")

    def root(self, x: Any, degree: int) -> Any:
        return self.call("root", x)


def pair_at_minimum(certificate: Mapping[str, Any]) -> tuple[Pair, Network]:
    """With ``near``, the function is the loss less its minimum, which is near the point. Without
    it the function is the loss itself, and the minimum must be 0 and at the point.
    """
    problem, radius = certificate["problem"], typed(certificate["radius"], Fraction)
    point, design = _point(problem), loss_of(problem["f"])
    symmetries = _symmetries(certificate["symmetries"])
    free = sorted(set(range(len(point))).difference(symmetries.held))
    centre, box = Network(design, point), Network(design, point, free, radius)
    symmetries.check(box)
    demand_minimum(centre, box, free, radius)
    if not typed(certificate["near"], bool):
        place = dict(zip(centre.names, map(exact, centre.point), strict=True))
        value, slopes = gradient(parse(typed(problem["f"], str)), place, _Rationals())
        demand(not value and not any(slopes.values()), "the point is no zero, or not critical")
    return Pair(Fraction(len(free), 2), 1), centre
