"""The period of time that is wanted from a log: `--since` and `--until`."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from framefold import DataError, Recipe, RecipeError
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conventions import Conventions
from framefold.parts.columns import Need
from framefold.pipeline.order_columns import OrderColumns
from framefold.pipeline.replay import LogBatch


class Period:
    """Rows before `since` are still pushed, so that windows are those of a full replay. Rows from `until` are not."""

    def __init__(self, recipe: Recipe, since: Any, until: Any) -> None:
        self._recipe = recipe
        self._order = OrderColumns(recipe)
        self.since = self._instant("since", since)
        self.until = self._instant("until", until)
        if self.since is not None and self.until is not None and self.until <= self.since:
            raise DataError(f"until ({until}) is not after since ({since}). Swap them.")

    def rows(self, batch: LogBatch) -> LogBatch:
        if self.until is None or batch.rows is None:
            return batch
        early = pc.less(self._order.times(batch.rows), self.until)
        return batch.filter(early.fill_null(True).to_numpy(zero_copy_only=False))

    def decisions(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self.since is None:
            return batch
        ends = batch["end_time"]
        return batch.filter(pc.greater_equal(ends.cast(pa.timestamp("ns", ends.type.tz)).cast(pa.int64()), self.since))

    def _instant(self, name: str, time: Any) -> int | None:
        if time is None:
            return None
        given = self._recipe.input
        if not given.time:
            raise RecipeError(f"{name} needs a time column, and the model's recipe has no input.time.")
        conventions = Conventions(self._recipe.log, given.time_unit, text_file=True)
        try:
            return ColumnConverter(given.time, Need("time", name), conventions).instant(time)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
