"""Estimators as plain data, and back. A name is looked up among scikit-learn's own, and never imported."""

import inspect
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn import feature_selection, metrics, model_selection
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import kernels
from sklearn.utils import all_estimators

from framefold.errors import suggest
from framefold.parts import label_name

_KERNELS = (
    "ConstantKernel DotProduct Exponentiation ExpSineSquared Matern Product RationalQuadratic RBF Sum WhiteKernel"
)
_SPLITTERS = "KFold ShuffleSplit StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit"
_FEATURE_SCORES = "chi2 f_classif f_regression mutual_info_classif mutual_info_regression r_regression"
_METRICS = "accuracy_score balanced_accuracy_score f1_score log_loss precision_score recall_score roc_auc_score"


def _members(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


HELPERS = _members(kernels, _KERNELS) | _members(model_selection, _SPLITTERS)
"""Classes that are no estimators, and that estimators take as parameters."""
FUNCTIONS = _members(feature_selection, _FEATURE_SCORES) | _members(metrics, _METRICS) | _members(np, "mean median")
_NAMED = {
    **FUNCTIONS,
    **_members(np, "absolute arcsinh cbrt exp expm1 log log1p sign sqrt square tanh float32 float64"),
    "None": None,
    "inf": math.inf,
    "-inf": -math.inf,
    "nan": math.nan,
}
"""What `{named = "NAME"}` can stand for."""
_LISTS_OF_TUPLES = {"steps", "estimators", "transformers", "transformer_list"}


@cache
def _classes() -> dict[str, type]:
    return dict(all_estimators()) | HELPERS


def built(value: Any) -> Any:
    """The inverse of `described`: the estimator or value that this plain data stands for."""
    if isinstance(value, list):
        return [built(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("estimator"), str):
        return _built_estimator(value)
    if isinstance(name := value.get("named"), str):
        if name not in _NAMED:
            raise ValueError(f'no value is named "{name}".{suggest(name, _NAMED)} Choose from: {", ".join(_NAMED)}')
        return _NAMED[name]
    return {key: built(each) for key, each in value.items()}


def _built_estimator(table: dict[str, Any]) -> Any:
    name, parameters = table["estimator"], table.get("parameters", {})
    if set(table) - {"estimator", "parameters"} or not isinstance(parameters, dict):
        raise ValueError(f'expected the parameters of {name} as a table: {{estimator = "{name}", parameters = {{}}}}')
    if name not in _classes():
        raise ValueError(f'scikit-learn has no estimator "{name}".{suggest(name, _classes())}'.rstrip(".?"))
    defaults = _defaults(_classes()[name])
    try:
        arguments = {key: _with_tuples(key, built(each), defaults.get(key)) for key, each in parameters.items()}
        return _classes()[name](**arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _with_tuples(parameter: str, value: Any, default: Any) -> Any:
    """Plain data has only lists, and some parameters must be tuples."""
    if not isinstance(value, list):
        return value
    if parameter in _LISTS_OF_TUPLES:
        return [tuple(member) for member in value]
    return tuple(value) if isinstance(default, tuple) else value


def _defaults(owner: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(owner).parameters.items()}


def described(value: Any) -> Any:
    """As data that both JSON and TOML can hold. An estimator's parameters at their defaults are left out."""
    if isinstance(value, np.generic | np.ndarray):
        return described(value.tolist())
    if isinstance(value, list | tuple | range):
        return [described(item) for item in value]
    if isinstance(value, Mapping):
        return {label_name(described(key)): described(each) for key, each in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"named": str(value)}
    if isinstance(value, str | int | float):
        return value
    if name := next((name for name, each in _NAMED.items() if each is value), None):
        return {"named": name}
    return _described_estimator(value)


def _described_estimator(value: Any) -> dict[str, Any]:
    name = type(value).__name__
    if _classes().get(name) is not type(value):
        what = "estimators" if isinstance(value, BaseEstimator) else "estimators or functions, and is no plain data"
        raise ValueError(
            f"{getattr(value, '__name__', name)} is not one of scikit-learn's own {what}, "
            "so a model could not be loaded safely"
        )
    defaults = _defaults(type(value))
    changed = {key: each for key, default in defaults.items() if repr(each := getattr(value, key)) != repr(default)}
    return {"estimator": name, "parameters": described(changed)}
