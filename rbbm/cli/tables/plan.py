"""What ``rbbm fit`` models: the columns and families of the options, and the rest by the rules.

The rules are those of ``rbbm/data/roles.py``.
"""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import pandas as pd

from rbbm.cli.tables import long
from rbbm.cli.tables.answers import as_answers
from rbbm.cli.tables.codes import missing_codes, without_codes
from rbbm.cli.tables.reading import FileRows, Reading, Role
from rbbm.cli.tables.sheet import Sheet
from rbbm.data import columns, doubts
from rbbm.data.roles import FAMILY_OF_ROLE, OF_ANSWERS, Given, Roles, roles_of
from rbbm.families.base import Family
from rbbm.families.names import family_of

_GUESSES = {
    "categorical": "Columns of a few whole numbers are taken for categories",
    "ordinal": "Columns on one scale within 0 to 10 are taken for ordered ratings",
    "poisson": "The numbers are taken for counts",
    "tick-box": "An empty cell is taken for a box that was not ticked",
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
    missing: Sequence[str]  # each CODE, or COLUMNS=CODE
    keep_codes: bool
    is_survey: bool  # Whether the weights are design weights, and not frequencies.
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
        answers = [name for name, family in self.families.items() if family in OF_ANSWERS]
        return self.reading.rows(self.sheet, dict.fromkeys(answers))

    def family(self, options: Mapping[str, Any]) -> Family:
        """Each option and role goes to the parts that have a field of its name."""
        parts: dict[Any, Family] = {}
        unused = set(options) | set(self.reading.roles)
        for name in dict.fromkeys(self.families.values()):
            fitted = [column for column, own in self.families.items() if own == name]
            family = family_of(name)
            takes = {f.name for f in fields(family)}
            given = {**options, **self.reading.sources(fitted, takes)}
            unused -= takes | ({"failures"} if "trials" in takes else set())
            given = {key: value for key, value in given.items() if key in takes}
            parts[tuple(self.reading.widened(fitted))] = replace(family, **given)
        if unused:
            names = " or ".join(dict.fromkeys(self.families.values()))
            raise ValueError(f"--{min(unused)} does not go with the {names} family")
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


def known_labels(sheet: Sheet, used: Sequence[str]) -> list[str]:
    """The other columns that could say which group a row is in, those named so first."""
    frame = sheet.frame.loc[:, ~sheet.frame.columns.duplicated(keep=False)]
    rest = [name for name in frame.columns if name not in (*used, *sheet.identifiers)]
    named = [str(name) for name in columns.known_labels(frame) if name in rest]
    text = [name for name in rest if frame[name].dtype != float and name not in named]
    few = [name for name in text if frame[name].nunique() <= columns.MOST_ANSWERS]
    return [name for name in named + few if frame[name].nunique() > 1]


class _Planner:
    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self.request = sheet, request
        self.notes: list[str] = []
        options = "weights", "known", "subject", "sample"
        self.single = {key: one_column(sheet, key, getattr(request, key)) for key in options}
        self.roles = {key: role_of(sheet, key, text) for key, text in request.roles.items()}
        self.named = names_of(sheet, request.columns)
        self._covariates = list(request.covariates)
        for name in self._covariates:
            if name not in sheet.frame.columns:
                listed = ", ".join(sheet.frame.columns)
                raise sheet.error(f"there is no column {name!r}; the columns are: {listed}")
        self.general: str | None = None
        self.own: dict[str, str] = {}
        for entry in request.families:
            wanted, _, name = entry.rpartition("=")
            name = family_of(name.strip()).name
            if not wanted and self.general not in (None, name):
                raise ValueError("only one --family can be for all columns: write COLUMNS=NAME")
            self.general = self.general if wanted else name
            for column in names_of(sheet, [wanted] if wanted else []):
                if self.own.setdefault(column, name) != name:
                    raise ValueError(f"column {column!r} is given two families")
        # A code such as 0 is a true value among known labels, weights and keys.
        spared = [*sheet.identifiers, *filter(None, self.single.values())]
        spared += map(str, columns.known_labels(sheet.frame) if request.missing else [])
        chosen = [*self.named, *self.own]
        self.codes = missing_codes(sheet, request.missing, set(spared) - set(chosen))
        self.sheet = without_codes(sheet, self.codes)

    def _free_columns(self) -> pd.DataFrame:
        """Those that have neither a job nor a family yet."""
        sheet, ignored = self.sheet, names_of(self.sheet, self.request.ignore)
        jobs = {name: key for key, name in self.single.items() if name}
        jobs |= {name: "ignore" for name in ignored if name not in jobs}
        jobs |= dict.fromkeys(names_of(sheet, self.request.outcomes), "distal")
        jobs |= dict.fromkeys(self._covariates, "formula")
        for key, role in self.roles.items():
            jobs |= dict.fromkeys(role if isinstance(role, list) else [], key)
        for name in (*self.named, *self.own):
            if name in jobs:
                job = "a covariate" if name in self._covariates else f"given to --{jobs[name]}"
                raise ValueError(f"column {name!r} cannot be both fitted and {job}")
        names = [
            n for n in self.named or sheet.frame.columns if n not in jobs and n not in self.own
        ]
        for name, count in Counter(names).items():
            if count > 1 and name not in sheet.identifiers:
                raise sheet.error(f"several columns are named {name!r}: rename them")
        frame = sheet.without_bad_cells()
        return frame.loc[:, ~frame.columns.duplicated()][list(dict.fromkeys(names))]

    def _general_family(self) -> str | None:
        """That of the columns which have none of their own, if the options imply one."""
        spare = [key for key in self.roles if not any(_takes(n, [key]) for n in self.own.values())]
        general = self.general or next((FAMILY_OF_ROLE[key] for key in spare), None)
        if "levels" in self.request.options and "ordinal" not in self.own.values():
            return general or "ordinal"
        return general

    def _by_the_rules(self, free: pd.DataFrame, general: str | None) -> Roles:
        request, identifiers = self.request, self.sheet.identifiers
        has_frequencies = bool(request.weights) and not request.is_survey
        if has_frequencies and not self.own and set(free) <= set(identifiers):
            # The values of a histogram count up, as an identifier does.
            values = list(free.select_dtypes(float))[-1:]
            identifiers = [name for name in identifiers if name not in values]
        open_roles = family_of(general).roles if general else FAMILY_OF_ROLE
        if general and "trials" in open_roles:
            open_roles = (*open_roles, "failures")
        has_levels = general == "ordinal" and "levels" in request.options
        given = Given(
            are_chosen=bool(self.named),
            family="categorical" if has_levels else general,
            is_gaussian=bool(set(request.options) - {"levels"}),
            open_roles=() if self.roles or self.own else open_roles,
            is_weighted=has_frequencies,
            has_survey_weights=request.is_survey,
            is_pooled=request.pool or bool(self.single["subject"]),
            keeps_codes=request.keep_codes,
        )
        found = roles_of(free, identifiers, given)
        if has_levels:
            levels, names = request.options["levels"], list(map(str, found.families))
            answers = as_answers(self.sheet, dict.fromkeys(names, levels)).frame
            others = [n for n in names if not (self.named or answers[n].isin(levels).any())]
            kept = found.leave_out(answers[names], "none of --levels", others)
            found.families = dict.fromkeys(kept, "ordinal")
        return found

    def _without_traits_of_subjects(self, free: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """In a long table, a column that never changes would be fitted once for each sample."""
        if self.named or not self.single["subject"]:
            return free, []
        changes = free.groupby(self.sheet.frame[self.single["subject"]]).nunique().max() > 1
        traits = [name for name in free.columns if not changes[name]] if changes.any() else []
        return free.drop(columns=traits), traits

    def _paired(self, families: dict[str, str]) -> dict[str, str]:
        """A role's columns go with as many of the ``families``' columns, and never with more."""
        for key, role in self.roles.items():
            takers = [name for name in families if _takes(families[name], [key])]
            if isinstance(role, list) and len(takers) > len(role):
                if len(role) == 1 and "successes" in families:
                    return {"successes": families["successes"]}
                raise self.sheet.error(
                    f"--{key} {','.join(role)} could go with any of {', '.join(takers)}: "
                    "name the columns to fit with --columns"
                )
        return families

    def _in_order(self, families: dict[str, str]) -> dict[str, str]:
        """That of the options, by which the roles are paired, and then that of the file."""
        typed = iter(self.own)
        rest = [next(typed) if n in self.own else n for n in dict.fromkeys(self.sheet.frame)]
        place = {name: i for i, name in enumerate(dict.fromkeys([*self.named, *rest]))}
        return dict(sorted(families.items(), key=lambda item: place[item[0]]))

    def _check_chosen(self, reading: Reading, families: Mapping[str, str]) -> None:
        """The rules have looked at the columns that they chose. These are the user's own."""
        request, frame = self.request, self.sheet.frame
        frame = frame.loc[:, ~frame.columns.duplicated()]
        if not (reading.subject or request.pool):
            # Measurements are often pooled on purpose, and reads from several samples hardly ever.
            if reading.roles and (keys := long.unused_keys(self.sheet, reading.used)):
                raise doubts.long_question(*keys, {**families})  # type: ignore[dict-item]
            long.warn_if_long(self.sheet, reading.used)
        if not request.keep_codes:
            chosen: dict[Hashable, str] = {
                name: families[name]
                for name in (*self.named, *self.own)
                if self.own.get(name, self.general) not in ("categorical", "tick-box")
            }
            beside = [*reading.covariates, *request.outcomes]
            beside = [name for name in beside if name not in self.sheet.identifiers]
            doubts.check_codes(frame, chosen | dict.fromkeys(beside, "gaussian"))
        counts = doubts.named_as_weights(frame.drop(columns=reading.used))
        if counts and self.named and not request.weights:
            advice = f"if the file is a histogram, pass --weights {counts[0]}"
            warnings.warn(f"each row counts once: {advice}", stacklevel=1)

    def plan(self) -> Plan:
        general = self._general_family()
        free, traits = self._without_traits_of_subjects(self._free_columns())
        found = self._by_the_rules(free, general)
        left_out = {why: list(map(str, names)) for why, names in found.left_out.items()}
        if traits:
            left_out["the same throughout a subject"] = traits
        guessed = {str(name): family for name, family in found.families.items()}
        families = self._in_order((guessed if self.named else self._paired(guessed)) | self.own)
        if not families:
            if free.columns.size and free.columns.size == len(left_out.get("constant", ())):
                raise self.sheet.error(f"every row has the same {', '.join(free.columns)}")
            why = "; ".join(f"{', '.join(own)}: {reason}" for reason, own in left_out.items())
            raise self.sheet.error(f"no column is left to fit: name some with --columns. {why}")
        for role, name in found.beside.items():
            self.roles[role] = [str(name)]
            self.notes.append(f"The column {name} is taken for --{role}.")
        if not (general or found.beside):
            unclear = [n for n in guessed if guessed[n] == "tick-box" or free[n].dtype == float]
            for family in (own for own in _GUESSES if own in {guessed[n] for n in unclear}):
                self.notes.append(f"{_GUESSES[family]}; --family can change that.")
            if guessed and all(_may_count(free[name], own) for name, own in guessed.items()):
                self.notes.append(
                    "The whole numbers are taken for measurements; for counts, see --family."
                )

        said = [name for name in families if self.own.get(name, self.general) == "categorical"]
        if "levels" in self.request.options:
            said += [name for name, family in families.items() if family == "ordinal"]
        self.sheet = self.sheet.as_text(self.sheet.positions(said))
        is_constant = self.sheet.frame[list(families)].nunique() == 1
        if is_constant.all() and not self.roles and "tick-box" not in families.values():
            raise self.sheet.error(f"every row has the same {', '.join(families)}")
        roles = {key: self._by_column(key, families) for key in self.roles}
        for key, role_of_column in roles.items():
            if len(set(role_of_column.values())) > 1:
                pairs = ", ".join(f"{other} for {own}" for own, other in role_of_column.items())
                self.notes.append(f"--{key} is {pairs}.")
        reading = Reading(list(families), roles, self.single["subject"], self.single["sample"])
        reading = replace(reading, covariates=self._covariates)
        codes = {name: own for name, own in self.codes.items() if name in reading.values}
        reading = replace(reading, missing=codes)
        weights, known = self.single["weights"], self.single["known"]
        if reading.subject and weights:
            raise ValueError("weights do not go with --subject and --sample")
        self._check_chosen(reading, families)
        used = [*reading.used, *self.request.outcomes]
        compared = [known] if known else known_labels(self.sheet, used)
        if known:
            left_out.setdefault("known labels", []).append(known)
        reading = reading.with_samples(self.sheet)
        return Plan(self.sheet, reading, families, weights, compared, left_out, self.notes)

    def _by_column(self, key: str, families: Mapping[str, str]) -> dict[str, str | float]:
        takers = [column for column, name in families.items() if _takes(name, [key])]
        role = self.roles[key]
        each: list[str | float] = [*role] if isinstance(role, list) else [role]
        if takers and len(each) not in (1, len(takers)):
            raise ValueError(
                f"--{key} names {len(each)} columns for the {len(takers)} of {', '.join(takers)}"
            )
        return dict(zip(takers, each * len(takers), strict=False))


def _may_count(column: pd.Series, family: str) -> bool:
    return family == "gaussian" and columns.is_whole(column) and column.min() >= 0


def _takes(family: str, roles: Sequence[str] | Mapping[str, object]) -> bool:
    return any(key.replace("failures", "trials") in family_of(family).roles for key in roles)


def plan_of(sheet: Sheet, request: Request) -> Plan:
    if {"trials", "failures"} <= set(request.roles):
        raise ValueError("give --trials or --failures, not both")
    return _Planner(sheet, request).plan()
