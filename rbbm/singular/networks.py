"""From a network at given weights to its result. This runs in the worker.

The rank of the Jacobian bounds the pair from below, and the symmetries from above. Where the two
do not meet, the point is singular or a symmetry was missed, and a small network is resolved.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rbbm.algebra.limits import MAX_VARIABLES, LimitError
from rbbm.singular import checking, resolution
from rbbm.singular.certificate import SYMMETRY, envelope, lower_envelope
from rbbm.singular.layout import Layout
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.case import ProofError
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.routes import network_of
from rbbm.singular.proof.symmetry import Symmetries
from rbbm.singular.result import LearningCoefficient, with_bounds_of
from rbbm.singular.search import meaning, modular
from rbbm.singular.search.entries import entry_of
from rbbm.singular.search.invariance import Search
from rbbm.singular.search.kernel import Kernel, Sampler
from rbbm.singular.search.minors import minor_of, with_hinges
from rbbm.singular.search.passes import RESIDUES

Report = Callable[[LearningCoefficient], None]

MOST_FOR_SYMMETRIES = 5_000  # parameters, past which the kernel is too large to be held
_LARGEST_JACOBIAN = 25_000_000  # entries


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
    def __init__(self, problem: Mapping[str, Any], layout: Layout, report: Report) -> None:
        self._problem, self._layout, self._report = problem, layout, report
        names = tuple(name.strip("`") for name in problem["variables"])
        self.known = LearningCoefficient(None, None, Fraction(0), math.inf, names, route=SYMMETRY)
        report(self.known)

    def update(self, **changes: Any) -> None:
        self.known = replace(self.known, **changes)
        self._report(self.known)

    def _take(self, proven: LearningCoefficient) -> None:
        self.known = with_bounds_of(proven, self.known)
        self._report(self.known)

    def run(self) -> None:
        network = network_of(self._problem)
        sampler = Sampler(network, network.circuit.outputs)
        point, size = sampler.point(RESIDUES), sampler.size
        if size <= MOST_FOR_SYMMETRIES and len(sampler.smooth):
            kernel = Kernel(sampler, point, sampler.smooth)
            spanning, rank = kernel.generators, kernel.rank
            self.update(limited_by_inputs=meaning.is_limited(sampler, kernel, self._layout))
        elif len(spanning := sampler.smooth[: _LARGEST_JACOBIAN // size]):
            rank = len(modular.pivots(sampler.jacobian(point, spanning)))
            self.update(limited_by_inputs=True if rank == sampler.count else None)
        else:
            rank = 0
        if not rank:
            raise LimitError("the Jacobian is 0 at the point, or kinks hide it")
        self.update(shows_from=meaning.shows_from(sampler, spanning, rank, self._layout))

        symmetries = Symmetries((), (), ())
        if rank < min(size, sampler.count) and size <= MOST_FOR_SYMMETRIES:
            with suppress(LimitError):
                symmetries = Search(sampler, self._layout.shapes).symmetries()
        free = sorted(set(range(size)).difference(symmetries.held))
        is_decided = rank in (len(free), sampler.count)
        minor = minor_of(sampler, spanning, rank, free if is_decided else range(size))
        whole = minor if is_decided else with_hinges(sampler, minor, free)
        if whole:
            with suppress(ProofError):
                return self._take(self._certified(network, entry_of(whole), symmetries))
        lower = Fraction(len(minor.parameters), 2)
        certificate = lower_envelope(lower, problem=self._problem, minor=entry_of(minor))
        self._take(checking.by_minor(network, certificate))
        symmetries.check(network)
        self.update(
            upper=Fraction(len(free), 2),
            point=dict(zip(network.names, network.point, strict=True)),
            reason=f"the Jacobian and the symmetries leave {len(free) - rank} of the directions "
            "open, so the point may be singular",
        )

    def _certified(
        self, network: Network, minor: dict[str, Any], symmetries: Symmetries
    ) -> LearningCoefficient:
        pair = Pair(Fraction(len(minor["parameters"]), 2), 1)
        body = {"problem": self._problem, "minor": minor, "symmetries": entry_of(symmetries)}
        return checking.by_symmetry(network, envelope(SYMMETRY, pair, **body))
