"""Band and envelope spectra of vibration."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from framefold.errors import DataError, FileError
from framefold.methods.scorers.trees import Trees
from framefold.methods.statistics.envelopes import Analyser, Placing
from framefold.methods.statistics.moments import LARGEST
from framefold.methods.statistics.ranges import Range, without_range
from framefold.methods.statistics.scales import standard_units
from framefold.methods.statistics.signals import add_ends
from framefold.parts import Array, Arrays, Candidate, Layout, Problem, Rows, UsualWindow, stored
from framefold.parts.compiled import CompiledFrames, FrameBuffers, RowBuffers, StepTable

_LEAST_SIZE, _USUAL_SIZE, _MOST_SIZE = 32, 1024, 65536
_LEAST_TRIED, _MOST_TRIED = 256, 16384  # samples in a segment
_MOST_TRIED_SIGNALS = 16
_MOST_TRIED_SPEEDS = 4


class Fitted(NamedTuple):
    names: tuple[str, ...]
    analyser: Analyser


class Spectra(CompiledFrames):
    """A frame has each signal's log power in narrow bands, and the same for the envelopes of its highest octaves.

    A fault that strikes at regular intervals, as in a bearing, makes a machine ring at a high frequency. It shows as a
    peak in the spectrum of an envelope. With `speed`, that peak is in the same band however fast the machine runs.

    Spikes are replaced as in `segments`, and missing samples are interpolated. If most of a signal is missing, so are
    its features.
    """

    kind: ClassVar[str] = "spectra"
    replaceable = True

    columns: Annotated[tuple[str, ...], Field(min_length=1)]
    """Number columns, or lists of numbers."""
    size: Annotated[int, Field(ge=_LEAST_SIZE, le=_MOST_SIZE)] | Literal["list"] | None = None
    """The rows in a segment, from 32 to 65,536; or "list", where each cell is a whole segment. By default the
    rows of a window or half those of a whole run, up to 16,384; and "list" for windows of one row."""
    hop: PositiveInt | None = None
    """The rows between segments. By default they do not overlap."""
    speed: str | None = None
    """A column with the machine's speed, in any unit. The narrow bands then lie at fixed multiples of it."""
    bands_per_octave: Annotated[int, Field(gt=0, le=96)] = 8
    """How narrow the bands are. None is narrower than one cycle in a segment."""
    envelopes: Annotated[int, Field(ge=0, le=4)] = 3
    """How many octaves have an envelope, from the highest frequency down."""
    sample_rate: PositiveFloat | None = None
    """Samples a second. It only puts the names of features in hertz, rather than in cycles a sample."""

    @model_validator(mode="after")
    def _check_speed(self) -> Self:
        if self.speed in self.columns:
            raise ValueError(f'"{self.speed}" is both the speed and a signal. Remove it from columns')
        return self

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        if not problem.replaceable or not problem.widths:
            return
        widths = dict(zip(problem.columns, problem.widths, strict=True))
        columns = tuple(name for name in widths if name not in problem.slow_columns)
        lengths = {widths[name] for name in columns}
        samples = sum(widths[name] for name in columns)
        size = min(problem.segment_rows, _MOST_TRIED)
        if len(lengths) == 1 and _LEAST_TRIED <= max(lengths) <= _MOST_SIZE and len(columns) <= _MOST_TRIED_SIGNALS:
            frames = cls(columns=columns, size="list")
        elif size >= _LEAST_TRIED and samples <= _MOST_TRIED_SIGNALS:
            frames = cls(columns=columns, size=size, sample_rate=problem.sample_rate)
        else:
            return
        # Few bands tell a fault, so each split must have many to choose among.
        scorer = Trees(feature_share=0.25) if Trees.can_fit() else {"kind": "linear", "loss": "ridge"}
        yield Candidate("spectra", 20 * samples, frames, scorer)
        for speed in problem.slow_columns[:_MOST_TRIED_SPEEDS]:
            yield Candidate(f"spectra by {speed}", 20 * samples + 1, frames.model_copy(update={"speed": speed}), scorer)

    def for_window(self, window: UsualWindow) -> Self:
        if self.size is not None or window.counts_frames:
            return self
        if window.rows == 1:
            return self.model_copy(update={"size": "list"})
        rows = window.rows // 2 if window.is_whole_run else window.rows  # a run shorter than a segment has no frame
        return self.model_copy(update={"size": max(_LEAST_SIZE, min(rows, _MOST_TRIED))})

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.columns if self.speed is None else (*self.columns, self.speed)

    @property
    def lookback(self) -> int:
        return 0 if self.size == "list" else (self.size or _USUAL_SIZE) - 1

    @property
    def stride(self) -> int:
        return self.hop or self.lookback + 1

    def fit(self, rows: Rows) -> Arrays:
        arrays = {"scale": standard_units(self._samples(rows.numbers))[1]} | self._range(rows.numbers)._asdict()
        if self.speed is not None:
            speeds = np.abs(rows.numbers[:, -1])
            running = speeds[(speeds > 1 / LARGEST) & (speeds < LARGEST)]
            arrays["usual_speed"] = np.array(running.mean() if len(running) else 1.0)
        return arrays

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return without_range(arrays)

    def update(self, arrays: Arrays, rows: Rows) -> Arrays:
        return self._range(rows.numbers).widen_stored(arrays)

    def _samples(self, numbers: Array) -> Array:
        """With a column for each signal."""
        samples = numbers if self.speed is None else numbers[:, :-1]
        if self.size != "list":
            return np.ascontiguousarray(samples)
        lists = samples.reshape(len(samples), len(self.columns), self._list_length(samples.shape[1]))
        return np.ascontiguousarray(lists.transpose(0, 2, 1).reshape(-1, len(self.columns)))

    def _range(self, numbers: Array) -> Range:
        """Of each signal, and then of the speed."""
        samples = self._samples(numbers)
        ranges = [Range.of([samples], samples.shape[1])]
        if self.speed is not None:
            ranges.append(Range.of([numbers[:, -1:]], 1))
        return Range(*map(np.concatenate, zip(*ranges, strict=True)))

    def _list_length(self, samples: int) -> int:
        length, spare = divmod(samples, len(self.columns))
        if spare or not _LEAST_SIZE <= length <= _MOST_SIZE:
            raise self._not_lists()
        return length

    def _not_lists(self) -> DataError:
        return DataError(
            f'the frames "spectra" have size = "list", so {", ".join(self.columns)} must hold lists of one length, '
            f"from {_LEAST_SIZE} to {_MOST_SIZE:,}. Otherwise, set size to the rows in a segment."
        )

    def _signals(self, names: tuple[str, ...]) -> tuple[tuple[str, ...], Placing]:
        """Their names, and where their samples lie."""
        if self.speed is not None and names[-1] != self.speed:
            raise DataError(f'column "{self.speed}": expected one speed in a row, found a list. Choose another column.')
        samples = names if self.speed is None else names[:-1]
        if self.size != "list":
            rows = self.lookback + 1
            return samples, Placing(rows, rows=rows, signal_step=1, sample_step=len(names))
        length = self._list_length(len(samples))
        if len(self.columns) > 1 and samples[::length] != tuple(f"{name}[0]" for name in self.columns):
            raise self._not_lists()
        return self.columns, Placing(length, rows=1, signal_step=length, sample_step=1)

    def prepare(self, arrays: Arrays, names: tuple[str, ...]) -> Fitted:
        signals, placing = self._signals(names)
        scale = stored(arrays, "scale", np.float64, len(signals))
        ordinary = Range.load(arrays, len(signals) + (self.speed is not None))
        usual_speed = None if self.speed is None else float(stored(arrays, "usual_speed", np.float64))
        if usual_speed is not None and not 0 < usual_speed < np.inf:
            raise FileError("the usual speed is impossible")
        analyser = Analyser(placing, len(names), scale, ordinary, usual_speed, self.bands_per_octave, self.envelopes)
        features = list(self._feature_names(analyser, usual_speed))
        made = tuple(f"{signal} {feature}" for signal in signals for feature in features)
        return Fitted(made if self.speed is None else (*made, f"mean {self.speed}"), analyser)

    def _feature_names(self, analyser: Analyser, usual_speed: float | None) -> Iterator[str]:
        unit = "Hz" if self.sample_rate else "cycles/sample"
        if usual_speed:
            unit = f"{unit} per {self.speed}"
        factor = (self.sample_rate or 1.0) / (usual_speed or 1.0)
        yield "log power"
        yield from (f"at {frequency * factor:.4g} {unit}" for frequency in analyser.frequencies)
        for octave in range(1, self.envelopes + 1):
            yield f"envelope {octave} log level"
            yield f"envelope {octave} log depth"
            yield from (f"envelope {octave} at {each * factor:.4g} {unit}" for each in analyser.envelope_frequencies)

    def layout(self, fitted: Fitted) -> Layout:
        return Layout("numbers", len(fitted.names), names=fitted.names)

    def make_steps(self, fitted: Fitted, steps: StepTable, rows: RowBuffers) -> FrameBuffers:
        return FrameBuffers(fitted.analyser.add_steps(steps, rows.numbers, add_ends(steps, rows)))
