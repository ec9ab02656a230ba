"""One self-contained HTML page about a store."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jinja2
import numpy as np

from christoffel.arrays import Array
from christoffel.dimensions import effective_dimensions
from christoffel_pipeline.results import charts, wording
from christoffel_pipeline.results.charts import Axis, Chart, colours
from christoffel_pipeline.results.files import Path, destination, writing
from christoffel_pipeline.results.inputs import unscaled
from christoffel_pipeline.results.result import Result, open
from christoffel_pipeline.results.top import rarest

_MAP_ROWS = 5000
_MARKED = 10
_CURVES = 4
_FINE_BINS = np.arange(-20 * 100, 2) / 100


def report(store: Path | Result, output: Path) -> dict[str, Any]:
    """Write the report. It needs only the store, runs no script, and makes no request when it is opened."""
    result = open(store)
    target = destination(result, output, (".html", ".htm"))
    records = rarest(result, 20).records()
    drawn = []
    if records:
        histogram = _histogram(result)
        drawn = [_map(result, histogram.x), histogram]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("report.html").render(
        name=result.store.name.rpartition("/")[2],
        summary=result.summary,
        facts=wording.facts(result),
        charts=[*drawn, _dimensions(result), *_learning(result)],
        records=records,
        columns=wording.shown_columns(records),
        frame=charts,
        wording=wording,
    )
    with writing(target) as file:
        file.write(page.encode())
    return {"output": target.name, "bytes": len(page.encode())}


def _histogram(result: Result) -> Chart:
    fine = np.zeros(len(_FINE_BINS), np.int64)
    for chunk in result.chunks(["leverage"]):
        logs = np.log10(chunk["leverage"][chunk["leverage"] > 0])
        fine += np.bincount((100 * (logs - _FINE_BINS[0])).clip(0).astype(np.intp), minlength=len(fine))
    first, last = np.flatnonzero(fine)[[0, -1]] if fine.any() else (len(fine) - 2,) * 2
    starts = np.arange(first, last + 1, step := (last - first) // 60 + 1)
    counts, edges = (
        np.add.reduceat(fine[: last + 1], starts),
        10 ** (_FINE_BINS[starts] + [[0], [step / 100]]),
    )
    axes = Axis.around("leverage", edges, log=True), Axis.around("rows", [0.6, counts.max()], log=True)
    chart = Chart("Distribution of scores", "Every row is counted. Both axes are logarithmic.", *axes)
    shades = colours(chart.x.place(edges.mean(axis=0), 0, 100) / 100)
    for left, right, top, shade in zip(*chart.xs(edges), chart.ys(counts), shades, strict=True):
        chart.bars.append((left, top, round(0.88 * (right - left), 1), shade))
    return chart


def _map(result: Result, leverage: Axis) -> Chart:
    sample, kept = result.sample.positive(), result.digest.rarest
    sample = sample[np.argsort(sample.keys)[:_MAP_ROWS]]
    points = np.concatenate([sample.points, result.reading.scale(np.array(kept.values[:_MARKED]))])
    rows = np.concatenate([sample.positions, kept.positions[:_MARKED]])
    model, fitted = result.model, result.plan.command != "apply"
    values = model.christoffel(points)
    weights = np.concatenate([sample.own, np.full(len(rows) - len(sample), model.total_weight / model.rows)])
    scores = model.fitted(values, weights)[0] if fitted else model.unseen(values)
    plane, labels = _plane(result, points, scores)
    # A few far rows would squeeze the others into a corner, so they are drawn at the edge.
    low, high = np.quantile(plane, [0.005, 0.995], axis=0)
    plane = plane.clip(low - 0.25 * (high - low), high + 0.25 * (high - low))
    note = f"{len(sample):,} rows, coloured by leverage. The rarest are ringed, and far ones lie at the edge."
    chart = Chart("Map", note, Axis.around(labels[0], plane[:, 0]), Axis.around(labels[1], plane[:, 1]))
    across, up, shades = (
        chart.xs(plane[:, 0]),
        chart.ys(plane[:, 1]),
        colours(leverage.place(scores, 0, 100) / 100),
    )
    for at in [*np.argsort(scores[: len(sample)]), *range(len(sample), len(rows))]:
        label = f"row {rows[at]}" if at >= len(sample) else ""
        chart.dots.append((across[at], up[at], 4.5 if label else 1.8, shades[at], label))
    return chart


def _plane(result: Result, points: Array, scores: Array) -> tuple[Array, list[str]]:
    """The columns themselves if there are at most two, and otherwise two principal components."""
    layout = result.reading.layout
    if layout.width == len(layout.used) <= 2:
        plane = np.column_stack([unscaled(result, points), np.log10(scores + 1e-20)])
        return plane[:, :2], [*map(wording.cell, layout.used), "log₁₀ leverage"]
    clipped = points.clip(*np.quantile(points, [0.01, 0.99], axis=0))
    centre = clipped.mean(axis=0)
    centred = clipped - centre
    directions = np.random.default_rng(0).standard_normal((layout.width, 2))
    for _ in range(20):
        directions = np.linalg.qr(centred.T @ (centred @ directions))[0]
    plane = np.column_stack([(points - centre) @ directions, np.zeros(len(points))])
    return plane[:, :2], ["first principal component", "second principal component"]


def _dimensions(result: Result) -> Chart:
    model = result.model
    ridges = model.ridge * np.logspace(-1, 3, 17)
    dimensions = effective_dimensions(model, ridges)
    axes = Axis.around("ridge", ridges, log=True), Axis.around("effective dimension", dimensions, log=True)
    chart = Chart(
        "Effective dimension against ridge", "Estimated from the model's sample. The dot is this run.", *axes
    )
    chart.line("", ridges, dimensions)
    here = float(chart.xs(model.ridge)), float(chart.ys(result.summary["effective_dimension"] or 0))
    chart.dots.append((*here, 4.5, colours(np.ones(1))[0], "this run"))
    return chart


def _learning(result: Result) -> Iterator[Chart]:
    regression = result.summary.get("regression", {})
    rows = np.array(regression.get("curve_rows", ()))
    for name, target in list(regression["targets"].items())[:_CURVES] if len(rows) else ():
        curves = np.array([target["curve_rmse"], target["curve_linear_rmse"]], float)
        axes = Axis.around("rows learned", rows, log=True), Axis.around("RMSE", curves, log=True)
        chart = Chart(
            f"Learning curve: {wording.cell(name)}", "Errors on rows before they were learned from.", *axes
        )
        chart.line("kernel regression", rows, curves[0])
        chart.line("linear model", rows, curves[1])
        yield chart
