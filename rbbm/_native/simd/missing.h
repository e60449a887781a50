/* Gaussians on samples with missing cells, which are NaN. A part of body.h.
 *
 * With P the precision, z = x - mean and h the holes of a sample, the missing cells have the
 * conditional covariance C = inverse(P[h, h]) and the conditional mean mean[h] - C P[h, :] z, in
 * which z counts as 0 at the holes. Each lane solves this for one sample. */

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
    transpose(holes->samples, holes->ld, x, RBBM_STRIDE, d, RBBM_TILE);
}

/* The holes of a vector of samples, of which the first has the most, m. The others are filled up
 * to m with the column d, which stands for a cell of variance 1 that is independent of all. */
INLINE void holes_in_lanes(int (*h)[LANES], const rbbm_holes *holes, const int *samples,
                           const int m) {
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const int *columns = holes->columns + samples[lane] * holes->d;
        const int count = holes->counts[samples[lane]], none = holes->d;
        for (int i = 0; i < m; i++) {
            const int column = columns[i];
            h[i][lane] = i == 0 || i < count ? column : none;
        }
    }
}

/* P[h, h] = L D L^T. The lower triangle of `a` (m, m) becomes L, with 1 / D on its diagonal, and
 * the upper triangle becomes D L^T. */
INLINE void factorise(vec *a, int (*h)[LANES], const double *precision, ptrdiff_t ld, const int m) {
    for (int i = 0; i < m; i++) {
        const double *rows[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++) rows[lane] = precision + h[i][lane] * ld;
        for (int j = 0; j <= i; j++) {
            vec entry = {0};
            UNROLL for (int lane = 0; lane < LANES; lane++) entry[lane] = rows[lane][h[j][lane]];
            a[i * m + j] = entry;
        }
        a[i * m + i] += where((bits)(a[i * m + i] == 0), splat(1.0));
    }
    for (int j = 0; j < m; j++) {
        vec pivot = a[j * m + j];
        for (int p = 0; p < j; p++) pivot -= a[j * m + p] * a[p * m + j];
        const vec inverse = a[j * m + j] = 1.0 / pivot;
        int i = j + 1;
        for (; i + 4 <= m; i += 4) { /* Four sums at once hide the latency. */
            vec sum[4];
            UNROLL for (int n = 0; n < 4; n++) sum[n] = a[(i + n) * m + j];
            for (int p = 0; p < j; p++)
                UNROLL for (int n = 0; n < 4; n++) sum[n] -= a[(i + n) * m + p] * a[p * m + j];
            UNROLL for (int n = 0; n < 4; n++)
                a[j * m + i + n] = sum[n], a[(i + n) * m + j] = sum[n] * inverse;
        }
        for (; i < m; i++) {
            vec sum = a[i * m + j];
            for (int p = 0; p < j; p++) sum -= a[i * m + p] * a[p * m + j];
            a[j * m + i] = sum, a[i * m + j] = sum * inverse;
        }
    }
}

/* The logarithm of the product of the diagonal, or NaN unless that is positive. The exponents are
 * added apart from the mantissas, so that one logarithm serves and nothing overflows. */
INLINE vec log_diagonal(const vec *a, const int m) {
    const bits one = (bits)splat(1.0);
    vec product = splat(1.0);
    bits exponent = (bits)splat(ROUNDER), failed = {0};
    for (int i = 0; i < m; i++) {
        failed |= ~(bits)(a[i * m + i] > 0);
        product *= a[i * m + i];
        exponent += ((bits)product >> 52) - 1023;
        product = (vec)(((bits)product & MANTISSA) | one);
    }
    const vec power = (vec)exponent - ROUNDER;
    return (vec)((bits)(vlog(product) + power * (LN2_HIGH + LN2_LOW)) | failed);
}

/* The factors become the whole inverse, by the recurrence of Takahashi, Fagan and Chen. */
INLINE void invert(vec *a, vec *column, const int m) {
    for (int j = m - 1; j >= 0; j--) {
        for (int p = j + 1; p < m; p++) column[p] = a[p * m + j];
        int i = j + 1;
        for (; i + 4 <= m; i += 4) {
            vec sum[4] = {{0}};
            for (int p = j + 1; p < m; p++)
                UNROLL for (int n = 0; n < 4; n++) sum[n] -= a[p * m + i + n] * column[p];
            UNROLL for (int n = 0; n < 4; n++) a[j * m + i + n] = a[(i + n) * m + j] = sum[n];
        }
        for (; i < m; i++) {
            vec sum = {0};
            for (int p = j + 1; p < m; p++) sum -= a[p * m + i] * column[p];
            a[j * m + i] = a[i * m + j] = sum;
        }
        vec diagonal = a[j * m + j];
        for (int p = j + 1; p < m; p++) diagonal -= a[j * m + p] * column[p];
        a[j * m + j] = diagonal;
    }
}

