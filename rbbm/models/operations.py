"""The operations of a torch.fx graph, carried out on arrays of formulas."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import torch

from rbbm.models import tracing
from rbbm.models.layers import ADD, DIVIDE, MULTIPLY, NEGATE, SUBTRACT, Formulas
from rbbm.models.precision import precision_of
from rbbm.models.program import ACTIVATIONS, Program, number

_ENTRYWISE = ACTIVATIONS | {
    "add": ADD,
    "sub": SUBTRACT,
    "mul": MULTIPLY,
    "truediv": DIVIDE,
    "div": DIVIDE,
    "neg": NEGATE,
    "square": "{}^2",
    "maximum": "max({}, {})",
    "minimum": "min({}, {})",
}
# These only move entries about, or report the shape.
_REARRANGEMENTS = {
    *("cat", "contiguous", "flatten", "getitem", "permute", "reshape", "size", "squeeze"),
    *("t", "transpose", "unsqueeze", "view"),
}
_ATTRIBUTES = "T", "shape"
_OPERAND_KEYWORDS = "input", "tensors", "other", "mat2"
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_LARGEST_ROOT = 1_000


def floats_of(tensor: Any) -> tuple[Any, int | None]:
    """A tensor as a NumPy array, and the precision of its dtype if it holds floats."""
    tensor = tensor.detach().cpu()
    if not tensor.is_floating_point():
        return tensor.numpy(), None
    return tensor.double().numpy(), precision_of(torch.finfo(tensor.dtype).eps)


def _is_formulas(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _plain_name(path: str) -> str:
    """fc.weight becomes fc_weight, and 0.bias becomes layer0_bias."""
    return re.sub(r"^(?=\d)", "layer", path).replace(".", "_")


class Interpreter:
    """Writes a module into a program.

    A node's value is an array of formulas, or else what PyTorch gives: a size, say, or an index.
    """

    def __init__(self, module: Any, program: Program) -> None:
        self._module, self._program = module, program
        named = dict(module.named_parameters())
        trainable = {path: p for path, p in named.items() if p.requires_grad} or named
        # Tensors are keys by their identity.
        self.parameters = {
            p: program.parameter(_plain_name(path), *floats_of(p)) for path, p in trainable.items()
        }
        self._formulas_of = dict(self.parameters)

    def run(self) -> Formulas:
        """The module's output, for a batch of one input."""
        values: dict[Any, Any] = {}
        for node in tracing.graph_of(self._module).nodes:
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
        if layer is not None:
            return self._layer(layer, node.target, args)
        return self._call(node, args, kwargs)

    def _attribute(self, path: str) -> Any:
        owner, _, name = path.rpartition(".")
        value = getattr(self._module.get_submodule(owner), name)
        if torch.is_tensor(value) and not (value.is_floating_point() or value.is_complex()):
            return value.cpu()  # It may be an index or a mask.
        return self._formulas(value, path)

    def _formulas(self, value: Any, path: str | None = None) -> Any:
        """A number or a tensor as formulas. ``path`` is its name in the module, if it has one."""
        if value is None or _is_formulas(value):
            return value
        if not torch.is_tensor(value):
            return number(value)
        if value not in self._formulas_of:
            name = _plain_name(path) if path else f"tensor {len(self._formulas_of)}"
            self._formulas_of[value] = self._program.constant(name, *floats_of(value))
        return self._formulas_of[value]

    def _call(self, node: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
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
            self._program.afford(sum(sizes))
        ranges = torch.arange(sum(sizes), device="cpu").split(sizes)
        positions = [r.reshape(part.shape) for r, part in zip(ranges, parts, strict=True)]
        result = operation(positions if is_sequence else positions[0], *args, **kwargs)
        if not torch.is_tensor(result):
            return result
        if result.numel() > sum(sizes):
            self._program.afford(result.numel())
        entries = np.concatenate([part.ravel() for part in parts])
        return entries[result.numpy().ravel()].reshape(result.shape)

    def _layer(self, layer: Any, path: str, args: list[Any]) -> Formulas:
        kind = type(layer).__name__
        name = path or "the module"
        is_standard = type(layer).__module__.startswith("torch.nn.modules.")
        x = args[0] if args else None
        match kind if is_standard else "":
            case "Linear":
                prefix = f"{path}." if path else ""
                weight = self._formulas(layer.weight, f"{prefix}weight")
                return self._linear(x, weight, self._formulas(layer.bias, f"{prefix}bias"))
            case "LeakyReLU":
                return self._leaky_relu(x, layer.negative_slope)
            case "Softmax" | "LogSoftmax" if layer.dim is None:
                kind += " with no dim"
            case "Softmax" | "LogSoftmax":
                return self._softmax(x, layer.dim, log=kind == "LogSoftmax")
            case "Flatten":
                return np.asarray(self._rearranged(layer, x))
            case "Dropout":
                return self._dropout(x, layer.p, layer.training, name=name)
            case "Softplus" if (layer.beta, layer.threshold) != (1, 20):
                kind += " with a beta or a threshold"
            case known if known.lower() in ACTIVATIONS:
                return self._entrywise(ACTIVATIONS[known.lower()], x)
        raise ValueError(f"the layer {kind} ({name}) is not supported")

    def _function(self, name: str) -> Callable[..., Any] | None:
        if name in _ENTRYWISE:
            return partial(self._entrywise, _ENTRYWISE[name])
        table: dict[str, Callable[..., Any]] = {
            "linear": self._linear,
            "leaky_relu": self._leaky_relu,
            "softmax": self._softmax,
            "log_softmax": partial(self._softmax, log=True),
            "dropout": self._dropout,
            "matmul": self._product,
            "mm": self._product,
            "bmm": self._product,
            "pow": self._power,
            "sum": self._sum,
            "mean": self._mean,
        }
        return table.get(name)

    def _entrywise(self, template: str, *xs: Any) -> Formulas:
        if len(xs) != max(template.count("{}"), 1):
            raise TypeError
        return self._program.apply(template, *map(self._formulas, xs))

    def _product(self, x: Any, y: Any) -> Formulas:
        return self._program.product(self._formulas(x), self._formulas(y))

    def _linear(self, x: Any, weight: Any, bias: Any = None) -> Formulas:
        x, weight, bias = map(self._formulas, (x, weight, bias))
        return self._program.product(x, weight.T, bias)

    def _sum(self, x: Formulas, dim: int | Sequence[int], keepdim: bool = False) -> Formulas:
        axes = tuple(dim) if isinstance(dim, Sequence) else (dim,)
        for axis in axes:
            x = self._program.total(x, axis, keepdims=True)
        return x if keepdim else x.squeeze(axes)

    def _mean(self, x: Formulas, dim: int | Sequence[int], keepdim: bool = False) -> Formulas:
        total = self._sum(x, dim, keepdim)
        return self._program.apply(DIVIDE, total, number(x.size // total.size))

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

    def _softmax(self, x: Any, dim: int, *, log: bool = False) -> Formulas:
        """Measured from the last logit, so that a common shift cancels in the formula itself."""
        apply, x = self._program.apply, self._formulas(x)
        gaps = apply(SUBTRACT, x, np.take(x, [-1], dim))
        powers = apply("exp({})", gaps)
        total = self._program.total(powers, dim, keepdims=True)
        return apply("{} - log({})", gaps, total) if log else apply(DIVIDE, powers, total)

    def _dropout(self, x: Any, p: float, training: bool, *, name: str = "dropout") -> Formulas:
        if training and p:
            raise ValueError(f"{name} is a Dropout in training mode: call eval() first")
        return np.asarray(self._formulas(x))


def _power_template(exponent: float) -> str:
    """A float such as 1/3 stands for the simple fraction that rounds to it."""
    exact = number(exponent).item()
    simple = Fraction(exponent).limit_denominator(_LARGEST_ROOT)
    if exponent in (float(simple), float(np.float32(simple))):
        return f"{{}}^({simple})"
    return f"exp({exact}*log({{}}))"
