"""A network as a list of formulas, and from that a model at given weights and inputs."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from flint import fmpq
from numpy.typing import ArrayLike

from rbbm.algebra.design import Design
from rbbm.algebra.limits import MAX_CIRCUIT, require
from rbbm.algebra.syntax import quoted
from rbbm.models import linear, point
from rbbm.models.formulas import ACTIVATIONS, ADD, MASKED, MULTIPLY, SUBTRACT, Formulas
from rbbm.models.layers import Layer, Layers
from rbbm.models.precision import Array, finite_array, with_errors
from rbbm.models.ranks import Rationals, rationals
from rbbm.singular.layout import Layout
from rbbm.singular.model import Model
from rbbm.singular.result import Move

LOSSES = "mse", "cross_entropy", "binary_cross_entropy"
MAX_OPERATIONS = 200_000  # for one input
MAX_PARAMETERS = 50_000

_QUOTED_NAME = re.compile("`[^`]*`")


def check_loss(loss: str) -> None:
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {', '.join(LOSSES)}, not {loss!r}")


def _each(function: Callable[..., str], *arrays: Any) -> Formulas:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype=object)


def _fraction(x: fmpq) -> Fraction:
    return Fraction(int(x.p), int(x.q))


class Program:
    """Collects a network's parameters, constants and operations, for a batch of one input.

    Wherever a ``precision`` is taken, it is that of the format from which the floats were widened.
    """

    def __init__(self, inputs: ArrayLike, precision: int | None = None) -> None:
        rows = finite_array(inputs, "inputs")
        if rows.ndim == 0 or rows.size == 0:
            raise ValueError("inputs must have a row for each input")
        rows = rows[:, None] if rows.ndim == 1 else rows
        # Only the distinct rows are kept. ``row_of_input`` leads from each given input to its row.
        rows, self._row_numbers, self.row_of_input = np.unique(
            rows, axis=0, return_index=True, return_inverse=True
        )
        self._inputs = with_errors(rows, precision)
        self.rows = self._inputs.values
        self._n_operations = 0
        self.require_room(self.rows[0].size)
        names = [f"`input {j}`" for j in range(self.rows[0].size)]
        self.input = np.array(names, dtype=object).reshape(1, *self.rows.shape[1:])
        self.weights: dict[str, float] = {}
        self.constants: dict[str, float] = {}
        self._entries: dict[str, point.Entry] = {}
        self._matrices: list[Formulas] = []
        self._varying = set(names)
        self.layers = Layers(self._entries, self._varying)
        self._definitions: list[list[str]] = []
        self._shapes: list[tuple[int, ...]] = []
        self._logits: dict[str, str] = {}  # of the units that are sigmoids
        self.has_tokens = False

    def require_room(self, more: int) -> None:
        """Refuse so many further operations, before any is written out, if they pass a limit."""
        size = self._n_operations + more
        require(size, MAX_OPERATIONS, "the number of operations in the network")
        require(len(self.rows) * size, MAX_CIRCUIT, "the number of operations over all the inputs")

    def parameter(self, name: str, values: ArrayLike, precision: int | None = None) -> Formulas:
        count = len(self.weights) + np.size(values)
        require(count, MAX_PARAMETERS, "the number of parameters")
        self._shapes.append(np.shape(values))
        return self._store(name, values, precision, self.weights)

    def constant(self, name: str, values: ArrayLike, precision: int | None = None) -> Formulas:
        require(np.size(values), MAX_OPERATIONS, f"the number of entries in {name}")
        return self._store(f"constant {name}", values, precision, self.constants)

    def _store(
        self, name: str, values: ArrayLike, precision: int | None, table: dict[str, float]
    ) -> Formulas:
        array, errors, noise = with_errors(finite_array(values, name), precision)
        names = np.empty(array.shape, dtype=object)
        for index in np.ndindex(array.shape):
            names[index] = entry = quoted("_".join([name, *map(str, index)]))
            if entry in self._entries:
                raise ValueError(f"two of the network's numbers would both be named {entry}")
            table[entry] = float(array[index])
            self._entries[entry] = table[entry], float(errors[index]), float(noise[index])
        if names.ndim > 1 and names.size:
            self._matrices.extend(names.reshape(-1, *names.shape[-2:]))
        return names

    def _define(self, formula: str) -> str:
        """Record the formula as a new unit, and return the name by which later ones use it."""
        if MASKED in formula:
            raise ValueError("a score of −∞ may only be added to, and then go into a softmax")
        self._n_operations += 1 + formula.count("*")
        self.require_room(0)
        name = f"`unit {len(self._definitions)}`"
        self._definitions.append([name, formula])
        if not self._varying.isdisjoint(_QUOTED_NAME.findall(formula)):
            self._varying.add(name)
        return name

    def apply(self, template: str, *arrays: Formulas) -> Formulas:
        """Entry by entry, with broadcasting."""
        self.require_room(np.broadcast(*arrays).size)

        def define(*xs: str) -> str:
            is_masked = template == ADD and MASKED in xs
            return MASKED if is_masked else self._define(template.format(*xs))

        result = _each(define, *arrays)
        if template == ACTIVATIONS["sigmoid"]:
            self._logits.update(zip(result.flat, arrays[0].flat, strict=True))
        self.layers.note_entrywise(template, arrays, result)
        return result

    def total(self, x: Formulas, axis: int, *, keepdims: bool = False) -> Formulas:
        """The sum along an axis."""
        self.require_room(x.size)
        self._n_operations += x.size
        terms = _each(" + {}".format, x)
        sums = _each(self._define, np.add.reduce(terms, axis=axis))
        return np.expand_dims(sums, axis) if keepdims else sums

    def product(self, x: Formulas, y: Formulas, bias: Formulas | None = None) -> Formulas:
        """x @ y + bias, as NumPy reads that."""
        left, right = (x[None] if x.ndim == 1 else x), (y[:, None] if y.ndim == 1 else y)
        if left.shape[-1] != right.shape[-2]:
            raise ValueError(f"a layer takes {right.shape[-2]} values, and gets {left.shape[-1]}")
        if not left.size or not right.size:
            raise ValueError("a layer needs at least one input and one output")
        self.require_room(np.broadcast(left[..., :, :, None], right[..., None, :, :]).size)
        terms = " + " + left[..., :, :, None] + "*" + right[..., None, :, :]
        added_axes = tuple(axis for axis, side in ((-2, x), (-1, y)) if side.ndim == 1)
        sums = np.add.reduce(terms, axis=-2).squeeze(added_axes)
        result = _each(self._define, sums if bias is None else sums + " + " + bias)
        self.layers.note_product(x, y, result)
        if bias is not None:
            self.layers.note_bias(bias, result)
        return result

    def indicators(self, indices: Formulas, count: int) -> Formulas:
        """A further axis, which is 1 at the value of each of these inputs and 0 elsewhere."""
        columns = [np.flatnonzero(self.input == name) for name in indices.flat]
        if not all(map(len, columns)):
            raise ValueError("an embedding's indices must be entries of the input, or constants")
        values = self.rows.reshape(len(self.rows), -1)[:, np.concatenate(columns)]
        if not np.isin(values, range(count)).all():
            raise ValueError(f"an embedding's indices must be whole numbers from 0 to {count - 1}")
        self.has_tokens = True
        levels = np.array([f"({k})" for k in range(count)], dtype=object)
        return self.apply("relu(1 - abs({} - {}))", indices[..., None], levels)

    def design_as_given(self, outputs: Iterable[str]) -> Design:
        """With the constants and the inputs as the floats that they are."""
        constants = {name: fmpq(*x.as_integer_ratio()) for name, x in self.constants.items()}
        return self._design(outputs, constants, rationals(self.rows))

    def _design(
        self, outputs: Iterable[str], constants: Mapping[str, fmpq], rows: Rationals
    ) -> Design:
        def value(name: re.Match[str]) -> str:
            return f"({constants[name[0]]})" if name[0] in constants else name[0]

        return Design(
            inputs=self.input.ravel().tolist(),
            rows=[list(map(str, row.flat)) for row in rows],
            definitions=[[name, _QUOTED_NAME.sub(value, text)] for name, text in self._definitions],
            outputs=[_QUOTED_NAME.sub(value, text) for text in outputs],
        )

    def model(
        self,
        output: Formulas,
        loss: str,
        tolerance: float,
        remark: str = "",
        *,
        targets: Array | None = None,
        chain: Sequence[linear.Affine] = (),
    ) -> Model:
        """The model of the network with this output, at its weights without their rounding error.

        For the cross-entropy, the last axis of ``output`` holds the classes. ``remark`` ends the
        description. ``targets`` has a row for each given input, with an entry for each output.
        ``chain`` has the layers of a network that is linear.
        """
        if not self.weights:
            raise ValueError("the network has no parameters")
        outputs = self._generators(output, loss)
        self.require_room(len(outputs))
        values = point.exact_weights(self._entries, [*self.weights], self._all_layers(), tolerance)
        rows = rationals(self.rows) if self.has_tokens else point.exact_inputs(self._inputs)
        at = {name: str(values[name]) for name in self.weights}
        constants = {name: values[name] for name in self.constants}
        design: Callable[[], Design] = partial(self._design, outputs, constants, rows)
        inputs = f"for inputs drawn from the {len(rows)} given"
        if targets is not None:
            design = partial(self._with_loss, self._loss(output, loss), targets, constants, rows)
            inputs = f"with its loss on {len(targets)} rows"
        is_linear = linear.has_normal_form(chain) and targets is None
        n_classes = output.shape[-1] if loss == "cross_entropy" else 0
        return Model(
            f"network of {len(at)} parameters, {inputs}{remark}",
            design,
            tuple(at),
            None,
            at=at,
            moved=self._moves(values, rows),
            _layout=Layout(tuple(self._shapes), n_classes, self.has_tokens),
            _chain=linear.chain_at(chain, at, rows, loss) if is_linear else None,
            _has_targets=targets is not None,
        )

    def _loss(self, output: Formulas, loss: str) -> list[str]:
        """The outputs on which one row's loss depends, and then that loss. Targets are inputs."""
        targets = np.array([f"`target {j}`" for j in range(output.size)], dtype=object)
        targets = targets.reshape(output.shape)
        if loss == "mse":
            terms = self.apply("({} - {})^2", output, targets)
        elif loss == "binary_cross_entropy":
            output = _each(self._logits.get, output, output)  # A final sigmoid is undone.
            terms = self.apply("softplus({0}) - {1}*{0}", output, targets)
        else:
            output = self.apply(SUBTRACT, output[..., :-1], output[..., -1:])
            normaliser = self.apply("log(1 + {})", self.total(self.apply("exp({})", output), -1))
            fit = self.total(self.apply(MULTIPLY, output, targets[..., :-1]), -1)
            terms = self.apply(SUBTRACT, normaliser, fit)
        return [*output.flat, " + ".join(terms.flat)]

    def _with_loss(
        self, outputs: list[str], targets: Array, constants: Mapping[str, fmpq], rows: Rationals
    ) -> Design:
        """A repeated input counts each time, since its targets may differ."""
        inputs = rows.reshape(len(rows), -1)[self.row_of_input.ravel()]
        design = self._design(outputs, constants, np.hstack([inputs, rationals(targets)]))
        design["inputs"] += (f"`target {j}`" for j in range(targets.shape[1]))
        return design

    def _generators(self, output: Formulas, loss: str) -> list[str]:
        """The functions on which the loss depends: the outputs, or the differences of logits."""
        check_loss(loss)
        if loss != "cross_entropy":
            return list(output.flat)
        if output.ndim < 2 or output.shape[-1] < 2:
            raise ValueError("cross_entropy needs a logit for each of two or more classes")
        distributions = output.reshape(-1, output.shape[-1])
        return [f"{logit} - {logits[-1]}" for logits in distributions for logit in logits[:-1]]

    def _all_layers(self) -> list[Layer]:
        """A matrix that is used in another way, such as under a mask, counts as a layer too."""
        used = {name for layer in self.layers.found for name in layer.weights.flat}
        unused = [Layer(matrix) for matrix in self._matrices if used.isdisjoint(matrix.flat)]
        return [*unused, *self.layers.found]

    def _moves(self, values: Mapping[str, fmpq], rows: Rationals) -> dict[str, Move]:
        moves = {}
        for name, given in (self.weights | self.constants).items():
            if (used := _fraction(values[name])) != given:
                moves[name.strip("`")] = Move(given, used)
        for index in map(tuple, np.argwhere(rows != rationals(self.rows))):
            place = ", ".join(map(str, (self._row_numbers[index[0]], *index[1:])))
            moves[f"inputs[{place}]"] = Move(float(self.rows[index]), _fraction(rows[index]))
        return moves
