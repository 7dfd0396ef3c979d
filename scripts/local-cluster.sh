#!/usr/bin/env bash
# Runs three nodes on this machine until Ctrl-C. Arguments go to each `penstock serve`.
#
#   PENSTOCK      the binary; by default a release build of this checkout
#   CLUSTER_DIR   where the nodes keep their data; ./penstock-cluster by default
set -euo pipefail

if [ -z "${PENSTOCK:-}" ]; then
    root=$(dirname "$0")/..
    cargo build --release --manifest-path "$root/Cargo.toml"
    PENSTOCK=$root/target/release/penstock
fi

folder=${CLUSTER_DIR:-penstock-cluster}
mkdir -p "$folder"
[ -s "$folder/peer.secret" ] || (umask 077 && head -c 32 /dev/urandom | base64 >"$folder/peer.secret")

nodes=()
trap 'kill "${nodes[@]}" 2>/dev/null || true; wait' EXIT
trap 'exit 0' INT TERM
for id in 1 2 3; do
    "$PENSTOCK" serve --node-id "$id" --data-dir "$folder/$id" --cores 1 --set "peer.secret.file=$folder/peer.secret" \
        --listen "127.0.0.1:${id}9092" --peer-listen "127.0.0.1:${id}9093" --set "http.listen=127.0.0.1:${id}9095" \
        --peers 1@127.0.0.1:19093,2@127.0.0.1:29093,3@127.0.0.1:39093 "$@" \
        > >(trap '' INT TERM; exec sed -u "s/^/node $id: /") 2>&1 &
    nodes+=($!)
    echo "node $id is process $!"
done
echo "export PENSTOCK_BROKERS=127.0.0.1:19092,127.0.0.1:29092,127.0.0.1:39092"
wait "${nodes[@]}"
