"""The measured free energy and its slope against log n, beside what λ predicts."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from rbbm.plot.figures import new_figure

if TYPE_CHECKING:
    from rbbm.singular.energy import FreeEnergy
    from rbbm.singular.result import LearningCoefficient


def free_energy(result: "FreeEnergy", coefficient: "LearningCoefficient | None" = None) -> Figure:
    """Draw the free energy F(n) above its slope dF/d log n, with bars of one standard error.

    An exact ``coefficient`` adds λ and the expansion λ log n − (m − 1) log log n. The expansion
    leaves a constant open, so it is drawn through the value at the largest n.

    Parameters
    ----------
    result : rbbm.results.FreeEnergy
        From ``rbbm.free_energy``.
    coefficient : rbbm.results.LearningCoefficient, optional
        For the same problem.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import rbbm
    >>> measured = rbbm.free_energy("x^4", [1e2, 1e4], n_particles=512, random_state=0)
    >>> figure = rbbm.plot.free_energy(measured, rbbm.learning_coefficient("x^4"))
    >>> figure.axes[1].get_legend_handles_labels()[1]
    ['λ = 1/4', 'measured']
    """
    order = np.argsort(np.atleast_1d(result.n))
    n, value, stderr, slope, slope_stderr = np.array(
        np.atleast_1d(result.n, result.value, result.stderr, result.slope, result.slope_stderr)
    )[:, order]
    figure = new_figure(7, 6.4)
    top = figure.add_subplot(2, 1, 1, ylabel="F(n)")
    bottom = figure.add_subplot(2, 1, 2, sharex=top, xlabel="log n", ylabel="dF / d log n")
    label = "measured" if result.converged else "measured, not converged"
    top.errorbar(np.log(n), value, stderr, fmt="o", ms=3, label=label)
    bottom.errorbar(np.log(n), slope, slope_stderr, fmt="o", ms=3, label=label)
    if coefficient is not None and coefficient.exact:
        assert coefficient.value is not None
        assert coefficient.multiplicity is not None
        exact, extra = float(coefficient.value), coefficient.multiplicity - 1
        bottom.axhline(exact, color="C3", linewidth=1, label=f"λ = {coefficient.value}")
        if n[-1] > np.e:
            x = np.linspace(max(np.log(n[0]), 1), np.log(n[-1]), 200)
            curve = exact * x - extra * np.log(x)
            name = f"{coefficient.value} log n" + (f" − {extra} log log n" if extra else "")
            top.plot(x, curve - curve[-1] + value[-1], "C3", lw=1, label=f"{name} + constant")
            if extra:
                bottom.plot(x, exact - extra / x, "C3--", lw=1, label=f"λ − {extra} / log n")
    top.legend()
    bottom.margins(y=0.3)  # room for the legend
    bottom.legend()
    return figure
