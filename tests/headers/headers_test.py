"""The headers serve programs that were written for NVSHMEM's: its paths, includes and macros."""
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PUBLIC = HERE.parents[1] / "sdk/include"
FOLDERS = [HERE.parents[1] / part / "include" for part in ("interfaces", "components/core", "sdk")]
CC, CXX, NVCC = os.environ["CC"], os.environ["CXX"], os.environ.get("NVCC", "")
STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Wcast-qual".split()

# The public paths of NVSHMEM 3.4.5 and 3.9.1, under a name that each must declare when included alone.
HOST_PATHS = {
    "nvshmemx_collective_launch": """nvshmem_host.h host/nvshmem_api.h host/nvshmemx_api.h
        host/nvshmem_coll_api.h host/nvshmemx_coll_api.h host/nvshmem_macros.h c_api/nvshmem_api.h
        c_api/nvshmemx_api.h c_api/nvshmem_coll_api.h c_api/nvshmemx_coll_api.h c_api/nvshmem_macros.h
        c_api/nvshmem_api_macros.h c_api/nvshmemx_status.h c_api/nvshmemx_uniqueid.h
        c_api/nvshmemx_collective_launch_apis.h device/nvshmemx_collective_launch_apis.h""",
    "nvshmemx_init_attr_t": """c_api/nvshmem_types.h c_api/nvshmem_api_constants.h
        device_host/nvshmem_types.h device_host_transport/nvshmem_constants.h
        bootstrap_device_host/nvshmem_uniqueid.h non_abi/nvshmemx_error.h""",
}
DEVICE_PATHS = {
    "isomem/api/device.cuh": """device/nvshmem_defines.h device/nvshmemx_defines.h
        device/nvshmem_coll_defines.cuh device/nvshmemx_coll_defines.cuh
        device/nvshmem_device_macros.h device_host/nvshmem_common.cuh""",
    "cpp_api/nvshmem_tensor.hpp": "device_host/nvshmem_tensor.h",
    "cpp_api/nvshmemx_tile_api.hpp": """device/tile/nvshmemx_tile_api.hpp
        device/tile/nvshmemx_tile_api_defines.cuh""",
}
VERSION_PATHS = [f"{folder}nvshmem_version.h" for folder in ("", "c_api/", "common/", "non_abi/")]
IBGDA_PATHS = ["device_host_transport/nvshmem_common_ibgda.h",
               "non_abi/device/transport/nvshmem_common_ibgda.h",
               "non_abi/device/pt-to-pt/ibgda_device.cuh"]


def including(*paths: str) -> str:
    return "".join(f"#include <{path}>\n" for path in paths)


class Compiling(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def compile(self, command: list[str], source: str) -> subprocess.CompletedProcess[str]:
        file = self.folder / ("source.c" if command[0] == CC else "source.cpp")
        file.write_text(source)
        return subprocess.run([*command, *(f"-I{folder}" for folder in FOLDERS), file.name],
                              cwd=self.folder, capture_output=True, text=True, check=False,
                              env={**os.environ, "LC_ALL": "C"})

    def output(self, command: list[str], source: str) -> str:
        done = self.compile(command, source)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stderr)
        return done.stdout

    def assert_one_error(self, command: list[str], source: str, advice: str) -> None:
        done = self.compile(command, source)
        errors = re.findall(r"\berror: .*", done.stderr)
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(len(errors), 1, done.stderr)
        self.assertIn(advice, errors[0])


