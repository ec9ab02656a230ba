#!/usr/bin/env bash
# Fold the day's new files into the last model:   nightly.sh JOB.toml STORES [DATE]
#
# It writes STORES/DATE.zarr and STORES/DATE.html. Running it again resumes, or changes nothing.
# The exit status is 3 if more than FAIL_ABOVE (default 0.001) of the new rows lie outside the old ones.
set -euo pipefail
config=${1:?give the job file} stores=${2:?give a folder for the stores}
today=$stores/${3:-$(date +%F)}.zarr

last=
for root in "$stores"/*.zarr/zarr.json; do  # only a finished store has this file
    if [ -e "$root" ] && [[ $root < $today/zarr.json ]]; then last=${root%/zarr.json}; fi
done

# --overwrite resumes an unfinished store, and starts it afresh if more files have come since.
if [ ! -e "$today/zarr.json" ]; then
    if [ -z "$last" ]; then
        christoffel run --config "$config" -o "$today" --overwrite
    else
        christoffel update "$last" --config "$config" -o "$today" --overwrite
    fi
fi
christoffel report "$today" -o "${today%.zarr}.html"
[ -z "$last" ] || christoffel compare "$last" "$today" --fail-above "${FAIL_ABOVE:-0.001}"
