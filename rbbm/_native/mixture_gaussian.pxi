# Gaussian and Student t components, a part of mixture.pyx.
#
# theta is the mean, then the covariance or its diagonal, and for t the log of the degrees of
# freedom nu. With z = x - mean, the sums are those of r u (1, z, z z^T) or of its diagonal. For a
# Gaussian u is 1. For t it is the precision's expected factor, and r E(log u - u) comes last.
# A missing cell is NaN. It takes its conditional mean, and its conditional covariance is added.

cdef double MOST_COLLINEAR = 1e12  # a column's variance, over that given the other columns
cdef double LEAST_MASS = 1e-6      # rows
# A small component is flat by chance if a variance of its is under this share of the pooled one.
cdef double FLAT = 0.01
# From this many columns on, a row's products cost far more than moving the row to another tile.
cdef Py_ssize_t MANY_COLUMNS = 16


cdef inline bint is_sparse(const double *weights) noexcept nogil:
    """Whether at most half of a tile's rows have a weight."""
    cdef Py_ssize_t count = 0, t
    for t in range(TILE):
        count += weights[t] != 0
    return 2 * count <= TILE


cdef double digamma_gap(double *work, double x, double *slope) noexcept nogil:
    """log(x) - digamma(x), and its derivative in log(x). `work` has four rows."""
    fill(work, x)
    loops.log_gammas(work + STRIDE, work, 0)
    slope[0] = 1 - x * work[3 * STRIDE]
    return log(x) - work[2 * STRIDE]


