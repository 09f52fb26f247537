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

# links_by_bootstrap_names PREFIX: a program links with any one of the names of NVSHMEM's bootstraps,
# and does not need that file at run time.
links_by_bootstrap_names() {
  gcc -I "$1/include" -c "$consumer/ring.c" -o ring.o
  for name in nvshmem_bootstrap_{pmi,pmi2,pmix,mpi,shmem,uid}.so{,.3}; do
    gcc ring.o -o by_bootstrap -L "$1/lib" "-l:$name" -Wl,-rpath,"$1/lib"
    expect 1 "^0$" grep -c 'NEEDED.*nvshmem' < <(readelf --dynamic by_bootstrap)
  done
  PATH=$1/bin:$PATH rings ./by_bootstrap
}

# cmake_consumer FOLDER CMAKE_OPTION...
cmake_consumer() {
  quietly cmake -S "$consumer" -B "$@"
  quietly cmake --build "$1" --parallel "$(nproc)"
  rings "$1"/ring_{host,whole,isomem,halves}
}
