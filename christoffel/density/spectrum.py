"""Spectral densities q̂ = 1/P^γ, and the function D(λ) that links Christoffel values to a density."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, require_positive
from christoffel.errors import InputError

# Integrands are followed until they have fallen by this many powers of e.
_DEPTH = 30.0
_MOST_DIRECTIONS = 4096


class Spectrum(ABC):
    """q̂ = 1/P^γ in d dimensions, for a positive polynomial P of degree 2s, with 2sγ > d.

    The kernel is q(x) = (2π)^−d ∫ q̂(ω) exp(iω·x) dω. ``width`` is d and ``power`` is γ.
    """

    width: int
    power: float

    @property
    @abstractmethod
    def degree(self) -> int:
        """2s."""

    @abstractmethod
    def __call__(self, frequencies: ArrayLike) -> Array:
        """q̂ at frequencies of shape (n, d)."""

    @abstractmethod
    def _rays(self) -> tuple[Array, Array, float]:
        """P along rays from the origin, as (a, shares, u): P^γ(rθ_i) = exp(u) (Σ_j a_ij r^j)^γ.

        The shares sum to 1, and average a function over the sphere.
        """

    @property
    def exponent(self) -> float:
        """a = d/(2sγ), the rate of the Christoffel function in λ inside the support."""
        return self.width / (self.degree * self.power)

    @property
    def q0(self) -> float:
        """q₀ = (2π)^−d ∫ dω/(1 + Q(ω)^γ), with Q the top-degree part of P, so that D(λ) ~ λ^a/q₀."""
        rays, shares, log_factor = self._rays()
        a = self.exponent
        mean = float(shares @ np.exp(-a * (log_factor + self.power * np.log(rays[:, -1]))))
        return math.exp(self._log_sphere) * mean * math.pi * a / (self.width * math.sin(math.pi * a))

    def D(self, ridge: ArrayLike) -> Array:
        """D(λ) = (2π)^d / ∫ q̂/(λ + q̂) dω, the Christoffel function of Lebesgue measure."""
        ridges = np.asarray(ridge, np.float64)
        for value in (ridges.min(), ridges.max()):
            require_positive("ridge", float(value))
        values: Array = ridges / self.split(np.log(ridges).ravel())[0].reshape(ridges.shape)
        return values

    def split(self, log_ridges: Array) -> tuple[Array, Array]:
        """λ/D(λ) and q(0) − λ/D(λ). Each is an integral of its own, so neither suffers cancellation."""
        rays, shares, log_factor = self._rays()
        decay = self.degree * self.power - self.width
        # The trapezoid rule in log r converges geometrically once it resolves the step at q̂ = λ.
        step = min(0.1, 0.5 / (self.degree * self.power))
        parts = np.zeros((2, len(log_ridges)))
        for ray, share in zip(rays, shares, strict=True):
            bend = math.log(ray[0] / ray[-1]) / self.degree
            rise = -log_ridges.min() - log_factor - self.power * math.log(ray[0])
            edge = bend + max(rise, 0) / (self.degree * self.power)
            logs = np.arange(bend - 3 - _DEPTH / self.width, edge + 3 + _DEPTH / decay, step)
            log_q = -log_factor - self.power * _log_polynomial(ray, logs)
            log_mass = self._log_sphere + math.log(share * step) + self.width * logs + log_q
            gap = log_q - log_ridges[:, None]
            passed = log_mass - np.logaddexp(0, gap)
            parts += np.exp(passed).sum(axis=1), np.exp(passed + gap).sum(axis=1)
        return parts[0], parts[1]

    @property
    def _log_sphere(self) -> float:
        """The logarithm of the unit sphere's area over (2π)^d."""
        return math.log(2) - self.width / 2 * math.log(4 * math.pi) - math.lgamma(self.width / 2)

    def _check_decay(self) -> None:
        require_positive("width", self.width)
        require_positive("power", self.power)
        if self.degree * self.power <= self.width:
            raise InputError(
                f"The degree times the power is {self.degree * self.power:g}, and must exceed the "
                f"{self.width} dimension(s) for the kernel to be finite. Raise either."
            )


