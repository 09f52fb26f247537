#!/usr/bin/env bash
# templates_test.sh BUILD CMAKE: both plugin templates build against an installed SDK alone, pass
# shmem-plugin-check, and carry a job together.
# shellcheck source=tests/transport/common.sh
source "$(dirname "$0")/common.sh"
cmake=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for component in runtime development tools; do
  "$cmake" --install "$build" --prefix "$work/sdk" --component $component >/dev/null
done
export PATH=$work/sdk/bin:$PATH
templates=$work/sdk/share/isomem/templates
for kind in transport bootstrap; do
  "$cmake" -S "$templates/$kind" -B "$work/$kind" -DCMAKE_PREFIX_PATH="$work/sdk" \
    -DCMAKE_C_FLAGS=-Werror >/dev/null
  "$cmake" --build "$work/$kind"
done
folder_run=$templates/bootstrap/folder-run

shmem-plugin-check --strict "$work/transport/isomem_transport_local.so"
"$folder_run" 3 shmem-plugin-check --strict "$work/bootstrap/isomem_bootstrap_folder.so"

export NVSHMEM_PLUGIN_PATH=$work/transport:$work/bootstrap NVSHMEM_DEBUG=INFO NVSHMEM_DISABLE_P2P=1
NVSHMEM_BOOTSTRAP=folder NVSHMEM_REMOTE_TRANSPORT=local \
  expect 0 "Unix sockets" "$folder_run" 3 "$build/tests/ring_job" 3
