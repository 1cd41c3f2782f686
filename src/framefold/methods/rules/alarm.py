"""Alarms: how strange each window is, and whether that is too strange for a budget of false ones."""

import math
from collections.abc import Iterable
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from framefold._support.kernels import Bytes, Doubles, Flags, Out
from framefold._support.steps import computed
from framefold.errors import DataError, FileError, RecipeError, suggest
from framefold.methods.rules.alarms.budgets import Budget, Curves, Exposure, check_budget
from framefold.methods.rules.alarms.deafness import warn_if_deaf
from framefold.methods.rules.alarms.few_keys import warn_if_two_keys_differ
from framefold.methods.rules.alarms.hysteresis import Hysteresis
from framefold.methods.rules.alarms.normal import Judged, Normal
from framefold.methods.rules.alarms.normal_fitting import Healthy, fit_normal
from framefold.methods.rules.alarms.other_budgets import alarms_at, thresholds_beside
from framefold.methods.rules.alarms.outages import NEVER, DeadSensors, Outages, patience_for
from framefold.methods.rules.alarms.rarities import Rarities
from framefold.methods.rules.alarms.suspects import suspects_in, warn_of
from framefold.methods.rules.alarms.timelines import alike_in, overlap_of, pace_of
from framefold.methods.rules.fits import READINGS, SCORE
from framefold.parts import Array, Arrays, Decisions, Growth, HeldOut, Label, label_name, nest, stored, unnest
from framefold.parts.class_names import class_name
from framefold.parts.compiled import Buffer, CompiledRule, DecisionBuffers, StepTable, step
from framefold.parts.durations import Extent, length
from framefold.parts.rule import HEALTHY_NAMES, may_be_healthy

_FLAGS = (["0", "1"], ["0.0", "1.0"], ["false", "true"])
_CALM_WINDOWS, _CALM_LENGTHS = 3, 2
"""By default an alarm clears after this many windows, or this many times a window's length, whichever is longer."""
_OUTVOTING_ROWS = 5
"""In a shorter window, a wild reading is not left out, and alarms."""
_ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else (given,))


class Fitted(NamedTuple):
    normal: Normal
    curves: Curves
    hysteresis: Hysteresis
    carries: bool
    exposure: Exposure
    withheld: float
    """The least strangeness of input that `check_input` withholds."""
    outages: Outages
    dead_sensors: DeadSensors


