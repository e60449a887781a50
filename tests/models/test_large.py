"""A closed form needs only a model's sizes, however many parameters those stand for."""

import pickle
import random
import tracemalloc
from fractions import Fraction
from itertools import combinations

import pytest

import rbbm
from rbbm import models
from rbbm.models import parts

N = 10**8


def caterpillar(n):
    """n hidden nodes in a row, each with one leaf, and one more leaf at each end."""
    spine = [(k, k + 1) for k in range(n - 1)]
    return [*spine, *((k, ("leaf", k)) for k in range(n)), (0, "first"), (n - 1, "last")]


@pytest.mark.parametrize(
    ("build", "n_parameters", "value", "multiplicity"),
    [
        # The regular part is r(2H − r)/2. L layers of the width M = H − r, which L divides, add
        # (L + 1)M²/(4L).
        (
            lambda: models.deep_linear([2000] * 21, 100),
            20 * 2000**2,
            100 * 3900 // 2 + Fraction(21 * 1900**2, 80),
            1,
        ),
        (lambda: models.deep_linear([1] * 20_001), 20_000, Fraction(1, 2), 20_000),
        # Aoyagi and Watanabe: three equal, even sizes H give 3H²/8.
        (lambda: models.reduced_rank(N, N, N), 2 * N**2, 3 * N**2 // 8, 1),
        # H = k² units give (2k² + k)/(4k + 2) = k/2.
        (lambda: models.tanh_network(N), 2 * N, 10**4 // 2, 2),
        # One true component gives d/2, and each spare one min(α, d/2)/2.
        (lambda: models.binomial_mixture(N, 5), 2 * N - 1, Fraction(N + 1, 4), 1),
        (lambda: models.poisson_mixture(N, concentration="1/2"), 2 * N - 1, Fraction(N + 1, 4), N),
        (lambda: models.gaussian_mixture(N, [[0] * 4]), 5 * N - 1, Fraction(N + 3, 2), 1),
        (lambda: models.multinomial_mixture(N, 2, ["1/3"] * 3), 3 * N - 1, Fraction(N + 1, 2), N),
        (lambda: models.equal_weight_rbbm(N, N), N**2, N * (N + 1) // 4, 1),
        (lambda: models.naive_bayes(N), 2 * N + 1, Fraction(N + 1, 2), 1),
        # Each of the 5,002 independent leaves gives 1/2 for its variance and 1/4 for its edge.
        (lambda: models.gaussian_latent_tree(caterpillar(5_000)), 15_003, Fraction(15_006, 4), 1),
    ],
)
def test_the_closed_form_takes_little_memory(build, n_parameters, value, multiplicity):
    rbbm.learning_coefficient(models.tanh_network(9))  # The imports do not count.
    tracemalloc.start()
    try:
        result = rbbm.learning_coefficient(build())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (result.value, result.multiplicity) == (value, multiplicity)
    assert len(result.variables) == n_parameters
    assert peak < 30 * 2**20
    assert rbbm.verify(result.certificate).value == value


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.deep_linear([3, 1, 2, 4], 1),
        lambda: models.tanh_network(3),
        lambda: models.binomial_mixture(3, 4, concentration=2),
        lambda: models.multinomial_mixture(2, 2, ["1/3"] * 3),
        lambda: models.equal_weight_rbbm(2, 3),
        lambda: models.naive_bayes(3),
    ],
)
def test_a_model_that_is_written_out_late_is_the_same(build, monkeypatch):
    early = build()
    monkeypatch.setattr(parts, "_WRITTEN_AT_ONCE", 0)
    late = pickle.loads(pickle.dumps(build()))
    assert not isinstance(late.variables, tuple)
    assert tuple(late.variables) == late.variables[:] == early.variables
    assert late.variables[-1] == early.variables[-1]
    for field in "description", "bounds", "constraints", "prior", "at", "f", "moved":
        assert getattr(late, field) == getattr(early, field)


def test_a_large_model_has_nothing_but_its_closed_form():
    model = models.deep_linear([2000] * 21, 100)
    assert model.variables[2000**2] == "w2_1_1"
    for call in (
        lambda: rbbm.learning_coefficient(model, route="resolution"),
        lambda: rbbm.learning_coefficient(model, prior="w1_1_1^2"),
        lambda: rbbm.free_energy(model, 10),
        lambda: model.bounds,
    ):
        with pytest.raises(ValueError, match="exceeds the limit"):
            call()


def test_a_large_model_that_is_edited_loses_its_closed_form():
    model = models.tanh_network(60_000)
    model.bounds["a1"] = (1, 2)
    with pytest.raises(ValueError, match="no closed form"):
        rbbm.learning_coefficient(model, route="closed form")


@pytest.mark.parametrize("seed", range(10))
def test_a_tree_has_the_true_edges_on_the_paths_of_correlated_leaves(seed):
    draw = random.Random(seed)
    edges = caterpillar(6)
    truth = draw.choices([0, "1/2", "1/2"], k=len(edges))
    above = {child: (parent, k) for k, (parent, child) in enumerate(edges, 1)}

    def to_root(node):
        return {above[node][1], *to_root(above[node][0])} if node in above else set()

    leaves = [child for child in above if not isinstance(child, int)]
    paths = [to_root(a) ^ to_root(b) for a, b in combinations(leaves, 2)]
    expected = {k for path in paths if all(truth[j - 1] for j in path) for k in path}
    result = rbbm.learning_coefficient(models.gaussian_latent_tree(edges, truth))
    assert result.certificate["problem"]["sizes"]["true_edges"] == sorted(expected)
