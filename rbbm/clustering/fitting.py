"""From a table to its groups: which mixture to fit, and what to make of its components."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from textwrap import shorten
from typing import NamedTuple

import numpy as np

from rbbm.clustering.columns import useless_columns
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Labels, hierarchy_of
from rbbm.clustering.merging import groups_of
from rbbm.clustering.points import Points, points_of
from rbbm.clustering.refinement import refined
from rbbm.clustering.rows import Rows
from rbbm.clustering.strays import has_isolated_rows
from rbbm.clustering.valleys import NEAR, Moments
from rbbm.families.base import Family
from rbbm.families.gaussian import Elliptical, Gaussian
from rbbm.families.table import Table
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.mixture.likelihood import Point
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.sample import collapsed, sample_of

_MOST_LISTED = 120  # characters of the names of columns
_MOST_NOISE = 0.1  # a heavier uniform component has taken a group's rows
_MOST_COLUMNS = 400  # in which components are joined, since each test costs their cube
_FEW_POINTS = 20  # from which the shape of a rare component is not to be judged


@dataclass(frozen=True, repr=False)
class _Screened(Gaussian):
    """A Gaussian for the columns that are ``used``, so that those need not be copied."""

    used: tuple[Hashable, ...] = ()

    def fitted_to(self, table: Table, weights: Array) -> Family:
        return Gaussian(noise=self.noise).fitted_to(table.select(self.used), weights)


class Screening(NamedTuple):
    remarks: list[str]
    families: list[Gaussian]  # to be tried in turn, until one ``is_sound``


@serial_blas
def screened(rows: Rows) -> Screening:
    """The default Gaussian leaves out useless columns, and gives isolated rows to a uniform.

    Else those rows would widen a component, or make all components' volumes and shapes vary.
    """
    names = rows.table.names
    sample = sample_of(Gaussian("VVI"), rows.table, rows.weights)
    assert sample.family.elliptical
    varying = [names[j] for j in sample.family.elliptical.units.kept]
    useless = useless_columns(sample) if len(set(names)) == len(names) else {}
    remarks = [
        f"the mixture leaves out {len(own)} column(s) that {reason}: "
        f"{shorten(', '.join(repr(varying[j]) for j in own), _MOST_LISTED)}. "
        "To keep them, name the family"
        for reason, own in useless.items()
    ]
    gone = [j for own in useless.values() for j in own]
    options = [True] * has_isolated_rows(np.delete(sample.values, gone, axis=1)) + [False]
    left_out = {varying[j] for j in gone}
    used = tuple(name for name in names if name not in left_out)
    families = [_Screened(noise=on, used=used) if gone else Gaussian(noise=on) for on in options]
    return Screening(remarks, families)


def is_sound(mixture: Predictor, rows: Rows) -> bool:
    """Whether a uniform component that nobody asked for holds some rows, and only a few."""
    weight = mixture.point.weights[len(mixture.point.theta) :].sum()
    return bool(rows.share / len(rows.table) <= 2 * weight <= 2 * _MOST_NOISE)


def mixture_for(
    fit: Callable[[Family, int | None], Predictor],
    families: list[Family],
    n_components: int | None,
    wanted: int | None,
    rows: Rows,
) -> Predictor:
    """The last result of ``fit``, which takes a family and a size. It has the ``wanted`` groups."""
    if wanted and not families[0].elliptical:
        n_components = n_components or wanted
    for family in families:
        mixture = fit(family, n_components)
        if wanted and len(mixture.point.theta) < wanted:
            mixture = fit(family, wanted)
        if is_sound(mixture, rows):
            break
    return mixture


def _rare_groups(shape: Elliptical, point: Point, points: Points, n: float) -> Labels:
    """The components that are apart from all others and have many of the n rows, but few points."""
    k, d = len(point.theta), shape.d
    own = Moments(point.weights[:k] * n, point.theta[:, :d], shape.matrices(point.theta))
    rare = (own.mass >= max(_FEW_POINTS, 2 * d)) & (
        points.responsibilities.sum(axis=0) < _FEW_POINTS
    )
    return np.flatnonzero(rare & (own.distances().min(axis=1) > NEAR) if rare.any() else rare)


@serial_blas
def grouped(
    mixture: Predictor, rows: Rows, wanted: int | None, may_refine: bool, labels_noise: bool
) -> Groups:
    """The groups of a mixture's components, as the rows show them."""
    family, k = mixture.family, len(mixture.point.theta)
    values = mixture.values(rows.table)
    sample = collapsed(family, values, rows.weights)
    if not sample.n:
        raise ValueError("no row has any data")
    r = mixture.responsibilities(sample.values)[:, :k]
    parts, points, skewed = np.arange(k), None, None
    if k > 1 and (shape := family.elliptical) and shape.d <= _MOST_COLUMNS:
        rows.meaning.require_size("the joining of components")
        points = points_of(shape, mixture.point, sample)
        parts = groups_of(points, family.n_parameters)
        rare = _rare_groups(shape, mixture.point, points, sample.n / rows.share)
        parts[rare], may_refine = k + rare, may_refine and not len(rare)
    hierarchy_for = partial(hierarchy_of, r, sample.positions, sample.repeats)
    hierarchy = hierarchy_for(parts)
    size = wanted or len(set(parts) - {-1})
    joined, n_parameters = hierarchy.cut(size), family.n_parameters(k)
    if points and may_refine and (better := refined(points, joined, n_parameters, wanted)):
        hierarchy, skewed = hierarchy_for(better.groups), better.model
        size = len(skewed.weights)
    groups = Groups(mixture, hierarchy, int(size), skewed, labels_noise)
    logs = -groups.scores_of(mixture, groups.completing.values(rows.table))
    counted = rows.weights.values * family.observed(values).any(axis=1)
    median = np.quantile(logs, 0.5, method="inverted_cdf", weights=counted)
    return replace(groups, typical=float(median))
