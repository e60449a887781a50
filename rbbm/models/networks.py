"""Regression networks with Gaussian noise, whose Kullback information is a squared distance."""

from collections.abc import Iterable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

from rbbm.algebra.text import listed
from rbbm.models import parts
from rbbm.models.parts import WHOLE_LINE, Row
from rbbm.singular.families import ClosedForm
from rbbm.singular.model import Model
from rbbm.singular.names import Block


def reduced_rank(n_inputs: int, n_outputs: int, rank: int, true_rank: int = 0) -> Model:
    """y = BAx + noise, where A has ``rank`` rows. The entries of A are w1_i_j, and of B w2_i_j.

    The inputs have a covariance of full rank, so the Kullback information is of the size of
    ‖BA − C‖². A change of bases makes the true matrix C diagonal, with ``true_rank`` ones.

    Parameters
    ----------
    n_inputs, n_outputs : int
        The lengths of x and y.
    rank : int
        The number of hidden units.
    true_rank : int, default 0
        The rank of C.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = reduced_rank(2, 2, rank=1)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=1, multiplicity=2)
    """
    given = {"n_inputs": n_inputs, "n_outputs": n_outputs, "rank": rank}
    sizes = {name: parts.size(value, name) for name, value in given.items()}
    r = parts.size(true_rank, "true_rank", 0)
    widths = [sizes["n_inputs"], sizes["rank"], sizes["n_outputs"]]
    return _linear(widths, r, ClosedForm("reduced rank", {**sizes, "true_rank": r}))


def deep_linear(widths: Iterable[int], true_rank: int = 0) -> Model:
    """y = W_L ⋯ W_1 x + noise, for ``widths`` from the input on. W_k has the entries wk_i_j.

    As for ``reduced_rank``, the entries of the product minus the true matrix are the generators.

    Parameters
    ----------
    widths : sequence of int
        Of the input, each hidden layer and the output.
    true_rank : int, default 0
        The rank of the true matrix.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = deep_linear([1, 1, 1, 1])
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=1/2, multiplicity=3)
    """
    sizes = [parts.size(width, "a width") for width in listed(widths)]
    r = parts.size(true_rank, "true_rank", 0)
    if len(sizes) < 2:
        raise ValueError("widths must hold the input's width and the output's")
    return _linear(sizes, r, ClosedForm("deep linear", {"widths": sizes, "true_rank": r}))


def _linear(widths: list[int], true_rank: int, form: ClosedForm) -> Model:
    if true_rank > min(widths):
        raise ValueError(f"true_rank cannot exceed the least width, {min(widths)}")
    blocks = [Block(f"w{k}_", n, m) for k, (m, n) in enumerate(pairwise(widths), 1)]
    description = f"linear network of widths {widths} and true rank {true_rank}"
    return parts.deferred(description, blocks, form, partial(_linear_model, blocks, true_rank))


def _linear_model(
    blocks: list[Block], true_rank: int, description: str, form: ClosedForm | None
) -> Model:
    layers = [parts.names(*block) for block in blocks]
    variables = parts.flat(*layers)
    return Model(
        description,
        partial(_product_gaps, layers, true_rank),
        variables,
        dict.fromkeys(variables, WHOLE_LINE),
        _reach=parts.reach(),
        _closed_form=form,
    )


def _product_gaps(layers: list[list[list[str]]], true_rank: int) -> list[str]:
    terms = len(layers[0][0]) * prod(map(len, layers))
    parts.require_terms(terms)
    total = layers[0]
    for layer in layers[1:]:
        columns = list(zip(*total, strict=True))
        total = [
            [" + ".join(f"{w}*({x})" for w, x in zip(row, c, strict=True)) for c in columns]
            for row in layer
        ]
    return [
        f"{entry} - 1" if i == j < true_rank else entry
        for i, row in enumerate(total)
        for j, entry in enumerate(row)
    ]


def tanh_network(
    n_hidden: int, n_inputs: int = 1, n_outputs: int = 1, true_units: Iterable[Any] = ()
) -> Model:
    """y = Σ a_h tanh(b_h · x) + noise, with inputs that have a density on a bounded region.

    Each odd Taylor coefficient of tanh is non-zero, so the generators are the gaps in the odd
    moments Σ a_h b_h^k. With n units in all, fitted and true, tanh(t)/t interpolates at n values of
    t², so the degrees below 2n bound the rest.

    Parameters
    ----------
    n_hidden : int
        The number of fitted units.
    n_inputs, n_outputs : int, default 1
        The lengths of x and y.
    true_units : sequence of pairs, optional
        The (a, b) of each true unit. By default the true function is 0.

    Returns
    -------
    Model

    Examples
    --------
    >>> import rbbm
    >>> model = tanh_network(2)
    >>> rbbm.learning_coefficient(model)
    LearningCoefficient(value=2/3, multiplicity=1)
    """
    h = parts.size(n_hidden, "n_hidden")
    m, n = parts.size(n_inputs, "n_inputs"), parts.size(n_outputs, "n_outputs")
    truth = [
        tuple(sum(parts.rows(x, "true_units"), ()) for x in listed(unit))
        for unit in listed(true_units)
    ]
    if any(tuple(map(len, unit)) != (n, m) for unit in truth):
        raise ValueError(f"a true unit is a pair: {n} output weights, and {m} input weights")
    blocks = [Block("a", h, n if n > 1 else None), Block("b", h, m if m > 1 else None)]
    form = ClosedForm("tanh network", {"n_hidden": h}) if not truth and m == n == 1 else None
    description = f"tanh network of {h} hidden units"
    return parts.deferred(description, blocks, form, partial(_tanh_model, blocks, truth))


def _tanh_model(
    blocks: list[Block], truth: list[tuple[Row, ...]], description: str, form: ClosedForm | None
) -> Model:
    a, b = (parts.names(*block) for block in blocks)
    merged = (sum((abs(x) for outer, _ in truth for x in outer), Fraction()),)
    return Model(
        description,
        partial(_odd_moment_gaps, a, b, truth),
        parts.flat(a, b),
        dict.fromkeys(parts.flat(a, b), WHOLE_LINE),
        _reach=parts.reach(merged, *(inner for _, inner in truth)),
        _closed_form=form,
    )


def _odd_moment_gaps(
    a: list[list[str]], b: list[list[str]], truth: list[tuple[Row, ...]]
) -> list[str]:
    gaps, degrees = [], range(1, 2 * (len(a) + len(truth)), 2)
    for index in parts.multi_indices(len(b[0]), degrees, len(a) * len(a[0])):
        for j in range(len(a[0])):
            value = sum((out[j] * prod(row[i] for i in index) for out, row in truth), Fraction())
            terms = (
                f"{out[j]}*{parts.monomial(row, index)}" for out, row in zip(a, b, strict=True)
            )
            moment = " + ".join(terms)
            gaps.append(moment + parts.minus(value) if value else moment)
    return gaps
