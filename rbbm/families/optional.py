"""The optional ``protocols`` as functions of any family.

Each function asks those parts of the family that have the protocol, and has a default for the rest.
A family that is no mixed table is its own only part. A part that has no ``columns`` is a membership
(``mixture/membership.py``), and comes first. Only the last part can have noise.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Flags, Table
from rbbm.diagnostics import Diagnostic
from rbbm.families import protocols as has
from rbbm.families.base import Family
from rbbm.families.conjugate import ConjugateForm, joined
from rbbm.families.covariance_choice import models_to_try
from rbbm.families.dimension import TrialDesign, too_few_trials
from rbbm.families.effects import Effect
from rbbm.families.entries import LIMITS, Entry, Trait, by_column, by_shape
from rbbm.families.line import Line
from rbbm.families.linear import Linear
from rbbm.families.product import Product, by_part, parameter_name, parts_of, with_parts
from rbbm.kernels.checks import Array

# Degenerate fits, and covariance models.


def is_bounded(family: Family) -> bool:
    """Whether the density is bounded, whatever the parameters."""
    return not any(isinstance(part, has.Unbounded) for part in parts_of(family))


def has_noise(family: Family) -> bool:
    last = parts_of(family)[-1]
    return isinstance(last, has.Noisy) and last.noise


def description(family: Family) -> dict[str, str]:
    """Its "family" and any "covariance" model, as the table of candidates shows them."""
    parts = [part for part in parts_of(family) if part.columns]
    found: dict[str, list[str]] = {"family": []}
    for part in parts:
        own = part.description if isinstance(part, has.Ellipsoidal) else {"family": part.name}
        for key, name in own.items():
            found.setdefault(key, []).append(name)
    return {key: " × ".join(dict.fromkeys(names)) for key, names in found.items()}


def variants(family: Family) -> tuple[list[Family], list[Family]]:
    """The main and the secondary models among which a fit chooses (``covariance_choice.py``).

    All combinations of the parts' models would be too many. So a mixed table's first model has the
    first of each part, and so on. A part that has no secondary models uses its main ones there.
    """
    mains, secondaries = zip(*map(models_to_try, parts_of(family)), strict=True)
    stand_ins = [secondary or main for main, secondary in zip(mains, secondaries, strict=True)]

    def in_step(lists: Sequence[list[Family]], count: int) -> list[Family]:
        return [with_parts(family, [own[i % len(own)] for own in lists]) for i in range(count)]

    return in_step(mains, max(map(len, mains))), in_step(stand_ins, max(map(len, secondaries)))


def regularised(family: Family, on: bool = True) -> Family | None:
    """None if no part can be regularised."""
    parts = parts_of(family)
    if not any(isinstance(part, has.Regularisable) for part in parts):
        return None
    changed = [p.regularised(on) if isinstance(p, has.Regularisable) else p for p in parts]
    return with_parts(family, changed)


def is_regularised(family: Family) -> bool:
    return any(isinstance(p, has.Regularisable) and p.is_regularised for p in parts_of(family))


def for_choice(family: Family) -> Family:
    parts = [p.for_choice() if isinstance(p, has.Ellipsoidal) else p for p in parts_of(family)]
    return with_parts(family, parts)


def diagnostics(family: Family, values: Array, theta: Array) -> Iterator[Diagnostic]:
    for part, own_values, own_theta in by_part(family, values=values, theta=theta):
        if isinstance(part, has.Ellipsoidal | Linear):
            yield from part.diagnostics(own_values, own_theta)


def is_separable(family: Family) -> bool:
    return any(isinstance(part, has.Separable) for part in parts_of(family))


def unbounded(family: Family, statistics: Array) -> dict[str, Flags]:
    found: dict[str, Flags] = {}
    for part, own in by_part(family, statistics=statistics):
        if isinstance(part, has.Separable):
            found |= part.unbounded(own)
    return found


# Probabilities and rates of exactly 0.


def is_discrete(family: Family) -> bool:
    return all(isinstance(part, has.Discrete) for part in parts_of(family) if part.columns)


def has_discrete_part(family: Family) -> bool:
    return any(isinstance(part, has.Discrete) for part in parts_of(family))


def has_zeros(family: Family, theta: Array) -> bool:
    """Whether the components of a discrete family rule something out."""
    return is_discrete(family) and not theta.all()


def on_boundary(family: Family, theta: Array, sums: Array) -> Iterator[Array]:
    """A mixed table has one such theta: the most cautious of each part."""
    if isinstance(family, has.Discrete):
        yield from family.on_boundary(theta, sums)
    elif isinstance(family, Product):
        columns = []
        for part, own, own_sums in by_part(family, theta=theta, statistics=sums):
            options = list(on_boundary(part, own, own_sums))
            columns.append(options[-1] if options else own)
        yield np.hstack(columns)


def off_boundary(family: Family, theta: Array, sums: Array) -> Array:
    columns = []
    for part, own, own_sums in by_part(family, theta=theta, statistics=sums):
        columns.append(part.off_boundary(own, own_sums) if isinstance(part, has.Discrete) else own)
    return np.hstack(columns)


def exposures(family: Family, sums: Array) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for part, own in by_part(family, statistics=sums):
        by_name = part.exposures(own) if isinstance(part, has.Discrete) else {}
        for name, exposure in by_name.items():
            found[parameter_name(family, part, name)] = exposure
    return found


def new_answers(family: Family, table: Table) -> dict[Hashable, Flags]:
    found: dict[Hashable, Flags] = {}
    for part in parts_of(family):
        if isinstance(part, has.HasCategories):
            found |= part.new_answers(part.read(table))
    return found


# What the rows can tell.


def design(family: Family, values: Array) -> TrialDesign | None:
    """The trials behind the rows, if those limit what every column can tell."""
    designs = []
    for part, own in by_part(family, values=values):
        if not isinstance(part, has.LimitedByTrials) or (found := part.design(own)) is None:
            return None
        designs.append(found)
    trials, outcomes, dispersed = zip(*designs, strict=True)
    return TrialDesign(np.hstack(trials), np.hstack(outcomes), all(dispersed))


def unidentified(family: Family, values: Array, k: int) -> str | None:
    """Why rows like these cannot determine a mixture of k components, if they cannot."""
    items = [part for part in parts_of(family) if isinstance(part, has.LimitedByItems)]
    # A part of another kind, or a membership, may identify more components.
    if len(items) == len(parts_of(family)):
        return items[0].too_few_items(k, items[1:])
    found = design(family, values)
    return None if found is None else too_few_trials(found, k)


def moments(family: Family, values: Array) -> Array:
    """For each row, the degree up to which every part reveals the mixing law's moments."""
    each = [
        part.moments(own) if isinstance(part, has.RevealsMoments) else np.zeros(len(values))
        for part, own in by_part(family, values=values)
    ]
    return np.asarray(np.min(each, axis=0))


