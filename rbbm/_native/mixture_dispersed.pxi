# Counts that vary more than Poisson's or the binomial law allows, a part of mixture.pyx.
#
# A cell is two columns: a count and its exposure, or successes and failures. theta has a location
# for each cell, and then for each the log of a concentration that all components share. The sums
# are a `Derivatives` for each cell.

cdef double LOCATION_LIMIT = 60  # of a log or a logit: 0 for all purposes, and not subnormal
cdef double LEAST_LOG_CONCENTRATION = -12
cdef double LONGEST_STEP = 2


cdef struct Derivatives:  # These are of the log density, in theta.
    double location, concentration
    double location_twice, concentration_twice, mixed


cdef inline double newton_step(double slope, double second) noexcept nogil:
    return slope / max(-second, fabs(slope) / LONGEST_STEP + 1e-300)


cdef inline double coupling(const Derivatives *cell) noexcept nogil:
    """How far the best location moves with the log concentration.

    It is taken as 0 where the location is far from a maximum, or would move by more than the log
    concentration does, since the quadratic model is then poor.
    """
    if max(fabs(cell.location), fabs(cell.mixed)) < -cell.location_twice:
        return -cell.mixed / cell.location_twice
    return 0


cdef class Dispersed(Kernel):
    """What the two families have in common. `most` is the largest log concentration."""

    cdef Py_ssize_t d
    cdef double most
    cdef RisingFactorials rising
    cdef double *locations       # (k, d), within their limits
    cdef double *concentrations  # (d,)

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, double most):
        self.d, self.most = d, most
        self.n_columns = self.width = self.n_scores = 2 * d
        self.n_sums, self.n_directions = 5 * d, 1
        self.locations = self.empty((k + 1) * d)
        self.concentrations = self.locations + k * d

    cdef int prepare(self, const double *theta, Py_ssize_t ld) except -1 nogil:
        cdef Py_ssize_t d = self.d, c, j
        for j in range(d):
            self.concentrations[j] = exp(min(max(theta[d + j], LEAST_LOG_CONCENTRATION), self.most))
            for c in range(self.k):
                if not isfinite(theta[c * ld + j] + theta[d + j]):
                    return INVALID
                self.locations[c * d + j] = min(max(theta[c * ld + j], -LOCATION_LIMIT),
                                                LOCATION_LIMIT)
                self.prepare_cell(c, j)
        self.rising.prepare()
        return VALID

    cdef void prepare_cell(self, Py_ssize_t c, Py_ssize_t j) noexcept nogil:
        """Set the shapes of the rising factorials, and whatever else follows from theta."""

    cdef int maximise(self, double *theta, Py_ssize_t ld, const double *mass, const double *sums,
                      Py_ssize_t lds) except -1 nogil:
        """One Newton step for each column, in which its locations are eliminated first."""
        cdef Py_ssize_t d = self.d, c, j
        cdef double slope, second, step, value
        cdef const Derivatives *cell
        for j in range(d):
            slope = second = 0
            for c in range(self.k):
                cell = <const Derivatives *>(sums + c * lds) + j
                slope += cell.concentration + coupling(cell) * cell.location
                second += cell.concentration_twice + coupling(cell) * cell.mixed
            value = log(self.concentrations[j]) + newton_step(slope, second)
            value = min(max(value, LEAST_LOG_CONCENTRATION), self.most)
            step = value - log(self.concentrations[j])
            for c in range(self.k):
                theta[c * ld + d + j] = value
            for c in range(self.k):
                cell = <const Derivatives *>(sums + c * lds) + j
                value = (theta[c * ld + j] + newton_step(cell.location, cell.location_twice)
                         + coupling(cell) * step)
                theta[c * ld + j] = min(max(value, -LOCATION_LIMIT), LOCATION_LIMIT)
        return VALID