@cython.final
cdef class Elliptical(Kernel):
    """A component is degenerate if a column's variance, given the others, is below its `floor`.

    With `ridge`, each row stands for a cloud of those variances instead. `degrees` is None for
    Gaussians, and otherwise the least and the most nu. A component's directions are the matrix W
    that whitens z along the covariance's axes, its transpose, and the deviations along the axes.
    """

    cdef Covariances model
    cdef MissingCells missing
    cdef const double[::1] floor
    cdef Py_ssize_t d, square, side
    cdef bint may_be_flat
    cdef bint diagonal, ridge, heavy, has_holes
    cdef double nu, least_nu, most_nu
    cdef const double *theta
    cdef Py_ssize_t ld
    cdef double *roots       # (k, square): the inverse Cholesky factors
    cdef double *log_dets
    cdef double *blurs       # (k): what the ridge adds to a squared distance
    cdef double *marginals   # (k, d): one over each column's variance
    cdef double *ceilings    # (k): of the log densities in a tile
    cdef double *lanes       # (k, side, LANES)
    cdef double *waiting     # (k, d + 1) rows, or NULL: see `set_aside`
    cdef Py_ssize_t *n_waiting
    cdef double *nu_sums     # (k): of r E(log u - u)
    cdef double *origin      # d zeros
    cdef double *rows        # 2 (1 + d) rows of scratch, and four more
    cdef double *n_missing   # a row: the number of cells that are missing
    cdef double *half        # a row, for t: half the number of cells that are there
    cdef double *gammas      # three rows at (nu + cells)/2, and three at nu/2
    cdef double *stretch     # k rows of 1 + distance^2/nu, and k of its logarithm

    def __cinit__(self, Py_ssize_t k, bytes code, const double[::1] floor, bint ridge, degrees,
                  bint may_be_flat=False):
        cdef Py_ssize_t d = floor.shape[0]
        self.model = Covariances(self, d, code)
        self.d, self.floor, self.ridge, self.heavy = d, floor, ridge, degrees is not None
        self.least_nu, self.most_nu = degrees or (0, 0)
        self.may_be_flat = may_be_flat
        self.diagonal, self.negligible = self.model.orientation == c'I', 1e-30
        self.square = d if self.diagonal else d * d
        self.side = 1 + 2 * d if self.diagonal else (1 + d) * (1 + d)
        self.n_columns, self.width = d, d + self.square + self.heavy
        self.n_sums, self.n_directions = 1 + self.width, 2 * self.square + d
        self.n_scores = (d + 1 + (d - 1) * (self.model.shape != c'I') + (self.square - d) // 2
                         + self.heavy)
        if self.diagonal:
            self.missing = IndependentCells(self, d)
        elif d <= MOST_TABULATED_COLUMNS:
            self.missing = TabulatedCells(self, d)
        else:
            self.missing = CorrelatedCells(self, d)
        self.rows = self.empty((2 * d + 6) * STRIDE)  # of which a wide table touches little
        self.half = self.zeros((8 + 2 * k * self.heavy) * STRIDE + k * self.side * LANES)
        self.n_missing = self.half + STRIDE
        self.gammas, self.stretch = self.half + 2 * STRIDE, self.half + 8 * STRIDE
        self.lanes = self.stretch + 2 * k * self.heavy * STRIDE
        self.roots = self.zeros(k * self.square + 3 * k + d)
        self.log_dets = self.roots + k * self.square
        self.blurs, self.nu_sums = self.log_dets + k, self.log_dets + 2 * k
        self.origin = self.log_dets + 3 * k
        self.marginals = self.empty(k * (d + 1))
        self.ceilings = self.marginals + k * d
        if not self.diagonal and d >= MANY_COLUMNS and k > 1:
            self.waiting = self.zeros(k * (d + 1) * STRIDE + k)
            self.n_waiting = <Py_ssize_t *>(self.waiting + k * (d + 1) * STRIDE)

    cdef void reset(self) noexcept nogil:
        self.model.reset()

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t d = self.d, square = self.square, distinct = self.k, c, j
        cdef Py_ssize_t step = 1 if self.diagonal else d + 1
        cdef int status = VALID
        cdef const double *covariance
        cdef double *root
        cdef double precision
        self.theta, self.ld = theta, ld
        self.missing.prepare(theta, ld, self.roots)
        while distinct > 1 and not memcmp(theta + (distinct - 1) * ld + d,
                                          theta + (distinct - 2) * ld + d, square * sizeof(double)):
            distinct -= 1
        if not self.diagonal:
            loops.inverse_roots(self.roots, self.model.spreads, theta + d, ld, distinct, d,
                                self.model.lanes)
        for c in range(distinct):
            covariance, root = theta + c * ld + d, self.roots + c * square
            for j in range(d * self.diagonal):
                root[j] = 1 / sqrt(covariance[j])
            self.log_dets[c], self.blurs[c] = log_determinant(root, step, d), 0
            if not isfinite(self.log_dets[c]):
                return INVALID
            for j in range(d):
                precision = root[j] ** 2 if self.diagonal else self.model.spreads[c * d + j]
                if self.ridge:
                    self.blurs[c] += precision * self.floor[j]
                elif precision * max(self.floor[j], covariance[j * step] / MOST_COLLINEAR) > 1:
                    status = DEGENERATE
        for c in range(distinct, self.k):
            memcpy(self.roots + c * square, self.roots + (c - 1) * square, square * sizeof(double))
            self.log_dets[c], self.blurs[c] = self.log_dets[c - 1], self.blurs[c - 1]
        for c in range(self.k * (d <= FEW_COLUMNS)):
            for j in range(d):
                self.marginals[c * d + j] = 1 / theta[c * ld + d + j * step]
        if self.heavy:
            self.nu = min(max(exp(theta[d + square]), self.least_nu), self.most_nu)
            fill(self.half, self.nu / 2)
            loops.log_gammas(self.gammas + 3 * STRIDE, self.half, 0)
        return status

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        """Whether a component of fewer than 2(d + 1) rows is flat in some direction.

        So few rows can lie so flat by chance that they would pay the BIC's penalty.
        """
        cdef Py_ssize_t d = self.d, c, other, i
        cdef double *excess = self.model.work
        cdef double total = 0
        if self.may_be_flat:
            return False
        for c in range(self.k):
            total += rows[c]
        for c in range(self.k):
            if rows[c] >= 2 * (d + 1):
                continue
            memcpy(excess, self.theta + c * self.ld + d, self.square * sizeof(double))
            for other in range(self.k):
                for i in range(self.square):
                    excess[i] -= FLAT * rows[other] / total * self.theta[other * self.ld + d + i]
            if self.diagonal:
                for i in range(d):
                    if not excess[i] > 0:
                        return True
            elif isnan(inverse_root(excess + self.square, excess, d)):
                return True
        return False

    cdef void find_holes(self, const double *x) noexcept nogil:
        self.has_holes = loops.count_missing(self.n_missing, x, self.d)

    cdef inline void mahalanobis(self, double *out, const double *x, Py_ssize_t c, double bias,
                                 double factor) noexcept nogil:
        """out = bias + factor * distance^2, on the cells that are there."""
        if self.has_holes:
            self.missing.mahalanobis(out, c, x, bias, factor, self.rows)
        else:
            loops.mahalanobis(out, x, self.theta + c * self.ld, self.roots + c * self.square,
                              self.d, self.diagonal, bias, factor, self.rows)

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t d = self.d, c, t
        cdef double constant, log_base = log(M_PI * (self.nu if self.heavy else 2))
        cdef double *row
        cdef double *logs
        self.find_holes(x)
        if self.has_holes:
            self.missing.load(x)
        if self.heavy:
            for t in range(TILE):
                self.half[t] = (d - self.n_missing[t]) / 2
            loops.log_gammas(self.gammas, self.half, self.nu / 2)
        for c in range(self.k):
            row = out + c * STRIDE
            constant = bias[c] - log_base * d / 2
            if self.heavy:
                logs = self.stretch + (self.k + c) * STRIDE
                self.mahalanobis(self.stretch + c * STRIDE, x, c, 1 + self.blurs[c] / self.nu,
                                 1 / self.nu)
                loops.log_row(logs, self.stretch + c * STRIDE)
                constant -= self.log_dets[c] / 2 + self.gammas[3 * STRIDE]
                for t in range(TILE):
                    row[t] = constant + self.gammas[t] - (self.nu / 2 + self.half[t]) * logs[t]
            else:
                self.normal_density(out, x, c, constant)
            if self.has_holes:
                for t in range(TILE):
                    row[t] += (self.missing.log_dets[t] + log_base * self.n_missing[t]) / 2

    cdef Py_ssize_t near_densities(self, double *out, const double *x, const double *bias,
                                   const double *least, Py_ssize_t *listed,
                                   Py_ssize_t count) noexcept nogil:
        """No row is nearer to a component than the box around the tile is in any one column."""
        cdef Py_ssize_t d = self.d, best = 0, c, j
        cdef double box[2 * FEW_COLUMNS]
        cdef double lowest[2]
        cdef double gap, distance, constant = -log(2 * M_PI) * d / 2
        cdef const double *mean
        cdef bint is_boxed = d <= FEW_COLUMNS and count >= MANY_COMPONENTS
        if self.heavy or (count == self.k and not is_boxed):
            return Kernel.near_densities(self, out, x, bias, least, listed, count)
        self.find_holes(x)
        if self.has_holes:
            return Kernel.near_densities(self, out, x, bias, least, listed, count)
        if count < self.k:
            for c in listed[:count]:
                self.normal_density(out, x, c, constant + bias[c])
            return count
        for j in range(d):
            loops.extremes(box + 2 * j, x + j * STRIDE)
        for c in range(self.k):
            mean, distance = self.theta + c * self.ld, 0
            for j in range(d):
                gap = max(box[2 * j] - mean[j], mean[j] - box[2 * j + 1], 0.0)
                distance = max(distance, gap * gap * self.marginals[c * d + j])
            self.ceilings[c] = bias[c] - (self.log_dets[c] + self.blurs[c] + distance) / 2
            best = c if self.ceilings[c] > self.ceilings[best] else best
        self.normal_density(out, x, best, constant + bias[best])
        loops.extremes(lowest, out + best * STRIDE)
        count = 0
        for c in range(self.k):
            listed[count] = c
            count += c == best or not constant + self.ceilings[c] - lowest[0] < least[c]
        for c in listed[:count]:
            if c != best:
                self.normal_density(out, x, c, constant + bias[c])
        return count

    cdef inline void normal_density(self, double *out, const double *x, Py_ssize_t c,
                                    double constant) noexcept nogil:
        self.mahalanobis(out + c * STRIDE, x, c, constant - (self.log_dets[c] + self.blurs[c]) / 2,
                         -0.5)

    cdef void precision_factors(self, double *u, double *terms, Py_ssize_t c) noexcept nogil:
        """For t, the rows of u and of E(log u - u)."""
        cdef Py_ssize_t t
        cdef double log_shape = log(self.nu / 2)
        for t in range(TILE):
            u[t] = (1 + 2 * self.half[t] / self.nu) / self.stretch[c * STRIDE + t]
            terms[t] = (self.gammas[STRIDE + t] - log_shape
                        - self.stretch[(self.k + c) * STRIDE + t] - u[t])

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        cdef double *lanes = self.lanes + c * self.side * LANES
        cdef double *u = self.rows + 2 * (1 + self.d) * STRIDE
        cdef const double *weights = r
        if self.heavy:
            self.precision_factors(u, u + STRIDE, c)
            loops.dots(self.nu_sums + c, 1, r, 1, u + STRIDE, 1, NULL)
            loops.weigh(u, NULL, u, r)
            weights = u
        if self.has_holes:
            self.missing.scatter(lanes, c, x, weights, r, self.rows)
        elif self.waiting != NULL and is_sparse(weights):
            self.set_aside(c, x, weights)
        else:
            loops.scatter(lanes, x, self.theta + c * self.ld, weights, self.d, self.diagonal,
                          self.rows)

    cdef void set_aside(self, Py_ssize_t c, const double *x, const double *weights) noexcept nogil:
        """The rows that have a weight wait in the component's own tile, until that is full."""
        cdef Py_ssize_t d = self.d, t, j
        cdef double *lane
        for t in range(TILE):
            if weights[t] == 0:
                continue
            lane = self.waiting + c * (d + 1) * STRIDE + self.n_waiting[c]
            for j in range(d):
                lane[j * STRIDE] = x[j * STRIDE + t]
            lane[d * STRIDE] = weights[t]
            self.n_waiting[c] += 1
            if self.n_waiting[c] == TILE:
                self.add_waiting(c)

    cdef void add_waiting(self, Py_ssize_t c) noexcept nogil:
        cdef double *tile = self.waiting + c * (self.d + 1) * STRIDE
        cdef double *weights = tile + self.d * STRIDE
        memset(weights + self.n_waiting[c], 0, (TILE - self.n_waiting[c]) * sizeof(double))
        loops.scatter(self.lanes + c * self.side * LANES, tile, self.theta + c * self.ld, weights,
                      self.d, False, self.rows)
        self.n_waiting[c] = 0

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t d = self.d, c, i, j
        cdef double *lanes
        cdef double *out
        for c in range(self.k):
            if self.waiting != NULL and self.n_waiting[c]:
                self.add_waiting(c)
            lanes, out = self.lanes + c * self.side * LANES, sums + c * lds
            for j in range(self.side if self.diagonal else 1 + d):
                out[j] = lane_sum(lanes + j * LANES)
            out += 1 + d
            for i in range(d * (not self.diagonal)):
                for j in range(i, d):
                    out[i * d + j] = out[j * d + i] = lane_sum(
                        lanes + ((1 + i) * (1 + d) + 1 + j) * LANES)
            self.missing.collect(out, c)
            if self.heavy:
                out[self.square], self.nu_sums[c] = self.nu_sums[c], 0

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        cdef Py_ssize_t d = self.d, square = self.square, step = 1 if self.diagonal else d + 1
        cdef Py_ssize_t c, i, j
        cdef double *scatter
        cdef const double *first
        cdef double total = 0, gap = 0, weight, shape, slope, excess
        for c in range(self.k):
            first, scatter = sums + c * lds + 1, self.model.scatter + c * square
            weight = sums[c * lds]
            if not (mass[c] > LEAST_MASS and weight > 0):
                return DEGENERATE
            memcpy(scatter, first + d, square * sizeof(double))
            for i in range(d):
                theta[c * ld + i] += first[i] / weight
                for j in range(i * self.diagonal, i + 1 if self.diagonal else d):
                    scatter[i * (step - 1) + j] -= first[i] * first[j] / weight
                scatter[i * step] += self.ridge * weight * self.floor[i]
            self.model.volumes[c] = exp((self.log_dets[c] - self.log_dets[0]) / d)
            total += mass[c]
            gap -= first[d + square] + mass[c] if self.heavy else 0
        self.model.maximise(mass, theta + d, ld)
        shape = self.nu / 2
        for i in range(4 * self.heavy):  # Newton's method on the inverse of the gap, nearly linear
            excess = digamma_gap(self.rows, shape, &slope)
            shape *= 1 + excess / slope * (1 - excess * total / max(gap, 1e-9 * total))
            shape = min(max(shape, self.least_nu / 2), self.most_nu / 2)
        for c in range(self.k):
            memcpy(theta + c * ld + d, self.model.scatter + c * square, square * sizeof(double))
            if self.heavy:
                theta[c * ld + d + square] = log(2 * shape)
        return VALID

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        """For the mean; the log volume; each log variance but the last, which makes up for it;
        the angle in the plane of each two axes; and log nu."""
        cdef Py_ssize_t d = self.d, row = d + 1, t, i, j
        cdef const double *deviations = directions + 2 * self.square
        cdef double *y = self.rows + (1 + d) * STRIDE
        cdef double *u = y + (1 + d) * STRIDE
        cdef double *last = y + (d - 1) * STRIDE
        cdef double factor
        memset(out, 0, self.n_scores * STRIDE * sizeof(double))
        if self.has_holes:
            self.missing.add_scores(out, c, x, directions, self.model.shape != c'I')
            x = self.missing.completed(c, x)
        fill(u, 1)
        loops.offsets(self.rows, u, x, self.theta + c * self.ld, 1, d)
        if self.heavy:
            self.precision_factors(u, u + STRIDE, c)
            factor = 1 + log(self.nu / 2) - self.gammas[4 * STRIDE]
            for t in range(TILE):
                out[(self.n_scores - 1) * STRIDE + t] = self.nu / 2 * (u[STRIDE + t] + factor)
        if not self.diagonal:
            loops.product(y, self.rows + STRIDE, directions, self.origin, d, d)
            loops.product(out, y, directions + self.square, self.origin, d, d)
        for i in range(d):
            for t in range(TILE * self.diagonal):
                y[i * STRIDE + t] = self.rows[(1 + i) * STRIDE + t] * directions[i]
                out[i * STRIDE + t] = y[i * STRIDE + t] * directions[i]
            for t in range(TILE):
                out[i * STRIDE + t] *= u[t]
                out[d * STRIDE + t] += (u[t] * y[i * STRIDE + t] ** 2 - 1) / 2
        for i in range((d - 1) * (self.model.shape != c'I')):
            for t in range(TILE):
                out[row * STRIDE + t] += u[t] * (y[i * STRIDE + t] ** 2 - last[t] ** 2) / 2
            row += 1
        for i in range(d * (not self.diagonal)):
            for j in range(i + 1, d):
                factor = deviations[j] / deviations[i] - deviations[i] / deviations[j]
                for t in range(TILE):
                    out[row * STRIDE + t] += factor * u[t] * y[i * STRIDE + t] * y[j * STRIDE + t]
                row += 1


