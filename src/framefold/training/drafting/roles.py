"""Guessing which columns are the time, the label and the key, from their names and their values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from framefold.errors import DataError
from framefold.io.column_names import folded, matched
from framefold.training.drafting import names
from framefold.training.drafting.clocks import ticks_steadily
from framefold.training.drafting.columns import Column, combined
from framefold.training.drafting.paths import PathClasses, by_pattern, classes_in, whole_names
from framefold.training.drafting.sample import Sample

_MOST_CLASSES, _MOST_NUMBERED_CLASSES = 1000, 30
_LEAST_LASTING = 8
"""For how many rows a value must last, on average, to pass for a label or a key in a column with no telling name."""
_FIRST_COLUMNS = 3
_MANY_REPEATS = 0.3


class Wishes(NamedTuple):
    """What the user has said, in place of a guess."""

    label: str | None = None
    key: str | None = None
    no_label: bool = False
    """Whether no column or path gives classes."""
    has_intervals: bool = False
    """Whether a table of intervals gives them."""


class LongRows(NamedTuple):
    names: Column
    values: list[Column]
    """One column of readings, or one for each axis."""

    def channel(self, sensor: str, values: Column) -> str:
        """What `pivot` calls these readings of a sensor."""
        return f"{sensor}.{values.name}" if self.values[1:] else sensor


@dataclass
class Roles:
    rows: int
    others: list[Column]
    """The columns that have no role here, and so may be features."""
    time: Column | None = None
    label: Column | None = None
    path_classes: PathClasses | None = None
    """Where the label comes from, if from paths."""
    keys: list[Column] = field(default_factory=list)
    group: Column | None = None
    end: Column | None = None
    long_rows: LongRows | None = None

    @cached_property
    def streams(self) -> Column:
        """The whole key, once every part of it is known."""
        return combined(self.keys, self.rows)

    @property
    def is_documents(self) -> bool:
        return any(column.is_prose for column in self.others)

    def take(self, candidates: Iterable[Column]) -> Column | None:
        """The first of these, which is then no longer among the others."""
        found = next(iter(candidates), None)
        self.others = [column for column in self.others if column is not found]
        return found

    def named(self, meanings: tuple[str, ...]) -> Iterator[Column]:
        for meaning in meanings:
            called = (column for column in self.others if column.called((meaning,)) and column.is_discrete)
            yield from (column for column in called if column.distinct > (meaning in names.VAGUE))


def guess(sample: Sample, wishes: Wishes, is_series: bool, path_pattern: str | None) -> Roles:
    roles = Roles(len(sample.recordings), list(sample.columns))
    if wishes.label:
        _take_given_label(roles, sample, wishes.label, path_pattern)
    given_key = _take_given(roles, sample, wishes.key) if wishes.key else None
    if is_series:
        roles.take(column for column in roles.others if column.name == "step")
        roles.end = roles.take(column for column in roles.others if column.name == "end")
    else:
        roles.time = roles.take(_times(roles.others))
        roles.long_rows = _take_long_rows(roles)
    is_labelled = bool(wishes.label or wishes.no_label or wishes.has_intervals)
    if not is_labelled:
        roles.label = roles.take(_named_labels(roles))
    key = (
        given_key
        or roles.take(filter(_has_no_nulls, roles.named(names.KEYS)))
        or roles.take(_interleaved(roles, sample))
    )
    if not is_labelled and roles.label is None:
        _take_unnamed_label(roles, sample, path_pattern)
    roles.group = roles.take(roles.named(names.GROUPS))
    key = key or roles.take(filter(_could_be_key, roles.others))
    is_documents = roles.is_documents
    if key is None and roles.group and _has_no_nulls(roles.group) and not is_documents:
        key, roles.group = roles.group, None
    if key is None and any(column.is_number or column.is_vector for column in roles.others):
        key = roles.take(column for column in roles.others if _untangles(column, roles, sample))
    roles.keys = [key] if key else []
    if key is not sample.recordings and not is_documents:
        roles.keys += _more_keys(roles, sample)
        if _files_are_streams(roles, sample):
            _key_by_file(roles, sample.recordings)
    return roles


def _key_by_file(roles: Roles, recordings: Column) -> None:
    """A column that is the same throughout each file adds nothing to the key, but a person's files stay together."""
    whole_files = [key for key in roles.keys if key.fixed_by(recordings)]
    roles.group = roles.group or next((key for key in whole_files if key.called(names.GROUPS)), None)
    roles.others += [key for key in whole_files if key is not roles.group]
    roles.keys = [recordings, *(key for key in roles.keys if key not in whole_files)]


def _take_given(roles: Roles, sample: Sample, name: str) -> Column | None:
    own = {folded(column.name) for column in roles.others}
    if folded(name) == sample.recordings.name and folded(name) not in own:
        return sample.recordings
    for classes in whole_names(sample.paths):
        if folded(name) == classes.column and folded(name) not in own:
            return _of_paths(classes, sample)
    return roles.take([roles.others[matched([column.name for column in roles.others], [name])[name]]])