class Alarm(CompiledRule):
    """Adds `anomaly`, how strange a window is beside healthy ones, and `alarm`, which stays on while a fault lasts.

    An anomaly of 3 means that one healthy window in 10³ is as strange. Input that `check_input` withholds alarms too,
    and so do readings that stay missing.
    """

    kind = "alarm"
    needs_likelihoods = True
    reads_readings = True
    detects = True
    tunable = ("false_alarms",)

    false_alarms: Budget = 0.01
    """The budget: separate alarms for each key, such as "1/d", or the share of healthy windows that may be in one."""
    healthy: Annotated[tuple[str | int | float | bool, ...], _ONE_OR_MORE] = ()
    """The classes that should not alarm. By default those with a name such as normal or ok; or the first of
    0 and 1, or of false and true; or else all."""
    operating: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    """Number columns, such as speed or load, that what is normal depends on. They are not watched themselves."""
    baseline: Extent | None = None
    """Each key learns its own normal from its first windows: so many, or for so long. They must be healthy."""
    clear_after: Annotated[int, Field(ge=0, le=2**31)] | Extent | None = None
    """How many calm windows in a row end an alarm, or how long; with 0, each window is judged alone. By default twice
    a window's length and at least 3, or 0 for windows that are separate texts, records or sequences."""
    carry: bool | None = None
    """Whether an alarm lasts from one of a key's runs into the next. The key is then kept until it is closed. By
    default true with a `baseline`, or if a key had several runs in training."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.baseline and self.carry is False:
            raise ValueError("a baseline lasts through all of a key's runs. Remove carry = false")
        if len(set(self.operating)) < len(self.operating):
            raise ValueError("operating names a column twice. Name each once")
        return self

    @property
    def needs_time(self) -> bool:
        return any(isinstance(each, str) for each in (self.false_alarms, self.baseline, self.clear_after))

    @property
    def conditions(self) -> tuple[str, ...]:
        return self.operating

    @property
    def needs_description(self) -> bool:
        return bool(self.operating or self.baseline)

    @property
    def warms_up(self) -> bool:
        return bool(self.baseline)

    def for_trials(self) -> Self:
        return self.model_copy(update={"false_alarms": 0.1})

    def fit(self, held: HeldOut) -> Arrays:
        classes = self.healthy_classes(held.decisions.context.classes)
        self._check_labels(held, classes)
        decisions, places = _healthy_windows(held, classes)
        if not len(decisions):
            raise DataError("alarm: no healthy window could be held out. Add data, or use a smaller window.")
        key, run = _keys_and_runs(places)
        overlap, pace = overlap_of(decisions.windows), pace_of(decisions.windows, places)
        carries = bool(self.baseline or run[-1] > key[-1]) if self.carry is None else self.carry
        clear_after = self._clear_after(decisions, key if carries else run, overlap, pace)

        healthy = Healthy(decisions, classes, key, overlap, np.full(len(key), True))
        normal, strangeness = self._fit_normal(healthy, key if carries else run, pace)
        judged = np.isfinite(strangeness)
        if not judged.any():
            cause = "every key ends within its baseline" if self.baseline else "none has all its readings"
            raise DataError(f"alarm: no healthy window could be judged, as {cause}. Add data.")
        by_tokens = decisions.context.tokens and normal.observer.measure != READINGS  # a text may well be empty
        patience = NEVER if by_tokens else _patience(normal, decisions, key if carries else run, clear_after)
        sensors = nest("sensors", DeadSensors.fit(decisions, key if carries else run, not clear_after, by_tokens))
        if decisions.rarities is not None and not by_tokens:
            normal = _with_rarities(normal, decisions, held.seen, strangeness)
        strangeness, key, run = strangeness[judged], key[judged], run[judged]
        alike = max(overlap, alike_in(strangeness, key))
        exposure = Exposure(len(strangeness), len(strangeness) / alike, pace)
        check_budget(self.false_alarms, exposure)
        rows = float(np.median(decisions.windows["end_row"] - decisions.windows["start_row"]))
        # A Gaussian's score is a squared distance, and too few rows do not average its tail away.
        is_squared = normal.observer.measure == SCORE and not decisions.context.tokens and rows < _OUTVOTING_ROWS
        curves = Curves.fit(strangeness, key if carries else run, clear_after, alike, power=2 if is_squared else 1)
        for each in filter(None, (None if normal.observer.width else held, held.seen)):  # scores tie more than readings
            curves = _with_counts(curves, normal, *_healthy_windows(each, classes), carries, clear_after)
        if rows < _OUTVOTING_ROWS:
            curves = curves.with_certain(held.wild_share * rows / overlap, clear_after + round(overlap) - 1)
        warn_if_deaf(self.false_alarms, curves.threshold(self.false_alarms, exposure), exposure)
        if not self.baseline:
            warn_if_two_keys_differ(healthy, self.operating)
        memory = np.array([clear_after, carries, patience], np.int64)
        learnt = normal.named() | curves._asdict() | sensors
        return learnt | {"exposure": np.array(exposure, np.float64), "memory": memory}

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        """What is normal stays as it was, and new classes are faults."""
        normal, carry = Normal.load(arrays, len(growth.places)), growth._replace(retain=1.0).carry
        healthy = growth.places[normal.observer.healthy].astype(np.int64)
        if len(self.healthy_classes(held.decisions.context.classes)) != len(healthy):
            raise RecipeError(
                'the rule "alarm" cannot take on new healthy classes. Fit the model again on all data, or name the '
                "healthy classes in the rule, so that new ones are faults."
            )
        by_class = {name: carry(arrays[name]) for name in ("means", "scales", "baseline/centres") if name in arrays}
        return arrays | by_class | {"healthy": healthy}

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Fitted:
        exposure = Exposure(*stored(arrays, "exposure", np.float64, 3).tolist())
        clear_after, carries, patience = stored(arrays, "memory", np.int64, 3).tolist()
        was_exposed = all(0 <= each < np.inf for each in exposure) and exposure.windows >= 1
        if clear_after < 0 or patience < NEVER or not was_exposed:
            raise FileError('the arrays of the rule "alarm" are impossible')
        curves = Curves.load(arrays)
        threshold = curves.threshold(self.false_alarms, exposure)
        rarest = float(np.interp(math.log10(exposure.windows), curves.anomalies, curves.levels))
        withheld = max(rarest, math.nextafter(threshold, math.inf))
        normal = Normal.load(arrays, len(classes))
        outages = Outages(patience, normal.state_size, withheld)
        dead_sensors = DeadSensors.load(unnest("sensors", arrays), normal.state_size + outages.state_size, withheld)
        hysteresis = Hysteresis(threshold, clear_after)
        return Fitted(normal, curves, hysteresis, bool(carries), exposure, withheld, outages, dead_sensors)

    def state_size(self, fitted: Fitted) -> int:
        counts = fitted.outages.state_size + fitted.dead_sensors.outages.state_size
        return fitted.normal.state_size + counts + fitted.hysteresis.state_size

    def swapped_state(self, earlier: Fitted, fitted: Fitted, state: Array, growth: Growth) -> Array | None:
        """A key's baseline is relative to that of the fleet, which an update keeps and a new fit does not."""
        before, after = earlier.normal.baseline, fitted.normal.baseline
        if before and after and not np.array_equal(before.spreads, after.spreads):
            return None
        return state

    def spans_runs(self, fitted: Fitted) -> bool:
        return fitted.carries

    def columns(self, fitted: Fitted) -> dict[str, tuple[Label, ...] | None]:
        return {"anomaly": None, "alarm": (False, True)}

    def apply_steps(self, fitted: Fitted, steps: StepTable, decisions: DecisionBuffers, state: Buffer) -> None:
        strangeness, blank = fitted.normal.add_steps(steps, decisions, state)
        fitted.outages.add_steps(steps, blank, decisions.run, state, strangeness)
        fitted.dead_sensors.add_steps(steps, decisions, state, strangeness)
        if faults := decisions.context.input_faults:
            steps.add(_raise_withheld, decisions.reason, min(faults), fitted.withheld, strangeness)
        decisions.added["anomaly"] = fitted.curves.add_anomalies(steps, strangeness)
        if fitted.normal.baseline:
            steps.add(_calm_while_learning, blank, strangeness)
        decisions.added["alarm"] = fitted.hysteresis.add_steps(steps, strangeness, decisions.run, state)

    def anomalies(self, fitted: Fitted, decisions: Decisions, earlier: Decisions | None = None) -> Array:
        def add_steps(block: Decisions, steps: StepTable, state: Buffer) -> Buffer:
            return fitted.curves.add_anomalies(
                steps, _judged_as_one_key(fitted.normal, steps, block, state).strangeness
            )

        state = np.zeros((1, fitted.normal.state_size))
        if baseline := fitted.normal.baseline:
            if earlier:
                computed(lambda steps, state: add_steps(earlier, steps, state), state)
            baseline.complete(state[0])
        return computed(lambda steps, state: add_steps(decisions, steps, state), state)

    @property
    def budget(self) -> float | str:
        return self.false_alarms

    def at_budgets(
        self, fitted: Fitted, anomalies: Array, withheld: Array, run: Array
    ) -> Iterable[tuple[float | str, Array]]:
        thresholds = thresholds_beside(self.false_alarms, fitted.curves, fitted.exposure)
        anomaly_of_outage = computed(fitted.curves.add_anomalies, np.array([fitted.withheld]))
        withheld = withheld | (anomalies == anomaly_of_outage)
        return alarms_at(thresholds, fitted.curves, fitted.hysteresis.clear_after, anomalies, withheld, run)

    def healthy_classes(self, classes: tuple[Label, ...]) -> Array:
        names = list(map(label_name, classes))
        wanted = [class_name(label, classes) for label in self.healthy] or _healthy_by_name(names)
        if strangers := [name for name in wanted if name not in names]:
            raise DataError(
                f'alarm: healthy names "{strangers[0]}", which is no class.{suggest(strangers[0], names)} '
                f"The labels have: {', '.join(names[:10])}."
            )
        return np.flatnonzero(np.isin(names, wanted or names))

    def _fit_normal(self, healthy: Healthy, run: Array, pace: float) -> tuple[Normal, Array]:
        """What looks like a fault is left out of it, or the next such fault would seem ordinary."""
        baseline = _in_windows(self.baseline or 0, pace)
        normal, strangeness = fit_normal(healthy, self.operating, baseline)
        suspects = suspects_in(strangeness, run, healthy.overlap)
        if not suspects.any():
            return normal, strangeness
        warn_of(suspects, healthy.decisions.windows, has_times=pace > 0)
        return fit_normal(healthy._replace(teaches=~suspects), self.operating, baseline)

    def _check_labels(self, held: HeldOut, healthy: Array) -> None:
        """A few labels may well be a list of faults, which must not be learnt as what is normal."""
        names = [label_name(held.decisions.context.classes[c]) for c in healthy]
        are_named = self.healthy or _healthy_by_name(list(map(label_name, held.decisions.context.classes)))
        if not are_named and 2 * (held.truth < 0).sum() > len(held.truth) and (held.truth >= 0).any():
            raise DataError(
                f'alarm: most windows have no label, so it is unclear whether those such as "{names[0]}" are faults. '
                'Label the healthy stretches "normal", or list the healthy classes in the rule\'s setting healthy.'
            )

    def _clear_after(self, decisions: Decisions, run: Array, overlap: float, pace: float) -> int:
        if self.clear_after is not None:
            return _in_windows(self.clear_after, pace)
        rows = decisions.windows["end_row"] - decisions.windows["start_row"]
        has_no_order = decisions.context.tokens or (not pace and not run[-1])
        are_records = has_no_order and rows.max() == 1 and not isinstance(self.false_alarms, str)
        are_alone = run[-1] + 1 == len(run)
        return 0 if are_records or are_alone else max(_CALM_WINDOWS, round(_CALM_LENGTHS * overlap))


