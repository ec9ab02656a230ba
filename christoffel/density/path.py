"""Christoffel values of a small sample at many ridges, from one eigendecomposition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.linalg import column_squares


@dataclass(frozen=True, eq=False)
class RidgePath:
    """With A = Σ η φφᵀ = U diag(e) Uᵀ, ℓ(z) = Σ_j (u_j·φ(z))²/(e_j + λ) + r(z)/λ.

    Attributes
    ----------
    ridges : (t,)
    variances, directions : (m,) and (m, m)
        e and U.
    left_out : (t, n)
        C at each fitted row, from the other rows alone.
    """

    basis: Basis
    ridges: Array
    variances: Array
    directions: Array
    left_out: Array

    @classmethod
    def of(cls, basis: Basis, points: Array, shares: Array, ridges: Array) -> RidgePath:
        """The landmarks must be among the points, and the shares η must sum to 1."""
        features = _features(basis, points)
        weighted = features * np.sqrt(shares)
        variances, directions = np.linalg.eigh(weighted @ weighted.T)
        variances = np.maximum(variances, 0)
        inverses = 1 / (variances + ridges[:, None])
        turned = directions.T @ features
        spanned, residual = inverses @ turned**2, basis.residual(points, features)
        # A row that is a landmark has no residual, which would flatter small ridges. Left out, it also
        # takes away the one direction that is orthogonal to every other landmark.
        row_of = {point.tobytes(): row for row, point in enumerate(points)}
        rows = np.array([row_of[landmark.tobytes()] for landmark in basis.landmarks])
        own = directions.T @ basis.whitener
        spanned[:, rows] -= (inverses @ (own * turned[:, rows])) ** 2 / (inverses @ own**2)
        residual[rows] = 1 / column_squares(own)
        spanned = np.maximum(spanned, 0) / np.maximum(1 - shares * spanned, 1e-12)
        return cls(basis, ridges, variances, directions, 1 / (spanned + residual / ridges[:, None]))

    @property
    def effective_dimensions(self) -> Array:
        """Of shape (t,). They leave out what the landmarks do not span."""
        dimensions: Array = np.sum(self.variances / (self.variances + self.ridges[:, None]), axis=1)
        return dimensions

    def christoffel(self, points: Array) -> Array:
        """Of shape (t, n)."""
        features = _features(self.basis, points)
        spanned = (1 / (self.variances + self.ridges[:, None])) @ (self.directions.T @ features) ** 2
        values: Array = 1 / (spanned + self.basis.residual(points, features) / self.ridges[:, None])
        return values


def _features(basis: Basis, points: Array) -> Array:
    return np.hstack([basis.features(points[tile]) for tile in basis.tiles(len(points))])
