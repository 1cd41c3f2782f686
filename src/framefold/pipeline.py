"""All that was fitted, and how finished windows become decisions. It holds no stream state, so threads share it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from framefold.admit.forms import Forms
from framefold.branches import FittedBranch
from framefold.calibration import Calibration
from framefold.kernels import Bytes, Doubles2, Ints, Longs, Out, kernel, preload
from framefold.parts import Array, Arrays, Decisions, Label, nest, stored, unnest
from framefold.recipe import Recipe
from framefold.windows.engine import Due

DECIDED, NO_EVIDENCE, IMPOSSIBLE = range(3)
_NO_TIEBREAK = np.empty((0, 0))


class Pipeline:
    def __init__(
        self, recipe: Recipe, forms: Forms, classes: tuple[Label, ...], branches: Sequence[FittedBranch], arrays: Arrays
    ) -> None:
        """`arrays` are those that belong to no branch."""
        preload(_choose)
        self.recipe, self.forms, self.classes, self.branches, self.arrays = recipe, forms, classes, branches, arrays
        self.tracks = [branch.track for branch in branches]
        self.reasons = (None, "no_evidence", "impossible")
        self.shares = all(branch.accumulator.scale == "share" for branch in branches)
        self.log_prior = next((branch.log_prior for branch in branches if branch.log_prior is not None), None)
        self.vector_size = sum(b.example.vector.shape[1] for b in branches if b.example.vector is not None)
        self.precedence = stored(arrays, "precedence", np.int64, len(classes))
        """Of classes that tie in every way, the one that came first in training wins."""
        self.calibration = Calibration(unnest("calibration", arrays), self.shares)
        self.rules = [
            (rule, rule.prepare(unnest(f"rule{i}", arrays), classes)) for i, rule in enumerate(recipe.decision.rules)
        ]

    @classmethod
    def load(cls, recipe: Recipe, forms: Forms, classes: tuple[Label, ...], arrays: Arrays) -> "Pipeline":
        branches = [
            FittedBranch.load(branch, unnest(f"branch{i}", arrays), forms, classes)
            for i, branch in enumerate(recipe.branches)
        ]
        return cls(recipe, forms, classes, branches, {n: a for n, a in arrays.items() if not n.startswith("branch")})

    def save(self) -> Arrays:
        arrays = dict(self.arrays)
        for i, branch in enumerate(self.branches):
            arrays |= nest(f"branch{i}", branch.arrays)
        return arrays

    def decide(self, due: Due) -> Decisions:
        """The decisions of some windows, before any rule."""
        scores: Any = None
        tiebreak, vectors = _NO_TIEBREAK, []
        _, frames, offered = due.sums[0]
        for branch, sums in zip(self.branches, due.sums, strict=True):
            finished = branch.finish(sums)
            weighted = finished.scores if branch.weight == 1 else finished.scores * branch.weight
            if scores is None:
                scores = weighted
            else:
                scores, frames, offered = scores + weighted, np.maximum(frames, sums[1]), np.maximum(offered, sums[2])
            if finished.tiebreak is not None and tiebreak is _NO_TIEBREAK:
                tiebreak = finished.tiebreak
            if finished.vector is not None:
                vectors.append(finished.vector)
        if self.log_prior is not None:
            scores = scores + self.log_prior
        label, reason = np.empty(len(frames), np.int32), np.empty(len(frames), np.uint8)
        _choose(scores, tiebreak, self.precedence, frames, label, reason)
        probabilities = self.calibration.probabilities(scores, frames, label)
        vector = np.hstack(vectors) if vectors else None
        windows = due.tape.windows.copy()
        return Decisions(windows, frames, offered, scores, probabilities, label, reason, vector, due.kept)

    def apply_rules(self, decisions: Decisions, states: Sequence[Array]) -> Decisions:
        for (rule, fitted), state in zip(self.rules, states, strict=True):
            decisions = rule.apply(fitted, decisions, state)
        return decisions


@kernel
def _choose(
    scores: Doubles2, tiebreak: Doubles2, precedence: Longs, frames: Longs, label: Out[Ints], reason: Out[Bytes]
) -> None:
    for i in range(len(scores)):
        best = 0
        for c in range(1, scores.shape[1]):
            if scores[i, c] > scores[i, best]:
                best = c
            elif scores[i, c] == scores[i, best]:
                if len(tiebreak) and tiebreak[i, c] != tiebreak[i, best]:
                    best = c if tiebreak[i, c] > tiebreak[i, best] else best
                elif precedence[c] < precedence[best]:
                    best = c
        reason[i] = NO_EVIDENCE if frames[i] == 0 else IMPOSSIBLE if scores[i, best] == -np.inf else DECIDED
        label[i] = -1 if reason[i] else best
