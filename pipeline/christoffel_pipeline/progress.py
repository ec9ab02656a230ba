"""Stages on standard error, as bars in a terminal and as plain lines elsewhere, and their times."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

_SECONDS_BETWEEN_LINES = 15


class Progress:
    def __init__(self, quiet: bool) -> None:
        self.seconds: dict[str, float] = {}
        self._quiet = quiet
        self._bars: Any = None
        self._nested = 0.0
        if not quiet and sys.stderr.isatty():
            from rich import console, progress

            columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
            self._bars = progress.Progress(
                "{task.description}", *columns, console=console.Console(stderr=True), redirect_stdout=False
            )

    def __enter__(self) -> Progress:
        if self._bars is not None:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bars is not None:
            self._bars.stop()

    @contextlib.contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Yields a function to call after each step. A stage's time leaves out the stages inside it."""
        began = last = time.monotonic()
        outer, self._nested, done = self._nested, 0.0, 0
        bar = None if self._bars is None else self._bars.add_task(name, total=total)
        self._line(f"{name}: started")

        def advance() -> None:
            nonlocal done, last
            done += 1
            if bar is not None:
                self._bars.advance(bar)
            elif time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                self._line(f"{name}: {done:,} of {total:,}")

        yield advance
        taken = time.monotonic() - began
        self.seconds[name] = self.seconds.get(name, 0) + taken - self._nested
        self._nested = outer + taken
        if bar is not None:
            self._bars.update(bar, total=1, completed=1)
        self._line(f"{name}: done in {taken:.1f} s")

    def _line(self, text: str) -> None:
        if not self._quiet and self._bars is None:
            print(text, file=sys.stderr, flush=True)
