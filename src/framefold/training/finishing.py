"""What is fitted after the branches: calibration and rules."""

from framefold.pipeline import Pipeline
from framefold.recipe import Recipe
from framefold.training.collecting import Progress
from framefold.training.corpus import Corpus


def finish(recipe: Recipe, corpus: Corpus, bare: Pipeline, progress: Progress | None) -> Pipeline:
    return Pipeline(recipe, bare.forms, bare.classes, bare.branches, bare.arrays)


def refinish(earlier: Pipeline, corpus: Corpus, bare: Pipeline) -> Pipeline:
    """The same for an update: `bare` has learnt from the corpus too."""
    return Pipeline(earlier.recipe, bare.forms, bare.classes, bare.branches, bare.arrays)
