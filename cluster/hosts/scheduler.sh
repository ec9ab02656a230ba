#!/usr/bin/env bash
# Start a scheduler with TLS:   [HOST=10.0.0.1] [PORT=8786] scheduler.sh SHARED_FOLDER
#
# It listens on loopback unless HOST is set, and writes its address to SHARED_FOLDER/scheduler.json.
set -euo pipefail
shared=${1:?give a folder that every host can read}
. "$(dirname "$0")/../tls.sh" "$shared"
exec dask scheduler --host "${HOST:-127.0.0.1}" --port "${PORT:-8786}" --scheduler-file "$shared/scheduler.json" \
    --no-dashboard --dashboard-address 127.0.0.1:0 "${@:2}"
