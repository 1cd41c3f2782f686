"""Any scikit-learn classifier as a scorer."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from framefold import DataError, FileError, FramefoldWarning, RecipeError
from framefold.parts import Array, Arrays, Examples, Scorer, Task, stored

_FARTHEST = 1e15  # trees narrow to float32, and other estimators square that
_SAMPLE = 10_000
_LEAST_AGREEMENT = 0.95  # an SVM breaks tied votes one way in its decision function, and another in `predict`
_TRAINING_FRAMES = ("support_vectors_", "_fit_X", "X_train_", "X_")  # the attributes in which estimators keep them


class Fitted(NamedTuple):
    estimator: Any
    centre: Array
    scale: Array
    has_margins: bool
    """Whether its decision function has a column for each class."""
    log_prior: Array
    """That of each class which the estimator knows."""
    classes: int


class Sklearn(Scorer):
    """log P(class | frame) - log P(class), by a scikit-learn classifier. It also serves as a `classifier` of bags.

    One without probabilities gives the softmax of its decision function if that has a column for each class, or else
    all to its prediction.
    """

    kind = "sklearn"
    accepts = ("numbers", "bags")
    block = 2**16  # scikit-learn's checks make each call costly

    estimator: str = "LogisticRegression"
    """The name of a scikit-learn classifier. In Python, the classifier itself will do."""
    parameters: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies it)
    """Its parameters. A table `{estimator = "NAME", parameters = {...}}` among them stands for another estimator."""
    standardise: bool = True
    """Whether numbers are first given a mean of 0 and a deviation of 1. Bags are left as they are, and so are
    numbers for an estimator that takes no negative ones."""
    floor: float = Field(0.001, gt=0, lt=1)
    """The least probability, so that one frame's 0 cannot rule a class out of a whole window."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Every `random_state` that is not set."""

    @model_validator(mode="before")
    @classmethod
    def _describe(cls, table: Any) -> Any:
        from framefold_sklearn.estimators import described

        if not isinstance(table, dict) or not isinstance(table.get("parameters", {}), dict):
            return table
        parameters = described(table.get("parameters", {}))
        if not hasattr(table.get("estimator"), "get_params"):
            return table | {"parameters": parameters}
        own = described(table["estimator"])
        return table | own | {"parameters": own["parameters"] | parameters}

    @model_validator(mode="after")
    def _check(self) -> Self:
        from sklearn.base import is_classifier

        if not is_classifier(self._unfitted()):
            raise ValueError(f'{self.estimator} is not a classifier. Choose one, such as "LogisticRegression"')
        return self

    def _unfitted(self) -> Any:
        from framefold_sklearn.estimators import built

        estimator = built({"estimator": self.estimator, "parameters": self.parameters})
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.seed})
            if name.endswith("decision_function_shape"):  # the same fit, with a column for each class and not each pair
                estimator.set_params(**{name: "ovr"})
        return estimator

    def fit(self, examples: Examples) -> Arrays:
        from sklearn.dummy import DummyClassifier

        from framefold_sklearn.class_weights import weigh_by_code
        from framefold_sklearn.saving import dumped

        frames, size = examples.frames, examples.task.layout.size
        estimator = self._unfitted() if np.ptp(examples.labels) else DummyClassifier()
        weigh_by_code(estimator, examples)
        centre, scale = np.zeros(size), np.ones(size)
        if self.standardise and isinstance(frames, np.ndarray) and not _refuses_negatives(estimator):
            bounded = frames.clip(-1e150, 1e150)
            centre, scale = bounded.mean(axis=0), np.where(np.ptp(bounded, axis=0) > 0, bounded.std(axis=0), np.inf)
        inputs = _inputs(estimator, frames, centre, scale)
        try:
            estimator.fit(inputs, examples.labels)
        except (ValueError, TypeError) as error:
            failure = RecipeError if type(error).__name__ == "InvalidParameterError" else DataError
            raise failure(f'the scorer "sklearn": {self.estimator} cannot be fitted: {error}') from error
        sample = inputs[:: 1 + len(examples.labels) // _SAMPLE]
        has_margins = _has_margins(estimator, sample)
        # The mean prediction is the prior that it has learnt, whatever it does about class weights.
        prior = self._probabilities(estimator, has_margins, sample).mean(axis=0)
        saved = dumped(estimator)
        if any(f'"{name}"'.encode() in saved for name in _TRAINING_FRAMES):
            warnings.warn(
                f"{self.estimator} decides by training frames, which the model's file will hold. Guard it as you do "
                "the data, or choose an estimator that keeps none, such as LogisticRegression or a forest.",
                FramefoldWarning,
                stacklevel=2,
            )
        arrays: Arrays = {"estimator": np.frombuffer(saved, np.uint8), "centre": centre, "scale": scale}
        if not has_margins:
            arrays["no_margins"] = np.ones(1, np.bool_)
        return arrays | {"log_prior": np.log(prior)}

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        from framefold_sklearn.saving import loaded

        estimator = loaded(stored(arrays, "estimator", np.uint8, None).tobytes())
        if not np.isin(estimator.classes_, range(len(task.classes))).all():
            raise FileError("the estimator's classes are not the model's")
        centre, scale = (stored(arrays, name, np.float64, task.layout.size) for name in ("centre", "scale"))
        log_prior = stored(arrays, "log_prior", np.float64, len(estimator.classes_))
        return Fitted(estimator, centre, scale, "no_margins" not in arrays, log_prior, len(task.classes))

    def score(self, fitted: Fitted, frames: Any) -> Array:
        estimator, scores = fitted.estimator, np.full((frames.shape[0], fitted.classes), -np.inf)
        inputs = _inputs(estimator, frames, fitted.centre, fitted.scale)
        probabilities = self._probabilities(estimator, fitted.has_margins, inputs)
        scores[:, estimator.classes_] = np.log(probabilities) - fitted.log_prior
        return scores

    def _probabilities(self, estimator: Any, has_margins: bool, inputs: Any) -> Array:
        from scipy.special import softmax

        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(inputs)
        elif has_margins and hasattr(estimator, "decision_function"):
            probabilities = softmax(_margins(estimator, inputs), axis=1)
        else:
            probabilities = estimator.predict(inputs)[:, None] == estimator.classes_
        floored: Array = np.maximum(probabilities, self.floor, dtype=np.float64)
        return floored


def _refuses_negatives(estimator: Any) -> bool:
    """A pipeline's tags do not say so of its members, nor a selector's of its function."""
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import chi2
    from sklearn.utils import get_tags

    members = [estimator, *estimator.get_params().values()]
    estimators = [each for each in members if isinstance(each, BaseEstimator)]
    return any(each is chi2 for each in members) or any(get_tags(each).input_tags.positive_only for each in estimators)


def _margins(estimator: Any, inputs: Any) -> Array:
    margins: Array = estimator.decision_function(inputs)
    return margins if margins.ndim == 2 else np.outer(margins, [0, 1])


def _has_margins(estimator: Any, inputs: Any) -> bool:
    """The shape alone cannot tell: three classes also make three pairs. So the best column must be the prediction."""
    if hasattr(estimator, "predict_proba") or not hasattr(estimator, "decision_function"):
        return False
    margins = _margins(estimator, inputs)
    if margins.shape[1] != len(estimator.classes_):
        return False
    return bool(np.mean(estimator.classes_[margins.argmax(axis=1)] == estimator.predict(inputs)) >= _LEAST_AGREEMENT)


def _inputs(estimator: Any, frames: Any, centre: Array, scale: Array) -> Any:
    from sklearn.utils import get_tags

    if isinstance(frames, np.ndarray):
        with np.errstate(over="ignore"):
            return ((frames - centre) / scale).clip(-_FARTHEST, _FARTHEST)
    if not get_tags(estimator).input_tags.sparse:
        return frames.toarray()
    # A copy, with the 32-bit indices that compiled estimators want.
    narrow = frames.data.copy(), frames.indices.astype(np.int32), frames.indptr.astype(np.int32)
    return type(frames)(narrow, shape=frames.shape)
