"""The factors of a formula, such as ``age``, ``log(dose + 1)`` or ``C(site)``, as columns.

A factor is text, and none of it runs as code. It is parsed as an expression, and this module walks
the tree itself: it knows names of columns, numbers, arithmetic and the transforms listed below.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Table, plain_answer
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Array

# A factor with more levels than this holds measurements or names.
MAX_LEVELS = 200
# Nobody needs a polynomial or a spline of more columns than this.
_MOST_BASIS_COLUMNS = 50

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt")},
    **{name: getattr(np, name) for name in ("abs", "sin", "cos")},
}
# These are formulaic's, and learn from the rows of a fit. Each has these settings, in this order.
_LEARNING = {"center": (), "scale": (), "poly": ("degree",), "bs": ("df", "degree")}
_ALLOWED = ", ".join([*_FUNCTIONS, *_LEARNING, "C"])

State = MutableMapping[str, Any]
"""What the transforms have learnt, and the levels, by the text of each. It is plain data."""


class Levels(NamedTuple):
    """A factor of categories. The first of the ``levels`` is the reference."""

    codes: NDArray[np.intp]
    levels: list[Any]


def without_quotes(text: str) -> tuple[str, dict[str, str]]:
    """The text with a plain name for each `quoted one`, and the quoted ones by those names."""
    quoted: dict[str, str] = {}

    def alias(found: re.Match[str]) -> str:
        if found[1].isidentifier() and not keyword.iskeyword(found[1]):
            return found[1]
        known = {name: alias for alias, name in quoted.items()}
        name = known.get(found[1], f"_quoted_{len(quoted)}_")
        quoted[name] = found[1]
        return name

    return re.sub("`([^`]*)`", alias, text), quoted


@lru_cache(maxsize=1024)
def _tree(text: str) -> tuple[ast.expr, dict[str, str]]:
    plain, quoted = without_quotes(text)
    try:
        return ast.parse(plain, mode="eval").body, quoted
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the term {text!r}") from None


def _is_name(node: ast.AST) -> bool:
    """R's names may have dots, as Sepal.Length has."""
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_name(node.value))


def _names_in(node: ast.AST) -> Iterator[str]:
    if _is_name(node):
        yield ast.unparse(node)
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from _names_in(child)


def variables_of(text: str) -> list[str]:
    """The names of the columns that an expression reads."""
    tree, quoted = _tree(text)
    return [quoted.get(name, name) for name in _names_in(tree)]


