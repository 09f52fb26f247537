"""Teams: the ordered sets of PEs on which collectives run."""

import ctypes

from ._errors import InvalidValueError
from ._library import c_int, call
from ._scalars import integer

_NO_MASK = ctypes.c_long(0)
_UNIQUE_ID_MASK = ctypes.c_long(2)


class _Config(ctypes.Structure):
    """nvshmem_team_config_t."""

    _fields_ = [
        ("version", ctypes.c_int),
        ("contexts", ctypes.c_int),
        ("unique_id", ctypes.c_uint64),
        ("padding", ctypes.c_char * 48),
    ]


class Team(int):
    """A team. Its value is the handle that C and kernels use. Only `destroy` frees it."""

    def __repr__(self) -> str:
        return f"Team({int(self)})"

    def _ask(self, query: str) -> int:
        answer = int(call(query, c_int("team", self)))
        if answer < 0:
            raise InvalidValueError(f"team is {int(self)}, which is no team of this PE")
        return answer

    def my_pe(self) -> int:
        """This PE's rank in the team."""
        return self._ask("nvshmem_team_my_pe")

    def n_pes(self) -> int:
        """The number of members."""
        return self._ask("nvshmem_team_n_pes")

    def translate(self, pe: int, to: int = 0) -> int | None:
        """The rank in team `to`, by default the world, of this team's member `pe`. None if it has none."""
        rank = int(call("nvshmem_team_translate_pe", c_int("team", self), c_int("pe", pe), c_int("to", to)))
        return rank if rank >= 0 else None

    def split(self, start: int, stride: int, size: int) -> "Team | None":
        """Makes a team of the members `start`, `start + stride` and so on. All call it; the rest get None."""
        self.n_pes()
        made = ctypes.c_int(-1)
        members = c_int("start", start), c_int("stride", stride), c_int("size", size)
        call("nvshmem_team_split_strided", self, *members, None, _NO_MASK, ctypes.byref(made), is_collective=True)
        return Team(made.value) if made.value >= 0 else None

    def split_2d(self, width: int) -> "tuple[Team, Team]":
        """Lays the members out in rows of `width`, and returns this PE's row and column. All call it."""
        self.n_pes()
        row, column = ctypes.c_int(-1), ctypes.c_int(-1)
        results = None, _NO_MASK, ctypes.byref(row), None, _NO_MASK, ctypes.byref(column)
        call("nvshmem_team_split_2d", self, c_int("width", width), *results, is_collective=True)
        return Team(row.value), Team(column.value)

    def destroy(self) -> None:
        """Frees the team. All members call it."""
        call("nvshmem_team_destroy", c_int("team", self), result=None, is_collective=True)

    @staticmethod
    def unique_id() -> int:
        """Makes an id for `join`."""
        made = ctypes.c_uint64()
        call("nvshmemx_team_get_uniqueid", ctypes.byref(made))
        return made.value

    @staticmethod
    def join(unique_id: int, rank: int, count: int) -> "Team":
        """Makes a team of the `count` PEs that pass this id, each with its `rank`. Only they call it."""
        made = ctypes.c_int(-1)
        config = ctypes.byref(_Config(version=1, unique_id=integer("unique_id", unique_id)))
        place = c_int("count", count), c_int("rank", rank)
        call("nvshmemx_team_init", ctypes.byref(made), config, _UNIQUE_ID_MASK, *place, is_collective=True)
        return Team(made.value)


TEAM_WORLD = Team(0)
"""All PEs."""
TEAM_SHARED = Team(1)
"""The PEs whose arrays `peer` can show."""
TEAM_NODE = Team(2)
"""The PEs of this host."""
TEAM_SAME_MYPE_NODE = Team(3)
"""The PEs that have the same rank on their host as this PE has on its own."""
