# The vector loops, as simd/simd.h describes them. Private: the public surface is _core.pxd.

cdef extern from "_native/simd/simd.h" nogil:
    enum:
        TILE "RBBM_TILE"
        STRIDE "RBBM_STRIDE"
        LANES "RBBM_LANES"
        COLUMN_STEP "RBBM_COLUMN_STEP"

    ctypedef struct Holes "rbbm_holes":
        Py_ssize_t d, ld
        double *samples
        double *scratch
        int *columns
        int counts[TILE]
        int order[TILE]
        int n_incomplete

    ctypedef struct Loops "rbbm_loops":
        const char *name
        void (*product)(double *, const double *, const double *, const double *,
                        Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*distances)(double *, const double *, const double *, const double *, double,
                          Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*softmax)(double *, double *, double *, Py_ssize_t) noexcept nogil
        void (*product_softmax)(double *, const double *, const double *, const double *,
                                Py_ssize_t, Py_ssize_t, double *, double *,
                                const double *) noexcept nogil
        void (*transpose)(double *, Py_ssize_t, const double *, Py_ssize_t, Py_ssize_t,
                          Py_ssize_t) noexcept nogil
        void (*centred)(double *, double *, const double *, const double *, double,
                        Py_ssize_t) noexcept nogil
        void (*offsets)(double *, const double *, const double *, const double *, double,
                        Py_ssize_t) noexcept nogil
        void (*linear)(double *, const double *, const double *, const double *, double,
                       Py_ssize_t, Py_ssize_t, int) noexcept nogil
        double (*log_mixture)(double *, double **, const double *, Py_ssize_t, const double *,
                              Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*weighted_sums)(double *, const double *, double, const double *, const double *,
                              const double *, Py_ssize_t, Py_ssize_t, double *) noexcept nogil
        void (*log_betas)(double *, const double *, const double *, Py_ssize_t) noexcept nogil
        void (*sample_offsets)(double *, Py_ssize_t, const double *, const double *,
                               const double *, double, Py_ssize_t, Py_ssize_t) noexcept nogil
        int (*share)(double *, const double *, const double *, const double *,
                     double) noexcept nogil
        void (*lane_dots)(double *, const double *, Py_ssize_t, const double *,
                          Py_ssize_t) noexcept nogil
        void (*accumulate)(double *, Py_ssize_t, const double *, Py_ssize_t, const double *,
                           Py_ssize_t, Py_ssize_t, const Py_ssize_t *) noexcept nogil
        void (*dots)(double *, Py_ssize_t, const double *, Py_ssize_t, const double *,
                     Py_ssize_t, const Py_ssize_t *) noexcept nogil
        double (*kernel_logits)(double *, const double *, const double *, double,
                              Py_ssize_t) noexcept nogil
        double (*exp_row)(double *, double) noexcept nogil
        void (*mahalanobis)(double *, const double *, const double *, const double *, Py_ssize_t,
                            int, double, double, double *) noexcept nogil
        void (*scatter)(double *, const double *, const double *, const double *, Py_ssize_t, int,
                        double *) noexcept nogil
        void (*crossproduct)(double *, const double *, const double *, const double *,
                             Py_ssize_t) noexcept nogil
        void (*log_row)(double *, const double *) noexcept nogil
        void (*log_gammas)(double *, const double *, double) noexcept nogil
        Py_ssize_t (*sparse_softmax)(double *, double *, double *, Py_ssize_t, const double *,
                                     Py_ssize_t *) noexcept nogil
        void (*extremes)(double *, const double *) noexcept nogil
        void (*weigh)(double *, double *, const double *, const double *) noexcept nogil
        void (*inverse_roots)(double *, double *, const double *, Py_ssize_t, Py_ssize_t,
                              Py_ssize_t, double *) noexcept nogil
        void (*diagonalise)(double *, double *, const double *, Py_ssize_t, Py_ssize_t,
                            double *) noexcept nogil
        void (*common_sweep)(double *, double *, const double *, const double *, Py_ssize_t,
                             Py_ssize_t, double *) noexcept nogil
        int (*count_missing)(double *, const double *, Py_ssize_t) noexcept nogil
        void (*observed_mahalanobis)(double *, double *, const double *, const double *,
                                     const double *, const double *, Py_ssize_t, double,
                                     double) noexcept nogil
        void (*observed_scatter)(double *, const double *, const double *, const double *,
                                 const double *, const double *, Py_ssize_t) noexcept nogil
        void (*list_holes)(Holes *, const double *) noexcept nogil
        void (*complete)(double *, double *, const Holes *, const double *, const double *,
                         const double *) noexcept nogil
        void (*add_covariances)(double *, const Holes *, const double *,
                                const double *) noexcept nogil
        Py_ssize_t lanes
        void (*log_rising)(double *, const double *, double, const double *) noexcept nogil
        double (*table_places)(Py_ssize_t *, const double *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*extend_rising)(double *, double *, Py_ssize_t, const double *, double, Py_ssize_t,
                              Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*look_up)(double *, const double *, const Py_ssize_t *, Py_ssize_t,
                        Py_ssize_t) noexcept nogil
        void (*tally)(double *, const double **, const Py_ssize_t *, Py_ssize_t,
                      Py_ssize_t) noexcept nogil
        void (*rising_derivatives)(double *, double *, double *, Py_ssize_t, const double *,
                                   Py_ssize_t, Py_ssize_t) noexcept nogil
        int (*are_indicators)(const double *, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*exposed_density)(double *, double *, const double *, double, double,
                                double) noexcept nogil
        void (*exposed_sums)(double *, const double *, const double *, const double *, double,
                             double) noexcept nogil

    const Loops *supported_loops "rbbm_supported_loops"(int position)
