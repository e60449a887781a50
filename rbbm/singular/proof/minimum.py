"""A local minimum that is regular across its symmetries, as docs/network-proofs.md proves."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx

from rbbm.algebra.balls import PRECISIONS
from rbbm.algebra.circuit import Circuit, Row
from rbbm.algebra.expansion import exact
from rbbm.algebra.sparse import derivatives
from rbbm.singular.proof.case import ProofError, demand
from rbbm.singular.proof.network import Network, is_near_identity, midpoints


def _second_derivatives(circuit: Circuit, row: Row, free: Sequence[int]) -> Any:
    """The Hessian of the last output: the reverse pass, differentiated in forward mode."""
    zero, loss = arb_mat(1, len(free)), circuit.outputs[-1]
    rates = [zero] * len(circuit.gates)
    for i in free:
        rates[i] = arb_mat([[int(i == j) for j in free]])
    for n in range(circuit.n_leaves, len(rates)):
        terms = (rates[part] * row.value(slope) for part, slope in circuit.partials[n].items())
        rates[n] = sum(terms, zero)
    adjoints, changes = row.adjoints([loss]), [zero] * len(rates)
    for n in sorted(adjoints, reverse=True):
        for part, slope in circuit.partials[n].items():
            changes[part] = changes[part] + changes[n] * row.value(slope)
            for s, curvature in derivatives(slope).items():
                changes[part] = changes[part] + rates[s] * (
                    adjoints[n][0, 0] * row.value(curvature)
                )
    return arb_mat([changes[i].entries() for i in free])


def gradient_of_loss(network: Network, free: Sequence[int]) -> list[Any]:
    """The loss is the sum of the last output over the rows."""
    loss = network.circuit.outputs[-1]
    table = network.jacobian([(index, loss) for index in range(len(network.rows))], free)
    return [sum(column) for column in zip(*table, strict=True)]


def demand_minimum(centre: Network, box: Network, free: Sequence[int], radius: Fraction) -> None:
    """Within the radius, the loss as a function of ``free`` has one critical point.

    Its Hessian is positive definite there. ``box`` is ``centre`` with ``free`` in that range.
    """
    demand(free and radius > 0, "the loss is constant, or the radius is not positive")
    demand(not any(row.open for row in box.rows), "a kink passes through the minimum")
    with ctx.workprec(PRECISIONS[0]):
        slope = sum(map(abs, gradient_of_loss(centre, free)), arb(0))
        # A curvature above this makes the loss higher on the whole sphere than at its centre.
        least = 2 * slope.upper() / exact(radius)
        parts = (_second_derivatives(box.circuit, row, free) for row in box.rows)
        excess = sum(parts, arb_mat(np.eye(len(free)).tolist()) * -least)
        try:
            factor = np.linalg.inv(np.linalg.cholesky(midpoints(excess.tolist())))
        except np.linalg.LinAlgError:
            raise ProofError("the Hessian is not positive enough across the symmetries") from None
        guess = arb_mat(factor.tolist())
        is_positive = is_near_identity(guess * excess * guess.transpose())
        demand(is_positive, "the Hessian is too close to singular across the symmetries")
