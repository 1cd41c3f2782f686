"""Reading a log into a dataset, by the same conversion and in the same order as a stream would."""

import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, Any, TypeVar

import numpy as np
import pyarrow as pa

from framefold._support.kernels import Bytes, Flags, Ints, Longs2, Of, Out, kernel
from framefold._text import repeats_and_gaps
from framefold.engine.key_buffers import KeyColumn
from framefold.engine.keys import Keys
from framefold.engine.pieces import CUT, ROW, SILENT, Piece
from framefold.engine.settings import Row
from framefold.engine.slots import Slots
from framefold.errors import DataError, FramefoldWarning, RowError
from framefold.io.cells import values
from framefold.io.cells.columns import ColumnConverter
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.conversion import Converter
from framefold.io.cells.sentinels import WELL_KNOWN, real_readings
from framefold.io.cells.spelling import agreed
from framefold.io.cells.times import THIS_CENTURY, instants
from framefold.io.logs.chunks import merged
from framefold.io.logs.first_rows import other_half_of_time
from framefold.io.logs.path_columns import FOLDER, RECORDING
from framefold.io.logs.reading import Reading
from framefold.io.rejections import OnRejected, handler
from framefold.io.row_schema import RowSchema
from framefold.io.tables import RawRows
from framefold.parts import Array, Label, Ragged
from framefold.parts.cell_bytes import as_text_bytes, binary_array, buffers_of
from framefold.parts.columns import Need
from framefold.parts.log_settings import Learnt
from framefold.pipeline.early_transforms import early_stages
from framefold.pipeline.ingest import Ingest
from framefold.pipeline.replay import FileEnds, LogBatch, Replayer
from framefold.pipeline.sorting import in_time_order
from framefold.pipeline.transforms import advice_on_no_rows
from framefold.recipe import Input, Recipe
from framefold.training.dataset import Dataset
from framefold.training.intervals import IntervalClasses, labelled_by_intervals
from framefold.training.labels import Labeller
from framefold.training.memory import spare_bytes
from framefold.training.regularity import learns_gap, steady_gap, with_consecutive, with_gap
from framefold.training.sampling import GROUP, KEY, LABEL, POSITION, RUN, TIME, Sample

Progress = Callable[[str, int, int | None], object]
"""Told what is being done, how much of it is done, and how much there is if that is known."""
_RUN = np.dtype([("number", np.int64), ("length", np.int64), ("key", np.int64)])
"""A key's open run. Its number is 0 while it has none."""
Runs = Annotated[Array, Of(_RUN)]
Found = TypeVar("Found")
_CODES = "codes"
"""The cell that carries a row's label and group through the engine, as two int32."""
_TRIAL_BYTES = 32 << 20
_OWN_STREAMS = f'If each file is a stream of its own, put "{RECORDING}" in input.key'


