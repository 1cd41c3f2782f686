"""The method that a draft starts from: the one that is usually best for its kind of data. Nothing else chooses one."""

import pyarrow.compute as pc

from framefold.training.drafting.columns import Column
from framefold.training.drafting.document import Choice, Table

_LEAST_FILTERED_ROWS = 8
_LEAST_ALARM_WINDOWS = 40
"""Fewer may not show a budget of 1%."""


def for_numbers(
    columns: list[str], *, window_rows: int, is_signal: bool, has_holes: bool, has_classes: bool, rows: int
) -> dict[str, Table]:
    """`is_signal` if the order of rows has a shape, and `has_holes` if many of them lack a reading."""
    is_signal = is_signal and not has_holes
    plain = {"kind": Choice("numeric"), "columns": Choice(columns)}
    if not has_classes:
        deltas = {"deltas": Choice(1, "also how fast each reading changes")} if is_signal and window_rows > 1 else {}
        can_alarm = rows >= _LEAST_ALARM_WINDOWS * max(window_rows, 1)
        scored = {"scorer": {"kind": Choice("gaussian", "a model of what is usual")}}
        described = {"accumulator": {"kind": Choice("moments", "it judges each column by the readings that it has")}}
        return {
            "frames": plain | deltas,
            **(described if has_holes and can_alarm else scored),
            "decision": _alarm() if can_alarm else _unknown(),
        }
    if is_signal and window_rows >= _LEAST_FILTERED_ROWS:
        frames = {"kind": Choice("filters", "usually the best on signals"), "columns": Choice(columns)}
        return {"frames": frames, "accumulator": {"kind": Choice("pooling", "how each filter responds over a window")}}
    if window_rows == 1 and not has_holes:
        return {"frames": plain, "scorer": {"kind": Choice("linear", "a plain model, as each row stands alone")}}
    return {
        "frames": plain,
        "scorer": {"kind": Choice("naive_bayes", "on slow, sparse or few rows, a plain model is usually the best")},
        "accumulator": {"kind": Choice("logprob_sum", "adds up the evidence of a window's rows")},
    }


def for_text(columns: list[Column], *, is_documents: bool, has_classes: bool) -> dict[str, Table]:
    first = columns[0]
    if first.is_tokens or (not is_documents and len(columns) == 1):
        frames = {"kind": Choice("tokens", "each value is taken as it is"), "column": Choice(first.name)}
    elif not is_documents:
        frames = {"kind": Choice("categorical"), "columns": Choice([column.name for column in columns])}
    elif pc.string_is_ascii(first.values).false_count > len(first) / 3:
        frames = {"kind": Choice("characters", "they suit any script"), "column": Choice(first.name)}
    else:
        frames = {"kind": Choice("words", 'or "characters"'), "column": Choice(first.name)}
    if has_classes and is_documents:
        bag = {"kind": Choice("bow", "usually the best on documents"), "weighting": Choice("tfidf")}
        return {"frames": frames, "accumulator": bag}
    counted = {"frames": frames, "scorer": {"kind": Choice("naive_bayes", "how often each token comes")}}
    return counted if has_classes else counted | {"decision": _unknown()}


def for_events(column: str, *, has_classes: bool) -> dict[str, Table]:
    """For the templates of a raw log."""
    # In a mean over the window, single events would only dilute the runs that a wrong order breaks.
    ngrams = Choice([1, 2] if has_classes else [2, 3], "runs of events show their order")
    frames = {"kind": Choice("tokens"), "column": Choice(column), "ngrams": ngrams}
    parts = {"frames": frames, "scorer": {"kind": Choice("naive_bayes", "how often each comes")}}
    if has_classes:
        return parts
    rule = {"kind": "alarm", "false_alarms": 0.01, "clear_after": 0, "carry": False}
    return parts | {"decision": {"rules": Choice([rule], "judges each window alone, and flags 1% of normal ones")}}


def _alarm() -> Table:
    rules = [{"kind": "alarm", "false_alarms": 0.01}]
    return {"rules": Choice(rules, 'it flags what is unlike the log; false_alarms may be a rate, such as "1/d"')}


def _unknown() -> Table:
    return {"rules": Choice([{"kind": "unknown"}], "with no classes to tell apart, it flags what is unlike the log")}
