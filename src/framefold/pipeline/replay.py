"""Pushing the rows of a log through a stream. `Model.replay`, `Replay` and `compare` all do it here."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from framefold.engine.causes import Rejection
from framefold.errors import DataError, FramefoldWarning, RowError
from framefold.io.logs.path_columns import RECORDING
from framefold.io.logs.reading import Chunk, read
from framefold.io.rejections import OnRejected, unhandled
from framefold.parts import Array
from framefold.parts.columns import Need
from framefold.pipeline.input_check.log import warn_of
from framefold.pipeline.transforms import advice_on_no_rows
from framefold.recipe import Recipe

_NO_NUMBERS = np.empty(0, np.int64)


class LogBatch(NamedTuple):
    """Rows that know where in a log they came from, and the rows among them that could not be read."""

    rows: pa.RecordBatch | None = None
    unreadable: Sequence[RowError] = ()
    sources: Sequence[str | None] = ()
    """Names of files. None stands for data in memory."""
    source_indices: Array = _NO_NUMBERS
    """Each row's source, as an index into `sources`."""
    row_numbers: Array = _NO_NUMBERS
    """Each row's number in its source, from 0."""

    @classmethod
    def of(cls, chunk: Chunk | None, unreadable: Sequence[RowError] = ()) -> "LogBatch":
        if chunk is None:
            return cls(unreadable=unreadable)
        numbers = chunk.numbers()
        return cls(chunk.batch, unreadable, [chunk.source], np.broadcast_to(0, len(numbers)), numbers)

    @property
    def size(self) -> int:
        """How many rows of the log it stands for, readable or not."""
        return len(self.row_numbers) + len(self.unreadable)

    def source_of(self, row: int) -> str | None:
        return self.sources[int(self.source_indices[row])]

    @property
    def recording(self) -> str | None:
        """The file of its first row, if that row's `recording` is the file."""
        if self.rows is None or not self.rows.num_rows or RECORDING not in self.rows.schema.names:
            return None
        source = self.source_of(0)
        return source if self.rows[RECORDING][0].as_py() == source else None

    def filter(self, wanted: Array) -> "LogBatch":
        if self.rows is None or wanted.all():
            return self
        return self._replace(
            rows=self.rows.filter(wanted),
            source_indices=self.source_indices[wanted],
            row_numbers=self.row_numbers[wanted],
        )


class Pushable(Protocol):
    def push(self, batch: pa.RecordBatch) -> pa.RecordBatch | None: ...


class Flushable(Pushable, Protocol):
    @property
    def recipe(self) -> Recipe: ...

    def flush(self) -> pa.RecordBatch | None: ...


class StreamLike(Pushable, Protocol):
    """What a replay uses of a `Stream`, which is built on this package."""

    @property
    def recipe(self) -> Recipe: ...

    @property
    def needs(self) -> dict[str, Need]: ...

    @property
    def stats(self) -> Any: ...

    def flush(self) -> pa.RecordBatch: ...


class Replayer:
    """Pushes a log's batches, and gives each error and rejection its file and row.

    Give the stream `self.stream_callback` as its `on_rejected`.
    """

    def __init__(self, on_rejected: OnRejected | None) -> None:
        self._on_rejected = on_rejected
        self._batch = LogBatch()
        self.stream_callback = None if on_rejected is None else self._reject_pushed

    def push(self, stream: Pushable, batch: LogBatch) -> pa.RecordBatch | None:
        """The decisions that the batch completed, or None if it has no readable row."""
        for error in batch.unreadable:
            self.reject_unreadable(error)
        if batch.rows is None or not batch.rows.num_rows:
            return None
        self._batch = batch
        try:
            return stream.push(batch.rows)
        except RowError as error:
            row = int(batch.row_numbers[error.row])
            raise RowError(row, error.cause, error.problem, batch.source_of(error.row)) from None
        except DataError as error:
            source = batch.source_of(0)
            raise DataError(f"{source}: {error}" if source else str(error)) from None

    def reject_unreadable(self, error: RowError) -> None:
        if self._on_rejected is None:
            unhandled(error)
        else:
            self._on_rejected(Rejection(error.row, error.cause, error.problem, error.values or {}, error.source))

    def _reject_pushed(self, rejection: Rejection) -> None:
        assert self._on_rejected is not None
        row = int(self._batch.row_numbers[rejection.row])
        self._on_rejected(rejection._replace(row=row, source=self._batch.source_of(rejection.row)))


class FileEnds:
    """Where each file is a stream of its own, closes it when the next begins, so that open keys do not pile up.

    It is for logs whose files come whole, one after another.
    """

    def __init__(self, stream: Flushable) -> None:
        self._stream = stream
        self._open: str | None = None

    def before(self, batch: LogBatch) -> pa.RecordBatch | None:
        """The last decisions of the earlier file, if this batch begins another and there are any."""
        recording = batch.recording if RECORDING in self._stream.recipe.input.key else None
        if recording is None:
            return None
        has_ended = self._open not in (None, recording)
        self._open = recording
        return (self._stream.flush() or None) if has_ended else None


def warn_if_nothing_passed(stream: StreamLike) -> None:
    """At the end of a log."""
    stats, advice = stream.stats, advice_on_no_rows(stream.recipe.transforms)
    if advice and stats.rows > stats.rejected and not stats.decisions:
        warnings.warn(f"{stats.rows:,} rows gave no decision. {advice}", FramefoldWarning, stacklevel=3)


def replay_log(
    open_stream: Callable[..., StreamLike],
    data: Any,
    on_rejected: OnRejected | None,
    plugins: Iterable[object],
    sort: Callable[[Iterable[LogBatch], Recipe], Iterator[LogBatch]] | None,
) -> Iterator[pa.RecordBatch]:
    """The decisions of a new stream over any log: at least one batch, and all of one schema.

    `sort` puts the rows in order if the recipe asks for that. Without it they are taken as they come.
    """
    replayer = Replayer(on_rejected)
    stream = open_stream(on_rejected=replayer.stream_callback)
    chunks = read(
        data,
        stream.needs,
        settings=stream.recipe.log,
        time_unit=stream.recipe.input.time_unit,
        plugins=plugins,
        on_rejected=replayer.reject_unreadable,
        promptly=True,
    )
    schema = None
    file_ends = FileEnds(stream)
    batches: Iterator[LogBatch] = map(LogBatch.of, chunks)
    sort = sort if stream.recipe.sorts_logs else None
    for batch in sort(batches, stream.recipe) if sort else batches:
        if not sort and (last := file_ends.before(batch)):
            yield last
        decisions = replayer.push(stream, batch)
        if decisions is None:
            continue
        if schema is None and stream.stats.rows == stream.stats.rejected:
            continue  # until a row is taken, the types of the decisions may yet change
        schema = schema or decisions.schema
        if decisions.schema != schema:
            name = next(old.name for old, new in zip(schema, decisions.schema, strict=True) if old != new)
            raise DataError(f'column "{name}": it had only nulls in training and at first. Give it a type.')
        yield decisions
    flushed = stream.flush()
    warn_of(stream.stats.input_faults)
    warn_if_nothing_passed(stream)
    yield flushed
