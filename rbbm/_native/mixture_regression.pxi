# Regressions of one response on a linear predictor. A part of mixture.pyx.
#
# A row is the response, its trials or the logarithm of its exposure, 1 or 0 for whether it has a
# response, and then the design. In theta, any parameters of the spread follow the coefficients.

cdef enum:
    RESPONSE_ROW = 0
    SIZE_ROW = STRIDE
    PRESENT_ROW = 2 * STRIDE
    DESIGN_ROW = 3 * STRIDE
    MOST_TERMS = 4

# A log odds or a log rate beyond this stands for infinity, and its exponential is still finite.
cdef double PREDICTOR_LIMIT = 300
# A component on few rows is spurious if its variance is under this share of the pooled one.
cdef double THIN_REGRESSION = 0.01


cdef inline double limited(double predictor) noexcept nogil:
    return min(max(predictor, -PREDICTOR_LIMIT), PREDICTOR_LIMIT)


cdef class Regression(Coefficients):
    """A subclass gives the `density` of the response and its `derivatives`.

    The derivatives are rows: the score and the information of the linear predictor, and then some
    `terms`, whose sums follow the matrix of the coefficients. The first terms are the scores of the
    parameters of the spread.
    """

    cdef Py_ssize_t n_terms
    cdef double *first        # k rows, which come to `density` as the linear predictors.
    cdef double *second       # k rows. A subclass keeps in these two what its derivatives need.
    cdef double *slopes
    cdef double *information
    cdef double *terms
    cdef double *term_lanes

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, *arguments):
        self.n_columns = 3 + p
        self.first = self.zeros((2 * k + 2 + MOST_TERMS) * STRIDE + k * MOST_TERMS * LANES)
        self.second, self.slopes = self.first + k * STRIDE, self.first + 2 * k * STRIDE
        self.information, self.terms = self.slopes + STRIDE, self.slopes + 2 * STRIDE
        self.term_lanes = self.terms + MOST_TERMS * STRIDE

    cdef void add_spread(self, Py_ssize_t n_parameters, Py_ssize_t n_terms) noexcept:
        self.width = self.n_scores = self.p + n_parameters
        self.n_terms, self.n_sums = n_terms, self.n_normal + n_terms

    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        pass

    cdef void add_shared_density(self, double *out, const double *x) noexcept nogil:
        """Any part that is better computed for all components at once."""

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        pass

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t c, t
        cdef double *row
        cdef double own_bias
        loops.product(self.first, x + DESIGN_ROW, self.coefficients, self.origin, self.k, self.p)
        for c in range(self.k):
            self.density(out + c * STRIDE, c, x)
        self.add_shared_density(out, x)
        for c in range(self.k):
            row, own_bias = out + c * STRIDE, bias[c]
            for t in range(TILE):
                row[t] = own_bias + x[PRESENT_ROW + t] * row[t]

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        """A row without a response has no weight."""
        self.derivatives(c, x)
        loops.weigh(self.slopes, NULL, self.slopes, r)
        loops.weigh(self.information, NULL, self.information, r)
        self.add_rows(c, x + DESIGN_ROW, self.slopes, self.information)
        loops.lane_dots(self.term_lanes + c * self.n_terms * LANES, self.terms, self.n_terms, r, 1)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        Coefficients.collect(self, sums, lds)
        collect_lanes(sums + self.n_normal, lds, self.term_lanes, self.k, self.n_terms)

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """One step of iteratively reweighted least squares."""
        self.find_steps(sums, lds)
        self.shorten_steps()
        return self.take_steps(theta, ld)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        self.derivatives(c, x)
        self.coefficient_scores(out, x + DESIGN_ROW, self.slopes)
        memcpy(out + self.p * STRIDE, self.terms, (self.width - self.p) * STRIDE * sizeof(double))


