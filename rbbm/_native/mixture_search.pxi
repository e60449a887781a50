# The search for the most likely mixture of one size, a part of mixture.pyx.
#
# rbbm/mixture/search.py describes the method, and mixture_starts.pxi makes the starts.

# The search is over when this many independent starts have led to the best maximum. A better one,
# with as wide a basin, would then have been missed with a chance of 2^-5.
cdef int HITS = 5
# With k > 3 components, starts often agree on a fit that one move would better. So the hits end the
# search only after this many times k (k - 3) moves.
cdef int MOVES_PER_PAIR = 4
# It is also over after this many times k^2 climbs in a row without a gain, since a move may take any
# of k components to any other. After m failures, Laplace's rule of succession gives the next climb
# a chance of 1/(m + 2).
cdef int FAILURES_PER_PAIR = 6
# Regressions have maxima with narrow basins, which starts at single rows agree in missing. So this
# many starts from subsets of rows follow. They miss a basin of a tenth with a chance of 3%.
cdef int SUBSET_STARTS = 32
# Where climbs are too costly for a search, the best moves alone are tried until this many fail.
cdef int FAILED_SWAPS = 3
# A climb that degenerates says little about the maxima, so it counts as this much of a failure.
cdef double DEGENERATE_FAILURE = 0.25
# If this share of the budget has given only degenerate fits, the rest is unlikely to do better.
cdef double SHARE_FOR_FIRST_FIT = 0.125
# Climbs that end within this many tolerances of each other have reached the same maximum.
cdef double SAME_MAXIMUM = 3

cdef enum Move:
    BEST_SPLIT
    RANDOM_SPLIT
    INSERTION
    TRANSFER
    REWEIGHING
    N_MOVES


