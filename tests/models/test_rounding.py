"""Rounding error is no rank, and the result lists every number that was moved."""

from fractions import Fraction

import flint
import numpy as np
import pytest

import rbbm
from rbbm import models

DTYPES = "float16", "bfloat16", "float32", "float64"


def pair(model, **options):
    result = rbbm.learning_coefficient(model, **options)
    assert result.exact, result
    return result.value, result.multiplicity


def closed_form(widths, rank):
    """It is the pair at the point where every layer has the rank of the product."""
    return pair(models.deep_linear(widths, rank), route="closed form")


def low_rank(rng, m, n, rank, dtype=np.float32):
    return rng.normal(size=(m, rank)).astype(dtype) @ rng.normal(size=(rank, n)).astype(dtype)


def linear(layers, **options):
    return models.from_weights(layers, np.eye(np.shape(layers[0])[1]), "identity", **options)


def linear_module(torch, layers):
    module = torch.nn.Sequential(*(torch.nn.Linear(*w.T.shape, bias=False) for w in layers))
    for layer, weights in zip(module, layers, strict=True):
        layer.weight = torch.nn.Parameter(weights)
    return module


def matrix_at(model, name, m, n):
    rows = [[flint.fmpq(model.at[f"{name}_{i}_{j}"]) for j in range(n)] for i in range(m)]
    return flint.fmpq_mat(rows)


@pytest.mark.slow
def test_outer_products_of_width_6(torch):
    torch.manual_seed(0)
    layers = [torch.outer(torch.randn(6), torch.randn(6)) for _ in range(2)]
    model = models.from_torch(linear_module(torch, layers), torch.eye(6))
    result = rbbm.learning_coefficient(model, timeout=30)
    assert closed_form([6, 6, 6], 1) == (15, 2)
    assert 11 / 2 <= result.lower <= 15 <= result.upper < 18
    assert result.multiplicity in (None, 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("width", "rank"), [(3, 1), pytest.param(4, 2, marks=pytest.mark.slow)])
def test_low_rank_in_each_dtype(torch, dtype, width, rank):
    torch.manual_seed(0)
    factors = torch.randn(2, 2, width, rank, dtype=torch.float64).to(getattr(torch, dtype))
    module = linear_module(torch, [u @ v.T for u, v in factors])
    model = models.from_torch(module, torch.eye(width))
    assert pair(model) == closed_form([width] * 3, rank)
    assert model.moved


@pytest.mark.parametrize("tolerance", [0, 1e-6, 1e-2, 0.05])
def test_a_tolerance_keeps_the_low_rank(tolerance):
    rng = np.random.default_rng(0)
    model = linear([low_rank(rng, 6, 6, 1), low_rank(rng, 6, 6, 3)], tolerance=tolerance)
    assert [matrix_at(model, name, 6, 6).rank() for name in ("w1", "w2")] == [1, 3]


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_rank_of_a_matrix_of_any_size(torch, dtype):
    """The factors are orthogonal, so that the last singular value stands clear of the rounding."""
    torch.manual_seed(0)
    for m, n, rank in (2, 2, 1), (5, 9, 4), (40, 3, 2), (22, 22, 7), (15, 15, 14), (12, 12, 12):
        u, v = (torch.linalg.qr(torch.randn(k, rank, dtype=torch.float64)).Q for k in (m, n))
        weights = u.to(getattr(torch, dtype)) @ v.T.to(getattr(torch, dtype))
        model = models.from_torch(linear_module(torch, [weights]), torch.ones(1, n))
        assert matrix_at(model, "layer0_weight", m, n).rank() == rank
        largest = max((abs(used - given) for given, used in model.moved.values()), default=0)
        assert largest <= 10 * torch.finfo(weights.dtype).eps * weights.abs().max().item()


def test_floats_that_were_widened(torch):
    torch.manual_seed(0)
    single = torch.outer(torch.randn(4), torch.randn(4))
    for weights in single.tolist(), single.double().numpy(), single.bfloat16().float().numpy():
        assert matrix_at(linear([weights]), "w1", 4, 4).rank() == 1


@pytest.mark.parametrize(
    "weights",
    [
        np.random.default_rng(0).normal(size=(6, 6)).astype(np.float32),
        1e-30 * np.random.default_rng(0).normal(size=(3, 3)).astype(np.float32),
        1e200 * np.random.default_rng(0).normal(size=(3, 3)),
        np.float32([[1, 1], [1, 1.00001]]),
        np.float32([[1, 2], [3e-12, 1e-12]]),  # a unit on another scale
        np.diag(np.float32([1, 1e-20])),
        [[1, 1], [1, 1 + 1e-13]],
        [[1, 1], [1, 1 + 2**-23]],
        [[200, 201], [201, 202]],
        np.float32([[65, 66], [66, 67]]) / 64,
        [[1, 2, 0], [2, 4, 0], [0, 0, 0]],
    ],
    ids=range(11),
)
def test_what_is_no_rounding_stays(weights):
    model = linear([weights])
    assert model.moved == {}
    assert list(map(Fraction, model.at.values())) == np.ravel(weights).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_of_layers_that_is_0_within_rounding(dtype):
    """A change of bases takes the first pair of layers to the second."""
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q.astype(dtype)
    first, second = np.diag([1, 2, 0])[:, :2], np.array([[0, 0, 1], [0, 0, 3]])
    rotated = [q @ first.astype(dtype), second.astype(dtype) @ q.T]
    model = linear(rotated)
    assert (matrix_at(model, "w2", 2, 3) * matrix_at(model, "w1", 3, 2)).rank() == 0
    assert pair(model) == pair(linear([first, second]))