def collect(
    recipe: Recipe,
    data: Any,
    row_schema: RowSchema | None = None,
    intervals: Any = None,
    plugins: Iterable[object] = (),
    progress: Progress | None = None,
    labelled: bool = True,
    on_rejected: OnRejected | None = None,
    classes: Sequence[Label] = (),
    spares_rare: bool = True,
    sort: bool = False,
    needs_labels: bool = True,
) -> Dataset:
    """All of `data`, or a seeded sample of it if it is over `limits.training_bytes`.

    `row_schema` and `classes` are those of a fitted model. Without them the log is read for a new fit.
    Unless it `spares_rare` classes, a sample has the proportions of the log, as an evaluation needs.
    With `sort` or `log.sort`, the rows are first put in time order.
    Unless it `needs_labels`, the log may lack the columns of the label and the group.
    """
    recipe = recipe.with_rules(rule for rule in recipe.decision.rules if rule.judged)  # the others' columns can wait
    sort = sort or recipe.sorts_logs
    if row_schema is None:
        recipe = recipe.having_learnt(Learnt())
        half = None
        if not recipe.input.time_unit:
            half, data = other_half_of_time(data, recipe.needs(), recipe.log, plugins)
        recipe = recipe.having_learnt(Learnt(sentinels=WELL_KNOWN if _reads_readings(recipe) else (), time_half=half))
    needs = recipe.for_messages(recipe.needs(labelled) if row_schema is None else row_schema.needs(recipe, labelled))
    label = recipe.input.label if labelled and intervals is None else None
    needs = {name: need for name, need in needs.items() if label or need.holds != "label"}
    if not needs_labels:
        optional = [name for name, need in needs.items() if need.setting in ("input.label", "input.group")]
        needs |= {name: needs[name]._replace(may_be_absent=True) for name in optional}
    replayer = Replayer(handler(on_rejected))
    reading = Reading(
        needs, recipe.log, recipe.input.time_unit, tuple(plugins), replayer.reject_unreadable, learns=row_schema is None
    )
    batches: Iterator[LogBatch] = map(LogBatch.of, merged(reading.chunks(data)))
    batches = iter(in_time_order(batches, recipe)) if sort else batches
    if row_schema is None:
        recipe, batches = _with_breaks(recipe, batches)
    collector = _Collector(recipe, row_schema, label, labelled, replayer.stream_callback, classes)

    def informed() -> Recipe:
        """With what a new fit has learnt from the log so far."""
        if row_schema is not None:
            return recipe
        path_columns = tuple(sorted(name for name in reading.from_paths if needs[name].holds in ("key", "any")))
        found = dict(agreed(reading.spellings), path_columns=path_columns)
        if reading.time_halves and not recipe.input.time_unit:  # as in a workbook, or a later file
            found["time_half"] = recipe.log.learnt.time_half or min(reading.time_halves)
        return collector.recipe.having_learnt(collector.learnt.model_copy(update=found))

    if spares_rare:
        collector.stratify(None if intervals is None else IntervalClasses(intervals, informed, plugins, classes))
    file_ends = FileEnds(collector)
    with _advising_on_order(recipe):
        for batch in batches:
            if not sort:
                file_ends.before(batch)
            replayer.push(collector, batch)
            if progress:
                progress("Reading rows", collector.sample.rows_read, None)
    dataset = collector.finish()
    if row_schema is None and any(each.holds_rows for each in recipe.transforms):
        _check_every_column_came(dataset)
    if RECORDING in reading.from_paths:
        group_names = None if RECORDING in _group_of(recipe.input) else dataset.group_names
        dataset = replace(dataset, keys_are_paths=RECORDING in recipe.input.key, group_names=group_names)
    if row_schema is None and label in reading.from_paths and _joins_files(recipe):
        message = f"the files are read as one stream, so windows and folds run from one into the next. {_OWN_STREAMS}."
        warnings.warn(message, FramefoldWarning, stacklevel=3)
    pa.default_memory_pool().release_unused()  # Arrow keeps what reading took, where NumPy cannot use it
    dataset = replace(dataset, any_label=recipe.window.any_label if labelled else None)
    dataset = replace(dataset, spare_bytes=spare_bytes(dataset.rows, recipe.limits.training_bytes))
    dataset = replace(dataset, learnt=informed().log.learnt, max_gap=recipe.window.max_gap)
    return dataset if intervals is None else labelled_by_intervals(dataset, intervals, informed(), plugins, classes)


def _check_every_column_came(dataset: Dataset) -> None:
    """Refuse a column that got no reading, as `pivot` takes a misspelt sensor for one that is silent."""
    for name in dataset.row_schema.frame_widths:
        columns = (dataset.rows.numbers[0][:, place] for place in dataset.row_schema.places_of([name]))
        if all(np.isnan(column).all() for column in columns):
            raise DataError(f'the transforms give no reading of "{name}". Spell it as the log does, or leave it out.')


