"""Distances between a few points and a sample."""

from collections.abc import Iterator

import numpy as np

from christoffel.arrays import Array
from christoffel.linalg import column_squares


def squared_distances(points: Array, others: Array) -> Iterator[tuple[slice, Array]]:
    """Blocks of ``points``, each with its squared distances to all ``others``."""
    centre = np.median(others[:: len(others) // 64 + 1], axis=0)
    # Farther out, the squares would cancel to nothing but rounding.
    reach = 1e6 * (np.median(np.abs(others[:: len(others) // 64 + 1] - centre).max(axis=1)) or 1.0)
    right = (others - centre).clip(-reach, reach).T
    norms = column_squares(right)
    for start in range(0, len(points), step := 2**20 // len(others) + 1):
        left = (points[start : start + step] - centre).clip(-reach, reach)
        squares = -2 * left @ right
        squares += norms
        squares += column_squares(left.T)[:, None]
        yield slice(start, start + step), squares
