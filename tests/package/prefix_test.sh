#!/usr/bin/env bash
# prefix_test.sh BUILD CHECK [NVCC]: installs, moves the prefix, and uses it as NVSHMEM_HOME.
# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"
nvcc=${3:-}

for component in runtime development tools; do
  quietly cmake --install "$build" --prefix installed --component $component
done
home=$work/moved
mv installed "$home"
PATH=$home/bin:$PATH
strict=(-Wall -Wextra -pedantic -Werror)

# without_cuda COMPILER -xLANGUAGE ARGUMENT...: compiles with CUDA's headers off the default path.
without_cuda() {
  local folder options=(-nostdinc)
  while read -r folder; do
    [[ -e $folder/cuda_runtime.h ]] || options+=(-isystem "$folder")
  done < <(LC_ALL=C "$1" "$2" -E -v /dev/null 2>&1 | sed -n '/<\.\.\.>/,/^End/{/^ /p}')
  "$@" "${options[@]}"
}

check_plain() {
  if grep -rIlF -e "$work/installed" -e "$build/" -e "$root/" "$home"; then
    echo "Those files hold a path of the build" && exit 1
  fi
  expect 0 "$home/lib/isomem" shmem-info
  expect 0 "1 result, 0 wrong" shmem-run -n 2 shmem-bench --no-gpu --operations put --sizes 8
  without_cuda g++ -xc++ -I "$home/include" "$consumer/ring.cpp" -o host \
    -L "$home/lib" -lnvshmem_host
  without_cuda gcc -xc -std=c99 -I "$home/include" "$consumer/ring.c" -o archive \
    -L "$home/lib" -l:libnvshmem.a
  export PKG_CONFIG_PATH=$home/lib/pkgconfig
  pkg-config --exact-version 3.9.1 nvshmem
  read -ra flags < <(pkg-config --cflags --libs isomem)
  gcc "$consumer/ring.c" -o configured "${flags[@]}"
  LD_LIBRARY_PATH=$home/lib rings ./host ./archive ./configured
  expect 0 'NEEDED.*\[libisomem\.so\.[0-9]+\]' readelf --dynamic archive
  # No program may depend on NVIDIA's soname, because NVIDIA's library could then be loaded.
  expect 1 "^0$" grep -c libnvshmem < <(readelf --dynamic host archive configured)

  links_by_bootstrap_names "$home"
  expect 0 "^$home/lib/isomem/libisomem_virtual_gpus.so" \
    shmem-run --no-mps --virtual-gpus 2 grep -o "$home/.*gpus.so" /proc/self/maps

  gcc "$root/tests/package/load.c" -o load -ldl
  output=$(NVSHMEM_DEBUG=INFO NVSHMEM_VERSION=1 ./load "$home/lib/libnvshmem_host.so.3" 2>&1)
  [[ $output == "Threads: 1" ]] || { echo "Loading the library gave: $output" && exit 1; }
  expect 0 Threads ./load "$home/lib/libnvshmem_host.so.3" nvshmem_init nvshmem_finalize
}

check_headers() {
  needs clang clang++
  (cd "$home/include" && printf '#include <%s>\n' ./*.h host/*.h isomem/{abi,component}/*.h) >all.h
  printf '#ifdef __cplusplus\n#include <isomem/isomem.hpp>\n#endif\n' >>all.h
  for compiler in "gcc -xc -std=c99" "clang -xc -std=c99" {g++,clang++}" -xc++ -std=c++17"; do
    read -ra command <<<"$compiler"
    without_cuda "${command[@]}" "${strict[@]}" -fsyntax-only -I "$home/include" all.h
    [[ -z $nvcc ]] || "${command[@]}" "${strict[@]}" -fsyntax-only -I "$home/include" \
      -isystem "$(dirname "$(realpath "$nvcc")")/../include" all.h
  done
  python3 -B "$root/tests/package/unprefixed_names.py" "$home/include" ${nvcc:+"$nvcc"}
}

check_cmake() { cmake_consumer gnu -DNVSHMEM_ROOT="$home" -DIsomem_ROOT="$home"; }

check_cmake_clang() {
  needs clang clang++
  CC=clang CXX=clang++ cmake_consumer clang -DCMAKE_PREFIX_PATH="$home"
}

check_cmake_cuda() {
  CUDACXX=$nvcc cmake_consumer cuda -DCMAKE_PREFIX_PATH="$home" -DWITH_KERNEL=ON
}

check_makefile() {
  needs make
  quietly make -f "$consumer/Makefile" VPATH="$consumer" NVSHMEM_HOME="$home" \
    NVCC="$nvcc -arch=sm_80 -Xnvlink=-Werror"
  LD_LIBRARY_PATH=$home/lib rings ./by_name ./by_halves ./by_path
}

"check_$2"
