# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The kernels. Each takes one block of checked rows and releases the GIL.

Lengths inside are multiplied by sqrt(beta), so that a kernel is exp(-|u|^2) with
u = sqrt(beta) (x - w), and nothing depends on the units of the data. The caller owns the
outputs, and zeroes those that are sums. A result that is not finite means bad input.
"""

import os

cimport cython
from libc.math cimport M_PI, log, sqrt
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

TILE_SIZE = TILE
TILE_STRIDE = STRIDE

# Expanding |u|^2 about the centre of the means costs eps * radius^2 in each logit. Up to this
# squared radius that is below 1e-11; past it the differences are taken one by one.
cdef double EXPANSION_LIMIT = 16384.0
# A component with less than this share of its weight in a tile adds nothing to a sum in float64.
cdef double NEGLIGIBLE = 1e-20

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


@cython.final
@cython.internal
cdef class Arena:
    """Scratch memory, handed out in aligned pieces."""

    cdef void *memory
    cdef double *unused

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t n_doubles):
        # The spare doubles pay for aligning up to 16 pieces.
        self.memory = malloc((n_rows * STRIDE + n_doubles + 16 * 8) * sizeof(double))
        if self.memory == NULL:
            raise MemoryError
        self.unused = <double *>self.memory

    def __dealloc__(self):
        free(self.memory)

    cdef double *take(self, Py_ssize_t n_doubles) noexcept nogil:
        cdef double *piece = <double *>((<uintptr_t>self.unused + 63) & ~<uintptr_t>63)
        self.unused = piece + n_doubles
        return piece


@cython.final
@cython.internal
cdef class Tile:
    """The responsibilities of one mixture, for TILE samples at a time."""

    cdef Arena arena
    cdef Py_ssize_t k, d
    cdef const double *means
    cdef double scale, log_constant, radius2
    cdef bint expanded
    cdef double *centre       # (d) of the box around the means
    cdef double *slopes       # (k, d) twice the scaled means about the centre
    cdef double *intercepts   # (k) log weight - |scaled mean|^2
    cdef double *log_weights  # (k)
    cdef double *x            # d rows: the samples
    cdef double *z            # 1 + d rows: ones, and the scaled samples about the centre
    cdef double *r            # k rows: responsibilities, before they are multiplied by `inverse`
    cdef double *inverse      # these last are one row each
    cdef double *log_density
    cdef double *norm2        # |z|^2
    cdef double *weight       # sample weights; 0 in the lanes past the last sample
    cdef double *factor       # for the caller

    def __cinit__(self, const double[:, ::1] means, const double[::1] weights, double beta):
        cdef Py_ssize_t k = means.shape[0], d = means.shape[1], c, j
        cdef double low, high, m, norm2
        self.k, self.d, self.means = k, d, &means[0, 0]
        self.scale = sqrt(beta)
        self.log_constant = 0.5 * d * (log(beta) - log(M_PI))
        self.arena = Arena(2 * d + k + 6, d + k * d + 2 * k)
        self.centre = self.arena.take(d)
        self.slopes = self.arena.take(k * d)
        self.intercepts = self.arena.take(k)
        self.log_weights = self.arena.take(k)
        self.x = self.arena.take(d * STRIDE)
        self.z = self.arena.take((1 + d) * STRIDE)
        self.r = self.arena.take(k * STRIDE)
        self.inverse = self.arena.take(STRIDE)
        self.log_density = self.arena.take(STRIDE)
        self.norm2 = self.arena.take(STRIDE)
        self.weight = self.arena.take(STRIDE)
        self.factor = self.arena.take(STRIDE)
        for j in range(d):
            low = high = means[0, j]
            for c in range(k):
                low, high = min(low, means[c, j]), max(high, means[c, j])
            self.centre[j] = 0.5 * low + 0.5 * high
        for c in range(k):
            norm2 = 0
            for j in range(d):
                m = (means[c, j] - self.centre[j]) * self.scale
                self.slopes[c * d + j] = 2 * m
                norm2 += m * m
            self.log_weights[c] = log(weights[c])
            self.intercepts[c] = self.log_weights[c] - norm2
            self.radius2 = max(self.radius2, norm2)
        self.expanded = self.radius2 <= EXPANSION_LIMIT

    cdef double load(self, const double *X, const double *sample_weight,
                     Py_ssize_t start, Py_ssize_t n) noexcept nogil:
        """Evaluate the tile at row `start` of n. Returns its weighted sum of log densities."""
        cdef Py_ssize_t d = self.d, count = min(<Py_ssize_t>TILE, n - start), t, j
        cdef double total = 0
        cdef double *x = self.x
        cdef double *z
        cdef double *norm2 = self.norm2
        for t in range(TILE):
            for j in range(d):  # lanes past the end repeat the last sample
                x[j * STRIDE + t] = X[(start + min(t, count - 1)) * d + j]
        for t in range(TILE):
            self.factor[t] = 1
            self.weight[t] = t < count
            norm2[t] = 0
        if sample_weight != NULL:
            for t in range(count):
                self.weight[t] = sample_weight[start + t]
        loops.offsets(self.z, self.factor, x, self.centre, self.scale, d)
        for j in range(d):
            z = self.z + (1 + j) * STRIDE
            for t in range(TILE):
                norm2[t] += z[t] * z[t]
        if self.expanded:
            loops.product(self.r, self.z + STRIDE, self.slopes, self.intercepts, self.k, d)
        else:
            loops.distances(self.r, x, self.means, self.log_weights, self.scale, self.k, d)
            self.expand_outliers()
        loops.softmax(self.r, self.log_density, self.inverse, self.k)
        for t in range(TILE):
            self.log_density[t] += self.log_constant - norm2[t]
            total += self.weight[t] * self.log_density[t]
        return total

    cdef void expand_outliers(self) noexcept nogil:
        """Far from every mean, x - w forgets w; the expansion still knows the nearest."""
        cdef Py_ssize_t t, c, j
        cdef double logit
        for t in range(TILE):
            if self.norm2[t] <= 1e8 * self.radius2 + EXPANSION_LIMIT:
                self.norm2[t] = 0  # the logits hold it already
                continue
            for c in range(self.k):
                logit = self.intercepts[c]
                for j in range(self.d):
                    logit += self.slopes[c * self.d + j] * self.z[(1 + j) * STRIDE + t]
                self.r[c * STRIDE + t] = logit

    cdef void offsets(self, double *out, Py_ssize_t c, const double *factor) noexcept nogil:
        """The 1 + d rows r (1, u) of component c, times `factor`."""
        cdef Py_ssize_t t
        for t in range(TILE):
            self.factor[t] = self.r[c * STRIDE + t] * self.inverse[t] * factor[t]
        loops.offsets(out, self.factor, self.x, self.means + c * self.d, self.scale, self.d)


cdef inline const double *optional(const double[::1] values) noexcept:
    if values is None:
        return NULL
    return &values[0]


cdef inline Py_ssize_t likeliest(const double *lane, Py_ssize_t k) noexcept nogil:
    """The first of k rows that is largest in this lane."""
    cdef Py_ssize_t best = 0, c
    for c in range(1, k):
        if lane[c * STRIDE] > lane[best * STRIDE]:
            best = c
    return best


def evaluate(const double[:, ::1] X, const double[:, ::1] means, const double[::1] weights,
             double beta, double[::1] log_density=None, double[:, ::1] responsibilities=None,
             double[:, ::1] scores=None, Py_ssize_t[::1] labels=None):
    """Fill the per-sample outputs that are given. Returns the sum of the log densities."""
    cdef Tile tile = Tile(means, weights, beta)
    cdef Py_ssize_t n = X.shape[0], k = tile.k, d = tile.d, start = 0, i, t, c, j
    cdef double total = 0, r
    with nogil:
        while start < n:
            total += tile.load(&X[0, 0], NULL, start, n)
            for t in range(min(<Py_ssize_t>TILE, n - start)):
                i = start + t
                if log_density is not None:
                    log_density[i] = tile.log_density[t]
                if responsibilities is not None:
                    for c in range(k):
                        responsibilities[i, c] = tile.r[c * STRIDE + t] * tile.inverse[t]
                if scores is not None:
                    for c in range(k):
                        r = tile.r[c * STRIDE + t] * tile.inverse[t]
                        for j in range(d):
                            scores[i, c * d + j] = 2 * (beta * (r * (X[i, j] - means[c, j])))
                if labels is not None:
                    labels[i] = likeliest(tile.r + t, k)
            start += TILE
    return total


def em_sums(const double[:, ::1] X, const double[::1] sample_weight, const double[:, ::1] means,
            const double[::1] weights, double beta, double[:, ::1] first):
    """The fused EM step: `first` (1 + d, k) becomes the weighted sum of r (1, u).

    Returns the weighted sum of the log density.
    """
    cdef Tile tile = Tile(means, weights, beta)
    cdef Py_ssize_t n = X.shape[0], k = tile.k, d = tile.d, start = 0, t, c, j
    cdef Arena arena = Arena(1 + d, 0)
    cdef double *rows = arena.take((1 + d) * STRIDE)
    cdef const double *v = optional(sample_weight)
    cdef double total = 0
    with nogil:
        while start < n:
            total += tile.load(&X[0, 0], v, start, n)
            if tile.expanded:
                for t in range(TILE):
                    tile.factor[t] = tile.weight[t] * tile.inverse[t]
                loops.offsets(rows, tile.factor, tile.x, tile.centre, tile.scale, d)
                loops.dots(&first[0, 0], k, tile.r, k, rows, 1 + d, NULL)
            else:
                for c in range(k):
                    tile.offsets(rows, c, tile.weight)
                    loops.dots(&first[0, c], k, tile.z, 1, rows, 1 + d, NULL)
            start += TILE
        if tile.expanded:  # move the sums from the centre to each mean
            for c in range(k):
                for j in range(d):
                    first[1 + j, c] -= 0.5 * tile.slopes[c * d + j] * first[0, c]
    return total


def second_order_sums(const double[:, ::1] X, const double[::1] sample_weight,
                      const double[:, ::1] means, const double[::1] weights, double beta,
                      double[:, :, ::1] moments, double[:, ::1] outer):
    """Accumulate what H and D are made of. Returns the weighted sum of the log density.

    `moments` (k, 1 + d, 1 + d) becomes the weighted sum of r (1, u) (1, u)^T. `outer`, unless it
    is None, becomes that of t t^T, where t stacks r u over the components if its side is k d,
    and r (1, u) if its side is k (1 + d).
    """
    cdef Tile tile = Tile(means, weights, beta)
    cdef Py_ssize_t n = X.shape[0], k = tile.k, d = tile.d, start = 0, t, c, j, used
    cdef Py_ssize_t side = 0 if outer is None else outer.shape[0], width = side // k
    cdef Arena arena = Arena(side + 2 * (1 + d) + 1, k + side)
    cdef double *stack = arena.take((side + 1 + d) * STRIDE)
    cdef double *plain = arena.take((1 + d) * STRIDE)
    cdef double *root = arena.take(STRIDE)
    cdef double *mass = arena.take(k)
    cdef Py_ssize_t *index = <Py_ssize_t *>arena.take(side)
    cdef double *rows
    cdef const double *v = optional(sample_weight)
    cdef double total = 0
    tile.expanded = False  # Newton steps near a transition need the last digits
    with nogil:
        while start < n:
            total += tile.load(&X[0, 0], v, start, n)
            for t in range(TILE):
                root[t] = sqrt(tile.weight[t])
            memset(mass, 0, k * sizeof(double))
            loops.dots(mass, k, tile.r, k, tile.inverse, 1, NULL)
            # The stack fills from its end, so that where the row r is not wanted, the next
            # component overwrites it. Without `outer`, each overwrites the last altogether.
            used = side
            for c in range(k - 1, -1, -1):
                if mass[c] <= NEGLIGIBLE * weights[c]:
                    continue
                used -= width
                rows = stack + used * STRIDE
                tile.offsets(rows, c, root)
                loops.offsets(plain, root, tile.x, &means[c, 0], tile.scale, d)
                loops.dots(&moments[c, 0, 0], 1 + d, rows, 1 + d, plain, 1 + d, NULL)
                for j in range(width):
                    index[used + j] = c * width + j
            if used < side:
                rows = stack + (used + 1 + d - width) * STRIDE
                loops.dots(&outer[0, 0], side, rows, side - used, rows, side - used, index + used)
            start += TILE
        for c in range(side):
            for j in range(c):
                outer[c, j] = outer[j, c]
    return total


def site_sums(const double[:, :, ::1] tiles, const double[:, :, ::1] boxes,
              const double[:, ::1] sites, double beta, double[::1] log_total,
              double[:, :, ::1] moments):
    """For each site, the log of the sum over samples of c exp(-|u|^2), within 1e-10.

    `tiles` (n_tiles, d + 1, STRIDE), aligned to 64 bytes, holds the coordinates and then log c.
    `boxes` (n_tiles, 2, d + 1) holds the least and greatest of each in a tile, by which distant
    tiles are passed over. `moments` (n_sites, q, 1 + d), unless it is None, becomes the first q
    rows of the sum of (1, u) (1, u)^T under the same terms, up to a factor for each site.
    """
    cdef Py_ssize_t n_tiles = tiles.shape[0], d = sites.shape[1], s, i, j, nearest, kept
    cdef Arena arena = Arena(n_tiles + 2 * (1 + d) + 1, 2 * n_tiles)
    cdef double *terms = arena.take(n_tiles * STRIDE)
    cdef double *rows = arena.take((1 + d) * STRIDE)
    cdef double *plain = arena.take((1 + d) * STRIDE)
    cdef double *ones = arena.take(STRIDE)
    cdef double *bound = arena.take(n_tiles)
    cdef Py_ssize_t *which = <Py_ssize_t *>arena.take(n_tiles)
    cdef double scale = sqrt(beta), reach = log(1e10 * TILE * n_tiles), top, total, away
    cdef const double *site
    cdef const double *x
    with nogil:
        for i in range(TILE):
            ones[i] = 1
        for s in range(sites.shape[0]):
            site, nearest, kept, total = &sites[s, 0], 0, 0, 0
            for i in range(n_tiles):
                top = boxes[i, 1, d]
                for j in range(d):
                    away = (min(max(site[j], boxes[i, 0, j]), boxes[i, 1, j]) - site[j]) * scale
                    top -= away * away
                bound[i] = top
                if top > bound[nearest]:
                    nearest = i
            top = loops.site_logits(terms, &tiles[nearest, 0, 0], site, scale, d)
            for i in range(n_tiles):
                if bound[i] >= top - reach:
                    away = loops.site_logits(terms + kept * STRIDE, &tiles[i, 0, 0], site, scale, d)
                    if away >= top - reach:
                        top, which[kept] = max(top, away), i
                        kept += 1
            for i in range(kept):
                total += loops.exp_row(terms + i * STRIDE, top)
                if moments is None:
                    continue
                x = &tiles[which[i], 0, 0]
                loops.offsets(plain, ones, x, site, scale, d)
                if moments.shape[1] == 1:
                    loops.dots(&moments[s, 0, 0], 1 + d, plain, 1 + d, terms + i * STRIDE, 1, NULL)
                else:
                    loops.offsets(rows, terms + i * STRIDE, x, site, scale, d)
                    loops.dots(&moments[s, 0, 0], 1 + d, plain, 1 + d, rows, 1 + d, NULL)
            log_total[s] = top + log(total)


include "_core_binomial.pxi"
