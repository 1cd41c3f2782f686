"""A linear classifier: logistic regression, ridge, or a support vector machine."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from framefold.errors import CannotUpdateError, DataError, FileError
from framefold.methods.candidates import is_text, vectors
from framefold.methods.scorers.linear_dense import (
    Solver,
    choose_ridge,
    fit_lbfgs,
    fit_ridge,
    fit_temperature,
    reduced,
    targets_of,
)
from framefold.methods.scorers.linear_discriminant import MANY_CLASSES, Mix
from framefold.methods.scorers.linear_groups import Choice, with_group_weights
from framefold.methods.scorers.linear_sparse import fit_sparse
from framefold.methods.scorers.linear_summary import Summary
from framefold.methods.scorers.linear_units import Units
from framefold.methods.scorers.linear_update import Earlier, updated_weights
from framefold.methods.scorers.one_hot import add_as_bags
from framefold.methods.statistics.moments import LARGEST, safe_divide
from framefold.methods.statistics.multinomials import value_edges
from framefold.methods.statistics.products import DenseProduct, Sparse, SparseProduct
from framefold.parts import (
    Array,
    Arrays,
    Candidate,
    Examples,
    FrameKind,
    Growth,
    Layout,
    Problem,
    Task,
    nest,
    stored,
    unnest,
)
from framefold.parts.compiled import Buffer, CompiledScorer, StepTable

_WIDE = 512
_USUAL_FACTOR = 2.5  # about what turns the margins of ridge or hinge into log odds
_USUAL_PENALTY = 0.25  # of ridge, for each standardised number
_LEAST_COUNT = 1e-9


class _Solved(NamedTuple):
    weights: Array
    """(inputs + 1, classes), in the solvers' units, with the offsets last."""
    factor: float
    """What turns margins into log odds."""
    penalty: float


class _Learnt(NamedTuple):
    """All that an update starts from. `weights` are as in `_Solved`."""

    units: Units
    weights: Array
    factor: float
    penalty: float
    summary: Summary


class Fitted(NamedTuple):
    product: DenseProduct | SparseProduct
    layout: Layout


