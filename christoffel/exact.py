"""The dense solve: λℓ(z) = k(z, z) − k_zᵀ S (S K S + λI)⁻¹ S k_z, with S = diag(√η)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.errors import InputError
from christoffel.kernels import Against, Kernel
from christoffel.linalg import column_squares, whitener
from christoffel.threads import each


@dataclass(frozen=True, eq=False)
class Exact:
    """The posterior given every row.

    ``shared`` has the rows as its landmarks and chol(K + λS⁻²)⁻¹ as its whitener, so that its
    residual is λℓ.
    """

    shared: Basis

    @classmethod
    def of(cls, kernel: Kernel, points: Array, strength: Array) -> Exact:
        """Solve for rows of positive strength η/λ."""
        root = np.sqrt(strength)
        matrix = np.empty((len(points), len(points)))

        def fill(start: int) -> None:  # the factorisation reads only the lower triangle
            stop = start + 128
            block = Against(kernel, points[start:stop])(points[:stop])
            np.multiply(block, np.outer(root[start:stop], root[:stop]), out=matrix[start:stop, :stop])
            matrix[start:stop, stop:] = 0

        each(fill, range(0, len(points), 128))
        matrix.flat[:: len(points) + 1] += 1
        try:
            whitener(matrix)
        except np.linalg.LinAlgError as error:
            raise InputError(
                "The kernel matrix plus the ridge is not positive definite. Raise the ridge, or use a "
                "positive semi-definite kernel."
            ) from error
        matrix *= root
        return cls(Basis(kernel, points, matrix))

    def variance(self, points: Array, single: bool = False) -> Array:
        """λℓ at any points, always in double precision."""
        basis = self.shared
        variance = np.array(basis.kernel.diag(points), np.float64)
        floor = np.finfo(np.float64).eps * variance
        for tile in basis.tiles(len(points)):
            variance[tile] -= column_squares(basis.features(points[tile]))
        return np.maximum(variance, floor, out=variance)

    def leverages(self, strength: Array) -> Array:
        """τ of the rows themselves, from the factor alone."""
        return 1 - column_squares(self.shared.whitener) / strength

    def fourth_moments(self, points: Array, strength: Array) -> Array:
        """Σ_i strength_i cov(z, x_i)⁴ at each point z: how much its variance depends on few of the rows."""
        covariances = self.shared.features(points).T @ self.shared.whitener / strength
        covariances *= covariances
        moments: Array = covariances**2 @ strength
        return moments

    def expansion(self, point: Array) -> tuple[Array, Array]:
        """Points x_j and coefficients a_j with λ(Σ + λI)⁻¹k_z = k_z − Σ a_j k(x_j, ·)."""
        basis = self.shared
        return basis.landmarks, basis.features(point)[:, 0] @ basis.whitener
