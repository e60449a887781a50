# Each component of a mixture cut in two on its own rows, a part of mixture.pyx.

# A row helps to cut a component if it has this share of the component's largest responsibility.
cdef double OWN_ROW = 0.01
# The principal axis need not be exact, so the power method takes only a few steps.
cdef int POWER_STEPS = 4
# These few EM steps on the component's own rows are enough to rank the cuts.
cdef int LOCAL_STEPS = 3
# The noise takes no part in a cut, so its weight has this square root.
cdef double NO_SHARE = 1e-60


@cython.final
cdef class Splitter:
    """The rows of one component at a time, weighted by its responsibilities.

    `kernel` has two components. Of each row, `share` goes to the half on whose side it lies.
    """

    cdef Climb climb
    cdef const double[:, ::1] X, responsibilities
    cdef const double[::1] repeats
    cdef double[:, ::1] own_X, given
    cdef double[::1] weights, along
    cdef Py_ssize_t[::1] rows
    cdef Py_ssize_t n
    cdef double share, mass

    def __cinit__(self, Kernel kernel not None, X, repeats, bint noise, responsibilities,
                  double share, double negligible):
        if not (kernel.k == 2 and len(X) == len(repeats) == len(responsibilities)):
            raise ValueError("two components are needed, and a repeat and responsibilities a row")
        self.X, self.repeats, self.responsibilities = X, repeats, responsibilities
        self.own_X, self.given = np.empty_like(X), np.zeros((len(X), 2 + noise))
        self.weights, self.along = np.empty((2, len(X)))
        self.rows, self.share = np.empty(len(X), np.intp), share
        self.climb = Climb(Passes(kernel, self.own_X, self.weights, noise, self.given, negligible))

    cdef void select(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t n = 0, i, j
        cdef double least = 0
        for i in range(self.X.shape[0]):
            least = max(least, OWN_ROW * self.responsibilities[i, c])
        for i in range(self.X.shape[0]):
            self.rows[n] = i
            n += self.responsibilities[i, c] > least
        self.n = self.climb.passes.n = n
        self.mass = 0
        for j in range(n):
            i = self.rows[j]
            self.weights[j] = self.repeats[i] * self.responsibilities[i, c]
            self.mass += self.weights[j]
            memcpy(&self.own_X[j, 0], &self.X[i, 0], self.X.shape[1] * sizeof(double))

    cdef void project(self, const double[:, ::1] positions, const double *axis) noexcept nogil:
        """`along` becomes the rows' offsets from their mean, along the axis."""
        cdef Py_ssize_t i, j
        cdef double mean = 0, value
        for i in range(self.n):
            value = 0
            for j in range(positions.shape[1]):
                value += positions[self.rows[i], j] * axis[j]
            self.along[i] = value
            mean += self.weights[i] * value
        for i in range(self.n):
            self.along[i] -= mean / self.mass

    cdef void find_principal(self, const double[:, ::1] positions, double *axis) noexcept nogil:
        cdef Py_ssize_t q = positions.shape[1], step, i, j
        cdef double largest
        for step in range(POWER_STEPS):
            self.project(positions, axis)
            memset(axis, 0, q * sizeof(double))
            for i in range(self.n):
                for j in range(q):
                    axis[j] += self.weights[i] * self.along[i] * positions[self.rows[i], j]
            largest = 1e-300
            for j in range(q):
                largest = max(largest, fabs(axis[j]))
            for j in range(q):
                axis[j] /= largest

    cdef Py_ssize_t quantile(self, double level) noexcept nogil:
        cdef Py_ssize_t i = 0
        cdef double left = level * self.mass
        while i < self.n - 1 and left > self.weights[i]:
            left -= self.weights[i]
            i += 1
        return self.rows[i]

    cdef double fit_halves(self, double *pair, const double *whole) except? -1 nogil:
        """The gain of two components over the `whole`, from the rows on each side of `along`."""
        cdef Py_ssize_t size = self.climb.passes.size, width = self.climb.passes.kernel.width, i
        cdef double *start = &self.climb.estimates[1, 0]
        cdef double before
        for i in range(self.n):
            self.given[i, 0] = self.share if self.along[i] > 0 else 1 - self.share
            self.given[i, 1] = 1 - self.given[i, 0]
        for i in range(size):
            start[i] = 1 if i < 2 else NO_SHARE
        for i in range(2):
            memcpy(start + size + i * width, whole, width * sizeof(double))
        self.climb.passes.is_given = True
        before = self.climb.step(pair, start, True)
        self.climb.passes.is_given = False
        if before == -INFINITY:
            return -INFINITY
        if self.climb.run_one(pair, LOCAL_STEPS, 0, True, -INFINITY, INFINITY) == DEGENERATE:
            return -INFINITY
        return self.climb.log_likelihood - before

    def halves(self, const double[:, ::1] theta, const double[:, ::1] positions,
               double[:, ::1] axes, const double[:, ::1] whitened, const double[:, :, ::1] levels,
               const double[:, ::1] surprisal):
        """For each component and cut, the gain in log-likelihood, and the halves' roots and theta.

        The first cut is across the principal axis of the `positions`, which is sought from `axes`.
        The next are between the rows at each pair of `levels`, in the metric that gave `whitened`.
        If `surprisal` (n, 1) is given, the last is into the likely rows and the unlikely ones.
        """
        cdef Py_ssize_t k = theta.shape[0], q = positions.shape[1], n_pairs = levels.shape[1]
        cdef Py_ssize_t n_cuts = 1 + n_pairs + (surprisal is not None), c, cut, first, second, j
        results = np.full((k, n_cuts), -np.inf), np.empty((k, n_cuts, self.climb.length))
        cdef double[:, ::1] gains = results[0]
        cdef double[:, :, ::1] pairs = results[1]
        cdef double one = 1
        with nogil:
            for c in range(k):
                self.select(c)
                if not self.mass > 0:
                    continue
                for cut in range(n_cuts):
                    if cut == 0:
                        self.find_principal(positions, &axes[c, 0])
                    elif cut <= n_pairs:
                        first = self.quantile(levels[c, cut - 1, 0])
                        second = self.quantile(levels[c, cut - 1, 1])
                        for j in range(q):
                            axes[c, j] = whitened[first, j] - whitened[second, j]
                    if cut <= n_pairs:
                        self.project(positions, &axes[c, 0])
                    else:
                        self.project(surprisal, &one)
                    gains[c, cut] = self.fit_halves(&pairs[c, cut, 0], &theta[c, 0])
                    if gains[c, cut] == -INFINITY:
                        self.climb.passes.kernel.reset()
        return results
