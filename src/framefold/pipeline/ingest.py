"""The one way that rows are taken in, for streams and training alike: convert, order, cut into pieces, free keys."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Doubles2, Longs, Out
from framefold._support.steps import StepTable, step
from framefold.engine.arrival_buffers import Arrivals
from framefold.engine.causes import Rejection
from framefold.engine.key_buffers import KeyColumn
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.pieces import BURST, STARTS_MESSAGE, Piece
from framefold.engine.sequencer import Sequencer, Shape
from framefold.engine.slots import Slots
from framefold.engine.soundness import check_sequencer
from framefold.errors import DataError, suggest
from framefold.io.arrivals import ArrivalBuilder
from framefold.io.arrow_batches import ArrowBatches
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.cells.sentinels import Sentinels
from framefold.io.cells.values import Fault
from framefold.io.column_names import renamed
from framefold.io.logs.times_of_day import with_times_of_day
from framefold.io.rejections import OnRejected, Rejections
from framefold.io.row_schema import RowSchema
from framefold.io.single_rows import SingleRows
from framefold.io.tables import RawRows, raw_rows, row_fields
from framefold.pipeline.early_transforms import early_stages
from framefold.pipeline.monitoring.health import Health
from framefold.pipeline.transforms import transform_stages
from framefold.recipe import Recipe

Consumer: TypeAlias = Callable[[Iterator[Piece]], object]
"""Takes every piece of a call. Slots move once it returns, so it must not keep any."""


class Ingest:
    """The first half of a stream: from rows as they came to pieces of ordered, transformed rows.

    It holds the table of steps. Once every stage has declared its state, call either `each_piece` or `hand_pieces_to`,
    once, to fill that table. If a push raises, `sequencer.has_changed` says whether the state had begun to change.
    """

    def __init__(
        self,
        slots: Slots,
        recipe: Recipe,
        row_schema: RowSchema,
        renames: Mapping[str, str] | None = None,
        on_rejected: OnRejected | None = None,
        more_cells: Sequence[str] = (),
        grows: bool = False,
    ) -> None:
        needs = recipe.for_messages(row_schema.needs(recipe))
        self.names = renamed(list(needs), renames or {})
        """What the data calls each column of the recipe."""
        self.needs = {self.names[name]: need for name, need in needs.items()}
        conventions = Conventions(recipe.log, recipe.input.time_unit)
        self.years = conventions.years
        self._early = early_stages(recipe, self.names, conventions)
        if self._early:
            recipe = recipe.after_early_transforms()
            needs = recipe.for_messages(row_schema.needs(recipe))
        names = {name: self.names.get(name, name) for name in needs}
        self.converter = Converter({names[name]: need for name, need in needs.items()}, conventions)
        self.converter.load_kernels()
        self.builder = builder = ArrivalBuilder(recipe, row_schema, names, conventions)
        self.sentinels = Sentinels(recipe.log, row_schema.widths)
        self.rejections = Rejections(recipe, on_rejected)
        given, width = recipe.input, sum(row_schema.widths.values())
        rate = given.sample_rate if given.time else None
        shape = Shape(
            width=width,
            cells=[*builder.cells, *more_cells],
            has_times=bool(given.time),
            has_serials=bool(given.serial),
            burst_width=len(builder.burst),
            sample_rate=rate,
            has_slow_columns=bool(row_schema.slow_columns),
            merges_bursts=bool(given.time) and any(each.needs_time for each in recipe.transforms),
            max_missing=given.max_missing if given.consecutive else None,
        )
        self.sequencer = Sequencer(slots, recipe.window, recipe.limits, shape, grows)
        self.sequencer.arrivals.set_types(builder.types)
        self.on_types: list[Callable[[dict[str, pa.DataType]], object]] = []
        """Each is called with the types of keys, times and kept columns whenever they change, before any step runs
        on such rows."""
        self.steps = StepTable()
        self.missing = np.zeros(1, np.int64)
        """One number: how many readings of the pieces have been missing."""
        self.health: Health | None = None
        """If it is set before the table is finished, it watches the rows."""
        self._single_rows = SingleRows(self.converter, builder, self.sequencer.arrivals)
        self._batches = ArrowBatches(self.converter, builder, self.sequencer.arrivals)
        self._has_compiled_ways_in = False
        cells = [cell for cell in shape.cells if cell != BURST] + [STARTS_MESSAGE] * shape.has_slow_columns
        wanted = {name: recipe.frame_columns[name] for name in (*row_schema.frame_widths, *recipe.frame_columns)}
        self._transforms = transform_stages(slots, recipe.transforms, row_schema.widths, wanted, cells)

    @property
    def piece_rows(self) -> int:
        """How many elements a piece has at most. It may be set between calls."""
        return int(self.sequencer.piece_rows[0])

    @piece_rows.setter
    def piece_rows(self, count: int) -> None:
        self.sequencer.piece_rows[0] = max(count, 1)

    def check_restored(self) -> None:
        check_sequencer(self.sequencer, self.builder.types)
        for transform in self._transforms:
            transform.check_restored(self.sequencer.slots.count)

    @contextmanager
    def each_piece(self, for_many: Consumer | None = None) -> Iterator[PieceBuffers]:
        """What is added to `steps` within runs for each piece. A call with several goes to `for_many` instead."""
        self._has_compiled_ways_in = not (self._early or self.converter.half)
        if self._has_compiled_ways_in:
            with self.steps.way_in() as self._row_start:
                self._single_rows.add_steps(self.steps)
            with self.steps.way_in() as self._batch_start:
                self._batches.add_steps(self.steps)
        self._starts = self.sequencer.add_ordering(self.steps)
        if for_many:
            with self.sequencer.when_many_pieces(self.steps):
                self._add_handing(for_many)
        with self._each_piece(self.steps) as piece:
            yield piece
        self.sequencer.add_tidying(self.steps)

    def hand_pieces_to(self, consume: Consumer) -> None:
        """Fill the table so that `consume` gets the pieces of each call, in Python.

        It must not refer to this `Ingest`, as that cycle would keep a dropped stream in memory.
        """
        self._starts = self.sequencer.add_ordering(self.steps)
        self._add_handing(consume)
        self.sequencer.add_tidying(self.steps)

    def push_batch(self, batch: pa.RecordBatch) -> None:
        if not self._push_as_it_is(batch):
            self.convert_and_push(raw_rows(batch, self.needs))

    def push(self, rows: RawRows) -> None:
        if rows.tables:  # before the columns that are not needed are left behind
            rows = with_times_of_day(rows, self.converter)._replace(tables=())
        columns = rows.columns
        are_arrow = self._has_compiled_ways_in and all(isinstance(column, pa.Array) for column in columns.values())
        if not (are_arrow and self._push_as_it_is(pa.RecordBatch.from_arrays([*columns.values()], [*columns]), rows)):
            self.convert_and_push(rows)

    def convert_and_push(self, rows: RawRows, more_cells: Mapping[str, pa.Array] | None = None) -> None:
        with self.years.undone_on_error() if self.years else nullcontext():
            for transform in self._early:
                rows = transform(rows)
            columns, problems = self.converter.convert(with_times_of_day(rows, self.converter).columns)
            arrivals, faults = self.builder.build(columns, problems | rows.problems)
            for name, column in (more_cells or {}).items():
                arrivals.rows.cells[name] = column
                arrivals.types[name] = column.type
            self.push_arrivals(arrivals, faults, rows.row)

    def push_row(self, row: Mapping[str, Any]) -> None:
        """Try the compiled way in first. Its steps pause if the row is rejected, or needs converting after all."""
        if not self._single_rows.pack(row):
            self._convert_row(row)
        elif (paused := self.steps.run(self._row_start)) is None:
            pass
        elif paused == self._starts.commit:
            self._reject([], lambda _: row)
        else:
            self._convert_row(row)

    def push_common_row(self, row: Mapping[str, Any]) -> bool:
        """Push a row by the compiled way alone.

        False if it needs converting, or is rejected. After a rejection nothing is undone, so the state cannot be used
        again.
        """
        return self._single_rows.pack(row) and self.steps.run(self._row_start) is None

    def push_arrivals(self, arrivals: Arrivals, faults: list[Fault], values: Callable[[int], Any]) -> None:
        """`values` gives a row as it came, for `on_rejected`."""
        buffers = self.sequencer.arrivals
        try:
            self._use_types(arrivals.types)
            buffers.set(arrivals)
            if self.steps.run(self._starts.take) is not None:
                self._reject(faults, values)
            if self.sequencer.rejected < arrivals.rows.count:
                self.settle(arrivals.types)
        finally:
            buffers.clear()
            self._use_types(self.builder.types)

    def settle(self, types: dict[str, pa.DataType]) -> None:
        """Take these as the types of the rows so far."""
        if self.builder.settled and types == self.builder.types:
            return
        self.builder.types, self.builder.settled = types, True
        self._use_types(types)
        if self._has_compiled_ways_in:
            self._single_rows.follow_types()
            self._batches.follow_types()

    def keys_of(self, keys: Sequence[Any]) -> KeyColumn:
        """Keys as a caller names them, converted as cells are. With several key columns, each is a tuple or a dict."""
        names = self.builder.input.key
        if not names:
            return KeyColumn()
        with suppress(DataError, pa.ArrowException, KeyError, TypeError):
            rows = [[key] if len(names) == 1 else _parts_of(key, names) for key in keys]
            columns = [
                self.converter.columns[self.builder.names[name]].convert([row[place] for row in rows]).values
                for place, name in enumerate(names)
            ]
            if not any(column.null_count for column in columns):
                return self.builder.key_column(columns)
        raise DataError(f"expected keys with a value for {' and '.join(names)}, found {keys!r:.80}.")

    def advance(self, time: int, keys: KeyColumn | None) -> None:
        self.sequencer.choose_to_advance(time, keys)
        self.steps.run(self._starts.advance)

    def close(self, keys: KeyColumn | None) -> None:
        """End the runs of these keys, or of all."""
        self.sequencer.choose(keys)
        self.steps.run(self._starts.close)

    def close_idle(self, since: int) -> None:
        self.sequencer.choose_idle(since)
        self.steps.run(self._starts.close)

    def _use_types(self, types: dict[str, pa.DataType]) -> None:
        if types != self.sequencer.arrivals.types:
            self.sequencer.arrivals.set_types(types)
            for follow in self.on_types:
                follow(types)

    @contextmanager
    def _each_piece(self, steps: StepTable) -> Iterator[PieceBuffers]:
        with self.sequencer.each_piece(steps) as piece:
            self.sentinels.add_steps(steps, piece.numbers)
            if self.health:
                self.health.watch_arrivals(steps, piece)
            for transform in self._transforms:
                piece = transform.add_steps(steps, piece)
            if piece.numbers.shape[0]:
                steps.add(_count_missing, piece.numbers, self.missing)
                if self.health:
                    self.health.watch_rows(steps, piece, self.missing)
            yield piece

    def _add_handing(self, consume: Consumer) -> None:
        pieces = StepTable()
        with self._each_piece(pieces) as piece:
            pieces.pause()
        self.steps.add(lambda: consume(piece.get() for _ in pieces.pauses()))
        self.steps.add(pieces.trim)

    def _push_as_it_is(self, batch: pa.RecordBatch, rows: RawRows | None = None) -> bool:
        """False, with nothing changed, if the batch needs conversion."""
        if not self._batches.export(batch):
            return False
        try:
            paused = self.steps.run(self._batch_start)
            if paused == self._starts.commit:
                self._reject([], (rows or raw_rows(batch, self.needs)).row)
                return True
            return paused is None
        finally:
            self._batches.release()

    def _reject(self, faults: list[Fault], values: Callable[[int], Any]) -> None:
        """At the pause for rejected rows: refuse the batch, or tell `on_rejected` and take the rest."""
        sequencer = self.sequencer
        try:
            self.rejections.of_batch(sequencer.verdicts(), faults, values, sequencer.behind.rows)
        except Exception:
            sequencer.undo()
            raise
        self.steps.run(self._starts.commit)

    def _convert_row(self, row: Mapping[str, Any]) -> None:
        self.sequencer.note_unchanged()
        if self._early:
            self.convert_and_push(raw_rows([row], self.needs))
            return
        try:
            found = row_fields(row, self.converter.columns)
            if absent := [name for name in self.converter.required if name not in found]:
                hint = suggest(absent[0], map(str, row.keys()))
                raise DataError(f'no column "{absent[0]}".{hint} Give None for a missing reading.')
            rows = RawRows({name: [cell] for name, cell in found.items()}, 1, {}, lambda _: row)
            converted = self.converter.convert(with_times_of_day(rows, self.converter).columns)
            arrivals, faults = self.builder.build(*converted)
        except DataError as error:
            self.rejections.report([Rejection(0, "bad_value", str(error), {})], lambda _: row)
            self.sequencer.count_unread_row()
            return
        self.push_arrivals(arrivals, faults, lambda _: row)


def _parts_of(key: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(key, Mapping):
        return [key[name] for name in names]
    if isinstance(key, str) or len(key) != len(names):
        raise TypeError
    return list(key)


@step
def _count_missing(readings: Doubles2, count: Out[Longs]) -> None:
    missing = 0
    for reading in readings.flat:
        missing += not abs(reading) < np.inf
    count[0] += missing
