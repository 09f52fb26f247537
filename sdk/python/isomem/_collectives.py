"""Collectives. All members of the team call each, with arrays that are symmetric on all or on none."""

import ctypes
from typing import Literal

from . import _core, _dtypes
from ._errors import InvalidValueError, type_for
from ._library import c_int, call
from ._operands import DLPackArray, Operand
from ._scalars import seconds
from ._streams import Stream, call_form, resolve, wait_for
from ._teams import TEAM_WORLD, Team

Operator = Literal["sum", "prod", "min", "max", "and", "or", "xor"]


def allreduce(
    dest: DLPackArray,
    source: DLPackArray | None = None,
    op: Operator = "sum",
    *,
    team: int = TEAM_WORLD,
    stream: Stream = None,
) -> None:
    """Combines the members' `source`, or else their `dest`, element by element into every `dest`."""
    _core.allreduce(dest, source, op, team, resolve(stream, dest, source))


def reduce_scatter(
    dest: DLPackArray, source: DLPackArray, op: Operator = "sum", *, team: int = TEAM_WORLD, stream: Stream = None
) -> None:
    """Combines the members' `source`, and gives member i the i-th of its equal parts."""
    _core.reduce_scatter(dest, source, op, team, resolve(stream, dest, source))


def allgather(dest: DLPackArray, source: DLPackArray, *, team: int = TEAM_WORLD, stream: Stream = None) -> None:
    """Fills every `dest` with the members' `source`, in the order of their ranks."""
    _core.allgather(dest, source, team, resolve(stream, dest, source))


def alltoall(
    dest: DLPackArray, source: DLPackArray | None = None, *, team: int = TEAM_WORLD, stream: Stream = None
) -> None:
    """Sends part j of member i's `source`, or else of its `dest`, to part i of member j's `dest`."""
    _core.alltoall(dest, source, team, resolve(stream, dest, source))


def alltoall_strided(dest: DLPackArray, source: DLPackArray, *, team: int = TEAM_WORLD, stream: Stream = None) -> None:
    """`alltoall` for views of one dimension with any step. `dest` must be symmetric."""
    handle = resolve(stream, dest, source)
    origin = Operand("source", source, handle)
    target = Operand("dest", dest, handle).writable().symmetric().like(origin)
    team = c_int("team", team)
    count, rest = divmod(target.size, Team(team).n_pes())
    if rest:
        raise InvalidValueError(f"dest has {target.size} elements, which do not divide among the members")
    if target.itemsize > 8:
        raise TypeError(f"alltoall_strided does not take the dtype {_dtypes.name_of(target.dtype)}")
    if origin.is_on_gpu != target.is_on_gpu:
        raise InvalidValueError("source must be in the same kind of memory as dest")
    arguments = target.pointer, origin.pointer, target.stride(), origin.stride(), ctypes.c_size_t(count)
    call_form(f"uint{8 * target.itemsize}_alltoalls", handle, team, *arguments, is_collective=True)
    if origin.is_private_host_memory:
        wait_for(handle)


def alltoallv(
    dest: DLPackArray,
    source: DLPackArray,
    send: DLPackArray,
    received: DLPackArray,
    overflowed: DLPackArray | None = None,
    *,
    team: int = TEAM_WORLD,
    stream: Stream = None,
) -> None:
    """Sends a different number of rows to each member. The counts are read when the call runs.

    `send[j]` holds the first row of `source` that goes to member j, and the number of rows, as int64.
    The rows arrive in `dest` in the senders' order, and `received[i]` is set likewise for member i.
    If some member's `dest` is too short, `overflowed`, one int32, is set to 1 on all. Without it,
    that is an error, which on a stream ends the job.
    """
    _core.alltoallv(dest, source, send, received, overflowed, team, resolve(stream, dest, source))


def broadcast(
    dest: DLPackArray,
    source: DLPackArray | None = None,
    root: int = 0,
    *,
    team: int = TEAM_WORLD,
    stream: Stream = None,
) -> None:
    """Copies the `source` of member `root`, or else its `dest`, into every `dest`."""
    _core.broadcast(dest, source, root, team, resolve(stream, dest, source))


def gather(
    dest: DLPackArray | None, source: DLPackArray, root: int = 0, *, team: int = TEAM_WORLD, stream: Stream = None
) -> None:
    """Fills the `dest` of member `root` with the members' `source`. The others' `dest` is ignored."""
    _core.gather(dest, source, root, team, resolve(stream, source, dest))


def scatter(
    dest: DLPackArray, source: DLPackArray | None, root: int = 0, *, team: int = TEAM_WORLD, stream: Stream = None
) -> None:
    """Gives member i the i-th part of the `source` of member `root`. The others' `source` is ignored."""
    _core.scatter(dest, source, root, team, resolve(stream, dest, source))


def _within(name: str, timeout: float, team: int, handle: int) -> None:
    wait_for(handle)
    if status := call(f"isomem_{name}_for", c_int("team", team), ctypes.c_double(seconds(timeout))):
        raise type_for(status)(f"the {name} of team {int(team)} was not completed within {timeout} s")


def barrier(*, team: int = TEAM_WORLD, stream: Stream = None, timeout: float | None = None) -> None:
    """Waits for all members, and completes their earlier puts and atomics.

    With a `timeout` in seconds, which all members must give, the host waits. After a TimedOutError,
    the next such call continues the same barrier.
    """
    if timeout is None:
        _core.barrier(team, resolve(stream))
    else:
        _within("barrier", timeout, team, resolve(stream))
        _core.quiet()  # It drops the arrays of non-blocking transfers.


def sync(*, team: int = TEAM_WORLD, stream: Stream = None, timeout: float | None = None) -> None:
    """Waits for all members as `barrier` does, but completes nothing."""
    if timeout is None:
        _core.sync(team, resolve(stream))
    else:
        _within("sync", timeout, team, resolve(stream))
