"""From a surveyed table to a job's models."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from christoffel import InputError
from christoffel.arrays import Array
from christoffel.fitting import Fit
from christoffel.passes import Survey
from christoffel.rarity import calibrate
from christoffel_pipeline.config import request_of
from christoffel_pipeline.engine.heap import release_after
from christoffel_pipeline.engine.resources import solver_memory
from christoffel_pipeline.stages.fitted import Fitted
from christoffel_pipeline.stages.folding import fingerprints
from christoffel_pipeline.stages.job import Job
from christoffel_pipeline.stages.parts import Part, finished, model_part
from christoffel_pipeline.stages.runner import Runner
from christoffel_pipeline.tables import Source


def drafted(job: Job, runner: Runner, survey: Survey) -> dict[str, Part]:
    """Choose and audit every model. What cannot be fitted is refused here, before the long passes."""
    settings, old = job.settings, job.parent.fitted if job.parent else None
    request = replace(request_of(settings), seed=runner.reading.seed, memory=solver_memory(settings))
    if old:
        request = replace(request, kernel=old.model.kernel, ridge=old.model.ridge, effective_dimension=None)
    elif job.landmarks:
        request = replace(request, landmarks=_landmarks(job.landmarks, runner, request.largest_rank))
    fit = Fit(request, survey, old.model if old else None, settings.decay)
    parts = {}
    with runner.stage("landmarks"):
        if settings.density or settings.log_concave:
            from christoffel_pipeline.stages.densities import density_part, log_concave_part

            if settings.density:
                parts["density"] = density_part(runner, fit, old.density if old else None)
            if settings.log_concave:
                parts["log_concave"] = log_concave_part(runner, fit, old.log_concave if old else None)
        parts["model"] = model_part(runner, fit)
    if settings.target:
        from christoffel_pipeline.stages.regression import regression_part

        with runner.stage("regression design"):
            parts["regression"] = regression_part(runner, fit, settings, old.regression if old else None)
    return parts


def fitted(job: Job, runner: Runner, parts: dict[str, Part]) -> Fitted:
    models, reading = finished(runner, parts), runner.reading
    parts.clear()  # the drafts take as much memory as the models, which are about to be copied
    release_after(4 * sum(part.nbytes for part in models["model"].sums))
    assert reading.scaling is not None
    layout, folded, updates = reading.layout, fingerprints(job.source), 0
    if job.parent:
        old = job.parent.fitted
        layout, folded, updates = old.layout, old.folded + folded, old.updates + 1
    with runner.stage("calibrate"):
        return Fitted(
            layout, reading.scaling, calibrate(models["model"], reading.seed), folded, updates, **models
        )


def _landmarks(source: Source, runner: Runner, most: int) -> Array:
    """A user's landmarks, scaled like the table. An array holds the used columns in their order."""
    reading = runner.reading
    layout = replace(reading.layout, id=None, weight=None, targets=())
    labels = [group.name for group in layout.groups if group.kind == "category"]
    table = source.open(runner.work.folder / "input", runner.engine, labels)
    if not 0 < table.rows <= most:
        raise InputError(
            f"--landmarks has {table.rows:,} rows. Give from 1 to {most:,}, or raise --memory-limit."
        )
    if not table.named and len(table.schema) == layout.width:
        layout = type(layout).choose(table)
    else:
        layout = layout.for_table(table)
    reading = replace(reading, layout=layout, missing="error")
    return np.ascontiguousarray(next(reading.blocks(table.span(0, table.rows), table.rows)).rows.points)
