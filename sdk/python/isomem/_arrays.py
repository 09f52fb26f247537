"""Symmetric arrays, and views of them."""

import ctypes
import importlib
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

from . import _core, _dtypes, _streams
from ._errors import InvalidValueError
from ._library import c_int, call
from ._operands import DLPackArray, Operand, is_contiguous, row_major
from ._scalars import integer
from ._teams import TEAM_WORLD

Shape = SupportsIndex | Sequence[SupportsIndex]
Index = SupportsIndex | slice | EllipsisType | None

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_KINDS = {_dtypes.INT: "i", _dtypes.UINT: "u", _dtypes.FLOAT: "f", _dtypes.COMPLEX: "c", _dtypes.BOOL: "b"}
_NO_VALUES = "an isomem.Array does not read its elements; use isomem.test, numpy.asarray or from_dlpack"


def _to_shape(shape: Any) -> tuple[int, ...]:
    return tuple(integer("each length in shape", length) for length in (shape if isinstance(shape, Sequence) else [shape]))


class Array(_core.View):
    """An array in symmetric memory, from `empty`, `zeros` or `peer`.

    It does no arithmetic. `numpy.asarray`, and `from_dlpack` of NumPy, PyTorch, CuPy and JAX, see it
    with no copy, and keep its memory allocated. Indexing gives a view, even of a single element.
    """

    def __init__(
        self, base: _core.View, offset: int, dtype: _dtypes.DType, shape: Sequence[int], strides: Sequence[int]
    ) -> None:
        super().__init__(base, offset, dtype, shape, strides)
        self._dtype = dtype
        self._shape = tuple(shape)
        self._strides = tuple(strides)
        self._gpu = _core.gpu() if _core.heap_is_on_gpu() else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return _dtypes.name_of(self._dtype)

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return "cpu" if self._gpu is None else f"cuda:{self._gpu}"

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.bits * self._dtype.lanes // 8

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def ptr(self) -> int:
        """The address of the first element."""
        return self._address()

    def __repr__(self) -> str:
        return f"isomem.Array(shape={self._shape}, dtype={self.dtype}, device={self.device})"

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array without dimensions has no length")
        return self._shape[0]

    def __iter__(self) -> "Iterator[Array]":
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError(_NO_VALUES)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float | complex):  # Otherwise `flags[0] == 1` would always be false.
            raise TypeError(_NO_VALUES)
        return NotImplemented

    __hash__ = object.__hash__

    def __reduce__(self) -> Any:
        raise TypeError("a symmetric array cannot be pickled or copied; convert it to another library's array")

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Array":
        indices: list[Any] = list(key) if isinstance(key, tuple) else [key]
        ellipses = [at for at, index in enumerate(indices) if index is ...]
        spare = self.ndim - sum(index is not None and index is not ... for index in indices)
        if spare < 0 or len(ellipses) > 1:
            raise IndexError(f"too many indices for the shape {self._shape}")
        gap = ellipses[0] if ellipses else len(indices)
        indices[gap : gap + 1] = [slice(None)] * spare

        offset, shape, strides = 0, [], []
        axes = zip(self._shape, self._strides)
        for index in indices:
            length, stride = (1, 1) if index is None else next(axes)
            if index is None or isinstance(index, slice):
                chosen = range(length)[index or slice(None)]
                offset += chosen.start * stride if chosen else 0
                shape.append(len(chosen))
                strides.append(chosen.step * stride if len(chosen) > 1 else stride)
            elif isinstance(index, bool) or not -length <= operator.index(index) < length:
                raise IndexError(f"the index {index} is not one of an axis of length {length}")
            else:
                offset += operator.index(index) % length * stride
        return Array(self, offset * self.itemsize, self._dtype, shape, strides)

    def _require_contiguous(self) -> None:
        if not is_contiguous(self._shape, self._strides):
            raise InvalidValueError(f"the array is not contiguous: it has the strides {self._strides}")

    def reshape(self, *shape: Shape) -> "Array":
        """A view with another shape, in which one length may be -1. The array must be contiguous."""
        self._require_contiguous()
        wanted = _to_shape(shape[0] if len(shape) == 1 else shape)
        known = -math.prod(wanted)
        lengths = [self.size // known if length == -1 and known > 0 else length for length in wanted]
        if wanted.count(-1) > 1 or min(lengths, default=0) < 0 or math.prod(lengths) != self.size:
            raise InvalidValueError(f"an array of the shape {self._shape} cannot have the shape {wanted}")
        return Array(self, 0, self._dtype, lengths, row_major(lengths))

    def view(self, dtype: object) -> "Array":
        """A view of the same bytes as another dtype. If that has another size, the last axis changes."""
        element = _dtypes.parse(dtype)
        itemsize = element.bits // 8
        if itemsize == self.itemsize:
            return Array(self, 0, element, self._shape, self._strides)
        self._require_contiguous()
        if not self._shape or self._shape[-1] * self.itemsize % itemsize or self.ptr % itemsize:
            raise InvalidValueError(f"the rows of {self!r} are not whole, aligned elements of {dtype}")
        shape = (*self._shape[:-1], self._shape[-1] * self.itemsize // itemsize)
        return Array(self, 0, element, shape, row_major(shape))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0) if self._gpu is None else (_DLPACK_CUDA, self._gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"an isomem.Array is only lent as it is, on {self.device}; copy it afterwards")
        capsule = self._versioned_capsule() if max_version and max_version[0] >= 1 else self._capsule()
        if self._gpu is not None and stream != -1:
            producer, consumer = _streams.current() or 1, stream or 1  # DLPack's 1 is the default stream.
            if producer != consumer:
                _core.order_streams(producer, consumer)
        return capsule

    def _interface(self, is_wanted_on_gpu: bool) -> dict[str, Any]:
        if is_wanted_on_gpu != (self._gpu is not None) or self._dtype.code not in _KINDS:
            raise AttributeError(f"{self!r} does not have this interface")
        self._lend()
        order = "<" if sys.byteorder == "little" else ">"
        return {
            "version": 3,
            "data": (self.ptr, False),
            "typestr": f"{order}{_KINDS[self._dtype.code]}{self.itemsize}",
            "shape": self._shape,
            "strides": tuple(stride * self.itemsize for stride in self._strides),
        }

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface(is_wanted_on_gpu=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface(is_wanted_on_gpu=True) | {"stream": _streams.current() or 1}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # Without this, NumPy would take an array that it cannot see for a sequence of objects.
        if not hasattr(self, "__array_interface__"):
            raise TypeError(f"NumPy cannot see {self!r}; copy it with isomem.get, or use PyTorch or CuPy")
        numpy = importlib.import_module("numpy")
        return (numpy.array if copy else numpy.asarray)(self, dtype)


def _allocate(shape: Shape, dtype: object, alignment: int, *, zeroed: bool) -> Array:
    lengths, element = _to_shape(shape), _dtypes.parse(dtype)
    if min(lengths, default=0) < 0 or math.prod(max(length, 1) for length in lengths) * element.bits >= 2**63:
        raise InvalidValueError(f"no array can have the shape {lengths}")
    if not 0 <= integer("alignment", alignment) < 2**63:
        raise InvalidValueError(f"alignment is {alignment}, which is out of range")
    block = _core.allocate(math.prod(lengths) * element.bits // 8, alignment, zeroed)
    return Array(block, 0, element, lengths, row_major(lengths))


def empty(shape: Shape, dtype: object = "float32", *, alignment: int = 0) -> Array:
    """Allocates a symmetric array. All PEs call it with the same size. It also does what `collect` does."""
    return _allocate(shape, dtype, alignment, zeroed=False)


def zeros(shape: Shape, dtype: object = "float32") -> Array:
    """Allocates a symmetric array of zeros, as `empty` does. On return, it is zero on every PE."""
    return _allocate(shape, dtype, 0, zeroed=True)


def collect() -> int:
    """Frees the arrays that all PEs have dropped, and returns their size in bytes. All PEs call it."""
    return _core.collect()


def is_symmetric(array: DLPackArray) -> bool:
    """Whether the array, of any library, lies in this PE's symmetric heap."""
    return Operand("array", array, _streams.ON_HOST).is_symmetric


def _view_at(address: int, like: Operand, owner: object) -> Array:
    reaches = [(length - 1) * stride * like.itemsize for length, stride in zip(like.shape, like.strides)]
    before = -sum(reach for reach in reaches if reach < 0) if like.size else 0
    span = sum(abs(reach) for reach in reaches) + like.itemsize if like.size else 0
    memory = _core.alias(address - before, span, like.address, owner)
    return Array(memory, before, like.dtype, like.shape, like.strides)


def peer(array: DLPackArray, pe: int) -> Array:
    """A view of PE `pe`'s copy of a symmetric array, for loads and stores. `pe` must be in TEAM_SHARED."""
    own = Operand("array", array, _streams.ON_HOST).symmetric()
    if not 0 <= c_int("pe", pe) < TEAM_WORLD.n_pes():
        raise InvalidValueError(f"pe is {pe}, but the job has {TEAM_WORLD.n_pes()} PEs")
    address = call("nvshmem_ptr", own.pointer, c_int("pe", pe), result=ctypes.c_void_p) if own.size else own.address
    if address is None:
        raise InvalidValueError(f"the heap of PE {pe} is not mapped here; use isomem.put and isomem.get")
    return _view_at(address, own, array)


def multicast(array: DLPackArray, team: int = TEAM_WORLD) -> Array | None:
    """The team's multicast view of a symmetric array, for kernels. None if the hardware offers none."""
    own = Operand("array", array, _streams.ON_HOST).symmetric()
    address = call("nvshmemx_mc_ptr", c_int("team", team), own.pointer, result=ctypes.c_void_p)
    return _view_at(address, own, array) if address else None
