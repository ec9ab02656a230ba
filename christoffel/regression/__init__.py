"""Kernel regression in one pass: a design from a sample, then an online or a direct solver."""

from christoffel.regression.choices import SOLVERS, Design, design
from christoffel.regression.direct import Solved, Sums, finish, merge, summarise
from christoffel.regression.exact import Expansion, least_mean_squares, step_exponent
from christoffel.regression.features import Predictor
from christoffel.regression.growth import extended, moved_state, moved_sums
from christoffel.regression.online import Prepared, State, faded, learn, predictor, prepare, report, start
from christoffel.regression.progress import Report
from christoffel.regression.shuffle import Shuffle

__all__ = [
    "SOLVERS",
    "Design",
    "Expansion",
    "Predictor",
    "Prepared",
    "Report",
    "Shuffle",
    "Solved",
    "State",
    "Sums",
    "design",
    "extended",
    "faded",
    "finish",
    "learn",
    "least_mean_squares",
    "merge",
    "moved_state",
    "moved_sums",
    "predictor",
    "prepare",
    "report",
    "start",
    "step_exponent",
    "summarise",
]
