# One component cut in two on its own rows, a part of mixture.pyx.

# A row helps to cut a component if it has this share of the component's largest responsibility.
cdef double OWN_ROW = 0.01
# The principal axis need not be exact, so the power method takes only a few steps.
cdef int POWER_STEPS = 4
# These few EM steps on the component's own rows are enough to rank the cuts.
cdef int LOCAL_STEPS = 3
# The noise takes no part in a cut, so its weight has this square root.
cdef double NO_SHARE = 1e-60

cdef enum Cut:
    ACROSS_PRINCIPAL_AXIS
    CORE_FROM_HALO    # This parts the likely rows from the unlikely ones.
    BETWEEN_TWO_ROWS  # This is in the component's own metric, which finds groups side by side.
    AROUND_ONE_ROW    # This finds a small or tight group within a wide one.


@cython.final
cdef class Splitter:
    """Fits two components to the rows of one, which are weighted by its responsibilities.

    `kernel` has two components. A result, or *pair*, is their roots and then their theta. A split
    fails if a half has under `least_rows`.
    """

    cdef Rows rows
    cdef Climb climb
    cdef Passes passes
    cdef Py_ssize_t width, n  # n counts the component's own rows.
    cdef Py_ssize_t *own      # Their indices among all the rows.
    cdef double[:, ::1] X, given
    cdef double[::1] weights
    cdef double *along  # For each own row, a number whose sign gives its side of the cut.
    cdef double *axis
    cdef double *start
    cdef double mass, least_rows

    def __cinit__(self, Kernel kernel not None, Rows rows not None, double negligible,
                  double least_rows):
        if kernel.k != 2:
            raise ValueError("a split needs a kernel of two components")
        X, weights = np.empty((rows.n, rows.X.shape[1])), np.empty(rows.n)
        given = np.zeros((rows.n, 2 + rows.noise))
        self.rows, self.width, self.X, self.weights, self.given = rows, kernel.width, X, weights, given
        self.passes = Passes(kernel, X, weights, rows.noise, given, negligible)
        self.passes.is_given = False
        self.climb, self.least_rows = Climb(self.passes), least_rows
        self.own, self.along = <Py_ssize_t *>kernel.empty(rows.n), kernel.empty(rows.n)
        self.axis, self.start = kernel.empty(rows.positions.shape[1]), kernel.empty(self.climb.length)

    cdef inline double *half(self, double *pair, Py_ssize_t which) noexcept nogil:
        return pair + self.passes.size + which * self.width

    cdef double split(self, double *pair, const double *whole, const double *responsibilities,
                      Cut cut, Random *random) except? -1 nogil:
        """What the halves gain over the `whole` on its rows, or minus infinity if they fail."""
        cdef double before
        self.select(responsibilities)
        if self.n < 2:
            return -INFINITY
        self.double_up(pair, whole)
        before = self.measure(pair)
        if cut == BETWEEN_TWO_ROWS:
            self.rows.place(self.half(pair, 0), self.drawn_row(random))
            self.rows.place(self.half(pair, 1), self.drawn_row(random))
        else:
            if cut == ACROSS_PRINCIPAL_AXIS:
                self.cut_across_principal_axis(random)
            elif cut == AROUND_ONE_ROW:
                self.cut_around_one_row(random)
            if not self.fit_sides(pair):
                return -INFINITY
        if self.climb.run_one(pair, LOCAL_STEPS, 0, -INFINITY) == DEGENERATE:
            self.passes.kernel.reset()
            return -INFINITY
        self.passes.prepare(pair, self.half(pair, 0))
        if self.passes.has_spurious(self.mass, self.least_rows):
            return -INFINITY
        return self.climb.log_likelihood - before

    cdef int share_out(self, double *pair, double *first, double *second) except -1 nogil:
        """Divide the responsibilities `first` between the halves, with the rest for `second`."""
        cdef Py_ssize_t start = 0, t, row
        self.select(first)
        self.passes.prepare(pair, self.half(pair, 0))
        memset(second, 0, self.rows.n * sizeof(double))
        while start < self.n:
            self.passes.load(start)
            self.passes.normalise()
            for t in range(min(<Py_ssize_t>TILE, self.n - start)):
                row = self.own[start + t]
                second[row] = first[row] * self.passes.r[STRIDE + t]
                first[row] *= self.passes.r[t]
            start += TILE
        return 0

    cdef void select(self, const double *responsibilities) noexcept nogil:
        cdef Py_ssize_t n = 0, m = self.X.shape[1], i, j
        cdef double least = 0
        for i in range(self.rows.n):
            least = max(least, responsibilities[i])
        least *= OWN_ROW
        for i in range(self.rows.n):
            self.own[n] = i
            n += responsibilities[i] > least
        self.n = self.passes.n = n
        self.passes.work += 12 * self.rows.n
        self.mass = 0
        for j in range(n):
            i = self.own[j]
            self.weights[j] = self.rows.repeats[i] * responsibilities[i]
            self.mass += self.weights[j]
            memcpy(&self.X[j, 0], &self.rows.X[i, 0], m * sizeof(double))

    cdef void double_up(self, double *pair, const double *whole) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.passes.size):
            pair[i] = 1 if i < 2 else NO_SHARE
        for i in range(2):
            memcpy(self.half(pair, i), whole, self.width * sizeof(double))

    cdef double measure(self, double *pair) except? -1 nogil:
        """The log-likelihood of the own rows. `along` becomes their log densities less the mean."""
        cdef Py_ssize_t start = 0, i
        cdef double total = 0
        self.passes.prepare(pair, self.half(pair, 0))
        while start < self.n:
            total += self.passes.load(start)
            memcpy(self.along + start, self.passes.log_density,
                   min(<Py_ssize_t>TILE, self.n - start) * sizeof(double))
            start += TILE
        for i in range(self.n):
            self.along[i] -= total / self.mass
        return total

    cdef Py_ssize_t drawn_row(self, Random *random) noexcept nogil:
        return self.own[drawn(random, &self.weights[0], self.n)]

    cdef void project(self) noexcept nogil:
        """`along` becomes the rows' offsets from their mean, along the axis."""
        cdef Py_ssize_t i, j
        cdef const double *position
        cdef double mean = 0, value
        for i in range(self.n):
            position, value = &self.rows.positions[self.own[i], 0], 0
            for j in range(self.rows.positions.shape[1]):
                value += position[j] * self.axis[j]
            self.along[i] = value
            mean += self.weights[i] * value
        mean /= self.mass
        for i in range(self.n):
            self.along[i] -= mean

    cdef void cut_across_principal_axis(self, Random *random) noexcept nogil:
        cdef Py_ssize_t q = self.rows.positions.shape[1], step, i, j
        cdef const double *position
        cdef double largest, factor
        for j in range(q):
            self.axis[j] = unit(random) - 0.5
        self.project()
        for step in range(POWER_STEPS if q > 1 else 0):
            memset(self.axis, 0, q * sizeof(double))
            for i in range(self.n):
                position = &self.rows.positions[self.own[i], 0]
                factor = self.weights[i] * self.along[i]
                for j in range(q):
                    self.axis[j] += factor * position[j]
            largest = 1e-300
            for j in range(q):
                largest = max(largest, fabs(self.axis[j]))
            for j in range(q):
                self.axis[j] /= largest
            self.project()

    cdef void cut_around_one_row(self, Random *random) noexcept nogil:
        """The ball reaches to the nearer of two other rows, so it holds a third on average."""
        cdef Py_ssize_t centre = self.drawn_row(random), i
        cdef double first = self.rows.squared_distance(centre, self.drawn_row(random))
        cdef double second = self.rows.squared_distance(centre, self.drawn_row(random))
        for i in range(self.n):
            self.along[i] = self.rows.squared_distance(centre, self.own[i]) - min(first, second)

    cdef int fit_sides(self, double *pair) except -1 nogil:
        """One M step for the rows on each side of the cut. Returns whether it has succeeded.

        Each half first moves to one of its rows, since sums around a far point lose their digits.
        """
        cdef Py_ssize_t i, side
        cdef Py_ssize_t member[2]
        cdef double log_likelihood
        member[0] = member[1] = self.own[0]
        for i in range(self.n):
            side = self.along[i] > 0
            self.rows.give(&self.given[i, 0], 2, side)
            if 2 * i < self.n or member[side] == self.own[0]:
                member[side] = self.own[i]
        memcpy(self.start, pair, self.climb.length * sizeof(double))
        for side in range(2):
            self.rows.place(self.half(self.start, side), member[side])
        self.passes.is_given = True
        log_likelihood = self.climb.step(pair, self.start, True)
        self.passes.is_given = False
        return log_likelihood > -INFINITY
