"""State as flat arrays. Each live key has a slot, which is its index in all of them.

The slots in use are always the first `count`, so when a key leaves, another moves into its slot.
"""

import weakref
from math import prod
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out, inline, kernel, undispatched
from framefold._support.kernels.memory import move_bytes
from framefold._support.steps import Buffer, RowBytes, StepTable, step
from framefold._support.steps.moving import move_row
from framefold.errors import FileError
from framefold.parts import Array, Arrays, Ragged

AHEAD = 8
"""How many rows ahead a kernel prefetches its key's state."""
_LEAST_ARENA = 2**14
"""So that a few keys that come and go seldom fill one."""
_KEPT_BYTES = 2**22
"""Arrays no larger than this in all never shrink, as keys that come and go would have them grow for every batch."""

Record = Any
"""One item of an array of records, inside a kernel. Assigning to a field writes to the array."""


def record(*fields: str) -> np.dtype[Any]:
    """A record of int64 fields, which a snapshot stores as a plain matrix. One string may hold several names."""
    return np.dtype([(name, np.int64) for name in " ".join(fields).split()])


def typed(constant: int) -> int:
    """A constant as an int64. Numba would compile a function again for each literal number that it is given."""
    return np.int64(constant)  # type: ignore[return-value]


def require(sound: Array | np.bool_ | bool, problem: str) -> None:
    """Refuse restored state, unless this holds for all of it."""
    if not np.all(sound):
        raise FileError(problem)


def within(values: Array, least: Array | int, most: Array | int) -> Array:
    inside: Array = (values >= least) & (values <= most)
    return inside


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


class PerSlot(Buffer):
    """An array with a row for each slot. A slot that is not in use is all zeros."""

    __slots__ = ()

    def plain(self, count: int) -> Array:
        """The first rows, with any record as one more axis. NumPy copies that much faster than it does records."""
        rows = self.rows[:count]
        return rows.view(np.int64).reshape(*rows.shape, len(rows.dtype.names)) if rows.dtype.names else rows


class Moves(NamedTuple):
    """How the holes that freed keys leave are filled."""

    freed: Ints
    sources: Ints
    targets: Ints


