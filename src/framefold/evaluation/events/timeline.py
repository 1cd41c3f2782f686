"""When a log's rows came, and where they fell silent, as far as the edges of its windows tell.

Rows are counted along one line, run after run. Between two edges lies a *piece*, whose rows are taken to be evenly
spaced. A row lasts until the next one or, before a silence, for its key's usual interval.
"""

from typing import NamedTuple

import numpy as np

from framefold.evaluation.events.grouping import differs, firsts_and_lasts, medians, repeated
from framefold.evaluation.events.tiles import Edges, Tiles
from framefold.parts import Array

_SILENT_INTERVALS = 10
"""Without a `max_gap`, a silence is a delay of this many usual intervals, or of this many usual delays."""


class _Pieces(NamedTuple):
    first_row: Array
    rows: Array
    start: Array
    end: Array
    window: Array
    """One of the same run."""

    def take(self, chosen: Array) -> "_Pieces":
        return _Pieces(*(each[chosen] for each in self))


class Parts(NamedTuple):
    """Tiles, each cut at the silences in it."""

    tile: Array
    rows: Edges
    times: Edges
    span: Array
    """The same for parts with no silence between them."""


def timed_parts(tiles: Tiles) -> Parts:
    offsets = tiles.offsets("row")
    pieces, spans = _pieces(tiles, offsets)
    starts = tiles.edges["row"].start + offsets
    # Tiles of frames may share a row, which then counts for the last of them.
    ends = np.where(np.roll(tiles.begins_run, -1), tiles.edges["row"].end + offsets, np.roll(starts, -1))
    firsts, lasts = firsts_and_lasts(differs(spans))
    span_starts, span_ends = pieces.first_row[firsts], (pieces.first_row + pieces.rows)[lasts]
    first_span = np.searchsorted(span_starts, starts, "right") - 1
    last_span = np.maximum(np.searchsorted(span_starts, ends) - 1, first_span)
    tile, number = repeated(last_span - first_span + 1)
    span = first_span[tile] + number
    start, end = np.maximum(starts[tile], span_starts[span]), np.minimum(ends[tile], span_ends[span])
    start_time = _time_at(start, pieces.take(np.searchsorted(pieces.first_row, start, "right") - 1))
    end_time = _time_at(end, pieces.take(np.searchsorted(pieces.first_row, end) - 1))
    times = Edges(start_time, np.where(end > start, end_time, start_time))
    return Parts(tile, Edges(start - offsets[tile], end - offsets[tile]), times, span)


def _time_at(rows: Array, pieces: _Pieces) -> Array:
    share = (rows - pieces.first_row) / pieces.rows
    return np.where(share >= 1, pieces.end, pieces.start + _rounded(share * (pieces.end - pieces.start)))


def _rounded(nanoseconds: Array) -> Array:
    rounded: Array = np.rint(nanoseconds).astype(np.int64)
    return rounded


def _pieces(tiles: Tiles, offsets: Array) -> tuple[_Pieces, Array]:
    """The pieces with no silence inside any, and a number that is the same for those with none between."""
    is_on_grid = bool(tiles.grid.by_time and tiles.grid.size)
    pieces, last_rows = _between_edges(tiles, offsets, is_on_grid)
    keys, key = int(tiles.key.max(initial=-1)) + 1, tiles.key[pieces.window]
    intervals = medians((pieces.end - pieces.start) / pieces.rows, pieces.rows, key, keys)
    delays = pieces.end - pieces.start - pieces.rows * intervals[key]
    tolerances = _SILENT_INTERVALS * np.maximum(intervals, medians(abs(delays), pieces.rows, key, keys))
    if tiles.grid.gap:  # a longer silence has ended the run, and a shorter one counts
        tolerances[:] = np.inf

    # The rows of a piece that has a silence lie at its two ends: `early` of them at the start.
    has_silence, early = delays > tolerances[key], (pieces.rows + 1) // 2
    if is_on_grid:  # a window on the grid reaches beyond its rows, on the side where there are no more
        is_first = differs(tiles.run[pieces.window]) | (pieces.start - np.roll(pieces.end, 1) > tolerances[key])
        is_last = np.roll(is_first, -1)
        has_silence |= (is_first | is_last) & (delays > 0)
        early = np.where(is_last, pieces.rows, np.where(is_first, 0, early))
    early = np.where(has_silence, early, pieces.rows)
    late = pieces.rows - early
    early_end = np.where(has_silence, pieces.start + _rounded(early * intervals[key]), pieces.end)
    late_start = pieces.end - _rounded(late * intervals[key])
    halves = [
        pieces._replace(rows=early, end=early_end),
        pieces._replace(first_row=pieces.first_row + early, rows=late, start=late_start),
        last_rows._replace(end=last_rows.start + _rounded(intervals[tiles.key[last_rows.window]])),
    ]
    pieces = _Pieces(*map(np.concatenate, zip(*halves, strict=True)))
    pieces = pieces.take(pieces.rows > 0)
    pieces = pieces.take(np.argsort(pieces.first_row, kind="stable"))

    key, next_start = tiles.key[pieces.window], np.roll(pieces.start, -1)
    begins = differs(tiles.run[pieces.window]) | (pieces.start - np.roll(pieces.end, 1) > tolerances[key])
    overlaps_next = ~np.roll(differs(key), -1) & (pieces.start <= next_start) & (next_start < pieces.end)
    return pieces._replace(end=np.where(~np.roll(begins, -1) | overlaps_next, next_start, pieces.end)), begins.cumsum()


def _between_edges(tiles: Tiles, offsets: Array, is_on_grid: bool) -> tuple[_Pieces, _Pieces]:
    """The pieces between edges, and the last row of each run where that is in none of them.

    A window on the grid ends after its last row. Any other ends at the time of that row.
    """
    assert tiles.times
    start, end = tiles.windows["row"]
    rows = np.concatenate([start + offsets, np.maximum(end - (not is_on_grid), start) + offsets])
    times, window = np.concatenate(tiles.times), np.tile(np.arange(len(start)), 2)
    order = np.lexsort((times, rows))
    earliest, latest = (order[each] for each in firsts_and_lasts(differs(rows[order])))
    following = np.roll(earliest, -1)
    pieces = _Pieces(rows[latest], rows[following] - rows[latest], times[latest], times[following], window[latest])
    ends_run = np.roll(differs(tiles.run[pieces.window]), -1)
    last_rows = pieces._replace(rows=np.full(len(latest), int(not is_on_grid)))
    return pieces.take(~ends_run), last_rows.take(ends_run)
