# EM from a start to its maximum in one call, a part of mixture.pyx.
# An estimate is one flat array here: the square roots of the weights, and then theta.

# A sum of log densities has about this relative rounding error.
cdef double RELATIVE_ROUNDING = 4e-15
# An extrapolation goes no further than this many EM steps, since its length is only a guess.
cdef double LONGEST_JUMP = 1e4
# A climb is given up if it is below its target by this many times what its last three steps gained.
cdef double MAX_LAG = 10
# An M step that is only one Newton step may lower the likelihood. It is halved this often.
cdef int MOST_HALVINGS = 8
# Looking for Ctrl-C takes the GIL, so that is done only after this many multiply-adds.
cdef double SIGNAL_WORK = 1e8
ROUNDING = RELATIVE_ROUNDING


@cython.final
cdef class Climb:
    """EM on the rows of `passes`, or with the sums from `e_step(roots, theta)` if that is given."""

    cdef Passes passes
    cdef object e_step
    cdef Py_ssize_t length  # The numbers in an estimate.
    cdef readonly double log_likelihood  # The result of the last `run_one`.
    cdef double next_look  # The work of the passes at which Ctrl-C is looked for again.
    cdef object arrays
    cdef double[::1] mass
    cdef double[:, ::1] sums
    cdef double[:, ::1] estimates

    def __cinit__(self, Passes passes not None, e_step=None):
        cdef Kernel kernel = passes.kernel
        self.passes, self.e_step = passes, e_step
        self.length = passes.size + kernel.k * kernel.width
        self.arrays = np.empty(passes.size), np.empty((kernel.k, kernel.n_sums))
        self.mass, self.sums = self.arrays
        self.estimates = np.empty((5, self.length))

    cdef tuple parts(self, const double *estimate):
        flat = np.array(<double[:self.length]><double *>estimate)
        return flat[:self.passes.size], flat[self.passes.size:].reshape(self.passes.kernel.k, -1)

    cdef double step(self, double *after, const double *estimate,
                     bint with_m_step) except? -1 nogil:
        """The log-likelihood of `estimate`, or minus infinity if it or its M step is not valid.

        The M step is written to `after`. Unless `with_m_step`, it may be left out.
        """
        cdef Py_ssize_t size = self.passes.size, c
        cdef double log_likelihood, total = 0
        if self.passes.prepare(estimate, estimate + size) != VALID:
            return -INFINITY
        if self.passes.work > self.next_look:
            self.next_look = self.passes.work + SIGNAL_WORK
            with gil:
                PyErr_CheckSignals()
                stop_if_abandoned()
        if self.e_step is None and not with_m_step:
            log_likelihood = self.passes.log_likelihood()
            return log_likelihood if isfinite(log_likelihood) else -INFINITY
        if self.e_step is None:
            log_likelihood = self.passes.expect(&self.mass[0], &self.sums[0, 0])
        else:
            with gil:
                expectation = self.e_step(*self.parts(estimate))
                log_likelihood, self.arrays[0][:], self.arrays[1][:] = expectation
        memcpy(after, estimate, self.length * sizeof(double))
        for c in range(size):
            total += self.mass[c]
        for c in range(size):
            after[c] = sqrt(self.mass[c] / total)
            # A weight that was set below the least on purpose may stay there.
            if fabs(estimate[c]) > 1e-30:
                after[c] = max(after[c], LEAST_ROOT)
        if not isfinite(log_likelihood) or self.passes.kernel.maximise(
            after + size, self.passes.kernel.width, &self.mass[0], &self.sums[0, 0],
            self.sums.shape[1]
        ) != VALID:
            return -INFINITY
        return log_likelihood

    cdef double *placed(self, roots, theta) except NULL:
        self.passes.status(roots, theta)
        self.passes.kernel.reset()
        np.concatenate([roots, theta.ravel()], out=self.estimates.base[0])
        return &self.estimates[0, 0]

    def steps(self, roots, theta, int n_steps):
        """The roots and theta after plain steps, or None if one of those is not valid."""
        cdef double *here = self.placed(roots, theta)
        cdef double *after = &self.estimates[1, 0]
        cdef double log_likelihood = 0
        with nogil:
            while n_steps and log_likelihood > -INFINITY:
                log_likelihood = self.step(after, here, True)
                here, after, n_steps = after, here, n_steps - 1
        return self.parts(here) if log_likelihood > -INFINITY else None

    def run(self, double[::1] estimate, int max_steps, double tol, double target):
        """Climb from the estimate, in place. Returns the `Status`."""
        cdef int status
        if estimate.shape[0] != self.length:
            raise ValueError(f"an estimate must have {self.length} numbers")
        if self.e_step is None:
            self.passes.keep_tiles()
        with nogil:
            status = self.run_one(&estimate[0], max_steps, tol, target)
        return status

    cdef int run_one(self, double *estimate, int max_steps, double tol,
                     double target) except -1 nogil:
        """The start need not keep the family's constraints, since the first step does not count.

        A climb that degenerates leaves its last sound estimate, if it has had one.

        The acceleration is SQUAREM (Varadhan and Roland 2008): extrapolate from two steps, step
        back into the family, and keep the result if the likelihood did not fall.
        """
        cdef double *after = &self.estimates[0, 0]
        cdef double *here = &self.estimates[1, 0]
        cdef double *best = &self.estimates[2, 0]
        cdef double *older = &self.estimates[3, 0]
        cdef double *unjumped = &self.estimates[4, 0]
        cdef double log_likelihood = -INFINITY, last_cycle = -INFINITY, most_length = 4, length = 1
        cdef double found, gain, rounding, first, second, speed, curve
        cdef int status = VALID, in_a_row = 0, halvings = 0
        cdef bint jumped = False
        cdef Py_ssize_t i
        self.log_likelihood = -INFINITY
        if self.step(here, estimate, True) == -INFINITY:
            return DEGENERATE
        while status == VALID and (max_steps > 0 or log_likelihood == -INFINITY):
            found = self.step(after, here, max_steps > 1)
            max_steps -= 1
            gain = found - log_likelihood
            rounding = RELATIVE_ROUNDING * (1 + fabs(log_likelihood))
            if jumped and not gain >= 0:  # The extrapolation failed, so the plain step is taken.
                here, unjumped = unjumped, here
                jumped = False
                most_length = max(2, length / 4)
                continue
            if found == -INFINITY:
                status = DEGENERATE
                break
            if gain < 0:
                if gain > -tol - rounding or halvings == MOST_HALVINGS:
                    status = CONVERGED
                for i in range(self.length):
                    here[i] = (here[i] + best[i]) / 2
                in_a_row = 0
                halvings += 1
                continue
            if jumped and length == most_length:
                most_length *= 4
            older, best, here, after = best, here, after, older
            log_likelihood = found
            jumped = False
            halvings = 0
            in_a_row += 1
            if in_a_row < 2 or max_steps <= 0:
                continue

            # A jump's length is the norm of the first difference over that of the second.
            speed = curve = 0
            for i in range(self.length):
                speed += (best[i] - older[i]) ** 2
                curve += (here[i] - 2 * best[i] + older[i]) ** 2
            length = min(max(sqrt(speed / max(curve, 1e-300)), 1), LONGEST_JUMP)
            if log_likelihood - last_cycle + max(gain - rounding, 0) * length < tol + rounding:
                status = CONVERGED
                break
            gain = log_likelihood - last_cycle if last_cycle > -INFINITY else 3 * gain
            if target - log_likelihood > MAX_LAG * gain:
                break
            last_cycle = log_likelihood
            in_a_row = 0
            length = min(length, most_length)
            if max_steps < 2:  # A jump takes one step, and its log-likelihood another.
                continue
            for i in range(self.length):
                first, second = best[i] - older[i], here[i] - 2 * best[i] + older[i]
                after[i] = older[i] + length * (2 * first + length * second)
            jumped = self.step(unjumped, after, True) > -INFINITY
            max_steps -= 1
            if jumped:
                here, unjumped = unjumped, here
            else:
                most_length = max(2, length / 4)
        if log_likelihood > -INFINITY:
            memcpy(estimate, best, self.length * sizeof(double))
        self.log_likelihood = log_likelihood
        return status
