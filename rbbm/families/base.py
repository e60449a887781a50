"""What the engine asks of a kind of component."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native.mixture import Kernel
from rbbm.families.chart import Chart
from rbbm.families.conjugate import ConjugateForm
from rbbm.families.dimension import Design, too_few_trials
from rbbm.families.effects import Effect
from rbbm.families.entries import LIMITS, Entry, Limits, by_shape
from rbbm.families.line import Line
from rbbm.families.table import Columns, Flags, Table
from rbbm.kernels.checks import Array

if TYPE_CHECKING:
    from rbbm.families.gaussian import Elliptical

Source = str | Sequence[str] | float | None
"""Where something known beside the cells is found: in a frame's named columns, or as a number."""

BY_NAME: dict[str, type["Family"]] = {}
"""Every family that has been defined with a ``name``."""


class Trait(NamedTuple):
    """What a parameter says of one column: a line of a table, or a place in a figure."""

    column: Hashable  # None where it is about no one column
    parameter: str
    values: Array  # (k,)
    spread: tuple[str, Array] | None = None  # by name, how the column varies about the values
    category: str | None = None


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A kind of component. To add one of your own, derive from ``ExponentialFamily``.

    ``theta`` has a row of parameters for each component, in a form of the family's choosing, and
    ``values`` are the rows of a table as the family encodes them. A fit makes a copy of the family
    that has ``learnt`` what it needs of the training data, such as their columns and scales.

    Examples
    --------
    >>> import rbbm
    >>> family = rbbm.Mixture("poisson", 1).fit([0, 2, 4]).family_
    >>> family, isinstance(family, rbbm.families.Family)
    (Poisson(), True)
    """

    name: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ()  # what it takes beside the cells, such as "trials"
    bounded: ClassVar[bool] = True  # whether the density is, whatever the parameters
    discrete: ClassVar[bool] = True
    limits: ClassVar[Mapping[str, Limits]] = LIMITS  # of the parameters, by name

    learnt: Mapping[str, Any] = field(default_factory=dict, compare=False, kw_only=True)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            if cls.name in BY_NAME and BY_NAME[cls.name].__module__.startswith("rbbm."):
                cls.name = f"own {cls.name}"
            BY_NAME[cls.name] = cls

    def __repr__(self) -> str:
        given = (f for f in fields(self) if f.compare and getattr(self, f.name) != f.default)
        options = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in given)
        return f"{type(self).__name__}({options})"

    @property
    def description(self) -> dict[str, str]:
        """What tells it from the other candidates of a fit, by the names of a table's columns."""
        return {"family": self.name}

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Those of the training data that it models."""
        return tuple(self.learnt["columns"])

    def read(self, table: Table) -> Table:
        """The columns that it models, with what is known beside them."""
        known = dict(table.known)
        used: list[str] = []
        for role in self.roles:
            source = getattr(self, role)
            names = [source] if isinstance(source, str) else source
            if isinstance(names, Sequence) and all(isinstance(name, str) for name in names):
                used += names
                absent = set(names).isdisjoint(table.names) and self.learnt.get(role) is not None
                source = None if role in known or absent else table.select(names).numbers()
            source = self.learnt.get(role) if source is None else source
            if source is not None:
                known.setdefault(role, source)
        own = self.learnt.get("columns") or [name for name in table.names if name not in used]
        if not own:
            raise ValueError(f"the table has no column besides {used}")
        return replace(table if tuple(own) == table.names else table.select(own), known=known)

    @property
    def settings(self) -> dict[str, Any]:
        """All its attributes, from which ``restored`` makes it again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restored(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**settings)

    def having(self, learnt: Mapping[str, Any]) -> Self:
        return self.restored(self.settings | {"learnt": learnt})

    def fitted_to(self, table: Table, weights: Array) -> "Family":
        """A copy that has learnt from these data, and forgotten any others."""
        table = self.having({}).read(table.blanked(weights == 0))
        learnt: dict[str, Any] = {"columns": table.names}
        for role in set(self.roles) & set(table.known):  # a common value serves new rows too
            given = table.beside(role)
            learnt[role] = given[:1].copy() if (given == given[0]).all() else None
        return self.having(learnt | self.learn(table, weights))

    def learn(self, table: Table, weights: Array) -> dict[str, Any]:
        """Arrays, and whatever JSON can hold."""
        return {}

    @abstractmethod
    def encode(self, table: Table) -> Array:
        """The ``values`` of a table that it has ``read``. Refuses a cell that it cannot take."""

    @abstractmethod
    def observed(self, values: Array) -> Flags:
        """Which cells tell anything, (n, d)."""

    @abstractmethod
    def log_base(self, values: Array) -> Array:
        """The part of each row's log density that is free of the parameters."""

    @abstractmethod
    def kernel(self, k: int) -> Kernel:
        """The compiled log density, statistics, M step and scores of k components."""

    @property
    @abstractmethod
    def initial(self) -> Array:
        """Any one valid row of theta."""

    @abstractmethod
    def start(self, values: Array, like: Array) -> Array:
        """A component at each row, which takes from ``like`` what one row cannot tell."""

    @property
    @abstractmethod
    def shared(self) -> Flags:
        """For each coordinate of a chart, whether all components have it in common."""

    @abstractmethod
    def chart(self, theta: Array) -> Chart:
        """Coordinates in which the parameters are free."""

    @abstractmethod
    def parameters(self, theta: Array) -> dict[str, NDArray[Any]]:
        """By name, in the data's units, with the components first."""

    def profile(self, theta: Array) -> list[Trait]:
        """The parameters as people read them, column by column."""
        named = self.parameters(theta)
        spread = named.pop("dispersion", None)
        return [
            Trait(
                column, name, value[:, j], None if spread is None else ("dispersion", spread[:, j])
            )
            for j, column in enumerate(self.columns)
            for name, value in named.items()
        ]

    def ellipsoids(self, theta: Array) -> tuple[tuple[Hashable, ...], Array, Array] | None:
        """The columns in which components are ellipsoids, with their centres and matrices."""
        return None

    @abstractmethod
    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        """New cells for each row of the table, from the component that its label names."""

    @abstractmethod
    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        """The best guess at each missing cell. What it has for the others is not used."""

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        """``draw``, from values to values. Each row keeps its missing cells, and its trials,
        exposure or errors: a family that has those gives its own method.
        """
        gaps = np.where(self.observed(values), 0, np.nan).T
        cells = self.draw(Table(list(gaps), self.columns), theta, labels, rng)
        return self.encode(Table(list(cells + gaps), self.columns))

    @property
    def elliptical(self) -> "Elliptical | None":
        """Itself, if its components are ellipsoids, of which a group may take several."""
        return None

    @property
    def effect(self) -> Effect | None:
        """What each row has of its own, in empirical Bayes."""
        return None

    @property
    def has_noise(self) -> bool:
        """Whether a last column of the values has the log density of a fixed further component."""
        return False

    def n_parameters(self, k: int) -> int:
        """Of a mixture of k components, its weights included."""
        common = int(np.count_nonzero(self.shared))
        return common + k * (len(self.shared) - common) + k - 1

    def variants(self) -> tuple[list["Family"], list["Family"]]:
        """The families among which a fit chooses. All encode rows as this one does.

        The first list is searched at every size. The second is tried near the best size, from the
        fits of the first.
        """
        return [self], []

    def wider(self) -> "Family | None":
        """The family to try beside this one, for data that vary more than this allows."""
        return None

    def for_choice(self) -> "Family":
        """What is searched where the size is chosen: this family, or a regularised one."""
        return self

    def regularised(self, on: bool = True) -> "Family | None":
        """One whose likelihood is bounded, for data on which every fit degenerates; or, unless
        ``on``, the family that such a one stands for.
        """
        return None

    @property
    def is_regularised(self) -> bool:
        return bool(self.learnt.get("ridge"))

    def degenerate(self, theta: Array, rows: Array) -> bool:
        """Whether a component owes its likelihood to chance, given the ``rows`` that each holds."""
        return False

    def remarks(self, values: Array, repeats: Array, theta: Array) -> Iterator[str]:
        """Whatever other than the data may have decided a fit, and what to do about it."""
        yield from ()

    def positions(self, values: Array) -> Array:
        """Finite coordinates in which rows that one component suits lie near each other."""
        return self.start(values, np.tile(self.initial, (len(values), 1)))

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        """theta with the parameters that only approach a bound set to it, the boldest first."""
        yield from ()

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        """theta with half an event in the place of each probability or rate of exactly 0."""
        return theta

    def new_answers(self, table: Table) -> dict[Hashable, Flags]:
        """For each column of categories, which cells hold one that the fit did not have."""
        return {}

    def entries(self, theta: Array) -> Iterator[Entry]:
        """The numbers among a component's ``parameters`` that a summary lists."""
        return by_shape(self.parameters(theta), self.columns, self.limits)

    def exposures(self, sums: Array) -> dict[str, Array]:
        """The trials or the exposure behind a parameter, (k, d) or (k, 1), from an E step."""
        return {}

    def line(self, values: Array) -> Line | None:
        """What proves a gap, where a component has one parameter."""
        return None

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        """The rows with a default prior, where the evidence can be computed."""
        return None

    def moments(self, values: Array) -> Array:
        """For each row, the degree up to which it is known to reveal the moments of the mixing
        distribution. The learning coefficients are exact where that is high enough.
        """
        return np.zeros(len(values))

    def design(self, values: Array) -> Design | None:
        """The trials behind the rows, where those limit what the rows can tell."""
        return None

    def unidentified(self, values: Array, k: int) -> str | None:
        """Why rows like these cannot determine a mixture of k components, if they cannot."""
        design = self.design(values)
        return design and too_few_trials(design, k)
