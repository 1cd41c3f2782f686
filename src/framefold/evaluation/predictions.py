"""A model's decisions over a dataset, each beside its truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from framefold.engine.settings import Row, Sliding, Window
from framefold.parts import Array, Decisions, Rule
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.input_check.log import InputFault
from framefold.pipeline.rules import FittedRule
from framefold.training.dataset import Dataset
from framefold.training.passes import decision_blocks
from framefold.training.truth import Spans, whole_windows

OUTCOME = np.dtype(
    [
        ("start", np.int64),  # rows of the dataset
        ("end", np.int64),
        ("frames", np.int64),
        ("run", np.int32),
        ("key", np.int32),
        ("group", np.int32),
        ("truth", np.int32),  # among the dataset's classes, or -1
        ("label", np.int32),
        ("false_accepts", np.int32),  # in verification: how many false claims would pass
        ("confidence", np.float64),
        ("truth_probability", np.float64),
        ("truth_score", np.float64),  # the true class's mean score per frame
        ("cost", np.float64),
        ("anomaly", np.float64),  # NaN, unless a rule gives one
        ("alarm", np.bool_),
        ("reason", np.uint8),
        ("complete", np.bool_),
        ("known", np.bool_),  # the model has the true class
        ("correct", np.bool_),
        ("whole", np.bool_),  # it is complete, or its run is too short for that
        ("evaluated", np.bool_),  # it is whole and has a truth
        ("accepted", np.bool_),  # in verification: a true claim would pass
    ]
)
"""One decision beside its truth."""

_MOST_IMPOSTORS = 2**21


@dataclass(frozen=True)
class Predictions:
    """One model's decisions over one dataset, which has all the model's classes and maybe more."""

    pipeline: Pipeline
    dataset: Dataset
    window: Window
    outcomes: Array
    """Every decision, in order of run, whether it is `evaluated` or not."""
    impostors: Array
    """The mean scores per frame that evaluated windows got for classes other than their own: all, or a sample."""
    input_faults: tuple[InputFault, ...] = ()

    @classmethod
    def of(cls, pipeline: Pipeline, dataset: Dataset, window: Window) -> "Predictions":
        blocks = [np.empty(0, OUTCOME)]
        impostors = _ImpostorSample()
        input_faults: list[InputFault] = []
        for outcomes, scores in _outcome_blocks(pipeline, dataset, window, input_faults):
            blocks.append(outcomes)
            impostors.add(outcomes, scores)
        outcomes = np.concatenate(blocks)
        outcomes["whole"] = whole_windows(outcomes["run"], outcomes["complete"])
        outcomes["evaluated"] = outcomes["whole"] & (outcomes["truth"] >= 0)
        return cls(pipeline, dataset, window, outcomes, impostors.of(outcomes["evaluated"]), tuple(input_faults))

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.pipeline.recipe.decision.rules

    @property
    def alarm_rule(self) -> FittedRule | None:
        return next((rule for rule in self.pipeline.rules if rule.part.judged and "alarm" in rule.columns), None)

    @cached_property
    def has_labels(self) -> bool:
        return bool((self.dataset.labels >= 0).any())

    @cached_property
    def classifies(self) -> bool:
        """Whether its labels are held against a truth. A model of one class that alarms is judged by its alarms."""
        only_alarms = self.alarm_rule is not None and len(self.pipeline.classes) == 1
        return self.has_labels and not only_alarms

    @cached_property
    def mistaken(self) -> Array:
        """For each decision, whether it counts as wrong."""
        mistaken: Array = self.outcomes["evaluated"] & ~self.outcomes["correct"] & self.classifies
        return mistaken

    @property
    def run_rows(self) -> Array:
        """For each evaluated decision, the rows of its whole run."""
        rows: Array = np.diff(self.dataset.offsets)[self.outcomes["run"][self.outcomes["evaluated"]]]
        return rows

    @property
    def independent_rows(self) -> bool:
        """Whether each row is a document of its own, with no key and no time."""
        columns = self.pipeline.recipe.input
        return isinstance(self.window, Row) and not (columns.key or columns.time)

    @property
    def consecutive_windows(self) -> bool:
        """Whether a run's windows follow one another, rather than all starting where it starts."""
        return isinstance(self.window, Sliding | Row) and not self.independent_rows


