"""A bounded stand-in for any number of values on a line.

Linear binning keeps Σ w φ(x) exactly for every φ that is linear between nodes, so it keeps the mean too.
The nodes are sinh(j/512) for whole j. For standardised values they lie 0.002 apart at the centre and
0.2% of the distance apart far out, so one lattice serves every range, and an outlier does not coarsen it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array

_NODES_PER_UNIT = 512
# Up to this many distinct values are kept as they are.
_EXACT = 4096


@dataclass(frozen=True, eq=False)
class Tally:
    """Positive masses at sorted nodes. The end nodes are the least and the greatest value seen."""

    nodes: Array
    masses: Array
    binned: bool

    @classmethod
    def of(cls, values: Array, weights: Array, binned: bool = False) -> Tally:
        """From values with positive weights."""
        if not binned and len(np.unique(values[: 2 * _EXACT])) <= _EXACT:
            nodes, index = np.unique(values, return_inverse=True)
            if len(nodes) <= _EXACT:
                return cls(nodes, np.bincount(index, weights).astype(np.float64), False)
        if not len(values) or values.min() == values.max():
            return cls(values[:1], weights.sum(keepdims=True)[: len(values)], True)
        cell = np.floor(np.arcsinh(values) * _NODES_PER_UNIT).astype(np.intp)
        nodes = np.sinh(np.arange(cell.min(), cell.max() + 2) / _NODES_PER_UNIT)
        nodes[0], nodes[-1] = values.min(), values.max()
        nodes = nodes.clip(nodes[0], nodes[-1])
        cell -= cell.min()
        gaps = np.maximum(np.diff(nodes), np.finfo(np.float64).tiny)
        upper = ((values - nodes[cell]) / gaps[cell]).clip(0, 1) * weights
        masses = np.bincount(cell, weights - upper, len(nodes)) + np.bincount(cell + 1, upper)
        return cls(nodes[masses > 0], masses[masses > 0], True)

    def merge(self, other: Tally) -> Tally:
        """The tally of both sets of values, which is the same however they were split."""
        nodes, masses = np.append(self.nodes, other.nodes), np.append(self.masses, other.masses)
        return Tally.of(nodes, masses, self.binned or other.binned)

    def scaled(self, factor: float) -> Tally:
        masses = self.masses * factor
        return Tally(self.nodes[masses > 0], masses[masses > 0], self.binned)
