"""From a network at given weights to its result. This runs in the worker.

The rank of the Jacobian bounds the pair from below, and the symmetries from above. Where the two
do not meet, the point is singular or a symmetry was missed, and a small network is resolved.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rbbm.algebra.identities import UndecidedError
from rbbm.algebra.limits import MAX_VARIABLES, LimitError
from rbbm.singular import checking, resolution
from rbbm.singular.certificate import SYMMETRY, envelope, lower_envelope
from rbbm.singular.layout import Layout
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import ProofError
from rbbm.singular.proof.minor import Minor
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.routes import network_of
from rbbm.singular.proof.symmetry import Symmetries
from rbbm.singular.result import LearningCoefficient, Report, trivial_bounds, with_bounds_of
from rbbm.singular.search import estimates, modular
from rbbm.singular.search.entries import entry_of
from rbbm.singular.search.invariance import SymmetrySearch
from rbbm.singular.search.kernel import Evaluator, Kernel
from rbbm.singular.search.minors import clear_minor, minor_of, with_hinges
from rbbm.singular.search.modular import Matrix
from rbbm.singular.search.passes import RESIDUES

# Past this many parameters the Jacobian's kernel is too large to hold, so only a minor is sought.
_MOST_FOR_SYMMETRIES = 5_000
# That minor is chosen from a part of the Jacobian with at most this many entries.
_LARGEST_JACOBIAN = 25_000_000


def resolve(job: tuple[dict[str, Any], Layout], report: Report) -> LearningCoefficient:
    """The job is a problem with a point and no region, and its layout."""
    problem, layout = job
    search = _ByRank(problem, layout, report)
    try:
        search.run()
    except (LimitError, ProofError) as error:
        search.update(reason=str(error))
    known = search.known
    if known.exact or len(known.variables) > MAX_VARIABLES:
        return known
    try:
        found = resolution.resolve(
            (problem, ()), lambda result: report(with_bounds_of(result, known))
        )
    except LimitError:
        if not known.lower:
            raise
        return known
    return with_bounds_of(found, known)


class _ByRank:
    """The search for a minor and for symmetries. ``known`` is what has been proven so far."""

    def __init__(self, problem: Mapping[str, Any], layout: Layout, report: Report) -> None:
        self._problem, self._layout, self._report = problem, layout, report
        names = tuple(name.strip("`") for name in problem["variables"])
        self.known = trivial_bounds(names, route=SYMMETRY)
        report(self.known)

    def update(self, **changes: Any) -> None:
        self.known = replace(self.known, **changes)
        self._report(self.known)

    def _take(self, proven: LearningCoefficient) -> None:
        self.known = with_bounds_of(proven, self.known)
        self._report(self.known)

    def run(self) -> None:
        network = network_of(self._problem)
        evaluator = Evaluator(network, network.circuit.outputs)
        size = evaluator.size
        # The outputs are Lipschitz in the parameters, so no network is above a regular one.
        place = dict(zip(network.names, network.point, strict=True))
        self.update(upper=Fraction(size, 2), point=place)
        spanning, rank, kernel = self._rank(evaluator)
        self.update(shows_from=estimates.shows_from(evaluator, spanning, rank, self._layout))

        # This bound is quick, and stands if the time runs out later.
        minor = clear_minor(evaluator, spanning, rank, range(size))
        self._prove_lower(network, minor)

        symmetries, fixed = Symmetries((), (), ()), tuple[int, ...]()
        if kernel and rank < min(size, evaluator.count):
            with suppress(LimitError):
                symmetries, fixed = self._symmetries(evaluator, kernel, minor)
        free = sorted(set(range(size)).difference(symmetries.held).union(fixed))
        is_decided = rank in (len(free), evaluator.count)
        columns = free if is_decided else range(size)
        if len(minor.parameters) < rank or not {*minor.parameters} <= {*columns}:
            minor = minor_of(evaluator, spanning, rank, columns)
        # Directions that neither bound accounts for may still move an output that is on its kink.
        whole = minor if is_decided else with_hinges(evaluator, minor, free)
        if whole:
            with suppress(ProofError, UndecidedError):
                return self._take(self._certified(network, whole, symmetries, fixed))

        # The pair is not proven, so each side gives the bound that it can.
        with suppress(ProofError, UndecidedError):
            symmetries.check(network.fixing(fixed))
            self.update(upper=Fraction(len(free), 2))
        self._prove_lower(network, minor)
        count = 2 * (self.known.upper - self.known.lower)
        self.update(
            reason=f"the Jacobian and the symmetries leave {count} of the directions open, so the "
            "point may be singular",
        )

    def _rank(self, evaluator: Evaluator) -> tuple[Matrix, int, Kernel | None]:
        """Generators that span the Jacobian's rows, its rank modulo a prime, and any kernel."""
        point, size, kernel, rank = evaluator.point(RESIDUES), evaluator.size, None, 0
        if size <= _MOST_FOR_SYMMETRIES and len(evaluator.smooth):
            kernel = Kernel(evaluator, point, evaluator.smooth)
            spanning, rank = kernel.generators, kernel.rank
            self.update(limited_by_inputs=estimates.is_limited(evaluator, kernel, self._layout))
        elif len(spanning := evaluator.smooth[: _LARGEST_JACOBIAN // size]):
            rank = len(modular.pivots(evaluator.jacobian(point, spanning)))
            self.update(limited_by_inputs=True if rank == evaluator.count else None)
        if not rank:
            raise LimitError("the Jacobian is 0 at the point, or kinks hide it")
        return spanning, rank, kernel

    def _symmetries(
        self, evaluator: Evaluator, kernel: Kernel, minor: Minor
    ) -> tuple[Symmetries, tuple[int, ...]]:
        """The symmetries, and the parameters that must keep their values for them to hold.

        Equal weights can give further symmetries: a layer norm whose gains are all 1, as they are
        at the start of training, commutes with rotations.
        """
        search, fixed = SymmetrySearch(evaluator, self._layout.shapes), tuple[int, ...]()
        network = evaluator.network
        if kernel.rank < search.generic_rank and not any(row.open for row in network.rows):
            copies, is_moved = Counter(network.point), kernel.moves
            tied = tuple(
                i for i, x in enumerate(network.point) if copies[x] > 1 and not is_moved[i]
            )
            if tied:
                smaller = network.fixing(tied)
                other = SymmetrySearch(
                    Evaluator(smaller, smaller.circuit.outputs), self._layout.shapes
                )
                if other.generic_rank + len(tied) == kernel.rank:
                    search, fixed = other, tied
        others = set(range(evaluator.size)).difference(minor.parameters)
        return search.symmetries(sorted(others.union(fixed))), fixed

    def _prove_lower(self, network: Network, minor: Minor) -> None:
        if (lower := Fraction(len(minor.parameters), 2)) > self.known.lower:
            certificate = lower_envelope(lower, problem=self._problem, minor=entry_of(minor))
            with suppress(ProofError, UndecidedError):
                self._take(replace(checking.by_minor(network, certificate), route=SYMMETRY))

    def _certified(
        self, network: Network, minor: Minor, symmetries: Symmetries, fixed: tuple[int, ...]
    ) -> LearningCoefficient:
        pair = Pair(Fraction(len(minor.parameters), 2), 1)
        parts = {"minor": minor, "fixed": fixed, "symmetries": symmetries}
        body = {name: entry_of(part) for name, part in parts.items()}
        return checking.by_symmetry(
            network, envelope(SYMMETRY, pair, problem=self._problem, **body)
        )
