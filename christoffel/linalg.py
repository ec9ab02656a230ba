"""Triangular algebra on NumPy's matrix product.

SciPy's BLAS wrappers hold the GIL, and its own pool of threads competes with NumPy's.
"""

from collections.abc import Callable

import numpy as np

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

    def subtract(band: slice) -> None:  # only the lower triangle is read
        rest[band, : band.stop] -= link[:, band].T @ link[:, : band.stop]

    _each_band(subtract, len(rest), max(128, len(rest) // 8), half * rest.size)
    bottom = whitener(rest)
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
