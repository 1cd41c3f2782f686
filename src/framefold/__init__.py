"""Decisions over sliding windows of sensor or token streams.

>>> import framefold as ff
>>> from framefold.testing.samples import SENSOR_RECIPE, sensor_log
>>> model = ff.fit(SENSOR_RECIPE, sensor_log())
>>> model.stream().push(sensor_log("e")[40:60])["label"].to_pylist()
['idle', 'busy']
"""

from importlib import import_module
from typing import TYPE_CHECKING

from framefold._support import shipped
from framefold.errors import (
    CannotUpdateError,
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
    from framefold.engine.causes import Rejection
    from framefold.evaluation.cross_validation import cross_validate
    from framefold.evaluation.events.result import Events
    from framefold.evaluation.explanations.explanation import Explanation
    from framefold.evaluation.result import Evaluation
    from framefold.evaluation.topic_space import TopicSpace
    from framefold.fitting import fit, fit_sequences
    from framefold.model import Model, load
    from framefold.pipeline.decision import Decision
    from framefold.pipeline.input_check.log import InputFault
    from framefold.pipeline.monitoring.drift import Drift
    from framefold.pipeline.monitoring.health import FaultyKeys
    from framefold.pipeline.monitoring.key_faults import KeyFault
    from framefold.recipe import Recipe
    from framefold.stream import Stats, Stream
    from framefold.warming import warm

shipped.MODULES += ["framefold.methods", "framefold.io.logs.readers", "framefold.connectors.transports"]

# These are imported when first used, so that `framefold --help` does not wait for Numba and Arrow.
_HOMES = {
    "Decision": "pipeline.decision",
    "Drift": "pipeline.monitoring.drift",
    "Evaluation": "evaluation.result",
    "Events": "evaluation.events.result",
    "Explanation": "evaluation.explanations.explanation",
    "FaultyKeys": "pipeline.monitoring.health",
    "InputFault": "pipeline.input_check.log",
    "KeyFault": "pipeline.monitoring.key_faults",
    "Model": "model",
    "Recipe": "recipe",
    "Rejection": "engine.causes",
    "Stats": "stream",
    "Stream": "stream",
    "TopicSpace": "evaluation.topic_space",
    "cross_validate": "evaluation.cross_validation",
    "fit": "fitting",
    "fit_sequences": "fitting",
    "load": "model",
    "warm": "warming",
}

__all__ = [
    "CannotUpdateError",
    "DataError",
    "Decision",
    "Drift",
    "Evaluation",
    "Events",
    "Explanation",
    "FaultyKeys",
    "FileError",
    "FramefoldError",
    "FramefoldWarning",
    "InputFault",
    "KeyFault",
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


if TYPE_CHECKING:
    __version__: str
else:  # a type checker that saw this function would accept any name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("framefold")
        if name not in _HOMES:
            raise AttributeError(f"module 'framefold' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"framefold.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return __all__
