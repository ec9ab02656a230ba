"""The two densities as parts of a job. Each joins the Gram pass, and works on scaled rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

from christoffel import Model, density, logconcave
from christoffel.arrays import Array
from christoffel.fitting import Fit
from christoffel.rows import Rows
from christoffel_pipeline.stages.parts import Part, model_part
from christoffel_pipeline.stages.runner import Runner


@dataclass(frozen=True, eq=False)
class DensityModel:
    model: Model
    law: density.Density

    def __call__(self, points: Array) -> Array:
        return self.law(self.model.christoffel(points))


@dataclass(frozen=True, eq=False)
class LogConcaveModel:
    sketch: logconcave.Sketch
    fit: logconcave.LogConcave


@dataclass(frozen=True, eq=False)
class SketchPass:
    design: logconcave.Design

    def summarise(self, rows: Rows) -> logconcave.Sketch:
        return logconcave.summarise(self.design, rows)

    def merge(self, left: logconcave.Sketch, right: logconcave.Sketch) -> logconcave.Sketch:
        return logconcave.merge(left, right)


def density_part(runner: Runner, scores: Fit, earlier: DensityModel | None) -> Part:
    """A second Christoffel function, whose kernel and ridge suit a density."""
    survey, seed = scores.survey, scores.request.seed
    chosen: Model | density.Smoothing = (
        earlier.model
        if earlier
        else runner.once(
            "smoothing",
            lambda: density.choose_smoothing(
                survey.reservoir.sample(), survey.rows, seed, names=_names(runner)
            ),
        )
    )
    request = replace(
        scores.request, kernel=chosen.kernel, ridge=chosen.ridge, effective_dimension=None, landmarks=None
    )
    part = model_part(
        runner, Fit(request, survey, earlier.model if earlier else None, scores.decay, "density")
    )

    def finish(*summaries: object) -> DensityModel:
        model = part.finish(*summaries)
        return DensityModel(model, density.freeze(model, seed=seed))

    return Part(part.passes, finish)


def log_concave_part(runner: Runner, scores: Fit, earlier: LogConcaveModel | None) -> Part:
    sample = scores.survey.reservoir.sample
    design = (
        earlier.fit.design
        if earlier
        else runner.once(
            "components", lambda: logconcave.design(sample(), scores.request.seed, _names(runner))
        )
    )

    def finish(sketch: logconcave.Sketch) -> LogConcaveModel:
        if earlier:
            sketch = logconcave.merge(logconcave.scaled(earlier.sketch, scores.decay), sketch)
        return LogConcaveModel(sketch, logconcave.finish(design, sketch))

    return Part((SketchPass(design),), finish)


def _names(runner: Runner) -> list[str]:
    return [
        group.name if group.kind == "number" else f"{group.name}[{index}]"
        for group in runner.reading.layout.groups
        for index in range(group.stop - group.start)
    ]
