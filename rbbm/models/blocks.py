"""The larger layers of PyTorch on arrays of formulas: windows, normalisations and attention.

Each method has the name and the arguments of the function in ``torch.nn.functional``. Arguments
that are not supported raise ``TypeError``, as unknown ones do, and the caller then names the layer.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from rbbm.models.formulas import ADD, DIVIDE, MASKED, MULTIPLY, SUBTRACT, Formulas, number
from rbbm.models.program import Program

Sizes = int | Sequence[int]  # one for every axis of space, or one for each

_PADDING = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_ZERO = "(0)"


def _for_each_axis(sizes: Sizes, n_axes: int) -> list[int]:
    return [int(size) for size in np.broadcast_to(sizes, n_axes)]


class Blocks:
    def __init__(self, program: Program) -> None:
        self._program, self._apply = program, program.apply

    def linear(self, x: Formulas, weight: Formulas, bias: Formulas | None = None) -> Formulas:
        return self._program.product(x, weight.T, bias)

    def softmax(self, x: Formulas, dim: int, *, log: bool = False) -> Formulas:
        """Measured from the last logit, so that a common shift cancels in the formula itself."""
        x = np.moveaxis(x, dim, -1)
        kept = x != MASKED
        if not kept.any(axis=-1).all() or (log and not kept.all()):
            raise ValueError("a mask leaves a softmax with no entry, or a logarithm with 0")
        last = x.shape[-1] - 1 - kept[..., ::-1].argmax(axis=-1, keepdims=True)
        reference = np.take_along_axis(x, last, -1)
        gaps = self._apply(SUBTRACT, np.where(kept, x, reference), reference)
        powers = np.where(kept, self._apply("exp({})", gaps), _ZERO)
        total = self._program.total(powers, -1, keepdims=True)
        if log:
            return np.moveaxis(self._apply("{} - log({})", gaps, total), -1, dim)
        return np.moveaxis(self._apply(DIVIDE, powers, total), -1, dim)

    def gelu(self, x: Formulas, approximate: str = "none") -> Formulas:
        # The constant √(2/π) is 1/√(2 atan(1)).
        cubic = "{0}*(1 + tanh(({0} + 0.044715*{0}^3)/sqrt(2*atan(1))))/2"
        return self._apply(cubic if approximate == "tanh" else "{0}*(1 + erf({0}/sqrt(2)))/2", x)

    def _windows(
        self, x: Formulas, sizes: Sequence[int], stride: Sizes, dilation: Sizes = 1
    ) -> Formulas:
        """The axes are those of x, with one for each window, and then one within a window."""
        n = len(sizes)
        strides, gaps = _for_each_axis(stride, n), _for_each_axis(dilation, n)
        spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps, strict=True)]
        view: Any = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(-n, 0)))
        view = view[(..., *(slice(None, None, step) for step in (*strides, *gaps)))]
        self._program.require_room(view.size)
        return np.asarray(view.reshape(*view.shape[:-n], -1))

    def _padded(
        self, x: Formulas, ends: Sequence[tuple[int, int]], mode: str, fill: str
    ) -> Formulas:
        widths = [(0, 0)] * (x.ndim - len(ends)) + list(ends)
        self._program.require_room(
            math.prod(n + sum(w) for n, w in zip(x.shape, widths, strict=True))
        )
        positions = np.pad(np.arange(1, x.size + 1).reshape(x.shape), widths, _PADDING[mode])  # type: ignore[call-overload]
        return np.asarray(np.array([fill, *x.flat], dtype=object)[positions])

    def convolution(
        self,
        x: Formulas,
        weight: Formulas,
        bias: Formulas | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
    ) -> Formulas:
        sizes = weight.shape[2:]
        if x.ndim != weight.ndim:
            raise ValueError("a convolution needs inputs with an axis of rows and one of channels")
        if isinstance(padding, str):
            spans = ((np.array(sizes) - 1) * dilation).tolist()
            totals = spans if padding == "same" else [0] * len(sizes)
            ends = [(total // 2, total - total // 2) for total in totals]
        else:
            ends = [(width, width) for width in _for_each_axis(padding, len(sizes))]
        windows = self._windows(self._padded(x, ends, padding_mode, _ZERO), sizes, stride, dilation)
        patches = np.moveaxis(windows, 1, -2).reshape(len(x), *windows.shape[2:-1], groups, -1)
        kernels = weight.reshape(groups, len(weight) // groups, -1)
        biases = [None] * groups if bias is None else bias.reshape(groups, -1)
        parts = [self.linear(patches[..., g, :], kernels[g], biases[g]) for g in range(groups)]
        return np.moveaxis(np.concatenate(parts, axis=-1), -1, 1)

    def _pooled(
        self,
        n: int,
        x: Formulas,
        size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        dilation: Sizes = 1,
    ) -> Formulas:
        ends = [(width, width) for width in _for_each_axis(padding, n)]
        padded = self._padded(x, ends, "zeros", MASKED)
        return self._windows(padded, _for_each_axis(size, n), stride or size, dilation)

    def avg_pool(
        self,
        n: int,
        x: Formulas,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Formulas:
        if ceil_mode:
            raise TypeError("ceil_mode is not supported")
        windows = self._pooled(n, x, kernel_size, stride, padding)
        inside = windows != MASKED
        counts = np.char.mod("(%d)", (inside | count_include_pad).sum(axis=-1)).astype(object)
        return self._apply(
            DIVIDE, self._program.total(np.where(inside, windows, _ZERO), -1), counts
        )

    def max_pool(
        self,
        n: int,
        x: Formulas,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Formulas:
        if ceil_mode or return_indices:
            raise TypeError("ceil_mode and return_indices are not supported")
        return self.largest(self._pooled(n, x, kernel_size, stride, padding, dilation), -1)

    def largest(self, x: Formulas, dim: int) -> Formulas:
        x = np.moveaxis(x, dim, -1)
        # A masked entry gives way to a copy of another, which does not change the maximum.
        first = np.take_along_axis(x, (x != MASKED).argmax(axis=-1, keepdims=True), -1)
        entries = np.moveaxis(np.where(x == MASKED, first, x), -1, 0)
        return np.asarray(reduce(partial(self._apply, "max({}, {})"), entries))

    def mean(self, x: Formulas, dim: int) -> Formulas:
        total = self._program.total(x, dim, keepdims=True)
        return self._apply(DIVIDE, total, number(x.shape[dim]))

    def adaptive_pool(self, n: int, is_max: bool, x: Formulas, output_size: Any) -> Formulas:
        for axis, count in enumerate(np.broadcast_to(output_size, n).tolist(), -n):
            length, count = x.shape[axis], count or x.shape[axis]
            spans = (
                range(k * length // count, -(-(k + 1) * length // count)) for k in range(count)
            )
            parts = [x.take(span, axis) for span in spans]
            if is_max:
                x = np.stack([self.largest(part, axis) for part in parts], axis)
            else:
                x = np.concatenate([self.mean(part, axis) for part in parts], axis)
        return x

    def _centred(self, x: Formulas) -> Formulas:
        return self._apply(SUBTRACT, x, self.mean(x, -1))

    def _scaled_down(self, x: Formulas, eps: float) -> Formulas:
        """x / √(mean(x²) + eps), along the last axis."""
        squares = self.mean(self._apply("{}^2", x), -1)
        return self._apply(MULTIPLY, x, self._apply("({} + {})^(-1/2)", squares, number(eps)))

    def _affine(self, x: Formulas, weight: Formulas | None, bias: Formulas | None) -> Formulas:
        x = x if weight is None else self._apply(MULTIPLY, x, weight)
        return x if bias is None else self._apply(ADD, x, bias)

    def _by_channel(self, x: Formulas, *vectors: Formulas | None) -> list[Any]:
        return [None if v is None else v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors]

    def layer_norm(
        self,
        x: Formulas,
        normalized_shape: Sizes,
        weight: Formulas | None = None,
        bias: Formulas | None = None,
        eps: float = 1e-5,
    ) -> Formulas:
        flat = x.reshape(-1, int(np.prod(normalized_shape)))
        return self._affine(
            self._scaled_down(self._centred(flat), eps).reshape(x.shape), weight, bias
        )

    def rms_norm(
        self, x: Formulas, normalized_shape: Sizes, weight: Formulas | None, eps: float
    ) -> Formulas:
        flat = x.reshape(-1, int(np.prod(normalized_shape)))
        return self._affine(self._scaled_down(flat, eps).reshape(x.shape), weight, None)

    def group_norm(
        self,
        x: Formulas,
        num_groups: int,
        weight: Formulas | None = None,
        bias: Formulas | None = None,
        eps: float = 1e-5,
    ) -> Formulas:
        normal = self.layer_norm(x, x[0].size // num_groups, eps=eps)
        return self._affine(normal, *self._by_channel(x, weight, bias))

    def batch_norm(
        self,
        x: Formulas,
        running_mean: Formulas | None,
        running_var: Formulas | None,
        weight: Formulas | None = None,
        bias: Formulas | None = None,
        training: bool = False,
        momentum: float | None = None,
        eps: float = 1e-5,
    ) -> Formulas:
        if training or running_mean is None:
            raise ValueError("batch norm mixes rows unless it uses running statistics: call eval()")
        mean, variance, weight, bias = self._by_channel(x, running_mean, running_var, weight, bias)
        scale = self._apply("({} + {})^(-1/2)", variance, number(eps))
        return self._affine(self._apply("({} - {})*{}", x, mean, scale), weight, bias)

    def attention_weights(
        self,
        query: Formulas,
        key: Formulas,
        mask: Formulas | None,
        is_causal: bool,
        scale: float | None,
    ) -> Formulas:
        """``mask`` is added to the scores."""
        factor = number(query.shape[-1] ** -0.5 if scale is None else scale)
        scores = self._apply(MULTIPLY, self._program.product(query, key.swapaxes(-1, -2)), factor)
        scores = scores if mask is None else self._apply(ADD, scores, mask)
        if is_causal:
            scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, MASKED)
        return self.softmax(scores, -1)

    def einsum(self, equation: str, *operands: Formulas) -> Formulas:
        """The operands are multiplied in turn, and a letter is summed once nothing later has it."""
        if "->" not in equation or "." in equation:
            raise TypeError("the equation needs an arrow, and no ellipsis")
        left, wanted = equation.replace(" ", "").split("->")
        (letters, *later), (x, *others) = left.split(","), operands
        for k, (own, y) in enumerate(zip(later, others, strict=True)):
            needed = "".join([wanted, *later[k + 1 :]])
            both = [c for c in letters if c in own]
            batch, inner = [c for c in both if c in needed], [c for c in both if c not in needed]
            rows, columns = [c for c in letters if c not in own], [c for c in own if c not in both]
            sizes = dict(zip(letters + own, x.shape + y.shape, strict=True))
            x = self._program.product(
                _grouped(x, letters, batch, rows, inner), _grouped(y, own, batch, inner, columns)
            )
            letters = "".join(batch + rows + columns)
            x = x.reshape([sizes[c] for c in letters])
        rest = [c for c in letters if c not in wanted]
        shape = [x.shape[letters.index(c)] for c in wanted]
        return self._program.total(_grouped(x, letters, [], wanted, rest), -1).reshape(shape)


def _grouped(x: Formulas, letters: str, batch: Sequence[str], *groups: Sequence[str]) -> Formulas:
    """The array with an axis for each letter of the batch, and then one for each group."""
    order = [letters.index(c) for group in (batch, *groups) for c in group]
    sizes = [math.prod(x.shape[letters.index(c)] for c in group) for group in (*batch, *groups)]
    return x.transpose(order).reshape(sizes)
