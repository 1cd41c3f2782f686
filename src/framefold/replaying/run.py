"""One replay, from logs to an output."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from framefold import FileError, Model, RecipeError, Rejection, StreamError
from framefold._support.cores import cores
from framefold._support.threads import ahead
from framefold.io.logs.finding import is_hidden
from framefold.io.logs.reading import Reading
from framefold.io.writing import APPENDABLE, Writer, format_of
from framefold.parts import Transform
from framefold.pipeline.input_check.log import warn_of
from framefold.pipeline.overrides import Overrides
from framefold.pipeline.replay import FileEnds, LogBatch, Replayer, warn_if_nothing_passed
from framefold.pipeline.sorting import in_time_order
from framefold.replaying.bookmarks import LineExtended
from framefold.replaying.checkpoint import SNAPSHOT_NAME, Checkpoint, Saved, locked_checkpoint
from framefold.replaying.closing import KeyCloser
from framefold.replaying.disorder import advising_on_lateness
from framefold.replaying.log_reader import LogReader, PathLike, PositionedBatch
from framefold.replaying.outputs import AtomicOutput, GrowingOutput
from framefold.replaying.period import Period
from framefold.replaying.position import Job, LogPosition, OutputFile, Position
from framefold.replaying.rejected import rejected_batch
from framefold.replaying.tracking import TrackingReader

_TABLES = [field.name for field in fields(Overrides) if field.name != "transforms"]


class Summary(NamedTuple):
    """What a replay has done, with what it had done before it was resumed."""

    rows: int
    decisions: int
    rejected: int
    resumed_at: int | None
    """How many rows the checkpoint had seen, if there was one."""
    repeated: int = 0
    gaps: int = 0
    """As in a stream's `stats`."""


@dataclass(frozen=True, kw_only=True)
class Replay:
    """How to replay logs to a file.

    >>> from pathlib import Path
    >>> from framefold.replaying import Replay
    >>> from framefold.testing.samples import text_model
    >>> _ = Path("messages.txt").write_text("win cash\\nsee you at lunch\\n")
    >>> replay = Replay(checkpoint="state")
    >>> replay.run(text_model(), ["messages.txt"], "decisions.jsonl").decisions
    2
    >>> replay.run(text_model(), ["messages.txt"], "decisions.jsonl").resumed_at
    2
    """

    format: str | None = None
    """Of the output: arrow, arrows, parquet, csv, tsv or jsonl. By default its name tells."""
    changes: Mapping[str, Mapping[str, Any]] | None = None
    """Settings to change, by table, as `Model.stream` takes them: `{"window": {"hop": 8}}`."""
    transforms: Sequence[Transform | Mapping[str, Any]] = ()
    """These run before the model's own."""
    rejected: PathLike | None = None
    """A file for the rows that cannot be used. Without one, the first is an error."""
    sort: bool = False
    """Put the rows in time order first."""
    since: str | float | datetime | None = None
    """Leave out the decisions that end before this time."""
    until: str | float | datetime | None = None
    """Leave out the rows from this time on."""
    checkpoint: PathLike | None = None
    """A folder to resume from, and to save progress in."""
    checkpoint_seconds: float = 5.0
    """How often to save."""
    follow: threading.Event | None = None
    """Keep reading as the logs grow and are rotated, until this is set."""
    close_after: float | None = None
    """On a pipe or with `follow`, close a key after this many seconds without a row, by the wall clock."""
    workers: int | None = None
    """How many threads score. By default one for each core."""
    progress: Callable[[int, float | None], object] | None = None
    """Called with the rows so far and, where it is known, their share of the logs."""

    def run(self, model: Model, logs: Sequence[PathLike], output: PathLike | Writer) -> Summary:
        """Write the decisions over these files to `output`."""
        if self.follow and self.sort:
            raise StreamError("a log that is followed has no end, so it cannot be sorted. Set window.lateness instead.")
        if self.close_after is not None and not self.close_after > 0:
            raise StreamError(f"close_after: expected more than zero seconds, found {self.close_after}.")
        if self.close_after and self.sort:
            raise StreamError("sorting waits for the end of a log, so no key can be closed sooner. Leave out one.")
        if self.checkpoint and not isinstance(output, str | os.PathLike):
            raise StreamError("a checkpoint needs an output file, as what went to a pipe cannot be taken back. Add -o.")
        if unknown := [name for name in self.changes or {} if name not in _TABLES]:
            raise RecipeError(f'changes: "{unknown[0]}" cannot be changed. Choose from: {", ".join(_TABLES)}.')
        with ExitStack() as stack:
            return _Run(self, model, logs, output, stack).to_the_end()


