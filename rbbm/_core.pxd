# The kernels for use from Cython, without the GIL. docs/compiled-kernels.md has an example.
#
# p(x) = sum_c weights[c] (beta / pi)^(d / 2) exp(-beta |x - means[c]|^2)
#
# Arrays are C-ordered: X is (n, d) and means is (k, d). `weights` (k) are scaled to sum to one,
# and `sample_weight` (n) counts repeats; either may be NULL, for equal ones.
#
# The caller owns all memory. `work` holds `workspace_size` doubles, of any content, and belongs
# to one call at a time. A kernel runs on the calling thread, allocates nothing, and leaves the
# floating-point flags as it found them.
#
# Each returns the mean log-likelihood. It returns NaN, and leaves the outputs undefined, if an
# array is empty or not finite, beta is not positive, or a weight is negative or all are zero.

# The doubles in `work`, whatever n is. Only `information` needs `second_order`.
cdef Py_ssize_t workspace_size(Py_ssize_t k, Py_ssize_t d, bint second_order) noexcept nogil

# out (n) becomes log p(x).
cdef double log_density(const double *X, Py_ssize_t n, Py_ssize_t d,
                        const double *means, const double *weights, Py_ssize_t k, double beta,
                        double *out, double *work) noexcept nogil

# out (n, k) becomes p(c | x).
cdef double responsibilities(const double *X, Py_ssize_t n, Py_ssize_t d,
                             const double *means, const double *weights, Py_ssize_t k, double beta,
                             double *out, double *work) noexcept nogil

# out (n, k d) becomes the gradient of log p(x) in the means.
cdef double scores(const double *X, Py_ssize_t n, Py_ssize_t d,
                   const double *means, const double *weights, Py_ssize_t k, double beta,
                   double *out, double *work) noexcept nogil

# One EM step. `new_means` may be `means`. `new_weights` may be `weights`, or NULL.
cdef double em_step(const double *X, const double *sample_weight, Py_ssize_t n, Py_ssize_t d,
                    const double *means, const double *weights, Py_ssize_t k, double beta,
                    double *new_means, double *new_weights, double *work) noexcept nogil

# H and D, each (k d, k d), become the information matrices of the means, as means per sample.
cdef double information(const double *X, const double *sample_weight, Py_ssize_t n, Py_ssize_t d,
                        const double *means, const double *weights, Py_ssize_t k, double beta,
                        double *H, double *D, double *work) noexcept nogil
