"""A PyTorch module at its present weights. PyTorch is imported only when it is used."""

import copy
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rbbm.algebra.limits import MAX_NODES, LimitError, require
from rbbm.models import linear
from rbbm.models.formulas import Formulas
from rbbm.models.precision import Array, finite_array
from rbbm.models.program import Program, check_loss
from rbbm.singular import worker
from rbbm.singular.model import Model

# The time in which the traced formulas must be evaluated, to be compared with the module.
_CHECK_SECONDS = 60
# The weights move by about this much for a second comparison. That is far above its tolerance, even
# in a product of several weights.
_NUDGE = 0.1


def from_torch(
    module: Any,
    inputs: Any,
    loss: str = "mse",
    *,
    targets: Any = None,
    tolerance: float = 0,
    class_axis: int | None = None,
) -> Model:
    """A PyTorch network at its present weights, which are taken as the truth.

    The learning coefficient is local at those weights, and exact for inputs that are drawn from
    the rows of ``inputs``. Parameters that are frozen count as constants, unless all are.

    Rounding error does not count as rank. Where a matrix, a product of layers or the inputs have a
    low rank or proportional rows within the rounding of their dtype, the numbers are moved so that
    this holds exactly. The model and its result list each such number in ``moved``. Every other
    float is read as the rational that it is. The module itself is not changed.

    Parameters
    ----------
    module : torch.nn.Module
        It takes one tensor and returns one, and torch.fx can trace it.
    inputs : array_like
        A row for each input. Repeated rows count once.
    loss : {"mse", "cross_entropy", "binary_cross_entropy"}, default "mse"
        With "cross_entropy" the outputs are logits. Each token has a softmax of its own, and only
        the changes in the differences of its logits count. With the others every change counts.
    targets : array_like, optional
        A row for each input: of the shape of the output, or for "cross_entropy" the classes. The
        weights are then no truth. The pair is that of the loss on these rows, less its minimum, at
        the local minimum near the weights. For "binary_cross_entropy" the outputs are logits,
        unless they come from a sigmoid.
    tolerance : float, default 0
        A weight this close to 0 becomes 0, sizes this close become equal, and a layer loses its
        singular values up to this size. These moves are listed too. Weights that are only nearly
        degenerate give the generic λ, which shows only at a huge n.
    class_axis : int, optional
        For "cross_entropy", the axis of the output that holds the classes. By default it is the
        second of two. Of more axes it is the second or the last, whichever holds the outputs of the
        last linear layer. It must be given where that does not decide it.

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        Naming the layer or the operation, if one is not supported.

    Examples
    --------
    >>> import rbbm
    >>> from torch import linspace, manual_seed, nn
    >>> _ = manual_seed(0)
    >>> module = nn.Sequential(nn.Linear(1, 2), nn.Tanh(), nn.Linear(2, 1))
    >>> rbbm.learning_coefficient(from_torch(module, linspace(-2, 2, 20)[:, None]))
    LearningCoefficient(value=7/2, multiplicity=1)
    """
    try:
        import torch
    except ImportError as error:
        raise ImportError("from_torch needs PyTorch: pip install torch") from error
    from rbbm.models import operations, tracing

    _check(module, inputs)
    check_loss(loss)
    if class_axis is not None and loss != "cross_entropy":
        raise ValueError(f'class_axis is for the loss "cross_entropy", not for {loss!r}')
    given = operations.floats_of(inputs) if torch.is_tensor(inputs) else (np.asanyarray(inputs),)
    copied = _copied(module)
    graph = tracing.graph_of(copied)
    # The normal form of a linear network needs the weights to be the truth, and the classes last.
    may_have_normal_form = class_axis in (None, -1) and targets is None
    chain = operations.chain_of(copied, graph) if may_have_normal_form else []
    if linear.is_large(chain):
        return linear.large_model(chain, linear.Tensor("inputs", *given), loss, tolerance)
    program = Program(*given)
    interpreter = operations.Interpreter(copied, program)
    output = interpreter.run(graph)

    expected = tracing.outputs_of(copied, program.rows, program.has_tokens)
    if not np.isfinite(expected).all():
        raise ValueError("an output of the module is undefined, or beyond the range of float64")
    # A weight of 0 can hide a difference, so the two are compared away from 0 as well.
    nudged = _nudge(interpreter.parameters, interpreter.modules.padding)
    away = tracing.outputs_of(copied, program.rows, program.has_tokens)
    _compare(program, output, [program.weights, nudged], np.array([expected, away]))

    axis, remark = None, ""
    if loss == "cross_entropy":
        logits = _as_in_the_batch(output, expected.shape)
        axis = _class_axis(program, logits, class_axis, expected.shape)
        remark = f", with the classes along axis {axis}" if logits.ndim > 2 else ""
        output = np.moveaxis(logits, axis, -1)
    if targets is not None:
        targets = operations.floats_of(targets)[0] if torch.is_tensor(targets) else targets
        count = len(program.row_of_input)
        shape = count * expected.shape[0] // len(program.rows), *expected.shape[1:]
        targets = _targets(finite_array(targets, "targets"), shape, loss, axis).reshape(count, -1)
    return program.model(output, loss, tolerance, remark, targets=targets, chain=chain)


