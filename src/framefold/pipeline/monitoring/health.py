"""All that a stream monitors, and where its steps join those that decide."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Out
from framefold._support.steps import StepTable, step
from framefold._text import shortened
from framefold.engine.causes import Rejection
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.slots import Slots
from framefold.engine.soundness import check_counts
from framefold.errors import DataError
from framefold.io.tables import row_fields
from framefold.parts import Array, Arrays
from framefold.parts.decision_buffers import DecisionBuffers, Windows
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.input_check.faults import REASONS
from framefold.pipeline.monitoring.drift import DriftMeter
from framefold.pipeline.monitoring.key_faults import LONGEST_KEY, KeyFaults
from framefold.pipeline.monitoring.missing import EmptyRows, MissingColumns
from framefold.pipeline.monitoring.spelling import misspelt
from framefold.pipeline.monitoring.tally import Tally

MOST_NAMED = 20
_FAULTS = ("no_evidence", *REASONS)
"""The reasons that show a key to be faulty. A key's state is its latest window's place among them, from 1."""
_USUALLY_PRESENT = 0.8
"""A column that fewer of the training rows had is not missed."""


class FaultyKeys(NamedTuple):
    """The live keys that have one fault now."""

    keys: int
    """How many there are."""
    names: tuple[str, ...]
    """Up to 20 of them, as text."""


class Health:
    def __init__(self, slots: Slots, pipeline: Pipeline, name_of: Callable[[int], str | None]) -> None:
        """`name_of` gives the key in a slot."""
        self._slots, self._name_of = slots, name_of
        self.tally, self.faults = Tally(pipeline.context), KeyFaults()
        self.drift = pipeline.drift_reference and DriftMeter(
            pipeline.drift_reference, pipeline.row_schema.number_names()
        )
        self._missing = MissingColumns(slots, "health/missing", expected_columns(pipeline), self.faults, name_of)
        may_drop_rows = any(each.changes_rows or each.holds_rows for each in pipeline.recipe.later_transforms)
        self._empty = EmptyRows(slots, self.faults, name_of) if may_drop_rows and pipeline.row_schema.widths else None
        self._fault, self._alarm = slots.array("health/fault", np.uint8), slots.array("health/alarm", np.uint8)
        self._has_alarms = any(rule.columns.get("alarm") == (False, True) for rule in pipeline.rules)
        self._alarms = np.zeros(1, np.int64)
        faults = _FAULTS if not pipeline.context.tokens else (None, *REASONS)  # text with no known word is ordinary
        codes = [faults.index(reason) + 1 if reason and reason in faults else 0 for reason in pipeline.reasons]
        self._fault_codes = np.array(codes, np.uint8)
        self.key_columns: Sequence[str] = ()
        """As the data calls them."""

    def watch_arrivals(self, steps: StepTable, piece: PieceBuffers) -> None:
        """Before the transforms."""
        if self._empty:
            self._empty.add_piece(steps, piece)

    def watch_rows(self, steps: StepTable, piece: PieceBuffers, missing: Array) -> None:
        """After the transforms. `missing` is the count of missing readings."""
        if self.drift:
            self.drift.add_steps(steps, piece.numbers)
        self._missing.add_steps(steps, piece, missing)

    def watch_windows(self, steps: StepTable, decisions: DecisionBuffers) -> None:
        """Before any rule."""
        steps.add(_note_faults, decisions.windows, decisions.reason, self._fault_codes, self._fault)

    def watch_rule(self, steps: StepTable, decisions: DecisionBuffers, columns: Mapping[str, Any]) -> None:
        """Straight after the rule that adds these columns, so that no later one can hold an alarm back."""
        if self._has_alarms and "alarm" in columns:
            steps.add(_note_alarms, decisions.windows, decisions.added["alarm"], self._alarm, self._alarms)

    def note_rejected(self, rejections: Sequence[Rejection]) -> None:
        for rejection in rejections:
            self.faults.add(self._key_of(rejection.values), rejection.cause, None, rejection.problem)

    def note_spelling(self, rows: Sequence[Any], names: Sequence[str]) -> None:
        for row, name, field in misspelt(rows, names):
            problem = f'a row has "{field}" and no "{name}". If they are the same, rename the field or map the column.'
            self.faults.add(self._key_of(row), "misspelt", name, problem)

    @property
    def alarms(self) -> int:
        return int(self._alarms[0])

    def faulty_keys(self, silent: Array) -> dict[str, FaultyKeys]:
        """`silent` has the slots of the keys that are."""
        keys = self._slots.count
        flags = {"alarm": self._alarm.rows[:keys], "missing": self._missing.flags(keys)}
        if self._empty:
            flags["missing"] |= self._empty.flags(keys)
        if (faults := self._fault.rows[:keys]).any():
            flags |= {reason: faults == code for code, reason in enumerate(_FAULTS, 1)}
        slots = {cause: np.flatnonzero(each) for cause, each in flags.items()} | {"silent": silent}
        return {cause: self._named(each) for cause, each in slots.items() if len(each)}

    def save(self) -> dict[str, Any]:
        drift = self.drift and self.drift.save()
        return {**self.tally.save(), "alarms": self.alarms, "drift": drift, "faults": self.faults.save()}

    def restore(self, saved: Mapping[str, Any] | None, arrays: Arrays) -> None:
        """Call it before the slots are restored, as it gives `arrays` the state that they lack."""
        keys = len(arrays["clocks"])
        for name, empty in self._slots.save().items():
            is_stale = name == "health/alarm" and not self._has_alarms
            if name.startswith("health/") and (saved is None or is_stale):
                arrays[name] = np.zeros((keys, *empty.shape[1:]), empty.dtype)
        if saved is None:  # as in format 1
            return
        check_counts({"alarms": saved["alarms"]})
        self._alarms[0] = saved["alarms"]
        self.tally.restore(saved)
        self.faults.restore(saved["faults"])
        if self.drift and saved["drift"]:
            self.drift.restore(saved["drift"])

    def _named(self, slots: Array) -> FaultyKeys:
        names = filter(None, map(self._name_of, slots[:MOST_NAMED].tolist()))
        return FaultyKeys(len(slots), tuple(sorted(shortened(name, LONGEST_KEY) for name in names)))

    def _key_of(self, row: Any) -> str | None:
        with suppress(DataError, TypeError, ValueError):
            cells = [row_fields(row, self.key_columns).get(name) for name in self.key_columns]
            if cells and all(cell is not None for cell in cells):
                return ", ".join(str(cell).strip() for cell in cells)
        return None


def expected_columns(pipeline: Pipeline) -> dict[str, range]:
    """The number columns that nearly every row should have, with the places of their numbers."""
    schema, reference = pipeline.row_schema, pipeline.drift_reference
    sparse = set(reference.places[reference.present < _USUALLY_PRESENT].tolist()) if reference else set()
    ends = np.cumsum(list(schema.frame_widths.values())).tolist()
    columns = {
        name: range(end - width, end) for (name, width), end in zip(schema.frame_widths.items(), ends, strict=True)
    }
    return {
        name: places for name, places in columns.items() if name not in schema.slow_columns and places[0] not in sparse
    }


@step
def _note_faults(windows: Windows, reason: Bytes, codes: Bytes, faults: Out[Bytes]) -> None:
    for i in range(len(reason)):
        faults[np.uint64(windows[i].slot)] = codes[reason[i]]


@step
def _note_alarms(windows: Windows, alarm: Ints, is_on: Out[Bytes], raised: Out[Longs]) -> None:
    for i in range(len(alarm)):
        slot = np.uint64(windows[i].slot)
        raised[0] += alarm[i] == 1 and not is_on[slot]
        is_on[slot] = alarm[i] == 1
