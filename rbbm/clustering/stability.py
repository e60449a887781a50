"""How well each group comes back when the rows are resampled.

The whole fit is repeated on each resample. A group's stability is its mean Jaccard index with the
most similar group of those fits (Hennig 2007).

References
----------
Hennig, C. (2007). Cluster-wise assessment of cluster stability. Computational Statistics and Data
Analysis 52, 258–271.
Hubert, L. and Arabie, P. (1985). Comparing partitions. Journal of Classification 2, 193–218.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rbbm._progress import Report
from rbbm.clustering.fitting import fit_groups
from rbbm.clustering.hierarchy import Labels
from rbbm.data.dataset import Dataset
from rbbm.fitting import Settings
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import in_order
from rbbm.kernels.weights import Weights

# A bootstrap sample holds this share of the distinct rows.
_KEPT = 1 - np.exp(-1)


def thinned(weights: Array, is_survey: bool, rng: np.random.Generator) -> Weights:
    """The weights of a bootstrap sample in which no row is drawn twice.

    A row that was drawn twice would attract a component, so each is only kept or left out.
    """
    if is_survey:
        return Weights(weights * (rng.random(len(weights)) < _KEPT), is_survey)
    return Weights(rng.binomial(np.rint(weights).astype(np.int64), _KEPT))


def best_jaccard(labels: Labels, n_groups: int, others: Labels, weights: Array) -> Array:
    """For each group A of ``labels``, the greatest |A ∩ B|/|A ∪ B| over those of ``others``."""
    both = np.zeros((n_groups + 1, others.max() + 2))  # The label −1 has the last row and column.
    np.add.at(both, (labels, others), weights)
    either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
    jaccard = both / np.where(either > 0, either, 1)
    return np.asarray(jaccard[:-1, :-1].max(axis=1, initial=0))


def stability(
    dataset: Dataset,
    labels: Labels,
    n_groups: int,
    settings: Settings,
    n_clusters: int | None,
    n_resamples: int,
    rng: np.random.Generator,
    report: Report,
) -> Array:
    """Each group's mean Jaccard index with the most similar group of a fit to each resample."""
    dataset.meaning.require_n("resampling")
    given = dataset.weights
    weights = given.checked(len(labels))

    def recurrence(of_resample: Weights) -> Array:
        resample = replace(dataset, weights=of_resample, n_threads=1)
        clustering, _ = fit_groups(resample, settings, n_clusters)
        return best_jaccard(labels, n_groups, clustering.labels, weights)

    resamples = (thinned(weights, given.is_survey, rng) for _ in range(n_resamples))
    indices = []
    for found in in_order(recurrence, resamples, dataset.n_threads):
        indices.append(found)
        report(f"{len(indices)} of {n_resamples}")
    return np.asarray(np.mean(indices, axis=0))


def adjusted_rand_index(counts: ArrayLike) -> float:
    """Hubert and Arabie's agreement of two partitions, from the rows in each pair of labels."""
    cells = np.asarray(counts, float)
    margins = cells, cells.sum(axis=0), cells.sum(axis=1), cells.sum()
    # These count the pairs of rows that are together in both partitions, in each, and all pairs.
    both, first, second, every = (float((n * (n - 1)).sum()) for n in margins)
    if both == first == second:
        return 1.0
    chance = first * second / every
    return (both - chance) / ((first + second) / 2 - chance)
