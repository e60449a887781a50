/* Gaussians on samples with missing cells, which are NaN. A part of body.h.
 *
 * With P the precision, z = x - mean and h the holes of a sample, the missing cells have the
 * conditional covariance C = inverse(P[h, h]) and the conditional mean mean[h] - C P[h, :] z, in
 * which z counts as 0 at the holes. Each lane solves this for one sample. */

/* These many samples are solved together. Where they fill several vectors, those hide each other's
 * latency. */
#define BATCH RBBM_LANES
#define EACH_PART(v) UNROLL for (int v = 0; v < BATCH / LANES; v++)
typedef vec batch[BATCH / LANES];

INLINE bits is_missing(vec x) { return (bits)(x != x); }

static int count_missing(double *counts, const double *x, ptrdiff_t d) {
    vec most = {0};
    for (int t = 0; t < VECTORS; t += 8) {
        bits count[8] = {{0}}; /* A true comparison is -1. */
        for (ptrdiff_t j = 0; j < d; j++)
            UNROLL for (int i = 0; i < 8; i++) count[i] -= is_missing(ROW(x, j)[t + i]);
        UNROLL for (int i = 0; i < 8; i++) {
            ROW(counts, 0)[t + i] = (vec)(count[i] + (bits)splat(ROUNDER)) - ROUNDER;
            most = (vec)((bits)most | (bits)ROW(counts, 0)[t + i]);
        }
    }
    return !all_below(most, 0);
}

static void observed_mahalanobis(double *out, double *log_dets, const double *x, const double *mean,
                                 const double *root, const double *log_variances, ptrdiff_t d,
                                 double bias, double factor) {
    for (int t = 0; t < VECTORS; t += 4) {
        vec squares[4] = {{0}}, logs[4] = {{0}};
        for (ptrdiff_t j = 0; j < d; j++)
            UNROLL for (int i = 0; i < 4; i++) {
                const vec cell = ROW(x, j)[t + i];
                const vec y = where(~is_missing(cell), (cell - mean[j]) * root[j]);
                squares[i] += y * y;
                logs[i] += where(is_missing(cell), splat(log_variances[j]));
            }
        UNROLL for (int i = 0; i < 4; i++) {
            ROW(out, 0)[t + i] = bias + factor * squares[i];
            ROW(log_dets, 0)[t + i] = logs[i];
        }
    }
}

static void observed_scatter(double *lanes, const double *x, const double *mean,
                             const double *variances, const double *weights, const double *r,
                             ptrdiff_t d) {
    vec mass[2] = {{0}}; /* There are two of each sum, to hide the latency. */
    UNROLL for (int t = 0; t < VECTORS; t++) mass[t % 2] += ROW(weights, 0)[t];
    *(vec *)lanes += mass[0] + mass[1];
    for (ptrdiff_t j = 0; j < d; j++) {
        vec first[2] = {{0}}, second[2] = {{0}}, unseen[2] = {{0}};
        _Pragma("GCC unroll 1") for (int t = 0; t < VECTORS; t += 2)
            UNROLL for (int i = 0; i < 2; i++) {
                const vec cell = ROW(x, j)[t + i], z = where(~is_missing(cell), cell - mean[j]);
                const vec weighted = ROW(weights, 0)[t + i] * z;
                first[i] += weighted, second[i] += weighted * z;
                unseen[i] += where(is_missing(cell), ROW(r, 0)[t + i]);
            }
        *(vec *)(lanes + (1 + j) * RBBM_LANES) += first[0] + first[1];
        *(vec *)(lanes + (1 + d + j) * RBBM_LANES) +=
            second[0] + second[1] + variances[j] * (unseen[0] + unseen[1]);
    }
}

/* Bit t says whether sample t of the row is missing. */
INLINE unsigned long long missing_samples(const double *row) {
    bits place, found = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) place[lane] = 1ull << lane;
    UNROLL for (int t = 0; t < VECTORS; t++)
        found |= is_missing(ROW(row, 0)[t]) & (place << (t * LANES));
    unsigned long long samples = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) samples |= found[lane];
    return samples;
}

