# shellcheck shell=bash
# What the scripts here share. Each takes the build folder as its first argument.
# shellcheck source=tests/transport/common.sh
source "$(dirname "$0")/../transport/common.sh"
root=$(realpath "$(dirname "$0")/../..")
consumer=$root/tests/package/consumer
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
unset LD_LIBRARY_PATH NVSHMEM_HOME
export NVSHMEM_HEAP_KIND=SYSMEM CUDAARCHS=80

needs() { for tool; do command -v "$tool" >/dev/null || skip "there is no $tool"; done; }

# Shows the command's output only if it fails.
quietly() { "$@" >"$work/output" 2>&1 || { cat "$work/output" && echo "Failed: $*" && exit 1; }; }

rings() { for program; do expect 0 "ring of 2" shmem-run -n 2 "$program"; done; }

# cmake_consumer FOLDER CMAKE_OPTION...
cmake_consumer() {
  quietly cmake -S "$consumer" -B "$@"
  quietly cmake --build "$1" --parallel "$(nproc)"
  rings "$1"/ring_{host,whole,isomem,halves}
}
