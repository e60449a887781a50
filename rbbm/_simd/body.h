/* The one body of the loops that simd.h describes. Each instruction set includes it once, after
 * defining LANES, NAME and TABLE. */
#include "simd.h"
#include "vector.h"

#define VECTORS (RBBM_TILE / LANES)
#define ROW(base, row) ((vec *)((base) + (row) * RBBM_STRIDE))

/* Up to three rows by four vectors: twelve sums, which fit in sixteen registers. */
INLINE void product_block(double *out, const double *z, const double *a, const double *bias,
                          ptrdiff_t d, const int rows) {
    vec sum[3][4];
    UNROLL for (int c = 0; c < rows; c++)
        UNROLL for (int t = 0; t < 4; t++) sum[c][t] = splat(bias[c]);
    for (ptrdiff_t j = 0; j < d; j++)
        UNROLL for (int t = 0; t < 4; t++)
            UNROLL for (int c = 0; c < rows; c++) sum[c][t] += a[c * d + j] * ROW(z, j)[t];
    UNROLL for (int c = 0; c < rows; c++)
        UNROLL for (int t = 0; t < 4; t++) ROW(out, c)[t] = sum[c][t];
}

static void product(double *out, const double *z, const double *a, const double *bias,
                    ptrdiff_t k, ptrdiff_t d) {
    for (int t = 0; t < RBBM_TILE; t += 4 * LANES) {
        ptrdiff_t c = 0;
        for (; c + 3 <= k; c += 3)
            product_block(out + c * RBBM_STRIDE + t, z + t, a + c * d, bias + c, d, 3);
        for (; c < k; c++)
            product_block(out + c * RBBM_STRIDE + t, z + t, a + c * d, bias + c, d, 1);
    }
}

INLINE void subtract_squares(vec sum[4], const double *x, const double *mean, double scale,
                             ptrdiff_t d) {
    for (ptrdiff_t j = 0; j < d; j++)
        UNROLL for (int t = 0; t < 4; t++) {
            vec offset = (ROW(x, j)[t] - mean[j]) * scale;
            sum[t] -= offset * offset;
        }
}

static void distances(double *out, const double *x, const double *means, const double *bias,
                      double scale, ptrdiff_t k, ptrdiff_t d) {
    for (ptrdiff_t c = 0; c < k; c++)
        for (int t = 0; t < VECTORS; t += 4) {
            vec sum[4];
            UNROLL for (int i = 0; i < 4; i++) sum[i] = splat(bias[c]);
            subtract_squares(sum, x + t * LANES, means + c * d, scale, d);
            UNROLL for (int i = 0; i < 4; i++) ROW(out, c)[t + i] = sum[i];
        }
}

static void softmax(double *rows, double *log_total, double *inverse, ptrdiff_t k) {
    vec top[VECTORS], total[VECTORS];
    UNROLL for (int t = 0; t < VECTORS; t++) top[t] = ROW(rows, 0)[t], total[t] = splat(0.0);
    for (ptrdiff_t c = 1; c < k; c++)
        UNROLL for (int t = 0; t < VECTORS; t++) top[t] = vmax(top[t], ROW(rows, c)[t]);
    for (ptrdiff_t c = 0; c < k; c++)
        for (int t = 0; t < VECTORS; t += 4) {
            vec x[4], *row = ROW(rows, c) + t;
            UNROLL for (int i = 0; i < 4; i++) x[i] = row[i] - top[t + i];
            vexp(x, 4);
            UNROLL for (int i = 0; i < 4; i++) row[i] = x[i], total[t + i] += x[i];
        }
    for (int t = 0; t < VECTORS; t++) {
        ROW(log_total, 0)[t] = top[t] + vlog(total[t]);
        ROW(inverse, 0)[t] = 1.0 / total[t];
    }
}

