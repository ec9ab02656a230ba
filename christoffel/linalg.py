"""Triangular algebra on NumPy's matrix product.

SciPy's BLAS wrappers hold the GIL, and its own pool of threads competes with NumPy's.
"""

import numpy as np

from christoffel.arrays import Array


def lower_product(lower: Array, right: Array) -> Array:
    """``lower @ right`` for a square lower triangular matrix, skipping most of its zeros."""
    size = len(lower)
    step = 16 * max(3, -(-size // 128))
    if size < 1.5 * step:
        product: Array = lower @ right
        return product
    product = np.empty(right.shape, np.result_type(lower, right))
    for start in range(0, size, step):
        stop = start + step
        np.matmul(lower[start:stop, :stop], right[:stop], out=product[start:stop])
    return product


def whitener(matrix: Array) -> Array:
    """Overwrite a positive definite matrix with L⁻¹, where LLᵀ is the matrix, and return it."""
    size = len(matrix)
    if size <= 64:
        if size:
            matrix[:] = lower_inverse(np.linalg.cholesky(matrix))
        return matrix
    half = size // 2
    top = whitener(matrix[:half, :half])
    link = lower_product(top, matrix[half:, :half].T)
    matrix[half:, half:] -= link.T @ link
    bottom = whitener(matrix[half:, half:])
    link = _upper_product(top.T, link)
    np.negative(lower_product(bottom, link.T), out=matrix[half:, :half])
    matrix[:half, half:] = 0
    return matrix


def lower_inverse(lower: Array) -> Array:
    """The inverse of a small lower triangular matrix."""
    from scipy.linalg.lapack import dtrtri  # workers only apply factors, and start faster without SciPy

    inverse: Array = dtrtri(lower, lower=True)[0]
    return inverse


def semidefinite_root(matrix: Array, tolerance: float) -> Array:
    """B with BBᵀ equal to the matrix, but for a remainder whose diagonal is below ``tolerance``."""
    from scipy.linalg.lapack import dpstrf

    factor, order, rank, _ = dpstrf(matrix, tol=tolerance, lower=True)
    root = np.empty((len(matrix), rank))
    root[order - 1] = np.tril(factor[:, :rank])
    return root


def column_squares(matrix: Array) -> Array:
    """The squared norm of each column."""
    squares: Array = np.einsum("ij,ij->j", matrix, matrix)
    return squares


def _upper_product(upper: Array, right: Array) -> Array:
    product = np.empty(right.shape)
    for start in range(0, len(upper), step := max(64, len(upper) // 8)):
        np.matmul(upper[start : start + step, start:], right[start:], out=product[start : start + step])
    return product
