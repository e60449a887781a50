"""The sizes past which work is refused, and the clock that ends a search."""

import time

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_VARIABLES = 500
MAX_DEGREE = 10_000
MAX_TERMS = 200_000
MAX_NODES = 2_000_000
MAX_CIRCUIT = 20_000_000  # operations over all the inputs, where no formula is expanded
MAX_UNFOLDED = 4_000  # terms of a polynomial in the nodes of a circuit
MAX_CHAMBERS = 2_000
MAX_BITS = 100_000
MAX_REMAINDER = 1_000
MAX_FACETS = 5_000
MAX_FACES = 200_000
MAX_CHANGES = 64
MAX_OBSTACLES = 300  # faces looked at, for a change of variable, after one rules out an answer
MAX_DETERMINANT = 2**31 - 1

# Each attempt takes series to the next of these orders, until one decides the answer.
TAYLOR_ORDERS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


class LimitError(ValueError):
    """The work would pass a stated limit on size or time."""


def require(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LimitError(f"{what} exceeds the limit of {limit:,}")


def check_timeout(seconds: float | None) -> None:
    if seconds is not None and not seconds > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {seconds}")


class Deadline:
    """A moment after which ``check`` raises. ``None`` seconds means never."""

    def __init__(self, seconds: float | None) -> None:
        check_timeout(seconds)
        self._seconds = float("inf") if seconds is None else seconds
        self._end = time.monotonic() + self._seconds

    def remaining(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self.remaining() <= 0:
            raise LimitError(f"the time limit of {self._seconds:g} s ran out")


NEVER = Deadline(None)
