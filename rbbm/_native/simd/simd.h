/* The innermost loops of the kernels, as one table of pointers per instruction set.
 *
 * A tile holds RBBM_TILE samples, one in each vector lane. It is stored as rows: one row per
 * coordinate or per component, RBBM_STRIDE doubles apart, and aligned to 64 bytes. */
#ifndef RBBM_SIMD_H
#define RBBM_SIMD_H

#include <stddef.h>

#define RBBM_TILE 64
/* One cache line of padding, so that a column of rows does not fall into a few cache sets. */
#define RBBM_STRIDE (RBBM_TILE + 8)
/* The doubles in the widest vector. */
#define RBBM_LANES 8
#define RBBM_COLUMN_STEP 16

/* Where a tile of d coordinates has missing cells. The caller sets the first five members. A
 * precision or a sum that goes with it is an aligned (d + 1, ld), and a mean (ld), with zeros past
 * the d coordinates. */
typedef struct {
    ptrdiff_t d, ld;       /* ld is a multiple of RBBM_LANES above d. */
    double *samples;       /* (RBBM_TILE, ld) is the tile transposed, with zeros past d. */
    double *scratch;       /* It is aligned, and has d (ld + 2) RBBM_LANES doubles. */
    int *columns;          /* (RBBM_TILE, d) has each sample's holes in rising order, and then d. */
    int counts[RBBM_TILE]; /* These are the numbers of holes. */
    int order[RBBM_TILE];  /* The `n_incomplete` samples that have any, the most first. */
    int n_incomplete;
} rbbm_holes;

