"""The weights of a window's frames, tokens and columns, over all of a model's branches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from framefold._support.arithmetic import ceil_div
from framefold.evaluation.explanations.evidence import Evidence, Lead, less
from framefold.evaluation.explanations.explanation import Explanation, Weight
from framefold.parts import Array, checks
from framefold.pipeline.fitted import Pipeline
from framefold.pipeline.frames import FittedFrames
from framefold.training.dataset import Dataset
from framefold.training.examples import training_rows

MOST_ROWS = 100_000
_MOST_STRETCHES = 1024
_MOST_NUMBERS_APART = 64
"""Past this, a column of lists gets one weight as a whole."""
_MOST_LEVELS = 16
_MOST_RESCORED = 2**26
"""Features get no weights if leaving each out in turn would mean scoring more numbers than this."""


def attribute(pipeline: Pipeline, dataset: Dataset, means: Array, label: int, rival: int, skip: int = 0) -> Explanation:
    """The dataset is one window, after `skip` rows that frames may look back on. A rival of -1 is none."""

    def margin_of(scores: Array) -> Array:
        return less(scores[:, label], scores[:, rival] if rival >= 0 else 0.0)

    branches = [Evidence(pipeline.branches[i], dataset, skip, margin_of) for i in pipeline.scoring]
    prior = 0.0 if pipeline.log_prior is None else float(margin_of(pipeline.log_prior[None])[0])
    rows = len(dataset) - skip
    stretch_rows = ceil_div(rows, min(_MOST_STRETCHES, *(each.affordable for each in branches)))
    by_stretch = [_by_set(each, each.rows // stretch_rows) for each in branches]
    frames = []
    for weight in chain.from_iterable(each.weights for each in by_stretch):
        first = weight.name * stretch_rows
        frames.append(weight._replace(name=range(first, min(rows, first + stretch_rows))))
    tokens = [weight for each in branches for weight in token_weights(each, dataset)]
    columns = [weight for each in branches for weight in _columns(each, dataset, skip, margin_of, means)]
    return Explanation(
        label=pipeline.classes[label],
        against=pipeline.classes[rival] if rival >= 0 else None,
        margin=_total([prior, *(each.margin for each in branches)]),
        base=sum((each.base or 0.0 for each in by_stretch), prior),
        exact=all(each.base is not None for each in by_stretch),
        tokens=merged(tokens),
        columns=merged(columns),
        frames=merged(frames),
        features=merged(weight for each in branches for weight in _features(each, dataset)),
    )


class _Attribution(NamedTuple):
    weights: list[Weight]
    base: float | None
    """What the weights leave of the margin. None if they are leave-one-out weights, which do not add up."""


def _by_set(evidence: Evidence, numbers: Array) -> _Attribution:
    """`numbers` puts each frame in a set. Each weight is named by its set's number."""
    names, sets, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if shares := evidence.shares(sets, len(names)):
        weights, base = shares
        return _Attribution(list(map(Weight, names.tolist(), weights.tolist(), counts.tolist())), base)
    largest_first = np.argsort(-counts, kind="stable")
    chosen = largest_first[: evidence.affordable]
    rank = np.argsort(largest_first)
    weights = evidence.losses(np.minimum(rank, len(chosen))[sets], len(chosen))
    return _Attribution(list(map(Weight, names[chosen].tolist(), weights.tolist(), counts[chosen].tolist())), None)


def token_weights(evidence: Evidence, dataset: Dataset) -> list[Weight]:
    frames = evidence.branch.fitted_scorer.fitted_frames
    if frames.layout.kind != "tokens":
        return []
    weights = _by_set(evidence, evidence.frames).weights
    names = token_names(frames, dataset, [each.name for each in weights])
    return [each._replace(name=name) for each, name in zip(weights, names, strict=True)]


def token_names(frames: FittedFrames, dataset: Dataset, codes: list[int]) -> list[Any]:
    """A token whose text the model does not keep gets it from the rows that are being explained."""
    vocabulary = frames.part.vocabulary(frames.fitted)
    names = [vocabulary[code] if len(vocabulary) else code for code in codes]
    if None not in names:
        return names
    found = frames.part.tokens_in(frames.fitted, training_rows(dataset, frames.part, frames.earlier))
    return [found.get(code, code) if name is None else name for code, name in zip(codes, names, strict=True)]