def _outcome_blocks(
    pipeline: Pipeline, dataset: Dataset, window: Window, input_faults: list[InputFault]
) -> Iterator[tuple[Array, Array]]:
    """Outcomes, and each one's mean scores for the classes other than its own, which is NaN.

    They come in blocks, as a number for every class of every window could outgrow the dataset many times over.
    """
    # Each table has a last item of -1, so that an index of -1 (no class) stays -1.
    index_in_dataset = {label: index for index, label in enumerate(dataset.classes)}
    model_to_dataset = np.array([*(index_in_dataset[label] for label in pipeline.classes), -1])
    dataset_to_model = np.full(len(dataset.classes) + 1, -1)
    dataset_to_model[model_to_dataset[:-1]] = np.arange(len(pipeline.classes))
    novel = {reason for rule in pipeline.rules for reason in rule.part.novel_reasons}
    says_unknown = np.array([reason in novel for reason in pipeline.reasons])
    truth_filters = [found for rule in pipeline.rules if (found := rule.part.truth_filter(rule.fitted))]
    for decisions in filter(len, decision_blocks(dataset, pipeline, window, input_faults)):
        spans = Spans.of(dataset, decisions.windows)
        for truth_filter in truth_filters:
            own = dataset_to_model[spans.truth]
            filtered = truth_filter(own, spans.run)
            spans = spans._replace(truth=np.where(filtered == own, spans.truth, model_to_dataset[filtered]))
        scores = decisions.mean_scores()
        each = np.arange(len(decisions))
        model_truth = dataset_to_model[spans.truth]
        known = model_truth >= 0
        label = model_to_dataset[decisions.label]
        reason = np.array([pipeline.reasons.index(name) for name in decisions.context.reasons])[decisions.reason]
        columns = {
            **{name: getattr(spans, name) for name in ("start", "end", "run", "group", "truth")},
            **_of_rules(pipeline, decisions, model_truth),
            "frames": decisions.frames,
            "confidence": decisions.confidence,
            "reason": reason,
            "key": dataset.keys[spans.run],
            "label": label,
            "truth_probability": decisions.probabilities[each, model_truth],
            "truth_score": scores[each, model_truth],
            "complete": decisions.windows["complete"],
            "known": known,
            "correct": np.where(known, label == spans.truth, says_unknown[reason]),
        }
        outcomes = np.zeros(len(decisions), OUTCOME)
        for name, column in columns.items():
            outcomes[name] = column
        scores[each[known], model_truth[known]] = np.nan
        yield outcomes, scores


def _of_rules(pipeline: Pipeline, decisions: Decisions, truth: Array) -> dict[str, Array]:
    """The alarms, what the actions cost, and which claims would pass. `truth` is among the model's classes."""
    columns = {
        "cost": np.full(len(truth), np.nan),
        "anomaly": decisions.added.get("anomaly", np.full(len(truth), np.nan)),
        "alarm": decisions.added.get("alarm", np.zeros(len(truth))) > 0,
    }
    for rule in pipeline.rules:
        if (costs := rule.part.incurred_costs(rule.fitted, decisions, truth)) is not None:
            columns["cost"] = costs
        if rule.part.verifies:
            passed = rule.part.accepted_claims(rule.fitted, decisions)
            columns["accepted"] = passed[np.arange(len(truth)), truth] & (truth >= 0)
            columns["false_accepts"] = passed.sum(axis=1) - columns["accepted"]
    return columns


class _SampledWindows(NamedTuple):
    draws: Array
    """A uniform random number for each."""
    indices: Array
    """Among all the outcomes."""
    scores: Array

    def below(self, rate: float) -> "_SampledWindows":
        kept = self.draws < rate
        return _SampledWindows(self.draws[kept], self.indices[kept], self.scores[kept])


class _ImpostorSample:
    """A seeded Bernoulli sample of windows' scores, whose rate is halved whenever it holds too many."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._blocks: list[_SampledWindows] = []
        self._windows_seen = 0
        self._scores_held = 0
        self._rate = 1.0

    def add(self, outcomes: Array, scores: Array) -> None:
        eligible = (outcomes["frames"] > 0) & (outcomes["truth"] >= 0)
        draws = np.where(eligible, self._random.random(len(outcomes)), 1)
        indices = self._windows_seen + np.arange(len(outcomes))
        sampled = _SampledWindows(draws, indices, scores).below(self._rate)
        self._blocks.append(sampled)
        self._windows_seen += len(outcomes)
        self._scores_held += sampled.scores.size
        while self._scores_held > _MOST_IMPOSTORS:
            self._rate /= 2
            self._blocks = [block.below(self._rate) for block in self._blocks]
            self._scores_held = sum(block.scores.size for block in self._blocks)

    def of(self, evaluated: Array) -> Array:
        """The scores of those windows that are evaluated, in one flat array."""
        blocks = [block.scores[evaluated[block.indices]].ravel() for block in self._blocks]
        scores = np.concatenate([np.empty(0), *blocks])
        impostors: Array = scores[~np.isnan(scores)]
        return impostors
