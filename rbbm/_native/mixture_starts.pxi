# The starts that a search climbs from, a part of mixture.pyx.
#
# A start is written to `self.start`, as k roots, one for any noise, and then theta. Each method
# that makes one returns whether it has succeeded. Some are *independent* of the fits so far. The
# others are *moves*, which change a *base*: the best fit so far, or the parent, which is a fit with
# fewer components.

# How firmly a row is held varies widely, so a transfer tries log odds from 1 up to this.
cdef double MOST_LOG_ODDS = 100
# Random weights are exponential, to a power from 1, which is a Bayesian bootstrap, up to this.
cdef double MOST_POWER = 4
# Where k-means costs little beside an EM step, the best of up to this many partitions is taken.
cdef int MOST_PARTITIONS = 4
# Beside its subset, a component has all the other rows with the weight of this share of one row.
# That fixes the coefficients on which the subset has no bearing.
cdef double OUTSIDE_SUBSET = 0.1


@cython.final
cdef class Starts:
    cdef Rows rows
    cdef Climb climb
    cdef Passes passes
    cdef Splitter splitter
    cdef KMeans kmeans
    cdef Assignment assignment  # That of the base.
    cdef Random random
    cdef Py_ssize_t k, size, width, pair_length
    cdef double[:, ::1] given
    cdef double[::1] resampled
    cdef double *start
    cdef double *scratch  # Room for another estimate.
    cdef double *chances  # A number for each row.
    cdef double other_work

    # The base, and for each of its components a split in two and the loss of a deletion.
    cdef const double *base
    cdef Py_ssize_t base_k
    cdef double *pairs
    cdef double *other_pair
    cdef double *gains  # It is NaN before a split, and minus infinity if that failed or is used.
    cdef double *losses

    def __cinit__(self, Kernel kernel not None, Kernel pair not None, Rows rows not None,
                  double negligible, double least_half, uint64_t seed):
        cdef Py_ssize_t k = kernel.k
        self.rows, self.k, self.size, self.width = rows, k, k + rows.noise, kernel.width
        given = np.zeros((rows.n, self.size))
        self.given, self.resampled = given, np.empty(rows.n)
        self.passes = Passes(kernel, rows.X, rows.repeats, rows.noise, given, negligible)
        self.passes.is_given = False
        self.passes.keep_tiles()
        self.climb = Climb(self.passes)
        self.splitter = Splitter(pair, rows, negligible, least_half)
        self.kmeans = KMeans(kernel, rows)
        self.assignment = Assignment(kernel, rows.n)
        self.pair_length = self.splitter.climb.length
        self.start, self.scratch = kernel.empty(self.climb.length), kernel.empty(self.climb.length)
        self.chances, self.pairs = kernel.empty(rows.n), kernel.empty(k * self.pair_length)
        self.other_pair = kernel.empty(self.pair_length)
        self.gains, self.losses = kernel.empty(k), kernel.empty(k)
        self.random = from_seed(seed)

    cdef double work(self) noexcept nogil:
        """The multiply-adds so far."""
        return self.passes.work + self.splitter.passes.work + self.kmeans.work + self.other_work

    cdef inline double *component(self, Py_ssize_t c) noexcept nogil:
        return self.start + self.size + c * self.width

    cdef inline const double *of_base(self, Py_ssize_t c) noexcept nogil:
        return self.base + self.base_k + self.rows.noise + c * self.width

    cdef int set_base(self, Passes passes, const double *estimate) except -1 nogil:
        """What is known of the base is kept for as long as that stays the same."""
        cdef Py_ssize_t c
        if self.base == estimate:
            return 0
        self.base, self.base_k = estimate, passes.kernel.k
        self.assignment.update(passes, estimate)
        self.other_work += self.rows.n * (ROW_COST + 4 * self.base_k)
        for c in range(self.k):
            self.gains[c] = self.losses[c] = NAN
        return 0

    cdef void forget(self, const double *estimate) noexcept nogil:
        """The numbers at this place have changed."""
        if self.base == estimate:
            self.base = NULL

    cdef void copy_base(self) noexcept nogil:
        """The start becomes the base, with roots whose squares sum to 1."""
        cdef Py_ssize_t c
        cdef double total = 0
        for c in range(self.base_k + self.rows.noise):
            total += self.base[c] ** 2
        for c in range(self.base_k):
            self.start[c] = fabs(self.base[c]) / sqrt(total)
        if self.rows.noise:
            self.start[self.k] = fabs(self.base[self.base_k]) / sqrt(total)
        memcpy(self.component(0), self.of_base(0), self.base_k * self.width * sizeof(double))

    cdef void start_at(self, Py_ssize_t c, Py_ssize_t row) noexcept nogil:
        """Component c moves to a row, and is otherwise like the base's component of that row."""
        memcpy(self.component(c), self.of_base(self.assignment.labels[row]),
               self.width * sizeof(double))
        self.rows.place(self.component(c), row)

    cdef int one_step(self) except -1 nogil:
        """The start takes an EM step on whatever the passes hold now."""
        cdef double log_likelihood = self.climb.step(self.scratch, self.start, True)
        memcpy(self.start, self.scratch, self.climb.length * sizeof(double))
        return log_likelihood > -INFINITY

    # Splits, deletions and insertions. Each changes the start that `copy_base` has made.

    cdef int make_split(self, Py_ssize_t c, const double *whole, Cut cut) except -1 nogil:
        self.gains[c] = self.splitter.split(self.pairs + c * self.pair_length, whole,
                                            self.assignment.of(c), cut, &self.random)
        return 0

    cdef int make_first_split(self, Py_ssize_t c) except -1 nogil:
        """The better of the two cuts that are not random.

        A component of a bounded family has no spread of its own, and so no core. With only two
        components, whole climbs cost no more than comparing cuts does.
        """
        cdef double gain
        self.make_split(c, self.component(c), ACROSS_PRINCIPAL_AXIS)
        if self.rows.bounded or self.k == 2:
            return 0
        gain = self.splitter.split(self.other_pair, self.component(c), self.assignment.of(c),
                                   CORE_FROM_HALO, &self.random)
        if gain > self.gains[c]:
            self.gains[c] = gain
            memcpy(self.pairs + c * self.pair_length, self.other_pair,
                   self.pair_length * sizeof(double))
        return 0

    cdef Cut random_cut(self) noexcept nogil:
        return BETWEEN_TWO_ROWS if choice(&self.random, 2) else AROUND_ONE_ROW

    cdef void apply_split(self, Py_ssize_t c, Py_ssize_t free) noexcept nogil:
        """One half of component c takes its place in the start, and the other the `free` one."""
        cdef double *pair = self.pairs + c * self.pair_length
        cdef double factor = self.start[c] / sqrt(pair[0] ** 2 + pair[1] ** 2)
        self.start[c], self.start[free] = factor * pair[0], factor * pair[1]
        memcpy(self.component(c), self.splitter.half(pair, 0), self.width * sizeof(double))
        memcpy(self.component(free), self.splitter.half(pair, 1), self.width * sizeof(double))

    cdef Py_ssize_t best_split(self, Py_ssize_t k, Py_ssize_t spared) except -2 nogil:
        """The one of the start's first k components whose split gains most, or -1 if all fail."""
        cdef Py_ssize_t best = -1, c
        for c in range(k):
            if c == spared:
                continue
            if isnan(self.gains[c]):
                self.make_first_split(c)
            if self.gains[c] > (self.gains[best] if best >= 0 else -INFINITY):
                best = c
        return best

    cdef int pass_over(self, Py_ssize_t count) except -1 nogil:
        """The best splits of the base count as tried."""
        cdef Py_ssize_t i, c
        self.copy_base()
        for i in range(count):
            c = self.best_split(self.base_k, -1)
            if c >= 0:
                self.gains[c] = -INFINITY
        return 0

    cdef int split_into(self, Py_ssize_t free, bint at_random) except -1 nogil:
        """Fill the start's `free` place with half of another component.

        That is the best split that is still untried, or else a random cut of a random component.
        """
        cdef Py_ssize_t c = -1 if at_random else self.best_split(self.base_k, free)
        if c < 0:
            c = choice(&self.random, self.k - 1)
            c += c >= free
            self.make_split(c, self.component(c), self.random_cut())
            if self.gains[c] == -INFINITY:
                return False
        self.apply_split(c, free)
        self.gains[c] = -INFINITY
        return True

    cdef int insert_into(self, Py_ssize_t free, bint at_worst) except -1 nogil:
        """Fill the `free` place with a component at a row that the base fits badly.

        Its weight lies between that of one row and that of an average component.
        """
        cdef const double *log_density = self.assignment.log_density
        cdef Py_ssize_t n = self.rows.n, row = 0, i
        cdef double mean = 0
        for i in range(n):
            self.chances[i] = min(-log_density[i] - self.rows.log_base[i], 1e100)
            mean += self.rows.repeats[i] * self.chances[i] / self.rows.total
            if self.chances[i] > self.chances[row]:
                row = i
        if not at_worst:
            for i in range(n):
                self.chances[i] = max(self.chances[i] - mean, 0)
            row = drawn(&self.random, self.chances, n)
        self.start_at(free, row)
        self.start[free] = sqrt((self.rows.total / self.k) ** unit(&self.random) / self.rows.total)
        return True

    cdef Py_ssize_t dispensable(self, bint at_random) noexcept nogil:
        """The component whose rows lose least without it.

        A choice `at_random` takes each with a chance in inverse proportion to its loss.
        """
        cdef Py_ssize_t best = 0, c
        cdef double key, least = INFINITY
        if isnan(self.losses[0]):
            self.assignment.find_losses(self.losses, self.k, self.rows)
        for c in range(self.k):
            key = self.losses[c] + 1
            if at_random:
                key *= -log(1 - unit(&self.random))
            if key < least:
                best, least = c, key
        return best

    # Independent starts.

    cdef int tree_of_splits(self) except -1 nogil:
        """Split the component that gains most by it, again and again. This uses up the base."""
        cdef Py_ssize_t k, c
        self.copy_base()
        self.forget(self.base)
        for k in range(self.base_k, self.k):
            c = self.best_split(k, -1)
            if c < 0:
                return False
            self.apply_split(c, k)
            if k + 1 < self.k:
                self.splitter.share_out(self.pairs + c * self.pair_length, self.assignment.of(c),
                                        self.assignment.of(k))
            self.gains[c] = NAN
        return True

    cdef int k_means(self) except -1 nogil:
        cdef Py_ssize_t c, i
        cdef bint is_valid
        cdef Py_ssize_t affordable = self.passes.kernel.n_sums // (2 * LLOYD_ITERATIONS * self.kmeans.q)
        self.kmeans.best_partition(&self.random, min(1 + affordable, MOST_PARTITIONS))
        self.copy_base()
        for c in range(self.k):
            self.start_at(c, self.kmeans.members[c])
            self.start[c] = sqrt(1.0 / self.k)
        for i in range(self.rows.n):
            self.rows.give(&self.given[i, 0], self.k, self.kmeans.labels[i])
        self.passes.is_given = True
        is_valid = self.one_step()
        self.passes.is_given = False
        self.restore_noise()
        return is_valid

    cdef int at_random_rows(self) except -1 nogil:
        """The rows are the seeds of k-means++, and the components have the base's spreads.

        Wide components overlap so much that EM would part them slowly. So each first takes the rows
        that are nearest to it in its own metric, unless that could leave a probability of 0.
        """
        cdef Py_ssize_t c
        cdef bint is_valid
        self.copy_base()
        self.kmeans.seed(&self.random)
        for c in range(self.k):
            self.start_at(c, self.kmeans.members[c])
            self.start[c] = sqrt(1.0 / self.k)
        if self.rows.bounded:
            return True
        self.passes.is_hard = True
        is_valid = self.one_step()
        self.passes.is_hard = False
        self.restore_noise()
        return is_valid

    cdef int from_subsets(self) except -1 nogil:
        """Each component is fitted to a few random rows, as in RANSAC (Fischler and Bolles 1981)."""
        cdef Py_ssize_t n = self.rows.n, row = 0, c, i
        cdef bint is_valid
        self.copy_base()
        for i in range(n):
            self.resampled[i] = self.k * OUTSIDE_SUBSET * self.rows.repeats[i] / self.rows.total
            for c in range(self.k):
                self.given[i, c] = 1.0 / self.k
        for c in range(self.k):
            for i in range(self.rows.subset_size):
                row = drawn(&self.random, &self.rows.repeats[0], n)
                self.resampled[row] = 1
                self.rows.give(&self.given[row, 0], self.k, c)
            self.start_at(c, row)
            self.start[c] = sqrt(1.0 / self.k)
        self.other_work += self.k * self.rows.subset_size * n

        self.passes.repeats, self.passes.is_given = self.resampled, True
        is_valid = self.one_step() and self.one_step()
        self.passes.repeats, self.passes.is_given = self.rows.repeats, False
        self.restore_noise()
        return is_valid

    cdef void restore_noise(self) noexcept nogil:
        """A partition may leave the noise without rows, and EM would never bring it back."""
        if self.rows.noise:
            self.start[self.k] = max(self.start[self.k], sqrt(1.0 / (self.k + 1)))

    # Moves that keep the components, and change which rows they have. Each follows `copy_base`.

    cdef int transfer(self) except -1 nogil:
        """One component takes the rows that it nearly has, or gives up those that it barely has.

        A row pulls its own component close enough to keep it, so EM cannot move it. With a weight
        raised by e^t, a component takes the rows whose log odds against it are below t.
        """
        cdef double log_odds = MOST_LOG_ODDS ** unit(&self.random)
        if choice(&self.random, 2):
            log_odds *= -0.25  # With more, it would lose all its rows.
        self.start[choice(&self.random, self.k)] *= exp(log_odds / 2)
        return True

    cdef int reweigh(self) except -1 nogil:
        """The base after two EM steps with random weights for the rows (Wood 2001)."""
        cdef Py_ssize_t i
        cdef double power = 1 + (MOST_POWER - 1) * unit(&self.random), total = 0
        cdef bint is_valid
        for i in range(self.rows.n):
            self.resampled[i] = self.rows.repeats[i] * exp(power * log(-log(1 - unit(&self.random))))
            total += self.resampled[i]
        for i in range(self.rows.n):
            self.resampled[i] *= self.rows.total / total
        self.other_work += 6 * ROW_COST * self.rows.n
        self.passes.repeats = self.resampled
        is_valid = self.one_step() and self.one_step()
        self.passes.repeats = self.rows.repeats
        return is_valid