class _Run:
    def __init__(
        self, options: Replay, model: Model, logs: Sequence[PathLike], output: PathLike | Writer, stack: ExitStack
    ) -> None:
        self._options = options
        self._stack = stack
        self._workers = options.workers or cores()
        self._overrides = Overrides(**options.changes or {}, transforms=options.transforms)
        self._setup = self._overrides.applied_to(model.pipeline, model.plugins)
        self._recipe = self._setup.recipe
        self._period = Period(self._recipe, options.since, options.until)
        paths = _output_paths(output, options.rejected)
        self._reader = self._open_logs(model, logs, list(paths.values()))
        if self._recipe.sorts_logs and not (options.follow or self._reader.pipes):
            self._options = options = replace(options, sort=True)
        job = self._job(model, paths)

        self._checkpoint: Checkpoint | None = None
        self._tracker: TrackingReader | None = None
        saved = None
        if options.checkpoint:
            _check_resumable(self._reader, list(paths.values()))
            self._checkpoint = stack.enter_context(locked_checkpoint(options.checkpoint, options.checkpoint_seconds))
            saved = self._resume(self._checkpoint, job, model)
        elif options.follow and not self._reader.pipes:
            self._tracker = self._track(None)
        self._position = saved.position.model_copy(update={"job": job}) if saved else Position(job=job)
        self._resumed_at = saved.position.rows if saved else None
        self._unsaved = False
        self._in_open_line = False

        self._rejections: list[Rejection] = []
        self._replayer = Replayer(self._rejections.append if options.rejected else None)
        self._stream = model.stream(
            on_rejected=self._replayer.stream_callback,
            snapshot=saved.snapshot if saved else None,
            workers=self._workers,
            **vars(self._overrides),
        )
        # A file that is followed, or read again on resuming, may grow after a later one has begun.
        self._file_ends = None if options.sort or options.checkpoint or options.follow else FileEnds(self._stream)
        self._files = {name: self._open_output(name, path) for name, path in paths.items()}
        self._decisions = self._files["decisions"] if isinstance(output, str | os.PathLike) else output
        self._closer = KeyCloser(self._stream, options.close_after, self._write_closed) if options.close_after else None

    def to_the_end(self) -> Summary:
        follow = self._options.follow
        with ExitStack() as stack:
            if not follow:
                stack.enter_context(advising_on_lateness(self._reader, self._recipe))
            for batch in self._batches(stack):
                self._push(batch)
                if self._closer and batch.batch.rows:
                    self._closer.after_rows(batch.batch.rows)
                self._save_if_due()
                if self._reader.pipes and follow and follow.is_set():
                    break
        # Saved before the flush, so that a log which has grown can be carried on from here.
        self._save()
        if not (follow and self._checkpoint):
            self._write(self._stream.flush())
        if "rejected" in self._files:
            self._files["rejected"].write(rejected_batch([]))  # so that an empty file has its columns
        for file in self._files.values():
            file.finish()
        position, stats = self._position, self._stream.stats
        warn_of(stats.input_faults)
        warn_if_nothing_passed(self._stream)
        return Summary(
            position.rows, position.decisions, position.rejected, self._resumed_at, stats.repeated, stats.gaps
        )

    def _job(self, model: Model, paths: Mapping[str, Path]) -> Job:
        outputs = {}
        for name, path in paths.items():
            chosen = self._options.format if name == "decisions" else None
            outputs[name] = OutputFile(str(path.resolve()), chosen or format_of(path))
        return Job(
            model=model.fingerprint,
            window=self._recipe.window.model_dump(mode="json"),
            log=self._recipe.log.model_dump(mode="json"),
            transforms=[each.settings() for each in self._recipe.transforms],
            decision=self._setup.decision,
            regrouping=self._setup.regrouping,
            sort=self._options.sort,
            since=self._period.since,
            until=self._period.until,
            outputs=outputs,
        )

    def _open_logs(self, model: Model, logs: Sequence[PathLike], outputs: list[Path]) -> LogReader:
        options = self._options
        is_resumed = bool(options.checkpoint and Path(options.checkpoint, SNAPSHOT_NAME).exists())
        needs = model.stream(**vars(self._overrides)).needs
        reading = Reading(needs, self._recipe.log, self._recipe.input.time_unit, model.plugins)
        reader = LogReader(reading, logs, outputs, may_be_empty=is_resumed or options.follow is not None)
        if options.follow:
            if any("://" in str(log) for log in logs):
                raise FileError("only files on a disk can be followed. Mount the store, or use framefold serve.")
            if reader.pipes and len(logs) > len(reader.pipes):
                raise FileError(f"{reader.pipes[0].name}: a pipe cannot be followed with other logs. Give it alone.")
            reader.total_bytes = 0
        elif options.close_after and not reader.pipes:
            remedy = "Add --follow, or end runs by the log's own times with window.max_gap."
            raise StreamError(f"closing keys by the wall clock is for a pipe or a log that is followed. {remedy}")
        return reader

    def _resume(self, checkpoint: Checkpoint, job: Job, model: Model) -> Saved | None:
        """Load the checkpoint, and find its place in the logs."""
        saved = checkpoint.load(job, model)
        try:
            self._tracker = self._track(saved)
            # Following cannot go back later, when the line is extended, so it goes back now.
            goes_back = self._options.follow is not None and self._tracker.ends_in_open_line
        except LineExtended:
            if not checkpoint.has_fallback:
                raise
            goes_back = True
        if goes_back and checkpoint.has_fallback:
            checkpoint.fall_back()
            return self._resume(checkpoint, job, model)
        assert self._tracker is not None
        if saved and self._options.sort:
            self._tracker.check_unchanged()
            self._tracker = self._track(None)
        return saved

    def _track(self, saved: Saved | None) -> TrackingReader:
        position = saved.position.logs if saved else LogPosition()
        return TrackingReader(self._reader, position, self._options.follow, self._on_idle)

    def _open_output(self, name: str, path: Path) -> AtomicOutput | GrowingOutput:
        format = self._position.job.outputs[name].format
        if self._checkpoint:
            spool = self._checkpoint.folder / f".{name}.arrows"
            return self._stack.enter_context(GrowingOutput(path, format, spool, self._position.outputs.get(name)))
        if (self._options.follow or self._options.close_after) and format in APPENDABLE:
            return self._stack.enter_context(GrowingOutput(path, format, path))
        return self._stack.enter_context(closing(AtomicOutput(path, format)))

    def _batches(self, stack: ExitStack) -> Iterator[PositionedBatch]:
        on_idle = self._closer.when_caught_up if self._closer else None
        batches = self._tracker.batches() if self._tracker else self._reader.batches(on_idle)
        if self._options.sort:
            batches = self._sorted(batches, self._position.logs.sorted_rows)
        may_wait = self._options.follow or self._reader.pipes
        return batches if may_wait or self._workers == 1 else stack.enter_context(closing(ahead(batches)))

    def _sorted(self, batches: Iterator[PositionedBatch], replayed: int | None) -> Iterator[PositionedBatch]:
        """On resuming, the rows that could not be read and the first `replayed` of the others are left out."""
        end_of_logs = LogPosition()

        def read_through() -> Iterator[LogBatch]:
            nonlocal end_of_logs
            for each in batches:
                end_of_logs = each.position or end_of_logs
                yield each.batch

        count = 0
        for batch in in_time_order(read_through(), self._recipe):
            if batch.unreadable:
                if replayed is None:
                    yield PositionedBatch(batch)
                continue
            is_new = np.arange(count, count + batch.size) >= (replayed or 0)
            count += batch.size
            if is_new.any():
                yield PositionedBatch(batch.filter(is_new), replace(end_of_logs, sorted_rows=count))

    def _push(self, positioned: PositionedBatch) -> None:
        if positioned.batch.size:
            self._keep_fallback(positioned.from_open_line)
        batch = self._period.rows(positioned.batch)
        if self._file_ends and (last := self._file_ends.before(batch)):
            self._write(last)
        decisions = self._replayer.push(self._stream, batch)
        if decisions is not None and decisions.num_rows:
            self._write(decisions)
        if self._rejections:
            if batch.unreadable:  # these were reported first
                self._rejections.sort(key=lambda rejection: rejection.row)
            self._files["rejected"].write(rejected_batch(self._rejections))
        self._position.rows += batch.size
        self._position.rejected += len(self._rejections)
        self._rejections.clear()
        if positioned.position:
            self._move_to(positioned.position)
        if self._options.progress and positioned.batch.size:
            self._options.progress(self._position.rows, None if self._options.sort else self._reader.share_read())

    def _keep_fallback(self, from_open_line: bool) -> None:
        """Before rows are pushed: save the fallback if they are the first of an open line, and drop it once past."""
        if self._checkpoint and not from_open_line:
            self._checkpoint.drop_fallback()
        elif self._checkpoint and not self._in_open_line:
            self._checkpoint.save_fallback(self._stream, self._marked_position())
        self._in_open_line = from_open_line

    def _write(self, decisions: pa.RecordBatch) -> None:
        wanted = self._period.decisions(decisions)
        self._decisions.write(wanted)
        self._position.decisions += wanted.num_rows

    def _write_closed(self, decisions: pa.RecordBatch) -> None:
        if decisions.num_rows:
            self._write(decisions)
        self._unsaved = True

    def _move_to(self, position: LogPosition) -> None:
        self._unsaved = self._unsaved or position != self._position.logs
        self._position.logs = position

    def _on_idle(self, position: LogPosition) -> None:
        self._move_to(position)
        if self._closer:
            self._closer.when_caught_up()
        self._save_if_due()

    def _save_if_due(self) -> None:
        if self._checkpoint and self._checkpoint.is_due:
            self._save()

    def _save(self) -> None:
        if self._checkpoint and self._unsaved:
            self._checkpoint.save(self._stream, self._marked_position())
            self._unsaved = False

    def _marked_position(self) -> Position:
        """The position, once all that was written before it is on the disk."""
        marks = {name: file.mark() for name, file in self._files.items() if isinstance(file, GrowingOutput)}
        return self._position.model_copy(update={"outputs": marks})


def _output_paths(decisions: PathLike | Writer, rejected: PathLike | None) -> dict[str, Path]:
    outputs = {"decisions": decisions, "rejected": rejected}
    paths = {name: Path(output) for name, output in outputs.items() if isinstance(output, str | os.PathLike)}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise FileError(f"{decisions}: decisions and rejected rows cannot share a file. Give each its own.")
    return paths


def _check_resumable(reader: LogReader, outputs: list[Path]) -> None:
    for log, output in product(reader.logs, outputs):
        folder = Path(log).resolve()
        if output.resolve().is_relative_to(folder) and not is_hidden(str(output.resolve()), str(folder)):
            raise FileError(f"{output}: on resuming it would be taken for a log. Write it outside {log}.")
    for pipe in reader.pipes:
        raise FileError(f"{pipe.name}: a pipe cannot be read again, so it cannot be resumed. Save it to a file.")
