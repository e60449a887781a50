"""The *units* of a mixture, each of which belongs to one component: rows, or else subjects.

A subject is the unit of the likelihood, of the scores, of the bootstrap and of the BIC's n.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.data.dataset import WeightedRows
from rbbm.data.subjects import owners_of
from rbbm.diagnostics import Message, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.product import by_part, parts_of, with_parts
from rbbm.families.regression import Regression
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.logit import drawn_labels, logit_of


class Units(NamedTuple):
    """The ``values`` of some units, for a ``family`` that holds any records of theirs."""

    family: Family
    values: Array
    rows: WeightedRows  # The first row of each unit.
    of_rows: NDArray[np.intp]  # The unit of each row.

    def check_constant(self, cells: Array, rows: WeightedRows, what: Message | str) -> None:
        """Refuse ``cells``, which have a row for each of the ``rows``, if they vary in a unit."""
        firsts = np.unique(self.of_rows, return_index=True)[1]
        varies = ~np.isclose(cells, cells[firsts][self.of_rows], 1e-9, 0, equal_nan=True)
        if varies.any():
            row = int(varies.reshape(len(cells), -1).any(axis=1).argmax())
            name = rows.table.select([subject_of(self.family)]).columns[0][row]
            raise error(
                "{what} must be the same in all the rows of a subject, and is not for {name}",
                what=what,
                name=f"{name:.15g}" if isinstance(name, float) else repr(name),
            )


def subject_of(family: Family) -> Hashable:
    """The column of subjects, or None."""
    last = parts_of(family)[-1]
    return last.subject if isinstance(last, Regression) else None


def rows_per_unit(family: Family) -> float:
    last = parts_of(family)[-1]
    if isinstance(last, Regression) and last.subjects is not None:
        return len(last.subjects.records) / len(last.subjects)
    return 1


def distinct_subjects(family: Family, values: Array) -> tuple[Array, NDArray[np.intp]]:
    """Of values in which each row has its subject's: those of each subject, and each row's."""
    *_, (_, own) = by_part(family, values=values)
    _, firsts, of_rows = np.unique(own[:, 0], return_index=True, return_inverse=True)
    return values[firsts], of_rows


def units_of(family: Family, rows: WeightedRows) -> Units:
    """The cells of a row of weight 0 are not looked at."""
    table, subject = rows.table.blanked(rows.weights == 0), subject_of(family)
    if subject is None:
        return Units(family, family.encode(family.read(table)), rows, np.arange(len(table)))

    owners = owners_of(rows.table, subject)
    *memberships, regression = parts_of(family)
    assert isinstance(regression, Regression)
    regression, values = regression.with_subjects(table, owners)
    firsts = np.unique(owners, return_index=True)[1]
    units = Units(with_parts(family, [*memberships, regression]), values, rows.take(firsts), owners)
    units.check_constant(rows.weights, rows, "the weight")
    if logit := logit_of(family):
        covariates = logit.encode(table)
        plain = logit.design.plain_matrix(table, rows.weights > 0)
        for name, column in zip(logit.design.names, plain.T, strict=True):
            units.check_constant(column, rows, Message("{name} in {membership}", name=name))
        units = units._replace(values=np.hstack([covariates[firsts], values]))
    return units


def simulated(
    family: Family, like: Array, estimate: Estimate, rng: np.random.Generator
) -> tuple[Family, Array]:
    """New units from a mixture, with the covariates, trials and gaps of the values ``like``."""
    labels = drawn_labels(family, like, estimate, rng)
    if subject_of(family) is None:
        return family, optional.redrawn(family, like, estimate.theta, labels, rng)
    *others, (regression, own, theta) = by_part(family, values=like, theta=estimate.theta)
    regression, values = regression.redrawn_subjects(own, theta, labels, rng)
    parts = [*(part for part, *_ in others), regression]
    return with_parts(family, parts), np.hstack([*(kept for _, kept, _ in others), values])
