"""Figures 1 to 6 of Akaho and Kappen, and their numbers as CSV."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rbbm.cli.output import replacing, save_figure
from rbbm.gaussian.paper import CRITICAL_BETA, Experiments
from rbbm.plot import annealing

_TARGETS = {1: "½U[0.5, 1.5] + ½N(−1, 0.3²)", 5: "N(0, 1)", 6: "N(0, 1)"}
_NICS = ["nic", "nic_with_weights"]
_TWO_GAUSSIANS = "½N(−√0.96, 0.2²) + ½N(√0.96, 0.2²)"


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        frame.to_csv(scratch, index=False)


def _write(outdir: Path, number: int, figure: Figure, frame: pd.DataFrame) -> None:
    figure.axes[0].set_title(f"Figure {number}: {_TARGETS.get(number, _TWO_GAUSSIANS)}")
    save_figure(figure, outdir / f"figure_{number}.png")
    _write_csv(frame, outdir / f"figure_{number}.csv")


def write_figures(experiments: Experiments, outdir: Path) -> None:
    for number, (X, path) in experiments.trees.items():
        clusters = {
            "beta": np.repeat(path.betas, path.n_clusters),
            "mean": np.vstack(path.means)[:, 0],
            "weight": np.concatenate(path.weights),
        }
        _write(outdir, number, annealing.path(path, samples=X), pd.DataFrame(clusters))
        _write_csv(pd.DataFrame({"x": X[:, 0]}), outdir / f"figure_{number}_samples.csv")

    path, figure = experiments.nic, Figure(figsize=(7, 4.4), layout="constrained")
    ax = figure.add_subplot(xlabel="log β", ylabel="NIC")
    for side in path.betas < CRITICAL_BETA, path.betas > CRITICAL_BETA:  # no line across the jump
        ax.plot(np.log(path.betas[side]), path.nic[side], ".-", color="C0")
    ax.axvline(np.log(CRITICAL_BETA), color="grey", linestyle="--", linewidth=1)
    _write(outdir, 3, figure, path.to_frame()[["beta", *_NICS]])

    for number in sorted({number for number, _ in experiments.biases}):
        figure, frames = Figure(figsize=(7, 4.4), layout="constrained"), []
        ax = figure.add_subplot()
        for (shown_in, h), result in experiments.biases.items():
            if shown_in == number:
                # Past β_c the Gaussian target's optimum is flat, so its NIC predicts nothing.
                annealing.bias(result, show_nic=number == 4, ax=ax)
                frame = result.to_frame().assign(n_components=h)
                frames.append(frame if number == 4 else frame.drop(columns=_NICS))
        _write(outdir, number, figure, pd.concat(frames))