def _take_given_label(roles: Roles, sample: Sample, name: str, path_pattern: str | None) -> None:
    is_own = folded(name) in {folded(column.name) for column in roles.others}
    offered = [*whole_names(sample.paths), by_pattern(sample.paths, path_pattern, name) if path_pattern else None]
    roles.path_classes = next((each for each in offered if each and each.column == name and not is_own), None)
    roles.label = _of_paths(roles.path_classes, sample) if roles.path_classes else _take_given(roles, sample, name)
    if roles.label is sample.recordings:
        raise DataError('"recording" cannot be the label, as the model would hold paths. Use --label file_name.')


def _of_paths(classes: PathClasses, sample: Sample) -> Column:
    return Column(classes.column, pa.array(classes.classes).take(sample.recordings.values))


def _times(columns: list[Column]) -> list[Column]:
    """The finest first: not the day, nor when the device was installed. One with empty cells cannot be used."""
    numbers = [column for column in columns if column.is_number and _has_no_nulls(column) and column.distinct > 1]
    dated = [column for column in columns if column.is_instant and _has_no_nulls(column) and column.distinct > 1]
    named = [column for column in numbers if column.called(names.TIMES) and column.name != "T"]
    rising = [column for column in numbers if names.may_be_time(column.name) and _mostly_rises(column)]
    first = [each for each in numbers if each is columns[0] or (each.is_unnamed and each in columns[:_FIRST_COLUMNS])]
    found = dated + named + rising or [column for column in first if not is_id(column) and ticks_steadily(column)]
    finest = max((column.distinct for column in found), default=0)
    return sorted(found, key=lambda column: column.distinct < 0.9 * finest)


def _mostly_rises(column: Column) -> bool:
    return column.distinct > 2 and bool((np.diff(column.numbers) >= 0).mean() > 0.9)


def _has_no_nulls(column: Column) -> bool:
    return bool(column.has_value.all())


def _take_long_rows(roles: Roles) -> LongRows | None:
    """A column of readings or one for each axis, and one that says which of several sensors a row is of."""
    values = [column for column in roles.others if column.is_number and column.called(names.VALUES)]
    texts = [column for column in roles.others if column.is_text and 1 < column.distinct <= roles.rows / 2]
    # A column such as sensor_id tells devices of one kind apart.
    texts = [column for column in texts if column.words[-1:] != ["id"] or column.called(("entity",))]
    channels = [column for meaning in names.CHANNELS for column in texts if column.called((meaning,))]
    axes = [column for column in roles.others if column.is_number and column.name.lower().split(".")[-1] in names.AXES]
    if axes[1:] and (of_sensors := [column for column in channels if _names_sensors(column)]):
        values, channels = axes, of_sensors
    elif len(values) != 1:
        return None
    if not (roles.time and channels):
        return None
    for column in (*values, channels[0]):
        roles.take([column])
    return LongRows(channels[0], values)


def _names_sensors(column: Column) -> bool:
    """Whether it has kinds of sensor, such as "gyroscope", and not devices of one kind, such as "acc1" and "acc2"."""
    found = column.values.drop_null().unique()[:_MOST_CLASSES].to_pylist()
    return len({word for name in found for word in names.words_of(name) if word in names.SENSORS}) > 1


def _named_labels(roles: Roles) -> Iterator[Column]:
    if len(roles.others) == 1 and not roles.long_rows:
        return
    for column in (*roles.named(names.LABELS), *(flag for flag in roles.named(names.FLAGS) if flag.distinct > 1)):
        if not column.called(names.VAGUE + names.FLAGS) or column.distinct <= _most_classes(column):
            yield column


def _most_classes(column: Column) -> float:
    return min(_MOST_CLASSES if column.is_text else _MOST_NUMBERED_CLASSES, len(column) / 2)


def _take_unnamed_label(roles: Roles, sample: Sample, path_pattern: str | None) -> None:
    """A column that changes within files, or else a part of their paths, or else any likely column."""
    likely = [column for column in reversed(roles.others) if _could_be_label(column, roles)]
    likely = [column for column in likely if not column.called(names.AUTHORS)] or likely
    likely.sort(key=lambda column: not column.is_text)
    within = [each for each in likely if (each.is_text or each.is_unnamed) and not each.fixed_by(sample.recordings)]
    classes = by_pattern(sample.paths, path_pattern) if path_pattern else classes_in(sample.paths)
    is_hidden = classes and any(folded(column.name) == classes.column for column in sample.columns)
    if classes and not is_hidden and not within:
        roles.path_classes, roles.label = classes, _of_paths(classes, sample)
    else:
        roles.label = roles.take(within or likely)


