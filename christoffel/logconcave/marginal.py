"""A density on a line whose logarithm is linear between knots."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.logconcave.segments import moments


@dataclass(frozen=True, eq=False)
class Marginal:
    """A normalised density, with an exponential tail or none beyond each end knot.

    Attributes
    ----------
    knots, logs : (k,)
        The knots in order, and the log-density at each.
    rates : (2,) or None
        How fast the log-density falls in the left and right tails. None: the density is zero there.
    drop : float
        The step down in log-density from an end knot into its tail.
    """

    knots: Array
    logs: Array
    rates: Array | None = None
    drop: float = 0.0

    def log_density(self, values: Array) -> Array:
        logs: Array = np.interp(values, self.knots, self.logs)
        for side, beyond in enumerate((self.knots[0] - values, values - self.knots[-1])):
            outside = np.flatnonzero(beyond > 0)
            logs[outside] -= np.inf if self.rates is None else self.drop + self.rates[side] * beyond[outside]
        return logs

    def with_tails(self, rows: float, most: float = 1.0) -> Marginal:
        """Add tails for a fit to so many rows, and normalise again.

        A new row falls beyond a given end with chance 1/(rows + 1). Each tail gets that mass, or less
        where concavity needs a steeper one. If the two would hold over ``most``, they are lowered.
        """
        falls = (self.logs[[1, -2]] - self.logs[[0, -1]]) / np.diff(self.knots)[[0, -1]]
        heights = np.exp(self.logs[[0, -1]])
        rates = np.maximum(falls, heights * (rows + 1))
        mass = float(np.sum(heights / rates))
        drop = math.log(mass / most) if mass > most else 0.0
        return Marginal(self.knots, self.logs - math.log1p(min(mass, most)), rates, drop)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Exact draws: a piece by its mass, then the inverse of that piece's distribution function."""
        rise, lengths = np.diff(self.logs), np.diff(self.knots)
        masses = lengths * np.exp(np.maximum(self.logs[:-1], self.logs[1:])) * moments(np.abs(rise))[0]
        tops = np.where(rise > 0, self.knots[1:], self.knots[:-1])
        falls = np.maximum(np.abs(rise), 1e-100)
        strides = np.where(rise > 0, -lengths, lengths) / falls  # the move that lowers the logarithm by 1
        if self.rates is not None:
            masses = np.append(masses, np.exp(self.logs[[0, -1]] - self.drop) / self.rates)
            tops, falls = np.append(tops, self.knots[[0, -1]]), np.append(falls, [np.inf, np.inf])
            strides = np.append(strides, np.array([-1, 1]) / self.rates)
        piece = rng.choice(len(masses), size, p=masses / masses.sum())
        draws: Array = tops[piece] - strides[piece] * np.log1p(rng.random(size) * np.expm1(-falls[piece]))
        return draws