def conjugate(family: Family, values: Array, repeats: Array) -> ConjugateForm | None:
    forms = []
    for part, own in by_part(family, values=values):
        if not isinstance(part, has.Conjugate) or (form := part.conjugate(own, repeats)) is None:
            return None
        forms.append(form)
    return forms[0] if len(forms) == 1 else joined(forms)


def effect(family: Family) -> Effect | None:
    return family.effect if isinstance(family, has.HasEffect) else None


def line(family: Family, values: Array) -> Line | None:
    if len(family.columns) == 1 and isinstance(family, has.OneParameter):
        return family.line(values)
    return None


def wider(family: Family, values: Array) -> Family | None:
    """None if no part has a wider family."""
    if not any(isinstance(part, has.FixedVariance) for part in parts_of(family)):
        return None
    each = by_part(family, values=values)
    return with_parts(
        family, [p.wider(own) if isinstance(p, has.FixedVariance) else p for p, own in each]
    )


# Rows as points, and simulated rows.


def positions(family: Family, values: Array) -> Array:
    """The rows as points. By default a row's point is the theta of a component started at it.

    The parts of a mixed table are scaled so that the widest column of each has the variance 1.
    """
    each = []
    for part, own in by_part(family, values=values):
        if not part.columns:
            continue
        if isinstance(part, has.Positioned):
            each.append(part.positions(own))
        else:
            each.append(part.start(own, np.tile(part.initial, (len(own), 1))))
    if len(each) == 1:
        return np.asarray(each[0])
    return np.hstack([own / (own.std(axis=0).max() or 1) for own in each])


