"""Points and volumes that integrate a function shaped like the density of some rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array

# Student's t with this many degrees of freedom has tails as heavy as those of the fitted densities.
_FREEDOM = 3


@dataclass(frozen=True, eq=False)
class Proposal:
    """An equal mixture of Student's t at some of the rows, each about as wide as the gaps around it.

    Attributes
    ----------
    centres : (m, d)
        In the coordinates ``axes @ (x − origin)``, where the determinant of ``axes`` is 1.
    widths : (m,)
    """

    origin: Array
    axes: Array
    centres: Array
    widths: Array

    @classmethod
    def around(
        cls, points: Array, weights: Array, axes: Array, size: int, rng: np.random.Generator
    ) -> Proposal:
        from scipy.spatial import KDTree

        order = rng.permutation(len(points))
        running = np.cumsum(weights[order])
        drawn = points[order[np.searchsorted(running, (np.arange(size) + 0.5) * (running[-1] / size))]]
        origin = np.median(drawn, axis=0)
        distinct, counts = np.unique(drawn, axis=0, return_counts=True)
        distinct = (distinct - origin) @ axes.T
        gaps = KDTree(distinct).query(distinct, [min(6, len(distinct))])[0][:, 0]
        widths = np.repeat(np.where(gaps > 0, gaps, 1.0), counts) / math.sqrt(points.shape[1])
        # A row drawn many times may carry a spike, so its copies narrow. A few wide ones cover the gaps.
        copy = np.arange(size) - np.repeat(np.cumsum(counts) - counts, counts)
        widths *= np.where(copy % 2, 0.5 ** (copy // 2 % 12), 1.0)
        widths[::8] *= 4
        return cls(origin, axes, np.repeat(distinct, counts, axis=0), widths)

    def density(self, points: Array) -> Array:
        from scipy.spatial.distance import cdist

        width = points.shape[1]
        power = (_FREEDOM + width) / 2
        constant = math.gamma(power) / math.gamma(_FREEDOM / 2) / (_FREEDOM * math.pi) ** (width / 2)
        heights = constant / len(self.widths) / self.widths**width
        result = np.empty(len(points))
        for start in range(0, len(points), step := 128):
            terms = cdist(
                (points[start : start + step] - self.origin) @ self.axes.T, self.centres, "sqeuclidean"
            )
            terms *= 1 / (_FREEDOM * self.widths**2)
            terms += 1
            result[start : start + step] = terms**-power @ heights
        return result

    def rule(self, each: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points and volumes with ∫f ≈ Σ volume × f(point). Each centre draws ``each``, a power of 2."""
        from scipy.special import chdtri, ndtri
        from scipy.stats import qmc

        size, width = self.centres.shape
        # Consecutive Sobol points are balanced, so each centre's own draws are too.
        uniform = qmc.Sobol(width + 1, seed=rng).random(size * each).clip(1e-9, 1 - 1e-9)
        steps = ndtri(uniform[:, :-1]) * np.sqrt(_FREEDOM / chdtri(_FREEDOM, uniform[:, -1:]))
        moved = np.repeat(self.centres, each, axis=0) + steps * np.repeat(self.widths, each)[:, None]
        points = np.linalg.solve(self.axes, moved.T).T + self.origin
        return points, 1 / (len(points) * self.density(points))
