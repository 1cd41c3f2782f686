"""The alarms whose windows were strangest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold._support.markup import Html, table, tag
from framefold._text import shortened
from framefold.evaluation.explanations.attribution import MOST_ROWS
from framefold.evaluation.explanations.causes import causes_of
from framefold.evaluation.faults import Faults
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.report.cards import card
from framefold.evaluation.report.timelines import Place
from framefold.evaluation.wording import number
from framefold.parts import Array, Decisions
from framefold.training.passes import decisions_of

_MOST_ALARMS = 8
_MOST_CAUSES, _LEAST_CAUSE = 3, 0.1


def strongest_alarms(folds: Sequence[Faults]) -> list[Place]:
    """The strangest window of each of the few strongest alarms."""
    peaks = []
    for fold, faults in enumerate(folds):
        windows = faults.windows
        scored = np.flatnonzero(windows["alarm"] & np.isfinite(windows["anomaly"]))
        strangest_first = scored[np.argsort(-windows["anomaly"][scored], kind="stable")]
        alarm_numbers = np.cumsum(faults.verdicts(windows["alarm"]).raised)[strangest_first]
        firsts = np.sort(np.unique(alarm_numbers, return_index=True)[1])[:_MOST_ALARMS]
        peaks += [(-windows["anomaly"][i], Place(fold, int(faults.order[i]))) for i in strangest_first[firsts]]
    return [place for _, place in sorted(peaks)[:_MOST_ALARMS]]


def alarm_cards(folds: Sequence[Predictions], places: Sequence[Place], column_means: Array) -> list[Html]:
    articles = [_card(folds[place.fold], place.window, column_means) for place in places]
    meaning = "The strangest window of each. At an anomaly of 3, one healthy window in a thousand is as strange."
    return [tag("p", meaning), tag("div", *articles, class_="cards")] if articles else []


def _card(fold: Predictions, window: int, column_means: Array) -> Html:
    outcome = fold.outcomes[window]
    heading = [f"Anomaly {number(outcome['anomaly'])}"]
    if outcome["truth"] >= 0:
        heading += [", labelled ", tag("bdi", shortened(fold.dataset.classes[outcome["truth"]]))]
    if outcome["label"] < 0:
        heading.append(f" ({fold.pipeline.reasons[outcome['reason']]})")
    return card(fold, outcome, heading, _causes(fold, outcome, column_means))


def _causes(fold: Predictions, outcome: Any, column_means: Array) -> Html | None:
    rule = fold.alarm_rule
    if rule is None or not rule.part.detects or outcome["end"] - outcome["start"] > MOST_ROWS:
        return None
    rows = np.zeros(len(fold.dataset), np.bool_)
    rows[outcome["start"] : outcome["end"]] = True
    earlier = _first_windows(fold, outcome) if rule.part.warms_up else None
    causes = causes_of(fold.pipeline, rule, fold.dataset.select(rows), column_means, earlier)
    main = [each for each in causes.tokens or causes.columns if each.weight >= _LEAST_CAUSE][:_MOST_CAUSES]
    lines = [(shortened(each.name), f"{each.weight:.1f}") for each in main]
    meaning = "its share of readings missing" if causes.anomaly is None else "its part in the anomaly"
    return table(["cause", meaning], lines, "<>") if lines else None


def _first_windows(fold: Predictions, outcome: Any) -> Decisions | None:
    """Those from which a window's key learnt its normal: up to the first that was judged by it."""
    dataset, windows = fold.dataset, fold.outcomes[fold.outcomes["key"] == outcome["key"]]
    was_judged = np.isfinite(windows["anomaly"]) & (windows["label"] >= 0)
    end = windows["end"][was_judged].min(initial=outcome["end"])
    rows = (dataset.keys[dataset.runs] == outcome["key"]) & (np.arange(len(dataset)) < end)
    return decisions_of(dataset.select(rows), fold.pipeline.keeping(lambda rule: False), fold.window)