def _healthy_by_name(names: list[str]) -> list[str]:
    if [name.lower() for name in names] in _FLAGS:
        return names[:1]
    return [name for name in names if name.lower() in HEALTHY_NAMES]


def _healthy_windows(held: HeldOut, classes: Array) -> tuple[Decisions, Array]:
    """Key after key, in order, with their places. One that has no label is taken at the model's word."""
    decisions = held.decisions
    guessed = np.where(held.truth >= 0, held.truth, decisions.label)
    chosen = np.flatnonzero(may_be_healthy(held.truth, classes, len(held.taught)) & np.isin(guessed, classes))
    chosen = chosen[np.lexsort((held.places["row"][chosen], held.places["key"][chosen]))]
    return decisions.take(chosen), held.places[chosen]


def _keys_and_runs(places: Array) -> tuple[Array, Array]:
    """Of each window, counted from 0."""
    key, run = (np.cumsum(np.diff(places[name], prepend=places[name][:1]) != 0) for name in ("key", "run"))
    return key, run


def _with_rarities(normal: Normal, decisions: Decisions, seen: HeldOut | None, strangeness: Array) -> Normal:
    """It raises the `strangeness` in place. The finished model's windows are ranked too, as only there do they tie."""
    healthy = normal.observer.healthy
    blocks = [decisions, _healthy_windows(seen, healthy)[0]] if seen else [decisions]
    rarities = Rarities.fit(blocks, healthy, strangeness[np.isfinite(strangeness)])
    steps = StepTable()
    rarities.add_steps(steps, DecisionBuffers.of(decisions), healthy, Buffer(strangeness))
    steps.run()
    return normal._replace(rarities=rarities)


