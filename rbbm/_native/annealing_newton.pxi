# Damped Newton steps for the means and weights of distinct clusters, a part of annealing.pyx.

cdef double LEAST_MASS = 1e-6  # of its weight, as the unit of a cluster that no sample reaches
cdef double CLEAR_CURVATURE = 1e-6  # on a scale where a lone cluster has 1


cdef bint factorised(double *matrix, int side) noexcept nogil:
    """By Cholesky's method, in place, if it is positive definite."""
    cdef int failed
    dpotrf("L", &side, matrix, &side, &failed)
    return not failed


cdef void solve(double *factor, int side, double *columns, int count) noexcept nogil:
    cdef int failed
    dpotrs("L", &side, &count, factor, &side, columns, &side, &failed)


@cython.final
cdef class Quadratic:
    """The second-order model of the log-likelihood around a mixture.

    A step has a row for each cluster: the relative change of its weight, if weights are free,
    and the change of its mean times 2√β. The weights are not tied to the simplex; their sum is
    subtracted from the likelihood instead, which has the same maximum. Damping is measured
    against the curvature that EM assumes, so a damping of 1 is as cautious as EM.
    """

    cdef readonly object unit, hessian  # the curvature is for steps in those units
    cdef readonly double size, gain  # of the last step: its largest entry, and what it promises
    cdef readonly object step
    cdef const double[::1] weights
    cdef const double[:, ::1] outer
    cdef double[:, ::1] H, work
    cdef double[::1] units
    cdef double *gradient
    cdef double *target
    cdef Py_ssize_t k, width, side
    cdef bint free

    def __init__(self, const double[::1] weights, const double[:, :, ::1] moments,
                 const double[:, ::1] outer):
        cdef Py_ssize_t k = moments.shape[0], side = outer.shape[0], width = side // k
        cdef Py_ssize_t skip = moments.shape[1] - width, c, i, j, row
        self.k, self.width, self.side, self.free = k, width, side, skip == 0
        self.weights, self.outer = weights, outer
        self.unit, self.hessian = empty(side), empty((side, side))
        self.units, self.H, self.work = self.unit, self.hessian, empty((side + 2, side))
        self.gradient, self.target = &self.work[side, 0], &self.work[side + 1, 0]
        cdef double[:, ::1] H = self.H
        cdef double *unit = &self.units[0]
        memcpy(&H[0, 0], &outer[0, 0], side * side * sizeof(double))
        for c in range(k):
            for i in range(skip, skip + width):
                row = c * width + i - skip
                for j in range(skip, skip + width):
                    if i or j:  # first, since for a lone cluster this cancels
                        H[row, c * width + j - skip] -= moments[c, i, j]
                if i:
                    H[row, row] += moments[c, 0, 0] / 2
                    unit[row] = 1 / sqrt(max(moments[c, 0, 0], LEAST_MASS * weights[c]) / 2)
                    self.gradient[row] = moments[c, 0, i] * unit[row]
                else:
                    unit[row] = 1 / sqrt(weights[c])
                    self.gradient[row] = (moments[c, 0, 0] - weights[c]) * unit[row]
        for i in range(side):
            for j in range(side):
                H[i, j] = H[i, j] * unit[j] * unit[i]

    cdef void damp(self, double damping) noexcept nogil:
        cdef Py_ssize_t i
        memcpy(&self.work[0, 0], &self.H[0, 0], self.side * self.side * sizeof(double))
        for i in range(self.side):
            self.work[i, i] += damping

    def is_concave(self, double slack):
        """Whether no curvature is below -slack."""
        self.damp(slack)
        return factorised(&self.work[0, 0], self.side)

    def maximise(self, double damping, const double[::1] floors):
        """Find the damped model's maximum as `step`. If it has none, `size` is infinite.

        A weight whose relative change would pass below its entry of `floors` is held there, and
        its mean in place.
        """
        self.step = empty((self.k, self.width))
        cdef double[:, ::1] step = self.step
        cdef double *x = &step[0, 0]
        cdef Py_ssize_t i
        self.size = INFINITY
        with nogil:
            if self.solved(damping, floors, x):
                self.size = self.gain = 0
                for i in range(self.side):
                    self.gain += x[i] * (self.gradient[i] - dot(&self.H[i, 0], x, self.side) / 2)
                for i in range(self.side):
                    x[i] *= self.units[i]
                    self.size = max(self.size, fabs(x[i]) if x[i] == x[i] else INFINITY)

    cdef bint solved(self, double damping, const double[::1] floors, double *x) noexcept nogil:
        cdef Py_ssize_t side = self.side, width = self.width, c, worst, i, j
        cdef double most
        cdef double *held = self.target  # for each cluster: its weight's step, or 0 if it is free
        for c in range(self.k):
            held[c] = 0
        while True:
            self.damp(damping)
            memcpy(x, self.gradient, side * sizeof(double))
            for c in range(self.k):
                if held[c]:
                    for j in range(side):
                        x[j] -= self.H[c * width, j] * held[c]
            for c in range(self.k):
                if held[c]:
                    for i in range(c * width, (c + 1) * width):
                        for j in range(side):
                            self.work[i, j] = self.work[j, i] = 0
                        self.work[i, i], x[i] = 1, 0
                    x[c * width] = held[c]
            if not factorised(&self.work[0, 0], side):
                return False
            solve(&self.work[0, 0], side, x, 1)
            worst, most = -1, 1 + 1e-12
            for c in range(self.k if self.free else 0):
                if not held[c] and x[c * width] * self.units[c * width] / floors[c] > most:
                    worst, most = c, x[c * width] * self.units[c * width] / floors[c]
            if worst < 0:
                return True
            held[worst] = floors[worst] / self.units[worst * width]

    def step_for(self, const double[:, ::1] gradient):
        """The step for another gradient, by the factorisation of the last `maximise`.

        The clusters that it held do not move.
        """
        step = empty((self.k, self.width))
        cdef double[:, ::1] x = step
        cdef double *held = self.target
        cdef Py_ssize_t c, j
        for c in range(self.k):
            for j in range(self.width):
                x[c, j] = 0 if held[c] else gradient[c, j] * self.units[c * self.width + j]
        with nogil:
            solve(&self.work[0, 0], self.side, &x[0, 0], 1)
        return step * self.unit.reshape(step.shape)

    def trace_ratio(self):
        """Tr H⁻¹D, on the simplex if weights are free; NaN unless H is clearly positive definite.

        The simplex is the steps at right angles to b = sqrt(weights). There the inverse is
        H⁻¹ - v vᵀ / (b · v), with v = H⁻¹ b.
        """
        cdef Py_ssize_t side = self.side, i, j
        if not self.is_concave(-2 * CLEAR_CURVATURE):
            return NAN
        cdef double[:, ::1] D = empty((side, side))
        cdef double *v = self.target
        cdef double trace = 0, along = 0, length = 0
        with nogil:
            self.damp(0)
            factorised(&self.work[0, 0], side)
            for i in range(side):
                for j in range(side):
                    D[i, j] = self.outer[i, j] * self.units[j] * self.units[i]
                v[i] = 0 if i % self.width else 1 / self.units[i]
            if self.free:
                solve(&self.work[0, 0], side, v, 1)
                for i in range(side):
                    along += v[i] * dot(&D[i, 0], v, side)
                    length += 0 if i % self.width else v[i] / self.units[i]
                trace = -along / length
            solve(&self.work[0, 0], side, &D[0, 0], side)
            for i in range(side):
                trace += D[i, i]
        return trace


