# The kernels of rbbm.Mixture for use from Cython, without the GIL. docs/compiled-kernels.md has an example.
#
# Arrays are C-ordered. X is (n, d), with NaN for a missing cell. `weights` (k) are scaled to sum to
# one, and `parameters` has a row for each component:
#
#   family        a row of `parameters`                      `known` (n, d), or NULL
#   gaussian      the mean (d), then the covariance (d, d)
#   poisson       the rates (d)                              the exposures; 1 by default
#   binomial      the probabilities (d)                      the trials; 1 by default
#   multinomial   the probabilities (d). No cell may be missing.
#   categorical   the probabilities (d, n_categories) of the codes 0, 1, ...
#
# object workspace(str family, Py_ssize_t k, Py_ssize_t d, Py_ssize_t n_categories)
#     Scratch memory for any n and one call at a time. This alone needs the GIL, and may raise.
#     `n_categories` is 0 but for the categorical family.
#
# Py_ssize_t workspace_shape(work, Py_ssize_t axis)
#     k, d and the length of a row of `parameters`, for the axes 0, 1 and 2.
#
# double log_density(X, known, Py_ssize_t n, weights, parameters, double *out, work)
#     out (n) becomes log p(x).
#
# double responsibilities(X, known, Py_ssize_t n, weights, parameters, double *out, work)
#     out (n, k) becomes p(c | x).
#
# double em_step(X, known, sample_weight, Py_ssize_t n, double *weights, double *parameters, work)
#     One EM step, in place. `sample_weight` (n) counts repeats, and may be NULL.
#
# The last three run on the calling thread, allocate nothing, and leave the floating-point flags as
# they found them. Each returns the mean log-likelihood of the mixture that it was given. That is
# NaN if a cell, a weight or a parameter is outside the family, or if a Gaussian's step leaves it
# no density. Then `out` is undefined, and `em_step` changes nothing.

from rbbm._native.mixture cimport em_step, log_density, responsibilities, workspace, workspace_shape
