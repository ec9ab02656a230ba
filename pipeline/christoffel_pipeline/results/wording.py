"""Results in words, for the terminal, a notebook and the report."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from christoffel_pipeline.results.compare import Comparison
    from christoffel_pipeline.results.result import Result

_LISTED = 12


def facts(result: Result) -> list[tuple[str, str]]:
    """A summary as labelled lines."""
    summary = result.summary
    lines = [("Rows", _rows(summary)), ("Columns", listed(summary["columns"]))]
    if summary["left_out"]:
        lines.append(("Left out", listed([f"{name} ({why})" for name, why in summary["left_out"].items()])))
    if "passes" in summary:
        return lines + _forecast(summary)
    error, settings = summary["estimated_error"], summary["settings"]
    model = [
        f"{name} {cell(settings[name])}"
        for name in ("nu", "degree", "lengthscale", "ridge")
        if settings[name]
    ]
    accuracy = f"{error['median']:.2%} median, {error['p99']:.1%} at the 99th percentile"
    accuracy += f", from {summary['landmarks']:,} landmarks"
    lines += [
        ("Settings", f"{settings['kernel']} kernel, {', '.join(model)}, scale {settings['scale']}"),
        ("Effective dimension", f"{summary['effective_dimension']:,.1f}"),
        ("Estimated error", accuracy if error["p99"] else "none: an exact solve"),
    ]
    for name, target in summary.get("regression", {}).get("targets", {}).items():
        text = f"RMSE {cell(target['rmse'])}, R² {cell(target['r2'])} on rows not yet learned"
        text += f" (linear model: {cell(target['linear_rmse'])}, {cell(target['linear_r2'])})"
        if target.get("applied_rmse") is not None:
            text += f"; RMSE {cell(target['applied_rmse'])} on these rows"
        lines.append((f"Target {cell(name)}", text))
    work = f"{summary['chunks_computed']:,} chunks computed, {summary['chunks_reused']:,} reused"
    if summary["rarest_rows"]:
        lines.append(("Rarest rows", ", ".join(map(str, summary["rarest_rows"][:5]))))
    return [
        *lines,
        ("Arrays", ", ".join(sorted(result.arrays))),
        ("Time", f"{duration(summary['seconds'])}; {work}"),
    ]


def describe(result: Result) -> str:
    return "\n".join([cell(result.store.name, 400), *(f"  {line}" for line in aligned(facts(result)))])


def describe_html(result: Result) -> str:
    cells = ([html.escape(text) for text in pair] for pair in facts(result))
    rows = "".join(
        f'<tr><th>{label}</th><td style="text-align: left">{text}</td></tr>' for label, text in cells
    )
    return f"<table><caption>{html.escape(result.store.name)}</caption>{rows}</table>"


def describe_rows(records: Sequence[Mapping[str, Any]]) -> str:
    """Explained rows as a table. Of many input columns, it shows those that are reasons."""
    if not records:
        return "There are no scored rows."
    names = shown_columns(records)
    keys = [key for key in ("row", "id", "p_value", "leverage") if key in records[0]]
    body = (
        [
            *(cell(record[key]) for key in keys),
            because(record),
            *(cell(record["values"][name]) for name in names),
        ]
        for record in records
    )
    return "\n".join(aligned([[*keys, "reasons", *map(cell, names)], *body]))


def describe_comparison(comparison: Comparison) -> str:
    lines = [
        f"{comparison.outside:.3%} of the {comparison.rows:,} new rows (about {comparison.rows_outside:,}) "
        "lie outside the old data's support."
    ]
    moved = [
        [cell(name), f"{each['shift']:.3f}", f"{each['blame']:.0%}"]
        for name, each in comparison.columns.items()
    ]
    header = ["column that moved", "shift, in deviations", "part in the rows outside"]
    lines += ["", *aligned([header, *moved[:_LISTED]])] if moved else ["No column moved by more than chance."]
    return "\n".join(lines + (["", describe_rows(comparison.examples[:10])] if comparison.examples else []))


def shown_columns(records: Sequence[Mapping[str, Any]]) -> list[str]:
    names = list(records[0]["values"]) if records else []
    reasons = list(dict.fromkeys(name for record in records for name in record["reasons"]))
    return names if len(names) <= _LISTED else reasons[:_LISTED]


def because(record: Mapping[str, Any]) -> str:
    return ", ".join(f"{cell(name)} {share:.0%}" for name, share in record["reasons"].items())


def cell(value: Any, longest: int = 60) -> str:
    """A value on one short line. Control characters are spelled out, so that text cannot drive a terminal."""
    if isinstance(value, list):
        return f"[{len(value)} numbers]"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 or abs(value) >= 1e12 else f"{value:.0f}"
    text = "-" if value is None else str(value)
    return printable(text if len(text) <= longest else f"{text[: longest - 3]}...")


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(cell(name, 120) for name in names[:_LISTED]) + more


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def _rows(summary: Mapping[str, Any]) -> str:
    text = f"{summary['rows']:,}"
    if gaps := summary.get("missing"):
        counts = listed([f"{name} ({count:,})" for name, count in gaps.items()])
        text += f", of which {summary['rows_skipped']:,} skipped; values missing in {counts}"
    if novel := summary.get("unseen_categories"):
        text += f"; unseen categories in {listed([f'{name} ({count:,})' for name, count in novel.items()])}"
    if summary.get("command", "run") != "run":
        text += f"; the model has {summary['rows_fitted']:,}"
    if repeats := summary.get("inputs_seen_before"):
        text += f"; passed over {repeats:,} input{'s' * (repeats > 1)} folded in before"
    return text


def _forecast(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        ("Effective dimension", f"about {summary['effective_dimension']:,.0f}"),
        ("Passes", f"{', '.join(summary['passes'])}; {summary['chunks']:,} chunks each"),
        (
            "Peak memory",
            f"about {summary['peak_memory_bytes'] / 1e9:,.1f} GB, with {summary['workers']} workers",
        ),
        ("Output size", f"about {summary['output_bytes'] / 1e6:,.0f} MB"),
        ("Time", f"about {duration(summary['estimated_seconds'])}. This was a dry run, and wrote nothing."),
    ]
