"""Which of the columns that have no other role are features."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold.errors import DataError
from framefold.parts import Array
from framefold.training.drafting import names
from framefold.training.drafting.columns import Column
from framefold.training.drafting.roles import LongRows, Roles, is_id
from framefold.training.drafting.sample import Sample
from framefold.training.drafting.timeline import Timeline

_MOST_SENSORS = 100
_MOST_STRAY_WORDS = 200
_LONG_LASTING = 50
_LEAST_STEPS = 8


class Channel(NamedTuple):
    """A column of numbers as the frames read it, which long rows have only once they are pivoted."""

    name: str
    places: Array
    """Where in the timeline it has readings."""


class Features(NamedTuple):
    """Either channels or texts."""

    channels: list[Channel]
    texts: list[Column]
    left_out: dict[str, str]
    """Why each other column is no feature."""


class _Reason(NamedTuple):
    text: str
    is_doubt: bool = False
    """Whether the column is still better than none."""


def features_of(roles: Roles, timeline: Timeline, sample: Sample) -> Features:
    if roles.long_rows:
        channels, left_out = _sensors(roles.long_rows, timeline)
        unpivoted = {column.name: "the pivot keeps only the sensors' readings" for column in roles.others}
        return Features(channels, [], left_out | unpivoted)
    reasons = {column: _why_not(column, roles, timeline) for column in roles.others}
    for column in roles.others:
        if len(sample.stray_words.get(column.name, ())) > _MOST_STRAY_WORDS:
            reasons[column] = _Reason("it has too many words among its numbers")
    usable = [column for column, reason in reasons.items() if reason is None]
    if not usable and sample.not_everywhere:
        raise DataError(
            f'no column that every file has looks like a feature, and some files lack "{sample.not_everywhere[0]}". '
            'Give files of one kind or, to merge them by time, write a recipe with "resample" and fit it with --sort.'
        )
    usable = usable or [column for column, reason in reasons.items() if reason and reason.is_doubt]
    if not usable:
        found = "; ".join(f'"{column.name}": {reason and reason.text}' for column, reason in reasons.items())
        given = f'with "{roles.label.name}" as the label, ' if roles.label else ""
        raise DataError(f"{given}no column looks like a feature ({found or 'there are no others'}). Check the log.")
    documents = [column for column in usable if column.is_prose or column.is_tokens]
    texts = sorted(documents, key=lambda column: -column.values.nbytes)[:1]
    numbers = [] if texts else [column for column in usable if _is_readings(column)]
    texts = texts or ([] if numbers else usable)
    others = {column: reason for column, reason in reasons.items() if column not in texts + numbers}
    not_chosen = f'only the text of "{texts[0].name}" is read' if texts else "it holds no readings"
    left_out = {column.name: reason.text if reason else not_chosen for column, reason in others.items()}
    channels = [Channel(column.name, np.flatnonzero(column.has_value[timeline.order])) for column in numbers]
    return Features(channels, texts, left_out)


def _is_readings(column: Column) -> bool:
    return column.is_vector or (column.is_number and not (column.is_discrete and column.called(names.TOKENS)))


def _sensors(long_rows: LongRows, timeline: Timeline) -> tuple[list[Channel], dict[str, str]]:
    """Those that have the most readings, and why each other is left out."""
    sensors = long_rows.names.values.dictionary_encode().dictionary.to_pylist()
    has_reading = np.any([values.has_value for values in long_rows.values], axis=0)
    codes = np.where(has_reading, long_rows.names.codes, -1)[timeline.order]
    counts = np.bincount(codes[codes >= 0], minlength=len(sensors))
    kept = sorted(code for code in np.argsort(-counts, kind="stable")[:_MOST_SENSORS].tolist() if counts[code])
    left_out = {sensors[code]: "it has no readings that are numbers" for code in np.flatnonzero(counts == 0)[:20]}
    if (rare := np.count_nonzero(counts) - len(kept)) > 0:
        left_out[long_rows.names.name] = f"only the {rare:,} sensors of it that have the fewest readings"
    if long_rows.values[1:] and (worn := [code for code in kept if names.is_worn(sensors[code])]):
        left_out |= {
            sensors[code]: "it is no plain sensor of motion or of the body" for code in kept if code not in worn
        }
        kept = worn
    channels = []
    for code in kept:
        places = np.flatnonzero(codes == code)
        for values in long_rows.values:
            if len(own := places[values.has_value[timeline.order[places]]]):
                channels.append(Channel(long_rows.channel(sensors[code], values), own))
    return channels, left_out


def _why_not(column: Column, roles: Roles, timeline: Timeline) -> _Reason | None:
    if column.is_vector or column.is_tokens:
        return None
    if pa.types.is_temporal(column.values.type) or (column.called(names.TIMES) and column.name.lower() != "t"):
        if roles.time or column.is_number:
            return _Reason("it is a time")
        if column.is_text:
            return _Reason("it is a time, but not one that can be read: set log.time_format")
        return _Reason("it is a time that never changes, or that some rows lack, so the rows are taken as they come")
    if not (column.is_number or column.is_discrete) or not column.has_value.any():
        return _Reason("it holds neither numbers nor text")
    if column.is_discrete and column.called(names.ANNOTATIONS + names.PLAIN_LABELS):
        return _Reason("it is an annotation")
    if column.is_prose:
        return None
    if column.distinct < 2:
        return _Reason("it never changes", is_doubt=column.is_number)
    if column.is_discrete and (is_id(column) or (column.is_text and column.distinct > 0.9 * len(column))):
        return _Reason("it looks like an id", is_doubt=column.is_text or column.called(names.VAGUE))
    if column.called(names.PARTS_OF_TIMES + names.PLACES):
        return _Reason("it tells when or where the rows were recorded", is_doubt=True)
    if roles.label and _leaks(column, roles.label):
        return _Reason("it gives the label away", is_doubt=True)
    for owner in filter(None, (roles.streams, roles.group)):
        if 1 < owner.distinct <= len(column) / 2 and column.fixed_by(owner):
            return _Reason(f"it never changes within one {owner.name}", is_doubt=True)
    if column.is_number and _counts(column, timeline):
        return _Reason("it only counts up", is_doubt=True)
    return None


def _leaks(column: Column, label: Column) -> bool:
    """The label under another name, or a finer one, such as the step of a protocol."""
    is_finer = column.is_discrete and column.lasting >= _LONG_LASTING and label.fixed_by(column)
    return label.distinct > 1 and (is_finer or column.fixed_by(label))


def _counts(column: Column, timeline: Timeline) -> bool:
    """A counter may wrap, and a total or a coarse clock may stand still."""
    has_value = column.has_value[timeline.order]
    steps = np.diff(column.numbers[timeline.order][has_value])[np.diff(timeline.runs[has_value]) == 0]
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(steps) < _LEAST_STEPS:
        return False
    wraps = column.is_discrete and np.count_nonzero(steps == 1) > 0.85 * len(steps)
    return bool(wraps or (rises >= min(20, len(steps)) and falls < 0.01 * rises))
