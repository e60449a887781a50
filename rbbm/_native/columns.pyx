# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Loops over the columns and rows of a table, which would take NumPy a call for each column."""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, isnan, sqrt
from libc.stdlib cimport free, malloc

# A tie needs this many rows, and this share of them all.
LEAST_TIE = 8
cdef double LEAST_TIED_ROWS = LEAST_TIE
cdef double LEAST_TIED_SHARE = 0.01
# It also has this many times the count of the fullest value nearby, which rounding fills alike.
cdef double SPIKE = 3
# A column with no more different values than this is no measurement, so its commonest one is a tie.
cdef Py_ssize_t FEW_VALUES = 3
# Values that differ by under this share of a column's size are the same, as 0.1 + 0.2 and 0.3 are.
cdef double ROUNDING_NOISE = 1e-11
# A value is wild if a gap of this many times the range of all the other values lies before it. The
# largest of n values with tails as heavy as Cauchy's lies that far out with a chance of about 1/50.
cdef double WILD_GAP = 30
# At most this share of the rows can be wild, or else one row. More would be a group.
cdef double MOST_WILD = 0.01
# The range of fewer different values than this says too little.
cdef Py_ssize_t LEAST_TAME = 10


cdef struct Levels:  # A column's distinct values in rising order, with their summed weights.
    double *values
    double *counts
    Py_ssize_t size
    double total


cdef struct Summary:
    double median
    double deviation
    double gap        # The least one between values.
    double tied       # The share of the rows at one value, where rounding does not explain that.
    double tie        # That value.
    double least
    double greatest
    double tame_range  # The range without any wild values.
    double shape      # The mean absolute deviation over the standard one, which has no unit.

FIELDS = "median", "deviation", "gap", "tied", "tie", "least", "greatest", "tame_range", "shape"


