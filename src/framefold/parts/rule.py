"""The contract of rules, which see each key's decisions in order and may change them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from framefold.errors import RecipeError
from framefold.parts.base import Array, Arrays, Growth, Label, Part
from framefold.parts.decisions import Decisions

_Cost = Annotated[float, Field(ge=-1e300, le=1e300)]
CostTable = Annotated[dict[str | int | bool, _Cost | dict[str | int | bool, _Cost]], Field(min_length=1)]
"""For each action, its cost under each true class, or one cost for all."""
TruthFilter = Callable[[Array, Array], Array]
"""From the truth and the run of each window of a block, to the truth of each decision. Runs come one after another."""

PLACE = np.dtype([(name, np.int64) for name in ("key", "run", "row")])


class HeldOut(NamedTuple):
    """What a rule learns from: decisions on rows that the scorers did not learn from.

    Where there is too little data to hold any out, they are decisions on the training rows.
    """

    decisions: Decisions
    """Run after run, calibrated, as the rules before this one leave them. There may be none."""
    truth: Array
    """int32: each window's commonest label, or -1 where most of its rows have none."""
    taught: Array
    """For each class, whether this fit or update has rows of it."""
    places: Array = np.empty(0, PLACE)
    """In a fit: each window's key, run and last row in the training data, from before that was cut into folds."""
    wild_share: float = 0.0
    """In a fit: the share of the rows that had a wild reading. These decisions were made without those."""
    seen: "HeldOut | None" = None
    """In a fit, for a rule that `detects`: the same rows, as the finished model decides them before any rule."""


HEALTHY_NAMES = ("normal", "healthy", "ok", "good", "nominal", "benign")
"""Labels that mean healthy, in any case, unless the user names others."""


def may_be_healthy(labels: Array, healthy: Iterable[int], classes: int) -> Array:
    """Which labels may be taken for healthy: those of the `healthy` classes, and -1, which is no label.

    Unlabelled ones are left out where some class is a fault, and there is a labelled healthy one for every four of
    them.
    """
    healthy = list(healthy)
    is_named, is_unlabelled = np.isin(labels, healthy), labels < 0
    suffices = len(healthy) < classes and 4 * is_named.sum() >= is_unlabelled.sum()
    return is_named if suffices else is_named | is_unlabelled


