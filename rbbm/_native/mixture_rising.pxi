# Sums of log rising factorials, a part of mixture.pyx.
#
# The rising factorial of a shape a and a count n is a (a + 1) ... (a + n - 1). The logarithms for
# small counts are looked up in a table, and their weights are added up in a histogram, so that the
# derivatives are taken once for each count and not for each row. For larger counts the logarithm
# is log gamma(a + n) - log gamma(a).

# A longer table would cost more to fill than it saves on a few hundred rows.
cdef Py_ssize_t MOST_TABULATED = 1024
# The tables of very many columns are shorter, so that together they have at most this many doubles.
cdef Py_ssize_t MOST_TABLE_SIZE = 2 ** 21


cdef struct RisingTerm:
    const double *counts  # This is a row of the tile.
    double sign
    Py_ssize_t n_tabulated  # The counts below this are in the table.
    bint is_looked_up       # This says whether the table served the last tile.


@cython.final
cdef class RisingFactorials:
    """For each of k components, a signed sum of m terms. Derivatives are in the log of the shape.

    The owner sets the `shapes` before `prepare`, and the `counts` of the `terms` for each tile.
    """

    cdef const Loops *loops   # The layout of the tables suits these, whichever are chosen later.
    cdef Py_ssize_t k, m
    cdef Py_ssize_t width     # This is k, padded to whole vectors.
    cdef Py_ssize_t ld, limit  # The tables have `limit` rows, `ld` apart, one for each count.
    cdef RisingTerm *terms
    cdef double *shapes       # (m, width)
    cdef double *first        # (m, width), the weighted sums of the derivatives, without the signs.
    cdef double *second
    cdef double *table        # (limit, m, width)
    cdef double *histogram
    cdef Py_ssize_t *places   # Each term that is looked up has a row of places in the table.
    cdef Py_ssize_t n_looked_up
    cdef const double **weights  # Each component has its row of responsibilities, or NULL.
    # The rest serves the large counts.
    cdef bint has_origins
    cdef double *origins      # (m, width, 3), each shape's log gamma and its two derivatives.
    cdef double *derivatives  # (m, k, 2) rows
    cdef double *lanes        # (m, k, 2, LANES)
    cdef double *rows

    def __cinit__(self, Kernel kernel, Py_ssize_t m):
        cdef Py_ssize_t k = kernel.k, size, i
        self.loops, self.k, self.m = loops, k, m
        self.width = (k + loops.lanes - 1) // loops.lanes * loops.lanes
        size = m * self.width
        self.ld = padded(size)
        self.limit = min(MOST_TABULATED, MOST_TABLE_SIZE // self.ld)
        self.table = kernel.empty(self.limit * self.ld)
        self.histogram = kernel.empty(self.limit * self.ld)
        self.lanes = kernel.zeros(2 * m * k * LANES + 6 * size + k + m * sizeof(RisingTerm) // 8)
        self.shapes = self.lanes + 2 * m * k * LANES
        self.first, self.second = self.shapes + size, self.shapes + 2 * size
        self.origins = self.shapes + 3 * size
        self.weights = <const double **>(self.origins + 3 * size)
        self.terms = <RisingTerm *>(self.origins + 3 * size + k)
        self.rows = kernel.empty((4 + m + 2 * m * k) * STRIDE)
        self.places = <Py_ssize_t *>(self.rows + 4 * STRIDE)
        self.derivatives = self.rows + (4 + m) * STRIDE
        for i in range(size):
            self.shapes[i] = 1
        for i in range(m):
            self.terms[i].sign = 1

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t j
        self.has_origins = False
        for j in range(self.m):
            self.terms[j].n_tabulated = 0

    cdef void find_origins(self) noexcept nogil:
        cdef Py_ssize_t size = self.m * self.width, start = 0, i, t
        cdef double *shapes = self.rows + 3 * STRIDE
        while start < size:
            for t in range(TILE):
                shapes[t] = self.shapes[min(start + t, size - 1)]
            loops.log_gammas(self.rows, shapes, 0)
            for t in range(min(<Py_ssize_t>TILE, size - start)):
                for i in range(3):
                    self.origins[3 * (start + t) + i] = self.rows[i * STRIDE + t]
            start += TILE
        self.has_origins = True

    cdef const double *evaluate(self, Py_ssize_t j, Py_ssize_t c) noexcept nogil:
        """Three rows, by the gamma function: term j without its sign, and its two derivatives."""
        cdef double shape = self.shapes[j * self.width + c]
        cdef const double *origin = self.origins + 3 * (j * self.width + c)
        if not self.has_origins:
            self.find_origins()
        loops.log_rising(self.rows, self.terms[j].counts, shape, origin)
        return self.rows

    cdef void add_evaluated(self, double *out, Py_ssize_t j) noexcept nogil:
        cdef const double *shapes = self.shapes + j * self.width
        cdef const double *rows = NULL
        cdef double sign = self.terms[j].sign
        cdef Py_ssize_t c, t
        for c in range(self.k):
            if c == 0 or shapes[c] != shapes[c - 1]:
                rows = self.evaluate(j, c)
            for t in range(TILE):
                out[c * STRIDE + t] += sign * rows[t]
            memcpy(self.derivatives + 2 * (j * self.k + c) * STRIDE, rows + STRIDE,
                   2 * STRIDE * sizeof(double))

    cdef void add_logs(self, double *out) noexcept nogil:
        """Each component's row of `out` gains its sum."""
        cdef Py_ssize_t j, first, end
        cdef RisingTerm *term
        cdef double largest
        self.n_looked_up = 0
        for j in range(self.m):
            term, first = self.terms + j, j * self.width
            largest = loops.table_places(self.places + self.n_looked_up * STRIDE, term.counts,
                                         first, self.ld)
            term.is_looked_up = largest < self.limit
            if not term.is_looked_up:
                self.add_evaluated(out, j)
                continue
            self.n_looked_up += 1
            end = <Py_ssize_t>largest + 1
            if end > term.n_tabulated:
                self.loops.extend_rising(self.table + first, self.histogram + first, self.ld,
                                         self.shapes + first, term.sign, self.k, term.n_tabulated,
                                         end)
                term.n_tabulated = end
        self.loops.look_up(out, self.table, self.places, self.n_looked_up, self.k)

    cdef void accumulate(self, const double *r, const Py_ssize_t *listed,
                         Py_ssize_t count) noexcept nogil:
        """For the listed components, each with its row of r, on the tile of the last `add_logs`."""
        cdef Py_ssize_t c, j, first
        for c in range(self.k):
            self.weights[c] = NULL
        for c in listed[:count]:
            self.weights[c] = r + c * STRIDE
        self.loops.tally(self.histogram, self.weights, self.places, self.n_looked_up, self.k)
        for j in range(self.m):
            if not self.terms[j].is_looked_up:
                for c in listed[:count]:
                    first = 2 * (j * self.k + c)
                    loops.lane_dots(self.lanes + first * LANES, self.derivatives + first * STRIDE,
                                    2, r + c * STRIDE, 1)

    cdef void collect(self) noexcept nogil:
        """Set `first` and `second` from what was accumulated, and start again from zero."""
        cdef Py_ssize_t c, j, start
        cdef double *lanes
        for j in range(self.m):
            start = j * self.width
            self.loops.rising_derivatives(self.first + start, self.second + start,
                                          self.histogram + start, self.ld, self.shapes + start,
                                          self.k, self.terms[j].n_tabulated)
            if self.has_origins:
                for c in range(self.k):
                    lanes = self.lanes + 2 * (j * self.k + c) * LANES
                    self.first[start + c] += lane_sum(lanes)
                    self.second[start + c] += lane_sum(lanes + LANES)
