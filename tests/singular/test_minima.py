"""Local minima of real losses, against counts, Eckart and Young's theorem, and autograd."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import rbbm
from rbbm import models


def proven(f, **options):
    result = rbbm.learning_coefficient(f, **options)
    assert result.exact, result
    assert rbbm.verify(result.certificate) == result
    return result


@pytest.mark.parametrize(
    ("f", "near", "value", "point"),
    [
        ("x^4 - 4*x^2", {"x": 1.3}, "1/2", [2**0.5]),
        ("x^4 - 4*x^2", {"x": -5}, "1/2", [-(2**0.5)]),
        ("exp(x) - 2*x + cosh(y - 1)", {"x": 0.5, "y": 0.8}, "1", [np.log(2), 1]),
        ("erf(x) + x^2", {"x": -0.4}, "1/2", [-0.457502]),
        (["x - 1", "x - 2"], {"x": 1}, "1/2", [1.5]),
        ("(x - 1)^4 + y^2 + 3", {"x": 1.001, "y": 0.01}, "3/4", [1, 0]),
        ("x^4", {"x": 0}, "1/4", [0]),
        ("x^2 + y^2", {"x": 1e4}, "1", [0, 0]),
        ("(x - 1)^4 * (x - 1.001)^6", {"x": 1.001}, "1/6", [1.001]),
        ("(x - 1/256)^6 * x^4", {"x": 1 / 256}, "1/6", [1 / 256]),
    ],
)
def test_the_minimum_is_found(f, near, value, point):
    result = proven(f, near=near)
    assert (str(result.value), result.multiplicity) == (value, 1)
    assert list(map(float, result.point.values())) == pytest.approx(point, abs=1e-3)


@pytest.mark.parametrize("f", ["x^2 - y^2", "-x^2 - y^2", "x^2 + y^3", "x^2 - y^4"])
def test_a_saddle_is_refused(f):
    with pytest.raises(ValueError, match="saddle"):
        rbbm.learning_coefficient(f, near={"x": 0.001, "y": 0})


@pytest.mark.parametrize(
    ("f", "near"),
    [
        ("x^2 * (1/256 - x)^3", {"x": 1 / 256}),
        ("-x^2 * (x - 0.1)^3", {"x": 0.1}),
        ("(x*y*z - 1)^2 + (b - 1)^2", {"x": 0, "y": 0, "z": 0, "b": 0}),
    ],
)
def test_a_flat_saddle_does_not_get_the_pair_of_a_minimum_beside_it(f, near):
    with pytest.raises(ValueError, match="saddle"):
        rbbm.learning_coefficient(f, near=near)


def test_an_irrational_minimum_is_not_taken_for_a_rational_one_beside_it():
    result = rbbm.learning_coefficient("x^4 * (x^2 - 2/10^6)^6", near={"x": 2**0.5 / 1000})
    assert result.value in (None, Fraction(1, 6))


def test_a_loss_with_no_minimum_gets_no_value():
    result = rbbm.learning_coefficient("exp(x) + y^2", near=[0, 0])
    assert (result.exact, result.lower) == (False, 0)


@pytest.mark.parametrize("options", [{"at": [1]}, {"bounds": {"x": (0, 2)}}, {"prior": "x"}])
def test_near_stands_alone(options):
    with pytest.raises(ValueError, match=r"near takes|a minimum is found only"):
        rbbm.learning_coefficient("(x - 1)^2", near=[1], **options)


def test_the_pentagon_of_the_toy_model_of_superposition():
    """Chen et al. (2023) give λ = 7: of 15 directions, one is a rotation."""
    x, y, b = (sympy.symbols(f"{name}0:5") for name in "xyb")
    loss, near = 0, {}
    for i in range(5):
        norm = x[i] ** 2 + y[i] ** 2
        for j in (i + 1) % 5, (i - 1) % 5:
            dot = x[i] * x[j] + y[i] * y[j]
            loss += (dot + b[i]) ** 3 / dot
        loss += b[i] ** 3 / norm**2 + b[i] ** 3 / norm + (1 - norm) ** 2
        loss += 3 * b[i] ** 2 - 3 * (1 - norm) * b[i]
        angle = 2 * np.pi * i / 5
        near |= {x[i]: 1.17 * np.cos(angle), y[i]: 1.17 * np.sin(angle), b[i]: -0.28}
    assert proven(loss, near=near).value == 7


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(("m", "rank", "n"), [(3, 1, 2), (3, 2, 4)])
def test_only_the_leading_singular_values_are_a_minimum(torch, m, rank, n):
    targets = np.random.default_rng(0).normal(size=(m, n))
    u, sizes, v = np.linalg.svd(targets.T, full_matrices=False)

    def model(kept):
        module = torch.nn.Sequential(
            torch.nn.Linear(m, rank, False), torch.nn.Linear(rank, n, False)
        )
        module[0].weight.data = torch.tensor(v[kept]).float()
        module[1].weight.data = torch.tensor(u[:, kept] * sizes[kept]).float()
        return models.from_torch(module, np.eye(m), targets=targets)

    assert proven(model(slice(rank))).value == Fraction(rank * (m + n - rank), 2)
    with pytest.raises(ValueError, match="saddle"):
        rbbm.learning_coefficient(model(slice(1, rank + 1)))


@pytest.mark.parametrize("loss", ["mse", "cross_entropy", "binary_cross_entropy"])
def test_autograd_confirms_the_minimum_and_the_rank_of_its_hessian(torch, loss):
    torch.manual_seed(0)
    nn, n_outputs = torch.nn, 3 if loss == "cross_entropy" else 1
    module = nn.Sequential(nn.Linear(2, 1), nn.Tanh(), nn.Linear(1, n_outputs)).double()
    module[0].weight.data[:] = 1
    module[2].weight.data[:] = torch.tensor([[2.0], [0], [-2]])[:n_outputs]
    inputs = torch.randn(100, 2).double().repeat(2, 1)
    truth, functional = module(inputs).detach(), nn.functional
    targets, function = truth + 0.1 * torch.randn_like(truth), functional.mse_loss
    if loss == "cross_entropy":
        targets, function = truth.softmax(1).multinomial(1)[:, 0], functional.cross_entropy
    if loss == "binary_cross_entropy":
        targets, function = truth.sigmoid().bernoulli(), functional.binary_cross_entropy_with_logits
    result = proven(models.from_torch(module, inputs, loss, targets=targets))

    def at(vector):
        named = dict(module.named_parameters())
        parts = vector.split([tensor.numel() for tensor in named.values()])
        weights = {name: x.view_as(named[name]) for name, x in zip(named, parts, strict=True)}
        return function(torch.func.functional_call(module, weights, inputs), targets)

    point = torch.tensor(list(result.point.values()), dtype=torch.float64)
    eigenvalues = torch.linalg.eigvalsh(torch.autograd.functional.hessian(at, point))
    assert torch.autograd.functional.jacobian(at, point).abs().max() < 1e-12
    assert eigenvalues.min() > -1e-12
    assert result.value == Fraction(int((eigenvalues > 1e-9).sum()), 2)
    assert result.shows_from > 0
    assert result.limited_by_inputs is False


def test_targets_of_the_wrong_kind(torch):
    module, inputs = torch.nn.Linear(2, 3), torch.randn(4, 2)
    for loss, targets, message in [
        ("mse", np.zeros((4, 2)), r"shape \(4, 3\)"),
        ("cross_entropy", [0, 1, 2, 3], "classes from 0 to 2"),
        ("binary_cross_entropy", np.full((4, 3), 2), "probabilities"),
        ("mse", np.full((4, 3), np.nan), "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            models.from_torch(module, inputs, loss, targets=targets)
