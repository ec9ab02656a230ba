"""The regression as a part of a job."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from christoffel import InputError, regression
from christoffel.fitting import Fit
from christoffel.regression import Design, Predictor, Report, State, Sums
from christoffel.rows import Rows
from christoffel_pipeline.settings import Settings
from christoffel_pipeline.stages.online import learned
from christoffel_pipeline.stages.parts import Part
from christoffel_pipeline.stages.runner import Runner


@dataclass(frozen=True, eq=False)
class Regression:
    """``learned`` is the solver's state. ``memory`` is a sample of the rows, by weight, for updates."""

    design: Design
    learned: State | Sums
    predictor: Predictor
    report: Report
    memory: Rows


@dataclass(frozen=True, eq=False)
class DirectPass:
    design: Design

    def summarise(self, rows: Rows) -> Sums:
        return regression.summarise(self.design, rows)

    def merge(self, left: Sums, right: Sums) -> Sums:
        return left.merge(right)


def regression_part(runner: Runner, scores: Fit, settings: Settings, earlier: Regression | None) -> Part:
    sample, decay = scores.survey.reservoir.sample(), scores.decay
    old = earlier.memory.scaled(decay) if earlier else sample[:0]

    def choose() -> Design:
        if earlier:
            return regression.extended(earlier.design, old, sample)
        for name, values in zip(settings.target, sample.targets.T, strict=True):
            if np.isnan(values).all():
                raise InputError(f"The target {name!r} has no value in the sampled rows. Choose another.")
        return regression.design(
            sample,
            scores.survey.rows,
            scores.request.seed,
            solver=settings.solver,
            lengthscale=settings.regression_lengthscale,
            ridge=settings.regression_ridge,
            landmarks=settings.regression_landmarks,
            memory=scores.request.memory,
        )

    design = runner.once("design", choose)
    if earlier and np.array_equal(design.whitener, earlier.design.whitener):
        design = earlier.design
    both = Rows.concatenate([old, sample])
    memory = both.draw(both.weights, max(2**11, min(2**13, 2**20 // both.points.shape[1])))[0]

    def solve(sums: Sums) -> Regression:
        if earlier and isinstance(earlier.learned, Sums):
            sums = regression.moved_sums(earlier.learned.faded(decay), earlier.design, design, old).merge(
                sums
            )
        solved = regression.finish(design, sums)
        return Regression(design, sums, solved.predictor, solved.report, memory)

    def learn() -> Regression:
        state, rehearsal = regression.start(design), old[:0]
        if earlier and isinstance(earlier.learned, State):
            state = regression.faded(replace(earlier.learned, design=earlier.design), decay)
            state = regression.moved_state(state, design, scores.survey.rows)
            rehearsal = rehearsal if design is earlier.design else old
        state = learned(runner, state, rehearsal)
        return Regression(design, state, regression.predictor(state), regression.report(state), memory)

    return Part((DirectPass(design),), solve) if design.solver == "direct" else Part((), learn)
