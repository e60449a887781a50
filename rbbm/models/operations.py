"""The operations of a torch.fx graph, carried out on arrays of formulas."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import torch

from rbbm.models import tracing
from rbbm.models.blocks import Blocks
from rbbm.models.formulas import (
    ACTIVATIONS,
    ADD,
    DIVIDE,
    IDENTITY,
    MASKED,
    MULTIPLY,
    NEGATE,
    SUBTRACT,
    Formulas,
    number,
)
from rbbm.models.linear import Affine, Tensor
from rbbm.models.modules import Modules, masked
from rbbm.models.precision import precision_of
from rbbm.models.program import Program

_ENTRYWISE = ACTIVATIONS | {
    "add": ADD,
    "sub": SUBTRACT,
    "mul": MULTIPLY,
    "truediv": DIVIDE,
    "div": DIVIDE,
    "neg": NEGATE,
    "square": "{}^2",
    "rsqrt": "{}^(-1/2)",
    **{name: name + "({})" for name in ("erf", "log", "sqrt")},
    **dict.fromkeys(("clone", "double", "float"), IDENTITY),
    "maximum": "max({}, {})",
    "minimum": "min({}, {})",
}
# These only move entries about, or report the shape.
_REARRANGEMENTS = {
    *("cat", "contiguous", "flatten", "getitem", "permute", "reshape", "size", "squeeze"),
    *("t", "transpose", "unsqueeze", "view", "chunk", "split", "stack", "unbind", "unflatten"),
    *("dim", "expand", "flip", "movedim", "repeat", "roll"),
}
_ATTRIBUTES = "T", "device", "mT", "ndim", "shape"
_OPERAND_KEYWORDS = "input", "tensors", "other", "mat2"
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_WINDOWED = re.compile(r"(conv|avg_pool|max_pool|adaptive_avg_pool|adaptive_max_pool)([123])d")
# An exponent is read as a fraction if that has a denominator up to this.
_LARGEST_ROOT = 1_000


def floats_of(tensor: Any) -> tuple[Any, int | None]:
    """A tensor as a NumPy array, and the precision of its dtype if it holds floats."""
    tensor = tensor.detach().cpu()
    if not tensor.is_floating_point():
        return tensor.numpy(), None
    return tensor.double().numpy(), precision_of(torch.finfo(tensor.dtype).eps)


def _is_formulas(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _is_mask(tensor: Any) -> bool:
    """Whether it may be a mask or an index: it holds only whole numbers and infinities."""
    return bool((tensor == tensor.round()).all()) if tensor.is_floating_point() else True


def _plain_name(path: str) -> str:
    """fc.weight becomes fc_weight, and 0.bias becomes layer0_bias."""
    return re.sub(r"^(?=\d)", "layer", path).replace(".", "_")


def _trainable(module: Any) -> dict[str, Any]:
    named = dict(module.named_parameters())
    return {path: p for path, p in named.items() if p.requires_grad} or named


def chain_of(module: Any, graph: Any) -> list[Affine]:
    """The layers of a module that only applies one ``Linear`` after another, or else none."""
    unused = {p: _plain_name(path) for path, p in _trainable(module).items()}
    chain, (first, *calls, last) = [], graph.nodes
    for node, before in zip([*calls, last], [first, *calls], strict=True):
        if node.args != (before,) or node.kwargs or node.op not in ("call_module", "output"):
            return []
        layer = module.get_submodule(node.target) if node is not last else torch.nn.Identity()
        if type(layer) is torch.nn.Linear:
            own = [p for p in (layer.weight, layer.bias) if p is not None]
            if not all(p in unused for p in own):
                return []
            weight, *bias = (Tensor(unused.pop(p), *floats_of(p)) for p in own)
            chain.append(Affine(weight, bias[0] if bias else None))
        elif type(layer) is not torch.nn.Identity:
            return []
    return [] if unused else chain


class Interpreter:
    """Writes a module into a program.

    A node's value is an array of formulas, or else what PyTorch gives: a size, say, or an index.
    """

    def __init__(self, module: Any, program: Program) -> None:
        self._module, self._program = module, program
        # Tensors are keys by their identity.
        self.parameters = {
            p: program.parameter(_plain_name(path), *floats_of(p))
            for path, p in _trainable(module).items()
        }
        self._formulas_of = dict(self.parameters)
        self._paths = {x: path for path, x in (*module.named_buffers(), *module.named_parameters())}
        self._blocks = Blocks(program)
        self.modules = Modules(program, self._formulas, self._function)

    def run(self, graph: Any) -> Formulas:
        """The module's output, for a batch of one input."""
        values: dict[Any, Any] = {}
        for node in graph.nodes:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = self._node(node, list(args), dict(kwargs), first=not values)
        if not _is_formulas(values[node]):
            raise ValueError("the module must return one tensor")
        return np.asarray(values[node])

    def _node(self, node: Any, args: list[Any], kwargs: dict[str, Any], *, first: bool) -> Any:
        if node.op == "placeholder":
            if not first and not args:
                raise ValueError("the module must take one tensor")
            return self._program.input if first else args[0]
        if node.op == "output":
            return args[0]
        if node.op == "get_attr":
            return self._attribute(node.target)
        layer = self._module.get_submodule(node.target) if node.op == "call_module" else None
        in_place = getattr(layer, "inplace", False) or kwargs.pop("inplace", False)
        if in_place and len(node.all_input_nodes[0].users) > 1:
            raise ValueError(f"{node.name} works in place, on a tensor that is used again")
        args += [kwargs.pop(key) for key in _OPERAND_KEYWORDS if key in kwargs]
        if layer is not None and type(layer) in (torch.nn.Flatten, torch.nn.Unflatten):
            return self._rearranged(layer, *args)
        if layer is not None:
            return self.modules.call(layer, node.target, *args, **kwargs)
        return self._call(node, args, kwargs)

    def _attribute(self, path: str) -> Any:
        owner, _, name = path.rpartition(".")
        value = getattr(self._module.get_submodule(owner), name)
        if torch.is_tensor(value) and value not in self.parameters:
            # It stays a tensor until it meets a formula, since it may be an index or a mask.
            self._paths.setdefault(value, path)
            if not isinstance(value, torch.nn.Parameter) and _is_mask(value):
                return value.cpu()
        return self._formulas(value)

    def _formulas(self, value: Any) -> Any:
        """A number or a tensor as formulas."""
        if value is None or _is_formulas(value):
            return value
        if not torch.is_tensor(value):
            return number(value)
        if value not in self._formulas_of:
            path = self._paths.get(value)
            name = _plain_name(path) if path else f"tensor {len(self._formulas_of)}"
            floats, precision = floats_of(value)
            is_hidden = floats == -np.inf
            names = self._program.constant(name, np.where(is_hidden, False, floats), precision)
            self._formulas_of[value] = np.where(is_hidden, MASKED, names)
        return self._formulas_of[value]

    def _call(self, node: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A function or a method. A ``TypeError`` means that its arguments are not supported."""

        def by_torch(*args: Any, **kwargs: Any) -> Any:
            if node.op == "call_method":
                return getattr(args[0], node.target)(*args[1:], **kwargs)
            return node.target(*args, **kwargs)

        name = node.target if node.op == "call_method" else node.target.__name__
        home = getattr(node.target, "__module__", None) or "torch"
        try:
            if not any(map(_is_formulas, tracing.leaves((args, kwargs)))):
                with tracing.DoublePrecision():
                    return by_torch(*args, **kwargs)
            if home.startswith(("torch", "_operator", "builtins")):
                if name == "getitem" and isinstance(args[0], tuple):
                    return by_torch(*args)
                if name == "getattr" and args[1] not in _ATTRIBUTES:
                    raise ValueError(f"the attribute {args[1]} of a tensor is not supported")
                if name == "getattr" or name in _REARRANGEMENTS:
                    return self._rearranged(by_torch, *args, **kwargs)
                if function := self._function(name):
                    kwargs.pop("_stacklevel", None)
                    given = {key: x for key, x in kwargs.items() if x is not None}
                    return function(*args, **{_NUMPY_KEYWORDS.get(k, k): given[k] for k in given})
        except TypeError:
            name += " with these arguments"
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"the operation {name} fails on a batch of one row: {error}") from None
        raise ValueError(f"the operation {name} is not supported")

    def _rearranged(self, operation: Callable[..., Any], x: Any, *args: Any, **kwargs: Any) -> Any:
        """PyTorch rearranges the entries' positions, so that its own rules of indexing hold."""
        if any(map(_is_formulas, tracing.leaves((args, kwargs)))):
            raise ValueError("an index or a size may not depend on the inputs or the parameters")
        is_sequence = isinstance(x, list | tuple)
        parts = [self._formulas(part) for part in (x if is_sequence else [x])]
        sizes = [part.size for part in parts]
        if is_sequence:
            self._program.require_room(sum(sizes))
        ranges = torch.arange(sum(sizes), device="cpu").split(sizes)
        positions = [r.reshape(part.shape) for r, part in zip(ranges, parts, strict=True)]
        result = operation(positions if is_sequence else positions[0], *args, **kwargs)
        entries = np.concatenate([part.ravel() for part in parts])

        def gathered(places: Any) -> Any:
            if not torch.is_tensor(places):
                return places
            if places.numel() > sum(sizes):
                self._program.require_room(places.numel())
            return entries[places.numpy().ravel()].reshape(places.shape)

        return tuple(map(gathered, result)) if type(result) is tuple else gathered(result)

    def _function(self, name: str) -> Callable[..., Any] | None:
        if name in _ENTRYWISE:
            return partial(self._entrywise, _ENTRYWISE[name])
        own: dict[str, Callable[..., Any]] = {
            "dropout": self._dropout,
            "embedding": self._embedding,
            "masked_fill": self._masked_fill,
            "pow": self._power,
            "scaled_dot_product_attention": self._attention,
        }
        if name in own:
            return own[name]
        return partial(self._on_formulas, found) if (found := self._block(name)) else None

    def _block(self, name: str) -> Callable[..., Any] | None:
        """The operations whose tensors are all read as formulas."""
        blocks = self._blocks
        if windowed := _WINDOWED.fullmatch(name):
            kind, n_axes = windowed[1], int(windowed[2])
            if kind.startswith("adaptive"):
                return partial(blocks.adaptive_pool, n_axes, "max" in kind)
            return blocks.convolution if kind == "conv" else partial(getattr(blocks, kind), n_axes)
        table: dict[str, Callable[..., Any]] = {
            "linear": blocks.linear,
            "gelu": blocks.gelu,
            "layer_norm": blocks.layer_norm,
            "group_norm": blocks.group_norm,
            "batch_norm": blocks.batch_norm,
            "softmax": blocks.softmax,
            "log_softmax": partial(blocks.softmax, log=True),
            "einsum": blocks.einsum,
            "leaky_relu": self._leaky_relu,
            "elu": self._elu,
            **dict.fromkeys(("matmul", "mm", "bmm"), self._product),
            "sum": self._sum,
            "mean": self._mean,
            "var": self._variance,
        }
        return table.get(name)

    def _on_formulas(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def read(value: Any) -> Any:
            return self._formulas(value) if torch.is_tensor(value) else value

        return function(*map(read, args), **{key: read(x) for key, x in kwargs.items()})

    def _entrywise(self, template: str, *xs: Any) -> Formulas:
        if len(xs) != max(template.count("{}"), 1):
            raise TypeError("the number of operands does not fit")
        return self._program.apply(template, *map(self._formulas, xs))

    def _product(self, x: Any, y: Any) -> Formulas:
        return self._program.product(self._formulas(x), self._formulas(y))

    def _embedding(self, x: Any, weight: Any, max_norm: None = None, **options: Any) -> Formulas:
        if max_norm or "padding_idx" in options:
            raise TypeError("max_norm and padding_idx are not supported")
        return self.modules.embedding(x, weight)

    def _masked_fill(self, x: Any, mask: Any, value: float) -> Formulas:
        if not torch.is_tensor(mask):
            raise ValueError("a mask may not depend on the inputs or the parameters")
        return np.where(mask.numpy(), MASKED if masked(value) else number(value), self._formulas(x))

    def _attention(
        self,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        scale: float | None = None,
    ) -> Formulas:
        q, k, v = map(self._formulas, (query, key, value))
        mask = self.modules.additive(attn_mask, hides=False)
        shares = self._blocks.attention_weights(q, k, mask, is_causal, scale)
        return self._product(self._dropout(shares, dropout_p, training=True), v)

    def _sum(self, x: Formulas, dim: int | Sequence[int], keepdim: bool = False) -> Formulas:
        axes = tuple(dim) if isinstance(dim, Sequence) else (dim,)
        for axis in axes:
            x = self._program.total(x, axis, keepdims=True)
        return x if keepdim else x.squeeze(axes)

    def _mean(self, x: Formulas, dim: int | Sequence[int], keepdim: bool = False) -> Formulas:
        total = self._sum(x, dim, keepdim)
        return self._program.apply(DIVIDE, total, number(x.size // total.size))

    def _variance(
        self, x: Formulas, dim: int, unbiased: bool = True, keepdim: bool = False
    ) -> Formulas:
        squares = self._program.apply("({} - {})^2", x, self._mean(x, dim, keepdim=True))
        total = self._sum(squares, dim, keepdim)
        return self._program.apply(DIVIDE, total, number(x.size // total.size - unbiased))

    def _power(self, x: Any, exponent: Any) -> Formulas:
        x = self._formulas(x)
        if not (_is_formulas(exponent) or torch.is_tensor(exponent)):
            return self._program.apply(_power_template(exponent), x)
        bases, names = np.broadcast_arrays(x, self._formulas(exponent))
        if not all(name in self._program.constants for name in names.flat):
            raise ValueError("the operation pow is supported only with a fixed exponent")
        exponents = np.array([self._program.constants[name] for name in names.flat])
        exponents = exponents.reshape(names.shape)
        result = np.empty(bases.shape, dtype=object)
        for value in np.unique(exponents):
            chosen = exponents == value
            result[chosen] = self._program.apply(_power_template(float(value)), bases[chosen])
        return result

    def _leaky_relu(self, x: Any, negative_slope: float = 0.01) -> Formulas:
        template = "relu({0}) - {1}*relu(-{0})"
        return self._program.apply(template, self._formulas(x), number(negative_slope))

    def _elu(self, x: Formulas, alpha: float = 1.0) -> Formulas:
        return self._program.apply("relu({0}) + {1}*(exp(-relu(-{0})) - 1)", x, number(alpha))

    def _dropout(self, x: Any, p: float, training: bool) -> Formulas:
        if training and p:
            raise ValueError("a dropout is in training mode: call eval() first")
        return np.asarray(self._formulas(x))


def _power_template(exponent: float) -> str:
    """A float such as 1/3 stands for the simple fraction that rounds to it."""
    exact = number(exponent).item()
    simple = Fraction(exponent).limit_denominator(_LARGEST_ROOT)
    if exponent in (float(simple), float(np.float32(simple))):
        return f"{{}}^({simple})"
    return f"exp({exact}*log({{}}))"
