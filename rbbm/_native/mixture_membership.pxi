# Known labels, as a factor of each component's density. A part of mixture.pyx.


@cython.final
cdef class Labels(Kernel):
    """The one column holds a row's class, or -1. The one number of theta is a component's class.

    The factor is 0 where both are known and differ, and otherwise 1. The statistics are the weights
    of the rows of each class. A mixture is degenerate if a class has over `most` components.
    """

    cdef Py_ssize_t most
    cdef double *classes
    cdef double *counts
    cdef double *sizes

    def __cinit__(self, Py_ssize_t k, Py_ssize_t n_classes, Py_ssize_t most):
        self.n_columns, self.width, self.n_sums, self.most = 1, 1, n_classes, most
        self.classes, self.counts = self.zeros(k), self.zeros(k * n_classes)
        self.sizes = self.zeros(n_classes)

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c, g
        memset(self.sizes, 0, self.n_sums * sizeof(double))
        for c in range(self.k):
            self.classes[c] = theta[c * ld]
            if not 0 <= self.classes[c] < self.n_sums:
                return INVALID
            g = <Py_ssize_t>self.classes[c]
            if g != self.classes[c]:  # An extrapolated step may lie between two classes.
                return INVALID
            self.sizes[g] += 1
        for g in range(self.n_sums):
            if self.sizes[g] > self.most:
                return DEGENERATE
        return VALID

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t c, t
        for c in range(self.k):
            for t in range(TILE):
                out[c * STRIDE + t] = bias[c] if x[t] < 0 or x[t] == self.classes[c] else LOG_ZERO

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        cdef Py_ssize_t t
        for t in range(TILE):
            if 0 <= x[t] < self.n_sums:
                self.counts[c * self.n_sums + <Py_ssize_t>x[t]] += r[t]

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.k):
            memcpy(sums + c * lds, self.counts + c * self.n_sums, self.n_sums * sizeof(double))
        memset(self.counts, 0, self.k * self.n_sums * sizeof(double))

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """A component takes the class of most of its labelled rows. EM itself never changes that,
        but a start from other responsibilities may.
        """
        cdef Py_ssize_t c, g
        cdef double largest
        for c in range(self.k):
            largest = 0
            for g in range(self.n_sums):
                if sums[c * lds + g] > largest:
                    largest, theta[c * ld] = sums[c * lds + g], g
        return VALID
