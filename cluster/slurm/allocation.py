"""One task of allocation.sbatch. Only the client's task gets past the runner's start."""

import os
import sys
from pathlib import Path

from dask_jobqueue.slurm import SLURMRunner

from christoffel_pipeline.cli import main

folder = Path(os.environ["RENDEZVOUS"])
listen = {"interface": os.environ["INTERFACE"], "dashboard": False, "dashboard_address": "127.0.0.1:0"}
# Unless told, each worker would take every core of its node.
workers = {"nthreads": 1, "memory_limit": 0, "death_timeout": 300}

with SLURMRunner(
    scheduler_file=str(folder / "scheduler.json"),
    # The scheduler ends the step if the client is killed.
    scheduler_options=listen | {"idle_timeout": "1h"},
    worker_options=listen | workers,
) as runner:
    # The runner's own farewell does not use TLS, so it is the end of the job that stops the other tasks.
    runner.scheduler_comm = None
    status = main([*sys.argv[1:], "--scheduler", runner.scheduler_address])
    if status != 130:
        (folder / "status").write_text(f"{status}\n")
