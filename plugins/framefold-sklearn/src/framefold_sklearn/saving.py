"""A fitted estimator as bytes, by skops rather than pickle."""

import json
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import skops.io
from sklearn.base import BaseEstimator
from skops.io.exceptions import UnsupportedTypeException

from framefold import FileError, RecipeError
from framefold_sklearn.estimators import FUNCTIONS, HELPERS

_INNER_CLASSES = {
    "numpy": ("dtype",),
    "scipy._lib.array_api_compat.numpy._aliases": ("asarray",),
    "scipy.interpolate._bsplines": ("BSpline",),
    "sklearn.calibration": ("_CalibratedClassifier", "_SigmoidCalibration", "_TemperatureScaling"),
    "sklearn.ensemble._hist_gradient_boosting.predictor": ("TreePredictor",),
    "sklearn.gaussian_process._gpc": ("_BinaryGaussianProcessClassifierLaplace",),
    "sklearn.metrics._dist_metrics": tuple(f"{name}Distance64" for name in ("Chebyshev", "Euclidean", "Manhattan")),
    "sklearn.metrics._scorer": ("_PassthroughScorer", "_Scorer"),
    "sklearn.multiclass": ("_ConstantPredictor",),
    "sklearn.neighbors._ball_tree": ("BallTree",),
    "sklearn.neighbors._kd_tree": ("KDTree",),
    "sklearn.neural_network._stochastic_optimizers": ("AdamOptimizer", "SGDOptimizer"),
    "sklearn.tree._tree": ("Tree",),
    "sklearn.utils._bunch": ("Bunch",),
}
_TRUSTED = [f"{module}.{name}" for module, names in _INNER_CLASSES.items() for name in names]
_TRUSTED += [f"{each.__module__}.{each.__name__}" for each in (*HELPERS.values(), *FUNCTIONS.values())]
"""What fitted classifiers hold, beyond what skops trusts by itself."""


def dumped(estimator: Any) -> bytes:
    """skops names things by their address in memory. Numbering them makes the same fit give the same bytes."""
    numbers: dict[Any, int] = {}
    files: dict[str, str] = {}

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node and "__id__" in node:
            node["__id__"] = numbers.setdefault(node["__id__"], len(numbers) + 1)
        if "__loader__" in node and "file" in node:
            node["file"] = files.setdefault(node["file"], f"{len(files)}.{node['file'].rpartition('.')[2]}")
        return node

    contents = BytesIO()
    with ZipFile(BytesIO(_loadable_bytes(estimator))) as source, ZipFile(contents, "w") as target:
        target.writestr(
            ZipInfo("schema.json"), json.dumps(json.loads(source.read("schema.json"), object_hook=renumbered))
        )
        for old, new in files.items():
            target.writestr(ZipInfo(new), source.read(old))
    return contents.getvalue()


def _loadable_bytes(estimator: Any) -> bytes:
    try:
        contents: bytes = skops.io.dumps(estimator)
    except UnsupportedTypeException as error:
        raise RecipeError(f'the scorer "sklearn" cannot be saved: {error} Choose another estimator.') from None
    if untrusted := _untrusted_types(contents):
        raise RecipeError(f'the scorer "sklearn" holds {untrusted}, which cannot be loaded safely. Choose another.')
    return contents


def _untrusted_types(contents: bytes) -> str:
    return ", ".join(sorted(set(skops.io.get_untrusted_types(data=contents)) - set(_TRUSTED)))


def loaded(contents: bytes) -> Any:
    try:
        if untrusted := _untrusted_types(contents):
            raise FileError(f"the estimator holds {untrusted}, which cannot be loaded safely")
    except BadZipFile as error:
        raise FileError(f"the estimator cannot be read: {error}") from None
    estimator = skops.io.loads(contents, trusted=_TRUSTED)
    for left, right, features, splits, width in _trees(estimator, 0):
        places = np.flatnonzero(splits)
        onward = all(((places < side[places]) & (side[places] < len(splits))).all() for side in (left, right))
        if not (len(splits) and onward and ((features[places] >= 0) & (features[places] < width)).all()):
            raise FileError("a decision tree points outside itself")
    return estimator


def _trees(value: Any, width: int) -> Iterator[tuple[Any, ...]]:
    """For each decision tree: its nodes' left and right children, their features, which of them split, and its width.

    The width is the number of features. scikit-learn follows a tree without checking bounds, so `loaded` checks them.
    """
    if type(value).__name__ == "Tree":
        yield value.children_left, value.children_right, value.feature, value.children_left != -1, width
    elif type(value).__name__ == "TreePredictor":
        yield value.nodes["left"], value.nodes["right"], value.nodes["feature_idx"], value.nodes["is_leaf"] == 0, width
    elif isinstance(value, BaseEstimator) or type(value).__name__ == "_CalibratedClassifier":
        yield from _trees(list(vars(value).values()), getattr(value, "n_features_in_", width))
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        for item in value:
            yield from _trees(item, width)
