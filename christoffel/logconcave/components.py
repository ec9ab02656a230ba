"""Independent components with log-concave marginals: f(x) = |det W| Π f_j(w_j·(x − μ))."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array, as_points, require_positive
from christoffel.density.spread import spread
from christoffel.errors import InputError
from christoffel.logconcave.lattice import Tally
from christoffel.logconcave.marginal import Marginal
from christoffel.logconcave.solver import maximum_likelihood
from christoffel.logconcave.unmixing import unmixing
from christoffel.rows import Rows

# One column keeps the maximum likelihood estimate, but for this mass, which makes every score finite.
_MASS_OUTSIDE = 1e-8


@dataclass(frozen=True, eq=False)
class Design:
    """The centre μ, of shape (d,), and the unmixing W, of shape (d, d), which also place the lattices."""

    centre: Array
    unmixing: Array

    def components(self, points: Array) -> Array:
        """W(x − μ), of shape (d, n)."""
        components: Array = self.unmixing @ (points - self.centre).T
        return components


@dataclass(frozen=True, eq=False)
class Sketch:
    """A tally for each component, and the sum of squared weights, which gives the effective row count."""

    tallies: tuple[Tally, ...]
    squared_weight: float


@dataclass(frozen=True, eq=False)
class LogConcave:
    """A fitted density. It integrates to 1, and its logarithm is finite everywhere."""

    design: Design
    marginals: tuple[Marginal, ...]

    def log_density(self, points: ArrayLike) -> Array:
        components = self.design.components(as_points(points, len(self.marginals)))
        total = np.full(components.shape[1], np.linalg.slogdet(self.design.unmixing)[1])
        for marginal, values in zip(self.marginals, components, strict=True):
            total += marginal.log_density(values)
        return total

    def sample(self, size: int = 1, seed: int | np.random.Generator | None = 0) -> Array:
        """Exact draws, of shape (size, d)."""
        if size < 0:
            raise InputError(f"size must be 0 or more, not {size!r}.")
        rng = np.random.default_rng(seed)
        components = np.array([marginal.sample(size, rng) for marginal in self.marginals])
        draws: Array = np.linalg.solve(self.design.unmixing, components).T + self.design.centre
        return draws


def design(sample: Rows, seed: int = 0, names: Sequence[str] | None = None) -> Design:
    """Find the components on a weighted sample. ``names`` name the columns in errors."""
    sample = sample.positive()
    centre, whitening = spread(sample.points, sample.weights, names)
    rng = np.random.default_rng(seed)
    sample = sample[rng.permutation(len(sample))]
    white = Design(centre, whitening).components(sample.points)
    return Design(centre, unmixing(white, sample.weights, rng) @ whitening)


def summarise(design: Design, rows: Rows) -> Sketch:
    """Sketch a block of rows, which may be empty."""
    rows = rows.positive()
    tallies = tuple(Tally.of(values, rows.weights) for values in design.components(rows.points))
    return Sketch(tallies, float(rows.weights @ rows.weights))


def merge(left: Sketch, right: Sketch) -> Sketch:
    """The sketch of both blocks, which must share a design."""
    tallies = tuple(one.merge(other) for one, other in zip(left.tallies, right.tallies, strict=True))
    return Sketch(tallies, left.squared_weight + right.squared_weight)


def scaled(sketch: Sketch, factor: float) -> Sketch:
    """The sketch with every weight multiplied, to let old rows fade."""
    if factor != 0:
        require_positive("factor", factor)
    return Sketch(tuple(tally.scaled(factor) for tally in sketch.tallies), sketch.squared_weight * factor**2)


def finish(design: Design, sketch: Sketch) -> LogConcave:
    """Fit each component's marginal by maximum likelihood, and give it tails."""
    if not sketch.squared_weight:
        raise InputError("The sketch holds no weight. Summarise some rows with positive weights first.")
    rows = sketch.tallies[0].masses.sum() ** 2 / sketch.squared_weight
    most = _MASS_OUTSIDE if len(sketch.tallies) == 1 else 1.0
    fits = (maximum_likelihood(tally.nodes, tally.masses) for tally in sketch.tallies)
    return LogConcave(design, tuple(fit.with_tails(rows, most) for fit in fits))