@cython.final
cdef class BetaBinomial(Dispersed):
    """The location is the logit of a / (a + b), and the concentration is a + b.

    For x successes and y failures, the density is rising(a, x) rising(b, y) / rising(a + b, x + y).
    Those are the terms 3 j, 3 j + 1 and 3 j + 2 of `rising`, for cell j.
    """

    cdef double *trials  # d rows

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, double most):
        cdef Py_ssize_t j
        self.rising = RisingFactorials(self, 3 * d)
        self.trials = self.empty(d * STRIDE)
        for j in range(d):
            self.rising.terms[3 * j + 2].counts = self.trials + j * STRIDE
            self.rising.terms[3 * j + 2].sign = -1

    cdef void prepare_cell(self, Py_ssize_t c, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t width = self.rising.width
        cdef double odds = exp(self.locations[c * self.d + j]), whole = self.concentrations[j]
        cdef double *shapes = self.rising.shapes + 3 * j * width + c
        shapes[0] = whole * odds / (1 + odds)
        shapes[width] = whole / (1 + odds)
        shapes[2 * width] = whole

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t c, j, t
        cdef const double *cell
        for c in range(self.k):
            fill(out + c * STRIDE, bias[c])
        for j in range(self.d):
            cell = x + 2 * j * STRIDE
            self.rising.terms[3 * j].counts = cell
            self.rising.terms[3 * j + 1].counts = cell + STRIDE
            for t in range(TILE):
                self.trials[j * STRIDE + t] = cell[t] + cell[STRIDE + t]
        self.rising.add_logs(out)

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        self.rising.accumulate(r, listed, count)

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t c, j, a, b, whole
        cdef const double *shapes = self.rising.shapes
        cdef const double *first = self.rising.first
        cdef const double *second = self.rising.second
        cdef Derivatives *cell
        cdef double p, q
        self.rising.collect()
        for c in range(self.k):
            for j in range(self.d):
                a = 3 * j * self.rising.width + c
                b, whole = a + self.rising.width, a + 2 * self.rising.width
                p, q = shapes[a] / shapes[whole], shapes[b] / shapes[whole]
                cell = <Derivatives *>(sums + c * lds) + j
                cell.location = q * first[a] - p * first[b]
                cell.concentration = first[a] + first[b] - first[whole]
                cell.location_twice = (q * q * second[a] + p * p * second[b]
                                       - p * q * (first[a] + first[b]))
                cell.concentration_twice = second[a] + second[b] - second[whole]
                cell.mixed = q * second[a] - p * second[b]

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef Py_ssize_t width = self.rising.width, j, t
        cdef const double *shapes
        cdef const double *slopes
        cdef double *location
        cdef double *concentration
        cdef double p, q
        for j in range(self.d):
            shapes = self.rising.shapes + 3 * j * width + c
            p, q = shapes[0] / shapes[2 * width], shapes[width] / shapes[2 * width]
            location, concentration = out + j * STRIDE, out + (self.d + j) * STRIDE
            slopes = self.rising.evaluate(3 * j, c) + STRIDE
            for t in range(TILE):
                location[t], concentration[t] = q * slopes[t], slopes[t]
            slopes = self.rising.evaluate(3 * j + 1, c) + STRIDE
            for t in range(TILE):
                location[t] -= p * slopes[t]
                concentration[t] += slopes[t]
            slopes = self.rising.evaluate(3 * j + 2, c) + STRIDE
            for t in range(TILE):
                concentration[t] -= slopes[t]


@cython.final
cdef class NegativeBinomial(Dispersed):
    """The location is the log of the rate, and the concentration is the size s.

    With odds = rate / s, a count x over the exposure e has the log density
    log rising(s, x) + x log(odds) - (x + s) log(1 + odds e). Where every e in a tile is 1, or 0 for
    a missing cell, all but the first term is linear in x and e.
    """

    cdef bint is_linear        # This is said of the last tile.
    cdef double *odds          # (k, d)
    cdef double *log_odds      # (k, d)
    cdef double *coefficients  # (k, d, 2), those of x and e.
    cdef double *linear_lanes  # (k, d, 2, LANES), the sums of x and e in the linear tiles.
    cdef double *lanes         # (k, d, 4, LANES), the `exposed_sums` of the other tiles.
    cdef double *logs          # (k, d) rows of log(1 + odds e)

    def __cinit__(self, Py_ssize_t k, Py_ssize_t d, double most):
        self.rising = RisingFactorials(self, d)
        self.logs = self.empty(k * d * STRIDE)
        self.lanes = self.zeros((6 * LANES + 4) * k * d)
        self.linear_lanes = self.lanes + 4 * LANES * k * d
        self.coefficients = self.linear_lanes + 2 * LANES * k * d
        self.odds, self.log_odds = self.coefficients + 2 * k * d, self.coefficients + 3 * k * d

    cdef void prepare_cell(self, Py_ssize_t c, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i = c * self.d + j
        cdef double size = self.concentrations[j], odds = exp(self.locations[i]) / size
        self.rising.shapes[j * self.rising.width + c] = size
        self.odds[i], self.log_odds[i] = odds, log(odds)
        self.coefficients[2 * i] = -log1p(1 / odds)
        self.coefficients[2 * i + 1] = -size * log1p(odds)

    cdef void log_density(self, double *out, const double *x, const double *bias) noexcept nogil:
        cdef Py_ssize_t d = self.d, c, j, i
        self.is_linear = loops.are_indicators(x + STRIDE, 2, d)
        if self.is_linear:
            loops.product(out, x, self.coefficients, bias, self.k, 2 * d)
        else:
            for c in range(self.k):
                fill(out + c * STRIDE, bias[c])
                for j in range(d):
                    i = c * d + j
                    loops.exposed_density(out + c * STRIDE, self.logs + i * STRIDE,
                                          x + 2 * j * STRIDE, self.concentrations[j], self.odds[i],
                                          self.log_odds[i])
        for j in range(d):
            self.rising.terms[j].counts = x + 2 * j * STRIDE
        self.rising.add_logs(out)

    cdef void accumulate_each(self, const double *x, const double *r, const Py_ssize_t *listed,
                              Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t d = self.d, c, j, i
        self.rising.accumulate(r, listed, count)
        for c in listed[:count]:
            if self.is_linear:
                loops.lane_dots(self.linear_lanes + 2 * c * d * LANES, x, 2 * d, r + c * STRIDE, 1)
                continue
            for j in range(d):
                i = c * d + j
                loops.exposed_sums(self.lanes + 4 * i * LANES, r + c * STRIDE,
                                   self.logs + i * STRIDE, x + 2 * j * STRIDE,
                                   self.concentrations[j], self.odds[i])

    cdef void collect(self, double *sums, Py_ssize_t lds) noexcept nogil:
        cdef Py_ssize_t c, j, i, term
        cdef double size, odds, events, cells, score, observed, expected, logs
        cdef double *lanes
        cdef Derivatives *cell
        self.rising.collect()
        for c in range(self.k):
            for j in range(self.d):
                i, term = c * self.d + j, j * self.rising.width + c
                size, odds, lanes = self.concentrations[j], self.odds[i], self.lanes + 4 * i * LANES
                events = lane_sum(self.linear_lanes + 2 * i * LANES)
                cells = lane_sum(self.linear_lanes + (2 * i + 1) * LANES)
                # These are the location's score, and its observed and expected information.
                score = lane_sum(lanes) + (events - size * odds * cells) / (1 + odds)
                observed = (lane_sum(lanes + LANES)
                            + (events + size * cells) * odds / (1 + odds) ** 2)
                expected = size * (lane_sum(lanes + 2 * LANES) + cells * odds / (1 + odds))
                logs = size * lane_sum(lanes + 3 * LANES) - cells * self.coefficients[2 * i + 1]
                cell = <Derivatives *>(sums + c * lds) + j
                cell.location = score
                cell.concentration = self.rising.first[term] - logs - score
                cell.location_twice = -observed
                cell.concentration_twice = self.rising.second[term] - logs + 2 * expected - observed
                cell.mixed = observed - expected

    cdef void scores(self, double *out, Py_ssize_t c, const double *x,
                     const double *directions) noexcept nogil:
        cdef Py_ssize_t j, t
        cdef const double *cell
        cdef const double *slopes
        cdef double *location
        cdef double *concentration
        cdef double size, odds
        for j in range(self.d):
            cell, size, odds = x + 2 * j * STRIDE, self.concentrations[j], self.odds[c * self.d + j]
            location, concentration = out + j * STRIDE, out + (self.d + j) * STRIDE
            for t in range(TILE):
                concentration[t] = 1 + odds * cell[STRIDE + t]
                location[t] = (cell[t] - size * odds * cell[STRIDE + t]) / concentration[t]
            loops.log_row(concentration, concentration)
            slopes = self.rising.evaluate(j, c) + STRIDE
            for t in range(TILE):
                concentration[t] = slopes[t] - size * concentration[t] - location[t]
