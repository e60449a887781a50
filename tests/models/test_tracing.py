"""Each layer, function and shape that the manual lists, against PyTorch's own Jacobian."""

import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import flint
import numpy as np
import pytest

import rbbm
from rbbm import models
from rbbm.algebra.balls import gradient


def network(torch, forward):
    """A module with a tensor of every kind. ``forward`` also gets ``torch``."""
    torch.manual_seed(0)
    net = type("Net", (torch.nn.Module,), {"forward": lambda net, x: forward(torch, net, x)})()
    net.w = torch.nn.Parameter(torch.randn(3, 3))
    net.a = torch.nn.Parameter(torch.rand(3) + 1)
    net.s = torch.nn.Parameter(torch.tensor(1.5))
    net.frozen = torch.nn.Parameter(torch.randn(3, 3), requires_grad=False)
    net.plain = torch.randn(3, 3)
    net.listed = [torch.randn(3, 3)]
    net.register_buffer("table", torch.randn(5, 3))
    net.register_buffer("index", torch.tensor([2, 0]))
    net.register_buffer("mask", torch.tensor([True, False, True]))
    net.register_buffer("powers", torch.tensor([1 / 3, 2, 2]))
    return net


def assert_has_the_jacobian_of(torch, net, inputs):
    """The module runs in float32 here, as its user runs it."""
    model = models.from_torch(net, inputs)
    parameters = [p for p in net.parameters() if p.requires_grad]
    expected = []
    for output in net(torch.unique(inputs, dim=0)).flatten():
        slopes = torch.autograd.grad(output, parameters, retain_graph=True, materialize_grads=True)
        expected.append(torch.cat([slope.flatten() for slope in slopes]).tolist())
    point = {name: flint.arb(flint.fmpq(text)) for name, text in model.at.items()}
    slopes = [gradient(tree, point)[1] for tree in model.f.trees()]
    found = [[float(row.get(name, 0)) for name in model.variables] for row in slopes]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


FORWARDS = {
    "plain attribute": lambda t, net, x: (x * net.a) @ net.plain,
    "tensor in a list": lambda t, net, x: (x * net.a) @ net.listed[0].T,
    "tensor made in forward": lambda t, net, x: (x * net.a) @ (t.eye(3) + t.ones(3, 3) / 3),
    "frozen parameter": lambda t, net, x: (x * net.a) @ net.frozen.T,
    "entry of a parameter": lambda t, net, x: net.a[0] * x + net.w[1, 2] - net.a[-1].exp(),
    "scalar parameter": lambda t, net, x: x * net.s + net.s.tanh() * net.a.sum(0),
    "index buffer": lambda t, net, x: (x * net.a)[:, :, net.index],
    "index into a parameter": lambda t, net, x: x @ net.w[:, net.index] + net.a[net.index[0]],
    "mask buffer": lambda t, net, x: (x * net.a)[..., net.mask] + (x * net.mask)[..., :2],
    "list and new axis": lambda t, net, x: (x @ net.w)[:, 0, None, [2, 2, 0]],
    "integer beside a list": lambda t, net, x: x[:, 0] * net.w.view(3, 1, 3)[0, :, [2, 1, 0]],
    "buffer cut to a size": lambda t, net, x: (x + net.table[: x.size(1)]) @ net.w,
    "cube root": lambda t, net, x: (x.square() + net.a) ** (1 / 3),
    "other powers": lambda t, net, x: x * net.a**-2 + net.a.pow(0.7) + t.pow(net.a, exponent=1.5),
    "arbitrary power": lambda t, net, x: x * net.a**0.123456789,
    "powers in a buffer": lambda t, net, x: (x.square() + net.a) ** net.powers,
    "operators": lambda t, net, x: (1 - x) * net.a / 3 + 2 / net.a - (-x @ net.w),
    "named operators": lambda t, net, x: t.div(t.mul(x, other=net.a).add(1), net.s).sub(x).neg(),
    "activations": lambda t, net, x: t.tanh(x @ net.w).sigmoid() + t.relu(input=x * net.a),
    "functional": lambda t, net, x: t.nn.functional.silu(t.nn.functional.softplus(x @ net.w)),
    "leaky_relu": lambda t, net, x: t.nn.functional.leaky_relu(x @ net.w, 0.2),
    "dropout": lambda t, net, x: t.nn.functional.dropout(x @ net.w, training=False),
    "softmax": lambda t, net, x: t.softmax(x @ net.w, 1) + t.nn.functional.softmax(x, dim=-1),
    "log_softmax": lambda t, net, x: t.nn.functional.log_softmax(x @ net.w, dim=2),
    "linear": lambda t, net, x: t.nn.functional.linear(x, weight=net.w, bias=net.a),
    "matmul": lambda t, net, x: t.matmul(x, net.a) + (net.a @ x.transpose(1, 2)) * (net.a @ net.a),
    "mm and bmm": lambda t, net, x: t.bmm(x.transpose(1, 2), mat2=x * net.a)[:, 0].mm(net.w),
    "abs, exp, sin, cos": lambda t, net, x: abs(y := x * net.a) + y.abs() * t.exp(y.sin()).cos(),
    "maximum, minimum": lambda t, net, x: t.maximum(x, net.a - 1) + (x @ net.w).minimum(net.s),
    "sum": lambda t, net, x: (x @ net.w).sum(dim=[1]) + t.sum(x * net.a, axis=1, keepdims=False),
    "mean": lambda t, net, x: (x @ net.w).mean((1, 2), keepdim=True) + t.mean(net.a, -1),
    "view": lambda t, net, x: (x @ net.w).view(x.size(0), x.size(1) * x.shape[2]),
    "reshape": lambda t, net, x: t.reshape(x @ net.w, shape=(-1, x.size(-1) // 3, 6)),
    "size in arithmetic": lambda t, net, x: x @ net.w / x.size(-1) ** 0.5,
    "flatten": lambda t, net, x: t.flatten(x @ net.w, start_dim=-2),
    "squeeze": lambda t, net, x: (x @ net.w).unsqueeze(-1).unsqueeze(dim=1).squeeze((1, 2, 4)),
    "transpose": lambda t, net, x: t.transpose(x @ net.w.t(), dim0=1, dim1=2).contiguous(),
    "permute": lambda t, net, x: t.permute(x @ net.w.T, dims=(0, 2, 1)).permute([0, 1, 2]),
    "cat": lambda t, net, x: t.cat(tensors=(x, x @ net.w), axis=-1),
    "cat with constants": lambda t, net, x: x @ t.cat([net.w, net.plain, t.ones(3, 1)], dim=1),
    "indices made from a size": lambda t, net, x: x + net.w[t.arange(x.size(1))],
}


@pytest.mark.parametrize("name", FORWARDS)
def test_functions_and_shapes(torch, name):
    net = network(torch, FORWARDS[name])
    assert_has_the_jacobian_of(torch, net, torch.randn(3, 2, 3))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *((kind, ()) for kind in ("Tanh", "Sigmoid", "ReLU", "SiLU", "Softplus", "Identity")),
        *(("LeakyReLU", (0.3,)), ("Softmax", (1,)), ("LogSoftmax", (-1,))),
        *(("Flatten", ()), ("Dropout", ()), ("ReLU", (True,))),
    ],
)
def test_layers(torch, kind, arguments):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(3, 2), getattr(torch.nn, kind)(*arguments)).eval()
    assert_has_the_jacobian_of(torch, net, torch.randn(3, 2, 3))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("plain attribute", "3/2"),
        ("entry of a parameter", "1"),  # a slope and a level
        ("index buffer", "1"),
        ("cube root", "3/2"),
        ("arbitrary power", "3/2"),
        ("scalar parameter", "1"),
    ],
)
def test_the_pair_is_half_the_number_of_parameters_that_count(torch, name, expected):
    model = models.from_torch(network(torch, FORWARDS[name]), torch.randn(4, 2, 3))
    result = rbbm.learning_coefficient(model, timeout=10)
    assert (result.value, result.multiplicity) == (Fraction(expected), 1)


