# Small symmetric matrices, in C order. A part of mixture.pyx.


cdef double inverse_root(double *root, const double *matrix, Py_ssize_t d) noexcept nogil:
    """The inverse of the lower Cholesky factor, with zeros above the diagonal.

    Returns the matrix's log determinant, or NaN if it is not positive definite.
    """
    cdef Py_ssize_t i, j, m
    cdef double value, pivot
    for i in range(d):
        # Row i of the factor is the part of the inverse above it, times row i of the matrix.
        memset(root + i * d, 0, d * sizeof(double))
        pivot = matrix[i * d + i]
        for j in range(i):
            value = 0
            for m in range(j + 1):
                value += root[j * d + m] * matrix[i * d + m]
            pivot -= value * value
            for m in range(j + 1):
                root[i * d + m] -= value * root[j * d + m]
        if not 0 < pivot < INFINITY:
            return NAN
        root[i * d + i], value = 1, 1 / sqrt(pivot)
        for m in range(i + 1):
            root[i * d + m] *= value
    return log_determinant(root, d + 1, d)


cdef double log_determinant(const double *root, Py_ssize_t step, Py_ssize_t d) noexcept nogil:
    """Of a matrix, from the diagonal of its inverse root, whose entries are `step` apart."""
    cdef Py_ssize_t i
    cdef double product = 1, total = 0
    for i in range(d):
        if not 1e-100 < product * root[i * step] < 1e100:
            total, product = total + log(product), 1
        product *= root[i * step]
    return -2 * (total + log(product))


cdef void gram(double *out, const double *rows, const double *weights, Py_ssize_t d) noexcept nogil:
    """The sum of weights[m] rows[m] rows[m]^T. NULL stands for weights of 1."""
    loops.crossproduct(out, rows, weights, rows, d)
    mirror(out, d)


cdef void in_axes(double *matrix, const double *axes, Py_ssize_t d, double *work) noexcept nogil:
    """The matrix becomes axes matrix axes^T. Each row of `axes` is one, and `work` is (2, d, d)."""
    loops.transpose(work, d, axes, d, d, d)
    loops.crossproduct(work + d * d, matrix, NULL, work, d)
    loops.crossproduct(matrix, work, NULL, work + d * d, d)
    mirror(matrix, d)


cdef Py_ssize_t negative_eigenvalues(double *matrix, Py_ssize_t d) noexcept nogil:
    """They are as many as the negative pivots of an elimination, which overwrites the matrix."""
    cdef Py_ssize_t count = 0, i, j, m
    cdef double factor
    for i in range(d):
        count += matrix[i * d + i] < 0
        for j in range(i + 1, d):
            factor = matrix[j * d + i] / matrix[i * d + i]
            for m in range(i + 1, d):
                matrix[j * d + m] -= factor * matrix[i * d + m]
    return count
