# The passes over a block of rows, a part of _core.pyx. Each returns the weighted sum of the log
# densities, and has a `lay_out` that places its scratch memory and returns the end of it.

# A responsibility below this fraction of its component's weight adds nothing to a sum in float64.
# Setting it to zero also keeps its square clear of the slow subnormal numbers.
cdef double NEGLIGIBLE = 1e-20


cdef struct Outputs:  # each is NULL, or has a row for each sample
    double *log_density
    double *responsibilities
    double *scores
    Py_ssize_t *labels


cdef void find_likeliest(Tile *tile, Py_ssize_t *labels) noexcept nogil:
    """The first component whose row holds 1, which softmax leaves for the largest logit."""
    cdef double best[TILE]
    cdef double label
    cdef Py_ssize_t t, c
    memset(best, 0, sizeof(best))
    for c in range(tile.problem.k - 1, -1, -1):
        label = c
        for t in range(TILE):
            best[t] = label if tile.r[c * STRIDE + t] >= 1 else best[t]
    for t in range(tile.count):
        labels[t] = <Py_ssize_t>best[t]


cdef double per_sample(Tile *tile, const Problem *p, Outputs out) noexcept nogil:
    cdef Py_ssize_t k = p.k, d = p.d, start = 0, i, t, c, j
    cdef double total = 0, r
    prepare(tile, p)
    while start < p.n:
        total += load(tile, start)
        if out.log_density != NULL:
            memcpy(out.log_density + start, tile.log_density, tile.count * sizeof(double))
        if out.labels != NULL:
            find_likeliest(tile, out.labels + start)
        if out.responsibilities != NULL or out.scores != NULL:
            for c in range(k):
                for t in range(TILE):
                    tile.r[c * STRIDE + t] *= tile.inverse[t]
        if out.responsibilities != NULL:
            loops.transpose(out.responsibilities + start * k, k, tile.r, STRIDE, k, tile.count)
        if out.scores != NULL:
            for i in range(start, start + tile.count):
                for c in range(k):
                    r = tile.r[c * STRIDE + i - start]
                    for j in range(d):
                        out.scores[(i * k + c) * d + j] = 2 * (
                            p.beta * (r * (p.X[i * d + j] - p.means[c * d + j]))
                        )
        start += TILE
    return total


cdef struct FirstOrder:
    Tile tile
    double *rows     # 1 + d rows, or (TILE, padded(d)) sample by sample
    double *lanes    # (k, 1 + d, LANES) partial sums, or (k, LANES) for wide samples


cdef inline bint is_wide(Py_ssize_t d) noexcept nogil:
    """Whether a sample's coordinates fill vectors well enough to be summed as a matrix product."""
    return d > 20 or (d >= 8 and d % LANES == 0)


cdef uintptr_t lay_out_first(FirstOrder *work, uintptr_t unused, Py_ssize_t k,
                             Py_ssize_t d) noexcept nogil:
    lay_out_tile(&work.tile, &unused, k, d)
    work.rows = take(&unused, max((1 + d) * STRIDE, TILE * padded(d)))
    work.lanes = take(&unused, k * (1 if is_wide(d) else 1 + d) * LANES)
    return unused


cdef double first_order(FirstOrder *work, const Problem *p, double *mass,
                        double *pull) noexcept nogil:
    """`mass` (k) becomes the weighted sum of r, and `pull` (k, d) that of r u."""
    cdef Tile *tile = &work.tile
    cdef Py_ssize_t k = p.k, d = p.d, ld = padded(d), start = 0, t, c, j
    cdef bint wide = is_wide(d)
    cdef Py_ssize_t in_lanes = 1 if wide else 1 + d
    cdef double total = 0, part
    prepare(tile, p)
    memset(pull, 0, k * d * sizeof(double))
    memset(work.lanes, 0, k * in_lanes * LANES * sizeof(double))
    if wide:
        memset(work.rows, 0, TILE * ld * sizeof(double))
    while start < p.n:
        total += load(tile, start)
        if not tile.expanded:
            for c in range(k):
                if loops.share(tile.factor, tile.r + c * STRIDE, tile.inverse, tile.weight, 0):
                    loops.offsets(work.rows, tile.factor, tile.x, p.means + c * d, tile.scale, d)
                    loops.lane_dots(work.lanes + c * in_lanes * LANES, tile.ones, 1, work.rows,
                                    in_lanes)
                    if wide:
                        loops.dots(pull + c * d, d, work.rows + STRIDE, d, tile.ones, 1, NULL)
            start += TILE
            continue
        for t in range(TILE):
            tile.factor[t] = tile.weight[t] * tile.inverse[t]
        if wide:
            loops.sample_offsets(work.rows, ld, tile.factor, p.X + start * d, tile.centre,
                                 tile.scale, tile.count, d)
            memset(work.rows + tile.count * ld, 0, (TILE - tile.count) * ld * sizeof(double))
            loops.lane_dots(work.lanes, tile.r, k, tile.factor, 1)
            loops.accumulate(pull, d, tile.r, k, work.rows, ld, d, NULL)
        else:
            loops.offsets(work.rows, tile.factor, tile.x, tile.centre, tile.scale, d)
            loops.lane_dots(work.lanes, tile.r, k, work.rows, 1 + d)
        start += TILE
    for c in range(k):
        for j in range(in_lanes):
            part = 0
            for t in range(LANES):
                part += work.lanes[(c * in_lanes + j) * LANES + t]
            if j:
                pull[c * d + j - 1] = part
            else:
                mass[c] = part
        if tile.expanded:  # move the sums from the centre to the mean
            for j in range(d):
                pull[c * d + j] -= 0.5 * tile.slopes[c * d + j] * mass[c]
    return total


