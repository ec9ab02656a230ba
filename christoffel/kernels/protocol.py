"""What a kernel must provide."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import ALL, Array, Index
from christoffel.kernels.radial import Radial


@runtime_checkable
class Kernel(Protocol):
    """A positive semi-definite kernel. scikit-learn's Gaussian process kernels qualify."""

    def __call__(self, left: Array, right: Array, /) -> Array:
        """k(left_i, right_j) as a new array of shape (n, m), from shapes (n, d) and (m, d)."""

    def diag(self, points: Array, /) -> Array:
        """k(x_i, x_i), of shape (n,)."""


class Against:
    """A kernel with m landmarks, prepared once. It maps n points to k(landmarks, points), of shape (m, n)."""

    def __init__(self, kernel: Kernel, landmarks: Array, dtype: DTypeLike = np.float64) -> None:
        self._kernel, self._landmarks, self._dtype = kernel, landmarks, dtype
        self._distances = kernel.distances(landmarks, dtype) if isinstance(kernel, Radial) else None

    def __call__(self, points: Array) -> Array:
        return self.blocks(points)(ALL, ALL)

    def blocks(self, points: Array) -> Callable[[Index, Index], Array]:
        """Prepare the points too. The result takes an index into the landmarks and one into the points."""
        kernel, landmarks = self._kernel, self._landmarks
        if self._distances and isinstance(kernel, Radial):
            squares = self._distances.blocks(kernel.coordinates(points))
            return lambda rows, columns: kernel.profile(squares(rows, columns))
        points = np.asarray(points, np.float64)
        return lambda rows, columns: np.asarray(kernel(landmarks[rows], points[columns]), self._dtype)
