"""Squared distances to fixed landmarks, by one matrix product."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from christoffel.arrays import Array, Index

# Coordinates beyond this would overflow when squared in single precision.
_FARTHEST = 1e15


class Distances:
    """|x − s|² times ``scale``², for landmarks s. With ``careful``, also where that is almost zero."""

    def __init__(self, landmarks: Array, scale: float, dtype: DTypeLike, careful: bool) -> None:
        count, width = landmarks.shape
        self._landmarks, self._scale, self._dtype = landmarks, scale, dtype
        # A median of a few rows is central even beside a sentinel, and cheap.
        few = np.sort(landmarks[:: count // 16 + 1], axis=0)
        self._centre = few[len(few) // 2][:, None] if count else np.zeros((width, 1))
        own = self.extended(landmarks)
        norms = own[width + 1]
        self.left = np.column_stack([-2 * own[:width].T, norms, own[width]])
        # The product cancels where two points are far closer to each other than to the centre.
        self._doubtful = None
        if careful or norms.max(initial=0) > 1e4:
            self._doubtful = np.where(
                careful | (norms > 1e4), norms * np.finfo(own.dtype).eps ** 0.4, -np.inf
            )

    def extended(self, points: Array) -> Array:
        """Rows x, 1 and |x|² of centred and scaled points. ``left`` times these are the squares."""
        width = points.shape[1]
        result = np.empty((width + 2, len(points)), self._dtype)
        with np.errstate(over="ignore"):
            centred = np.subtract(points.T, self._centre, order="C", dtype=np.float64)
            np.multiply(centred, self._scale, out=result[:width], casting="same_kind")
        result[:width].clip(-_FARTHEST, _FARTHEST, out=result[:width])
        result[width] = 1
        np.einsum("ij,ij->j", result[:width], result[:width], out=result[width + 1])
        return result

    def blocks(self, points: Array) -> Callable[[Index, Index], Array]:
        """A function of indices into the landmarks and the points. Squares can round below zero."""
        right = self.extended(points)

        def block(rows: Index, columns: Index) -> Array:
            squares: Array = self.left[rows] @ right[:, columns]
            if self._doubtful is not None:
                self._mend(squares, self._doubtful[rows], self._landmarks[rows], points[columns])
            return squares

        return block

    def _mend(self, squares: Array, doubtful: Array, landmarks: Array, points: Array) -> None:
        entries = np.flatnonzero(squares < doubtful[:, None])
        for start in range(0, len(entries), step := 2**18 // points.shape[1] + 1):
            rows, columns = np.divmod(entries[start : start + step], len(points))
            gaps = ((landmarks[rows] - points[columns]) * self._scale).clip(-_FARTHEST, _FARTHEST)
            squares[rows, columns] = np.einsum("ij,ij->i", gaps, gaps)
