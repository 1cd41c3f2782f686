"""A stream: rows in, decisions out, and all the state between them."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from framefold._support.interrupts import raise_if_interrupt
from framefold._support.steps import StepTable
from framefold.engine.causes import Rejection
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import PEEK
from framefold.engine.soundness import check_counts
from framefold.errors import FileError, StreamError, whole
from framefold.io.archive import SNAPSHOT
from framefold.io.cells.values import key_array
from framefold.io.conforming import Conformer
from framefold.io.rejections import OnRejected
from framefold.io.row_schema import check_types, load_types, save_types
from framefold.io.tables import RawRows, raw_rows
from framefold.parts import Arrays, Label
from framefold.parts.columns import Need
from framefold.pipeline.decision import Decision
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.ingest import Ingest
from framefold.pipeline.input_check.log import InputFault
from framefold.pipeline.monitoring.drift import Drift
from framefold.pipeline.monitoring.health import FaultyKeys
from framefold.pipeline.monitoring.key_faults import KeyFault
from framefold.pipeline.monitoring.tally import Confidence
from framefold.pipeline.overrides import Setup
from framefold.pipeline.resuming import adapt_saved_state, recorded
from framefold.pipeline.stages import Stages
from framefold.pipeline.swapping.state import carry_state
from framefold.pipeline.swapping.succession import Successor, following_setup, refuse

Result = TypeVar("Result")
_IN_USE = "a stream cannot be used from inside its own on_rejected. Collect the rows there."


@dataclass(frozen=True)
class Stats:
    """What a stream has seen. `rows` = `used` + `waiting` + `repeated` + `rejected`; a burst is one row."""

    rows: int
    used: int
    waiting: int
    repeated: int
    rejected: int
    rejections: dict[str, int]
    """The rejected rows by cause."""
    missing_readings: int
    keys: int
    state_bytes: int
    decisions: int
    gaps: int = 0
    """Serials that were skipped and have not been used since. They are counted only with `input.consecutive`."""
    input_faults: tuple[InputFault, ...] = ()
    """The first hundred ways in which a key's column was unlike training, and so got no label."""
    labels: dict[Label, int] = field(default_factory=dict)
    """The decisions by label. With `reasons`, they add up to `decisions`."""
    reasons: dict[str, int] = field(default_factory=dict)
    """The decisions that have no label, by reason."""
    confidence: Confidence = field(default_factory=Confidence)
    alarms: int = 0
    """How many separate alarms have been raised."""
    drift: dict[str, Drift] = field(default_factory=dict)
    """For each number column, how its recent readings differ from those of training."""
    faulty_keys: dict[str, FaultyKeys] = field(default_factory=dict)
    """The live keys that are faulty now, by cause: `alarm`, `missing`, `silent`, or why their input gets no label."""
    key_faults: tuple[KeyFault, ...] = ()
    """The latest hundred ways in which a key's rows lacked a reading, misspelt a field or were rejected."""


