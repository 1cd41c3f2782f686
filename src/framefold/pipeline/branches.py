"""A fitted branch: a track into the engine, and the accumulator that finishes what comes out."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from framefold._support.kernels import Longs
from framefold._support.steps import Buffer, Grows, RowBytes, StepTable, computed, resized, step
from framefold._support.steps.moving import move_row
from framefold.engine.evidence import SumBuffers, Sums
from framefold.errors import FileError
from framefold.io.row_schema import RowSchema
from framefold.parts import Array, Arrays, Finished, Label, Ragged, Reducing, Summing, checks, stored, unnest
from framefold.parts.buffers import BagBuffers, block_of, longs
from framefold.parts.calling import checked_scores, is_compiled, is_default
from framefold.parts.compiled import CompiledSumming, FinishedBuffers
from framefold.pipeline.code_counts import add_counting
from framefold.pipeline.frames import FittedFrames
from framefold.pipeline.fusing import add_spreading, add_widening
from framefold.pipeline.scorer import FittedScorer
from framefold.pipeline.tracks import CompiledLift, LiftingTrack
from framefold.pipeline.unseen_levels import UnseenScorer
from framefold.pipeline.wild_frames import WildFrames
from framefold.recipe import Branch

SUMS, NO_PRIOR = "sums", "no_prior"
"""The names of two arrays that overrule the accumulator's `sums` and `log_prior`. Only a migrated or an updated model
has them."""
KNOWN_CLASSES = "known_classes"
"""For each of the model's classes, whether the branch has it. Only one that could not learn new ones has this."""
LEAST_SCORE = "least_score"
"""The lowest that a sample of the training frames scored for their best class, if scores are likelihoods."""