@dataclass(frozen=True)
class Factor:
    """One factor on the rows of a table, whose names are text and whose cells are all there."""

    text: str
    table: Table
    state: State
    is_learning: bool  # Whether these are the rows of a fit, which decide the levels.

    def columns(self) -> Array | Levels:
        """Numbers, (n, ·), or else categories."""
        if self.text in self.table.names:
            cells = self._column(self.text)
            has_levels = (
                self._is_of_categories(cells) if self.is_learning else self.text in self.state
            )
            return self._levels(cells) if has_levels else self._numbers(self.text)
        tree, _ = _tree(self.text)
        if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args:
            first = tree.args[0]
            cells = self._column(self._name(first)) if _is_name(first) else self._one(first)[:, 0]
            return self._levels(cells, **self._settings(tree, ("base",)))
        with np.errstate(all="ignore"):
            return self._value(tree)

    def _is_of_categories(self, cells: NDArray[Any]) -> bool:
        """Text, truth values and a categorical are. Numbers are not, even if they are objects."""
        if cells.dtype != object or self.text in self.table.categoricals:
            return bool(cells.dtype == object)
        return any(isinstance(cell, str | bool | np.bool_) for cell in cells)

    def _refuse(self, reason: str) -> InputError:
        return InputError(f"in the term {self.text!r}, {reason}")

    def _name(self, node: ast.expr) -> str:
        name = ast.unparse(node)
        return _tree(self.text)[1].get(name, name)

    def _column(self, name: str) -> NDArray[Any]:
        return self.table.select([name]).columns[0]

    def _numbers(self, name: str) -> Array:
        return self.table.select([name]).numbers()

    def _value(self, node: ast.expr) -> Array:
        match node:
            case _ if _is_name(node):
                return self._numbers(self._name(node))
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return np.full((len(self.table), 1), float(number))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return np.asarray(_OPERATORS[type(op)](self._value(operand)))
            case ast.Compare(comparators=[ast.Constant(value=str())]):
                raise self._refuse("text cannot be compared: name the column, as C(site, base='a')")
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return np.asarray(_OPERATORS[type(op)](self._one(left), self._one(right)), float)
            case ast.Call(args=[argument, *_]):
                return self._transformed(node, self._one(argument))
        raise self._refuse(
            f"{ast.unparse(node)} is not allowed: a formula has only columns, numbers, arithmetic "
            f"and the functions {_ALLOWED}"
        )

    def _one(self, node: ast.expr) -> Array:
        value = self._value(node)
        if value.shape[1] > 1:
            raise self._refuse(f"{ast.unparse(node)} has several columns, and must stand alone")
        return value

    def _settings(self, call: ast.Call, allowed: tuple[str, ...]) -> dict[str, Any]:
        """The arguments of a transform after its first, which must be plain values."""
        given: list[tuple[Any, ast.expr]] = [*zip(allowed, call.args[1:], strict=False)]
        given += [(keyword.arg, keyword.value) for keyword in call.keywords]
        if len(call.args) > 1 + len(allowed) or any(name not in allowed for name, _ in given):
            takes = f"only {' and '.join(allowed)}" if allowed else "nothing"
            raise self._refuse(f"{ast.unparse(call.func)} takes {takes} beside its column")
        settings = {}
        for name, node in given:
            if not isinstance(node, ast.Constant):
                raise self._refuse(f"{name} must be a number, or text in quotes")
            settings[name] = node.value
        return settings

    def _transformed(self, call: ast.Call, x: Array) -> Array:
        name = ast.unparse(call.func).removeprefix("np.")
        if name in _FUNCTIONS:
            self._settings(call, ())
            return _FUNCTIONS[name](x)
        if name == "offset":
            raise self._refuse("an offset is not needed: give the family its exposure")
        if name not in _LEARNING:
            raise self._refuse(f"{name} is not among the functions that it may have, {_ALLOWED}")
        from formulaic.transforms import TRANSFORMS

        settings = self._settings(call, _LEARNING[name])
        if not all(type(n) is int and 0 < n <= _MOST_BASIS_COLUMNS for n in settings.values()):
            raise self._refuse(f"{name} takes whole numbers from 1 to {_MOST_BASIS_COLUMNS}")
        if not np.isfinite(x).all():
            return x  # The design names the row.
        if name == "bs":
            settings["extrapolation"] = "extend"
        learnt = self.state.setdefault(f"{self.text} {ast.unparse(call)}", {})
        transform: Any = TRANSFORMS[name]
        try:
            result = transform(x[:, 0], **settings, _state=learnt)
        except ValueError as fault:
            raise self._refuse(str(fault)) from None
        if name == "bs":
            return np.column_stack(list(result.values()))
        return np.asarray(result, float).reshape(len(x), -1)

    def _levels(self, cells: NDArray[Any], base: Any = None) -> Levels:
        import pandas as pd

        codes, found = pd.factorize(cells, use_na_sentinel=False)
        answers = [plain_answer(each) for each in found]
        if self.is_learning:
            self.state[self.text] = self._in_order(set(answers), base)
        levels = self.state[self.text]
        places = {level: i for i, level in enumerate(levels)}
        for code, answer in enumerate(answers):
            if answer not in places:
                reason = (
                    f"the level {answer!r} of {self.text} is not among those of the fit, {levels}"
                )
                self.fail(int((codes == code).argmax()), reason)
        return Levels(np.array([places[answer] for answer in answers], np.intp)[codes], levels)

    def _in_order(self, answers: set[Any], base: Any) -> list[Any]:
        """As in a categorical column, or else sorted, but with any ``base`` first."""
        if len(answers) > MAX_LEVELS:
            raise self._refuse(f"there are {len(answers):,} levels, and the limit is {MAX_LEVELS}")
        if base is not None and base not in answers:
            raise self._refuse(f"no row has the level {base!r}")
        listed = self.table.levels_of(self._variable)
        rest = sorted(answers, key=lambda answer: (isinstance(answer, str), answer))
        return [each for each in dict.fromkeys([base, *listed, *rest]) if each in answers]

    @property
    def _variable(self) -> str:
        """The first column that it reads."""
        is_column = self.text in self.table.names
        return self.text if is_column else next(iter(variables_of(self.text)), "")

    def fail(self, row: int, reason: str) -> None:
        if self._variable not in self.table.names:
            raise self._refuse(reason)
        self.table.fail(row, self.table.names.index(self._variable), reason)
