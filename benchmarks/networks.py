"""Exact pairs of networks: ``python -m benchmarks.networks random``, ``large`` or ``sampled``.

The last needs devinterp, whose sampler it sets beside the known pairs.
"""

import copy
import math
import random
import statistics
import sys
import time
from collections import Counter
from fractions import Fraction
from itertools import pairwise

import torch
from torch import nn

import rbbm


class Residual(nn.Sequential):
    def forward(self, x):
        y = x
        for layer in self:
            y = layer(y)
        return x + y


class SelfAttention(nn.Module):
    def __init__(self, width, heads, bias):
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, bias=bias, batch_first=True)

    def forward(self, x):
        return self.attention(x, x, x)[0]


def activation(draw):
    kinds = nn.Tanh, nn.ReLU, nn.ReLU, nn.GELU, nn.Sigmoid, nn.SiLU, nn.LeakyReLU, nn.Identity
    return draw.choice(kinds)()


def dense(draw, width, depth):
    """Some layers that act on the last axis, and the width that they leave."""
    layers = []
    for _ in range(depth):
        hidden, bias = draw.randint(2, 6), draw.random() < 0.8
        if width > 1 and draw.random() < 0.2:
            inner = nn.Linear(width, hidden, bias), activation(draw), nn.Linear(hidden, width, bias)
            layers.append(Residual(*inner))
            continue
        layers.append(nn.Linear(width, hidden, bias))
        if hidden > 2 and draw.random() < 0.25:
            layers.append(nn.LayerNorm(hidden, elementwise_affine=draw.random() < 0.7))
        layers.append(activation(draw))
        width = hidden
    return layers, width


def perceptron(draw):
    width = draw.randint(1, 4)
    layers, last = dense(draw, width, draw.randint(1, 3))
    return layers, last, lambda n: torch.randn(n, width)


def convolutional(draw):
    n, channels, width = draw.choice((1, 1, 2)), draw.randint(1, 2), draw.randint(2, 3)
    shape = channels, *[draw.randint(5, 7) if n == 1 else 4] * n
    layers = [getattr(nn, f"Conv{n}d")(channels, width, 2, padding=draw.randint(0, 1))]
    if draw.random() < 0.3:
        layers.append(getattr(nn, f"BatchNorm{n}d")(width))
    layers.append(activation(draw))
    if draw.random() < 0.6:
        layers.append(getattr(nn, f"{draw.choice(('Max', 'Avg'))}Pool{n}d")(2))
    layers.append(nn.Flatten())
    flat = nn.Sequential(*layers).eval()(torch.zeros(1, *shape)).shape[1]
    more, last = dense(draw, flat, draw.randint(0, 1))
    return layers + more, last, lambda n: torch.randn(n, *shape)


def attentive(draw):
    heads, tokens = draw.randint(1, 2), draw.randint(2, 4)
    width = 4 if heads == 2 else draw.randint(3, 4)
    if draw.random() < 0.5:
        options = {"activation": draw.choice(("relu", "gelu")), "norm_first": draw.random() < 0.5}
        size = width, heads, draw.randint(2, 6)
        layer = nn.TransformerEncoderLayer(*size, dropout=0, batch_first=True, **options)
    else:
        layer = SelfAttention(width, heads, draw.random() < 0.7)
        layer = Residual(layer) if draw.random() < 0.5 else layer
    if draw.random() < 0.4:
        words = draw.randint(6, 9)
        return (
            [nn.Embedding(words, width), layer],
            width,
            lambda n: torch.randint(words, (n, tokens)),
        )
    return [layer], width, lambda n: torch.randn(n, tokens, width)


def architecture(seed):
    """A module, its inputs and its loss. The weights are PyTorch's, with noise added to each."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    layers, width, inputs = draw.choice((perceptron, perceptron, convolutional, attentive))(draw)
    n_outputs = draw.randint(1, 4)
    module = nn.Sequential(*layers, nn.Linear(width, n_outputs, draw.random() < 0.8)).eval()
    with torch.no_grad():
        for tensor in module.parameters():
            tensor += 0.3 * torch.randn_like(tensor)
        for tensor in (x for x in module.buffers() if x.is_floating_point()):
            tensor += torch.rand_like(tensor)
    size = sum(tensor.numel() for tensor in module.parameters())
    loss = "cross_entropy" if n_outputs > 1 and draw.random() < 0.3 else "mse"
    return module, inputs(math.ceil(size * draw.choice((0.2, 1, 2, 2)))), loss


def singular_values(module, inputs, loss):
    """Of autograd's Jacobian in float64, as shares of the largest."""
    weights = {name: x.detach().double() for name, x in module.named_parameters()}
    buffers = {name: x.double() for name, x in module.named_buffers()}
    inputs = inputs.double() if inputs.is_floating_point() else inputs

    def outputs(*values):
        tensors = dict(zip(weights, values, strict=True)) | buffers
        y = torch.func.functional_call(module, tensors, inputs)
        return (y[..., :-1] - y[..., -1:] if loss == "cross_entropy" else y).flatten()

    parts = torch.autograd.functional.jacobian(outputs, tuple(weights.values()))
    sizes = torch.linalg.svdvals(torch.cat([part.flatten(1) for part in parts], 1))
    return sizes / sizes[0]


