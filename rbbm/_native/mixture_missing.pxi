# The missing cells of Gaussian and Student t components, a part of mixture.pyx.
#
# A missing cell is NaN. A row's Mahalanobis distance on the cells that it has equals that of the
# whole row with the others at their conditional mean. Its covariance has the determinant of the
# whole one, divided by that of the conditional covariance of the missing cells.

# Up to this many columns, the patterns of missing cells are few enough to be solved for in advance.
cdef Py_ssize_t MOST_TABULATED_COLUMNS = 6


cdef class MissingCells:
    """What `Elliptical` needs for a tile that has missing cells.

    The methods work on the parameters of the last `prepare` and on the tile of the last `load`.
    """

    cdef Py_ssize_t k, d, ld
    cdef const double *theta
    cdef const double *roots  # These are the inverse Cholesky factors.
    cdef bint is_prepared     # Most tables are complete, so `prepare` leaves its work to `load`.
    cdef double *log_dets     # This row has those of the conditional covariances.

    cdef void prepare(self, const double *theta, Py_ssize_t ld, const double *roots) noexcept nogil:
        self.theta, self.ld, self.roots, self.is_prepared = theta, ld, roots, False

    cdef void load(self, const double *x) noexcept nogil:
        """Turn to a new tile."""

    cdef void mahalanobis(self, double *out, Py_ssize_t c, const double *x, double bias,
                          double factor, double *scratch) noexcept nogil:
        """As in `loops`, on the cells that are there. It also sets `log_dets`."""

    cdef void scatter(self, double *lanes, Py_ssize_t c, const double *x, const double *weights,
                      const double *r, double *scratch) noexcept nogil:
        """As in `loops`, with `weights` for the completed rows and r for their covariances."""

    cdef void collect(self, double *squares, Py_ssize_t c) noexcept nogil:
        """Add to the sums of squares whatever `scatter` has kept apart from its lanes."""

    cdef const double *completed(self, Py_ssize_t c, const double *x) noexcept nogil:
        """The tile with its missing cells at their conditional means."""
        return x

    cdef void add_scores(self, double *out, Py_ssize_t c, const double *x,
                         const double *directions, bint has_shape) noexcept nogil:
        """The scores of `Elliptical` gain the terms of the conditional covariances."""


@cython.final
cdef class IndependentCells(MissingCells):
    """With a diagonal covariance, the other cells say nothing about a missing one."""

    cdef double *log_variances  # (k, d)
    cdef double *tile

    def __cinit__(self, Kernel kernel, Py_ssize_t d):
        self.k, self.d = kernel.k, d
        self.log_dets = kernel.empty((1 + d) * STRIDE + self.k * d)
        self.tile = self.log_dets + STRIDE
        self.log_variances = self.tile + d * STRIDE

    cdef void load(self, const double *x) noexcept nogil:
        cdef Py_ssize_t d = self.d, c, j
        if self.is_prepared:
            return
        for c in range(self.k):
            for j in range(d):
                self.log_variances[c * d + j] = log(self.theta[c * self.ld + d + j])
        self.is_prepared = True

    cdef void mahalanobis(self, double *out, Py_ssize_t c, const double *x, double bias,
                          double factor, double *scratch) noexcept nogil:
        loops.observed_mahalanobis(out, self.log_dets, x, self.theta + c * self.ld,
                                   self.roots + c * self.d, self.log_variances + c * self.d,
                                   self.d, bias, factor)

    cdef void scatter(self, double *lanes, Py_ssize_t c, const double *x, const double *weights,
                      const double *r, double *scratch) noexcept nogil:
        cdef const double *mean = self.theta + c * self.ld
        loops.observed_scatter(lanes, x, mean, mean + self.d, weights, r, self.d)

    cdef const double *completed(self, Py_ssize_t c, const double *x) noexcept nogil:
        cdef Py_ssize_t j, t
        cdef double mean, cell
        for j in range(self.d):
            mean = self.theta[c * self.ld + j]
            for t in range(TILE):
                cell = x[j * STRIDE + t]
                self.tile[j * STRIDE + t] = mean if cell != cell else cell
        return self.tile

    cdef void add_scores(self, double *out, Py_ssize_t c, const double *x,
                         const double *directions, bint has_shape) noexcept nogil:
        """A missing cell has a whitened variance of 1."""
        cdef Py_ssize_t d = self.d, j, t
        cdef const double *last = x + (d - 1) * STRIDE
        cdef const double *cells
        for j in range(d):
            cells = x + j * STRIDE
            for t in range(TILE):
                out[d * STRIDE + t] += half_if_missing(cells[t])
            if has_shape and j < d - 1:
                for t in range(TILE):
                    out[(d + 1 + j) * STRIDE + t] += (half_if_missing(cells[t])
                                                      - half_if_missing(last[t]))


