#!/usr/bin/env bash
# source_test.sh BUILD CHECK: builds the source in other ways than BUILD was built.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
unoptimised=(-DCMAKE_BUILD_TYPE=None -DISOMEM_WERROR=ON -DISOMEM_BUILD_TESTS=OFF)
quick=(-DCMAKE_BUILD_TYPE=None -DISOMEM_SHARED_FMT=ON -DISOMEM_CUDA_ARCHITECTURES=80)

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

# It uses Clang, so that one build tests that compiler too.
check_without_cuda() {
  needs clang clang++
  CC=clang CXX=clang++ quietly cmake -S "$root" -B plain "${unoptimised[@]}" \
    -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
  quietly cmake --build plain --parallel "$(nproc)"
  quietly plain/bin/shmem-run -n 2 plain/examples/heat_cpu
}

# CI only parses each file by itself. This also compiles and links them that way.
check_without_unity() {
  quietly cmake -S "$root" -B apart "${quick[@]}" -DISOMEM_BUILD_TESTS=OFF -DISOMEM_UNITY=OFF -DISOMEM_CUDA=OFF
  quietly cmake --build apart --parallel "$(nproc)"
  quietly apart/bin/shmem-run -n 2 apart/examples/heat_cpu
}

# builds_alone FOLDER [CMAKE_OPTION...]: as the top project. Its tests are only configured, as the whole
# tree builds them.
builds_alone() (
  echo "$1"
  rm -rf alone
  quietly cmake -S "$1" -B alone "${quick[@]}" "${@:2}"
  quietly cmake alone -DISOMEM_BUILD_TESTS=OFF
  quietly cmake --build alone --parallel "$(nproc)"
)

check_components_alone() {
  # Without optimisation, Clang takes a third less time than GCC.
  if command -v clang++ >/dev/null; then export CC=clang CXX=clang++; fi

  # This one links a component that it does not bring in, which only the whole tree would forgive.
  mkdir seeded && touch seeded/empty.cpp
  cat >seeded/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.24)
project(isomem_seeded VERSION 1.0.0 LANGUAGES C CXX)
include("$root/cmake/Isomem.cmake")
isomem_require(interfaces)
isomem_add_component(seeded SOURCES empty.cpp LIBRARIES isomem::team)
END
  expect 1 isomem::team builds_alone seeded

  # One component compiles {fmt} in, which is the default but takes longer.
  for list in "$root"/components/*/CMakeLists.txt; do
    if [[ $list == */heap/CMakeLists.txt ]]; then shared_fmt=OFF; else shared_fmt=ON; fi
    builds_alone "${list%/*}" -DISOMEM_SHARED_FMT=$shared_fmt
  done
}

check_plugins_alone() {
  for list in "$root"/plugins/*/*/CMakeLists.txt; do builds_alone "${list%/*}"; done
}

"check_$2" "${@:3}"
