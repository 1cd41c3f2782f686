"""A stream for asyncio: the work is done on a thread, in the order of the calls, and never holds up the loop."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import pyarrow as pa

from framefold import DataError, Decision, Model, Stream, StreamError
from framefold._support.bisection import bisect_failures
from framefold.connectors.batching import Batcher, is_row, wait_at_most

Result = TypeVar("Result")
Decisions: TypeAlias = pa.RecordBatch | list[Decision]


class _Call(NamedTuple):
    work: Callable[[], Any]
    answer: asyncio.Future[Any]


class AsyncStream:
    """A `Stream` whose methods are awaited. Any number of tasks of one event loop can share it.

    Calls that arrive together go to the thread together: up to `max_batch`, waiting `max_delay` seconds for more.
    A call that is cancelled before its turn has no effect. One cancelled later runs to its end, and its decisions
    go to `on_unclaimed`. By default they are kept in `unclaimed`.

    >>> import asyncio
    >>> from framefold.connectors.aio import AsyncStream
    >>> from framefold.testing.samples import text_model
    >>> async def main():
    ...     async with AsyncStream(text_model().stream()) as live:
    ...         return [decision.label for decision in await live.push_row({"text": "win cash"})]
    >>> asyncio.run(main())
    ['spam']
    """

    def __init__(
        self,
        stream: Stream,
        max_batch: int = 1024,
        max_delay: float = 0.0,
        on_unclaimed: Callable[[Decisions], object] | None = None,
    ) -> None:
        if not (max_batch >= 1 and max_delay >= 0):
            raise StreamError(f"expected max_batch from 1 and max_delay from 0, found {max_batch} and {max_delay}.")
        self.stream = stream
        self.unclaimed: list[Decisions] = []
        """What was decided for callers who had been cancelled, unless `on_unclaimed` was given. Take it out."""
        self._max_batch = max_batch
        self._max_delay = max_delay
        self._on_unclaimed = self._keep_unclaimed if on_unclaimed is None else on_unclaimed
        self._calls: deque[_Call] = deque()
        self._full = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Waits for the calls that have been made. It closes no key."""
        if self._worker:
            await asyncio.shield(self._worker)

    async def push_row(self, row: Mapping[str, Any]) -> list[Decision]:
        """The decisions that this row completed. A bad row fails this call alone."""
        return await self._decisions(partial(self.stream.push_row, row))

    async def push(self, batch: Any) -> pa.RecordBatch:
        return await self._decisions(partial(self.stream.push, batch))

    async def advance(self, time: Any, keys: Iterable[Any] | None = None) -> pa.RecordBatch:
        return await self._decisions(partial(self.stream.advance, time, keys))

    async def close(self, key: Any = None, *more: Any) -> pa.RecordBatch:
        return await self._decisions(partial(self.stream.close, key, *more))

    async def close_idle(self, since: int) -> pa.RecordBatch:
        return await self._decisions(partial(self.stream.close_idle, since))

    async def mark_silent(self, since: int) -> None:
        await self._submit(partial(self.stream.mark_silent, since))

    async def flush(self) -> pa.RecordBatch:
        return await self._decisions(self.stream.flush)

    async def peek(self, key: Any = None) -> Decision | None:
        return await self._submit(partial(self.stream.peek, key))

    async def snapshot(self, position: Any = None) -> bytes:
        return await self._submit(partial(self.stream.snapshot, position))

    async def swap(self, model: Model) -> None:
        await self._submit(partial(self.stream.swap, model))

    async def decide(self, source: AsyncIterable[Any], flush: bool = True) -> AsyncIterator[pa.RecordBatch]:
        """Batches of decisions over a source of rows (dicts) or of tables, flushed at its end unless told not to.

        The source is read at most one batch ahead of the caller. If it fails, the rows that it gave are decided
        first. If the caller stops early, they are still pushed, and their decisions go to `on_unclaimed`.
        """
        batcher = Batcher(source, self._max_batch, self._max_delay)
        ready: deque[pa.RecordBatch] = deque()
        failure = None
        try:
            while await batcher.wait():
                try:
                    await self._finish(partial(self._push_all, batcher.take(), ready))
                except Exception as error:
                    failure = error
                    await batcher.stop()  # nothing after a row that failed may be pushed
                while ready:
                    yield ready.popleft()
                if failure:
                    return
            if flush and len(last := await self.flush()):
                yield last
        finally:
            try:
                if rest := await batcher.stop():
                    await self._finish(partial(self._push_all, rest, ready))
            finally:
                for decisions in ready:
                    self._on_unclaimed(decisions)
            if failure:  # also when the caller has stopped iterating
                raise failure

    def _push_all(self, items: list[Any], ready: deque[pa.RecordBatch]) -> None:
        """Push what comes before the first bad row, and raise that row's own error. Only the last may be a table."""
        rows = items if is_row(items[-1]) else items[:-1]
        outcomes = bisect_failures(range(len(rows)), lambda part: self._push_rows(rows[part]), (DataError, KeyError))
        for _, outcome in outcomes if rows else ():
            if isinstance(outcome, Exception):
                raise outcome
            if len(outcome):
                ready.append(outcome)
        if len(rows) < len(items) and len(decisions := self.stream.push(items[-1])):
            ready.append(decisions)

    def _push_rows(self, rows: list[Mapping[str, Any]]) -> pa.RecordBatch:
        if len(rows) > 1:
            return self.stream.push({name: [row[name] for row in rows] for name in self.stream.needs})
        decisions = [decision.to_dict() for decision in self.stream.push_row(rows[0])]
        return pa.RecordBatch.from_pylist(decisions, self.stream.schema)

    async def _finish(self, work: Callable[[], Any]) -> None:
        """The work is done even if this is cancelled."""
        answer = self._submit(work)
        try:
            await asyncio.shield(answer)
        except asyncio.CancelledError:
            await asyncio.wait([answer])
            raise

    async def _decisions(self, work: Callable[[], Result]) -> Result:
        answer = self._submit(work)
        try:
            return await answer
        except asyncio.CancelledError:
            if not answer.cancelled() and not answer.exception():  # cancelled between the answer and waking to it
                self._hand_on(answer.result())
            raise

    def _submit(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        answer = asyncio.get_running_loop().create_future()
        self._calls.append(_Call(work, answer))
        if not self._worker or self._worker.done():
            self._full = asyncio.Event()  # an event belongs to the loop that first used it, which may have ended
            self._worker = asyncio.create_task(self._work())
        if len(self._calls) >= self._max_batch:
            self._full.set()
        return answer

    async def _work(self) -> None:
        while self._calls:
            await wait_at_most(self._full, self._max_delay)
            taken = [self._calls.popleft() for _ in range(min(len(self._calls), self._max_batch))]
            if len(self._calls) < self._max_batch:
                self._full.clear()
            calls = [call for call in taken if not call.answer.cancelled()]
            outcomes = await asyncio.to_thread(_outcomes, calls)
            for call, (result, error) in zip(calls, outcomes, strict=True):
                if call.answer.cancelled():
                    self._hand_on(result)
                elif error:
                    call.answer.set_exception(error)
                else:
                    call.answer.set_result(result)

    def _hand_on(self, result: Any) -> None:
        if isinstance(result, list | pa.RecordBatch) and len(result):
            asyncio.get_running_loop().call_soon(self._on_unclaimed, result)  # its failure must not stop the others

    def _keep_unclaimed(self, decisions: Decisions) -> None:
        self.unclaimed.append(decisions)
        message = "%d decisions were made for a caller that had been cancelled. They are in AsyncStream.unclaimed."
        logging.getLogger("framefold").warning(message, len(decisions))


def _outcomes(calls: list[_Call]) -> list[tuple[Any, Exception | None]]:
    """Each call's result and error."""
    outcomes: list[tuple[Any, Exception | None]] = []
    for call in calls:
        try:
            outcomes.append((call.work(), None))
        except Exception as error:
            outcomes.append((None, error))
    return outcomes
