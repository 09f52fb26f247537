"""Waits and tests for this PE's own integers, which other PEs update.

`value` is one number for all variables, or an array with one for each. `ignore` is an int32 array,
whose non-zero elements leave variables out. Only `wait_until` can be queued on a stream. The others
run on the host, after the stream's earlier work.
"""

import ctypes
import time
from typing import Any, Literal

from . import _dtypes
from ._errors import InvalidValueError, type_for
from ._library import WORDS, call
from ._operands import DLPackArray, Operand
from ._scalars import require_one_of, seconds
from ._streams import ON_HOST, Stream, call_form, resolve, wait_for

Comparison = Literal["==", "!=", ">", "<=", "<", ">="]

_COMPARISONS = ("==", "!=", ">", "<=", "<", ">=")  # In the order of NVSHMEM_CMP_EQ and the rest.
_C_NAMES = {"int16": "short", "uint16": "ushort"} | {name: name for name in ("int32", "uint32", "int64", "uint64")}
_NO_INDEX = ctypes.c_size_t(-1).value


class _Conditions:
    def __init__(
        self, variables: DLPackArray, comparison: Comparison, value: Any, ignore: DLPackArray | None, stream: Stream
    ) -> None:
        self.stream = resolve(stream, variables)
        self.variables = Operand("variables", variables, self.stream).contiguous()
        dtype = self.variables.dtype
        if _dtypes.name_of(dtype) not in _C_NAMES:
            raise TypeError(f"variables has the dtype {_dtypes.name_of(dtype)}; pass integers of 16, 32 or 64 bits")
        require_one_of("comparison", comparison, _COMPARISONS)
        self.type = _C_NAMES[_dtypes.name_of(dtype)]
        self.comparison = _COMPARISONS.index(comparison)
        self.tables: list[Operand] = []

        self.mask = None
        if ignore is not None:
            mask = Operand("ignore", ignore, self.stream).contiguous()
            if mask.dtype != _dtypes.BY_NAME["int32"] or mask.size != self.variables.size:
                raise InvalidValueError("ignore must have one int32 for each variable")
            self.tables.append(mask)
            self.mask = mask.pointer
        self.suffix = "_vector" if getattr(value, "shape", ()) else ""
        if self.suffix:
            self.tables.append(Operand("value", value, self.stream).contiguous().like(self.variables))
            self.value = self.tables[-1].pointer
        else:
            bits = _dtypes.to_bits(value, dtype)
            # C widens a short argument, with its sign.
            self.value = WORDS[max(dtype.bits, 32)](_dtypes.from_bits(bits, dtype))

    def arguments(self, *indices: object) -> tuple[object, ...]:
        count = ctypes.c_size_t(self.variables.size)
        return self.variables.pointer, count, *indices, self.mask, self.comparison, self.value

    def on_host(self, stem: str, result: Any, *indices: object) -> Any:
        for table in self.tables:
            if table.is_on_gpu:
                raise InvalidValueError(f"{table.name} must be in host memory for a call on the host")
        wait_for(self.stream)
        return call(f"nvshmem_{self.type}_{stem}{self.suffix}", *self.arguments(*indices), result=result)

    def find_any(self, verb: str) -> int | None:
        found = int(self.on_host(f"{verb}_any", ctypes.c_size_t))
        return None if found == _NO_INDEX else found

    def find_some(self, verb: str) -> list[int]:
        indices = (ctypes.c_size_t * self.variables.size)()
        return list(indices[: self.on_host(f"{verb}_some", ctypes.c_size_t, indices)])

    def wait_within(self, timeout: float) -> None:
        if self.tables:
            raise InvalidValueError("a wait with a timeout takes one number as value, and no ignore")
        wait_for(self.stream)
        deadline = time.monotonic() + timeout
        for index in range(self.variables.size):
            variable = ctypes.c_void_p(self.variables.address + index * self.variables.itemsize)
            left = ctypes.c_double(deadline - time.monotonic())
            if status := call(f"isomem_{self.type}_wait_until_for", variable, self.comparison, self.value, left):
                raise type_for(status)(f"variable {index} did not meet its condition within {timeout} s")


def wait_until(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    timeout: float | None = None,
    stream: Stream = None,
) -> None:
    """Waits until each variable has met the condition. With a `timeout` in seconds, the host waits."""
    conditions = _Conditions(variables, comparison, value, ignore, stream)
    operands = [conditions.variables, *conditions.tables]
    if timeout is not None:
        conditions.wait_within(seconds(timeout))
    elif conditions.stream == ON_HOST or any(operand.is_private_host_memory for operand in operands):
        conditions.on_host("wait_until_all", None)
    else:
        call_form(f"{conditions.type}_wait_until_all{conditions.suffix}", conditions.stream, *conditions.arguments())


def wait_until_any(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    stream: Stream = None,
) -> int | None:
    """Waits until some variable meets the condition, and returns its index. None if all are ignored."""
    return _Conditions(variables, comparison, value, ignore, stream).find_any("wait_until")


def wait_until_some(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    stream: Stream = None,
) -> list[int]:
    """Waits until some variable meets the condition, and returns the indices of all that do."""
    return _Conditions(variables, comparison, value, ignore, stream).find_some("wait_until")


def test(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    stream: Stream = None,
) -> bool:
    """Whether all variables meet the condition now."""
    return bool(_Conditions(variables, comparison, value, ignore, stream).on_host("test_all", ctypes.c_int))


def test_any(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    stream: Stream = None,
) -> int | None:
    """The index of some variable that meets the condition now, or None."""
    return _Conditions(variables, comparison, value, ignore, stream).find_any("test")


def test_some(
    variables: DLPackArray,
    comparison: Comparison,
    value: int | DLPackArray,
    *,
    ignore: DLPackArray | None = None,
    stream: Stream = None,
) -> list[int]:
    """The indices of the variables that meet the condition now."""
    return _Conditions(variables, comparison, value, ignore, stream).find_some("test")


def signal_fetch(signal: DLPackArray, *, stream: Stream = None) -> int:
    """The value of this PE's own signal."""
    handle = resolve(stream, signal)
    word = Operand("signal", signal, handle).single()
    if _dtypes.name_of(word.dtype) not in ("uint64", "int64"):
        raise TypeError(f"signal has the dtype {_dtypes.name_of(word.dtype)}, but must be uint64 or int64")
    wait_for(handle)
    return int(_dtypes.from_bits(call("nvshmem_signal_fetch", word.pointer, result=ctypes.c_uint64), word.dtype))
