"""Checks on the arrays and numbers that callers pass in."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from christoffel.errors import InputError

Array = NDArray[Any]
Index = Array | slice
ALL = slice(None)


def as_points(values: ArrayLike, columns: int | None = None) -> Array:
    """Return finite floats of shape (n, d).

    A vector is one column, unless ``columns`` says that a row has several. Single precision is not
    copied: blocks are widened as they are used.
    """
    try:
        points = np.asarray(values)
        if points.dtype.kind in "cmM":
            raise TypeError(f"they are {points.dtype}")
        if points.dtype != np.float32:
            points = points.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Points must be real numbers ({error}). Encode or drop the others.") from error
    if points.ndim < 2:
        points = points.reshape(-1, 1) if columns in (None, 1) else points.reshape(1, -1)
    if points.ndim > 2 or points.shape[1] == 0:
        raise InputError(f"Points must have shape (rows, columns), not {points.shape}. Reshape them.")
    if columns is not None and points.shape[1] != columns:
        raise InputError(f"The model has {columns} columns, but the points have {points.shape[1]}.")
    if points.size and not (np.isfinite(points.min()) and np.isfinite(points.max())):
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise InputError(f"Row {row}, column {column} is {points[row, column]}. Drop the row or fill it in.")
    return points


def as_weights(values: ArrayLike | None, rows: int) -> Array:
    """Return one weight a row: finite, not negative and not all zero. The default is 1."""
    if values is None:
        return np.broadcast_to(1.0, rows)
    try:
        weights = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Weights must be real numbers ({error}).") from error
    if weights.shape != (rows,):
        raise InputError(f"There are {rows} rows, but the weights have shape {weights.shape}.")
    wrong = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(wrong):
        raise InputError(
            f"Row {wrong[0]} has the weight {weights[wrong[0]]}. Weights must be finite and not negative."
        )
    if not weights.any():
        raise InputError("Every weight is zero. Give at least one row a positive weight.")
    with np.errstate(over="ignore"):
        if weights.sum() > 1e290:
            raise InputError("The weights add up to more than 1e290. Divide them all by one number.")
    return weights


def bands(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def rows_at(points: Array, index: Array) -> Array:
    """``points[index]``, but quicker. A plain ``take`` would first copy all of an array in Fortran order."""
    if points.flags.c_contiguous:
        return points.take(index, axis=0)
    return points.T.take(index, axis=1).T if points.flags.f_contiguous else points[index]


def require_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above zero."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
