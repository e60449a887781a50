"""Running a PyTorch module: under torch.fx for its graph, and in float64 for its outputs."""

import operator
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from rbbm.algebra.limits import require
from rbbm.models.precision import Array

_MAX_CALLS = 20_000

# torch.fx replaces methods of torch.nn.Module while it traces. Two traces at once would each put
# back what the other had replaced.
_ONE_TRACE_AT_A_TIME = threading.RLock()


def leaves(arguments: Any) -> list[Any]:
    """Everything inside nested tuples, lists, dicts and slices."""
    found: list[Any] = []
    map_aggregate(arguments, found.append)
    return found


class DoublePrecision(TorchFunctionMode):  # type: ignore[misc]
    """In this thread, every operation takes and gives float64 tensors on the CPU.

    ``Module.to`` would miss a plain attribute, a global, and a tensor that ``forward`` makes.
    """

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        traced = [x for x in leaves((args, kwargs)) if isinstance(x, torch.fx.Proxy)]
        if not traced:
            result = function(*map(_widened, args), **{k: _widened(x) for k, x in kwargs.items()})
            return _widened(result)
        if function is torch.Tensor.__getitem__:
            # By itself, torch.fx cannot cut a constant to a traced size, as in mask[:length].
            return traced[0].tracer.create_proxy("call_function", operator.getitem, args, {})
        return function(*args, **kwargs)


def _widened(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    if not torch.is_tensor(value):
        return value
    return value.to("cpu", torch.float64 if value.is_floating_point() else value.dtype)


class _Tracer(torch.fx.Tracer):  # type: ignore[misc]
    """It stops at the limit on operations, and leaves the modules of other threads alone."""

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()
        self._n_nodes = 0

    def create_node(self, *args: Any, **kwargs: Any) -> Any:
        self._n_nodes += 1
        require(self._n_nodes, _MAX_CALLS, "the number of operations in the network")
        return super().create_node(*args, **kwargs)

    def call_module(self, module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self._thread:
            return forward(*args, **kwargs)
        return super().call_module(module, forward, args, kwargs)


def graph_of(module: Any) -> Any:
    """The torch.fx graph. Tensors that ``forward`` makes become attributes of the module."""
    tracer = _Tracer()
    if tracer.is_leaf_module(module, ""):
        graph = torch.fx.Graph()
        graph.output(graph.create_node("call_module", "", (graph.placeholder("x"),), name="layer"))
        return graph
    try:
        with _ONE_TRACE_AT_A_TIME, DoublePrecision():
            return tracer.trace(module)
    except (torch.fx.proxy.TraceError, RuntimeError, TypeError) as error:
        raise ValueError(f"torch.fx cannot trace the module: {error}") from None


def outputs_of(module: Any, rows: Array, has_tokens: bool) -> Array:
    """What the module itself gives for the whole batch."""
    batch = torch.tensor(rows)
    try:
        with torch.no_grad(), DoublePrecision():
            outputs: Array = module(batch.long() if has_tokens else batch).numpy()
    except (AssertionError, RuntimeError, IndexError) as error:
        raise ValueError(f"the module fails on the {len(rows)} distinct inputs: {error}") from None
    return outputs
