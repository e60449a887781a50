# Gaussian regressions with random effects, for growth mixtures. A part of mixture.pyx.
#
# A subject's responses are y = X beta + Z L u + sigma e, where u and e are standard normal. Their
# covariance is V = Z L L^T Z^T + sigma^2 I. By Woodbury's identity, all that a subject's density
# and scores need is the Gram matrix of its W = (Z, X, y), whatever its number of rows.


@cython.final
cdef class Growth(GaussianRegression):
    """After log(sigma), theta has the lower triangle of L, (q, q), row by row.

    `grams` has each subject's W^T W, and `counts` its rows. After the coefficients' matrix, the
    sums are the score of log(sigma), the rows, and twice the derivative in G = L L^T, (q, q).
    """

    cdef Py_ssize_t q, m  # W has m columns.
    cdef const double[:, :, ::1] grams
    cdef const double[::1] counts
    cdef double *factors  # (k, q, q), each L over its sigma.
    cdef double *totals   # (k, n_sums)
    # The rest is about one subject in one component, where W ends with the residuals and not y.
    cdef double *gram       # (m, m)
    cdef double *projected  # (q, m). sigma^2 W^T V^-1 W is the Gram matrix less that of these rows.
    cdef double *square     # (q, q)
    cdef double *root       # (q, q)
    cdef double *of_factor  # (q, q), the scores of L.

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, double floor, bint ridge,
                  const double[:, :, ::1] grams not None, const double[::1] counts not None):
        cdef Py_ssize_t m = grams.shape[1], q = m - p - 1
        if q < 1 or grams.shape[2] != m or counts.shape[0] != grams.shape[0]:
            raise ValueError("each subject needs a count, and a Gram matrix with a random effect")
        self.q, self.m, self.grams, self.counts, self.n_columns = q, m, grams, counts, 1
        self.add_spread(1 + q * (q + 1) // 2, 2 + q * q)
        self.rows_per_unit = np.sum(counts) / max(len(counts), 1)
        self.cost_factor = 2 * q + 2  # These loops are over one subject at a time.
        self.factors, self.totals = self.zeros(k * q * q), self.zeros(k * self.n_sums)
        self.gram, self.projected = self.empty(m * m), self.empty(q * m)
        self.square = self.empty(3 * q * q)
        self.root, self.of_factor = self.square + q * q, self.square + 2 * q * q

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef int status = GaussianRegression.prepare(self, theta, ld)
        cdef Py_ssize_t q = self.q, c, i, j
        cdef const double *entry
        if status == INVALID:
            return INVALID
        for c in range(self.k):
            entry = theta + c * ld + self.p + 1
            for i in range(q):
                for j in range(i + 1):
                    self.factors[(c * q + i) * q + j] = entry[0] * exp(-self.log_sigmas[c])
                    entry += 1
        return status

    cdef inline double product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """An entry of sigma^2 W^T V^-1 W."""
        cdef double value = self.gram[i * self.m + j]
        cdef Py_ssize_t a
        for a in range(self.q):
            value -= self.projected[a * self.m + i] * self.projected[a * self.m + j]
        return value

    cdef double visit(self, Py_ssize_t c, Py_ssize_t subject) noexcept nogil:
        """Set `gram` and `projected`. Returns the log determinant of V / sigma^2."""
        cdef Py_ssize_t q = self.q, m = self.m, last = m - 1, a, b, i, j
        cdef const double *factor = self.factors + c * q * q
        cdef const double *beta = self.coefficients + c * self.p
        cdef double *gram = self.gram
        cdef double *projected = self.projected
        cdef double value, log_determinant
        memcpy(gram, &self.grams[subject, 0, 0], m * m * sizeof(double))
        for i in range(m):
            for j in range(self.p):
                gram[i * m + last] -= gram[i * m + q + j] * beta[j]
        for j in range(self.p):
            gram[last * m + last] -= gram[(q + j) * m + last] * beta[j]

        for a in range(q):  # This is L^T Z^T W, and then I + L^T Z^T Z L.
            for j in range(m):
                value = 0
                for i in range(a, q):
                    value += factor[i * q + a] * gram[i * m + j]
                projected[a * m + j] = value
            for b in range(q):
                value = a == b
                for i in range(b, q):
                    value += projected[a * m + i] * factor[i * q + b]
                self.square[a * q + b] = value
        log_determinant = inverse_root(self.root, self.square, q)
        for a in range(q - 1, -1, -1):
            for j in range(m):
                value = 0
                for b in range(a + 1):
                    value += self.root[a * q + b] * projected[b * m + j]
                projected[a * m + j] = value
        return log_determinant

    cdef double variance_scores(self, Py_ssize_t c, Py_ssize_t subject) noexcept nogil:
        """After a visit: that of log(sigma). `square` gets twice those of G, and `of_factor` L's."""
        cdef Py_ssize_t q = self.q, last = self.m - 1, a, b, i
        cdef const double *factor = self.factors + c * q * q
        cdef double sigma = exp(self.log_sigmas[c]), precision = 1 / (sigma * sigma), value
        # This is the score of a common scale of sigma and L. The part that is L's comes off below.
        cdef double of_sigma = precision * self.product(last, last) - self.counts[subject]
        for a in range(q):
            for b in range(a + 1):
                value = precision * self.product(a, last) * self.product(b, last)
                self.square[a * q + b] = precision * (value - self.product(a, b))
                self.square[b * q + a] = self.square[a * q + b]
        for a in range(q):
            for b in range(a + 1):
                value = 0
                for i in range(b, q):
                    value += self.square[a * q + i] * factor[i * q + b] * sigma
                self.of_factor[a * q + b] = value
                of_sigma -= value * factor[a * q + b] * sigma
        return of_sigma

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t last = self.m - 1, c, t, subject
        cdef double precision, of_row, log_determinant
        for c in range(self.k):
            precision = exp(-2 * self.log_sigmas[c])
            of_row = self.log_sigmas[c] + log(2 * M_PI) / 2
            fill(out + c * STRIDE, bias[c])
            for t in range(self.n_in_tile):
                subject = <Py_ssize_t>x[t]
                log_determinant = self.visit(c, subject)
                out[c * STRIDE + t] -= (self.counts[subject] * of_row + log_determinant / 2
                                        + precision * max(self.product(last, last), 0) / 2)

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        cdef Py_ssize_t p = self.p, q = self.q, i, j, t, subject
        cdef double *matrix = self.totals + c * self.n_sums
        cdef double *terms = matrix + self.n_normal
        cdef double precision = exp(-2 * self.log_sigmas[c])
        for t in range(self.n_in_tile):
            if r[t] == 0:
                continue
            subject = <Py_ssize_t>x[t]
            self.visit(c, subject)
            for i in range(p):
                for j in range(i, p + 1):
                    matrix[i * (p + 1) + j] += r[t] * precision * self.product(q + i, q + j)
            terms[0] += r[t] * self.variance_scores(c, subject)
            terms[1] += r[t] * self.counts[subject]
            for i in range(q * q):
                terms[2 + i] += r[t] * self.square[i]

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t p = self.p, c, i, j
        for c in range(self.k):
            memcpy(sums + c * lds, self.totals + c * self.n_sums, self.n_sums * sizeof(double))
            for i in range(p):
                for j in range(i):
                    sums[c * lds + i * (p + 1) + j] = sums[c * lds + j * (p + 1) + i]
        memset(self.totals, 0, self.k * self.n_sums * sizeof(double))

    cdef double variance_ratio(self, Py_ssize_t c, const double *sums) noexcept nogil:
        return 1 + sums[self.n_normal] / sums[self.n_normal + 1]

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """Generalised least squares for beta, and EM's step for the variances (Laird and Ware 1982).

        That step multiplies L by the Cholesky factor of the mean of E[u u^T].
        """
        cdef int status = GaussianRegression.maximise(self, theta, ld, mass, sums, lds)
        cdef Py_ssize_t q = self.q, c, a, b, i, j
        cdef const double *factor
        cdef const double *gradient
        cdef double *row
        cdef double sigma, value
        if status != VALID:
            return status
        for c in range(self.k):
            factor, gradient = self.factors + c * q * q, sums + c * lds + self.n_normal + 2
            sigma = exp(self.log_sigmas[c])
            for a in range(q):
                for b in range(q):
                    value = 0
                    for i in range(q):
                        for j in range(q):
                            value += factor[i * q + a] * gradient[i * q + j] * factor[j * q + b]
                    self.square[a * q + b] = (a == b) + value * sigma * sigma / mass[c]
            if isnan(inverse_root(self.root, self.square, q)):
                return INVALID
            # The new L times the inverse factor is the old L, which is solved for row by row.
            for a in range(q):
                row = theta + c * ld + self.p + 1 + a * (a + 1) // 2
                for b in range(a, -1, -1):
                    for i in range(b + 1, a + 1):
                        row[b] -= row[i] * self.root[i * q + b]
                    row[b] /= self.root[b * q + b]
        return VALID

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef Py_ssize_t p = self.p, q = self.q, a, b, j, t, subject
        cdef double precision = exp(-2 * self.log_sigmas[c])
        memset(out, 0, self.n_scores * STRIDE * sizeof(double))
        for t in range(self.n_in_tile):
            subject = <Py_ssize_t>x[t]
            self.visit(c, subject)
            for j in range(p):
                out[j * STRIDE + t] = precision * self.product(q + j, self.m - 1)
            out[p * STRIDE + t] = self.variance_scores(c, subject)
            for a in range(q):
                for b in range(a + 1):
                    out[(p + 1 + a * (a + 1) // 2 + b) * STRIDE + t] = self.of_factor[a * q + b]
