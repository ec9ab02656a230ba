"""What moved between the fitted rows and new ones.

Some new rows always fall beyond the old ones by chance, and more so if the old table is small. Rows
count as outside only where they are far too many for that: in the tail of the p-values, in a ball that
holds no old row, or far beyond the old tail.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from christoffel.arrays import Array
from christoffel.errors import InputError
from christoffel.linalg import column_squares
from christoffel.model import Model
from christoffel.rarity.columns import BIN_WIDTH, histograms, quantile
from christoffel.rarity.explanation import membership, reasons
from christoffel.rarity.nearest import squared_distances
from christoffel.rarity.pvalues import Rarity
from christoffel.rarity.tail import mean_excess
from christoffel.rows import Rows

# The log likelihood ratio that rules out chance, allowing for the hundreds of places that are tried.
_EVIDENCE = 11.0
_LARGEST_LEVEL = 0.01
# In the log of the squared distance: half as far again as the farthest old row.
_CLEARANCE = 0.8
_BALLS = 400
# A chance gap in the old rows is filled evenly, and a new cluster at its middle.
_BALL_REACH = 0.8
_EXAMPLES = 20
_EXPLAINED = 500


@dataclass(frozen=True, eq=False)
class Drift:
    """How new rows differ from the fitted ones.

    Attributes
    ----------
    outside
        The share of the new rows that lie outside the old support, beyond what chance gives.
    rows_outside
        That share of their number.
    examples : (at most 20,)
        Indices of outside rows in the new sample, most telling first. Empty if there are none.
    shift : (groups,)
        The Wasserstein distance between a column's old and new values, in old deviations. For a block
        it is the root of its columns' squared distances over their variances, both summed.
    moved : (groups,)
        Whether the column's distribution changed by more than chance explains.
    blame : (groups,)
        The mean `reasons` of the outside rows. All 0 if there are none.
    p_values : (n,)
        Those of the new sample.
    """

    outside: float
    rows_outside: float
    examples: Array
    shift: Array
    moved: Array
    blame: Array
    p_values: Array


def drift(model: Model, rarity: Rarity, new: Rows, count: float, groups: Sequence[slice]) -> Drift:
    """Compare the fitted rows with a weighted sample of ``count`` new ones, on the model's scale."""
    if not new.weights.sum() > 0:
        raise InputError("There are no new rows to compare. Give at least one with a positive weight.")
    old, shares = model.sample, new.weights / new.weights.sum()
    old_shares = old.weights / old.weights.sum()
    values = model.christoffel(new.points)
    p_values = rarity.p_values(new.points, values)
    in_tail, chance = _crowded_tail(p_values, shares, rarity.sample_p_values, old_shares)
    sparse = values <= quantile(model.left_out(model.sample_christoffel, old.own), old_shares, 0.1)
    in_ball = _crowded_balls(new.points, shares, sparse, old.points, old_shares)
    distances = rarity.views(new.points, values)[1]
    far = _far_beyond(distances, shares, rarity.views(old.points, model.sample_christoffel)[1], old_shares)
    found = np.flatnonzero((in_tail | in_ball | far) & (shares > 0))
    # A row that is only in the tail comes last: it may be one of those that chance gives.
    found = found[np.lexsort((p_values[found], ~(in_ball | far)[found]))]
    outside = float(min(1.0, max(shares[found].sum() - chance, shares[in_ball | far].sum())))
    blame = np.zeros(len(groups))
    if len(found):
        some = found[:: len(found) // _EXPLAINED + 1]
        blame = np.average(reasons(model, rarity, new.points[some], groups), axis=0, weights=shares[some])
    shift, moved = _shifts(rarity, old, new, groups)
    return Drift(outside, outside * count, found[:_EXAMPLES], shift, moved, blame, p_values)


def _crowded_tail(p_values: Array, shares: Array, old_p: Array, old_shares: Array) -> tuple[Array, float]:
    """The rows up to the level at which the excess is largest, and the share that chance puts there."""
    order, old_order = np.argsort(p_values), np.argsort(old_p)
    order = order[shares[order] > 0]
    levels, least = p_values[order], old_p[old_order[0]]
    mass, grain = _running(shares[order])
    reached = np.searchsorted(old_p[old_order], levels, "right").clip(min(10, len(old_p)))
    old_grain = _running(old_shares[old_order])[1][reached - 1]
    # Twice the level allows for the errors of the scores and of their calibration.
    evidence = _evidence(mass, grain, 2 * levels, old_grain)
    certain = (evidence > _EVIDENCE) & (levels <= max(_LARGEST_LEVEL, least))
    if not certain.any():
        return np.zeros(len(shares), bool), 0.0
    level = levels[np.argmax(np.where(certain, mass - 3 * levels, -np.inf))]
    return p_values <= level, float(level)


def _far_beyond(distances: Array, shares: Array, old: Array, old_shares: Array) -> Array:
    """The rows too far out for a power law fitted to the old tail. Both distances are logarithms.

    Counts alone cannot find a cluster that is smaller than a dozen old rows' share, however far it is.
    """
    far = np.zeros(len(shares), bool)
    order = np.argsort(-distances)
    order = order[(distances[order] > old.max() + _CLEARANCE) & (shares[order] > 0)]
    # Only half of the law's fall is believed, and a very small table has no tail to fit.
    fall = (distances[order] - old.max()) / (2 * max(mean_excess(old, old_shares), 1 / len(old) ** 0.5, 0.2))
    chance = 4 * old_shares[old.argmax()] * np.exp(-np.minimum(fall, 100)) + 1e-200
    mass, grain = _running(shares[order])
    certain = (mass > chance) & (mass * np.log(mass / chance) - mass + chance > _EVIDENCE * grain)
    far[order[: np.flatnonzero(certain).max(initial=-1) + 1]] = True
    return far


def _crowded_balls(points: Array, shares: Array, sparse: Array, old: Array, old_shares: Array) -> Array:
    """The rows in balls around a ``sparse`` row that stop short of any old one, and hold too many.

    Heavy tails hide a small cluster from the p-values, because as many old rows are as rare elsewhere.
    """
    crowded = np.zeros(len(points), bool)
    index = np.flatnonzero(sparse & (shares > 0))
    if not len(index):
        return crowded
    # Drawn by weight, so that a cluster gets a centre if it holds a part in _BALLS of the sparse rows.
    index = index[np.random.default_rng(0).permutation(len(index))]
    total = np.cumsum(shares[index])
    centres = points[np.unique(index[np.searchsorted(total, total[-1] * np.arange(_BALLS) / _BALLS)])]
    radii, old_grain = np.empty((2, len(centres)))
    neighbours = min(8, len(old))
    for at, squares in squared_distances(centres, old):
        radii[at] = squares.min(axis=1)
        near = old_shares[np.argpartition(squares, neighbours - 1)[:, :neighbours]]
        old_grain[at] = (near**2).sum(axis=1) / near.sum(axis=1)
    # Rounding must not make a ball around a repeat of an old row.
    radii = _BALL_REACH**2 * radii - 1e-9 * column_squares(
        (centres - np.median(old, axis=0)).clip(-1e5, 1e5).T
    )
    for at, squares in squared_distances(centres, points):
        inside = squares < radii[at, None]
        mass = inside @ shares + 1e-100
        grain = inside @ shares**2 / mass + 1e-100
        crowded |= inside[_evidence(mass, grain, np.zeros_like(mass), old_grain[at]) > _EVIDENCE].any(axis=0)
    return crowded


def _running(shares: Array) -> tuple[Array, Array]:
    """The running sum, and the share that one of its rows counts for in its variance."""
    mass = np.cumsum(shares)
    return mass, np.cumsum(shares**2) / mass


def _evidence(mass: Array, grain: Array, old_mass: Array, old_grain: Array) -> Array:
    """The log likelihood ratio for more new than old mass in a region, as two Poisson counts of grains."""
    pooled = (mass / grain + old_mass / old_grain) / (1 / grain + 1 / old_grain)
    ratio = mass / grain * np.log(mass / pooled) + old_mass / old_grain * np.log(old_mass / pooled + 1e-300)
    values: Array = np.where(mass > old_mass, ratio, 0)
    return values


def _shifts(rarity: Rarity, old: Rows, new: Rows, groups: Sequence[slice]) -> tuple[Array, Array]:
    frame = rarity.views.frame
    members = membership(groups, len(frame.centre))
    before, after = (histograms(frame.standardised(rows.points), rows.weights) for rows in (old, new))
    gaps = np.abs(np.cumsum(after - before, axis=1))
    variances = (frame.deviation / frame.deviation.max()) ** 2 + 1e-300
    shift = np.sqrt(members @ (variances * (BIN_WIDTH * gaps.sum(axis=1)) ** 2) / (members @ variances))
    # Kolmogorov and Smirnov's bound, at one false alarm in a thousand over all columns.
    noise = sum(float(np.sum((rows.weights / rows.weights.sum()) ** 2)) for rows in (old, new))
    limit = math.sqrt(noise * math.log(2000 * len(gaps)) / 2)
    return shift, members @ (gaps.max(axis=1) > limit) > 0