class Linear(CompiledScorer):
    """score = x · weights + offset: the log odds of a class, less its log share of the training frames.

    Numbers are standardised, bags are scaled together to a mean squared length of 1, and tokens and categories are
    one-hot. A class with no examples is ruled out. Where the log was sampled, each frame is weighted by how many it
    stands for, since the prior alone cannot correct a penalised fit to the wrong class shares.

    An update keeps the scaling of the first fit. Summary statistics stand in for the earlier examples.
    """

    kind: ClassVar[str] = "linear"
    accepts: ClassVar[tuple[FrameKind, ...]] = ("numbers", "tokens", "categories", "bags")
    takes_weight: ClassVar[bool] = True

    loss: Literal["auto", "logistic", "ridge", "hinge"] = "auto"
    """Multinomial logistic; least squares; or the squared hinge of a linear support vector machine.
    "auto" is hinge for bags, ridge for 512 numbers or more, and otherwise logistic."""
    penalty: PositiveFloat | None = None
    """The weight of the squared weights against the summed loss (1 / C). By default, ridge on numbers chooses it on
    held-out groups, logistic on bags has 0.02, and the rest have 1."""
    iterations: PositiveInt = 200
    """The most passes over the frames."""
    tolerance: PositiveFloat = 1e-3
    """Stop when the objective is within about this share of its least."""

    @classmethod
    def candidates(cls, problem: Problem) -> Iterator[Candidate]:
        for frames, width in vectors(problem):
            yield Candidate("linear", width * problem.classes, frames, cls())
        if problem.makes != "numbers" and not is_text(problem):
            yield Candidate("linear", problem.classes + 3, problem.frames, cls())

    def fit(self, examples: Examples) -> Arrays:
        _check_labelled(examples)
        layout, classes = examples.task.layout, len(examples.task.classes)
        seen, labels = np.unique(examples.labels, return_inverse=True)
        units = Units.of(examples)
        fit = self._fit_numbers if layout.kind == "numbers" else self._fit_bags
        if layout.groups and len(seen) > 1:
            units, choice = with_group_weights(units, examples)
            fit = partial(self._fit_numbers, choice=choice)
        design = units.design(examples)
        solved, factor, penalty = fit(examples, design, labels.astype(np.int32), len(seen))
        weights = np.zeros((len(solved), classes), solved.dtype)
        weights[:, seen] = solved
        counts = np.ones(len(labels)) if examples.weights is None else examples.weights
        learnt = _Learnt(units, weights, factor, penalty, Summary.empty(classes, _inputs(layout)))
        del labels  # the summary needs the room
        return self._arrays(learnt, examples, design, counts)

    def update(self, arrays: Arrays, examples: Examples, growth: Growth) -> Arrays:
        if "penalty" not in arrays:
            raise CannotUpdateError(
                'the scorer "linear" was fitted by framefold 0.1, which kept no summary of its data to learn on from. '
                "Fit it again on all the data, and it can then be updated."
            )
        _check_labelled(examples)
        learnt, known = _carried(arrays, examples, growth)
        design = learnt.units.design(examples).astype(np.float64, copy=False)
        counts = growth.weight * (np.ones(len(examples.labels)) if examples.weights is None else examples.weights)
        solver = self._solver(examples.task.layout, self._next_penalty(learnt, examples))
        earlier = Earlier(learnt.weights, known, learnt.summary, growth.retain * learnt.penalty)
        weights = updated_weights(earlier, design, examples.labels, counts, solver)
        return self._arrays(learnt._replace(weights=weights, penalty=solver.penalty), examples, design, counts)

    def _next_penalty(self, learnt: _Learnt, examples: Examples) -> float:
        """Ridge may choose next to none on a few easy examples. As others outnumber those, it rises to the usual."""
        layout, summary = examples.task.layout, learnt.summary
        usual = _USUAL_PENALTY * layout.size
        if layout.kind != "numbers" or self._loss(layout) != "ridge" or learnt.penalty >= usual:
            return learnt.penalty
        earlier_share = summary.examples / (summary.examples + len(examples.labels))
        return float(usual * (learnt.penalty / usual) ** earlier_share)

    def _arrays(self, learnt: _Learnt, examples: Examples, design: Any, counts: Array) -> Arrays:
        """The weights have learnt from the examples. The summary has not yet."""
        layout, units = examples.task.layout, learnt.units
        summary = learnt.summary.with_examples(design, examples.labels, counts)
        seen = summary.counts > 0
        weights = np.where(seen, learnt.weights, 0)
        mixing: Arrays = {}
        if layout.groups and self._loss(layout) == "ridge" and seen.sum() >= MANY_CLASSES:
            mix = Mix.of(weights, summary)
            weights, mixing = mix.applied(weights), nest("mix", mix._asdict())
            weights[-1] += _log_shares(summary.counts) / learnt.factor  # ridge's margins hold these, and LDA's do not
        kind = np.float64 if layout.kind == "numbers" else np.float32
        arrays = {
            "weights": (weights[:-1] * (learnt.factor * units.scale.reshape(-1, 1))).astype(kind, copy=False),
            "offsets": np.where(seen, learnt.factor * weights[-1] - _log_shares(summary.counts), -np.inf),
            "scale": units.scale,
            "factor": np.array(learnt.factor),
            "penalty": np.array(learnt.penalty),
            "inputs": value_edges(layout),
            **mixing,
        }
        return arrays | ({} if units.centre is None else {"centre": units.centre}) | nest("summary", summary.named())

    def _solver(self, layout: Layout, chosen_penalty: float | None = None) -> Solver:
        loss = self._loss(layout)
        usual = 0.02 if (loss, layout.kind) == ("logistic", "bags") else 1.0
        return Solver(loss, self.penalty or chosen_penalty or usual, self.iterations, min(self.tolerance, 1.0))

    def _loss(self, layout: Layout) -> str:
        if self.loss != "auto":
            return self.loss
        if layout.kind == "numbers" and layout.size >= _WIDE:
            return "ridge"
        return "hinge" if layout.kind == "bags" else "logistic"

    def _fit_numbers(
        self, examples: Examples, frames: Array, labels: Array, classes: int, choice: Choice | None = None
    ) -> _Solved:
        solver, counts = self._solver(examples.task.layout), examples.weights
        if classes == 1:
            return _of_one_class(frames.shape[1], solver)
        design, expand = reduced(np.column_stack([frames, np.ones(len(frames), frames.dtype)]))
        targets = targets_of(labels, classes).astype(design.dtype)
        if solver.loss == "ridge" and self.penalty is None and choice:
            factor, penalty = choice
            solved = fit_ridge(design, targets, penalty, counts)
        elif solver.loss == "ridge" and self.penalty is None:
            solved, factor, penalty = choose_ridge(design, targets, examples.groups, counts)
        else:
            penalty = solver.penalty
            if solver.loss == "ridge":
                solved = fit_ridge(design, targets, penalty, counts)
            else:
                solved = fit_lbfgs(design, targets, solver, counts)
            factor = 1.0 if solver.loss == "logistic" else fit_temperature(design @ solved, labels, counts)[0]
        return _Solved(expand(solved).astype(np.float64), factor, penalty)

    def _fit_bags(self, examples: Examples, bags: Any, labels: Array, classes: int) -> _Solved:
        solver, counts = self._solver(examples.task.layout), examples.weights
        if classes == 1:
            return _of_one_class(bags.shape[1], solver)
        weights, offsets = fit_sparse(Sparse.of(bags), bags.shape[1], labels, classes, *solver, counts)
        factor = 1.0 if solver.loss == "logistic" else fit_temperature(bags @ weights + offsets, labels, counts)[0]
        return _Solved(np.vstack([weights, offsets]), factor, solver.penalty)

    def prepare(self, arrays: Arrays, task: Task) -> Fitted:
        shape = _inputs(task.layout), len(task.classes)
        offsets = stored(arrays, "offsets", np.float64, shape[1])
        if task.layout.kind != "numbers":
            return Fitted(SparseProduct(stored(arrays, "weights", np.float32, *shape), offsets), task.layout)
        centre = stored(arrays, "centre", np.float64, shape[0])
        weights = stored(arrays, "weights", np.float64, *shape)
        return Fitted(DenseProduct(centre, weights, offsets), task.layout)

    def score_steps(self, fitted: Fitted, steps: StepTable, frames: Any) -> Buffer:
        product, layout = fitted
        if isinstance(product, DenseProduct):
            return product.add_steps(steps, frames)
        return product.add_steps(steps, add_as_bags(steps, frames, layout))

    def mean_frame(self, fitted: Fitted) -> Array | None:
        return fitted.product.centre if isinstance(fitted.product, DenseProduct) else None

    def affine(self, fitted: Fitted) -> tuple[Array, Array] | None:
        product, layout = fitted
        if isinstance(product, DenseProduct):
            return product.weights, product.offsets - (product.centre[:, None] * product.weights).sum(axis=0)
        return (product.weights, product.offsets) if layout.kind == "bags" else None


