"""The functions that a regression combines, and the predictor that results."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from christoffel.arrays import ALL, Array, as_points, bands
from christoffel.errors import InputError
from christoffel.kernels import Against, Kernel


@dataclass(frozen=True, eq=False)
class Trend:
    """A constant and the standardised columns, clipped far out so that a typing error has a bounded pull.

    All attributes have shape (d,).
    """

    low: Array
    high: Array
    centre: Array
    spread: Array

    @classmethod
    def of(cls, points: Array) -> Trend:
        low, high = np.quantile(points, [0.001, 0.999], axis=0)
        rare = low == high
        low, high = np.where(rare, points.min(axis=0), low), np.where(rare, points.max(axis=0), high)
        low, high = low - (high - low), high + (high - low)
        clipped = points.clip(low, high)
        return cls(low, high, clipped.mean(axis=0), np.where(high > low, clipped.std(axis=0), 1.0))

    def __len__(self) -> int:
        return len(self.centre) + 1

    def clip(self, points: Array) -> Array:
        clipped: Array = points.clip(self.low, self.high)
        return clipped

    def __call__(self, points: Array) -> Array:
        """Shape (d + 1, n). The columns together have about the kernel's unit norm."""
        values = np.ones((len(self), len(points)))
        scale = self.spread * math.sqrt(len(self.spread))
        values[1:] = ((self.clip(points) - self.centre) / scale).T
        return values


@dataclass(frozen=True, eq=False)
class Span:
    """The trend, followed by k(s, stretch × x) for each landmark s, with x clipped as in the trend.

    Attributes
    ----------
    stretch : (d,)
        A factor on each column, so column j has the lengthscale ``kernel.lengthscale / stretch[j]``.
    landmarks : (m, d)
        Already stretched.
    """

    trend: Trend
    kernel: Kernel
    stretch: Array
    landmarks: Array

    def __len__(self) -> int:
        return len(self.trend) + len(self.landmarks)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __call__(self, points: Array, dtype: DTypeLike = np.float64) -> Array:
        """Every function at a tile of points, of shape (len(self), n)."""
        return np.concatenate([self.trend(points), self._kernel_values(points, dtype)], dtype=dtype)

    def by_row(self, points: Array, dtype: DTypeLike) -> Array:
        """The same for any number of points, of shape (n, len(self))."""
        split, values = len(self.trend), np.empty((len(points), len(self)), dtype)
        values[:, :split] = self.trend(points).T
        if len(self.landmarks):
            block = Against(self.kernel, self.trend.clip(points) * self.stretch, dtype).blocks(self.landmarks)
            for tile in bands(len(points), 2**16 // len(self) + 1):
                values[tile, split:] = block(tile, ALL)
        return values

    def combine(self, points: Array, coefficients: Array) -> Array:
        """Σ_j coefficients[j] × function j, of shape (n, t)."""
        split = len(self.trend)
        result = np.empty((len(points), coefficients.shape[1]))
        for tile in bands(len(points), max(32, 2**15 // len(self))):
            result[tile] = self.trend(points[tile]).T @ coefficients[:split]
            result[tile] += self._kernel_values(points[tile], np.float64).T @ coefficients[split:]
        return result

    def _kernel_values(self, points: Array, dtype: DTypeLike) -> Array:
        if not len(self.landmarks):
            return np.empty((0, len(points)), dtype)
        return self._evaluators[np.dtype(dtype).name](self.trend.clip(points) * self.stretch)

    @cached_property
    def _evaluators(self) -> dict[str, Callable[[Array], Array]]:
        return {name: Against(self.kernel, self.landmarks, name) for name in ("float32", "float64")}


def whitened(span: Span, whitener: Array, points: Array) -> Array:
    """ψ = whitener @ span(points), of shape (n, p), in the lower triangular whitener's precision."""
    size = len(span)
    features = np.empty((len(points), size), whitener.dtype)
    parts = bands(size, 16 * max(4, -(-size // 160)))
    for tile in bands(len(points), max(256, 2**17 // size)):
        values = span(points[tile], whitener.dtype).T
        for band in parts:
            np.matmul(values[:, : band.stop], whitener[band, : band.stop].T, out=features[tile, band])
    return features


@dataclass(frozen=True, eq=False)
class Predictor:
    """f(x) = coefficientsᵀ span(x), in the targets' own units. ``coefficients`` has shape (p, t)."""

    span: Span
    coefficients: Array

    def __post_init__(self) -> None:
        wrong = np.flatnonzero(~np.isfinite(self.coefficients).all(axis=0))
        if len(wrong):
            raise InputError(
                f"The regression diverged on target {wrong[0]}: its coefficients are not finite. "
                "Look for extreme values in that target, or use the solver 'direct'."
            )

    def predict(self, points: ArrayLike) -> Array:
        """Predictions of shape (n, t), always in double precision."""
        return self.span.combine(as_points(points, len(self.span.stretch)), self.coefficients)
