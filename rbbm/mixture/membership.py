"""How rows get their components, where something is known about that beside their cells.

In a plain mixture every row has the same chances π_c. A ``Membership`` multiplies each row's
chances by a factor g_c of its own, so that the row's density is

    Σ_c π_c g_c(what is known of the row) f(x | θ_c).

To the engine, g is one more factor of a component's density: it has a compiled kernel, and any
parameters of its own are the first columns of theta. So the fused EM step, Newton's method, the
search and streaming serve every membership. ``Labelled`` is here, and ``logit.py`` has another.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.chart import Chart
from rbbm.families.product import Product, by_part, parts_of
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.sample import Sample

UNLABELLED = -1
_FIRST_NOISE_ROOT = 0.3  # A uniform component starts with about a twelfth of the weight.


@dataclass(frozen=True, repr=False)
class Membership(Family):
    """A factor that models no column of the table, and reads only what is known of a row."""

    @property
    @abstractmethod
    def smallest(self) -> Array:
        """Its share of theta in the smallest mixture that it allows, a row for each component."""

    def guess(self, values: Array, sample: Sample) -> Array | None:
        """Responsibilities from which to start the smallest mixture, if it has an idea of them.

        ``values`` are its own share of the sample's.
        """
        return None

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of the table that it reads, which a family then leaves alone."""
        return ()

    def fitted_beside(self, family: Family, table: Table, weights: Array) -> "Membership":
        """A copy that has learnt from the data, for a family that has too."""
        return self

    @property
    def initial(self) -> Array:
        return np.asarray(self.smallest[0])

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return ()

    def read(self, table: Table) -> Table:
        return table

    def observed(self, values: Array) -> Flags:
        return np.zeros((len(values), 0), bool)

    def log_base(self, values: Array) -> Array:
        return np.zeros(len(values))

    def parameters(self, theta: Array) -> dict[str, NDArray[Any]]:
        return {}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return []

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        return []


@dataclass(frozen=True, repr=False)
class Labelled(Membership):
    """Each component belongs to one class, and a row whose class is known comes from one of those.

    g_c is 0 if the row's label is another class than that of component c, and otherwise 1. A
    component's one number in theta is its class, which is no free parameter.

    References
    ----------
    Hastie, T. and Tibshirani, R. (1996). Discriminant analysis by Gaussian mixtures. Journal of the
    Royal Statistical Society B 58, 155–176.
    """

    roles = ("labels",)

    n_classes: int = 1
    most_per_class: int | None = None  # The components that one class may have.

    @property
    def smallest(self) -> Array:
        return np.arange(self.n_classes, dtype=float)[:, None]

    def guess(self, values: Array, sample: Sample) -> Array | None:
        """Each unlabelled row goes to the class whose labelled rows have the nearest mean.

        Without this, many unlabelled rows would drown the few labels in the first M step.
        """
        from scipy.spatial.distance import cdist

        labels = values[:, 0].astype(np.intp)
        weights = (labels == np.arange(self.n_classes)[:, None]) * sample.repeats
        if UNLABELLED not in labels or not weights.any(axis=1).all():
            return None
        means = weights @ sample.positions / weights.sum(axis=1, keepdims=True)
        nearest = cdist(sample.positions, means, "sqeuclidean").argmin(axis=1)
        return np.asarray(np.eye(self.n_classes)[np.where(labels == UNLABELLED, nearest, labels)])

    def encode(self, table: Table) -> Array:
        return np.array(table.beside("labels")[:, :1])

    def kernel(self, k: int) -> native.Kernel:
        return native.Labels(k, self.n_classes, self.most_per_class or k)

    def start(self, values: Array, like: Array) -> Array:
        return np.where(values == UNLABELLED, like, values)

    @property
    def shared(self) -> Flags:
        return np.zeros(0, bool)

    def chart(self, theta: Array) -> Chart:
        k = len(theta)
        return Chart(
            theta, np.zeros((k, 0)), lambda _: self.chart(theta), lambda _: np.zeros((k, 0, 0))
        )


def with_membership(family: Family, membership: Membership) -> Family:
    """A fitted family and a membership, as one family for the engine."""
    parts = membership, *parts_of(family)
    return Product(parts, tuple(part.columns for part in parts))


def without_membership(
    model: Family, estimate: Estimate, is_mixed_table: bool
) -> tuple[Family, Estimate, Array]:
    """The reverse: the family, its own mixture, and the membership's share of theta.

    A mixed table may have only one part, which then cannot be told from a plain family.
    """
    (_, of_membership), *own = by_part(model, theta=estimate.theta)
    parts, thetas = zip(*own, strict=True)
    family = parts[0]
    if is_mixed_table or len(parts) > 1:
        family = Product(parts, tuple(part.columns for part in parts))
    return family, estimate._replace(theta=np.hstack(thetas)), of_membership


def smallest_mixture(family: Family) -> Estimate:
    """A start with as few components as the family's membership allows, which without one is 1."""
    theta = family.initial[None]
    if isinstance(membership := parts_of(family)[0], Membership):
        theta = np.tile(theta, (len(membership.smallest), 1))
        theta[:, : len(membership.initial)] = membership.smallest
    roots = np.ones(len(theta))
    if optional.has_noise(family):
        roots = np.append(roots, _FIRST_NOISE_ROOT)
    return Estimate(roots, theta)


def guessed_responsibilities(sample: Sample) -> Array | None:
    """The ``guess`` of the sample's membership, if it has one."""
    (first, values), *_ = by_part(sample.family, values=sample.values)
    if not isinstance(first, Membership):
        return None
    return first.guess(values, sample)
