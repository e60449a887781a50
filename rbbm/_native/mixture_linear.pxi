# Exponential families, whose log density is the product of a row's statistics with the natural
# parameters eta. A part of mixture.pyx.


cdef class Linear(Kernel):
    """The directions of a component are the derivatives of eta, (n_scores, n_sums)."""

    cdef double *eta
    cdef double *lanes
    cdef double *no_bias

    def __cinit__(self, Py_ssize_t k, Py_ssize_t n_columns, Py_ssize_t n_scores, *arguments):
        self.n_columns = self.n_sums = self.width = n_columns
        self.n_scores, self.n_directions = n_scores, n_scores * n_columns
        self.lanes = self.zeros((LANES + 1) * k * n_columns + n_scores)
        self.eta = self.lanes + LANES * k * n_columns
        self.no_bias = self.eta + k * n_columns

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        loops.product(out, x, self.eta, bias, self.k, self.n_sums)

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        loops.lane_dots(self.lanes + c * self.n_sums * LANES, x, self.n_sums, r, 1)

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        if count == self.k and self.n_columns == self.n_sums:  # one product reads x once for all
            loops.lane_dots(self.lanes, r, self.k, x, self.n_sums)
        else:
            Kernel.accumulate_each(self, x, r, listed, count)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        collect_lanes(sums, lds, self.lanes, self.k, self.n_sums)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        loops.product(out, x, directions, self.no_bias, self.n_scores, self.n_sums)


cdef class Proportions(Linear):
    """Counts of outcomes, in groups of columns that stop at `ends`.

    theta has the square roots of the outcomes' probabilities, up to a factor in each group.
    """

    cdef const Py_ssize_t[::1] ends

    def __init__(self, k, n_columns, n_scores, ends):
        self.ends = ends

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c, group, j, start, top
        cdef double rest
        cdef const double *roots
        cdef double *eta
        for c in range(self.k):
            roots, eta, start = theta + c * ld, self.eta + c * self.n_sums, 0
            for group in range(self.ends.shape[0]):
                # Odds against the likeliest outcome keep the digits of a probability near 1.
                top, rest = start, 0
                for j in range(start, self.ends[group]):
                    top = j if fabs(roots[j]) > fabs(roots[top]) else top
                for j in range(start, self.ends[group]):
                    eta[j] = (roots[j] / roots[top]) ** 2
                    rest += eta[j] if j != top else 0
                if not isfinite(rest + eta[top]):
                    return INVALID
                rest = log1p(rest)
                for j in range(start, self.ends[group]):
                    eta[j] = -rest if j == top else max(log(eta[j]) - rest, LOG_ZERO)
                start = self.ends[group]
        return VALID

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t c, group, j, start
        cdef double total
        for c in range(self.k):
            start = 0
            for group in range(self.ends.shape[0]):
                total = 0
                for j in range(start, self.ends[group]):
                    total += sums[c * lds + j]
                if total > NO_MASS:  # a group that no row reaches stays as it is
                    for j in range(start, self.ends[group]):
                        theta[c * ld + j] = max(sqrt(sums[c * lds + j] / total), LEAST_ROOT)
                start = self.ends[group]
        return VALID


@cython.final
cdef class Ratios(Linear):
    """Pairs of columns (a, b), each with one parameter whose estimate is a ratio of their sums.

    For Poisson counts a over the exposure b, theta is the square root of the rate. For Gaussians
    of a known precision b, where a is b x, it is the mean.
    """

    cdef bint poisson

    def __init__(self, k, n_columns, n_scores, poisson):
        self.width, self.poisson = n_scores, poisson

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c, j
        cdef double value
        cdef double *eta = self.eta
        for c in range(self.k):
            for j in range(self.width):
                value = theta[c * ld + j]
                if not isfinite(value * value):
                    return INVALID
                eta[0] = max(log(value * value), LOG_ZERO) if self.poisson else value
                eta[1] = -value * value * (1 if self.poisson else 0.5)
                eta += 2
        return VALID

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t c, j
        cdef double ratio
        for c in range(self.k):
            for j in range(self.width):
                if sums[c * lds + 2 * j + 1] > NO_MASS:
                    ratio = sums[c * lds + 2 * j] / sums[c * lds + 2 * j + 1]
                    theta[c * ld + j] = max(sqrt(ratio), LEAST_ROOT) if self.poisson else ratio
        return VALID