cdef bint is_spike(const double *counts, Py_ssize_t size, double total,
                   Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t other
    cdef double usual = 0
    if counts[i] < max(LEAST_TIED_ROWS, LEAST_TIED_SHARE * total):
        return False
    for other in range(max(i - 2, 0), min(i + 3, size)):
        if other != i:
            usual = max(usual, SPIKE * counts[other])
    return counts[i] > usual + 2 * sqrt(usual)


def spikes(counts):
    """Which of a column's distinct values stand out, given their counts in rising order."""
    cdef const double[::1] each = np.ascontiguousarray(counts, float)
    cdef unsigned char[::1] found = np.zeros(each.shape[0], np.uint8)
    cdef double total = np.sum(counts)
    cdef Py_ssize_t i
    for i in range(each.shape[0]):
        found[i] = is_spike(&each[0], each.shape[0], total, i)
    return found.base.view(bool)


cdef void find_tie(Summary *summary, Levels levels) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint is_tie
    summary.tied = summary.tie = 0
    for i in range(levels.size):
        if levels.size <= FEW_VALUES:
            is_tie = levels.counts[i] >= LEAST_TIED_ROWS
        else:
            is_tie = is_spike(levels.counts, levels.size, levels.total, i)
        if is_tie and levels.counts[i] / levels.total > summary.tied:
            summary.tied, summary.tie = levels.counts[i] / levels.total, levels.values[i]


cdef Levels without_wild(Levels levels) noexcept nogil:
    """The values between the outermost gaps that only wild values lie beyond."""
    cdef double most = max(1, MOST_WILD * levels.total) * (1 + 1e-9), beyond = 0, reach
    cdef Py_ssize_t low = 0, high = levels.size - 1, i
    while low < high and beyond + levels.counts[low] <= most:
        beyond += levels.counts[low]
        low += 1
    beyond = 0
    while low < high and beyond + levels.counts[high] <= most:
        beyond += levels.counts[high]
        high -= 1
    if high - low + 1 < LEAST_TAME:
        return levels
    # The core grows outwards for as long as no wide gap is in its way.
    while True:
        reach = WILD_GAP * (levels.values[high] - levels.values[low])
        if low > 0 and levels.values[low] - levels.values[low - 1] < reach:
            low -= 1
        elif high + 1 < levels.size and levels.values[high + 1] - levels.values[high] < reach:
            high += 1
        else:
            break
    levels = Levels(levels.values + low, levels.counts + low, high - low + 1, 0)
    for i in range(levels.size):
        levels.total += levels.counts[i]
    return levels


cdef void find_spread(Summary *summary, Levels levels) noexcept nogil:
    """The offsets are divided by the largest, so that their squares stay in range."""
    cdef Py_ssize_t last = levels.size - 1, i
    cdef double size = max(levels.values[last] - summary.median, summary.median - levels.values[0])
    cdef double mean = 0, squares = 0, absolute = 0, offset
    summary.tame_range = levels.values[last] - levels.values[0]
    summary.deviation = summary.shape = 0
    if not size > 0:
        return
    for i in range(levels.size):
        mean += levels.counts[i] * ((levels.values[i] - summary.median) / size)
    mean /= levels.total
    for i in range(levels.size):
        offset = (levels.values[i] - summary.median) / size - mean
        squares += levels.counts[i] * offset * offset
        absolute += levels.counts[i] * fabs(offset)
    summary.deviation = size * sqrt(squares / levels.total)
    summary.shape = absolute / sqrt(squares * levels.total)


cdef double middle_distance(Levels levels, double origin) noexcept nogil:
    """The median of the distinct values' distances from the origin."""
    cdef Py_ssize_t low = 0, high = levels.size - 1
    while high - low > (levels.size - 1) // 2:
        if origin - levels.values[low] > levels.values[high] - origin:
            low += 1
        else:
            high -= 1
    return max(fabs(levels.values[low] - origin), fabs(levels.values[high] - origin))


cdef void find_gap(Summary *summary, Levels levels) noexcept nogil:
    cdef double typical = min(middle_distance(levels, summary.median), middle_distance(levels, 0))
    cdef double gap, noise
    cdef Py_ssize_t i
    summary.gap = INFINITY
    for i in range(1, levels.size):
        gap = levels.values[i] - levels.values[i - 1]
        noise = max(ROUNDING_NOISE * typical, 4 * DBL_EPSILON * fabs(levels.values[i]))
        if noise < gap < summary.gap:
            summary.gap = gap
    if summary.gap == INFINITY:  # The values differ only by the noise of floating point.
        summary.gap, summary.deviation = 1, 0


cdef void summarise(Summary *summary, Levels levels) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef double below = levels.counts[0]
    while i + 1 < levels.size and below < (0.5 - 1e-9) * levels.total:
        i += 1
        below += levels.counts[i]
    summary.median = levels.values[i]
    summary.least, summary.greatest = levels.values[0], levels.values[levels.size - 1]
    find_spread(summary, without_wild(levels))
    find_gap(summary, levels)
    find_tie(summary, levels)


def summaries(x, weights):
    """The `FIELDS` of each column of x, (fields, d). Each column must have a cell with a weight.

    The deviation and the shape leave out any wild values.
    """
    cdef const double[:, ::1] cells, repeats
    cdef const double[::1] of_rows = np.ascontiguousarray(weights)
    cdef Py_ssize_t n = x.shape[0], d = x.shape[1], i, j
    cdef bint are_equal = True
    for i in range(n):
        are_equal &= of_rows[i] == of_rows[0]
    columns = np.array(x.T, order="C")
    if are_equal:
        columns.sort()
    else:
        order = columns.argsort()
        columns, repeats = np.take_along_axis(columns, order, 1), weights[order]
    cells = columns

    cdef double[:, ::1] found = np.empty((d, len(FIELDS)))
    cdef Levels levels
    cdef double weight
    levels.values = <double *>malloc(2 * n * sizeof(double))
    if levels.values == NULL:
        raise MemoryError
    levels.counts = levels.values + n
    with nogil:
        for j in range(d):
            levels.size, levels.total = 0, 0
            for i in range(n):
                weight = of_rows[0] if are_equal else repeats[j, i]
                if isnan(cells[j, i]) or not weight > 0:
                    continue
                if not levels.size or cells[j, i] != levels.values[levels.size - 1]:
                    levels.values[levels.size], levels.counts[levels.size] = cells[j, i], 0
                    levels.size += 1
                levels.counts[levels.size - 1] += weight
                levels.total += weight
            summarise(<Summary *>&found[j, 0], levels)
    free(levels.values)
    return found.base.T


# The order of a k-d tree.

# A tile that was cut along more coordinates than this would be compact in none.
cdef Py_ssize_t MOST_COORDINATES = 32
# The variances of a node's coordinates are estimated from about this many of its rows.
cdef Py_ssize_t ROWS_FOR_VARIANCE = 128


cdef Py_ssize_t widest(const double[:, ::1] points, const Py_ssize_t *rows,
                       Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t step = max(n // ROWS_FOR_VARIANCE, 1), count = n // step, best = 0, i, j
    cdef double total, squares, offset, greatest = 0
    for j in range(min(points.shape[1], MOST_COORDINATES)):
        total = squares = 0
        for i in range(count):
            offset = points[rows[i * step], j] - points[rows[0], j]
            total += offset
            squares += offset * offset
        if squares - total * total / count > greatest:
            best, greatest = j, squares - total * total / count
    return best


cdef void select(double *keys, Py_ssize_t *rows, Py_ssize_t n, Py_ssize_t middle) noexcept nogil:
    """Hoare's selection: the rows before the middle one get the smallest keys."""
    cdef Py_ssize_t low = 0, high = n - 1, i, j
    cdef double pivot
    while low < high:
        pivot, i, j = keys[middle], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while pivot < keys[j]:
                j -= 1
            if i <= j:
                keys[i], keys[j] = keys[j], keys[i]
                rows[i], rows[j] = rows[j], rows[i]
                i += 1
                j -= 1
        if j < middle:
            low = i
        if middle < i:
            high = j


cdef void halve(const double[:, ::1] points, Py_ssize_t *rows, double *keys, Py_ssize_t n,
                Py_ssize_t leaf) noexcept nogil:
    cdef Py_ssize_t middle = (n + leaf - 1) // leaf // 2 * leaf, coordinate, i
    if n <= leaf:
        return
    coordinate = widest(points, rows, n)
    for i in range(n):
        keys[i] = points[rows[i], coordinate]
    select(keys, rows, n, middle)
    halve(points, rows, keys, middle, leaf)
    halve(points, rows + middle, keys, n - middle, leaf)


def tree_order(const double[:, ::1] points, Py_ssize_t leaf):
    """The order of finite points in a k-d tree (Bentley 1975) whose leaves have so many each.

    The points are halved again and again across the coordinate in which they vary most.
    """
    cdef Py_ssize_t[::1] rows = np.arange(points.shape[0])
    cdef double[::1] keys = np.empty(points.shape[0])
    with nogil:
        halve(points, &rows[0], &keys[0], points.shape[0], leaf)
    return rows.base
