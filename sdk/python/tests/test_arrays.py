"""Symmetric arrays: their views, what other libraries see of them, and when their memory returns."""

import copy
import gc
import random

import isomem
import numpy as np
from launching import raises, run_checks


def join():
    isomem.init()


def leave():
    isomem.finalize()
    print("finished")


def check_numpy_sees_every_dtype_without_a_copy():
    for dtype in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64".split():
        for spelling in (dtype, np.dtype(dtype), np.dtype(dtype).type):
            array = isomem.zeros((3, 5), spelling)
            assert (array.dtype, array.shape, array.device) == (dtype, (3, 5), "cpu")
        for seen in (np.asarray(array), np.from_dlpack(array)):
            assert (seen.dtype, seen.shape, seen.ctypes.data, seen.nbytes) == (dtype, (3, 5), array.ptr, array.nbytes)
            assert seen.flags.writeable and not seen.any() and isomem.is_symmetric(seen[1:])
    assert not isomem.is_symmetric(np.zeros(3))
    assert isomem.empty(1, alignment=1 << 16).ptr % (1 << 16) == 0
    assert np.asarray(isomem.zeros((0, 3))).shape == (0, 3) and np.asarray(isomem.zeros(())).shape == ()


def check_indexing_agrees_with_numpy():
    array = isomem.empty((4, 5, 6), "int32")
    whole = np.asarray(array)
    whole[...] = np.arange(120).reshape(4, 5, 6)
    rng = random.Random(1)

    def index():
        bounds = (rng.choice([None, rng.randrange(-7, 7)]) for _ in range(2))
        return rng.choice([rng.randrange(-4, 4), slice(*bounds, rng.choice([None, 2, -1, -3])), None])

    for _ in range(300):
        key = [index() for _ in range(rng.randrange(4))]
        key.insert(rng.randint(0, len(key)), ...)
        view, expected = array[tuple(key)], whole[tuple(key)]
        for seen in (np.asarray(view), np.from_dlpack(view), np.asarray(isomem.peer(view, isomem.my_pe()))):
            assert np.array_equal(seen, expected), key
    assert np.array_equal(array.reshape(-1, 10), whole.reshape(-1, 10))
    assert np.array_equal(array[1].view("int64"), whole[1].view("int64"))
    assert len(list(array)) == 4


def check_misuse_is_named():
    array = isomem.zeros((4, 6), "int16")
    for kind, pattern, misuse in [
        (TypeError, "dtype is 'float33'", lambda: isomem.zeros(1, "float33")),
        (TypeError, "does not read its elements", lambda: array[0, 0] == 0),
        (TypeError, "does not read its elements", lambda: array[0, 0] != 0),
        (TypeError, "does not read its elements", lambda: bool(array[0, :1])),
        (TypeError, "dtype is dtype", lambda: isomem.zeros(1, np.dtype(">f4"))),
        (ValueError, "no array can have the shape", lambda: isomem.zeros((2, -1))),
        (ValueError, "no array can have the shape", lambda: isomem.zeros((1 << 40, 1 << 40))),
        (MemoryError, "cannot allocate", lambda: isomem.empty(1 << 50, "int8")),
        (isomem.SymmetryError, "nvshmem_malloc", lambda: isomem.empty(1 + isomem.my_pe())),
        (IndexError, "index 4", lambda: array[4]),
        (IndexError, "too many", lambda: array[0, 0, 0]),
        (ValueError, "cannot have the shape", lambda: array.reshape(5, -1)),
        (ValueError, "not contiguous", lambda: array[:, ::2].reshape(-1)),
        (ValueError, "aligned", lambda: array[0, 1:5].view("int64")),
        (TypeError, "cannot be pickled", lambda: copy.deepcopy(array)),
        (TypeError, "NumPy cannot see", lambda: np.asarray(array.view("bfloat16"))),
        (ValueError, "not symmetric", lambda: isomem.peer(np.zeros(1), 0)),
        (ValueError, "pe is 9", lambda: isomem.peer(array, 9)),
    ]:
        with raises(kind, pattern):
            misuse()


def check_a_peer_view_stores_to_the_peer():
    me, other = isomem.my_pe(), 1 - isomem.my_pe()
    array = isomem.zeros((2, 3), "int64")
    np.asarray(isomem.peer(np.asarray(array)[:, 1], other))[:] = 10 + me
    isomem.barrier()
    assert np.asarray(array).tolist() == [[0, 10 + other, 0]] * 2
    assert isomem.multicast(array) is None


def check_memory_returns_once_all_have_dropped_it():
    gc.collect()
    isomem.collect()
    for holder in (lambda array: array[5:], np.asarray, np.from_dlpack, lambda array: isomem.peer(array, 0),
                   lambda array: array.__dlpack__()):
        array = isomem.zeros(1000, "uint8")
        address, kept = array.ptr, holder(array) if isomem.my_pe() == 1 else None
        del array
        assert isomem.collect() == 0
        del kept
        assert isomem.collect() == 1000
    assert {isomem.empty(1000, "uint8").ptr for _ in range(5)} == {address}

    arrays = [isomem.empty(size + 1, "uint8") for size in range(70)]  # They take two words of the vote.
    for size in (3, 69, 10 + isomem.my_pe()):
        arrays[size] = None
    assert isomem.collect() == 4 + 70


def test_arrays():
    run_checks(globals(), pes=2)
