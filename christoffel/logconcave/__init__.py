"""Log-concave maximum likelihood in one pass: ``design``, ``summarise``, ``merge`` and ``finish``."""

from christoffel.logconcave.components import (
    Design,
    LogConcave,
    Sketch,
    design,
    finish,
    merge,
    scaled,
    summarise,
)
from christoffel.logconcave.marginal import Marginal
from christoffel.logconcave.solver import maximum_likelihood

__all__ = [
    "Design",
    "LogConcave",
    "Marginal",
    "Sketch",
    "design",
    "finish",
    "maximum_likelihood",
    "merge",
    "scaled",
    "summarise",
]
