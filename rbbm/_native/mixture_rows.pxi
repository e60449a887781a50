# The rows of a search, and a mixture's responsibilities for them. A part of mixture.pyx.

# In a partition, a row of a bounded family gives this share to the other components. Otherwise a
# probability could start at 0, which EM never leaves.
cdef double SHARED_OUT = 0.02
# After a deletion the other components come nearer, so a row keeps this share of its density.
cdef double LEAST_DENSITY_KEPT = 1e-3


@cython.final
cdef class Rows:
    """The rows `X` with their `repeats`, and what the starts of a search are made from.

    `positions` are the rows as points. Row i of `anchors` has what row i says of a component that
    starts there, or NaN, and `places` has the index of each such number in theta. Where one row says
    too little of a component, `subset_size` is the number of rows that say enough, and otherwise 0.
    """

    cdef const double[:, ::1] X, positions, anchors
    cdef const double[::1] repeats, log_base
    cdef const Py_ssize_t[::1] places
    cdef bint noise, bounded
    cdef Py_ssize_t n, subset_size
    cdef double total  # The sum of the repeats.

    def __cinit__(self, X, repeats, log_base, positions, anchors, places, bint noise, bint bounded,
                  Py_ssize_t subset_size):
        cdef Py_ssize_t i
        if not len(X) == len(repeats) == len(log_base) == len(positions) == len(anchors):
            raise ValueError("each row needs a repeat, a base, a position and an anchor")
        self.X, self.repeats, self.log_base, self.positions = X, repeats, log_base, positions
        self.anchors, self.places, self.noise, self.bounded = anchors, places, noise, bounded
        self.n, self.subset_size = len(X), subset_size
        for i in range(self.n):
            self.total += self.repeats[i]

    cdef void place(self, double *theta, Py_ssize_t row) noexcept nogil:
        """Move a component to a row. It keeps what one row cannot tell, such as its spread."""
        cdef Py_ssize_t j
        for j in range(self.places.shape[0]):
            if not isnan(self.anchors[row, j]):
                theta[self.places[j]] = self.anchors[row, j]

    cdef void give(self, double *shares, Py_ssize_t k, Py_ssize_t label) noexcept nogil:
        """The responsibilities of k components for a row that a partition gives to `label`."""
        cdef double rest = SHARED_OUT / k if self.bounded else 0
        cdef Py_ssize_t c
        for c in range(k):
            shares[c] = rest
        shares[label] = 1 - rest * (k - 1)

    cdef double squared_distance(self, Py_ssize_t row, Py_ssize_t other) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.positions.shape[1]):
            total += (self.positions[row, j] - self.positions[other, j]) ** 2
        return total


cdef Py_ssize_t drawn(Random *random, const double *chances, Py_ssize_t n) noexcept nogil:
    """An index below n, with a probability in proportion to its chance."""
    cdef Py_ssize_t i
    cdef double left = 0
    for i in range(n):
        left += chances[i]
    left *= unit(random)
    for i in range(n - 1):
        left -= chances[i]
        if left < 0:
            return i
    return n - 1


@cython.final
cdef class Assignment:
    """What a mixture of up to k components says of each row."""

    cdef Py_ssize_t n
    cdef double *responsibilities  # n numbers for each component.
    cdef double *log_density
    cdef Py_ssize_t *labels  # The noise has the label of the last component.

    def __cinit__(self, Kernel owner, Py_ssize_t n):
        self.n = n
        self.responsibilities, self.log_density = owner.empty(owner.k * n), owner.empty(n)
        self.labels = <Py_ssize_t *>owner.zeros(n)

    cdef inline double *of(self, Py_ssize_t c) noexcept nogil:
        return self.responsibilities + c * self.n

    cdef int update(self, Passes passes, const double *estimate) except -1 nogil:
        """For an estimate that gives a density."""
        cdef Py_ssize_t k = passes.kernel.k, start = 0, count, c, i
        passes.prepare(estimate, estimate + passes.size)
        while start < self.n:
            count = min(<Py_ssize_t>TILE, self.n - start)
            passes.load(start)
            passes.label(self.labels + start, count)
            passes.normalise()
            memcpy(self.log_density + start, passes.log_density, count * sizeof(double))
            for c in range(k):
                memcpy(self.of(c) + start, passes.r + c * STRIDE, count * sizeof(double))
            start += TILE
        for i in range(self.n):
            self.labels[i] = min(self.labels[i], k - 1)
        return 0

    cdef void find_losses(self, double *losses, Py_ssize_t k, Rows rows) noexcept nogil:
        """The log-likelihood that each component's own rows would lose without it."""
        cdef Py_ssize_t c, i
        memset(losses, 0, k * sizeof(double))
        for i in range(self.n):
            c = self.labels[i]
            losses[c] -= rows.repeats[i] * log(max(1 - self.of(c)[i], LEAST_DENSITY_KEPT))


def losses_of_deletion(Kernel kernel not None, Rows rows not None, const double[::1] estimate):
    """For each component of the estimate, what its own rows would lose without it."""
    cdef Assignment assignment = Assignment(kernel, rows.n)
    cdef Passes passes = Passes(kernel, rows.X, rows.repeats, rows.noise, None, 1e-6)
    cdef double[::1] losses = np.empty(kernel.k)
    with nogil:
        assignment.update(passes, &estimate[0])
        assignment.find_losses(&losses[0], kernel.k, rows)
    return losses.base
