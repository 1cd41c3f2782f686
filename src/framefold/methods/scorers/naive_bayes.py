"""Naive Bayes, which takes the columns of a frame, or the tokens of a bag, as independent."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from framefold.errors import RecipeError
from framefold.methods.candidates import is_text, text_frames, vectors
from framefold.methods.scorers.gaussian import Gaussian
from framefold.methods.statistics.gaussians.density import Density
from framefold.methods.statistics.gaussians.priors import MeanEstimation
from framefold.methods.statistics.multinomials import Counts, Multinomials
from framefold.parts import Array, Arrays, Candidate, Examples, Growth, Layout, Problem, Task
from framefold.parts.base import refusal
from framefold.parts.compiled import Buffer, CompiledScorer, StepTable


class NaiveBayes(MeanEstimation, CompiledScorer):
    """A Gaussian for each column of numbers; (N(w) + ε) / (N + Vε) for tokens, bags and each column of categories."""

    kind = "naive_bayes"
    only_compares = False
    accepts = ("numbers", "tokens", "categories", "bags")
    counts_bags = True
    learns_from_counts = True
    takes_weight = True
    missing = "marginalise"

    smoothing: float = Field(default=0.1, ge=0, le=1e100)
    """ε, which is added to every count: the concentration of a Dirichlet prior. With 0, the unseen is impossible."""
    estimate: Literal["mean", "mode"] = "mean"
    """Which point of the posterior gives the probabilities. The mode adds ε - 1 to every count."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        classes = problem.classes
        for frames, width in vectors(problem):
            yield Candidate("Gaussian", 2 * width * classes, frames, cls())
        if is_text(problem):
            cost = problem.text_bytes * classes
            words, characters = text_frames(problem, "words"), text_frames(problem, "characters")
            for rank, smoothing in enumerate((0.1, 0.01)):
                yield Candidate("word naive Bayes", cost / 5 + rank, words, cls(smoothing=smoothing))
                yield Candidate("character naive Bayes", 2 * cost + rank, characters, cls(smoothing=smoothing))
            yield Candidate("word naive Bayes", cost / 2, words | {"ngrams": (1, 2), "min_count": 2}, cls())
            longer = characters | {"ngrams": (1, 6), "min_count": 2}
            yield Candidate("character naive Bayes", 3 * cost, longer, cls(smoothing=0.01))
        elif problem.makes != "numbers":
            for rank, smoothing in enumerate((0.1, 0.01, 1.0)):
                yield Candidate("naive Bayes", classes + rank, problem.frames, cls(smoothing=smoothing))

    @model_validator(mode="after")
    def _mode_exists(self) -> Self:
        if self.estimate == "mode" and self.smoothing < 1:
            raise refusal(
                {"smoothing": f'estimate = "mode" needs 1 or more, found {self.smoothing:g}. Raise it, or use "mean".'}
            )
        return self

    @property
    def _gaussian(self) -> Gaussian:
        return Gaussian(covariance="diagonal", mean_prior=self.mean_prior, known_variance=self.known_variance)

    def fit(self, examples: Examples) -> Arrays:
        layout = examples.task.layout
        if layout.kind == "numbers":
            return self._gaussian.fit(examples)
        if self.mean_prior or self.known_variance:
            raise RecipeError(
                f"scorer: mean_prior and known_variance are for numbers, and these frames are {layout.kind}. "
                "Remove them, and set the prior with smoothing."
            )
        return Counts.of(examples)._asdict()

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        layout = examples.task.layout
        if layout.kind == "numbers":
            return self._gaussian.update(arrays, examples, growth)
        counts = Counts.of(examples, Counts.read(arrays, layout, len(growth.places)).carried(growth.relative))
        return counts._replace(counts=growth.weight * counts.counts)._asdict()

    def prepare(self, arrays: Arrays, task: Task) -> Density | Multinomials:
        if task.layout.kind == "numbers":
            return self._gaussian.prepare(arrays, task)
        added = self.smoothing - (self.estimate == "mode")
        return Multinomials(Counts.read(arrays, task.layout, len(task.classes)), task, added)

    def score_steps(self, fitted: Density | Multinomials, steps: StepTable, frames: Any) -> Buffer:
        return fitted.add_steps(steps, frames)

    def basis_arrays(self, arrays: Arrays) -> Arrays:
        return {}

    def code_count(self, fitted: Density | Multinomials, task: Task) -> int:
        return task.layout.size if task.layout.kind == "tokens" else len(task.classes)

    def codes_are_classes(self, layout: Layout) -> bool:
        return layout.kind != "tokens"

    def code_steps(self, fitted: Density | Multinomials, steps: StepTable, frames: Any) -> Buffer:
        are_tokens = isinstance(fitted, Multinomials) and fitted.kind == "tokens"
        return frames if are_tokens else super().code_steps(fitted, steps, frames)

    def affine(self, fitted: Density | Multinomials) -> tuple[Array, Array] | None:
        if isinstance(fitted, Multinomials) and fitted.kind == "bags" and fitted.finite:
            return fitted.table, np.zeros(fitted.table.shape[1])
        return None
