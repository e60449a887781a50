"""A multilayer perceptron at given weights, which are taken as the truth."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rbbm.models import linear
from rbbm.models.formulas import ACTIVATIONS
from rbbm.models.linear import Affine, Tensor
from rbbm.models.program import Program, check_loss
from rbbm.singular.model import Model


def from_weights(
    layers: Iterable[Any],
    inputs: ArrayLike,
    activation: str = "tanh",
    loss: str = "mse",
    *,
    tolerance: float = 0,
) -> Model:
    """A multilayer perceptron at these weights, which are taken as the truth.

    The learning coefficient is local at those weights, and exact for inputs that are drawn from the
    rows of ``inputs``. Layer k has the parameters wk_i_j and bk_i, with i and j counted from 0.
    Rounding error is removed as in ``from_torch``, and ``moved`` lists what that changed.

    Parameters
    ----------
    layers : sequence
        Each is a matrix W with a row for each of its outputs, or a tuple (W, b).
    inputs : array_like
        A row for each input. Repeated rows count once.
    activation : str, default "tanh"
        It follows every layer but the last. One of "tanh", "sigmoid", "relu", "softplus", "silu",
        "identity", "abs", "exp", "sin" and "cos".
    loss : {"mse", "cross_entropy", "binary_cross_entropy"}, default "mse"
        As for ``from_torch``.
    tolerance : float, default 0
        As for ``from_torch``.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> doubled = [([[1.0], [1.0]], [0.5, 0.5]), ([[2.0, 1.0]], [0.0])]
    >>> rbbm.learning_coefficient(from_weights(doubled, range(-6, 7)))
    LearningCoefficient(value=5/2, multiplicity=1)
    """
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {activation!r}")
    check_loss(loss)
    chain = [_layer(k, layer) for k, layer in enumerate(layers, 1)]
    is_linear = activation == "identity" or len(chain) == 1
    if is_linear and linear.is_large(chain):
        return linear.large_model(chain, Tensor("inputs", np.asanyarray(inputs)), loss, tolerance)
    program = Program(inputs)
    x = program.input.reshape(1, -1)
    for k, (weight, bias) in enumerate(chain):
        x = program.apply(ACTIVATIONS[activation], x) if k else x
        x = program.product(x, program.parameter(*weight).T, bias and program.parameter(*bias))
    return program.model(x, loss, tolerance, chain=chain if is_linear else ())


def _layer(k: int, layer: Any) -> Affine:
    matrix, bias = layer if isinstance(layer, tuple) else (layer, None)
    if np.ndim(matrix) != 2 or (bias is not None and np.shape(bias) != np.shape(matrix)[:1]):
        raise ValueError(
            f"layer {k} must be a matrix with a row for each output, or a tuple of that and a "
            "bias for each output"
        )
    weight = Tensor(f"w{k}", np.asanyarray(matrix))
    return Affine(weight, None if bias is None else Tensor(f"b{k}", np.asanyarray(bias)))
