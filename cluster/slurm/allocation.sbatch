#!/usr/bin/env bash
# One job in one allocation. From the folder that holds cluster/, with the environment active:
#
#     sbatch --ntasks 34 cluster/slurm/allocation.sbatch run /data/events -o /data/scores.zarr
#
# Task 0 schedules, task 1 is the client, and the rest work. After a requeue the same command resumes.
# For several nodes, name their network:   INTERFACE=ib0 sbatch --nodes 4 ...
#SBATCH --job-name christoffel
#SBATCH --nodes 1
#SBATCH --ntasks 8
#SBATCH --mem-per-cpu 4G
#SBATCH --requeue
#SBATCH --open-mode append
set -euo pipefail
cluster=${CLUSTER:-cluster}  # sbatch runs a copy of this file, so $0 does not lead here
export INTERFACE=${INTERFACE:-lo}
if [ "$INTERFACE" = lo ] && [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
    echo "Several nodes cannot meet on loopback. Set INTERFACE to their network, such as ib0." >&2
    exit 2
fi

# Each attempt gets a new folder, because the runner would trust the scheduler file of the last one.
rm -rf ".christoffel-$SLURM_JOB_ID".*
RENDEZVOUS=$(mktemp -d "$PWD/.christoffel-$SLURM_JOB_ID.XXXXXX")
export RENDEZVOUS
trap 'rm -rf "$RENDEZVOUS"' EXIT
. "$cluster/tls.sh" "$RENDEZVOUS"

# A lost worker must neither end the step nor decide the job's status.
srun --kill-on-bad-exit=0 --wait=0 python "$cluster/slurm/allocation.py" "$@" &
step=$!
while [ ! -s "$RENDEZVOUS/status" ] && kill -0 "$step" 2>/dev/null; do sleep 1; done
exit "$(cat "$RENDEZVOUS/status" 2>/dev/null || echo 1)"
