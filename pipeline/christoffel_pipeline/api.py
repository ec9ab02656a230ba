"""The three jobs, as Python calls."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from christoffel_pipeline.config import gathered
from christoffel_pipeline.results.result import Result
from christoffel_pipeline.stages.execution import Execution
from christoffel_pipeline.stages.job import Job

Path = str | os.PathLike[str]


def run(
    source: Any = None,
    output: Path | None = None,
    client: Any = None,
    config: Path | None = None,
    **settings: Any,
) -> Result:
    """Fit a model to a table, and score every row.

    Parameters
    ----------
    source
        A path, folder, glob or URL, or a list of them; a NumPy array, pandas frame or Arrow table; or a Dask
        array or data frame.
    output
        The Zarr store to write. The same call again resumes it, or does nothing if it is finished.
    client
        A ``distributed.Client``. By default a large input gets a cluster on this machine.
    config
        A TOML file of settings, which the keywords override.
    **settings
        The flags of ``christoffel run``, such as ``ridge=1e-4`` or ``exclude=["price"]``. With
        ``dry_run=True`` nothing is written, and the result has only a ``summary``.

    Raises
    ------
    christoffel.InputError
        If the input or the settings are wrong, so that trying again will not help.
    """
    return carry_out("run", gathered(config, {"inputs": source, "output": output, **settings}), client)


def apply(
    store: Path | Result | None = None,
    source: Any = None,
    output: Path | None = None,
    client: Any = None,
    config: Path | None = None,
    **settings: Any,
) -> Result:
    """Score and predict new rows with the frozen model of ``store``. The other arguments are `run`'s."""
    values = gathered(config, {"store": store, "inputs": source, "output": output, **settings})
    return carry_out("apply", values, client)


def update(
    store: Path | Result | None = None,
    source: Any = None,
    output: Path | None = None,
    client: Any = None,
    config: Path | None = None,
    **settings: Any,
) -> Result:
    """Fold new rows into the model of ``store``, and score them. The other arguments are `run`'s.

    Inputs that the model has seen are passed over. ``decay`` multiplies the weights of the old rows.
    """
    values = gathered(config, {"store": store, "inputs": source, "output": output, **settings})
    return carry_out("update", values, client)


def carry_out(command: str, values: Mapping[str, Any], client: Any = None) -> Result:
    job = Job.of(command, values)
    if job.settings.dry_run:
        from christoffel_pipeline.stages.forecast import forecast

        return Result(job.store, job.plan, forecast(job), (), 0)
    return Execution(job, client).run()
