"""Calls on one element of another PE's symmetric array, such as `counters[3]`.

All but `put_value` run on the host, after the stream's earlier work.
"""

import ctypes
from typing import Any, Literal

from . import _dtypes
from ._library import WORDS, c_int, call
from ._operands import DLPackArray, Operand
from ._scalars import require_one_of
from ._streams import ON_HOST, Stream, call_form, resolve, wait_for

AtomicOperator = Literal["set", "add", "and", "or", "xor"]

_FLOATS: dict[int, tuple[str, Any]] = {32: ("float", ctypes.c_float), 64: ("double", ctypes.c_double)}


class _Element:
    def __init__(self, name: str, array: DLPackArray, pe: int, stream: Stream) -> None:
        self.stream = resolve(stream, array)
        self.operand = Operand(name, array, self.stream).single().symmetric()
        self.dtype = self.operand.dtype
        self.pe = c_int("pe", pe)
        _dtypes.to_bits(0, self.dtype)  # It refuses a dtype that has no such calls.

    def word(self, value: float, name: str = "value") -> Any:
        return WORDS[self.dtype.bits](_dtypes.to_bits(value, self.dtype, name))

    def atomic_type(self, operation: str) -> str:
        """The name of a C type that has the operation, and is passed as this dtype's bits."""
        code, bits, _ = self.dtype
        if code in (_dtypes.INT, _dtypes.UINT) and bits >= 32:
            return f"uint{bits}"
        if code == _dtypes.FLOAT and operation in ("fetch", "set", "add"):
            return "half" if bits == 16 else f"uint{bits}"
        raise TypeError(f'there is no atomic "{operation}" for the dtype {_dtypes.name_of(self.dtype)}')

    def run(self, function: str, *values: object, result: Any) -> Any:
        wait_for(self.stream)
        answer = call(function, self.operand.pointer, *values, self.pe, result=result)
        if self.stream != ON_HOST and result is None:
            call("nvshmem_quiet", result=None)  # A stream's barrier does not complete the host's calls.
        return answer

    def fetch(self, function: str, *values: object) -> Any:
        return _dtypes.from_bits(self.run(function, *values, result=WORDS[self.dtype.bits]), self.dtype)

    def update(self, op: AtomicOperator, value: float, *, fetches: bool) -> Any:
        require_one_of("op", op, ("set", "add", "and", "or", "xor"))
        name, word = self.atomic_type(op), self.word(value)
        operation = op if not fetches else "swap" if op == "set" else f"fetch_{op}"
        adds_floats = op == "add" and self.dtype.code == _dtypes.FLOAT
        if adds_floats and self.dtype.bits in _FLOATS:
            name, real = _FLOATS[self.dtype.bits]
            return self.run(f"nvshmemx_{name}_atomic_{operation}", real(value), result=real if fetches else None)
        function = f"nvshmem{'x' if adds_floats else ''}_{name}_atomic_{operation}"
        return self.fetch(function, word) if fetches else self.run(function, word, result=None)


def put_value(dest: DLPackArray, value: float, pe: int, *, stream: Stream = None) -> None:
    """Stores a number in PE `pe`'s copy of the element."""
    element = _Element("dest", dest, pe, stream)
    call_form(f"uint{element.dtype.bits}_p", element.stream, element.operand.pointer, element.word(value), element.pe)


def get_value(source: DLPackArray, pe: int, *, stream: Stream = None) -> Any:
    """Returns PE `pe`'s copy of the element, as a Python number."""
    element = _Element("source", source, pe, stream)
    return element.fetch(f"nvshmem_uint{element.dtype.bits}_g")


def atomic_fetch(source: DLPackArray, pe: int, *, stream: Stream = None) -> Any:
    """Returns PE `pe`'s copy of the element, atomically."""
    element = _Element("source", source, pe, stream)
    return element.fetch(f"nvshmem_{element.atomic_type('fetch')}_atomic_fetch")


def atomic_update(
    dest: DLPackArray, value: float, pe: int, op: AtomicOperator = "add", *, stream: Stream = None
) -> None:
    """Applies `op` and `value` to PE `pe`'s copy of the element, atomically."""
    _Element("dest", dest, pe, stream).update(op, value, fetches=False)


def atomic_fetch_update(
    dest: DLPackArray, value: float, pe: int, op: AtomicOperator = "add", *, stream: Stream = None
) -> Any:
    """Does what `atomic_update` does, and returns the earlier value. With "set" it is a swap."""
    return _Element("dest", dest, pe, stream).update(op, value, fetches=True)


def atomic_compare_swap(dest: DLPackArray, expected: int, value: int, pe: int, *, stream: Stream = None) -> int:
    """Sets PE `pe`'s copy of the element to `value` if it is `expected`, and returns the earlier value."""
    element = _Element("dest", dest, pe, stream)
    function = f"nvshmem_{element.atomic_type('compare and swap')}_atomic_compare_swap"
    return int(element.fetch(function, element.word(expected, "expected"), element.word(value)))
