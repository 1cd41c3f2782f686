"""What made a window strange: how far its anomaly falls when one column, feature or token is put right."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from framefold.engine.settings import Sequence
from framefold.errors import FramefoldWarning
from framefold.evaluation.explanations.attribution import merged, token_names, token_weights, with_level
from framefold.evaluation.explanations.evidence import Evidence
from framefold.evaluation.explanations.explanation import Weight
from framefold.parts import Array, Decisions
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.input_check.log import InputFault
from framefold.pipeline.rules import FittedRule
from framefold.training.dataset import Dataset
from framefold.training.examples import training_rows
from framefold.training.input_profile import readings_of
from framefold.training.passes import decision_blocks, frames_of, windows_of

_LEVELS = np.linspace(0, 1, 9)
"""Where a column is tried, over its usual range, if leaving it out would put the score on another scale."""
_MOST_NUMBERS_APART = 64
_MOST_FEATURES, _MOST_LEVELS = 1024, 16

_Judge = Callable[[Decisions], Array]


class Causes(NamedTuple):
    anomaly: float | None
    columns: list[Weight]
    tokens: list[Weight]
    features: list[Weight]


def causes_of(
    pipeline: Pipeline, rule: FittedRule, dataset: Dataset, means: Array, earlier: Decisions | None = None
) -> Causes:
    """The dataset is one window, which comes after the `earlier` ones of its key."""
    judge = partial(rule.part.anomalies, rule.fitted, earlier=earlier)
    decision = _decided(pipeline, dataset)
    anomaly = float(judge(decision)[0])
    if np.isnan(anomaly):
        return Causes(None, _missing_columns(dataset), [], [])
    frames = int(decision.frames[0])
    falls = {name: anomaly - np.nan_to_num(least) for name, least in _by_column(pipeline, dataset, means, judge)}
    for branch in (pipeline.branches[i] for i in pipeline.scoring):
        falls |= {name: anomaly - least for name, least in _by_category(branch, dataset, decision, judge)}
    for place, branch in enumerate(pipeline.branches[i] for i in pipeline.discrete):
        fall = anomaly - float(np.nan_to_num(judge(_without_rarities(decision, place))[0]))
        for name, share in _shares_of_columns(branch, dataset).items():
            falls[name] = max(falls.get(name, 0.0), share * fall)
    faulty = [fault.column for fault in _input_faults(pipeline, dataset)] + _dead_columns(pipeline, dataset)
    for name in dict.fromkeys(faulty):  # it alarms whatever its score
        falls[name] = max([anomaly, *falls.values()]) + 1
    columns = [Weight(name, float(fall), frames) for name, fall in falls.items()]
    by_tokens = pipeline.context.tokens and decision.readings is None  # beside readings, their column is the cause
    branches = [pipeline.branches[i] for i in pipeline.scoring] if by_tokens else []
    tokens = [weight for each in branches for weight in _by_token(each, dataset, decision, anomaly, judge)]
    features = _by_feature(decision, anomaly, judge)
    return Causes(anomaly, merged(columns), merged(tokens), merged(features))


def _missing_columns(dataset: Dataset) -> list[Weight]:
    """Of a window that cannot be judged, each with the share of its readings that are missing."""
    schema, missing = dataset.row_schema, ~np.isfinite(dataset.rows.numbers[0])
    shares = {name: float(missing[:, schema.places_of([name])].mean()) for name in schema.frame_widths}
    return merged([Weight(name, share, len(dataset)) for name, share in shares.items() if share])


def _dead_columns(pipeline: Pipeline, dataset: Dataset) -> list[str]:
    """Those that are missing from most of a described window's rows, though most rows had them in training."""
    training = pipeline.drift_reference
    if training is None or not (pipeline.describing or pipeline.describes_readings):
        return []
    is_dead = np.zeros(dataset.rows.numbers[0].shape[1], np.bool_)
    present = np.isfinite(dataset.rows.numbers[0][:, training.places]).mean(axis=0)
    is_dead[training.places] = (training.present > 1 / 2) & (present < training.present / 2)
    return [name for name, places in _columns_of(dataset).items() if is_dead[places].any()]