def stepped(const double[:, ::1] means, const double[::1] weights, double beta,
            const double[:, ::1] step, double extinct):
    """The means and the weights after a step, without the clusters that it leaves no weight."""
    cdef Py_ssize_t d = means.shape[1], free = step.shape[1] - d, kept = 0, c, j
    new_means, new_weights = empty((means.shape[0], d)), empty(means.shape[0])
    cdef double[:, ::1] moved = new_means
    cdef double[::1] scaled = new_weights
    cdef double total = 0, unit = 2 * sqrt(beta)
    for c in range(means.shape[0]):
        if not free or 1 + step[c, 0] > extinct:
            for j in range(d):
                moved[kept, j] = means[c, j] + step[c, free + j] / unit
            scaled[kept] = weights[c] * (1 + step[c, 0]) if free else weights[c]
            total += scaled[kept]
            kept += 1
    for c in range(kept if free else 0):
        scaled[c] /= total
    return new_means[:kept], new_weights[:kept]


def largest_ratio(const double[:, :, ::1] moments, const double[::1] weights):
    """Between a cluster's share of the data and its weight, either way."""
    cdef double most = 1
    cdef Py_ssize_t c
    for c in range(weights.shape[0]):
        most = max(most, moments[c, 0, 0] / weights[c], weights[c] / moments[c, 0, 0])
    return most
