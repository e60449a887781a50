# Subjects, all of whose rows belong to one component. A part of mixture.pyx.
#
# To the engine a subject is one row. Its one column is its number, by which a kernel looks up what
# it knows of that subject.


@cython.final
cdef class BySubject(Kernel):
    """The product of an `inner` kernel's densities over each subject's `records`.

    Subject s has the records from `starts[s]` to before `starts[s + 1]`. Those of a tile's subjects
    follow each other in tiles of their own, so it does not matter how unequal their numbers are.
    """

    cdef Kernel inner
    cdef const double[:, ::1] records
    cdef const Py_ssize_t[::1] starts
    cdef Py_ssize_t lane, n_done  # The subject that comes next, and its records so far.
    cdef Py_ssize_t owners[TILE]  # The lane of each record's subject.
    cdef double *gathered         # The records, one after the other,
    cdef double *tile             # and as a tile.
    cdef double *rows             # k rows, or one for each score.
    cdef double *no_bias

    def __cinit__(self, Py_ssize_t k, Kernel inner not None, const double[:, ::1] records not None,
                  const Py_ssize_t[::1] starts not None):
        if records.shape[1] != inner.n_columns or starts[starts.shape[0] - 1] != records.shape[0]:
            raise ValueError("the records do not suit the kernel, or their starts")
        self.inner, self.records, self.starts = inner, records, starts
        self.n_columns, self.width, self.n_sums = 1, inner.width, inner.n_sums
        self.n_scores, self.n_directions = inner.n_scores, inner.n_directions
        self.rows_per_unit = max(1, records.shape[0] / max(starts.shape[0] - 1.0, 1))
        inner.rows_per_unit = self.cost_factor = self.rows_per_unit
        self.tile = self.zeros((2 * inner.n_columns + k + inner.n_scores) * STRIDE + k)
        self.gathered = self.tile + inner.n_columns * STRIDE
        self.rows = self.gathered + inner.n_columns * STRIDE
        self.no_bias = self.rows + (k + inner.n_scores) * STRIDE

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        return self.inner.prepare(theta, ld)

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        return self.inner.is_spurious(rows)

    cdef Py_ssize_t next_tile(self, const double *x) noexcept nogil:
        """Put the log densities of the next records in `rows`, and return their number.

        After the last it returns 0, and starts again.
        """
        cdef Py_ssize_t m = self.inner.n_columns, count = 0, subject, first, n_taken, t
        while count < TILE and self.lane < self.n_in_tile:
            subject = <Py_ssize_t>x[self.lane]
            first = self.starts[subject] + self.n_done
            n_taken = min(self.starts[subject + 1] - first, TILE - count)
            memcpy(self.gathered + count * m, &self.records[first, 0], n_taken * m * sizeof(double))
            for t in range(count, count + n_taken):
                self.owners[t] = self.lane
            count += n_taken
            self.n_done += n_taken
            if first + n_taken == self.starts[subject + 1]:
                self.lane, self.n_done = self.lane + 1, 0
        if count == 0:
            self.lane = 0
            return 0
        loops.transpose(self.tile, STRIDE, self.gathered, m, TILE, m)
        self.inner.log_density(self.rows, self.tile, self.no_bias)
        return count

    cdef void add_to_subjects(self, double *out, Py_ssize_t n_rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, t
        for t in range(count):
            for i in range(n_rows):
                out[i * STRIDE + self.owners[t]] += self.rows[i * STRIDE + t]

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t c, count
        for c in range(self.k):
            fill(out + c * STRIDE, bias[c])
        while (count := self.next_tile(x)):
            self.add_to_subjects(out, self.k, count)

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t c, t, n_records
        while (n_records := self.next_tile(x)):
            for c in listed[:count]:
                fill(self.rows + c * STRIDE, 0)
                for t in range(n_records):
                    self.rows[c * STRIDE + t] = r[c * STRIDE + self.owners[t]]
            self.inner.accumulate_each(self.tile, self.rows, listed, count)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        self.inner.collect(sums, lds)

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        return self.inner.maximise(theta, ld, mass, sums, lds)

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef Py_ssize_t count
        memset(out, 0, self.n_scores * STRIDE * sizeof(double))
        while (count := self.next_tile(x)):
            self.inner.scores(self.rows, c, self.tile, directions)
            self.add_to_subjects(out, self.n_scores, count)
