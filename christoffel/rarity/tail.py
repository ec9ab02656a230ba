"""The share of a weighted sample at or above a score, as a table that needs no search."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array

_KNOTS = 4096
_HILL_ROWS = 25
# Bounds on the exponent of the power law beyond the sample.
_EXPONENTS = (1.0, 6.0)


def mean_excess(logs: Array, weights: Array) -> float:
    """Hill's estimate: the reciprocal of the exponent of a power law through the highest distinct values."""
    distinct, index = np.unique(logs, return_inverse=True)
    top = slice(-_HILL_ROWS - 1, None)
    mass = np.bincount(index, weights)[top] + 1e-100
    return float(np.average(distinct[top] - distinct[top][0], weights=mass))


@dataclass(frozen=True, eq=False)
class Tail:
    """log p is linear in the log score between even knots. The last piece runs on for ever."""

    start: float
    step: float
    logs: Array
    slopes: Array

    @classmethod
    def of(cls, scores: Array, weights: Array, rows: float) -> Tail:
        """From the log scores of a sample that stands for so many rows."""
        distinct, index = np.unique(scores, return_inverse=True)
        mass = np.bincount(index, weights / weights.sum())
        # A new row passes the i-th highest of n with chance i/(n + 1).
        rows = max(rows, 1.0)
        logs = np.log(np.cumsum(mass[::-1])[::-1].clip(1e-100, 1) * (rows / (rows + 1)))
        step = max(float(distinct[-1] - distinct[0]), 1.0) / _KNOTS
        # Each knot takes its value from the knot before, so that a tie keeps all of its mass.
        before = distinct[0] + step * np.arange(-1, _KNOTS + 2)
        exponent = np.clip(1 / max(mean_excess(distinct, mass), 1e-9), *_EXPONENTS)
        table = np.interp(before, distinct, logs, left=0) - exponent * (before - distinct[-1]).clip(0)
        return cls(float(distinct[0]), step, table[:-1], np.diff(table))

    def __call__(self, scores: Array) -> Array:
        """The share at each log score, in the scores' precision. NaN stays NaN."""
        places = scores - self.start
        places *= 1 / self.step
        places.clip(0, np.inf, out=places)
        whole = np.floor(places.clip(0, len(self.logs) - 1))
        index = whole.astype(np.int32).astype(np.intp)
        places -= whole
        places *= self.slopes.astype(scores.dtype).take(index, mode="clip")
        places += self.logs.astype(scores.dtype).take(index, mode="clip")
        shares: Array = np.exp(places, out=places)
        return shares
