"""Real jobs that are large enough to need the trees."""

import os
import re
import signal
import socket
from pathlib import Path

import launching
from launching import BUILD, SHMEM_RUN, Result, plugin_path

JOB = str(BUILD / "tests/scale-job")
MAX_BYTES = 512
# Fewer than the largest job has PEs.
FEW_FILES = ["sh", "-c", 'ulimit -n 88; exec "$@"', "-"]


class ScaleTest(launching.LaunchTest):
    def setUp(self) -> None:
        super().setUp()
        self.settings["NVSHMEM_MAX_MEMORY_PER_GPU"] = "64M"

    def job(self, options: str, *command: str) -> Result:
        return self.run_to_end([*FEW_FILES, SHMEM_RUN, "--no-mps", *options.split(), *command])

    def with_uid(self) -> list[str]:
        """Returns a wrapper under which the PEs learn nothing from the launcher."""
        (self.folder / "secret").write_bytes(os.urandom(32))
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            port = placeholder.getsockname()[1]
        self.settings |= {
            "NVSHMEM_BOOTSTRAP": "uid",
            "NVSHMEM_BOOTSTRAP_UID_SESSION_ID": f"127.0.0.1:{port}",
            "NVSHMEM_BOOTSTRAP_UID_SECRET_FILE": str(self.folder / "secret"),
        }
        return ["sh", "-c", 'RANK=$SHMEM_RUN_PE WORLD_SIZE=$SHMEM_RUN_PES exec "$@"', "-"]


class Init(ScaleTest):
    """Each limit has one round to spare, which the ids of cgroups with memory limits may need."""

    def expect_cost(self, result: Result, max_rounds: int) -> None:
        self.assertEqual(result.returncode, 0, result.stderr)
        during_init = result.stdout.partition("started pe=0")[0]
        # A short vote is repeated if a busy machine keeps some PE from doing its part in time.
        during_init = re.sub(r"(allgather 2\n)+", r"\1", during_init)
        sizes = [int(size) for size in re.findall(r"allgather (\d+)", during_init)]
        self.assertTrue(sizes)
        self.assertLessEqual(sum(sizes), MAX_BYTES, sizes)
        self.assertLessEqual(len(sizes), max_rounds, sizes)

    def expect_job_cost(self, options: str, max_rounds: int, *wrapper: str) -> None:
        self.settings["NVSHMEM_BOOTSTRAP"] = str(BUILD / "tests/libcounting_bootstrap.so")
        self.settings["COUNTED_PLUGIN"] = plugin_path("run")
        result = self.job(options, *wrapper, JOB, "finalize")
        self.expect_cost(result, max_rounds)
        # A job that falls back on a slower route warns, and would gather less than is meant.
        if self.settings.get("NVSHMEM_REMOTE_TRANSPORT") == "ibrc":
            self.assertEqual(result.stderr, "")

    def test_on_one_node(self) -> None:
        self.expect_job_cost("-n 4", 14)

    def test_over_tcp(self) -> None:
        self.settings["NVSHMEM_REMOTE_TRANSPORT"] = "tcp"
        self.expect_job_cost("-n 4 --nodes 2", 22)

    def test_with_transports_that_are_passed_over(self) -> None:
        self.expect_job_cost("-n 4 --nodes 2", 26)

    def use_ibrc(self) -> None:
        nics = BUILD / "tests/verbs-model"
        if not nics.exists():
            self.skipTest("the model of libibverbs was not built")
        self.settings |= {
            "LD_LIBRARY_PATH": str(nics),
            "NVSHMEM_REMOTE_TRANSPORT": "ibrc",
            "ISOMEM_VERBS_MODEL": "mlx5_0:ib:400:a mlx5_1:ib:400:a",
        }

    def use_ibgda(self) -> None:
        plugins = BUILD / "tests/plugins/soft_nic"
        if not (plugins / "isomem_nic_ibgda.so").exists():
            self.skipTest("the software NIC was not built")
        self.settings |= {"NVSHMEM_IB_ENABLE_IBGDA": "1", "NVSHMEM_PLUGIN_PATH": str(plugins)}

    def expect_cost_on_gpus(self, nodes_per_rack: int, max_rounds: int) -> None:
        """The job has two racks, multicast, GPUDirect RDMA, and ibrc on two ports."""
        self.use_ibrc()
        gpus = BUILD / "tests/gpu-model"
        if not (gpus / "libcpu_as_gpu.so").exists():
            self.skipTest("the model of CUDA was not built")
        self.settings["LD_LIBRARY_PATH"] += f":{gpus}"
        self.settings |= {
            "GPU_MODEL_GPUS_PER_HOST": "2",
            "GPU_MODEL_GPUS_PER_RACK": str(2 * nodes_per_rack),
            "GPU_MODEL_MULTICAST": "1",
            "GPU_MODEL_GPUDIRECT": "1",
        }
        nodes = nodes_per_rack + 1
        options = f"-n {2 * nodes} --nodes {nodes}"
        self.expect_job_cost(options, max_rounds, "env", f"LD_PRELOAD={gpus}/libcpu_as_gpu.so")

    def test_over_ibrc_and_ibgda(self) -> None:
        self.use_ibrc()
        self.use_ibgda()
        self.expect_job_cost("-n 4 --nodes 2", 32)

    def test_with_gpus(self) -> None:
        self.expect_cost_on_gpus(nodes_per_rack=1, max_rounds=39)

    def test_with_gpus_multi_node_nvlink_and_ibgda(self) -> None:
        """This gathers the most."""
        self.use_ibgda()
        self.expect_cost_on_gpus(nodes_per_rack=2, max_rounds=44)

    def test_one_pe_of_the_largest_job(self) -> None:
        result = self.run_to_end([str(Path(__file__).with_name("alone")), str(BUILD), "16384"])
        if result.returncode == 77:
            self.skipTest("cannot make a mount namespace")
        self.expect_cost(result, 25)


class Endings(ScaleTest):
    def setUp(self) -> None:
        super().setUp()
        self.settings["NVSHMEM_REMOTE_TRANSPORT"] = "tcp"

    def expect_clean_return(self, options: str, *wrapper: str) -> None:
        result = self.job(f"-n 100 {options}", *wrapper, JOB, "return")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(result.stdout.count("ended"), 100)

    def test_all_return_on_one_node(self) -> None:
        self.expect_clean_return("")

    def test_all_return_on_a_node_each(self) -> None:
        self.expect_clean_return("--nodes 100", *self.with_uid())

    def test_news_of_a_death_passes_dead_inner_pes(self) -> None:
        """PEs 0 to 2 are the top of both trees."""
        fault = [str(int(signal.SIGKILL)), "0", "1", "2"]
        result = self.job("-n 24 --nodes 24 --keep-going", *self.with_uid(), JOB, "return", *fault)
        told = set(re.findall(r"PE (\d+): error: PE [012] has died", result.stderr))
        self.assertEqual(told, {str(pe) for pe in range(3, 24)}, result.stderr)

    def test_a_stall_report_passes_stopped_inner_pes(self) -> None:
        self.settings["NVSHMEM_TIMEOUT"] = "6"
        fault = [str(int(signal.SIGSTOP)), "0", "1"]
        result = self.job("-n 24 --nodes 12", JOB, "return", *fault)
        self.assertEqual(result.stderr.count("NVSHMEM_TIMEOUT ends the job"), 1, result.stderr)
        silent = re.findall(r"\n  PE (\d+): does not answer", result.stderr)
        self.assertCountEqual(silent, ["0", "1"], result.stderr)


if __name__ == "__main__":
    launching.main()
