# Independent sets of columns, each of its own family. A part of mixture.pyx.

cdef struct Part:  # a kernel, and where its share of each array starts
    PyObject *kernel
    Py_ssize_t column, theta, sums, score, direction


@cython.final
cdef class Product(Kernel):
    cdef Part *parts
    cdef Py_ssize_t n_parts
    cdef double *logits
    cdef double *no_bias

    def __cinit__(self, Py_ssize_t k, list kernels):
        cdef Kernel kernel
        self.memory += kernels
        self.parts = <Part *>self.zeros(len(kernels) * sizeof(Part))
        self.logits = self.zeros(k * STRIDE + k)
        self.no_bias = self.logits + k * STRIDE
        for kernel in kernels:
            self.parts[self.n_parts] = Part(<PyObject *>kernel, self.n_columns, self.width,
                                            self.n_sums, self.n_scores, self.n_directions)
            self.n_parts += 1
            self.n_columns += kernel.n_columns
            self.width += kernel.width
            self.n_sums += kernel.n_sums
            self.n_scores += kernel.n_scores
            self.n_directions += kernel.n_directions
            self.cost_factor = max(self.cost_factor, kernel.cost_factor)
        self.logit = (<Kernel>kernels[0]).logit

    cdef void reset(self) noexcept nogil:
        cdef Part part
        for part in self.parts[:self.n_parts]:
            (<Kernel>part.kernel).reset()

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef int status = VALID
        cdef Part part
        for part in self.parts[:self.n_parts]:
            status = max(status, (<Kernel>part.kernel).prepare(theta + part.theta, ld))
        return status

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        cdef Part part
        for part in self.parts[:self.n_parts]:
            if (<Kernel>part.kernel).is_spurious(rows):
                return True
        return False

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t i
        cdef Part part
        for part in self.parts[:self.n_parts]:
            (<Kernel>part.kernel).n_in_tile = self.n_in_tile
        (<Kernel>self.parts[0].kernel).log_density(out, x, bias)
        for part in self.parts[1:self.n_parts]:
            (<Kernel>part.kernel).log_density(self.logits, x + part.column * STRIDE, self.no_bias)
            for i in range(self.k * STRIDE):
                out[i] += self.logits[i]

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        cdef Part part
        for part in self.parts[:self.n_parts]:
            (<Kernel>part.kernel).accumulate_each(x + part.column * STRIDE, r, listed, count)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Part part
        for part in self.parts[:self.n_parts]:
            (<Kernel>part.kernel).collect(sums + part.sums, lds)

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef int status = VALID
        cdef Part part
        for part in self.parts[:self.n_parts]:
            status = max(status, (<Kernel>part.kernel).maximise(theta + part.theta, ld, mass,
                                                                sums + part.sums, lds))
        return status

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef Part part
        for part in self.parts[:self.n_parts]:
            (<Kernel>part.kernel).scores(out + part.score * STRIDE, c, x + part.column * STRIDE,
                                         directions + part.direction)
