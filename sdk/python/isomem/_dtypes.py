"""The element types: their names, their DLPack codes, and the bits of their values."""

import math
import numbers
import struct
from typing import Any, NamedTuple

from ._errors import InvalidValueError
from ._scalars import integer, wrong_type

INT, UINT, FLOAT, BFLOAT, COMPLEX, BOOL = 0, 1, 2, 4, 5, 6


class DType(NamedTuple):
    code: int
    bits: int
    lanes: int = 1


BY_NAME = {
    **{f"int{bits}": DType(INT, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": DType(UINT, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": DType(FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": DType(COMPLEX, bits) for bits in (64, 128)},
    "bfloat16": DType(BFLOAT, 16),
    "bool": DType(BOOL, 8),
    "float8_e4m3fn": DType(10, 8),
    "float8_e5m2": DType(12, 8),
    "float8_e8m0fnu": DType(14, 8),
}
_NAMES: dict[tuple[int, int, int], str] = {dtype: name for name, dtype in BY_NAME.items()}
_OF_PYTHON = {"int": "int64", "float": "float64", "complex": "complex128", "bool_": "bool"}
_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


def name_of(dtype: tuple[int, int, int]) -> str:
    return _NAMES.get(dtype, f"DLPack type {tuple(dtype)}")


def parse(dtype: object) -> DType:
    """Takes a name, a type such as numpy.float32, or a dtype of NumPy, PyTorch, CuPy or JAX."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if isinstance(dtype, type):
        name = _OF_PYTHON.get(name, name)
    if name not in BY_NAME:
        raise TypeError(f"dtype is {dtype!r}; pass one of {', '.join(BY_NAME)}")
    return BY_NAME[name]


def _require_scalar_type(dtype: DType) -> None:
    if dtype not in _NAMES or dtype.code not in (INT, UINT, FLOAT, BFLOAT, BOOL):
        raise TypeError(f"there are no calls on single elements of the dtype {name_of(dtype)}")


def to_bits(value: Any, dtype: DType, name: str = "value") -> int:
    """The bits of `value` as an element, which must hold it."""
    _require_scalar_type(dtype)
    unfit = InvalidValueError(f"{name} is {value!r}, which does not fit the dtype {name_of(dtype)}")
    if dtype.code in (FLOAT, BFLOAT):
        if not isinstance(value, numbers.Real):
            raise wrong_type(name, "a real number", value)
        try:
            bits = int.from_bytes(struct.pack(_FLOAT_FORMATS[32 if dtype.code == BFLOAT else dtype.bits], value), "little")
        except OverflowError:
            raise unfit from None
        if dtype.code == FLOAT:
            return bits
        return 0x7FC0 if math.isnan(value) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # Ties go to even.
    number = integer(name, value)
    least = -(1 << (dtype.bits - 1)) if dtype.code == INT else 0
    if not least <= number < least + (2 if dtype.code == BOOL else 1 << dtype.bits):
        raise unfit
    return number % (1 << dtype.bits)


def from_bits(bits: int, dtype: DType) -> Any:
    _require_scalar_type(dtype)
    raw = bits.to_bytes(dtype.bits // 8, "little")
    if dtype.code == BFLOAT:
        return struct.unpack("<f", b"\0\0" + raw)[0]
    if dtype.code == FLOAT:
        return struct.unpack(_FLOAT_FORMATS[dtype.bits], raw)[0]
    return bool(bits) if dtype.code == BOOL else int.from_bytes(raw, "little", signed=dtype.code == INT)
