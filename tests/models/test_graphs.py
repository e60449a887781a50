"""Bayesian networks and topic models, beside their distributions written out cell by cell."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from flint import arb
from numpy.testing import assert_allclose

import rbbm
from rbbm import models
from rbbm.algebra.balls import gradient
from rbbm.algebra.syntax import parse

STAR = [("h", "x"), ("h", "y"), ("h", "z")]
# Each has its edges, its hidden nodes, and the nodes that have three states.
NETWORKS = {
    "instrument": (["zx", "xy", "ux", "uy"], "u", ""),
    "diamond": (["ah", "hb", "hc", "bd", "cd"], "h", "a"),
    "two causes": (["gx", "gy", "hy", "hz"], "gh", "y"),
    "seen around": (["ab", "bc", "hc", "hd", "ce", "ef"], "h", "b"),
    "hidden leaf": (["ab", "ah"], "h", ""),
}
TOPICS, PROPORTIONS = [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], [[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]


def pair(model):
    result = rbbm.learning_coefficient(model, timeout=300)
    assert result.exact, result
    return result.value, result.multiplicity


def generators(model, point):
    values = {name: arb(float(x)) for name, x in zip(model.variables, point, strict=True)}
    return np.array([float(gradient(parse(g), values)[0]) for g in model.f])


class Network:
    def __init__(self, edges, hidden, ternary):
        self.nodes, self.hidden = list(dict.fromkeys("".join(edges))), hidden
        self.states = {v: 3 if v in ternary else 2 for v in self.nodes}
        self.scopes = {v: "".join(a for a, b in edges if b == v) + v for v in self.nodes}
        self.shapes = {v: [self.states[u] for u in self.scopes[v]] for v in self.nodes}
        rng, truth = np.random.default_rng(0), {}
        for v, (*parents, own) in self.shapes.items():
            counts = rng.integers(20, 99, (int(np.prod(parents)), own)).tolist()
            truth[v] = [[Fraction(x, sum(row)) for x in row] for row in counts]
        pairs = list(map(tuple, edges))
        self.model = models.bayesian_network(pairs, list(hidden), self.states, truth, local=True)
        self.truth = np.array([x for v in truth for row in truth[v] for x in row[:-1]], float)

    def cells(self, point):
        tables = []
        for *parents, own in self.shapes.values():
            free, point = np.split(point, [int(np.prod(parents)) * (own - 1)])
            free = free.reshape(*parents, own - 1)
            tables.append(np.concatenate([free, 1 - free.sum(-1, keepdims=True)], -1))
        seen = "".join(v for v in self.nodes if v not in self.hidden)
        return np.einsum(f"{','.join(self.scopes.values())}->{seen}", *tables).ravel()

    def jacobian(self, function):
        """Both functions are linear in each single parameter, so a difference is exact."""
        steps = 0.1 * np.eye(len(self.truth))
        return np.array([function(self.truth + step) - function(self.truth) for step in steps]).T


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_s_generators_vanish_with_the_gaps_in_its_cells(name):
    network = Network(*NETWORKS[name])
    assert_allclose(generators(network.model, network.truth), 0, atol=1e-14)
    of_cells = network.jacobian(network.cells)
    of_generators = network.jacobian(lambda w: generators(network.model, w))
    both = np.vstack([of_cells, of_generators])
    assert len({np.linalg.matrix_rank(x, 1e-11) for x in (of_cells, of_generators, both)}) == 1


@pytest.mark.parametrize("name", ["instrument", "hidden leaf"])
def test_a_generic_truth_has_half_the_rank_of_the_cells(name):
    network = Network(*NETWORKS[name])
    rank = np.linalg.matrix_rank(network.jacobian(network.cells), 1e-11)
    assert pair(network.model) == (Fraction(int(rank), 2), 1)


def test_the_generators_are_the_gaps_in_central_moments():
    network = Network(*NETWORKS["two causes"])
    point = np.random.default_rng(1).uniform(0.1, 0.45, len(network.truth))
    truth, fitted = (network.cells(w).reshape(2, 3, 2) for w in (network.truth, point))
    bases = []
    for axis, k in enumerate(truth.shape):
        margin = np.moveaxis(truth, axis, 0).reshape(k, -1).sum(axis=1)
        bases.append(np.vstack([np.ones(k), (np.eye(k) - margin[:, None])[:-1]]))
    expected = np.einsum("xyz,ax,by,cz->abc", fitted - truth, *bases).ravel()[1:]
    assert_allclose(generators(network.model, point), expected, atol=1e-14)


def test_a_star_has_the_pair_of_rusakov_and_geiger():
    assert pair(models.bayesian_network(STAR, "h")) == (2, 1)


def test_a_long_tail_of_seen_nodes_adds_half_of_its_parameters():
    tail = [("x", 0), *((k, k + 1) for k in range(19))]
    assert pair(models.bayesian_network(STAR + tail, "h", local=True)) == (Fraction(9, 4) + 20, 1)


def test_the_prior_is_on_the_hidden_rows():
    model = models.bayesian_network([("a", "h"), ("h", "b")], "h", concentration=2)
    assert model.prior == "(p2_1_1*(1 - p2_1_1))^(1)*(p2_2_1*(1 - p2_2_1))^(1)"


def test_a_topic_model_s_generators_are_the_gaps_in_its_words():
    rng = np.random.default_rng(2)
    a, b = rng.dirichlet(np.ones(4), 3), rng.dirichlet(np.ones(3), 4)
    found = generators(
        models.topic_model(3, 3, 4, TOPICS, PROPORTIONS), [*a[:, :-1].flat, *b[:, :-1].flat]
    )
    assert_allclose(found, (a @ b - np.dot(PROPORTIONS, TOPICS))[:, :-1].ravel(), atol=1e-14)


def hayashi(M, N, H, H0):
    """The pair of reduced-rank regression less N/2, by a search over the sizes of its blocks."""
    costs = [(H - H0 - t) * (N - H0 - t) + (M - H0) * t for t in range(min(H, N) - H0 + 1)]
    return Fraction(H0 * (M + N - H0) + min(costs) - N, 2), costs.count(min(costs))


@pytest.mark.parametrize(("M", "N", "H"), [*product((2, 4), (2, 3), (1, 2, 3))])
def test_one_true_topic_has_hayashi_s_pair(M, N, H):
    assert pair(models.topic_model(M, N, H, local=True)) == hayashi(M, N, H, 1)


@pytest.mark.parametrize("H", [2, 3])
def test_two_true_topics_have_hayashi_s_pair(H):
    assert pair(models.topic_model(3, 3, H, TOPICS, PROPORTIONS, local=True)) == hayashi(3, 3, H, 2)


def test_the_global_pair_of_a_topic_model_is_that_of_its_copies():
    assert pair(models.topic_model(3, 2, 2)) == hayashi(3, 2, 2, 1)


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (models.bayesian_network, ([(1, 2), (2, 1)],), "no cycle"),
        (models.bayesian_network, ([(1, 2, 3)],), "pairs"),
        (models.bayesian_network, (STAR, "g"), "hidden names 'g'"),
        (models.bayesian_network, ([(1, 2)], [1, 2]), "at least one node must be seen"),
        (models.bayesian_network, (STAR, "h", 1), "at least 2"),
        (models.bayesian_network, (STAR, "h", 10**9), "number of parameters exceeds"),
        (models.bayesian_network, (STAR, "h", 2, {"w": [1, 0]}), "names 'w'"),
        (models.bayesian_network, (STAR, "h", 2, {"x": [1, 0]}), "'x' must be positive"),
        (models.bayesian_network, (STAR, "h", 2, {"x": [0.2, 0.7]}), "sum to exactly 1"),
        (models.bayesian_network, (STAR, "h", 2, {"x": [[0.5, 0.5]] * 3}), "one row, or 2"),
        (lambda: models.bayesian_network([("h", k) for k in range(40)], "h").f, (), "of terms"),
        (models.topic_model, (3, 3, 1, TOPICS, PROPORTIONS), "1 topics cannot make up 2"),
        (models.topic_model, (3, 3, 2, TOPICS), "a row for each of the 3 documents"),
        (models.topic_model, (4, 3, 2, TOPICS, PROPORTIONS), "true_topics must be 4 numbers"),
        (models.topic_model, (2, 1, 2, [1, 0]), "every word must have a positive"),
        (models.topic_model, (10**9, 10**9, 2), "exceeds the limit"),
    ],
)
def test_mistakes(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)