def _could_be_label(column: Column, roles: Roles) -> bool:
    if not column.is_discrete or is_id(column) or column.is_prose or not 1 < column.distinct <= _most_classes(column):
        return False
    if set(column.words) & {*names.MEASURES, *names.PARTS_OF_TIMES, *names.SENSORS} or column.called(names.CHANNELS):
        return False
    if column.has_value.mean() < 0.5 or (len(roles.others) == 1 and not roles.long_rows):
        return False
    if roles.is_documents and column.distinct == 2 and column is roles.others[-1]:
        return True  # a document's label may change at every row, unlike a signal's
    if column.is_text:
        is_flag = set(column.values.unique()[:3].to_pylist()) <= {"true", "false", "True", "False", None}
        is_of_sensor = roles.long_rows is not None and column.fixed_by(roles.long_rows.names)
        return not is_of_sensor and not (is_flag and roles.time)
    is_at_edge = column is roles.others[-1] or (column is roles.others[0] and not roles.time)
    if roles.time:
        is_apart = column.is_unnamed or (is_at_edge and "(" not in column.name)
        return is_apart and column.lasting >= _LEAST_LASTING and not roles.long_rows
    is_among_counts = sum(each.is_number and each.is_discrete for each in roles.others) > len(roles.others) / 2
    return (is_at_edge and not is_among_counts) or (
        (is_at_edge or column.is_unnamed) and column.lasting >= _LEAST_LASTING
    )


def is_id(column: Column) -> bool:
    is_numbering = column.name == "#" or any(word in names.IDS for word in column.words[-1:])
    return is_numbering or column.called(names.KEYS + names.GROUPS + names.LABELS)


def _could_be_key(column: Column) -> bool:
    is_repeated = column.is_discrete and column.distinct <= len(column) / 2 and _has_no_nulls(column)
    return is_repeated and column.words[-1:] == ["id"]


def _repeated_instants(roles: Roles, sample: Sample, more: Iterable[Column] = ()) -> float:
    """The share of rows whose time an earlier row of their file, key and sensor has."""
    parts = [sample.recordings, *roles.keys, *more, *([roles.long_rows.names] if roles.long_rows else [])]
    return 1 - combined([*parts, *filter(None, [roles.time])], roles.rows).distinct / roles.rows


def _interleaved(roles: Roles, sample: Sample) -> Iterator[Column]:
    """Keys by any name: each of their values has a row at the same dates."""
    texts = [
        each for each in roles.others if each.is_text and _has_no_nulls(each) and 1 < each.distinct <= len(each) / 2
    ]
    if (
        texts
        and roles.time
        and roles.time.is_instant
        and (repeated := _repeated_instants(roles, sample)) > _MANY_REPEATS
    ):
        yield from (column for column in texts if _repeated_instants(roles, sample, [column]) < 0.7 * repeated)


def _more_keys(roles: Roles, sample: Sample) -> list[Column]:
    """A trial's number may start again for each person, and a device may send several sensors' axes in turn."""
    if not roles.time or _repeated_instants(roles, sample) == 0:
        return []
    sensors = [column for column in roles.others if column.is_text and column.called(names.CHANNELS)]
    for column in [*filter(None, [roles.group]), *sensors, *_interleaved(roles, sample)]:
        if (
            _has_no_nulls(column)
            and _repeated_instants(roles, sample, [column]) < _repeated_instants(roles, sample) / 2
        ):
            roles.take([column])
            return [column]
    return []


def _untangles(column: Column, roles: Roles, sample: Sample) -> bool:
    """Whether this is a key by any name: the rows of each of its values make far more sense alone."""
    is_first_of_unnamed = column.name == "column_1" and column.is_discrete and roles.time is not None
    if (
        not (column.is_text or is_first_of_unnamed)
        or not _has_no_nulls(column)
        or not 1 < column.distinct <= len(column) / 8
    ):
        return False
    if roles.label and column.fixed_by(roles.label):
        return False
    if is_first_of_unnamed and (column.lasting >= 10 * _LEAST_LASTING or roles.time is not sample.columns[1]):
        return True
    together = combined([sample.recordings, column], roles.rows)
    return _breaks(together, roles) < _breaks(sample.recordings, roles) / 4


def _breaks(streams: Column, roles: Roles) -> int:
    """How often, within a stream, the label changes or time fails to go on."""
    order = np.argsort(streams.codes, kind="stable")
    broken = np.zeros(roles.rows - 1, np.bool_)
    if roles.label:
        broken |= np.diff(roles.label.codes[order]) != 0
    if roles.time:
        broken |= np.diff(roles.time.ranks[order]) <= 0
    return int((broken & (np.diff(streams.codes[order]) == 0)).sum())


def _files_are_streams(roles: Roles, sample: Sample) -> bool:
    """Unless each key is in one file, or its times go on from one file to the next."""
    if len(sample.paths) == 1 or any(folded(column.name) == sample.recordings.name for column in sample.columns):
        return False
    keys = combined(roles.keys, roles.rows)
    if roles.keys and sample.recordings.fixed_by(keys):
        return False
    if roles.path_classes or not roles.time:
        return True
    order = np.argsort(keys.codes, kind="stable")
    at_new_file = (np.diff(keys.codes[order]) == 0) & (np.diff(sample.recordings.codes[order]) != 0)
    return bool((np.diff(roles.time.ranks[order]) < 0)[at_new_file].any())
