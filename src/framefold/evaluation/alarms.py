"""How good a model's alarms are: how many are false, how many faults they catch, and how soon."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from framefold.evaluation.faults import Faults, Health
from framefold.evaluation.formulas import share
from framefold.parts import Array, Label
from framefold.parts.durations import NANOSECONDS


@dataclass(frozen=True)
class AlarmFigures:
    """At one budget of false alarms. With no labels, every window is taken to be healthy."""

    budget: float | str | None
    count: int
    """Separate alarms."""
    false_alarms: int
    """Those that a healthy window raised."""
    false_per_day: float | None
    """For one key. None without a time column."""
    healthy_share: float | None
    """The share of healthy windows that are in an alarm."""
    faulty_share: float | None
    """The same of windows that are mostly in a fault."""
    f1: float | None
    """Over those two kinds of window."""
    caught: int
    """Faults with a window that is in an alarm, other than a false one."""
    masked: int
    """Faults that were missed while a false alarm was on."""
    delay: float | None
    """The median, over those that were caught, from a fault's first row to the last row of the first such window."""

    @classmethod
    def of(cls, budget: float | str | None, folds: Sequence[Faults], alarms: Sequence[Array]) -> "AlarmFigures":
        verdicts = [fold.verdicts(each) for fold, each in zip(folds, alarms, strict=True)]
        raised, false, delays, masked = map(np.concatenate, zip(*verdicts, strict=True))
        on = np.concatenate(alarms)
        when_healthy = on[np.concatenate([fold.healthy for fold in folds])]
        when_faulty = on[np.concatenate([fold.faulty for fold in folds])]
        hits = when_faulty.sum()
        false_alarms = int((raised & false).sum())
        delays = delays[~np.isnan(delays)]
        return cls(
            budget=budget,
            count=int(raised.sum()),
            false_alarms=false_alarms,
            false_per_day=share(false_alarms, _healthy_days(folds)),
            healthy_share=share(when_healthy.sum(), len(when_healthy)),
            faulty_share=share(hits, len(when_faulty)),
            f1=share(2 * hits, hits + when_healthy.sum() + len(when_faulty)) if len(when_faulty) else None,
            caught=len(delays),
            masked=int(masked.sum()),
            delay=float(np.median(delays)) if len(delays) else None,
        )


@dataclass(frozen=True)
class Alarms(AlarmFigures):
    """The figures at the model's own budget, and what they were measured on."""

    faults: int
    """Unbroken stretches of a key's rows whose labels are faults."""
    fault_labels: list[Label]
    delay_unit: Literal["seconds", "rows"]
    healthy_days: float | None
    """Over all keys."""
    false_per_day_interval: list[float] | None
    """A 95% interval, on the assumption that false alarms come at random."""
    curve: list[AlarmFigures]
    """At each of a range of budgets, the strictest first."""

    @classmethod
    def measured(cls, folds: Sequence[Faults], health: Health) -> "Alarms":
        first = folds[0].fold
        assert first.alarm_rule is not None
        own = AlarmFigures.of(first.alarm_rule.part.budget, folds, [fold.windows["alarm"] for fold in folds])
        days = _healthy_days(folds)
        return cls(
            **vars(own),
            faults=sum(len(fold.firsts) for fold in folds),
            fault_labels=[first.dataset.classes[index] for index in np.flatnonzero(health.is_fault)],
            delay_unit="seconds" if first.pipeline.recipe.input.time else "rows",
            healthy_days=days or None,
            false_per_day_interval=[limit / days for limit in _poisson_interval(own.false_alarms)] if days else None,
            curve=[own if point.budget == own.budget else point for point in _curve(folds)],
        )


def _healthy_days(folds: Sequence[Faults]) -> float:
    return sum(fold.healthy_nanoseconds for fold in folds) / NANOSECONDS["d"]


def _poisson_interval(count: int) -> tuple[float, float]:
    """Garwood's 95% interval for the mean of a Poisson distribution, from one `count` that was drawn from it."""
    from scipy.special import gammaincinv  # slow to import

    return float(gammaincinv(count, 0.025)) if count else 0.0, float(gammaincinv(count + 1, 0.975))


def _curve(folds: Sequence[Faults]) -> Iterator[AlarmFigures]:
    """Over the budgets that every fold's rule could keep to."""
    folds = [each for each in folds if len(each.windows)]
    by_budget: defaultdict[float | str, list[Array]] = defaultdict(list)
    for each in folds:
        rule = each.fold.alarm_rule
        assert rule is not None
        withheld = np.isin(each.windows["reason"], each.fold.pipeline.context.input_faults)
        for budget, alarms in rule.part.at_budgets(rule.fitted, each.windows["anomaly"], withheld, each.chains):
            by_budget[budget].append(alarms)
    return (AlarmFigures.of(budget, folds, alarms) for budget, alarms in by_budget.items() if len(alarms) == len(folds))
