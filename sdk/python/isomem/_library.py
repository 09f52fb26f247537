"""Where the package keeps the library, and calls of its C functions by name."""

import ctypes
import functools
import os
from typing import Any

from . import _core
from ._errors import InvalidValueError
from ._scalars import integer

_SONAME = "libisomem.so.2"

# A value of any type travels as the unsigned integer of its width.
WORDS: dict[int, Any] = {8: ctypes.c_uint8, 16: ctypes.c_uint16, 32: ctypes.c_uint32, 64: ctypes.c_uint64}


def get_prefix() -> str:
    """The folder with include, lib and bin, for CMAKE_PREFIX_PATH or NVSHMEM_HOME."""
    return os.path.dirname(os.path.abspath(_core.__file__))


def get_include() -> str:
    """The folder with nvshmem.h."""
    return os.path.join(get_prefix(), "include")


def get_library() -> str:
    """The path of the shared library."""
    return os.path.join(get_prefix(), "lib", _SONAME)


@functools.cache
def _function(name: str, result: Any) -> Any:
    # This name finds the copy that _core uses. NVSHMEM's names could find NVIDIA's library.
    function = ctypes.CDLL(_SONAME)[name]
    function.restype = result
    return function


def call(name: str, *arguments: object, result: Any = ctypes.c_int, is_collective: bool = False) -> Any:
    """Calls a C function without the GIL, and raises the error that it reports. The arguments are ctypes's."""
    return _core.guarded(_function(name, result), arguments, is_collective)


def c_int(name: str, value: int) -> int:
    """Refuses a number that ctypes would cut short in silence."""
    number = integer(name, value)
    if not -(2**31) <= number < 2**31:
        raise InvalidValueError(f"{name} is {number}, which is out of range")
    return number
