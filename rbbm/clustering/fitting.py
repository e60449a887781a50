"""From a data set to its groups: which mixture to fit, and what to make of its components.

1. Leave out useless columns, and look for isolated rows (``screening.py``).
2. Fit a mixture.
3. Merge the components that are pieces of one group (``merging.py``), and order all the merges in a
   tree (``hierarchy.py``).
4. Replace the merged components by one skewed density for each group, if that fits better
   (``refinement.py``).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbbm._progress import Report, silent
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Labels, hierarchy_of
from rbbm.clustering.merging import groups_of
from rbbm.clustering.points import Points, points_of
from rbbm.clustering.refinement import refined
from rbbm.clustering.screening import Screening, screened
from rbbm.clustering.valleys import NEAR, Moments
from rbbm.data.dataset import Dataset, WeightedRows
from rbbm.diagnostics import Diagnostic, InputError, Kind, error
from rbbm.families import optional
from rbbm.families.factors import FactorAnalysers
from rbbm.families.gaussian import Elliptical, Gaussian
from rbbm.fitting import Settings, encode_for, fit_with_strays
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_count
from rbbm.mixture.encoding import Encoded
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.result import MixtureFit
from rbbm.mixture.sample import Sample, collapsed

# A uniform component that is heavier than this has taken a group's rows.
_MOST_NOISE = 0.1
# In more columns, components are not merged, since each test costs their cube.
_MOST_COLUMNS = 400
# The shape of a rare component is not to be judged from fewer points than this.
_FEW_POINTS = 20


@dataclass(frozen=True, eq=False)
class Clustering:
    """The groups of a data set, and the mixture that they are made of."""

    groups: Groups
    labels: Labels
    fit: MixtureFit
    settings: Settings  # Those of the mixture, which may differ from what the user gave.
    diagnostics: tuple[Diagnostic, ...]


def _checked_sizes(settings: Settings, n_clusters: int | None) -> list[Diagnostic]:
    if n_clusters is None:
        return []
    wanted, most = check_count(n_clusters, "n_clusters"), settings.max_components
    if most and check_count(most, "max_components") < wanted:
        raise error(
            "{n_clusters} is {wanted}, which is more than {max_components}, {most}",
            wanted=wanted,
            most=most,
        )
    k = settings.n_components
    if k and check_count(k, "n_components") < wanted:
        text = f"{wanted} groups need {wanted} components, so the fit has those, not {k}"
        return [Diagnostic(Kind.SIZE_RAISED, text)]
    return []


def _with_enough_components(
    encoded: Encoded, settings: Settings, n_clusters: int | None, report: Report
) -> tuple[MixtureFit, Encoded, Settings]:
    """The fit, the rows as its family encodes them, and the settings that gave it."""
    family = encoded.family
    if isinstance(family, Gaussian) and family.learnt.get("ladder"):
        # Factors can stand in for the groups' means, which suits the density and hides the groups.
        encoded = encoded.for_gaussian(family.without_factors())
    if n_clusters and not isinstance(settings.model_family, Elliptical):
        # In these families each component is a group.
        settings = settings._replace(n_components=settings.n_components or n_clusters)
    fit, rows = fit_with_strays(encoded, settings, report)
    if n_clusters and fit.k < n_clusters:
        settings = settings._replace(n_components=n_clusters)
        fit, rows = fit_with_strays(encoded, settings, report)
    return fit, rows, settings


def _without_noise(encoded: Encoded, settings: Settings, screening: Screening) -> Encoded:
    """The uniform component has only added a last column to the values."""
    sample = encoded.rows
    if not (isinstance(sample, Sample) and isinstance(sample.family, Gaussian)):
        return encode_for(encoded.dataset, settings, screening.columns)
    family = replace(sample.family, noise=False)
    sample = replace(sample, family=family, values=sample.values[:, :-1].copy())
    values = None if encoded.values is None else encoded.values[:, :-1].copy()
    return Encoded(encoded.dataset, sample, values)


def fit_groups(
    dataset: Dataset, settings: Settings, n_clusters: int | None, report: Report = silent
) -> tuple[Clustering, Encoded]:
    """Fit a mixture, and merge its components. The encoded rows come back too, for a report."""
    diagnostics = _checked_sizes(settings, n_clusters)
    rows = dataset.sample()
    screening = Screening()
    if settings.family is None and settings.n_components is None and not dataset.known:
        screening = screened(rows)

    # Isolated rows get a uniform component, which stays if it holds some rows and only a few.
    tried = settings
    if screening.has_isolated_rows:
        tried = settings._replace(family=Gaussian(noise=True))
    encoded = encode_for(dataset, tried, screening.columns)
    fit, encoded, used = _with_enough_components(encoded, tried, n_clusters, report)
    if screening.has_isolated_rows and not 0.5 / dataset.n_rows <= fit.noise_weight <= _MOST_NOISE:
        encoded = _without_noise(encoded, settings, screening)
        fit, encoded, used = _with_enough_components(encoded, settings, n_clusters, report)

    values = fit.predictor.values(rows.table) if encoded.values is None else encoded.values
    groups, labels = group(fit, dataset, rows, values, settings, n_clusters)
    diagnostics += [*screening.diagnostics, *fit.diagnostics]
    return Clustering(groups, labels, fit, used, tuple(diagnostics)), encoded


def _rare_groups(family: Elliptical, estimate: Estimate, points: Points, n: float) -> Labels:
    """The components that are apart from all others and have many of the n rows, but few points."""
    k, d = estimate.k, family.d
    own = Moments(estimate.weights[:k] * n, estimate.theta[:, :d], family.matrices(estimate.theta))
    has_few_points = points.responsibilities.sum(axis=0) < _FEW_POINTS
    rare = (own.mass >= max(_FEW_POINTS, 2 * d)) & has_few_points
    if rare.any():
        rare &= own.distances().min(axis=1) > NEAR
    return np.flatnonzero(rare)


@serial_blas
def group(
    fit: MixtureFit,
    dataset: Dataset,
    rows: WeightedRows,
    values: Array,
    settings: Settings,
    n_clusters: int | None,
) -> tuple[Groups, Labels]:
    """The groups of a mixture's components, and the label of each row of the data set.

    They are judged on ``rows``, which are all of the data set or a sample, encoded as ``values``.
    """
    mixture, family, k = fit.predictor, fit.family, fit.k
    asked = settings.model_family
    sample = collapsed(family, values, rows)
    if not sample.n:
        raise InputError("no row has any data")
    # A model that the user has named is not replaced by a refined one.
    may_refine = isinstance(asked, Elliptical) and not (asked.covariance or asked.noise)
    has_factors = isinstance(asked, Gaussian | FactorAnalysers) and asked.factors is not None
    may_refine = may_refine and not has_factors and not settings.n_components

    merged = np.arange(k)
    points = None
    if k > 1 and isinstance(family, Elliptical) and family.d <= _MOST_COLUMNS:
        dataset.meaning.require_n("the joining of components")
        points = points_of(family, fit.estimate, sample)
        merged = groups_of(points, family.n_parameters)
        rare = _rare_groups(family, fit.estimate, points, sample.n * dataset.n_rows / len(values))
        if len(rare):
            merged[rare] = k + rare  # Each is a group of its own, which refining might dissolve.
            may_refine = False

    responsibilities = mixture.responsibilities(sample.values)[:, :k]
    hierarchy_for = partial(hierarchy_of, responsibilities, sample.positions, sample.repeats)
    hierarchy = hierarchy_for(merged)
    size = n_clusters or len(set(merged) - {-1})
    of_components = hierarchy.cut(size)
    skewed = None
    if points is not None and may_refine:
        refinement = refined(points, of_components, family.n_parameters(k), n_clusters)
        if refinement is not None:
            hierarchy = hierarchy_for(refinement.groups)
            skewed = refinement.model
            size = len(skewed.weights)

    groups = Groups(mixture, hierarchy, int(size), skewed, optional.has_noise(asked))
    counted = np.where(family.observed(values).any(axis=1), rows.weights, 0)
    log_density = -groups.outlier_scores(values)
    median = np.quantile(log_density, 0.5, method="inverted_cdf", weights=counted)
    groups = replace(groups, median_log_density=float(median))
    if dataset.is_small:
        return groups, groups.labels(values)
    return groups, np.asarray(groups.each_row(Groups.labels, dataset, dtype=np.intp))
