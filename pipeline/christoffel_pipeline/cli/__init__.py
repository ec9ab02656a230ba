"""The ``christoffel`` command."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from christoffel_pipeline.cli.parser import build


def main(arguments: Sequence[str] | None = None, client: Any = None) -> int:
    """Run a command line, on ``client`` if there is one, and return its exit status."""
    options = vars(build().parse_args(arguments))
    # Batch systems send SIGTERM, and a shell starts background jobs with SIGINT ignored.
    previous = {number: signal.signal(number, _interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    resumable = options["command"] in ("run", "apply", "update")
    advice = " Run the same command to resume." * resumable
    try:
        from christoffel_pipeline.cli.commands import execute

        return execute(options, client, advice)
    except KeyboardInterrupt:
        print(f"christoffel: interrupted.{advice}", file=sys.stderr)
        return 130
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def command() -> NoReturn:
    logging.disable(logging.INFO)  # Dask tells of every connection that closes
    status = main()
    try:
        sys.stdout.flush()
    finally:
        # Threads that an interrupt left in the middle of a chunk would hold up a normal exit.
        if status == 130:
            os._exit(status)
    gc.freeze()  # collecting every module's objects would add a third of a second
    sys.exit(status)


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt
