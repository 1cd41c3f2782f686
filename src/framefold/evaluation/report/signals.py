"""A long signal in few numbers: buckets of rows, each with its lowest and highest reading, so no spike is lost."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from framefold.evaluation.predictions import Predictions
from framefold.parts import Array

MOST_COLUMNS = 8
_MOST_APART = 64
_MOST_IN_CLOSE_UP = 1500
_LEVELS = 2000
"""Readings are rounded to this many steps across their usual range."""
_SAMPLED_READINGS = 2_000_000


class Signal(NamedTuple):
    """One panel's readings."""

    name: str
    places: slice
    """Among a row's numbers. A long list, such as a recording in a cell, is drawn as the range of its numbers."""


def signals_of(fold: Predictions) -> list[Signal]:
    signals, first = [], 0
    for name, width in fold.dataset.row_schema.frame_widths.items():
        if width == 1 or width > _MOST_APART:
            signals.append(Signal(name, slice(first, first + width)))
        else:
            signals += [Signal(f"{name}[{i}]", slice(first + i, first + i + 1)) for i in range(width)]
        first += width
    return signals


def most_telling(fold: Predictions, signals: Sequence[Signal]) -> list[Signal]:
    """All, if they are few. Otherwise those whose level or spread differs most between decisions, and with alarms."""
    numbers = fold.dataset.rows.numbers[0]
    if len(signals) <= MOST_COLUMNS:
        return list(signals)
    windows = fold.outcomes[:: len(fold.outcomes) * numbers.shape[1] // _SAMPLED_READINGS + 1]
    readings = numbers[windows["end"] - 1].astype(np.float64)
    readings = np.where(np.isfinite(readings), readings, np.nan).clip(-1e100, 1e100)
    readings = np.nan_to_num(readings - np.nansum(readings, axis=0) / np.isfinite(readings).sum(axis=0).clip(1))
    _, kinds, counts = np.unique(2 * windows["label"] + windows["alarm"], return_inverse=True, return_counts=True)

    def explained(values: Array) -> Array:
        values = values - values.mean(axis=0)
        totals = np.zeros((len(counts), values.shape[1]))
        np.add.at(totals, kinds, values)
        share: Array = (totals**2 / counts[:, None]).sum(axis=0) / (values**2).sum(axis=0).clip(1e-300)
        return share.round(6)

    merit = np.maximum(explained(readings), explained(np.abs(readings)))
    merit = np.maximum.reduceat(merit, [signal.places.start for signal in signals])
    return [signals[index] for index in sorted(np.argsort(-merit, kind="stable")[:MOST_COLUMNS])]


def bucket_starts(rows: int, gaps: Array, close_ups: Iterable[tuple[int, int]], most: int) -> Array:
    """Where about `most` buckets start. Half are spread evenly, and half go to the first few `close_ups`.

    Those are also cut at `gaps`. A bucket of one row counts as a half, as it has one reading rather than two.
    """
    if rows <= 2 * most:
        return np.arange(rows)
    starts = []
    spare = most / 2
    for first, end in close_ups:
        count = end - first if end - first <= min(most // 2, _MOST_IN_CLOSE_UP) else min(most // 4, _MOST_IN_CLOSE_UP)
        inside = gaps[np.searchsorted(gaps, first) : np.searchsorted(gaps, end)]
        cost = count / 2 if count == end - first else count + len(inside)
        if cost <= spare:
            spare -= cost
            starts += [np.linspace(first, end, count + 1).astype(np.int64), inside]
    starts.append(np.linspace(0, rows, int(most / 2 + spare) + 1).astype(np.int64))
    return np.unique(np.concatenate(starts))[:-1]


def envelope(readings: Array, starts: Array) -> dict[str, Any]:
    """A bucket's lowest reading is `zero + unit * low`, and its highest is `unit * rise` more. None is missing."""
    readings = np.where(np.isfinite(readings), readings, np.nan)
    extremes = (extreme.reduceat(extreme.reduce(readings, axis=1), starts) for extreme in (np.fmin, np.fmax))
    lows, highs = (each.astype(np.float64).clip(-1e300, 1e300) for each in extremes)
    zero, unit = _scale(lows, highs)
    lows, highs = ((each - zero).clip(-unit * 1e15, unit * 1e15) / unit for each in (lows, highs))
    return {"zero": zero, "unit": unit, "low": _rounded(lows), "rise": _rounded(highs.round() - lows.round())}


def _scale(lows: Array, highs: Array) -> tuple[float, float]:
    """From the usual range, so that one wild reading does not flatten the rest."""
    present = np.append(lows, highs)
    present = present[~np.isnan(present)]
    if not len(present):
        return 0.0, 1.0
    least, low, middle, high, greatest = np.quantile(present, [0, 0.1, 0.5, 0.9, 1], method="nearest").tolist()
    return middle, min(max((high - low or greatest - least or 1) / _LEVELS, 1e-290), 1e290)


def _rounded(values: Array) -> Sequence[int | None]:
    return [None if value != value else round(value) for value in values.tolist()]
