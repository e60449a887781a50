# Factor analysers, a part of mixture.pyx.
#
# A component is x = mean + L f + e, where the q factors f are N(0, I) and e is N(0, diag(psi)).
# theta is the mean, the logarithms of the uniquenesses psi, and the loadings L (d, q).
#
# Given a complete row, f has the precision M = I + L^T psi^-1 L. With R the inverse of M's lower
# Cholesky factor, the kernel works with the whitened factors g, where f = R^T g. Their loadings are
# U = L R^T. Given z = x - mean, they have the covariance I and the mean y = W z, where
# W = U^T psi^-1. Woodbury's identity then gives
#
#     z^T Sigma^-1 z = z^T psi^-1 z - y^T y,    and    det Sigma = det psi det M.
#
# The sums are the expectations of r (1, z, z^2, g, z g^T, g g^T), where z^2 is cell by cell.
# A missing cell is NaN. It takes its conditional mean, and its conditional moments are added.

cdef struct Analyser:  # What `prepare` derives from one component's theta.
    const double *mean
    double *uniqueness      # (d)
    double *log_uniqueness  # (d)
    double *inverse_sd      # (d): psi^-1/2
    double *root            # (q, q): R
    double *loadings        # (d, q): U
    double *regression      # (q, d): W
    double *intercept       # (q): -W mean
    double constant         # The log density at the mean.


cdef struct FactorSums:  # The parts of one component's sums.
    double *mass
    double *z   # (d)
    double *zz  # (d)
    double *g   # (q)
    double *zg  # (d, q)
    double *gg  # (q, q)


