"""Puts, gets, signals, atomics and waits between two PEs."""

import weakref

import isomem
import numpy as np
from launching import raises, run_checks


def join():
    isomem.init()


def leave():
    source = start(isomem.put, isomem.zeros(8), 0)
    assert source() is not None
    isomem.finalize()
    assert source() is None
    print("finished")


def ranks():
    return isomem.my_pe(), 1 - isomem.my_pe()


def check_puts_and_gets():
    me, other = ranks()
    for blocking in (True, False):
        array, mine, fetched = isomem.zeros((2, 1001), "int32"), np.full(1001, me + 1, "int32"), np.ones(1001, "int32")
        isomem.put(array[1], mine, other, blocking=blocking)
        isomem.flush()
        isomem.fence()
        isomem.barrier()
        assert np.asarray(array).sum(1).tolist() == [0, 1001 * (other + 1)]
        isomem.get(fetched, array[1], other, blocking=blocking)
        isomem.quiet()
        assert np.array_equal(fetched, mine)
    isomem.register(mine)
    isomem.unregister(mine)


def start(transfer, remote, pe):
    """Starts a transfer whose local array is a temporary, and returns a weak reference to that."""
    local = np.zeros(remote.shape, remote.dtype)
    transfer(*((local, remote) if transfer is isomem.get else (remote, local)), pe, blocking=False)
    return weakref.ref(local)


def check_local_arrays_are_kept_until_completion():
    _, other = ranks()
    remote, word = isomem.zeros((3, 100)), isomem.zeros(1, "uint64")

    def put_signal(dest, source, pe, blocking):
        isomem.put_signal(dest, source, word, 1, pe, blocking=blocking)

    for complete in (isomem.quiet, isomem.barrier, lambda: isomem.barrier(timeout=500)):
        arrays = [start(*pair, other) for pair in zip((isomem.put, put_signal, isomem.get), remote)]
        isomem.fence()
        isomem.sync()
        isomem.sync(timeout=500)
        assert [array() is None for array in arrays] == [False, False, False]
        isomem.flush()
        assert [array() is None for array in arrays] == [True, True, False]
        arrays.append(start(isomem.put, remote[0], other))
        complete()
        assert all(array() is None for array in arrays)


def check_kept_arrays_are_bounded():
    for length, count, most in [(1, 600, 256), (16 << 20, 6, 4)]:
        remote = isomem.empty(length)
        arrays, alive = [], []
        for _ in range(count):
            arrays = [array for array in [*arrays, start(isomem.put, remote, isomem.my_pe())] if array() is not None]
            alive.append(len(arrays))
        assert max(alive) == most
        isomem.quiet()


def check_strided_puts_and_gets():
    me, other = ranks()
    matrix, back = isomem.zeros((3, 4), "float64"), np.zeros(6)
    isomem.put_strided(matrix[:, 2], np.arange(6.0)[::2] + me, other)
    isomem.barrier()
    assert np.asarray(matrix).tolist() == [[0, 0, value + other, 0] for value in (0, 2, 4)]
    isomem.get_strided(back[1::2], matrix[:, 2], other)
    assert back.tolist() == [0, me, 0, 2 + me, 0, 4 + me]


def check_signals():
    me, other = ranks()
    inbox, signals = isomem.zeros(5000), isomem.zeros(2, "uint64")
    isomem.put_signal(inbox, np.full(5000, me + 1, "float32"), signals[1], 2**63, other)
    isomem.wait_until(signals[1], "==", 2**63)
    assert (np.asarray(inbox) == other + 1).all()
    for pe in (0, 1):
        isomem.signal(signals[0], 3, pe, "add")
    isomem.wait_until(signals[0], ">=", 6, timeout=500)
    assert isomem.signal_fetch(signals[0]) == 6


def check_single_values():
    _, other = ranks()
    for dtype, value in [("int8", -128), ("uint16", 65535), ("int64", -(2**63)), ("float16", -0.5), ("bool", True),
                         ("bfloat16", 3.0), ("float32", 1.25), ("float64", 0.1)]:
        array = isomem.zeros(3, dtype)
        isomem.put_value(array[1], value, other)
        isomem.barrier()
        assert [isomem.get_value(element, other) for element in array] == [0, value, 0]


def check_atomics():
    _, other = ranks()
    for dtype in ("int32", "uint32", "int64", "uint64"):
        word = isomem.zeros(1, dtype)
        for op, value, before in [("set", 12, 0), ("add", 3, 12), ("and", 6, 15), ("or", 9, 6), ("xor", 5, 15)]:
            assert isomem.atomic_fetch_update(word, value, other, op) == before
        assert [isomem.atomic_compare_swap(word, expected, 1, other) for expected in (9, 10, 10)] == [10, 10, 1]
    for dtype, step in [("int32", -3), ("float16", 0.25), ("float32", -0.25), ("float64", 0.25)]:
        total = isomem.zeros((), dtype)
        isomem.atomic_update(total, step, 0)
        isomem.barrier()
        assert isomem.atomic_fetch(total, 0) == 2 * step
        isomem.barrier()
        isomem.atomic_update(total, step, other, "set")
        isomem.quiet()
        assert isomem.atomic_fetch_update(total, step, other) == step
        assert isomem.atomic_fetch_update(total, 0, other, "set") == 2 * step


