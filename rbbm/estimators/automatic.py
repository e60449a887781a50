"""The family "auto": the columns and the families that ``rbbm fit`` would choose."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from rbbm.data.dataset import Dataset
from rbbm.data.formula import terms_of
from rbbm.diagnostics import Diagnostic, InputError, Kind
from rbbm.families.names import family_of
from rbbm.fitting import Settings
from rbbm.kernels.frames import is_pandas

if TYPE_CHECKING:
    from rbbm.data.roles import Roles


class Resolved(NamedTuple):
    dataset: Dataset  # It has only the columns that are used.
    settings: Settings
    diagnostics: tuple[Diagnostic, ...] = ()


def _frame_of(dataset: Dataset) -> Any:
    """The rows that the rules look at: all of a pandas frame, or else a sample if they are many."""
    import pandas as pd

    if is_pandas(dataset.X):
        return pd.DataFrame(dataset.X)
    table = dataset.sample().table
    return pd.DataFrame(dict(zip(table.names, table.columns, strict=True)))


def _family_for(found: "Roles") -> Any:
    """One family, or for a mixed table a dict from the columns of each family to that family."""
    by_columns = {}
    for kind in dict.fromkeys(found.families.values()):
        columns = tuple(name for name, own in found.families.items() if own == kind)
        by_columns[columns] = replace(family_of(kind), **found.beside)  # type: ignore[arg-type]
    if found.are_measurements:
        return None  # The estimator's own default applies.
    return by_columns if len(by_columns) > 1 else next(iter(by_columns.values()))


def resolved(dataset: Dataset, settings: Settings) -> Resolved:
    """With a definite family in the place of "auto". Other settings come back as they are."""
    if not settings.is_automatic:
        return Resolved(dataset, settings)
    from rbbm.data import columns, doubts, roles  # These load pandas.

    if dataset.known:
        raise InputError(f"family='auto' takes no {', '.join(dataset.known)}: name the family")
    for name, count in Counter(dataset.names).items():
        if count > 1:
            raise InputError(f"several columns are named {name!r}: rename them", name)
    covariates = terms_of(settings.membership or "1", "membership").variables
    frame = roles.plain_frame(_frame_of(dataset))
    identifiers = columns.identifiers(frame)
    free = frame[[name for name in frame if str(name) not in covariates]]
    has_weights, is_survey = dataset.weights.values is not None, dataset.weights.is_survey
    given = roles.Given(
        is_weighted=has_weights and not is_survey, has_survey_weights=has_weights and is_survey
    )
    found = roles.roles_of(free, identifiers, given)
    reasons = "; ".join(f"{doubts.listed(own)} as {why}" for why, own in found.left_out.items())
    if not found.families:
        raise InputError(f"family='auto' leaves out every column ({reasons}): name a family")

    left_out = tuple(name for names in found.left_out.values() for name in names)
    # Beside the modelled columns, the fit needs any trials or exposures, and the covariates.
    needed = {*found.families, *found.beside.values()}
    used = [name for name in frame if name in needed or name not in free]
    if len(used) < frame.shape[1]:
        if not dataset.named:
            raise InputError(
                f"family='auto' would leave out the columns {reasons}: pass a frame with names"
            )
        dataset = replace(dataset, X=dataset.X[used], names=tuple(used))
    if "failures" in found.beside:
        raise InputError("a column holds failures: pass the successes, with their sum as trials")
    family = _family_for(found)
    message = f"family='auto' leaves out {reasons}"
    diagnostics = (Diagnostic(Kind.COLUMN_LEFT_OUT, message, left_out),) if left_out else ()
    return Resolved(dataset, settings._replace(family=family), diagnostics)
