"""The linear layers of a network, as they show in its formulas, and which units each one makes."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rbbm.models.formulas import ADD, DIVIDE, IDENTITY, MULTIPLY, NEGATE, SUBTRACT, Formulas


@dataclass(eq=False)
class Layer:
    """x ↦ Wx + b, as the names of parameters or constants. W has a row for each output."""

    weights: Formulas
    previous: "Layer | None" = None  # The layer whose outputs it takes, with no activation between.
    bias: dict[int, str] = field(default_factory=dict)  # By output.


class _Origin(NamedTuple):
    """The last matrix product on the way to a unit."""

    output: int  # Which of the product's outputs the unit comes from.
    layer: Layer | None  # Only while the unit is that output, up to a shift and a common factor.


class Layers:
    """Finds the linear layers among a network's operations, of which it is told one by one.

    Rounding error is later removed from each layer that is ``found``, and from their products.
    ``stored`` has the names of the parameters and the constants, and ``varying`` the names of what
    depends on the input. The caller adds to both as the network is written out.
    """

    def __init__(self, stored: Container[str], varying: Container[str]) -> None:
        self._stored, self._varying = stored, varying
        self._origins: dict[str, _Origin] = {}
        self.found: list[Layer] = []

    def note_product(self, x: Formulas, y: Formulas, result: Formulas) -> None:
        """``result`` is x @ y. It is a layer's if one side is a matrix that no input changes."""
        if y.ndim == 2 and self._is_fixed(y):
            weights, vectors = y.T, x
        elif x.ndim == 2 and self._is_fixed(x):
            weights, vectors = x, y
            if y.ndim > 1:
                vectors, result = y.swapaxes(-1, -2), result.swapaxes(-1, -2)
        else:
            return
        layer = None
        if self._is_stored(weights):
            layer = Layer(weights, self._source_of(vectors.reshape(-1, weights.shape[1])))
            self.found.append(layer)
        for index, unit in np.ndenumerate(result):
            self._origins[unit] = _Origin(index[-1], layer)

    def note_bias(self, bias: Formulas, result: Formulas) -> None:
        """``result`` has had ``bias`` added, which no input changes."""
        for name, unit in np.broadcast(bias, result):
            origin = self._origins.get(unit)
            if origin and origin.layer and name in self._stored:
                origin.layer.bias.setdefault(origin.output, name)

    def note_entrywise(self, template: str, operands: Sequence[Formulas], result: Formulas) -> None:
        """Each entry of ``result`` takes the origin of the first operand that has one."""
        for position, operand in enumerate(operands):
            if any(name in self._origins for name in operand.flat):
                others = [*operands[:position], *operands[position + 1 :]]
                break
        else:
            return
        are_fixed = all(map(self._is_fixed, others))
        shifts = template in (ADD, SUBTRACT) and are_fixed
        has_factor = template == MULTIPLY or (template == DIVIDE and position == 0)
        scales = has_factor and are_fixed and others[0].size == 1
        keeps_layer = shifts or scales or template in (NEGATE, IDENTITY)
        for name, unit in np.broadcast(operand, result):
            if origin := self._origins.get(name):
                self._origins[unit] = origin if keeps_layer else origin._replace(layer=None)
        if shifts:
            self.note_bias(others[0], result)

    def output_axis(self, units: Formulas) -> int | None:
        """The one axis along which the outputs of the last layer run, if there is one."""
        if not all(name in self._origins for name in units.flat):
            return None
        outputs = np.array([self._origins[name].output for name in units.flat]).reshape(units.shape)
        axes = [axis for axis in range(units.ndim) if np.diff(outputs, axis=axis).any()]
        return axes[0] if len(axes) == 1 else None

    def _is_fixed(self, names: Formulas) -> bool:
        return not any(name in self._varying for name in names.flat)

    def _is_stored(self, names: Formulas) -> bool:
        return names.size > 0 and all(name in self._stored for name in names.flat)

    def _source_of(self, vectors: Formulas) -> Layer | None:
        """The layer whose outputs these rows are. Rows of weights are the image of a layer too."""
        if self._is_stored(vectors):
            self.found.append(Layer(vectors.T))
            return self.found[-1]
        origins = [self._origins.get(name) for name in vectors[:1].flat]
        layer = origins[0].layer if origins and origins[0] else None
        if layer and origins == [_Origin(k, layer) for k in range(len(layer.weights))]:
            return layer
        return None
