"""A weight for each group of features, and a penalty, that give ridge the least error on held-out examples.

A group here is one of `Layout.groups`, a sort of feature. Only `_folds` means those of `Examples.groups`.

Ridge depends on the features only through the Gram matrix of the examples, which is a weighted sum of the groups'
own. Its held-out errors, and their gradient, follow from one inverse of that matrix, with no further fit.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from framefold.methods.scorers.linear_dense import targets_of
from framefold.methods.scorers.linear_discriminant import MANY_CLASSES
from framefold.methods.scorers.linear_units import Units
from framefold.methods.statistics.moments import safe_divide
from framefold.parts import Array, Examples

_MOST_EXAMPLES = 512  # the time grows with their cube
_EXAMPLES_PER_CLASS = 8
_SOFTENING = 0.3  # of a group's mean standard deviation; added to each, so that a nearly constant feature stays small
_USUAL_PENALTY = 0.05  # where the diagonal of the Gram matrix has a mean of 1
_OFFSET_VARIANCE = 100.0  # so large that the offsets are all but free
# The precisions of Gaussian priors on the logarithms of the weights and of the penalty, and how far those may move.
_WEIGHT_PRECISION, _PENALTY_PRECISION, _FURTHEST = 0.3, 0.075, 7.0
_ERROR_FLOOR = 0.02  # a squared error for each example, below which there is little left to gain
_FACTOR_SPREAD = 0.25  # of the logarithm of the factor, from one problem to the next
_LEAST_GROUPS = 4
_STRETCHES_PER_CLASS = 4


class Choice(NamedTuple):
    factor: float
    """What turns margins into log odds."""
    penalty: float


class _HeldOut(NamedTuple):
    errors: Array
    """(examples, classes): the targets, less the margins of a fit to all the other folds."""
    slopes: Array
    """(examples, examples): the derivatives of the summed squared errors by the penalised Gram matrix."""


def with_group_weights(units: Units, examples: Examples) -> tuple[Units, Choice | None]:
    """Units whose scales hold the weights. There is no choice of penalty if a sample had to stand for the examples."""
    groups = np.unique(examples.task.layout.groups, return_inverse=True)[1]
    units = units._replace(scale=_softened(units.scale, groups))
    chosen = _sample(examples.labels)
    design = units.design(replace(examples, frames=examples.frames[chosen])).astype(np.float64, copy=False)
    members = (design[:, groups == group] for group in range(groups.max() + 1))
    grams = np.array([columns @ columns.T for columns in members])
    sizes = np.trace(grams, axis1=1, axis2=2) / len(chosen)
    if not sizes.any():
        return units, None
    grams = safe_divide(grams, np.broadcast_to(sizes[:, None, None], grams.shape))

    seen, labels = np.unique(examples.labels[chosen], return_inverse=True)
    targets = targets_of(labels, len(seen)).astype(np.float64)
    folds = _folds(examples.groups[chosen], labels)
    same_fold = folds[:, None] == folds
    weights, penalty = _best_weights(grams, targets, same_fold)

    # Together the features keep the size that standard units give them, which a `penalty` in a recipe is set against.
    growth = len(groups) / weights.sum()
    units = units._replace(scale=units.scale * np.sqrt(growth * safe_divide(weights, sizes))[groups])
    if len(chosen) < len(examples.labels) or examples.weights is not None:
        return units, None
    margins = targets - _held_out(grams, weights, penalty, targets, same_fold).errors
    return units, Choice(_likeliest_factor(margins, labels), growth * penalty)


def _sample(labels: Array) -> Array:
    """Of many classes, only some are drawn. An example with no other of its class says nothing when held out."""
    random = np.random.default_rng(0)
    order = random.permutation(len(labels))
    classes = np.unique(labels)
    if len(classes) >= MANY_CLASSES:
        members = [order[labels[order] == each] for each in random.permutation(classes)]
        firsts = [own[:_EXAMPLES_PER_CLASS] for own in members]
        order = np.concatenate(firsts + [own[_EXAMPLES_PER_CLASS:] for own in members])
    return np.sort(order[:_MOST_EXAMPLES])


def _likeliest_factor(margins: Array, labels: Array) -> float:
    """Temperature scaling with a prior. Ridge's targets fix the scale of its margins better than a few examples can."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    usual = np.log(1.1 + 1.4 * np.log(margins.shape[1]))

    def surprise(log_factor: float) -> float:
        log_chances = log_softmax(margins * np.exp(log_factor), axis=1)[np.arange(len(labels)), labels]
        return float(((log_factor - usual) / _FACTOR_SPREAD) ** 2 / 2 - log_chances.sum())

    return float(np.exp(minimize_scalar(surprise, bounds=(-3, 7), method="bounded", options={"xatol": 0.01}).x))


