"""An evaluation in words and tables, for a terminal, a notebook and the report alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from framefold._support.markup import Html, boxed, table, tag
from framefold._text import shortened
from framefold.evaluation import alarm_summary
from framefold.evaluation.changes import Changes
from framefold.evaluation.metrics import Metrics
from framefold.evaluation.wording import Figure, percent
from framefold.parts import Array

CLASS_COLUMNS = ("class", "windows", "precision", "recall", "F1", "most often taken for")
DECIDED_COLUMNS = ("decision", "windows", "share")
_MOST_CONFUSED = 24


class Confusion(NamedTuple):
    """Part of a confusion matrix."""

    classes: Array
    """The indices of the classes that are shown, in order."""
    counts: Array
    """A row and a column for each of those, then a column for all other classes, and one for undecided."""


def figures(result: Metrics) -> Iterator[Figure]:
    """Those that apply."""
    yield from alarm_summary.figures(result.alarms)
    folds = f" in {len(result.folds)} folds" if len(result.folds) > 1 else ""
    yield Figure("Windows", f"{result.windows:,}", f"evaluated{folds}")
    if result.interval:
        low, high = map(percent, result.interval)
        resampled = f"resampling {result.resampled} ({result.clusters:,})"
        yield Figure("Accuracy", percent(result.accuracy), f"95% interval {low} to {high}, {resampled}")
        yield Figure("Macro F1", percent(result.macro_f1), "each class counts alike")
    if result.log_loss is not None:
        yield Figure("Log loss", f"{result.log_loss:.3f}", "nats")
    if result.calibration_error is not None:
        yield Figure("Calibration error", f"{result.calibration_error:.3f}", "mean gap between confidence and accuracy")
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result.reasons.items())
    rest = (
        f"; {percent(result.decided_accuracy)} of the rest are right"
        if result.undecided and result.decided_accuracy is not None
        else ""
    )
    yield Figure("Undecided", percent(result.undecided), reasons + rest)
    if result.changes:
        yield from _change_figures(result.changes)
    if result.verifies and result.equal_error_rate is not None:
        yield Figure("Equal error rate", percent(result.equal_error_rate), "one threshold on mean scores per frame")
    for name, value, meaning in (
        ("False accepts", result.false_accepts, "of false claims, at the model's own thresholds"),
        ("False rejects", result.false_rejects, "of true claims"),
        ("Rows used", result.rows_used, "before deciding"),
    ):
        if value is not None:
            yield Figure(name, percent(value), meaning)
    if result.cost is not None:
        yield Figure("Cost", f"{result.cost:.4g}", "the mean, for each action taken")


def _change_figures(changes: Changes) -> Iterator[Figure]:
    if changes.true_changes:
        delay = "-"
        if changes.delay is not None:
            delay = f"{changes.delay:,.4g}" if changes.delay < 1e3 else f"{changes.delay:,.0f}"
        missed = f"{changes.missed:,} of {changes.true_changes:,} true changes were missed"
        yield Figure("Delay", delay, f"{changes.delay_unit} (median); {missed}")
    rate = changes.false_changes_per_hour
    yield Figure("False changes", f"{changes.false_changes:,}", "" if rate is None else f"{rate:,.1f} per hour")


def class_rows(result: Metrics, most: int) -> tuple[list[tuple[str, ...]], str]:
    """Under `CLASS_COLUMNS`; and if the classes are too many, a remark that these are the worst."""
    labels = list(result.per_class)
    remark = ""
    if len(labels) > most:
        remark = f"These are the {most} of {len(labels):,} classes with the lowest F1."
        labels = sorted(labels, key=lambda label: result.per_class[label].f1)[:most]
    wrong = result.outcomes[~result.outcomes["correct"]]
    rows = []
    for label in labels:
        own = result.per_class[label]
        mistake = _commonest_mistake(result, wrong["label"][wrong["truth"] == result.classes.index(label)])
        rows.append((shortened(label), f"{own.windows:,}", *map(percent, (own.precision, own.recall, own.f1)), mistake))
    return rows, remark


def decided_rows(result: Metrics, most: int) -> list[tuple[str, str, str]]:
    """Under `DECIDED_COLUMNS`, the commonest labels first."""
    commonest = Counter(result.decided).most_common(most)
    return [(shortened(label), f"{count:,}", percent(count / result.windows)) for label, count in commonest]


def _commonest_mistake(result: Metrics, wrong_labels: Array) -> str:
    if not len(wrong_labels):
        return ""
    labels, counts = np.unique(wrong_labels, return_counts=True)
    label = labels[counts.argmax()]
    name = shortened(result.classes[label]) if label >= 0 else "(undecided)"
    return f"{name} ({counts.max():,})"


def most_confused(result: Metrics, most: int) -> Confusion:
    """Of the classes in the commonest mistakes, and then of other true classes, up to `most` in all."""
    truth = result.outcomes["truth"]
    label = result.outcomes["label"]
    classes = len(result.classes)
    mistaken = (label >= 0) & (label != truth)
    pairs, counts = np.unique(truth[mistaken].astype(np.int64) * classes + label[mistaken], return_counts=True)
    commonest_first = pairs[np.argsort(-counts, kind="stable")]
    in_mistakes = np.column_stack(np.divmod(commonest_first, classes)).ravel()
    ranked = dict.fromkeys([*in_mistakes.tolist(), *np.unique(truth).tolist()])
    shown = np.sort(list(ranked)[:most])

    others = len(shown)
    undecided = others + 1
    column_of = np.append(np.full(classes, others), undecided)
    column_of[shown] = np.arange(len(shown))
    matrix = np.zeros((len(shown) + 1, len(shown) + 2), np.int64)
    np.add.at(matrix, (column_of[truth], column_of[label]), 1)
    return Confusion(shown, matrix[:others])


def confusion_html(result: Metrics) -> Html:
    shown, matrix = most_confused(result, _MOST_CONFUSED)
    names = [shortened(result.classes[index], 24) for index in shown]
    titles = [*names, "(others)", "(undecided)"]
    columns = [column for column in range(len(titles)) if column < len(names) or matrix[:, column].any()]
    upright = "writing-mode:vertical-rl;text-orientation:sideways;rotate:180deg;margin:auto;white-space:nowrap"
    heads = (tag("th", tag("div", titles[column], style=upright), style="vertical-align:bottom") for column in columns)
    lines = [tag("tr", tag("th", "truth ↓ decision →", style="vertical-align:bottom;font-weight:400"), *heads)]
    for row, (name, counts) in enumerate(zip(names, matrix, strict=True)):
        cells = (_cell(counts[column], counts.sum(), column == row) for column in columns)
        lines.append(tag("tr", tag("th", name, style="text-align:right"), *cells))
    caption = None
    if len(shown) < len(result.per_class):
        caption = tag("caption", f"The {len(shown)} most confused of {len(result.classes):,} classes.")
    return tag("table", caption, *lines, class_="confusion")


def _cell(count: int, total: int, diagonal: bool) -> Html:
    if not count:
        return tag("td")
    colour = f"rgba({'86,180,233' if diagonal else '230,120,20'},{0.1 + 0.7 * (count / total) ** 0.5:.2f})"
    return tag("td", f"{count:,}", style=f"text-align:center;background:{colour}", title=percent(count / total))


def classes_html(result: Metrics, most: int) -> Html:
    rows, remark = class_rows(result, most)
    return tag("div", table(CLASS_COLUMNS, rows, "<>>>><"), tag("p", remark) if remark else None)


def decided_html(result: Metrics, most: int) -> Html:
    return table(DECIDED_COLUMNS, decided_rows(result, most), "<>>")


def alarm_curve_html(result: Metrics) -> Html | None:
    if not (result.alarms and result.alarms.curve):
        return None
    names, rows = alarm_summary.curve_table(result.alarms)
    return table(names, rows, "<" + ">" * (len(names) - 1))


def warnings_html(warnings: Sequence[str]) -> Html:
    style = "white-space:pre-line;border-left:4px solid #e69f00;padding:.3em .8em;background:rgba(230,159,0,.12)"
    return tag("div", *(tag("p", message, style=style) for message in warnings))


def notebook_html(result: Metrics, warnings: Sequence[str]) -> Html:
    headline = tag("div", table(None, figures(result), "<><"), alarm_curve_html(result))
    if not result.per_class:
        return boxed(warnings_html(warnings), headline, decided_html(result, _MOST_CONFUSED))
    return boxed(warnings_html(warnings), headline, classes_html(result, _MOST_CONFUSED), confusion_html(result))
