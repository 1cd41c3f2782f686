"""Fitting a whole pipeline: the weights of its branches, the branches, and then calibration and rules."""

from collections.abc import Sequence

from framefold.errors import RecipeError
from framefold.pipeline.fitted import Pipeline
from framefold.recipe import Recipe
from framefold.training.collecting import Progress
from framefold.training.fitting import finish
from framefold.training.folds import HeldOutFit
from framefold.training.search.fusion import with_learned_weights
from framefold.training.shared_fits import SharedFits


def fit_pipeline(
    recipe: Recipe,
    fits: SharedFits,
    progress: Progress | None = None,
    held_out_fits: Sequence[HeldOutFit] | None = None,
) -> Pipeline:
    _check_rules(recipe)
    if any(branch.weight == "learned" for branch in recipe.branches):
        recipe = with_learned_weights(recipe, fits)
    if progress:
        progress("Fitting", 0, None)
    return finish(recipe, fits, progress, held_out_fits)


def _check_rules(recipe: Recipe) -> None:
    has_tokens = all(branch.last_frames.makes == "tokens" for branch in recipe.branches)
    is_described = any(branch.accumulator.describes for branch in recipe.branches)
    for rule in recipe.decision.rules:
        if rule.reads_readings and (recipe.reading_columns or has_tokens or is_described):
            continue
        if rule.needs_likelihoods and not any(branch.gives_likelihoods for branch in recipe.branches):
            raise RecipeError(
                f'recipe: the rule "{rule.kind}" needs scores that fall for unusual input, and these only rank the '
                'classes. Use "logprob_sum" with a scorer such as "gmm", or one that sets `only_compares = False`.'
            )
