"""A stream that can be made again from the store: after a crash, or after a row has made a plugin fail."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from framefold import Model, Rejection, Stream
from framefold._support.bisection import bisect_failures
from framefold._support.serve_log import log
from framefold.connectors.arrow_bytes import batch_from_bytes, batch_to_bytes
from framefold.connectors.serving.store import Store, StoredEntry

_LEAST_SECONDS = 1.0
_LEAST_BYTES = 2**25


@dataclass(frozen=True)
class Push:
    rows: pa.RecordBatch

    def apply(self, stream: Stream) -> pa.RecordBatch:
        return stream.push(self.rows)


@dataclass(frozen=True)
class Close:
    keys: list[str]

    def apply(self, stream: Stream) -> pa.RecordBatch:
        return stream.close(*self.keys)


@dataclass(frozen=True)
class CloseIdle:
    since: int

    def apply(self, stream: Stream) -> pa.RecordBatch:
        return stream.close_idle(self.since)


@dataclass(frozen=True)
class Flush:
    def apply(self, stream: Stream) -> pa.RecordBatch:
        return stream.flush()


Entry = Push | Close | CloseIdle | Flush
"""One thing that is done to the stream. Rows are stored as an Arrow stream, and the others as JSON."""
_BY_NAME = {"Close": Close, "CloseIdle": CloseIdle, "Flush": Flush}


def _stored(entry: Entry) -> StoredEntry:
    return batch_to_bytes(entry.rows) if isinstance(entry, Push) else json.dumps([type(entry).__name__, asdict(entry)])


def _loaded(stored: StoredEntry) -> Entry:
    if isinstance(stored, bytes):
        return Push(batch_from_bytes(stored))
    name, fields = ("CloseIdle", {"since": stored}) if isinstance(stored, int) else json.loads(stored)
    entry: Entry = _BY_NAME[name](**fields)
    return entry


def store_model(store: Store, model: Model, options: Mapping[str, Any]) -> None:
    """Store the model and the stream's options, which the snapshot and the journal belong to."""
    store.set_blob("model", model.to_bytes())
    store.set_facts({"model": model.fingerprint, "options": options})


class Outcome(NamedTuple):
    decisions: list[pa.RecordBatch]
    rejections: list[Rejection]


class JournalledStream:
    """A stream that records each thing done to it. The record is durable once `save` has been committed.

    `options` are those of `Model.stream`.
    """

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        self._store = store
        self.model = model
        self._options = options
        self._rejected: list[Rejection] = []
        self._unsaved: list[StoredEntry] = []
        self._seconds = 0.0
        """How long the journal would take to replay."""
        self._bytes = 0
        self._most_seconds = _LEAST_SECONDS
        self._most_bytes = _LEAST_BYTES
        self.stream = self._recovered()

    def push(self, batch: pa.RecordBatch) -> Outcome:
        try:
            return self._journalled(Push(batch))
        except MemoryError:
            raise
        except Exception:
            self.stream = self._recovered()
            return self._push_around_failures(batch)

    def close(self, entry: Close | CloseIdle | Flush) -> list[pa.RecordBatch]:
        try:
            return self._journalled(entry).decisions
        except MemoryError:
            raise
        except Exception as error:
            log.warning("Some keys stay open, as closing them failed: %r", error)
            self.stream = self._recovered()
            return []

    def save(self, *, snapshot_now: bool = False) -> None:
        """A snapshot replaces the journal once that would take long to replay, compared with taking one."""
        if snapshot_now or self._seconds > self._most_seconds or self._bytes > self._most_bytes:
            start = time.monotonic()
            snapshot = self.stream.snapshot()
            self._store.restart_journal(snapshot)
            self._seconds = 0.0
            self._bytes = 0
            self._most_seconds = max(_LEAST_SECONDS, 10 * (time.monotonic() - start))
            self._most_bytes = max(_LEAST_BYTES, 2 * len(snapshot))
        else:
            self._store.append_to_journal(self._unsaved)
        self._unsaved = []

    def swap(self, model: Model) -> None:
        """The journal is of one model, so `save_model` must be committed before anything else is done."""
        self.stream.swap(model)
        self.model = model
        self._options = {**self.stream.overrides, "columns": self._options["columns"]}

    def save_model(self) -> None:
        store_model(self._store, self.model, self._options)
        self.save(snapshot_now=True)

    def _journalled(self, entry: Entry) -> Outcome:
        self._rejected.clear()
        start = time.monotonic()
        decisions = entry.apply(self.stream)
        stored = _stored(entry)
        self._unsaved.append(stored)
        self._seconds += time.monotonic() - start
        self._bytes += len(stored) if isinstance(stored, bytes) else 0
        return Outcome([decisions], list(self._rejected))

    def _push_around_failures(self, batch: pa.RecordBatch) -> Outcome:
        """Push all but the rows that fail."""

        def attempt(part: slice) -> Outcome:
            before = self.stream.snapshot()
            try:
                return self._journalled(Push(batch[part]))
            except Exception:
                self.stream = self._restored(before)
                raise

        whole = Outcome([], [])
        for part, outcome in bisect_failures(range(len(batch)), attempt, Exception):
            if isinstance(outcome, Exception):
                problem = f"{type(outcome).__name__}: {outcome}"
                whole.rejections.append(Rejection(part.start, "failure", problem, batch[part].to_pylist()[0]))
            else:
                whole.decisions.extend(outcome.decisions)
                whole.rejections.extend(each._replace(row=part.start + each.row) for each in outcome.rejections)
        return whole

    def _restored(self, snapshot: bytes) -> Stream:
        return self.model.stream(on_rejected=self._rejected.append, snapshot=snapshot or None, **self._options)

    def _recovered(self) -> Stream:
        stream = self._restored(self._store.blob("snapshot"))
        for stored in self._store.journal() + self._unsaved:
            _loaded(stored).apply(stream)
            self._rejected.clear()
        return stream
