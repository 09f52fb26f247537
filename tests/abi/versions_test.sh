#!/usr/bin/env bash
# versions_test.sh BUILD minor|major: checks the table of docs/compatibility.md. The version called
# "this" is BUILD. make-version has built the later ones in BUILD/versions; "major" needs both.
# shellcheck source=tests/transport/common.sh
source "$(dirname "$0")/../transport/common.sh"
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

versions=(this minor)
[[ $2 == minor ]] || versions+=(major)
declare -A tree=([this]=$here/../..) lib=([this]=$build/lib) number
templates=$here/../../sdk/templates
plugins=$build/lib/isomem

# against VERSION OUTPUT ARGUMENT...: compiles and links against that version.
against() {
  local root=${tree[$1]}
  cc -I"$root/interfaces/include" -I"$root/sdk/include" -DISOMEM_NO_CUDA_HEADERS -o "${@:2}" \
    -L"${lib[$1]}" -Wl,--as-needed -lisomem
}

for version in "${versions[@]}"; do
  : "${tree[$version]:=$build/versions/next-$version/source}"
  : "${lib[$version]:=$build/versions/next-$version/build/lib}"
  number[$version]=$(sed -En 's/^#define ISOMEM_ABI_M(AJ|IN)OR //p' \
    "${tree[$version]}/interfaces/include/isomem/abi/base.h" | paste -sd.)
  against "$version" "$version" "$here/client.c"
  against "$version" "lib$version.so" "$here/client.c" -shared -fPIC -DLIBRARY="run_$version"
  against "$version" "bootstrap_$version.so" "$templates/bootstrap/folder_bootstrap.c" -shared -fPIC
done
against minor appended "$here/client.c" -DAPPENDED
echo 'int run_this(void), run_minor(void); int main(void) { return run_this() || run_minor(); }' |
  cc -xc - -o both -L. -lthis -lminor -Wl,-rpath,"$work",-rpath-link,"${lib[minor]}"

on() { LD_LIBRARY_PATH=${lib[$1]} "${@:2}"; }
runs() { expect 0 "ran on" "$@"; }
# refused PATTERN COMMAND...
refused() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output == *"ran on"* ]] || ! grep -Eq -- "$1" <<<"$output"; then
    printf '%s\n' "$output" "Expected a refusal with '$1' from: ${*:2}"
    exit 1
  fi
}
# job VERSION BOOTSTRAP LAUNCHER...: two PEs that talk through this version's TCP transport.
job() {
  NVSHMEM_BOOTSTRAP=$2 NVSHMEM_REMOTE_TRANSPORT=$plugins/isomem_transport_tcp.so \
    NVSHMEM_DISABLE_P2P=1 "${@:3}" 2 env LD_LIBRARY_PATH="${lib[$1]}" "./$1"
}
with_own_plugins() { job "$1" "$plugins/isomem_bootstrap_run.so" shmem-run -n; }
with_bootstrap_of() { job "$2" "$work/bootstrap_$1.so" "$templates/bootstrap/folder-run"; }

too_old="built against Isomem ${number[minor]}, but this library is ${number[this]}"
plugin_of() { echo "built for ABI ${number[$1]} and this library has ABI ${number[$2]}"; }

check_minor() {
  echo "An application"
  runs on this ./this
  runs on minor ./this
  refused "$too_old" on this ./minor
  refused "version .ISOMEM_SDK_${number[minor]}. not found" on this ./appended
  runs on minor ./appended

  echo "Two libraries in one process"
  refused "$too_old" on this ./both
  expect 0 "against ${number[minor]}, ran on" on minor ./both

  echo "Plugins"
  expect 0 "ran on 2 PEs" with_own_plugins this
  expect 0 "ran on 2 PEs" with_own_plugins minor
  refused "$(plugin_of minor this)" with_bootstrap_of minor this

  echo "One component replaced alone"
  lib[mixed]=$work/mixed
  for component in "${lib[minor]}"/libisomem*.so."${number[this]%.*}"; do
    rm -rf mixed && mkdir mixed
    cp -a "$build"/lib/libisomem*.so* "$plugins" mixed
    cp --remove-destination "$component" mixed
    for nodes in 1 2; do
      expect 0 "ran on 3 PEs" on mixed shmem-run -n 3 --nodes $nodes ./this
    done
    # One newer component does not make the whole library a later minor version.
    refused "$too_old" on mixed ./minor
  done
}

check_major() {
  runs on major ./major
  for program in this appended both; do
    refused "libisomem.so.${number[this]%.*}: cannot open" on major ./$program
  done
  refused "bootstrap_run.*$(plugin_of this major)" with_own_plugins major
  refused "transport_tcp.*$(plugin_of this major)" with_bootstrap_of major major
  refused "$(plugin_of major this)" with_bootstrap_of major this
}

"check_$2"
