/* Vector types and functions, in the vector extension that GCC and Clang share.
 * The including file defines LANES and, where it has one, the instruction MAX_INSTRUCTION. */

typedef double vec __attribute__((vector_size(8 * LANES), may_alias));
typedef double loose __attribute__((vector_size(8 * LANES), may_alias, aligned(8)));
typedef unsigned long long bits __attribute__((vector_size(8 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

INLINE vec splat(double x) { return x - (vec){0}; }

/* x in the lanes where a comparison holds, and 0 in the others. */
INLINE vec where(bits condition, vec x) { return (vec)(condition & (bits)x); }

INLINE vec vmax(vec a, vec b) {
#ifdef MAX_INSTRUCTION
    return MAX_INSTRUCTION(a, b);
#else
    bits larger = (bits)(a > b);
    return (vec)((larger & (bits)a) | (~larger & (bits)b));
#endif
}

INLINE vec vsqrt(vec a) {
#if LANES == 8
    return _mm512_sqrt_pd(a);
#elif LANES == 4
    return _mm256_sqrt_pd(a);
#else
    return (vec){__builtin_sqrt(a[0]), __builtin_sqrt(a[1])};
#endif
}

/* Whether every lane is at most `bound`. NaN is not. */
INLINE int all_below(vec a, double bound) {
#if LANES == 8
    return _mm512_cmp_pd_mask(a, splat(bound), _CMP_LE_OQ) == 0xff;
#elif LANES == 4
    return _mm256_movemask_pd((__m256d)(a <= splat(bound))) == 0xf;
#else
    return a[0] <= bound && a[1] <= bound;
#endif
}

INLINE double sum_lanes(vec a) {
    double sum = a[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) sum += a[lane];
    return sum;
}

/* The lane sums of four vectors at once, which shares the shuffles. */
INLINE void sum_lanes4(double out[4], const vec a[4]) {
#if LANES >= 4
    __m256d q[4];
    UNROLL for (int i = 0; i < 4; i++) {
        q[i] = (__m256d){a[i][0], a[i][1], a[i][2], a[i][3]};
#if LANES == 8
        q[i] += (__m256d){a[i][4], a[i][5], a[i][6], a[i][7]};
#endif
    }
    __m256d low = _mm256_hadd_pd(q[0], q[1]), high = _mm256_hadd_pd(q[2], q[3]);
    _mm256_storeu_pd(out, _mm256_blend_pd(low, high, 12) + _mm256_permute2f128_pd(low, high, 33));
#else
    UNROLL for (int i = 0; i < 4; i++) out[i] = sum_lanes(a[i]);
#endif
}

/* Exchange the rows and the columns of a square of vectors. */
INLINE void transpose_square(vec a[LANES]) {
#if LANES == 8
#define PAIRS _mm512_shuffle_f64x2
    enum { EVEN = 0x88, ODD = 0xdd }; /* which pairs of lanes to take from each vector */
    vec b[8];
    UNROLL for (int i = 0; i < 4; i++) {
        b[i] = _mm512_unpacklo_pd(a[2 * i], a[2 * i + 1]);
        b[4 + i] = _mm512_unpackhi_pd(a[2 * i], a[2 * i + 1]);
    }
    UNROLL for (int i = 0; i < 2; i++) {
        const vec *p = b + 4 * i;
        vec e0 = PAIRS(p[0], p[1], EVEN), o0 = PAIRS(p[0], p[1], ODD);
        vec e1 = PAIRS(p[2], p[3], EVEN), o1 = PAIRS(p[2], p[3], ODD);
        a[i] = PAIRS(e0, e1, EVEN), a[4 + i] = PAIRS(e0, e1, ODD);
        a[2 + i] = PAIRS(o0, o1, EVEN), a[6 + i] = PAIRS(o0, o1, ODD);
    }
#elif LANES == 4
    vec e0 = _mm256_unpacklo_pd(a[0], a[1]), e1 = _mm256_unpacklo_pd(a[2], a[3]);
    vec o0 = _mm256_unpackhi_pd(a[0], a[1]), o1 = _mm256_unpackhi_pd(a[2], a[3]);
    a[0] = _mm256_permute2f128_pd(e0, e1, 0x20), a[2] = _mm256_permute2f128_pd(e0, e1, 0x31);
    a[1] = _mm256_permute2f128_pd(o0, o1, 0x20), a[3] = _mm256_permute2f128_pd(o0, o1, 0x31);
#else
    vec first = {a[0][0], a[1][0]}, second = {a[0][1], a[1][1]};
    a[0] = first, a[1] = second;
#endif
}

#define LOG2_E 0x1.71547652b82fep0
#define LN2_HIGH 0x1.62e42fee00000p-1 /* short enough that its product with an exponent is exact */
#define LN2_LOW 0x1.a39ef35793c76p-33
#define MANTISSA ((1ull << 52) - 1)
#define ROUNDER 0x1.8p52 /* adding it leaves the nearest integer in the lowest bits */

/* exp(x) for x <= 0, in place, for `count` vectors whose chains of multiplications overlap.
 * Up to `floor`, which is at least -650, the result is 0. */
INLINE void vexp_above(vec *x, const int count, double floor) {
#if LANES == 8
    /* Two registers hold the table 2^(i/16), which leaves 2^r for |r| <= 1/32. The series is a
     * Chebyshev fit of (2^r - 1) / r. */
    static const vec table[2] = {
        {0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
         0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0},
        {0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
         0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0},
    };
    static const double series[6] = {
        0.00015403723980749256, 0.0013333781576784268, 0.009618129106919537,
        0.0555041086566393, 0.24022650695910075, 0.6931471805599457,
    };
    UNROLL for (int i = 0; i < count; i++) {
        vec shifted = _mm512_fmadd_pd(x[i], splat(LOG2_E), splat(ROUNDER / 16));
        vec n = shifted - ROUNDER / 16, r = _mm512_fmsub_pd(x[i], splat(LOG2_E), n);
        vec step = _mm512_permutex2var_pd(table[0], (__m512i)shifted, table[1]);
        vec p = splat(series[0]);
        UNROLL for (int term = 1; term < 6; term++) p = p * r + series[term];
        __mmask8 kept = _mm512_cmp_pd_mask(x[i], splat(floor), _CMP_GT_OQ);
        x[i] = _mm512_maskz_scalef_pd(kept, (step * r) * p + step, n);
    }
#else
    /* Chebyshev fit of (exp(r) - 1 - r) / r^2 on |r| <= log(2) / 2, then 1 and 1. */
    static const double series[12] = {
        2.510038549551032e-08, 2.7620088445409746e-07, 2.7557268459997064e-06,
        2.4801521295954376e-05, 0.00019841269863053618, 0.0013888888917213717,
        0.008333333333330062, 0.04166666666662413, 0.16666666666666669,
        0.5000000000000001, 1.0, 1.0,
    };
    vec shifted[4], r[4], p[4];
    UNROLL for (int i = 0; i < count; i++) {
        shifted[i] = x[i] * LOG2_E + ROUNDER;
        vec n = shifted[i] - ROUNDER;
        r[i] = (x[i] - n * LN2_HIGH) - n * LN2_LOW;
        p[i] = splat(series[0]);
    }
    UNROLL for (int term = 1; term < 12; term++)
        UNROLL for (int i = 0; i < count; i++) p[i] = p[i] * r[i] + series[term];
    UNROLL for (int i = 0; i < count; i++)
        x[i] = (vec)(((bits)p[i] + ((bits)shifted[i] << 52)) & (bits)(x[i] > splat(floor)));
#endif
}

/* The floor keeps later products clear of slow subnormal numbers. */
INLINE void vexp(vec *x, const int count) { vexp_above(x, count, -650.0); }

/* log(x) for finite x > 0 that is not subnormal: x = 2^e m with m within a factor sqrt(2) of 1, and
 * log(m) = 2 atanh((m - 1) / (m + 1)). */
INLINE vec vlog(vec x) {
    const bits least = (bits)splat(0x1.6a09e667f3bcdp-1);
    bits shifted = (bits)x + ((bits)splat(1.0) - least);
    vec m = (vec)((shifted & MANTISSA) + least);
    vec e = (vec)((shifted >> 52) + (bits)splat(ROUNDER)) - (ROUNDER + 1023);
    vec s = (m - 1.0) / (m + 1.0), square = s * s, p = splat(2.0 / 21);
    UNROLL for (int odd = 19; odd >= 1; odd -= 2) p = p * square + 2.0 / odd;
    return e * LN2_HIGH + (s * p + e * LN2_LOW);
}
