"""What the score pass keeps beside the arrays. A chunk's digest is also its completion record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.rows import Reservoir

RAREST = 200


@dataclass(frozen=True, eq=False)
class Rarest:
    """Rows in order of rarity, with their input values as they were read."""

    positions: Array
    p_values: Array
    christoffel: Array
    values: Array
    targets: Array

    def merge(self, other: Rarest) -> Rarest:
        both = [np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)]
        order = rarest_first(both[0], both[1], both[2], RAREST)
        return Rarest(*(values[order] for values in both))


def rarest_first(positions: Array, p_values: Array, christoffel: Array, count: int) -> Array:
    """The indices of the ``count`` smallest p-values. Ties go by Christoffel value, and then by position."""
    limit = np.partition(p_values, count - 1)[count - 1] if len(p_values) > count else np.inf
    index = np.flatnonzero(p_values <= (np.inf if np.isnan(limit) else limit))
    return index[np.lexsort((positions[index], christoffel[index], p_values[index]))[:count]]


@dataclass(frozen=True, eq=False)
class Digest:
    """Of one chunk, or of several in order.

    Attributes
    ----------
    checksums : (chunks, arrays)
        The CRC-32C of each stored chunk.
    errors : (2, t)
        The weight of the rows that have each target, and their weighted squared error.
    sample
        Scaled rows, drawn with a leaning to the rare. After ``run`` it is empty, as the model has one.
    """

    checksums: Array
    leverage: float
    errors: Array
    rarest: Rarest
    sample: Reservoir

    def merge(self, other: Digest) -> Digest:
        return Digest(
            np.concatenate([self.checksums, other.checksums]),
            self.leverage + other.leverage,
            self.errors + other.errors,
            self.rarest.merge(other.rarest),
            self.sample.merge(other.sample),
        )
