"""The mean and covariance of rows that can have a density, and the refusal of those that cannot."""

from collections.abc import Sequence

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError

# A direction with less variance than this, among standardised columns, is rounding.
_FLAT = 1e-12


def spread(points: Array, weights: Array, names: Sequence[str] | None = None) -> tuple[Array, Array]:
    """The mean μ, and a matrix W that gives W(x − μ) the identity for its covariance.

    Refuses too few rows, constant columns and collinear columns. The weights must be positive.
    """
    rows, width = points.shape
    if rows <= width:
        raise InputError(
            f"Too few rows: a density in {width} column(s) needs at least {width + 1}, "
            f"and there are {rows} sample(s) with a positive weight. Give more rows or fewer columns."
        )
    labels = [repr(name) for name in names] if names is not None else [str(j) for j in range(width)]
    for column in np.flatnonzero(np.ptp(points, axis=0) == 0):
        raise InputError(f"Column {labels[column]} is constant, so the rows have no density. Leave it out.")
    shares = weights / weights.sum()
    centre = shares @ points
    centred = (points - centre) * np.sqrt(shares)[:, None]
    deviations = np.linalg.norm(centred, axis=0)
    centred /= deviations
    variances, axes = np.linalg.eigh(centred.T @ centred)
    if variances[0] < _FLAT:
        involved = ", ".join(labels[j] for j in np.flatnonzero(np.abs(axes[:, 0]) > 1e-4))
        raise InputError(
            f"Columns {involved} are collinear: one is a linear function of the rest, "
            "so the rows have no density. Leave one of them out."
        )
    return centre, (axes / np.sqrt(variances)) @ axes.T / deviations
