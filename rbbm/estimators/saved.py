"""What the file of each kind of model holds. ``storage.py`` turns that into JSON and back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rbbm._native.mixture import Passes, Status
from rbbm._random import seed_of
from rbbm.clustering.fitting import Clustering
from rbbm.clustering.groups import Groups
from rbbm.clustering.hierarchy import Hierarchy
from rbbm.clustering.skewed import Skewed
from rbbm.diagnostics import Diagnostic, Kind
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.specification import Specification
from rbbm.fitting import Settings
from rbbm.mixture.candidates import Comparison
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.hierarchical import Draws, Priors
from rbbm.mixture.prediction import Predictor, Unseen
from rbbm.mixture.result import Bound, MixtureFit, Record
from rbbm.mixture.summary import Errors

MIXTURE, CLUSTERING, CLASSIFIER = "rbbm.mixture", "rbbm.clustering", "rbbm.classifier"
REGRESSION = "rbbm.regression"
VERSIONS = {MIXTURE: 2, CLUSTERING: 2, CLASSIFIER: 1, REGRESSION: 1}
"""The format versions that are written. Each earlier one only lacks some fields."""

_MOST_COLUMNS_WITH_PRIORS = 8  # With more, the draws of the prior would make a file slow and large.

State = dict[str, Any]


class Options(NamedTuple):
    """The arguments of an estimator that do not change its fit."""

    random_state: Any = None
    n_threads: int | None = None
    progress: bool = False


def arguments(settings: Settings, options: Options) -> State:
    """The arguments of ``Mixture``, as a file holds them."""
    family = "gaussian" if settings.family is None else settings.family
    given = settings._replace(family=family)._asdict() | options._asdict()
    if settings.membership is None:
        del given["membership"]  # Not every estimator takes it.
    return given | {"random_state": seed_of(options.random_state)}


def regression_arguments(settings: Settings, given: Specification, options: Options) -> State:
    """The arguments of ``MixtureRegression``, as a file holds them."""
    return arguments(settings, options) | given._asdict()


def _settings_in(arguments: Mapping[str, Any]) -> Settings:
    return Settings(**{name: arguments[name] for name in Settings._fields if name in arguments})


def _diagnostics_state(diagnostics: tuple[Diagnostic, ...]) -> list[Any]:
    return [(str(each.kind), str(each), each.columns) for each in diagnostics]


def _diagnostics_from(state: Mapping[str, Any]) -> tuple[Diagnostic, ...]:
    return tuple(Diagnostic(Kind(kind), *rest) for kind, *rest in state.get("diagnostics", ()))


def mixture_state(fit: MixtureFit, given: State) -> State:
    """``given`` has the estimator's arguments."""
    predictor, priors = fit.predictor, None
    if len(fit.family.columns) <= _MOST_COLUMNS_WITH_PRIORS and fit.priors:
        priors = fit.priors._asdict() | {"priors": fit.priors.priors._asdict()}
    return {
        "settings": given,
        "family": fit.family,
        "columns": predictor.names,
        "named": predictor.named,
        "weight_roots": fit.estimate.roots,
        "theta": fit.estimate.theta,
        "results": {
            "log_likelihood_": fit.log_likelihood,
            "n_parameters_": fit.n_parameters,
            "nic_": fit.nic,
            "gap_": fit.bound.gap,
            "gap_is_proven_": fit.bound.is_proven,
            "converged_": fit.converged,
        },
        "errors": fit.sandwich()._asdict(),
        "criterion": fit.comparison.criterion,
        "candidates": list(fit.comparison._rows),
        "diagnostics": _diagnostics_state(fit.diagnostics),
        "unseen": predictor.unseen and predictor.unseen._asdict(),
        "priors": priors,
    }


def _check_parameters(family: Family, estimate: Estimate) -> None:
    """Refuse parameters that the family's kernel cannot use, before any prediction does."""
    kernel, noise = family.kernel(estimate.k), optional.has_noise(family)
    passes = Passes(kernel, np.zeros((1, kernel.n_columns + noise)), None, noise)
    is_finite = np.isfinite([*estimate.roots, estimate.theta.sum()]).all()
    if passes.status(estimate.roots, estimate.theta) == Status.INVALID or not is_finite:
        raise ValueError("it is damaged, since its parameters give no density")


def mixture_from(state: Mapping[str, Any]) -> MixtureFit:
    """The inverse of ``mixture_state``. An earlier format may lack a key read by ``get``."""
    family, estimate = state["family"], Estimate(state["weight_roots"], state["theta"])
    _check_parameters(family, estimate)
    unseen = Unseen(**state["unseen"]) if state.get("unseen") else None
    priors = None
    if state.get("priors"):
        draws = state["priors"]
        priors = Draws(**draws | {"priors": Priors(**draws["priors"])})
    results, errors = state["results"], Errors(**state["errors"])
    return MixtureFit(
        predictor=Predictor(family, estimate, state["columns"], state["named"], unseen),
        log_likelihood=results["log_likelihood_"],
        converged=results["converged_"],
        comparison=Comparison(state["criterion"], tuple(state["candidates"])),
        diagnostics=_diagnostics_from(state),
        is_any_size=state["settings"]["n_components"] == "any",
        source=Record(results["nic_"], errors, errors, priors),
        rows=None,
        known_bound=Bound(results["gap_"], results["gap_is_proven_"]),
    )


def clustering_state(
    found: Clustering, asked: Settings, n_clusters: int | None, options: Options
) -> State:
    groups = found.groups
    return {
        "settings": arguments(asked, options) | {"family": asked.family, "n_clusters": n_clusters},
        "mixture": mixture_state(found.fit, arguments(found.settings, options)),
        "merges": groups.hierarchy.merges,
        "heights": groups.hierarchy.heights,
        "background": groups.hierarchy.background,
        "n_clusters": groups.size,
        "labels": found.labels,
        "median_log_density": groups.median_log_density,
        "minor": list(groups.minor),
        "shares": groups.shares,
        "stray_level": groups.stray_level,
        "refinement": groups.skewed and groups.skewed._asdict(),
        "diagnostics": _diagnostics_state(found.diagnostics),
    }


def clustering_from(state: Mapping[str, Any]) -> Clustering:
    fit = mixture_from(state["mixture"])
    hierarchy = Hierarchy(state["merges"], state["heights"], state["background"])
    if sorted(hierarchy.merges.ravel()) != list(range(2 * fit.k - 2)):
        raise ValueError("it is damaged, since its hierarchy is no tree of its components")
    groups = Groups(
        mixture=fit.predictor,
        hierarchy=hierarchy,
        size=state["n_clusters"],
        skewed=Skewed(**state["refinement"]) if state.get("refinement") else None,
        labels_noise=optional.has_noise(_settings_in(state["settings"]).model_family),
        median_log_density=state["median_log_density"],
        minor=tuple(state.get("minor", ())),
        shares=state.get("shares"),
        stray_level=state.get("stray_level"),
    )
    settings = _settings_in(state["mixture"]["settings"])
    return Clustering(groups, state["labels"], fit, settings, _diagnostics_from(state))
