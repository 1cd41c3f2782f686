"""All that was fitted, and how finished windows become decisions. It holds no stream state, so threads share it."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from framefold._support.steps import Buffer, StepTable
from framefold.engine.evidence import SumBuffers
from framefold.engine.grid import Grid
from framefold.engine.pieces import STARTS_MESSAGE
from framefold.engine.settings import Window
from framefold.engine.windows import EndedWindows
from framefold.errors import FramefoldWarning, RecipeError
from framefold.io.row_schema import RowSchema
from framefold.methods.statistics.calibration.curve import Calibration
from framefold.parts import WINDOW, Array, Arrays, Context, Decisions, Label, Rule, nest, stored, unnest
from framefold.parts.buffers import longs
from framefold.parts.compiled import FinishedBuffers
from framefold.parts.decision_buffers import DecisionBuffers
from framefold.pipeline import fusing
from framefold.pipeline.branches import FittedBranch
from framefold.pipeline.descriptions import add_describing
from framefold.pipeline.drift_reference import DriftReference
from framefold.pipeline.input_check.faults import REASONS as INPUT_FAULTS
from framefold.pipeline.input_check.profile import Profile
from framefold.pipeline.newcomers import penalise
from framefold.pipeline.rarities import Scored, add_rarities
from framefold.pipeline.rules import FittedRule, dtype_of
from framefold.pipeline.tracks import LiftingTrack
from framefold.recipe import DECISION_COLUMNS, Recipe

_FAR = 4
"""A window is far longer than those that confidence was calibrated for if it is over this many times as long."""


class Pipeline:
    """The fitted branches, calibration and rules of a model, with the recipe and the classes."""

    def __init__(
        self,
        recipe: Recipe,
        row_schema: RowSchema,
        classes: tuple[Label, ...],
        branches: Sequence[FittedBranch],
        arrays: Arrays,
        ruled_out: tuple[int, ...] = (),
    ) -> None:
        """`arrays` are those that belong to no branch. The classes at the indices `ruled_out` are never chosen."""
        self.recipe, self.row_schema, self.classes = recipe, row_schema, classes
        self.branches, self.arrays = branches, arrays
        self.tracks = [branch.track for branch in branches]
        self.whole_tracks = {i: track for i, branch in enumerate(branches) if (track := branch.whole_track())}
        """For each branch, a track that scores only the frames with no missing reading. It gives `Decisions.whole`."""
        self.tracks_for_rules = self.tracks_for(recipe.decision.rules)
        self.describing = [i for i, branch in enumerate(branches) if branch.accumulator.describes]
        """The places of the branches that give `Decisions.readings`."""
        self.scoring = [i for i in range(len(branches)) if i not in self.describing] or self.describing[:1]
        """The places of those whose scores are added up."""
        discrete = [i for i in self.scoring if branches[i].settings.last_frames.makes in ("tokens", "categories")]
        reads_numbers = any(branch.settings.last_frames.makes == "numbers" for branch in branches)
        self.discrete = discrete if reads_numbers else []
        """The places of those that give `Decisions.rarities`."""
        if len(classes) > 1 and len(self.describing) == len(branches):
            raise RecipeError(
                "the model only describes its windows, and cannot tell classes apart. Fit it with the labels."
            )
        features = tuple(
            name for i in self.describing for name in branches[i].accumulator.feature_names(branches[i].fitted)
        )
        branches = [branches[i] for i in self.scoring]
        self.shares = all(branch.accumulator.scale == "share" for branch in branches)
        with_priors = [branch for branch in branches if branch.log_prior is not None]
        leading = min(with_priors, key=lambda branch: branch.accumulator.learns_prior, default=None)
        self.log_prior = leading.log_prior if leading else None
        vectors = [branch.example.vector for branch in branches if not branch.accumulator.describes]
        self.vector_size = sum(vector.shape[1] for vector in vectors if vector is not None)
        self.precedence = stored(arrays, "precedence", np.int64, len(classes))
        """Of classes that tie in every way, the one that came first in training wins."""
        prior = np.zeros(len(classes)) if self.log_prior is None else np.nan_to_num(self.log_prior, neginf=0.0)
        summed = any(branch.sums for branch in branches)
        tokens = all(branch.settings.last_frames.makes == "tokens" for branch in branches)
        self.reasons = reasons_with(recipe.decision.rules)
        likelihoods = all(branch.settings.gives_likelihoods for branch in branches)
        input_faults = tuple(map(self.reasons.index, INPUT_FAULTS))
        self.context = Context(
            classes, self.reasons, prior, summed, tokens, likelihoods, input_faults, ruled_out, features
        )
        profile = unnest("input", arrays)
        self.profile = Profile.load(profile, sum(row_schema.frame_widths.values())) if profile else None
        """What the readings looked like in training."""
        self.input_limits = self.profile.limits() if self.profile else None
        drift, width = unnest("drift", arrays), sum(row_schema.frame_widths.values())
        self.drift_reference = DriftReference.load(drift, width) if drift else None
        self.calibration = Calibration(unnest("calibration", arrays), len(classes), self.shares, summed)
        self.rules = _fitted_rules(recipe, classes, arrays)

    @classmethod
    def load(cls, recipe: Recipe, row_schema: RowSchema, classes: tuple[Label, ...], arrays: Arrays) -> "Pipeline":
        branches = [
            FittedBranch.load(branch, unnest(f"branch{i}", arrays), row_schema, classes)
            for i, branch in enumerate(recipe.branches)
        ]
        return cls(
            recipe, row_schema, classes, branches, {n: a for n, a in arrays.items() if not n.startswith("branch")}
        )

    def save(self) -> Arrays:
        arrays = dict(self.arrays)
        for i, branch in enumerate(self.branches):
            arrays |= nest(f"branch{i}", branch.arrays)
        return arrays

    def tracks_for(self, rules: Sequence[Rule]) -> list[LiftingTrack]:
        """Those of the branches, and then any that these rules need for `Decisions.whole`."""
        tracks = list(self.tracks)
        if any(rule.needs_likelihoods or rule.detects for rule in rules):
            tracks += self.whole_tracks.values()
        if any(rule.detects for rule in rules):
            tracks += [branch.with_unseen.track for branch in self.branches if branch.with_unseen]
        return tracks

    def decide(self, ended: EndedWindows) -> Decisions:
        """The decisions of some windows, before any rule."""
        steps = StepTable()
        decisions = self.add_steps(steps, Buffer(ended.windows), [SumBuffers.of(sums) for sums in ended.sums])
        steps.run()
        return replace(decisions.get(), kept=ended.kept)

    def add_steps(
        self, steps: StepTable, windows: Buffer, sums: Sequence[SumBuffers], penalties: Buffer | None = None
    ) -> DecisionBuffers:
        """The steps from the sums of some windows to their decisions, before any rule.

        `sums` has an item for each track that `tracks_for` gave. `penalties` are added to each window's scores.
        """
        decisions = self._new_decisions(windows)
        finished = [branch.add_finishing(steps, sums[i]) for i, branch in enumerate(self.branches)]
        for i in self.scoring:
            is_first = i == self.scoring[0]
            fusing.add_branch(steps, finished[i].scores, sums[i], self.branches[i].weight, is_first, decisions)
        if penalties:
            steps.add(penalise, penalties, decisions.scores)
        self._add_vectors(steps, finished, sums, decisions)
        tiebreak = _add_tiebreak(steps, finished, sums)
        fusing.add_choosing(steps, decisions, self._starting_scores(), tiebreak, self.precedence)
        decisions.probabilities = self.calibration.add_steps(steps, decisions.scores, decisions.frames)

        # The rest is for rules that judge how well a window fits.
        scored = {i: Scored(finished[i].scores, sums[i]) for i in self.scoring}
        with_unseen = {}
        if extra_sums := sums[len(self.branches) :]:
            rescored = self._add_rescoring(steps, scored, extra_sums)
            decisions.whole = self._add_whole_scores(steps, scored, rescored, decisions)
            if penalties:
                steps.add(penalise, penalties, decisions.whole)
            with_unseen = {i: rescored[i] for i in self.scoring if self.branches[i].with_unseen}
        if self.discrete:
            discrete = [(self.branches[i], scored[i], with_unseen.get(i)) for i in self.discrete]
            decisions.rarities = add_rarities(steps, discrete)
        return decisions

    def _new_decisions(self, windows: Buffer) -> DecisionBuffers:
        scores = Buffer.empty(np.float64, len(self.classes))
        return DecisionBuffers(
            self.context,
            windows,
            frames=longs(),
            offered=longs(),
            scores=scores,
            probabilities=scores,  # until calibration gives them a buffer of their own
            label=Buffer.empty(np.int32),
            reason=Buffer.empty(np.uint8),
        )

    def _add_vectors(
        self,
        steps: StepTable,
        finished: Sequence[FinishedBuffers],
        sums: Sequence[SumBuffers],
        decisions: DecisionBuffers,
    ) -> None:
        """The vectors of the describing branches become `decisions.readings`, and the others `decisions.vector`."""
        vectors = {i: (each.vector, sums[i].frames) for i, each in enumerate(finished) if each.vector}
        descriptions = [vectors[i] for i in vectors if i in self.describing]
        emitted = [vectors[i] for i in vectors if i not in self.describing]
        if descriptions:
            decisions.readings = add_describing(steps, descriptions)
        if emitted:
            decisions.vector = fusing.add_spreading(steps, emitted)

    def _add_rescoring(
        self, steps: StepTable, scored: dict[int, Scored], extra_sums: Sequence[SumBuffers]
    ) -> dict[int, Scored]:
        """Each branch's scores from its extra track. One that has none keeps those in `scored`.

        `extra_sums` are in the order of `tracks_for`: those of `whole_tracks`, and then any of `with_unseen`.
        """
        of_whole = extra_sums[: len(self.whole_tracks)]
        of_unseen = extra_sums[len(self.whole_tracks) :]
        sums_by_branch = {}
        for i, sums in zip(self.whole_tracks, of_whole, strict=True):
            sums_by_branch[i] = self.branches[i].from_whole(steps, sums)
        if of_unseen:
            having_levels = [i for i, branch in enumerate(self.branches) if branch.with_unseen]
            sums_by_branch.update(zip(having_levels, of_unseen, strict=True))

        rescored = dict(scored)
        for i, sums in sums_by_branch.items():
            if i in scored:
                rescored[i] = Scored(self.branches[i].add_finishing(steps, sums).scores, sums)
        return rescored

    def _add_whole_scores(
        self, steps: StepTable, scored: dict[int, Scored], rescored: dict[int, Scored], decisions: DecisionBuffers
    ) -> Buffer:
        whole = fusing.WholeScores(steps, decisions)
        for i in self.scoring:
            branch = self.branches[i]
            whole.add_branch(rescored[i].scores, rescored[i].sums, scored[i].sums, branch.weight, branch.sums)
        return whole.finish()

    def _starting_scores(self) -> Array | None:
        if not self.context.ruled_out:
            return self.log_prior
        return np.where(self.context.allowed, 0.0 if self.log_prior is None else self.log_prior, -np.inf)

    def warn_if_uncalibrated(self, window: Window) -> None:
        """Say so if a window is far longer than any that confidence was calibrated for, or is new to an alarm."""
        grid, own = Grid.of(window), Grid.of(self.recipe.window)
        if any(rule.part.detects for rule in self.rules) and (grid.size, grid.hop) != (own.size, own.hop):
            warnings.warn(
                "the budget of false alarms was learnt for the recipe's window, and may not hold for this one. "
                "To be sure of it, fit with this window.",
                FramefoldWarning,
                stacklevel=3,
            )
        if grid.size > _FAR * self.calibration.reach[0 if grid.by_frames else 2 if grid.by_time else 1]:
            warnings.warn(
                f"window.size is far above the {self.calibration.lengths[-1]:,.0f} frames that confidence was "
                "calibrated for, so it is no higher than for those. To calibrate it, fit with this window on runs that "
                "are long enough.",
                FramefoldWarning,
                stacklevel=3,
            )

    @property
    def frame_cells(self) -> list[str]:
        """The cells of a piece that its frames read."""
        texts = [f"text/{name}" for name, holds in self.recipe.frame_columns.items() if holds == "text"]
        return [*texts, STARTS_MESSAGE] if self.row_schema.slow_columns else texts

    @property
    def describes_readings(self) -> bool:
        """Whether a rule needs `decisions.readings` from the check of input."""
        is_described = self.context.likelihoods or bool(self.describing)
        return not is_described and any(rule.reads_readings for rule in self.recipe.decision.rules)

    @property
    def spans_runs(self) -> bool:
        """Whether a rule's state lasts through all of a key's runs."""
        return any(rule.spans_runs for rule in self.rules)

    def no_decisions(self, rules: Sequence[FittedRule] = ()) -> Decisions:
        """An empty block, with the columns that some rules add."""
        counts, scores = np.empty(0, np.int64), np.empty((0, len(self.classes)))
        arrays = np.empty(0, WINDOW), counts, counts, scores, scores, np.empty(0, np.int32), np.empty(0, np.uint8)
        vector = np.empty((0, self.vector_size)) if self.vector_size else None
        added = {name: np.empty(0, dtype_of(choices)) for rule in rules for name, choices in rule.columns.items()}
        return Decisions(self.context, *arrays, vector, counts, counts, added=added)

    def preceded_by(self, transforms: Iterable[Any], plugins: Iterable[object]) -> "Pipeline":
        """The same fitted parts, for rows that first go through more transforms."""
        adapted = copy(self)
        adapted.recipe = self.recipe.preceded_by(transforms, plugins)
        adapted.row_schema = self.row_schema.before(adapted.recipe)
        return adapted

    def keeping(self, wanted: Callable[[FittedRule], bool]) -> "Pipeline":
        """With just some of the recipe's rules."""
        if all(map(wanted, self.rules)):
            return self
        applied = zip(self.recipe.decision.applied_rules(), self.rules, strict=True)
        rules = [rule for (place, _), rule in applied if place is not None and wanted(rule)]
        arrays = {name: array for name, array in self.arrays.items() if not name.startswith("rule")}
        for i, rule in enumerate(rules):
            arrays |= nest(f"rule{i}", rule.arrays)
        recipe = self.recipe.with_rules(rule.part for rule in rules)
        return Pipeline(recipe, self.row_schema, self.classes, self.branches, arrays, self.context.ruled_out)


