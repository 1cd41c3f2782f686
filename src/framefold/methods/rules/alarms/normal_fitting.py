"""Learning what is normal from healthy windows, each of which is then judged by a fit that has not seen it."""

import math
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from framefold._support.steps import Buffer, StepTable, computed
from framefold.errors import DataError
from framefold.methods.rules.alarms.baselines import Baseline
from framefold.methods.rules.alarms.coverage import Coverage
from framefold.methods.rules.alarms.normal import (
    Normal,
    Observed,
    Observer,
    Operating,
    add_baseline,
    add_distances,
    rescale,
)
from framefold.methods.rules.alarms.operating import Terms, centred, regression
from framefold.methods.rules.fits import READINGS, SCORE, measure_for
from framefold.methods.rules.lengths import Lengths
from framefold.methods.rules.reading_distance import ReadingModel, contiguous_folds
from framefold.parts import Array, Decisions
from framefold.parts.compiled import DecisionBuffers

_MOST_NUMBERS = 2**18
"""Means and covariances are learnt from an even sample of about this many features."""
_LEAST_WINDOWS = 2000
_FOLDS, _LEAST_KEYS, _STRETCHES = 8, 3, 16
_LEAST_FIT_SPREAD = 0.01
"""Fits that differ by less may do so only because they come from different folds."""
_LEAST_SPREAD = 0.05
_FEW_UNSEEN = 0.1
_RIDGE, _DISTANCE_RIDGE = 0.05, 1.0


class Healthy(NamedTuple):
    """Held-out windows of healthy classes, key after key, in order."""

    decisions: Decisions
    classes: Array
    """The indices of those classes."""
    key: Array
    """For each window, counted from 0."""
    overlap: float
    """How many windows a row is in."""
    teaches: Array
    """Whether each window may be learnt from. The others are only judged."""


class _Sample(NamedTuple):
    features: Array
    label: Array
    lengths: Array
    terms: Array
    """With no columns, unless there are operating columns."""


class _Learnt(NamedTuple):
    slopes: Array
    baseline: Baseline | None
    model: ReadingModel
    features: Array
    """Of all the windows, less what the slopes and the baseline explain."""


def fit_normal(healthy: Healthy, operating: tuple[str, ...], baseline: int) -> tuple[Normal, Array]:
    """Also gives the strangeness of each window. `baseline` is how many windows a key learns from, or 0."""
    decisions = healthy.decisions
    means, spreads = _operating_places(decisions.context.features, operating)
    observer = _observer(healthy, operating)
    terms = Terms.fit(decisions.readings, means, spreads) if operating and decisions.readings is not None else None
    features, label, lengths, _ = _observe(observer, decisions)
    sample = _Sample(features, label, lengths, terms.of(decisions.readings) if terms else features[:, :0])  # type: ignore[arg-type]
    learn = partial(_learn, sample, healthy, observer.measure, baseline)

    distances, judged = np.empty(len(label)), np.empty((len(label), 1))
    strata = _strata(label, terms, decisions)
    clusters, is_known = _clusters(healthy.key, strata), np.isfinite(sample.terms).all(axis=1)

    def coverage_of(chosen: Array) -> Coverage:
        return Coverage.fit(sample.terms[chosen & is_known], clusters[chosen & is_known])

    for held in _folds(healthy, strata, has_conditions=bool(terms)):
        learnt = learn(healthy.teaches & ~held)
        own = learnt.features[held]
        distances[held] = computed(partial(add_distances, observer.measure, learnt.model), own, label[held])
        if terms:  # with no limit, or a condition that one fold alone has would raise the threshold for all
            coverage = coverage_of(healthy.teaches & ~held)._replace(most=np.inf)
            distances[held] = computed(coverage.add_narrowing, sample.terms[held], distances[held])
        judged[held, 0] = np.fmax.reduce(own, axis=1)
    learnt = learn(healthy.teaches)
    usable = np.isfinite(judged[:, 0]) & healthy.teaches
    if not usable.any():
        return Normal(observer, None, None, learnt.model, Lengths(1, 1, 1), 0, 1), judged[:, 0]

    conditions = None
    if terms:
        slopes = np.zeros(sample.terms.shape[1])
        if observer.measure == READINGS:
            # Not those that were held out: a condition that one fold alone has would seem to be a noisy one.
            seen = computed(learnt.model.add_distances, learnt.features[usable], label[usable])
            logs = np.log(seen[:, None] + 2 * _LEAST_SPREAD)
            slopes = regression(sample.terms[usable], logs, label[usable], _DISTANCE_RIDGE * healthy.overlap)[:, 0]
        log_usual = np.einsum("wt,t->w", sample.terms, slopes)
        limits = np.array([log_usual[usable].min(), log_usual[usable].max()])
        conditions = Operating(terms, coverage_of(usable), learnt.slopes, slopes.copy(), limits)
        distances *= np.exp(-log_usual)
    known = Lengths.fit(np.maximum(lengths[usable], 1), distances[usable])
    widths = known.widths(lengths)
    median, high = np.quantile(distances[usable] / widths[usable], [0.5, 0.84]).tolist()
    spread = max(high - median, _LEAST_SPREAD * max(median, 1.0))
    steps = StepTable()
    steps.add(rescale, judged, widths, median, spread, distances)
    steps.run()
    return Normal(observer, conditions, learnt.baseline, learnt.model, known, median, spread), distances


