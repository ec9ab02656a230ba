"""The first pass: it reads every value once, counts what is missing, and draws the sample."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace

import numpy as np

from christoffel import InputError
from christoffel.arrays import Array
from christoffel.passes import Survey, SurveyPass
from christoffel_pipeline.stages.reading import Block
from christoffel_pipeline.stages.runner import Runner
from christoffel_pipeline.tables import Scaling

_MOST_SKIPPED = 0.1


@dataclass(frozen=True, eq=False)
class Census:
    """The survey of the fit, with the rows that were skipped and each column's gaps and unseen labels."""

    survey: Survey
    skipped: int
    gaps: Array
    unseen: Array


@dataclass(frozen=True)
class CensusPass:
    sampling: SurveyPass

    def summarise(self, block: Block) -> Census:
        skipped = len(block.batch) - len(block.rows)
        return Census(self.sampling.summarise(block.rows.positive()), skipped, block.gaps, block.unseen)

    def merge(self, left: Census, right: Census) -> Census:
        survey = self.sampling.merge(left.survey, right.survey)
        return Census(
            survey, left.skipped + right.skipped, left.gaps + right.gaps, left.unseen + right.unseen
        )


def surveyed(runner: Runner, method: str, fitting: bool) -> Census:
    """Survey the table. If the runner has no scaling yet, it gets one, fitted by ``method``."""

    def take() -> tuple[Census, Scaling]:
        reading, rows = runner.reading, runner.table.rows
        # Skipped rows, like weights, leave the share to draw unknown until the end.
        uneven = reading.layout.weight is not None or reading.missing == "drop"
        sampling = SurveyPass.of(rows, reading.layout.width, uneven) if fitting else SurveyPass(1, 0.0)
        census: Census = runner.reduce_with("survey", [CensusPass(sampling)], CensusPass.summarise)[0]
        _require_rows(census, runner, fitting)
        if reading.scaling is not None:
            return census, reading.scaling
        reservoir = census.survey.reservoir
        sample = reservoir.sample()
        scaling = Scaling.fit(reading.layout, sample.points, sample.weights, method)
        points = replace(reading, scaling=scaling).scale(np.array(reservoir.rows.points))
        reservoir = replace(reservoir, rows=replace(reservoir.rows, points=points))
        return replace(census, survey=replace(census.survey, reservoir=reservoir)), scaling

    census, scaling = runner.once("census", take)
    runner.reading = replace(runner.reading, scaling=scaling)
    return census


def _require_rows(census: Census, runner: Runner, fitting: bool) -> None:
    rows, reading = runner.table.rows, runner.reading
    if census.skipped == rows or (reading.missing is None and census.skipped > _MOST_SKIPPED * rows):
        order = np.argsort(-census.gaps, kind="stable")[: np.count_nonzero(census.gaps)]
        counts = [f"{reading.counted[index]} ({census.gaps[index]:,})" for index in order[:8]]
        # Leaving these out is sure to be enough, however the other columns' gaps overlap.
        worst = order[np.cumsum(census.gaps[order][::-1])[::-1] > _MOST_SKIPPED * rows]
        names = [reading.counted[index] for index in worst]
        remedies = ["fill the gaps with --missing impute"]
        if reading.scaling is None and set(names) < set(reading.layout.used):
            excluded = [name for name, reason in reading.layout.left_out if reason == "excluded"]
            remedies.insert(0, f"leave columns out with --exclude {shlex.quote(','.join(excluded + names))}")
        if census.skipped < rows:
            remedies.append("skip those rows with --missing drop")
        raise InputError(
            f"{census.skipped:,} of {rows:,} rows ({census.skipped / rows:.0%}) have a missing or infinite "
            f"value, in {', '.join(counts)}{', ...' * (len(order) > 8)}. You can {', or '.join(remedies)}."
        )
    if fitting and not census.survey.rows:
        raise InputError(
            f"Every weight in {reading.layout.weight!r} is zero. Give some row a positive weight."
        )