cdef inline double inner(const double *a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef inline void set_identity(double *matrix, Py_ssize_t q) noexcept nogil:
    cdef Py_ssize_t a
    memset(matrix, 0, q * q * sizeof(double))
    for a in range(q):
        matrix[a * q + a] = 1


cdef inline void times_vector(double *out, const double *matrix, const double *vector,
                              Py_ssize_t q) noexcept nogil:
    """The product of a matrix (q, q) and a vector."""
    cdef Py_ssize_t a
    for a in range(q):
        out[a] = inner(matrix + a * q, vector, q)


@cython.final
cdef class FactorAnalysers(Kernel):
    """No uniqueness falls below its column's `floor`, so no component is degenerate.

    With `ridge`, each row also stands for a cloud of those variances. A component's directions are
    the square roots of psi - floor, and then how many of each column's loadings are coordinates.
    """

    cdef const double[::1] floor
    cdef Py_ssize_t d, q
    cdef bint ridge, has_holes
    cdef double few_rows      # A flat component is spurious if it has fewer rows than this.
    cdef Analyser *analysers  # One for each component, and a spare one for the M step.
    cdef double *log_floor
    cdef double *origin       # d zeros
    cdef double *factors      # For each component, the q rows of y.
    cdef double *weighted     # q rows of scratch
    cdef double *row          # One row of scratch.
    cdef double *small        # Scratch for three matrices (q, q) and two vectors (q).
    cdef double *residuals    # (d): in the M step, the mean square of each column's residual
    cdef double *lanes        # (k, 1 + 2 d, LANES): the sums of r (1, z, z^2)
    cdef double *totals       # (k, n_sums): all other sums, with x in the place of z in z g^T
    cdef Py_ssize_t *n_holes  # (TILE): how many cells each row lacks
    cdef Py_ssize_t *holes    # (TILE, d): their columns
    # The last three are the results of `complete`.
    cdef double *completed    # d rows
    cdef double *covariances  # (TILE, q, q): of g, in the rows that lack cells
    cdef double *corrections  # (TILE): what the log density of a completed row lacks

    def __cinit__(self, Py_ssize_t k, Py_ssize_t q, const double[::1] floor, bint ridge,
                  double few_rows):
        cdef Py_ssize_t d = floor.shape[0], c, j
        cdef Analyser *own
        if not 0 < q <= d:
            raise ValueError(f"{d} columns cannot have {q} factors")
        self.d, self.q, self.floor, self.ridge, self.negligible = d, q, floor, ridge, 1e-30
        self.few_rows = few_rows
        self.n_columns, self.width, self.n_directions = d, 2 * d + d * q, 2 * d
        self.n_sums = 1 + 2 * d + q + d * q + q * q
        self.n_scores = self.width - q * (q - 1) // 2
        self.analysers = <Analyser *>self.empty((k + 1) * sizeof(Analyser) // sizeof(double) + 1)
        for c in range(k + 1):
            own = self.analysers + c
            own.uniqueness = self.empty(3 * d + q * q + 2 * d * q + q)
            own.log_uniqueness = own.uniqueness + d
            own.inverse_sd = own.log_uniqueness + d
            own.root = own.inverse_sd + d
            own.loadings = own.root + q * q
            own.regression = own.loadings + d * q
            own.intercept = own.regression + q * d
        self.log_floor, self.residuals, self.origin = self.empty(d), self.empty(d), self.zeros(d)
        for j in range(d):
            self.log_floor[j] = log(floor[j])
        self.factors, self.weighted = self.zeros(k * q * STRIDE), self.empty(q * STRIDE)
        self.row, self.small = self.empty(STRIDE), self.empty(3 * q * q + 2 * q)
        self.lanes, self.totals = self.zeros(k * (1 + 2 * d) * LANES), self.zeros(k * self.n_sums)
        self.n_holes = <Py_ssize_t *>self.zeros(TILE)
        self.holes = <Py_ssize_t *>self.empty(TILE * d)
        self.completed, self.covariances = self.empty(d * STRIDE), self.empty(TILE * q * q)
        self.corrections = self.empty(TILE)

    cdef inline FactorSums parts_of(self, const double *sums) noexcept nogil:
        cdef FactorSums parts
        parts.mass = <double *>sums
        parts.z = parts.mass + 1
        parts.zz = parts.z + self.d
        parts.g = parts.zz + self.d
        parts.zg = parts.g + self.q
        parts.gg = parts.zg + self.d * self.q
        return parts

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t c
        for c in range(self.k):
            self.prepare_one(self.analysers + c, theta + c * ld)
            if not isfinite(self.analysers[c].constant):
                return INVALID
        return VALID

    cdef void prepare_one(self, Analyser *own, const double *theta) noexcept nogil:
        cdef Py_ssize_t d = self.d, q = self.q, j, a, b
        cdef const double *loadings = theta + 2 * d
        cdef double *precision = self.small
        cdef double *u
        cdef double log_det = 0, blur = 0, inverse, scaled
        own.mean = theta
        set_identity(precision, q)
        for j in range(d):
            # An extrapolation may pass the floor, and is brought back to it.
            own.log_uniqueness[j] = theta[d + j]
            if theta[d + j] < self.log_floor[j]:
                own.log_uniqueness[j] = self.log_floor[j]
            own.uniqueness[j] = exp(own.log_uniqueness[j])
            inverse = 1 / own.uniqueness[j]
            own.inverse_sd[j] = sqrt(inverse)
            log_det += own.log_uniqueness[j]
            for a in range(q):
                scaled = loadings[j * q + a] * inverse
                for b in range(a + 1):
                    precision[a * q + b] += scaled * loadings[j * q + b]
        log_det += inverse_root(own.root, precision, q)
        for j in range(d):
            u, inverse = own.loadings + j * q, 1 / own.uniqueness[j]
            times_vector(u, own.root, loadings + j * q, q)
            for a in range(q):
                own.regression[a * d + j] = u[a] * inverse
            if self.ridge:  # The cloud adds the trace of Sigma^-1 floor to a squared distance.
                blur += self.floor[j] * inverse * (1 - inner(u, u, q) * inverse)
        for a in range(q):
            own.intercept[a] = -inner(own.regression + a * d, own.mean, d)
        own.constant = -(d * log(2 * M_PI) + log_det + blur) / 2

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        """Whether a component of few rows has a covariance Sigma that does not exceed T.

        T is the floor plus a small share of the pooled psi. With D = psi - T, the matrix
        L L^T + D is positive definite if and only if I + L^T D^-1 L has as many negative
        eigenvalues as D has, by Haynsworth's formula for the inertia.
        """
        cdef Py_ssize_t d = self.d, q = self.q, n_negative, c, j, a, b
        cdef double *least = self.residuals
        cdef const double *loadings
        cdef double total = 0, excess
        for c in range(self.k):
            total += rows[c]
        for j in range(d):
            least[j] = self.floor[j]
            for c in range(self.k):
                least[j] += FLAT * rows[c] / total * self.analysers[c].uniqueness[j]
        for c in range(self.k):
            if rows[c] >= self.few_rows:
                continue
            set_identity(self.small, q)
            n_negative = 0
            for j in range(d):
                loadings = self.analysers[c].mean + 2 * d + j * q
                excess = self.analysers[c].uniqueness[j] - least[j]
                n_negative += excess < 0
                for a in range(q):
                    for b in range(q):
                        self.small[a * q + b] += loadings[a] * loadings[b] / excess
            if negative_eigenvalues(self.small, q) < n_negative:
                return True
        return False

    # Missing cells.

    cdef void find_holes(self, const double *x) noexcept nogil:
        cdef Py_ssize_t d = self.d, t, j
        # Zero times NaN is NaN, so this product marks the rows that lack a cell.
        loops.product(self.row, x, self.origin, self.origin, 1, d)
        self.has_holes = False
        for t in range(TILE):
            self.n_holes[t] = 0
            if isnan(self.row[t]):
                self.has_holes = True
        if not self.has_holes:
            return
        for j in range(d):
            for t in range(TILE):
                if isnan(x[j * STRIDE + t]):
                    self.holes[t * d + self.n_holes[t]] = j
                    self.n_holes[t] += 1

    cdef const double *complete(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The tile with its missing cells at their conditional means under component c.

        A completed row has the same y and the same squared distance as its observed cells have.
        """
        cdef Py_ssize_t d = self.d, q = self.q, t, j, a
        cdef const Analyser *own = self.analysers + c
        cdef double *pull = self.small + 3 * q * q
        cdef double *y = pull + q
        if not self.has_holes:
            return x
        # A cell at the mean adds nothing to W z, which so becomes that of the observed cells.
        memcpy(self.completed, x, d * STRIDE * sizeof(double))
        for t in range(TILE):
            for j in self.holes[t * d:t * d + self.n_holes[t]]:
                self.completed[j * STRIDE + t] = own.mean[j]
        loops.product(self.weighted, self.completed, own.regression, own.intercept, q, d)
        for t in range(TILE):
            self.corrections[t] = 0
            if not self.n_holes[t]:
                continue
            self.condition(own, t)
            for a in range(q):
                pull[a] = self.weighted[a * STRIDE + t]
            times_vector(y, self.covariances + t * q * q, pull, q)
            for j in self.holes[t * d:t * d + self.n_holes[t]]:
                self.completed[j * STRIDE + t] += inner(own.loadings + j * q, y, q)
        return self.completed

    cdef void condition(self, const Analyser *own, Py_ssize_t t) noexcept nogil:
        """The covariance of g given the observed cells of row t, and that row's correction.

        The precision of g is I less the share u u^T / psi of each missing cell.
        """
        cdef Py_ssize_t d = self.d, q = self.q, j, a, b
        cdef double *precision = self.small
        cdef double *root = self.small + q * q
        cdef const double *u
        cdef double log_det = self.n_holes[t] * log(2 * M_PI), inverse, scaled
        set_identity(precision, q)
        for j in self.holes[t * d:t * d + self.n_holes[t]]:
            u, inverse = own.loadings + j * q, own.inverse_sd[j] * own.inverse_sd[j]
            log_det += own.log_uniqueness[j]
            for a in range(q):
                scaled = u[a] * inverse
                for b in range(a + 1):
                    precision[a * q + b] -= scaled * u[b]
        log_det -= inverse_root(root, precision, q)
        gram(self.covariances + t * q * q, root, NULL, q)
        self.corrections[t] = log_det / 2

    # The E step.

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t c
        self.find_holes(x)
        for c in range(self.k):
            self.component_density(out + c * STRIDE, x, c, bias[c])

    cdef Py_ssize_t near_densities(self, double *out, const double *x, const double *bias,
                                   const double *least, Py_ssize_t *listed,
                                   Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t c
        self.find_holes(x)
        for c in listed[:count]:
            self.component_density(out + c * STRIDE, x, c, bias[c])
        return count

    cdef inline void component_density(self, double *out, const double *x, Py_ssize_t c,
                                       double bias) noexcept nogil:
        """One row of log densities, after `find_holes`.

        It keeps the component's y, which `accumulate` and `scores` need for this tile.
        """
        cdef const Analyser *own = self.analysers + c
        cdef const double *cells = self.complete(c, x)
        cdef double *y = self.factors + c * self.q * STRIDE
        cdef double *explained = self.row
        cdef Py_ssize_t t
        loops.mahalanobis(out, cells, own.mean, own.inverse_sd, self.d, True, bias + own.constant,
                          -0.5, NULL)
        loops.product(y, cells, own.regression, own.intercept, self.q, self.d)
        loops.centred(y, explained, y, self.origin, 1, self.q)
        for t in range(TILE):
            out[t] += explained[t] / 2
        if self.has_holes:
            for t in range(TILE):
                out[t] += self.corrections[t]

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        cdef Py_ssize_t d = self.d, q = self.q, a, t
        cdef const Analyser *own = self.analysers + c
        cdef const double *cells = self.complete(c, x)
        cdef const double *y = self.factors + c * q * STRIDE
        cdef FactorSums totals = self.parts_of(self.totals + c * self.n_sums)
        loops.scatter(self.lanes + c * (1 + 2 * d) * LANES, cells, own.mean, r, d, True, NULL)
        for a in range(q):
            loops.weigh(self.weighted + a * STRIDE, NULL, y + a * STRIDE, r)
        loops.dots(totals.g, q, y, q, r, 1, NULL)
        loops.dots(totals.zg, q, self.weighted, q, cells, d, NULL)
        loops.dots(totals.gg, q, self.weighted, q, y, q, NULL)
        if self.has_holes:
            for t in range(TILE):
                if self.n_holes[t]:
                    self.add_conditional_moments(totals, own, t, r[t])

    cdef void add_conditional_moments(self, FactorSums totals, const Analyser *own, Py_ssize_t t,
                                      double r) noexcept nogil:
        """What the expected products of row t have beyond the products of the expectations."""
        cdef Py_ssize_t d = self.d, q = self.q, j, a
        cdef const double *covariance = self.covariances + t * q * q
        cdef const double *u
        cdef double *with_factors = self.small
        for a in range(q * q):
            totals.gg[a] += r * covariance[a]
        for a in range(q):
            totals.gg[a * q + a] -= r  # `collect` adds the covariance I for every row.
        for j in self.holes[t * d:t * d + self.n_holes[t]]:
            u = own.loadings + j * q
            times_vector(with_factors, covariance, u, q)
            totals.zz[j] += r * (inner(u, with_factors, q) + own.uniqueness[j])
            for a in range(q):
                totals.zg[j * q + a] += r * with_factors[a]

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t d = self.d, q = self.q, c, j, a
        cdef FactorSums own
        for c in range(self.k):
            memcpy(sums + c * lds, self.totals + c * self.n_sums, self.n_sums * sizeof(double))
            for j in range(1 + 2 * d):
                sums[c * lds + j] += lane_sum(self.lanes + (c * (1 + 2 * d) + j) * LANES)
            own = self.parts_of(sums + c * lds)
            for j in range(d):
                for a in range(q):
                    own.zg[j * q + a] -= self.analysers[c].mean[j] * own.g[a]
            for a in range(q):
                own.gg[a * q + a] += own.mass[0]
        memset(self.totals, 0, self.k * self.n_sums * sizeof(double))

    # The M step.

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t c
        cdef FactorSums own
        for c in range(self.k):
            own = self.parts_of(sums + c * lds)
            if not (mass[c] > LEAST_MASS and own.mass[0] > 0):
                return DEGENERATE
            if not self.maximise_one(theta + c * ld, self.analysers + c, own):
                return DEGENERATE
            self.refine_uniqueness(theta + c * ld)
        return VALID

    cdef bint maximise_one(self, double *theta, const Analyser *own,
                           FactorSums sums) noexcept nogil:
        """Parameter-expanded EM (Liu, Rubin and Wu 1998). Returns whether it has succeeded.

        The factors get a free mean and covariance C, and x is regressed on them. Back in the model
        where they are N(0, I), the mean is that of x, the loadings are Cov(x, f) C^-1/2, and the
        uniquenesses are the variances that those leave.
        """
        cdef Py_ssize_t d = self.d, q = self.q, j, a
        cdef double *standardiser = self.small
        cdef double *with_factors = self.small + 3 * q * q
        cdef double *transposed = self.small + q * q
        cdef double *slopes = with_factors + q  # Of a column on g.
        cdef double *loadings
        cdef double share = 1 / sums.mass[0], shift, variance
        if not self.find_standardiser(standardiser, own, sums):
            return False
        loops.transpose(transposed, q, standardiser, q, q, q)
        for j in range(d):
            shift = sums.z[j] * share
            variance = sums.zz[j] * share - shift * shift
            for a in range(q):
                with_factors[a] = (sums.zg[j * q + a] - shift * sums.g[a]) * share
            if self.ridge:
                variance += self.floor[j]
                for a in range(q):
                    with_factors[a] += self.floor[j] * own.regression[a * d + j]
            loadings = theta + 2 * d + j * q
            times_vector(loadings, standardiser, with_factors, q)
            theta[j] += shift
            variance -= inner(loadings, loadings, q)
            theta[d + j] = log(max(variance, self.floor[j]))
            # That is left by the regression on g. The one on its mean y leaves this much less.
            times_vector(slopes, transposed, loadings, q)
            self.residuals[j] = variance - inner(slopes, slopes, q)
        return True

    cdef void refine_uniqueness(self, double *theta) noexcept nogil:
        """After `maximise_one`, a step that nears a small psi geometrically, where EM crawls.

        Up to a constant, log det Sigma + sum(residuals / psi) lies between -2 times the mean log
        density and EM's bound on that, so lowering it keeps the ascent. The log determinant is
        concave in psi. With its tangent in its place, the minimum is at psi^2 = residual / P[j, j],
        where P is the inverse of Sigma.
        """
        cdef Py_ssize_t d = self.d, q = self.q, j
        cdef Analyser *stepped = self.analysers + self.k
        cdef const double *u
        cdef double psi, precision
        self.prepare_one(stepped, theta)
        for j in range(d):
            u, psi = stepped.loadings + j * q, stepped.uniqueness[j]
            precision = (1 - inner(u, u, q) / psi) / psi
            if precision > 0 and self.residuals[j] > 0:  # Only rounding can make either fail.
                theta[d + j] = max(log(self.residuals[j] / precision) / 2, self.log_floor[j])

    cdef bint find_standardiser(self, double *out, const Analyser *own,
                                FactorSums sums) noexcept nogil:
        """C^-1/2 R^T, which takes g to factors of unit covariance. `out` has room for (3, q, q).

        The root is taken of f's covariance, not g's, so that a maximum is not rotated.
        """
        cdef Py_ssize_t d = self.d, q = self.q, j, a, b
        cdef double *covariance = out + q * q
        cdef double *work = out + 2 * q * q
        cdef double share = 1 / sums.mass[0], value
        for a in range(q):
            for b in range(a + 1):
                value = (sums.gg[a * q + b] - sums.g[a] * sums.g[b] * share) * share
                if self.ridge:
                    for j in range(d):
                        value += (self.floor[j] * own.regression[a * d + j]
                                  * own.regression[b * d + j])
                covariance[a * q + b] = covariance[b * q + a] = value
        loops.crossproduct(work, covariance, NULL, own.root, q)
        loops.crossproduct(covariance, own.root, NULL, work, q)
        if isnan(inverse_root(work, covariance, q)):
            return False
        for a in range(q):
            times_vector(out + a * q, own.root, work + a * q, q)
        return True

    # The scores.

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        """For the mean, the square roots of psi - floor, and the free loadings column by column.

        With P the precision of the observed cells and v = P z, they are v, the diagonal of
        v v^T - P times those roots, and v E(f)^T - P L.
        """
        cdef Py_ssize_t d = self.d, q = self.q, n_free, j, a, t
        cdef const Analyser *own = self.analysers + c
        cdef const double *cells = self.complete(c, x)
        cdef const double *y = self.factors + c * q * STRIDE
        cdef double *expected = self.weighted  # The q rows of E(f).
        cdef double *back = self.small         # R^T, which takes g to f.
        cdef double *pulled = self.small + 3 * q * q  # One row of P L.
        cdef double *of_loadings = out + 2 * d * STRIDE
        cdef double *of_root
        cdef double *v
        cdef double inverse, precision, mean, root
        loops.transpose(back, q, own.root, q, q, q)
        loops.product(expected, y, back, self.origin, q, q)
        loops.product(out, y, own.loadings, self.origin, d, q)
        for j in range(d):
            v, of_root = out + j * STRIDE, out + (d + j) * STRIDE
            mean, inverse = own.mean[j], 1 / own.uniqueness[j]
            root, n_free = directions[j], <Py_ssize_t>directions[d + j]
            precision = self.column_precision(pulled, own, j, NULL, back)
            for t in range(TILE):
                v[t] = (cells[j * STRIDE + t] - mean - v[t]) * inverse
                of_root[t] = root * (v[t] * v[t] - precision)
            for a in range(n_free):
                for t in range(TILE):
                    of_loadings[a * STRIDE + t] = v[t] * expected[a * STRIDE + t] - pulled[a]
            if self.has_holes:
                self.scores_with_holes(v, of_root, of_loadings, own, x, j, root, n_free)
            of_loadings += n_free * STRIDE

    cdef void scores_with_holes(self, double *v, double *of_root, double *of_loadings,
                                const Analyser *own, const double *x, Py_ssize_t j, double root,
                                Py_ssize_t n_free) noexcept nogil:
        """Within `scores`, those of column j in the rows that lack cells, and so have another P."""
        cdef Py_ssize_t q = self.q, a, t
        cdef const double *expected = self.weighted
        cdef const double *back = self.small
        cdef const double *covariance
        cdef double *pulled = self.small + 3 * q * q
        cdef double precision
        for t in range(TILE):
            if not self.n_holes[t]:
                continue
            if isnan(x[j * STRIDE + t]):
                v[t] = precision = 0
                memset(pulled, 0, q * sizeof(double))
            else:
                covariance = self.covariances + t * q * q
                precision = self.column_precision(pulled, own, j, covariance, back)
            of_root[t] = root * (v[t] * v[t] - precision)
            for a in range(n_free):
                of_loadings[a * STRIDE + t] = v[t] * expected[a * STRIDE + t] - pulled[a]

    cdef inline double column_precision(self, double *pulled, const Analyser *own, Py_ssize_t j,
                                        const double *covariance,
                                        const double *back) noexcept nogil:
        """P[j, j] for an observed cell, where g has this `covariance`, or I if that is NULL.

        Row j of P L is written to `pulled`, which has room for 2 q numbers.
        """
        cdef Py_ssize_t q = self.q, a
        cdef const double *u = own.loadings + j * q
        cdef double *scaled = pulled + q
        cdef double inverse = own.inverse_sd[j] * own.inverse_sd[j]
        for a in range(q):
            if covariance == NULL:
                scaled[a] = u[a] * inverse
            else:
                scaled[a] = inner(covariance + a * q, u, q) * inverse
        times_vector(pulled, back, scaled, q)
        return inverse * (1 - inner(u, scaled, q))
