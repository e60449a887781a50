"""A lower bound from a minor of a network's Jacobian, as docs/network-proofs.md proves."""

from dataclasses import dataclass
from typing import Any

from flint import arb_mat, ctx, fmpq

from rbbm.algebra.balls import PRECISIONS
from rbbm.algebra.linear import Vector
from rbbm.algebra.sparse import ONE, Sparse
from rbbm.singular.proof.case import demand
from rbbm.singular.proof.network import Network, Table, demand_invertible


@dataclass(frozen=True)
class Minor:
    """The ``generators`` have derivatives in the ``parameters`` that form an invertible matrix.

    A generator is a row and an output. Each of the ``hinges`` is a row, an output that is relu(u)
    with u = 0 at the point, the node of u's sign, and a weight. A hinge of the weight 0 adds the
    derivatives of its u to the matrix. The others must rise wherever those all fall.
    """

    generators: tuple[Vector, ...]
    parameters: Vector
    hinges: tuple[Vector, ...]

    def check(self, network: Network) -> None:
        """A minor that holds is remembered, since it proves the lower bound and then the pair."""
        if self not in network.checked:
            self._check(network)
            network.checked[self] = None

    def _check(self, network: Network) -> None:
        outputs = network.circuit.outputs
        demand(all(len(g) == 2 for g in self.generators), "a generator needs two numbers")
        demand(all(len(h) == 4 and h[3] >= 0 for h in self.hinges), "a hinge needs four numbers")
        for index, output, *_ in (*self.generators, *self.hinges):
            demand(0 <= index < len(network.rows) and 0 <= output < len(outputs), "no such output")
        nodes = [(index, outputs[output]) for index, output in self.generators]
        weights = [weight for *_, weight in self.hinges]
        own = [hinge for hinge, weight in zip(self.hinges, weights, strict=True) if not weight]

        def matrix() -> Table:
            smooth = network.jacobian(nodes, self.parameters)
            return [*smooth, *(self._slopes(network, hinge) for hinge in own)]

        demand_invertible(matrix)
        if own:
            with ctx.workprec(PRECISIONS[1]):
                slopes = arb_mat([self._slopes(network, hinge) for hinge in self.hinges])
                rising = arb_mat([weights]) * slopes
                transposed = arb_mat(list(map(list, matrix()))).transpose()
                shares = transposed.solve(rising.transpose(), nonstop=True).entries()
                demand(all(x < 0 for x in shares[len(nodes) :]), "the hinges may all fall at once")

    def _slopes(self, network: Network, hinge: Vector) -> list[Any]:
        """Of the hinge's u, once the output is shown to be relu(u)."""
        circuit, (index, output, sign, _) = network.circuit, hinge
        row = network.row(index)
        demand(sign in row.open, "a hinge needs a kink through the point")
        u = circuit.gates[sign].argument  # It is a multiple of one node.
        relu = (u * (ONE + Sparse.symbol(sign))).scaled(fmpq(1, 2))
        gap = Sparse.symbol(circuit.outputs[output]) - relu
        demand(not circuit.unfolded(gap, row.known, 0), "an output is not relu(u)")
        demand(row.value(u).is_zero(), "a hinge is not shown to be on its kink")
        return [slope * u.lead for slope in row.gradients([*u.symbols], self.parameters)[0]]
