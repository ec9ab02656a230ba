"""A fitted model's map from Christoffel values to a density that integrates to 1."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array
from christoffel.density.law import from_christoffel, require_law
from christoffel.density.quadrature import Proposal
from christoffel.density.stretch import axes_of
from christoffel.errors import InputError
from christoffel.kernels import Kernel

if TYPE_CHECKING:
    from christoffel.model import Model

# Far from the rows C/λ − 1 is rounding, which an unbounded volume would magnify.
_LEAST_EXCESS = 1e-6


@dataclass(frozen=True)
class Density:
    """The law's density divided by ``mass``, its integral. The power law has none, and is left as it is."""

    kernel: Kernel
    ridge: float
    width: int
    law: str
    mass: float

    def __call__(self, christoffel: ArrayLike) -> Array:
        """The density at rows with these Christoffel values, in the model's coordinates."""
        return from_christoffel(christoffel, self.kernel, self.ridge, self.width, self.law) / self.mass


def freeze(model: Model, law: str = "exact", seed: int = 0) -> Density:
    """Integrate the model's density, by importance sampling around its sample of rows."""
    sample = model.sample
    width = sample.points.shape[1]
    require_law(model.kernel, width, law)
    mass = 1.0
    if law == "exact":
        rng = np.random.default_rng(seed)
        proposal = Proposal.around(sample.points, sample.weights, axes_of(model.kernel, width), 512, rng)
        points, volumes = proposal.rule(32, rng)
        mass = integral(model.christoffel(points), volumes, model.kernel, model.ridge, width)
        if not mass > 0:
            raise InputError(
                f"The density of {model.kernel} at ridge {model.ridge:g} is a spike at each row, too narrow "
                "to integrate. Raise the lengthscale, or leave the smoothing to be chosen."
            )
    return Density(model.kernel, model.ridge, width, law, mass)


def integral(values: Array, volumes: Array, kernel: Kernel, ridge: float, width: int) -> float:
    """The integral of the law's density, from Christoffel values at the points of a quadrature rule."""
    kept = values > ridge * (1 + _LEAST_EXCESS)
    return float(volumes[kept] @ from_christoffel(values[kept], kernel, ridge, width))