def test_every_partial_product_has_its_rank():
    """In the right bases each layer keeps some coordinates, and a product those that all keep."""
    rng = np.random.default_rng(0)
    kept = np.array([[1, 1, 1, 1, 0], [0, 1, 1, 1, 1], [1, 0, 1, 1, 1], [1, 1, 0, 1, 0]])
    bases = [np.linalg.qr(rng.normal(size=(5, 5))).Q for _ in range(5)]
    layers = [(bases[k + 1] * kept[k]) @ bases[k].T for k in range(4)]
    model = linear([layer.astype(np.float32) for layer in layers])
    for start in range(4):
        product = flint.fmpq_mat(np.eye(5, dtype=int).tolist())
        for end in range(start, 4):
            product = matrix_at(model, f"w{end + 1}", 5, 5) * product
            assert product.rank() == kept[start : end + 1].all(axis=0).sum()
    assert max(abs(used - given) for given, used in model.moved.values()) < 1e-6


@pytest.mark.parametrize(
    "forward",
    [
        lambda net, x: (x @ net.first.T / 3 + 1) @ net.second.T,
        lambda net, x: x @ (net.second @ net.first).T,
        lambda net, x: (net.second @ (net.first @ x.T)).T,
    ],
    ids=range(3),
)
def test_layers_are_found_however_they_are_written(torch, forward):
    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    net.first = torch.nn.Parameter(torch.tensor([[0.1], [0.2], [0.3]]))
    net.second = torch.nn.Parameter(torch.tensor([[1.0, 1.0, -1.0]]))
    model = models.from_torch(net, [1.0, 2.0])
    assert (matrix_at(model, "second", 1, 3) * matrix_at(model, "first", 3, 1)).rank() == 0


def test_a_copy_of_a_unit_that_arithmetic_has_blurred():
    """The value is that of the doubled unit in ``test_networks.py``."""
    layers = [([[0.1 + 0.2], [-0.3]], [0.7, -7 * 0.1]), ([[2.0, 1.0]], [0.0])]
    assert pair(models.from_weights(layers, range(-6, 7))) == (Fraction(5, 2), 1)


def test_relu_units_that_are_proportional_share_their_kink():
    """Two units switch at the input 1 exactly, as they do in the network of whole numbers."""

    def network(factor, dtype):
        units = np.array([[3, 1, -4], [3 * factor, factor, -4 * factor], [1, -2, 1]], dtype)
        layers = [(units[:, :2], units[:, 2]), np.array([[1, 2, 3]], dtype)]
        inputs = [[1, 1], [2, 1], [3, 0], [2, 4], [-1, 0], [0, -2], [-1, 3]]
        return models.from_weights(layers, inputs, "relu")

    model = network(0.3, np.float32)
    assert model.moved
    assert pair(model) == pair(network(2, int))


def test_inputs_that_lie_in_a_plane():
    """A linear map with a bias has as many directions as the inputs span, and one more."""
    rng = np.random.default_rng(0)
    layer = (rng.normal(size=(1, 3)), [0.5])
    shares = rng.dirichlet([1, 1, 1], 20).astype(np.float32)
    for inputs in shares, low_rank(rng, 20, 3, 2):
        model = models.from_weights([layer], inputs)
        assert pair(model) == (Fraction(3, 2), 1)
        assert model.moved
        for name, (given, _) in model.moved.items():
            row, column = map(int, name.removeprefix("inputs[").removesuffix("]").split(","))
            assert given == inputs[row, column]


def test_a_frozen_layer_of_low_rank(torch):
    torch.manual_seed(0)
    module = linear_module(torch, [torch.outer(torch.randn(3), torch.randn(3)), torch.randn(2, 3)])
    module[0].weight.requires_grad = False
    model = models.from_torch(module, torch.eye(3))
    assert pair(model) == (1, 1)  # Each of the two outputs sees one direction.
    assert {name[:-4] for name in model.moved} == {"constant layer0_weight"}


def test_the_cosine_of_a_right_angle_is_0():
    c, s = np.cos(np.pi / 2), np.sin(np.pi / 2)
    assert linear([[[c, -s], [s, c]]]).moved == {"w1_0_0": (c, 0), "w1_1_1": (c, 0)}


def test_the_result_lists_what_a_tolerance_moves(torch):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(2, 9), torch.nn.Tanh(), torch.nn.Linear(9, 1))
    inputs = torch.randn(50, 2)
    result = rbbm.learning_coefficient(models.from_torch(module, inputs, tolerance=1e-2))
    weights = torch.cat([p.flatten() for p in module.parameters()]).tolist()
    given = dict(zip(result.variables, weights, strict=True))
    changed = {w: (x, result.point[w]) for w, x in given.items() if result.point[w] != x}
    assert result.moved == changed
    assert 0 < max(abs(move.used - move.given) for move in result.moved.values()) <= 1e-2
    assert f"moved=<{len(changed)} of the given numbers>" in repr(result)
    assert f"{len(changed)} of the given numbers" in " ".join(result.explain().split())
    assert rbbm.verify(result.certificate).point == result.point

    untouched = rbbm.learning_coefficient(models.from_torch(module, inputs))
    assert (untouched.moved, untouched.point) == ({}, given)


def test_bounds_list_what_moved_too():
    rng = np.random.default_rng(0)
    model = linear([low_rank(rng, 8, 8, 1) for _ in range(3)])
    result = rbbm.learning_coefficient(model, timeout=0.1, route="resolution")
    assert not result.exact
    assert result.moved == model.moved != {}
    assert "moved=<" in repr(result)
