"""A partition of space, with a small basis for each cell and one that all of them share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Kernel
from christoffel.partition import Nearest

SHARED = 0


@dataclass(frozen=True, eq=False)
class Cells:
    """Near any point the kernel has a far lower rank than over the whole table.

    Attributes
    ----------
    bases
        The shared basis, then one for each centre. With no centres, every row uses the shared one.
    centres : (k, d)
        A row belongs to the cell of the nearest centre.
    single : (k + 1,)
        Whether single precision is accurate enough for each basis.
    misfit
        A row whose residual is more than this share of its variance escapes from its cell.
    local
        Whether the shared basis only joins the cells, as it is too large to take rows. An escaped row
        then comes back to its cell, as a landmark if it has the weight.
    """

    bases: tuple[Basis, ...]
    centres: Array
    single: Array
    misfit: float
    local: bool = False

    @classmethod
    def empty(cls, kernel: Kernel, width: int) -> Cells:
        return cls((Basis.empty(kernel, width),), np.empty((0, width)), np.zeros(1, bool), 1.0)

    @property
    def shared(self) -> Basis:
        return self.bases[SHARED]

    def dtype(self, cell: int) -> type:
        return np.float32 if self.single[cell] else np.float64

    def with_centres(self, centres: Array) -> Cells:
        """These cells, and one with no landmarks yet for each of the new centres."""
        empty = Basis.empty(self.shared.kernel, centres.shape[1])
        return replace(
            self,
            bases=(*self.bases, *[empty] * len(centres)),
            centres=np.concatenate([self.centres, centres]),
            single=np.concatenate([self.single, np.zeros(len(centres), bool)]),
        )

    def route(self, points: Array, single: bool = False) -> tuple[Array, Array]:
        """Each row's index into ``bases``, and its squared distance from that cell's centre.

        With ``single``, a row within rounding of a border may go to either side.
        """
        if not len(self.centres):
            return np.zeros(len(points), np.uint16), np.zeros(len(points))
        labels, squares = self._nearest(points, single)
        labels += 1
        return labels, squares

    @cached_property
    def _nearest(self) -> Nearest:
        return Nearest(self.centres)
