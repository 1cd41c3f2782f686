"""The windows that could be suggested, and what the model makes of each."""

import warnings
from dataclasses import dataclass

import numpy as np

from framefold.engine.settings import Row
from framefold.errors import DataError, FramefoldWarning
from framefold.parts import Array, Decisions
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Recipe
from framefold.training.dataset import Dataset
from framefold.training.passes import decision_blocks
from framefold.training.truth import Spans, whole_windows

MOST_CANDIDATES = 20_000
_AMBIGUOUS = "a key's times or row numbers start again, so a table of intervals cannot tell its runs apart."
_CANDIDATE = np.dtype(
    [
        ("start", np.int64),  # rows of the dataset
        ("end", np.int64),
        ("run", np.int32),
        ("seen", np.bool_),  # it has a label, or was listed for one
        ("guess", np.int32),  # among the model's classes
        ("confidence", np.float64),
        ("doubt", np.float64),  # 1 less the gap between the two highest probabilities
        ("misfit", np.float64),  # higher where the model finds it stranger; NaN if the model cannot tell
        ("flagged", np.bool_),  # it alarmed, or got no label for being unlike training
        ("complete", np.bool_),
        ("frames", np.int64),
    ]
)


@dataclass(frozen=True)
class Candidates:
    windows: Array
    """Records, in the order of the dataset's rows. No two share a row."""
    has_next: Array
    """Whether the one after it is the nearest that follows in the same run."""

    @classmethod
    def of(cls, pipeline: Pipeline, dataset: Dataset, recipe: Recipe, listed: Array | None) -> "Candidates":
        """`listed` says which rows are in a table of intervals already."""
        decided = filter(len, decision_blocks(dataset, pipeline, recipe.window))
        blocks = [_records(pipeline, dataset, decisions) for decisions in decided]
        windows = np.concatenate([np.empty(0, _CANDIDATE), *blocks])
        windows = windows[whole_windows(windows["run"], windows["complete"]) & (windows["end"] > windows["start"])]
        windows = windows[(windows["frames"] > 0) | pipeline.context.tokens]  # text of unknown words is worth a label
        if not len(windows):
            raise DataError("no window of the log has readings, so there is nothing to suggest. Check its columns.")
        windows = windows[_can_be_named(dataset, recipe)[windows["run"]]]
        if not len(windows):
            raise DataError(f"{_AMBIGUOUS} Give each run a key of its own.")
        windows = windows[_without_overlap(windows)]
        if listed is not None:
            listed_before = np.append(0, np.cumsum(listed))
            windows["seen"] |= listed_before[windows["end"]] > listed_before[windows["start"]]
        kept = _sample(windows)
        has_next = (np.diff(kept, append=-1) == 1) & (np.diff(windows["run"][kept], append=-1) == 0)
        are_documents = isinstance(recipe.window, Row) and not recipe.input.time
        return cls(windows[kept], has_next & (not are_documents))

    @property
    def labelled(self) -> Array:
        """Those that need no label. If all have one, none counts, and the choice shows which are worth checking."""
        labelled: Array = self.windows["seen"]
        return labelled & ~labelled.all()


def _can_be_named(dataset: Dataset, recipe: Recipe) -> Array:
    """For each run, whether an interval can mean its rows alone. Not so if its key's runs go over the same times."""
    axis = dataset.times if recipe.input.time else dataset.positions
    firsts, lasts = axis[dataset.offsets[:-1]], axis[dataset.offsets[1:] - 1]
    order = np.lexsort((firsts, dataset.keys))
    keys = dataset.keys[order]
    overlaps = (keys[1:] == keys[:-1]) & (firsts[order][1:] <= lasts[order][:-1])
    can_be_named = ~np.isin(dataset.keys, keys[1:][overlaps])
    if overlaps.any() and can_be_named.any():
        warnings.warn(f"Some keys were left out: {_AMBIGUOUS}", FramefoldWarning, stacklevel=5)
    return can_be_named


def _records(pipeline: Pipeline, dataset: Dataset, decisions: Decisions) -> Array:
    spans = Spans.of(dataset, decisions.windows)
    records = np.zeros(len(decisions), _CANDIDATE)
    for name in ("start", "end", "run"):
        records[name] = getattr(spans, name)
    records["seen"] = spans.truth >= 0
    records["complete"] = decisions.windows["complete"]
    records["frames"] = decisions.frames
    ranked = np.sort(np.pad(decisions.probabilities, ((0, 0), (1, 0))), axis=1)
    records["guess"] = decisions.probabilities.argmax(axis=1)
    records["confidence"] = ranked[:, -1]
    records["doubt"] = 1 - (ranked[:, -1] - ranked[:, -2])
    records["misfit"] = _misfit(decisions)
    novel = {reason for rule in pipeline.rules for reason in rule.part.novel_reasons}
    unlike_training = np.array([reason in novel for reason in decisions.context.reasons])
    unlike_training[list(decisions.context.input_faults)] = True
    records["flagged"] = unlike_training[decisions.reason] | (decisions.added.get("alarm", 0) > 0)
    return records


def _misfit(decisions: Decisions) -> Array | float:
    if "anomaly" in decisions.added:
        return decisions.added["anomaly"]
    if decisions.context.tokens:
        return 1 - decisions.frames / np.maximum(decisions.offered, 1)
    return -decisions.mean_scores().max(axis=1) if decisions.context.likelihoods else np.nan


def _without_overlap(windows: Array) -> Array:
    """The first window, then the first that starts after it ends, and so on."""
    following = np.searchsorted(windows["start"], windows["end"]).tolist()
    chosen = [0]
    while following[chosen[-1]] < len(windows):
        chosen.append(following[chosen[-1]])
    return np.array(chosen)


def _sample(windows: Array) -> Array:
    """Seeded pairs of neighbours, which show how long regimes last, and some that are flagged, which may be rare."""
    if len(windows) <= MOST_CANDIDATES:
        return np.arange(len(windows))
    random = np.random.default_rng(0)
    flagged = random.permutation(np.flatnonzero(windows["flagged"]))[: MOST_CANDIDATES // 50]
    firsts = random.choice(len(windows) - 1, (MOST_CANDIDATES - len(flagged)) // 2, replace=False)
    return np.unique(np.concatenate([firsts, firsts + 1, flagged]))
