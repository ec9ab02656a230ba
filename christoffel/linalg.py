"""Triangular algebra on NumPy's matrix product.

SciPy's BLAS wrappers hold the GIL, and its own pool of threads competes with NumPy's.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import Array, bands
from christoffel.threads import each

# The multiplications in a product that is worth starting threads for.
_LARGE = 10**8


def lower_product(lower: Array, right: Array) -> Array:
    """``lower @ right`` for a square lower triangular matrix, skipping most of its zeros."""
    size = len(lower)
    step = 16 * max(3, -(-size // 128))
    if size < 1.5 * step:
        product: Array = lower @ right
        return product
    product = np.empty(right.shape, np.result_type(lower, right))

    def fill(band: slice) -> None:
        np.matmul(lower[band, : band.stop], right[: band.stop], out=product[band])

    _each_band(fill, size, step, size * right.size)
    return product


def add_square(total: Array, root: Array, add: np.ufunc = np.add) -> None:
    """Add root rootᵀ to the lower triangle of ``total``, which is all that `whitener` reads."""

    def fill(band: slice) -> None:
        part = total[band, : band.stop]
        add(part, root[band] @ root[: band.stop].T, out=part)

    _each_band(fill, len(total), max(128, len(total) // 12), len(total) * root.size)


def narrowed(matrix: Array, dtype: DTypeLike = np.float32) -> Array:
    """The matrix in that precision. Some CPUs are very slow on the subnormal numbers that this avoids."""
    if matrix.dtype == dtype:
        return matrix
    result = matrix.astype(dtype)
    if result.dtype == np.float32:
        result[np.abs(result) < 1e-18] = 0
    return result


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
    rest = matrix[half:, half:]
    add_square(rest, link.T, np.subtract)
    bottom = whitener(rest)
    link = upper_product(top.T, link)
    np.negative(lower_product(bottom, link.T), out=matrix[half:, :half])
    matrix[:half, half:] = 0
    return matrix


def lower_inverse(lower: Array) -> Array:
    """The inverse of a small lower triangular matrix."""
    from scipy.linalg.lapack import dtrtri  # workers only apply factors, and start faster without SciPy

    inverse: Array = dtrtri(lower, lower=True)[0]
    return inverse


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """A tall L, and an order in which the matrix is LLᵀ but for a diagonal below ``tolerance``."""
    from scipy.linalg.lapack import dpstrf

    factor, order, rank, _ = dpstrf(matrix, tol=tolerance, lower=True)
    return np.tril(factor[:, :rank]), order - 1


def semidefinite_root(matrix: Array, tolerance: float) -> Array:
    """The ``pivoted_factor`` in the matrix's own order."""
    factor, order = pivoted_factor(matrix, tolerance)
    root: Array = factor[np.argsort(order)]
    return root


def column_squares(matrix: Array) -> Array:
    """The squared norm of each column."""
    squares: Array = np.einsum("ij,ij->j", matrix, matrix)
    return squares


def upper_product(upper: Array, right: Array) -> Array:
    """The same as `lower_product`, for an upper triangular matrix."""
    product = np.empty(right.shape, np.result_type(upper, right))

    def fill(band: slice) -> None:
        np.matmul(upper[band, band.start :], right[band.start :], out=product[band])

    _each_band(fill, len(upper), max(64, len(upper) // 8), len(upper) * right.size)
    return product


def _each_band(fill: Callable[[slice], None], size: int, step: int, work: int) -> None:
    """The bands are fixed, so the result is the same on any number of threads."""
    if work > _LARGE:
        each(fill, bands(size, step)[::-1])
    else:
        for band in bands(size, step):
            fill(band)
