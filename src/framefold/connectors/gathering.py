"""Gathering an async source into batches, by size and delay."""

import asyncio
from collections.abc import AsyncIterable, Mapping
from contextlib import suppress
from typing import Any


def is_row(item: Any) -> bool:
    return type(item) is dict or isinstance(item, Mapping)


async def until(event: asyncio.Event, seconds: float) -> None:
    if seconds and not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()


class Gatherer:
    """Reads a source on a task of its own, as a timeout that cancelled a read would end a generator."""

    def __init__(self, source: AsyncIterable[Any], most: int, delay: float) -> None:
        self._items: list[Any] = []
        self._most, self._delay = most, delay
        self._some, self._full, self._room = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read(source))

    async def wait(self) -> bool:
        """Until a batch is due. False at the end of the source, whose error it raises."""
        if not self._reader.done():
            await self._some.wait()
            await until(self._full, self._delay)
        if not self._items:
            await self._reader
        return bool(self._items)

    def take(self) -> list[Any]:
        items, self._items = self._items, []
        self._some.clear()
        self._full.clear()
        self._room.set()
        return items

    async def stop(self) -> list[Any]:
        self._reader.cancel()
        await asyncio.wait([self._reader])
        return self.take()

    async def _read(self, source: AsyncIterable[Any]) -> None:
        rows = 0
        try:
            async for item in source:
                if not self._items:
                    rows = 0
                    self._some.set()
                single = is_row(item)
                self._items.append(dict(item) if single else item)  # a source may fill one dict again and again
                rows += 1 if single else self._most
                if rows >= self._most:
                    self._full.set()
                    self._room.clear()
                    await self._room.wait()
        finally:
            self._some.set()
            self._full.set()
