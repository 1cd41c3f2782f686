"""What `Model.events` gives."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.engine.grid import Grid
from framefold.errors import RecipeError, suggest
from framefold.evaluation.events.days import by_day, zone_named
from framefold.evaluation.events.grouping import differs, firsts_and_lasts, joint_ranks, ranks
from framefold.evaluation.events.query import Query
from framefold.evaluation.events.tidying import likeliest_labels, without_short
from framefold.evaluation.events.tiles import Edges, Tiles
from framefold.evaluation.events.timeline import timed_parts
from framefold.parts import Array
from framefold.parts.durations import NANOSECONDS, length

_UNUSED = ("scores", "vector")


class Events:
    """A log as stretches: in each, one key has one label and no silence. Made by `Model.events`."""

    def __init__(self, decisions: pa.RecordBatchReader, query: Query) -> None:
        """`decisions` has one for each window."""
        schema = pa.schema([field for field in decisions.schema if field.name not in _UNUSED])
        # A batch's columns share one block of memory, so only a copy lets the unused ones go.
        table = pa.Table.from_batches([pa.concat_batches([each.select(schema.names)]) for each in decisions], schema)
        self._input = query.setup.recipe.input
        recipe = query.setup.recipe
        self._query, self._tiles = query, Tiles(table, Grid.of(recipe.window))
        self.tidied = bool(query.tidy)
        """Whether later windows were used to correct earlier ones, which a live stream cannot do."""
        time_zone = table.schema.field("start_time").type.tz if recipe.input.time else None
        self.timezone: str | None = query.timezone or recipe.log.timezone or time_zone
        """That of the times and the days. None means that the times have no zone, and are taken as they stand."""
        self._cut_into_parts()
        self._label_parts()

    @cached_property
    def stretches(self) -> pa.Table:
        """A row for each stretch, by key and then in order. With the rule `alarm`, an alarm starts or ends one too."""
        firsts, lasts = firsts_and_lasts(self._begins)
        columns = self._extents(firsts, lasts) | {name: self._column(name).take(firsts) for name in ("label", "reason")}
        probabilities = self._probabilities()[self._tile, self._label]
        means = np.add.reduceat(probabilities, firsts) / (lasts - firsts + 1)
        columns["confidence"] = pa.array(means, mask=self._label[firsts] < 0)
        if self._has_alarms:
            columns |= {"alarm": pa.array(self._alarm[firsts]), **self._peaks(firsts)}
        return pa.table(columns | {name: self._column(name).take(lasts) for name in self._input.keep})

    @cached_property
    def alarms(self) -> pa.Table:
        """A row for each alarm, with its highest `anomaly`. One lasts across silences, until a window has none."""
        if not self._has_alarms:
            raise RecipeError('the model raises no alarms. Add the rule "alarm" to its recipe, and fit again.')
        firsts, lasts = firsts_and_lasts(differs(self._tiles.key[self._tile]) | differs(self._alarm))
        return pa.table(self._extents(firsts, lasts) | self._peaks(firsts)).filter(pa.array(self._alarm[firsts]))

    @property
    def note(self) -> str:
        """What to know about how the stretches were found. It may be empty."""
        sentences = []
        if self.tidied:
            sentences.append("Labels were tidied with later windows (Viterbi), so a live stream would give others.")
        if self._times and (silent := self._silent_seconds()):
            sentences.append(f"Silences of {silent:,.1f} s in all belong to no stretch.")
        return " ".join(sentences)

    def totals(self, by: str | Sequence[str] | None = None) -> pa.Table:
        """The `seconds`, or without a time column the `rows` or `frames`, and the number of `stretches` in each group.

        `by` names any of key, label, reason, alarm, day and the kept columns. By default it has those of key, label,
        alarm and day that there are. A stretch that lies in several groups, as over midnight, counts in each.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> sensor_model().events(sensor_log("ef")).totals(by="label").to_pylist()[0]
        {'label': 'busy', 'seconds': 200.0, 'stretches': 4}
        """
        names = self._group_names(by)
        part, lengths = np.arange(len(self._tile)), self._lengths
        columns = {}
        if "day" in names and self._times:
            part, days, lengths = by_day(self._times, zone_named(self.timezone))
            columns["day"] = pa.chunked_array([pa.array(days.astype(np.int32), pa.date32())])
        columns = {name: columns[name] if name in columns else self._column(name).take(part) for name in names}
        try:
            group = joint_ranks(map(ranks, columns.values()), len(part))
        except pa.ArrowNotImplementedError:
            raise RecipeError(f"by: one of {names} holds lists, which cannot be grouped. Leave it out.") from None
        firsts = np.unique(group, return_index=True)[1]
        stretch = np.cumsum(self._begins)[part]
        once_each = np.unique(joint_ranks([group, stretch], len(part)), return_index=True)[1]
        sums = np.zeros(len(firsts), np.int64)
        np.add.at(sums, group, lengths)
        counts = {**self._amounts(sums), "stretches": np.bincount(group[once_each], minlength=len(firsts))}
        return pa.table({name: column.take(firsts) for name, column in columns.items()} | counts)

    def __repr__(self) -> str:
        return f"<framefold.Events: {len(self.stretches):,} stretches{', tidied with later windows' * self.tidied}>"

    def _cut_into_parts(self) -> None:
        """A part is a window's tile or, where there is a silence in that, what lies on one side."""
        tiles = self._tiles
        self._has_alarms = "alarm" in tiles.decisions.column_names and "alarm" not in self._input.keep
        parts = timed_parts(tiles) if tiles.times else None
        tile = parts.tile if parts else np.arange(len(tiles.run))
        edges = {unit: Edges(start[tile], end[tile]) for unit, (start, end) in tiles.edges.items()}
        span = tiles.run[tile]
        if parts and tiles.unit == "row":  # the frame at which a silence falls is not known
            edges["row"], span = parts.rows, parts.span
        alarm = np.zeros(len(tile), np.bool_)
        if self._has_alarms:
            alarm = tiles.decisions["alarm"].fill_null(False).to_numpy()[tile]
        kept = alarm | (edges[tiles.unit].end > edges[tiles.unit].start)
        self._tile, self._alarm, self._begins_span = tile[kept], alarm[kept], differs(span[kept])
        self._edges = {unit: Edges(start[kept], end[kept]) for unit, (start, end) in edges.items()}
        self._times = Edges(parts.times.start[kept], parts.times.end[kept]) if parts else None
        start, end = self._times or self._edges[tiles.unit]
        self._lengths: Array = end - start

    def _label_parts(self) -> None:
        tiles, query = self._tiles, self._query
        self._classes = pa.array(query.setup.pipeline.classes, tiles.decisions["label"].type)
        self._reasons = pc.unique(tiles.decisions["reason"]).drop_null()
        label = pc.index_in(tiles.decisions["label"], self._classes).fill_null(-1).to_numpy().astype(np.int64)
        reason = pc.index_in(tiles.decisions["reason"], self._reasons).fill_null(0).to_numpy()
        if query.tidy and len(label):
            share_new = min(tiles.grid.hop / tiles.grid.size, 1.0) if tiles.grid.size else 1.0
            label = likeliest_labels(self._probabilities(), label, tiles.begins_run, share_new, query.tidy)
        verdict = np.where(label < 0, -1 - reason, label)[self._tile]
        if query.least and len(verdict):
            lengths = self._lengths if isinstance(query.least, str) else np.ones(len(verdict), np.int64)
            verdict = without_short(verdict, self._begins_span, lengths, length(query.least))
        self._verdict = verdict
        """For each part: its class's index or, if it is undecided, -1 minus its reason's index."""
        self._label = np.maximum(verdict, -1)
        self._begins = self._begins_span | differs(verdict) | differs(self._alarm)

    def _probabilities(self) -> Array:
        column = self._tiles.decisions["probabilities"]
        found: Array = pc.list_flatten(column).to_numpy().reshape(len(column), len(self._classes))
        return found

    def _column(self, name: str) -> pa.ChunkedArray:
        """Its value in each part."""
        if name == "label":
            return pa.chunked_array([self._classes.take(pa.array(self._label, mask=self._label < 0))])
        if name == "reason":
            return pa.chunked_array([self._reasons.take(pa.array(-1 - self._verdict, mask=self._label >= 0))])
        return self._tiles.decisions[name].take(self._tile)

    def _extents(self, firsts: Array, lasts: Array) -> dict[str, Any]:
        """The key, edges and length of each range of parts. The ranges must follow one another, and cover all parts."""
        decisions, given = self._tiles.decisions, self._input
        columns = {"key": decisions["key"].take(self._tile[firsts])} if given.key else {}
        if self._times:
            kind = pa.timestamp(decisions["start_time"].type.unit, self.timezone)
            start, end = self._times.start[firsts], self._times.end[lasts]
            if self._tiles.times and not np.remainder(self._tiles.times, NANOSECONDS["us"]).any():
                # An edge between rows is an estimate, and Python's times cannot hold nanoseconds.
                start, end = (edge - edge % NANOSECONDS["us"] for edge in (start, end))
            tick = NANOSECONDS[kind.unit]
            columns |= {"start_time": pa.array(start // tick, kind), "end_time": pa.array(end // tick, kind)}
            if given.elapsed:
                columns |= {"start_seconds": start / NANOSECONDS["s"], "end_seconds": end / NANOSECONDS["s"]}
        for unit, (start, end) in self._edges.items():
            columns |= {f"start_{unit}": start[firsts], f"end_{unit}": end[lasts]}
        return columns | self._amounts(np.add.reduceat(self._lengths, firsts))

    def _amounts(self, lengths: Array) -> dict[str, Array]:
        return {"seconds": lengths / NANOSECONDS["s"]} if self._times else {f"{self._tiles.unit}s": lengths}

    def _peaks(self, firsts: Array) -> dict[str, pa.Array]:
        if not self._has_alarms or "anomaly" not in self._tiles.decisions.column_names:
            return {}
        return {"anomaly": pa.array(np.fmax.reduceat(self._column("anomaly").to_numpy(), firsts), from_pandas=True)}

    def _silent_seconds(self) -> float:
        assert self._times
        silences = (self._times.start - np.roll(self._times.end, 1))[~differs(self._tiles.key[self._tile])]
        return float(silences.clip(0).sum(dtype=np.float64) / NANOSECONDS["s"])

    def _group_names(self, by: str | Sequence[str] | None) -> list[str]:
        given = self._input
        has_days = bool(given.time and not given.elapsed)
        usual = {"key": bool(given.key), "label": True, "alarm": self._has_alarms, "day": has_days}
        offered = [name for name, exists in usual.items() if exists]
        if by is None:
            return offered
        names, offered = list(dict.fromkeys([by] if isinstance(by, str) else by)), [*offered, "reason", *given.keep]
        if others := [name for name in names if name not in offered]:
            raise RecipeError(
                f'by: there is no "{others[0]}" to total by.{suggest(str(others[0]), offered)} '
                f"This model has {', '.join(offered)}; input.keep adds other columns."
            )
        return names
