"""What healthy windows are like, and how strange a window is beside them.

A window's features are its readings or, where it has none, just its fit to a healthy class. What its operating columns
and its key's baseline explain is taken off them. Its distance from the healthy ones is then put on one scale, as its
*strangeness*: the inverse hyperbolic sine of how many spreads that is above the median.
"""

import math
from typing import NamedTuple

import numpy as np

from framefold._support.kernels import Bytes, Doubles, Doubles2, Flags, Ints, Longs, Out
from framefold._support.kernels.lanes import fill, if_less, load_first, multiply, store_first
from framefold._support.kernels.powers import log2
from framefold.errors import FileError
from framefold.methods.rules.alarms.baselines import Baseline, compare_with_baseline
from framefold.methods.rules.alarms.coverage import Coverage
from framefold.methods.rules.alarms.operating import Terms, divide_by_expected, subtract_expected
from framefold.methods.rules.alarms.outages import add_blank_flags, is_blank
from framefold.methods.rules.alarms.rarities import Rarities
from framefold.methods.rules.fits import KNOWN_TOKENS, READINGS, SCORE, add_known_shares, add_lengths, add_score_fits
from framefold.methods.rules.lengths import Lengths
from framefold.methods.rules.reading_distance import ReadingModel
from framefold.parts import Arrays, nest, stored, unnest
from framefold.parts.compiled import Buffer, DecisionBuffers, Grows, StepTable, resized, step
from framefold.parts.decision_buffers import Windows

_FARTHEST, _FARTHEST_BELOW = 1e12, 1e3
_MISMATCH = 'model: the rule "alarm" does not match the branches that describe its windows. Fit it again.'


class Observed(NamedTuple):
    """Buffers with a row for each window."""

    features: Buffer
    label: Buffer
    """Its likeliest healthy class."""
    lengths: Buffer
    """0 for one that cannot be judged."""
    may_teach: Buffer
    """Whether a baseline may learn from it."""


class Judged(NamedTuple):
    """Buffers with a row for each window."""

    strangeness: Buffer
    """NaN where it is blank, or its key is still learning its baseline."""
    blank: Buffer
    """Whether it lacks the readings to be judged by."""


class Observer(NamedTuple):
    """Which features a window has."""

    measure: int
    penalty: float
    """What an unseen token scores."""
    healthy: Longs
    watched: Longs
    """Places among the readings."""
    width: int
    """How many readings there are, or 0."""

    @property
    def size(self) -> int:
        return len(self.watched) if self.measure == READINGS else 1

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers) -> Observed:
        if self.width and (decisions.readings is None or decisions.readings.shape != (self.width,)):
            raise FileError(_MISMATCH)
        features, label = Buffer.empty(np.float64, self.size), Buffer.empty(np.int32)
        observed = Observed(features, label, Buffer.empty(np.int64), Buffer.empty(np.bool_))
        first_fault = min(decisions.context.input_faults, default=255)
        steps.add(_pick_healthy, decisions, self.healthy, first_fault, label, observed.may_teach)
        if self.measure == READINGS:
            steps.add(_take_readings, decisions.readings, self.watched, decisions.frames, features, observed.lengths)
            if decisions.rarities:  # the frames may then be counted in tokens, which say nothing of the readings
                steps.add(_count_rows, decisions.windows, observed.lengths)
            return observed
        if self.measure == KNOWN_TOKENS:
            fits = add_known_shares(steps, decisions)
        else:
            fits = add_score_fits(steps, decisions, label, self.penalty)
        lengths = decisions.offered if decisions.context.tokens else add_lengths(steps, decisions, SCORE)
        steps.add(_take_fits, fits, lengths, features, observed.lengths)
        return observed


class Operating(NamedTuple):
    terms: Terms
    coverage: Coverage
    slopes: Doubles2
    """Of the features."""
    distance_slopes: Doubles
    distance_limits: Doubles
    """These two are of the log of the usual distance."""