@cython.final
cdef class Supplied(Linear):
    """Python functions give eta from theta, and theta from the sums.

    One of several components is spurious if it has under `least_rows`.
    """

    cdef object natural, estimate
    cdef double least_rows

    def __init__(self, k, n_columns, n_scores, natural, estimate, least_rows):
        self.width, self.natural, self.estimate = n_scores, natural, estimate
        self.least_rows = least_rows

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.k):
            if self.k > 1 and rows[c] < self.least_rows:
                return True
        return False

    cdef object view(self, const double *start, Py_ssize_t width, Py_ssize_t ld):
        flat = np.asarray(<double[:(self.k - 1) * ld + width]><double *>start)
        return np.ndarray((self.k, width), float, flat, strides=(ld * flat.itemsize, flat.itemsize))

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        with gil:
            eta = self.view(self.eta, self.n_sums, self.n_sums)
            eta[:] = self.natural(self.view(theta, self.width, ld).copy())
            return VALID if np.isfinite(eta).all() else INVALID

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        with gil:
            self.view(theta, self.width, ld)[:] = self.estimate(
                self.view(sums, self.n_sums, lds).copy())
        return VALID


@cython.final
cdef class Truncated(Proportions):
    """One group of m counts, m columns with 1 where a count is missing, and the missing total.

    Where that is known, the missing cells are one outcome. Where it is negative, the others are
    multinomial given their own total. The statistics and the scores are those of the counts
    completed by what is expected in the missing cells.
    """

    cdef double *p
    cdef double *rows  # the completed counts, and the count and the chance that they follow from

    def __init__(self, k, n_columns, n_scores, ends):
        self.ends, self.p = ends, self.zeros(k * n_columns)
        self.rows = self.zeros((n_columns + 2) * STRIDE)
        self.n_columns = 2 * n_columns + 1

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef int status = Proportions.prepare(self, theta, ld)
        cdef Py_ssize_t i
        for i in range(self.k * self.width):
            self.p[i] = exp(self.eta[i])
        return status

    cdef const double *completed(self, Py_ssize_t c, const double *x) noexcept nogil:
        cdef Py_ssize_t m = self.width, j, t
        cdef double *total = self.rows + m * STRIDE
        cdef double *left = total + STRIDE
        cdef const double *missing = x + m * STRIDE
        cdef const double *known = x + 2 * m * STRIDE
        fill(total, 0)
        fill(left, NO_MASS)
        for j in range(m):
            for t in range(TILE):
                total[t] = total[t] + x[j * STRIDE + t] if known[t] < 0 else known[t]
                left[t] += self.p[c * m + j] * (missing[j * STRIDE + t] != (known[t] < 0))
        for j in range(m):
            for t in range(TILE):
                self.rows[j * STRIDE + t] = x[j * STRIDE + t] + (
                    missing[j * STRIDE + t] * total[t] * self.p[c * m + j] / left[t])
        return self.rows

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef const double *total = self.rows + self.width * STRIDE
        cdef Py_ssize_t c, t
        Proportions.log_density(self, out, x, bias)
        for c in range(self.k):
            self.completed(c, x)
            for t in range(TILE):
                if total[t] and total[STRIDE + t] < 1 - 1e-15:
                    out[c * STRIDE + t] += (copysign(total[t], x[2 * self.width * STRIDE + t])
                                            * log(total[STRIDE + t]))

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        Proportions.accumulate(self, c, self.completed(c, x), r)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        Proportions.scores(self, out, c, self.completed(c, x), directions)