class Slots:
    """All the arrays of state of a stream, each with a row for every live key. They grow and shrink together."""

    def __init__(self, reserved: Array | None = None) -> None:
        """Pass the `reserved` of another `Slots` to have the memory of both counted together."""
        self.used = np.zeros(1, np.int64)
        """`count`, for steps."""
        self.reserved = np.zeros(1, np.int64) if reserved is None else reserved
        """One number: the bytes of all the arrays, in use or not. No step changes it."""
        self.capacity = 0
        self.bytes_each = 0
        self.outlive_runs = False
        """Whether some state lasts through all of a key's runs, so that only closing the key may free it."""
        self._named: dict[str, PerSlot] = {}
        self._arrays: list[PerSlot] = []
        self._slot_bytes: dict[str, SlotBytes] = {}

    @property
    def count(self) -> int:
        return int(self.used[0])

    @count.setter
    def count(self, count: int) -> None:
        self.used[0] = count

    def array(self, name: str | None, dtype: DTypeLike, *shape: int) -> PerSlot:
        """More state for each slot. Snapshots leave it out if it has no name."""
        array = PerSlot(np.zeros((self.capacity, *shape), dtype))
        self.bytes_each += prod(shape) * array.rows.itemsize
        self.reserved += array.rows.nbytes
        self._arrays.append(array)
        if name:
            self._named[name] = array
        return array

    def bytes_for_each(self, name: str) -> "SlotBytes":
        """Any number of bytes for each slot."""
        self._slot_bytes[name] = SlotBytes(self)
        return self._slot_bytes[name]

    def has_state(self, prefixes: tuple[str, ...]) -> bool:
        """Whether slots hold anything under a name that begins so."""
        names = [*(name for name, array in self._named.items() if prod(array.shape)), *self._slot_bytes]
        return any(name.startswith(prefixes) for name in names)

    def most_bytes(self) -> int:
        """A quick upper bound on `nbytes`."""
        return self.count * self.bytes_each + sum([stored.top.item() for stored in self._slot_bytes.values()])

    def nbytes(self) -> int:
        return self.count * self.bytes_each + sum(int(stored.lengths().sum()) for stored in self._slot_bytes.values())

    def reserve(self, count: int) -> None:
        if count > self.capacity:
            self._resize(max(count, 2 * self.capacity))

    def extend(self, count: int) -> Array:
        """Take this many more slots into use."""
        self.reserve(self.count + count)
        self.count += count
        return np.arange(self.count - count, self.count, dtype=np.int32)

    def add_moving(self, steps: StepTable, moves: object) -> None:
        """As `shorten`, for buffers of `Moves`, once `used` has been lowered. All arrays must exist by now."""
        for array in self._arrays:
            if prod(array.shape):
                steps.add(_move_rows, array, moves, self.used)

    def shorten(self, count: int, sources: Array, targets: Array) -> None:
        """Move some slots, and then keep only the first `count`."""
        for array in self._arrays:
            plain = array.plain(self.count)
            plain[targets] = plain.take(sources, axis=0)
        before = self.count
        self.count = count
        if is_too_roomy.py_func(count, self.capacity, self.bytes_each):  # type: ignore[attr-defined]
            self._resize(2 * count)
            for stored in self._slot_bytes.values():
                stored.compact()
        else:
            for array in self._arrays:
                array.plain(before)[count:] = 0

    def _resize(self, capacity: int) -> None:
        for array in self._arrays:
            before = array.plain(self.count)
            array.rows = np.zeros((capacity, *array.rows.shape[1:]), array.rows.dtype)
            array.plain(self.count)[...] = before
        self.reserved += (capacity - self.capacity) * self.bytes_each
        self.capacity = capacity

    def save(self) -> Arrays:
        arrays = {name: array.plain(self.count) for name, array in self._named.items()}
        for name, stored in self._slot_bytes.items():
            arrays[f"{name}/lengths"] = stored.lengths().copy()
            arrays[f"{name}/bytes"] = stored.get(np.arange(self.count, dtype=np.int32)).values
        return arrays

    def restore(self, count: int, arrays: Arrays) -> None:
        shapes = {
            name: (array.plain(0).dtype, (count, *array.plain(0).shape[1:])) for name, array in self._named.items()
        }
        shapes |= {f"{name}/lengths": (np.dtype(np.int64), (count,)) for name in self._slot_bytes}
        for name, shape in shapes.items():
            if name not in arrays or (arrays[name].dtype, arrays[name].shape) != shape:
                raise FileError(f'the array "{name}" is absent or has the wrong shape')
        slots = self.extend(count)
        for name, array in self._named.items():
            array.plain(count)[...] = arrays[name]
        for name, stored in self._slot_bytes.items():
            lengths, data = arrays[f"{name}/lengths"], arrays[f"{name}/bytes"]
            fits = data.dtype == np.uint8 and data.ndim == 1 and ((lengths >= 0) & (lengths <= data.size)).all()
            if not fits or lengths.sum() != data.size:
                raise FileError(f'the array "{name}" does not match its lengths')
            stored.put(slots, Ragged(data, offsets_of(lengths)))


LOCATION = record("start", "length", "capacity")
"""Where a slot's bytes lie in their arena."""
Locations = Annotated[Array, Of(LOCATION)]


class Arena(NamedTuple):
    """`SlotBytes` as a kernel takes them."""

    locations: Locations
    data: Bytes
    top: Longs
    """One number: where the free end of `data` starts."""


