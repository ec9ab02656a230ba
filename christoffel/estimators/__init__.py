"""scikit-learn estimators."""

from christoffel.estimators.density import ChristoffelDensity, LogConcaveDensity
from christoffel.estimators.nystroem import LeverageNystroem
from christoffel.estimators.outliers import LeverageOutlierDetector
from christoffel.estimators.regressor import OnlineKernelRegressor

__all__ = [
    "ChristoffelDensity",
    "LeverageNystroem",
    "LeverageOutlierDetector",
    "LogConcaveDensity",
    "OnlineKernelRegressor",
]
