"""Kernel leverage scores for tables of any size: computed on Dask, written to Zarr."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from christoffel_pipeline.api import apply, run, update
    from christoffel_pipeline.results.compare import compare
    from christoffel_pipeline.results.export import export
    from christoffel_pipeline.results.report import report
    from christoffel_pipeline.results.result import Result, open
    from christoffel_pipeline.results.sample import sample
    from christoffel_pipeline.results.top import top

__all__ = ["Result", "apply", "compare", "export", "open", "report", "run", "sample", "top", "update"]

_HOMES = {"run": "api", "apply": "api", "update": "api", "open": "results.result", "Result": "results.result"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``christoffel --help`` loads neither NumPy nor Dask."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, f'results.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
