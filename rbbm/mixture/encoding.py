"""A data set as a family reads it. Few rows are encoded once, and many again in each pass."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbbm.data.dataset import SAMPLED, Dataset, RowLimit, WeightedRows
from rbbm.data.distinct import distinct_rows
from rbbm.data.overview import overview, tallied
from rbbm.data.table import Table
from rbbm.diagnostics import CellError, Message, error
from rbbm.families.base import Family
from rbbm.families.gaussian import Gaussian
from rbbm.families.growth import Growth
from rbbm.families.measured import GaussianRegression
from rbbm.families.product import parts_of
from rbbm.kernels.checks import Array
from rbbm.mixture.limits import check_columns
from rbbm.mixture.membership import Membership, with_membership
from rbbm.mixture.sample import Sample, collapsed
from rbbm.mixture.stream import Stream, stream_of
from rbbm.mixture.units import subject_of, units_of

# Many rows are tallied, and not streamed, if at most this many of them are distinct.
TALLIED = RowLimit(2**13, 2**18, 2**20)
# A task that cannot be streamed may hold a table of this many cells.
MOST_HELD_CELLS = 2**23
# If a larger share of a sample's rows are distinct, a tally of all the rows would overflow.
_MOSTLY_DISTINCT = 0.95


@dataclass(frozen=True, eq=False)
class Encoded:
    """``rows`` are what a fit needs. ``values`` has every row in order, if they are held."""

    dataset: Dataset
    rows: Sample | Stream
    values: Array | None = None

    @property
    def family(self) -> Family:
        """As it has learnt from the data."""
        return self.rows.family

    def for_gaussian(self, family: Gaussian | GaussianRegression) -> "Encoded":
        """The same rows for a variant of their Gaussian family, with or without noise."""
        rows = self.rows
        if isinstance(rows, Sample):
            rows = replace(rows, family=family, values=family.recoded(rows.values))
        else:
            rows = rows.for_family(family, family.recoded(rows.drawn.values))
        values = None if self.values is None else family.recoded(self.values)
        return Encoded(self.dataset, rows, values)


def refuse_other_roles(family: Family, roles: Iterable[str]) -> None:
    """Refuse anything known beside the cells, such as trials, that the family has no use for."""
    for role in roles:
        if role not in family.roles:
            raise error("the {name} family takes no {role}", name=family.name, role=role)


def _learnt(
    family: Family,
    columns: Sequence[Hashable] | None,
    membership: Membership | None,
    table: Table,
    weights: Array,
) -> Family:
    """The family as it has learnt from these rows, joined to any membership."""
    of_membership = membership.roles if membership else ()
    refuse_other_roles(family, [role for role in table.known if role not in of_membership])
    own = table if columns is None else table.select(columns)
    if membership is None:
        return family.fitted_to(own, weights)
    family = family.fitted_to(_without(own, membership.covariates, family), weights)
    return with_membership(family, membership.fitted_beside(family, table, weights))


def _without(table: Table, covariates: Sequence[str], family: Family) -> Table:
    """What is left for the family. A covariate stays if it is also the trials, or the like."""
    if family.names_its_columns or not covariates:
        return table
    beside = {str(name) for role in family.roles for name in np.ravel(getattr(family, role))}
    names = [name for name in table.names if str(name) not in set(covariates) - beside]
    if not names:
        raise error("every column is in {membership}, so none is left to model")
    return table.select(names)


_Learn = Callable[[Table, Array], Family]


def _held(learn: _Learn, rows: WeightedRows) -> tuple[Sample, Array]:
    """The sample, and the values of every row."""
    family, values, first_rows, of_rows = units_of(learn(rows.table, rows.weights), rows)
    sample = collapsed(family, values, first_rows)
    if isinstance(last := parts_of(family)[-1], Growth):
        last.check_rows()
    rows.table.select(family.columns).refuse_empty(family.observed(sample.values))
    return sample, values if subject_of(family) is None else values[of_rows]


def _whole(learn: _Learn, dataset: Dataset) -> Encoded:
    sample, values = _held(learn, dataset.whole)
    return Encoded(dataset, sample, values if dataset.whole.weights.all() else None)


def encode(
    dataset: Dataset,
    family: Family,
    *,
    columns: Sequence[Hashable] | None = None,
    membership: Membership | None = None,
    held_for: Message | str | None = None,
) -> Encoded:
    """The family learns from the data set, or from these ``columns`` of it, and encodes it.

    Many rows are tallied if they repeat enough. Otherwise they are streamed, unless they must be
    ``held_for`` some task.
    """
    d = len(dataset.names)
    check_columns(d)
    learn = partial(_learnt, family, columns, membership)
    if dataset.is_small or subject_of(family) is not None:  # A subject's rows may lie anywhere.
        return _whole(learn, dataset)

    # The family learns from a sample of the rows.
    size = SAMPLED.at(d)
    seen = overview(dataset, size)
    drawn = seen.rows()
    learnt = learn(drawn.table, drawn.weights * (size / dataset.source.total))

    # Categories take a column for each answer, so the encoded rows may allow only a smaller sample.
    width = learnt.kernel(1).n_columns
    thinning = size // SAMPLED.at(width)
    if thinning > 1:
        drawn = overview(dataset, size // thinning).rows()
    drawn = drawn.take(np.flatnonzero(drawn.weights))
    values = learnt.encode(learnt.read(drawn.table))

    rows_repeat = len(distinct_rows(values, drawn.weights)[0]) < _MOSTLY_DISTINCT * len(values)
    if rows_repeat and (distinct := tallied(dataset, seen.extremes, TALLIED.at(width))):
        try:
            return Encoded(dataset, _held(learn, distinct)[0])
        except CellError:
            stream_of(dataset, learnt, values, drawn)  # This names the row in the user's table.
            raise
    if not held_for:
        return Encoded(dataset, stream_of(dataset, learnt, values, drawn))
    cells = dataset.n_rows * d
    if cells > MOST_HELD_CELLS:
        raise error(
            "{task} needs the rows in memory, and takes at most {most:,} cells unless the rows "
            "repeat, but {X} has {cells:,}: fit a sample of the rows, or leave that setting out",
            task=held_for,
            most=MOST_HELD_CELLS,
            cells=cells,
        )
    return _whole(learn, dataset)