def _softened(scale: Array, groups: Array) -> Array:
    deviations = safe_divide(np.ones(len(scale)), scale)
    usual = np.bincount(groups, deviations) / np.bincount(groups)
    return safe_divide((scale > 0).astype(np.float64), deviations + _SOFTENING * usual[groups])


def _folds(groups: Array, labels: Array) -> Array:
    """Each group is held out alone; or each stretch of a class, if groups are few or most classes have just one."""
    groups_of_class = np.bincount(np.unique([labels, groups], axis=1)[0])
    if len(np.unique(groups)) >= _LEAST_GROUPS and 2 * (groups_of_class > 1).sum() > len(groups_of_class):
        return groups
    counts = np.bincount(labels)
    places = labels.argsort(kind="stable").argsort() - (counts.cumsum() - counts)[labels]
    stretches: Array = labels * _STRETCHES_PER_CLASS + places * _STRETCHES_PER_CLASS // counts[labels]
    return stretches


def _best_weights(grams: Array, targets: Array, same_fold: Array) -> tuple[Array, float]:
    """The weight of each group, and the penalty. The fewer the examples, the nearer the weights stay to equal."""
    from scipy.optimize import minimize

    count = len(targets)
    start = np.log(np.append(np.full(len(grams), 1 / len(grams)), _USUAL_PENALTY))
    precisions = np.append(np.full(len(grams), _WEIGHT_PRECISION), _PENALTY_PRECISION)

    def objective(logarithms: Array) -> tuple[float, Array]:
        values = np.exp(logarithms)
        errors, slopes = _held_out(grams, values[:-1], values[-1], targets, same_fold)
        loss = np.square(errors).sum() + _ERROR_FLOOR * count
        by_values = np.append(np.tensordot(grams, slopes), np.trace(slopes))
        moved = logarithms - start
        value = (count * np.log(loss) + precisions @ moved**2) / 2
        return value, count / (2 * loss) * values * by_values + precisions * moved

    bounds = np.column_stack([start - _FURTHEST, start + _FURTHEST])
    options = {"maxiter": 12, "ftol": 1e-4}
    best = np.exp(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)
    return best[:-1], float(best[-1])


def _held_out(grams: Array, weights: Array, penalty: float, targets: Array, same_fold: Array) -> _HeldOut:
    """With H the inverse of the penalised Gram matrix, a fold's errors are (its block of H)⁻¹ (its rows of H y)."""
    from scipy.linalg import inv, lu_factor, lu_solve

    inverse = inv(np.tensordot(weights, grams, 1) + penalty * np.eye(len(targets)) + _OFFSET_VARIANCE)
    duals = inverse @ targets
    blocks = lu_factor(inverse * same_fold)
    errors = lu_solve(blocks, duals)
    adjoints = lu_solve(blocks, errors)
    slopes = 2 * inverse @ ((adjoints @ errors.T * same_fold) @ inverse - adjoints @ duals.T)
    return _HeldOut(errors, slopes)
