"""The geometry of the report's charts. The template draws it, and escapes every label."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from christoffel.arrays import Array

WIDTH, HEIGHT = 520, 330
LEFT, RIGHT, TOP, BOTTOM = 58, 506, 12, 286
# From common to rare.
RAMP = np.array([(198, 214, 232), (110, 156, 204), (112, 90, 178), (205, 62, 110), (240, 96, 20)])


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    log: bool

    @classmethod
    def around(cls, label: str, values: ArrayLike, log: bool = False) -> Axis:
        known = np.asarray(values, float)
        known = known[np.isfinite(known) & ((known > 0) | (not log))]
        known = np.log10(known) if log else known
        low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
        room = 0.04 * (high - low) or max(0.5, 1e-3 * abs(low))
        return cls(label, low - room, high + room, log)

    def place(self, values: ArrayLike, start: float, stop: float) -> Array:
        known = np.log10(np.maximum(values, 1e-300)) if self.log else np.asarray(values, float)
        places: Array = np.round(np.interp(known, [self.low, self.high], [start, stop]), 1)
        return places

    def ticks(self, start: float, stop: float) -> list[tuple[float, str]]:
        span = self.high - self.low
        if self.log and span > 0.8:
            powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil(span / 7))
            values = [lead * 10.0**power for power in powers for lead in ((1,) if span > 2.5 else (1, 2, 5))]
            values = [value for value in values if self.low <= math.log10(value) <= self.high]
        else:
            low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
            unit = 10 ** math.floor(math.log10((high - low) / 6))
            step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) < 7)
            values = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return [
            (float(self.place(value, start, stop)), f"{value:g}".replace("e-0", "e-").replace("e+0", "e"))
            for value in values
        ]


@dataclass
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    lines: list[tuple[str, str]] = field(default_factory=list)
    bars: list[tuple[float, float, float, str]] = field(default_factory=list)
    dots: list[tuple[float, float, float, str, str]] = field(default_factory=list)

    def xs(self, values: ArrayLike) -> Array:
        return self.x.place(values, LEFT, RIGHT)

    def ys(self, values: ArrayLike) -> Array:
        return self.y.place(values, BOTTOM, TOP)

    def line(self, label: str, x: Array, y: Array) -> None:
        known = np.isfinite(y)
        points = zip(self.xs(x[known]), self.ys(y[known]), strict=True)
        self.lines.append((label, " ".join(f"{across},{up}" for across, up in points)))


def colours(shares: Array) -> list[str]:
    channels = (np.interp(shares, np.linspace(0, 1, len(RAMP)), channel).astype(int) for channel in RAMP.T)
    return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in zip(*channels, strict=True)]
