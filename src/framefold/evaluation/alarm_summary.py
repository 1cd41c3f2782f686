"""The figures of alarms in words and tables."""

from collections.abc import Iterator

from framefold._text import first_few, shortened
from framefold.evaluation.alarms import AlarmFigures, Alarms
from framefold.evaluation.wording import Figure, number, percent

_MOST_NAMED = 4


def headline(alarms: Alarms | None) -> Iterator[Figure]:
    if alarms is None:
        return
    unit = " of windows" if isinstance(alarms.budget, float) else ""
    asked = "" if alarms.budget is None else f"; the budget is {budget_name(alarms)}{unit}"
    if alarms.false_per_day_interval:
        low, high = map(number, alarms.false_per_day_interval)
        meaning = f"for one key; {alarms.false_alarms:,} in {_duration(alarms)}, 95% interval {low} to {high}{asked}"
        yield Figure("False alarms a day", number(alarms.false_per_day), meaning)
    else:
        yield Figure("False alarms", f"{alarms.false_alarms:,}", f"raised by healthy windows{asked}")
    if alarms.faults:
        masked = f"; {alarms.masked:,} missed under a false alarm" if alarms.masked else ""
        yield Figure("Faults caught", f"{alarms.caught:,} of {alarms.faults:,}", _fault_labels(alarms) + masked)


def figures(alarms: Alarms | None) -> Iterator[Figure]:
    if alarms is None:
        return
    yield from headline(alarms)
    if not alarms.faults:
        yield Figure("In alarm", percent(alarms.healthy_share), "of windows; with no fault labelled, all are false")
        return
    yield Figure("Delay to alarm", number(alarms.delay), f"{alarms.delay_unit} (median)")
    healthy = f"of faulty windows, and {percent(alarms.healthy_share)} of healthy ones; F1 {percent(alarms.f1)}"
    yield Figure("In alarm", percent(alarms.faulty_share), healthy)


def curve_table(alarms: Alarms) -> tuple[list[str], list[list[str]]]:
    """The names of its columns, and its rows."""
    columns = {
        "budget": [budget_name(point) + " (now)" * (point.budget == alarms.budget) for point in alarms.curve],
        "false alarms": [f"{point.false_alarms:,}" for point in alarms.curve],
    }
    if alarms.healthy_days:
        columns["a day"] = [number(point.false_per_day) for point in alarms.curve]
    columns["healthy in alarm"] = [percent(point.healthy_share) for point in alarms.curve]
    if alarms.faults:
        columns["faults caught"] = [f"{point.caught:,}" for point in alarms.curve]
        columns[f"delay ({alarms.delay_unit})"] = [number(point.delay) for point in alarms.curve]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def doubts(alarms: Alarms | None) -> list[str]:
    if alarms and alarms.faults and alarms.healthy_share is None:
        advice = "Name any healthy labels with --healthy, or healthy=."
        return [f"No window is healthy, as {_fault_labels(alarms)} count as faults. {advice}"]
    return []


def budget_name(point: AlarmFigures) -> str:
    return f"{point.budget:g}" if isinstance(point.budget, float) else str(point.budget)


def _fault_labels(alarms: Alarms) -> str:
    return "rows labelled " + first_few([f'"{shortened(label)}"' for label in alarms.fault_labels], _MOST_NAMED)


def _duration(alarms: Alarms) -> str:
    days = alarms.healthy_days or 0.0
    unit, per_day = ("days", 1) if days >= 2 else ("hours", 24) if days >= 1 / 12 else ("minutes", 1440)
    return f"{number(days * per_day)} healthy {unit}"
