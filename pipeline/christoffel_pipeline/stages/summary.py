"""A job's summary, in JSON's types. It is kept in the store, and ``--json`` prints it."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from christoffel.nystrom.posterior import Posterior
from christoffel_pipeline.stages.digest import Digest
from christoffel_pipeline.stages.fitted import Fitted
from christoffel_pipeline.stages.job import Job
from christoffel_pipeline.stages.runner import Runner
from christoffel_pipeline.stages.survey import Census


def summarised(
    job: Job, runner: Runner, census: Census | None, fitted: Fitted, digest: Digest, seconds: float
) -> dict[str, Any]:
    model, reading = fitted.model, runner.reading
    gaps = zip(reading.counted, census.gaps, strict=True) if census else ()
    novel = zip(reading.layout.used, census.unseen, strict=True) if census else ()
    dimension = digest.leverage
    if job.parent:
        refitted = census and job.command == "update"
        dimension = model.effective_dimension if refitted else job.parent.summary["effective_dimension"]
    summary = {
        "command": job.command,
        "rows": runner.table.rows,
        "rows_skipped": census.skipped if census else 0,
        "rows_fitted": round(model.rows),
        "missing": {name: count for name, count in gaps if count},
        "unseen_categories": {name: count for name, count in novel if count},
        "inputs": len(job.source.entries),
        "inputs_seen_before": job.repeats,
        "columns": reading.layout.used,
        "left_out": dict(reading.layout.left_out),
        "settings": job.plan.settings
        | {"ridge": model.ridge, "lengthscale": getattr(model.kernel, "lengthscale", None)},
        "effective_dimension": dimension,
        "landmarks": len(model.landmarks),
        "cells": len(model.posterior.cells.centres) if isinstance(model.posterior, Posterior) else 0,
        "estimated_error": asdict(model.estimated_error),
        "rarest_rows": digest.rarest.positions[:10],
        "chunks_computed": runner.computed,
        "chunks_reused": runner.reused,
        "workers": runner.engine.cluster.threads if runner.engine.cluster else 0,
        "stage_seconds": runner.engine.progress.seconds,
        "seconds": seconds,
    }
    if fitted.regression:
        report, design = fitted.regression.report, fitted.regression.design
        with np.errstate(invalid="ignore"):
            unseen = np.sqrt(digest.errors[1] / digest.errors[0])
        targets = {
            name: {key: getattr(report, key)[index] for key in ("rmse", "r2", "linear_rmse", "linear_r2")}
            | ({"applied_rmse": unseen[index]} if job.command == "apply" else {})
            | {
                "curve_rmse": report.curve_rmse[:, index],
                "curve_linear_rmse": report.curve_linear_rmse[:, index],
            }
            for index, name in enumerate(reading.layout.targets)
        }
        summary["regression"] = {
            "solver": design.solver,
            "landmarks": design.landmarks,
            "rows_learned": report.rows,
            "curve_rows": report.curve_rows,
            "targets": targets,
        }
    return {key: plain(value) for key, value in summary.items()}


def plain(value: Any) -> Any:
    """A value in JSON's types. JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