class Normal(NamedTuple):
    observer: Observer
    operating: Operating | None
    baseline: Baseline | None
    model: ReadingModel
    lengths: Lengths
    median: float
    spread: float
    """These two are of the distances."""
    rarities: Rarities | None = None

    @property
    def state_size(self) -> int:
        return self.baseline.state_size if self.baseline else 0

    def add_steps(self, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> Judged:
        observed = self.observer.add_steps(steps, decisions)
        terms = None
        if self.operating:
            assert decisions.readings is not None
            terms = self.operating.terms.add_steps(steps, decisions.readings)
            steps.add(subtract_expected, terms, self.operating.slopes, observed.features)
        blank = add_blank_flags(steps, observed.features)
        if self.baseline:
            add_baseline(self.baseline, steps, observed, decisions.run, state)
        distances = add_distances(self.observer.measure, self.model, steps, observed.features, observed.label)
        if self.operating and terms:
            self.operating.coverage.add_narrowing(steps, terms, distances)
            steps.add(divide_by_expected, terms, *self.operating[3:], distances)
        widths = self.lengths.add_widths(steps, observed.lengths)
        steps.add(rescale, observed.features, widths, self.median, self.spread, distances)
        if self.rarities:
            self.rarities.add_steps(steps, decisions, self.observer.healthy, distances)
        return Judged(distances, blank)

    def named(self) -> Arrays:
        observer = self.observer
        arrays = {"measure": np.array([observer.measure, observer.width]), **self.model._asdict()}
        arrays |= {"healthy": observer.healthy, "watched": observer.watched}
        arrays["shape"] = np.array([observer.penalty, self.median, self.spread, *self.lengths])
        if self.operating:
            own = self.operating._asdict()
            terms, coverage = own.pop("terms"), own.pop("coverage")
            arrays |= nest("operating", terms._asdict() | {"covariance": coverage.covariance} | own)
        if self.rarities:
            arrays |= nest("rarities", self.rarities._asdict())
        return arrays | (nest("baseline", self.baseline._asdict()) if self.baseline else {})

    @classmethod
    def load(cls, arrays: Arrays, classes: int) -> "Normal":
        measure, width = stored(arrays, "measure", np.int64, 2).tolist()
        healthy, watched = (stored(arrays, name, np.int64, None) for name in ("healthy", "watched"))
        penalty, median, spread, *lengths = shape = stored(arrays, "shape", np.float64, 6).tolist()
        observer, model = Observer(measure, penalty, healthy, watched, width), ReadingModel.load(arrays, classes)
        is_sound = (
            measure in (SCORE, READINGS, KNOWN_TOKENS)
            and np.isfinite(shape).all()
            and Lengths(*lengths).are_sound
            and spread > 0
            and len(healthy) > 0
            and ((healthy >= 0) & (healthy < classes)).all()
            and ((watched >= 0) & (watched < width)).all()
            and model.means.shape[1] == observer.size > 0
        )
        if not is_sound:
            raise FileError('the arrays of the rule "alarm" are impossible')
        operating = _operating_in(unnest("operating", arrays), observer)
        baseline = Baseline.load(own, classes, observer.size) if (own := unnest("baseline", arrays)) else None
        rarities = Rarities.load(own) if (own := unnest("rarities", arrays)) else None
        return cls(observer, operating, baseline, model, Lengths(*lengths), median, spread, rarities)


def _operating_in(arrays: Arrays, observer: Observer) -> Operating | None:
    if not arrays:
        return None
    terms = Terms.load(arrays, observer.width)
    return Operating(
        terms,
        Coverage.load(arrays, len(terms.bends)),
        stored(arrays, "slopes", np.float64, len(terms.bends), observer.size),
        stored(arrays, "distance_slopes", np.float64, len(terms.bends)),
        stored(arrays, "distance_limits", np.float64, 2),
    )


def add_baseline(baseline: Baseline, steps: StepTable, observed: Observed, run: Buffer, state: Buffer) -> Buffer:
    steps.add(compare_with_baseline, baseline, observed.label, observed.may_teach, run, state, observed.features)
    return observed.features


def add_distances(measure: int, model: ReadingModel, steps: StepTable, features: Buffer, label: Buffer) -> Buffer:
    """A fit is strange only if it is low, and readings in any direction."""
    if measure == READINGS:
        return model.add_distances(steps, features, label)
    shortfalls = Buffer.empty(np.float64)
    steps.add(_find_shortfalls, model, features, label, shortfalls)
    return shortfalls


class _Verdicts(NamedTuple):
    scores: Doubles2
    label: Ints
    reason: Bytes


@step
def _pick_healthy(
    decisions: _Verdicts, healthy: Longs, first_fault: int, labels: Grows[Ints], flags: Grows[Flags]
) -> None:
    label = resized(labels, len(decisions.label))
    may_teach = resized(flags, len(decisions.label))
    for i in range(len(label)):
        best = healthy[0]
        is_healthy = decisions.label[i] < 0
        for c in healthy:
            best = c if decisions.scores[i, c] > decisions.scores[i, best] else best
            is_healthy |= decisions.label[i] == c
        label[i] = best
        may_teach[i] = is_healthy and decisions.reason[i] < first_fault


@step
def _take_readings(readings: Doubles2, places: Longs, frames: Longs, out: Grows[Doubles2], sizes: Grows[Longs]) -> None:
    features = resized(out, len(readings))
    lengths = resized(sizes, len(readings))
    for i in range(len(readings)):
        lengths[i] = frames[i]
        for j in range(len(places)):
            features[i, j] = readings[i, np.uint64(places[j])]


@step
def _count_rows(windows: Windows, lengths: Out[Longs]) -> None:
    for i in range(len(lengths)):
        lengths[i] = windows[i].end_row - windows[i].start_row


@step
def _take_fits(fits: Doubles, counted: Longs, out: Grows[Doubles2], sizes: Grows[Longs]) -> None:
    features = resized(out, len(fits))
    lengths = resized(sizes, len(fits))
    for i in range(len(fits)):
        lengths[i] = counted[i]
        features[i, 0] = fits[i] if counted[i] else np.nan


@step
def _find_shortfalls(model: ReadingModel, fits: Doubles2, label: Ints, out: Grows[Doubles]) -> None:
    shortfalls = resized(out, len(label))
    for i in range(len(label)):
        shortfalls[i] = (model.means[label[i], 0] - fits[i, 0]) * model.scales[label[i], 0]


@step
def rescale(features: Doubles2, widths: Doubles, median: float, spread: float, distances: Out[Doubles]) -> None:
    """From distance to strangeness."""
    for i in range(len(distances)):
        distances[i] = np.nan if is_blank(features, i) else distances[i]
    for i in range(len(distances)):
        spreads = (distances[i] / widths[i] - median) / spread
        spreads = _FARTHEST if spreads > _FARTHEST else -_FARTHEST_BELOW if spreads < -_FARTHEST_BELOW else spreads
        distances[i] = spreads + math.sqrt(spreads * spreads + 1)
    for i in range(0, len(distances), 8):
        values = load_first(distances, i, len(distances) - i)
        logs = multiply(log2(values), fill(values, math.log(2)))
        store_first(distances, i, if_less(fill(values, 0), values, logs, values), len(distances) - i)
