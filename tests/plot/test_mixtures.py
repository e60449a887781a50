"""What the figures of mixtures draw, read back from their artists."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import rbbm
from rbbm import families
from rbbm.plot import style


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def clouds(rng, d, k=3):
    labels = np.arange(60 * k) % k
    return (rng.normal(size=(60 * k, d)) + 12 * np.eye(k, d)[labels]) @ rng.normal(size=(d, d))


def only(model, X, panel, **options):
    draw = rbbm.plot.mixture if isinstance(model, rbbm.Mixture) else rbbm.plot.clusters
    (ax,) = draw(model, X, panels=panel, **options).axes
    return ax


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_xydata().T


def test_two_columns_are_drawn_as_they_are_with_ellipses_at_two_sd(rng):
    X = pd.DataFrame(clouds(rng, 2), columns=["$a_$", "b"])
    model = rbbm.Mixture(families.Gaussian("full"), 3).fit(X)
    ax = only(model, X[["b", "$a_$"]], "rows", names={"b": "b (kg)"})
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$a_\$", "b (kg)")
    for c, (mean, covariance) in enumerate(zip(*model.parameters_.values(), strict=True)):
        assert np.array_equal(ax.collections[c].get_offsets(), X[model.predict(X) == c])
        edge = ax.lines[c].get_xydata() - mean
        assert (edge @ np.linalg.inv(covariance) * edge).sum(axis=1) == pytest.approx(4)


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_the_projection_is_fishers_whatever_the_units(rng, k):
    def projected(X):
        model = rbbm.Mixture(families.Gaussian("tied"), k).fit(X)
        dots = only(model, X, "rows").collections
        points, labels = np.empty((len(X), 2)), model.predict(X)
        for c in range(k):
            points[labels == c] = dots[c].get_offsets()
        return points, labels

    points, labels = projected(X := clouds(rng, 5, k))
    assert projected(X * [1e6, 1, 1e-4, 3, 1] + 100)[0] == pytest.approx(points, abs=1e-4)
    within = points - np.array([points[labels == c].mean(axis=0) for c in labels])
    assert within.T @ within / len(X) == pytest.approx(np.eye(2), abs=1e-4)
    if k > 1:
        peer = LinearDiscriminantAnalysis().fit_transform(X, labels)
        for ours, theirs in zip(points.T, peer.T, strict=False):
            assert abs(np.corrcoef(ours, theirs)[0, 1]) == pytest.approx(1)


def test_one_column_has_its_density_over_a_histogram(rng):
    x = np.r_[rng.normal(0, 1, 200), rng.normal(9, 0.1, 100)].round(2)
    model = rbbm.Mixture(n_components=2).fit(x)
    ax = only(model, x, "histogram")
    grid, density = line(ax, "fitted")
    means, variances = map(np.ravel, model.parameters_.values())
    assert density == pytest.approx(
        stats.norm.pdf(grid[:, None], means, variances**0.5) @ model.weights_
    )
    heights, edges, _ = ax.patches[0].get_data()
    assert heights * np.diff(edges) * 300 == pytest.approx(np.histogram(x, edges)[0])
    assert edges[0] < x.min() < x.max() < edges[-1]


def test_fitted_counts_and_shrinkage_of_a_weighted_histogram():
    x, days = np.arange(8), np.array([300, 200, 90, 70, 60, 50, 30, 10])
    model = rbbm.Mixture("poisson", 2).fit(x, sample_weight=days)
    joint = stats.poisson.pmf(x[:, None], rates := model.parameters_["rate"][:, 0]) * model.weights_
    ax = only(model, x, "histogram", sample_weight=days)
    assert [bar.get_height() for bar in ax.patches] == days.tolist()
    assert line(ax, "fitted") == pytest.approx(np.array([x, days.sum() * joint.sum(axis=1)]))
    dots = np.vstack([each.get_offsets() for each in only(model, x, "shrinkage").collections[1:]])
    assert dots.data[dots[:, 0].argsort()] == pytest.approx(
        np.c_[x, joint @ rates / joint.sum(axis=1)]
    )


def test_fitted_counts_with_each_rows_own_trials(rng):
    trials = rng.integers(20, 200, 300)
    x = rng.binomial(trials, rng.choice([0.2, 0.5], 300))
    model = rbbm.Mixture("binomial", 2).fit(x, trials=trials)
    ax = only(model, x, "histogram", trials=trials)
    edges, p = ax.patches[0].get_data().edges, model.parameters_["probability"][:, 0]
    below = stats.binom.cdf(np.outer(edges, trials)[..., None], trials[:, None], p) @ model.weights_
    assert line(ax, "fitted")[1] == pytest.approx(np.diff(below.sum(axis=1)), abs=0.4)  # 4 sd


def test_class_profiles_have_each_answers_probability(rng):
    kind = rng.random((400, 1)) < 0.3
    answers = np.where(rng.random((400, 4)) < 0.15 + 0.7 * kind, "yes", "no")
    X = pd.DataFrame(answers, columns=list("abcd"))
    model = rbbm.Mixture("categorical", 2).fit(X)
    ax = only(model, X, "profiles")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [f"{name}: yes" for name in X]
    drawn = np.array([each.get_ydata() for each in ax.lines])
    assert drawn == pytest.approx(model.parameters_["probability"][:, :, 1])


def test_the_criterion_the_hierarchy_and_the_uncertain_rows(rng):
    X = np.r_[
        rng.normal(size=(200, 2)), rng.normal([3, 0], 1, (200, 2)), rng.normal(30, 1, (99, 2))
    ]
    model = rbbm.Mixture(families.Gaussian("tied"), criterion="icl").fit(X)
    tried = model.selection_.to_frame().sort_values("n_components")
    assert line(only(model, X, "criterion"), "EEE")[1].tolist() == tried.icl.tolist()
    model = model.set_params(n_components=3).fit(X)
    sure, ax = model.predict_proba(X).max(axis=1), only(model, X, "uncertainty")
    assert f" {(sure < 0.8).sum()} of 499 " in ax.get_title()
    marked = np.vstack([each.get_offsets() for each in ax.collections[1:]])
    assert sorted(marked[:, 0]) == sorted(X[sure < 0.99, 0])
    groups = rbbm.MixtureClustering.from_mixture(model, X, n_clusters=2)
    joins = only(groups, X, "hierarchy").lines[:2]
    assert [join.get_ydata()[1] for join in joins] == groups.hierarchy_.heights.tolist()
    assert [join.get_linestyle() for join in joins] == ["-", "--"]


@pytest.mark.parametrize(
    ("family", "columns", "titles"),
    [
        (families.StudentT("full", noise=True), "xyz", "Rows Uncertain"),
        (families.Gaussian(stderr="se"), ["x", "se"], "Observed Shrinkage Uncertain"),
        (families.NegativeBinomial("se"), ["a", "se"], "Observed Shrinkage Uncertain"),
        (families.BetaBinomial(60), "ab", "Rows Uncertain"),
        ("poisson", "abc", "Profiles Uncertain"),
        ("multinomial", "ab", "Profiles Uncertain"),
        ({"x": "gaussian", "q": "categorical"}, "xq", "Observed Profiles Profiles Uncertain"),
    ],
)
def test_every_family_is_drawn_with_missing_cells(rng, family, columns, titles):
    kind = np.arange(80) % 2
    cells = [*rng.normal(6 * kind, 1, (3, 80)), *rng.poisson(np.where(kind, [[3], [20], [5]], 11))]
    X = pd.DataFrame(dict(zip("xyzabc", cells, strict=True))).mask(rng.random((80, 6)) < 0.1)
    X = X.assign(se=rng.uniform(1, 2, 80), q=rng.choice(list("uvw"), 80))[list(columns)]
    figure = rbbm.plot.mixture(rbbm.Mixture(family, 2).fit(X), X)
    assert [ax.get_title().split()[0].strip(",") for ax in figure.axes] == titles.split()
    figure.savefig(io.BytesIO(), format="raw", dpi=20)


@pytest.mark.parametrize(("code", "d"), [("full", 3), ("diag", 3), ("diag", 450)])
@pytest.mark.filterwarnings("ignore:column")
def test_profiles_and_ellipsoids_agree_with_the_parameters(rng, code, d):
    X = rng.normal(size=(80, d)) * rng.uniform(1, 9, d) + 100
    X[:40, -1] += 200
    X = np.c_[np.full(80, 7), X, X[:, 0] - 2 * X[:, 1]]
    model = rbbm.Mixture(families.Gaussian(code), 2).fit(X)
    (mean, covariance), theta = model.parameters_.values(), model._fit.estimate.theta
    if d > 400:
        covariance = np.array([np.diag(variances) for variances in covariance])
        own = [np.cov(X[:, 1], aweights=r, ddof=0) for r in model.predict_proba(X).T]
        assert covariance[:, 1, 1] == pytest.approx(np.array(own))
    traits = model.family_.profile(theta)
    assert np.column_stack([trait.values for trait in traits]) == pytest.approx(mean)
    sd = np.array([trait.spread[1] for trait in traits]).T
    assert sd**2 == pytest.approx(covariance.diagonal(0, 1, 2))
    columns, centres, matrices = model.family_.ellipsoids(theta)
    assert (0 in columns, d in columns, len(columns) <= 400) == (False, True, True)
    np.testing.assert_allclose(centres, mean[:, columns])
    np.testing.assert_allclose(matrices, covariance[:, columns][:, :, columns])


def test_no_two_labels_look_alike():
    assert len({tuple(style.look(label).values()) for label in range(-1, 70)}) == 71
    assert len({style.look(label)["marker"] for label in range(style.MOST_IN_LEGEND)}) == 10


def test_mistakes(rng):
    model = rbbm.Mixture(families.Gaussian("tied"), 1).fit(X := clouds(rng, 2))
    with pytest.raises(ValueError, match="no panel 'hierarchy': it has rows, profiles"):
        rbbm.plot.mixture(model, X, panels="hierarchy")
    with pytest.raises(ValueError, match="a list of 2"):
        rbbm.plot.mixture(model, X, names=["a"])
    with pytest.raises(ValueError, match="no row has any data"):
        rbbm.plot.mixture(model, X * np.nan)
    with pytest.raises(TypeError, match="must be a MixtureClustering"):
        rbbm.plot.clusters(model, X)
