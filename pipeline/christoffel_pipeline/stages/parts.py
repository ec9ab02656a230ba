"""Several models from one reading of the table."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from christoffel import Model
from christoffel.fitting import Fit
from christoffel.nystrom.links import Links
from christoffel.passes import Pass
from christoffel_pipeline.stages.runner import Runner


@dataclass(frozen=True, eq=False)
class Part:
    """A model that has passed its checks. ``finish`` takes one summary for each of its ``passes``."""

    passes: tuple[Pass[Any], ...]
    finish: Callable[..., Any]


def model_part(runner: Runner, fit: Fit) -> Part:
    links = Links()
    draft = fit.draft(runner, links)
    if isinstance(draft, Model):
        return Part((), lambda: draft)
    return Part((draft.gram_pass,), lambda gram: fit.finish(draft, gram, links))


def finished(runner: Runner, parts: Mapping[str, Part]) -> dict[str, Any]:
    passes = [one for part in parts.values() for one in part.passes]
    summaries = iter(runner.reduce("gram", passes) if passes else ())
    with runner.stage("solve"):
        return {
            name: part.finish(*itertools.islice(summaries, len(part.passes))) for name, part in parts.items()
        }
