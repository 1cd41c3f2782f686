"""scikit-learn's classifiers as scorers, and framefold as a scikit-learn classifier."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from framefold.parts import Part, hookimpl
from framefold_sklearn.scorer import Sklearn

if TYPE_CHECKING:
    from framefold_sklearn.sequences import SequenceClassifier

__all__ = ["SequenceClassifier", "Sklearn"]

framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Sklearn]


def __getattr__(name: str) -> Any:
    """framefold imports every plugin to read a log, so scikit-learn is left until it is used."""
    if name != "SequenceClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.sequences").SequenceClassifier
