# Ordered answers, by adjacent-category logits. A part of mixture.pyx.
#
# For one item with the levels m = 0, ..., L - 1, component c has
#
#     log p_cm = m location_c + intercept_m - log Z_c,
#
# where the intercepts are common to the components, and the first and the last are 0.

# The M step ends with the Newton step that gains less than this for each answer. The method
# converges quadratically, so what is then left to gain is below the rounding error.
cdef double LAST_GAIN = 1e-9
# A step changes a logit by about 1 at most, so this many reach the maximum from any usual start.
cdef int MOST_ITEM_STEPS = 100
# A step that loses likelihood is halved at most this often.
cdef int MOST_ITEM_HALVINGS = 30
# Every curvature is at least this for each answer, which stops a logit on its way to infinity.
cdef double LEAST_CURVATURE = 1e-13
# An extrapolation may throw a location far past every threshold, from where EM would never return.
# It is brought back to this distance, at which the other levels have no probability in float64.
cdef double FARTHEST_LOCATION = 36


cdef void log_softmax(double *logs, double *p, Py_ssize_t n) noexcept nogil:
    """Normalise n log probabilities in place, and write the probabilities to `p`."""
    cdef Py_ssize_t top = 0, m
    cdef double rest = 0, largest, log_total
    for m in range(n):
        top = m if logs[m] > logs[top] else top
    largest = logs[top]
    for m in range(n):
        p[m] = exp(logs[m] - largest)
        rest += p[m] if m != top else 0
    log_total = log1p(rest)  # This keeps the digits of a probability near 1.
    for m in range(n):
        logs[m] = logs[m] - largest - log_total
        p[m] /= 1 + rest