def _columns_of(dataset: Dataset) -> dict[str, Array]:
    """The places of each column's numbers. Unless they are many, each number counts as a column."""
    schema = dataset.row_schema
    if len(names := schema.number_names()) <= _MOST_NUMBERS_APART:
        return {name: np.array([place]) for place, name in enumerate(names)}
    return {name: schema.places_of([name]) for name in schema.frame_widths}


def _decided(pipeline: Pipeline, dataset: Dataset) -> Decisions:
    """A decision for each run, as rules would be given it."""
    decisions = Decisions.join(list(map(pipeline.decide, windows_of(dataset, Sequence(), pipeline.tracks_for_rules))))
    if pipeline.describes_readings and pipeline.input_limits:
        decisions.readings = readings_of(pipeline.input_limits, dataset, Sequence(), decisions.windows)
    return decisions


def _input_faults(pipeline: Pipeline, dataset: Dataset) -> list[InputFault]:
    faults: list[InputFault] = []
    for _ in decision_blocks(dataset, pipeline.keeping(lambda rule: False), Sequence(), faults):
        pass
    return [fault for fault in faults if fault.column]


def _by_column(pipeline: Pipeline, dataset: Dataset, means: Array, judge: _Judge) -> Iterator[tuple[str, float]]:
    """The least anomaly that each column can give, where the others stay as they are."""
    usual = np.array([means, means])
    if profile := pipeline.profile:
        usual[:, profile.places] = profile.usual
    for name, places in _columns_of(dataset).items():
        if name in pipeline.recipe.operating_columns:
            continue
        low, high = usual[:, places]
        is_described = pipeline.describing or pipeline.describes_readings
        stand_ins = np.full((1, len(places)), np.nan) if is_described else low + _LEVELS[:, None] * (high - low)
        yield name, np.fmin.reduce(judge(_decided(pipeline, _with_stand_ins(dataset, places, stand_ins))))


def _with_stand_ins(dataset: Dataset, places: Array, stand_ins: Array) -> Dataset:
    """A run for each stand-in, which takes the place of these numbers in every row."""
    copies, rows = len(stand_ins), np.tile(np.arange(len(dataset)), len(stand_ins))
    block = dataset.rows.take(rows)
    block.numbers[0][:, places] = np.repeat(stand_ins, len(dataset), axis=0)
    per_row = {name: getattr(dataset, name)[rows] for name in ("times", "labels", "groups", "positions")}
    runs: dict[str, Any] = {"offsets": len(dataset) * np.arange(copies + 1), "keys": dataset.keys[:1].repeat(copies)}
    return replace(dataset, rows=block, silent=np.zeros(copies, np.bool_), **per_row, **runs)


def _by_category(
    branch: FittedBranch, dataset: Dataset, decision: Decisions, judge: _Judge
) -> Iterator[tuple[str, float]]:
    """As `_by_column`, where a column is put right by the level that scores best."""
    for name, gain in _gains(branch, dataset):
        righted = decision.take(np.zeros(1, np.int64))
        righted.scores += gain
        if righted.whole is not None:
            righted.whole[:, :-1] += gain / max(righted.whole[0, -1], 1) if decision.context.summed else gain
        yield name, float(judge(righted)[0])


def _gains(branch: FittedBranch, dataset: Dataset) -> Iterator[tuple[str, float]]:
    """How much higher the branch would score, were each column of categories at its best level."""
    layout = branch.fitted_scorer.fitted_frames.layout
    if layout.kind != "categories":
        return
    evidence = partial(Evidence, branch.with_unseen or branch, dataset, 0, partial(np.max, axis=1))
    for place, name in enumerate(layout.names):
        levels = range(min(layout.levels[place], _MOST_LEVELS))
        best = max((evidence(partial(with_level, place, level)).margin for level in levels), default=-np.inf)
        yield name, max(best - evidence().margin, 0.0)