static void offsets(double *out, const double *factor, const double *x, const double *mean,
                    double scale, ptrdiff_t d) {
    for (int t = 0; t < VECTORS; t++) ROW(out, 0)[t] = ROW(factor, 0)[t];
    for (ptrdiff_t j = 0; j < d; j++) {
        const double origin = mean[j];
        for (int t = 0; t < VECTORS; t++)
            ROW(out, 1 + j)[t] = ((ROW(x, j)[t] - origin) * scale) * ROW(factor, 0)[t];
    }
}

/* Up to four rows of a, from row i, against up to three rows of b, from row j. */
INLINE void dots_block(double *out, ptrdiff_t ld, const double *a, ptrdiff_t i, const double *b,
                       ptrdiff_t j, const ptrdiff_t *index, const int na, const int nb) {
    vec sum[3][4] = {{{0}}};
    _Pragma("GCC unroll 1") for (int t = 0; t < VECTORS; t++)
        UNROLL for (int p = 0; p < na; p++)
            UNROLL for (int q = 0; q < nb; q++) sum[q][p] += ROW(a, i + p)[t] * ROW(b, j + q)[t];
    UNROLL for (int q = 0; q < nb; q++) {
        double dot[4];
        sum_lanes4(dot, sum[q]);
        if (index)
            UNROLL for (int p = 0; p < na; p++) out[index[j + q] * ld + index[i + p]] += dot[p];
        else
            UNROLL for (int p = 0; p < na; p++) out[(j + q) * ld + i + p] += dot[p];
    }
}

INLINE void dots_strip(double *out, ptrdiff_t ld, const double *a, ptrdiff_t na, const double *b,
                       ptrdiff_t j, const ptrdiff_t *index, const int nb) {
    ptrdiff_t i = index ? j : 0;
    for (; i + 4 <= na; i += 4) dots_block(out, ld, a, i, b, j, index, 4, nb);
    if (na - i == 3) dots_block(out, ld, a, i, b, j, index, 3, nb);
    if (na - i == 2) dots_block(out, ld, a, i, b, j, index, 2, nb);
    if (na - i == 1) dots_block(out, ld, a, i, b, j, index, 1, nb);
}

static void dots(double *out, ptrdiff_t ld, const double *a, ptrdiff_t na, const double *b,
                 ptrdiff_t nb, const ptrdiff_t *index) {
    ptrdiff_t j = 0;
    for (; j + 3 <= nb; j += 3) dots_strip(out, ld, a, na, b, j, index, 3);
    if (nb - j == 2) dots_strip(out, ld, a, na, b, j, index, 2);
    if (nb - j == 1) dots_strip(out, ld, a, na, b, j, index, 1);
}

static double site_logits(double *row, const double *x, const double *site, double scale,
                          ptrdiff_t d) {
    vec top = splat(-__builtin_inf());
    for (int t = 0; t < VECTORS; t += 4) {
        vec sum[4];
        UNROLL for (int i = 0; i < 4; i++) sum[i] = ROW(x, d)[t + i];
        subtract_squares(sum, x + t * LANES, site, scale, d);
        UNROLL for (int i = 0; i < 4; i++) ROW(row, 0)[t + i] = sum[i];
        top = vmax(top, vmax(vmax(sum[0], sum[1]), vmax(sum[2], sum[3])));
    }
    double largest = top[0];
    UNROLL for (int lane = 1; lane < LANES; lane++)
        largest = top[lane] > largest ? top[lane] : largest;
    return largest;
}

static double exp_row(double *row, double shift) {
    vec total = {0};
    for (int t = 0; t < VECTORS; t += 4) {
        vec x[4];
        UNROLL for (int i = 0; i < 4; i++) x[i] = ROW(row, 0)[t + i] - shift;
        vexp(x, 4);
        UNROLL for (int i = 0; i < 4; i++) ROW(row, 0)[t + i] = x[i];
        total += (x[0] + x[1]) + (x[2] + x[3]);
    }
    return sum_lanes(total);
}

const rbbm_loops TABLE = {NAME, product, distances, softmax, offsets, dots, site_logits, exp_row};
