# The passes over a block of rows, a part of mixture.pyx.

cdef Py_ssize_t MOST_KEPT = 2 ** 17  # doubles: a second-level cache

# Work is counted in multiply-adds, of which a core does some ten to twenty in a nanosecond. Beside
# those in its sums, a row costs about this many in each component and once more in all.
cdef double ROW_COST = 24
# To prepare a component and to take its M step costs about as much as this many of its rows.
cdef double ROWS_PER_M_STEP = 128


@cython.final
cdef class Passes:
    """Rows `X` with their `repeats`, under the components of `kernel`.

    With `noise`, a last component has no parameters, and its log density is X's last column.
    Sums are over the rows with their repeats. Where responsibilities are `given`, (n, size), they
    stand for those of the mixture. A responsibility below the `negligible` share of its weight is
    left out of the sums, where the kernel has no higher bound of its own. With `near`, which has
    a flag for each tile and component, the mixture of a tile is cut down to those components.
    """

    cdef Kernel kernel
    cdef const double[:, ::1] X
    cdef const double[::1] repeats
    cdef const double[:, ::1] given
    cdef const unsigned char[:, ::1] near
    cdef bint is_given
    cdef bint is_unweighted
    cdef bint is_hard     # Whether each row goes wholly to its most probable component.
    cdef double work      # The multiply-adds so far.
    cdef Py_ssize_t n     # the rows of X that are in use
    cdef Py_ssize_t size  # the components, with the noise
    cdef Py_ssize_t n_reached
    cdef Py_ssize_t *reached  # the components that have a share in the tile
    cdef double log_negligible
    cdef double *least        # the logarithm of each one's least responsibility that counts
    cdef double *weights
    cdef double *log_weights
    cdef double *rows_held
    cdef double *lanes
    cdef double *x        # the tile: a row for each column
    cdef double *tiles    # all of them, if they are kept
    cdef double *r        # `size` rows: responsibilities over `inverse`, where reached
    cdef double *inverse  # these last are one row each
    cdef double *log_density
    cdef double *weight
    cdef double *share
    cdef double *factor

    def __cinit__(self, Kernel kernel not None, const double[:, ::1] X not None,
                  const double[::1] repeats, bint noise, const double[:, ::1] given=None,
                  double negligible=0, const unsigned char[:, ::1] near=None):
        if X.shape[1] != kernel.n_columns + noise:
            raise ValueError(f"the kernel reads {kernel.n_columns} columns, not {X.shape[1]}")
        if near is not None and (near.shape[0] * TILE < X.shape[0] or near.shape[1] != kernel.k):
            raise ValueError("near needs a row for each tile, and a column for each component")
        self.kernel, self.X, self.repeats, self.given, self.near = kernel, X, repeats, given, near
        self.size, self.n, self.is_given = kernel.k + noise, X.shape[0], given is not None
        self.log_negligible = log(max(negligible, kernel.negligible))
        self.x = kernel.zeros((X.shape[1] + self.size + 5) * STRIDE + (5 + LANES) * self.size)
        self.r = self.x + X.shape[1] * STRIDE
        self.inverse = self.r + self.size * STRIDE
        self.log_density, self.weight = self.inverse + STRIDE, self.inverse + 2 * STRIDE
        self.share, self.factor = self.inverse + 3 * STRIDE, self.inverse + 4 * STRIDE
        self.lanes = self.factor + STRIDE
        self.weights = self.lanes + LANES * self.size
        self.log_weights = self.weights + self.size
        self.least = self.log_weights + self.size
        self.rows_held = self.least + self.size
        self.reached = <Py_ssize_t *>(self.rows_held + self.size)

    cdef int prepare(self, const double *roots, const double *theta) except -1 nogil:
        cdef Py_ssize_t c
        cdef double total = 0
        for c in range(self.size):
            total += roots[c] * roots[c]
        for c in range(self.size):
            self.weights[c] = roots[c] * roots[c] / total
            self.log_weights[c] = max(log(self.weights[c]), 1e50 * LOG_ZERO)
            self.least[c] = max(self.log_weights[c] + self.log_negligible, LEAST_EXPONENT)
        self.work += ROWS_PER_M_STEP * self.kernel.k * (ROW_COST + self.kernel.n_sums)
        return self.kernel.prepare(theta, self.kernel.width)

    def status(self, const double[::1] roots, const double[:, ::1] theta):
        """Prepare for a mixture, as each pass does, and say whether the family admits it."""
        shape = self.size, self.kernel.k, self.kernel.width
        if (roots.shape[0], theta.shape[0], theta.shape[1]) != shape:
            raise ValueError(f"the weights, components and parameters must number {shape}")
        return Status(self.prepare(&roots[0], &theta[0, 0]))

    cdef bint has_spurious(self, double n, double least_rows) noexcept nogil:
        """Whether a component of the prepared mixture holds too few of n rows to be believed."""
        cdef Py_ssize_t c
        for c in range(self.kernel.k):
            self.rows_held[c] = n * self.weights[c]
            if self.rows_held[c] < least_rows:
                return True
        return self.kernel.is_spurious(self.rows_held)

    def is_degenerate(self, roots, theta, double n, double least_rows):
        """Whether a component has collapsed, or is spurious among n rows."""
        return self.status(roots, theta) != VALID or self.has_spurious(n, least_rows)

    cdef void transpose(self, double *x, Py_ssize_t start) noexcept nogil:
        """The lanes past the last row repeat it. They get no weight."""
        cdef Py_ssize_t count = min(<Py_ssize_t>TILE, self.n - start), m = self.X.shape[1], t, j
        loops.transpose(x, STRIDE, &self.X[start, 0], m, count, m)
        for j in range(m * (count < TILE)):
            for t in range(count, TILE):
                x[j * STRIDE + t] = self.X[start + count - 1, j]

    cdef int keep_tiles(self) except -1:
        """Transpose the rows once for many passes, if they are few enough to stay in the cache."""
        cdef Py_ssize_t each = self.X.shape[1] * STRIDE, count = (self.n + TILE - 1) // TILE, i
        if self.tiles == NULL and count * each <= MOST_KEPT:
            self.tiles = self.kernel.empty(count * each)
            for i in range(count):
                self.transpose(self.tiles + i * each, i * TILE)
        return 0

    cdef double load(self, Py_ssize_t start) noexcept nogil:
        """Evaluate the tile at row `start`. Returns its sum of log densities."""
        cdef Py_ssize_t count = min(<Py_ssize_t>TILE, self.n - start), m = self.X.shape[1]
        cdef Py_ssize_t k = self.kernel.k, listed = 0, c
        cdef double total = 0, of_component
        if self.tiles == NULL:
            self.transpose(self.x, start)
        else:
            self.x = self.tiles + start // TILE * m * STRIDE
        if self.repeats is None or self.is_unweighted:
            fill(self.weight, 1)
        else:
            memcpy(self.weight, &self.repeats[start], count * sizeof(double))
        if count < TILE:
            memset(self.weight + count, 0, (TILE - count) * sizeof(double))
        for c in range(k):
            if self.near is None or self.near[start // TILE, c]:
                self.reached[listed] = c
                listed += 1
        self.kernel.n_in_tile = count
        listed = self.kernel.near_densities(self.r, self.x, self.log_weights, self.least,
                                            self.reached, listed)
        if self.kernel.logit != NULL:
            (<Logit>self.kernel.logit).repeats = self.weight
        if self.size > k:
            self.reached[listed] = k
            listed += 1
            self.load_noise(self.r + k * STRIDE, self.x + (m - 1) * STRIDE)
        self.n_reached = loops.sparse_softmax(self.r, self.log_density, self.inverse, listed,
                                              self.least, self.reached)
        of_component = self.kernel.cost_factor * (ROW_COST + self.kernel.n_sums)
        self.work += TILE * (ROW_COST + k / 4.0 + (listed + self.n_reached) * of_component / 2)
        if self.is_given:
            self.load_given(start, count)
        elif self.is_hard:
            self.harden()
        loops.dots(&total, 1, self.weight, 1, self.log_density, 1, NULL)
        return total

    cdef void load_noise(self, double *out, const double *log_density) noexcept nogil:
        cdef Py_ssize_t t
        if self.kernel.logit == NULL:
            fill(out, self.log_weights[self.kernel.k])
        else:
            memcpy(out, (<Logit>self.kernel.logit).of_noise, TILE * sizeof(double))
        for t in range(TILE):
            out[t] += log_density[t]

    cdef void load_given(self, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t c
        loops.transpose(self.r, STRIDE, &self.given[start, 0], self.size, count, self.size)
        fill(self.inverse, 1)
        self.n_reached = 0
        for c in range(self.size):
            memset(self.r + c * STRIDE + count, 0, (TILE - count) * sizeof(double))
            self.reached[self.n_reached] = c
            self.n_reached += loops.share(self.r + c * STRIDE, self.r + c * STRIDE, self.inverse,
                                          self.inverse, exp(self.least[c])) != 0

    cdef void harden(self) noexcept nogil:
        cdef Py_ssize_t c, t
        cdef double *row
        for c in self.reached[:self.n_reached]:
            row = self.r + c * STRIDE
            for t in range(TILE):
                row[t] = 1.0 if row[t] >= 1 else 0.0  # The softmax leaves the largest at 1.
        fill(self.inverse, 1)

    cdef void neglect_nothing(self) noexcept nogil:
        """Until the next `prepare`."""
        cdef Py_ssize_t c
        for c in range(self.size):
            self.least[c] = LEAST_EXPONENT

    cdef void normalise(self) noexcept nogil:
        """`r` becomes the tile's responsibilities."""
        cdef Py_ssize_t i = 0, c
        for c in range(self.size):
            if i < self.n_reached and self.reached[i] == c:
                loops.weigh(self.r + c * STRIDE, NULL, self.r + c * STRIDE, self.inverse)
                i += 1
            else:
                fill(self.r + c * STRIDE, 0)

    cdef void label(self, Py_ssize_t *labels, Py_ssize_t count) noexcept nogil:
        """The most probable component of the tile's first rows, before `normalise`."""
        cdef Py_ssize_t i, c, t
        for i in range(self.n_reached - 1, -1, -1):
            c = self.reached[i]
            for t in range(count):
                if self.r[c * STRIDE + t] >= 1:  # The softmax leaves the largest at 1.
                    labels[t] = c

    cdef double log_likelihood(self) noexcept nogil:
        cdef Py_ssize_t start = 0
        cdef double total = 0
        while start < self.n:
            total += self.load(start)
            start += TILE
        return total

    cdef double expect(self, double *mass, double *sums) noexcept nogil:
        cdef Py_ssize_t start = 0, c
        cdef double total = 0
        cdef double *row
        cdef bint noisy
        while start < self.n:
            total += self.load(start)
            loops.weigh(self.factor, NULL, self.inverse, self.weight)
            for c in self.reached[:self.n_reached]:
                row = self.r + c * STRIDE
                loops.weigh(row, self.lanes + c * LANES, row, self.factor)
            noisy = self.n_reached and self.reached[self.n_reached - 1] == self.kernel.k
            self.kernel.accumulate_each(self.x, self.r, self.reached, self.n_reached - noisy)
            start += TILE
        for c in range(self.size):
            mass[c] = lane_sum(self.lanes + c * LANES)
        self.kernel.collect(sums, self.kernel.n_sums)
        return total

    def total(self, roots, theta):
        """The log-likelihood, or NaN if the parameters give no density."""
        cdef double total = NAN
        if self.status(roots, theta) != INVALID:
            with nogil:
                total = self.log_likelihood()
        return total

    def sums(self, roots, theta):
        """The E step: the log-likelihood, and each component's mass and statistics."""
        results = [np.nan, np.zeros(self.size), np.zeros((self.kernel.k, self.kernel.n_sums))]
        cdef double[::1] mass = results[1]
        cdef double[:, ::1] sums = results[2]
        cdef double total
        if self.status(roots, theta) != INVALID:
            with nogil:
                total = self.expect(&mass[0], &sums[0, 0])
            results[0] = total
        return results

    def evaluate(self, roots, theta, double[::1] log_density=None, double[::1] certainty=None,
                 double[:, ::1] responsibilities=None, Py_ssize_t[::1] labels=None):
        """Fill the outputs that are given. A row's `certainty` is its largest responsibility."""
        cdef Py_ssize_t start = 0, count
        if self.status(roots, theta) == INVALID:
            raise ValueError("these parameters give no density")
        with nogil:
            self.neglect_nothing()
            while start < self.n:
                self.load(start)
                count = min(<Py_ssize_t>TILE, self.n - start)
                if log_density is not None:
                    memcpy(&log_density[start], self.log_density, count * sizeof(double))
                if certainty is not None:
                    memcpy(&certainty[start], self.inverse, count * sizeof(double))
                if labels is not None:
                    self.label(&labels[start], count)
                if responsibilities is not None:
                    self.normalise()
                    loops.transpose(&responsibilities[start, 0], self.size, self.r, STRIDE,
                                    self.size, count)
                start += TILE

    def neighbours(self, roots, theta, double least, Py_ssize_t[::1] keys,
                   unsigned char[:, ::1] flags):
        """Flag each row's two most probable components, and any other within a factor `least`.

        A row's key is k times the first of them plus the second. Returns the log-likelihood.
        """
        cdef Py_ssize_t k = self.kernel.k, start = 0, count, first, second, t, c
        cdef double total = 0, highest, next_highest, share
        if self.status(roots, theta) == INVALID:
            raise ValueError("these parameters give no density")
        with nogil:
            while start < self.n:
                total += self.load(start)
                for t in range(min(<Py_ssize_t>TILE, self.n - start)):
                    first = second = 0
                    highest = next_highest = 0
                    for c in self.reached[:self.n_reached]:
                        share = self.r[c * STRIDE + t]
                        if c == k or share == 0:
                            continue
                        flags[start + t, c] = share > least
                        if share > highest:
                            second, next_highest = first if highest else c, highest
                            first, highest = c, share
                        elif share > next_highest:
                            second, next_highest = c, share
                    flags[start + t, first] = flags[start + t, second] = True
                    keys[start + t] = first * k + second
                start += TILE
        return total

    def score_sums(self, roots, theta, const double[:, ::1] directions,
                   const Py_ssize_t[:, ::1] places=None):
        """What H and D are made of, with each component's scores u along its `directions`.

        The first result (k, 1 + q, 1 + q) is the sum of r (1, u) (1, u)^T. The second is that of
        t t^T, where t has the responsibilities, and gains each r u at its place, unless that is
        negative. With a `Logit`, t ends with the scores of its normaliser. Without `places` the only
        result is the sum of r (1, u), (k, 1, 1 + q).
        """
        cdef Kernel kernel = self.kernel
        cdef Py_ssize_t q = kernel.n_scores, start = 0, used, t, c, j
        cdef bint second = places is not None
        cdef bint has_logit = second and kernel.logit != NULL
        cdef Py_ssize_t n_placed = np.max(places, initial=self.size - 1) + 1 if second else self.size
        cdef Py_ssize_t side = n_placed + (kernel.k * (<Logit>kernel.logit).p if has_logit else 0)
        cdef Py_ssize_t most = max(side, 1 + q)
        results = [np.zeros((kernel.k, 1 + q * second, 1 + q)), np.zeros((side, side))]
        cdef double[:, :, ::1] moments = results[0]
        cdef double[:, ::1] outer = results[1]
        cdef Py_ssize_t[::1] counting = np.arange(1 + q), index = np.empty(side, np.intp)
        cdef Arena arena = Arena(side + 3 * (1 + q) + 1, TILE * padded(most) + q)
        cdef double *root = arena.take(STRIDE)
        cdef double *scores = arena.take(q * STRIDE)
        cdef double *plain = arena.take((1 + q) * STRIDE)
        cdef double *weighted = arena.take((1 + q) * STRIDE)
        cdef double *stack = arena.take(side * STRIDE)
        cdef double *transposed = arena.take(TILE * padded(most))
        cdef double *origin = <double *>memset(arena.take(q), 0, q * sizeof(double))
        if directions.shape[0] != kernel.k or directions.shape[1] != kernel.n_directions:
            raise ValueError(f"each component needs {kernel.n_directions} numbers for directions")
        if self.status(roots, theta) == INVALID:
            raise ValueError("these parameters give no density")
        with nogil:
            while start < self.n:
                self.load(start)
                for t in range(TILE):
                    root[t] = sqrt(self.weight[t])
                    self.factor[t] = root[t] * self.inverse[t]
                memset(stack, 0, side * STRIDE * sizeof(double))
                memset(&index[0], 0, side * sizeof(Py_ssize_t))  # marks the rows that are reached
                for c in self.reached[:self.n_reached]:
                    loops.weigh(self.share, NULL, self.r + c * STRIDE, self.factor)
                    index[c] = True
                    memcpy(stack + c * STRIDE, self.share, TILE * sizeof(double))
                    if c == kernel.k:
                        continue
                    kernel.scores(scores, c, self.x, &directions[c, 0])
                    loops.offsets(weighted, self.share, scores, origin, 1, q)
                    if not second:
                        loops.dots(&moments[c, 0, 0], 1 + q, weighted, 1 + q, root, 1, NULL)
                        continue
                    loops.offsets(plain, root, scores, origin, 1, q)
                    add_products(&moments[c, 0, 0], 1 + q, weighted, plain, 1 + q, &counting[0],
                                 transposed)
                    for j in range(q):
                        if places[c, j] >= 0:
                            index[places[c, j]] = True
                            for t in range(TILE):
                                stack[places[c, j] * STRIDE + t] += weighted[(1 + j) * STRIDE + t]
                if has_logit:
                    (<Logit>kernel.logit).normaliser_scores(stack + n_placed * STRIDE, self.x, root)
                    for j in range(n_placed, side):
                        index[j] = True
                used = 0
                for j in range(side):
                    if index[j]:
                        if used < j:
                            memcpy(stack + used * STRIDE, stack + j * STRIDE, TILE * sizeof(double))
                        index[used] = j
                        used += 1
                add_products(&outer[0, 0], side, stack, stack, used, &index[0], transposed)
                start += TILE
            mirror(&outer[0, 0], side)
            for c in range(kernel.k * second):
                mirror(&moments[c, 0, 0], 1 + q)
        return results[:1 + second]
