"""A stream that can be made again from the store: after a crash, or after a row has made a plugin fail."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from framefold import Model, Rejection, Stream
from framefold.connectors.parcels import as_arrow, from_arrow
from framefold.connectors.serving.messages import log
from framefold.connectors.serving.store import Step, Store

_LEAST_SECONDS, _LEAST_BYTES = 1.0, 2**25


class JournalledStream:
    """`options` are those of `Model.stream`. What it does is durable once `save` is committed."""

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        self._store, self._model, self._options = store, model, options
        self._rejected: list[Rejection] = []
        self._unsaved: list[Step] = []
        self._seconds, self._bytes = 0.0, 0
        self._most_seconds, self._most_bytes = _LEAST_SECONDS, _LEAST_BYTES
        self.stream = self._recovered()

    def push(self, batch: Any) -> tuple[list[Any], list[Rejection]]:
        """Batches of decisions, and the rows that could not be used."""
        try:
            return self._do(as_arrow(batch), lambda: self.stream.push(batch))
        except MemoryError:
            raise
        except Exception:
            self.stream = self._recovered()
            return self._sift(batch, 0)

    def close_idle(self, since: int) -> list[Any]:
        try:
            return self._do(since, lambda: self.stream.close_idle(since))[0]
        except MemoryError:
            raise
        except Exception as error:
            log.warning("Silent keys stay open, as closing them failed: %r", error)
            self.stream = self._recovered()
            return []

    def save(self, whole: bool = False) -> None:
        """A snapshot replaces the journal once that would take long to replay, compared with taking one."""
        if whole or self._seconds > self._most_seconds or self._bytes > self._most_bytes:
            start, snapshot = time.monotonic(), self.stream.snapshot()
            self._store.restart_journal(snapshot)
            self._seconds, self._bytes = 0.0, 0
            self._most_seconds = max(_LEAST_SECONDS, 10 * (time.monotonic() - start))
            self._most_bytes = max(_LEAST_BYTES, 2 * len(snapshot))
        else:
            self._store.append(self._unsaved)
        self._unsaved = []

    def _do(self, step: Step, work: Callable[[], Any]) -> tuple[list[Any], list[Rejection]]:
        self._rejected.clear()
        start, decisions = time.monotonic(), work()
        self._unsaved.append(step)
        self._seconds += time.monotonic() - start
        self._bytes += len(step) if isinstance(step, bytes) else 0
        return [decisions], list(self._rejected)

    def _sift(self, batch: Any, first: int) -> tuple[list[Any], list[Rejection]]:
        """Push all but the rows that fail, which are found by halving."""
        before = self.stream.snapshot()
        try:
            decisions, rejected = self._do(as_arrow(batch), lambda: self.stream.push(batch))
            return decisions, [each._replace(row=first + each.row) for each in rejected]
        except MemoryError:
            raise
        except Exception as error:
            self.stream = self._restored(before)
            if len(batch) == 1:
                return [], [Rejection(first, "failure", f"{type(error).__name__}: {error}", batch.to_pylist()[0])]
        half = len(batch) // 2
        early, late = self._sift(batch[:half], first), self._sift(batch[half:], first + half)
        return early[0] + late[0], early[1] + late[1]

    def _restored(self, snapshot: bytes) -> Stream:
        return self._model.stream(on_rejected=self._rejected.append, snapshot=snapshot or None, **self._options)

    def _recovered(self) -> Stream:
        stream = self._restored(self._store.blob("snapshot"))
        for step in self._store.journal() + self._unsaved:
            if isinstance(step, int):
                stream.close_idle(step)
            else:
                stream.push(from_arrow(step))
            self._rejected.clear()
        return stream