class Stream:
    """Made by `Model.stream`. Calls from several threads take turns."""

    def __init__(
        self,
        setup: Setup,
        fingerprint: str,
        columns: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        saved: tuple[dict[str, Any], Arrays] | None = None,
        workers: int = 1,
    ) -> None:
        pipeline, recipe = setup.pipeline, setup.recipe
        if isinstance(columns, Mapping):
            recipe = recipe.requiring([*columns, *columns.values()])
        self.recipe = recipe
        """The model's recipe, with all that was set for this stream."""
        self.position: Any = None
        """The place in the source that the snapshot was given, if this stream was restored from one."""
        self._setup, self._pipeline, self._fingerprint = setup, pipeline, fingerprint
        self._columns = dict(columns) if isinstance(columns, Mapping) else columns
        self._on_rejected, self._workers = on_rejected, whole("workers", workers, 1)
        newcomers = saved[0].get("newcomers", ()) if saved else ()
        self._stages = stages = Stages(
            pipeline, fingerprint, recipe, columns, on_rejected, self._workers, monitored=True, newcomers=newcomers
        )
        assert stages.health
        self._health = stages.health
        self._ingest, self._decider, self._output = stages.ingest, stages.decider, stages.output
        self._builder, self._sequencer = stages.ingest.builder, stages.ingest.sequencer
        self._steps = stages.ingest.steps
        self._lock = threading.RLock()
        self._refusal = ""
        """Why the stream cannot be used just now, if it cannot."""
        self._silent_since = 0
        if saved:
            self._restore(*saved)

    @property
    def schema(self) -> pa.Schema:
        """The Arrow schema of decisions. The types of key, times and kept columns follow the first rows."""
        return self._output.schema

    @property
    def needs(self) -> dict[str, Need]:
        """The columns that it reads, as the data calls them."""
        return dict(self._ingest.needs)

    @property
    def looks_back(self) -> bool:
        """Whether a key's earlier rows can change a decision: through its window, a transform, frames or a rule.

        >>> from framefold.testing.samples import sensor_model, text_model
        >>> sensor_model().stream().looks_back, text_model().stream().looks_back
        (True, False)
        """
        with self._lock:
            return self._sequencer.slots.has_state(("branch", "transform", "rule", "held"))

    @property
    def overrides(self) -> dict[str, Any]:
        """Its `window`, `limits`, `transforms` and `decision` as JSON, from which `Model.stream` makes its like."""
        return self._setup.tables()

    def conform(self, rows: Any) -> tuple[pa.RecordBatch, list[Rejection]]:
        """Rows from sources that do not agree on types, as a batch whose types depend on the model alone.

        `rows` is a list of dicts, such as parsed JSON, or a table. Those that do not fit are left out, and come back
        as rejections. Keys become text, a field that is absent is null, and "acc.x" also reaches into an inner dict.
        Nothing changes but `stats.key_faults`.

        >>> from framefold.testing.samples import sensor_model
        >>> rows = [{"pump": 7, "second": 0, "vibration": "0.5"}, {"pump": 7, "second": 1, "vibration": "loud"}]
        >>> batch, rejections = sensor_model().stream().conform(rows)
        >>> batch["vibration"].to_pylist(), rejections[0].row
        ([0.5], 1)
        """
        batch, rejections = self._conformer(rows)
        with self._lock:
            self._health.note_rejected(rejections)
            if isinstance(rows, list) and (rejections or any(column.null_count for column in batch.columns)):
                self._health.note_spelling(rows, list(self._ingest.needs))
        return batch, rejections

    def push(self, batch: Any) -> pa.RecordBatch:
        """Take a table or a list of dicts, with rows of any keys, and give the decisions that they completed.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().stream().push(sensor_log("e")[:25])["end_row"].to_pylist()
        [10, 20]
        """
        if type(batch) is pa.RecordBatch:
            return self._exclusively(self._decided, Ingest.push_batch, batch)
        rows = raw_rows(batch, self._ingest.needs)
        if isinstance(batch, list) and rows.lacks_fields:
            return self._exclusively(self._push_uneven, batch, rows)
        return self._exclusively(self._decided, Ingest.push, rows)

    def push_row(self, row: Mapping[str, Any]) -> list[Decision]:
        """Take one row, and give the decisions that it completed.

        >>> from framefold.testing.samples import text_model
        >>> [decision.label for decision in text_model().stream().push_row({"text": "win cash"})]
        ['spam']
        """
        with self._lock:  # as `_exclusively`, whose calls would add a third to the time of a row
            if self._refusal:
                raise StreamError(self._refusal)
            try:
                self._refusal = _IN_USE
                self._ingest.push_row(row)
                decisions = self._output.objects()
                if self._steps.large:
                    self._steps.trim()
            except BaseException as error:
                self._note_failure(error)
                raise_if_interrupt(error)
                raise
            self._refusal = ""
            return decisions

    def advance(self, time: Any, keys: Iterable[Any] | None = None) -> pa.RecordBatch:
        """Declare that no row before `time` will come, for these live keys or for all. Gives what is then due.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream(window={"kind": "sliding", "size": "10s"})
        >>> none_yet = stream.push(sensor_log("e")[:8])
        >>> stream.advance(10)["frames"].to_pylist()
        [8]
        """
        if not self.recipe.input.time:
            raise StreamError("advance needs a time column. Set input.time, or use close or flush.")
        moment = self._ingest.converter.columns[self._builder.names[self.recipe.input.time]].instant(time)
        one = isinstance(keys, str | bytes | Mapping) or not isinstance(keys, Iterable)
        chosen = None if keys is None else self._ingest.keys_of([keys] if one else list(keys))
        return self._exclusively(self._decided, Ingest.advance, moment, chosen)

    def close(self, key: Any = None, *more: Any) -> pa.RecordBatch:
        """End the run of a key, or of several, and forget it. Gives its last decisions.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.close("e")["frames"].to_pylist()
        [5]
        """
        return self._exclusively(self._decided, Ingest.close, self._ingest.keys_of([key, *more]))

    def close_idle(self, since: int) -> pa.RecordBatch:
        """Close the keys that have had no row since `stats.rows` was `since`. Gives their last decisions.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.close_idle(stream.stats.rows)["key"].to_pylist()
        ['e']
        """
        return self._exclusively(self._decided, Ingest.close_idle, whole("since", since, 0))

    def mark_silent(self, since: int) -> None:
        """List the keys that have had no row since `stats.rows` was `since` in `stats.faulty_keys`, as `silent`.

        They keep all their state, and each leaves the list with its next row. Snapshots do not hold the list.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.mark_silent(stream.stats.rows)
        >>> stream.stats.faulty_keys["silent"].names
        ('e',)
        """
        with self._lock:
            self._silent_since = min(whole("since", since, 0), self._sequencer.arrived)

    def flush(self) -> pa.RecordBatch:
        """Close every key. The stream can be used again.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.flush()["complete"].to_pylist()
        [False]
        """
        return self._exclusively(self._decided, Ingest.close, None)

    def peek(self, key: Any = None) -> Decision | None:
        """The decision so far of a key's next window, or None if that has no rows. Nothing changes.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.peek("e").label
        'idle'
        """
        return self._exclusively(self._peek, key)

    @property
    def stats(self) -> Stats:
        with self._lock:
            sequencer, rejections = self._sequencer, dict(self._ingest.rejections.counts)
            waiting, rejected = sequencer.waiting.count, sum(rejections.values())
            health = self._health
            return Stats(
                rows=sequencer.arrived,
                used=sequencer.arrived - waiting - sequencer.repeated - rejected,
                waiting=waiting,
                repeated=sequencer.repeated,
                rejected=rejected,
                rejections=rejections,
                missing_readings=int(self._ingest.missing[0]),
                keys=self._sequencer.slots.count,
                state_bytes=sequencer.nbytes(),
                decisions=self._output.count,
                gaps=sequencer.serials.gaps if self.recipe.input.consecutive else 0,
                input_faults=self._decider.input_faults,
                labels=health.tally.labels,
                reasons=health.tally.reasons,
                confidence=health.tally.confidence,
                alarms=health.alarms,
                drift=health.drift.drift if health.drift else {},
                faulty_keys=health.faulty_keys(silent=sequencer.idle_slots(self._silent_since)),
                key_faults=health.faults.listed,
            )

    def gaps(self) -> list[tuple[Any, int]]:
        """The live keys that have a share in `stats.gaps`, each with its share.

        >>> from framefold.testing.samples import sensor_model
        >>> sensor_model().stream().gaps()
        []
        """
        with self._lock:
            if not self.recipe.input.consecutive:
                return []
            counts = self._sequencer.serials.counters.rows["gaps"][: self._sequencer.slots.count]
            slots = np.flatnonzero(counts).astype(np.int32)
            keys = [None] * len(slots)
            if fields := [pa.field(name, self._builder.types[f"key/{name}"]) for name in self.recipe.input.key]:
                keys = key_array(self._sequencer.keys.names.get(slots), fields).to_pylist()
            return list(zip(keys, counts[slots].tolist(), strict=True))

    def snapshot(self, position: Any = None) -> bytes:
        """All the state, for `Model.stream(snapshot=...)`. `position` is any JSON value: your place in the source.

        >>> from framefold.testing.samples import sensor_model
        >>> saved = sensor_model().stream().snapshot(position={"offset": 5})
        >>> sensor_model().stream(snapshot=saved).position
        {'offset': 5}
        """
        try:
            json.dumps(position, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise StreamError(f"position: {error}. Give numbers, text, lists and dicts.") from None
        return self._exclusively(self._snapshot, position)

    def swap(self, model: Successor) -> None:
        """Carry on under an updated model, with open windows, serials and the state of rules kept.

        A new class competes only in windows that begin from now on. A model that cannot take over raises
        `StreamError`, with the cause, and nothing changes.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> stream = sensor_model().stream()
        >>> none_yet = stream.push(sensor_log("e")[:5])
        >>> stream.swap(sensor_model().update(sensor_log("f")[:100]))
        >>> stream.push(sensor_log("e")[5:10])["frames"].to_pylist()
        [10]
        """
        if not isinstance(getattr(model, "pipeline", None), Pipeline):
            raise StreamError(f"swap: expected a model, found {type(model).__name__}. For a file, use framefold.load.")
        self._exclusively(self._swap, model)

    @cached_property
    def _conformer(self) -> Conformer:
        return Conformer(self.recipe, self._pipeline.row_schema, self._ingest.names, self._ingest.converter.conventions)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream cannot be copied or pickled. Take its snapshot, and give that to Model.stream.")

    def _exclusively(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """Run an action under the lock. The stream is marked as in use meanwhile, so `on_rejected` cannot call it."""
        with self._lock:
            if self._refusal:
                raise StreamError(self._refusal)
            self._sequencer.note_unchanged()
            try:
                self._refusal = _IN_USE
                result = action(*arguments)
            except BaseException as error:
                self._note_failure(error)
                raise_if_interrupt(error)
                raise
            self._refusal = ""
            return result

    def _note_failure(self, error: BaseException) -> None:
        """The stream stays usable if the call failed before it changed any state. Otherwise it refuses all calls."""
        if isinstance(error, Exception) and not self._sequencer.has_changed:
            self._refusal = ""
            return
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        self._refusal = (
            f"this stream failed in mid-push ({cause}), so its state is not whole. "
            "Make a new one, from the last snapshot if there is one."
        )

    def _decided(self, call: Callable[..., None], *arguments: Any) -> pa.RecordBatch:
        """Call a method of `Ingest`, and give the decisions that it completed.

        The method comes unbound, as a swap may replace the stages while its caller waits for the lock.
        """
        self._output.start_batch()
        call(self._ingest, *arguments)
        batch = self._output.batch()
        self._steps.trim()
        return batch

    def _push_uneven(self, dicts: list[Any], rows: RawRows) -> pa.RecordBatch:
        """Push dicts of which some lack a field, and note any whose field is only misspelt."""
        decisions = self._decided(Ingest.push, rows)
        self._health.note_spelling(dicts, list(self._ingest.needs))
        return decisions

    def _swap(self, model: Successor) -> None:
        """The state goes into another stream, whose stages this one takes only once nothing can fail."""
        setup = following_setup(self._setup, model)
        with SNAPSHOT.opened(self._snapshot(self.position), "snapshot") as saved:
            header, arrays = saved
        carry_state(header, arrays, self._setup, setup)
        try:
            following = Stream(setup, model.fingerprint, self._columns, self._on_rejected, saved, self._workers)
        except FileError as error:
            refuse(f"it keeps another state for each key ({error})")
        following._lock, following._refusal = self._lock, self._refusal
        following._silent_since = self._silent_since
        self.__dict__ = following.__dict__

    def _peek(self, key: Any) -> Decision | None:
        found = self._sequencer.slots_of(self._ingest.keys_of([key]))
        if not len(found):
            return None
        steps, piece = self._peeking
        piece.slots.rows, piece.marks.rows, piece.times.rows = found, np.full(1, PEEK, np.uint8), np.zeros(1, np.int64)
        steps.run()
        decisions = self._output.objects()
        steps.trim()
        return decisions[0] if decisions else None

    @cached_property
    def _peeking(self) -> tuple[StepTable, PieceBuffers]:
        steps, piece = StepTable(), self._stages.new_piece()
        with self._decider.each_block(steps, piece, peeking=True) as decisions:
            self._output.add_steps(steps, decisions, peeking=True)
        return steps, piece

    def _snapshot(self, position: Any) -> bytes:
        counts, arrays = self._sequencer.save()
        header = {
            "model": self._fingerprint,
            **recorded(self._setup),
            "position": position,
            "types": save_types(self._builder.types) if self._builder.settled else None,
            "counts": {
                **counts,
                "missing": int(self._ingest.missing[0]),
                "decisions": self._output.count,
                "seen": self._decider.engine.schedule.seen,
            },
            "rejections": self._ingest.rejections.counts,
            "input_faults": self._decider.input_check.log.save() if self._decider.input_check else [],
            "health": self._health.save(),
            "log_day": self._ingest.years and self._ingest.years.save(),
        }
        if newcomers := self._decider.newcomers:
            header["newcomers"] = newcomers.places.tolist()
        return b"".join(SNAPSHOT.pack(header, arrays))

    def _restore(self, header: dict[str, Any], arrays: Arrays) -> None:
        counts = header["counts"]
        check_counts(counts)
        check_counts(header["rejections"])
        adapt_saved_state(header, arrays, self._setup, self._sequencer.slots)
        self._decider.convert_saved(arrays)
        self._health.restore(header.get("health"), arrays)
        self._sequencer.restore(counts, arrays)
        if check := self._decider.input_check:
            check.log.restore(header["input_faults"])
        self._ingest.missing[0], self._output.count = int(counts["missing"]), int(counts["decisions"])
        self._decider.engine.schedule.seen = int(counts["seen"])
        self._ingest.rejections.counts.update(header["rejections"])
        self.position = header["position"]
        if self._ingest.years:
            self._ingest.years.restore(header.get("log_day"))
        if header["types"]:
            types = load_types(header["types"])
            check_types(types, self.recipe)
            self._ingest.settle(types)
        self._ingest.check_restored()
        self._decider.check_restored(self._sequencer.slots.count, self._builder.types)
        if fields := [pa.field(name, self._builder.types[f"key/{name}"]) for name in self.recipe.input.key]:
            key_array(self._sequencer.keys.all_names(), fields).validate(full=True)
