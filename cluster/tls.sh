# Source this to make every Dask process of this shell use TLS:   . cluster/tls.sh FOLDER
#
# The first call makes a key in FOLDER, readable only by you. Every host needs that folder, shared or copied.
# Whoever holds the key can run code as the workers.

christoffel_tls() {
    local folder pem fresh role
    folder=$(mkdir -p "${1:?give a folder for the key}" && cd "$1" && pwd) || return
    pem=$folder/dask.pem
    if [ ! -e "$pem" ]; then
        fresh=$(mktemp "$pem.XXXXXX") || return
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -subj /CN=dask \
            -addext keyUsage=digitalSignature,keyCertSign -keyout - -out - >"$fresh" 2>/dev/null &&
            ln "$fresh" "$pem" 2>/dev/null || true  # of several hosts that start together, one wins
        rm -f "$fresh"
        [ -e "$pem" ] || { echo "openssl could not make a key in $folder" >&2; return 1; }
    fi
    export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
    export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$pem
    for role in SCHEDULER WORKER CLIENT; do
        export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$pem" "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$pem"
    done
}

christoffel_tls "$@"
