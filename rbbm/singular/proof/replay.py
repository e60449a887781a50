"""The checker. A certificate proves a pair from both sides.

``below`` is a tree of steps, in which every branch ends with a lower bound or with no point.
``above`` is one path of steps, which ends at a point with an upper bound.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from rbbm.algebra.design import PARTS
from rbbm.algebra.linear import Vector
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import Case, ProofError, demand
from rbbm.singular.proof.codec import (
    FIRST_RULES,
    SECOND_RULES,
    THIRD_RULES,
    decoded,
    exactly,
    reading_of,
    typed,
)
from rbbm.singular.proof.degeneration import Degenerate
from rbbm.singular.proof.ends import Above, Below, Empty, Unsolvable
from rbbm.singular.proof.inferences import Drawn, simplify
from rbbm.singular.proof.numbers import Point
from rbbm.singular.proof.readings import Reading, Root, Series
from rbbm.singular.proof.solver import conditions_of
from rbbm.singular.proof.statement import Statement
from rbbm.singular.proof.steps import Step

Path = Sequence[tuple[Case, Step, int]]  # each case, the step taken in it, and the branch

_RULES_OF_VERSION = {1: FIRST_RULES, 2: SECOND_RULES, 3: THIRD_RULES}
_PARTS = "f", "variables", "at", "nonnegative", "bounds", "constraints", "prior"


class Witness(NamedTuple):
    """An upper bound: the steps that lead to a case, and a point of it."""

    pair: Pair
    path: Path
    case: Case
    end: Above


class Side(NamedTuple):
    """Steps that start from one reading of one chamber."""

    signs: Vector
    reading: Reading
    start: Any
    steps: list[Any]
    inferences: list[Any] | None  # on the first case. Before version 3, a proof lists none.


def start_of(root: Case) -> dict[str, Any]:
    """What a certificate shows of the first case: H is of the size of Σ|generator|^power."""
    return {"generators": [g.text for g in root.generators], "power": str(root.power)}


def attained(path: Path, end: Above) -> Point:
    """The point of the upper bound, in the first case's coordinates."""
    point: Point = end.point
    for case, step, _ in reversed(path):
        point = step.pulled_back(case, point)
    return point


def statement_of(certificate: Mapping[str, Any]) -> Statement:
    with _within("the problem"):
        return Statement(checked_problem(certificate.get("problem")))


def sides_of(certificate: Mapping[str, Any], key: str) -> list[Side]:
    """The sides under the key "above" or "below".

    A long side names its chamber and its reading, and "below" has a list of those. A short side
    has no chamber and is read by series. Version 1 has only short sides, version 2 only long ones,
    and later versions have either.
    """
    version, sides = certificate["format_version"], []
    short = version == 1 or (version >= 3 and isinstance(certificate["below"], dict))
    is_list = key == "below" and not short
    for given in typed(certificate[key], list) if is_list else [certificate[key]]:
        side, listed = _apart(given, version >= 3)
        exactly(side, "start", "steps", *(["order"] if short else ["signs", "reading"]))
        steps = typed(side["steps"], list)
        rules = [typed(typed(entry, dict).get("rule"), str) for entry in steps]
        known = version not in _RULES_OF_VERSION or _RULES_OF_VERSION[version].issuperset(rules)
        demand(known, f"a rule is no part of version {version}")
        reading = Series(typed(side["order"], int)) if short else reading_of(side["reading"])
        sides.append(
            Side(typed(side.get("signs", []), Vector), reading, side["start"], steps, listed)
        )
    return sides


def _apart(entry: Any, listing: bool) -> tuple[Any, list[Any] | None]:
    """An entry without its inferences, and those, if the proof is one that lists them."""
    if not listing:
        return entry, None
    rest = dict(typed(entry, dict))
    return rest, typed(rest.pop("inferences", []), list)


def _as_listed(listed: Any, draw: Callable[[Drawn | None], Case | None]) -> Case | None:
    """The case that ``draw`` simplifies. The proof must list exactly the inferences drawn."""
    if listed is None:
        return draw(None)
    drawn: Drawn = []
    case = draw(drawn)
    for number, (given, due) in enumerate(zip_longest(listed, drawn, fillvalue=())):
        if given != due:
            raise ProofError(f"inference {number} does not follow: expected {due or 'none'!r:.200}")
    return case


def replay_below(statement: Statement, sides: Sequence[Side], claim: Pair) -> list[str]:
    """Returns the steps that rest on the solver."""
    codes = sorted(side.signs for side in sides)
    distinct = not any(a == b[: len(a)] for a, b in pairwise(codes))
    whole = sum(Fraction(1, 2 ** len(code)) for code in codes) == 1
    demand(distinct and whole, "the chambers do not cover the region once")
    trusted = []
    for side in sides:
        where = f" in the chamber {list(side.signs)}" if side.signs else ""
        case = _first(statement, side)[1]
        unsolvable = check_below(case, side.steps, claim, listing=side.inferences is not None)
        trusted += [
            f"step {number} below{where}: z3 finds no real solution of {conditions}"
            for number, conditions in sorted(unsolvable.items())
        ]
    return trusted


