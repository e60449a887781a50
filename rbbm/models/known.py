"""PyTorch modules whose pair is known, against which an estimator can be measured.

Each pair here comes from a count or a closed form. ``learning_coefficient`` proves the same one.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rbbm.singular.families import ClosedForm

_SPREAD_OF_VECTORS = 0.2  # of biases and gains. Larger biases would leave some units always off.


class KnownNetwork(NamedTuple):
    """A module whose weights are the truth, and its local pair under the squared error.

    Attributes
    ----------
    module : torch.nn.Module
        In float32 and in evaluation mode.
    inputs : torch.Tensor
        The pair holds for inputs that are drawn from these rows.
    value : Fraction
        λ.
    multiplicity : int
        m.
    """

    module: Any
    inputs: Any
    value: Fraction
    multiplicity: int


def _filled(build: Callable[[Any], Any], rng: np.random.Generator) -> Any:
    """The module that ``build(torch.nn)`` gives, with weights that are drawn by ``rng``."""
    import torch

    with torch.device("meta"):
        module = build(torch.nn)
    module.to_empty(device="cpu")
    for name, tensor in module.named_parameters():
        is_gain = tensor.ndim == 1 and name.endswith("weight")
        spread = tensor[0].numel() ** -0.5 if tensor.ndim > 1 else _SPREAD_OF_VECTORS
        tensor.data = _tensor(rng.normal(float(is_gain), spread, tuple(tensor.shape)))
    return module.eval()


def _tensor(values: Any) -> Any:
    import torch

    return torch.tensor(values, dtype=torch.float32)


def _generic(build: Callable[[Any], Any], shape: tuple[int, ...], symmetries: int) -> KnownNetwork:
    """At random weights, each direction that is no symmetry is regular."""
    rng = np.random.default_rng(0)
    module = _filled(build, rng)
    size = sum(tensor.numel() for tensor in module.parameters())
    return KnownNetwork(module, _tensor(rng.normal(size=shape)), Fraction(size - symmetries, 2), 1)


def _tanh(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 1, bias=False))


def _relu(nn: Any) -> Any:
    return nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 4))


def _convolution(nn: Any) -> Any:
    layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 10)
    return nn.Sequential(*layers)


def _transformer(nn: Any) -> Any:
    options = {"activation": "gelu", "batch_first": True, "norm_first": True}
    return nn.TransformerEncoderLayer(12, 2, 24, dropout=0, **options)


def _tanh_at_zero(n_hidden: int) -> KnownNetwork:
    def build(nn: Any) -> Any:
        return nn.Sequential(
            nn.Linear(1, n_hidden, False), nn.Tanh(), nn.Linear(n_hidden, 1, False)
        )

    module = _filled(build, np.random.default_rng(0))
    for tensor in module.parameters():
        tensor.data.zero_()
    pair = ClosedForm("tanh network", {"n_hidden": n_hidden}).pair()
    inputs = _tensor(np.arange(1, n_hidden + 1)[:, None] / 2)
    return KnownNetwork(module, inputs, pair.value, pair.multiplicity)


def _linear(widths: list[int], rank: int) -> KnownNetwork:
    """Each layer takes one orthonormal frame to the next, so its singular values are 1 or 0."""

    def build(nn: Any) -> Any:
        return nn.Sequential(*(nn.Linear(m, n, False) for m, n in pairwise(widths)))

    rng = np.random.default_rng(0)
    module = _filled(build, rng)
    frames = [np.linalg.qr(rng.normal(size=(width, rank)))[0] for width in widths]
    for layer, (before, after) in zip(module, pairwise(frames), strict=True):
        layer.weight.data = _tensor(after @ before.T)
    pair = ClosedForm("deep linear", {"widths": widths, "true_rank": rank}).pair()
    inputs = _tensor(math.sqrt(widths[0]) * np.eye(widths[0]))  # whose second moments are 1
    return KnownNetwork(module, inputs, pair.value, pair.multiplicity)


# Each of two heads of size 6 has a change of basis in QK and one in OV. The biases of the keys and
# of the values add nothing. Each of two layer norms has gains and offsets that the next layer takes
# up. Its outputs sum to 0, which frees one weight of each of the 36 + 24 units after the two.
# The second norm ignores a common shift of the attention's outputs, which the last bias takes back.
_TRANSFORMER_SYMMETRIES = 2 * 2 * 6**2 + 2 * 12 + 2 * 2 * 12 + 36 + 24 + 1

_BUILDERS: dict[str, Callable[[], KnownNetwork]] = {
    "tanh at zero": partial(_tanh_at_zero, 3),
    "tanh": partial(_generic, _tanh, (64, 3), symmetries=0),
    "linear 6-6-6, rank 1": partial(_linear, [6, 6, 6], 1),
    "relu": partial(_generic, _relu, (256, 8), symmetries=8),  # a scale for each unit
    "linear 10-8-10, rank 8": partial(_linear, [10, 8, 10], 8),
    "convolution": partial(_generic, _convolution, (64, 1, 6, 6), symmetries=4),  # for each channel
    "linear 20-20-20-20, rank 5": partial(_linear, [20] * 4, 5),
    "transformer": partial(_generic, _transformer, (40, 4, 12), _TRANSFORMER_SYMMETRIES),
    "linear 70-70-70, rank 10": partial(_linear, [70] * 3, 10),
    "linear 200-200-200-200, rank 100": partial(_linear, [200] * 4, 100),
    "linear 1000-500-1000, rank 500": partial(_linear, [1000, 500, 1000], 500),
    "linear 500-500-500-500-500, rank 20": partial(_linear, [500] * 5, 20),
}


def known_network_names() -> tuple[str, ...]:
    """The names that ``known_network`` takes, from 6 parameters to a million.

    Returns
    -------
    tuple of str

    Examples
    --------
    >>> known_network_names()[:2]
    ('tanh at zero', 'tanh')
    """
    return tuple(_BUILDERS)


def known_network(name: str) -> KnownNetwork:
    """A PyTorch module with its exact pair, as a ground truth for estimators of λ.

    Parameters
    ----------
    name : str
        One of ``known_network_names()``.

    Returns
    -------
    KnownNetwork
        A named tuple of ``module``, ``inputs``, ``value`` and ``multiplicity``. The pair is local
        at the module's weights, for the squared change of its outputs on those inputs.

    Examples
    --------
    >>> known = known_network("linear 6-6-6, rank 1")
    >>> known.value, known.multiplicity
    (Fraction(15, 1), 2)
    """
    if name not in _BUILDERS:
        raise ValueError(f"name must be one of {', '.join(map(repr, _BUILDERS))}, not {name!r}")
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise ImportError("known_network needs PyTorch: pip install torch") from error
    return _BUILDERS[name]()
