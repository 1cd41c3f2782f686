"""Decisions as users get them: an Arrow batch, or Python objects with the same values."""

import json

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Longs, Out
from framefold._support.steps import RowBytes, StepTable, step
from framefold.engine.settings import Window
from framefold.engine.slots import SlotBytes
from framefold.io.building.builder import BatchBuilder
from framefold.io.tables import no_rows
from framefold.parts import Label
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.decision import Decision
from framefold.pipeline.decision_records import BYTES, COUNT, FIRST_LABEL, RecordLayout, Records
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.output_columns import Types, columns_of

_TOTAL, _BATCHING = range(2)
"""The words of an output's state."""
_new = object.__new__


class Output:
    """Collects a stream's decisions. Take them by `objects`, `labels` or `batch` before any table is trimmed."""

    def __init__(self, pipeline: Pipeline, fingerprint: str, window: Window, types: Types, keys: SlotBytes) -> None:
        self._builder, layout = BatchBuilder(), RecordLayout()
        self._columns = list(columns_of(pipeline, window, keys, self._builder, layout))
        self._records = Records(layout, keys, has_keys=bool(pipeline.recipe.input.key))
        self._summary, self._record_data = self._records.summary, self._records.data
        self._labels = (*pa.array(pipeline.classes, pipeline.row_schema.types["label"]).to_pylist(), None)
        self._metadata = {"classes": json.dumps(pipeline.classes), "fingerprint": fingerprint}
        self._state = np.zeros(2, np.int64).data
        self._batching = False
        self.set_types(types)

    @property
    def count(self) -> int:
        """How many decisions there have been, without peeks."""
        return self._state[_TOTAL]

    @count.setter
    def count(self, count: int) -> None:
        self._state[_TOTAL] = count

    def set_types(self, types: Types) -> None:
        """Call it before the steps run for rows of these types, with no decision left to take."""
        for column in self._columns:
            column.set_types(types)
        self.schema = pa.schema([(column.name, column.type) for column in self._columns], self._metadata)
        self.empty = no_rows(self.schema)
        stored = pa.schema([(each.name, each.stored_type or each.type) for each in self._columns], self._metadata)
        self._builder.describe(stored, [node for column in self._columns for node in column.nodes])
        self._is_stored_whole = stored == self.schema
        self._readers = {column.name: column.read for column in self._columns}

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers, peeking: bool = False) -> None:
        """The steps that collect a block of decisions. A peek is taken by `objects`."""
        state = np.asarray(self._state)
        if peeking:
            self._records.add_steps(steps, decisions)
            return
        with steps.when(_count_for_batch, decisions.label, state):
            self._builder.add_rows(steps, decisions.label)
            for column in self._columns:
                column.add_steps(steps, decisions)
        with steps.when(_wants_records, state):
            self._records.add_steps(steps, decisions)

    def start_batch(self) -> None:
        """Call this before the steps run, if `batch` is to take the decisions. If they then fail, no harm is done."""
        self._state[_BATCHING] = self._batching = True

    def batch(self) -> pa.RecordBatch:
        self._state[_BATCHING] = self._batching = False
        if not self._builder.rows[0]:
            return self.empty
        stored = self._builder.take()
        if self._is_stored_whole:
            return stored
        arrays = [
            column.converted(array) if column.stored_type else array
            for column, array in zip(self._columns, stored.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def objects(self) -> list[Decision]:
        summary = self._summary
        count = summary[COUNT]
        if not count and not self._batching:
            return []
        if count != 1:
            return self._many_objects()
        summary[COUNT] = 0
        decision = _new(Decision)
        decision._framefold_record = self._record_data.text[: summary[BYTES]], self._readers
        decision.label = self._labels[summary[FIRST_LABEL]]
        return [decision]

    def labels(self) -> list[Label | None]:
        """Of the decisions that `objects` would give."""
        summary = self._summary
        count = summary[COUNT]
        if not count:
            return [decision.label for decision in self.objects()]
        summary[COUNT] = 0
        if count == 1:
            return [self._labels[summary[FIRST_LABEL]]]
        return [self._labels[code] for code in self._records.all_labels()]

    def _many_objects(self) -> list[Decision]:
        if not self._summary[COUNT]:  # a push failed before it took its batch
            return [Decision(**columns) for columns in self.batch().to_pylist()]
        self._summary[COUNT] = 0
        decisions = []
        for record in self._records.all_records():
            decision = _new(Decision)
            decision._framefold_record = record, self._readers
            decisions.append(decision)
        return decisions


@step
def _count_for_batch(block: RowBytes, state: Out[Longs]) -> bool:
    """Count the decisions, and give whether they go in a batch."""
    state[_TOTAL] += len(block)
    return bool(state[_BATCHING])


@step
def _wants_records(state: Longs) -> bool:
    return not state[_BATCHING]
