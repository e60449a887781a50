"""Which columns ``rbbm fit`` models, and with which family, where the user has not said."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from rbbm.cli.tables import doubts
from rbbm.cli.tables.answers import as_answers
from rbbm.cli.tables.doubts import is_whole
from rbbm.cli.tables.long import check_long
from rbbm.cli.tables.reading import FileRows, Reading, Role
from rbbm.cli.tables.sheet import Sheet
from rbbm.families.base import Family
from rbbm.families.names import family_of

_LABEL = re.compile(
    r"(.*[\W_])?(label|class|cluster)(e?s)?|target|group|species|(ground.?)?truth", re.IGNORECASE
)
_MOST_CODES = 7  # whole numbers in a column of answers: the longest usual scale of agreement
_MOST_ANSWERS = 50  # in a column of text: more are names, dates or remarks
_ROWS_FOR_EACH = 4  # distinct value, below which ties say nothing of a column's kind
_FEWEST_ITEMS = 3  # latent classes cannot be identified from fewer
_OF_ANSWERS = "categorical", "ordinal"
_FAMILY_OF_ROLE = {
    "trials": "binomial",
    "failures": "binomial",
    "exposure": "poisson",
    "stderr": "gaussian",
}


@dataclass(frozen=True)
class Request:
    """What the command line said about the table."""

    columns: Sequence[str]
    ignore: Sequence[str]
    families: Sequence[str]  # each NAME, or COLUMNS=NAME
    roles: Mapping[str, str]
    options: Mapping[str, Any]  # of the family, such as its covariance
    weights: str | None
    known: str | None
    subject: str | None
    sample: str | None
    pool: bool
    covariates: Sequence[str] = ()  # These are read and not fitted,
    outcomes: Sequence[str] = ()  # and these are only compared afterwards.


@dataclass(frozen=True)
class Plan:
    sheet: Sheet
    reading: Reading
    families: dict[str, str]  # the name of each modelled column's
    weights: str | None
    known: list[str]  # the columns to compare the labels with
    left_out: dict[str, list[str]]  # by the reason
    notes: list[str] = field(default_factory=list)  # on what was guessed

    @property
    def is_of_measurements(self) -> bool:
        """Whether the estimators' own default applies."""
        return set(self.families.values()) == {"gaussian"} and not self.reading.roles

    def rows(self) -> FileRows:
        answers = [name for name, family in self.families.items() if family in _OF_ANSWERS]
        return self.reading.rows(self.sheet, dict.fromkeys(answers))

    def family(self, options: Mapping[str, Any]) -> Family:
        """Each option and role goes to the parts that have a field of its name."""
        parts: dict[Any, Family] = {}
        unused = set(options) | set(self.reading.roles)
        for name in dict.fromkeys(self.families.values()):
            columns = [column for column, own in self.families.items() if own == name]
            family = family_of(name)
            takes = {f.name for f in fields(family)}
            given = {**options, **self.reading.sources(columns, takes)}
            unused -= takes | ({"failures"} if "trials" in takes else set())
            given = {key: value for key, value in given.items() if key in takes}
            parts[tuple(self.reading.widened(columns))] = replace(family, **given)
        for option in sorted(unused):
            names = " or ".join(dict.fromkeys(self.families.values()))
            raise ValueError(f"--{option} does not go with the {names} family")
        return family_of(parts) if len(parts) > 1 else next(iter(parts.values()))


def names_of(sheet: Sheet, wanted: Sequence[str]) -> list[str]:
    return [str(sheet.frame.columns[i]) for i in sheet.positions(wanted)]


def one_column(sheet: Sheet, option: str, wanted: str | None) -> str | None:
    if wanted is None:
        return None
    if len(names := names_of(sheet, [wanted])) > 1:
        raise ValueError(f"--{option} takes one column")
    return names[0]


