"""Fitting rules to held-out decisions, each to what those before it leave."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from framefold.engine.runs import RUN
from framefold.engine.settings import Window
from framefold.parts import Array, Arrays, Decisions, HeldOut, Rule, nest
from framefold.parts.rule import PLACE
from framefold.pipeline.fitted import Pipeline, reasons_with
from framefold.pipeline.rules import FittedRule
from framefold.training.branches import plain_arrays
from framefold.training.dataset import Dataset
from framefold.training.folds import HeldOutFit
from framefold.training.input_profile import readings_of
from framefold.training.passes import windows_of
from framefold.training.truth import Spans

_ANY_ROW = 2**62
HeldDecisions = tuple[Decisions, Array]
"""Held-out decisions, and the truth of each."""


def held_decisions(held_out_fit: HeldOutFit, window: Window, final: Pipeline, rules: Sequence[Rule]) -> HeldDecisions:
    """A held-out fit's decisions, with the prior and the calibration of the model that they stand for."""
    dataset, pipeline = held_out_fit.held, held_out_fit.pipeline
    tracks = pipeline.tracks_for(rules)
    ended, nothing = windows_of(dataset, window, tracks, dataset.kept_types), final.no_decisions()
    nothing.whole = np.empty((0, len(final.classes) + 1)) if len(tracks) > len(pipeline.tracks) else None
    decisions = Decisions.join(list(map(pipeline.decide, ended)) or [nothing])
    spans = Spans.of(dataset, decisions.windows)
    if final.input_limits and not final.context.likelihoods and not final.describing:
        decisions.readings = readings_of(final.input_limits, dataset, window, decisions.windows)
    decisions.probabilities = final.calibration.probabilities(decisions.scores, decisions.frames)
    decisions.scores = decisions.scores + (final.context.log_prior - pipeline.context.log_prior)
    if dataset.origins is not None:
        decisions.windows["last"] = dataset.origins[decisions.windows["last"]]
    decisions.run, decisions.turn = spans.run.astype(np.int64), np.arange(len(decisions))
    return decisions, np.where(held_out_fit.taught[spans.truth], spans.truth, -1).astype(np.int32)


def fit_rules(
    rules: Sequence[Rule],
    final: Pipeline,
    parts: list[HeldDecisions],
    cohort: HeldDecisions | None,
    taught: Array,
    teach: Callable[[int, Rule, HeldOut], object],
    dataset: Dataset | None = None,
) -> Arrays:
    """The arrays of all the rules. `teach` fits or updates one. A fit gives the `dataset` that was cut into folds."""
    own = sum(len(truth) for _, truth in parts)
    decisions, truth = _in_one_block([*parts, cohort] if cohort else parts, final)
    decisions.context = final.context._replace(reasons=reasons_with(rules), input_faults=())
    runs, arrays = np.zeros(decisions.run.max(initial=0) + 1, RUN), Arrays()
    for i, rule in enumerate(rules):
        given = decisions.take((decisions.turn < own) | (rule.cohort > 0))
        held = HeldOut(given, truth[given.turn], taught)
        if dataset:
            held = held._replace(places=_places(dataset, given.windows["last"]), wild_share=dataset.wild_share)
        if dataset and rule.detects:
            held = held._replace(seen=_seen(dataset, final, rules, taught))
        learnt = plain_arrays(rule, "fit", teach(i, rule, held))
        arrays |= nest(f"rule{i}", learnt)
        if rule.judged and len(decisions) and any(later.learns for later in rules[i + 1 :]):
            fitted = FittedRule(rule, learnt, final.classes)
            # A cohort's windows have no last row, and what a rule returns is checked for one.
            decisions.windows["last"][decisions.turn >= own] = _ANY_ROW
            decisions = fitted.apply(decisions, np.zeros((len(runs), fitted.state_size)), runs, _ANY_ROW + 1)
            decisions.windows["last"][decisions.turn >= own] = -1
    return arrays


def _seen(dataset: Dataset, final: Pipeline, rules: Sequence[Rule], taught: Array) -> HeldOut:
    decisions, truth = held_decisions(HeldOutFit(final, dataset, taught), final.recipe.window, final, rules)
    return HeldOut(decisions, truth, taught, _places(dataset, decisions.windows["last"]))


def _places(dataset: Dataset, origins: Array) -> Array:
    places = np.empty(len(origins), PLACE)
    places["row"] = origins if dataset.origins is None else dataset.origins.searchsorted(origins)
    places["run"] = dataset.runs[places["row"]]
    places["key"] = dataset.keys[places["run"]]
    return places


def _in_one_block(parts: list[HeldDecisions], final: Pipeline) -> HeldDecisions:
    parts, runs = [part for part in parts if len(part[1])], 0
    if not parts:
        return final.no_decisions(), np.empty(0, np.int32)
    readings = parts[0][0].readings
    for decisions, _ in parts:
        if decisions.readings is None and readings is not None:  # a cohort is drawn from scores alone
            decisions.readings = np.full((len(decisions), readings.shape[1]), np.nan)
        decisions.run, runs = decisions.run + runs, runs + int(decisions.run[-1]) + 1
        for name, column in parts[0][0].kept.items():
            decisions.kept.setdefault(name, pa.nulls(len(decisions), column.type))
    decisions = Decisions.join([decisions for decisions, _ in parts])
    decisions.turn = np.arange(len(decisions))
    return decisions, np.concatenate([truth for _, truth in parts])
