"""What the families share: checked sizes and numbers, names, weights and moments."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import combinations_with_replacement, groupby
from math import ceil, comb, prod
from typing import Any, NamedTuple

from rbbm.algebra.limits import MAX_TERMS, require
from rbbm.algebra.rounding import warn_if_rounded
from rbbm.algebra.syntax import number_text
from rbbm.algebra.text import listed, read_number
from rbbm.singular.families import ClosedForm
from rbbm.singular.model import LargeModel, Model
from rbbm.singular.names import Block, Names

Row = tuple[Fraction, ...]
WHOLE_LINE = None, None

# No more names than this are ever written out, since they would take too much memory.
_MAX_PARAMETERS = 5_000_000
# A model with a closed form and more parameters than this is written out only when it is needed.
_WRITTEN_AT_ONCE = 100_000


def size(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def numbers_of(values: Any, name: str) -> list[Fraction]:
    warn_if_rounded(values := listed(values))
    return [read_number(x, name) for x in values]


def number(value: Any, name: str) -> Fraction:
    return numbers_of([value], name)[0]


def minus(value: Fraction | int) -> str:
    """The text that subtracts this number from the formula before it."""
    return f" - ({number_text(value)})"


def rows(values: Any, name: str) -> list[Row]:
    """One row per item. An item may be a single number, and so may the whole."""
    warn_if_rounded(given := list(map(listed, listed(values))))
    table = [tuple(read_number(x, name) for x in row) for row in given]
    if len({len(row) for row in table}) != 1 or not table[0]:
        raise ValueError(f"{name} must be one or more rows of the same length")
    return table


def table(values: Any, name: str) -> list[Row]:
    """Rows, where a single row may be given as it is."""
    found = rows(values, name)
    return [sum(found, ())] if len(found[0]) == 1 else found


def names(letter: str, count: int, width: int | None = None) -> list[list[str]]:
    """``count`` rows of names, such as b2_1. With no width, each row is one name such as b2."""
    block = Block(letter, count, width)
    require_writable(block.size)
    return block.rows()


def require_writable(n_parameters: int) -> None:
    require(n_parameters, _MAX_PARAMETERS, "the number of parameters")


def require_terms(n_terms: int) -> None:
    """Refuse generators of so many terms in all, before any is written out."""
    require(n_terms, MAX_TERMS // 10, "the number of terms in the model's generators")


def deferred(
    description: str,
    blocks: Iterable[Block],
    form: ClosedForm | None,
    write_out: Callable[[str, ClosedForm | None], Model],
) -> Model:
    """``write_out(description, form)``, which is put off if the model is large and has the form.

    ``blocks`` are the model's parameters, in order.
    """
    variables = Names(tuple(blocks))
    write = partial(_written_out, len(variables), write_out, description, form)
    if form is None or len(variables) <= _WRITTEN_AT_ONCE:
        return write()
    return LargeModel(description, variables, form, write)


def _written_out(n_parameters: int, write_out: Callable[..., Model], *arguments: Any) -> Model:
    require_writable(n_parameters)
    return write_out(*arguments)


def flat(*tables: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(name for table in tables for row in table for name in row)


def reach(*truth: Row) -> int:
    """A distance from 0 within which these true values and 1 lie, with room to spare."""
    return 1 + max([1, *(ceil(abs(x)) for row in truth for x in row)])


def closed_form_if_valid(family: str, **sizes: Any) -> ClosedForm | None:
    """The closed form, if the sizes meet its conditions."""
    form = ClosedForm(family, sizes)
    try:
        form.pair()
    except ValueError:
        return None
    return form


class Weights(NamedTuple):
    """Mixing weights under a Dirichlet prior. The last is 1 minus the others."""

    formulas: list[str]
    variables: tuple[str, ...]
    constraints: tuple[str, ...]
    prior: str | None

    @property
    def domain(self) -> dict[str, tuple[int, int | None]]:
        """No weight may be negative, the last included."""
        return dict.fromkeys(self.variables, (0, None if self.constraints else 1))


def concentration(value: Any) -> Fraction:
    alpha = number(value, "concentration")
    if alpha <= 0:
        raise ValueError(f"concentration must be positive, not {alpha}")
    return alpha


def dirichlet(count: int, concentration: Fraction) -> Weights:
    return simplex(flat(names("a", count - 1)), concentration)


def simplex(free: Sequence[str], concentration: Fraction) -> Weights:
    if not free:
        return Weights(["1"], (), (), None)
    last = f"(1 - {' - '.join(free)})"
    every, prior = [*free, last], None
    if concentration != 1:
        prior = f"({'*'.join(every)})^({number_text(concentration - 1)})"
    # With one free weight, its own bounds keep the last from going below 0.
    constraints = (last,) if len(free) > 1 else ()
    return Weights(every, tuple(free), constraints, prior)


def distribution(values: Any, count: int, name: str) -> list[Fraction]:
    shares = [read_number(x, name) for x in listed(values)]
    if len(shares) != count or min(shares) < 0 or sum(shares) != 1:
        raise ValueError(
            f"{name} must be {count} numbers ≥ 0 that sum to exactly 1; "
            "write a value such as 0.333 as the fraction that it stands for"
        )
    warn_if_rounded(values)
    return shares


def true_mixture(components: list[Row], weights: Any) -> dict[Row, Fraction]:
    """The distinct components of positive weight. The weights are equal by default."""
    count = len(components)
    given = [Fraction(1, count)] * count if weights is None else weights
    shares = distribution(given, count, "true_weights")
    merged: dict[Row, Fraction] = {}
    for row, share in zip(components, shares, strict=True):
        merged[row] = merged.get(row, 0) + share
    return {row: share for row, share in merged.items() if share}


def multi_indices(dimension: int, degrees: Sequence[int], terms: int) -> Iterator[tuple[int, ...]]:
    """Monomials of these degrees, as their variables. Each will be written ``terms`` times."""
    count = sum(comb(dimension + k - 1, k) for k in degrees)
    require_terms(count * terms)
    for k in degrees:
        yield from combinations_with_replacement(range(dimension), k)


def monomial(factors: Sequence[str], index: Sequence[int]) -> str:
    powers = ((factors[i], len(list(run))) for i, run in groupby(index))
    return "*".join(f if k == 1 else f"{f}^{k}" for f, k in powers)


def measured_from(row: Sequence[str], origin: Row) -> list[str]:
    return [f"({name}{minus(x)})" if x else name for name, x in zip(row, origin, strict=True)]


def moment_gap(
    index: Sequence[int],
    weights: Sequence[str],
    fitted: list[list[str]],
    truth: dict[Row, Fraction],
) -> str:
    """A moment of the mixing measure about the first true component, minus its true value."""
    origin, value = next(iter(truth)), Fraction()
    for row, share in truth.items():
        value += share * prod(row[i] - origin[i] for i in index)
    terms = (
        f"{weight}*{monomial(measured_from(row, origin), index)}"
        for weight, row in zip(weights, fitted, strict=True)
    )
    moment = " + ".join(terms)
    return moment + minus(value) if value else moment
