"""The example, the stubs, and init from mpi4py."""

import importlib.util
import inspect
import re
import shutil
import sys

import isomem
import numpy as np
from launching import ROOT, SANITIZED, launcher, program_for, run, succeed


def test_the_heat_solver():
    for pes, nodes in ((1, 1), (3, 2)):
        assert "correct" in succeed([*launcher(pes, nodes), sys.executable, ROOT / "sdk/examples/heat.py", 20])


def reuse_a_source():
    isomem.init(device="cpu")
    inbox = isomem.zeros(16, "int64")
    source = np.arange(16)
    isomem.put(inbox, source, 1 - isomem.my_pe(), blocking=False)
    source[3] = 0
    isomem.quiet()


def test_the_sanitizer_passes_the_heat_solver_and_finds_a_mistake():
    assert "correct" in succeed([*launcher(3), sys.executable, ROOT / "sdk/examples/heat.py", 20], env=SANITIZED)
    result = run([*launcher(2), *program_for(reuse_a_source)], env=SANITIZED)
    assert (result.returncode, result.stderr.count("sanitizer: source changed")) == (1, 1), result.stderr
    assert "made in reuse_a_source at test_programs.py" in result.stderr


def test_the_program_of_the_readme():
    pattern = r"```python\n(# total.py.*?)```.*?```text\n(.*?)```"
    program, shown = re.search(pattern, (ROOT / "README.md").read_text(), re.DOTALL).groups()
    assert sorted(succeed([*launcher(2), sys.executable, "-c", program]).splitlines()) == shown.splitlines()


def test_the_stub_and_the_manual_name_every_call():
    stub, manual = (ROOT / "sdk/python/isomem/_core.pyi").read_text(), (ROOT / "docs/python.md").read_text()
    assert [name for name in dir(isomem._core) if not name.startswith("__") and f" {name}" not in stub] == []
    assert [name for name in isomem.__all__ if f"`{name}" not in manual] == []
    assert [name for name in isomem.__all__ if not inspect.getdoc(getattr(isomem, name))] == []
    assert f"project(Isomem VERSION {isomem.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert f'version = "{isomem.__version__}"' in (ROOT / "pyproject.toml").read_text()


def join_a_communicator():
    from mpi4py import MPI

    backwards = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
    isomem.init(comm=backwards)
    assert (isomem.my_pe(), isomem.n_pes()) == (1 - MPI.COMM_WORLD.rank, 2)
    isomem.finalize()


def test_init_from_mpi4py():
    import pytest

    if not importlib.util.find_spec("mpi4py") or not shutil.which("mpirun.openmpi"):
        pytest.skip("it needs mpi4py and Open MPI")
    options = "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader"
    succeed(["mpirun.openmpi", *options.split(), "-n", 2, *program_for(join_a_communicator)],
            env={"NVSHMEM_SOCKET_IFNAME": "lo"})
