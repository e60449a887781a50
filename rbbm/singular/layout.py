"""What a model knows of a network beside its formulas. It guides the search, and proves nothing."""

from typing import NamedTuple


class Layout(NamedTuple):
    # The shapes of the tensors whose entries are the parameters, in order.
    shapes: tuple[tuple[int, ...], ...]
    # The number of classes of each softmax if the outputs are differences of logits, and else 0.
    n_classes: int = 0
    # Whether the inputs are indices into an embedding.
    has_tokens: bool = False
