"""The point at which a network is taken: its numbers without their rounding error."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from flint import fmpq

from rbbm.models import ranks
from rbbm.models.formulas import Formulas
from rbbm.models.layers import Layer
from rbbm.models.precision import Array, Rounded, with_errors
from rbbm.models.ranks import Factor, Rationals

Entry = tuple[float, float, float]  # One entry of each array of a ``Rounded``.


def exact_weights(
    entries: Mapping[str, Entry],
    parameters: Sequence[str],
    layers: Iterable[Layer],
    tolerance: float,
) -> dict[str, fmpq]:
    """A rational for each parameter and constant. Only the parameters feel the tolerance."""
    given = Rounded(*np.array(list(entries.values())).T)
    floats = dict(zip(entries, ranks.without_noise(given).tolist(), strict=True))
    floats.update(zip(parameters, tied([floats[w] for w in parameters], tolerance), strict=True))
    point = {name: fmpq(*x.as_integer_ratio()) for name, x in floats.items()}

    def factor(names: Formulas) -> Factor:
        table = np.array([entries[name] for name in names.flat]).T.reshape(3, *names.shape)
        current = np.array([point[name] for name in names.flat], dtype=object)
        return Factor(Rounded(*table), current.reshape(names.shape))

    def move(names: Formulas, values: Rationals) -> None:
        point.update(zip(names.flat, values.flat, strict=True))

    seen, trainable = set(), set(parameters)
    for layer in layers:
        weights = units = layer.weights
        if len(layer.bias) == len(weights):
            bias = np.array([layer.bias[k] for k in range(len(weights))], dtype=object)
            units = np.column_stack([weights, bias])
        if (key := tuple(units.flat)) in seen:
            continue
        seen.add(key)
        # No step undoes a dependence that an earlier one has made exact.
        move(units, ranks.with_proportional_rows(*factor(units)))
        move(weights.T, ranks.with_proportional_rows(*factor(weights.T)))
        if units is not weights:
            move(units, ranks.with_numerical_rank(*factor(units)))
        move(weights, ranks.with_numerical_rank(*factor(weights)))
        if tolerance and trainable.issuperset(weights.flat):
            move(weights, ranks.without_small_singular_values(*factor(weights), tolerance))
        if earlier := [factor(before.weights) for before in _before(layer)]:
            move(weights, ranks.with_numerical_ranks_of_products(factor(weights), earlier))
    return point


def _before(layer: Layer) -> Iterator[Layer]:
    while layer.previous is not None:
        layer = layer.previous
        yield layer


def exact_inputs(inputs: Rounded) -> Rationals:
    """Rationals that obey each affine relation that all the rows obey within rounding."""
    shape = inputs.values.shape
    current = ranks.rationals(ranks.without_noise(inputs))
    # A layer may take each token of a row by itself, or else the whole row.
    for width in sorted({shape[-1], math.prod(shape[1:])}):
        given = Rounded(*(part.reshape(-1, width) for part in inputs))
        current = current.reshape(-1, width)
        # A column of ones makes affine relations linear. With no error it is the first pivot, so
        # it does not move.
        ones = with_errors(np.ones((len(current), 1)))
        ones = ones._replace(errors=ones.errors / 2**10)
        extended = Rounded(*map(np.hstack, zip(ones, given, strict=True)))
        current = np.hstack([ranks.rationals(ones.values), current])
        current = ranks.with_numerical_rank(extended, current)[:, 1:]
        current = ranks.with_numerical_rank(given, current)
    return current.reshape(shape)


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a number of at least 0, not {tolerance!r}")


def tied(weights: Sequence[float], tolerance: float) -> list[float]:
    """Sizes within ``tolerance`` of 0 become 0, and those that close to each other become equal."""
    check_tolerance(tolerance)

    def groups(sizes: Array) -> Iterator[Array]:
        if len(sizes) and sizes[-1] - sizes[0] > tolerance:
            for part in np.split(sizes, [np.diff(sizes).argmax() + 1]):
                yield from groups(part)
        else:
            yield sizes

    sizes = np.unique([abs(x) for x in weights if abs(x) > tolerance])
    middle = {x: float(group[len(group) // 2]) for group in groups(sizes) for x in group.tolist()}
    return [math.copysign(middle.get(abs(x), 0), x) for x in weights]