@cython.final
cdef class Search:
    """Climbs from one start after another, and keeps the best maximum in `best`.

    `parent` is a fit of fewer components, with the kernel `of_parent`. Each climb ends at the
    tolerance `tol`, after `max_steps`, or when it is unlikely to reach the best or the `target`. A
    fit is discarded if it is degenerate, or if a component has under `least_rows`.

    A few rows of a subsample can lie flat by chance, however much they weigh. With `counts_draws`,
    a component must therefore also be sound if each row counts once.
    """

    cdef readonly object best
    cdef readonly object unsound  # The best estimate, or else start, of the degenerate climbs.
    cdef readonly bint has_unsound
    cdef readonly double log_likelihood
    cdef readonly bint converged

    cdef Starts starts
    cdef Climb climb
    cdef Passes passes, of_parent
    cdef const double[::1] parent
    cdef double[::1] best_numbers, unsound_numbers
    cdef double tol, target, least_rows
    cdef double of_unsound  # Its log-likelihood.
    cdef int max_steps
    cdef bint counts_draws
    cdef int n_independent, n_moves
    cdef int n_hits  # The independent starts that have led to the best maximum.
    cdef double n_failures  # The climbs since the last that gained.

    def __cinit__(self, Starts starts not None, Kernel of_parent not None, parent, double tol,
                  int max_steps, double target, double least_rows, bint counts_draws):
        cdef Rows rows = starts.rows
        self.starts, self.climb, self.passes = starts, starts.climb, starts.passes
        self.parent, self.of_parent = parent, Passes(of_parent, rows.X, rows.repeats, rows.noise)
        if self.parent.shape[0] != self.of_parent.size + of_parent.k * starts.width:
            raise ValueError("the parent does not suit its kernel")
        if of_parent.k >= starts.k:
            raise ValueError("the parent must have fewer components")
        self.tol, self.max_steps, self.target, self.least_rows = tol, max_steps, target, least_rows
        self.counts_draws = counts_draws
        self.best = self.best_numbers = np.empty(self.climb.length)
        self.unsound = self.unsound_numbers = np.empty(self.climb.length)
        self.log_likelihood = self.of_unsound = -INFINITY

    @property
    def work(self):
        """The multiply-adds so far."""
        return self.starts.work()

    def climb_from(self, const double[::1] start):
        if start.shape[0] != self.climb.length:
            raise ValueError(f"a start must have {self.climb.length} numbers")
        with nogil:
            memcpy(self.starts.start, &start[0], self.climb.length * sizeof(double))
            self.attempt(True, False)

    def grow(self):
        """Climb from the parent with its best components split, until it has this size.

        Where only one is to be added, also try its second best split, and one at its worst row.
        """
        cdef Py_ssize_t last = self.starts.k - 1
        with nogil:
            self.from_parent()
            if self.starts.base_k < last:
                self.attempt(self.starts.tree_of_splits(), False)
            else:
                self.starts.copy_base()
                self.attempt(self.starts.split_into(last, False), False)
                self.starts.copy_base()
                self.attempt(self.starts.split_into(last, False), False)
                self.starts.copy_base()
                self.attempt(self.starts.insert_into(last, True), False)

    def from_tree(self):
        """Climb from a tree of splits. That has no luck in it, so once is enough."""
        with nogil:
            self.from_parent()
            self.attempt(self.starts.tree_of_splits(), True)

    def tree(self, Py_ssize_t n_passed_over):
        """The tree of splits without so many of the best, and with no climb. None if it fails."""
        cdef bint has_start
        with nogil:
            self.from_parent()
            self.starts.pass_over(n_passed_over)
            has_start = self.starts.tree_of_splits()
        return np.array(<double[:self.climb.length]>self.starts.start) if has_start else None

    def from_k_means(self):
        with nogil:
            self.from_parent()
            self.attempt(self.starts.k_means(), True)

    def swap(self):
        """Delete the least useful component and make the best split, for as long as that gains."""
        cdef Py_ssize_t free
        self.n_failures = 0
        with nogil:
            while self.log_likelihood > -INFINITY and self.n_failures < FAILED_SWAPS:
                self.from_best()
                self.starts.copy_base()
                free = self.starts.dispensable(self.n_failures > 1)
                self.attempt(self.starts.split_into(free, False), False)

    def run(self, double budget):
        """Try starts and moves, until the stopping rule holds or the work reaches the budget."""
        cdef double before
        cdef int i
        with nogil:
            self.starts_and_moves(budget)
            before = self.log_likelihood
            for i in range(SUBSET_STARTS if self.starts.rows.subset_size else 0):
                if self.starts.work() >= budget:
                    break
                self.from_parent()
                self.attempt(self.starts.from_subsets(), True)
            if self.log_likelihood > before + SAME_MAXIMUM * self.tol:
                self.starts_and_moves(budget)

    cdef int starts_and_moves(self, double budget) except -1 nogil:
        self.n_failures = 0
        while not self.should_stop(budget):
            if self.wants_independent_start():
                self.from_parent()
                self.attempt(self.starts.at_random_rows(), True)
            else:
                self.try_move()
        return 0

    cdef bint should_stop(self, double budget) noexcept nogil:
        cdef Py_ssize_t k = self.starts.k
        if self.n_hits >= HITS and self.n_moves >= MOVES_PER_PAIR * k * (k - 3):
            return True
        if self.n_failures >= FAILURES_PER_PAIR * k * k:
            return True
        if self.log_likelihood == -INFINITY:
            budget *= SHARE_FOR_FIRST_FIT
        return self.starts.work() >= budget

    cdef bint wants_independent_start(self) noexcept nogil:
        """They go on while about half of them agree. After that there is one for every k moves,
        since the more components there are, the less likely one start is to get them all right.
        """
        if self.log_likelihood == -INFINITY:
            return True
        if self.n_hits >= HITS:
            return False
        if self.n_independent <= 2 * self.n_hits + 1:
            return True
        return self.n_moves >= self.n_independent * self.starts.k

    cdef int try_move(self) except -1 nogil:
        """Each kind is equally likely. The first three give a deleted component a new place."""
        cdef Py_ssize_t move = choice(&self.starts.random, N_MOVES), free
        self.n_moves += 1
        self.from_best()
        self.starts.copy_base()
        if move == TRANSFER:
            return self.attempt(self.starts.transfer(), False)
        if move == REWEIGHING:
            return self.attempt(self.starts.reweigh(), False)
        free = self.starts.dispensable(True)
        if move == INSERTION:
            return self.attempt(self.starts.insert_into(free, False), False)
        return self.attempt(self.starts.split_into(free, move == RANDOM_SPLIT), False)

    cdef int from_parent(self) except -1 nogil:
        return self.starts.set_base(self.of_parent, &self.parent[0])

    cdef int from_best(self) except -1 nogil:
        return self.starts.set_base(self.passes, &self.best_numbers[0])

    cdef int attempt(self, bint has_start, bint is_independent) except -1 nogil:
        """Climb from the start, and count the outcome."""
        cdef double *estimate = self.starts.start
        cdef double found = -INFINITY, same = SAME_MAXIMUM * self.tol
        cdef int status = DEGENERATE
        if has_start:
            status = self.climb.run_one(estimate, self.max_steps, self.tol,
                                        max(self.target, self.log_likelihood))
        if status == DEGENERATE:
            self.passes.kernel.reset()
        elif self.climb.log_likelihood <= self.log_likelihood or not self.is_spurious(estimate):
            found = self.climb.log_likelihood
        if has_start and found == -INFINITY and self.climb.log_likelihood >= self.of_unsound:
            self.has_unsound, self.of_unsound = True, self.climb.log_likelihood
            memcpy(&self.unsound_numbers[0], estimate, self.climb.length * sizeof(double))

        self.n_independent += is_independent
        if found > self.log_likelihood + same:
            self.n_hits, self.n_failures = is_independent, 0
        elif found == -INFINITY:
            self.n_failures += DEGENERATE_FAILURE
        else:
            self.n_failures += 1
            self.n_hits += is_independent and found > self.log_likelihood - same
        if found > self.log_likelihood + self.tol:
            self.log_likelihood, self.converged = found, status == CONVERGED
            memcpy(&self.best_numbers[0], estimate, self.climb.length * sizeof(double))
            self.starts.forget(&self.best_numbers[0])
        return 0

    cdef int is_spurious(self, const double *estimate) except -1 nogil:
        cdef double *draws = &self.climb.mass[0]
        self.passes.prepare(estimate, estimate + self.passes.size)
        if self.passes.has_spurious(self.starts.rows.total, self.least_rows):
            return True
        if not self.counts_draws:
            return False
        self.passes.is_unweighted = True
        self.passes.expect(draws, &self.climb.sums[0, 0])
        self.passes.is_unweighted = False
        return self.passes.kernel.is_spurious(draws)