cdef struct SecondOrder:
    Tile tile
    Near near
    double *stack        # the rows of t, for the components that reach the tile
    double *plain        # 1 + d rows (1, u)
    double *root         # of the sample weights
    double *transposed
    Py_ssize_t *index    # for each row of the stack, its place in t
    Py_ssize_t *counting
    double negligible


cdef uintptr_t lay_out_second(SecondOrder *work, uintptr_t unused, Py_ssize_t k, Py_ssize_t d,
                              Py_ssize_t width) noexcept nogil:
    lay_out_tile(&work.tile, &unused, k, d)
    lay_out_near(&work.near, &unused, k, d)
    work.stack = take(&unused, (k * width + 1 + d) * STRIDE)
    work.plain = take(&unused, (1 + d) * STRIDE)
    work.root = take(&unused, STRIDE)
    work.transposed = take(&unused, TILE * padded(max(k * width, 1 + d)))
    work.index = <Py_ssize_t *>take(&unused, k * width)
    work.negligible = NEGLIGIBLE
    work.counting = <Py_ssize_t *>take(&unused, 1 + d)
    return unused


cdef double second_order(SecondOrder *work, const Problem *p, Py_ssize_t width, double *moments,
                         double *outer, Py_ssize_t ld) noexcept nogil:
    """Add what H and D are made of to `moments`, and to the upper triangle of `outer`.

    `moments` (k, 1 + d, 1 + d) gains the weighted sum of r (1, u) (1, u)^T. `outer` gains that of
    t t^T, where t stacks the last `width` entries of r (1, u) over the components. A component is
    left out of t on a tile where r is everywhere below `work.negligible` times its weight.
    """
    cdef Tile *tile = &work.tile
    cdef Py_ssize_t k = p.k, d = p.d, side = k * width, start = 0, t, c, i, j, used
    cdef double *rows
    cdef double total = 0
    prepare(tile, p)
    prepare_near(&work.near, tile, p)  # Newton steps near a transition need the last digits
    for j in range(1 + d):
        work.counting[j] = j
    while start < p.n:
        choose_near(&work.near, tile, p, start, log(NEGLIGIBLE))
        total += load(tile, start)
        for t in range(TILE):
            work.root[t] = sqrt(tile.weight[t])
        # The stack fills from its end, so that where the row r is not wanted, the next component
        # overwrites it. With a width of 0, each overwrites the last altogether.
        used = side
        for i in range(work.near.problem.k - 1, -1, -1):
            c = work.near.listed[i]
            if not loops.share(tile.factor, tile.r + i * STRIDE, tile.inverse, work.root,
                               NEGLIGIBLE * p.weights[c]):
                continue
            rows = work.stack + (used - width) * STRIDE
            loops.offsets(rows, tile.factor, tile.x, p.means + c * d, tile.scale, d)
            loops.offsets(work.plain, work.root, tile.x, p.means + c * d, tile.scale, d)
            add_products(moments + c * (1 + d) * (1 + d), 1 + d, rows, work.plain, 1 + d,
                         work.counting, work.transposed)
            if work.negligible > NEGLIGIBLE and not loops.share(
                tile.factor, tile.r + i * STRIDE, tile.inverse, work.root,
                work.negligible * p.weights[c]
            ):
                continue
            used -= width
            for j in range(width):
                work.index[used + j] = c * width + j
        if used < side:
            rows = work.stack + (used + 1 + d - width) * STRIDE
            add_products(outer, ld, rows, rows, side - used, work.index + used, work.transposed)
        start += TILE
    for c in range(k):
        mirror(moments + c * (1 + d) * (1 + d), 1 + d)
    return total


cdef double links(Tile *tile, const Problem *p, unsigned char *linked) noexcept nogil:
    """Set bit c of row a where c has a share in a sample whose likeliest component is a."""
    cdef Py_ssize_t k = p.k, ld = (k + 7) // 8, start = 0, t, c
    cdef Py_ssize_t labels[TILE]
    cdef double total = 0
    prepare(tile, p)
    while start < p.n:
        total += load(tile, start)
        find_likeliest(tile, labels)
        for c in range(k):  # half the threshold, so that rounding hides no link from second_order
            if loops.share(tile.factor, tile.r + c * STRIDE, tile.inverse, tile.ones,
                           NEGLIGIBLE / 2 * p.weights[c]):
                for t in range(tile.count):
                    if tile.factor[t] > 0:
                        linked[labels[t] * ld + c // 8] |= 1 << c % 8
        start += TILE
    return total
