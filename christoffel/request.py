"""What a fit is asked for, and the defaults that come from the data."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, cast

import numpy as np

from christoffel.arrays import Array, require_positive
from christoffel.errors import InputError
from christoffel.kernels import Kernel, Linear, Matern, Polynomial
from christoffel.rows import Rows

RIDGE = 1e-3
TOLERANCE = 0.05
MEMORY = 4 * 2**30
METHODS = ("auto", "exact", "nystrom")


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `christoffel.fit`, other than the rows."""

    kernel: Kernel = dataclasses.field(default_factory=Matern)
    ridge: float | None = None
    effective_dimension: float | None = None
    tolerance: float = TOLERANCE
    method: str = "auto"
    seed: int = 0
    memory: int = MEMORY
    landmarks: Array | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel) or isinstance(self.kernel, type):
            raise InputError(
                "kernel needs __call__(left, right) and diag(points), like christoffel.Matern(), but it is "
                f"{self.kernel!r}."
            )
        require_positive("tolerance", self.tolerance)
        require_positive("memory", self.memory)
        for name in ("ridge", "effective_dimension"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        if self.ridge is not None and self.effective_dimension is not None:
            raise InputError("The effective dimension chooses the ridge, so give only one of the two.")
        if self.tolerance >= 1:
            raise InputError(f"tolerance is a share such as 0.05, below 1, not {self.tolerance!r}.")
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {self.seed!r}.")

    @property
    def largest_rank(self) -> int:
        """The most shared landmarks: choosing and solving for them peaks at about 72 bytes a pair."""
        return math.isqrt(int(self.memory) // 72)

    @property
    def largest_exact(self) -> int:
        """The most rows of a dense solve, which peaks at about 14 bytes a pair."""
        return math.isqrt(int(self.memory) // 14)


def with_lengthscale(kernel: Kernel, sample: Rows) -> Kernel:
    """Fill in a missing lengthscale: the root of the columns' total variance, √d for scaled columns."""
    if not dataclasses.is_dataclass(kernel) or getattr(kernel, "lengthscale", 1) is not None:
        return kernel
    rows = sample.draw(sample.weights, 20_000)[0]
    # Clipping keeps a few wild values from setting the scale.
    share = min(0.1, max(0.001, 2 / len(rows)))
    bounds = np.quantile(rows.points, [share, 1 - share], axis=0, weights=rows.weights, method="inverted_cdf")
    for points in (rows.points.clip(*bounds), rows.points):
        points = points - points[0]
        points -= np.average(points, axis=0, weights=rows.weights)
        if variance := float(np.average(points**2, axis=0, weights=rows.weights).sum()):
            break
    return cast(Kernel, replace(cast(Any, kernel), lengthscale=math.sqrt(variance) or 1.0))


def require_centred(kernel: Kernel, sample: Rows, ridge: float) -> None:
    """Refuse rows so far from the origin that an inner product rounds away how they differ."""
    if not isinstance(kernel, Linear | Polynomial):
        return
    shares = sample.weights / sample.weights.sum()
    gaps = sample.points - sample.points[0]
    spread = math.sqrt(shares @ Linear().diag(gaps - shares @ gaps))
    offset = float(np.linalg.norm(shares @ sample.points))
    degree = kernel.degree if isinstance(kernel, Polynomial) else 1
    if 0 < spread < offset * 1e-9 ** (0.5 / degree) and ridge < 1e-9 * shares @ kernel.diag(sample.points):
        raise InputError(
            f"The rows lie {offset:.3g} from the origin with a spread of {spread:.3g}, which {kernel} cannot "
            "resolve in double precision. Centre the columns."
        )
