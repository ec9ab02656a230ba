"""A Matérn kernel stretched to the local shape of the rows."""

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.kernels import Kernel, Matern

# Neighbourhoods whose longest axis is within this factor of their shortest count as round.
_ROUND = 1.5
_MOST_STRETCH = 1e3


@dataclass(frozen=True)
class StretchedMatern(Matern):
    """Matérn on the distance ‖A(x − y)‖. ``axes`` is A, whose determinant is 1, so D(λ) is unchanged."""

    axes: tuple[tuple[float, ...], ...] = ()

    def coordinates(self, points: Array) -> Array:
        moved: Array = points @ np.array(self.axes).T
        return moved


def axes_of(kernel: Kernel | None, width: int) -> Array:
    """The linear map after which the kernel is radial."""
    return np.array(kernel.axes) if isinstance(kernel, StretchedMatern) else np.eye(width)


def local_axes(points: Array) -> Array | None:
    """A map of determinant 1 that makes the typical neighbourhood round, or None if it nearly is.

    The covariance of all rows would instead follow the line between two round clusters. The rows must be
    distinct and in random order.
    """
    from scipy.spatial import KDTree

    points = points[:2000]
    rows, width = points.shape
    if width == 1 or rows < 20 * width:
        return None
    axes = np.eye(width)
    for _ in range(8):
        moved = points @ axes.T
        groups = moved[KDTree(moved).query(moved[:200], max(rows // 5, 2 * width))[1]]
        groups -= groups.mean(axis=1, keepdims=True)
        groups /= np.linalg.norm(groups, axis=(1, 2), keepdims=True)
        flat = groups.reshape(-1, width)
        variances, directions = np.linalg.eigh(flat.T @ flat)
        _, gains, right = np.linalg.svd((directions / np.sqrt(variances.clip(1e-6))).T @ axes)
        # A column with few values is flat in every neighbourhood, and would be stretched without end.
        if gains[0] > _MOST_STRETCH * gains[-1]:
            return None
        axes = (right.T * (gains / np.exp(np.log(gains).mean()))) @ right
    return axes if gains[0] > _ROUND * gains[-1] else None