/* slopes = P[h, :] z, as dot products along each sample's own row. `z` is LANES such rows. */
INLINE void slopes_at_holes(vec *slopes, vec *z, const rbbm_holes *holes, const int *samples,
                            int (*h)[LANES], const double *mean, const double *precision,
                            const int m) {
    const ptrdiff_t ld = holes->ld, length = (holes->d + LANES - 1) / LANES;
    for (ptrdiff_t v = 0; v < length; v++)
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            const vec cells = ((const vec *)(holes->samples + samples[lane] * ld))[v];
            z[v * LANES + lane] = where(~is_missing(cells), cells - ((const vec *)mean)[v]);
        }
    for (int i = 0; i < m; i++) {
        vec sum[LANES] = {{0}};
        for (ptrdiff_t v = 0; v < length; v++)
            UNROLL for (int lane = 0; lane < LANES; lane++)
                sum[lane] += ((const vec *)(precision + h[i][lane] * ld))[v] * z[v * LANES + lane];
        transpose_square(sum);
        UNROLL for (int lane = 1; lane < LANES; lane++) sum[0] += sum[lane];
        slopes[i] = sum[0];
    }
}

INLINE void complete_lanes(double *completed, double *log_dets, const rbbm_holes *holes,
                           const int *samples, const double *mean, const double *precision,
                           const int m) {
    vec *y = (vec *)holes->scratch, *a = y + m;
    int h[m][LANES];
    holes_in_lanes(h, holes, samples, m);
    slopes_at_holes(y, a, holes, samples, h, mean, precision, m);
    factorise(a, h, precision, holes->ld, m);
    const vec log_det = log_diagonal(a, m);
    UNROLL for (int lane = 0; lane < LANES; lane++) log_dets[samples[lane]] = log_det[lane];
    for (int i = 1; i < m; i++) {
        vec sum = y[i];
        for (int p = 0; p < i; p++) sum -= a[i * m + p] * y[p];
        y[i] = sum;
    }
    for (int i = m - 1; i >= 0; i--) {
        vec sum = y[i];
        for (int p = m - 1; p > i; p--) sum -= a[i * m + p] * y[p];
        y[i] = sum *= a[i * m + i];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            completed[h[i][lane] * RBBM_STRIDE + samples[lane]] = mean[h[i][lane]] - sum[lane];
    }
}

/* The loops over a few holes are unrolled, since their branches would cost more than their work. */
#define BY_HOLES(m, call)                                                                          \
    switch (m) {                                                                                   \
    case 1: call(1); break;                                                                        \
    case 2: call(2); break;                                                                        \
    case 3: call(3); break;                                                                        \
    case 4: call(4); break;                                                                        \
    default: call(m);                                                                              \
    }

static void complete(double *completed, double *log_dets, const rbbm_holes *holes, const double *x,
                     const double *mean, const double *precision) {
    const int n = holes->n_incomplete;
    __builtin_memcpy(completed, x, holes->d * RBBM_STRIDE * sizeof(double));
    for (int t = 0; t < VECTORS; t++) ROW(log_dets, 0)[t] = splat(0.0);
    for (int first = 0; first < n; first += LANES) {
        int samples[LANES]; /* The lanes past the last sample repeat it. */
        UNROLL for (int lane = 0; lane < LANES; lane++)
            samples[lane] = holes->order[first + lane < n ? first + lane : n - 1];
#define CALL(m) complete_lanes(completed, log_dets, holes, samples, mean, precision, m)
        BY_HOLES(holes->counts[samples[0]], CALL)
#undef CALL
    }
}

INLINE void add_covariance_lanes(double *sums, const rbbm_holes *holes, const int *samples,
                                 vec weight, const double *precision, const int m) {
    vec *column = (vec *)holes->scratch, *a = column + m;
    int h[m][LANES];
    holes_in_lanes(h, holes, samples, m);
    factorise(a, h, precision, holes->ld, m);
    invert(a, column, m);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < m; i++) {
            double *row = sums + h[i][lane] * holes->ld;
            for (int j = 0; j <= i; j++) row[h[j][lane]] += weight[lane] * a[i * m + j][lane];
        }
}

static void add_covariances(double *sums, const rbbm_holes *holes, const double *r,
                            const double *precision) {
    int order[RBBM_TILE], n = 0;
    for (int i = 0; i < holes->n_incomplete; i++) {
        order[n] = holes->order[i];
        n += r[order[n]] != 0;
    }
    for (int first = 0; first < n; first += LANES) {
        int samples[LANES]; /* The lanes past the last sample repeat it, with no weight. */
        vec weight = {0};
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            samples[lane] = order[first + lane < n ? first + lane : n - 1];
            weight[lane] = first + lane < n ? r[samples[lane]] : 0;
        }
#define CALL(m) add_covariance_lanes(sums, holes, samples, weight, precision, m)
        BY_HOLES(holes->counts[samples[0]], CALL)
#undef CALL
    }
}
