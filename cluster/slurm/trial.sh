#!/usr/bin/env bash
# Try both recipes on a throwaway one-node SLURM, and compare with a local run.
#
#     sudo apt-get install slurm-wlm munge iproute2
#     sudo env PATH="$PATH" cluster/slurm/trial.sh
#
# It runs in namespaces of its own that have only loopback, so nothing else can reach it or outlive it.
set -euo pipefail
if [ $$ != 1 ]; then
    exec unshare --net --uts --pid --fork --kill-child --mount-proc bash "$0"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # SLURM resolves no name on a host whose only address is 127.0.0.1
hostname localhost
PATH=$PATH:/usr/sbin
CLUSTER=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'status=$?; [ $status = 0 ] || tail -n 30 ./*.log ./*.out christoffel-logs/*; rm -rf "$folder"' EXIT
cd "$folder"
export CLUSTER SLURM_CONF=$folder/slurm.conf

cat >slurm.conf <<CONF
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
KillWait=3
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
PartitionName=trial Nodes=localhost Default=YES State=UP
CONF

await() {
    for _ in $(seq 450); do eval "$1" && return; sleep 0.2; done
    echo "timed out: $1" >&2
    return 1
}

mungekey --create --keyfile "$folder/munge.key"
munged --foreground --force --key-file munge.key --socket "$folder/munge.socket" --pid-file munge.pid \
    --seed-file munge.seed >munge.log 2>&1 &
await '[ -S munge.socket ]'
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N localhost >slurmd.log 2>&1 &
await 'sinfo -h -o %T 2>/dev/null | grep -qx idle'

python -c "import numpy; numpy.save('table.npy', numpy.random.default_rng(0).normal(size=(1_000_000, 2)))"
job=(run table.npy --chunk-rows 1000)
christoffel "${job[@]}" -o local.zarr --quiet

echo "One allocation, requeued in the score pass"
id=$(sbatch --parsable --ntasks 4 "$CLUSTER/slurm/allocation.sbatch" "${job[@]}" -o allocation.zarr)
await '[ -e allocation.zarr/leverage/c/0 ]'
scontrol requeue "$id"
await "squeue -h -j $id -o %T | grep -q PENDING"
[ ! -e allocation.zarr/zarr.json ]
await "scontrol show job $id | grep -q JobState=COMPLETED"
grep "chunks computed" "slurm-$id.out"

echo "Adaptive workers that retire after 4 s"
python "$CLUSTER/slurm/adaptive.py" --jobs 2 --cores 1 --memory 2GB --lifetime 4 -- "${job[@]}" -o adaptive.zarr --quiet
jobs=$(find christoffel-logs -name '*.err' | wc -l)
echo "$jobs worker jobs ran"
[ "$jobs" -gt 2 ]

python - <<PYTHON
import numpy, christoffel_pipeline as cp
assert cp.open("allocation.zarr").chunks_reused > 0
for name in ("allocation", "adaptive"):
    numpy.testing.assert_allclose(cp.open(f"{name}.zarr").leverage[:], cp.open("local.zarr").leverage[:], rtol=1e-9)
print("Both match the local run")
PYTHON
