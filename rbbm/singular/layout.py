"""What a model knows of a network beside its formulas. It guides the search, and proves nothing."""

from typing import NamedTuple


class Layout(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]  # of the tensors whose entries are the parameters, in order
    n_classes: int = 0  # of each softmax, if the outputs are differences of logits
    has_tokens: bool = False  # whether the inputs are indices into an embedding
