"""Mixed tables: sets of columns that are independent within a component."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import InputError, error
from rbbm.families.base import Family, with_learnt
from rbbm.families.chart import Chart, Sums, WeightedValues
from rbbm.families.protocols import Noisy
from rbbm.kernels.checks import Array

# For each kind of array, the attribute of a part's kernel that says how many columns are its own.
_SIZES = {"values": "n_columns", "theta": "width", "statistics": "n_sums", "scores": "n_scores"}


@dataclass(frozen=True, repr=False)
class Product(Family):
    """Each of the ``parts`` models one of the ``sets`` of columns.

    A parameter's name follows its columns', as in "age.mean" and "height,weight.covariance".
    """

    name = "mixed table"
    names_its_columns = True

    parts: tuple[Family, ...] = ()
    sets: tuple[tuple[Hashable, ...], ...] = ()

    def __post_init__(self) -> None:
        vars(self)["roles"] = tuple(role for part in self.parts for role in part.roles)
        for part in self.parts:
            has_noise = isinstance(part, Noisy) and part.noise and not self.is_one_family
            if isinstance(part, Product) or has_noise:
                raise InputError("a part of a mixed table cannot have noise, or parts of its own")
        repeated = [name for name in self.columns if self.columns.count(name) > 1]
        if repeated:
            raise error("column {column!r} is given two families", column=repeated[0])

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(name for names in self.sets for name in names)

    @property
    def is_one_family(self) -> bool:
        """Whether it only joins a family to its membership, which models no column."""
        return len(self.sets) == 2 and not self.sets[0]

    def read(self, table: Table) -> Table:
        return table

    def fitted_to(self, table: Table, weights: Array) -> "Product":
        parts = []
        for part, names in zip(self.parts, self.sets, strict=True):
            own = with_learnt(part, {"columns": names}).read(table)
            parts.append(part.fitted_to(own, weights))
        return replace(self, parts=tuple(parts))

    @cached_property
    def _slices(self) -> dict[str, list[slice]]:
        """Each part's share of each kind of array. The last has any column of noise."""
        kernels = [part.kernel(1) for part in self.parts]
        slices = {}
        for kind, size in _SIZES.items():
            ends = accumulate(getattr(kernel, size) for kernel in kernels[:-1])
            slices[kind] = [slice(start, end) for start, end in pairwise([0, *ends, None])]
        return slices

    def _split(self, array: Array, kind: str) -> list[Array]:
        return [array[:, own] for own in self._slices[kind]]

    def encode(self, table: Table) -> Array:
        return np.hstack([part.encode(part.read(table)) for part in self.parts])

    def observed(self, values: Array) -> Flags:
        return np.hstack([part.observed(own) for part, own in by_part(self, values=values)])

    def log_base(self, values: Array) -> Array:
        return np.asarray(sum(part.log_base(own) for part, own in by_part(self, values=values)))

    def kernel(self, k: int) -> native.Kernel:
        return native.Product(k, [part.kernel(k) for part in self.parts])

    @property
    def initial(self) -> Array:
        return np.concatenate([part.initial for part in self.parts])

    def start(self, values: Array, like: Array) -> Array:
        each = by_part(self, values=values, theta=like)
        return np.hstack([part.start(*own) for part, *own in each])

    @property
    def shared(self) -> Flags:
        return np.concatenate([part.shared for part in self.parts])

    def n_parameters(self, k: int) -> int:
        """Each part counts the k − 1 weights, which the mixture has only once."""
        return sum(part.n_parameters(k) - (k - 1) for part in self.parts) + k - 1

    def chart(self, theta: Array) -> Chart:
        return self._joined([part.chart(own) for part, own in by_part(self, theta=theta)])

    def _rows_of_part(self, rows: WeightedValues, i: int) -> tuple[Array, Array, Array]:
        values, repeats, responsibilities = rows()
        return self._split(values, "values")[i], repeats, responsibilities

    def _joined(self, charts: list[Chart]) -> Chart:
        """The parts' charts side by side. Its curvature is block diagonal."""
        places = [np.arange(len(self.shared))[own] for own in self._slices["scores"]]

        def curvature(sums: Sums) -> Array:
            matrices = np.zeros_like(sums.moments[:, 1:, 1:])
            for i, statistics in enumerate(self._split(sums.statistics, "statistics")):

                def gradient(other: Chart, i: int = i) -> Array:
                    moved = self._joined([*charts[:i], other, *charts[i + 1 :]])
                    return sums.gradient(moved)[:, places[i]]

                rows = np.r_[0, 1 + places[i]]
                own = Sums(statistics, sums.moments[:, rows[:, None], rows], gradient)
                if sums.rows is not None:
                    own = replace(own, rows=partial(self._rows_of_part, sums.rows, i))
                matrices[:, places[i][:, None], places[i]] = charts[i].curvature(own)
            return matrices

        pairs = list(zip(charts, places, strict=True))
        return Chart(
            np.hstack([chart.theta for chart in charts]),
            np.hstack([chart.directions for chart in charts]),
            lambda steps: self._joined([chart.moved(steps[:, own]) for chart, own in pairs]),
            curvature,
            np.concatenate([np.broadcast_to(chart.held, len(own)) for chart, own in pairs]),
        )

    def parameters(self, theta: Array) -> dict[str, NDArray[Any]]:
        return {
            parameter_name(self, part, name): value
            for part, own in by_part(self, theta=theta)
            for name, value in part.parameters(own).items()
        }

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        each = by_part(self, theta=theta)
        return [c for part, own in each for c in part.draw(part.read(table), own, labels, rng)]

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        each, r = by_part(self, theta=theta), responsibilities
        return [c for part, own in each for c in part.expected(part.read(table), own, r)]


def parts_of(family: Family) -> tuple[Family, ...]:
    """A family that is no mixed table is its own only part."""
    return family.parts if isinstance(family, Product) else (family,)


def with_parts(family: Family, parts: Sequence[Family]) -> Family:
    """The family with these parts in the place of its own."""
    return replace(family, parts=tuple(parts)) if isinstance(family, Product) else parts[0]


def by_part(family: Family, **arrays: Array) -> Iterable[Any]:
    """Each part, followed by its share of the columns of each array in the order given.

    An array's keyword says what it holds: ``values``, ``theta`` or ``statistics``.
    """
    if not isinstance(family, Product):
        return [(family, *arrays.values())]
    shares = [family._split(array, kind) for kind, array in arrays.items()]
    return zip(family.parts, *shares, strict=True)


def parameter_name(family: Family, part: Family, parameter: str) -> str:
    """In a mixed table, a parameter's name follows its part's columns, as in "age.mean"."""
    if not isinstance(family, Product) or family.is_one_family or not part.columns:
        return parameter
    return f"{','.join(map(str, part.columns))}.{parameter}"
