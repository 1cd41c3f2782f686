"""Collecting the items of an async source into batches, by size and delay."""

import asyncio
from array import array
from collections import deque
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import date, datetime
from typing import Any

import numpy as np

_SCALARS = frozenset({str, bytes, int, float, bool, datetime, date})
"""None is not among them, as it may stand for a list that later rows have."""


def is_row(item: object) -> bool:
    return type(item) is dict or isinstance(item, Mapping)  # the first test is much quicker


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    if seconds and not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()


class Batcher:
    """Reads a source on a task of its own, as a timeout that cancelled a read would end a generator."""

    def __init__(self, source: AsyncIterable[Any], max_rows: int, max_delay: float) -> None:
        self._items: list[Any] = []
        self._max_rows = max_rows
        self._max_delay = max_delay
        self._has_items = asyncio.Event()
        self._is_full = asyncio.Event()
        self._has_room = asyncio.Event()
        self._reader = asyncio.create_task(self._read(source))

    async def wait(self) -> bool:
        """Wait until a batch is due. Gives False at the end of the source, or raises the source's error."""
        if not self._reader.done():
            await self._has_items.wait()
            await wait_at_most(self._is_full, self._max_delay)
        if not self._items:
            await self._reader
        return bool(self._items)

    def take(self) -> list[Any]:
        items = self._items
        self._items = []
        self._has_items.clear()
        self._is_full.clear()
        self._has_room.set()
        return items

    async def stop(self) -> list[Any]:
        self._reader.cancel()
        await asyncio.wait([self._reader])
        return self.take()

    async def _read(self, source: AsyncIterable[Any]) -> None:
        flat_width = None
        try:
            async for item in source:
                if not self._items:
                    self._has_items.set()
                    # Looking into every cell would double the cost of a row, so only a batch's first is checked.
                    flat_width = len(item) if is_row(item) and _SCALARS.issuperset(map(type, item.values())) else None
                if type(item) is dict and len(item) == flat_width:
                    self._items.append(item.copy())  # a source may fill one dict again and again
                    is_full = len(self._items) >= self._max_rows
                else:
                    self._items.append(_copy_of(item) if is_row(item) else item)
                    is_full = len(self._items) >= self._max_rows or not is_row(item)  # a table ends its batch
                if is_full:
                    self._is_full.set()
                    self._has_room.clear()
                    await self._has_room.wait()
        finally:
            self._has_items.set()
            self._is_full.set()


def _copy_of(cell: Any) -> Any:
    """A copy of a row, or of a cell, that the source cannot change."""
    if cell is None or type(cell) in _SCALARS:
        return cell
    if isinstance(cell, Mapping):
        return {name: _copy_of(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return cell[:] if _SCALARS.issuperset(map(type, cell)) else list(map(_copy_of, cell))
    # Other objects are left alone, as a row may carry something like a socket in a field that the model does not read.
    return deepcopy(cell) if isinstance(cell, np.ndarray | array | bytearray | deque) else cell
