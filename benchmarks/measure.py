"""Timing a command or a call, and the peak memory of a command's processes."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil


def timed(call, *arguments, **options):
    """The result of a call, and its seconds."""
    began = time.perf_counter()
    result = call(*arguments, **options)
    return result, time.perf_counter() - began


def command(*arguments, watch=False):
    """The summary, with the ``wall`` seconds and, if asked, the ``peak`` resident bytes of all processes."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    words = [sys.executable, "-m", "christoffel_pipeline", *map(str, arguments), "--json"]
    if arguments[0] in ("run", "apply", "update"):
        shutil.rmtree(arguments[arguments.index("-o") + 1], ignore_errors=True)
        words.append("--quiet")
    began, peak = time.perf_counter(), 0
    with psutil.Popen(words, stdout=subprocess.PIPE, env=environment) as process:
        while watch and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            time.sleep(0.1)
        output = process.communicate()[0]
    return json.loads(output) | {"wall": time.perf_counter() - began, "peak": peak}


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]


def multiply_rate():
    """Operations a second of a large single-precision matrix product, on all cores."""
    matrix = np.ones((3000, 3000), np.float32)
    return 2 * 3000**3 / min(timed(np.matmul, matrix, matrix)[1] for _ in range(3))
