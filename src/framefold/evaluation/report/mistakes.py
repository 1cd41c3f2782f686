"""The surest of the wrong decisions, explained."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from framefold._support.markup import Html, tag
from framefold._text import shortened
from framefold.evaluation.explanations.attribution import MOST_ROWS, attribute
from framefold.evaluation.explanations.explanation import Explanation
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.report.cards import card
from framefold.evaluation.report.timelines import Place
from framefold.evaluation.wording import percent
from framefold.parts import Array

_MOST_MISTAKES = 8
_MOST_PER_PAIR = 2
_CANDIDATES = 1000


class Mistake(NamedTuple):
    fold: Predictions
    place: Place

    @property
    def outcome(self) -> Any:
        return self.fold.outcomes[self.place.window]

    def overlaps(self, other: "Mistake") -> bool:
        mine, theirs = self.outcome, other.outcome
        return self.fold is other.fold and bool(theirs["start"] < mine["end"] and mine["start"] < theirs["end"])


def mistake_cards(mistakes: Sequence[Mistake], column_means: Array) -> list[Html]:
    articles = [_card(mistake, column_means) for mistake in mistakes]
    meaning = (
        f"The surest wrong decisions, at most {_MOST_PER_PAIR} for a pair of classes. A positive weight spoke for the "
        "decision, and a negative one for the truth. Rows of frames count from the start of the window."
    )
    return [tag("p", meaning), tag("div", *articles, class_="cards")] if articles else []


def worst_mistakes(folds: Sequence[Predictions]) -> list[Mistake]:
    """The most confident first. No two overlap, as neighbouring windows make the same mistake."""
    candidates = []
    for number, fold in enumerate(folds):
        outcomes = fold.outcomes
        can_be_explained = (outcomes["label"] >= 0) & (outcomes["end"] - outcomes["start"] <= MOST_ROWS)
        wrong = np.flatnonzero(fold.mistaken & can_be_explained)
        surest = wrong[np.argsort(-outcomes["confidence"][wrong])[:_CANDIDATES]]
        candidates += [Mistake(fold, Place(number, window)) for window in surest.tolist()]
    pairs: Counter[tuple[int, int]] = Counter()
    chosen: list[Mistake] = []
    for mistake in sorted(candidates, key=lambda each: -each.outcome["confidence"]):
        pair = mistake.outcome["truth"], mistake.outcome["label"]
        if len(chosen) < _MOST_MISTAKES and pairs[pair] < _MOST_PER_PAIR and not any(map(mistake.overlaps, chosen)):
            pairs[pair] += 1
            chosen.append(mistake)
    return chosen


def _card(mistake: Mistake, column_means: Array) -> Html:
    classes = mistake.fold.dataset.classes
    truth = tag("bdi", shortened(classes[mistake.outcome["truth"]]))
    label = tag("bdi", shortened(classes[mistake.outcome["label"]]))
    heading = truth, " taken for ", label, f", {percent(mistake.outcome['confidence'])} sure"
    return card(mistake.fold, mistake.outcome, heading, _explanation(mistake, column_means).tables())


def _explanation(mistake: Mistake, column_means: Array) -> Explanation:
    pipeline = mistake.fold.pipeline
    dataset = mistake.fold.dataset
    outcome = mistake.outcome
    start = int(outcome["start"])
    run_start = int(dataset.offsets[outcome["run"]])
    # Frames must look back on the same rows as they did in the run, and fall on the same ones.
    frames = [branch.fitted_scorer.fitted_frames for branch in pipeline.branches]
    stride = int(np.lcm.reduce([each.stride for each in frames]))
    reach = max(each.reach for each in frames)
    first = run_start + max(0, start - run_start - reach) // stride * stride
    rows = np.zeros(len(dataset), np.bool_)
    rows[first : outcome["end"]] = True
    label = pipeline.classes.index(dataset.classes[outcome["label"]])
    rival = pipeline.classes.index(dataset.classes[outcome["truth"]]) if outcome["known"] else -1
    return attribute(pipeline, dataset.select(rows), column_means, label, rival, start - first)
