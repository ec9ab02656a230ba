"""What a kernel must provide."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import Array
from christoffel.kernels.radial import Radial


@runtime_checkable
class Kernel(Protocol):
    """A positive semi-definite kernel. scikit-learn's Gaussian process kernels qualify."""

    def __call__(self, left: Array, right: Array, /) -> Array:
        """k(left_i, right_j) as a new array of shape (n, m), from shapes (n, d) and (m, d)."""

    def diag(self, points: Array, /) -> Array:
        """k(x_i, x_i), of shape (n,)."""


def against(kernel: Kernel, landmarks: Array, dtype: DTypeLike = np.float64) -> Callable[[Array], Array]:
    """Prepare m landmarks once; the result maps n points to k(landmarks, points), of shape (m, n)."""
    if isinstance(kernel, Radial):
        return kernel.against(landmarks, dtype)
    return lambda points: np.asarray(kernel(landmarks, np.asarray(points, np.float64)), dtype)