def _with_breaks(recipe: Recipe, batches: Iterator[LogBatch]) -> tuple[Recipe, Iterator[LogBatch]]:
    """The recipe with the settings that end runs (`consecutive`, `max_gap`), and the same batches.

    Where those settings must be known before the rows are read, they are learnt from a trial reading of the first
    batches.
    """
    learns_serials = bool(recipe.input.serial) and recipe.input.consecutive is None
    needs_gap = bool(recipe.later_transforms) and learns_gap(recipe)
    first_batches = _first_of(batches) if learns_serials or needs_gap else []
    if learns_serials:
        recipe = with_consecutive(recipe, _tried(first_batches, recipe, _Collector.serials_rise_by_one))
    if needs_gap:
        recipe = with_gap(recipe, _tried(first_batches, recipe, lambda trial: steady_gap(recipe, trial.finish())))
    return recipe, chain(iter(first_batches), batches)  # the list is freed once it has been read


def _first_of(batches: Iterator[LogBatch]) -> list[LogBatch]:
    """Take enough for a trial."""
    taken, size = [], 0
    for batch in batches:
        taken.append(batch)
        size += 0 if batch.rows is None else batch.rows.nbytes
        if size >= _TRIAL_BYTES:
            break
    return taken


def _tried(batches: Iterable[LogBatch], recipe: Recipe, find: Callable[["_Collector"], Found]) -> Found | None:
    """What a trial reading of some rows shows. Whatever is wrong with the rows is left for the real one to tell."""
    trial = _Collector(recipe, None, None, False, lambda _: None, ())
    with warnings.catch_warnings(action="ignore", category=FramefoldWarning), suppress(DataError):
        for batch in batches:
            if batch.rows:
                trial.push(batch.rows)
        return find(trial)
    return None


@contextmanager
def _advising_on_order(recipe: Recipe) -> Iterator[None]:
    """Within this, the error for a late row says what to do about files that each have their own clock."""
    try:
        yield
    except RowError as error:
        if error.cause != "late":
            raise
        advice = "To put the rows in time order, use --sort, or sort=True."
        if error.source and error.row == 0 and RECORDING not in recipe.input.key:
            classes = "" if recipe.input.label else f', and if folders name the classes, set input.label = "{FOLDER}"'
            advice = f"This file starts before an earlier one ends. {_OWN_STREAMS}{classes}. {advice}"
        raise RowError(error.row, error.cause, f"{error.problem}\n{advice}", error.source) from None


def _joins_files(recipe: Recipe) -> bool:
    """Whether nothing ends a run between one file and the next."""
    return not (recipe.input.key or recipe.input.end or recipe.window.reset or isinstance(recipe.window, Row))


def _reads_readings(recipe: Recipe) -> bool:
    """Whether the recipe's numbers are readings, in which a sentinel such as -9999 means a missing one.

    They are not if they are scores, where -9999 rules a class out, or the samples of a waveform.
    """
    scores = any(branch.scorer and branch.scorer.missing == "impossible" for branch in recipe.branches)
    waveform = any(branch.first_frames.waveform_rate for branch in recipe.branches)
    return bool(RowSchema.number_columns(recipe)) and not scores and not waveform


def _group_of(given: Input) -> tuple[str, ...]:
    """The columns that make a group, or none if each key is one. The keys of one recording stay together."""
    is_part_of_key = RECORDING in given.key and len(given.key) > 1
    return given.group or ((RECORDING,) if is_part_of_key else ())


