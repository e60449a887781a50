# A partition of the rows by k-means, a part of mixture.pyx.
#
# The seeds are those of greedy k-means++ (Arthur and Vassilvitskii 2007), and Lloyd's iterations
# follow. The distances are between the rows' positions.

# The partition is only a start for EM, so it need not settle.
cdef int LLOYD_ITERATIONS = 8


@cython.final
cdef class KMeans:
    cdef Rows rows
    cdef Py_ssize_t k, q, n_tiles
    cdef Py_ssize_t *labels   # The result, for each row.
    cdef Py_ssize_t *members  # For each cluster, its seed, or the row that is nearest to its centre.
    cdef double *tiles        # The positions, transposed for the vector loops.
    cdef double *centres
    cdef double *masses
    cdef double *no_bias
    cdef double *closeness    # For one tile and each centre, minus the squared distances.
    cdef double *nearest      # Each row's squared distance to its nearest centre.
    cdef double *chances
    cdef bint is_transposed
    cdef double work          # The multiply-adds so far.

    def __cinit__(self, Kernel owner, Rows rows):
        cdef Py_ssize_t k = owner.k, q = rows.positions.shape[1]
        self.rows, self.k, self.q, self.n_tiles = rows, k, q, (rows.n + TILE - 1) // TILE
        self.labels, self.members = <Py_ssize_t *>owner.zeros(rows.n), <Py_ssize_t *>owner.zeros(k)
        self.tiles, self.closeness = owner.empty(self.n_tiles * q * STRIDE), owner.empty(k * STRIDE)
        self.centres, self.masses, self.no_bias = owner.empty(k * q), owner.empty(k), owner.zeros(k)
        self.nearest, self.chances = owner.empty(rows.n), owner.empty(rows.n)

    cdef void best_partition(self, Random *random, Py_ssize_t n_tries) noexcept nogil:
        """The one with the least sum of squares is made again from its random numbers."""
        cdef Random first, best
        cdef double squares, least = INFINITY
        cdef Py_ssize_t i
        for i in range(n_tries):
            first = random[0]
            squares = self.partition(random)
            if squares < least:
                best, least = first, squares
        if squares > least:
            self.partition(&best)
        self.find_members()

    cdef double partition(self, Random *random) noexcept nogil:
        """Returns the sum of the squared distances from the rows to their centres."""
        cdef Py_ssize_t i
        cdef double squares = 0
        self.seed(random)
        self.assign()
        for i in range(LLOYD_ITERATIONS):
            self.recentre()
            if not self.assign():
                break
        for i in range(self.rows.n):
            squares += self.rows.repeats[i] * self.nearest[i]
        return squares

    cdef inline Py_ssize_t rows_in(self, Py_ssize_t tile) noexcept nogil:
        return min(<Py_ssize_t>TILE, self.rows.n - tile * TILE)

    cdef void transpose(self) noexcept nogil:
        cdef Py_ssize_t size = self.q * STRIDE, tile
        memset(self.tiles + (self.n_tiles - 1) * size, 0, size * sizeof(double))
        for tile in range(self.n_tiles):
            loops.transpose(self.tiles + tile * size, STRIDE, &self.rows.positions[tile * TILE, 0],
                            self.q, self.rows_in(tile), self.q)
        self.is_transposed = True

    cdef void measure(self, Py_ssize_t tile, const double *centres, Py_ssize_t k) noexcept nogil:
        self.work += TILE * (ROW_COST + k * (self.q + 4))
        loops.distances(self.closeness, self.tiles + tile * self.q * STRIDE, centres, self.no_bias,
                        1, k, self.q)

    cdef double with_seed(self, Py_ssize_t row, bint keep) noexcept nogil:
        """The sum of squared distances with one more centre, at this row."""
        cdef Py_ssize_t tile, t, i
        cdef double total = 0, distance
        for tile in range(self.n_tiles):
            self.measure(tile, &self.rows.positions[row, 0], 1)
            for t in range(self.rows_in(tile)):
                i = tile * TILE + t
                distance = min(self.nearest[i], -self.closeness[t])
                total += self.rows.repeats[i] * distance
                if keep:
                    self.nearest[i], self.chances[i] = distance, self.rows.repeats[i] * distance
        return total

    cdef void seed(self, Random *random) noexcept nogil:
        """Each seed is the best of 2 + log k rows, which are drawn by their squared distance."""
        cdef Py_ssize_t n = self.rows.n, c, i, row, best
        cdef double least, total
        if not self.is_transposed:
            self.transpose()
        for i in range(n):
            self.nearest[i], self.chances[i] = INFINITY, self.rows.repeats[i]
        for c in range(self.k):
            best = drawn(random, self.chances, n)
            if c > 0:
                least = self.with_seed(best, False)
                for i in range(1 + <Py_ssize_t>log(self.k)):
                    row = drawn(random, self.chances, n)
                    total = self.with_seed(row, False)
                    if total < least:
                        best, least = row, total
            self.with_seed(best, True)
            self.members[c] = best
            memcpy(self.centres + c * self.q, &self.rows.positions[best, 0], self.q * sizeof(double))

    cdef bint assign(self) noexcept nogil:
        """Give each row to its nearest centre. Returns whether any label has changed."""
        cdef Py_ssize_t tile, t, c, i
        cdef double closest[TILE]
        cdef double labels[TILE]  # These are doubles so that the loop over a tile is vectorised.
        cdef double here
        cdef bint changed = False
        for tile in range(self.n_tiles):
            self.measure(tile, self.centres, self.k)
            fill(closest, -INFINITY)
            fill(labels, 0)
            for c in range(self.k):
                for t in range(TILE):
                    here = self.closeness[c * STRIDE + t]
                    labels[t] = <double>c if here > closest[t] else labels[t]
                    closest[t] = here if here > closest[t] else closest[t]
            for t in range(self.rows_in(tile)):
                i = tile * TILE + t
                changed |= self.labels[i] != <Py_ssize_t>labels[t]
                self.labels[i], self.nearest[i] = <Py_ssize_t>labels[t], -closest[t]
        return changed

    cdef void recentre(self) noexcept nogil:
        cdef Py_ssize_t q = self.q, c, i, j
        cdef double *centre
        cdef const double *position
        cdef double repeats
        memset(self.centres, 0, self.k * q * sizeof(double))
        memset(self.masses, 0, self.k * sizeof(double))
        for i in range(self.rows.n):
            centre, position = self.centres + self.labels[i] * q, &self.rows.positions[i, 0]
            repeats = self.rows.repeats[i]
            self.masses[self.labels[i]] += repeats
            for j in range(q):
                centre[j] += repeats * position[j]
        for c in range(self.k):
            for j in range(q):
                self.centres[c * q + j] /= max(self.masses[c], NO_MASS)

    cdef void find_members(self) noexcept nogil:
        cdef Py_ssize_t c, i
        for i in range(self.rows.n):
            self.members[self.labels[i]] = i
        for i in range(self.rows.n):
            c = self.labels[i]
            if self.nearest[i] < self.nearest[self.members[c]]:
                self.members[c] = i


def k_means(Kernel kernel not None, Rows rows not None, Py_ssize_t n_tries):
    """Each row's label in the best of so many partitions into the kernel's number of clusters."""
    cdef KMeans kmeans = KMeans(kernel, rows)
    cdef Random random = from_seed(0)
    with nogil:
        kmeans.best_partition(&random, max(n_tries, 1))
    return np.array(<Py_ssize_t[:rows.n]>kmeans.labels)
