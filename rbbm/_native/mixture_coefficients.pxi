# Components with a linear predictor, and its Newton step. A part of mixture.pyx.
#
# theta begins with p coefficients. The first `n_own` are a component's own, and all components
# have the rest in common. The sums begin with a matrix (p, p + 1): the information of the
# coefficients, and beside it their gradient. The columns of the design are orthonormal, so the
# length of a step is the root mean square of the change in the linear predictor.

# The diagonal of the information gains this share of its trace, so that a direction on which no
# row bears takes no step.
cdef double RIDGE_OF_A_STEP = 1e-13
# A log odds or a log rate changes by at most this much in a step, or by half its size if that is
# more. Farther out, the quadratic model is poor.
cdef double LONGEST_CHANGE = 2


cdef void eliminate(double *system, Py_ssize_t p, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """Gaussian elimination of the unknowns from `first` to before `last`, in the upper triangle."""
    cdef Py_ssize_t i, j, m
    cdef double *pivot_row
    cdef double factor
    for i in range(first, last):
        pivot_row = system + i * (p + 1)
        if not pivot_row[i] > 0:
            pivot_row[i] = INFINITY  # This unknown then stays 0.
        for j in range(i + 1, p):
            factor = pivot_row[j] / pivot_row[i]
            for m in range(j, p + 1):
                system[j * (p + 1) + m] -= factor * pivot_row[m]


cdef void substitute(double *solution, const double *system, Py_ssize_t p, Py_ssize_t first,
                     Py_ssize_t last) noexcept nogil:
    """Solve for those unknowns, where the `solution` has the later ones."""
    cdef Py_ssize_t i, j
    cdef const double *row
    for i in range(last - 1, first - 1, -1):
        row = system + i * (p + 1)
        solution[i] = row[p]
        for j in range(i + 1, p):
            solution[i] -= row[j] * solution[j]
        solution[i] /= row[i]


cdef class Coefficients(Kernel):
    cdef Py_ssize_t p, n_own
    cdef Py_ssize_t n_normal  # The numbers in the matrix with which the sums begin.
    cdef double *coefficients  # (k, p)
    cdef double *steps         # (k, p), from the last `find_steps`.
    cdef double *systems       # One matrix for each component, and one for what they have in common.
    cdef double *origin        # Zeros, as many as the components or the coefficients.
    cdef double *gram_lanes    # (k, 1 + p, 1 + p, LANES)
    cdef double *slope_lanes   # (k, p, LANES)
    cdef double *work

    def __cinit__(self, Py_ssize_t k, Py_ssize_t p, Py_ssize_t n_own, *arguments):
        if not 0 <= n_own <= p:
            raise ValueError("a component cannot own more coefficients than it has")
        self.p, self.n_own, self.n_normal = p, n_own, p * (p + 1)
        self.n_columns = self.width = self.n_scores = p
        self.n_sums = self.n_normal
        self.work = self.empty(2 * (1 + p) * STRIDE + 2 * k * p + (k + 1) * self.n_normal)
        self.coefficients = self.work + 2 * (1 + p) * STRIDE
        self.steps, self.systems = self.coefficients + k * p, self.coefficients + 2 * k * p
        self.gram_lanes = self.zeros(k * ((1 + p) * (1 + p) + p) * LANES + k + p)
        self.slope_lanes = self.gram_lanes + k * (1 + p) * (1 + p) * LANES
        self.origin = self.slope_lanes + k * p * LANES

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c, j
        for c in range(self.k):
            for j in range(self.width):
                if not isfinite(theta[c * ld + j]):
                    return INVALID
            memcpy(self.coefficients + c * self.p, theta + c * ld, self.p * sizeof(double))
        return VALID

    cdef void add_rows(self, Py_ssize_t c, const double *design, const double *slopes,
                       const double *information) noexcept nogil:
        """A tile, with each row's weighted score and information in the linear predictor."""
        cdef Py_ssize_t p = self.p
        loops.scatter(self.gram_lanes + c * (1 + p) * (1 + p) * LANES, design, self.origin,
                      information, p, False, self.work)
        loops.lane_dots(self.slope_lanes + c * p * LANES, design, p, slopes, 1)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t p = self.p, c, i, j
        cdef double *lanes
        cdef double *matrix
        for c in range(self.k):
            lanes, matrix = self.gram_lanes + c * (1 + p) * (1 + p) * LANES, sums + c * lds
            for i in range(p):
                for j in range(i, p):
                    matrix[i * (p + 1) + j] = lane_sum(lanes + ((1 + i) * (1 + p) + 1 + j) * LANES)
                    matrix[j * (p + 1) + i] = matrix[i * (p + 1) + j]
                matrix[i * (p + 1) + p] = lane_sum(self.slope_lanes + (c * p + i) * LANES)
            memset(lanes, 0, (1 + p) * (1 + p) * LANES * sizeof(double))

    cdef void find_steps(self, const double *sums, Py_ssize_t lds) noexcept nogil:
        """Newton's step. The common coefficients couple the components in a block-arrow system.

        So each component's own coefficients are eliminated first, and what is left is added up.
        """
        cdef Py_ssize_t p = self.p, first_common = self.n_own * (p + 1), c, j
        cdef double *common = self.systems + self.k * self.n_normal
        cdef double *system
        cdef double trace
        memset(common, 0, self.n_normal * sizeof(double))
        for c in range(self.k):
            system, trace = self.systems + c * self.n_normal, 0
            memcpy(system, sums + c * lds, self.n_normal * sizeof(double))
            for j in range(p):
                trace += system[j * (p + 2)]
            for j in range(p):
                system[j * (p + 2)] += RIDGE_OF_A_STEP * trace
            eliminate(system, p, 0, self.n_own)
            for j in range(first_common, self.n_normal):
                common[j] += system[j]
        eliminate(common, p, self.n_own, p)
        for c in range(self.k):
            substitute(self.steps + c * p, common, p, self.n_own, p)
            substitute(self.steps + c * p, self.systems + c * self.n_normal, p, 0, self.n_own)

    cdef void shorten_steps(self) noexcept nogil:
        """Where no coefficient is common, each component has a factor of its own."""
        cdef Py_ssize_t p = self.p, together = 1 if self.n_own == p else self.k, group, c, j
        cdef double factor, step, size
        for group in range(self.k // together):
            factor = 1
            for c in range(group * together, (group + 1) * together):
                step = size = 0
                for j in range(c * p, (c + 1) * p):
                    step += self.steps[j] ** 2
                    size += self.coefficients[j] ** 2
                factor = min(factor, max(LONGEST_CHANGE, sqrt(size) / 2) / (sqrt(step) + 1e-300))
            for j in range(group * together * p, (group + 1) * together * p):
                self.steps[j] *= factor

    cdef int take_steps(self, double *theta, Py_ssize_t ld) noexcept nogil:
        """A start may have common coefficients that differ. They become the first component's."""
        cdef Py_ssize_t c, j
        for c in range(self.k):
            for j in range(self.p):
                if not isfinite(self.steps[c * self.p + j]):
                    return INVALID
                if c and j >= self.n_own:
                    theta[c * ld + j] = theta[j]
                else:
                    theta[c * ld + j] += self.steps[c * self.p + j]
        return VALID

    cdef void coefficient_scores(self, double *out, const double *design,
                                 const double *slopes) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            loops.weigh(out + j * STRIDE, NULL, design + j * STRIDE, slopes)
