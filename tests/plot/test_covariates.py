"""The panels of curves and of membership."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from numpy.testing import assert_allclose
from scipy.special import softmax

import rbbm
from benchmarks.regression_data import classes_with_covariate, regressions


def collections(ax, kind):
    return [each for each in ax.collections if isinstance(each, kind)]


def dots(ax):
    return np.vstack([each.get_offsets() for each in collections(ax, PathCollection)])


def test_each_covariate_has_a_panel_of_curves_with_the_others_at_their_medians():
    problem = regressions("gaussian", 300, 2, 2, 3, membership=True)
    rows, model = problem.frame, rbbm.MixtureRegression(**problem.settings).fit(problem.frame)
    first, second, membership, _ = rbbm.plot.mixture(model, rows).axes
    labels = [ax.get_xlabel() for ax in (first, second, membership)]
    assert labels == ["x0 (others typical)", "x1 (others typical)", "z"]
    assert_allclose(np.sort(dots(first), axis=0), np.sort(rows[["x0", "y"]], axis=0))

    x, median = first.lines[0].get_xdata(), rows["x1"].median()
    intervals = model.curves(pd.DataFrame({"x0": x, "x1": median})).groupby("component")
    for c, (a, b, of_other) in enumerate(model.parameters_["coefficient"]):
        assert_allclose(first.lines[c].get_ydata(), a + b * x + of_other * median)
        band = collections(first, PolyCollection)[c].get_paths()[0].vertices[:, 1]
        own = intervals.get_group(c)
        assert_allclose([band.min(), band.max()], [own["lower"].min(), own["upper"].max()])


def test_successes_are_drawn_as_shares_and_each_subject_as_a_line():
    problem = regressions("binomial", 40, 1, 2, 3, visits=3)
    rows, model = problem.frame, rbbm.MixtureRegression(**problem.settings).fit(problem.frame)
    (ax,) = rbbm.plot.mixture(model, rows, panels="curves").axes
    assert ax.get_ylabel() == "y / trials"
    (lines,) = collections(ax, LineCollection)
    for line, (_, own) in zip(lines.get_segments(), rows.groupby("id"), strict=True):
        assert_allclose(line, own.sort_values("x0")[["x0", "y"]] / [1, 40])


def test_membership_is_the_logit_beside_the_rows_own_shares():
    rows = classes_with_covariate(400, 0).assign(z=lambda X: X["z"].round().clip(-1, 1))
    model = rbbm.Mixture("categorical", 3, membership="z").fit(rows)
    (ax,) = rbbm.plot.mixture(model, rows, panels="membership").axes
    intercepts, slopes = model.parameters_["membership"].T
    expected = softmax(intercepts + np.outer(ax.lines[0].get_xdata(), slopes), axis=1)
    assert_allclose([line.get_ydata() for line in ax.lines], expected.T)
    shares = pd.DataFrame(model.predict_proba(rows)).groupby(rows["z"]).mean()
    assert_allclose(dots(ax)[:, 1], shares.to_numpy().T.ravel())


def test_names_and_levels_are_drawn_as_they_are():
    rows = regressions("gaussian", 200, 1, 2, 3).frame
    rows = pd.DataFrame({"$y^$": rows["y"], "$a^$": np.resize(["$1^$", "_b"], 200)})
    model = rbbm.MixtureRegression("`$y^$` ~ `$a^$`", n_components=2, membership="`$a^$`").fit(rows)
    figure = rbbm.plot.mixture(model, rows, panels=["curves", "membership"])
    assert figure.axes[0].get_ylabel() == r"\$y^\$"
    for ax in figure.axes:
        assert ax.get_xlabel() == r"\$a^\$"
        assert [tick.get_text() for tick in ax.get_xticklabels()] == [r"\$1^\$", "_b"]
    figure.savefig(io.BytesIO(), format="raw", dpi=20)


def test_a_measurement_that_is_cut_into_levels_keeps_its_axis():
    rows = regressions("gaussian", 200, 1, 1, 0).frame
    model = rbbm.MixtureRegression("y ~ C(x0 > 0)", n_components=1).fit(rows)
    (ax,) = rbbm.plot.mixture(model, rows, panels="curves").axes
    means = rows.groupby(rows["x0"] > 0)["y"].transform("mean")
    assert_allclose(ax.lines[0].get_xydata(), rows[["x0"]].assign(y=means).sort_values("x0"))


def test_a_model_without_covariates_has_neither_panel():
    X = classes_with_covariate(100, 0).drop(columns="z")
    model = rbbm.Mixture("categorical", 2).fit(X)
    for panel in "curves", "membership":
        with pytest.raises(ValueError, match=f"no panel '{panel}'"):
            rbbm.plot.mixture(model, X, panels=panel)