def _shares_of_columns(branch: FittedBranch, dataset: Dataset) -> dict[str, float]:
    """In what is rare about a branch of tokens or levels. The likeliest cause has 1."""
    gains = dict(_gains(branch, dataset))
    if not (most := max(gains.values(), default=0.0)):
        return dict.fromkeys(branch.settings.first_frames.inputs, 1.0)
    return {name: gain / most for name, gain in gains.items()}


def _without_rarities(decision: Decisions, branch: int) -> Decisions:
    """`branch` is a place among those that give them."""
    without, size = decision.take(np.zeros(1, np.int64)), len(decision.context.classes) + 1
    assert without.rarities is not None
    without.rarities[:, branch * size : (branch + 1) * size] = np.nan
    return without


def _by_feature(decision: Decisions, anomaly: float, judge: _Judge) -> Iterator[Weight]:
    names = decision.context.features
    if decision.readings is None or not 0 < len(names) <= _MOST_FEATURES:
        return
    without = decision.take(np.zeros(len(names), np.int64))
    assert without.readings is not None
    np.fill_diagonal(without.readings, np.nan)
    for name, reading, rest in zip(names, decision.readings[0], judge(without).tolist(), strict=True):
        if not np.isnan(reading) and not np.isnan(rest):
            yield Weight(name, anomaly - rest, int(decision.frames[0]))


def _by_token(
    branch: FittedBranch, dataset: Dataset, decision: Decisions, anomaly: float, judge: _Judge
) -> Iterator[Weight]:
    """Each token is left out of the score of every class, and out of the counts."""
    frames, classes = branch.fitted_scorer.fitted_frames, range(len(decision.context.classes))
    by_class = [
        token_weights(Evidence(branch, dataset, 0, partial(np.take, indices=c, axis=1)), dataset) for c in classes
    ]
    known = [each._replace(weight=0.0) for each in by_class[0]]
    weights = [*known, *_unseen(frames, dataset)]
    without = decision.take(np.zeros(len(weights), np.int64))
    for c, own in enumerate(by_class):
        scores = {each.name: each.weight for each in own}
        with np.errstate(invalid="ignore"):
            without.scores[: len(known), c] -= [scores.get(each.name, 0.0) for each in known]
    counts = np.array([each.frames for each in weights], np.int64)
    if counts.sum() == decision.offered[0]:  # with several branches, the counts are those of the one with most
        without.offered -= counts
        without.frames[: len(known)] -= counts[: len(known)]
    for each, rest in zip(weights, np.nan_to_num(judge(without)).tolist(), strict=True):
        yield each._replace(weight=anomaly - rest)


def _unseen(frames: FittedFrames, dataset: Dataset) -> list[Weight]:
    """The tokens that training never had. Their texts come from the same frames, fitted to these very rows."""
    is_unseen = _codes(frames, dataset) < 0
    if not is_unseen.any():
        return []
    every: dict[str, Any] = {"min_count": 1} if "min_count" in type(frames.part).model_fields else {}
    part = frames.part.model_copy(update=every)
    with warnings.catch_warnings(action="ignore", category=FramefoldWarning):
        arrays = part.fit(training_rows(dataset, part, frames.earlier))
    own = FittedFrames(part, arrays, dataset.row_schema, frames.earlier)
    if len(codes := _codes(own, dataset)) != len(is_unseen):
        return [Weight("(unseen)", 0.0, int(is_unseen.sum()))]
    codes, counts = np.unique(codes[is_unseen & (codes >= 0)], return_counts=True)
    names = token_names(own, dataset, codes.tolist())
    return [Weight(name, 0.0, count) for name, count in zip(names, counts.tolist(), strict=True)]


def _codes(frames: FittedFrames, dataset: Dataset) -> Array:
    return np.concatenate([codes for codes, _ in frames_of(dataset, frames)])
