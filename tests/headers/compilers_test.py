"""Device code builds with other compilers than the build's, and with other libraries' flags and declarations."""
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDES = [f"-I{HERE.parents[1] / part}/include" for part in ("interfaces", "components/core", "sdk")]
NVCC, COMPILER = os.environ["NVCC"], os.environ["COMPILER"]
LEAN = ["-std=c++17", "-O3", "-DISOMEM_LEAN_HEADERS", *INCLUDES]

CALLS = """#include <nvshmem.h>
__device__ __noinline__ void exchange(float* to, float* from, uint64_t* signal, size_t count, int pe) {
  nvshmemx_float_put_signal_block(to, from, count, signal, 1, NVSHMEM_SIGNAL_ADD, pe);
  nvshmemx_float_get_warp(from, to, count, pe);
  nvshmem_float_iput(to, from, 2, 3, count, pe);
  nvshmemx_float_atomic_add(to, nvshmem_float_g(from, pe), pe);
  nvshmem_signal_wait_until(signal, NVSHMEM_CMP_GE, 1);
  nvshmemx_quiet_block();
}
__global__ void unbounded(float* to, float* from, size_t count) {
  nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, to, from, count);
}
"""
KERNEL = """#include <nvshmem.h>
__device__ void exchange(float*, float*, uint64_t*, size_t, int);
__global__ void __launch_bounds__(1024) step(float* to, float* from, uint64_t* signal, size_t count) {
  exchange(to, from, signal, count, 1);
  nvshmemx_float_put_block(to, from, count, 0);
  nvshmemx_float_sum_reduce_block(NVSHMEM_TEAM_WORLD, to, from, count);
}
"""


class Building(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def build(self, *command: str, **sources: str) -> str:
        for name, text in sources.items():
            (self.folder / f"{name}.cu").write_text(text)
        done = subprocess.run([*command, *(f"{name}.cu" for name in sources)], cwd=self.folder,
                              capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def expect_a_full_block_to_link(self, nvcc: str, *flags: str, before: str = "") -> None:
        said = self.build(nvcc, *LEAN, "-arch=sm_90", "-rdc=true", "-dlink", "-Xnvlink=-v", *flags,
                          "-Werror=all-warnings", calls=before + CALLS, kernel=KERNEL)
        registers = re.findall(r"used (\d+) registers", said)
        self.assertEqual([int(count) <= 64 for count in registers], [True, True], said)


class Nvcc(Building):
    def test_beside_the_rules_of_kokkos_and_gromacs(self) -> None:
        hook = ('extern "C" __device__ void '
                "__assertfail(const void*, const void*, unsigned, const void*, size_t);\n")
        self.expect_a_full_block_to_link(NVCC, "-Xptxas=-warn-double-usage", before=hook)

    def test_every_cold_function_limits_its_registers(self) -> None:
        headers = [path for folder in INCLUDES for path in Path(folder[2:]).rglob("*")
                   if path.is_file() and path.name != "cpu.hpp"]
        starts = [(path.name, *found) for path in headers
                  for found in re.findall(r"^(?:\[\S+ )?ISOMEM_COLD ([^{;]*)\{\s*([^;]*;)", path.read_text(), re.MULTILINE)]
        self.assertGreater(len(starts), 20)
        self.assertEqual([start for start in starts if start[2] != "limit_registers();"], [])


class OldNvcc(Building):
    """CUDA 12.8 lacks __local_maxnreg__."""

    def test_a_full_block_links_across_files(self) -> None:
        self.expect_a_full_block_to_link(COMPILER)

    def test_all_headers_compile(self) -> None:
        self.build(COMPILER, "-std=c++17", *INCLUDES, "-arch=sm_80", "-ptx",
                   "-Werror=all-warnings", kernels=(HERE / "kernels.cu").read_text())


class Clang(Building):
    def test_kernels_compile_without_a_warning(self) -> None:
        toolkit = Path(NVCC).resolve().parents[1]
        self.build(COMPILER, *LEAN, "--cuda-gpu-arch=sm_90", f"--cuda-path={toolkit}", "-Wall",
                   "-Wextra", "-Werror", "-Wno-unknown-cuda-version", "-c", both=CALLS + KERNEL)


if shutil.which(COMPILER) is None:
    print(f"Skipped: there is no {COMPILER}")
    sys.exit(77)
unittest.main()
