"""The choice of kernel, lengthscales and number of landmarks, by trials on a sample."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from christoffel.arrays import Array
from christoffel.basis import Basis
from christoffel.kernels import Gaussian, Kernel, Matern, Radial
from christoffel.regression.features import Trend
from christoffel.regression.trial import Trial, attempt, grown
from christoffel.rows import Rows

_LONG_ROWS = 200_000
_SEARCH_ROWS = 2048
_SEARCH_LANDMARKS = 192
_ROWS_PER_LANDMARK = 8


def with_lengthscale(kernel: Any, lengthscale: float) -> Kernel:
    changed: Kernel = replace(kernel, lengthscale=lengthscale)
    return changed


def rows_for(landmarks: int) -> int:
    """The rows that a trial with that many landmarks needs."""
    return max(2 * _SEARCH_ROWS, _ROWS_PER_LANDMARK * landmarks)


@dataclass(frozen=True, eq=False)
class Search:
    """Trials on shuffled, clipped rows with standardised targets, for a table of ``total`` rows."""

    rows: Rows
    trend: Trend
    total: float
    ridge: float | None
    most: int
    seed: int

    def kernel(self, pinned: Kernel | None, stretch: Array) -> Trial:
        """Choose whatever ``pinned`` leaves open: the lengthscale, each column's stretch, the smoothness."""
        kernel = Matern() if pinned is None else pinned
        if getattr(kernel, "lengthscale", 1.0) is not None:
            return self._small(kernel, stretch)
        best = self._climb(self._small(with_lengthscale(kernel, self._radius(stretch)), stretch))
        if not isinstance(kernel, Radial):
            return best
        plain = best
        for _ in range(3 if len(stretch) > 1 else 0):
            trial = self._small(best.span.kernel, self._relevance(best))
            if trial.error > 0.99 * best.error:
                break
            best = trial
        if best is not plain:
            best = self._climb(best)
        if pinned is None:
            for other in (Matern(1.5), Gaussian()):
                # A Gaussian of the same lengthscale is much flatter than a Matérn.
                length = _lengthscale(best) * (0.5 if isinstance(other, Gaussian) else 1)
                trial = self._small(with_lengthscale(other, length), best.span.stretch)
                if trial.error < (0.95 if isinstance(other, Gaussian) else 1) * best.error:
                    return self._climb(trial)
        return best

    def landmarks(self, start: Trial, pinned: bool, free: bool, any_family: bool) -> Trial:
        """Double the landmarks while that pays, or up to ``most`` if they are pinned.

        More landmarks can follow finer detail, so a ``free`` lengthscale is tried at half its value too.
        They also show whether the target is smooth enough for a Gaussian kernel, or too rough for one.
        """
        kernel, stretch = start.span.kernel, start.span.stretch
        count = min(128, self.most)
        best = self._large(Basis.empty(kernel, len(stretch)), stretch, count)
        idle, trial = 0, best
        # A long table repays one more try, with the landmarks to use it. A short kernel also rounds less.
        late = free and self.total >= _LONG_ROWS
        while count < self.most and (pinned or idle < 2):
            count = min(2 * count, self.most)
            last, trial = trial, self._large(trial.basis, stretch, count)
            if (free and (count <= 512 or len(trial.basis) < count)) or (late and 512 < count <= 1024):
                shorter = with_lengthscale(trial.span.kernel, _lengthscale(trial) / 2)
                other = self._large(Basis.empty(shorter, len(stretch)), stretch, count)
                free = other.error_at(self.total) < 1.005 * trial.error_at(self.total)
                trial = other if free else trial
            if any_family and len(last.basis) < 512 <= count and trial.error < 0.9 * last.error:
                other = self._large(Basis.empty(_rival(trial), len(stretch)), stretch, count)
                trial = other if other.error_at(self.total) < 0.97 * trial.error_at(self.total) else trial
            if best.rows < trial.rows:  # errors compare only on the same rows
                best = attempt(self.trend, best.basis, stretch, self.rows[: trial.rows], self.ridge)
            gain = 1 - trial.error_at(self.total) / best.error_at(self.total)
            # A row's cost grows as the square of the count, so later doublings must earn more.
            if pinned or gain > 0.01 * max(1, count / 512):
                best, idle = trial, 0
            else:
                idle += 1 if count < 512 else 2
            if len(trial.basis) <= len(last.basis) or (not pinned and count >= 1024 and gain < 0.2):
                break
        return best

    def _small(self, kernel: Kernel, stretch: Array) -> Trial:
        rows = self.rows[:_SEARCH_ROWS]
        empty = Basis.empty(kernel, len(stretch))
        basis = grown(empty, rows, stretch, min(_SEARCH_LANDMARKS, self.most), self.seed)
        return attempt(self.trend, basis, stretch, rows, self.ridge)

    def _large(self, basis: Basis, stretch: Array, count: int) -> Trial:
        rows = self.rows[: rows_for(count)]
        return attempt(self.trend, grown(basis, rows, stretch, count, self.seed), stretch, rows, self.ridge)

    def _climb(self, start: Trial) -> Trial:
        """Halve or double the lengthscale while that helps. Ties go to the shorter, which rounds less."""
        best = start
        for factor, needed in ((0.5, 0.999), (2.0, 0.985)):
            for _ in range(8):
                kernel = with_lengthscale(best.span.kernel, factor * _lengthscale(best))
                trial = self._small(kernel, best.span.stretch)
                if trial.error >= needed * best.error:
                    break
                best = trial
            if best is not start:
                return best
        if best.error > 0.5:
            # Fine detail looks like noise at every long lengthscale, so there is no slope to follow.
            for factor in (1 / 8, 1 / 32):
                kernel = with_lengthscale(best.span.kernel, factor * _lengthscale(best))
                if (trial := self._small(kernel, best.span.stretch)).error < 0.95 * best.error:
                    return self._climb(trial)
        return best

    def _radius(self, stretch: Array) -> float:
        """The typical distance between two rows."""
        points = self.rows.points[:_SEARCH_ROWS] * stretch
        return math.sqrt(2 * float(points.var(axis=0).sum())) or 1.0

    def _relevance(self, trial: Trial) -> Array:
        """Stretch each column by the fit's root mean square slope along it, at the same overall radius."""
        span, kernel = trial.span, trial.span.kernel
        assert isinstance(kernel, Radial)
        width = len(span.stretch)
        points = (self.rows.points[:1024] - self.trend.centre) * span.stretch
        landmarks = span.landmarks - self.trend.centre * span.stretch
        squares = (points**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * points @ landmarks.T
        squares = np.maximum(kernel.rate * squares, 1e-6)
        slopes = (kernel.profile(squares * 1.001) - kernel.profile(squares * 0.999)) / (0.002 * squares)
        total = np.zeros(width)
        for coefficients in trial.coefficients.T:
            pulls = slopes * (2 * kernel.rate * coefficients[width + 1 :])
            gradient = (pulls.sum(axis=1)[:, None] * points - pulls @ landmarks) * span.stretch
            gradient += coefficients[1 : width + 1] / (self.trend.spread * math.sqrt(width))
            total += (gradient**2).mean(axis=0)
        stretch: Array = np.sqrt(total) * (self.trend.high > self.trend.low)
        if not stretch.any():
            return span.stretch
        # No column is dropped: the whole table may show an effect that the sample does not.
        effect = stretch * self.trend.spread
        stretch = np.where(
            effect > 0, np.maximum(effect, 0.02 * effect.max()) / self.trend.spread, span.stretch
        )
        return stretch * (self._radius(span.stretch) / self._radius(stretch))


def _rival(trial: Trial) -> Kernel:
    length = _lengthscale(trial)
    return Matern(2.5, length) if isinstance(trial.span.kernel, Gaussian) else Gaussian(0.6 * length)


def _lengthscale(trial: Trial) -> float:
    return float(vars(trial.span.kernel)["lengthscale"])