def _check_labelled(examples: Examples) -> None:
    if not len(examples.labels):
        raise DataError('the scorer "linear" has no labelled frame to learn from. Check the label column.')


def _of_one_class(size: int, solver: Solver) -> _Solved:
    """Every margin is at its target. An update may bring other classes, so the rest are ordinary values."""
    weights = np.zeros((size + 1, 1))
    weights[-1] = solver.loss != "logistic"
    return _Solved(weights, 1.0 if solver.loss == "logistic" else _USUAL_FACTOR, solver.penalty)


def _log_shares(counts: Array) -> Array:
    """A class that is all but forgotten counts as one example, or it would gain by its rarity without limit."""
    floored = np.where(counts > 0, np.maximum(counts, 1), 0)
    log_shares: Array = np.log(np.maximum(counts, 1) / floored.sum())
    return log_shares


def _carried(arrays: Arrays, examples: Examples, growth: Growth) -> tuple[_Learnt, Array]:
    """What was learnt, with a place for each new class and input; and for each class, whether it has weights."""
    layout, classes = examples.task.layout, len(growth.places)
    inputs = _input_places(stored(arrays, "inputs", np.int64, len(value_edges(layout))), layout)
    units = Units.read(arrays, layout)
    factor, penalty = (float(stored(arrays, name, np.float64)) for name in ("factor", "penalty"))
    summary = Summary.read(unnest("summary", arrays), classes, len(inputs))
    known = np.isfinite(arrays["offsets"])
    is_whole = known.any() and (summary.counts[known] > 0).all() and len(inputs) == len(arrays["weights"])
    if not (is_whole and 0 < factor < np.inf and 0 < penalty < np.inf):
        raise FileError('the arrays of the scorer "linear" do not agree with each other')
    weights = np.zeros((_inputs(layout) + 1, growth.classes))
    slopes = safe_divide(arrays["weights"], factor * units.scale.reshape(-1, 1))
    mixing = unnest("mix", arrays)
    offsets = np.where(known, arrays["offsets"] + (0 if mixing else _log_shares(summary.counts)), 0) / factor
    if mixing:
        unmixed = Mix.read(mixing, classes).undone(np.vstack([slopes, offsets]))
        slopes, offsets = unmixed[:-1], unmixed[-1]
    weights[np.ix_(inputs, growth.places)] = slopes
    weights[-1, growth.places] = offsets
    if not (abs(weights) < LARGEST).all():
        raise FileError('the weights of the scorer "linear" are out of range')
    summary = summary.carried(growth, inputs, _inputs(layout))
    known = growth._replace(retain=1.0).carry(known) > 0
    summary = summary._replace(counts=np.where(known, np.maximum(summary.counts, _LEAST_COUNT), 0))
    return _Learnt(units.covering(examples, summary.counts.sum()), weights, factor, penalty, summary), known


def _input_places(earlier_edges: Array, layout: Layout) -> Array:
    """Each earlier input's place among those of a layout whose columns may have more values."""
    edges, sizes = value_edges(layout), np.diff(earlier_edges)
    if earlier_edges[0] or (sizes < 0).any() or (sizes > np.diff(edges)).any():
        raise FileError('the array "inputs" names inputs that the model lacks')
    places: Array = np.arange(sizes.sum()) + np.repeat((edges - earlier_edges)[:-1], sizes)
    return places


def _inputs(layout: Layout) -> int:
    return sum(layout.levels) if layout.kind == "categories" else layout.size
