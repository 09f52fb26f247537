#!/usr/bin/env bash
# source_test.sh BUILD CHECK: other ways to build the source than the one that BUILD has shown.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
unoptimised=(-DCMAKE_BUILD_TYPE=None -DISOMEM_WERROR=ON -DISOMEM_BUILD_TESTS=OFF)

# A repository of the source as it stands, committed or not.
make_repository() {
  needs git
  mkdir repository
  cp -a "$root"/{CMakeLists.txt,cmake,components,interfaces,plugins,sdk,tools} repository
  quietly git -C repository init --initial-branch main
  git -C repository add .
  quietly git -C repository -c user.name=test -c user.email=test -c commit.gpgsign=false \
    commit -m Test
  fetching=(-DREPOSITORY="file://$work/repository" -DISOMEM_CUDA_ARCHITECTURES=80)
}

check_fetch_configure() {
  make_repository
  quietly cmake -S "$consumer" -B fetched "${fetching[@]}"
}

# check_fetch [NVCC]
check_fetch() {
  make_repository
  PATH=$work/fetched/_deps/isomem-build/bin:$PATH
  CUDACXX=${1:-} cmake_consumer fetched "${fetching[@]}" -DWITH_KERNEL="${1:+ON}"
}

# With clang, so that one build shows both.
check_without_cuda() {
  needs clang clang++
  CC=clang CXX=clang++ quietly cmake -S "$root" -B plain "${unoptimised[@]}" \
    -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
  quietly cmake --build plain --parallel "$(nproc)"
  quietly plain/bin/shmem-run -n 2 plain/examples/heat_cpu
}

check_alone() {
  for list in "$root"/{components/*,plugins/*/*}/CMakeLists.txt; do
    echo "${list%/*}"
    quietly cmake -S "${list%/*}" -B alone "${unoptimised[@]}" -DISOMEM_CUDA_ARCHITECTURES=80
    quietly cmake --build alone --parallel "$(nproc)"
    rm -r alone
  done
}

"check_$2" "${@:3}"
