"""Networks that are decided by a minor and their symmetries, against counts and autograd."""

from copy import deepcopy
from fractions import Fraction

import numpy as np
import pytest

import rbbm
from rbbm import models


def proven(model):
    result = rbbm.learning_coefficient(model)
    assert result.exact, result
    assert rbbm.verify(result.certificate) == result
    return result


def jacobian(torch, module, inputs):
    weights = dict(module.named_parameters())

    def outputs(*values):
        tensors = dict(zip(weights, values, strict=True))
        return torch.func.functional_call(module, tensors, inputs).flatten()

    parts = torch.autograd.functional.jacobian(outputs, tuple(weights.values()))
    return torch.cat([part.flatten(1) for part in parts], 1).numpy()


def half_the_rank(torch, module, inputs):
    sizes = np.linalg.svd(jacobian(torch, module, inputs), compute_uv=False)
    shares = sizes / sizes[0]
    assert not ((shares > 1e-14) & (shares < 1e-11)).any(), "floats show no gap"
    return Fraction(int((shares > 1e-12).sum()), 2)


def layered(torch, function, **parts):
    """A module with these layers, whose ``forward`` is ``function(module, x)``."""
    module = type("Layered", (torch.nn.Module,), {"forward": function})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def architectures(torch):
    """For each name, a module and its inputs."""
    nn, functional = torch.nn, torch.nn.functional

    def chain(shape, *layers):
        return nn.Sequential(*layers), torch.randn(*shape)

    def encoder(**options):
        return nn.TransformerEncoderLayer(
            4, 2, 3, 0, batch_first=True, layer_norm_eps=0.1, **options
        )

    def attending(mask):
        attention = nn.MultiheadAttention(4, 2, batch_first=True)
        module = layered(
            torch, lambda m, x: m.a(x, x, x, attn_mask=m.mask)[0], a=attention, mask=mask
        )
        return module, torch.randn(12, 3, 4)

    def by_function(m, x):
        return functional.scaled_dot_product_attention(m.q(x), m.k(x), x, is_causal=True)

    later = torch.ones(3, 3, dtype=torch.bool).triu(1)
    return {
        "relu": chain((60, 3), nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)),
        "few rows": chain((3, 3), nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)),
        "two linear layers": chain((30, 3), nn.Linear(3, 2), nn.Linear(2, 3), nn.GELU()),
        "gelu by tanh": chain((20, 2), nn.Linear(2, 2), nn.GELU("tanh"), nn.Linear(2, 2)),
        "elu": chain((30, 3), nn.Linear(3, 2, bias=False), nn.ELU(), nn.Linear(2, 2)),
        "convolution in 1d": chain(
            (9, 2, 7), nn.Conv1d(2, 4, 2, stride=2, padding=1, dilation=2, groups=2), nn.Tanh()
        ),
        "convolution in 2d": chain(
            (20, 1, 4, 4),
            nn.Conv2d(1, 2, 3, padding="same", padding_mode="reflect"),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(8, 2),
        ),
        "pooling": chain(
            (12, 1, 8),
            nn.Conv1d(1, 2, 2),
            nn.Tanh(),
            nn.AvgPool1d(3, 2, 1),
            nn.AdaptiveMaxPool1d(2),
        ),
        "batch norm": chain((20, 2), nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Tanh()),
        "layer norm": chain((30, 3), nn.Linear(3, 4), nn.LayerNorm(4, 0.1), nn.Linear(4, 2)),
        "rms norm": chain((30, 2), nn.Linear(2, 3), nn.RMSNorm(3, 0.1), nn.Tanh()),
        "group norm": chain((12, 1, 4), nn.Conv1d(1, 4, 2), nn.GroupNorm(2, 4, 0.1)),
        "embedding": (
            nn.Sequential(
                nn.Embedding(5, 2, padding_idx=0), nn.Flatten(), nn.Linear(4, 3), nn.Tanh()
            ),
            torch.randint(5, (30, 2)),
        ),
        "attention": attending(None),
        "attention under a mask": attending(later),
        "attention under low scores": attending(later * -1e9),
        "attention by function": (
            layered(torch, by_function, q=nn.Linear(3, 2), k=nn.Linear(3, 2)),
            torch.randn(8, 3, 3),
        ),
        "encoder": chain((20, 3, 4), encoder()),
        "encoder with the norm first": chain(
            (20, 3, 4), encoder(norm_first=True, activation="gelu")
        ),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("relu", "few rows", "two linear layers", "gelu by tanh", "elu", "convolution in 1d"),
        *("convolution in 2d", "pooling", "batch norm", "layer norm", "rms norm", "group norm"),
        *("embedding", "attention", "attention under a mask", "attention under low scores"),
        *("attention by function", "encoder", "encoder with the norm first"),
    ],
)
def test_a_generic_network_has_half_the_rank_of_autograd(torch, name):
    torch.manual_seed(0)
    module, inputs = architectures(torch)[name]
    module, inputs = module.double().eval(), inputs.double() if name != "embedding" else inputs
    with torch.no_grad():
        for tensor in module.parameters():
            tensor += 0.3 * torch.randn_like(tensor)
    if name == "attention under low scores":
        module.mask = module.mask.double()
    result = proven(models.from_torch(module, inputs))
    assert (result.route, result.multiplicity) == ("symmetry", 1)
    assert result.value == half_the_rank(torch, module, inputs)


