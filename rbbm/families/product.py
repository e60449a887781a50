"""Mixed tables: sets of columns that are independent within a component."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.families.base import BY_NAME, Family, Trait
from rbbm.families.chart import Chart, Sums
from rbbm.families.conjugate import ConjugateForm, joined
from rbbm.families.dimension import Design
from rbbm.families.entries import Entry
from rbbm.families.table import Columns, Flags, Table
from rbbm.kernels.checks import Array

_ALIASES = {"normal": "gaussian", "t": "student-t", "student": "student-t"}


def family_of(family: "Family | str | Mapping[Any, Family | str]") -> Family:
    """From an object, a name, or a mapping from a column, or a tuple of them, to its family."""
    if isinstance(family, Family):
        return family
    if isinstance(family, Mapping) and family:
        sets = [key if isinstance(key, tuple) else (key,) for key in family]
        return Product(tuple(map(family_of, family.values())), tuple(sets))
    name = str(family).lower().replace("_", "-")
    if (kind := BY_NAME.get(_ALIASES.get(name, name))) is None or kind is Product:
        names = ", ".join(name for name in sorted(BY_NAME) if " " not in name)
        raise ValueError(f"family must be a Family, a mapping or one of {names}; not {family!r}")
    return kind()


def _named(part: Family, parameter: str) -> str:
    return f"{','.join(map(str, part.columns))}.{parameter}"


@dataclass(frozen=True, repr=False)
class Product(Family):
    """Each of the ``parts`` models one of the ``sets`` of columns.

    A parameter's name follows its columns', as in "age.mean" and "height,weight.covariance".
    """

    name = "mixed table"

    parts: tuple[Family, ...] = ()
    sets: tuple[tuple[Hashable, ...], ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            roles=tuple(role for part in self.parts for role in part.roles),
            bounded=all(part.bounded for part in self.parts),
            discrete=all(part.discrete for part in self.parts),
        )
        if any(part.has_noise or isinstance(part, Product) for part in self.parts):
            raise ValueError("a part of a mixed table cannot have noise, or parts of its own")
        for name in {name for name in self.columns if self.columns.count(name) > 1}:
            raise ValueError(f"column {name!r} is given two families")

    @property
    def description(self) -> dict[str, str]:
        each = [part.description for part in self.parts]
        keys = dict.fromkeys(key for own in each for key in own)
        return {key: " × ".join(dict.fromkeys(o[key] for o in each if key in o)) for key in keys}

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return tuple(name for names in self.sets for name in names)

    def read(self, table: Table) -> Table:
        return table

    def fitted_to(self, table: Table, weights: Array) -> "Product":
        parts = []
        for part, names in zip(self.parts, self.sets, strict=True):
            own = part.having({"columns": names}).read(table)
            parts.append(part.fitted_to(own, weights))
        return replace(self, parts=tuple(parts))

    @cached_property
    def _ends(self) -> dict[str, NDArray[np.intp]]:
        kernels = [part.kernel(1) for part in self.parts]
        sizes = "n_columns", "width", "n_sums", "n_scores"
        return {size: np.cumsum([getattr(kernel, size) for kernel in kernels]) for size in sizes}

    def _split(self, array: Array, size: str) -> list[Array]:
        return np.split(array, self._ends[size][:-1], axis=1)

    def _each(self, **arrays: Array) -> Iterator[Any]:
        """Each part, with its share of the arrays, which are named by the kernel's sizes."""
        return zip(self.parts, *(self._split(a, size) for size, a in arrays.items()), strict=True)

    def encode(self, table: Table) -> Array:
        return np.hstack([part.encode(part.read(table)) for part in self.parts])

    def observed(self, values: Array) -> Flags:
        return np.hstack([part.observed(own) for part, own in self._each(n_columns=values)])

    def log_base(self, values: Array) -> Array:
        return np.asarray(sum(part.log_base(own) for part, own in self._each(n_columns=values)))

    def kernel(self, k: int) -> native.Kernel:
        return native.Product(k, [part.kernel(k) for part in self.parts])

    @property
    def initial(self) -> Array:
        return np.concatenate([part.initial for part in self.parts])

    def start(self, values: Array, like: Array) -> Array:
        each = self._each(n_columns=values, width=like)
        return np.hstack([part.start(*own) for part, *own in each])

    def positions(self, values: Array) -> Array:
        each = [part.positions(own) for part, own in self._each(n_columns=values)]
        return np.hstack([own / (own.std(axis=0).max() or 1) for own in each])

    @property
    def shared(self) -> Flags:
        return np.concatenate([part.shared for part in self.parts])

    def n_parameters(self, k: int) -> int:
        return sum(part.n_parameters(k) - (k - 1) for part in self.parts) + k - 1

    def chart(self, theta: Array) -> Chart:
        return self._joined([part.chart(own) for part, own in self._each(width=theta)])

    def _joined(self, charts: list[Chart]) -> Chart:
        places = np.split(np.arange(self._ends["n_scores"][-1]), self._ends["n_scores"][:-1])

        def curvature(sums: Sums) -> Array:
            matrices = np.zeros_like(sums.moments[:, 1:, 1:])
            for i, statistics in enumerate(self._split(sums.statistics, "n_sums")):

                def gradient(other: Chart, i: int = i) -> Array:
                    moved = self._joined([*charts[:i], other, *charts[i + 1 :]])
                    return sums.gradient(moved)[:, places[i]]

                rows = np.r_[0, 1 + places[i]]
                own = Sums(statistics, sums.moments[:, rows[:, None], rows], gradient)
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
            _named(part, name): value
            for part, own in self._each(width=theta)
            for name, value in part.parameters(own).items()
        }

    def profile(self, theta: Array) -> list[Trait]:
        return [trait for part, own in self._each(width=theta) for trait in part.profile(own)]

    def ellipsoids(self, theta: Array) -> tuple[tuple[Hashable, ...], Array, Array] | None:
        from scipy.linalg import block_diag

        each = [part.ellipsoids(own) for part, own in self._each(width=theta)]
        if not any(each):
            return None
        names, centres, matrices = zip(*filter(None, each), strict=True)
        blocks = [block_diag(*own) for own in zip(*matrices, strict=True)]
        return sum(names, ()), np.hstack(centres), np.array(blocks)

    def entries(self, theta: Array) -> Iterator[Entry]:
        for part, own in self._each(width=theta):
            yield from (e._replace(parameter=_named(part, e.parameter)) for e in part.entries(own))

    def exposures(self, sums: Array) -> dict[str, Array]:
        each = self._each(n_sums=sums)
        return {_named(p, name): x for p, own in each for name, x in p.exposures(own).items()}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        each = self._each(width=theta)
        return [c for part, own in each for c in part.draw(part.read(table), own, labels, rng)]

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        each = self._each(n_columns=values, width=theta)
        return np.hstack([part.redrawn(*own, labels, rng) for part, *own in each])

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        each, r = self._each(width=theta), responsibilities
        return [c for part, own in each for c in part.expected(part.read(table), own, r)]

    def variants(self) -> tuple[list[Family], list[Family]]:
        """The parts take their variants in step, since all combinations would be too many."""
        leading, rest = zip(*(part.variants() for part in self.parts), strict=True)

        def in_step(lists: Sequence[list[Family]], count: int) -> list[Family]:
            each = (tuple(own[i % len(own)] for own in lists) for i in range(count))
            return [replace(self, parts=parts) for parts in each]

        filled = [own or first for first, own in zip(leading, rest, strict=True)]
        return in_step(leading, max(map(len, leading))), in_step(filled, max(map(len, rest)))

    def wider(self) -> "Product | None":
        parts = tuple(part.wider() or part for part in self.parts)
        return replace(self, parts=parts) if parts != self.parts else None

    def for_choice(self) -> "Product":
        parts = tuple(part.for_choice() for part in self.parts)
        return replace(self, parts=parts, learnt={"ridge": any(p.is_regularised for p in parts)})

    def regularised(self, on: bool = True) -> "Product":
        parts = tuple(part.regularised(on) or part for part in self.parts)
        return replace(self, parts=parts, learnt={"ridge": on})

    def degenerate(self, theta: Array, rows: Array) -> bool:
        return any(part.degenerate(own, rows) for part, own in self._each(width=theta))

    def remarks(self, values: Array, repeats: Array, theta: Array) -> Iterator[str]:
        for part, own, parameters in self._each(n_columns=values, width=theta):
            yield from part.remarks(own, repeats, parameters)

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        each = self._each(width=theta, n_sums=sums)
        yield np.hstack([[own, *part.on_boundary(own, total)][-1] for part, own, total in each])

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        each = self._each(width=theta, n_sums=sums)
        return np.hstack([part.off_boundary(own, total) for part, own, total in each])

    def new_answers(self, table: Table) -> dict[Hashable, Flags]:
        each = (part.new_answers(part.read(table)) for part in self.parts)
        return {name: cells for own in each for name, cells in own.items()}

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        forms = [part.conjugate(own, repeats) for part, own in self._each(n_columns=values)]
        return joined(list(filter(None, forms))) if all(forms) else None

    def moments(self, values: Array) -> Array:
        return np.asarray(np.min([p.moments(own) for p, own in self._each(n_columns=values)], 0))

    def design(self, values: Array) -> Design | None:
        designs = [part.design(own) for part, own in self._each(n_columns=values)]
        return Design(*map(np.hstack, zip(*designs, strict=True))) if all(designs) else None
