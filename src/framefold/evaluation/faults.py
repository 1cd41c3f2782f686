"""Where a log has faults and where it is healthy, and what a fold's alarms make of that."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from framefold.errors import DataError, suggest
from framefold.evaluation.predictions import Predictions
from framefold.methods.statistics.silences import watched_silence
from framefold.parts import Array, Label, label_name
from framefold.parts.class_names import class_name
from framefold.parts.rule import HEALTHY_NAMES

_HEALTHY_NAMES = (*HEALTHY_NAMES, "0", "false")
"""The labels that count as healthy though the model lacks them. Any other number or flag is taken for a fault's
code."""


class Health(NamedTuple):
    """What each of a log's classes means. Both arrays have a last item, for rows with no label."""

    is_healthy: Array
    is_fault: Array

    @classmethod
    def of(cls, folds: Sequence[Predictions], healthy: Any) -> "Health":
        """Rows with no label are healthy, unless others are labelled so. Then nothing is known of them."""
        classes = folds[0].dataset.classes
        is_healthy = np.array(_named(classes, healthy) if healthy is not None else _by_default(folds[0]))
        present = sum(np.bincount(fold.dataset.labels + 1, minlength=len(classes) + 1)[1:] for fold in folds) > 0
        return cls(np.append(is_healthy, not (is_healthy & present).any()), np.append(~is_healthy & present, False))


def _named(classes: Sequence[Label], healthy: Any) -> list[bool]:
    names = list(map(label_name, classes))
    given = healthy if isinstance(healthy, list | tuple | set) else [healthy]
    wanted = [class_name(label, classes) for label in given]
    folded = {name.casefold(): name for name in names}
    wanted = [name if name in names else folded.get(name.casefold(), name) for name in wanted]
    if strangers := [name for name in wanted if name not in names]:
        raise DataError(
            f'healthy: "{strangers[0]}" is no label of the log.{suggest(strangers[0], names)} '
            f"It has: {', '.join(names[:10])}."
        )
    return [name in wanted for name in names]


def _by_default(fold: Predictions) -> list[bool]:
    """The rule says which of the model's classes are healthy. Any other label goes by its name."""
    rule, learnt = fold.alarm_rule, fold.pipeline.classes
    assert rule is not None
    named = rule.part.healthy_classes(learnt)
    healthy = set(range(len(learnt)) if named is None else named)
    is_healthy = {label: index in healthy for index, label in enumerate(learnt)}
    return [is_healthy.get(label, label_name(label).lower() in _HEALTHY_NAMES) for label in fold.dataset.classes]


class Verdicts(NamedTuple):
    """Which of one fold's alarms were false, and which faults they caught."""

    raised: Array
    """For each window, whether an alarm starts with it."""
    false: Array
    """For each window, whether it is in an alarm that a healthy window raised."""
    delays: Array
    """For each fault, in seconds or rows; NaN if it was missed."""
    masked: Array
    """For each fault, whether it was missed while a false alarm was on."""


class Faults:
    """One fold's faults and windows. Its arrays are in order of key, and a *place* is a row's number in that order."""

    def __init__(self, fold: Predictions, health: Health) -> None:
        self.fold = fold
        dataset = fold.dataset
        runs = np.argsort(dataset.keys, kind="stable")
        lengths = np.diff(dataset.offsets)[runs]
        shifts = np.empty(len(runs), np.int64)
        shifts[runs] = np.cumsum(lengths) - lengths - dataset.offsets[runs]
        self.rows = np.arange(len(dataset)) - np.repeat(shifts[runs], lengths)
        """The dataset's row at each place."""
        self.order = np.argsort(fold.outcomes["key"], kind="stable")
        """Each window's number among the fold's outcomes."""
        self.windows = fold.outcomes[self.order]
        self._starts, self._ends = (self.windows[edge] + shifts[self.windows["run"]] for edge in ("start", "end"))

        is_faulty = health.is_fault[dataset.labels[self.rows]]
        follows = np.append(False, np.diff(np.repeat(dataset.keys[runs], lengths)) == 0) & (not fold.independent_rows)
        continues = follows & is_faulty & np.roll(is_faulty, 1)
        self.firsts = np.flatnonzero(is_faulty & ~continues)
        self.ends = np.flatnonzero(is_faulty & ~np.roll(continues, -1)) + 1
        """The places where each fault starts and ends."""

        faulty_before = np.append(0, np.cumsum(is_faulty))
        is_judged = ~np.isnan(self.windows["anomaly"]) | self.windows["alarm"]
        is_clear = faulty_before[self._ends] == faulty_before[self._starts]
        self.healthy = is_judged & is_clear & health.is_healthy[self.windows["truth"]]
        self.faulty = is_judged & health.is_fault[self.windows["truth"]]

    @cached_property
    def chains(self) -> Array:
        """A rising number for each window, which changes wherever an alarm cannot last from the window before."""
        if self.fold.independent_rows:
            return np.arange(len(self.windows))
        owners = self.windows["key" if self.fold.pipeline.spans_runs else "run"]
        return np.cumsum(np.diff(owners, prepend=owners[:1]) != 0)

    @cached_property
    def healthy_nanoseconds(self) -> float:
        """Each window stands for the time since the one before it, or since its run started."""
        dataset, windows = self.fold.dataset, self.windows
        if not (self.fold.pipeline.recipe.input.time and len(windows)):
            return 0.0
        began, ended = dataset.times[windows["start"]], dataset.times[windows["end"] - 1]
        is_first = np.diff(windows["run"], prepend=-1) != 0
        spans = ended - np.where(is_first, began, np.roll(ended, 1))
        # A run that starts past its position 0 follows rows that a sample or a fold left out, rather than a silence.
        starts_anew = dataset.positions[dataset.offsets[windows["run"]]] == 0
        resumes = is_first & starts_anew & (np.diff(windows["key"], prepend=-1) == 0)
        silences = (began - np.roll(ended, 1))[resumes & self.healthy]
        return float(spans[self.healthy].clip(0).sum(dtype=np.float64)) + watched_silence(silences)

    def verdicts(self, alarms: Array) -> Verdicts:
        """`alarms` says for each window whether one is on. A fault is caught by any alarm but a false one."""
        raised = alarms & ~(np.roll(alarms, 1) & (np.diff(self.chains, prepend=-1) == 0))
        false = alarms & np.append(False, self.healthy[raised])[np.cumsum(raised)]
        caught_at = self._first_within_faults(alarms & ~false)
        first_rows, deciding_rows = self.rows[self.firsts], self.rows[caught_at]
        times = self.fold.dataset.times
        is_timed = self.fold.pipeline.recipe.input.time
        delays = (times[deciding_rows] - times[first_rows]) / 1e9 if is_timed else caught_at - self.firsts
        masked = (caught_at < 0) & (self._first_within_faults(false) >= 0)
        return Verdicts(raised, false, np.where(caught_at < 0, np.nan, delays), masked)

    def _first_within_faults(self, marked: Array) -> Array:
        """For each fault, the last place of the first marked window that has any of its rows; or -1."""
        starts, ends = np.append(self._starts[marked], len(self.rows)), np.append(self._ends[marked], len(self.rows))
        first = np.searchsorted(ends, self.firsts, "right")
        return np.where(starts[first] < self.ends, ends[first] - 1, -1)