@pytest.mark.slow
def test_a_language_model_as_it_is_initialised(torch):
    """Its gains are all 1, which gives it three rotations that no network nearby has."""
    torch.manual_seed(0)
    nn = torch.nn
    layer = nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu", layer_norm_eps=0.1, batch_first=True)
    module = nn.Sequential(nn.Embedding(12, 4), layer, nn.Linear(4, 6)).double().eval()
    tokens = torch.randint(12, (40, 4))
    result = proven(models.from_torch(module, tokens))
    assert result.certificate["fixed"]
    assert result.value == half_the_rank(torch, module, tokens)


def test_a_symmetry_of_tied_weights_agrees_with_the_resolution(torch):
    def forward(m, x):
        forms = [(m.gain**k * m.layer(x) ** 2).sum(1, keepdim=True) for k in (1, 2)]
        return torch.cat([*forms, m.gain * x], 1)

    torch.manual_seed(0)
    layer, gain = torch.nn.Linear(2, 2, bias=False), torch.nn.Parameter(torch.ones(2))
    layer.weight.data = torch.tensor([[2.0, 3], [5, 7]])
    inputs = torch.tensor([[1.0, 0], [0, 1], [1, 1], [1, 2]])
    model = models.from_torch(layered(torch, forward, layer=layer, gain=gain), inputs)
    assert (result := proven(model)).certificate["fixed"]
    assert result.value == rbbm.learning_coefficient(model, route="resolution").value == 2.5


def test_more_parameters_than_a_resolution_takes():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(20, 18)), rng.normal(size=(8, 20))]
    result = proven(models.from_weights(layers, rng.normal(size=(90, 18)), "relu"))
    assert result.value == Fraction(20 * 18 + 8 * 20 - 20, 2)


@pytest.mark.parametrize("seed", range(8))
def test_outputs_on_their_kinks_count_if_one_rises_in_every_direction(torch, seed):
    """relu(w·x) at w = 0 is regular if the inputs surround 0, and else vanishes on a whole cone."""
    angles = np.sort(np.random.default_rng(seed).uniform(0, 2 * np.pi, 4))
    surround = np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi
    inputs = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(4)])

    def forward(m, x):
        return torch.cat([torch.relu(m.layer(x[:, :2])), m.offset * (1 + x[:, 2:])], 1)

    layer, offset = torch.nn.Linear(2, 1, bias=False), torch.nn.Parameter(torch.ones(1))
    layer.weight.data.zero_()
    result = proven(models.from_torch(layered(torch, forward, layer=layer, offset=offset), inputs))
    assert result.value == (1.5 if surround else 0.5)
    assert (result.route == "symmetry") == surround
    if surround:
        forged = deepcopy(result.certificate)
        forged["minor"]["hinges"] = [hinge for hinge in forged["minor"]["hinges"] if not hinge[3]]
        with pytest.raises(ValueError, match="rejected"):
            rbbm.verify(forged)