def _targets(given: Any, shape: tuple[int, ...], loss: str, axis: int | None) -> Array:
    """An entry for each output, with the classes last. A class becomes its row of the identity."""
    wanted = shape if axis is None or given.shape == shape else shape[:axis] + shape[axis + 1 :]
    if [n for n in given.shape if n != 1] != [n for n in wanted if n != 1]:
        raise ValueError(f"targets must have the shape {wanted}, not {given.shape}")
    if axis is not None and wanted != shape:
        if not np.isin(given, range(shape[axis])).all():
            raise ValueError(f"targets must be classes from 0 to {shape[axis] - 1}")
        return np.asarray(np.eye(shape[axis])[given.astype(int)])
    values = given.astype(float) if axis is None else np.moveaxis(given.astype(float), axis, -1)
    are_shares = axis is None or np.allclose(values.sum(axis=-1), 1)
    if loss != "mse" and not (are_shares and values.min() >= 0 and values.max() <= 1):
        raise ValueError(f"the targets of {loss} must be probabilities")
    return np.asarray(values)


def _check(module: Any, inputs: Any) -> None:
    """Refuse what cannot be traced, and what is too large to be copied."""
    import torch

    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(module).__name__}")
    tensors = [*module.parameters(), *module.buffers()]
    for name, part in module.named_modules():
        if part._forward_hooks or part._forward_pre_hooks:
            raise ValueError(f"{name or 'the module'} has a forward hook, which cannot be traced")
        tensors += filter(torch.is_tensor, vars(part).values())
    held = sum(tensor.numel() for tensor in tensors)
    require(held, linear.MAX_ENTRIES, "the number of the module's parameters and constants")
    if torch.is_tensor(inputs):
        require(inputs.numel(), MAX_NODES, "the number of entries in inputs")
        tensors.append(inputs)
    if any(tensor.is_complex() for tensor in tensors):
        raise ValueError("the module and its inputs must be real, and not complex")


def _copied(module: Any) -> Any:
    try:
        return copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"the module cannot be copied for tracing: {error}") from None


def _nudge(parameters: Mapping[Any, Formulas], padding: Mapping[Any, int]) -> dict[str, float]:
    """Move each of these tensors away from 0, and return their entries by name."""
    import torch

    weights: dict[str, float] = {}
    rng = np.random.default_rng(0)
    with torch.no_grad():
        for tensor, names in parameters.items():
            steps = torch.as_tensor(_NUDGE * rng.uniform(0.5, 1, names.shape)).to(tensor)
            if tensor in padding:
                steps[padding[tensor]] = 0
            tensor.add_(torch.where(tensor < 0, -steps, steps))
            weights.update(zip(names.flat, tensor.flatten().tolist(), strict=True))
    return weights


def _compare(
    program: Program, output: Formulas, weights: Sequence[Mapping[str, float]], expected: Array
) -> None:
    """Raise unless the formulas give the module's own outputs, at each set of weights.

    The trace is of one row, so it misses whatever mixes rows or changes a tensor in place.
    """
    points = [[point[name] for name in program.weights] for point in weights]
    job = program.design_as_given(output.flat), list(program.weights), points
    found, stopped = worker.run("rbbm.singular.values", "outputs_at", job, _CHECK_SECONDS)
    if stopped:
        raise LimitError(f"the trace was not compared with the module: {stopped}")
    # A nudge can leave the domain of a root, and nothing can be compared there.
    defined = np.isfinite(expected).ravel()
    same = expected.size == found.size and np.allclose(
        found.ravel()[defined], expected.ravel()[defined], rtol=1e-6, atol=1e-8
    )
    if not same:
        raise ValueError(
            "the module's outputs are not a function of each row by itself, as traced: it may mix "
            "rows, change a tensor in place, or reach a parameter other than by its attribute"
        )


def _as_in_the_batch(output: Formulas, shape: tuple[int, ...]) -> Formulas:
    """One row's logits, with the axes of the whole batch's. A ``squeeze`` can make them differ."""
    if len(shape) < 2 or output.size % math.prod(shape[1:]):
        raise ValueError(
            "cross_entropy needs a logit for each of two or more classes, all from one input, "
            f"and the module's output has the shape {shape}"
        )
    return output.reshape(-1, *shape[1:])


def _class_axis(
    program: Program, logits: Formulas, given: int | None, shape: tuple[int, ...]
) -> int:
    """PyTorch's losses take the classes second, and language models give them last."""
    last = logits.ndim - 1
    if given is not None:
        is_whole = isinstance(given, numbers.Integral) and not isinstance(given, bool)
        if not is_whole or not 0 < abs(given) <= last:
            raise ValueError(
                f"class_axis must be an axis after the first of the output's shape {shape}, "
                f"not {given!r}"
            )
        return given % logits.ndim
    axis = 1 if last == 1 else program.layers.output_axis(logits)
    if axis is None or axis not in (1, last):
        raise ValueError(
            f"the module does not show which axis of its output, of shape {shape}, holds the "
            "classes. Give class_axis=-1 for (batch, tokens, classes), or class_axis=1 for "
            "(batch, classes, tokens)"
        )
    return axis
