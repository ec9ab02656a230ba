"""What a job will cost, from a look at a few of its rows. Nothing is written to the output."""

from __future__ import annotations

import math
import tempfile
import time
from dataclasses import replace
from typing import Any

import numpy as np

from christoffel import InputError
from christoffel.nystrom.costs import Effort
from christoffel.nystrom.sampling import scored_pool
from christoffel.request import RIDGE, with_lengthscale
from christoffel.rows import Rows
from christoffel_pipeline.config import request_of
from christoffel_pipeline.engine.engine import Engine
from christoffel_pipeline.engine.resources import local_workers, solver_memory
from christoffel_pipeline.folder import Folder, filesystem
from christoffel_pipeline.progress import Progress
from christoffel_pipeline.stages.job import Job
from christoffel_pipeline.stages.reading import Reading
from christoffel_pipeline.tables import Scaling, Table

_PLACES, _ROWS_EACH = 16, 1024
_PROCESS_BYTES = 250e6


def forecast(job: Job) -> dict[str, Any]:
    settings, began = job.settings, time.monotonic()
    job.store.require_ours_or_empty()
    if not settings.overwrite:
        job.store.require_plan(job.plan)
    with tempfile.TemporaryDirectory() as scratch, Engine(Progress(quiet=True)) as engine:
        table, reading = job.opened(Folder(*filesystem(scratch)), engine)
        opening = time.monotonic() - began
        dimension = _dimension(job, table, reading)
    rows, layout, workers = table.rows, reading.layout, local_workers(settings)
    grid, fitting = job.grid(rows, layout.width), job.command != "apply"
    largest = replace(request_of(settings), memory=solver_memory(settings)).largest_rank
    effort = Effort(settings.tolerance, dimension, layout.width, rows, largest)
    # Wide tables tend to have a flat spectrum, where cells do not help, and narrow ones need few landmarks.
    share = 0.5 if layout.width <= 2 and dimension < 100 else 1.0
    cells = 0 if layout.width > 100 else effort.cell_count(min(rows, 2**17) // 400, share)
    rank = min(rows, int(share * effort.rank(cells)))
    passes = ["survey", *["gram"] * fitting, "score"]
    if fitting and settings.target and settings.solver != "direct":
        passes[-1:-1] = ["shuffle", "learn"]
    models = 1 + settings.density
    each_row = len(passes) * 1e-8 * (3 + layout.width) + (4e-5 if fitting else 5e-6) * bool(settings.target)
    seconds = models * (1e-9 * rank**3 + effort.seconds(cells, share)) + rows * each_row
    model_bytes = models * 24 * (rank**2 + (cells and cells * effort.local_rank(cells, share) ** 2))
    worker_bytes = _PROCESS_BYTES + 2 * model_bytes + grid.chunk_rows * (24 * layout.width + 200)
    arrays = 3 + bool(layout.id) + len(layout.targets) + settings.density + settings.log_concave
    return {
        "rows": rows,
        "columns": list(layout.used),
        "left_out": dict(layout.left_out),
        "effective_dimension": dimension,
        "landmarks": rank,
        "passes": passes,
        "chunks": grid.chunks,
        "workers": workers,
        "peak_memory_bytes": int(
            _PROCESS_BYTES + min(4 * model_bytes, solver_memory(settings)) + workers * worker_bytes
        ),
        "output_bytes": int(8 * arrays * rows + model_bytes),
        "estimated_seconds": 1.5 + opening + seconds / workers + 5 * (fitting and bool(settings.target)),
    }


def _dimension(job: Job, table: Table, reading: Reading) -> float:
    if job.parent or job.settings.effective_dimension:
        return float(
            job.parent.summary["effective_dimension"] if job.parent else job.settings.effective_dimension or 0
        )
    starts = range(0, table.rows, max(_ROWS_EACH, math.ceil(table.rows / _PLACES)))
    spans = (table.span(start, start + _ROWS_EACH) for start in starts)
    sample = Rows.concatenate(
        [block.rows.positive() for span in spans for block in reading.blocks(span, _ROWS_EACH)]
    )
    if not len(sample):
        raise InputError("Every sampled row has a missing value or no weight. See --missing and --exclude.")
    scaling = Scaling.fit(reading.layout, sample.points, sample.weights, job.settings.scale)
    replace(reading, scaling=scaling).scale(sample.points)
    kernel = with_lengthscale(request_of(job.settings).kernel, sample)
    strength = 1 / ((job.settings.ridge or RIDGE) * sample.weights.sum())
    return scored_pool(kernel, sample, strength, 2000, np.random.default_rng(0)).dimension