static void list_holes(rbbm_holes *holes, const double *x) {
    const ptrdiff_t d = holes->d;
    unsigned long long left = 0;
    for (int t = 0; t < RBBM_TILE; t++) holes->counts[t] = 0;
    for (ptrdiff_t i = 0; i < RBBM_TILE * d; i++) holes->columns[i] = d;
    for (ptrdiff_t j = 0; j < d; j++) {
        unsigned long long samples = missing_samples(x + j * RBBM_STRIDE);
        left |= samples;
        for (; samples; samples &= samples - 1) {
            const int t = __builtin_ctzll(samples);
            holes->columns[t * d + holes->counts[t]++] = j;
        }
    }
    /* This is a bucket sort, in which bucket m is the set of samples that have m holes. */
    unsigned long long buckets[d + 1];
    for (ptrdiff_t m = 0; m <= d; m++) buckets[m] = 0;
    for (unsigned long long samples = left; samples; samples &= samples - 1)
        buckets[holes->counts[__builtin_ctzll(samples)]] |= samples & -samples;
    int n = 0;
    for (ptrdiff_t m = d; m > 0; m--)
        for (unsigned long long samples = buckets[m]; samples; samples &= samples - 1)
            holes->order[n++] = __builtin_ctzll(samples);
    holes->n_incomplete = n;
    for (; n % BATCH; n++) holes->order[n] = holes->order[n - 1]; /* This fills the last batch. */
    transpose(holes->samples, holes->ld, x, RBBM_STRIDE, d, RBBM_TILE);
}

/* The holes of a batch of samples, of which the first has the most, m. The others are filled up to
 * m with the column d, which stands for a cell of variance 1 that is independent of all. */
INLINE void holes_of_batch(int (*h)[BATCH], const rbbm_holes *holes, const int *samples,
                           const int m) {
    for (int i = 0; i < m; i++)
        UNROLL for (int s = 0; s < BATCH; s++) h[i][s] = holes->columns[samples[s] * holes->d + i];
}

/* The lower triangle of `a` (m, m) becomes P[h, h]. */
INLINE void gather_block(batch *a, int (*h)[BATCH], const double *precision, ptrdiff_t ld,
                         const int m) {
    for (int i = 0; i < m; i++)
        EACH_PART(v) {
            const double *rows[LANES];
            UNROLL for (int s = 0; s < LANES; s++) rows[s] = precision + h[i][v * LANES + s] * ld;
            vec entry = {0};
            for (int j = 0; j <= i; j++) {
                UNROLL for (int s = 0; s < LANES; s++) entry[s] = rows[s][h[j][v * LANES + s]];
                a[i * m + j][v] = entry;
            }
            a[i * m + i][v] = entry + where((bits)(entry == 0), splat(1.0));
        }
}

/* sum[n] -= the sum of a[n * lda + p] * b[p * ldb] over p < depth, for n < rows. */
INLINE void subtract_products(batch *sum, batch *a, int lda, batch *b, int ldb, int depth,
                              const int rows) {
    for (int p = 0; p < depth; p++)
        UNROLL for (int n = 0; n < rows; n++)
            EACH_PART(v) sum[n][v] -= a[n * lda + p][v] * b[p * ldb][v];
}

INLINE void factorise_rows(batch *a, int i, int j, const int m, const int rows) {
    batch sum[3];
    UNROLL for (int n = 0; n < rows; n++) EACH_PART(v) sum[n][v] = a[(i + n) * m + j][v];
    subtract_products(sum, a + i * m, m, a + j, m, j, rows);
    UNROLL for (int n = 0; n < rows; n++)
        EACH_PART(v) {
            a[j * m + i + n][v] = sum[n][v];
            a[(i + n) * m + j][v] = sum[n][v] * a[j * m + j][v];
        }
}

/* The matrix L D L^T is given by the lower triangle of `a` (m, m). That becomes L, with 1 / D on
 * its diagonal, and the upper triangle becomes D L^T. */
