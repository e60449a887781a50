"""The closing proposal of Yamazaki, Aoyagi and Watanabe: λ = 3/4 as a yardstick."""

from pathlib import Path

import numpy as np
import pandas as pd

from rbbm.cli.output import replacing, save_figure
from rbbm.plot.learning_curve import learning_curve as draw
from rbbm.selection.learning_curve import learning_curve

Claim = tuple[str, str, bool]

_LAMBDA = 3 / 4
_LEAST_N = 100  # from which the laws, which are limits, are compared with the measurements


def reproduce(outdir: Path, seed: int, progress: bool) -> list[Claim]:
    """Write the figure and its numbers. Returns each claim, the measurement, and their verdict."""
    curve = learning_curve(seed=seed, progress=progress)
    save_figure(draw(curve), outdir / "learning_curve.png")
    with replacing(outdir / "learning_curve.csv") as scratch:
        curve.to_csv(scratch, index=False)
    return claims(curve[curve["n"] >= _LEAST_N])


def _slope(curve: pd.DataFrame, name: str) -> tuple[float, float]:
    """Against log n, by least squares, with its standard error."""
    x = np.log(curve["n"].to_numpy())
    weights = (x - x.mean()) / (len(x) * x.var())
    return float(weights @ curve[name]), float(np.linalg.norm(weights * curve[f"{name}_stderr"]))


def claims(curve: pd.DataFrame) -> list[Claim]:
    """A measurement agrees if it is within three standard errors."""
    last = curve.iloc[-1]
    n, span = round(last["n"]), f"from n = {curve['n'].min()} to {curve['n'].max()}"
    slope, error = _slope(curve, "F")
    scaled, scaled_error = n * last["G"], n * last["G_stderr"]
    excess, excess_error = _slope(curve, "bic")
    errors = ", ".join(
        f"{label} {last[name]:+.2f} ± {last[f'{name}_stderr']:.2f}"
        for label, name in [
            ("MCMC", "mcmc"),
            ("WBIC", "wbic"),
            ("variational Bayes", "variational"),
        ]
    )
    gap, gap_error = _slope(curve, "variational")
    return [
        (
            "Theorem 2, on sampled data: F(n) rises as 3/4 log n",
            f"the slope {span} is {slope:.3f} ± {error:.3f}",
            abs(slope - _LAMBDA) < 3 * error,
        ),
        (
            "The generalisation error is G(n) = 3/(4n)",
            f"n G(n) = {scaled:.3f} ± {scaled_error:.3f} at n = {n}",
            bool(abs(scaled - _LAMBDA) < 3 * scaled_error),
        ),
        (
            "The complexity is not BIC's, whose coefficient is 3/2",
            f"BIC's error grows by {excess:.2f} ± {excess_error:.2f} for each unit of log n",
            excess > 3 * excess_error,
        ),
        (
            "The known complexity can evaluate MCMC and variational Bayes",
            f"errors at n = {n}: {errors}; the last grows by {gap:.2f} ± {gap_error:.2f} for each "
            "unit of log n",
            abs(last["mcmc"]) < 3 * last["mcmc_stderr"] and gap > 3 * gap_error,
        ),
    ]
