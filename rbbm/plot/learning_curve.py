"""F(n) and G(n) of Theorem 2's model, and the errors of the approximations to F(n)."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

if TYPE_CHECKING:
    import pandas as pd

_METHODS = {"bic": "BIC", "variational": "variational Bayes", "mcmc": "MCMC", "wbic": "WBIC"}


def learning_curve(curve: "pd.DataFrame") -> Figure:
    """Bars are one standard error. The laws of F leave a constant open, so they end at it."""
    figure, n = Figure(figsize=(13, 4.2), layout="constrained"), curve["n"].to_numpy()
    titles = "(a) stochastic complexity", "(b) generalisation error", "(c) approximations"
    labels = "F(n)", "G(n)", "error in F(n)"
    complexity, error, methods = (
        figure.add_subplot(1, 3, i + 1, xscale="log", xlabel="n", ylabel=labels[i], title=title)
        for i, title in enumerate(titles)
    )

    def draw(ax: Axes, name: str, label: str, style: str) -> None:
        ax.errorbar(n, curve[name], curve[f"{name}_stderr"], fmt=style, ms=4, lw=1, label=label)

    draw(complexity, "F", "measured", "ko")
    draw(error, "G", "measured", "ko")
    for value, top, bottom, style in (0.75, 3, 4, "C3-"), (1.5, 3, 2, "C0--"):
        law = curve["F"].iloc[-1] + value * np.log(n / n[-1])
        source = "Theorem 2" if value < 1 else "BIC"
        complexity.plot(n, law, style, lw=1, label=f"({top}/{bottom}) log n + C, {source}")
        error.plot(n, value / n, style, lw=1, label=f"{top}/({bottom}n), {source}")
    error.set_yscale("log")
    methods.axhline(0, color="grey", linewidth=0.7)
    for name, label in _METHODS.items():
        draw(methods, name, label, "o-")
    for ax in figure.axes:
        ax.legend(fontsize="small")
    return figure