@cython.final
cdef class Ordinal(Linear):
    """Indicators of the levels of items, in groups of columns that stop at `ends`.

    theta has the logarithms of the levels' probabilities, up to a constant in each item. The
    statistics are the expected counts of the levels. The M step fits each item to those by Newton's
    method, since their log-likelihood is concave in the locations and the intercepts.
    """

    cdef const Py_ssize_t[::1] ends

    # These describe the item that the M step is working on.
    cdef Py_ssize_t n_levels
    cdef double *counts     # (k, n_levels)
    cdef double *totals     # (k,), the sums of the counts.
    cdef double *point      # The k locations, and then the n_levels intercepts.
    cdef double *step       # It has the same layout.
    cdef double *logs       # (k, n_levels), the log probabilities at the point,
    cdef double *p          # and the probabilities.
    cdef double *couplings  # (k, n_levels): how far a location falls as an intercept rises.
    cdef double *gradient   # That of the intercepts, once the locations are eliminated.
    cdef double *hessian    # Minus their Hessian, likewise.
    cdef double *root

    def __init__(self, k, n_columns, n_scores, ends):
        cdef Py_ssize_t most = ends[0], item
        self.ends = ends
        for item in range(1, self.ends.shape[0]):
            most = max(most, self.ends[item] - self.ends[item - 1])
        self.counts = self.zeros(4 * k * most + 3 * k + 3 * most + 2 * most * most)
        self.logs = self.counts + self.k * most
        self.p = self.logs + self.k * most
        self.couplings = self.p + self.k * most
        self.totals = self.couplings + self.k * most
        self.point = self.totals + self.k
        self.step = self.point + self.k + most
        self.gradient = self.step + self.k + most
        self.hessian = self.gradient + most
        self.root = self.hessian + most * most

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c, item, j, start
        cdef double *eta
        for c in range(self.k):
            eta, start = self.eta + c * self.n_sums, 0
            for j in range(self.width):
                eta[j] = theta[c * ld + j]
                if not isfinite(eta[j]):
                    return INVALID
            for item in range(self.ends.shape[0]):
                log_softmax(eta + start, self.p, self.ends[item] - start)
                start = self.ends[item]
        return VALID

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t c, item, start = 0
        cdef double total
        for item in range(self.ends.shape[0]):
            self.n_levels = self.ends[item] - start
            if self.n_levels > 1:
                total = self.read_counts(sums + start, lds)
                self.start_near(theta + start, ld, total)
                self.fit_item(total)
                for c in range(self.k):
                    memcpy(theta + c * ld + start, self.logs + c * self.n_levels,
                           self.n_levels * sizeof(double))
            start = self.ends[item]
        return VALID

    cdef double read_counts(self, const double *sums, Py_ssize_t lds) noexcept nogil:
        """Returns the item's total. No component's total is 0, so that each can be divided by."""
        cdef Py_ssize_t c, m
        cdef double total = 0
        for c in range(self.k):
            self.totals[c] = 0
            for m in range(self.n_levels):
                self.counts[c * self.n_levels + m] = sums[c * lds + m] + NO_MASS
                self.totals[c] += self.counts[c * self.n_levels + m]
            total += self.totals[c]
        return total

    cdef void start_near(self, const double *theta, Py_ssize_t ld, double total) noexcept nogil:
        """The components of a start may differ in their intercepts, so those are averaged."""
        cdef Py_ssize_t last = self.n_levels - 1, c, m
        cdef double *intercepts = self.point + self.k
        cdef const double *logs
        cdef double lowest = 0, highest = 0
        memset(intercepts, 0, self.n_levels * sizeof(double))
        for c in range(self.k):
            logs = theta + c * ld
            self.point[c] = (logs[last] - logs[0]) / last
            for m in range(1, last):
                intercepts[m] += self.totals[c] / total * (logs[m] - logs[0] - m * self.point[c])
        for m in range(last):
            lowest = min(lowest, intercepts[m] - intercepts[m + 1])
            highest = max(highest, intercepts[m] - intercepts[m + 1])
        for c in range(self.k):
            self.point[c] = min(max(self.point[c], lowest - FARTHEST_LOCATION),
                                highest + FARTHEST_LOCATION)

    cdef void fit_item(self, double total) noexcept nogil:
        """Newton's method from the point. It leaves the maximum's log probabilities in `logs`."""
        cdef double before = self.advance(0), after, length, gain
        cdef int n_steps, n_halvings
        for n_steps in range(MOST_ITEM_STEPS):
            gain = self.find_step(total)
            if isnan(gain):
                return
            after, length = self.advance(1), 1
            if gain < LAST_GAIN * total:
                return
            for n_halvings in range(MOST_ITEM_HALVINGS):
                if after >= before:
                    break
                length /= 2
                after = self.advance(-length)
            before = after

    cdef double advance(self, double length) noexcept nogil:
        """Move the point by so much of the step. Returns the log-likelihood of the counts there."""
        cdef Py_ssize_t n = self.n_levels, c, m
        cdef double log_likelihood = 0
        if length:
            for m in range(self.k + n):
                self.point[m] += length * self.step[m]
        for c in range(self.k):
            for m in range(n):
                self.logs[c * n + m] = m * self.point[c] + self.point[self.k + m]
            log_softmax(self.logs + c * n, self.p + c * n, n)
            for m in range(n):
                log_likelihood += self.counts[c * n + m] * self.logs[c * n + m]
        return log_likelihood

    cdef double find_step(self, double total) noexcept nogil:
        """Newton's step. Returns its product with the gradient, or NaN if there is none.

        A location bears on one component only, so the locations are eliminated first. Each
        curvature is raised by the size of its slope. That keeps a step short where the likelihood
        is flat, and changes nothing at the maximum.
        """
        cdef Py_ssize_t n = self.n_levels, free = n - 2, c, i, j
        cdef double *of_intercepts = self.step + self.k
        cdef double gain = 0, along
        memset(self.gradient, 0, free * sizeof(double))
        memset(self.hessian, 0, free * free * sizeof(double))
        for c in range(self.k):
            gain += self.eliminate_location(c)
        for i in range(free):
            self.hessian[i * free + i] += fabs(self.gradient[i]) + LEAST_CURVATURE * total
        if isnan(inverse_root(self.root, self.hessian, free)):
            return NAN
        memset(of_intercepts, 0, n * sizeof(double))
        for i in range(free):
            along = 0
            for j in range(i + 1):
                along += self.root[i * free + j] * self.gradient[j]
            for j in range(i + 1):
                of_intercepts[1 + j] += self.root[i * free + j] * along
            gain += along * along
        for c in range(self.k):
            for i in range(free):
                self.step[c] -= self.couplings[c * n + i] * of_intercepts[1 + i]
        return gain

    cdef double eliminate_location(self, Py_ssize_t c) noexcept nogil:
        """Add a component's share to the intercepts' gradient and Hessian, a Schur complement.

        Its location's step is set as if the intercepts stayed. Returns that times its slope.
        """
        cdef Py_ssize_t n = self.n_levels, free = n - 2, m, i, j
        cdef const double *p = self.p + c * n
        cdef const double *counts = self.counts + c * n
        cdef double *couplings = self.couplings + c * n
        cdef double total = self.totals[c], mean = 0, variance = 0, slope = 0, curvature
        for m in range(n):
            mean += m * p[m]
        for m in range(n):
            variance += (m - mean) * (m - mean) * p[m]
            slope += (m - mean) * counts[m]
        curvature = fabs(slope) + total * (variance + LEAST_CURVATURE)
        self.step[c] = slope / curvature
        for i in range(free):
            couplings[i] = total * p[1 + i] * (1 + i - mean) / curvature
        for i in range(free):
            self.gradient[i] += counts[1 + i] - total * p[1 + i] - couplings[i] * slope
            self.hessian[i * free + i] += total * p[1 + i]
            for j in range(free):
                self.hessian[i * free + j] -= (total * p[1 + i] * p[1 + j]
                                               + curvature * couplings[i] * couplings[j])
        return slope * self.step[c]