def _columns(evidence: Evidence, dataset: Dataset, skip: int, margin_of: Lead, means: Array) -> Iterator[Weight]:
    """Ablation: what the margin loses when the window is scored again without a column."""
    frames = evidence.branch.fitted_scorer.fitted_frames
    marginalises = evidence.branch.fitted_scorer.missing == "marginalise"
    rescore = partial(Evidence, evidence.branch, skip=skip, lead=margin_of)

    def weight(name: str, ablated: Sequence[Evidence]) -> Weight:
        margin = _total(each.margin for each in ablated) / len(ablated)
        return Weight(name, float(less(evidence.margin, margin)), len(evidence))

    if frames.first.part.reads == "numbers":
        columns = _number_columns(evidence, dataset)
        for name, places in columns.items():
            ablated = rescore(_with_readings(dataset, places, np.nan)) if marginalises else None
            needs_column = ablated is not None and len(columns) > 1 and len(evidence) and not len(ablated)
            if ablated is None or needs_column:
                ablated = rescore(_with_readings(dataset, places, means[places]))
            yield weight(name, [ablated])
    elif frames.layout.kind == "categories":
        for place, name in enumerate(frames.layout.names or map(str, range(frames.layout.size))):
            levels = [-1] if marginalises else range(min(frames.layout.levels[place], _MOST_LEVELS))
            yield weight(name, [rescore(dataset, alter=partial(with_level, place, level)) for level in levels])


def _features(evidence: Evidence, dataset: Dataset) -> Iterator[Weight]:
    """Ablation again, of each named number of the frames, unless those are just the columns."""
    scorer = evidence.branch.fitted_scorer
    layout = scorer.fitted_frames.layout
    if layout.kind != "numbers" or not set(layout.names).isdisjoint(dataset.row_schema.number_names()):
        return
    if scorer.part is None or layout.size < 2 or not 0 < evidence.frames.size * layout.size <= _MOST_RESCORED:
        return
    if scorer.missing == "marginalise":
        stand_ins = np.full(layout.size, np.nan)
    elif (mean := scorer.part.mean_frame(scorer.fitted)) is not None:
        stand_ins = checks.matrix(scorer.part, "mean_frame", np.asarray(mean)[None], 1, layout.size)[0]
    else:
        return
    for place, name in enumerate(layout.names):
        frames = evidence.frames.copy()
        frames[:, place] = stand_ins[place]
        yield Weight(name, float(less(evidence.margin, evidence.margin_with(frames))), len(evidence))


def _number_columns(evidence: Evidence, dataset: Dataset) -> dict[str, Array]:
    """What is left out in turn, and its places among the numbers of a row."""
    first = evidence.branch.fitted_scorer.fitted_frames.first
    names = dataset.row_schema.names(first.part)
    places = np.arange(len(names)) if first.places is None else first.places
    if len(names) <= _MOST_NUMBERS_APART:
        return dict(zip(names, np.split(places, len(places)), strict=True))
    widths = [dataset.row_schema.frame_widths[name] for name in first.part.inputs]
    return dict(zip(first.part.inputs, np.split(places, np.cumsum(widths)[:-1]), strict=True))


def _with_readings(dataset: Dataset, places: Array, readings: Array | float) -> Dataset:
    numbers = dataset.rows.numbers[0].copy()
    numbers[:, places] = np.where(np.isfinite(numbers[:, places]), readings, np.nan)
    return replace(dataset, rows=dataset.rows._replace(numbers=(numbers,)))


def with_level(place: int, level: int, frames: Array) -> Array:
    frames = frames.copy()
    frames[frames[:, place] >= 0, place] = level
    return frames


def _total(weights: Iterable[float]) -> float:
    """Opposite infinities cancel."""
    total = sum(weights)
    return 0.0 if np.isnan(total) else total


def merged(weights: Iterable[Weight]) -> list[Weight]:
    """What several branches see is listed once."""
    merged: dict[object, Weight] = {}
    for each in weights:
        if other := merged.get(each.name):
            each = Weight(each.name, _total([each.weight, other.weight]), max(each.frames, other.frames))
        merged[each.name] = each
    return sorted(merged.values(), key=lambda each: -each.weight)
