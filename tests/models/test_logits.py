"""Which outputs of a module share a softmax. PyTorch's own loss is the reference."""

from fractions import Fraction

import pytest

import rbbm
from rbbm import models


def network(torch, forward, **layers):
    torch.manual_seed(0)
    net = type("Net", (torch.nn.Module,), {"forward": forward})()
    for name, widths in layers.items():
        setattr(net, name, torch.nn.Linear(*widths, bias=False))
    return net


def value(net, inputs, **options):
    model = models.from_torch(net, inputs, "cross_entropy", **options)
    result = rbbm.learning_coefficient(model)
    assert result.multiplicity == 1
    return result.value


def half_the_rank_of_the_hessian(torch, net, inputs, axis):
    """Of ``cross_entropy`` against the network's own probabilities, which is the Fisher matrix."""
    net, inputs, parameters = net.double(), inputs.double(), list(net.parameters())

    def gradient(y):
        parts = torch.autograd.grad(y, parameters, create_graph=True)
        return torch.cat([part.flatten() for part in parts])

    logits = net(inputs).movedim(axis, 1)
    loss = torch.nn.functional.cross_entropy(logits, logits.detach().softmax(1))
    hessian = torch.stack([gradient(slope) for slope in gradient(loss)]).detach()
    return Fraction(int(torch.linalg.matrix_rank(hessian, rtol=1e-10)), 2)


@pytest.mark.parametrize(
    ("forward", "axis"),
    [
        (lambda net, x: net.head(x).reshape(-1, 3), -1),
        (lambda net, x: net.head(x), -1),
        (lambda net, x: net.head(x).transpose(1, 2), 1),
        (lambda net, x: net.head(x).transpose(1, 2).squeeze(), 1),
        (lambda net, x: net.head.weight @ x.transpose(1, 2), 1),
        (lambda net, x: (x @ net.head.weight.T / 2).log_softmax(-1), -1),
        (lambda net, x: net.head(x).unsqueeze(1), -1),
        (lambda net, x: net.head(x).unsqueeze(1).permute(0, 3, 1, 2), 1),
        (lambda net, x: net.head(x)[:, -1:], -1),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("n_tokens", [4, pytest.param(3, marks=pytest.mark.slow)])
def test_each_token_has_its_own_softmax(torch, forward, axis, n_tokens):
    """Of the 3 × 2 weights, only the 2 × 2 differences count."""
    net = network(torch, forward, head=(2, 3))
    inputs = torch.randn(8, n_tokens, 2)
    assert value(net, inputs) == 2 == half_the_rank_of_the_hessian(torch, net, inputs, axis)


def test_a_hidden_layer_before_the_tokens_logits(torch):
    net = network(torch, lambda net, x: net.head(net.inner(x).tanh()), inner=(2, 2), head=(2, 3))
    inputs = torch.randn(6, 3, 2)
    assert value(net, inputs) == 4 == half_the_rank_of_the_hessian(torch, net, inputs, -1)


def test_one_softmax_over_all_tokens_is_taken_as_it_is_written(torch):
    net = network(torch, lambda net, x: net.head(x).flatten(1), head=(2, 3))
    inputs = torch.randn(8, 4, 2)
    assert value(net, inputs) == 3 == half_the_rank_of_the_hessian(torch, net, inputs, 1)


def test_an_axis_that_the_module_does_not_show_must_be_given(torch):
    net = network(torch, lambda net, x: net.head(x).view(-1, 2, 3), head=(2, 6))
    inputs = torch.randn(8, 2)
    with pytest.raises(ValueError, match=r"shape \(8, 2, 3\).* class_axis=-1 .* class_axis=1"):
        value(net, inputs)
    for axis, expected in (-1, 4), (1, 3):
        assert value(net, inputs, class_axis=axis) == expected
        assert half_the_rank_of_the_hessian(torch, net, inputs, axis) == expected


def test_the_model_says_which_axis_it_took(torch):
    model = models.from_torch(torch.nn.Linear(2, 3), torch.randn(8, 4, 2), "cross_entropy")
    assert model.description.endswith("with the classes along axis 2")


@pytest.mark.parametrize(
    ("forward", "options", "message"),
    [
        (lambda net, x: net.head(x).flatten(), {}, r"two or more classes.*\(96,\)"),
        (lambda net, x: net.head(x)[:, :, :1], {}, "does not show which axis"),
        (lambda net, x: net.head(x)[:, :, :1], {"class_axis": 2}, "two or more classes"),
        (lambda net, x: net.head(x), {"class_axis": 0}, "an axis after the first"),
        (lambda net, x: net.head(x), {"class_axis": -3}, "an axis after the first"),
        (lambda net, x: net.head(x), {"class_axis": "last"}, "an axis after the first"),
        (lambda net, x: net.head(x), {"class_axis": 1, "loss": "mse"}, "is for the loss"),
    ],
)
def test_bad_input(torch, forward, options, message):
    net = network(torch, forward, head=(2, 3))
    with pytest.raises(ValueError, match=message):
        models.from_torch(net, torch.randn(8, 4, 2), **{"loss": "cross_entropy"} | options)
