"""Networks at given weights. Each expected pair is counted by hand, from the network's shape."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

import rbbm
from rbbm import models


def pair(model):
    result = rbbm.learning_coefficient(model)
    assert result.exact, result
    return str(result.value), result.multiplicity


def layers_of(*widths):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=(n, m)), rng.normal(size=n)) for m, n in pairwise(widths)]


def rows(n, d):
    return np.random.default_rng(1).normal(size=(n, d))


def edited(kind, *widths):
    (w, b), (a, _), *_ = layers = layers_of(*widths)
    if "out" in kind:
        a[:, 0] = 0
    if "in" in kind:
        w[0] = 0
    if "doubled" in kind:
        w[0], b[0] = w[1], b[1]
    if "mirrored" in kind:
        w[0], b[0] = -w[1], -b[1]
    return layers


@pytest.mark.parametrize(
    ("kind", "widths", "expected"),
    [
        ("generic", (2, 3, 1), ("13/2", 1)),
        # The 9 parameters of the rest are regular, and so is the outgoing weight.
        ("out", (2, 3, 1), ("5", 1)),
        # A constant unit adds to the bias, and only its two incoming weights count.
        ("in", (2, 3, 1), ("11/2", 1)),
        # The rest has 7 parameters, and the product of the two weights adds (1/2, 2).
        ("in out", (1, 3, 1), ("4", 2)),
        # The gap between the twins, in 3 dimensions, counts to the fourth power.
        ("doubled", (2, 3, 1), ("21/4", 1)),
        ("mirrored", (1, 2, 1), ("5/2", 1)),
        # The 19 parameters of the rest, and the three outgoing weights.
        ("out", (2, 3, 3, 1), ("11", 1)),
    ],
)
def test_degenerate_tanh_networks(kind, widths, expected):
    assert pair(models.from_weights(edited(kind, *widths), rows(30, widths[0]))) == expected


def test_few_inputs_decide_the_value():
    model = models.from_weights(layers_of(2, 3, 1), [*rows(5, 2), *rows(5, 2)])
    assert pair(model) == ("5/2", 1)
    assert "drawn from the 5 given" in rbbm.learning_coefficient(model).explain()


def test_cross_entropy_ignores_a_common_shift_of_the_logits():
    model = models.from_weights(layers_of(2, 4, 3), rows(30, 2), loss="cross_entropy")
    assert pair(model) == (str((12 + 15 - 5) // 2), 1)


def test_a_tolerance_makes_near_degeneracy_exact():
    layers = edited("doubled", 1, 2, 1)
    layers[0][0][0] += 1e-7
    assert pair(models.from_weights(layers, rows(30, 1))) == ("7/2", 1)
    assert pair(models.from_weights(layers, rows(30, 1), tolerance=1e-6)) == ("5/2", 1)


RELU = [([[1.0], [-1.0]], [-0.5, -0.5]), ([[1.0, 2.0]], [0.0])]
GRID = [-3, -2, -1, 0, 1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layers", "inputs", "activation", "expected"),
    [
        (RELU, GRID, "relu", "5/2"),  # two lines and a level
        ([([[1.0], [0.0]], [-0.5, 0.0]), ([[1.0, 0.0]], [0.0])], GRID, "relu", "3/2"),
        ([([[1.0], [2.0]], [0.5, 1.0]), ([[2.0, 0.0]], [0.0])], GRID, "tanh", "5/2"),
        ([([[1.0], [1.0]], [0.5, 0.5]), ([[2.0, 1.0]], [0.0])], GRID, "tanh", "5/2"),
    ],
    ids=["relu", "pruned", "dead", "doubled"],
)
def test_the_sampled_slope_agrees(layers, inputs, activation, expected):
    model = models.from_weights(layers, inputs, activation)
    assert pair(model) == (expected, 1)
    measured = rbbm.free_energy(model, 1e12, n_particles=4096, random_state=0)
    assert abs(measured.slope - Fraction(expected)) < 3 * measured.slope_stderr < 0.3


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_a_pruned_relu_unit_adds_nothing(loss):
    """Where it is off for every input, the network is the one without it."""
    (w, b), (a, c) = layers = edited("in out", 2, 4, 2)
    b[0] = 0
    without = models.from_weights([(w[1:], b[1:]), (a[:, 1:], c)], rows(20, 2), "relu", loss)
    assert pair(models.from_weights(layers, rows(20, 2), "relu", loss)) == pair(without)


def test_a_relu_on_its_kink():
    """With the bias at 0, y = a·relu(w·x + b) + c. Where b < 0, the input 0 sees only c."""
    layers = [([[1.0]], [0.0]), ([[1.0]], [0.0])]
    assert pair(models.from_weights(layers, [-1, 0, 1], "relu")) == ("1", 1)
    assert pair(models.from_weights(layers, [-1, 0, 1, 2], "relu")) == ("3/2", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((RELU, [[1, 2]]), "takes 1 values, and gets 2"),
        ((RELU, [np.nan]), "finite"),
        ((RELU, []), "a row for each"),
        ((RELU, GRID, "gelu"), "activation must be"),
        ((RELU, GRID, "relu", "hinge"), "loss must be"),
        ((RELU, GRID, "relu", "cross_entropy"), "two or more classes"),
        (([np.ones((0, 1))], GRID), "at least one input and one output"),
        (([np.ones(3)], GRID), "layer 1 must be a matrix"),
        (([np.ones((60_000, 1)), np.ones((1, 60_000))], GRID), "parameters exceeds the limit"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        models.from_weights(*arguments)


def test_a_network_stays_at_its_weights():
    with pytest.raises(ValueError, match="its own weights"):
        rbbm.learning_coefficient(models.from_weights(RELU, GRID), at={"b2_0": 1})


def numerical_rank(torch, module, inputs):
    module, parameters = module.double(), list(module.parameters())
    outputs = module(inputs.double()).flatten()
    slopes = (torch.autograd.grad(y, parameters, retain_graph=True) for y in outputs)
    table = torch.stack([torch.cat([part.flatten() for part in row]) for row in slopes])
    return int(torch.linalg.matrix_rank(table))


@pytest.mark.slow
def test_a_trained_tanh_network_of_200_parameters(torch):
    torch.manual_seed(0)
    nn, inputs = torch.nn, torch.randn(300, 3)
    module = nn.Sequential(nn.Linear(3, 40), nn.Tanh(), nn.Linear(40, 1))
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(200):
        optimiser.zero_grad()
        (module(inputs)[:, 0] - inputs.prod(1).sin()).square().mean().backward()
        optimiser.step()
    assert pair(models.from_torch(module, inputs)) == ("201/2", 1)


@pytest.mark.slow
@pytest.mark.parametrize("widths", [(2, 3, 1), (2, 4, 2), (2, 3, 3, 1), (4, 10, 3), (2, 6, 6, 1)])
def test_a_relu_network_has_half_the_rank_of_its_jacobian(torch, widths):
    torch.manual_seed(0)
    nn, inputs = torch.nn, torch.randn(40, widths[0])
    pairs = [(nn.Linear(m, n), nn.ReLU()) for m, n in pairwise(widths)]
    module = nn.Sequential(*sum(pairs, ())[:-1])
    expected = Fraction(numerical_rank(torch, module, inputs), 2)
    assert pair(models.from_torch(module, inputs)) == (str(expected), 1)


@pytest.mark.slow
def test_a_module_of_ones_own(torch):
    class Residual(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.gain = torch.nn.Linear(2, 2), torch.nn.Parameter(torch.ones(2))

        def forward(self, x):
            x = x.view(x.size(0), -1)
            y = x + torch.sigmoid(self.first(x)) * self.gain / 2
            return torch.nn.functional.linear(y, self.first.weight.T).square().sum(1)

    torch.manual_seed(0)
    module, inputs = Residual(), torch.randn(20, 1, 2)
    model = models.from_torch(module, inputs)
    assert model.variables[:3] == ("gain_0", "gain_1", "first_weight_0_0")
    assert pair(model) == (str(Fraction(numerical_rank(torch, module, inputs), 2)), 1)
    module.gain.requires_grad = False
    assert pair(models.from_torch(module, inputs)) == ("3", 1)


@pytest.mark.slow
def test_what_cannot_be_traced_is_named(torch):
    nn, inputs = torch.nn, torch.randn(4, 2)
    for layer, message in [
        (nn.Hardswish(), r"layer Hardswish \(1\) is not supported"),
        (nn.BatchNorm1d(2), "batch norm mixes rows"),
        (nn.Dropout(), "training mode"),
        (nn.Softmax(), "Softmax with no dim"),
        (nn.Linear(2, 2, dtype=torch.complex64), "complex"),
        (nn.Softmax(0), "each row by itself"),
    ]:
        with pytest.raises(ValueError, match=message):
            models.from_torch(nn.Sequential(nn.Linear(2, 2), layer), inputs)


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x: x @ next(net.parameters()).T,
        lambda net, x: net.first(x) + net.second(x.sum(0, keepdim=True)),
        lambda net, x: net.act(h := net.first(x)) + net.second(h),
    ],
    ids=["unnamed parameter", "mixed rows", "in place"],
)
def test_what_a_zero_weight_hides_from_the_trace_is_refused(torch, forward):
    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    net.first, net.second = (torch.nn.Linear(1, 1, bias=False) for _ in range(2))
    net.act = torch.nn.ReLU(inplace=True)
    torch.nn.init.ones_(net.first.weight), torch.nn.init.zeros_(net.second.weight)
    with pytest.raises(ValueError, match="in place"):
        models.from_torch(net, [[1.0], [2.0], [3.0]])


def test_rows_that_are_mixed_for_one_input_only_are_refused(torch):
    def forward(net, x):
        return net.gain * x + (1 - (x - 2).abs()).relu() * x.sum(0, keepdim=True)

    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    net.gain = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match="each row by itself"):
        models.from_torch(net, [1.0, 2.0, 3.0, 4.0, 5.0])


@pytest.mark.slow
def test_an_attention_head(torch):
    def forward(net, x):
        scores = torch.bmm(net.query(x), net.key(x).permute(0, 2, 1).contiguous())
        return (scores.softmax(-1) @ x).mean(1)

    torch.manual_seed(0)
    net, inputs = type("Net", (torch.nn.Module,), {"forward": forward})(), torch.randn(6, 2, 2)
    net.query, net.key = (torch.nn.Linear(2, 2, bias=False) for _ in range(2))
    assert pair(models.from_torch(net, inputs)) == ("2", 1)  # only the 2 × 2 product counts


def endless(net, x):
    while True:
        x = x * net.gain


def doubling(net, x):
    import torch

    for _ in range(60):
        x = torch.cat([x, x], 1)
    return x * net.gain


def outer(net, x):
    x = (x * net.gain)[:, [0] * 9_000]
    return x.T @ x


@pytest.mark.parametrize(
    "forward", [pytest.param(endless, marks=pytest.mark.slow), doubling, outer]
)
def test_a_trace_past_a_limit_is_refused_before_it_is_written_out(torch, forward):
    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    net.gain = torch.nn.Parameter(torch.ones(1))
    with pytest.raises(ValueError, match="operations in the network exceeds the limit"):
        models.from_torch(net, [1.0])


def test_a_module_or_inputs_past_a_limit_are_refused_before_they_are_copied(torch):
    with pytest.raises(ValueError, match="parameters and constants exceeds the limit"):
        models.from_torch(torch.nn.Linear(10**6, 10**6, device="meta"), [1.0])
    with pytest.raises(ValueError, match="entries in inputs exceeds the limit"):
        models.from_torch(torch.nn.Linear(1, 1), torch.ones(1, 1).expand(10**12, 1))
    with pytest.raises(ValueError, match="entries in inputs exceeds the limit"):
        models.from_weights(RELU, np.broadcast_to(1.0, 10**12))


@pytest.mark.slow
def test_a_network_that_no_expansion_finishes_is_traced_and_then_bounded(torch):
    def forward(net, x):
        x = net.first(x).tanh()
        for _ in range(400):
            x = (x.square().sum(1, keepdim=True) + x) / 9
        return x

    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    net.first = torch.nn.Linear(1, 4)
    model = models.from_torch(net, [1.0, 2.0])
    assert rbbm.learning_coefficient(model, timeout=1).lower <= 4