cdef class GaussianRegression(Regression):
    """The spread is log(sigma). A variance below the `floor` is degenerate, or with `ridge` raised."""

    cdef double floor
    cdef bint ridge
    cdef double *log_sigmas

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, double floor, bint ridge,
                  *arguments):
        self.floor, self.ridge, self.log_sigmas = floor, ridge, self.empty(k)
        self.add_spread(1, 2)

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef int status = Coefficients.prepare(self, theta, ld)
        cdef Py_ssize_t c
        for c in range(self.k):
            self.log_sigmas[c] = theta[c * ld + self.p]
            if not fabs(self.log_sigmas[c]) < PREDICTOR_LIMIT / 2:
                return INVALID
            if not self.ridge and 2 * self.log_sigmas[c] < log(self.floor):
                status = max(status, <int>DEGENERATE)
        return status

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        """A plane passes close to a few rows by chance."""
        cdef Py_ssize_t c
        cdef double pooled = 0, total = 0
        if self.ridge:
            return False
        for c in range(self.k):
            pooled += rows[c] * exp(2 * self.log_sigmas[c])
            total += rows[c]
        for c in range(self.k):
            if rows[c] * self.rows_per_unit < 2 * (self.n_own + 1):
                if exp(2 * self.log_sigmas[c]) < THIN_REGRESSION * pooled / total:
                    return True
        return False

    cdef double *standardised(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The component's linear predictors become its residuals over sigma."""
        cdef double *row = self.first + c * STRIDE
        cdef double precision = exp(-self.log_sigmas[c])
        cdef Py_ssize_t t
        for t in range(TILE):
            row[t] = (x[RESPONSE_ROW + t] - row[t]) * precision
        return row

    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        cdef const double *z = self.standardised(c, x)
        cdef double constant = -self.log_sigmas[c] - log(2 * M_PI) / 2
        cdef Py_ssize_t t
        for t in range(TILE):
            out[t] = constant - 0.5 * z[t] * z[t]

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The second term is the row's weight in the least squares, which here is 1."""
        cdef const double *z = self.first + c * STRIDE
        cdef double precision = exp(-self.log_sigmas[c])
        cdef double *slopes = self.slopes
        cdef double *terms = self.terms
        cdef Py_ssize_t t
        for t in range(TILE):
            slopes[t], terms[t] = z[t] * precision, z[t] * z[t] - 1
        fill(self.information, precision * precision)
        fill(terms + STRIDE, 1)

    cdef double gain_of_step(self, Py_ssize_t c, const double *matrix) noexcept nogil:
        """By how much the component's step lowers its sum of squared standardised residuals."""
        cdef const double *step = self.steps + c * self.p
        cdef Py_ssize_t p = self.p, i, j
        cdef double gain = 0
        for i in range(p):
            gain += 2 * step[i] * matrix[i * (p + 1) + p]
            for j in range(p):
                gain -= step[i] * matrix[i * (p + 1) + j] * step[j]
        return gain

    cdef double variance_ratio(self, Py_ssize_t c, const double *sums) noexcept nogil:
        """The component's new variance over its old one."""
        cdef const double *terms = sums + self.n_normal
        return 1 + (terms[0] - self.gain_of_step(c, sums)) / terms[1]

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """Weighted least squares, and then the variance about the new planes."""
        cdef Py_ssize_t c
        cdef double variance
        self.find_steps(sums, lds)
        for c in range(self.k):
            if not mass[c] > NO_MASS:
                return DEGENERATE
            variance = exp(2 * self.log_sigmas[c]) * self.variance_ratio(c, sums + c * lds)
            if not variance >= self.floor:
                if not self.ridge:
                    return DEGENERATE
                variance = self.floor
            theta[c * ld + self.p] = log(variance) / 2
        return self.take_steps(theta, ld)


@cython.final
cdef class StudentRegression(GaussianRegression):
    """After log(sigma) comes the logarithm of the degrees of freedom, which the components share."""

    cdef double least_degrees, most_degrees, degrees
    cdef double constant[3]  # The log of the normalising factor, and its two derivatives.

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, double floor, bint ridge,
                  tuple degrees):
        self.least_degrees, self.most_degrees = degrees
        self.add_spread(2, 4)

    cdef double within_limits(self, double log_degrees) noexcept nogil:
        return min(max(exp(log_degrees), self.least_degrees), self.most_degrees)

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef int status = GaussianRegression.prepare(self, theta, ld)
        cdef double *gammas = self.terms
        cdef double half
        if status == INVALID:
            return INVALID
        self.degrees = self.within_limits(theta[self.p + 1])
        half = self.degrees / 2
        fill(self.slopes, 0)
        self.slopes[1] = 0.5
        loops.log_gammas(gammas, self.slopes, half)
        self.constant[0] = gammas[1] - gammas[0] - log(self.degrees * M_PI) / 2
        self.constant[1] = half * (gammas[STRIDE + 1] - gammas[STRIDE]) - 0.5
        self.constant[2] = (self.constant[1] + 0.5
                            + half * half * (gammas[2 * STRIDE + 1] - gammas[2 * STRIDE]))
        return status

    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        cdef const double *z = self.standardised(c, x)
        cdef double *logs = self.second + c * STRIDE
        cdef double constant = self.constant[0] - self.log_sigmas[c], degrees = self.degrees
        cdef Py_ssize_t t
        for t in range(TILE):
            logs[t] = 1 + z[t] * z[t] / degrees
        loops.log_row(logs, logs)
        for t in range(TILE):
            out[t] = constant - (degrees + 1) / 2 * logs[t]

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The information is that of EM, in which a row has the weight of its expected precision.

        After the two scores come that weight, and the second derivative in the degrees of freedom.
        """
        cdef const double *z = self.first + c * STRIDE
        cdef const double *logs = self.second + c * STRIDE
        cdef double precision = exp(-self.log_sigmas[c]), degrees = self.degrees, weight, squares
        cdef double *terms = self.terms
        cdef Py_ssize_t t
        for t in range(TILE):
            weight = (degrees + 1) / (degrees + z[t] * z[t])
            squares = weight * z[t] * z[t]
            self.slopes[t] = weight * z[t] * precision
            self.information[t] = weight * precision * precision
            terms[t] = squares - 1
            terms[STRIDE + t] = self.constant[1] + (squares - degrees * logs[t]) / 2
            terms[2 * STRIDE + t] = weight
            terms[3 * STRIDE + t] = (self.constant[2] - degrees * logs[t] / 2
                                     + degrees / (degrees + 1) * squares * (1 - weight / 2))

    cdef double variance_ratio(self, Py_ssize_t c, const double *sums) noexcept nogil:
        """The divisor is the sum of the weights, which is faster than EM's (Kent et al. 1994)."""
        cdef const double *terms = sums + self.n_normal
        # The weights w and the squares satisfy degrees w + w z^2 = degrees + 1 in every row.
        cdef double squares = terms[2] + terms[0] * (self.degrees + 1) / self.degrees
        return (squares - self.gain_of_step(c, sums)) / terms[2]

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t c
        cdef double slope = 0, second = 0, degrees
        for c in range(self.k):
            slope += sums[c * lds + self.n_normal + 1]
            second += sums[c * lds + self.n_normal + 3]
        degrees = self.within_limits(log(self.degrees) + newton_step(slope, second))
        for c in range(self.k):
            theta[c * ld + self.p + 1] = log(degrees)
        return GaussianRegression.maximise(self, theta, ld, mass, sums, lds)


