"""The choice of kernel and ridge for a density, by the likelihood of held-out rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from christoffel.arrays import Array, require_positive
from christoffel.basis import Basis
from christoffel.density.law import from_christoffel, require_law, spectrum_of
from christoffel.density.normalised import integral
from christoffel.density.path import RidgePath
from christoffel.density.quadrature import Proposal
from christoffel.density.spread import spread
from christoffel.density.stretch import StretchedMatern, axes_of, local_axes
from christoffel.kernels import Kernel, Matern, Sobolev
from christoffel.kernels.radial import known_lengthscale
from christoffel.rows import Rows

_SEARCH_ROWS = 8192
_MOST_LANDMARKS = 640
_MOST_DIMENSION = 400
# Below the last ridge, a Nyström residual's rounding would show in the scores.
_RIDGES = np.logspace(0, -9, 46)
_LENGTHSCALE_STEP = 3.0
# The likelihood is swayed by the tails. The typical row's error is least at a somewhat larger ridge.
_CAUTION = 2.0


@dataclass(frozen=True)
class Smoothing:
    """The settings for a density model, and the effective dimension that they should give."""

    kernel: Kernel
    ridge: float
    effective_dimension: float


def choose_smoothing(
    sample: Rows,
    total_rows: float,
    seed: int = 0,
    kernel: Kernel | None = None,
    ridge: float | None = None,
    names: Sequence[str] | None = None,
) -> Smoothing:
    """Choose what ``kernel`` and ``ridge`` leave open, for a table of ``total_rows``.

    Each candidate's density is normalised, and scored on every row of a subsample with that row left out.
    The best ridge is then lowered to suit the whole table. ``names`` name the columns in errors.
    """
    width = sample.points.shape[1]
    require_law(kernel, width)
    if ridge is not None:
        require_positive("ridge", ridge)
    sample = sample.positive()
    spread(sample.points, sample.weights, names)
    require_positive("total_rows", total_rows)
    rng = np.random.default_rng(seed)
    points, shares, growth = _search_rows(sample, total_rows, rng)

    start = kernel if isinstance(kernel, Matern | Sobolev) else _default_kernel(points)
    axes = axes_of(start, width)
    proposal = Proposal.around(points, shares, axes, 256, rng)
    floor = proposal.density(points) / len(points)
    pinned = start.lengthscale is not None
    trial = _Trial(points, shares, floor, *proposal.rule(16, rng), growth, ridge, pinned, seed)
    if pinned:
        return trial.run(start).smoothing

    # A neighbour has to win by more than the noise, since the search starts where most tables end.
    margin = 0.15 * math.sqrt(shares @ shares)
    length = float(np.median(np.linalg.norm((points - np.median(points, axis=0)) @ axes.T, axis=1)))
    first = best = trial.run(replace(start, lengthscale=length))
    for step in (1 / _LENGTHSCALE_STEP, _LENGTHSCALE_STEP):
        for moves in range(1, 4):
            scored = trial.run(replace(start, lengthscale=length * step**moves))
            if scored.likelihood < best.likelihood + margin:
                break
            best = scored
        if best is not first:
            break
    # The Laplace kernel adapts most to the density, but needs too many landmarks for a large table.
    if kernel is None and isinstance(best.kernel, Matern) and growth <= 2 and width <= 2:
        scored = trial.run(replace(best.kernel, nu=0.5))
        if scored.likelihood > best.likelihood + margin:
            best = scored
    return best.smoothing


def _default_kernel(points: Array) -> Matern:
    axes = local_axes(points)
    return Matern(1.5) if axes is None else StretchedMatern(1.5, None, tuple(map(tuple, axes.tolist())))


class _Scored(NamedTuple):
    """A kernel, the held-out log-likelihood of its best ridge, and what that means for the whole table."""

    kernel: Matern | Sobolev
    likelihood: float
    smoothing: Smoothing


@dataclass(frozen=True, eq=False)
class _Trial:
    """What every candidate is scored on. Sharing the quadrature rule cancels most of its error.

    ``floor`` is added to each row's density, so that a few outliers cannot decide the smoothing.
    ``growth`` is the number of rows in the table for each row here. ``pinned`` forbids another lengthscale.
    """

    points: Array
    shares: Array
    floor: Array
    nodes: Array
    volumes: Array
    growth: float
    ridge: float | None
    pinned: bool
    seed: int

    def run(self, kernel: Matern | Sobolev) -> _Scored:
        width = self.points.shape[1]
        spectrum = spectrum_of(kernel, width)
        # The best smoothing length falls as n^(−1/(4 + d)). The effective dimension goes as that length
        # to the power −d, and as λ^−a.
        widening = self.growth ** (width / (4 + width))
        ridges = _RIDGES
        if self.ridge is not None:
            ridges = np.array([self.ridge * widening ** (1 / spectrum.exponent)])
        likelihood, ridge, dimension = self._best_ridge(kernel, ridges)
        if self.ridge is not None:
            return _Scored(kernel, likelihood, Smoothing(kernel, self.ridge, dimension * widening))

        widening = min(widening / _CAUTION**spectrum.exponent, _MOST_DIMENSION / dimension)
        ridge *= widening ** (-1 / spectrum.exponent)
        chosen = kernel
        if ridge < _RIDGES[-1]:
            # Where the ridge is this small, only λ × lengthscale^(2sγ − d) matters.
            shorter = (ridge / _RIDGES[-1]) ** (spectrum.exponent / (width * (1 - spectrum.exponent)))
            if not self.pinned:
                chosen = replace(kernel, lengthscale=known_lengthscale(kernel.lengthscale) * shorter)
            ridge = _RIDGES[-1]
        return _Scored(kernel, likelihood, Smoothing(chosen, float(ridge), dimension * widening))

    def _best_ridge(self, kernel: Kernel, ridges: Array) -> tuple[float, float, float]:
        """The best likelihood, with its ridge and effective dimension. Landmarks grow to suit that ridge."""
        rng = np.random.default_rng(self.seed)
        pool = slice(_SEARCH_ROWS // 2)
        shares = self.shares[pool] / self.shares[pool].sum()
        basis = Basis.empty(kernel, self.points.shape[1])
        importance, target, most = shares, 0.0, 96
        while True:
            basis = basis.extended(self.points[pool], importance, target, most, rng)[0]
            path = RidgePath.of(basis, self.points, self.shares, ridges)
            likelihoods = self._likelihoods(kernel, path)
            best = int(likelihoods.argmax())
            dimension = float(path.effective_dimensions[best])
            if len(basis) < most or most >= min(5 * dimension, _MOST_LANDMARKS):
                return float(likelihoods[best]), float(ridges[best]), dimension
            importance, target = shares * path.left_out[best, pool] / ridges[best], 0.01
            most = min(max(2 * most, int(10 * dimension)), _MOST_LANDMARKS)

    def _likelihoods(self, kernel: Kernel, path: RidgePath) -> Array:
        width = self.points.shape[1]
        likelihoods = np.full(len(path.ridges), -np.inf)
        for index, values in enumerate(path.christoffel(self.nodes)):
            ridge = float(path.ridges[index])
            if mass := integral(values, self.volumes, kernel, ridge, width):
                density = from_christoffel(path.left_out[index], kernel, ridge, width) / mass
                likelihoods[index] = self.shares @ np.log(density + self.floor)
            if index > likelihoods.argmax() + 6:
                break
        return likelihoods


def _search_rows(sample: Rows, total_rows: float, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Distinct rows in random order, their shares, and the table's rows for each of them.

    Ties would reward a spike at every value. So repeated rows become one row, to be left out whole, and a
    value that rows still share is spread over the gap to its nearest neighbour.
    """
    kept = sample[rng.permutation(len(sample))[:_SEARCH_ROWS]]
    points, index, counts = np.unique(kept.points, axis=0, return_inverse=True, return_counts=True)
    if len(points) == 1:  # the other rows are so few that the subsample missed them
        others = sample[(sample.points != points).any(axis=1)][:_SEARCH_ROWS]
        return _search_rows(Rows.concatenate([kept[: len(others)], others]), 1, rng)
    shares = np.bincount(index.ravel(), kept.weights)
    for column in points.T:
        levels, level, ties = np.unique(column, return_inverse=True, return_counts=True)
        if len(levels) > 1:
            gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
            room = np.where(ties > 1, np.minimum(gaps[:-1], gaps[1:]), 0)
            column += room[level] * rng.uniform(-0.5, 0.5, len(column))
    # More rows bring finer detail only as far as they bring new values.
    growth = max(total_rows / len(kept), 1.0) ** (np.count_nonzero(counts == 1) / len(kept))
    order = rng.permutation(len(points))
    return points[order], shares[order] / shares.sum(), growth