def role_of(sheet: Sheet, option: str, text: str) -> Role:
    """Columns, or one number for all rows."""
    if not (found := re.fullmatch(r"(n=)?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)):
        return names_of(sheet, [text.removeprefix("column=")])
    if text in sheet.frame.columns:
        raise ValueError(
            f"--{option} {text} could be a number or a column: "
            f"write --{option} n={text} or --{option} column={text}"
        )
    return float(found[0].removeprefix("n="))


def _is_tied(column: pd.Series, most: float = np.inf) -> bool:
    """Whether it has at most this many values, which repeat."""
    return bool(column.nunique() <= min(most, column.count() / _ROWS_FOR_EACH))


def _is_answer(column: pd.Series) -> bool:
    if column.dtype != float:
        return bool(column.nunique() <= _MOST_ANSWERS)
    return is_whole(column) and _is_tied(column, _MOST_CODES)


def _is_label(name: str, column: pd.Series) -> bool:
    coded = column.dtype != float or is_whole(column)
    return bool(_LABEL.fullmatch(name) and coded and column.nunique() <= len(column) / 2)


def known_labels(sheet: Sheet, used: Sequence[str]) -> list[str]:
    """The other columns that could say which group a row is in, those named so first."""
    frame = sheet.frame.loc[:, ~sheet.frame.columns.duplicated(keep=False)]
    rest = [name for name in frame.columns if name not in (*used, *sheet.identifiers)]
    named = [name for name in rest if _is_label(name, frame[name])]
    text = [name for name in rest if frame[name].dtype != float and _is_answer(frame[name])]
    return [name for name in dict.fromkeys(named + text) if frame[name].nunique() > 1]


def _are_counts(numbers: pd.DataFrame, weighted: bool) -> bool:
    """Whole numbers from 0 up, so tied that each value would draw a Gaussian of its own."""
    columns = [column for _, column in numbers.items()]
    counted = all(is_whole(c) and c.min() == 0 and (weighted or _is_tied(c)) for c in columns)
    items = len(columns) >= _FEWEST_ITEMS and all(c.nunique() <= _MOST_CODES for c in columns)
    return counted and not items and any(column.max() > 1 for column in columns)


class _Planner:
    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request = sheet, request
        self.left_out: dict[str, list[str]] = {}
        self.notes: list[str] = []
        options = "weights", "known", "subject", "sample"
        self.single = {key: one_column(sheet, key, getattr(request, key)) for key in options}
        self.roles = {key: role_of(sheet, key, text) for key, text in request.roles.items()}
        self.named = names_of(sheet, request.columns)
        self._covariates = list(request.covariates)
        for name in (name for name in self._covariates if name not in sheet.frame.columns):
            listed = ", ".join(sheet.frame.columns)
            raise sheet.error(f"there is no column {name!r}; the columns are: {listed}")
        self.general: str | None = None
        self.own: dict[str, str] = {}
        for entry in request.families:
            columns, _, name = entry.rpartition("=")
            name = family_of(name.strip()).name
            if not columns and self.general not in (None, name):
                raise ValueError("only one --family can be for all columns: write COLUMNS=NAME")
            self.general = self.general if columns else name
            for column in names_of(sheet, [columns] if columns else []):
                if self.own.setdefault(column, name) != name:
                    raise ValueError(f"column {column!r} is given two families")

    def _free_columns(self) -> pd.DataFrame:
        """Those that have neither a job nor a family yet."""
        sheet, ignored = self.sheet, names_of(self.sheet, self.request.ignore)
        jobs = {name: key for key, name in self.single.items() if name}
        jobs |= {name: "ignore" for name in ignored if name not in jobs}
        jobs |= dict.fromkeys(names_of(sheet, self.request.outcomes), "distal")
        jobs |= dict.fromkeys(self._covariates, "formula")
        for key, role in self.roles.items():
            jobs |= dict.fromkeys(role if isinstance(role, list) else [], key)
        for name in (name for name in (*self.named, *self.own) if name in jobs):
            job = "a covariate" if name in self._covariates else f"given to --{jobs[name]}"
            raise ValueError(f"column {name!r} cannot be both fitted and {job}")
        names = self.named or [n for n in sheet.frame.columns if n not in sheet.identifiers]
        names = [name for name in names if name not in jobs and name not in self.own]
        if self.single["weights"] and not (names or self.own):  # a histogram's values count up
            names = [n for n in sheet.frame.select_dtypes(float).columns if n not in jobs][-1:]
        for name in (name for name in names if names.count(name) > 1):
            raise sheet.error(f"several columns are named {name!r}: rename them")
        free = sheet.frame[names]
        if self.named:
            return free
        free = self._without(free, "empty", [n for n in names if not free[n].count()])
        labels = [name for name in free.columns if _is_label(name, free[name])]
        return self._without(free, "known labels", labels * (len(labels) < free.shape[1]))

    def _without(self, frame: pd.DataFrame, reason: str, names: list[str]) -> pd.DataFrame:
        if names:
            self.left_out.setdefault(reason, []).extend(names)
        return frame.drop(columns=names)

    def _roles_by_name(self, free: pd.DataFrame) -> pd.DataFrame:
        """A column that is named as an option is, beside the one column that it could go with."""
        numbers = list(free.select_dtypes(float).columns)
        takes = family_of(self.general).roles if self.general else _FAMILY_OF_ROLE
        for role in (name for name in numbers if name in takes):
            paired = len(numbers) == 2 or (role == "trials" and "successes" in numbers)
            if paired and not self.roles:
                self.roles[role] = [role]
                self.notes.append(f"The column {role} is taken for --{role}.")
                return free.drop(columns=role)
        return free

    def _of_family(self, free: pd.DataFrame, name: str) -> dict[str, str]:
        """A role's columns go with as many numeric ones, unless the user names more."""
        if self.named or name == "categorical":
            return dict.fromkeys(free.columns, name)
        if name == "ordinal" and (levels := self.request.options.get("levels")):
            answers = as_answers(self.sheet, dict.fromkeys(free.columns, levels)).frame
            others = [column for column in free.columns if not answers[column].isin(levels).any()]
            return dict.fromkeys(self._without(free, "none of --levels", others).columns, name)
        free = self._without(free, "text", list(free.select_dtypes(exclude=float).columns))
        for key, role in self.roles.items():
            if isinstance(role, list) and free.shape[1] > len(role) and _takes(name, self.roles):
                if len(role) == 1 and "successes" in free:
                    return {"successes": name}
                raise self.sheet.error(
                    f"--{key} {','.join(role)} could go with any of {', '.join(free.columns)}: "
                    "name the columns to fit with --columns"
                )
        return dict.fromkeys(free.columns, name)

    def _guessed(self, free: pd.DataFrame) -> dict[str, str]:
        numbers = free.select_dtypes(float)
        if not self.request.options and _are_counts(numbers, bool(self.request.weights)):
            self.notes.append("The numbers are taken for counts: --family says otherwise.")
            text = [name for name in free.columns if name not in numbers] * bool(self.named)
            counts = self._of_family(free.drop(columns=text), "poisson")
            return counts | dict.fromkeys(text, "categorical")
        answers = [name for name in free.columns if _is_answer(free[name])]
        measured = [name for name in numbers.columns if name not in answers]
        if self.request.options and (self.named or not measured):
            measured = list(numbers.columns)
        survey = not measured or len(answers) > 2 * len(measured)
        if not self.named:
            spare = [n for n in free.columns if n not in measured and not (survey and n in answers)]
            free = self._without(free, "text", [name for name in spare if name not in numbers])
            free = self._without(free, "codes", [name for name in spare if name in numbers])
        found = {name: "gaussian" if name in measured else "categorical" for name in free.columns}
        if any(found.get(name) == "categorical" for name in numbers.columns):
            self.notes.append(
                f"Columns of at most {_MOST_CODES} whole numbers are taken for categories: "
                "--family says otherwise."
            )
        return found

    def plan(self) -> Plan:
        free = self._free_columns()
        if not self.named and not self.own:
            free = self._roles_by_name(free)
        spare = [key for key in self.roles if not any(_takes(n, [key]) for n in self.own.values())]
        general = self.general or next((_FAMILY_OF_ROLE[key] for key in spare), None)
        if "levels" in self.request.options and "ordinal" not in self.own.values():
            general = general or "ordinal"
        families = (self._of_family(free, general) if general else self._guessed(free)) | self.own
        if not families:
            reasons = self.left_out | {"identifiers": self.sheet.identifiers}
            why = "; ".join(f"{', '.join(own)}: {reason}" for reason, own in reasons.items() if own)
            raise self.sheet.error(f"no column is left to fit: name some with --columns. {why}")
        said = [name for name in families if self.own.get(name, self.general) == "categorical"]
        if "levels" in self.request.options:
            said += [name for name, family in families.items() if family == "ordinal"]
        self.sheet = self.sheet.as_text(self.sheet.positions(said))
        if not self.roles and (self.sheet.frame[list(families)].nunique() == 1).all():
            raise self.sheet.error(f"every row has the same {', '.join(families)}")
        typed = iter(self.own)  # these keep their order, by which the roles are paired
        rest = [next(typed) if n in self.own else n for n in dict.fromkeys(self.sheet.frame)]
        order = [*self.named, *rest]
        families = dict(sorted(families.items(), key=lambda item: order.index(item[0])))
        roles = {key: self._by_column(key, families) for key in self.roles}
        for key, role in roles.items():
            if len(set(role.values())) > 1:
                pairs = ", ".join(f"{other} for {name}" for name, other in role.items())
                self.notes.append(f"--{key} is {pairs}.")
        reading = Reading(list(families), roles, self.single["subject"], self.single["sample"])
        reading = replace(reading, covariates=self._covariates)
        weights, known = self.single["weights"], self.single["known"]
        if reading.subject and weights:
            raise ValueError("weights do not go with --subject and --sample")
        if not (reading.subject or self.request.pool):
            check_long(self.sheet, reading.used, refuse=bool(roles))
        if not weights:
            doubts.warn_if_histogram(self.sheet, reading.columns, bool(self.named))
        if not (weights or self.named or self.roles):
            doubts.warn_if_counter(self.sheet, [name for name in families if name not in self.own])
        if not (self.request.families or reading.roles):
            doubts.warn_if_trials(self.sheet, reading.columns)
        compared = (
            [known] if known else known_labels(self.sheet, [*reading.used, *self.request.outcomes])
        )
        if known:
            self.left_out.setdefault("known labels", []).append(known)
        reading = reading.with_samples(self.sheet)
        return Plan(self.sheet, reading, families, weights, compared, self.left_out, self.notes)

    def _by_column(self, key: str, families: Mapping[str, str]) -> dict[str, str | float]:
        columns = [column for column, name in families.items() if _takes(name, [key])]
        role = self.roles[key]
        each: list[str | float] = [*role] if isinstance(role, list) else [role]
        if columns and len(each) not in (1, len(columns)):
            raise ValueError(
                f"--{key} names {len(each)} columns for the {len(columns)} of {', '.join(columns)}"
            )
        return dict(zip(columns, each * len(columns), strict=False))


def _takes(family: str, roles: Sequence[str] | Mapping[str, object]) -> bool:
    return any(key.replace("failures", "trials") in family_of(family).roles for key in roles)


def plan_of(sheet: Sheet, request: Request) -> Plan:
    if {"trials", "failures"} <= set(request.roles):
        raise ValueError("give --trials or --failures, not both")
    return _Planner(sheet, request).plan()
