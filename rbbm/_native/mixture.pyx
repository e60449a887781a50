# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The passes of a mixture of any family over a block of rows, its climb by EM, and its search.

A mixture is the square roots of its weights, and a row `theta` of parameters for each component.
What is particular to a family is in a `Kernel`. Nothing here holds the GIL while it computes, and
an object serves one thread at a time.
"""

import numpy as np

from rbbm._core import instruction_set, instruction_sets
from rbbm.kernels.threads import stop_if_abandoned

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, M_PI, NAN, copysign, exp, fabs, isfinite, isnan, log, log1p, sqrt
from libc.string cimport memcmp, memcpy, memset

from rbbm._native.loops cimport LANES, STRIDE, TILE, Holes, Loops, supported_loops

cdef const Loops *loops

include "random.pxi"
include "scratch.pxi"

cpdef enum Status:
    VALID       # of parameters; and of a climb, that it has steps left to take
    CONVERGED
    DEGENERATE  # the parameters give a density, but one that the family rules out
    INVALID

cdef double LEAST_ROOT = 1e-13  # of a weight or a probability, which keeps its score finite
cdef double LOG_ZERO = -1e200   # finite, so that its product with a count of zero is zero
cdef double LEAST_EXPONENT = -650  # keeps products clear of slow subnormal numbers
cdef double NO_MASS = 1e-200
EDGE, NO_DENSITY = LEAST_ROOT, LOG_ZERO


cdef inline void fill(double *row, double value) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(TILE):
        row[t] = value


cdef inline double lane_sum(double *lanes) noexcept nogil:
    """The sum of a vector of partial sums, which starts again from zero."""
    cdef double total = 0
    cdef Py_ssize_t t
    for t in range(LANES):
        total += lanes[t]
        lanes[t] = 0
    return total


cdef void collect_lanes(double *sums, Py_ssize_t lds, double *lanes, Py_ssize_t k,
                        Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c, j
    for c in range(k):
        for j in range(width):
            sums[c * lds + j] = lane_sum(lanes + (c * width + j) * LANES)


cdef class Kernel:
    """k components of one family, on a tile of rows `x`, which has a row for each column.

    `theta` (k, width) and `sums` (k, n_sums) have rows `ld` and `lds` apart. Each method works on
    the parameters of the last `prepare`, which must stay in place, and on the tile of the last `log_density`.
    """

    cdef readonly Py_ssize_t k, n_columns, width, n_sums, n_scores, n_directions
    cdef double negligible  # a responsibility below this share of its weight adds nothing
    cdef readonly double cost_factor  # A row costs this many times what its sums suggest.
    cdef double rows_per_unit  # A subject stands for this many rows, on average.
    cdef Py_ssize_t n_in_tile  # The lanes of the tile that hold rows. The others repeat the last.
    cdef PyObject *logit       # The `Logit` that it is or begins with, or NULL.
    cdef list memory

    def __cinit__(self, Py_ssize_t k, *arguments, **options):
        global loops
        loops = supported_loops(instruction_sets().index(instruction_set()))
        self.k, self.negligible, self.memory = k, 1e-100, []
        self.cost_factor, self.rows_per_unit, self.n_in_tile = 1, 1, TILE

    cdef double *empty(self, Py_ssize_t size) except NULL:
        cdef Arena arena = Arena(0, size)
        self.memory.append(arena)
        return arena.take(size)

    cdef double *zeros(self, Py_ssize_t size) except NULL:
        return <double *>memset(self.empty(size), 0, size * sizeof(double))

    cdef void reset(self) noexcept nogil:
        """Forget what earlier M steps left as a start for the next."""

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        return INVALID

    cdef bint is_spurious(self, const double *rows) noexcept nogil:
        """Whether a component owes its likelihood to chance, given the `rows` that each holds."""
        return False

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        """k rows: bias[c] + log f(x | c), without the terms that are free of the parameters."""

    cdef Py_ssize_t near_densities(self, double *out, const double *x, const double *bias,
                                   const double *least, Py_ssize_t *listed,
                                   Py_ssize_t count) noexcept nogil:
        """`log_density` for at least the `count` listed components, which are in rising order.

        It may strike c from the list if that is below another by more than -least[c] on every row.
        Returns how many are left.
        """
        self.log_density(out, x, bias)
        return count

    cdef void accumulate(self, Py_ssize_t c, const double *x, const double *r) noexcept nogil:
        """Add the tile's statistics for one component, with the weights r."""

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        """For the listed components, each with its row of r."""
        cdef Py_ssize_t c
        for c in listed[:count]:
            self.accumulate(c, x, r + c * STRIDE)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        """Hand over the statistics that were accumulated, and start again from zero."""

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """The M step, in place."""
        return INVALID

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        """n_scores rows: the derivatives of log f(x | c) along the coordinates of a chart."""


include "mixture_passes.pxi"
include "mixture_climb.pxi"
include "mixture_rows.pxi"
include "mixture_splits.pxi"
include "mixture_kmeans.pxi"
include "mixture_starts.pxi"
include "mixture_search.pxi"
include "mixture_linear.pxi"
include "matrices.pxi"
include "mixture_ordinal.pxi"
include "mixture_covariance.pxi"
include "mixture_missing.pxi"
include "mixture_gaussian.pxi"
include "mixture_factors.pxi"
include "mixture_rising.pxi"
include "mixture_dispersed.pxi"
include "mixture_product.pxi"
include "mixture_membership.pxi"
include "mixture_coefficients.pxi"
include "mixture_logit.pxi"
include "mixture_regression.pxi"
include "mixture_subjects.pxi"
include "mixture_growth.pxi"
include "mixture_public.pxi"