INLINE void factorise(batch *a, const int m) {
    for (int j = 0; j < m; j++) {
        batch pivot;
        EACH_PART(v) pivot[v] = a[j * m + j][v];
        subtract_products(&pivot, a + j * m, m, a + j, m, j, 1);
        EACH_PART(v) a[j * m + j][v] = 1.0 / pivot[v];
        int i = j + 1;
        for (; i + 3 <= m; i += 3) factorise_rows(a, i, j, m, 3);
        for (; i < m; i++) factorise_rows(a, i, j, m, 1);
    }
}

/* y becomes the solution for the factors in `a`. */
INLINE void solve(batch *y, batch *a, const int m) {
    for (int j = 0; j < m; j++)
        for (int i = j + 1; i < m; i++) EACH_PART(v) y[i][v] -= a[i * m + j][v] * y[j][v];
    for (int j = m - 1; j >= 0; j--) {
        EACH_PART(v) y[j][v] *= a[j * m + j][v];
        for (int i = j - 1; i >= 0; i--) EACH_PART(v) y[i][v] -= a[i * m + j][v] * y[j][v];
    }
}

INLINE void invert_rows(batch *a, batch *column, int i, int j, const int m, const int rows) {
    batch sum[3] = {{{0}}};
    subtract_products(sum, a + i * m + j + 1, m, column + j + 1, 1, m - j - 1, rows);
    UNROLL for (int n = 0; n < rows; n++)
        EACH_PART(v) a[j * m + i + n][v] = a[(i + n) * m + j][v] = sum[n][v];
}

/* The factors become the whole inverse C, from the last column back: C L = L^-T / D is zero below
 * its diagonal. */
INLINE void invert(batch *a, batch *column, const int m) {
    for (int j = m - 1; j >= 0; j--) {
        for (int p = j + 1; p < m; p++) EACH_PART(v) column[p][v] = a[p * m + j][v];
        int i = j + 1;
        for (; i + 3 <= m; i += 3) invert_rows(a, column, i, j, m, 3);
        for (; i < m; i++) invert_rows(a, column, i, j, m, 1);
        batch diagonal;
        EACH_PART(v) diagonal[v] = a[j * m + j][v];
        subtract_products(&diagonal, a + j * m + j + 1, m, column + j + 1, 1, m - j - 1, 1);
        EACH_PART(v) a[j * m + j][v] = diagonal[v];
    }
}

/* The product of the diagonal as mantissa * 2^exponent, so that one logarithm serves and nothing
 * overflows. The exponent is NaN unless every factor is positive. */
INLINE void diagonal_product(vec *mantissas, vec *exponents, batch *a, const int m) {
    EACH_PART(v) {
        vec product = splat(1.0);
        bits power = (bits)splat(ROUNDER), failed = {0};
        for (int i = 0; i < m; i++) {
            failed |= ~(bits)(a[i * m + i][v] > 0);
            product *= a[i * m + i][v];
            power += ((bits)product >> 52) - 1023;
            product = (vec)(((bits)product & MANTISSA) | (bits)splat(1.0));
        }
        mantissas[v] = product, exponents[v] = (vec)((bits)((vec)power - ROUNDER) | failed);
    }
}

/* slopes = P[h, :] z, as dot products along each sample's own row. `z` is BATCH such rows. */
INLINE void slopes_at_holes(batch *slopes, vec *z, const rbbm_holes *holes, const int *samples,
                            int (*h)[BATCH], const double *mean, const double *precision,
                            const int m) {
    const ptrdiff_t ld = holes->ld, length = (holes->d + LANES - 1) / LANES;
    for (ptrdiff_t j = 0; j < length; j++)
        UNROLL for (int s = 0; s < BATCH; s++) {
            const vec cells = ((const vec *)(holes->samples + samples[s] * ld))[j];
            z[j * BATCH + s] = where(~is_missing(cells), cells - ((const vec *)mean)[j]);
        }
    for (int i = 0; i < m; i++) {
        vec sum[BATCH];
        const vec *rows[BATCH];
        UNROLL for (int s = 0; s < BATCH; s++) {
            rows[s] = (const vec *)(precision + h[i][s] * ld);
            sum[s] = rows[s][0] * z[s];
        }
        for (ptrdiff_t j = 1; j < length; j++)
            UNROLL for (int s = 0; s < BATCH; s++) sum[s] += rows[s][j] * z[j * BATCH + s];
        UNROLL for (int s = 0; s < BATCH; s += 4) sum_lanes4((double *)slopes[i] + s, sum + s);
    }
}

