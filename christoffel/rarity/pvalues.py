"""How rare a row is among the fitted rows.

Three views each give a row a logarithmic score: the model's leverage, the distance from the central
rows, and the columns one by one. With z_k the view's score in deviations above its median,

    T = Σ_k weight_k (1 + z_k/4)₊⁴

is led by whichever view finds the row most odd. The p-value is the share of the fitted rows, each left
out in turn, whose T is at least as large.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.kernels import Kernel
from christoffel.model import Model
from christoffel.rarity.columns import Frame, Margins, quantile
from christoffel.rarity.ellipsoid import Ellipsoid
from christoffel.rarity.tail import Tail
from christoffel.rows import Rows

Shares = Array | float | None

_WEIGHTS = np.array([[1.0], [3.0], [2.0]])
_LEAST_SPREAD = 0.02
# A few wild rows may not widen a view's spread by more than a row this far above its median would.
_WIDEST_EXCESS = 8.0
# Smaller p-values are worked out again in double precision, for its range and its finer order.
_SINGLE_ABOVE = 2e-3


@dataclass(frozen=True, eq=False)
class Views:
    """The three scores of a row. Large means rare."""

    kernel: Kernel
    ridge: float
    frame: Frame
    ellipsoid: Ellipsoid
    margins: Margins

    def __call__(self, points: Array, values: Array, shares: Shares = None) -> Array:
        """The scores, of shape (3, n)."""
        parts = [scores for _, scores in self.tiles(points, values, shares, single=False)]
        return np.concatenate([np.empty((3, 0)), *parts], axis=1)

    def tiles(
        self, points: Array, values: Array, shares: Shares, single: bool
    ) -> Iterator[tuple[slice, Array]]:
        """Slices of the rows that stay in cache, each with its scores."""
        step = 64 * int(np.clip(1024 // points.shape[1], 1, 256))
        for start in range(0, len(points), step):
            at = slice(start, start + step)
            yield at, self._tile(points[at], values[at], _part(shares, at), single, step)

    def _tile(self, points: Array, values: Array, shares: Shares, single: bool, step: int) -> Array:
        count = len(points)
        scores = np.empty((3, count), np.float32 if single else np.float64)
        with np.errstate(all="ignore"):  # k(z, z) of a polynomial kernel can be 0 or overflow
            # No C_λ is below λ/k(z, z), though an approximate one less η may be.
            least = self.ridge / self.kernel.diag(points)
            left = np.fmax(values if shares is None else values - shares, least)
        scores[0] = left.clip(1e-300, 1e300, out=left)
        np.negative(np.log(scores[0], out=scores[0]), out=scores[0])
        offsets = self.frame.standardised(points, single)
        scores[2] = self.margins.surprise(offsets, shares)
        if count < step:  # a matrix product rounds differently at another shape
            offsets = np.pad(offsets, ((0, 0), (0, step - count)))
        np.log(1 + self.ellipsoid.squares(offsets)[:count], out=scores[1])
        return scores


@dataclass(frozen=True, eq=False)
class Blend:
    """Each view's median, and its root mean square excess over it, both of shape (3, 1)."""

    centres: Array
    spreads: Array

    @classmethod
    def of(cls, scores: Array, weights: Array) -> Blend:
        centres = np.array([[quantile(view, weights, 0.5)] for view in scores])
        excess = (scores - centres).clip(0)
        excess[:2] = excess[:2].clip(0, _WIDEST_EXCESS)
        spreads = np.sqrt(2 * np.average(excess**2, axis=1, weights=weights, keepdims=True))
        return cls(centres, spreads.clip(_LEAST_SPREAD))

    def terms(self, scores: Array) -> Array:
        """Each view's term of T."""
        terms: Array = scores - (self.centres - 4 * self.spreads).astype(scores.dtype)
        terms *= (_WEIGHTS**0.25 / (4 * self.spreads)).astype(scores.dtype)
        terms.clip(0.01, np.inf, out=terms)
        terms *= terms
        terms *= terms
        return terms

    def __call__(self, scores: Array) -> Array:
        """log T."""
        leverage, distance, margins = self.terms(scores)
        logs: Array = np.log(leverage + distance + margins)
        return logs


@dataclass(frozen=True, eq=False)
class Rarity:
    """What turns a model's Christoffel values into p-values. `calibrate` makes it.

    Attributes
    ----------
    sample_p_values
        Those of the rows in the model's sample, each left out.
    """

    views: Views
    blend: Blend
    tail: Tail
    sample_p_values: Array

    def p_values(self, points: Array, values: Array, shares: Shares = None) -> Array:
        """The share of rows like the fitted ones that are at least as rare, in (0, 1].

        Beyond the rarest fitted rows it is an extrapolation, which keeps falling with the distance.

        Parameters
        ----------
        points : (n, d)
        values : (n,)
            Their C_λ.
        shares
            For rows of the fit, their weights over the total weight. None for new rows.
        """
        width = len(self.views.frame.centre)
        shape = getattr(shares, "shape", ())
        if points.shape != (len(values), width) or shape not in ((), values.shape):
            raise InputError(
                f"The points have shape {points.shape}, the values {values.shape} and the shares "
                f"{shape}. Give rows of {width} columns, with one value and one share each."
            )
        found = np.empty(len(points))
        with np.errstate(all="ignore"):
            for at, scores in self.views.tiles(points, values, shares, single=True):
                found[at] = self.tail(self.blend(scores))
        rare = np.flatnonzero(~(found > _SINGLE_ABOVE))
        found[rare] = self.tail(self.blend(self.views(points[rare], values[rare], _part(shares, rare))))
        return found


def calibrate(model: Model, seed: int = 0) -> Rarity:
    """Fit the coarse views to the model's sample, and tabulate the tail of their blend with the leverage."""
    rng, sample = np.random.default_rng([seed, 6]), model.sample
    weights = sample.weights / sample.weights.sum()
    size = int(np.clip(2**21 // sample.points.shape[1], 2048, 8192))
    few = Rows.of(sample.points, weights, int(rng.integers(2**62))).draw(weights, size)[0]
    frame = Frame.of(few.points, few.weights)
    ellipsoid = Ellipsoid.central(frame.standardised(few.points), few.weights, rng)
    margins = Margins.of(frame.standardised(sample.points), weights)
    views = Views(model.kernel, model.ridge, frame, ellipsoid, margins)
    # The model saw a row at its own weight, and the histograms at the weight that it stands for.
    left = model.left_out(model.sample_christoffel, sample.own)
    scores = views(sample.points, left + weights, weights)
    blend = Blend.of(scores, weights)
    # Rounding moves C_λ between batches, which must not carry a repeated row past its own copies.
    _, index, counts = np.unique(scores[1], return_inverse=True, return_counts=True)
    scores[0, (counts[index] > 1) | (weights > 0.001)] += 0.2 * model.tolerance if model.sums else 1e-6
    logs = blend(scores)
    tail = Tail.of(logs, weights, model.rows)
    return Rarity(views, blend, tail, tail(logs))


def _part(shares: Shares, at: slice | Array) -> Shares:
    return shares[at] if isinstance(shares, np.ndarray) and shares.ndim else shares