@cython.final
cdef class PoissonRegression(Regression):
    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        cdef double *means = self.first + c * STRIDE
        cdef Py_ssize_t t
        for t in range(TILE):
            means[t] = limited(means[t] + x[SIZE_ROW + t])
            out[t] = x[RESPONSE_ROW + t] * means[t]
        loops.exp_row(means, 0)
        for t in range(TILE):
            out[t] -= means[t]

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        cdef const double *means = self.first + c * STRIDE
        cdef double *slopes = self.slopes
        cdef Py_ssize_t t
        for t in range(TILE):
            slopes[t] = x[RESPONSE_ROW + t] - means[t]
        memcpy(self.information, means, TILE * sizeof(double))


cdef void logistic_density(double *out, double *odds, double *logs, const double *successes,
                           const double *trials) noexcept nogil:
    """`odds` come as their logarithms, and `logs` become log(1 + odds)."""
    cdef Py_ssize_t t
    for t in range(TILE):
        odds[t] = limited(odds[t])
        out[t] = successes[t] * odds[t]
    loops.exp_row(odds, 0)
    for t in range(TILE):
        logs[t] = 1 + odds[t]
    loops.log_row(logs, logs)
    for t in range(TILE):
        out[t] -= trials[t] * logs[t]


cdef void logistic_derivatives(double *slopes, double *information, const double *odds,
                               const double *successes, const double *trials) noexcept nogil:
    cdef Py_ssize_t t
    cdef double of_failure
    for t in range(TILE):
        of_failure = 1 / (1 + odds[t])
        slopes[t] = (successes[t] - (trials[t] - successes[t]) * odds[t]) * of_failure
        information[t] = odds[t] * of_failure * of_failure * trials[t]


