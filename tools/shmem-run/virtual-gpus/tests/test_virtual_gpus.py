"""shmem-run --virtual-gpus 5, on a model of CUDA that has two GPUs.

Lines that start with -> show what a program sees. The others show what reaches the model.
"""

import shutil
import subprocess
import sys

import launching
from launching import BUILD, SHMEM_RUN, Result

MODELS = BUILD / "tests/virtual-gpus"
CALL_EACH = "import ctypes, sys\nfor name in sys.argv[1:]: ctypes.CDLL(name).main()"


def transcript(version: int) -> str:
    return f"""runtime {version} sees 2
-> 5 GPUs
properties of 1
attribute 16 of 1
attribute 15 of 1
-> 44 and 44 SMs, and 132 of another
set 1
-> status 0, device 3
set 5
-> status 101, device 3
set -1
-> status 101, device 3
-> peer 1: 1
can 1 0
-> peer 2: 0
enable 0 3
copy to 0 from 1 3 stream
prefetch memory 3 1
"""


class VirtualGpus(launching.LaunchTest):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "libnvidia-ml.so.1").symlink_to(MODELS / "libcuda.so.1")
        self.settings["LD_LIBRARY_PATH"] = f"{MODELS}:{self.folder}"

    def launch(self, *command: object, gpus: int = 5, tool: str = SHMEM_RUN) -> Result:
        return self.run_to_end([tool, "--no-mps", f"--virtual-gpus={gpus}", *map(str, command)])

    def expect_text(self, result: Result, text: str) -> None:
        self.assertEqual((result.returncode, result.stderr, result.stdout), (0, "", text))

    def test_a_program_with_a_static_runtime(self) -> None:
        for version in (12, 13):
            self.expect_text(self.launch("-n1", MODELS / f"program{version}"), transcript(version))

    def test_libraries_that_are_loaded_later_with_runtimes_of_two_versions(self) -> None:
        for kind in ("shared", "static"):
            libraries = [MODELS / f"lib{kind}{version}.so" for version in (12, 13)]
            result = self.launch(sys.executable, "-c", CALL_EACH, *libraries)
            self.expect_text(result, transcript(12) + transcript(13))

    def test_a_runtime_is_hooked_once_though_libraries_come_and_go(self) -> None:
        script = """import _ctypes, ctypes, sys
kept = ctypes.CDLL(sys.argv[1])
for _ in range(2):
    kept["main"]()
    passing = ctypes.CDLL(sys.argv[2])
    passing.main()
    _ctypes.dlclose(passing._handle)"""
        libraries = [MODELS / f"libstatic{version}.so" for version in (12, 13)]
        result = self.launch(sys.executable, "-c", script, *libraries)
        self.expect_text(result, (transcript(12) + transcript(13)) * 2)

    def test_the_driver_and_nvml(self) -> None:
        self.expect_text(
            self.launch(MODELS / "driver_user"),
            """-> linked: 5
cuMemCreate 1
cuMemSetAccess 0
cuMemSetAccess 1
cuMemSetAccess 4
-> dlsym: 5
cuDevicePrimaryCtxGetState 1
-> next: 5
-> cuGetProcAddress: 5
cuCtxCreate_v2 0
cuCtxCreate_v4 1
-> NVML: 5
nvmlDeviceGetHandleByIndex_v2 0
""",
        )

    def test_with_enough_real_gpus_nothing_changes(self) -> None:
        alone = self.run_to_end([str(MODELS / "program13")]).stdout
        self.assertRegex(alone, "(?s)-> 2 GPUs.*-> 132 and 132 SMs.*set 3\n-> status 101")
        self.expect_text(self.launch(MODELS / "program13", gpus=1), alone)

    def test_a_stripped_program_is_told_why_it_sees_the_real_gpus(self) -> None:
        subprocess.run(["strip", "-o", self.folder / "bare", MODELS / "program13"], check=True)
        result = self.launch(self.folder / "bare")
        self.assertIn("-> 2 GPUs", result.stdout)
        self.assertRegex(result.stderr, "^shmem-run: bare sees only the real GPUs.*-cudart shared")

    def test_a_prefix_with_a_space_and_one_that_lacks_the_library(self) -> None:
        prefix = self.folder / "my prefix"
        (prefix / "bin").mkdir(parents=True)
        tool = shutil.copy(SHMEM_RUN, prefix / "bin")
        self.settings["LD_LIBRARY_PATH"] += f":{BUILD}/lib"
        result = self.launch("true", tool=tool)
        self.expect(result, 1)
        self.assertIn("libisomem_virtual_gpus.so", result.stderr)
        (prefix / "lib").symlink_to(BUILD / "lib")
        self.expect_text(self.launch(MODELS / "program13", tool=tool), transcript(13))


if __name__ == "__main__":
    launching.main()