def replay_above(statement: Statement, side: Side, claim: Pair) -> Witness:
    root, case = _first(statement, side)
    demand(root.exact, "the reading gives no upper bound")
    path: list[tuple[Case, Step, int]] = []
    for number, given in enumerate(side.steps):
        with _within(f"step {number} above"):
            if case is None:
                raise ProofError("the case has no point")
            entry, listed = _apart(given, side.inferences is not None)
            rule = decoded(entry, case.size, "branch")
            if isinstance(rule, Above):
                demand((pair := rule.bound(case)) == claim, f"it gives {pair}, not {claim}")
                demand(
                    number == len(side.steps) - 1 and not listed, "further steps follow the last"
                )
                return Witness(pair, path, case, rule)
            if not isinstance(rule, Step):
                raise ProofError("the rule gives no upper bound")
            path.append((case, rule, typed(entry.get("branch"), int)))
            case = _as_listed(listed, partial(rule.child, case, path[-1][2]))
    raise ProofError("the steps above reach no point")


def checked_problem(problem: Any) -> dict[str, Any]:
    """The problem, once each part is known to have its type."""
    texts = tuple[str, ...]
    exactly(problem, *_PARTS)
    f, at, bounds, prior = (problem[k] for k in ("f", "at", "bounds", "prior"))
    if isinstance(f, dict):
        for key, value in exactly(f, *PARTS).items():
            typed(value, texts if key in ("inputs", "outputs") else tuple[tuple[str, ...], ...])
    else:
        typed(f, texts if isinstance(f, list) else str)
    for name in ("variables", "nonnegative", "constraints"):
        typed(problem[name], texts)
    typed([] if at is None else list(typed(at, dict).values()), texts)
    typed([] if prior is None else [prior], texts)
    for ends in () if bounds is None else typed(bounds, dict).values():
        demand(len(typed(ends, list)) == 2, "a range needs two ends")
        typed([end for end in ends if end is not None], texts)
    return dict(problem)


def _first(statement: Statement, side: Side) -> tuple[Root, Case | None]:
    with _within("the problem"):
        root = statement.root(side.signs, side.reading)
        demand(side.start == start_of(root.case), "it is not the one that the proof starts from")
        return root, _as_listed(side.inferences, partial(simplify, root.case))


def check_below(
    root: Case | None, entries: list[Any], claim: Pair, *, listing: bool
) -> dict[int, str]:
    """An entry serves each case that leads to it. Equal cases are checked once."""
    unsolvable, seen, waiting = {}, set(), [(0, root)]
    demand(entries, "there are no steps below")
    while waiting:
        number, case = visit = waiting.pop()
        if visit in seen:
            continue
        seen.add(visit)
        case = replace(case, relaxed=()) if case and case.relaxed else case
        with _within(f"step {number} below"):
            entry, lists = _apart(entries[number], listing)
            rule = decoded(entry, case.size if case else 1, "then")
            demand(isinstance(rule, Step) or not lists, "an end has no inferences")
            demand(isinstance(rule, Empty) == (case is None), "the case is empty or it is not")
            if case is None:
                continue
            if isinstance(rule, Below | Degenerate):
                demand((pair := rule.bound(case)) >= claim, f"it gives only {pair}, not {claim}")
            elif isinstance(rule, Unsolvable):
                rule.check(case)
                unsolvable[number] = ", ".join(f"{p.text} {r} 0" for p, r in conditions_of(case))
            elif isinstance(rule, Step):
                then, count = typed(entry["then"], tuple[int, ...]), rule.branches(case)
                demand(len(then) == count, f"it has {count} branches, and {len(then)} are given")
                demand(all(number < n < len(entries) for n in then), "a branch is no later step")
                demand(not lists or len(lists) == count, "each branch needs a list of inferences")
                for branch, n in enumerate(then):
                    listed = typed(lists[branch], list) if lists else lists
                    waiting.append((n, _as_listed(listed, partial(rule.child, case, branch))))
            else:
                raise ProofError("the rule gives no lower bound")
    demand(
        len({number for number, _ in seen}) == len(entries), "no branch leads to some step below"
    )
    return unsolvable


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ProofError(f"{place}: {error}") from None


def claim_of(certificate: Mapping[str, Any]) -> Pair:
    value, multiplicity = certificate.get("value"), certificate.get("multiplicity")
    return Pair(typed(value, Fraction), typed(multiplicity, int))
