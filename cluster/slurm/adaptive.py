"""Run a job on SLURM workers that come and go. From a login node or a small job of its own:

    INTERFACE=ib0 python cluster/slurm/adaptive.py --jobs 20 -- run /data/events -o /data/scores.zarr

Workers retire before their wall time, and are replaced while there is work.
"""

import argparse
import os
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

from christoffel_pipeline.cli import main

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--jobs", type=int, default=10, help="the most SLURM jobs at a time")
parser.add_argument("--cores", type=int, default=8, help="workers in each job")
parser.add_argument("--memory", default="16GB", help="for each job")
parser.add_argument("--lifetime", type=int, default=3300, help="seconds until a worker retires")
parser.add_argument("--queue", help="the partition")
parser.add_argument("--account")
parser.add_argument("command", nargs="+", help="the arguments of christoffel")
options = parser.parse_args()

# The workers' keys lie in the current folder, readable only by you, so the nodes must share it.
with (
    SLURMCluster(
        job_name="christoffel-worker",
        queue=options.queue,
        account=options.account,
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=str(int(1.1 * options.lifetime / 60) + 2),
        interface=os.environ.get("INTERFACE", "lo"),
        security=True,
        shared_temp_directory=os.getcwd(),
        log_directory="christoffel-logs",
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=[
            f"--lifetime={options.lifetime}s",
            f"--lifetime-stagger={options.lifetime // 20}s",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ],
    ) as cluster,
    Client(cluster) as client,
):
    # Only an adaptive cluster replaces workers. They stay through the client's own steps between passes.
    cluster.adapt(minimum_jobs=1, maximum_jobs=options.jobs, wait_count=120)
    # The queue may be long.
    status = main([options.command[0], "--worker-timeout", "86400", *options.command[1:]], client)
sys.exit(status)
