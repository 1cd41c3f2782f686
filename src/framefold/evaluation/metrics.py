"""How a model's decisions compare with the truth."""

from dataclasses import dataclass

import numpy as np

from framefold.errors import DataError
from framefold.parts import Array, Label
from framefold.pipeline import Pipeline
from framefold.training.corpus import Corpus
from framefold.training.passes import decisions_of
from framefold.training.spans import Spans
from framefold.windows.settings import Window


@dataclass(frozen=True)
class Evaluation:
    """An undecided window counts as wrong."""

    classes: tuple[Label, ...]
    confusion: Array
    """Windows by true class and decided class; the last column is undecided."""

    @property
    def windows(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.windows)

    @property
    def macro_f1(self) -> float:
        involved = self.confusion.sum(axis=1) + self.confusion[:, :-1].sum(axis=0)
        return float(np.mean(2 * np.diag(self.confusion)[involved > 0] / involved[involved > 0]))


def evaluate(pipeline: Pipeline, corpus: Corpus, window: Window) -> Evaluation:
    """The corpus has all the model's classes, and maybe more."""
    decisions = decisions_of(corpus, pipeline, window)
    spans = None if decisions is None else Spans.of(corpus, decisions.windows)
    if decisions is None or spans is None or not (judged := spans.whole & (spans.truth >= 0)).any():
        raise DataError("no window has labels for most of its rows, so there is nothing to judge. Check the labels.")
    decided = np.array([*map(corpus.classes.index, pipeline.classes), len(corpus.classes)])[decisions.label]
    confusion = np.zeros((len(corpus.classes), len(corpus.classes) + 1), np.int64)
    np.add.at(confusion, (spans.truth[judged], decided[judged]), 1)
    return Evaluation(corpus.classes, confusion)
