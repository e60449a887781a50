"""What the library has to say about data and fits, as values that a program can read.

A computation returns its ``Diagnostic`` values, and only the outermost call turns them into
warnings or text. Messages name settings by fields such as ``{max_components}``, so that Python and
the command line can each fill in their own words.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

from rbbm._estimator import warn_caller

Terms = Mapping[str, str]

# A field that is neither a value nor listed here is a setting, and stands for its own name.
PYTHON_TERMS: Terms = {
    "any_size": "n_components='any'",
    "no_size": "None",
    "free_weights": "equal_weights=False",
    "general_mixture": "rbbm.Mixture",
    "give_beta": "give beta as a number",
    "ordinal_levels": "an ordered categorical, or in Ordinal(levels=[...])",
    "this_covariance": "covariance={code!r}",
    "this_criterion": "criterion={name!r}",
    "this_factors": "factors={q!r}",
    "this_family": "the {name} family",
    "family_forms": "a Family, a mapping or one of",
    "role_is_needed": "{role} is needed: a number, or an array with an entry for each row",
}


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> str:
        return name


class Message:
    """A template and its values. Users' text goes among the values, and so is never a field."""

    def __init__(self, template: str, /, **values: Any) -> None:
        self.template, self.values = template, values

    def worded(self, terms: Terms) -> str:
        values = {
            name: value.worded(terms) if isinstance(value, Message) else value
            for name, value in self.values.items()
        }
        used = (name for name in terms if f"{{{name}}}" in self.template)
        phrases = {name: terms[name].format_map(values) for name in used}
        return self.template.format_map(_Fields(phrases | values))

    def __str__(self) -> str:
        return self.worded(PYTHON_TERMS)

    def __repr__(self) -> str:
        return repr(str(self))


def worded(message: Message | str, terms: Terms) -> str:
    """A plain string has no fields, and stays as it is."""
    return message.worded(terms) if isinstance(message, Message) else message


class Kind(StrEnum):
    COLUMN_LEFT_OUT = auto()
    CONSTANT_COLUMN = auto()
    COPIED_ROWS = auto()
    CRITERIA_LEFT_OUT = auto()
    DEGENERATE = auto()
    FIXED_WEIGHTS = auto()
    NOT_CONVERGED = auto()
    NOT_IDENTIFIED = auto()
    NOT_SPHERES = auto()
    OVERDISPERSED = auto()
    SEPARATION = auto()
    SIZE_IN_DOUBT = auto()
    SIZE_RAISED = auto()
    SPARE_COMPONENTS = auto()
    STOPPED_BY_CAP = auto()
    STRAY_ROWS = auto()
    TIED_VALUES = auto()


@dataclass(frozen=True, eq=False)
class Diagnostic:
    """Something other than the groups in the data that may have decided a fit.

    Attributes
    ----------
    kind : str
        One of "column_left_out", "constant_column", "copied_rows", "criteria_left_out",
        "degenerate", "fixed_weights", "not_converged", "not_identified", "not_spheres",
        "overdispersed", "separation", "size_in_doubt", "size_raised", "spare_components",
        "stopped_by_cap", "stray_rows" and "tied_values".
    message : object
        ``str`` of it, or of the diagnostic, is the text of the warning.
    columns : tuple
        The columns that it is about, if any.

    Examples
    --------
    >>> import rbbm, warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     model = rbbm.Mixture(n_components=1).fit([[1, 7], [2, 7], [4, 7]])
    >>> [(str(each.kind), each.columns) for each in model.diagnostics_]
    [('column_left_out', (1,))]
    """

    kind: Kind
    message: Message | str
    columns: tuple[Hashable, ...] = ()

    def __str__(self) -> str:
        return str(self.message)


def warn_of(diagnostics: Iterable[Diagnostic]) -> None:
    """Turn each into a warning in Python's terms, at the line that called the library."""
    from sklearn.exceptions import ConvergenceWarning  # The kernels must not load scikit-learn.

    for each in diagnostics:
        category = ConvergenceWarning if each.kind is Kind.NOT_CONVERGED else RuntimeWarning
        warn_caller(str(each), category)


class InputError(ValueError):
    """Data or a setting that cannot be used.

    Attributes
    ----------
    message : object
        ``str`` of it is the text of the error.
    column, row : object
        The name of the column at fault and the label of the row, or None. An array's are its
        positions, counted from 0.

    Examples
    --------
    >>> import pandas as pd, rbbm
    >>> try:
    ...     rbbm.Mixture("poisson").fit(pd.DataFrame({"visits": [2, -1]}, index=["Ann", "Bo"]))
    ... except rbbm.results.InputError as error:
    ...     print(error.row, error.column)
    Bo visits
    """

    def __init__(
        self, message: Message | str, column: Hashable = None, row: Hashable = None
    ) -> None:
        super().__init__(str(message))
        self.message, self.column, self.row = message, column, row


def error(template: str, /, **values: Any) -> InputError:
    """An error with this message. If it has a value named ``column``, it is about that column."""
    return InputError(Message(template, **values), values.get("column"))


class CellError(InputError):
    """One bad cell. ``reason`` says what is wrong with it, without saying where it is."""

    def __init__(self, place: str, reason: str, column: Hashable, row: Hashable) -> None:
        super().__init__(f"{place}: {reason}", column, row)
        self.place, self.reason = place, reason

    def __reduce__(self) -> tuple[Any, ...]:
        """This lets it come back from one of Dask's workers."""
        return CellError, (self.place, self.reason, self.column, self.row)


class Answer(NamedTuple):
    """One way to read a table: what it means, and how Python and a command would ask for it."""

    meaning: str
    python: str
    options: Sequence[tuple[str, Any]]  # Each is the name of a setting, with its value.


class Question(InputError):
    """A table has several plausible readings, which may give different groups."""

    def __init__(self, cause: str, answers: Sequence[Answer]) -> None:
        lines = [f"  {answer.meaning}: {answer.python}" for answer in answers]
        super().__init__("\n".join([f"{cause}. Choose one:", *lines]))
        self.cause, self.answers = cause, answers

    def __reduce__(self) -> tuple[Any, ...]:
        """This lets it come back from another process."""
        return Question, (self.cause, self.answers)
