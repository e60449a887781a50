"""A statistical model, as the arguments of ``learning_coefficient`` that describe it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rbbm.algebra.design import Design
from rbbm.algebra.limits import MAX_VARIABLES, require
from rbbm.algebra.syntax import quoted
from rbbm.algebra.text import by_name, listed
from rbbm.singular.arguments import problem_text
from rbbm.singular.chains import Chain
from rbbm.singular.domain import Domain, confined
from rbbm.singular.families import ClosedForm
from rbbm.singular.layout import Layout
from rbbm.singular.result import Move


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What the functions of ``rbbm.models`` return. It is accepted in place of a formula.

    Attributes
    ----------
    description : str
        The model, in words.
    f : str, list of str or dict
        Of the size of the Kullback information, near every true parameter. It is written out only
        when it is asked for, so a model too large for that can still use its closed form.
    variables : sequence of str
        The parameters, as a tuple. A model with a closed form and more than 100,000 of them has a
        sequence that makes each name when it is asked for.
    bounds : dict or None
        The (low, high) of each. ``None`` is an open end.
    constraints : tuple of str
        Formulas that may not go below 0.
    prior : str or None
        Its formula, or ``None`` if it is uniform.
    at : dict or None
        The true parameter, if the learning coefficient is local.
    moved : dict
        For a network, each number that is not taken as it was given, by name. Its value is the
        pair ``(given, used)``.

    Examples
    --------
    >>> import rbbm
    >>> model = rbbm.models.reduced_rank(1, 1, rank=1)
    >>> model.variables, model.f
    (('w1_1_1', 'w2_1_1'), ['w2_1_1*(w1_1_1)'])
    """

    description: str
    _formulas: Callable[[], str | list[str] | Design]
    variables: Sequence[str]
    bounds: dict[str, Any] | None
    constraints: tuple[str, ...] = ()
    prior: str | None = None
    at: dict[str, str] | None = None
    moved: dict[str, Move] = field(default_factory=dict, kw_only=True)
    # Every kind of true parameter occurs within this distance of 0. Sampling stops there.
    _reach: int | None = field(default=None, kw_only=True)
    _closed_form: ClosedForm | None = field(default=None, kw_only=True)
    # The ranges outside which it is no model, or f is not of the size of its Kullback information.
    _domain: Domain = field(default_factory=dict, kw_only=True)
    # For a network: its tensors, its matrices if it is linear, and whether it has a real loss.
    _layout: Layout | None = field(default=None, kw_only=True)
    _chain: Chain | None = field(default=None, kw_only=True)
    _has_targets: bool = field(default=False, kw_only=True)
    # What ``_setting`` gave at first, by which a later change to the model is noticed.
    _as_built: tuple[Any, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if not self._as_built:
            object.__setattr__(self, "_as_built", self._setting())

    def _setting(self) -> tuple[Any, ...]:
        return self.constraints, dict(self.bounds or {}), self.prior, dict(self.at or {})

    def _own_closed_form(self) -> ClosedForm | None:
        return self._closed_form if self._is_as_built() else None

    def _is_as_built(self) -> bool:
        """Whether the region, the prior and the point are still those of the closed form.

        A user can edit ``bounds``, and ``dataclasses.replace`` would copy the closed form too.
        """
        return self._setting() == self._as_built

    def __repr__(self) -> str:
        return f"Model({self.description})"

    @cached_property
    def f(self) -> str | list[str] | Design:
        return self._formulas()


class LargeModel(Model):
    """A model whose closed form needs only its sizes. The rest is written out at its first use."""

    _write_out: Callable[[], Model]

    def __init__(
        self,
        description: str,
        variables: Sequence[str],
        closed_form: ClosedForm,
        write_out: Callable[[], Model],
    ) -> None:
        # The class is frozen, so its fields cannot be assigned in the usual way.
        vars(self).update(description=description, variables=variables, moved={})
        vars(self).update(_closed_form=closed_form, _write_out=write_out)

    @cached_property
    def _written(self) -> Model:
        return self._write_out()

    @property
    def bounds(self) -> dict[str, Any] | None:
        return self._written.bounds

    @property
    def constraints(self) -> tuple[str, ...]:
        return self._written.constraints

    @property
    def prior(self) -> str | None:
        return self._written.prior

    @cached_property
    def f(self) -> str | list[str] | Design:
        return self._written.f

    def _own_closed_form(self) -> ClosedForm | None:
        """Only bounds that have been written out can have been edited."""
        return self._written._own_closed_form() if "_written" in vars(self) else self._closed_form


def problem_of(f: object, **given: Any) -> dict[str, Any]:
    """The problem as text, with a model's own arguments standing in for those that are not given.

    Bounds replace the model's for the variables that they name, and constraints add to its own.
    Nothing else can widen the region, so only bounds can leave the model's domain.
    """
    if not isinstance(f, Model):
        return problem_text(f, **given)
    if not f._layout:
        require(len(f.variables), MAX_VARIABLES, "the number of variables")
    own = {name: getattr(f, name) for name in given if hasattr(f, name)}
    merged = given | own | {name: x for name, x in given.items() if x is not None}
    first_constraints, *_ = f._as_built  # They still hold if ``dataclasses.replace`` dropped them.
    constraints = dict.fromkeys([*first_constraints, *f.constraints])
    merged["constraints"] = [*constraints, *listed(given["constraints"])]
    if isinstance(given["bounds"], Mapping):
        ranges = by_name(f.bounds or {}, {}, "bounds") | by_name(given["bounds"], {}, "bounds")
        merged["bounds"] = {quoted(name): ends for name, ends in ranges.items()}
        merged["at"] = given["at"]
    if isinstance(f.f, Design):
        if given["at"] is not None:
            raise ValueError("a network is taken at its own weights; for others, build it again")
        merged["at"] = f.at
    return confined(problem_text(f.f, **merged), f._domain, f.description)
