"""framefold as a scikit-learn classifier of whole sequences."""

import unicodedata
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

import framefold as ff
from framefold.parts import Array, Part
from framefold_sklearn.scorer import Sklearn

_TABLES = ("frames", "scorer", "accumulator", "decision")


class SequenceClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`framefold.fit_sequences` as an estimator. X is a list of (steps, columns) arrays, of texts or of token lists.

    The parameters are tables of a recipe, and `scorer__components` is one setting of a table, or of the default part.
    A scorer may be a scikit-learn classifier. After `fit`, `model_` is an ordinary framefold model.
    A sequence without evidence gets the classes' shares of the training sequences.
    """

    def __init__(
        self,
        frames: Any = None,
        scorer: Any = None,
        accumulator: Any = None,
        decision: Any = None,
        plugins: Sequence[object] = (),
    ) -> None:
        self.frames, self.scorer, self.accumulator = frames, scorer, accumulator
        self.decision, self.plugins = decision, plugins

    def set_params(self, **parameters: Any) -> Self:
        super().set_params(**{name: value for name, value in parameters.items() if "__" not in name})
        for name, value in parameters.items():
            table, *path = name.split("__")
            if path:
                super().set_params(**{table: _changed(getattr(self, table, None), path, value)})
        return self

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Calibration keeps the sequences of one of the `groups` together."""
        tables = {name: _as_table(table) for name in _TABLES if (table := getattr(self, name)) is not None}
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.class_prior_ = counts / len(codes)
        labels = self.classes_[codes].tolist()
        self.model_ = ff.fit_sequences(_samples(X), labels, groups=groups, plugins=self.plugins, **tables)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        places, commonest = self._places(), int(self.class_prior_.argmax())
        labels: Array = self.classes_[[places.get(label, commonest) for label in self.model_.predict(_samples(X))]]
        return labels

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        decisions, places = self.model_.decide(_samples(X)), list(self._places().values())
        probabilities = np.tile(self.class_prior_, (len(decisions), 1))
        for row, decision in zip(probabilities, decisions, strict=True):
            if decision and decision.frames:
                row[:] = 0
                row[places] = decision.probabilities
        return probabilities

    def _places(self) -> dict[Any, int]:
        """Where each of the model's classes is among `classes_`. framefold trims and normalises a label's text."""
        places = {_as_in_model(label): place for place, label in enumerate(self.classes_.tolist())}
        return {label: places[label] for label in self.model_.classes}


def _as_in_model(label: Any) -> Any:
    return unicodedata.normalize("NFC", label).strip() if isinstance(label, str) else label


def _samples(X: Any) -> Any:
    """In scikit-learn each row of a table is a sample: a text, or a sequence of numbers."""
    if not hasattr(X, "columns") and getattr(X, "ndim", None) != 2:
        return X
    rows = np.asarray(X)
    return rows[:, 0] if rows.shape[1] == 1 and rows.dtype.kind in "OUT" else rows


def _as_table(table: Any) -> Any:
    """With the scorer "sklearn" around each classifier that stands where a part should."""
    if isinstance(table, BaseEstimator):
        return {"kind": Sklearn.kind, "estimator": table}
    if isinstance(table, dict) and table.get("kind") != Sklearn.kind:
        return {name: _as_table(value) for name, value in table.items()}
    return table


def _changed(table: Any, path: list[str], value: Any) -> Any:
    """A copy of a table, with one setting changed, however deep."""
    if not path:
        return value
    if isinstance(table, BaseEstimator):
        return clone(table).set_params(**{"__".join(path): value})
    if isinstance(table, Part):
        table = table.settings()
    elif isinstance(table, str):
        table = {"kind": table}
    table = table or {}
    return {**table, path[0]: _changed(table.get(path[0]), path[1:], value)}
