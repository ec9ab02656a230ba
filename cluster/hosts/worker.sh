#!/usr/bin/env bash
# Start this host's workers with TLS:   [HOST=10.0.0.2] [WORKERS=8] worker.sh SHARED_FOLDER
#
# They listen on loopback unless HOST, this host's own address, is set. There is one for each CPU.
set -euo pipefail
shared=${1:?give the folder that the scheduler was given}
. "$(dirname "$0")/../tls.sh" "$shared"
exec dask worker --scheduler-file "$shared/scheduler.json" --host "${HOST:-127.0.0.1}" \
    --nworkers "${WORKERS:-$(nproc)}" --nthreads 1 --memory-limit 0 \
    --no-dashboard --dashboard-address 127.0.0.1:0 "${@:2}"