cdef inline double half_if_missing(double cell) noexcept nogil:
    return 0.5 if cell != cell else 0.0


cdef class CorrelatedCells(MissingCells):
    """The missing cells have as their covariance the inverse of their block of the precision."""

    cdef Holes holes
    cdef Py_ssize_t size      # These many doubles are in a matrix that is padded as `holes` asks.
    cdef bint is_cleared      # The padding and the sums are set to zero when they are first needed.
    cdef double *means        # (k, holes.ld)
    cdef double *precisions   # (k, size)
    cdef double *covariances  # (k, size) has the sums of conditional covariances, as triangles.
    cdef double *tiles        # Each component has its completed tile, of d + 1 rows.

    def __cinit__(self, Kernel kernel, Py_ssize_t d):
        cdef Py_ssize_t k = kernel.k, ld = padded(d + 1)
        self.k, self.d, self.size = k, d, (d + 1) * ld
        self.holes.d, self.holes.ld = d, ld
        self.holes.samples = kernel.empty((TILE + k) * ld + 2 * k * self.size)
        self.means = self.holes.samples + TILE * ld
        self.precisions = self.means + k * ld
        self.covariances = self.precisions + k * self.size
        self.log_dets = kernel.empty((1 + k * (d + 1)) * STRIDE + d * (ld + 2) * LANES + TILE * d)
        self.tiles = self.log_dets + STRIDE
        self.holes.scratch = self.tiles + k * (d + 1) * STRIDE
        self.holes.columns = <int *>(self.holes.scratch + d * (ld + 2) * LANES)

    cdef void find_precisions(self) noexcept nogil:
        cdef Py_ssize_t d = self.d, ld = self.holes.ld, c, i
        cdef double *precision = self.holes.scratch
        cdef const double *root
        for c in range(self.k):
            root = self.roots + c * d * d
            if c == 0 or memcmp(root, root - d * d, d * d * sizeof(double)):
                gram(precision, root, NULL, d)
            for i in range(d):
                memcpy(self.precisions + c * self.size + i * ld, precision + i * d,
                       d * sizeof(double))
            memcpy(self.means + c * ld, self.theta + c * self.ld, d * sizeof(double))

    cdef void load(self, const double *x) noexcept nogil:
        if not self.is_cleared:
            memset(self.holes.samples, 0,
                   ((TILE + self.k) * self.holes.ld + 2 * self.k * self.size) * sizeof(double))
            self.is_cleared = True
        if not self.is_prepared:
            self.find_precisions()
            self.is_prepared = True
        loops.list_holes(&self.holes, x)

    cdef const double *completed(self, Py_ssize_t c, const double *x) noexcept nogil:
        """It is kept from `mahalanobis`."""
        return self.tiles + c * (self.d + 1) * STRIDE

    cdef void complete(self, double *tile, Py_ssize_t c, const double *x) noexcept nogil:
        """Fill the completed tile and `log_dets`."""
        loops.complete(tile, self.log_dets, &self.holes, x, self.means + c * self.holes.ld,
                       self.precisions + c * self.size)

    cdef void add_covariances(self, Py_ssize_t c, const double *r) noexcept nogil:
        loops.add_covariances(self.covariances + c * self.size, &self.holes, r,
                              self.precisions + c * self.size)

    cdef void mahalanobis(self, double *out, Py_ssize_t c, const double *x, double bias,
                          double factor, double *scratch) noexcept nogil:
        cdef Py_ssize_t d = self.d
        cdef double *tile = self.tiles + c * (d + 1) * STRIDE
        self.complete(tile, c, x)
        loops.mahalanobis(out, tile, self.theta + c * self.ld, self.roots + c * d * d, d, False,
                          bias, factor, scratch)

    cdef void scatter(self, double *lanes, Py_ssize_t c, const double *x, const double *weights,
                      const double *r, double *scratch) noexcept nogil:
        loops.scatter(lanes, self.completed(c, x), self.theta + c * self.ld, weights, self.d, False,
                      scratch)
        self.add_covariances(c, r)

    cdef void collect(self, double *squares, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t d = self.d, i, j
        cdef double *sums = self.covariances + c * self.size
        if not self.is_cleared:
            return
        for i in range(d):
            for j in range(i + 1):
                squares[i * d + j] += sums[i * self.holes.ld + j]
                squares[j * d + i] = squares[i * d + j]
        memset(sums, 0, self.size * sizeof(double))

    cdef double conditional_root(self, double *root, Py_ssize_t c, const int *columns, Py_ssize_t m,
                                 double *block) noexcept nogil:
        """The lower triangular R (m, m) for which the m `columns` have the covariance R^T R.

        Returns the log determinant of that. `block` is scratch of the same size.
        """
        cdef const double *precision = self.precisions + c * self.size
        cdef Py_ssize_t a, b
        for a in range(m):
            for b in range(m):
                block[a * m + b] = precision[columns[a] * self.holes.ld + columns[b]]
        return -inverse_root(root, block, m)

    cdef const double *whitened_covariance(self, Py_ssize_t c, const int *columns, Py_ssize_t m,
                                           const double *transposed) noexcept nogil:
        """The upper triangle of W C W^T, where the m `columns` have the conditional covariance C.

        W is given `transposed`. With C = R^T R, the result is the Gram matrix of R W^T.
        """
        cdef Py_ssize_t d = self.d, a, b, i, j
        cdef double *out = self.holes.scratch
        cdef double *root = out + d * d
        cdef double *row = root + d * d
        self.conditional_root(root, c, columns, m, out)
        memset(out, 0, d * d * sizeof(double))
        for a in range(m):
            memset(row, 0, d * sizeof(double))
            for b in range(a + 1):
                for i in range(d):
                    row[i] += root[a * m + b] * transposed[columns[b] * d + i]
            for i in range(d):
                for j in range(i, d):
                    out[i * d + j] += row[i] * row[j]
        return out

    cdef void add_scores(self, double *out, Py_ssize_t c, const double *x,
                         const double *directions, bint has_shape) noexcept nogil:
        cdef Py_ssize_t d = self.d, m, last_m = 0, row, i, j
        cdef int t
        cdef const double *deviations = directions + 2 * d * d
        cdef const double *moments = NULL
        cdef const int *columns
        cdef const int *last_columns = NULL
        cdef double *turns = self.holes.scratch + 3 * d * d
        for i in range(d):
            for j in range(i + 1, d):
                turns[i * d + j] = deviations[j] / deviations[i] - deviations[i] / deviations[j]
        for t in self.holes.order[:self.holes.n_incomplete]:
            m, columns = self.holes.counts[t], self.holes.columns + t * d
            if m != last_m or memcmp(columns, last_columns, m * sizeof(int)):
                moments = self.whitened_covariance(c, columns, m, directions + d * d)
                last_m, last_columns = m, columns
            for i in range(d):
                out[d * STRIDE + t] += moments[i * d + i] / 2
            row = d + 1
            if has_shape:
                for i in range(d - 1):
                    out[row * STRIDE + t] += (moments[i * d + i] - moments[d * d - 1]) / 2
                    row += 1
            for i in range(d):
                for j in range(i + 1, d):
                    out[row * STRIDE + t] += moments[i * d + j] * turns[i * d + j]
                    row += 1


cdef struct Hole:
    int row, column, pattern


@cython.final
cdef class TabulatedCells(CorrelatedCells):
    """With few columns, each pattern of missing cells is solved for once, when it is first met.

    A pattern is a number whose bit j says whether column j is missing.
    """

    cdef Py_ssize_t n_patterns, n_holes
    cdef bint *is_solved             # (n_patterns,)
    cdef double *masses              # (k, n_patterns), the sums of r.
    cdef double *pattern_log_dets    # (k, n_patterns)
    cdef double *pattern_covariances  # (k, n_patterns, d, d), as lower triangles.
    cdef double *slopes  # (k, n_patterns, d, d), the regressions of missing cells on the others.
    cdef double *filled  # This is the tile with 0 in its missing cells.
    cdef int *patterns   # There is one for each row of the tile.
    cdef Hole *each_hole

    def __cinit__(self, Kernel kernel, Py_ssize_t d):
        self.n_patterns = 1 << d
        cdef Py_ssize_t count = kernel.k * self.n_patterns
        self.filled = kernel.empty((3 * d + 1) * STRIDE + 2 * count * (1 + d * d) + self.n_patterns)
        self.each_hole = <Hole *>(self.filled + d * STRIDE)
        self.patterns = <int *>(self.filled + 3 * d * STRIDE)
        self.masses = self.filled + (3 * d + 1) * STRIDE
        self.pattern_log_dets = self.masses + count
        self.slopes = self.pattern_log_dets + count
        self.pattern_covariances = self.slopes + count * d * d
        self.is_solved = <bint *>(self.pattern_covariances + count * d * d)

    cdef void solve(self, Py_ssize_t c, int pattern, const int *columns,
                    Py_ssize_t m) noexcept nogil:
        cdef Py_ssize_t d = self.d, entry = c * self.n_patterns + pattern, a, b, j
        cdef const double *precision = self.precisions + c * self.size
        cdef double *covariance = self.pattern_covariances + entry * d * d
        cdef double *slopes = self.slopes + entry * d * d
        cdef double *root = self.holes.scratch
        cdef double value
        self.pattern_log_dets[entry] = self.conditional_root(root, c, columns, m, root + m * m)
        self.masses[entry] = 0
        memset(covariance, 0, d * d * sizeof(double))
        memset(slopes, 0, d * d * sizeof(double))
        for a in range(m):
            for b in range(m):
                value = 0
                for j in range(max(a, b), m):
                    value += root[j * m + a] * root[j * m + b]
                if b <= a:
                    covariance[columns[a] * d + columns[b]] = value
                for j in range(d):
                    slopes[columns[a] * d + j] -= value * precision[columns[b] * self.holes.ld + j]
            for b in range(m):
                slopes[columns[a] * d + columns[b]] = 0

    cdef void load(self, const double *x) noexcept nogil:
        cdef Py_ssize_t d = self.d, n_holes = 0, m, c
        cdef int t, j, pattern
        cdef const int *columns
        if not self.is_prepared:
            memset(self.is_solved, 0, self.n_patterns * sizeof(bint))
        CorrelatedCells.load(self, x)
        memcpy(self.filled, x, d * STRIDE * sizeof(double))
        for t in self.holes.order[:self.holes.n_incomplete]:
            m, columns, pattern = self.holes.counts[t], self.holes.columns + t * d, 0
            for j in columns[:m]:
                pattern |= 1 << j
            for j in columns[:m]:
                self.filled[j * STRIDE + t] = 0
                self.each_hole[n_holes] = Hole(t, j, pattern)
                n_holes += 1
            self.patterns[t] = pattern
            if not self.is_solved[pattern]:
                for c in range(self.k):
                    self.solve(c, pattern, columns, m)
                self.is_solved[pattern] = True
        self.n_holes = n_holes

    cdef void complete(self, double *tile, Py_ssize_t c, const double *x) noexcept nogil:
        cdef Py_ssize_t d = self.d, first = c * self.n_patterns, j
        cdef const double *mean = self.theta + c * self.ld
        cdef const double *slopes
        cdef double value
        cdef Hole hole
        memcpy(tile, x, d * STRIDE * sizeof(double))
        memset(self.log_dets, 0, TILE * sizeof(double))
        for hole in self.each_hole[:self.n_holes]:
            slopes, value = self.slopes + ((first + hole.pattern) * d + hole.column) * d, 0
            for j in range(d):
                value += slopes[j] * (self.filled[j * STRIDE + hole.row] - mean[j])
            tile[hole.column * STRIDE + hole.row] = mean[hole.column] + value
            self.log_dets[hole.row] = self.pattern_log_dets[first + hole.pattern]

    cdef void add_covariances(self, Py_ssize_t c, const double *r) noexcept nogil:
        cdef double *masses = self.masses + c * self.n_patterns
        cdef int t
        for t in self.holes.order[:self.holes.n_incomplete]:
            masses[self.patterns[t]] += r[t]

    cdef void collect(self, double *squares, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t d = self.d, pattern, entry, i, j
        cdef const double *covariance
        if not self.is_prepared:
            return
        for pattern in range(self.n_patterns):
            if self.is_solved[pattern]:
                entry = c * self.n_patterns + pattern
                covariance = self.pattern_covariances + entry * d * d
                for i in range(d):
                    for j in range(i + 1):
                        squares[i * d + j] += self.masses[entry] * covariance[i * d + j]
                self.masses[entry] = 0
        for i in range(d):
            for j in range(i):
                squares[j * d + i] = squares[i * d + j]
