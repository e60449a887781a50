"""What Gaussians, factor analysers and Student's t have in common.

``covariance.py`` describes the 14 covariance models, and ``units.py`` how the columns are centred
and scaled. A model's code has three letters, for the volume, the shape and the axes. If the last is
I, the model is diagonal. ``covariance_choice.py`` lists the models to try where the user names
none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import Diagnostic, Kind, error
from rbbm.families import covariance as models
from rbbm.families import missing, ties
from rbbm.families.base import Family
from rbbm.families.chart import Chart, Sums, diagonal_matrices, differenced_curvature
from rbbm.families.entries import Trait
from rbbm.families.protocols import Ellipsoidal, Ellipsoids, Positioned, Profiled
from rbbm.families.units import Units, measurements, units_of
from rbbm.kernels.checks import Array

# A step of a model with axes costs the cube of its columns, so it may have only this many.
_MAX_CORRELATED = 400
# A regularised variance stays above this share of its column's, so that it cannot collapse.
_RIDGE = 1e-6


@dataclass(frozen=True, repr=False)
class Elliptical(Family, Ellipsoidal, Positioned, Profiled):
    """Components with a mean and a covariance or scale matrix.

    The values are the d kept columns in their ``Units``. theta is the mean and then the covariance,
    or its diagonal where the model has no axes.

    Beside the units, it learns whether any cell is "missing", and whether the table is narrow and
    long enough for a model of "correlated" columns. A fit may add a "ridge" or "strays".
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
        """The model that the kernel fits. Until a fit has chosen one, it is the diagonal VVI."""
        code = self.covariance or "VVI"
        return f"{code[0]}II" if self.d == 1 else code

    @property
    def _is_diagonal(self) -> bool:
        return self.code[2] == "I"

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

    # From a table to the values that the kernel reads.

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

    # The density, and its maximum.

    @property
    def degrees(self) -> tuple[float, float] | None:
        """The least and the most degrees of freedom of Student's t, or None for a Gaussian."""
        return None

    def kernel(self, k: int) -> native.Kernel:
        return native.Elliptical(k, *self._kernel_settings)

    @cached_property
    def _kernel_settings(self) -> tuple[bytes, Array, bool, tuple[float, float] | None, bool]:
        floor = self.units.floor
        if self.is_regularised:
            floor = np.maximum(floor, _RIDGE * self.units.variance)
        return self.code.encode(), floor, self.is_regularised, self.degrees, self._may_be_flat

    def for_choice(self) -> "Elliptical":
        """With a ridge if many rows share one value.

        Without it a component would collapse on that value. The only candidates left would then be
        those that fit it badly.
        """
        return self.allowing_for_ties() if ties.has_common_value(self.units) else self

    def allowing_for_ties(self) -> Self:
        """A fitted family with a ridge, so that many rows may lie on one value or one plane."""
        return replace(self, learnt={**self.learnt, "ridge": "ties"})

    def regularised(self, on: bool = True) -> "Elliptical":
        return replace(self, learnt={**self.learnt, "ridge": on})

    @property
    def is_regularised(self) -> bool:
        return bool(self.learnt.get("ridge"))

    @property
    def _may_be_flat(self) -> bool:
        """Whether a flat component of few rows is kept, and not dropped as spurious.

        It is kept under the ridge of ``regularised``, which is the last resort. It is still dropped
        under that of ``allowing_for_ties``.
        """
        return self.learnt.get("ridge") is True

    @property
    def initial(self) -> Array:
        variance = self.units.variance
        covariance = variance if self._is_diagonal else np.diag(variance).ravel()
        return np.concatenate([np.zeros(self.d), covariance])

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
        if self._is_diagonal:
            return theta[:, self.d : 2 * self.d]
        return theta[:, self.d : self.d * (self.d + 1)].reshape(-1, self.d, self.d)

    def matrices(self, theta: Array) -> Array:
        """The covariances of z, (k, d, d), whatever the model."""
        scatter = self._scatter(theta)
        return scatter if scatter.ndim == 3 else diagonal_matrices(scatter)

    def chart(self, theta: Array) -> Chart:
        form = models.SpectralForm.of(self.code, theta[:, : self.d], self._scatter(theta))
        return self._chart(form, theta[:, form.theta.shape[1] :])

    def _chart(self, form: models.SpectralForm, extra: Array) -> Chart:
        """``extra`` has the parameters after the covariance."""

        def moved(steps: Array) -> Chart:
            own, rest = np.split(steps, [steps.shape[1] - extra.shape[1]], axis=1)
            return self._chart(form.moved(own), self._bounded(extra + rest))

        def curvature(sums: Sums) -> Array:
            if not self.learnt["missing"]:
                return self._curvature(form.curvature(sums.statistics), sums.moments, extra)
            is_gaussian = self.degrees is None
            if is_gaussian and form.axes is None:
                return missing.diagonal_curvature(form, sums)
            if is_gaussian and sums.rows is not None:
                lost = missing.lost_information(form, *sums.rows())
                return form.curvature(sums.statistics) - lost
            return differenced_curvature(chart, sums, self.shared)

        theta = np.hstack([form.theta, extra])
        chart = Chart(theta, form.directions, moved, curvature, self._held(extra))
        return chart

    # Student's t has one ``extra`` parameter, and overrides these three for it.

    def _bounded(self, extra: Array) -> Array:
        """The extra parameters, brought within their range."""
        return extra

    def _held(self, extra: Array) -> Flags | bool:
        """The coordinates of the chart that rest on a bound."""
        return False

    def _curvature(self, gaussian: Array, moments: Array, extra: Array) -> Array:
        """The family's curvature, from that of a Gaussian with the same statistics."""
        return gaussian

    # Back to the user's units.

    def parameters(self, theta: Array) -> dict[str, Array]:
        stretched = self.units.stretched
        if len(self.columns) > _MAX_CORRELATED:
            covariance = self._variances(theta)
        else:
            covariance = stretched(stretched(self.matrices(theta)).mT)
        return {"mean": self._means(theta), "covariance": covariance}

    def _means(self, theta: Array) -> Array:
        return self.units.decoded(theta[:, : self.d])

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
        """The guess at a missing cell in a row of the noise: the middle of the uniform's box.

        Stray rows would pull that far from the data, so with those it is each column's median.
        """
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
        return self._drawn_columns(z, labels == len(theta), rng)

    def _drawn_columns(self, z: Array, is_noise: Flags, rng: np.random.Generator) -> Columns:
        """The draws z in the data's units, with uniform ones in the rows of the noise."""
        least, greatest = self.units.span
        z[is_noise] = rng.uniform(least, greatest, (int(is_noise.sum()), self.d))
        return list(self.units.decoded(z).T)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        z = self.completed(self.encode(table), theta, responsibilities)[:, : self.d]
        return list(self.units.decoded(z).T)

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
            what = "a linear function of others, up to rounding" if loadings.any() else "constant"
            text = f"column {self.columns[j]!r} is {what}, so the fit leaves it out"
            yield Diagnostic(Kind.COLUMN_LEFT_OUT, text, (self.columns[j],))
        names = [self.columns[j] for j in self.units.kept]
        if self.learnt["missing"] and not self._is_diagonal:
            seen = ~np.isnan(values[:, : self.d])
            never_together = np.argwhere(~(seen.T @ seen))
            if len(never_together):
                i, j = sorted(never_together[0], key=self.units.kept.__getitem__)
                text = (
                    f"no row has both {names[i]!r} and {names[j]!r}, so the data do not determine "
                    "their covariance"
                )
                yield Diagnostic(Kind.NOT_IDENTIFIED, text, (names[i], names[j]))
        scatter = self._scatter(theta)
        variances = scatter if scatter.ndim == 2 else scatter.diagonal(axis1=1, axis2=2)
        of_ties = ties.diagnostic(self.units, self.columns, theta[:, : self.d], variances)
        if of_ties is not None:
            yield of_ties
