"""Two models over one log."""

import heapq
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from framefold import DataError, Model, RecipeError
from framefold._support.cores import cores
from framefold.io.logs.reading import Reading
from framefold.io.writing import with_text_times
from framefold.parts import Label, Transform
from framefold.parts.columns import for_both
from framefold.pipeline.replay import LogBatch, Replayer
from framefold.pipeline.sorting import in_time_order
from framefold.replaying.disorder import advising_on_lateness
from framefold.replaying.log_reader import LogReader, PathLike

_COLUMNS = ("key", "end_row", "end_time", "label", "confidence")


class Disagreement(NamedTuple):
    """A window that the models label differently. `size` is the lesser confidence: how sure both are."""

    size: float
    key: Any
    end_row: int
    end_time: str | None
    labels: tuple[Label | None, Label | None]
    confidences: tuple[float | None, float | None]


@dataclass
class Comparison:
    """Decisions are paired where their windows end at the same row of a key. A label of None is undecided."""

    pairs: Counter[tuple[Label | None, Label | None]] = field(default_factory=Counter)
    """How many windows got each pair of labels."""
    decisions: list[int] = field(default_factory=lambda: [0, 0])
    """How many each model made, paired or not."""
    largest: list[Disagreement] = field(default_factory=list)
    repeated: int = 0
    gaps: int = 0
    """As in a stream's `stats`. Where the models differ in these, the greater."""

    @property
    def windows(self) -> int:
        return self.pairs.total()

    @property
    def changes(self) -> list[tuple[Label | None, Label | None, int]]:
        """The first model's label, the second's and how often, commonest first."""
        return [(*labels, count) for labels, count in self.pairs.most_common() if _differ(*labels)]

    @property
    def agreement(self) -> float:
        return 1 - sum(count for *_, count in self.changes) / self.windows


def compare(
    first: Model,
    second: Model,
    logs: Sequence[PathLike],
    *,
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    largest: int = 10,
    progress: Callable[[int, float | None], object] | None = None,
    transforms: Sequence[Transform | Mapping[str, Any]] = (),
) -> Comparison:
    """Replay both models over some files, which need no labels. `changes` is as for `Replay`, and applies to both.

    >>> from pathlib import Path
    >>> from framefold.replaying import compare
    >>> from framefold.testing.samples import text_model
    >>> _ = Path("messages.txt").write_text("win cash\\nsee you at lunch\\n")
    >>> result = compare(text_model(), text_model(), ["messages.txt"])
    >>> result.windows, result.agreement
    (2, 1.0)
    """
    overrides: dict[str, Any] = {**(changes or {}), "transforms": transforms}
    streams = [model.stream(**overrides, workers=cores()) for model in (first, second)]
    recipes = [stream.recipe for stream in streams]
    recipe, other = recipes
    if recipe.input.key != other.input.key:
        keys = " and ".join(str(list(each.input.key)) for each in recipes)
        raise RecipeError(f"the models have different keys, {keys}, so their windows cannot be paired.")
    unit = recipe.input.time_unit or other.input.time_unit
    plugins = tuple({*first.plugins, *second.plugins})
    reader = LogReader(Reading(for_both(streams[0].needs, streams[1].needs), recipe.log, unit, plugins), logs)
    batches: Iterator[LogBatch] = (positioned.batch for positioned in reader.batches())
    if sorting := [each for each in recipes if each.sorts_logs and not reader.pipes]:
        batches = in_time_order(batches, sorting[0])
    replayer = Replayer(on_rejected=None)
    pairing = _Pairing(largest, timed=bool(recipe.input.time and other.input.time))
    rows = 0
    for batch in batches:
        for side, stream in enumerate(streams):
            with advising_on_lateness(reader, stream.recipe):
                decisions = replayer.push(stream, batch)
            if decisions is not None and decisions.num_rows:
                pairing.add(side, decisions)
        rows += batch.size
        if progress:
            progress(rows, reader.share_read())
    for side, stream in enumerate(streams):
        pairing.add(side, stream.flush())
    pairing.result.repeated = max(stream.stats.repeated for stream in streams)
    pairing.result.gaps = max(stream.stats.gaps for stream in streams)
    if not pairing.result.windows:
        raise DataError("no window of one model ends where one of the other's does. Give both the same, with --set.")
    return pairing.result


_Decision: TypeAlias = dict[str, Any]
_Unpaired: TypeAlias = dict[str, OrderedDict[Hashable, list[_Decision]]]
"""One model's decisions that have no partner yet: by key, and then by where they end."""


class _Pairing:
    """`side` is 0 for the first model, and 1 for the second."""

    def __init__(self, largest: int, *, timed: bool) -> None:
        self.result = Comparison()
        self._largest = largest
        self._timed = timed
        self._unpaired: list[_Unpaired] = [defaultdict(OrderedDict), defaultdict(OrderedDict)]

    def add(self, side: int, decisions: pa.RecordBatch) -> None:
        self.result.decisions[side] += decisions.num_rows
        disagreements = list(self.result.largest)
        columns = decisions.select([name for name in _COLUMNS if name in decisions.schema.names])
        for row in with_text_times(columns).to_pylist():
            key = repr(row.get("key"))
            end = (row["end_row"], row["end_time"] if self._timed else None)
            partner = self._take_partner(self._unpaired[1 - side], key, end)
            if partner is None:
                self._unpaired[side][key].setdefault(end, []).append(row)
                continue
            first = partner if side else row
            second = row if side else partner
            labels = (first["label"], second["label"])
            self.result.pairs[labels] += 1
            if _differ(*labels):
                confidences = (first["confidence"], second["confidence"])
                size = min(confidence or 0.0 for confidence in confidences)
                disagreements.append(
                    Disagreement(size, row.get("key"), row["end_row"], row.get("end_time"), labels, confidences)
                )
        self.result.largest = heapq.nlargest(self._largest, disagreements, key=lambda each: each.size)

    def _take_partner(self, unpaired: _Unpaired, key: str, end: Hashable) -> _Decision | None:
        ends = unpaired.get(key)
        if not ends or end not in ends:
            return None
        # A key's decisions come in time order, so earlier ones can no longer find a partner.
        while self._timed and next(iter(ends)) != end:
            ends.popitem(last=False)
        partner = ends[end].pop(0)
        if not ends[end]:
            del ends[end]
        if not ends:
            del unpaired[key]
        return partner


def _differ(first: Label | None, second: Label | None) -> bool:
    """A model fitted on CSV has "1" where one fitted on Parquet has 1."""
    return (first is None) != (second is None) or str(first) != str(second)
