from collections import Counter
from math import comb, log

import numpy as np
import pandas as pd
import pytest

import rbbm
from tests.mixture.cases import sample_of


def counts_of(sample):
    """The trials and the successes of each distinct row."""
    successes, failures = sample.values[:, ::2], sample.values[:, 1::2]
    return successes + failures, successes


@pytest.mark.parametrize(("d", "most"), [(1, 3), (1, 900), (3, 2), (4, 10**9)])
def test_collapsing_agrees_with_a_counter(d, most):
    rng = np.random.default_rng(d)
    trials = rng.integers(most + 1, size=(40, d))
    rows = np.hstack([trials, rng.binomial(trials, 0.4)])[rng.integers(40, size=300)]
    weights = rng.integers(3, size=300)
    expected = Counter(tuple(row) for row in np.repeat(rows, weights, axis=0) if row.any())
    sample = sample_of("binomial", rows[:, d:], weights, trials=rows[:, :d])
    found = zip(map(tuple, np.hstack(counts_of(sample))), sample.repeats, strict=True)
    assert sorted(found) == sorted(expected.items())
    assert sample.n == expected.total()


def test_the_coefficients_are_those_of_exact_integers():
    trials = [[9, 3], [2000, 10**9], [8, 0]]
    sample = sample_of("binomial", [[0, 3], [500, 2], [7, 0]], [1, 2, 3], trials=trials)
    expected = 2 * log(comb(2000, 500) * comb(10**9, 2)) + 3 * log(8)
    assert sample.constant == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    ("trials", "expected"), [([3, 4], [[3, 3], [4, 4]]), ([[3, 4]], [[3, 4], [3, 4]])]
)
def test_trials_broadcast_along_rows_or_samples(trials, expected):
    found, _ = counts_of(sample_of("binomial", [[1, 2], [0, 1]], trials=trials))
    assert sorted(found.tolist()) == expected


@pytest.mark.parametrize(
    ("successes", "trials", "message"),
    [
        ([1, 6, -1], 5, "row 1: 6 successes exceed the 5 trials"),
        ([1, -1, 6], 5, "row 1: the number of successes, -1.0, is negative"),
        ([1, 2, 0.5], 5, "row 2: the number of successes, 0.5, is not a whole number"),
        ([1, np.inf], 5, "row 1: the number of successes, inf, is not a whole number"),
        ([1, 2, np.nan], [5, 2.5, 5], "row 1: the number of trials, 2.5, is not a whole number"),
        ([0, 0], [5, -5], "row 1: the number of trials, -5.0, is negative"),
        ([1, None], 5, "row 1: the number of successes is missing"),
        ([1, 2], [5, np.nan], "row 1: the number of trials is missing"),
        (np.ma.masked_equal([1, 9], 9), 9, "row 1: the number of successes is missing"),
        (pd.DataFrame([[1, 2], [3, None]], dtype="Int64"), 9, "row 1, column 1: .* missing"),
        ([1], 10**10, "row 0: 10000000000 trials exceed the limit"),
        ([1, 2, 3], [5, 5], r"trials must be a number or have shape \(3,\), not \(2,\)"),
        ([1, 2], None, "trials is needed"),
        ([0, 0], 0, "column 0 is empty"),
        ([[0, 0]], [[1, 0]], "column 1 is empty"),
        ([], 3, "successes is empty"),
        (["1"], 3, "row 0: '1' is text"),
    ],
)
def test_an_error_names_the_first_bad_row(successes, trials, message):
    with pytest.raises(ValueError, match=message):
        rbbm.BinomialMixture(1).fit(successes, trials)
