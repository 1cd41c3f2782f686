"""How a model's decisions compare with the truth."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from framefold.errors import DataError, RecipeError
from framefold.evaluation import formulas
from framefold.evaluation.alarms import Alarms
from framefold.evaluation.changes import Changes
from framefold.evaluation.faults import Faults, Health
from framefold.evaluation.formulas import Reliability, Tradeoff, share
from framefold.evaluation.interval import accuracy_interval
from framefold.evaluation.predictions import Predictions
from framefold.parts import Array, Label
from framefold.recipe import Recipe

_STRETCHES = 20


class ClassFigures(NamedTuple):
    windows: int
    """Those that are truly of the class."""
    precision: float | None
    recall: float | None
    f1: float


class Metrics:
    """The figures of an `Evaluation`. Each is worked out when it is first read."""

    def __init__(self, folds: Sequence[Predictions], healthy: Any = None) -> None:
        """`healthy` has the labels that should not alarm, if they are not the usual ones."""
        self.folds = folds
        """One for each fold of a cross-validation, and otherwise just one."""
        self.classes: list[Label] = list(folds[0].dataset.classes)
        """The model's and the log's, sorted."""
        self._classifies = any(fold.classifies for fold in folds)
        counts = "evaluated" if self._classifies else "whole"
        self._counted = np.concatenate([each.outcomes[each.outcomes[counts]] for each in folds])
        self.outcomes = self._counted if self._classifies else self._counted[:0]
        """The decisions that are held against a truth."""
        self.windows = len(self._counted)
        """How many were evaluated."""
        if not self.windows and self._classifies:
            raise DataError("no window has labels for most of its rows, so there is nothing to evaluate. Check them.")
        if not self.windows:
            raise DataError("the log gives no decision, so there is nothing to evaluate. Give more rows.")
        if healthy is not None and not folds[0].alarm_rule:
            raise RecipeError("healthy: the model raises no alarms. Leave it out, or fit with a rule that does.")
        self._health = Health.of(folds, healthy) if folds[0].alarm_rule else None

    @cached_property
    def fold_faults(self) -> list[Faults]:
        """Empty if the model raises no alarms."""
        return [Faults(fold, self._health) for fold in self.folds] if self._health else []

    @cached_property
    def alarms(self) -> Alarms | None:
        """False alarms, faults caught and delay, where the model raises alarms."""
        return Alarms.measured(self.fold_faults, self._health) if self._health else None

    @property
    def accuracy(self) -> float | None:
        return share(self.outcomes["correct"].sum(), len(self.outcomes))

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """A 95% interval for the accuracy on more of what is `resampled`. With few of those, it is wide."""
        return accuracy_interval(self._clusters(), self.outcomes["correct"]) if self._classifies else None

    @property
    def resampled(self) -> str:
        """What the interval takes to be independent: "groups", "keys", "rows", or "stretches" of a single stream."""
        columns = self.folds[0].pipeline.recipe.input
        if columns.group:
            return "groups"
        if columns.key:
            return "keys"
        return "rows" if self.folds[0].independent_rows else "stretches"

    @property
    def clusters(self) -> int:
        """How many of those there are."""
        return int(np.count_nonzero(np.bincount(self._clusters())))

    @cached_property
    def confusion(self) -> Array:
        """Windows by true class and decided class. The last column is undecided."""
        confusion = np.zeros((len(self.classes), len(self.classes) + 1), np.int64)
        np.add.at(confusion, (self.outcomes["truth"], self.outcomes["label"]), 1)
        return confusion

    @cached_property
    def per_class(self) -> dict[Label, ClassFigures]:
        """For each class that was true or decided at least once."""
        outcomes = self.outcomes
        count = len(self.classes)
        true = np.bincount(outcomes["truth"], minlength=count)
        hits = np.bincount(outcomes["truth"], outcomes["correct"], count)
        decided = np.bincount(outcomes["label"] + 1, minlength=count + 1)[1:].astype(np.float64)
        unlearnt = np.unique(outcomes["truth"][~outcomes["known"]])
        if unlearnt.size:
            # "unknown" is the one answer for all the classes that the model lacks, so they share its false alarms.
            false_alarms = (self._reason_is("unknown") & outcomes["known"]).sum()
            decided[unlearnt] += hits[unlearnt] + false_alarms * true[unlearnt] / true[unlearnt].sum()
        return {
            label: ClassFigures(
                windows=int(true[c]),
                precision=share(hits[c], decided[c]),
                recall=share(hits[c], true[c]),
                f1=float(2 * hits[c] / (decided[c] + true[c])),
            )
            for c, label in enumerate(self.classes)
            if true[c] or decided[c]
        }

    @property
    def macro_f1(self) -> float | None:
        return float(np.mean([figures.f1 for figures in self.per_class.values()])) if self.per_class else None

    @cached_property
    def decided(self) -> dict[Label, int]:
        """How many windows got each label that any got."""
        counts = np.bincount(self._counted["label"] + 1, minlength=len(self.classes) + 1)[1:].tolist()
        return {label: count for label, count in zip(self.classes, counts, strict=True) if count}

    @property
    def log_loss(self) -> float | None:
        """In nats, over the windows whose class the model has."""
        return formulas.log_loss(self.outcomes["truth_probability"][self.outcomes["known"]])

    @cached_property
    def reliability(self) -> Reliability:
        """Accuracy against confidence in 15 bins, over the decided windows."""
        decided = self.outcomes["label"] >= 0
        return Reliability.of(self.outcomes["confidence"][decided], self.outcomes["correct"][decided])

    @property
    def calibration_error(self) -> float | None:
        """The mean gap between confidence and accuracy."""
        return self.reliability.error

    @property
    def undecided(self) -> float:
        """The share of windows with no label."""
        return float((self._counted["label"] < 0).mean())

    @property
    def reasons(self) -> dict[str, int]:
        """How many windows were undecided for each reason."""
        counts = {name: int(self._reason_is(name).sum()) for name in self.folds[0].pipeline.reasons if name}
        return {name: count for name, count in counts.items() if count}

    @property
    def decided_accuracy(self) -> float | None:
        """The accuracy of the windows that have a label."""
        correct = self.outcomes["correct"][self.outcomes["label"] >= 0]
        return share(correct.sum(), len(correct))

    @cached_property
    def changes(self) -> Changes | None:
        """Delay and false changes, where a key has one decision after another."""
        return Changes.of(self.folds) if self._classifies and self.folds[0].consecutive_windows else None

    @cached_property
    def tradeoff(self) -> Tradeoff | None:
        """The DET curve, as if each window with evidence claimed each class, under one threshold."""
        genuine = self.outcomes["truth_score"][self.outcomes["known"] & (self.outcomes["frames"] > 0)]
        impostors = np.concatenate([each.impostors for each in self.folds])
        return Tradeoff.of(genuine, impostors) if len(genuine) and len(impostors) else None

    @property
    def equal_error_rate(self) -> float | None:
        return None if self.tradeoff is None else self.tradeoff.equal_error_rate

    @property
    def verifies(self) -> bool:
        """Whether the model is one for verification, whose scores are made to be held against a threshold."""
        scorers = [branch.scorer for branch in self.folds[0].pipeline.recipe.branches]
        return self._checks_claims or any(scorer and scorer.gives_ratios for scorer in scorers)

    @property
    def false_accepts(self) -> float | None:
        """Under `verify`, at its own thresholds: the share of all the false claims a window could make that pass."""
        claims = (len(self.folds[0].pipeline.classes) - self.outcomes["known"].astype(np.int64)).sum()
        return share(self.outcomes["false_accepts"].sum(), claims) if self._checks_claims else None

    @property
    def false_rejects(self) -> float | None:
        """Under `verify`: the share of true claims that fail."""
        accepted = self.outcomes["accepted"][self.outcomes["known"]]
        return share((~accepted).sum(), len(accepted)) if self._checks_claims else None

    @property
    def rows_used(self) -> float | None:
        """Under `early`: the share of their runs' rows that the decisions waited for."""
        if not any(rule.stops_early for rule in self.folds[0].rules):
            return None
        used = (self.outcomes["end"] - self.outcomes["start"]).sum()
        return share(used, sum(fold.run_rows.sum() for fold in self.folds)) if self._classifies else None

    @property
    def cost(self) -> float | None:
        """Under `[decision.costs]`: the mean cost of the actions taken, on windows whose class the model has."""
        costs = self.outcomes["cost"][~np.isnan(self.outcomes["cost"])]
        return float((costs / len(costs)).sum()) if len(costs) else None

    @property
    def _checks_claims(self) -> bool:
        return any(rule.verifies for rule in self.folds[0].rules)

    def _reason_is(self, name: str) -> Array:
        matches = np.array([each == name for each in self.folds[0].pipeline.reasons])
        windows: Array = matches[self._counted["reason"]]
        return windows

    def _clusters(self) -> Array:
        """Each window's number among the things that are resampled."""
        order = np.arange(self.windows)
        match self.resampled:
            case "groups":
                return self._counted["group"]
            case "keys":
                return self._counted["key"]
            case "rows":
                return order
        return order * min(_STRETCHES, self._windows_without_overlap()) // self.windows

    def _windows_without_overlap(self) -> int:
        """How many windows the rows would make if none shared a row."""
        lengths = np.maximum(self._counted["end"] - self._counted["start"], 1)
        new_rows = np.abs(np.diff(self._counted["end"], prepend=0))
        return max(1, int(np.minimum(new_rows / lengths, 1).sum()))


def check_truth(recipe: Recipe, labels: Any) -> None:
    if labels is None and not recipe.input.label and not any(rule.detects for rule in recipe.decision.rules):
        raise RecipeError("cross-validation needs the truth. Set input.label in the recipe, or give a table of labels.")
