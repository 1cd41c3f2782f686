"""Estimators as plain data, and back. A name is looked up among scikit-learn's own, and never imported."""

import inspect
from difflib import get_close_matches
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators


@cache
def _known() -> dict[str, type]:
    return dict(all_estimators())


def built(value: Any) -> Any:
    """With an estimator in the place of each table that has the key `estimator`."""
    if isinstance(value, list):
        return [built(item) for item in value]
    if not isinstance(value, dict) or "estimator" not in value:
        return value
    name, parameters = str(value["estimator"]), value.get("parameters", {})
    if set(value) - {"estimator", "parameters"} or not isinstance(parameters, dict):
        raise ValueError(f'expected the parameters of {name} as a table: {{estimator = "{name}", parameters = {{}}}}')
    if name not in _known():
        close = "".join(f'. Did you mean "{each}"' for each in get_close_matches(name, _known(), n=1))
        raise ValueError(f'scikit-learn has no estimator "{name}"{close}')
    arguments = {parameter: built(each) for parameter, each in parameters.items()}
    for members in {"steps", "estimators", "transformer_list"} & set(arguments):  # named members must be tuples
        arguments[members] = [tuple(member) for member in arguments[members]]
    try:
        return _known()[name](**arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def described(value: Any) -> Any:
    """What `built` makes this from. Parameters at their defaults are left out."""
    if isinstance(value, list | tuple | np.ndarray):
        return [described(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, BaseEstimator):
        return value
    name, parameters = type(value).__name__, value.get_params(deep=False)
    if _known().get(name) is not type(value):
        raise ValueError(f"{name} is not one of scikit-learn's own estimators, so a model could not be loaded safely")
    defaults = inspect.signature(type(value)).parameters
    changed = {key: each for key, each in parameters.items() if repr(each) != repr(defaults[key].default)}
    return {"estimator": name, "parameters": {key: described(each) for key, each in changed.items()}}
