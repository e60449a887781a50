"""From a data set to its groups: which mixture to fit, and what to make of its components.

1. Leave out copied rows (``copies.py``) and useless columns, and look for isolated rows
   (``screening.py``).
2. Fit a mixture.
3. Make groups of its components (``grouping.py``).
"""

from dataclasses import dataclass, replace

import numpy as np

from rbbm._progress import Report, silent
from rbbm.clustering.copies import uncopied
from rbbm.clustering.grouping import Grouping
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Labels
from rbbm.clustering.screening import Screening, screened
from rbbm.data.dataset import Dataset
from rbbm.diagnostics import Diagnostic, Kind, error
from rbbm.families.elliptical import Elliptical
from rbbm.families.gaussian import Gaussian
from rbbm.fitting import Settings, encode_for, fit_mixture, fit_with_strays
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_count
from rbbm.mixture.encoding import Encoded
from rbbm.mixture.result import MixtureFit
from rbbm.mixture.sample import Sample

# A noise component that is heavier than this has taken a group's rows.
_MOST_NOISE = 0.1


@dataclass(frozen=True, eq=False)
class Clustering:
    """The groups of a data set, and the mixture that they are made of."""

    groups: Groups
    labels: Labels
    fit: MixtureFit
    settings: Settings  # Those of the mixture, which may differ from what the user gave.
    diagnostics: tuple[Diagnostic, ...]


def _checked_sizes(settings: Settings, n_clusters: int | None) -> list[Diagnostic]:
    """Refuse more groups than ``max_components``, and tell of more than ``n_components``."""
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


def _of_empty_groups(groups: Groups, labels: Labels) -> list[Diagnostic]:
    """A group can lose every row to the others if the user asks for more than there are."""
    n_filled = np.count_nonzero(np.bincount(labels + 1)[1:])
    if n_filled == groups.size:
        return []
    text = f"the rows fill only {n_filled} of the {groups.size} groups: ask for fewer"
    return [Diagnostic(Kind.SPARE_COMPONENTS, text)]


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


def _encoded(dataset: Dataset, settings: Settings, screening: Screening) -> Encoded:
    encoded = encode_for(dataset, settings, screening.columns)
    if screening.has_flat_groups and isinstance(encoded.family, Gaussian):
        return encoded.for_gaussian(encoded.family.allowing_for_ties())
    return encoded


def _without_noise(encoded: Encoded, settings: Settings, screening: Screening) -> Encoded:
    """The rows for the same family without its noise component.

    That component only adds a last column to the values, so held rows need not be encoded again.
    """
    sample = encoded.rows
    if not (isinstance(sample, Sample) and isinstance(sample.family, Gaussian)):
        return _encoded(encoded.dataset, settings, screening)
    family = replace(sample.family, noise=False)
    sample = replace(sample, family=family, values=sample.values[:, :-1].copy())
    values = None if encoded.values is None else encoded.values[:, :-1].copy()
    return Encoded(encoded.dataset, sample, values)


def _screened_mixture(
    dataset: Dataset,
    screening: Screening,
    settings: Settings,
    n_clusters: int | None,
    report: Report,
) -> tuple[MixtureFit, Encoded, Settings]:
    """Isolated rows get a noise component, which stays if it holds some rows and only a few."""
    if not screening.has_isolated_rows:
        encoded = _encoded(dataset, settings, screening)
        return _with_enough_components(encoded, settings, n_clusters, report)
    noisy = settings._replace(family=Gaussian(noise=True))
    encoded = _encoded(dataset, noisy, screening)
    fit, encoded, used = _with_enough_components(encoded, noisy, n_clusters, report)
    half_a_row = 0.5 / dataset.n_rows
    if half_a_row <= fit.noise_weight <= _MOST_NOISE:
        return fit, encoded, used
    encoded = _without_noise(encoded, settings, screening)
    return _with_enough_components(encoded, settings, n_clusters, report)


@serial_blas
def fit_groups(
    dataset: Dataset, settings: Settings, n_clusters: int | None, report: Report = silent
) -> tuple[Clustering, Encoded]:
    """Fit a mixture, and group its components. The encoded rows come back too, for a report."""
    diagnostics = _checked_sizes(settings, n_clusters)
    originals, screening = dataset, Screening()
    if settings.n_components is None and isinstance(settings.model_family, Elliptical):
        originals, of_copies = uncopied(dataset)
        diagnostics += of_copies
    rows = originals.sample()
    if settings.family is None and settings.n_components is None and not dataset.known:
        screening = screened(rows)
    fit, encoded, used = _screened_mixture(originals, screening, settings, n_clusters, report)

    def grouping_of(fit: MixtureFit, encoded: Encoded) -> Grouping:
        values = fit.predictor.values(rows.table) if encoded.values is None else encoded.values
        return Grouping(fit, originals, rows, values, settings)

    grouping = grouping_of(fit, encoded)
    skewed = grouping.refined(n_clusters, settings.max_components)
    if skewed and len(skewed.weights) > fit.k:
        # The hierarchy needs a component for each group, so the mixture gets as many.
        used = used._replace(n_components=len(skewed.weights))
        fit = fit_mixture(encoded, used, report)
        grouping = grouping_of(fit, encoded)
    groups, labels = _counted(grouping.groups(skewed, n_clusters), dataset, grouping.values)
    diagnostics += [*screening.diagnostics, *fit.diagnostics, *_of_empty_groups(groups, labels)]
    return Clustering(groups, labels, fit, used, tuple(diagnostics)), encoded


@serial_blas
def group_mixture(
    fit: MixtureFit, dataset: Dataset, settings: Settings, n_clusters: int | None
) -> Clustering:
    """The groups of a mixture that has been fitted already."""
    rows = dataset.sample()
    grouping = Grouping(fit, dataset, rows, fit.predictor.values(rows.table), settings)
    groups = grouping.groups(grouping.refined(n_clusters, fit.k), n_clusters)
    return Clustering(*_counted(groups, dataset, grouping.values), fit, settings, fit.diagnostics)


def _counted(groups: Groups, dataset: Dataset, values: Array) -> tuple[Groups, Labels]:
    """The groups with their shares of the rows, and each row's label.

    The ``values`` are those of the data set's sample, which is all of a small one.
    """
    family = groups.mixture.family
    weights: Array | None
    if dataset.is_small:
        labels = groups.labels(values)
        weights = dataset.whole.weights * family.observed(values).any(axis=1)
    else:
        labels = np.asarray(groups.each_row(Groups.labels, dataset, dtype=np.intp))
        weights = None if dataset.weights.values is None else dataset.weights.checked(len(labels))
    if not isinstance(family, Elliptical):
        # Each component is a group, so its weight is already the mean probability of the rows.
        return groups, labels
    # The first total is that of the label −1, which counts only where the user asked for noise.
    totals = np.bincount(labels + 1, weights, groups.size + 1)
    if not groups.labels_noise:
        totals[0] = 0
    return replace(groups, shares=totals[1:] / totals.sum()), labels
