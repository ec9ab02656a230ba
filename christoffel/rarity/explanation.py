"""Which columns make a row rare."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points
from christoffel.errors import InputError
from christoffel.model import Model
from christoffel.rarity.nearest import squared_distances
from christoffel.rarity.pvalues import Rarity

_NEIGHBOURS = 8
# Rows with a smaller p-value are no example of the ordinary.
_ORDINARY = 0.01


def reasons(model: Model, rarity: Rarity, points: ArrayLike, groups: Sequence[slice]) -> Array:
    """Each group of columns' share in making each row rare, of shape (n, groups). A row sums to 1.

    Each view of the p-value splits its own part. The leverage goes by the gap to the nearest ordinary
    rows, which does not saturate. The distance goes by its terms, and the margins by each column's
    surprise.
    """
    views = rarity.views
    rows = as_points(points, len(views.frame.centre)).astype(np.float64)
    members = membership(groups, rows.shape[1])
    offsets = views.frame.standardised(rows)
    surprise = np.log(views.margins.near.max(axis=1, keepdims=True) / views.margins.densities(offsets))
    parts = np.stack(
        [
            members @ _gaps(model, rarity, rows).T ** 2,
            (members @ views.ellipsoid.terms(offsets)).clip(0),
            members @ surprise**2,
        ]
    )
    parts += 1e-300
    parts /= parts.sum(axis=1, keepdims=True)
    # Squared, so that a view which finds the row ordinary has little say.
    say = rarity.blend.terms(views(rows, model.christoffel(rows))) ** 2
    shares: Array = np.einsum("vgn,vn->ng", parts, say / say.sum(axis=0))
    return shares


def membership(groups: Sequence[slice], width: int) -> Array:
    """1 where a column is in a group, of shape (groups, width)."""
    members = np.zeros((len(groups), width))
    for row, group in zip(members, groups, strict=True):
        row[group] = 1
    if not len(groups) or not members.any(axis=1).all():
        raise InputError(
            f"The groups are {list(groups)}. Give slices that each hold some of {width} columns."
        )
    return members


def _gaps(model: Model, rarity: Rarity, points: Array) -> Array:
    """Each point less the mean of its nearest ordinary rows."""
    p_values = rarity.sample_p_values
    ordinary = model.sample.points[p_values >= min(_ORDINARY + 2 * p_values.min(), np.median(p_values))]
    ordinary = ordinary[:: len(ordinary) // 8192 + 1]
    count = min(_NEIGHBOURS, len(ordinary))
    gaps = np.empty_like(points)
    for at, squares in squared_distances(points, ordinary):
        gaps[at] = points[at] - ordinary[np.argpartition(squares, count - 1)[:, :count]].mean(axis=1)
    return gaps.clip(-1e140, 1e140)