class FittedBranch:
    """Frames, a scorer and an accumulator with their fitted arrays, ready to add steps."""

    def __init__(self, settings: Branch, arrays: Arrays, fitted_scorer: FittedScorer) -> None:
        if settings.accumulator.describes:
            fitted_scorer = copy(fitted_scorer)
            fitted_scorer.missing = "marginalise"
        self.settings, self.arrays, self.fitted_scorer = settings, arrays, fitted_scorer
        self.accumulator = accumulator = settings.accumulator
        self.weight = float(settings.weight or 1)
        self._classes = len(fitted_scorer.classes)
        self._known = arrays.get(KNOWN_CLASSES)
        self._reduces = isinstance(accumulator, Reducing)
        self.fitted = accumulator.prepare(unnest("accumulator", arrays), fitted_scorer.task(accumulator.reads))
        self.track = self._track()
        self._counts_codes = self.track.retains and not self._reduces
        self._wild_frames = self._find_wild_frames()
        self.sums = bool(stored(arrays, SUMS, np.bool_)) if SUMS in arrays else bool(accumulator.sums)
        """Whether scores grow with the window, as a sum does and a mean does not."""
        self.log_prior = None if NO_PRIOR in arrays else accumulator.log_prior(self.fitted)
        if self.log_prior is not None:
            log_prior = checks.scores(accumulator, "log_prior", self.log_prior[None], 1, self._classes)
            self.log_prior = self.widened(log_prior)[0]
        self._vector_size: int | None = None
        self.example = self.finish_example(1)
        """How one window is finished."""
        self._vector_size = None if self.example.vector is None else self.example.vector.shape[1]

    @classmethod
    def load(
        cls, settings: Branch, arrays: Arrays, row_schema: RowSchema, classes: tuple[Label, ...]
    ) -> "FittedBranch":
        fitted_frames = FittedFrames.load(settings.chain, arrays, row_schema)
        if KNOWN_CLASSES in arrays:
            classes = tuple(compress(classes, stored(arrays, KNOWN_CLASSES, np.bool_, len(classes))))
            if not classes:
                raise FileError("a branch has none of the model's classes")
        return cls(settings, arrays, FittedScorer(fitted_frames, settings.scorer, unnest("scorer", arrays), classes))

    def _track(self) -> LiftingTrack:
        accumulator, scorer = self.accumulator, self.fitted_scorer
        if isinstance(accumulator, Reducing):
            return LiftingTrack(scorer, accumulator, None)
        if not isinstance(accumulator, Summing):
            raise checks.blame(accumulator, "class", "should derive from Summing or Reducing")
        size = scorer.task(accumulator.reads).layout.size
        affine = checks.affine(accumulator, accumulator.affine(self.fitted), size, None)
        adds_scores = bool(accumulator.adds_scores(self.fitted))
        track = LiftingTrack(scorer, accumulator, self._lift(accumulator), affine, self._cap(accumulator), adds_scores)
        if track.cap and (track.maxima or track.example.ndim == 1):
            raise checks.blame(accumulator, "frame_cap", "cannot go with `maxima`, or with a `lift` that gives codes")
        return track

    def _lift(self, accumulator: Summing) -> Callable[[Array], Array]:
        if is_default(accumulator, "lift"):
            return CompiledLift(lambda steps, values: values)
        if isinstance(accumulator, CompiledSumming) and is_compiled(accumulator, "lift"):
            return CompiledLift(partial(accumulator.lift_steps, self.fitted))
        return partial(accumulator.lift, self.fitted)

    def _cap(self, accumulator: Summing) -> float:
        scorer = self.fitted_scorer
        layout = scorer.fitted_frames.layout
        of_readings = layout.kind == "numbers" and not (scorer.part and scorer.part.takes_scores)
        cap = accumulator.frame_cap(layout.size if of_readings else 0)
        if cap is not None and not 0 < cap < np.inf:
            raise checks.blame(accumulator, "frame_cap", f"should return None or more than 0, and returned {cap!r}")
        return float(cap or 0)

    def _find_wild_frames(self) -> WildFrames | None:
        """They are set apart only in a capped sum of the scores themselves."""
        if LEAST_SCORE not in self.arrays or not self.track.cap:
            return None
        if not is_default(self.accumulator, "lift"):
            return None
        frames = self.fitted_scorer.fitted_frames
        least_score = float(stored(self.arrays, LEAST_SCORE, np.float64))
        per_reading = frames.reach + 1 if frames.stride == 1 else 0  # a frame that stands for many rows is no spike
        return WildFrames(least_score - self.track.cap, per_reading, self.track.cap)

    def finish_example(self, frames: int) -> Finished:
        """A window of so many blank frames."""
        track, counts = self.track, np.full(1, frames)
        if track.retains:
            window = Ragged(track.example.repeat(frames, axis=0), np.array([0, frames]))
            return self._finish(track.totals(window), counts)
        return self._finish(
            track.totals_of(track.example.repeat(frames, axis=0), np.zeros(frames, np.int64), 1), counts
        )

    def whole_track(self) -> LiftingTrack | None:
        """A second track, for rules that judge how well a window fits.

        None if it would be the same as the first. It adds up only the *whole* frames, which lack no reading, and it
        sets wild ones apart.
        """
        if self.accumulator.describes:
            return None
        scorer = copy(self.fitted_scorer)
        marginalises = scorer.missing == "marginalise" and scorer.fitted_frames.layout.kind == "numbers"
        if marginalises:
            scorer.missing = "skip"
        if self._wild_frames:
            lift = CompiledLift(self._wild_frames.add_setting_apart)
            return LiftingTrack(scorer, self.accumulator, lift, adds_scores=self.track.adds_scores)
        if not marginalises:
            return None
        track = copy(self.track)
        track.fitted_scorer = scorer
        return track

    @cached_property
    def with_unseen(self) -> "FittedBranch | None":
        """The same branch, where a level that training never had is very rare; None if it has no levels."""
        scorer = self.fitted_scorer
        if scorer.missing != "marginalise" or self.accumulator.reads != "scores" or not self.settings.gives_likelihoods:
            return None
        if not (frames := scorer.fitted_frames.with_unseen()):
            return None
        other = copy(self)
        other.fitted_scorer = UnseenScorer(scorer, frames)
        other.track = other._track()
        return other

    def from_whole(self, steps: StepTable, sums: SumBuffers) -> SumBuffers:
        """What `add_finishing` takes, from the sums of `whole_track`."""
        return self._wild_frames.add_trimming(steps, sums) if self._wild_frames else sums

    def as_whole(self, sums: Sums) -> Sums:
        """The sums of `whole_track`, from those of `track` over frames that are all whole and ordinary."""
        return self._wild_frames.with_none(sums) if self._wild_frames else sums

    def weighted(self, settings: Branch) -> "FittedBranch":
        """The same fit, under settings that differ only in their weight."""
        other = copy(self)
        other.settings, other.weight = settings, float(settings.weight or 1)
        vars(other).pop("with_unseen", None)  # it has the old weight
        return other

    def finish(self, sums: Sums) -> Finished:
        """A window without evidence gets zeros."""
        steps, buffers = StepTable(), SumBuffers.of(sums)
        finished = self.add_finishing(steps, buffers)
        spread = [part and add_spreading(steps, [(part, buffers.frames)]) for part in finished]
        steps.run()
        return FinishedBuffers(*spread).get()  # type: ignore[arg-type]

    def add_finishing(self, steps: StepTable, sums: SumBuffers) -> FinishedBuffers:
        """What is said of each window that has evidence. This uses the totals up."""
        finished = self._add_own_finishing(steps, sums)
        if self._known is None:
            return finished
        tiebreak = finished.tiebreak and add_widening(steps, finished.tiebreak, self._known)
        return FinishedBuffers(add_widening(steps, finished.scores, self._known), finished.vector, tiebreak)

    def widened(self, scores: Array) -> Array:
        """Scores of the branch's own classes, as scores of all the model's."""
        return scores if self._known is None else computed(partial(add_widening, known=self._known), scores)

    def _add_own_finishing(self, steps: StepTable, sums: SumBuffers) -> FinishedBuffers:
        part, frames, totals = self.accumulator, longs(), sums.totals
        steps.add(_drop_empty, sums.frames, not sums.lengths, totals, frames)
        if not self._reduces and is_default(part, "finish") and not sums.lengths:
            return FinishedBuffers(checked_scores(steps, part, "finish", totals, frames, self._classes))
        offsets = longs()
        if sums.lengths:
            steps.add(_find_offsets, sums.lengths, sums.frames, offsets)
        counts = add_counting(steps, totals, offsets, self.track.width) if self._counts_codes else totals

        if isinstance(part, CompiledSumming) and is_compiled(part, "finish"):
            scores, vector, tiebreak = part.finish_steps(self.fitted, steps, counts, frames)
            return FinishedBuffers(
                checked_scores(steps, part, "finish", scores, frames, self._classes),
                vector and checked_scores(steps, part, "finish", vector, frames, self._vector_size),
                tiebreak and checked_scores(steps, part, "finish", tiebreak, frames, self._classes),
            )
        buffers = (None if array is None else Buffer(array[:0]) for array in self.example)
        finished = FinishedBuffers(*buffers)  # type: ignore[arg-type]
        steps.add(self._call_finish, counts, offsets, frames, finished)
        return finished

    def _call_finish(
        self, totals: Buffer | BagBuffers, offsets: Buffer, frames: Buffer, finished: FinishedBuffers
    ) -> None:
        arrays = Finished(*(None if array is None else array[:0] for array in self.example))  # type: ignore[arg-type]
        if len(frames):
            given = Ragged(block_of(totals), offsets.copy()) if self._reduces else block_of(totals)
            arrays = self._finish(given, frames.copy())
        for buffer, array in zip(finished, arrays, strict=True):
            if (buffer is None) != (array is None):
                raise checks.blame(self.accumulator, "finish", "should give a vector and a tiebreak always or never")
            if buffer and array is not None:
                buffer.rows = array

    def _finish(self, added: Any, frames: Array) -> Finished:
        part: Any = self.accumulator
        count = len(frames)
        if self._reduces:
            method, result = "reduce", part.reduce(self.fitted, added)
        else:
            method, result = "finish", part.finish(self.fitted, added, frames)
        if not isinstance(result, Finished):
            return Finished(checks.scores(part, method, result, count, self._classes))
        scores, vector, tiebreak = result
        return Finished(
            checks.scores(part, method, scores, count, self._classes),
            None if vector is None else checks.scores(part, method, vector, count, self._vector_size),
            None if tiebreak is None else checks.scores(part, method, tiebreak, count, self._classes),
        )


@step
def _drop_empty(frames: Longs, has_a_row_each: bool, totals: Grows[RowBytes], kept_frames: Grows[Longs]) -> None:
    """Leave out the windows that have no evidence."""
    kept = resized(kept_frames, len(frames))
    count = 0
    for window in range(len(frames)):
        kept[count] = frames[window]
        count += frames[window] > 0
    if has_a_row_each and count < len(frames):
        rows = resized(totals, len(frames))
        to = 0
        for window in range(len(frames)):
            move_row(rows, to, rows, window)
            to += frames[window] > 0
        resized(totals, count)
    resized(kept_frames, count)


@step
def _find_offsets(lengths: Longs, frames: Longs, starts: Grows[Longs]) -> None:
    """Of the windows that have evidence."""
    offsets = resized(starts, len(lengths) + 1)
    offsets[0] = 0
    count = 0
    for window in range(len(lengths)):
        offsets[count + 1] = offsets[count] + lengths[window]
        count += frames[window] > 0
    resized(starts, count + 1)