typedef struct {
    const char *name;

    /* out[c] = bias[c] + sum_j a[c * d + j] * z[j], for each of k rows c. */
    void (*product)(double *out, const double *z, const double *a, const double *bias,
                    ptrdiff_t k, ptrdiff_t d);

    /* out[c] = bias[c] - sum_j (scale * (x[j] - means[c * d + j]))^2. */
    void (*distances)(double *out, const double *x, const double *means, const double *bias,
                      double scale, ptrdiff_t k, ptrdiff_t d);

    /* Per sample: replace k logits by exp(logit - largest), and give their log-sum-exp and the
     * factor that makes them sum to one. */
    void (*softmax)(double *rows, double *log_total, double *inverse, ptrdiff_t k);

    /* `product` and then `softmax`, a few samples at a time so that the rows stay in cache.
     * `next`, unless it is NULL, holds the RBBM_TILE * d doubles that will be read next. */
    void (*product_softmax)(double *out, const double *z, const double *a, const double *bias,
                            ptrdiff_t k, ptrdiff_t d, double *log_total, double *inverse,
                            const double *next);

    /* out[j * ldo + i] = in[i * ldi + j], for i < m and j < n. Neither need be aligned. */
    void (*transpose)(double *out, ptrdiff_t ldo, const double *in, ptrdiff_t ldi, ptrdiff_t m,
                      ptrdiff_t n);

    /* z[j] = scale * (x[j] - centre[j]), and norm2 = sum_j z[j]^2. z may be x. */
    void (*centred)(double *z, double *norm2, const double *x, const double *centre, double scale,
                    ptrdiff_t d);

    /* out[0] = factor and out[1 + j] = factor * scale * (x[j] - mean[j]). */
    void (*offsets)(double *out, const double *factor, const double *x, const double *mean,
                    double scale, ptrdiff_t d);

    /* The next three take aligned columns of m doubles, a multiple of RBBM_COLUMN_STEP.
     *
     * out = base + bias + sum_j eta[j] * columns[j], or its exponential, at most exp(640). */
    void (*linear)(double *out, const double *base, const double *columns, const double *eta,
                   double bias, ptrdiff_t width, ptrdiff_t m, int exponentiate);

    /* With p = sum_c weights[c] * densities[c], inverse = 1 / p. Returns the sum of repeats *
     * log(p), or NaN unless p is within 1e75 of 1. The first `n_single` repeats are 1. */
    double (*log_mixture)(double *inverse, double *const *densities, const double *weights,
                          ptrdiff_t k, const double *repeats, ptrdiff_t n_single, ptrdiff_t m);

    /* With r = density * weight * inverse, out holds the sums of repeats * r times each of the
     * `width` columns, times 1, and times r. `scratch` is one column. */
    void (*weighted_sums)(double *out, const double *density, double weight, const double *inverse,
                          const double *repeats, const double *columns, ptrdiff_t width,
                          ptrdiff_t m, double *scratch);

    /* out = log B(a, b), which does not cancel when one shape is far the larger. The arrays are
     * aligned, and padded to whole vectors with positive numbers. */
    void (*log_betas)(double *out, const double *a, const double *b, ptrdiff_t count);

    /* Sample by sample: out[t * ld + j] = factor[t] * scale * (X[t * d + j] - centre[j]). */
    void (*sample_offsets)(double *out, ptrdiff_t ld, const double *factor, const double *X,
                           const double *centre, double scale, ptrdiff_t count, ptrdiff_t d);

    /* out = r * inverse * factor, but zero where r * inverse <= least. Returns whether any
     * sample is above it. */
    int (*share)(double *out, const double *r, const double *inverse, const double *factor,
                 double least);

    /* The RBBM_LANES doubles at out + (i * nb + j) * RBBM_LANES gain <a[i], b[j]> between them. */
    void (*lane_dots)(double *out, const double *a, ptrdiff_t na, const double *b, ptrdiff_t nb);

    /* out[i * ld + j] += sum_t a[i][t] * b[t * ldb + j], for i < m and j < n, where the rows of b
     * are aligned and padded to whole vectors. With `index`, which rises, i and j are mapped
     * through it, and the entries with j < i keep their values. */
    void (*accumulate)(double *out, ptrdiff_t ld, const double *a, ptrdiff_t m, const double *b,
                       ptrdiff_t ldb, ptrdiff_t n, const ptrdiff_t *index);

    /* out[j * ld + i] += <a[i], b[j]>. With `index`, na equals nb, i and j are
     * mapped through it, and the entries with i < j keep their values. */
    void (*dots)(double *out, ptrdiff_t ld, const double *a, ptrdiff_t na, const double *b,
                 ptrdiff_t nb, const ptrdiff_t *index);

    /* row = x[d] - sum_j (scale * (x[j] - point[j]))^2. Returns its largest entry. */
    double (*kernel_logits)(double *row, const double *x, const double *point, double scale,
                          ptrdiff_t d);

    /* row = exp(row - shift), where row <= shift + 640. Returns its sum. */
    double (*exp_row)(double *row, double shift);

    /* out = bias + factor * |root (x - mean)|^2, where `root` (d, d) is lower triangular, or is
     * given by its `diagonal`. `z` is d rows of scratch. */
    void (*mahalanobis)(double *out, const double *x, const double *mean, const double *root,
                        ptrdiff_t d, int diagonal, double bias, double factor, double *z);

    /* With z = (1, x - mean), the RBBM_LANES doubles at entry (i, j) of `lanes` gain the sum of
     * r z[i] z[j] between them, for j >= i. If `diagonal`, the entries are those of z and then
     * the squares of x - mean. `scratch` is 2 (1 + d) rows. */
    void (*scatter)(double *lanes, const double *x, const double *mean, const double *r,
                    ptrdiff_t d, int diagonal, double *scratch);

    /* out = a^T diag(weights) b, all (d, d) and apart. NULL stands for weights of 1. */
    void (*crossproduct)(double *out, const double *a, const double *weights, const double *b,
                         ptrdiff_t d);

    /* out = log(x), where x > 0. */
    void (*log_row)(double *out, const double *x);

    /* Three rows: the log gamma function of x + shift > 0, and its two derivatives. */
    void (*log_gammas)(double *out, const double *x, double shift);

    /* `softmax` of the k rows listed in `reached`, in which exp(logit - largest) counts as 0 up to
     * exp(least[c]), with least >= -650. Those that have anything left stay in the list, and their
     * number is returned. The others keep their logits. */
    ptrdiff_t (*sparse_softmax)(double *rows, double *log_total, double *inverse, ptrdiff_t k,
                                const double *least, ptrdiff_t *reached);

    /* The least and the greatest of a row. */
    void (*extremes)(double *out, const double *row);

    /* out = r * factor. Unless NULL, the RBBM_LANES doubles at `lanes` share its sum. */
    void (*weigh)(double *out, double *lanes, const double *r, const double *factor);

    /* The next three take k symmetric matrices (d, d). `scratch` is aligned, and has
     * 2 (d + 1) d RBBM_LANES doubles, or (d + 1) d (k + RBBM_LANES) if that is more. */

    /* The inverses of the lower Cholesky factors, with zeros above the diagonal, and the diagonals
     * of the inverses. Where a matrix is not positive definite, they are not finite. */
    void (*inverse_roots)(double *roots, double *precisions, const double *matrices, ptrdiff_t ld,
                          ptrdiff_t k, ptrdiff_t d, double *scratch);

    /* Each matrix is given in its own `axes`, which are rows. They become its eigenvectors, and
     * `spreads` its eigenvalues. Jacobi's method gains from axes that are nearly right already,
     * and keeps the digits of small eigenvalues where the columns' units differ widely. */
    void (*diagonalise)(double *spreads, double *axes, const double *matrices, ptrdiff_t k,
                        ptrdiff_t d, double *scratch);

    /* All are given in the same `axes`. One sweep turns each pair of those by the angle that suits
     * the `variances` best (Flury 1984), and `spreads` become the matrices' new diagonals. */
    void (*common_sweep)(double *spreads, double *axes, const double *matrices,
                         const double *variances, ptrdiff_t k, ptrdiff_t d, double *scratch);

    /* In the next six, a missing cell is NaN.
     *
     * The number of missing cells in each sample. Returns whether there are any. */
    int (*count_missing)(double *counts, const double *x, ptrdiff_t d);

    /* A diagonal `mahalanobis` on the cells that are there. `log_dets` is the sum of the
     * `log_variances` of the others. */
    void (*observed_mahalanobis)(double *out, double *log_dets, const double *x, const double *mean,
                                 const double *root, const double *log_variances, ptrdiff_t d,
                                 double bias, double factor);

    /* A diagonal `scatter` with the `weights`, in which a missing cell is at the mean, and adds r
     * times its variance to the squares. */
    void (*observed_scatter)(double *lanes, const double *x, const double *mean,
                             const double *variances, const double *weights, const double *r,
                             ptrdiff_t d);

    /* Describe the tile x in `holes`. */
    void (*list_holes)(rbbm_holes *holes, const double *x);

    /* `completed` is x with each missing cell at its conditional mean, and a row of scratch.
     * `log_dets` is a row with the log determinants of the conditional covariances. */
    void (*complete)(double *completed, double *log_dets, const rbbm_holes *holes, const double *x,
                     const double *mean, const double *precision);

    /* The lower triangle of `sums` gains r times each conditional covariance. Row d is scratch. */
    void (*add_covariances)(double *sums, const rbbm_holes *holes, const double *r,
                            const double *precision);

    /* The doubles in a vector of this instruction set. */
    ptrdiff_t lanes;

    /* Three rows: log gamma(shape + counts) - log gamma(shape), and its two derivatives in
     * log(shape). `origin` is the three `log_gammas` of the shape. */
    void (*log_rising)(double *out, const double *counts, double shape, const double *origin);

    /* In the next five, a table or a histogram has a row for each count, `ld` apart. An entry is k
     * doubles, padded and aligned to `lanes`, as are `shapes`, `first` and `second`.
     *
     * places = first + ld * counts. Returns the largest count, or infinity if one is no count. */
    double (*table_places)(ptrdiff_t *places, const double *counts, ptrdiff_t first, ptrdiff_t ld);

    /* For the counts from `start` to before `end`, the table becomes `sign` times the log rising
     * factorials of the shapes, and the histogram 0. The table must be filled up to `start`. */
    void (*extend_rising)(double *table, double *histogram, ptrdiff_t ld, const double *shapes,
                          double sign, ptrdiff_t k, ptrdiff_t start, ptrdiff_t end);

    /* out[c][t] += sum_j table[places[j][t] + c], for m rows of places. */
    void (*look_up)(double *out, const double *table, const ptrdiff_t *places, ptrdiff_t m,
                    ptrdiff_t k);

    /* histogram[places[j][t] + c] += r[c][t], for m rows of places. A row that is NULL is 0. */
    void (*tally)(double *histogram, const double *const *r, const ptrdiff_t *places, ptrdiff_t m,
                  ptrdiff_t k);

    /* The two derivatives of `log_rising`, summed over the histogram's counts before `end`. The
     * histogram starts again from 0. */
    void (*rising_derivatives)(double *first, double *second, double *histogram, ptrdiff_t ld,
                               const double *shapes, ptrdiff_t k, ptrdiff_t end);

    /* Whether d rows, which are `step` rows apart, hold only 0 and 1. */
    int (*are_indicators)(const double *x, ptrdiff_t step, ptrdiff_t d);

    /* In the next two, `cell` is a row of counts x and one of exposures e, and u = odds * e.
     *
     * logs = log(1 + u), and out += x * log_odds - (x + size) * logs. */
    void (*exposed_density)(double *out, double *logs, const double *cell, double size, double odds,
                            double log_odds);

    /* Four times RBBM_LANES doubles gain the sums of r times (x - size u) / (1 + u),
     * (x + size) u / (1 + u)^2, u / (1 + u) and `logs`. */
    void (*exposed_sums)(double *lanes, const double *r, const double *logs, const double *cell,
                         double size, double odds);
} rbbm_loops;

/* The loops that this CPU can run, fastest first; NULL past the last. */
const rbbm_loops *rbbm_supported_loops(int position);

#endif
