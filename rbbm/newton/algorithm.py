"""Algorithm 1: change variables until the Newton diagram is non-degenerate."""

from dataclasses import dataclass
from typing import Any

from rbbm.newton.change import Change
from rbbm.newton.diagram import Face, NewtonDiagram, is_decided
from rbbm.newton.expansion import Ratio
from rbbm.newton.germ import Germ, constant_term, initial_form
from rbbm.newton.ideal import Ideal
from rbbm.newton.limits import MAX_CHANGES, TAYLOR_ORDERS, Deadline, LimitError, require
from rbbm.newton.linear import Vector
from rbbm.newton.problem import Formula, Point, Problem, Variables
from rbbm.newton.squares import Square, find_square
from rbbm.newton.symbolic import expression_of, symbols_for


@dataclass(frozen=True)
class Step:
    """On ``face``, f has a repeated factor ζ + h. From here on ζ means ζ + h + h'.

    ``variable`` is ζ and ``coordinate`` is ζ + h + h', in the variables before the step.
    ``inverse`` is the old ζ in the variables after it, and ``diagram`` is the redrawn diagram.
    """

    face: Face
    variable: Any
    coordinate: Any
    inverse: Any
    diagram: NewtonDiagram

    def __repr__(self) -> str:
        return f"Step({self.variable}' = {self.coordinate}, for the face {self.face.polynomial})"


@dataclass(frozen=True)
class Transformation:
    """What Algorithm 1 reached. ``diagram`` is that of f in the last coordinates.

    Unless it is proven ``nondegenerate``, ``reason`` says why the algorithm stopped, and ``face``
    is the face at which it did, if there is one.
    """

    nondegenerate: bool
    steps: tuple[Step, ...]
    diagram: NewtonDiagram
    reason: str | None = None
    face: Face | None = None

    @property
    def function(self) -> Any:
        """f in the last coordinates, which keep the names of the first."""
        return self.diagram.function


def make_nondegenerate(
    f: Formula,
    *,
    variables: Variables | None = None,
    at: Point | None = None,
    nonnegative: Variables = (),
    timeout: float | None = 60,
) -> Transformation:
    """Run Algorithm 1 of Yamazaki, Aoyagi and Watanabe. The arguments are ``NewtonDiagram``'s.

    A ``nonnegative`` variable at its boundary is never replaced.

    >>> make_nondegenerate("(x - y^2)^2 + y^10").function
    x**2 + y**10
    """
    problem, deadline = Problem(f, variables, at, nonnegative), Deadline(timeout)
    best = None
    for order in TAYLOR_ORDERS:
        try:
            ideal, function = problem.ideal(order), problem.function(order)
        except LimitError:
            if best is None:
                raise
            break
        if is_decided(function.numerator):
            start = NewtonDiagram._of(problem.space, function, ideal)
            best, needs_more_terms = _run(start, order, deadline)
            if not needs_more_terms:
                break
    if best is None:
        raise ValueError(f"no Taylor order up to {order} decides the diagram of this function")
    return best


def _run(diagram: NewtonDiagram, order: int, deadline: Deadline) -> tuple[Transformation, bool]:
    """The outcome with series cut at ``order``, and whether a higher order might go further."""
    steps: list[Step] = []
    face = None

    def stopped(reason: str) -> Transformation:
        return Transformation(False, tuple(steps), diagram, reason, face)

    try:
        while True:
            normal, square, proven = _next_square(diagram, deadline)
            if normal is None:
                return Transformation(True, tuple(steps), diagram), False
            face = diagram.face(normal)
            if square is None:
                return stopped(_obstacle(face, proven)), False
            require(len(steps) + 1, MAX_CHANGES, "the number of changes of variable")
            change = Change(square.variable, square.coordinate, order, deadline)
            redrawn = _redrawn(diagram, change)
            if not is_decided(redrawn._function.numerator):
                reason = f"no Taylor order up to {order} decides the diagram after the next change"
                return stopped(reason), True
            symbols = symbols_for(diagram._space.symbols)
            coordinate = expression_of(square.coordinate, symbols)
            inverse = expression_of(change.inverse, symbols)
            steps.append(Step(face, symbols[square.variable], coordinate, inverse, redrawn))
            diagram, face = redrawn, None
    except LimitError as error:
        return stopped(str(error)), False


def _next_square(
    diagram: NewtonDiagram, deadline: Deadline
) -> tuple[Vector | None, Square | None, bool]:
    """A face that meets A1, or else a doubtful one; and whether it is proven degenerate."""
    germ = diagram._function.numerator
    sources = [*diagram._ideal.generators, germ]
    first, proven = None, False
    for normal, zeros in diagram._doubtful_faces(deadline):
        system = [initial_form(germ.polynomial, normal)]
        if square := find_square(normal, system, sources, diagram._space.free, 2):
            return normal, square, True
        if not proven:
            first, proven = normal, zeros.status == "some"
    return first, None, proven


def _obstacle(face: Face, proven: bool) -> str:
    if not proven:
        return f"it is not decided whether the face {face.polynomial} is degenerate"
    return (
        f"condition A1 fails on the face {face.polynomial.factor()}: it has no repeated factor "
        "ζ + h that a change of a free variable ζ would remove"
    )


def _redrawn(diagram: NewtonDiagram, change: Change) -> NewtonDiagram:
    top, bottom = map(change.apply, diagram._function)
    numerator, denominator = top.numerator * bottom.denominator, top.denominator * bottom.numerator
    if not numerator.remainder and not denominator.remainder:
        common = numerator.polynomial.gcd(denominator.polynomial)
        common /= constant_term(common)
        numerator, denominator = (Germ(g.polynomial / common) for g in (numerator, denominator))
    generators = tuple(change.apply(g).numerator for g in diagram._ideal.generators)
    ideal = Ideal(generators, diagram._ideal.power)
    return NewtonDiagram._of(diagram._space, Ratio(numerator, denominator), ideal)
