"""How each cell's basis lies in the shared one: the overlap W, and R = I − WᵀW, which that misses of it.

In few columns, the shared landmarks around a cell screen it from all others. `Cells.local` are therefore
taken in groups of neighbours, and W = BV passes through an anchor: the basis of the landmarks near the group.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.linalg import narrowed, whitener
from christoffel.nystrom.cells import Cells
from christoffel.nystrom.costs import GROUP_CELLS
from christoffel.partition import Nearest, cluster, members
from christoffel.threads import each

# Cells without an anchor are grouped too, to about so many landmarks: a narrow product runs far below peak.
_GROUP_RANK = 768


@dataclass(frozen=True, eq=False)
class Group:
    """Indices of cells, and of their anchor's landmarks among the shared ones. None means all of those."""

    cells: tuple[int, ...]
    near: Array | None = None

    def dtype(self, cells: Cells) -> type:
        return np.float32 if cells.single[list(self.cells)].all() else np.float64


@dataclass(frozen=True, eq=False)
class Link:
    """For each of a group's ``bases``, its overlap with the anchor and what that misses."""

    anchor: Basis
    bases: list[Basis]
    overlaps: list[Array]
    missed: list[Array]

    def leads_to(self, anchor: Basis, bases: list[Basis]) -> bool:
        """Whether the bases are the same, and the anchor has at most grown."""
        pairs = zip(bases, self.bases, strict=True)
        return anchor.extends(self.anchor) and all(
            len(new) == len(old) and new.extends(old) for new, old in pairs
        )


class Links:
    """Links cost as much as the rest of a solve, so each solve leaves them for the next."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], Link] = {}

    def clear(self) -> None:
        self._known.clear()

    def forget(self, group: Group) -> None:
        self._known.pop(group.cells, None)

    def prepare(self, cells: Cells) -> None:
        """Compute them all. Rounding depends on the steps taken, so a resumed run repeats the audit's."""
        each(lambda group: self.of(cells, group), groups(cells))

    def of(self, cells: Cells, group: Group) -> Link:
        bases, dtype, link = (
            [cells.bases[cell] for cell in group.cells],
            group.dtype(cells),
            self._known.get(group.cells),
        )
        anchor = cells.shared
        if group.near is not None:
            near = anchor.landmarks[group.near]
            same = link and np.array_equal(link.anchor.landmarks, near)
            anchor = (
                link.anchor
                if link and same
                else Basis(anchor.kernel, near, whitener(anchor.kernel(near, near)))
            )
        if not (link and link.leads_to(anchor, bases)):
            empty: list[Array] = [np.empty((0, len(basis)), dtype) for basis in bases]
            link = Link(
                Basis.empty(anchor.kernel, anchor.landmarks.shape[1]),
                bases,
                empty,
                [np.eye(len(basis)) for basis in bases],
            )
        if len(link.anchor) < len(anchor):
            more = anchor.overlaps(bases, len(link.anchor))
            overlaps = [
                np.concatenate([old, narrowed(rows, dtype)])
                for old, rows in zip(link.overlaps, more, strict=True)
            ]
            missed = [old - rows.T @ rows for old, rows in zip(link.missed, more, strict=True)]
            link = self._known[group.cells] = Link(anchor, bases, overlaps, missed)
        return link


def groups(cells: Cells) -> list[Group]:
    """They depend on the cells alone, so every solve of a model takes the same ones."""
    centres, landmarks = cells.centres, cells.shared.landmarks
    if not cells.local:
        labels = np.cumsum([len(basis) for basis in cells.bases[1:]], dtype=np.int64) // _GROUP_RANK
        return [Group(tuple((index + 1).tolist())) for _, index in members(labels)]
    middles = cluster(
        centres, np.ones(len(centres)), len(centres) // GROUP_CELLS + 1, np.random.default_rng(0)
    )
    # A landmark is near the cells on both sides of its border, and about one ring more.
    squares: Array = np.zeros((len(landmarks), len(centres)))
    for own, others in zip(landmarks.T, centres.T, strict=True):
        squares += (own[:, None] - others) ** 2
    near = np.zeros(squares.shape, bool)
    np.put_along_axis(near, np.argsort(squares, axis=1)[:, : 3 * 2 ** (centres.shape[1] - 1)], True, axis=1)
    near[squares.argmin(axis=0), np.arange(len(centres))] = True
    return [
        Group(tuple((index + 1).tolist()), np.flatnonzero(near[:, index].any(axis=1)))
        for _, index in members(Nearest(middles)(centres)[0])
    ]