def check_waits_on_several_variables():
    _, other = ranks()
    for dtype in ("int16", "int32", "int64"):
        flags, ignore = isomem.zeros(4, dtype), np.array([0, 0, 0, 1], "int32")
        assert isomem.test_any(flags, "<", 0) is None and isomem.test_some(flags, "!=", 0) == []
        isomem.barrier()
        isomem.put(flags, np.array([0, -5, 0, -7], dtype), other)
        assert isomem.wait_until_any(flags, "<", -1, ignore=ignore) == 1
        isomem.wait_until(flags, "==", np.array([0, -5, 0, -7], dtype))
        assert isomem.wait_until_some(flags, "<=", -5) == [1, 3]
        assert isomem.test(flags, ">", -6, ignore=ignore) and not isomem.test(flags, ">", -6)


def check_misuse_is_named():
    words, floats, ordinary = isomem.zeros(2, "int32"), isomem.zeros(2), np.zeros(2, "int32")
    for kind, pattern, misuse in [
        (ValueError, "dest is not symmetric", lambda: isomem.put(ordinary, words, 0)),
        (ValueError, "source is not symmetric", lambda: isomem.get(words, ordinary, 0)),
        (ValueError, "nvshmem_putmem: .*2", lambda: isomem.put(words, ordinary, 2)),
        (ValueError, "pe is 4294967296", lambda: isomem.get_value(words[0], 2**32)),
        (TypeError, "dest has the dtype float32", lambda: isomem.put(floats, words, 0)),
        (TypeError, "signal has the dtype int32", lambda: isomem.signal(words[0], 1, 0)),
        (ValueError, "dest has 2 elements", lambda: isomem.atomic_update(words, 1, 0)),
        (ValueError, "does not fit the dtype int32", lambda: isomem.put_value(words[0], 2**31, 0)),
        (TypeError, "value must be an integer, not float", lambda: isomem.put_value(words[0], 1.5, 0)),
        (TypeError, 'no atomic "xor"', lambda: isomem.atomic_update(floats[0], 1, 0, "xor")),
        (ValueError, 'comparison is "="', lambda: isomem.wait_until(words, "=", 0)),
        (TimeoutError, "variable 0", lambda: isomem.wait_until(words, "==", 1, timeout=0.01)),
    ]:
        with raises(kind, pattern):
            misuse()


def check_a_scalar_of_the_wrong_type_is_named():
    words, world = isomem.zeros(2, "int64"), isomem.TEAM_WORLD
    word = words[0]
    for name, misuse in [
        ("pe", lambda wrong: isomem.put(words, words, wrong)),
        ("pe", lambda wrong: isomem.get(words, words, wrong)),
        ("pe", lambda wrong: isomem.put_signal(words, words, word, 1, wrong)),
        ("pe", lambda wrong: isomem.signal(word, 1, wrong)),
        ("pe", lambda wrong: isomem.get_value(word, wrong)),
        ("blocking", lambda wrong: isomem.put(words, words, 0, blocking=wrong)),
        ("value", lambda wrong: isomem.signal(word, wrong, 0)),
        ("expected", lambda wrong: isomem.atomic_compare_swap(word, wrong, 1, 0)),
        ("op", lambda wrong: isomem.signal(word, 1, 0, wrong)),
        ("op", lambda wrong: isomem.atomic_update(word, 1, 0, wrong)),
        ("op", lambda wrong: isomem.allreduce(words, op=wrong)),
        ("comparison", lambda wrong: isomem.test(word, wrong, 0)),
        ("root", lambda wrong: isomem.broadcast(words, root=wrong)),
        ("team", lambda wrong: isomem.allreduce(words, team=wrong)),
        ("team", lambda wrong: isomem.barrier(team=wrong)),
        ("team", lambda wrong: isomem.alltoall_strided(words, words, team=wrong)),
        ("size", lambda wrong: world.split(0, 1, wrong)),
        ("unique_id", lambda wrong: isomem.Team.join(wrong, 0, 1)),
        ("alignment", lambda wrong: isomem.empty(1, alignment=wrong)),
        ("each length in shape", lambda wrong: isomem.empty((1, wrong))),
    ]:
        for wrong in (None, 1.0, np.float32(1), [0], b"0", 0 if name in ("op", "comparison") else "0"):
            with raises(TypeError, f"^{name} must be .*, not {type(wrong).__name__}$"):
                misuse(wrong)
    for misuse in (lambda: isomem.barrier(timeout="1"), lambda: isomem.wait_until(word, "==", 0, timeout="1")):
        with raises(TypeError, "timeout must be a real number, not str"):
            misuse()
    with raises(TypeError, "source must be an array"):
        isomem.put(words, None, 0)
    with raises(ValueError, "pe is 4294967296, which is out of range"):
        isomem.put(words, words, 2**32)
    isomem.get(np.zeros(2, "int64"), words, np.int64(0))


def test_on_one_node():
    run_checks(globals(), pes=2)


def test_on_two_nodes():
    run_checks(globals(), pes=2, nodes=2)
