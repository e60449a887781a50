"""What every kind of component provides. ``protocols.py`` has what a family may add to it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from rbbm._native.mixture import Kernel
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import InputError
from rbbm.families.chart import Chart
from rbbm.kernels.checks import Array

Source = str | Sequence[str] | float | None
"""Where something known beside the cells is found: in a frame's named columns, or as a number."""

BY_NAME: dict[str, type["Family"]] = {}
"""Every family that has been defined with a ``name``."""


@dataclass(frozen=True, repr=False)
class Family(ABC):
    """A kind of component. To add one of your own, derive from ``ExponentialFamily``.

    A family gives the density f(x | θ) of a row in one component. ``theta`` has a row θ for each
    component, in a form of the family's choosing. ``values`` are the rows of a table as the family
    encodes them for its compiled kernel. A fit makes a copy of the family that has ``learnt`` what
    it needs of the training data, such as their columns and scales.

    Examples
    --------
    >>> import rbbm
    >>> family = rbbm.Mixture("poisson", 1).fit([0, 2, 4]).family_
    >>> family, isinstance(family, rbbm.families.Family)
    (Poisson(), True)
    """

    name: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ()  # What it takes beside the cells, such as "trials".
    names_its_columns: ClassVar[bool] = False  # Otherwise it models all that it is given.

    learnt: Mapping[str, Any] = field(default_factory=dict, compare=False, kw_only=True)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            # A user's family must not take the place of a built-in one in saved files.
            if cls.name in BY_NAME and BY_NAME[cls.name].__module__.startswith("rbbm."):
                cls.name = f"own {cls.name}"
            BY_NAME[cls.name] = cls

    def __repr__(self) -> str:
        given = (f for f in fields(self) if f.compare and getattr(self, f.name) != f.default)
        options = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in given)
        return f"{type(self).__name__}({options})"

    def _state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(**state)

    # From a table to the values that the kernel reads.

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Those of the training data that it models."""
        return tuple(self.learnt["columns"])

    def read(self, table: Table) -> Table:
        """The columns that it models, with what is known beside them.

        For each role, the table's own ``known`` comes first, then the family's setting, and then a
        value that all the rows of the fit had in common.
        """
        known = dict(table.known)
        used: list[str] = []
        for role in self.roles:
            source = getattr(self, role)
            names = [source] if isinstance(source, str) else source
            of_fit = self.learnt.get(role)
            if isinstance(names, Sequence) and all(isinstance(name, str) for name in names):
                used += names
                may_be_absent = of_fit is not None and set(names).isdisjoint(table.names)
                source = None if role in known or may_be_absent else table.select(names).numbers()
            if source is None:
                source = of_fit
            if source is not None:
                known.setdefault(role, source)
        own = self.learnt.get("columns") or [name for name in table.names if name not in used]
        if not own:
            raise InputError(f"the table has no column besides {used}")
        return replace(table if tuple(own) == table.names else table.select(own), known=known)

    def fitted_to(self, table: Table, weights: Array) -> "Family":
        """A copy that has learnt from these data, and forgotten any others."""
        table = with_learnt(self, {}).read(table.blanked(weights == 0))
        learnt: dict[str, Any] = {"columns": table.names}
        for role in set(self.roles) & set(table.known):
            given = table.beside(role)
            is_common = (given == given[0]).all()
            learnt[role] = given[:1].copy() if is_common else None
        return with_learnt(self, learnt | self._learn(table, weights))

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        """What the family adds to ``learnt``: arrays, and whatever JSON can hold."""
        return {}

    @abstractmethod
    def encode(self, table: Table) -> Array:
        """The ``values`` of a table that it has ``read``. Refuses a cell that it cannot take."""

    @abstractmethod
    def observed(self, values: Array) -> Flags:
        """Which cells are not missing, (n, d)."""

    # The density, and its maximum.

    @abstractmethod
    def kernel(self, k: int) -> Kernel:
        """The compiled log density, sufficient statistics, M step and scores of k components."""

    @abstractmethod
    def log_base(self, values: Array) -> Array:
        """The part of each row's log density that is free of θ, which the kernel leaves out."""

    @property
    @abstractmethod
    def initial(self) -> Array:
        """Any one valid row of theta."""

    @abstractmethod
    def start(self, values: Array, like: Array) -> Array:
        """A component at each row, which takes from ``like`` what one row cannot tell."""

    @abstractmethod
    def chart(self, theta: Array) -> Chart:
        """Coordinates in which the parameters are free, for Newton's method and standard errors."""

    @property
    @abstractmethod
    def shared(self) -> Flags:
        """For each coordinate of a chart, whether all components have it in common."""

    def n_parameters(self, k: int) -> int:
        """Of a mixture of k components, with its k − 1 free weights."""
        common, own = self._n_coordinates
        return common + k * own + k - 1

    @cached_property
    def _n_coordinates(self) -> tuple[int, int]:
        """Those that the components have in common, and those that each has to itself."""
        common = int(np.count_nonzero(self.shared))
        return common, len(self.shared) - common

    # Back to the user's units.

    @abstractmethod
    def parameters(self, theta: Array) -> dict[str, NDArray[Any]]:
        """By name, in the data's units, with the components first."""

    @abstractmethod
    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        """New cells for each row of the table, from the component that its label names."""

    @abstractmethod
    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        """The best guess at each missing cell. What it has for the others is not used."""


AnyFamily = TypeVar("AnyFamily", bound=Family)


def state_of(family: Family) -> dict[str, Any]:
    """All its attributes, from which ``from_state`` makes it again."""
    return family._state()


def from_state(kind: type[AnyFamily], state: Mapping[str, Any]) -> AnyFamily:
    return kind._from_state(state)


def with_learnt(family: AnyFamily, learnt: Mapping[str, Any]) -> AnyFamily:
    """A copy that has learnt this instead."""
    return from_state(type(family), state_of(family) | {"learnt": learnt})
