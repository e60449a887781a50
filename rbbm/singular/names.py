"""The names of a model's parameters, made only when they are asked for."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, overload

from rbbm.algebra.limits import require


class Block(NamedTuple):
    """Rows of names such as b2_1, counted from 1. With no width, a row is one name such as b2."""

    prefix: str
    n_rows: int
    width: int | None = None

    @property
    def size(self) -> int:
        return self.n_rows * (self.width or 1)

    def name(self, position: int, start: int) -> str:
        if self.width is None:
            return f"{self.prefix}{position + start}"
        row, column = divmod(position, self.width)
        return f"{self.prefix}{row + start}_{column + start}"

    def rows(self) -> list[list[str]]:
        """All the names. This is twice as fast as asking for each."""
        columns = [""] if self.width is None else [f"_{j + 1}" for j in range(self.width)]
        return [[f"{self.prefix}{i + 1}{j}" for j in columns] for i in range(self.n_rows)]


@dataclass(frozen=True, repr=False)
class Names(Sequence[str]):
    """The names of these blocks in order, as a sequence that holds none of them."""

    blocks: tuple[Block, ...]
    start: int = 1  # from which rows and columns are counted

    def __len__(self) -> int:
        count = sum(block.size for block in self.blocks)
        require(count, sys.maxsize, "the number of parameters")
        return count

    def __iter__(self) -> Iterator[str]:
        for block in self.blocks:
            yield from (block.name(position, self.start) for position in range(block.size))

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...

    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        if isinstance(index, slice):
            return tuple(self[position] for position in range(len(self))[index])
        position = range(len(self))[index]
        for block in self.blocks:
            if position < block.size:
                break
            position -= block.size
        return block.name(position, self.start)

    def __repr__(self) -> str:
        return f"<{len(self):,} names, from {self[0]} to {self[-1]}>"