def _strata(label: Array, terms: Terms | None, decisions: Decisions) -> Array:
    """Windows of one stratum have the same class, and about the same operating conditions."""
    if not terms or decisions.readings is None:
        return label
    return np.unique(np.column_stack([label, terms.bands(decisions.readings)]), axis=0, return_inverse=True)[1].ravel()


def _clusters(key: Array, strata: Array) -> Array:
    """Windows that are much alike: those of one stratum and one key or, where keys are few, one stretch of the log."""
    source = key if key[-1] + 1 >= _LEAST_KEYS else np.arange(len(key)) * _STRETCHES // len(key)
    return np.unique(source * (strata.max() + 1) + strata, return_inverse=True)[1]


def _folds(healthy: Healthy, strata: Array, has_conditions: bool) -> Iterable[Array]:
    """Whole keys are held out where that is possible, so that the budget holds for new ones.

    A fit that lacks a class or a speed would find it strange, so one that no other fold has is shared among them.
    """
    keys = healthy.key[-1] + 1
    if keys < _LEAST_KEYS or len(healthy.classes) > 1:
        return contiguous_folds(strata, _FOLDS // 2 if has_conditions else _FOLDS)
    count = min(keys, _FOLDS)
    fold = healthy.key * count // keys
    for own in (np.flatnonzero(strata == each) for each in np.unique(strata)):
        if fold[own[0]] == fold[own[-1]]:
            fold[own] = np.arange(len(own)) * count // len(own)
    return (fold == each for each in np.unique(fold))


def _operating_places(features: tuple[str, ...], operating: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Those of the means, and those of the spreads."""
    places = {name: place for place, name in enumerate(features)}
    if lists := [name for name in operating if name not in places]:
        raise DataError(f'alarm: the operating column "{lists[0]}" should hold one number in a row. Choose another.')
    return [places[name] for name in operating], [places[f"spread of {name}"] for name in operating]


def _observer(healthy: Healthy, operating: tuple[str, ...]) -> Observer:
    decisions = healthy.decisions
    watched, width = np.empty(0, np.int64), 0
    if decisions.readings is not None:
        width = decisions.readings.shape[1]
        conditions = {*operating, *(f"spread of {name}" for name in operating)}
        is_condition = np.array([name in conditions for name in decisions.context.features] or [False] * width)
        watched = np.flatnonzero(~is_condition & np.isfinite(decisions.readings).any(axis=0))
    measure = READINGS if len(watched) else measure_for(decisions.context, has_readings=False)
    observer = Observer(measure, 0.0, healthy.classes, watched, width)
    if measure != SCORE or not decisions.context.tokens:
        return observer
    # An unseen token is rarer than one in all of training, and than any window of known ones.
    fits = _observe(observer, decisions)[0]
    penalty = min(-math.log(10 * max(decisions.offered.sum(), 1)), np.fmin.reduce(fits, axis=None, initial=0) - 1)
    return observer._replace(penalty=max(min(float(penalty), _penalty_if_rare(decisions, fits[:, 0])), -1000.0))


def _penalty_if_rare(decisions: Decisions, fits: Array) -> float:
    """Where few healthy windows have an unseen token, even one must stand out from how the fits of the others vary."""
    are_known = np.isfinite(fits) & (decisions.frames == decisions.offered)
    share = (np.count_nonzero(decisions.frames < decisions.offered) + 1) / (len(fits) + 1)
    if share >= _FEW_UNSEEN or not are_known.any():
        return 0.0
    spreads = math.log(_FEW_UNSEEN / share)
    longest = np.quantile(decisions.offered, 0.999)  # a fit is a mean, in which a long window dilutes one token
    return float(fits[are_known].mean() - spreads * fits[are_known].std() * longest)


def _observe(observer: Observer, decisions: Decisions) -> list[Array]:
    steps = StepTable()
    observed = observer.add_steps(steps, DecisionBuffers.of(decisions))
    steps.run()
    return [buffer.rows for buffer in observed]


def _learn(sample: _Sample, healthy: Healthy, measure: int, baseline_windows: int, chosen: Array) -> _Learnt:
    features, label, classes = sample.features, sample.label, len(healthy.decisions.context.classes)
    chosen = np.flatnonzero(chosen & np.isfinite(sample.terms).all(axis=1))
    chosen = chosen[:: max(1, len(chosen) // max(_LEAST_WINDOWS, _MOST_NUMBERS // features.shape[1]))]
    groups = (healthy.key * classes + label if baseline_windows else label)[chosen]
    least = _least_deviations(features[chosen], measure)
    slopes = np.zeros((0, features.shape[1]))
    if sample.terms.shape[1]:
        slopes = regression(sample.terms[chosen], features[chosen], groups, _RIDGE)
        features = features - np.einsum("wt,tj->wj", sample.terms, slopes)

    def fit_model(features: Array) -> ReadingModel:
        taught = features[chosen]
        if measure != READINGS and np.isfinite(taught).any():  # an impossible window would dwarf all the others
            taught = np.maximum(taught, np.nanquantile(taught, 0.005))
        has_features = np.isfinite(taught).any(axis=1)
        taught, own = taught[has_features], label[chosen][has_features]
        model = ReadingModel.fit(taught, own, classes, least)
        return model.with_tails(taught, own) if measure == READINGS else model

    model, baseline = fit_model(features), None
    if baseline_windows:
        counts = np.maximum(np.isfinite(features[chosen]).sum(axis=0), 1)
        spreads = np.maximum(np.sqrt((centred(features[chosen], groups) ** 2).sum(axis=0) / counts), least)
        fleet = np.minimum(spreads * model.scales[healthy.classes].max(axis=0), 1.0)
        baseline = Baseline(baseline_windows, healthy.overlap, model.means, spreads, fleet)
        observed = Observed(*map(Buffer, (features.copy(), label, sample.lengths, np.full(len(label), True))))
        state = np.zeros((healthy.key[-1] + 1, baseline.state_size))
        features = computed(
            lambda steps, run, state: add_baseline(baseline, steps, observed, run, state), healthy.key, state
        )
        model = fit_model(features)
    return _Learnt(slopes, baseline, model, features)


def _least_deviations(features: Array, measure: int) -> Array:
    """So that a feature which never changed is strange once it does, and rounding is not."""
    if measure != READINGS:
        return np.array([_LEAST_FIT_SPREAD])
    sizes = np.fmax.reduce(abs(features), axis=0, initial=0)
    ranges = np.fmax.reduce(abs(centred(features, np.zeros(len(features)))), axis=0, initial=0)
    least: Array = np.maximum(3e-3 * ranges + 1e-11 * sizes, 1e-100)
    return least
