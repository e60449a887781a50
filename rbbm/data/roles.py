"""Which columns of a frame are fitted, and by which family, where the user has not said.

``rbbm fit``, ``rbbm select`` and ``Mixture("auto")`` all come here. The rules are these:

1. Identifiers, known labels, constant columns and free text are left out.
2. Every other column holds answers or measurements (``columns.py``).
3. The measurements are fitted, or the answers if there are no measurements.
4. A table that has much of both, or another plausible reading, raises a ``Question``
   (``doubts.py``).
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from rbbm.data import columns, doubts
from rbbm.data.columns import FEWEST_ITEMS, Content, is_numeric
from rbbm.data.doubts import Families, listed, only
from rbbm.diagnostics import Question

FAMILY_OF_ROLE = {
    "trials": "binomial",
    "failures": "binomial",
    "exposure": "poisson",
    "stderr": "gaussian",
}
OF_ANSWERS = "categorical", "ordinal", "tick-box"
_FAMILY_OF_CONTENT = {
    Content.TEXT: "categorical",
    Content.TICK_BOX: "tick-box",
    Content.CATEGORY: "categorical",
    Content.RATING: "ordinal",
    Content.COUNT: "poisson",
    Content.MEASUREMENT: "gaussian",
}


class Given(NamedTuple):
    """What the user has settled."""

    are_chosen: bool = False  # Whether every column of the frame is to be fitted.
    family: str | None = None  # That of all the columns.
    is_gaussian: bool = False  # Whether a setting such as the covariance calls for measurements.
    open_roles: Collection[str] = tuple(FAMILY_OF_ROLE)  # A column may take these by its name.
    is_weighted: bool = False  # Whether each row has a frequency, as in a histogram.
    has_survey_weights: bool = False
    is_pooled: bool = False  # Whether the rows of a long table are to be taken as they are.
    keeps_codes: bool = False


@dataclass
class Roles:
    families: dict[Hashable, str] = field(default_factory=dict)
    beside: dict[str, Hashable] = field(default_factory=dict)  # The column of "trials" or the like.
    left_out: dict[str, list[Hashable]] = field(default_factory=dict)  # By the reason.

    @property
    def are_measurements(self) -> bool:
        return set(self.families.values()) == {"gaussian"} and not self.beside

    def leave_out(self, frame: pd.DataFrame, why: str, names: Sequence[Hashable]) -> pd.DataFrame:
        """The frame without these columns."""
        if names := [name for name in names if name in frame]:
            self.left_out.setdefault(why, []).extend(names)
        return frame.drop(columns=names)


def plain_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """With numbers as floats, and with other objects as text, as the rules take a frame."""
    frame = frame.infer_objects()
    for i, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            frame.isetitem(i, column.to_numpy(float, na_value=float("nan")))
        elif column.dtype == object:
            frame.isetitem(i, column.map(str, na_action="ignore").astype("string").array)
    return frame


def _families_by_content(frame: pd.DataFrame, given: Given, roles: Roles) -> dict[Hashable, str]:
    contents = columns.contents(frame, given.is_weighted)
    if not given.are_chosen:
        for why, content in ("constant", Content.CONSTANT), ("text", Content.TEXT):
            frame = roles.leave_out(frame, why, [n for n in frame if contents[n] is content])
    families = {
        name: _FAMILY_OF_CONTENT[contents[name]]
        for name in frame
        if contents[name] is not Content.CONSTANT
    }
    # A constant column is here only if the user chose it. Among measurements, it is one of them.
    has_measurements = not families or "gaussian" in families.values()
    for name in [name for name in frame if name not in families]:
        is_measured = has_measurements and is_numeric(frame[name])
        families[name] = "gaussian" if is_measured else "categorical"
    if given.is_gaussian:
        numbers = [name for name in frame if is_numeric(frame[name])]
        measured = [name for name in numbers if families[name] not in OF_ANSWERS]
        families |= dict.fromkeys(numbers if given.are_chosen else measured or numbers, "gaussian")
    return {name: families[name] for name in frame}


def _of_one_family(frame: pd.DataFrame, family: str, roles: Roles) -> dict[Hashable, str]:
    """Every column that the family can take."""

    def is_taken(column: pd.Series) -> bool:
        if family == "ordinal" and isinstance(column.dtype, pd.CategoricalDtype):
            return bool(column.dtype.ordered)
        return family in ("categorical", "tick-box") or is_numeric(column)

    others = [name for name, column in frame.items() if not is_taken(column)]
    return dict.fromkeys(roles.leave_out(frame, "text", others), family)


def _role_by_name(frame: pd.DataFrame, open_roles: Collection[str]) -> tuple[str, Hashable] | None:
    """A column that is named as a role is, with the one column that it can belong to."""
    numbers = [name for name in frame if is_numeric(frame[name])]
    for role in (role for role in open_roles if role in numbers):
        if len(numbers) == 2:
            return role, next(name for name in numbers if name != role)
        if role == "trials" and "successes" in numbers:
            return role, "successes"
    return None


def _mixed_question(frame: pd.DataFrame, answers: Families, measured: Families) -> Question | None:
    """Few categories beside measurements describe the rows. Many may be the data themselves."""
    battery = columns.longest_battery(frame[list(answers)])
    is_a_scale = bool(battery) and frame[battery].nunique().median() > 2
    if len(answers) < FEWEST_ITEMS or not (is_a_scale or len(answers) > len(measured)):
        return None
    cause = (
        f"the table has answers ({listed(answers)}) and measurements ({listed(measured)}), which "
        "may give different groups"
    )
    ways = [only("To fit the answers", answers)]
    if len(answers) / 2 <= len(battery) < len(answers):
        meaning = f"To fit the {len(battery)} answers that seem to be on one scale"
        ways.insert(0, only(meaning, {name: answers[name] for name in battery}))
    families = {**answers, **measured}
    both = {name: families[name] for name in frame if name in families}
    # A command that names its columns is asked nothing more, so doubtful ones are set apart here.
    codes = doubts.numberings(frame, measured)
    if sure := {name: measured[name] for name in measured if name not in codes}:
        ways.append(only("To fit the measurements", sure))
        ways.append(only("To fit both kinds", {n: both[n] for n in both if n not in codes}))
    if codes:
        cause += f". {listed(codes)} may only number the rows or their sources"
        ways.append(only(f"To fit the measurements with {listed(codes)}", measured))
        ways.append(only(f"To fit both kinds with {listed(codes)}", both))
    return Question(cause, ways)


def roles_of(frame: pd.DataFrame, identifiers: Sequence[Hashable], given: Given) -> Roles:
    """Apply the rules. The families are empty if no column is left."""
    roles = Roles()
    if given.are_chosen:
        if given.family:
            return Roles(dict.fromkeys(frame, given.family))
        return Roles(_families_by_content(frame, given, roles))

    keys = None if given.is_weighted else doubts.long_keys(frame, identifiers)
    frame = roles.leave_out(frame, "identifiers", identifiers)
    frame = roles.leave_out(frame, "empty", [name for name in frame if not frame[name].count()])
    if len(labels := columns.known_labels(frame)) < frame.shape[1]:
        frame = roles.leave_out(frame, "known labels", labels)
    # Two columns that cross, with nothing beside them, are the data. So are those of frequencies.
    rest = [name for name in frame if name not in (keys or ())]
    if rest == doubts.named_as_weights(frame[rest]):
        keys = None
    frame = roles.leave_out(frame, "identifiers", keys or ())

    question = None
    if found := _role_by_name(frame, given.open_roles):
        role, name = found
        roles.beside[role], roles.families[name] = role, given.family or FAMILY_OF_ROLE[role]
    elif given.family:
        roles.families = _of_one_family(frame, given.family, roles)
    else:
        roles.families = families = _families_by_content(frame, given, roles)
        answers = {name: own for name, own in families.items() if own in OF_ANSWERS}
        measured = {name: own for name, own in families.items() if own not in OF_ANSWERS}
        if answers and measured and not given.is_gaussian:
            question = _mixed_question(frame, answers, measured)
        if measured and not question:
            roles.families = measured
            roles.leave_out(frame, "codes", [name for name in answers if is_numeric(frame[name])])
            roles.leave_out(frame, "text", [n for n in answers if not is_numeric(frame[n])])
    if not roles.families:
        return roles

    if keys and not given.is_pooled:
        raise doubts.long_question(*keys, roles.families)
    if not (given.is_weighted or given.has_survey_weights):
        doubts.check_histogram(frame, roles.families)
        doubts.check_survey_weights(frame, roles.families)
    if not (given.family or roles.beside):
        doubts.check_companions(frame, roles.families)
    if not (given.keeps_codes or given.family == "categorical"):
        doubts.check_codes(frame, roles.families)
    if question:
        raise question
    if not given.is_weighted:
        doubts.check_numbering(frame, roles.families)
    return roles
