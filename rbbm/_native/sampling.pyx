# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""Densities of the form exp(-sum_j beta[j] energy[j]), and the moves that leave them invariant.

A formula is evaluated a tile of points at a time, one in each vector lane; a mixture has its rows
in the lanes. Every call releases the GIL and owns its scratch memory, so threads can share targets.
"""

import numpy as np

from rbbm._core import instruction_set, instruction_sets

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport DBL_EPSILON
from libc.math cimport (
    INFINITY, NAN, atan, cos, cosh, exp, fabs, floor, isnan, log, log1p, pow, sin, sinh,
    sqrt, tan, tanh,
)
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from rbbm._native.loops cimport COLUMN_STEP, LANES, STRIDE, TILE, Loops, supported_loops


cdef struct Bits:  # NumPy's bitgen_t, spelt out so that the build needs no NumPy
    void *state
    void *next_uint64
    void *next_uint32
    double (*next_double)(void *) noexcept nogil


cdef Bits *bits_of(rng) except NULL:
    return <Bits *>PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")


cdef inline double uniform(Bits *bits) noexcept nogil:
    return bits.next_double(bits.state)


cdef inline Py_ssize_t below(Bits *bits, Py_ssize_t count) noexcept nogil:
    return <Py_ssize_t>(uniform(bits) * count)


cdef inline double rounded(double x, Bits *bits) noexcept nogil:
    return x * (1 + DBL_EPSILON * (2 * uniform(bits) - 1))


cdef aligned_zeros(Py_ssize_t size):
    memory = np.zeros(size + 8)
    cdef double[::1] view = memory
    return memory[-<size_t>&view[0] % 64 // 8:][:size]


cdef class Target:
    """``n_terms`` energies on the open box from ``low`` to ``high``."""

    cdef readonly Py_ssize_t dimension
    cdef readonly Py_ssize_t cost  # of one point, in multiply-adds
    cdef const double[::1] low, high
    cdef Py_ssize_t n_terms, n_rows

    cdef void tile(self, double *rows, Bits *noise) noexcept nogil:
        """The rows are the coordinates, then the energies to be written, then scratch."""

    def energies(self, const double[:, ::1] points, noise=None):
        """With a generator as ``noise``, each operation is disturbed as rounding might."""
        result = np.empty((len(points), self.n_terms))
        cdef double[:, ::1] out = result
        cdef double[::1] rows = aligned_zeros(self.n_rows * STRIDE)
        cdef Bits *bits = NULL if noise is None else bits_of(noise)
        cdef Py_ssize_t start = 0, size, i, j
        with nogil:
            while start < points.shape[0]:
                size = min(<Py_ssize_t>TILE, points.shape[0] - start)
                for i in range(size):
                    for j in range(self.dimension):
                        rows[j * STRIDE + i] = points[start + i, j]
                self.tile(&rows[0], bits)
                for i in range(size):
                    for j in range(self.n_terms):
                        out[start + i, j] = rows[(self.dimension + j) * STRIDE + i]
                start += TILE
        return result


include "random.pxi"
include "sampling_tape.pxi"
include "sampling_variates.pxi"
include "sampling_mixture.pxi"
include "sampling_chain.pxi"


cdef struct Lane:
    Py_ssize_t particle  # negative once no particle is left
    Py_ssize_t moves, tries  # still to come
    Py_ssize_t axis  # of a move along the logit of one coordinate, or else negative
    double ceiling  # the slice is where the total energy is at most this
    double left, right, step  # the bracket about 0, and the point of it being tried


cdef enum:
    MAX_TRIES = 100


@cython.final
@cython.internal
cdef class Walk:
    """Slice sampling along lines, for a block of particles. Each lane moves one at a time."""

    cdef Target target
    cdef double[:, ::1] points, energies, directions
    cdef const double[:, ::1] pilot
    cdef const double[::1] beta, cuts
    cdef const Py_ssize_t[::1] axes
    cdef double[::1] rows
    cdef Bits *bits
    cdef Py_ssize_t depth, n_moves, started
    cdef bint logits
    cdef Lane[TILE] lanes

    cdef double total(self, const double *energies, Py_ssize_t stride) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.target.n_terms):
            if self.beta[j] > 0 and energies[j * stride] != 0 and total != INFINITY:
                total += self.beta[j] * energies[j * stride]
        return total

    cdef double logit(self, double x, Py_ssize_t j) noexcept nogil:
        return log((x - self.target.low[j]) / (self.target.high[j] - x))

    cdef double log_jacobian(self, double x, Py_ssize_t j) noexcept nogil:
        return log((x - self.target.low[j]) * (self.target.high[j] - x))

    cdef void begin(self, Py_ssize_t i) noexcept nogil:
        """Choose a line and a slice, for this particle's next move or the next particle's first.

        The line is parallel to two pilot points of a cell that holds the point, and ends at the
        walls of that cell. Any point of it would have chosen it as readily: the move is reversible.
        """
        cdef Lane *lane = &self.lanes[i]
        if lane.moves == 0:
            if self.started == self.points.shape[0]:
                lane.particle = -1
                return
            lane.particle, lane.moves = self.started, self.n_moves
            self.started += 1
        lane.moves -= 1
        lane.tries, lane.axis = MAX_TRIES, -1
        lane.ceiling = self.total(&self.energies[lane.particle, 0], 1) - log(1 - uniform(self.bits))

        cdef const double *x = &self.points[lane.particle, 0]
        cdef double *direction = &self.directions[i, 0]
        cdef Py_ssize_t d = self.target.dimension, level = below(self.bits, self.depth + 1)
        cdef Py_ssize_t node = 1, size = self.pilot.shape[0] >> level, j, first, a, b
        for j in range(level):
            node = 2 * node + (x[self.axes[node]] >= self.cuts[node])
        first, a = (node - (1 << level)) * size, below(self.bits, size)
        b = (a + 1 + below(self.bits, size - 1)) & (size - 1)
        cdef const double *one = &self.pilot[first + a, 0]
        cdef const double *other = &self.pilot[first + b, 0]

        cdef double kind = uniform(self.bits), width = 3, end
        cdef Py_ssize_t axis = below(self.bits, d) if kind < 0.4 else -1
        for j in range(d):
            direction[j] = one[j] - other[j] if axis < 0 or j == axis else 0
        if axis < 0:
            width = 4 / sqrt(d)
        elif self.logits and kind < 0.2:
            lane.axis = axis
            direction[axis] = self.logit(one[axis], axis) - self.logit(other[axis], axis)
            lane.ceiling -= self.log_jacobian(x[axis], axis)
        lane.right = width * uniform(self.bits)
        lane.left = lane.right - width
        while node > 1:
            j = self.axes[node >> 1]
            if direction[j] != 0:
                end = self.cuts[node >> 1]
                end = self.logit(end, j) - self.logit(x[j], j) if j == lane.axis else end - x[j]
                if (direction[j] > 0) == (node & 1):
                    lane.left = max(lane.left, end / direction[j])
                else:
                    lane.right = min(lane.right, end / direction[j])
            node >>= 1

    cdef bint place(self, Py_ssize_t i) noexcept nogil:
        """Put a point of the bracket into the tile, and say whether it is inside the box."""
        cdef Lane *lane = &self.lanes[i]
        cdef double y, low, high, odds
        cdef Py_ssize_t j
        lane.step = lane.left + (lane.right - lane.left) * uniform(self.bits)
        for j in range(self.target.dimension):
            y, low, high = self.points[lane.particle, j], self.target.low[j], self.target.high[j]
            if j == lane.axis:
                odds = (y - low) / (high - y) * exp(lane.step * self.directions[i, j])
                y = (high - low) / (1 + max(odds, 1 / odds))
                y = low + y if odds < 1 else high - y
            else:
                y += lane.step * self.directions[i, j]
            if not low < y < high:
                return False
            self.rows[j * STRIDE + i] = y
        return True

    cdef void shrink(self, Py_ssize_t i, double excess) noexcept nogil:
        """Cut the bracket at a point outside the slice. Far outside, also keep only a quarter.

        The quarters are laid out from the bracket's ends, so they favour no point of the slice.
        """
        cdef Lane *lane = &self.lanes[i]
        cdef double piece
        if lane.step < 0:
            lane.left = lane.step
        else:
            lane.right = lane.step
        if 100 < excess < INFINITY and lane.left < 0 < lane.right:
            piece = (lane.right - lane.left) / 4
            lane.left += piece * floor(-lane.left / piece)
            lane.right = lane.left + piece
        lane.tries -= 1
        if lane.tries == 0:
            self.begin(i)

    cdef void run(self) noexcept nogil:
        cdef Py_ssize_t d = self.target.dimension, i, j
        cdef double *energies = &self.rows[d * STRIDE]
        cdef double excess
        cdef Lane *lane
        cdef bint busy
        for i in range(TILE):
            self.lanes[i].moves = 0
            self.begin(i)
        while True:
            busy = False
            for i in range(TILE):
                while self.lanes[i].particle >= 0 and not self.place(i):
                    self.shrink(i, INFINITY)
                busy |= self.lanes[i].particle >= 0
            if not busy:
                return
            self.target.tile(&self.rows[0], NULL)
            for i in range(TILE):
                lane = &self.lanes[i]
                if lane.particle < 0:
                    continue
                excess = self.total(energies + i, STRIDE)
                if lane.axis >= 0:
                    excess -= self.log_jacobian(self.rows[lane.axis * STRIDE + i], lane.axis)
                if excess > lane.ceiling:
                    self.shrink(i, excess - lane.ceiling)
                    continue
                for j in range(d):
                    self.points[lane.particle, j] = self.rows[j * STRIDE + i]
                for j in range(self.target.n_terms):
                    self.energies[lane.particle, j] = energies[j * STRIDE + i]
                if isnan(excess):
                    return
                self.begin(i)


def move(Target target, points, energies, beta, tree, n_moves, logits, rng):
    """Move each point ``n_moves`` times, in place. Stops early, at a point, if an energy is NaN.

    With ``logits``, some moves are made on the logit scale, which reaches far towards a wall.
    """
    cdef Walk walk = Walk()
    walk.target, walk.points, walk.energies, walk.beta = target, points, energies, beta
    walk.pilot, walk.axes, walk.cuts = tree
    walk.depth = len(tree.cuts).bit_length() - 1
    walk.n_moves, walk.logits, walk.bits = n_moves, logits, bits_of(rng)
    walk.directions = np.empty((TILE, target.dimension))
    walk.rows = aligned_zeros(target.n_rows * STRIDE)
    with nogil:
        walk.run()
