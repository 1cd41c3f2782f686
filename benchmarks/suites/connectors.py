"""asyncio, beside what one would write by hand. That gives each row to River, and keeps no windows."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from river.naive_bayes import GaussianNB
from sensors import COLUMNS, fitted, readings
from timing import Result, race

from framefold.connectors.aio import AsyncStream

ROWS, KEYS, PEER_ROWS, ROUNDS = 60_000, 100, 5000, 2


def measure() -> Iterator[Result]:
    model, river, rows = fitted(), GaussianNB(), readings(ROWS, KEYS).to_pylist()
    for row in rows[:1000]:
        river.learn_one({name: row[name] for name in COLUMNS}, row["label"])

    def by_river(row: dict[str, Any]) -> Any:
        return river.predict_proba_one({name: row[name] for name in COLUMNS})

    yield from in_asyncio(model, rows, by_river)


def in_asyncio(model: Any, rows: list[Any], by_river: Callable[[Any], Any]) -> Iterator[Result]:
    async def source(length: int) -> AsyncIterator[Any]:
        for row in rows[:length]:
            yield row

    async def decide() -> None:
        async for _ in AsyncStream(model.stream()).decide(source(ROWS)):
            pass

    async def river_loop() -> None:
        async for row in source(PEER_ROWS):
            by_river(row)

    async def handlers(push_row: Callable[[Any], Any], length: int) -> None:
        async def handle(key: int) -> None:
            for row in rows[key:length:KEYS]:
                await push_row(row)

        await asyncio.gather(*map(handle, range(KEYS)))

    def on_threads() -> Any:
        stream = model.stream()
        return handlers(lambda row: asyncio.to_thread(stream.push_row, row), PEER_ROWS)

    works = decide, river_loop, lambda: handlers(AsyncStream(model.stream()).push_row, ROWS), on_threads
    seconds = race(*(lambda work=work: asyncio.run(work()) for work in works), rounds=ROUNDS)
    ours, river, shared, threaded = (length / each for length, each in zip([ROWS, PEER_ROWS] * 2, seconds, strict=True))
    yield Result("asyncio, a source of rows", ours, "River in an async loop", river, "rows/s")
    yield Result(f"asyncio, {KEYS} handlers", shared, "River in an async loop", river, "rows/s")
    yield Result(f"asyncio, {KEYS} handlers", shared, "push_row by asyncio.to_thread", threaded, "rows/s")
