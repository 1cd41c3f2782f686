"""Decisions over sliding windows of sensor or token streams.

model = framefold.fit("recipe.toml", "train.parquet")
decisions = model.stream().push(batch)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from framefold.errors import (
    DataError,
    FileError,
    FramefoldError,
    FramefoldWarning,
    PluginError,
    RecipeError,
    RowError,
    StreamError,
)

if TYPE_CHECKING:
    from framefold.deciding.output import Decision
    from framefold.evaluation.metrics import Evaluation
    from framefold.explaining.explanation import Explanation
    from framefold.fitting import fit, fit_sequences
    from framefold.model import Model, load
    from framefold.recipe import Recipe
    from framefold.stream import Stats, Stream
    from framefold.topics.space import TopicSpace
    from framefold.validating import cross_validate
    from framefold.warming import warm
    from framefold.windows.causes import Rejection

# These are imported when first used, so that `framefold --help` does not wait for Numba and Arrow.
_HOMES = {
    "Decision": "deciding.output",
    "Evaluation": "evaluation.metrics",
    "Explanation": "explaining.explanation",
    "Model": "model",
    "Recipe": "recipe",
    "Rejection": "windows.causes",
    "Stats": "stream",
    "Stream": "stream",
    "TopicSpace": "topics.space",
    "cross_validate": "validating",
    "fit": "fitting",
    "fit_sequences": "fitting",
    "load": "model",
    "warm": "warming",
}

__all__ = [
    "DataError",
    "Decision",
    "Evaluation",
    "Explanation",
    "FileError",
    "FramefoldError",
    "FramefoldWarning",
    "Model",
    "PluginError",
    "Recipe",
    "RecipeError",
    "Rejection",
    "RowError",
    "Stats",
    "Stream",
    "StreamError",
    "TopicSpace",
    "cross_validate",
    "fit",
    "fit_sequences",
    "load",
    "warm",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("framefold")
    if name not in _HOMES:
        raise AttributeError(f"module 'framefold' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"framefold.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
