import io

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import rbbm


def drawn(X, **options):
    result = rbbm.select_components(X, max_components=3, criteria="sbic", **options)
    figure = rbbm.plot.selection(result, names=["$a_", "b"])
    figure.savefig(io.BytesIO(), dpi=20)
    return result, *figure.axes


def test_the_criteria_and_the_counts_that_the_fit_expects():
    repeats = [9, 7, 2, 2, 5, 5]
    result, left, right = drawn(range(6), trials=5, sample_weight=repeats)
    curves = [line.get_ydata().astype(float) for line in left.lines[:2]]
    assert_allclose(curves, [result.bic, result.sbic])
    assert right.patches[0].get_data().values.tolist() == repeats
    model = result.model()
    cells = stats.binom.pmf(np.arange(6)[:, None], 5, model.probabilities_)
    assert_allclose(right.lines[-1].get_ydata(), 30 * cells @ model.weights_)


def test_unequal_trials_against_a_sum_over_outcomes():
    trials = np.random.default_rng(0).integers(1, 30, 80)
    successes, _ = rbbm.BinomialMixture.from_parameters([0.2, 0.7]).sample(80, trials, 0)
    result, _, right = drawn(successes, trials=trials)
    model, outcomes = result.model(), np.arange(30)[:, None]
    chances = stats.binom.pmf(outcomes[..., None], trials[:, None], model.probabilities_)
    edges = right.patches[0].get_data().edges
    expected = np.histogram(outcomes / trials, edges, weights=chances @ model.weights_)[0]
    assert_allclose(right.lines[-1].get_ydata(), expected, atol=1e-10)


def test_gaussians_in_one_and_two_dimensions():
    X = np.random.default_rng(0).normal(size=(60, 2)) + 8 * (np.arange(60) % 2)[:, None]
    assert_allclose(drawn(X[:, 0], beta=0.5)[2].lines[-1].get_ydata().sum(), 60, rtol=1e-3)
    result, _, right = drawn(X, beta=0.5)
    assert_allclose(right.lines[0].get_xydata(), result.model().means_)
    assert len(right.collections[0].get_offsets()) == 60
