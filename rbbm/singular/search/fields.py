"""The affine fields of which a network's symmetries are sought as combinations.

They move one parameter, or add one slice of a tensor to another, or add a column of a matrix to a
bias beside it. Changes of basis, scalings and shifts are sums of these, whatever the layers are.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

import numpy as np

from rbbm.algebra.circuit import Circuit
from rbbm.algebra.linear import Vector
from rbbm.singular.proof.symmetry import Field
from rbbm.singular.search import modular
from rbbm.singular.search.kernel import Kernel
from rbbm.singular.search.modular import PRIME, Matrix

Shapes = Sequence[Sequence[int]]  # of the tensors whose entries are the parameters, in order

# If the kernel moves no more parameters than this, every affine field in them is a candidate.
_FEW_PARAMETERS = 30
# Among at most this many slices of a tensor, sums of slices are tested too, and any two may mix.
_FEW_SLICES = 16
# There are at most this many candidates, beside those that move one parameter or scale one slice.
_MOST_FIELDS = 9_000


def shift(parameter: int) -> Field:
    """The field that moves one parameter, at the rate 1."""
    return ((int(parameter), 1),)


def _adding(targets: Matrix, sources: Matrix) -> Field:
    """The field in which the rate of each target is the value of its source."""
    pairs = np.broadcast_arrays(targets, sources)
    return tuple((i, 1, j) for i, j in zip(*(x.ravel().tolist() for x in pairs), strict=True))


def _terms(fields: Sequence[Field], points: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """For each field, the node that each term moves, and the term's value at each point.

    A point is a column of values: of the parameters, or of all the nodes.
    """
    divisors = sorted({~j for field in fields for term in field for j in term[2:] if j < 0})
    # The factor −1 − j counts from the end, and a 1 in the middle fills up the shorter terms.
    values = np.vstack([points, np.ones((2 + max(divisors, default=0), points.shape[1]), np.int64)])
    values[[~j for j in divisors]] = modular.reciprocal(points[divisors])
    for field in fields:
        width = max(map(len, field))
        targets, shares, *factors = np.array(
            [(*x, *[len(points)] * (width - len(x))) for x in field]
        ).T
        rates = shares[:, None] % PRIME
        for factor in factors:
            rates = rates * values[factor] % PRIME
        yield targets, rates


def rates_of(fields: Sequence[Field], point: Matrix) -> Matrix:
    """A row for each field, with the rates of the parameters at the point."""
    table = np.zeros((len(fields), len(point)), np.int64)
    for row, (targets, rates) in zip(table, _terms(fields, point[:, None]), strict=True):
        np.add.at(row, targets, rates[:, 0])
    return table % PRIME


def added(field: Field, points: Matrix) -> Matrix:
    """What the field adds to the rate of each node, at each point."""
    table = np.zeros_like(points)
    np.add.at(table, *next(_terms([field], points)))
    return table % PRIME


def along(fields: Sequence[Field], slopes: Matrix, points: Matrix) -> Matrix:
    """A column of derivatives for each field. Each column of ``slopes`` is a gradient."""
    table = np.empty((len(fields), slopes.shape[1]), np.int64)
    for row, (targets, rates) in zip(table, _terms(fields, points), strict=True):
        row[:] = (slopes[targets] * rates % PRIME).sum(axis=0) % PRIME
    return table.T


def combined(fields: Sequence[Field], shares: Sequence[int]) -> Field:
    terms: Counter[Vector] = Counter()
    for field, share in zip(fields, shares, strict=True):
        if not share:
            continue
        for i, c, *factors in field:
            terms[i, *sorted(factors)] += share * c
    return tuple((i, c, *factors) for (i, *factors), c in sorted(terms.items()) if c)


class Candidates:
    """``kernel`` is that of the Jacobian at a random point. It rules out most of the fields."""

    def __init__(self, circuit: Circuit, shapes: Shapes, kernel: Kernel) -> None:
        self._kernel = kernel
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        parts = np.split(np.arange(circuit.n_parameters), ends[:-1])
        self._tensors = [x.reshape(s).squeeze() for x, s in zip(parts, shapes, strict=True)]
        self._neighbours = _neighbours(circuit, np.searchsorted(ends, range(ends[-1]), "right"))
        self._moves = kernel.moves & kernel.is_used

    def fields(self) -> list[Field]:
        """The simplest come first. A parameter on which no output depends is left out."""
        moving = np.flatnonzero(self._moves).tolist()
        scalings = [_adding(x, x) for tensor in self._tensors for x in _all_slices(tensor)]
        found = [*map(shift, moving), *scalings]
        room = _MOST_FIELDS
        for block in sorted(self._blocks(), key=len):
            room -= len(block)
            if room >= 0:
                found += block
        if len(moving) <= _FEW_PARAMETERS:
            found += (((i, 1, j),) for i in moving for j in moving)
        kept = (tuple(term for term in field if self._moves[term[0]]) for field in found)
        return [field for field in dict.fromkeys(kept) if field]

    def _blocks(self) -> Iterator[list[Field]]:
        for t, tensor in enumerate(self._tensors):
            vectors = [self._tensors[v] for v in self._neighbours[t] if self._tensors[v].ndim == 1]
            for slices in _axes(tensor):
                pairs = list(self._pairs(slices))
                yield [_adding(slices[i], slices[k]) for i, k in pairs]
                yield [_adding(*ends) for x in slices for ends in ((x, slices), (slices, x))]
                for vector in (v for v in vectors if len(v) == len(slices)):
                    yield [_adding(vector[i], vector[k]) for i, k in pairs]
                    yield [_adding(vector, column) for column in slices.T]
            # A tensor of three axes may be a stack of matrices, such as one for each head.
            if tensor.ndim == 3:
                axes = (slices for matrix in tensor for slices in _axes(matrix))
                yield [_adding(x[i], x[k]) for x in axes for i, k in self._pairs(x)]

    def _pairs(self, slices: Matrix) -> Iterable[tuple[int, int]]:
        """The slices (i, k) for which a vector of the kernel has the values of k in the place of i,
        alone or in a sum with those of other slices.
        """
        for i, own in enumerate(slices):
            if (kept := self._moves[own]).any():
                normals = modular.null_space(self._kernel.basis[:, own[kept]])
                misses = modular.product(self._kernel.point[slices[:, kept]], normals.T)
                fits = ~misses.any(axis=1)
                # Among many short slices, some sum fits by chance.
                if len(slices) <= max(len(normals), _FEW_SLICES):
                    fits = modular.null_space(misses.T).any(axis=0)
                # A tall matrix may stack several maps, as it does the heads of an attention layer.
                # Each mixes only its own slices, which are no more than the entries of one.
                reach = len(own) if len(slices) > _FEW_SLICES else len(slices)
                yield from ((i, k) for k in np.flatnonzero(fits).tolist() if 0 < abs(k - i) < reach)


def _axes(tensor: Matrix) -> list[Matrix]:
    """For each axis, a matrix whose rows are the slices across it."""
    return [np.moveaxis(tensor, k, 0).reshape(n, -1) for k, n in enumerate(tensor.shape)]


def _all_slices(tensor: Matrix) -> Iterator[Matrix]:
    yield tensor
    for slices in _axes(tensor):
        yield from slices


def _neighbours(circuit: Circuit, tensor_of: Matrix) -> list[list[int]]:
    """For each tensor, the others that enter the same node, or a node that uses that one."""
    own = [
        frozenset(tensor_of[[s for s in partials if s < circuit.n_parameters]].tolist())
        for partials in circuit.partials
    ]
    groups = {own[n] | own[part] for n, parts in enumerate(circuit.partials) for part in parts}
    pairs = {pair for group in groups for pair in permutations(group, 2)}
    return [sorted(b for a, b in pairs if a == t) for t in range(tensor_of[-1] + 1)]
