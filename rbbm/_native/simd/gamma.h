/* Logarithms and the gamma function of a row, a part of body.h. */

static void log_row(double *out, const double *x) {
    for (int t = 0; t < VECTORS; t++) ROW(out, 0)[t] = vlog(ROW(x, 0)[t]);
}

/* From z = 10 on, seven terms of Stirling's series leave 1e-16. A smaller z is first raised by 10,
 * through the recurrence. Each stage has its own loop, in which the vectors overlap in time.
 *
 * It is never inlined, so that equal arguments give equal bits, and a count of 0 gives exactly 0 in
 * `log_rising`. */
__attribute__((noinline)) static void log_gammas(double *out, const double *x, double shift) {
    static const double bernoulli[7] = {1. / 6, -1. / 30,      1. / 42, -1. / 30,
                                        5. / 66, -691. / 2730, 7. / 6};
    vec raised[VECTORS], logs[VECTORS], inverses[VECTORS];
    for (int t = 0; t < VECTORS; t++) {
        const vec z = raised[t] = ROW(x, 0)[t] + shift;
        UNROLL for (int i = 0; i < 3; i++) ROW(out, i)[t] = splat(0.0);
        if (all_below(-z, -10)) continue;
        const bits small = (bits)(z < 10);
        vec p = z, dp = splat(1.0), ddp = splat(0.0); /* z (z + 1) ... (z + 9), and derivatives */
        UNROLL for (int i = 1; i < 10; i++) {
            vec factor = z + (double)i;
            ddp = ddp * factor + 2.0 * dp, dp = dp * factor + p, p *= factor;
        }
        const vec over_p = 1.0 / p, slope = dp * over_p;
        ROW(out, 0)[t] = where(small, vlog(p));
        ROW(out, 1)[t] = where(small, slope);
        ROW(out, 2)[t] = where(small, ddp * over_p - slope * slope);
        raised[t] += where(small, splat(10.0));
    }
    for (int t = 0; t < VECTORS; t++) logs[t] = vlog(raised[t]), inverses[t] = 1.0 / raised[t];
    for (int t = 0; t < VECTORS; t++) {
        const vec z = raised[t], inverse = inverses[t], square = inverse * inverse;
        vec series[3] = {{0}};
        UNROLL for (int n = 14; n >= 2; n -= 2) {
            series[0] = series[0] * square + bernoulli[n / 2 - 1] / (n * (n - 1));
            series[1] = series[1] * square + bernoulli[n / 2 - 1] / n;
            series[2] = series[2] * square + bernoulli[n / 2 - 1];
        }
        ROW(out, 0)[t] =
            (z - 0.5) * logs[t] - z + 0.91893853320467274 + series[0] * inverse - ROW(out, 0)[t];
        ROW(out, 1)[t] = logs[t] - 0.5 * inverse - series[1] * square - ROW(out, 1)[t];
        ROW(out, 2)[t] = inverse + square * (0.5 + series[2] * inverse) - ROW(out, 2)[t];
    }
}

static void log_rising(double *out, const double *counts, double shape, const double *origin) {
    const double value = origin[0], slope = origin[1], second = origin[2];
    log_gammas(out, counts, shape);
    for (int t = 0; t < VECTORS; t++) {
        ROW(out, 0)[t] -= value;
        ROW(out, 1)[t] = (ROW(out, 1)[t] - slope) * shape;
        ROW(out, 2)[t] = (ROW(out, 2)[t] - second) * shape * shape + ROW(out, 1)[t];
    }
}