class Host(Compiling):
    def test_each_host_path_stands_alone_in_c(self) -> None:
        for name, paths in HOST_PATHS.items():
            for path in paths.split():
                with self.subTest(path):
                    self.output([CC, "-std=c99", "-fsyntax-only", "-DISOMEM_NO_CUDA_HEADERS"],
                                including(path) + f"__typeof__({name})* used;\n")

    def test_each_device_path_leads_to_its_header(self) -> None:
        # With these two options, headers that are not found are listed, so CUDA is not needed.
        command = [CXX, "-std=c++17", "-M", "-MG", "-D__CUDACC__", "-DISOMEM_NO_CUDA_HEADERS"]
        for header, paths in DEVICE_PATHS.items():
            for path in paths.split():
                with self.subTest(path):
                    self.assertIn(f"{PUBLIC}/{header}", self.output(command, including(path)))

    def test_build_files_find_the_version_in_the_text(self) -> None:
        for path in VERSION_PATHS:
            text = (PUBLIC / path).read_text()
            found = [re.findall(rf"NVSHMEM_VENDOR_{part}_VERSION ([0-9]*)", text)
                     for part in ("MAJOR", "MINOR", "PATCH")]
            self.assertEqual(found, [["3"], ["9"], ["1"]], path)

    def test_macros_give_the_version_and_print_errors(self) -> None:
        self.output([CC, "-std=c99", *STRICT, "-DISOMEM_NO_CUDA_HEADERS", "-o", "host"],
                    (HERE / "host.c").read_text())
        done = subprocess.run([self.folder / "host"], capture_output=True, text=True, check=True)
        self.assertEqual(done.stdout, "30901 3.9.1 3.9.1 3.9.1 3.9.1.0 release\n")
        self.assertRegex(done.stderr, r"\Asource\.c:\d+: 0 contexts\n\Z")

    def test_cpp_of_any_age_gets_no_warning(self) -> None:
        for standard in ("c++11", "c++20"):
            self.output([CXX, f"-std={standard}", *STRICT, "-Wold-style-cast", "-fsyntax-only",
                         "-DISOMEM_NO_CUDA_HEADERS"], (HERE / "host.c").read_text())

    def test_the_cpp_api_names_the_standard_that_it_needs(self) -> None:
        self.assert_one_error([CXX, "-std=c++14", "-fsyntax-only"], including("isomem/isomem.hpp"),
                              "-std=c++17")

    def test_an_old_gpu_gets_one_error(self) -> None:
        # nvcc 12 assumes this GPU by default, and nvcc 13 does not know it.
        command = [CXX, "-std=c++17", "-E", "-D__CUDACC__", "-D__CUDA_ARCH__=520"]
        self.assert_one_error([*command, "-DISOMEM_NO_CUDA_HEADERS"], including("nvshmem.h"), "-arch=sm_80")

    def test_private_ibgda_state_says_what_to_use(self) -> None:
        beside = "non_abi/device/threadgroup/nvshmemi_common_device_defines.cuh"
        for path in IBGDA_PATHS:
            self.assert_one_error([CXX, "-E", "-DISOMEM_NO_CUDA_HEADERS"],
                                  including("nvshmem.h", path, beside), "nvshmemx_qp_create")


class Nvcc(Compiling):
    CUDA = [NVCC, "-x", "cu"]

    def test_kernels_of_real_programs_build_and_link_with_their_flags(self) -> None:
        no_half = [f"-D__CUDA_NO_{what}__" for what in (
            "HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")]
        # The other strict warnings come from CUDA's own headers too.
        warnings = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Wshadow,-Wconversion"]
        self.output([*self.CUDA, "-std=c++20", "-arch=sm_75", "-G", "-rdc=true", "-dlink", *no_half,
                     "--expt-relaxed-constexpr", *warnings], (HERE / "kernels.cu").read_text())

    def test_lean_headers_include_nothing_for_programs(self) -> None:
        files = self.output([*self.CUDA, "-std=c++17", "-arch=sm_80", "-M", "-DISOMEM_LEAN_HEADERS"],
                            including("nvshmem.h", "nvshmemx.h"))
        self.assertIn("isomem/api/device.cuh", files)
        self.assertEqual(re.findall(r"cooperative_groups\.h|cuda/atomic|cuda/std/tuple", files), [])

    def test_an_old_standard_gets_one_error(self) -> None:
        source = including("nvshmem.h", "nvshmemx.h") + "__global__ void f() { nvshmem_quiet(); }\n"
        self.assert_one_error([*self.CUDA, "-std=c++14", "-arch=sm_80", "-c"], source, "-std=c++17")

    def test_host_calls_alone_need_no_new_standard(self) -> None:
        self.output([*self.CUDA, "-std=c++14", "-arch=sm_80", "-cuda", "-DNVSHMEM_HOSTLIB_ONLY"],
                    (HERE / "host.c").read_text())


unittest.main()
