# Random variates, a part of sampling.pyx. A call to NumPy for each would cost more than a move.

cdef enum:
    LAYERS = 256

cdef double TAIL = 3.6541528853610088, LAYER_AREA = 0.00492867323399  # Marsaglia and Tsang's
cdef double[LAYERS + 1] EDGES  # the widths of layers of equal area under the normal density
EDGES[0], EDGES[1], EDGES[LAYERS] = LAYER_AREA / exp(-TAIL * TAIL / 2), TAIL, 0
cdef int edge
for edge in range(2, LAYERS):
    EDGES[edge] = sqrt(-2 * log(LAYER_AREA / EDGES[edge - 1] + exp(-EDGES[edge - 1] ** 2 / 2)))


cdef Random seeded(rng):
    a, b, c = rng.bit_generator.random_raw(3).tolist()
    return Random(a, b, c, 1)


cdef inline double normal(Random *random) noexcept nogil:
    """The ziggurat method."""
    cdef uint64_t bits, layer
    cdef double x, low, high, past
    while True:
        bits = next_bits(random)
        layer = bits % LAYERS
        x = (2 * fraction(bits) - 1) * EDGES[layer]
        if fabs(x) < EDGES[layer + 1]:
            return x
        while layer == 0:
            past = -log(1 - unit(random)) / TAIL
            if -2 * log(1 - unit(random)) > past * past:
                return TAIL + past if x > 0 else -TAIL - past
        low, high = exp(-EDGES[layer] ** 2 / 2), exp(-EDGES[layer + 1] ** 2 / 2)
        if low + (high - low) * unit(random) < exp(-x * x / 2):
            return x


cdef inline double gamma(Random *random, double shape) noexcept nogil:
    """Marsaglia and Tsang's method, for a shape of at least 1."""
    cdef double centre = shape - 1.0 / 3, scale = 1 / sqrt(9 * centre), x, v, u
    while True:
        x = normal(random)
        v = 1 + scale * x
        if v > 0:
            v, x, u = v * v * v, x * x, 1 - unit(random)
            if u < 1 - 0.0331 * x * x or log(u) < x / 2 + centre * (1 - v + log(v)):
                return centre * v


cdef inline double log_gamma_variate(Random *random, double shape) noexcept nogil:
    """One of a small shape would underflow, so it is drawn as a product."""
    if shape >= 1:
        return log(gamma(random, shape))
    return log(gamma(random, shape + 1)) + log(1 - unit(random)) / shape


cdef inline void log_shares(double x, double y, double *log_x, double *log_y) noexcept nogil:
    """The logs of x and y over their sum."""
    cdef double least = min(x, y) / (x + y)
    cdef double small = log(least), large = log1p(-least) if least < 0.01 else log(1 - least)
    log_x[0], log_y[0] = (small, large) if x < y else (large, small)


cdef inline double log_add(double x, double y) noexcept nogil:
    return max(x, y) + log1p(exp(-fabs(x - y)))


cdef inline void draw_beta(Random *random, double a, double b, double *log_p,
                           double *log_q) noexcept nogil:
    cdef double x, y
    if a >= 1 and b >= 1:
        x = gamma(random, a)
        log_shares(x, gamma(random, b), log_p, log_q)
    else:
        x = log_gamma_variate(random, a)
        y = log_gamma_variate(random, b)
        log_p[0], log_q[0] = -log_add(0, y - x), -log_add(0, x - y)


cdef inline double dot(const double *x, const double *y, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(size):
        total += x[j] * y[j]
    return total


cdef inline bint accepted(Random *random, double log_ratio) noexcept nogil:
    """The Metropolis–Hastings test. It refuses NaN."""
    return log_ratio >= 0 or (log_ratio > -40 and unit(random) < exp(log_ratio))
