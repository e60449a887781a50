"""The layers of ``torch.nn``, each as the function that it applies to its own tensors."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rbbm.models.blocks import Blocks
from rbbm.models.formulas import ADD, MASKED, SUBTRACT, Formulas, number
from rbbm.models.program import Program

# For each kind of layer, its function, and the attributes that are that function's arguments.
_WINDOW = "kernel_size", "stride", "padding"
_PLAIN = {
    "Linear": ("linear", "weight", "bias"),
    "Conv": ("conv1d", "weight", "bias", "stride", "padding", "dilation", "groups", "padding_mode"),
    "AvgPool": ("avg_pool{}d", *_WINDOW, "ceil_mode", "count_include_pad"),
    "MaxPool": ("max_pool{}d", *_WINDOW, "dilation", "ceil_mode", "return_indices"),
    "AdaptiveAvgPool": ("adaptive_avg_pool{}d", "output_size"),
    "AdaptiveMaxPool": ("adaptive_max_pool{}d", "output_size"),
    "LayerNorm": ("layer_norm", "normalized_shape", "weight", "bias", "eps"),
    "GroupNorm": ("group_norm", "num_groups", "weight", "bias", "eps"),
    "BatchNorm": (
        "batch_norm",
        *("running_mean", "running_var", "weight", "bias", "training", "momentum", "eps"),
    ),
    "Dropout": ("dropout", "p", "training"),
    "LeakyReLU": ("leaky_relu", "negative_slope"),
    "ELU": ("elu", "alpha"),
    "GELU": ("gelu", "approximate"),
    "Softmax": ("softmax", "dim"),
    "LogSoftmax": ("log_softmax", "dim"),
    **{
        kind: (kind.lower(),)
        for kind in ("Identity", "ReLU", "SiLU", "Sigmoid", "Softplus", "Tanh")
    },
}
# A mask this low counts as −∞, since a softmax in floats gives its entry the weight 0 too.
_LOWEST_SCORE = -1e4


def masked(fill: Any) -> Any:
    """Whether each number stands for −∞."""
    return fill <= _LOWEST_SCORE


class Modules:
    """``formulas`` gives those of a tensor, and ``function`` the operation of a given name."""

    def __init__(
        self,
        program: Program,
        formulas: Callable[[Any], Any],
        function: Callable[[str], Any],
    ) -> None:
        self._program, self._formulas, self._function = program, formulas, function
        self._blocks = Blocks(program)
        self.padding: dict[Any, int] = {}  # the row of each embedding that training leaves alone

    def call(self, layer: Any, path: str, *args: Any, **kwargs: Any) -> Any:
        """The layer's output. A case that is not supported only adds its reason to ``kind``."""
        kind = type(layer).__name__
        family, axes = re.fullmatch(r"(.*?)(?:([123])d)?", kind).groups()  # type: ignore[union-attr]
        try:
            match family if type(layer).__module__.startswith("torch.nn.modules.") else "":
                case "Softmax" | "LogSoftmax" if layer.dim is None:
                    kind += " with no dim"
                case "Softplus" if (layer.beta, layer.threshold) != (1, 20):
                    kind += " with a beta or a threshold"
                case "Dropout" if layer.training and layer.p:
                    raise ValueError(f"{path} is a Dropout in training mode: call eval() first")
                case "RMSNorm" if layer.eps is None:
                    kind += " with no eps"
                case "RMSNorm":
                    weight = self._formulas(layer.weight)
                    return self._blocks.rms_norm(args[0], layer.normalized_shape, weight, layer.eps)
                case "Embedding" if layer.max_norm is None:
                    return self.embedding(args[0], layer.weight, layer.padding_idx)
                case "MultiheadAttention":
                    return self._attention(layer, *args, **kwargs)
                case "TransformerEncoderLayer":
                    return self._encoder_layer(layer, path, *args, **kwargs)
                case "TransformerEncoder":
                    return self._encoder(layer, path, *args, **kwargs)
                case known if known in _PLAIN and not getattr(layer, "divisor_override", None):
                    name, *attributes = _PLAIN[known]
                    own = (getattr(layer, attribute) for attribute in attributes)
                    return self._function(name.format(axes))(*args, *own)
        except TypeError:
            kind += " with these arguments"
        raise ValueError(f"the layer {kind} ({path or 'the module'}) is not supported")

    def embedding(self, indices: Any, weight: Any, padding_idx: int | None = None) -> Formulas:
        table = self._formulas(weight)
        if padding_idx is not None:
            if not torch.is_tensor(weight):
                raise TypeError("a padding row needs a table that is a tensor")
            self.padding[weight], table = padding_idx, table.copy()
            table[padding_idx] = [number(x).item() for x in weight[padding_idx].tolist()]
        if torch.is_tensor(indices):
            return np.asarray(table[indices.numpy()])
        # The result is the last row plus a gap from it, so a common shift of the rows shows as one.
        indicators = self._program.indicators(indices, len(table))[..., :-1]
        if len(table) == 1:
            return np.broadcast_to(table[0], (*indices.shape, table.shape[1]))
        gaps = self._program.apply(SUBTRACT, table[:-1], table[-1])
        return self._program.apply(ADD, self._program.product(indicators, gaps), table[-1])

    def additive(self, mask: Any, hides: bool) -> Formulas | None:
        """What a mask adds to the scores. A boolean one hides the entries that are ``hides``."""
        if torch.is_tensor(mask) and mask.dtype == torch.bool:
            return np.where(mask.numpy() == hides, MASKED, "(0)").astype(object)
        if torch.is_tensor(mask) and not mask.requires_grad:
            mask = mask.masked_fill(masked(mask), -np.inf)
        found: Formulas | None = self._formulas(mask)
        return found

    def _attention(
        self,
        layer: Any,
        query: Formulas,
        key: Formulas,
        value: Formulas,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Formulas, Formulas | None]:
        if key_padding_mask is not None or layer.bias_k is not None or layer.add_zero_attn:
            raise TypeError("key_padding_mask, add_bias_kv and add_zero_attn are not supported")
        if layer.training and layer.dropout:
            raise ValueError("an attention layer has dropout in training mode: call eval() first")
        blocks, formulas = self._blocks, self._formulas
        separate = layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight
        packed, bias = formulas(layer.in_proj_weight), formulas(layer.in_proj_bias)
        weights = list(map(formulas, separate)) if packed is None else np.split(packed, 3)
        biases = [None] * 3 if bias is None else np.split(bias, 3)

        def by_head(x: Formulas, weight: Formulas, bias: Formulas | None) -> Formulas:
            x = formulas(x)
            if x.ndim != 3:
                raise ValueError("an attention layer needs the axes (rows, tokens, features)")
            y = blocks.linear(x if layer.batch_first else x.swapaxes(0, 1), weight, bias)
            return y.reshape(*y.shape[:2], layer.num_heads, -1).swapaxes(1, 2)

        q, k, v = map(by_head, (query, key, value), weights, biases)
        mask = self.additive(attn_mask, hides=True)
        shares = blocks.attention_weights(q, k, mask, is_causal and mask is None, None)
        mixed = self._program.product(shares, v).swapaxes(1, 2)
        output = self._function("linear")(
            mixed.reshape(*mixed.shape[:2], -1), layer.out_proj.weight, layer.out_proj.bias
        )
        shares = blocks.mean(shares, 1)[:, 0] if need_weights and average_attn_weights else shares
        return output if layer.batch_first else output.swapaxes(0, 1), shares

    def _encoder_layer(
        self,
        layer: Any,
        path: str,
        src: Formulas,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Formulas:
        def through(x: Formulas, *names: str) -> Formulas:
            for name in names:
                if isinstance(part := getattr(layer, name), torch.nn.Module):
                    x = self.call(part, f"{path}.{name}".lstrip("."), x)
                elif not (function := self._function(part.__name__)):
                    raise TypeError("the activation is not supported")
                else:
                    x = function(x)
            return x

        def attended(x: Formulas) -> Formulas:
            options = src_key_padding_mask, False, src_mask, False, is_causal
            return through(self._attention(layer.self_attn, x, x, x, *options)[0], "dropout1")

        def fed_forward(x: Formulas) -> Formulas:
            return through(x, "linear1", "activation", "dropout", "linear2", "dropout2")

        x = src
        for branch, norm in (attended, "norm1"), (fed_forward, "norm2"):
            if layer.norm_first:
                x = self._program.apply(ADD, x, branch(through(x, norm)))
            else:
                x = through(self._program.apply(ADD, x, branch(x)), norm)
        return x

    def _encoder(
        self,
        encoder: Any,
        path: str,
        src: Formulas,
        mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool | None = None,
    ) -> Formulas:
        for k, layer in enumerate(encoder.layers):
            name = f"{path}.layers.{k}".lstrip(".")
            src = self.call(layer, name, src, mask, src_key_padding_mask, bool(is_causal))
        return src if encoder.norm is None else self.call(encoder.norm, f"{path}.norm", src)
