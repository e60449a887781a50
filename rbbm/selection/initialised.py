"""One climb from a start of the user's own, in the place of a search.

The start is a set of responsibilities, so it can come from labels or from any fitted mixture. The
components keep its order.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rbbm.data.dataset import WeightedRows
from rbbm.diagnostics import error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.climb import shared_out
from rbbm.mixture.encoding import Encoded
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.sample import Sample
from rbbm.mixture.search import Search
from rbbm.selection import choice, streamed

# Some M steps only move towards their maximum, so the start takes this many.
_M_STEPS = 8
# A uniform component gets this share of each row, in case the start gives it none.
_LEAST_NOISE = 0.01


class Start(NamedTuple):
    """The responsibilities of k components for all of a data set's rows, or for a sample."""

    rows: WeightedRows
    responsibilities: Array
    family: Family | None = None  # That of a fitted mixture, whose covariance model is kept.

    @property
    def k(self) -> int:
        return int(self.responsibilities.shape[1])


def from_labels(encoded: Encoded, labels: Any) -> Start:
    """The components are the labels in rising order. A missing one, or −1, is no component."""
    import pandas as pd

    dataset = encoded.dataset
    if np.ndim(labels) != 1 or len(labels) != dataset.n_rows:
        raise error(
            "{init} must be a fitted Mixture or a label for each of the {n:,} rows, not of shape "
            "{shape}",
            n=dataset.n_rows,
            shape=np.shape(labels),
        )
    rows = dataset.sample()
    if dataset.is_small:
        rows.table.check_order(labels, "init")
    given = pd.Series(labels)
    codes, found = pd.factorize(given.mask(given == -1), sort=True)
    if not len(found):
        raise error("{init} has no label")
    return Start(rows, (codes[rows.places, None] == np.arange(len(found))).astype(float))


def from_mixture(encoded: Encoded, mixture: Predictor) -> Start:
    """The components are those of a fitted mixture that have any weight."""
    dataset = encoded.dataset
    rows = dataset.sample()
    table = replace(rows.table, names=mixture.prepare(dataset.X, dataset.known).names)
    values = mixture.values(table.blanked(rows.weights == 0))
    is_used = mixture.estimate.weights[: mixture.estimate.k] > 0
    return Start(rows, mixture.responsibilities(values)[:, np.flatnonzero(is_used)], mixture.family)


def _models(family: Family, start: Start) -> list[Family]:
    """Where the user has left the covariance model open, that of the start, or else all."""
    main, secondary = optional.variants(family)
    wanted = start.family and optional.description(start.family)
    models = main + secondary
    return [model for model in models if optional.description(model) == wanted] or models


def _estimates(encoded: Encoded, start: Start) -> list[tuple[Family, Estimate]]:
    """The parameters that M steps make of the start, in each covariance model that has any."""
    family, rows, r = encoded.family, start.rows, start.responsibilities
    is_used = (rows.weights > 0) & r.any(axis=1)
    if not r[is_used].any(axis=0).all():
        raise error("{init} has a component to which no row with a weight belongs")
    if optional.has_discrete_part(family):
        r = shared_out(r)
    if optional.has_noise(family):
        r = np.column_stack([r, np.maximum(1 - r.sum(axis=1), _LEAST_NOISE)])
    values = family.encode(family.read(rows.table.blanked(~is_used)))
    sample = Sample(family, values[is_used], rows.weights[is_used])
    r = np.ascontiguousarray(r[is_used])
    found = []
    for model in _models(family, start):
        estimate = Likelihood(model, sample, encoded.dataset.n_threads).start_from(r, _M_STEPS)
        if estimate is not None:
            found.append((model, estimate))
    return found


def climbed(encoded: Encoded, start: Start, criterion: str) -> Choice:
    """The maximum that the start leads to. Of several covariance models, the best."""
    criterion = criterion if criterion in choice.SWEPT else "bic"
    rows, estimates = encoded.rows, _estimates(encoded, start)
    if isinstance(rows, Sample):
        candidates = []
        for model, estimate in estimates:
            likelihood = Likelihood(model, rows, encoded.dataset.n_threads)
            maximum = Search(likelihood).maximum(estimate, may_repair=False)
            if maximum is not None:
                candidates.append(Candidate(likelihood, maximum))
        candidates.sort(key=lambda candidate: -candidate.score(criterion))
        if candidates:
            comparison = Comparison(criterion, ({},) * len(candidates), candidates)
            return Choice(
                candidates[0], comparison, choice.doubts_of_given_size(rows, start.k, start.k)
            )
    else:
        found = streamed.climbed(rows, estimates, criterion)
        if found:
            return found
    raise error(
        "the climb from {init} degenerates: a component lies on tied values, in a plane or on too "
        "few rows. Give another start or a simpler family, or leave {init} out"
    )
