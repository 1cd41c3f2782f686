"""Withholding the label of input that is unlike training. This comes between scoring and the rules."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Ints, Longs, Of, Out
from framefold._support.steps import Buffer, Grows, StepTable, resized, step
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.settings import Window
from framefold.engine.slots import Slots
from framefold.parts import Array
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.input_check.examiner import FINDING, Examiner
from framefold.pipeline.input_check.log import FaultLog
from framefold.pipeline.input_check.profile import Limits
from framefold.pipeline.input_check.summaries import describe_readings


class KeyText(NamedTuple):
    """How to name the keys of some windows."""

    numbers: Callable[[Array], Array]
    """From the windows to a number for each one's key."""
    name: Callable[[int], str | None]


class InputCheck(Examiner):
    def __init__(
        self, slots: Slots, limits: Limits, pipeline: Pipeline, window: Window, key_text: KeyText | None
    ) -> None:
        super().__init__(slots, limits, window, pipeline.describes_readings)
        names, recipe = pipeline.row_schema.number_names(), pipeline.recipe
        self.log = FaultLog([names[place] for place in limits.columns["place"]], recipe.input.time)
        self._withholds, self._key_text = recipe.decision.check_input, key_text
        self._reasons = np.array([0, *pipeline.context.input_faults], np.uint8)

    @classmethod
    def of(cls, slots: Slots, pipeline: Pipeline, window: Window, key_text: KeyText | None) -> "InputCheck | None":
        """None if the model has no use for one."""
        limits, is_wanted = pipeline.input_limits, pipeline.recipe.decision.check_input or pipeline.describes_readings
        return cls(slots, limits, pipeline, window, key_text) if limits and is_wanted else None

    def add_steps(
        self, steps: StepTable, piece: PieceBuffers, decisions: DecisionBuffers, progress: Array, peeking: bool
    ) -> None:
        found, summaries = self.add_examining(steps, piece, decisions.windows, progress)
        if self._summary_width:
            decisions.readings = Buffer.empty(np.float64, 2 * len(self._limits.columns))
            steps.add(describe_readings, summaries, self._limits, decisions.readings)
        if not self._withholds:
            return
        withheld = Buffer.empty(np.int64)
        with steps.when(_withhold, found, self._reasons, decisions.label, decisions.reason, withheld):
            if self._key_text and not peeking:
                steps.add(self._log, self._key_text, decisions.windows, found, withheld)

    def _log(self, key_text: KeyText, windows: Buffer, found: Buffer, withheld: Buffer) -> None:
        self.log.add(key_text.numbers(windows.rows[withheld.rows]), found.rows[withheld.rows], key_text.name)


@step
def _withhold(
    found: Annotated[Array, Of(FINDING)], reasons: Bytes, label: Out[Ints], reason: Out[Bytes], places: Grows[Longs]
) -> bool:
    """Whether any label was withheld. `places` gets where."""
    withheld = resized(places, len(found))
    count = 0
    for i in range(len(found)):
        if found[i].fault and label[i] >= 0:
            label[i] = -1
            reason[i] = reasons[found[i].fault]
            withheld[count] = i
            count += 1
    resized(places, count)
    return count > 0