class SlotBytes:
    """Bytes for each slot, in one arena. Those that outgrow their place move to the top; compaction closes holes.

    A step that takes an `Arena` can be given this itself.
    """

    def __init__(self, slots: Slots) -> None:
        self._gather = undispatched(_gather)
        self._scatter = undispatched(_scatter)
        self._slots = weakref.proxy(slots)  # a cycle would keep a dropped stream's state in memory
        self.locations = slots.array(None, LOCATION)
        self.top = np.zeros(1, np.int64)
        self.data = Buffer.empty(np.uint8)
        self._arena = Arena(self.locations.rows, self.data.rows, self.top)

    @property
    def arena(self) -> Arena:
        if self._arena.locations is not self.locations.rows:
            self._arena = self._arena._replace(locations=self.locations.rows)
        return self._arena

    def lengths(self) -> Array:
        return self.locations.rows["length"][: self._slots.count]

    def get(self, slots: Array) -> Ragged:
        return Ragged(*self._gather(np.ascontiguousarray(slots, np.int32), self.arena))

    def one(self, slot: int) -> bytes:
        start, length, _ = self.locations.rows.item(slot)
        return self._arena.data[start : start + length].tobytes()

    def put(self, slots: Array, stored: Ragged) -> None:
        offsets = np.ascontiguousarray(stored.offsets, np.int64)
        self.make_room(int(offsets[-1] - offsets[0]))
        self._scatter(np.ascontiguousarray(slots, np.int32), offsets, np.ascontiguousarray(stored.values), self.arena)

    def make_room(self, count: int) -> None:
        """Make sure that this many bytes are free at the top."""
        if self.top.item() + count > len(self._arena.data):
            self.compact(count)

    def compact(self, spare: int = 0) -> Array:
        """Lay the slots' bytes end to end, in order, and give a view of them all."""
        count = self._slots.count
        live = self.get(np.arange(count, dtype=np.int32))
        used = len(live.values)
        # There is room for all to double, and more. Compaction visits every slot, so their number adds to that too.
        data = np.empty(4 * used + 2 * spare + 8 * count + (_LEAST_ARENA if spare else 64), np.uint8)
        data[:used] = live.values
        locations = self.locations.rows[:count]
        locations["start"] = live.offsets[:-1]
        locations["capacity"] = locations["length"]
        self.top[0] = used
        self._slots.reserved += len(data) - len(self.data)
        self.data.rows = data
        self._arena = Arena(self.locations.rows, data, self.top)
        return data[:used]


@inline
def is_too_roomy(count: int, capacity: int, bytes_each: int) -> bool:
    return 4 * count < capacity and capacity * bytes_each > _KEPT_BYTES


@step
def _move_rows(array: Out[RowBytes], moves: Moves, used: Longs) -> None:
    for move in range(len(moves.sources)):
        move_row(array, moves.targets[move], array, moves.sources[move])
    for slot in range(used[0], used[0] + len(moves.freed)):
        for at in range(array.shape[1]):
            array[np.uint64(slot), at] = 0


@inline
def grow(arena: Arena, slot: int, length: int) -> int:
    """Make a slot able to hold `length` bytes, and give 0. If the arena is too full, give the bytes that it needs."""
    location = arena.locations[slot]
    if length <= location.capacity:
        return 0
    top = arena.top[0]
    if top + 2 * length > len(arena.data):
        return 2 * length
    move_bytes(arena.data, top, arena.data, location.start, location.length)
    location.start = top
    location.capacity = 2 * length
    arena.top[0] = top + 2 * length
    return 0


@inline
def keep_last(location: Record, length: int) -> None:
    """Drop all but the last `length` bytes at a location."""
    dropped = location.length - length
    location.start += dropped
    location.capacity -= dropped
    location.length = length


@inline
def replace_bytes(arena: Arena, slot: int, data: Bytes, start: int, length: int) -> None:
    """Replace a slot's bytes. There must be room for them at the top."""
    location = arena.locations[slot]
    if length > location.capacity:
        location.start = arena.top[0]
        location.capacity = length
        arena.top[0] += length
    location.length = length
    move_bytes(arena.data, location.start, data, start, length)


@kernel(allocates=True)
def _gather(slots: Ints, arena: Arena) -> tuple[Bytes, Longs]:
    offsets = np.empty(len(slots) + 1, np.int64)
    offsets[0] = 0
    for i in range(len(slots)):
        offsets[i + 1] = offsets[i] + arena.locations[slots[i]].length
    data = np.empty(offsets[len(slots)], np.uint8)
    for i in range(len(slots)):
        location = arena.locations[slots[i]]
        move_bytes(data, offsets[i], arena.data, location.start, location.length)
    return data, offsets


@kernel
def _scatter(slots: Ints, offsets: Longs, data: Bytes, arena: Arena) -> None:
    for i in range(len(slots)):
        replace_bytes(arena, slots[i], data, offsets[i], offsets[i + 1] - offsets[i])
