"""The alarms whose windows were strangest."""

from collections.abc import Sequence

import numpy as np

from framefold._support.markup import Html, tag
from framefold._text import shortened
from framefold.evaluation.faults import Faults
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.report.cards import card
from framefold.evaluation.report.timelines import Place
from framefold.evaluation.wording import number

_MOST_ALARMS = 8


def strongest_alarms(folds: Sequence[Faults]) -> list[Place]:
    """The strangest window of each."""
    peaks = []
    for fold, faults in enumerate(folds):
        windows = faults.windows
        scored = np.flatnonzero(windows["alarm"] & np.isfinite(windows["anomaly"]))
        strangest_first = scored[np.argsort(-windows["anomaly"][scored], kind="stable")]
        alarm_numbers = np.cumsum(faults.verdicts(windows["alarm"]).raised)[strangest_first]
        firsts = np.sort(np.unique(alarm_numbers, return_index=True)[1])[:_MOST_ALARMS]
        peaks += [(-windows["anomaly"][i], Place(fold, int(faults.order[i]))) for i in strangest_first[firsts]]
    return [place for _, place in sorted(peaks)[:_MOST_ALARMS]]


def alarm_cards(folds: Sequence[Predictions], places: Sequence[Place]) -> list[Html]:
    articles = [_card(folds[place.fold], place.window) for place in places]
    meaning = "The strangest window of each. At an anomaly of 3, one healthy window in a thousand is as strange."
    return [tag("p", meaning), tag("div", *articles, class_="cards")] if articles else []


def _card(fold: Predictions, window: int) -> Html:
    outcome = fold.outcomes[window]
    heading = [f"Anomaly {number(outcome['anomaly'])}"]
    if outcome["truth"] >= 0:
        heading += [", labelled ", tag("bdi", shortened(fold.dataset.classes[outcome["truth"]]))]
    if outcome["label"] < 0:
        heading.append(f" ({fold.pipeline.reasons[outcome['reason']]})")
    return card(fold, outcome, heading, None)
