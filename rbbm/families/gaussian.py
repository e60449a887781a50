"""Measurements, as Gaussians with any of the 14 covariance models.

``covariance.py`` describes the models, and ``units.py`` how the columns are centred and scaled. A
model's code has three letters, for the volume, the shape and the axes. If the last is I, the model
is diagonal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import Diagnostic, Kind, Message, error
from rbbm.families import covariance as models
from rbbm.families import missing
from rbbm.families.base import Family, Source
from rbbm.families.chart import Chart, Sums, diagonal_matrices, differenced_curvature
from rbbm.families.entries import Trait
from rbbm.families.known_errors import KnownErrors
from rbbm.families.protocols import Ellipsoidal, Ellipsoids, Positioned, Profiled
from rbbm.families.units import Units, measurements, units_of
from rbbm.kernels.checks import Array

# A step of a model with axes costs the cube of its columns, so it may have only this many.
_MAX_CORRELATED = 400
# With more columns than this, the models that turn axes are too costly for the default. Factors
# take their place, up to this many.
_MOST_FOR_EVERY_MODEL, _MOST_DEFAULT_FACTORS = 40, 16
# Of those, the models with these many are searched at every size.
_MAIN_FACTORS = 4, 1
# These are searched at every size: the freest, the one that pools, and the one that needs few rows.
_MAIN_MODELS = "VVV", "EEE", "VVI"
# A value that this share of the rows have in common distorts any fit.
_COMMON = 0.08
# A component whose variance is under this share of the largest in its column may rest on a tie.
_NARROW = 0.03
# A diagnostic should stay short, so it lists at most this many tied values.
_MOST_LISTED = 6
# A regularised variance stays above this share of its column's, so that it cannot collapse.
_RIDGE = 1e-6

Factors = int | Literal["auto"]


def check_factors(factors: object, covariance: str | None) -> None:
    is_count = isinstance(factors, Integral) and not isinstance(factors, bool) and int(factors) > 0
    if not (is_count or factors == "auto"):
        raise error("{factors} must be a positive integer or auto, not {given!r}", given=factors)
    if covariance:
        raise error("give {factors} or {covariance}, not both: each is a model of the covariance")


@dataclass(frozen=True, repr=False)
class Elliptical(Family, Ellipsoidal, Positioned, Profiled):
    """What Gaussians and Student's t have in common.

    The values are the columns in their ``Units``, and theta is the mean and then the covariance,
    or its diagonal where the model has no axes.
    """

    covariance: str | None = None
    standardize: bool = field(default=False, kw_only=True)
    noise: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.covariance is not None:
            object.__setattr__(self, "covariance", models.checked_code(self.covariance))

    @cached_property
    def units(self) -> Units:
        return Units(**self.learnt["units"])

    @cached_property
    def d(self) -> int:
        return len(self.units.kept)

    @cached_property
    def code(self) -> str:
        """The model that the kernel fits."""
        code = self.covariance or "VVI"
        return f"{code[0]}II" if self.d == 1 else code

    @property
    def description(self) -> dict[str, str]:
        return {"family": self.name, "covariance": str(self.covariance)}

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        code, d = self.covariance, len(table.names)
        if code in ("E", "V") and d > 1:
            raise error("{this_covariance} is for one column, and {X} has {d}", code=code, d=d)
        if code and code[-1] != "I" and d > _MAX_CORRELATED:
            raise error(
                "{this_covariance} takes at most {most} columns, not {d}",
                code=code,
                most=_MAX_CORRELATED,
                d=d,
            )
        correlated = d <= _MAX_CORRELATED and not (code or "").endswith("I")
        scaled = self.standardize or code not in models.DEPEND_ON_UNITS
        x = measurements(table, weights)
        units = units_of(x, table.names, weights, scaled, correlated)
        return {
            "units": units,
            "missing": bool(np.isnan(x).any()),
            "correlated": correlated and len(units["kept"]) < int(np.count_nonzero(weights)),
        }

    def variants(self) -> tuple[list[Family], list[Family]]:
        """The models that depend on units are fitted to standardised columns."""
        if self.covariance:
            return [self], []
        if self.d == 1:
            codes = ["V", "E"] if len(self.columns) == 1 else ["VVI", "EEI"]
            return [replace(self, covariance=code) for code in codes], []
        diagonal = [code for code in models.CODES if code[2] == "I"]
        if self.d > _MOST_FOR_EVERY_MODEL:
            main, codes = ["VVI", "EEI"], diagonal
            if self.learnt["correlated"]:
                codes = [*diagonal, "EEE", "VVV"]
                if not self.learnt.get("ladder"):  # One main model must allow for correlations.
                    main = ["EEE", *main]
        elif self.learnt["correlated"]:
            main, codes = list(_MAIN_MODELS), list(models.CODES)
        else:
            main, codes = ["VVI", "EEI"], diagonal
        each: dict[str, Family] = {
            code: replace(self, covariance=code, standardize=code in models.DEPEND_ON_UNITS)
            for code in codes
        }
        secondary = [model for code, model in each.items() if code not in main]
        with_factors = self._with_factors()
        grown = [with_factors.pop(q) for q in _MAIN_FACTORS if q in with_factors]
        return grown + [each[code] for code in main], secondary + list(with_factors.values())

    def _with_factors(self) -> dict[int, Family]:
        """By their number of factors, the models that stand in for full ones in many columns."""
        return {}

    def encode(self, table: Table) -> Array:
        return self._with_noise(self.units.encoded(table))

    def _with_noise(self, z: Array) -> Array:
        """A uniform component gets a last column for its log density."""
        if not self.noise:
            return z
        least, greatest = self.units.span
        log_volumes = ~np.isnan(z) @ np.log(greatest - least)
        return np.column_stack([z, -log_volumes])

    def observed(self, values: Array) -> Flags:
        seen = np.ones((len(values), len(self.columns)), bool)
        kept = ~np.isnan(values[:, : self.d])
        if kept.all():
            return seen
        seen[:, self.units.kept] = kept
        needed = np.where(self.units.derived.any(axis=1), self.d, 1)  # A constant needs only one.
        seen[:, self.units.left_out] = kept.sum(axis=1, keepdims=True) >= needed
        return seen

    def log_base(self, values: Array) -> Array:
        logs, is_missing = np.log(self.units.scale), np.isnan(values[:, : self.d])
        if not is_missing.any():
            return np.full(len(values), -logs.sum())
        return np.asarray(-(~is_missing * logs).sum(axis=1))

    @property
    def degrees(self) -> tuple[float, float] | None:
        """The least and the most degrees of freedom, for t."""
        return None

    def kernel(self, k: int) -> native.Kernel:
        return native.Elliptical(k, *self._kernel_settings)

    @cached_property
    def _kernel_settings(self) -> tuple[bytes, Array, bool, tuple[float, float] | None, bool]:
        ridge, floor = self.is_regularised, self.units.floor
        floor = np.maximum(floor, _RIDGE * self.units.variance) if ridge else floor
        may_be_flat = self.learnt.get("ridge") is True  # A ridge for ties excuses no flatness.
        return self.code.encode(), floor, ridge, self.degrees, may_be_flat

    def for_choice(self) -> "Elliptical":
        """A component would collapse on a common value, and leave only models that suit it ill."""
        return self.allowing_for_ties() if self.units.tied.max() >= _COMMON else self

    def allowing_for_ties(self) -> Self:
        """A fitted family with a ridge, so that many rows may lie on one value or one plane."""
        return replace(self, learnt={**self.learnt, "ridge": "ties"})

    def regularised(self, on: bool = True) -> "Elliptical":
        return replace(self, learnt={**self.learnt, "ridge": on})

    @property
    def is_regularised(self) -> bool:
        return bool(self.learnt.get("ridge"))

    @property
    def initial(self) -> Array:
        d, is_diagonal = self.d, self.code[2] == "I"
        theta = np.zeros(2 * d if is_diagonal else d + d * d)
        theta[d :: 1 if is_diagonal else d + 1] = self.units.variance
        return theta

    def start(self, values: Array, like: Array) -> Array:
        theta, rows = like.copy(), values[:, : self.d]
        np.copyto(theta[:, : self.d], rows, where=~np.isnan(rows))
        return theta

    def positions(self, values: Array) -> Array:
        """Ranges keep groups apart better than standard deviations do (Milligan and Cooper 1988).

        A wild cell is brought within the range, and spheres keep the model's own scales.
        """
        z, extent = values[:, : self.d], self.units.extent
        z = np.where(np.isnan(z), 0, z)
        if extent is None:
            return z
        z = np.minimum(np.maximum(z, -extent), extent)
        return z if self.code[1] == "I" else z / extent

    def sort_keys(self, theta: Array) -> Array:
        return theta[:, self.units.kept.argsort()]

    @cached_property
    def shared(self) -> Flags:
        return models.shared_coordinates(self.code, self.d)

    def n_parameters(self, k: int) -> int:
        count = super().n_parameters(k)
        return count + 2 if self.noise else count  # The noise has a weight and a volume.

    def _scatter(self, theta: Array) -> Array:
        """The covariances of z, (k, d, d), or their diagonals where the model has no axes."""
        if self.code[2] == "I":
            return theta[:, self.d : 2 * self.d]
        return theta[:, self.d : self.d * (self.d + 1)].reshape(-1, self.d, self.d)

    def matrices(self, theta: Array) -> Array:
        scatter = self._scatter(theta)
        return scatter if scatter.ndim == 3 else diagonal_matrices(scatter)

    def chart(self, theta: Array) -> Chart:
        ellipsoids = models.Ellipsoids.of(self.code, theta[:, : self.d], self._scatter(theta))
        return self._chart(ellipsoids, theta[:, ellipsoids.theta.shape[1] :])

    def _chart(self, ellipsoids: models.Ellipsoids, extra: Array) -> Chart:
        """``extra`` has the parameters after the covariance."""

        def moved(steps: Array) -> Chart:
            own, rest = np.split(steps, [steps.shape[1] - extra.shape[1]], axis=1)
            return self._chart(ellipsoids.moved(own), self._bounded(extra + rest))

        def curvature(sums: Sums) -> Array:
            if not self.learnt["missing"]:
                return self._curvature(ellipsoids.curvature(sums.statistics), sums.moments, extra)
            is_gaussian = self.degrees is None
            if is_gaussian and ellipsoids.axes is None:
                return missing.diagonal_curvature(ellipsoids, sums)
            if is_gaussian and sums.rows is not None:
                lost = missing.lost_information(ellipsoids, *sums.rows())
                return ellipsoids.curvature(sums.statistics) - lost
            return differenced_curvature(chart, sums, self.shared)

        theta = np.hstack([ellipsoids.theta, extra])
        chart = Chart(theta, ellipsoids.directions, moved, curvature, self._held(extra))
        return chart

    def _bounded(self, extra: Array) -> Array:
        return extra

    def _held(self, extra: Array) -> Flags | bool:
        return False

    def _curvature(self, gaussian: Array, moments: Array, extra: Array) -> Array:
        return gaussian

    def parameters(self, theta: Array) -> dict[str, Array]:
        stretched = self.units.stretched
        if len(self.columns) > _MAX_CORRELATED:
            covariance = self._variances(theta)
        else:
            covariance = stretched(stretched(self.matrices(theta)).mT)
        return {"mean": self._means(theta), "covariance": covariance}

    def _means(self, theta: Array) -> Array:
        return self.units.centre + self.units.stretched(theta[:, : self.d])

    def _variances(self, theta: Array) -> Array:
        """The variances of every column, (k, ·). A diagonal model builds no matrix for them."""
        units, scatter = self.units, self._scatter(theta)
        variances = np.empty((len(theta), len(self.columns)))
        if scatter.ndim == 2:
            own, derived = scatter, scatter @ units.derived.T**2
        else:
            own = scatter.diagonal(0, 1, 2)
            derived = (units.derived @ scatter * units.derived).sum(2)
        variances[:, units.kept], variances[:, units.left_out] = own * units.scale**2, derived
        return variances

    def profile(self, theta: Array) -> list[Trait]:
        mean, deviations = self._means(theta), np.sqrt(self._variances(theta))
        spread = "scale" if self.degrees else "sd"
        return [
            Trait(name, "mean", mean[:, j], (spread, deviations[:, j]))
            for j, name in enumerate(self.columns)
        ]

    def ellipsoids(self, theta: Array) -> Ellipsoids:
        """Of very many columns, those in which the components lie farthest apart."""
        units, means, scatter = self.units, theta[:, : self.d], self._scatter(theta)
        some = np.arange(self.d)
        if scatter.ndim == 2:
            some = np.argsort(-means.var(axis=0) / scatter.mean(axis=0))[:_MAX_CORRELATED]
        some = some[units.kept[some].argsort()]
        if scatter.ndim == 2:
            scatter = diagonal_matrices(scatter[:, some])
        else:
            scatter = scatter[:, some[:, None], some]
        kept, scale = units.kept[some], units.scale[some]
        centres = units.centre[kept] + means[:, some] * scale
        return tuple(self.columns[j] for j in kept), centres, scatter * scale * scale[:, None]

    @property
    def noise_mean(self) -> Array:
        """What the noise suggests for a missing cell. Strays would pull it far off the median."""
        if self.learnt.get("strays"):
            return np.zeros(self.d)
        return np.asarray(self.units.span.mean(axis=0))

    def radii(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        """The factors by which n draws lie farther out than Gaussian ones."""
        return np.ones(n)

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        z = rng.normal(size=(len(labels), self.d)) * self.radii(theta, len(labels), rng)[:, None]
        for c, scatter in enumerate(self._scatter(theta)):
            own = z[labels == c]
            if scatter.ndim == 1:
                own = own * np.sqrt(scatter)
            else:
                own = own @ np.linalg.cholesky(scatter).T
            z[labels == c] = theta[c, : self.d] + own
        stray = labels == len(theta)
        z[stray] = rng.uniform(self.units.span[0], self.units.span[1], (int(stray.sum()), self.d))
        return list((self.units.centre + self.units.stretched(z)).T)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        z = self.completed(self.encode(table), theta, responsibilities)[:, : self.d]
        return list((self.units.centre + self.units.stretched(z)).T)

    def completed(self, values: Array, theta: Array, responsibilities: Array) -> Array:
        """The values with the conditional mean in each missing cell."""
        z, k = values[:, : self.d].copy(), len(theta)
        rows = missing.incomplete_rows(z)
        own, noise = np.split(responsibilities[rows], [k], axis=1)
        means = native.conditional_means(
            self.kernel(k), z[rows], np.ascontiguousarray(theta), np.ascontiguousarray(own)
        )
        means += noise.sum(axis=1, keepdims=True) * self.noise_mean
        z[rows] = np.where(np.isnan(z[rows]), means, z[rows])
        return self._with_noise(z)

    def diagnostics(self, values: Array, theta: Array) -> Iterator[Diagnostic]:
        for j, loadings in zip(self.units.left_out, self.units.derived, strict=True):
            what = "a linear function of the columns before it" if loadings.any() else "constant"
            text = f"column {self.columns[j]!r} is {what}, so the fit leaves it out"
            yield Diagnostic(Kind.COLUMN_LEFT_OUT, text, (self.columns[j],))
        names = [self.columns[j] for j in self.units.kept]
        if self.learnt["missing"] and self.code[2] != "I":
            seen = ~np.isnan(values[:, : self.d])
            never_together = np.argwhere(~(seen.T @ seen))
            if len(never_together):
                i, j = sorted(never_together[0], key=self.units.kept.__getitem__)
                text = (
                    f"no row has both {names[i]!r} and {names[j]!r}, so the data do not determine "
                    "their covariance"
                )
                yield Diagnostic(Kind.NOT_IDENTIFIED, text, (names[i], names[j]))
        in_order = [j for j in self.units.kept.argsort() if self.units.tied[j]]
        ties = {names[j]: self._tie(j, theta) for j in in_order}
        tied = {name: tie for name, tie in ties.items() if tie}
        if tied:
            message = Message(
                "tied values draw components of their own: {listed}. If one is a limit of "
                "measurement or a code, make it a missing cell; give a column of categories or "
                "counts its own {family}",
                listed=", ".join(list(tied.values())[:_MOST_LISTED]),
            )
            yield Diagnostic(Kind.TIED_VALUES, message, tuple(tied))

    def _tie(self, j: int, theta: Array) -> str | None:
        """The value that stands out most, if it is common or a narrow component lies on it."""
        assert self.units.tie is not None
        share, level = self.units.tied[j], self.units.tie[j]
        scatter = self._scatter(theta)
        variances = scatter[:, j] if scatter.ndim == 2 else scatter[:, j, j]
        narrow = variances < _NARROW * max(variances.max(), _NARROW * self.units.variance[j])
        if share < _COMMON and not (narrow & ((theta[:, j] - level) ** 2 < variances)).any():
            return None
        centre = self.units.centre[self.units.kept[j]]
        value = centre + level * self.units.scale[j]
        if abs(value) <= 1e-12 * abs(centre):
            value = 0.0  # What is left of the centre is only rounding.
        name = self.columns[self.units.kept[j]]
        return f"{value:.10g} in column {name!r} ({100 * share:.3g}% of the rows)"


@dataclass(frozen=True, repr=False)
class Gaussian(Elliptical):
    """f(x) = N(x | μ, Σ). Its parameters are "mean", (k, d), and "covariance", (k, d, d).

    Past 400 columns, "covariance" is the diagonals, (k, d).

    A component is degenerate if a column's variance in it, given the other columns, is below
    h²/12, where h is the least gap between that column's values. It is also if it holds fewer than
    2(d + 1) rows, and its variance in some direction is under 1% of the components' pooled one.

    Parameters
    ----------
    covariance : str or None
        One of mclust's 14 codes, which say whether the volume, the shape and the axes are Equal,
        Variable or those of the Identity; "E" or "V" for one column; or "full" (VVV), "tied"
        (EEE), "diag" (VVI) or "spherical" (VII). By default the fit chooses.
    standardize : bool
        Whether the model holds for the columns divided by their standard deviations. That matters
        to EII, VII, EVE, VVE, EEV and VEV alone. A fit that chooses always does this. Wild cells
        are left out of the deviations.
    noise : bool
        Whether a further component is uniform, with the density 1 over the volume of the box
        around the data. Its rows have the label −1.
    factors : int, "auto" or None
        With q factors, each covariance is ΛΛᵀ + Ψ, where Λ is (d, q) and Ψ is diagonal: a mixture
        of factor analysers, which suits many columns. The parameters then include the "loadings"
        Λ, (k, d, q), and the "uniqueness" Ψ, (k, d). "auto" chooses q among 1, 2, 4, 8, 16 and 32.
    stderr : str, list of str, float or None
        The frame's column of known standard errors, or one for each column of data. Each method
        takes them as ``stderr=`` too. Components are then points, with no covariance.

    References
    ----------
    Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models. Pattern Recognition
    28, 781–793.

    Examples
    --------
    >>> import numpy as np, rbbm
    >>> rng = np.random.default_rng(0)
    >>> X = np.r_[rng.normal(0, 1, (300, 2)), rng.normal(8, 2, (100, 2))]
    >>> model = rbbm.Mixture(rbbm.families.Gaussian("spherical"), 2).fit(X)
    >>> np.sqrt(model.parameters_["covariance"][:, 0, 0]).round()
    array([1., 2.])
    """

    name = "gaussian"
    roles = ("stderr",)

    stderr: Source = field(default=None, kw_only=True)
    factors: Factors | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.factors is not None:
            check_factors(self.factors, self.covariance)

    def _with_factors(self) -> dict[int, Family]:
        from rbbm.families.factors import FactorAnalysers  # That module builds on this one.

        return {q: FactorAnalysers.variant_of(self, q) for q in self.learnt.get("ladder", ())}

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        from rbbm.families.factors import factor_ladder

        learnt = super()._learn(table, weights)
        d, n_rows = len(learnt["units"]["kept"]), int(np.count_nonzero(weights))
        # With few rows to a column, a factor fits enough noise to beat the groups that it imitates.
        if self.covariance is None and _MOST_FOR_EVERY_MODEL < d <= n_rows / 2:
            ladder = factor_ladder(d, n_rows)
            learnt["ladder"] = [q for q in ladder if q <= _MOST_DEFAULT_FACTORS]
        return learnt

    def allowing_for_strays(self, noise: bool) -> "Gaussian":
        """A fitted family in which no component may be one row, and which may have ``noise``."""
        units = self.learnt["units"] | {"span": self.units.rounded_span}
        return replace(self, noise=noise, learnt={**self.learnt, "units": units, "strays": True})

    def without_factors(self) -> "Gaussian":
        """A fitted family whose default choice leaves out the models with factors."""
        return replace(self, learnt={**self.learnt, "ladder": []})

    def recoded(self, values: Array) -> Array:
        """From the values of a family with the same units."""
        return self._with_noise(np.ascontiguousarray(values[:, : self.d]))

    def fitted_to(self, table: Table, weights: Array) -> Family:
        from rbbm.families.factors import FactorAnalysers  # That module builds on this one.

        if self.stderr is None and "stderr" not in table.known:
            if self.factors is None:
                return super().fitted_to(table, weights)
            analysers = FactorAnalysers(factors=self.factors, noise=self.noise)
            return analysers.fitted_to(table, weights)
        if self.factors is not None:
            raise error("with {stderr}, components are points: leave out {factors}")
        if self.covariance or self.noise:
            raise error("with {stderr}, components are points: leave out {covariance} and {noise}")
        return KnownErrors(self.stderr).fitted_to(table, weights)