def anchors(family: Family, values: Array) -> tuple[Array, NDArray[np.intp]]:
    """The entries of theta that a component takes from the row at which it starts.

    The first result has them for each row, with NaN for what that row cannot tell. The second has
    their indices in theta. A covariance is left out, since no row tells it and it is large.
    """
    if isinstance(family, has.Ellipsoidal):
        return np.ascontiguousarray(values[:, : family.d]), np.arange(family.d)
    each, places, offset = [], [], 0
    for part, own in by_part(family, values=values):
        width = len(part.initial)
        n_taken = part.d if isinstance(part, has.Ellipsoidal) else width
        each.append(part.start(own, np.full((len(own), n_taken), np.nan)))
        places.append(np.arange(offset, offset + n_taken))
        offset += width
    return np.ascontiguousarray(np.hstack(each)), np.concatenate(places)


def subset_size(family: Family) -> int:
    """The random rows to which a component's start is fitted, or 0 if one row is enough."""
    last = parts_of(family)[-1]
    return last.subset_size if isinstance(last, has.StartedFromSubsets) else 0


def redrawn(
    family: Family, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
) -> Array:
    """New rows from the components that the labels name. Each keeps its missing cells."""
    drawn = []
    for part, own_values, own_theta in by_part(family, values=values, theta=theta):
        if isinstance(part, has.Redrawn):
            drawn.append(part.redrawn(own_values, own_theta, labels, rng))
            continue
        # Adding this to the drawn cells blanks those that are missing in the real rows.
        gaps = np.where(part.observed(own_values), 0, np.nan).T
        cells = part.draw(Table(list(gaps), part.columns), own_theta, labels, rng)
        drawn.append(part.encode(Table(list(cells + gaps), part.columns)))
    return np.hstack(drawn)


# The parameters as people read them.


def sort_keys(family: Family, theta: Array) -> Array:
    """The columns by which components are put in order, the first before the others."""
    each = [(part, own) for part, own in by_part(family, theta=theta) if part.columns]
    return np.hstack(
        [p.sort_keys(own) if isinstance(p, has.Ellipsoidal) else own for p, own in each]
    )


def profile(family: Family, theta: Array) -> list[Trait]:
    traits: list[Trait] = []
    for part, own in by_part(family, theta=theta):
        if isinstance(part, has.Profiled):
            traits += part.profile(own)
        else:
            traits += by_column(part.parameters(own), part.columns)
    return traits


def entries(family: Family, theta: Array) -> Iterator[Entry]:
    for part, own in by_part(family, theta=theta):
        if isinstance(part, has.Itemised):
            found = part.entries(own)
        else:
            found = by_shape(part.parameters(own), part.columns, LIMITS)
        for entry in found:
            yield entry._replace(parameter=parameter_name(family, part, entry.parameter))


def ellipsoids(family: Family, theta: Array) -> has.Ellipsoids | None:
    from scipy.linalg import block_diag

    each = by_part(family, theta=theta)
    found = [part.ellipsoids(own) for part, own in each if isinstance(part, has.Ellipsoidal)]
    if not found:
        return None
    names, centres, matrices = zip(*found, strict=True)
    blocks = [block_diag(*own) for own in zip(*matrices, strict=True)]
    return sum(names, ()), np.hstack(centres), np.array(blocks)
