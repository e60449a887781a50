"""What a family may provide beyond ``Family``. It says so by deriving from these classes too.

Nothing calls these methods directly. ``optional.py`` has a function for each, which also serves
mixed tables and the families that lack it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Flags, Table
from rbbm.diagnostics import Diagnostic
from rbbm.families.base import Family
from rbbm.families.conjugate import ConjugateForm
from rbbm.families.dimension import TrialDesign
from rbbm.families.effects import Effect
from rbbm.families.entries import Entry, Trait
from rbbm.families.line import Line
from rbbm.kernels.checks import Array

Ellipsoids = tuple[tuple[Hashable, ...], Array, Array]
"""The columns in which components are ellipsoids, their centres (k, d) and matrices (k, d, d)."""


class Unbounded:
    """The density has no upper bound: a component can close in on a few rows.

    The family's kernel then says which fits are degenerate.
    """


class Regularisable(Unbounded, ABC):
    """Its variances can be held off zero, for data on which every fit is degenerate."""

    @abstractmethod
    def regularised(self, on: bool = True) -> Family:
        """With its variances held off zero, or, unless ``on``, without that."""

    @property
    @abstractmethod
    def is_regularised(self) -> bool: ...


class Noisy:
    """There may be a further component without parameters: a uniform one, or a point mass."""

    noise: bool  # Whether there is. A last column of the values then has its log density.


class Ellipsoidal(Regularisable, Noisy, ABC):
    """Components have covariance matrices, which follow a model."""

    covariance: str | None

    @property
    @abstractmethod
    def description(self) -> dict[str, str]:
        """Its "family" and its "covariance" model, as a table of candidates shows them."""

    @property
    @abstractmethod
    def d(self) -> int:
        """The length of the mean, with which theta begins."""

    @abstractmethod
    def for_choice(self) -> Family:
        """What is searched where the size is chosen: this family, or a regularised one."""

    @abstractmethod
    def sort_keys(self, theta: Array) -> Array:
        """The means, in the order of the table's columns."""

    @abstractmethod
    def ellipsoids(self, theta: Array) -> Ellipsoids: ...

    @abstractmethod
    def diagnostics(self, values: Array, theta: Array) -> Iterator[Diagnostic]:
        """Whatever other than the data may have decided a fit, and what to do about it."""


class Discrete:
    """The cells are counts or answers, so a probability or a rate may be exactly 0."""

    def on_boundary(self, theta: Array, sums: Array) -> Iterator[Array]:
        """theta with the parameters that only approach 0 set to it, the boldest first."""
        yield from ()

    def off_boundary(self, theta: Array, sums: Array) -> Array:
        """theta with each probability or rate raised to at least that of half an event."""
        return theta

    def exposures(self, sums: Array) -> dict[str, Array]:
        """The trials or the exposure behind a parameter, (k, d) or (k, 1), from an E step."""
        return {}


class Separable(ABC):
    """The data may set no bound on a coefficient, as where a covariate separates two outcomes."""

    @abstractmethod
    def unbounded(self, statistics: Array) -> dict[str, Flags]:
        """Which those are among its ``parameters``, from the E step at a maximum."""


class HasCategories(ABC):
    """A new row may give an answer that no row of the fit gave."""

    @abstractmethod
    def new_answers(self, table: Table) -> dict[Hashable, Flags]:
        """For each column, which cells hold such an answer."""


class LimitedByTrials(ABC):
    """Rows of few trials cannot identify many components."""

    @abstractmethod
    def design(self, values: Array) -> TrialDesign | None:
        """None if the probabilities of the outcomes are not free."""


class LimitedByItems(ABC):
    """Few columns cannot identify many components, by a rule of the family's own."""

    @abstractmethod
    def too_few_items(self, k: int, others: Sequence[Self]) -> str | None:
        """The reason, if many mixtures of k components have the same distribution.

        The ``others`` are the further parts of a mixed table.
        """


class RevealsMoments(ABC):
    """The learning coefficients are exact where rows reveal enough moments of the mixing law."""

    @abstractmethod
    def moments(self, values: Array) -> Array:
        """For each row, the degree up to which it is known to reveal them."""


class Conjugate(ABC):
    """There is a conjugate prior, so the evidence can be computed."""

    @abstractmethod
    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        """The rows with a default prior, unless these rows have no such form."""


class HasEffect(ABC):
    """Each row has a mean, a rate or a probability of its own, for empirical Bayes."""

    @property
    @abstractmethod
    def effect(self) -> Effect: ...


class OneParameter(ABC):
    """In one column a component is one number, so the gap to the best fit can be proven."""

    @abstractmethod
    def line(self, values: Array) -> Line: ...


class FixedVariance(ABC):
    """The mean fixes the variance, and there is a wider family for counts that vary more."""

    @abstractmethod
    def wider(self, values: Array) -> Family:
        """That family, fitted to these values. It encodes rows as this one does."""


class Redrawn(ABC):
    """A simulated row must keep the trials, the exposure or the errors of a real one."""

    @abstractmethod
    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        """``draw``, from values to values."""


class Positioned(ABC):
    """The rows have better coordinates than those of a component started at each."""

    @abstractmethod
    def positions(self, values: Array) -> Array:
        """Finite coordinates in which rows that one component suits lie near each other."""


class StartedFromSubsets(ABC):
    """One row says too little of a component, so some starts are fitted to a few random rows."""

    @property
    @abstractmethod
    def subset_size(self) -> int:
        """How many rows each component gets."""


class Profiled(ABC):
    """People read the parameters in another form than one number for each column."""

    @abstractmethod
    def profile(self, theta: Array) -> list[Trait]:
        """The lines of a table of components."""


class Itemised(ABC):
    """The shapes and the names of the parameters do not show what each number is."""

    @abstractmethod
    def entries(self, theta: Array) -> Iterator[Entry]:
        """The numbers among a component's ``parameters`` that a summary lists."""