@cython.final
cdef class BinomialRegression(Regression):
    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        logistic_density(out, self.first + c * STRIDE, self.second + c * STRIDE, x + RESPONSE_ROW,
                         x + SIZE_ROW)

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        logistic_derivatives(self.slopes, self.information, self.first + c * STRIDE,
                             x + RESPONSE_ROW, x + SIZE_ROW)


@cython.final
cdef class NegativeBinomialRegression(Regression):
    """The spread is the logarithm of the size s, which the components share, and is at most `most`.

    With odds = mean / s, the log density is log rising(s, y) plus that of a binomial regression
    with y successes in y + s trials.
    """

    cdef RisingFactorials rising
    cdef double most, size
    cdef double *trials

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, double most):
        self.most, self.rising, self.trials = most, RisingFactorials(self, 1), self.empty(STRIDE)
        self.add_spread(1, 2)

    cdef double within_limits(self, double log_size) noexcept nogil:
        return min(max(log_size, LEAST_LOG_CONCENTRATION), self.most)

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c
        self.size = exp(self.within_limits(theta[self.p]))
        for c in range(self.k):
            self.rising.shapes[c] = self.size
        self.rising.prepare()
        return Coefficients.prepare(self, theta, ld)

    cdef void density(self, double *out, Py_ssize_t c, const double *x) noexcept nogil:
        cdef double *odds = self.first + c * STRIDE
        cdef double log_size = log(self.size)
        cdef Py_ssize_t t
        for t in range(TILE):
            odds[t] += x[SIZE_ROW + t] - log_size
            self.trials[t] = x[RESPONSE_ROW + t] + self.size
        logistic_density(out, odds, self.second + c * STRIDE, x + RESPONSE_ROW, self.trials)

    cdef void add_shared_density(self, double *out, const double *x) noexcept nogil:
        self.rising.terms[0].counts = x + RESPONSE_ROW
        self.rising.add_logs(out)

    cdef void derivatives(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The terms are the two derivatives in log(s), without those of the rising factorial."""
        cdef const double *odds = self.first + c * STRIDE
        cdef const double *logs = self.second + c * STRIDE
        cdef double size = self.size
        cdef Py_ssize_t t
        logistic_derivatives(self.slopes, self.information, odds, x + RESPONSE_ROW, self.trials)
        for t in range(TILE):
            self.terms[t] = -size * logs[t] - self.slopes[t]
            self.terms[STRIDE + t] = (size * (2 * odds[t] / (1 + odds[t]) - logs[t])
                                      - self.information[t])

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        self.rising.accumulate(r, listed, count)
        Kernel.accumulate_each(self, x, r, listed, count)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t c
        Regression.collect(self, sums, lds)
        self.rising.collect()
        for c in range(self.k):
            sums[c * lds + self.n_normal] += self.rising.first[c]
            sums[c * lds + self.n_normal + 1] += self.rising.second[c]

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """The size is orthogonal to the mean, so each takes a Newton step of its own."""
        cdef Py_ssize_t c
        cdef double slope = 0, second = 0
        for c in range(self.k):
            slope += sums[c * lds + self.n_normal]
            second += sums[c * lds + self.n_normal + 1]
        for c in range(self.k):
            theta[c * ld + self.p] = self.within_limits(log(self.size) + newton_step(slope, second))
        return Regression.maximise(self, theta, ld, mass, sums, lds)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef const double *slopes = self.rising.evaluate(0, c) + STRIDE
        cdef Py_ssize_t t
        Regression.scores(self, out, c, x, directions)
        for t in range(TILE):
            out[self.p * STRIDE + t] += slopes[t]
