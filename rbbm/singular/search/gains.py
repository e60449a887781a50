"""Fields that reach across a gain and an offset, such as those of a layer norm.

After y = γz + β, a unit Σ W y + b is Σ W′z + b′, for W′ = Wγ and b′ = b + Σ Wβ. A rotation of z is
affine in W′ and b′, and so has γ in its denominators when it is written in W and b. Where y also
goes into a residual sum, no weight takes γ up. The layers before y and those after it then have
rotations of their own, which are matched at y.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rbbm.algebra.circuit import POLYNOMIAL, Circuit
from rbbm.algebra.linear import Vector
from rbbm.singular.proof.symmetry import Field


class _Scaled(NamedTuple):
    """A node y = γz + β. The gain and the offset are parameters, and z is a node."""

    gain: int
    z: int
    offset: int | None


class Gains:
    def __init__(self, circuit: Circuit) -> None:
        self._circuit, size = circuit, circuit.n_parameters
        found: dict[int, _Scaled] = {}
        for n, gate in enumerate(circuit.gates):
            match sorted(gate.argument.terms) if gate.function == POLYNOMIAL else []:
                case [(gain, z)] if gain < size <= z:
                    found[n] = _Scaled(gain, z, None)
                case [(offset,), (scaled,)] if offset < size and scaled in found:
                    found[n] = found.pop(scaled)._replace(offset=offset)
        is_summed = {
            n: any(circuit.partials[user][n].rational for user in circuit.users[n]) for n in found
        }
        self._summed = {n: y for n, y in found.items() if is_summed[n]}
        self._absorbed = {n: y for n, y in found.items() if not is_summed[n]}
        # The terms of W′ and of b′, and what a unit rate of W′ does to W and to b.
        self._values: dict[int, list[Vector]] = {}
        self._moves: dict[int, list[Vector]] = {}
        for gate in circuit.gates:
            bias = next((m[0] for m in gate.argument.terms if len(m) == 1 and m[0] < size), None)
            for weight, y in (m for m in gate.argument.terms if len(m) == 2 and m[0] < size):
                if y in self._absorbed and weight not in self._moves:
                    self._absorb(weight, bias, self._absorbed[y])

    def _absorb(self, weight: int, bias: int | None, y: _Scaled) -> None:
        self._values[weight], self._moves[weight] = [(weight, y.gain)], [(weight, 1, ~y.gain)]
        if bias is not None and y.offset is not None:
            self._values.setdefault(bias, [(bias,)]).append((weight, y.offset))
            self._moves[weight].append((bias, -1, y.offset, ~y.gain))

    def __bool__(self) -> bool:
        return bool(self._moves or self._summed)

    def rewritten(self, fields: Sequence[Field]) -> list[Field]:
        """The affine fields, read in W′ and b′, but for those that add nothing when so read."""
        absorbed = {i for y in self._absorbed.values() for i in (y.gain, y.offset)}

        def divisor(i: int) -> Vector:
            return self._moves[i][0][2:] if i in self._moves else ()

        def is_new(field: Field) -> bool:
            i, _, *source = field[0]
            if source and i in self._values:
                return any(divisor(i) != divisor(j) for i, _, j in field)
            return i not in absorbed

        return [
            tuple(
                (target, c * sign, *value, *factors)
                for i, c, *source in field
                for value in (self._values.get(source[0], [source]) if source else [()])
                for target, sign, *factors in self._moves.get(i, [(i, 1)])
            )
            for field in filter(is_new, fields)
        ]

    def pushes(self) -> list[Field]:
        """For each layer y that goes into a sum, the rates 1, z_i, y_k and γ_i z_k of y_i."""
        by_gain = defaultdict(list)
        for n, y in self._summed.items():
            by_gain[y.gain].append(n)
        layers = defaultdict(list)
        for gain, nodes in by_gain.items():
            # The entries of one layer norm share the factor by which it divides.
            factors = self._circuit.gates[self._summed[nodes[0]].z].argument.symbols
            layers[max(factors, default=None), len(nodes)].append((gain, nodes))
        found: list[Field] = []
        for layer in layers.values():
            for gain, own in layer:
                found.append(tuple((n, 1) for n in own))
                for _, others in layer:
                    pairs = list(zip(own, others, strict=True))
                    found.append(tuple((n, 1, gain, self._summed[k].z) for n, k in pairs))
                    found.append(tuple((n, 1, k) for n, k in pairs))
                found.append(tuple((n, 1, self._summed[n].z) for n in own))
        return found