def conditional_means(Elliptical kernel not None, const double[:, ::1] X not None, theta,
                      responsibilities):
    """The sum over the components of r times each row, with its missing cells at their means."""
    cdef Passes passes = Passes(kernel, X, None, False, responsibilities)
    cdef Py_ssize_t d = kernel.d, start = 0, c, j, t
    cdef Arena arena = Arena(d, 0)
    cdef double *total = arena.take(d * STRIDE)
    cdef const double *tile
    result = np.empty((X.shape[0], d))
    cdef double[:, ::1] out = result
    if responsibilities.shape != (X.shape[0], kernel.k):
        raise ValueError("each row needs a responsibility for each component")
    if passes.status(np.ones(kernel.k), theta) == INVALID:
        raise ValueError("these parameters give no density")
    with nogil:
        while start < passes.n:
            passes.load(start)
            memset(total, 0, d * STRIDE * sizeof(double))
            for c in passes.reached[:passes.n_reached]:
                tile = kernel.missing.completed(c, passes.x) if kernel.has_holes else passes.x
                for j in range(d):
                    for t in range(TILE):
                        total[j * STRIDE + t] += passes.r[c * STRIDE + t] * tile[j * STRIDE + t]
            loops.transpose(&out[start, 0], d, total, STRIDE, d,
                            min(<Py_ssize_t>TILE, passes.n - start))
            start += TILE
    return result
