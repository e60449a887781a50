/* The one body of the loops that simd.h describes. Each instruction set includes it once, after
 * defining LANES, NAME and TABLE. */
#include "simd.h"
#include "vector.h"

#define VECTORS (RBBM_TILE / LANES)
#define STRIP (4 * LANES)
#define ROW(base, row) ((vec *)((base) + (row) * RBBM_STRIDE))

#include "products.h"

#include "columns.h"
#include "counts.h"
#include "gamma.h"
#include "matrices.h"
#include "missing.h"
#include "normal.h"
#include "sparse.h"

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

/* `softmax` for the four vectors of samples at which the pointers start. */
INLINE void softmax_strip(double *rows, double *log_total, double *inverse, ptrdiff_t k) {
    vec top[4], total[4], odd[4];
    UNROLL for (int t = 0; t < 4; t++) top[t] = odd[t] = ROW(rows, k - 1)[t], total[t] = splat(0.0);
    for (ptrdiff_t c = 0; c + 1 < k; c += 2)
        UNROLL for (int t = 0; t < 4; t++) {
            top[t] = vmax(top[t], ROW(rows, c)[t]);
            odd[t] = vmax(odd[t], ROW(rows, c + 1)[t]);
        }
    UNROLL for (int t = 0; t < 4; t++) top[t] = vmax(top[t], odd[t]);
    for (ptrdiff_t c = 0; c < k; c++) {
        vec x[4], *row = ROW(rows, c);
        UNROLL for (int t = 0; t < 4; t++) x[t] = row[t] - top[t];
        vexp(x, 4);
        UNROLL for (int t = 0; t < 4; t++) row[t] = x[t], total[t] += x[t];
    }
    UNROLL for (int t = 0; t < 4; t++) {
        ROW(log_total, 0)[t] = top[t] + vlog(total[t]);
        ROW(inverse, 0)[t] = 1.0 / total[t];
    }
}

static void softmax(double *rows, double *log_total, double *inverse, ptrdiff_t k) {
    for (int t = 0; t < RBBM_TILE; t += STRIP)
        softmax_strip(rows + t, log_total + t, inverse + t, k);
}

static void product_softmax(double *out, const double *z, const double *a, const double *bias,
                            ptrdiff_t k, ptrdiff_t d, double *log_total, double *inverse,
                            const double *next) {
    for (int t = 0; t < RBBM_TILE; t += STRIP) {
        product_strip(out + t, z + t, a, bias, k, d, next ? next + t * d : NULL,
                      next ? STRIP * d : 0);
        softmax_strip(out + t, log_total + t, inverse + t, k);
    }
}

static void transpose(double *out, ptrdiff_t ldo, const double *in, ptrdiff_t ldi, ptrdiff_t m,
                      ptrdiff_t n) {
    if (n == 1 && ldi == 1) { /* samples of one or two features, in loops that vectorise */
        for (ptrdiff_t i = 0; i < m; i++) out[i] = in[i];
        return;
    }
    if (n == 2 && ldi == 2) {
        for (ptrdiff_t i = 0; i < m; i++) out[i] = in[2 * i], out[ldo + i] = in[2 * i + 1];
        return;
    }
    const ptrdiff_t whole_m = m - m % LANES, whole_n = n - n % LANES;
    for (ptrdiff_t i = 0; i < whole_m; i += LANES)
        for (ptrdiff_t j = 0; j < whole_n; j += LANES) {
            vec square[LANES];
            UNROLL for (int p = 0; p < LANES; p++) square[p] = *(loose *)(in + (i + p) * ldi + j);
            transpose_square(square);
            UNROLL for (int p = 0; p < LANES; p++) *(loose *)(out + (j + p) * ldo + i) = square[p];
        }
    for (ptrdiff_t j = whole_n; j < n; j++)
        for (ptrdiff_t i = 0; i < whole_m; i++) out[j * ldo + i] = in[i * ldi + j];
    for (ptrdiff_t i = whole_m; i < m; i++)
        for (ptrdiff_t j = 0; j < n; j++) out[j * ldo + i] = in[i * ldi + j];
}

static void centred(double *z, double *norm2, const double *x, const double *centre, double scale,
                    ptrdiff_t d) {
    for (int t = 0; t < VECTORS; t += 8) {
        vec sum[8] = {{0}};
        for (ptrdiff_t j = 0; j < d; j++) {
            const double origin = centre[j];
            UNROLL for (int i = 0; i < 8; i++) {
                vec offset = ROW(z, j)[t + i] = (ROW(x, j)[t + i] - origin) * scale;
                sum[i] += offset * offset;
            }
        }
        UNROLL for (int i = 0; i < 8; i++) ROW(norm2, 0)[t + i] = sum[i];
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

static void sample_offsets(double *out, ptrdiff_t ld, const double *factor, const double *X,
                           const double *centre, double scale, ptrdiff_t count, ptrdiff_t d) {
    for (ptrdiff_t t = 0; t < count; t++, out += ld, X += d) {
        const double weight = factor[t];
        ptrdiff_t j = 0;
        for (; j + LANES <= d; j += LANES)
            *(vec *)(out + j) = ((*(loose *)(X + j) - *(loose *)(centre + j)) * scale) * weight;
        for (; j < d; j++) out[j] = ((X[j] - centre[j]) * scale) * weight;
    }
}

static int share(double *out, const double *r, const double *inverse, const double *factor,
                 double least) {
    bits any = {0};
    for (int t = 0; t < VECTORS; t++) {
        vec value = ROW(r, 0)[t] * ROW(inverse, 0)[t];
        bits kept = (bits)(value > splat(least));
        ROW(out, 0)[t] = (vec)(kept & (bits)value) * ROW(factor, 0)[t];
        any |= kept;
    }
    unsigned long long found = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) found |= any[lane];
    return found != 0;
}

static double kernel_logits(double *row, const double *x, const double *point, double scale,
                          ptrdiff_t d) {
    vec top = splat(-__builtin_inf());
    for (int t = 0; t < VECTORS; t += 4) {
        vec sum[4];
        UNROLL for (int i = 0; i < 4; i++) sum[i] = ROW(x, d)[t + i];
        subtract_squares(sum, x + t * LANES, point, scale, d);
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

const rbbm_loops TABLE = {
    NAME, product, distances, softmax, product_softmax, transpose, centred, offsets,
    linear, log_mixture, weighted_sums, log_betas,
    sample_offsets, share, lane_dots, accumulate, dots, kernel_logits, exp_row,
    mahalanobis, scatter, crossproduct, log_row, log_gammas, sparse_softmax, extremes, weigh,
    inverse_roots, diagonalise, common_sweep,
    count_missing, observed_mahalanobis, observed_scatter, list_holes, complete, add_covariances,
    LANES, log_rising, table_places, extend_rising, look_up, tally, rising_derivatives,
    are_indicators, exposed_density, exposed_sums,
};