@dataclass(frozen=True)
class RadialSpectrum(Spectrum):
    """q̂ = c/(1 + (scale × ‖ω‖)^(2 order))^power, with c such that q(0) = 1. Order 1 is Matérn."""

    width: int
    order: int
    power: float
    scale: float

    def __post_init__(self) -> None:
        self._check_decay()
        require_positive("scale", self.scale)

    @property
    def degree(self) -> int:
        return 2 * self.order

    @property
    def log_peak(self) -> float:
        """log c = log q̂(0)."""
        share = self.width / self.degree
        beta = math.lgamma(share) + math.lgamma(self.power - share) - math.lgamma(self.power)
        return self.width * math.log(self.scale) + math.log(self.degree) - beta - self._log_sphere

    def __call__(self, frequencies: ArrayLike) -> Array:
        radii = self.scale * np.linalg.norm(as_points(frequencies, self.width), axis=1)
        values: Array = np.exp(self.log_peak - self.power * np.log1p(radii**self.degree))
        return values

    def _rays(self) -> tuple[Array, Array, float]:
        ray = np.zeros((1, self.degree + 1))
        ray[0, 0], ray[0, -1] = 1, self.scale**self.degree
        return ray, np.ones(1), -self.log_peak


@dataclass(frozen=True)
class PolynomialSpectrum(Spectrum):
    """q̂ = 1/P^power, for any positive P whose top-degree part is positive on the sphere.

    ``terms`` pairs each monomial's exponents with its coefficient, so 1 + ω₁⁴ + 2ω₂⁴ is
    ``(((0, 0), 1), ((4, 0), 1), ((0, 4), 2))``. Averages over the sphere use a product Gauss rule of
    at most 4,096 directions, which coarsens as the dimension grows.
    """

    terms: tuple[tuple[tuple[int, ...], float], ...]
    power: float = 1.0

    def __post_init__(self) -> None:
        widths = {len(exponents) for exponents, _ in self.terms}
        if len(widths) != 1:
            raise InputError(f"Every term needs one exponent a dimension, but they have {sorted(widths)}.")
        object.__setattr__(self, "width", widths.pop())
        self._check_decay()
        rays = self._rays()[0]
        along = rays @ np.vander(np.geomspace(1e-4, 1e4, 400), self.degree + 1, increasing=True).T
        least = min(rays[:, [0, -1]].min(), along.min())
        if least <= 0:
            raise InputError(
                f"P and its top-degree part must be positive, but one reaches {least:g}. Change the terms."
            )

    @property
    def degree(self) -> int:
        return max(sum(exponents) for exponents, _ in self.terms)

    def __call__(self, frequencies: ArrayLike) -> Array:
        values: Array = self._by_degree(as_points(frequencies, self.width)).sum(axis=1) ** -self.power
        return values

    def _rays(self) -> tuple[Array, Array, float]:
        directions, shares = _sphere_rule(self.width)
        return self._by_degree(directions), shares, 0.0

    def _by_degree(self, points: Array) -> Array:
        parts = np.zeros((len(points), self.degree + 1))
        for exponents, coefficient in self.terms:
            parts[:, sum(exponents)] += coefficient * np.prod(points ** np.array(exponents), axis=1)
        return parts


def _log_polynomial(coefficients: Array, logs: Array) -> Array:
    """log Σ a_j r^j at log r, with the top power taken out above r = 1 so that it cannot overflow."""
    small = np.exp(-np.abs(logs))
    values = np.where(logs > 0, np.polyval(coefficients, small), np.polyval(coefficients[::-1], small))
    result: Array = np.log(values) + (len(coefficients) - 1) * np.maximum(logs, 0)
    return result


def _sphere_rule(width: int) -> tuple[Array, Array]:
    """Directions, and shares that sum to 1: each new coordinate takes Gauss–Jacobi nodes."""
    from scipy.special import roots_jacobi

    count = min(128, int((_MOST_DIRECTIONS / 2) ** (1 / max(width - 1, 1))))
    if count < 4:
        raise InputError(
            f"A general polynomial is integrated in at most 6 dimensions, not {width}. Use RadialSpectrum."
        )
    directions, shares = np.array([[1.0], [-1.0]]), np.full(2, 0.5)
    for known in range(1, width):
        heights, weights = roots_jacobi(count, known / 2 - 1, known / 2 - 1)
        rings = np.kron(np.sqrt(1 - heights**2)[:, None], directions)
        directions = np.column_stack([rings, np.repeat(heights, len(shares))])
        shares = np.kron(weights / weights.sum(), shares)
    return directions, shares
