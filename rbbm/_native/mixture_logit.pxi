# Weights that depend on covariates, by a multinomial logit. A part of mixture.pyx.

# A component whose weight has a lower logarithm than this was left out on purpose.
cdef double LOG_ABSENT = -200


@cython.final
cdef class Logit(Coefficients):
    """A row's chance of component c is in proportion to exp(z . theta[c]), and of any noise to 1.

    The columns are z. As the first part of a `Product` it gets the logarithms of the mixture's
    weights, and puts those of the chances in their place. Its scores leave out the derivative of
    the normaliser, which is the same in every component: `Passes.score_sums` gives that apart.
    """

    cdef Py_ssize_t size       # The components, with the noise.
    cdef const double *repeats  # Those of the tile, which its `Passes` point to.
    cdef double *chances       # `size` rows
    cdef double *of_noise      # This row has the logarithms of the noise's chances.
    cdef double *log_total
    cdef double *inverse
    cdef double *offsets

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, bint noise):
        self.size, self.logit = k + noise, <PyObject *>self
        self.chances = self.empty((self.size + 3) * STRIDE + self.size)
        self.of_noise = self.chances + self.size * STRIDE
        self.log_total, self.inverse = self.of_noise + STRIDE, self.of_noise + 2 * STRIDE
        self.offsets = self.of_noise + 3 * STRIDE

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t k = self.k, c, t
        cdef double *row
        for c in range(self.size):
            self.offsets[c] = LOG_ZERO if bias[c] < LOG_ABSENT else 0
        loops.product(self.chances, x, self.coefficients, self.offsets, k, self.p)
        memcpy(out, self.chances, k * STRIDE * sizeof(double))
        if self.size > k:
            fill(self.chances + k * STRIDE, self.offsets[k])
        loops.softmax(self.chances, self.log_total, self.inverse, self.size)
        for c in range(self.size):
            loops.weigh(self.chances + c * STRIDE, NULL, self.chances + c * STRIDE, self.inverse)
            row = out + c * STRIDE
            if c == k:
                row = self.of_noise
                fill(row, self.offsets[k])
            for t in range(TILE):
                row[t] -= self.log_total[t]

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        """A component that no row of the tile belongs to still had its chances."""
        cdef Py_ssize_t i = 0, c, t
        cdef double *slopes = self.log_total
        cdef double *information = self.inverse
        cdef const double *chances
        for c in range(self.k):
            chances = self.chances + c * STRIDE
            for t in range(TILE):
                slopes[t] = -self.repeats[t] * chances[t]
                information[t] = slopes[t] * (chances[t] - 1)
            if i < count and listed[i] == c:
                i += 1
                for t in range(TILE):
                    slopes[t] += r[c * STRIDE + t]
            self.add_rows(c, x, slopes, information)

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """Each component takes a Newton step as if the others stayed.

        Since they all move, that goes too far by k / (k - 1) where their chances are equal.
        """
        cdef Py_ssize_t j
        self.find_steps(sums, lds)
        self.shorten_steps()
        if self.k > 1:
            for j in range(self.k * self.p):
                self.steps[j] *= (self.k - 1.0) / self.k
        return self.take_steps(theta, ld)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        memcpy(out, x, self.p * STRIDE * sizeof(double))

    cdef void normaliser_scores(self, double *out, const double *x,
                                const double *factor) noexcept nogil:
        """k p rows: each component's chance times z, times the factor."""
        cdef Py_ssize_t c
        for c in range(self.k):
            loops.weigh(self.inverse, NULL, self.chances + c * STRIDE, factor)
            self.coefficient_scores(out + c * self.p * STRIDE, x, self.inverse)
