"""The sanitizer finds a reused source in a Python program and in a Triton kernel, and passes their twins."""

import importlib.util
import inspect
import os
import shutil
import time
from pathlib import Path

import isomem
from launching import SANITIZED, launcher, program_for, run, run_job

ROWS, WIDTH = 4, 256


def from_python():
    import numpy as np

    isomem.init(device="cpu")
    inbox, outbox = isomem.zeros((ROWS, WIDTH), "int32"), isomem.zeros(WIDTH, "int32")
    rows = np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH)
    for row in range(ROWS if isomem.my_pe() == 0 else 0):
        np.asarray(outbox)[:] = rows[row]
        isomem.put(inbox[row], outbox, 1, blocking=False)
        if os.environ["FIXED"]:
            isomem.quiet()
    isomem.barrier()
    if isomem.my_pe() == 1:
        print("right" if (np.asarray(inbox) == rows).all() else "wrong")
    isomem.finalize()


def from_triton():
    import torch
    from sanitizer_kernel import send_rows

    isomem.init(device="cuda")
    inbox, outbox = (torch.from_dlpack(isomem.zeros(count, "int32")) for count in (ROWS * WIDTH, WIDTH))
    send_rows[(1,)](inbox, outbox, ROWS, WIDTH, bool(os.environ["FIXED"]))
    received = inbox.tolist()
    if isomem.my_pe() == 1:
        print("right" if received == list(range(ROWS * WIDTH)) else "wrong")
    isomem.finalize()


def race_from_two_lines():
    isomem.init(device="cpu")
    words = isomem.zeros(2, "int64")
    if isomem.my_pe() == 0:
        isomem.put_value(words[0], 1, 1)
    else:
        isomem.put(words, words, 1)
    isomem.barrier()


def race_at_a_reused_team():
    isomem.init(device="cpu")
    words, first = isomem.zeros(2, "int64"), isomem.TEAM_WORLD.split(0, 1, 2)
    first.destroy()
    team = isomem.TEAM_WORLD.split(0, 1, 2)
    assert team == first
    if isomem.my_pe() == 0:
        isomem.put(words, words, 1)
    elif not os.environ["FIXED"]:
        time.sleep(0.5)  # It is a race either way, but the harder case has PE 0 in the barrier already.
        isomem.put(words, words, 1)
    isomem.barrier(team=team)
    if isomem.my_pe() == 1:
        isomem.put(words, words, 1)
    isomem.finalize()


def drop_operands_in_flight():
    import numpy as np

    isomem.init(device="cpu")
    inbox, other = isomem.zeros(WIDTH, "int64"), 1 - isomem.my_pe()
    isomem.put(inbox, np.arange(WIDTH) + 1, other, blocking=False)
    reuses_the_memory = np.full(WIDTH, -1)
    isomem.barrier()
    assert (np.asarray(inbox) == np.arange(WIDTH) + 1).all() and (reuses_the_memory == -1).all()
    isomem.barrier()
    isomem.put(inbox, isomem.zeros(WIDTH, "int64"), other, blocking=False)
    assert isomem.collect() == inbox.nbytes and not np.asarray(inbox).any()
    isomem.finalize()


class FinalizesAtExit:
    def __del__(self):
        isomem.barrier()
        isomem.finalize()
        print("finalized")


def finalize_as_python_exits():
    isomem.init(device="cpu")
    globals()["job"] = FinalizesAtExit()


def assert_only_the_mistake_is_reported(program):
    command = [*launcher(2), "--sanitize", *program_for(program)]
    wrong = run(command, env={"FIXED": ""})
    assert wrong.returncode != 0, wrong.stdout
    assert "PE 0: error: sanitizer: source changed" in wrong.stderr and "quiet" in wrong.stderr, wrong.stderr
    fixed = run(command, env={"FIXED": "1"})
    assert (fixed.returncode, fixed.stdout) == (0, "right\n"), fixed.stderr


def test_python():
    assert_only_the_mistake_is_reported(from_python)


def test_a_report_names_the_lines_of_both_calls():
    report = run([*launcher(2), "--sanitize", *program_for(race_from_two_lines)]).stderr
    start = inspect.getsourcelines(race_from_two_lines)[1]
    assert f"made in race_from_two_lines at test_sanitizer.py:{start + 2})" in report, report
    assert f"nvshmem_uint64_p on PE 0, at test_sanitizer.py:{start + 4}," in report, report
    assert f"nvshmem_putmem on PE 1, at test_sanitizer.py:{start + 6}," in report, report


def test_a_new_team_has_no_arrivals_of_an_earlier_one():
    wrong = run([*launcher(2), "--sanitize", *program_for(race_at_a_reused_team)], env={"FIXED": ""})
    assert "sanitizer: data race" in wrong.stderr, wrong.stderr
    run_job(race_at_a_reused_team, env=SANITIZED | {"FIXED": "1"})


def test_operands_may_be_dropped_in_flight():
    run_job(drop_operands_in_flight, env=SANITIZED)


def test_a_destructor_may_call_as_python_exits():
    result = run([*launcher(1), "--sanitize", *program_for(finalize_as_python_exits)])
    assert result.stdout == "finalized\n", result.stderr


def test_triton():
    import pytest

    if (
        not all(map(importlib.util.find_spec, ("torch", "triton")))
        or not list(Path(isomem.get_prefix(), "lib").glob("*.bc"))
        or not shutil.which("nvidia-smi")
        or run(["nvidia-smi", "-L"]).returncode != 0
    ):
        pytest.skip("it needs a GPU, PyTorch, Triton and the bitcode")
    assert_only_the_mistake_is_reported(from_triton)