def test_attention_at_zero_is_a_reduced_rank_regression(torch):
    attention = torch.nn.MultiheadAttention(2, 1, bias=False, batch_first=True)
    for tensor in attention.parameters():
        tensor.data.zero_()
    torch.manual_seed(0)
    module = layered(torch, lambda m, x: m.a(x, x, x)[0], a=attention)
    result = proven(models.from_torch(module, torch.randn(12, 3, 2)))
    known = rbbm.learning_coefficient(models.reduced_rank(2, 2, 2), route="closed form")
    assert (result.value, result.multiplicity) == (known.value, known.multiplicity)


def test_a_time_limit_leaves_proven_bounds():
    """Three copies of a unit are singular, and too large to be resolved."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(8, 4)), rng.normal(size=(2, 8))
    first[1] = first[2] = first[0]
    model = models.from_weights([first, second], rng.normal(size=(40, 4)))
    result = rbbm.learning_coefficient(model, timeout=2.5)
    assert not result.exact
    assert rbbm.verify(result.lower_certificate).lower == result.lower >= 20
    assert result.upper <= 24


@pytest.mark.parametrize(("n_rows", "value", "is_limited"), [(4, 2, True), (40, 6, False)])
def test_the_result_says_whether_the_inputs_limit_it(n_rows, value, is_limited):
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(3, 3)), rng.normal(size=(1, 3))]
    result = proven(models.from_weights(layers, rng.normal(size=(n_rows, 3))))
    assert (result.value, result.limited_by_inputs) == (value, is_limited)
    assert ("limit the value" in result.explain()) == is_limited


@pytest.mark.parametrize("widths", [(3, 2, 3), (2, 4, 3), (3, 3, 2)])
@pytest.mark.parametrize("activation", ["Tanh", "Identity"])
def test_the_value_shows_from_the_least_eigenvalue_of_the_information(torch, widths, activation):
    torch.manual_seed(0)
    nn, (m, h, n) = torch.nn, widths
    module = nn.Sequential(
        nn.Linear(m, h, False), getattr(nn, activation)(), nn.Linear(h, n, False)
    )
    module, inputs = module.double(), torch.randn(30, m).double()
    result = rbbm.learning_coefficient(models.from_torch(module, inputs))
    sizes = np.linalg.svd(jacobian(torch, module, inputs), compute_uv=False)
    assert result.shows_from == pytest.approx(30 / sizes[int(2 * result.value) - 1] ** 2, rel=1e-6)


def test_layers_that_mix_rows_or_draw_at_random_are_refused(torch):
    nn = torch.nn
    for layer, shape, message in [
        (nn.BatchNorm1d(2), (4, 2), "call eval"),
        (nn.TransformerEncoderLayer(2, 1, 2, batch_first=True), (4, 3, 2), "call eval"),
        (nn.TransformerEncoderLayer(2, 1, 2).eval(), (4, 3, 2), "each row by itself"),
        (nn.MaxPool1d(2, ceil_mode=True), (4, 3, 2), "MaxPool1d with these arguments"),
    ]:
        with pytest.raises(ValueError, match=message):
            models.from_torch(nn.Sequential(nn.Linear(2, 2), layer), torch.randn(*shape))
    with pytest.raises(ValueError, match="whole numbers from 0 to 2"):
        models.from_torch(nn.Embedding(3, 2), torch.tensor([[0], [3]]))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "transformer" or "500" in name))
        for name in models.known_network_names()
    ],
)
def test_each_known_network_has_its_pair(torch, name):
    state = torch.get_rng_state()
    known = models.known_network(name)
    assert torch.equal(state, torch.get_rng_state())
    result = rbbm.learning_coefficient(models.from_torch(known.module, known.inputs), timeout=300)
    assert (result.value, result.multiplicity) == (known.value, known.multiplicity)