INLINE void complete_batch(double *completed, vec *mantissas, vec *exponents,
                           const rbbm_holes *holes, const int *samples, const double *mean,
                           const double *precision, const int m) {
    batch *y = (batch *)holes->scratch, *a = y + m;
    int h[m][BATCH];
    holes_of_batch(h, holes, samples, m);
    slopes_at_holes(y, (vec *)a, holes, samples, h, mean, precision, m);
    gather_block(a, h, precision, holes->ld, m);
    factorise(a, m);
    solve(y, a, m);
    diagonal_product(mantissas, exponents, a, m);
    for (int i = 0; i < m; i++)
        UNROLL for (int s = 0; s < BATCH; s++)
            completed[h[i][s] * RBBM_STRIDE + samples[s]] = mean[h[i][s]] - ((double *)y[i])[s];
}

/* The loops over a few holes are unrolled, since their branches would cost more than their work. */
#define BY_HOLES(m, call)                                                                          \
    switch (m) {                                                                                   \
    case 1: call(1); break;                                                                        \
    case 2: call(2); break;                                                                        \
    case 3: call(3); break;                                                                        \
    default: call(m);                                                                              \
    }

static void complete(double *completed, double *log_dets, const rbbm_holes *holes, const double *x,
                     const double *mean, const double *precision) {
    const int n = holes->n_incomplete;
    vec mantissas[VECTORS], exponents[VECTORS];
    __builtin_memcpy(completed, x, holes->d * RBBM_STRIDE * sizeof(double));
    for (int first = 0; first < n; first += BATCH) {
        const int *samples = holes->order + first, t = first / LANES;
#define CALL(m)                                                                                    \
    complete_batch(completed, mantissas + t, exponents + t, holes, samples, mean, precision, m)
        BY_HOLES(holes->counts[samples[0]], CALL)
#undef CALL
    }
    __builtin_memset(log_dets, 0, RBBM_TILE * sizeof(double));
    for (int t = 0; t * LANES < n; t++) {
        const vec logs = vlog(mantissas[t]) + exponents[t] * (LN2_HIGH + LN2_LOW);
        UNROLL for (int s = 0; s < LANES; s++) log_dets[holes->order[t * LANES + s]] = logs[s];
    }
}

INLINE void add_batch_covariances(double *sums, const rbbm_holes *holes, const int *samples,
                                  const vec *weights, const double *precision, const int m) {
    batch *column = (batch *)holes->scratch, *a = column + m;
    int h[m][BATCH];
    holes_of_batch(h, holes, samples, m);
    gather_block(a, h, precision, holes->ld, m);
    factorise(a, m);
    invert(a, column, m);
    for (int i = 0; i < m; i++)
        EACH_PART(v) {
            double *rows[LANES];
            UNROLL for (int s = 0; s < LANES; s++) rows[s] = sums + h[i][v * LANES + s] * holes->ld;
            for (int j = 0; j <= i; j++) {
                const vec terms = weights[v] * a[i * m + j][v];
                UNROLL for (int s = 0; s < LANES; s++) rows[s][h[j][v * LANES + s]] += terms[s];
            }
        }
}

static void add_covariances(double *sums, const rbbm_holes *holes, const double *r,
                            const double *precision) {
    int order[RBBM_TILE], n = 0;
    vec weights[VECTORS];
    for (int i = 0; i < holes->n_incomplete; i++) {
        order[n] = holes->order[i];
        ((double *)weights)[n] = r[order[n]];
        n += r[order[n]] != 0;
    }
    /* The last batch is filled with copies that have no weight. */
    for (; n % BATCH; n++) order[n] = order[n - 1], ((double *)weights)[n] = 0;
    for (int first = 0; first < n; first += BATCH) {
#define CALL(m)                                                                                    \
    add_batch_covariances(sums, holes, order + first, weights + first / LANES, precision, m)
        BY_HOLES(holes->counts[order[first]], CALL)
#undef CALL
    }
}
