"""The learning coefficient of a function at a point."""

from rbbm.newton.display import listing
from rbbm.newton.limits import NEVER, TAYLOR_ORDERS, Deadline, LimitError
from rbbm.newton.problem import Formula, Point, Problem, Variables
from rbbm.singular.result import LearningCoefficient, expansions
from rbbm.singular.search import Search

_IDLE_ORDERS = 3  # the search gives up after this many longer series that improve no bound


def learning_coefficient(
    f: Formula,
    *,
    variables: Variables | None = None,
    at: Point | None = None,
    nonnegative: Variables = (),
    prior: Formula | None = None,
    timeout: float | None = 60,
) -> LearningCoefficient:
    """The pair (λ, m) of ``f`` at a point: exact where it is proven, and otherwise bounded.

    −λ is the largest pole of ∫|f|^z φ dw over a small neighbourhood, and m is its order.

    ``f`` is a formula or a SymPy expression; a list means the sum of its squares. It must vanish
    at the point ``at``: a mapping from names to rational numbers, or a sequence in the order of
    ``variables``; by default the origin. ``nonnegative`` names the variables that may not go below
    0. ``prior`` is φ: near the point, a monomial with rational exponents above −1, times factors
    that do not vanish. After about ``timeout`` seconds the best bounds so far are returned.

    >>> learning_coefficient("(a*b + c)^2 + 3*a^2*b^4")
    LearningCoefficient(value=3/4, multiplicity=1)
    """
    deadline = Deadline(timeout)
    problem = Problem(f, variables, at, nonnegative, prior)
    searches = _attempts(problem, deadline)
    last = searches[-1]
    lower, upper = max(s.lower for s in searches), min(s.upper for s in searches)
    if upper < lower:
        raise RuntimeError(f"a bug in rbbm: the proven bounds {lower} and {upper} contradict")
    # Longer series prove more, unless a limit cut the attempt short.
    proving = [s for s in reversed(searches) if s.lower == lower and s.upper == upper][:1]
    proving = proving or [s for s in searches if s.lower == lower or s.upper == upper]
    told = [_setting(problem), *(sentence for s in proving for sentence in s.sentences)]
    names = problem.space.names
    if lower == upper:
        value, m = lower.value, lower.multiplicity
        complexity, error = expansions(value, m)
        told.append(f"Hence $λ = {value}$ and $m = {m}$: ${complexity}$ and ${error}$.")
        return LearningCoefficient(value, m, value, value, names, None, tuple(told))
    reason = last.reason or "the bounds do not meet"
    told.append(f"The search stops, as {reason}. Proven: ${lower.value} ≤ λ ≤ {upper.value}$.")
    reason = reason.replace("$", "")
    return LearningCoefficient(None, None, lower.value, upper.value, names, reason, tuple(told))


def _attempts(problem: Problem, deadline: Deadline) -> list[Search]:
    """Searches with ever longer series, for as long as a remainder is in the way."""
    searches: list[Search] = []
    for order in TAYLOR_ORDERS:
        try:
            # Without a first reading there is no bound to return. The size limits end that one.
            ideal = problem.ideal(order, deadline if searches else NEVER)
        except LimitError as error:
            if not searches:
                raise
            searches[-1].reason = f"{searches[-1].reason}, and then {error}"
            break
        search = Search(ideal, problem.space, order, deadline)
        searches.append(search)
        if search.lower == search.upper or not search.wants_more_terms:
            break
        recent = [(s.lower, s.upper) for s in searches[-_IDLE_ORDERS - 1 :]]
        if recent.count(recent[0]) > _IDLE_ORDERS:
            break
    return searches


def _setting(problem: Problem) -> str:
    space = problem.space
    moved = [f"{name} = {x}" for name, x in zip(space.names, problem.point, strict=True) if x]
    text = f"The variables are ${listing(space.names)}$"
    text += f", measured from the point ${listing(moved)}$." if moved else ", near the origin."
    if space.nonnegative:
        signs = (f"{space.names[i]} ≥ 0" for i in sorted(space.nonnegative))
        text += f" They are confined to ${listing(signs)}$."
    if any(space.prior):
        powers = (f"|{name}|^({h})" for name, h in zip(space.names, space.prior, strict=True) if h)
        text += f" The prior is ${'*'.join(powers)}$."
    return text + " A pair is $(λ, m)$: the smaller has the smaller $λ$, or else the larger $m$."