def test_a_root_at_the_edge_of_its_domain(torch):
    """One input is 0, and larger weights would make the second base negative."""
    net = network(torch, lambda t, net, x: net.a[0] * x ** (1 / 3) + (1.51 - net.s) ** (1 / 3))
    assert rbbm.learning_coefficient(models.from_torch(net, [0.0, 1.0, 2.0])).value == 1


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda t, net, x: x.abs() ** net.s, "only with a fixed exponent"),
        (lambda t, net, x: net.a[x], "an index or a size may not depend on the inputs"),
        (lambda t, net, x: (x * net.a).view(3, 6), "view fails on a batch of one row"),
        (lambda t, net, x: t.add(x, net.a, alpha=2), "add with these arguments"),
        (lambda t, net, x: t.nn.functional.dropout(x * net.a), "training mode"),
        (lambda t, net, x: (x - net.a - 9) ** (1 / 3), "output of the module is undefined"),
    ],
)
def test_what_is_not_listed_is_refused_for_its_cause(torch, forward, message):
    with pytest.raises(ValueError, match=message):
        models.from_torch(network(torch, forward), torch.randn(3, 2, 3))


def test_the_module_and_the_process_are_left_as_they_were(torch):
    net, inputs = network(torch, FORWARDS["tensor made in forward"]), torch.randn(3, 2, 3)
    tensors = {name: x.clone() for name, x in net.state_dict().items()}
    attributes, generator = set(vars(net)), torch.get_rng_state()
    models.from_torch(net, inputs, tolerance=0.1)
    assert all(torch.equal(x, net.state_dict()[name]) for name, x in tensors.items())
    assert (net.w.dtype, net.plain.dtype, torch.ones(1).dtype) == (torch.float32,) * 3
    assert set(vars(net)) == attributes
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_module_runs_in_another_thread_during_a_trace(torch):
    other, outputs = torch.nn.Linear(1, 1), []

    def forward(t, net, x):
        thread = threading.Thread(target=lambda: outputs.append(other(torch.ones(1))))
        thread.start()
        thread.join()
        return x * net.a

    models.from_torch(network(torch, forward), torch.randn(3, 3))
    expected = (other.weight[0] + other.bias).item()
    assert [(y.dtype, y.item()) for y in outputs] == [(torch.float32, expected)] * 3


@pytest.mark.slow
def test_traces_on_several_threads(torch):
    call, nn = torch.nn.Module.__call__, torch.nn
    nets = [nn.Sequential(*(nn.Linear(1, 1) for _ in range(100))) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda net: models.from_torch(net, [1.0, 2.0]), nets))
    assert [len(model.variables) for model in found] == [200] * 8
    assert torch.nn.Module.__call__ is call
