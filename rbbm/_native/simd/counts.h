/* Overdispersed counts, a part of body.h. The tables have components in the lanes, since then one
 * load looks a count up for all of them. */

static double table_places(ptrdiff_t *places, const double *counts, ptrdiff_t first, ptrdiff_t ld) {
    vec most[4] = {{0}};
    bits faulty = {0};
    for (int t = 0; t < VECTORS; t += 4)
        UNROLL for (int i = 0; i < 4; i++) {
            const vec count = ROW(counts, 0)[t + i];
            const vec place = count * (double)ld + (ROUNDER + first);
            faulty |= (bits)((count + ROUNDER) - ROUNDER != count) | (bits)(count < 0);
            most[i] = vmax(most[i], count);
            ((vec *)places)[t + i] = (vec)((bits)place - (bits)splat(ROUNDER));
        }
    const vec top = vmax(vmax(most[0], most[1]), vmax(most[2], most[3]));
    double largest = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const double count = faulty[lane] ? __builtin_inf() : top[lane];
        largest = count > largest ? count : largest;
    }
    return largest;
}

static void extend_rising(double *table, double *histogram, ptrdiff_t ld, const double *shapes,
                          double sign, ptrdiff_t k, ptrdiff_t start, ptrdiff_t end) {
    for (ptrdiff_t c = 0; c < k; c += LANES) {
        const vec shape = *(const vec *)(shapes + c);
        vec sum = start ? *(vec *)(table + (start - 1) * ld + c) : splat(0.0);
        for (ptrdiff_t n = start; n < end; n++) {
            if (n) sum += sign * vlog(shape + (double)(n - 1));
            *(vec *)(table + n * ld + c) = sum;
            *(vec *)(histogram + n * ld + c) = splat(0.0);
        }
    }
}

static void look_up(double *out, const double *table, const ptrdiff_t *places, ptrdiff_t m,
                    ptrdiff_t k) {
    for (ptrdiff_t c = 0; c < k; c += LANES)
        for (int t = 0; t < RBBM_TILE; t += 8) {
            vec sum[8] = {{0}};
            for (ptrdiff_t j = 0; j < m; j++)
                UNROLL for (int i = 0; i < 8; i++)
                    sum[i] += *(const vec *)(table + c + places[j * RBBM_STRIDE + t + i]);
            UNROLL for (int i = 0; i < 8; i += LANES) {
                transpose_square(sum + i);
                UNROLL for (int p = 0; p < LANES; p++)
                    if (c + p < k) *ROW(out + t + i, c + p) += sum[i + p];
            }
        }
}

static void tally(double *histogram, const double *const *r, const ptrdiff_t *places, ptrdiff_t m,
                  ptrdiff_t k) {
    for (ptrdiff_t c = 0; c < k; c += LANES)
        for (int t = 0; t < RBBM_TILE; t += 8) {
            vec weights[8];
            UNROLL for (int i = 0; i < 8; i += LANES) {
                UNROLL for (int p = 0; p < LANES; p++)
                    weights[i + p] = c + p < k && r[c + p] ? *ROW(r[c + p] + t + i, 0) : splat(0.0);
                transpose_square(weights + i);
            }
            for (ptrdiff_t j = 0; j < m; j++)
                UNROLL for (int i = 0; i < 8; i++)
                    *(vec *)(histogram + c + places[j * RBBM_STRIDE + t + i]) += weights[i];
        }
}

/* The factor a + n is in the rising factorial of every count above n. */
static void rising_derivatives(double *first, double *second, double *histogram, ptrdiff_t ld,
                               const double *shapes, ptrdiff_t k, ptrdiff_t end) {
    for (ptrdiff_t c = 0; c < k; c += LANES) {
        const vec shape = *(const vec *)(shapes + c);
        vec above = {0}, slope = {0}, bend = {0};
        for (ptrdiff_t n = end - 1; n >= 0; n--) {
            const vec inverse = 1.0 / (shape + (double)n), term = above * (shape * inverse);
            slope += term, bend += term * ((double)n * inverse);
            above += *(vec *)(histogram + n * ld + c);
            *(vec *)(histogram + n * ld + c) = splat(0.0);
        }
        *(vec *)(first + c) = slope, *(vec *)(second + c) = bend;
    }
}

static int are_indicators(const double *x, ptrdiff_t step, ptrdiff_t d) {
    for (ptrdiff_t j = 0; j < d; j++) {
        bits other = {0};
        UNROLL for (int t = 0; t < VECTORS; t++) {
            const vec cell = ROW(x, j * step)[t];
            other |= (bits)(cell * cell != cell);
        }
        if (!all_below((vec)other, 0)) return 0;
    }
    return 1;
}

static void exposed_density(double *out, double *logs, const double *cell, double size, double odds,
                            double log_odds) {
    UNROLL for (int t = 0; t < VECTORS; t++) ROW(logs, 0)[t] = vlog(1.0 + odds * ROW(cell, 1)[t]);
    for (int t = 0; t < VECTORS; t++)
        ROW(out, 0)[t] += ROW(cell, 0)[t] * log_odds - (ROW(cell, 0)[t] + size) * ROW(logs, 0)[t];
}

static void exposed_sums(double *lanes, const double *r, const double *logs, const double *cell,
                         double size, double odds) {
    vec sum[4] = {{0}};
    for (int t = 0; t < VECTORS; t++) {
        const vec count = ROW(cell, 0)[t], u = odds * ROW(cell, 1)[t];
        const vec inverse = 1.0 / (1.0 + u), weight = ROW(r, 0)[t] * inverse;
        sum[0] += weight * (count - size * u);
        sum[1] += weight * u * (count + size) * inverse;
        sum[2] += weight * u;
        sum[3] += ROW(r, 0)[t] * ROW(logs, 0)[t];
    }
    UNROLL for (int i = 0; i < 4; i++) *(vec *)(lanes + i * RBBM_LANES) += sum[i];
}