def _with_counts(
    curves: Curves, normal: Normal, decisions: Decisions, places: Array, carries: bool, clear_after: int
) -> Curves:
    key, run = _keys_and_runs(places)
    buffers, state = DecisionBuffers.of(decisions), np.zeros((key.max(initial=0) + 1, normal.state_size))
    buffers.run = Buffer(key)
    strangeness = computed(lambda steps, state: normal.add_steps(steps, buffers, state).strangeness, state)
    judged = np.isfinite(strangeness)
    if not judged.any():
        return curves
    return curves.with_counts(strangeness[judged], (key if carries else run)[judged], clear_after)


def _patience(normal: Normal, decisions: Decisions, run: Array, clear_after: int) -> int:
    state = Buffer(np.zeros((1, normal.state_size)))
    blank = computed(lambda steps: _judged_as_one_key(normal, steps, decisions, state).blank)
    return patience_for(blank, decisions.windows, run, are_alone=not clear_after)


def _judged_as_one_key(normal: Normal, steps: StepTable, decisions: Decisions, state: Buffer) -> Judged:
    buffers = DecisionBuffers.of(decisions)
    buffers.run = Buffer(np.zeros(len(decisions), np.int64))
    return normal.add_steps(steps, buffers, state)


def _in_windows(extent: int | str, pace: float) -> int:
    """A duration is as many windows as it held in training."""
    if isinstance(extent, int):
        return extent
    if not pace:
        raise DataError(f'alarm: "{extent}" is a duration, and no time passed in training. Give a number of windows.')
    return min(max(1, round(length(extent) / pace)), 2**31)


@step
def _calm_while_learning(blank: Flags, strangeness: Out[Doubles]) -> None:
    """Or an outage at a key's start would keep its alarm on until it has its baseline."""
    for i in range(len(strangeness)):
        if np.isnan(strangeness[i]) and not blank[i]:
            strangeness[i] = -np.inf


@step
def _raise_withheld(reason: Bytes, first_fault: int, least: float, strangeness: Out[Doubles]) -> None:
    for i in range(len(strangeness)):
        if reason[i] >= first_fault and not strangeness[i] > least:
            strangeness[i] = least
