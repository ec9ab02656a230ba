"""Finding the rows of a sample that are all but copies of each other."""

import numpy as np

from christoffel.arrays import Array, bands
from christoffel.kernels import Kernel

# Twins differ by less than this share of their variance.
_GAP = 1e-4


def twin_groups(kernel: Kernel, points: Array, variance: Array, rng: np.random.Generator) -> Array:
    """A number from 0 up for each row, which its twins share. A few twins may be missed."""
    groups = np.arange(len(points))
    for _ in range(3):  # in any one direction, a stranger may fall between two twins
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        order = np.argsort(points[first] @ rng.standard_normal(points.shape[1]))
        left, right = first[order[:-1]], first[order[1:]]
        prior = kernel.diag(points[left]) + kernel.diag(points[right])
        cross = np.empty(len(left))
        for some in bands(len(left), 64):
            cross[some] = kernel(points[left[some]], points[right[some]]).diagonal()
        joined = np.empty(len(first), np.intp)
        joined[order] = np.cumsum(np.append(0, prior - 2 * cross > _GAP * variance[left]))
        groups = joined[groups]
    return groups
