# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The kernels. Each takes one block of checked rows and releases the GIL.

Lengths inside are multiplied by sqrt(beta), so that a kernel is exp(-|u|^2) with
u = sqrt(beta) (x - w), and nothing depends on the units of the data. The caller owns the
outputs, and zeroes those that are sums. A result that is not finite means bad input.
"""

import os

import numpy as np

cimport cython
from cpython.buffer cimport PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from cpython.buffer cimport PyBUF_RECORDS_RO
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, M_PI, NAN, isfinite, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset, strcmp

from rbbm._native.loops cimport LANES, STRIDE, TILE, Loops, supported_loops

TILE_SIZE = TILE
TILE_STRIDE = STRIDE

cdef const Loops *loops


def instruction_sets():
    """The names of the instruction sets that this CPU can run, fastest first."""
    names = []
    while supported_loops(len(names)) != NULL:
        names.append(supported_loops(len(names)).name.decode())
    return tuple(names)


def instruction_set():
    """The name of the instruction set in use."""
    return loops.name.decode()


def use_instruction_set(name):
    global loops
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"RBBM_SIMD is {name!r}, but this CPU supports: {', '.join(names)}")
    loops = supported_loops(names.index(name))


use_instruction_set(os.environ.get("RBBM_SIMD", "").lower() or instruction_sets()[0])


include "_native/scratch.pxi"
include "_native/core_tile.pxi"
include "_native/core_sums.pxi"
include "_native/core_public.pxi"


cdef Arena arena_for_tile(Tile *tile, const Problem *p):
    cdef uintptr_t end = 0
    lay_out_tile(tile, &end, p.k, p.d)
    cdef Arena arena = Arena(0, doubles_up_to(end))
    lay_out_tile(tile, &arena.unused, p.k, p.d)
    return arena


cdef inline const double *optional(const double[::1] values) noexcept:
    if values is None:
        return NULL
    return &values[0]


cdef inline Problem problem_of(const double[:, ::1] X, const double[::1] sample_weight,
                               const double[:, ::1] means, const double[::1] weights,
                               double beta) noexcept:
    return Problem(&X[0, 0], optional(sample_weight), X.shape[0], X.shape[1], &means[0, 0],
                   &weights[0], means.shape[0], beta)


def evaluate(const double[:, ::1] X, const double[:, ::1] means, const double[::1] weights,
             double beta, double[::1] log_density=None, double[:, ::1] responsibilities=None,
             double[:, ::1] scores=None, Py_ssize_t[::1] labels=None):
    """Fill the per-sample outputs that are given. Returns the sum of the log densities."""
    cdef Problem p = problem_of(X, None, means, weights, beta)
    cdef Tile tile
    cdef Arena arena = arena_for_tile(&tile, &p)
    cdef Outputs out = Outputs(NULL, NULL, NULL, NULL)
    cdef double total
    if log_density is not None:
        out.log_density = &log_density[0]
    if responsibilities is not None:
        out.responsibilities = &responsibilities[0, 0]
    if scores is not None:
        out.scores = &scores[0, 0]
    if labels is not None:
        out.labels = &labels[0]
    with nogil:
        total = per_sample(&tile, &p, out)
    return total


def em_sums(const double[:, ::1] X, const double[::1] sample_weight, const double[:, ::1] means,
            const double[::1] weights, double beta, double[::1] mass, double[:, ::1] pull):
    """The fused EM step, as `first_order` describes it."""
    cdef Problem p = problem_of(X, sample_weight, means, weights, beta)
    cdef FirstOrder work
    cdef Arena arena = Arena(0, doubles_up_to(lay_out_first(&work, 0, p.k, p.d)))
    cdef double total
    with nogil:
        lay_out_first(&work, arena.unused, p.k, p.d)
        total = first_order(&work, &p, &mass[0], &pull[0, 0])
    return total


def second_order_sums(const double[:, ::1] X, const double[::1] sample_weight,
                      const double[:, ::1] means, const double[::1] weights, double beta,
                      double[:, :, ::1] moments, double[:, ::1] outer, bint banded=False,
                      double negligible=0):
    """Accumulate what H and D are made of, as `second_order` describes it.

    `outer` has k times `width` rows, and only its upper triangle is written. If it is `banded`,
    each row starts at the diagonal, and is long enough for the components that share a sample.
    A rough `outer` leaves out responsibilities below `negligible` times their component's weight.
    """
    cdef Problem p = problem_of(X, sample_weight, means, weights, beta)
    cdef Py_ssize_t width = outer.shape[0] // p.k
    cdef SecondOrder work
    cdef Arena arena = Arena(0, doubles_up_to(lay_out_second(&work, 0, p.k, p.d, width)))
    cdef double total
    with nogil:
        lay_out_second(&work, arena.unused, p.k, p.d, width)
        work.negligible = max(negligible, NEGLIGIBLE)
        total = second_order(&work, &p, width, &moments[0, 0, 0], &outer[0, 0],
                             outer.shape[1] - banded)
    return total


def symmetrise(double[:, ::1] matrix):
    """Copy the upper triangle to the lower."""
    with nogil:
        mirror(&matrix[0, 0], matrix.shape[0])


def find_links(const double[:, ::1] X, const double[:, ::1] means, const double[::1] weights,
               double beta, unsigned char[:, ::1] linked):
    """Set the bits of `linked` (k, ceil(k / 8)), as `links` describes them."""
    cdef Problem p = problem_of(X, None, means, weights, beta)
    cdef Tile tile
    cdef Arena arena = arena_for_tile(&tile, &p)
    cdef double total
    with nogil:
        total = links(&tile, &p, &linked[0, 0])
    return total


include "_native/core_kernel_sums.pxi"
include "_native/core_direct.pxi"
include "_native/core_grouped.pxi"
