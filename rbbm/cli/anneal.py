"""``rbbm anneal``: the annealing path of a table."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from rbbm._text import counted, visible
from rbbm.cli import files, options, output, terms
from rbbm.cli.tables import scales, table
from rbbm.diagnostics import InputError, worded

if TYPE_CHECKING:
    from rbbm.annealing.estimator import RBBM
    from rbbm.annealing.path import AnnealingPath

_FORMAT_VERSION = 1
_MOST_TRANSITIONS = 30


def anneal(
    context: typer.Context,
    file: options.FileArgument,
    columns: options.Columns = None,
    missing: options.Missing = None,
    keep_codes: options.KeepCodes = False,
    standardize: Annotated[
        bool, options.for_columns("--standardize", help="Give each column mean 0 and variance 1.")
    ] = False,
    components: Annotated[
        int | None,
        options.for_size(
            metavar="H", min=1, help="Fit H kernels, each of weight 1/H. By default, any number."
        ),
    ] = None,
    free_weights: Annotated[
        bool, options.for_size("--free-weights", help="Fit the weights of the H kernels.")
    ] = False,
    plot: Annotated[
        Path | None, options.for_output(metavar="FILE", help="Draw the tree of means and the NIC.")
    ] = None,
    labels: options.Labels = None,
    as_json: options.AsJson = False,
    progress: options.Progress = None,
    drop_incomplete: options.DropIncomplete = False,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    encoding: options.Encoding = table.TextFormat.encoding,
) -> None:
    """Follow a Gaussian mixture as β rises, and choose β and the clusters.

    Each kernel has variance 1/(2β). The choice is by the network information criterion (NIC),
    which estimates how well a fit predicts new rows.

    Example: rbbm anneal geyser.csv --columns eruptions,waiting --standardize --plot path.png
    """
    wanted = options.named_columns(columns, context.args)
    files.check_targets(plot, labels, file)
    form = table.TextFormat(separator, decimal, header, encoding)
    data = table.read_table(file, wanted, form, drop_incomplete, missing or [])
    if not keep_codes:
        data.check_codes()
    center, scale = _scaling(data, standardize)
    X = (data.values - center) / scale

    from rbbm.annealing.diagnostics import UserColumns
    from rbbm.annealing.path import fit_path
    from rbbm.data.dataset import prepare_numbers
    from rbbm.kernels.weights import Weights

    path = fit_path(
        prepare_numbers(X, Weights()),
        n_components=components,
        equal_weights=not free_weights,
        progress=options.shows_progress(progress),
    )
    chosen = path._chosen_fit()
    model = path._as_estimator(chosen, is_chosen=True)
    about_choice = path._choice_diagnostics(UserColumns(data.names, center, scale))
    terms.warn_of([*path._numerical_diagnostics(), *chosen.diagnostics, *about_choice])
    fixed = None if free_weights else components
    if labels:
        data.write_labels(labels, "cluster", model.predict(X))
    if plot:
        from rbbm.plot.annealing import overview

        files.save_figure(overview(path, X, data.names), plot)
    if as_json:
        scaling = {"center": center.tolist(), "scale": scale.tolist()}
        texts = [worded(each.message, terms.TERMS) for each in about_choice]
        remarks = {"weights_are_fixed": bool(fixed), "warnings": texts}
        fields = data.fields() | scaling | _fields(path, model) | remarks
        output.print_json("anneal", _FORMAT_VERSION, fields)
        return
    summary = visible(data.summary())
    print(f"{summary}; standardized" if standardize else summary, end="\n\n")
    print(_model_text(model, data.names, center, scale))
    if standardize:
        print("Sigma is in standard deviations; beta and the likelihoods go with that unit.")
    if fixed and fixed > 1:
        print(f"The weights were fixed at multiples of 1/{fixed}: --free-weights fits them.")
    if model.n_clusters_ < path.n_clusters[path.betas == path.best_beta][0]:
        print("The most likely mixture at this beta, in the table below, has more clusters.")
    print(f"\n{_path_text(path)}")


def _scaling(
    data: table.NumericTable, standardize: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """What to subtract from each column, and what to divide it by."""
    varies = np.ptp(data.values, axis=0) > 0
    if not varies.any():
        raise InputError("there is nothing to cluster: every row has the same values")
    if standardize:
        return data.values.mean(axis=0), np.where(varies, scales.spreads(data.values), 1.0)
    scales.warn_if_scales_differ(data.names, data.values, "consider --standardize or --columns")
    return np.zeros(len(varies)), np.ones(len(varies))


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _fields(path: "AnnealingPath", model: "RBBM") -> dict[str, object]:
    def described(means: NDArray[np.float64], weights: NDArray[np.float64]) -> dict[str, object]:
        return {"n_clusters": len(means), "means": means.tolist(), "weights": weights.tolist()}

    measures = "log_likelihood", "nic", "nic_with_weights", "gap"
    return {
        "critical_beta": path.critical_beta,
        "best_beta": path.best_beta,
        "best_fit": path.best_fit,
        "gap_is_proven": path.gap_is_proven,
        "model": {"beta": model.beta_, "converged": model.converged_}
        | {name: _finite(getattr(model, f"{name}_")) for name in measures}
        | described(model.means_, model.weights_),
        "path": [
            {"beta": float(beta), "converged": bool(path.converged[i])}
            | {name: _finite(getattr(path, name)[i]) for name in measures}
            | described(path.means[i], path.weights[i])
            for i, beta in enumerate(path.betas)
        ],
        "transitions": [
            {
                "beta": transition.beta,
                "kind": transition.kind,
                "means_before": transition.means_before.tolist(),
                "means_after": transition.means_after.tolist(),
                "parents": transition.parents,
            }
            for transition in path.transitions
        ],
    }


def _path_text(path: "AnnealingPath") -> str:
    gap = "gap (proven)" if path.gap_is_proven else "gap (estimate)"
    rows = [["beta", "clusters", "log-likelihood", "NIC", "NIC with weights", gap, ""]]
    for i, beta in enumerate(path.betas):
        remark = "<- chosen" if beta == path.best_beta else ""
        if not path.converged[i]:
            remark += " not converged"
        rows.append(
            [
                f"{beta:.5g}",
                str(path.n_clusters[i]),
                f"{path.log_likelihood[i]:.6f}",
                f"{path.nic[i]:.3f}",
                f"{path.nic_with_weights[i]:.3f}",
                f"{path.gap[i]:.1e}",
                remark,
            ]
        )
    kind = "the most likely mixture" if path.best_fit else "the chosen model's clusters, followed"
    lines = [
        f"At each beta, {kind}. One cluster is unstable above {path.critical_beta:.5g}.",
        output.aligned(rows),
    ]
    # Only the first transitions are located, since the later ones cost far more.
    transitions = path._first_transitions(_MOST_TRANSITIONS + 1)
    if transitions:
        events = [["beta", "transition", "clusters"]] + [
            [f"{t.beta:.6g}", t.kind, f"{len(t.means_before)} -> {len(t.means_after)}"]
            for t in transitions[:_MOST_TRANSITIONS]
        ]
        lines += ["", output.aligned(events)]
    if len(transitions) > _MOST_TRANSITIONS:
        lines.append("and more, which --json lists")
    return "\n".join(lines)


def _model_text(
    model: "RBBM", names: list[str], center: NDArray[np.float64], scale: NDArray[np.float64]
) -> str:
    rows = [["cluster", "weight", *names]] + [
        [str(c), f"{model.weights_[c]:.4f}", *(f"{value:.7g}" for value in mean * scale + center)]
        for c, mean in enumerate(model.means_)
    ]
    return (
        f"Chosen model: {counted(model.n_clusters_, 'cluster')} at beta = "
        f"{model.beta_:.5g} (sigma = {(2 * model.beta_) ** -0.5:.4g}), log-likelihood "
        f"{model.log_likelihood_:.6f} per row. Means are in the file's units.\n"
        + output.aligned(rows)
    )