def verdict(result, sizes):
    """Floats show a rank only where a gap parts the singular values from their rounding error."""
    if not result.exact:
        return "bounds"
    rank = int((sizes > 1e-14).sum())
    if result.value == Fraction(rank, 2):
        return "equal"
    return (
        "past floats"
        if result.value > Fraction(rank, 2) and sizes[rank - 1] < 1e-10
        else "different"
    )


def random_architectures(first=1_000, count=300, seconds=20):
    verdicts, start = Counter(), time.perf_counter()
    for seed in range(int(first), int(first) + int(count)):
        module, inputs, loss = architecture(seed)
        model = rbbm.models.from_torch(module, inputs, loss)
        result = rbbm.learning_coefficient(model, timeout=float(seconds))
        verdicts[found := verdict(result, singular_values(module, inputs, loss))] += 1
        if found != "equal":
            print(seed, found, result, flush=True)
    print(dict(verdicts), f"in {time.perf_counter() - start:.0f} s")
    return verdicts


def encoder_layer():
    return nn.TransformerEncoderLayer(12, 2, 24, 0, batch_first=True), torch.randn(40, 4, 12), "mse"


def language_model():
    layer = nn.TransformerEncoderLayer(8, 2, 32, 0, "gelu", batch_first=True)
    module = nn.Sequential(nn.Embedding(20, 8), layer, nn.Linear(8, 20))
    return module, torch.randint(20, (60, 5)), "cross_entropy"


def linear(rank=None):
    module = nn.Sequential(*(nn.Linear(m, n, bias=False) for m, n in pairwise([500] * 5)))
    for layer in module if rank else ():
        layer.weight.data = torch.randn(500, rank) @ torch.randn(rank, 500) / 100
    return module, torch.randn(1_000, 500), "mse"


# Each is at the weights that PyTorch starts from, unless a rank is given.
LARGE = {
    "encoder layer": encoder_layer,
    "language model": language_model,
    "linear": linear,
    "linear, rank 20": lambda: linear(20),
}


def timed(name):
    """The result, and the seconds of the trace and the proof together."""
    torch.manual_seed(0)
    module, inputs, loss = LARGE[name]()
    start = time.perf_counter()
    result = rbbm.learning_coefficient(rbbm.models.from_torch(module, inputs, loss), timeout=300)
    assert result.exact, result
    return result, time.perf_counter() - start


def large():
    for name in LARGE:
        result, seconds = timed(name)
        print(
            f"{name}: {len(result.variables):,} parameters, {result}, {seconds:.0f} s", flush=True
        )


def estimate(known, nbeta, steps, seed, step_size=0.1):
    """nβ times the mean loss along one chain of SGLD, after its first third.

    The loss is half the mean squared change of the outputs, on all the inputs. So it is 0 at the
    start, and has none of the noise of targets or of batches. A chain that diverges is run again
    with shorter steps.
    """
    from devinterp.optim import SGLD

    torch.manual_seed(seed)
    module, losses = copy.deepcopy(known.module), []
    truth = module(known.inputs).detach()
    sampler = SGLD(module.parameters(), lr=step_size / nbeta, nbeta=nbeta, localization=1.0)
    for _ in range(steps):
        sampler.zero_grad()
        loss = (module(known.inputs) - truth).square().sum() / (2 * len(truth))
        loss.backward()
        sampler.step()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            return estimate(known, nbeta, steps, seed, step_size / 10)
    return nbeta * statistics.fmean(losses[steps // 3 :])


def sampled(steps=3_000, chains=3, most=20_000):
    """Networks of more than ``most`` parameters are not sampled."""
    for name in rbbm.models.known_network_names():
        known = rbbm.models.known_network(name)
        size = sum(tensor.numel() for tensor in known.module.parameters())
        cells = [name, f"{size:,}", f"{float(known.value):g}", str(known.multiplicity)]
        for nbeta in (1e2, 1e4) if size <= int(most) else ():
            found = [estimate(known, nbeta, int(steps), seed) for seed in range(int(chains))]
            error = statistics.stdev(found) / math.sqrt(len(found))
            cells.append(f"{statistics.fmean(found):.2f} ± {error:.2f}")
        print("|", " | ".join(cells), "|", flush=True)


class Large:
    params, param_names, timeout = list(LARGE), ("network",), 400

    def track_seconds(self, network):
        return timed(network)[1]

    track_seconds.unit = "seconds"


class RandomArchitectures:
    timeout = 900

    def track_exact_of_30(self):
        verdicts = random_architectures(count=30)
        assert not verdicts["different"]
        return 30 - verdicts["bounds"]

    track_exact_of_30.unit = "networks"


if __name__ == "__main__":
    {"random": random_architectures, "large": large, "sampled": sampled}[sys.argv[1]](*sys.argv[2:])