class _Collector:
    """Takes the place of a stream: it orders the rows that are pushed in the same way, but keeps them in a `Sample`."""

    def __init__(
        self,
        recipe: Recipe,
        trained: RowSchema | None,
        label: str | None,
        labelled: bool,
        on_rejected: OnRejected | None,
        classes: Sequence[Label],
    ) -> None:
        self.sample, self.recipe = Sample(recipe), recipe
        self._trained, self._label, self._on_rejected = trained, label, on_rejected
        self._group = _group_of(recipe.input) if labelled else ()
        self._labeller = Labeller(classes, recipe.log.label_case)
        self._groups, self._keys = Keys(Slots()), Keys(Slots())
        self._ended_by_gap = np.zeros(1, np.bool_)  # by run, counted from 1
        self._run_count = 0
        self._started = False
        self._conventions = Conventions(recipe.log, recipe.input.time_unit)
        self._early = early_stages(recipe, {}, self._conventions)

    def stratify(self, intervals: IntervalClasses | None) -> None:
        """Have a sample keep every class, of the label column or else of these intervals."""
        keys = self._keys

        def class_of(facts: Array) -> Array:
            if intervals is None:
                labels: Array = facts[LABEL]
                return labels
            return intervals.of(binary_array(keys.all_names()), facts[KEY], facts[TIME], facts[POSITION])

        self.sample = Sample(self.recipe, class_of)

    @property
    def learnt(self) -> Learnt:
        return self.recipe.log.learnt

    def _learn(self, **found: Any) -> None:
        self.recipe = self.recipe.having_learnt(self.learnt.model_copy(update=found))

    def _start(self, first: pa.RecordBatch) -> None:
        """The first rows say how wide vectors are, and whether bare times are dates."""
        given = self.recipe.input
        if self._trained is None and given.time and given.time_unit:
            converter = ColumnConverter(given.time, Need("time", "input.time"), self._conventions)
            converted = converter.convert(first[given.time]).values  # a transform may have made it
            times = instants(converted, given.time, given.time_unit).nanoseconds
            self._learn(dated=int(np.median(times)) in THIS_CENTURY)
        row_schema = self._trained or RowSchema.of(self.recipe, first)
        slots, self._widths, self._started = Slots(), row_schema.widths, True
        recipe = self.recipe.after_early_transforms()
        self._ingest = Ingest(slots, recipe, row_schema, None, self._on_rejected, more_cells=[_CODES])
        self._ingest.piece_rows = 2**16
        self._runs = slots.array(None, _RUN)
        self._ingest.hand_pieces_to(partial(_Collector._keep, weakref.proxy(self)))  # a cycle would keep the sample

    def push(self, batch: pa.RecordBatch) -> None:
        raw = RawRows.of_batch(batch)
        batch, problems = self._transformed_early(raw) if self._early else (batch, {})
        if not self._started:
            self._start(batch)
        if self._trained is None and self.learnt.sentinels:
            self._learn_sentinels(batch)
        labels = groups = np.full(batch.num_rows, -1, np.int32)
        if self._label:
            labels = self._labeller.codes(batch.column(self._label), self._label)
        if self._group:
            names = values.key_column([values.text(batch.column(n), n).fill_null("") for n in self._group], self._group)
            groups = self._groups.find(names, 2**30)
        rows = RawRows.of_batch(batch.select(list(self._ingest.needs)))
        rows = rows._replace(problems=problems, row=raw.row) if self._early else rows
        self._ingest.convert_and_push(rows, {_CODES: _as_cells(labels, groups)})

    def _transformed_early(self, rows: RawRows) -> tuple[pa.RecordBatch, dict[int, str]]:
        """Here rather than in `Ingest`, as they may make the label or the group."""
        for transform in self._early:
            rows = transform(rows)
        later = self.recipe.after_early_transforms()
        needs = later.for_messages(later.needs())
        needs = {name: need for name, need in needs.items() if need.holds == "numbers"}  # as widths are read from them
        needs |= {self._label: Need("label", "input.label")} if self._label else {}
        columns, problems = Converter(needs, self._conventions).convert(rows.columns)
        return pa.record_batch(columns), problems | rows.problems

    def _learn_sentinels(self, batch: pa.RecordBatch) -> None:
        real = real_readings({name: batch[name] for name in self._widths}, self.learnt.real_down_to)
        if real != self.learnt.real_down_to:
            self._learn(real_down_to=real)
            self._ingest.sentinels.follow(self.recipe.log)

    def flush(self) -> None:
        if self._started:
            self._ingest.close(None)

    def serials_rise_by_one(self) -> bool | None:
        """None if no key has had two rows, so that they cannot tell."""
        self.flush()
        if not self._started or not self._ingest.sequencer.serials.tally["rises"].item():
            return None
        return self._ingest.sequencer.serials.rise_by_one

    def finish(self) -> Dataset:
        self.flush()
        if not self.sample.rows_read and self._started and (advice := advice_on_no_rows(self.recipe.transforms)):
            raise DataError(f"the log has no rows that can be used. {advice}")
        if not self.sample.rows_read:
            raise DataError("the log has no rows that can be used. Check that it is the right one.")
        sequencer, consecutive = self._ingest.sequencer, self.recipe.input.consecutive
        if consecutive is None and self.recipe.input.serial and self._trained is None:
            consecutive = sequencer.serials.rise_by_one  # the trial could not tell
        for sentence in repeats_and_gaps(sequencer.repeated, sequencer.serials.gaps if consecutive else 0):
            warnings.warn(sentence, FramefoldWarning, stacklevel=4)
        rows, facts = self.sample.gathered()
        broken = (np.diff(facts[RUN], prepend=-1) != 0) | (np.diff(facts[POSITION], prepend=-2) != 1)
        firsts = np.flatnonzero(broken)
        classes, labels = self._labeller.sorted(facts[LABEL])
        types = {name: kind for name, kind in self._ingest.builder.types.items() if name != _CODES}
        fields = [pa.field(name, types[f"key/{name}"]) for name in self.recipe.input.key]
        return Dataset(
            row_schema=RowSchema.through_transforms(self.recipe, self._widths, {**types, "label": self._labeller.kind}),
            classes=classes,
            rows=rows,
            times=facts[TIME].copy(),
            labels=labels,
            groups=facts[GROUP if self._group else KEY].astype(np.int32),
            positions=facts[POSITION].copy(),
            offsets=np.append(firsts, rows.count),
            keys=facts[KEY, firsts],
            key_names=values.key_array(self._keys.all_names(), fields) if fields else None,
            silent=self._ended_by_gap[facts[RUN, firsts]] & (self.sample.rows_read == rows.count),
            weights=self.sample.weights(facts),
            rows_read=self.sample.rows_read,
            consecutive=consecutive,
            group_names=self._groups.all_names() if self._group else None,
        )

    def _keep(self, pieces: Iterator[Piece]) -> None:
        sequencer = self._ingest.sequencer
        for piece in pieces:
            if self._run_count + len(piece.slots) >= len(self._ended_by_gap):
                self._ended_by_gap = np.pad(self._ended_by_gap, (0, len(self._ended_by_gap) + len(piece.slots)))
            facts = np.empty((6, piece.rows.count), np.int64)
            self._run_count = _number(
                piece.slots, piece.marks, self._runs.rows, self._ended_by_gap, self._run_count, facts
            )
            # A key can leave its slot and come back, so it gets a number of its own when a run starts.
            slots, starts = piece.of_rows(piece.slots), facts[POSITION] == 0
            names = KeyColumn(sequencer.keys.names.get(slots[starts]))
            keys = self._runs.rows["key"]
            keys[slots[starts]] = self._keys.find(names, 2**30)
            facts[KEY], facts[TIME] = keys[slots], piece.of_rows(piece.times)
            facts[LABEL], facts[GROUP] = _labels_and_groups(piece.rows.cells.pop(_CODES))
            self.sample.add(piece.rows, facts)


def _as_cells(labels: Array, groups: Array) -> pa.Array:
    pairs = np.column_stack([labels, groups]).astype(np.int32, copy=False)
    return as_text_bytes(binary_array(Ragged(pairs.ravel().view(np.uint8), 8 * np.arange(len(pairs) + 1))))


def _labels_and_groups(cells: pa.Array) -> Array:
    return buffers_of(cells).values[: 8 * len(cells)].view(np.int32).reshape(-1, 2).T


@kernel
def _number(
    slots: Ints, marks: Bytes, runs: Out[Runs], ended_by_gap: Out[Flags], count: int, facts: Out[Longs2]
) -> int:
    """Give each row its run and its position in that. Returns how many runs there have been."""
    row = 0
    for element in range(len(slots)):
        run = runs[slots[element]]
        if marks[element] & CUT:
            ended_by_gap[run.number] = marks[element] & SILENT > 0
            run.number = 0
        if marks[element] & ROW:
            if not run.number:
                count += 1
                run.number = count
                run.length = 0
            facts[RUN, row] = run.number
            facts[POSITION, row] = run.length
            run.length += 1
            row += 1
    return count