class Rule(Part):
    """Write `apply`; `state_size` to remember earlier decisions; and `fit` to learn.

    A decision's fate may depend on the earlier ones of its run, through the state, and on no other in its block.
    """

    role: ClassVar[str] = "rule"
    reasons: ClassVar[tuple[str, ...]] = ()
    """The reasons for which it may `withhold` a label."""
    needs_likelihoods: ClassVar[bool] = False
    """Whether it reads how well a window fits a class, rather than which class fits best."""
    reads_readings: ClassVar[bool] = False
    """Whether, where the scores are no likelihoods, it can judge by `decisions.readings` or by unknown tokens."""
    judged: ClassVar[bool] = True
    """Whether what it gives is a view of each window's class, so that `evaluate` applies it. A rule that checks a claim
    or drops decisions is not judged, and must follow all those that are."""

    novel_reasons: ClassVar[tuple[str, ...]] = ()
    """Those of its reasons that mean "none of the classes". `evaluate` takes them as right for a class never learnt."""
    verifies: ClassVar[bool] = False
    """Whether it accepts or refuses a claimed class. It then writes `accepted_claims`."""
    stops_early: ClassVar[bool] = False
    """Whether it decides a run before its end, so that `evaluate` reports the share of the rows that it needed."""
    detects: ClassVar[bool] = False
    """Whether it says how strange each window is. It then writes `anomalies`, and where the scores are no likelihoods,
    a fit adds a branch that describes the windows."""
    span_state_size: ClassVar[int] = 0
    """How many more float64 it needs, after its `state_size`, where decisions have `start_char` and `end_char`."""
    tunable: ClassVar[tuple[str, ...]] = ()
    """Its thresholds: the settings that a stream may change with no new fit, even in the middle of a run."""

    @property
    def needs_time(self) -> bool:
        """Whether it reads the times of windows, so that the recipe must have a time column."""
        return False

    @property
    def learns(self) -> bool:
        """Whether `fit` needs held-out decisions. True if you write `fit`."""
        return type(self).fit is not Rule.fit

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns of the log that it reads from `decisions.kept`."""
        return ()

    @property
    def conditions(self) -> tuple[str, ...]:
        """If it `detects`: the number columns that what is normal depends on. They join `decisions.readings`."""
        return ()

    @property
    def needs_description(self) -> bool:
        """If it `detects`: whether a branch should describe the windows even where the scores are likelihoods."""
        return False

    @property
    def warms_up(self) -> bool:
        """If it `detects`: whether it learns from each key's first windows, and judges none until it has."""
        return False

    @property
    def looks_ahead(self) -> bool:
        """Whether the engine holds each decision back until it can give `decisions.following`. Only the last may."""
        return False

    @property
    def cohort(self) -> int:
        """How many training windows the model keeps statistics of. It keeps no window itself.

        `update` is also given decisions on windows that are drawn from those. Their `windows["last"]` is -1.
        """
        return 0

    def check(self, window: Mapping[str, Any]) -> None:
        """Raise ValueError if it cannot work with this `[window]` table."""

    def fit(self, held: HeldOut) -> Arrays:
        """Learn, repeatably."""
        return {}

    def update(self, arrays: Arrays, held: HeldOut, growth: Growth) -> Arrays:
        """Follow an update of the model, which may have new classes. By default nothing changes."""
        if arrays and growth.classes > len(growth.places):
            raise RecipeError(f'the rule "{self.kind}" cannot take on new classes. Fit the model again on all data.')
        return arrays

    def retune(self, arrays: Arrays) -> Arrays:
        """The arrays for these settings, from those learnt with other values of the `tunable` ones.

        By default they are the same, which suits a rule that works out its thresholds in `prepare`.
        """
        return arrays

    def prepare(self, arrays: Arrays, classes: tuple[Label, ...]) -> Any:
        """Check the arrays and load any kernels. The result is the `fitted` of the other methods."""
        return arrays

    def state_size(self, fitted: Any) -> int:
        """How many float64 the engine keeps for each key. They are zeros when a run starts."""
        return 0

    def swapped_state(self, earlier: Any, fitted: Any, state: Array, growth: Growth) -> Array | None:
        """For a swap of models: the (keys, size) state from under `earlier`, as `fitted` must find it; None to refuse.

        By default it stays as it is, but new classes are refused, as it may hold a class's index.
        """
        return None if growth.adds_classes else state

    def spans_runs(self, fitted: Any) -> bool:
        """Whether its state lasts through all of a key's runs, which `decisions.run` then counts as one.

        A stream keeps such a key until it is closed. A rule that `looks_ahead` may not.
        """
        return False

    def columns(self, fitted: Any) -> Mapping[str, tuple[Label, ...] | None]:
        """The columns that it puts in `decisions.added`.

        One with choices holds int32 indices among them, with -1 for null; one with None float64, with NaN for null.
        """
        return {}

    @abstractmethod
    def apply(self, fitted: Any, decisions: Decisions, state: Array) -> Decisions:
        """The decisions to pass on: these, changed in place, or a `take` of them, in order.

        The state of the i-th is `state[decisions.run[i]]`. Several may be of one run.
        """

    def anomalies(self, fitted: Any, decisions: Decisions, earlier: Decisions | None = None) -> Array:
        """If it `detects`: how strange each window would be, were it the next of a key after the `earlier` ones."""
        raise NotImplementedError

    def truth_filter(self, fitted: Any) -> TruthFilter | None:
        """For `evaluate`, if its label speaks for earlier windows too: a new filter, to be given the blocks in turn."""
        return None

    @property
    def budget(self) -> float | str | None:
        """For `evaluate`, if it adds the column `alarm`: the false alarms that it was asked to keep to."""
        return None

    def healthy_classes(self, classes: tuple[Label, ...]) -> Iterable[int] | None:
        """If it adds the column `alarm`: the indices of the classes that should not alarm, or None for all."""
        return None

    def at_budgets(self, fitted: Any, anomalies: Array, withheld: Array, run: Array) -> Iterable[tuple[Any, Array]]:
        """For `evaluate`, if it adds the column `alarm`: some budgets, and which of these windows alarm under each.

        `withheld` marks those whose input was unlike training. `run` rises wherever the rule's state starts anew.
        """
        return ()

    def for_trials(self) -> Self:
        """If it `detects`: with settings that little data can meet. A search fits it so, and reads only `anomaly`."""
        return self

    def accepted_claims(self, fitted: Any, decisions: Decisions) -> Array:
        """For `evaluate`, if it `verifies`: (decisions, classes), whether each window would pass for each class."""
        raise NotImplementedError

    def incurred_costs(self, fitted: Any, decisions: Decisions, truth: Array) -> Array | None:
        """For `evaluate`, if it picks actions: what each one costs, given the true class (or -1), and else NaN."""
        return None
