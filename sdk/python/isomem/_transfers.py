"""Puts, gets and signals, and the calls that order them."""

import ctypes
from typing import Literal

from . import _core
from ._errors import InvalidValueError
from ._library import c_int
from ._operands import DLPackArray, Operand
from ._scalars import integer, require_one_of
from ._streams import ON_HOST, Stream, call_form, resolve, wait_for

SignalOperator = Literal["set", "add"]
_SIGNAL_OPERATORS = {"set": 9, "add": 10}


def put(dest: DLPackArray, source: DLPackArray, pe: int, *, blocking: bool = True, stream: Stream = None) -> None:
    """Copies `source` into PE `pe`'s copy of the symmetric `dest`. It has arrived after `quiet` or a barrier.

    Unless it is `blocking`, `source` must stay unchanged until `flush` or `quiet`. It may be dropped.
    """
    _core.put(dest, source, pe, blocking, resolve(stream, dest, source))


def get(dest: DLPackArray, source: DLPackArray, pe: int, *, blocking: bool = True, stream: Stream = None) -> None:
    """Copies PE `pe`'s copy of the symmetric `source` into `dest`.

    Unless it is `blocking`, `dest` is filled only after `quiet` or a barrier.
    """
    _core.get(dest, source, pe, blocking, resolve(stream, dest, source))


def _signal_update(value: int, op: SignalOperator) -> tuple[int, int]:
    if type(op) is not str or op not in _SIGNAL_OPERATORS:  # The usual case saves a call.
        require_one_of("op", op, _SIGNAL_OPERATORS)
    number = value if type(value) is int else integer("value", value)
    if not -(2**63) <= number < 2**64:
        raise InvalidValueError(f"value is {value}, which does not fit a signal's 64 bits")
    return number % 2**64, _SIGNAL_OPERATORS[op]


def put_signal(
    dest: DLPackArray,
    source: DLPackArray,
    signal: DLPackArray,
    value: int,
    pe: int,
    op: SignalOperator = "set",
    *,
    blocking: bool = True,
    stream: Stream = None,
) -> None:
    """Does a `put`, and once its data has arrived, updates that PE's `signal`, one uint64 or int64."""
    _core.put_signal(dest, source, signal, *_signal_update(value, op), pe, blocking, resolve(stream, dest, source))


def signal(signal: DLPackArray, value: int, pe: int, op: SignalOperator = "set", *, stream: Stream = None) -> None:
    """Sets or adds to PE `pe`'s copy of the symmetric `signal`, one uint64 or int64."""
    _core.signal(signal, *_signal_update(value, op), pe, resolve(stream, signal))


def _strided(stem: str, dest: Operand, source: Operand, pe: int, handle: int) -> None:
    dest.writable().like(source)
    arguments = dest.pointer, source.pointer, dest.stride(), source.stride(), ctypes.c_size_t(dest.size)
    call_form(f"{stem}{8 * dest.itemsize}", handle, *arguments, c_int("pe", pe))
    if dest.is_private_host_memory or source.is_private_host_memory:
        wait_for(handle)


def put_strided(dest: DLPackArray, source: DLPackArray, pe: int, *, stream: Stream = None) -> None:
    """`put` for views of one dimension with any step, such as a matrix's column."""
    handle = resolve(stream, dest, source)
    _strided("iput", Operand("dest", dest, handle).symmetric(), Operand("source", source, handle), pe, handle)


def get_strided(dest: DLPackArray, source: DLPackArray, pe: int, *, stream: Stream = None) -> None:
    """`get` for views of one dimension with any step."""
    handle = resolve(stream, dest, source)
    _strided("iget", Operand("dest", dest, handle), Operand("source", source, handle).symmetric(), pe, handle)


def quiet(*, stream: Stream = None) -> None:
    """Completes this PE's earlier puts, gets and atomics."""
    handle = resolve(stream)
    if handle == ON_HOST:
        _core.quiet()
    else:
        call_form("quiet", handle)


def fence(*, stream: Stream = None) -> None:
    """Makes this PE's earlier updates reach each PE before its later ones do. On a stream it is a `quiet`."""
    handle = resolve(stream)
    call_form("fence" if handle == ON_HOST else "quiet", handle)


def flush(*, stream: Stream = None) -> None:
    """Waits until the sources of this PE's earlier puts may be reused."""
    handle = resolve(stream)
    if handle == ON_HOST:
        _core.flush()
    else:
        call_form("flush", handle)
