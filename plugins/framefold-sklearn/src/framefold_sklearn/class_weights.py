"""A recipe's `class_weight` names labels, and an estimator is fitted to their codes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

from framefold import RecipeError
from framefold.errors import suggest
from framefold.parts import Examples, label_name

_ENSEMBLES = (BaggingClassifier, StackingClassifier, VotingClassifier)
_BINARISERS = (OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier)


def weigh_by_code(estimator: Any, examples: Examples) -> None:
    """Rewrite each `class_weight` of an unfitted estimator and its members. A fold may lack some classes."""
    present = set(np.unique(examples.labels).tolist())
    names = [label_name(label) for label in examples.task.classes]
    _rewrite(estimator, {name: code if code in present else None for code, name in enumerate(names)})


def _rewrite(value: Any, codes: dict[str, int | None]) -> None:
    """`codes` has what each name stands for where this value is fitted, or None for a class without examples."""
    if isinstance(value, list | tuple):
        for member in value:
            _rewrite(member, codes)
    elif isinstance(value, BaseEstimator):
        parameters = value.get_params(deep=False)
        if isinstance(weights := parameters.get("class_weight"), dict):
            value.set_params(class_weight=_by_code(weights, codes))
        for grid in {"param_grid", "param_distributions"} & parameters.keys():
            value.set_params(**{grid: _grid_by_code(parameters[grid], codes)})
        _rewrite(list(parameters.values()), _codes_of_members(value, codes))


def _grid_by_code(grid: Any, codes: dict[str, int | None]) -> Any:
    """A search may try several weights."""
    if isinstance(grid, list):
        return [_grid_by_code(each, codes) for each in grid]
    return grid | {
        name: [_by_code(choice, codes) if isinstance(choice, dict) else choice for choice in choices]
        for name, choices in grid.items()
        if name.endswith("class_weight")
    }


def _codes_of_members(estimator: Any, codes: dict[str, int | None]) -> dict[str, int | None]:
    """The codes that an estimator's members see.

    Ensembles and one-against-others estimators renumber the classes for their members. As in scikit-learn, a member's
    weights may name those numbers.
    """
    if isinstance(estimator, _BINARISERS):
        return {"0": 0, "1": 1}
    if not isinstance(estimator, _ENSEMBLES):
        return codes
    present = sorted({code for code in codes.values() if code is not None})
    renumbered = {name: None if code is None else present.index(code) for name, code in codes.items()}
    return renumbered | {str(place): code for place, code in enumerate(renumbered.values())}


def _by_code(weights: dict[str, float], codes: dict[str, int | None]) -> dict[int, float]:
    by_code = {}
    for given, weight in weights.items():
        # As in a dict of Python, 1 also stands for the labels 1.0 and True.
        spellings = (given, f"{given}.0", given.removesuffix(".0"), {"0": "false", "1": "true"}.get(given))
        name = next((each for each in spellings if each in codes), None)
        if name is None:
            raise RecipeError(f'the scorer "sklearn": class_weight names no class "{given}".{suggest(given, codes)}')
        if (code := codes[name]) is not None:
            by_code[code] = weight
    return by_code