def _add_tiebreak(steps: StepTable, finished: Sequence[FinishedBuffers], sums: Sequence[SumBuffers]) -> Buffer | None:
    """That of the first branch that gives one."""
    for i, each in enumerate(finished):
        if each.tiebreak:
            return fusing.add_spreading(steps, [(each.tiebreak, sums[i].frames)])
    return None


def reasons_with(rules: Sequence[Rule]) -> tuple[str | None, ...]:
    of_rules = [name for rule in rules for name in rule.reasons]
    return tuple(dict.fromkeys([None, "no_evidence", "impossible", *of_rules, *INPUT_FAULTS]))


def _fitted_rules(recipe: Recipe, classes: tuple[Label, ...], arrays: Arrays) -> list[FittedRule]:
    applied = recipe.decision.applied_rules()
    rules = [
        FittedRule(rule, {} if place is None else unnest(f"rule{place}", arrays), classes) for place, rule in applied
    ]
    taken = [*DECISION_COLUMNS, *recipe.input.keep]
    for rule in rules:
        if clashes := [name for name in rule.columns if name in taken]:
            raise RecipeError(
                f'decision: "{rule.part.kind}" adds the column "{clashes[0]}", which decisions have already. '
                "Rename the kept column, or remove a rule."
            )
        taken += rule.columns
    return rules
