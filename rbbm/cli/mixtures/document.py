"""A fitted mixture for a program: the JSON that is printed, and the model that is saved."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbbm.cli.files import replacing
from rbbm.cli.mixtures.labelling import Agreement, Labelling
from rbbm.cli.tables.reading import Reading
from rbbm.clustering.fitting import Clustering
from rbbm.clustering.groups import Groups
from rbbm.estimators import saved, storage
from rbbm.families import optional
from rbbm.families.linear import Linear
from rbbm.families.product import parts_of
from rbbm.families.specification import Specification
from rbbm.fitting import Settings
from rbbm.mixture.logit import Logit
from rbbm.mixture.result import MixtureFit

FORMAT_VERSION = 1


def plain(value: Any) -> Any:
    """As JSON holds it, with None for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def of_rows(result: Labelling, used: Sequence[str], found: Sequence[Agreement]) -> dict[str, Any]:
    sheet, number = result.rows.sheet, float if result.is_weighted else int
    return {
        "columns": result.fit.family.columns,
        "unused_columns": [name for name in sheet.frame.columns if name not in used],
        "n_rows": len(sheet.frame),
        "n_without_data": (~result.has_data[result.rows.of_line]).sum(),
        "n_empty": len(sheet.empty),
        "n_titles": sheet.n_titles,
        "n_comments": sheet.n_comments,
        "labelled_by": result.unit,
        "counts": result.counts[:-1].astype(number),
        "n_noise": number(result.counts[-1]),
        "n_uncertain": number(result.n_uncertain),
        "stray_rows": np.flatnonzero(result.stray[result.rows.of_line]),
        "agreement": {each.column: each.index for each in found},
    }


def _of_groups(groups: Groups) -> dict[str, Any]:
    return {
        "n_groups": groups.size,
        "weights": groups.weights,
        "refined": groups.skewed is not None,
        "of_components": groups.of_components,
        "linkage": groups.hierarchy.to_linkage(),
    }


def of_model(result: Labelling) -> dict[str, Any]:
    fit = result.fit
    categories: dict[Any, list[str]] = {}
    for trait in optional.profile(fit.family, fit.estimate.theta):
        if trait.category is not None:
            categories.setdefault(trait.column, []).append(trait.category)
    return {
        "groups": result.groups and _of_groups(result.groups),
        **optional.description(fit.family),
        "n_components": fit.k,
        "weights": fit.weights,
        "noise_weight": fit.noise_weight,
        "parameters": fit.parameters,
        "log_likelihood": fit.log_likelihood,
        "n_parameters": fit.n_parameters,
        "nic": fit.nic,
        "gap": fit.bound.gap,
        "gap_is_proven": fit.bound.is_proven,
        "converged": fit.converged,
        "categories": categories,
        "terms": {
            "membership" if isinstance(part, Logit) else "coefficient": part.design.names
            for part in parts_of(fit.family)
            if isinstance(part, Linear)
        },
        "criterion": fit.comparison.criterion,
        "candidates": fit.comparison._rows,
    }


def of_summary(summary: pd.DataFrame | None) -> dict[Any, Any] | None:
    return None if summary is None else {**summary.attrs, "lines": summary.to_dict("records")}


def _save(kind: str, state: saved.State, reading: Reading, path: Path) -> None:
    """The file of the estimator's own ``save``, and in it how the table was read."""
    with replacing(path) as scratch:
        storage.write(scratch, kind, state | {"reading": asdict(reading)})


def save_mixture(
    fit: MixtureFit,
    settings: Settings,
    options: saved.Options,
    reading: Reading,
    path: Path,
    regression: Specification | None = None,
) -> None:
    kind, given = saved.MIXTURE, saved.arguments(settings, options)
    if regression:
        kind, given = saved.REGRESSION, saved.regression_arguments(settings, regression, options)
    _save(kind, saved.mixture_state(fit, given), reading, path)


def save_groups(
    found: Clustering,
    settings: Settings,
    n_clusters: int | None,
    options: saved.Options,
    reading: Reading,
    path: Path,
) -> None:
    _save(
        saved.CLUSTERING,
        saved.clustering_state(found, settings, n_clusters, options),
        reading,
        path,
    )


def opened(path: Path) -> tuple[MixtureFit, Groups | None, Reading | None]:
    """A model that was saved from Python has no reading."""

    def reading(state: Mapping[str, Any]) -> Reading | None:
        return Reading(**state["reading"]) if "reading" in state else None

    def of_mixture(state: Mapping[str, Any]) -> tuple[MixtureFit, None, Reading | None]:
        return saved.mixture_from(state), None, reading(state)

    def of_clustering(state: Mapping[str, Any]) -> tuple[MixtureFit, Groups, Reading | None]:
        found = saved.clustering_from(state)
        return found.fit, found.groups, reading(state)

    readers = {
        saved.MIXTURE: of_mixture,
        saved.REGRESSION: of_mixture,
        saved.CLUSTERING: of_clustering,
    }
    model: tuple[MixtureFit, Groups | None, Reading | None] = storage.read(path, readers)
    return model
