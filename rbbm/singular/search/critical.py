"""The search for a local minimum of a loss in floats, and a certificate to propose for it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
from flint import ctx
from scipy import optimize

from rbbm.algebra.balls import PRECISIONS
from rbbm.algebra.circuit import SIGN, Gate
from rbbm.algebra.limits import LimitError, require
from rbbm.singular.certificate import MINIMUM, envelope
from rbbm.singular.layout import Layout
from rbbm.singular.pairs import Pair
from rbbm.singular.proof.minimum import gradient_of_loss
from rbbm.singular.proof.network import Network
from rbbm.singular.proof.routes import loss_of
from rbbm.singular.search.entries import entry_of
from rbbm.singular.search.estimates import is_limited
from rbbm.singular.search.fields import Shapes
from rbbm.singular.search.invariance import SymmetrySearch
from rbbm.singular.search.kernel import Evaluator, Kernel
from rbbm.singular.search.modular import Matrix
from rbbm.singular.search.passes import FLOATS, RESIDUES, Floats, Pass, in_batches

# The Hessian is a dense matrix, so a loss may have at most this many parameters.
_MAX_PARAMETERS = 1_000
# The most steps of Newton's method in floats, of a descent, and of Newton's with exact gradients.
_NEWTON_STEPS, _DESCENT_STEPS, _EXACT_STEPS = 60, 400, 4
# A critical point this close, relative to the point's size, is the one that is meant.
_NEAR = 0.1
# Newton's method has converged once a step is this small, relative to the point's size.
_SETTLED = 1e-9
# An eigenvalue of the Hessian counts as 0 below this share of the largest.
_FLAT = 1e-13
# It is plainly negative if it is below 0 by this share of the largest.
_NEGATIVE = 1e-8
# The Hessian is the gradient's complex-step derivative, which subtracts nothing, so this is tiny.
_IMAGINARY_STEP = 1e-100
# A certificate's box has at least this radius, which stays well above the enclosures' precision.
_LEAST_RADIUS = Fraction(1, 2**90)


class _Complex(Floats):
    """After a tiny imaginary step, the imaginary part of a value gives its derivative."""

    dtype = np.complex128

    def call(self, gate: Gate, x: Any) -> Any:
        return np.sign(x.real) if gate.function == SIGN else super().call(gate, x)


class LossOnSlice:
    """The loss in the parameters that are left, once the symmetries hold the others."""

    def __init__(self, problem: Mapping[str, Any], shapes: Shapes | None) -> None:
        require(len(problem["variables"]), _MAX_PARAMETERS, "the number of parameters of a loss")
        self._problem, self._design = problem, loss_of(problem["f"])
        self._network = network = self._network_at(problem)
        outputs = network.circuit.outputs
        self._evaluator = evaluator = Evaluator(network, outputs[:-1] or outputs)
        search = SymmetrySearch(evaluator, shapes or [(evaluator.size,)])
        self.symmetries = search.symmetries(are_simple=len(outputs) == 1)
        self.free = sorted(set(range(evaluator.size)).difference(self.symmetries.held))
        if not self.free:
            raise ValueError("the loss does not depend on its parameters near the point")
        self._point = evaluator.point(FLOATS)
        self._inputs = np.array(network.inputs, dtype=object).astype(float).T
        self.start = self._point[self.free]

    def _network_at(self, problem: Mapping[str, Any]) -> Network:
        return Network(self._design, {w: problem["at"][w] for w in problem["variables"]})

    def _whole(self, x: Matrix) -> Matrix:
        point = self._point.copy()
        point[self.free] = x
        return point[:, None]

    def _value_and_gradient(self, x: Matrix) -> tuple[float, Matrix]:
        circuit = self._network.circuit
        run = Pass(circuit, FLOATS, self._whole(x), self._inputs)
        value = float(run.values[circuit.outputs[-1]].sum())
        slopes = run.adjoints(np.full(self._inputs.shape[1], circuit.outputs[-1])).sum(axis=1)
        return value if np.isfinite(value) else np.inf, np.nan_to_num(slopes[self.free])

    def hessian(self, x: Matrix) -> Matrix:
        circuit, n_rows = self._network.circuit, self._inputs.shape[1]

        def work(batch: Matrix) -> Matrix:
            directions, rows = np.divmod(batch, n_rows)
            points = np.repeat(self._whole(x).astype(complex), len(batch), axis=1)
            points[np.take(self.free, directions), np.arange(len(batch))] += 1j * _IMAGINARY_STEP
            run = Pass(circuit, _Complex(), points, self._inputs[:, rows])
            return np.asarray(
                run.adjoints(np.full(len(batch), circuit.outputs[-1]))[self.free].imag.T
            )

        parts = in_batches(circuit, work, range(len(x) * n_rows))
        table = np.nan_to_num(parts.reshape(len(x), n_rows, -1).sum(axis=1) / _IMAGINARY_STEP)
        table[np.abs(table) < _IMAGINARY_STEP] = 0  # Such an entry is the step's own error.
        return np.asarray((table + table.T) / 2)

    def _critical_near(self, start: Matrix) -> Matrix | None:
        """By Newton's method, which finds a saddle as readily as a minimum."""
        x, size = start, 1 + np.abs(start).max()
        for _ in range(_NEWTON_STEPS):
            slopes = self._value_and_gradient(x)[1]
            step = np.linalg.lstsq(self.hessian(x), slopes, rcond=_FLAT)[0]
            x = x - step
            if not np.abs(x - start).max() <= _NEAR * size:
                break
            if np.abs(step).max() <= _SETTLED * size:
                # A singular Hessian gives a short step even where the gradient is not small.
                curvature = 1 + np.abs(self.hessian(x)).max()
                return x if np.abs(slopes).max() <= _SETTLED**0.5 * curvature else None
        return None

    def critical(self) -> Matrix | None:
        """The critical point beside the start, if there is one. A saddle raises."""
        if (x := self._critical_near(self.start)) is not None:
            least, largest = np.linalg.eigvalsh(self.hessian(x))[[0, -1]]
            if least < -_NEGATIVE * abs(largest):
                raise ValueError(
                    "the critical point near the given one is a saddle or a maximum, and has no "
                    f"learning coefficient: the Hessian has the eigenvalue {least:.3g} there"
                )
        return x

    def descended(self) -> Matrix:
        """The end of a trust-region descent from the start.

        Conjugate gradients never follow a flat direction, so they stop at a flat saddle.
        """
        found = optimize.minimize(
            self._value_and_gradient,
            self.start,
            jac=True,
            hess=self.hessian,
            method="trust-ncg",
            options={
                "maxiter": _DESCENT_STEPS,
                "gtol": 1e-12,
                "initial_trust_radius": _NEAR,
                "max_trust_radius": 1 + np.abs(self.start).max(),
            },
        )
        return np.asarray(found.x)

    def estimates(self, x: Matrix, layout: Layout) -> dict[str, Any]:
        """The estimates for a network's result. The Hessian stands in for the information."""
        evaluator, least = self._evaluator, np.linalg.eigvalsh(self.hessian(x))[0]
        kernel = Kernel(evaluator, evaluator.point(RESIDUES), evaluator.smooth)
        return {
            "shows_from": float(evaluator.n_rows / least),
            "limited_by_inputs": is_limited(evaluator, kernel, layout),
        }

    def problem_at(self, x: Sequence[Any] | Matrix) -> dict[str, Any]:
        at, names = dict(self._problem["at"]), self._problem["variables"]
        at.update((names[i], str(Fraction(value))) for i, value in zip(self.free, x, strict=True))
        return {**self._problem, "at": at}

    def certificate(self, x: Matrix | None) -> dict[str, Any]:
        """For the minimum beside x, or with ``None`` for one at the problem's own point."""
        hessian = self.hessian(self.start if x is None else x)
        least, largest = np.linalg.eigvalsh(hessian)[[0, -1]]
        if not least > _FLAT * largest:
            raise LimitError("the Hessian is singular across the symmetries, as far as floats tell")
        problem, radius = dict(self._problem), _LEAST_RADIUS
        if x is not None:
            # Floats give the first 16 digits, and each step with an exact gradient gives more.
            exact = np.array(list(map(Fraction, x)))
            for _ in range(_EXACT_STEPS):
                problem = self.problem_at(exact)
                network = self._network_at(problem)
                with ctx.workprec(PRECISIONS[0]):
                    balls = gradient_of_loss(network, self.free)
                reach = 8 * sum(float(abs(g).upper()) for g in balls) / least
                if not reach < 1:
                    raise LimitError("Newton's method does not settle on a regular minimum")
                radius = Fraction(reach)
                if radius <= _LEAST_RADIUS:
                    break
                exact -= list(map(Fraction, np.linalg.solve(hessian, list(map(float, balls)))))
        return envelope(
            MINIMUM,
            Pair(Fraction(len(self.free), 2), 1),
            problem=problem,
            near=x is not None,
            radius=str(max(radius, _LEAST_RADIUS)),
            symmetries=entry_of(self.symmetries),
        )


def at_the_point(problem: Mapping[str, Any]) -> dict[str, Any] | None:
    """A certificate to try, if a formula may have a minimum that is regular across symmetries."""
    with suppress(ValueError), np.errstate(all="ignore"):
        return LossOnSlice(problem, None).certificate(None)
    return None
