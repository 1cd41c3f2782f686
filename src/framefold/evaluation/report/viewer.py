"""The part of the page that shows the data. Its figures start empty, and `viewer.js` fills them from the drawings."""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from framefold._support.markup import Html, tag
from framefold._text import shortened
from framefold.evaluation.metrics import Metrics
from framefold.evaluation.predictions import Predictions
from framefold.evaluation.report.drawings import allowances, drawing
from framefold.evaluation.report.marks import mark_of_window, marks_of
from framefold.evaluation.report.plotting import BLUE, GREY, RED, Figures, figure, models
from framefold.evaluation.report.signals import Signal, most_telling, signals_of
from framefold.evaluation.report.timelines import Place, Timeline, worst_timelines
from framefold.evaluation.wording import percent

_CLASS_COLOURS = "#4477aa #66ccee #228833 #ccbb44 #aa3377 #ee9944 #332288 #99dd99 #ffaabb #8c613c #44aa99 #bb99ee"
_OTHER, _UNDECIDED = "#aaaaaa", "#222222"
_MOST_NAMED_CLASSES = 2000
_YEAR = 365 * 86_400 * 10**9
"""Times within this of 1970 count from a start, and are no dates."""
_SIDES = ("left", "right", "top", "bottom")
_PALE = "#7fb8d8"
_BUTTONS = {"earlier": "◀ Earlier", "later": "Later ▶", "closer": "Zoom in", "wider": "Zoom out", "whole": "Show all"}
_HOW = (
    "Choose a key, then drag across the plots to zoom. A line is the readings themselves, and a pale block is the "
    "range of several rows. Gaps are left blank."
)


class _Scale(NamedTuple):
    """How the axis is numbered."""

    kind: str
    """"datetime" or "linear"."""
    unit: float
    """How many nanoseconds or rows make 1."""
    name: str

    @classmethod
    def of(cls, fold: Predictions) -> "_Scale":
        recipe = fold.pipeline.recipe
        if not recipe.input.time:
            return cls("linear", 1, "row")
        if recipe.input.elapsed or np.abs(fold.dataset.times[fold.dataset.offsets[:-1]]).max() < _YEAR:
            return cls("linear", 1e9, "seconds")
        return cls("datetime", 1e6, "time (UTC)" if fold.dataset.row_schema.types["time"].tz else "time")


def viewer(result: Metrics, featured: Sequence[Place], figures: Figures) -> list[Html]:
    """The `featured` decisions can be reached from elsewhere on the page. Documents have nothing to show."""
    folds = result.folds
    timelines, total = worst_timelines(result, featured)
    if not timelines:
        return []
    fold = timelines[0].predictions
    all_signals = signals_of(fold)
    signals = most_telling(fold, all_signals)
    bands = _bands_of(folds)
    colours = _colours(folds)
    scale = _Scale.of(fold)
    data = {
        "scale": scale._asdict(),
        "bands": bands,
        "colours": {"-1": _UNDECIDED, "other": _OTHER, "flag": RED} | {str(index): colours[index] for index in colours},
        "classes": {-1: "(undecided)"} | dict(enumerate(map(shortened, fold.dataset.classes[:_MOST_NAMED_CLASSES]))),
        "timelines": list(_drawings(timelines, signals, featured)),
    }
    packed = gzip.compress(json.dumps(data, separators=(",", ":"), allow_nan=False).encode(), 6, mtime=0)
    remarks = [_HOW]
    if total > len(timelines):
        remarks.append(f"These are the {len(timelines)} worst of {total:,} keys.")
    if len(all_signals) > len(signals):
        remarks.append(f"Of {len(all_signals):,} columns, these {len(signals)} differ most between decisions.")
    if len(fold.dataset) < fold.dataset.rows_read and len(folds) == 1:
        remarks.append("Rows outside the sample are blank too.")
    return [
        tag("p", " ".join(remarks)),
        tag("noscript", "The plots need JavaScript."),
        tag("div", tag("table", *map(_key_line, timelines)), id="keys"),
        _controls(),
        _legend(fold, colours) if bands != ["alarm"] else Html(),
        tag(
            "div",
            *_panels(figures, scale, bands, [signal.name for signal in signals]),
            id="panels",
            **{"data-drawings": base64.b64encode(packed).decode()},
        ),
    ]


def _drawings(timelines: Sequence[Timeline], signals: Sequence[Signal], featured: Sequence[Place]) -> Iterator[Any]:
    """The marks of featured decisions come last, and are not listed."""
    for timeline, most in zip(timelines, allowances(timelines, len(signals)), strict=True):
        own = {
            number: mark_of_window(timeline, int(np.searchsorted(timeline.window_numbers, place.window)))
            for number, place in enumerate(featured)
            if place.fold == timeline.fold and place.window in timeline.window_numbers
        }
        yield drawing(timeline, signals, [*marks_of(timeline), *own.values()], most) | {"featured": list(own)}


def _bands_of(folds: Sequence[Predictions]) -> list[str]:
    says_something = any(len(fold.pipeline.classes) > 1 or (fold.outcomes["label"] < 0).any() for fold in folds)
    applies = {
        "truth": any(fold.has_labels for fold in folds),
        "decision": says_something or folds[0].alarm_rule is None,
        "wrong": any(fold.mistaken.any() for fold in folds),
        "alarm": folds[0].alarm_rule is not None,
    }
    return [name for name, is_shown in applies.items() if is_shown]


def _colours(folds: Sequence[Predictions]) -> dict[int, str]:
    """For the commonest classes."""
    classes = np.concatenate([fold.outcomes[side] for fold in folds for side in ("truth", "label")])
    counts = np.bincount(classes[classes >= 0], minlength=len(folds[0].dataset.classes))
    counts += sum(np.bincount(fold.dataset.labels + 1, minlength=len(counts) + 1)[1:] > 0 for fold in folds)
    palette = _CLASS_COLOURS.split()
    commonest = np.argsort(-counts, kind="stable")[: min(len(palette), np.count_nonzero(counts))]
    return dict(zip(sorted(commonest.tolist()), palette, strict=False))


def _legend(fold: Predictions, colours: dict[int, str]) -> Html:
    entries = [(shortened(fold.dataset.classes[index]), colour) for index, colour in colours.items()]
    if len(fold.dataset.classes) > len(colours) == len(_CLASS_COLOURS.split()):
        entries.append(("(other classes)", _OTHER))
    entries.append(("(undecided)", _UNDECIDED))
    swatches = (tag("span", tag("i", style=f"background:{colour}"), name) for name, colour in entries)
    return tag("p", *swatches, class_="legend")


def _key_line(timeline: Timeline) -> Html:
    windows = timeline.predictions.outcomes[timeline.window_numbers]
    facts = []
    if timeline.predictions.classifies:
        correct = windows["correct"][windows["evaluated"]]
        facts.append(f"{percent(correct.mean())} right" if len(correct) else "")
    if timeline.predictions.alarm_rule:
        alarms = len(timeline.alarm_spans()[0])
        facts.append(f"{alarms:,} alarm{'s' * (alarms != 1)}")
    facts.append(f"{len(timeline):,} rows")
    name = tag("button", shortened(timeline.name, 28), title=timeline.name, type="button")
    return tag("tr", tag("th", name), tag("td", tag("canvas")), *(tag("td", fact) for fact in facts))


def _controls() -> Html:
    marks = tag("select", id="marks", **{"aria-label": "Go to a mistake or an alarm"})
    buttons = (tag("button", words, id=name, type="button") for name, words in _BUTTONS.items())
    return tag("div", tag("h3", id="shown"), marks, *buttons, class_="controls")


def _panels(figures: Figures, scale: _Scale, bands: Sequence[str], columns: Sequence[str]) -> Iterator[Html]:
    """They share one range of time, whose axis is under the last."""
    times = models.Range1d(0, 1, name="times")
    crosshair = models.Span(dimension="height", line_color=GREY)

    def panel(height: int, heights: Any) -> Any:
        plot = figure(x_range=times, y_range=heights, x_axis_type=scale.kind, frame_height=height)
        plot.update(sizing_mode="stretch_width", min_border_left=72, min_border_right=12, min_border_top=16)
        plot.update(min_border_bottom=4)
        plot.add_tools(zoom := models.BoxZoomTool(dimensions="width"), models.CrosshairTool(overlay=crosshair))
        plot.toolbar.active_drag = zoom
        plot.xaxis.visible = False
        plot.yaxis.ticker.desired_num_ticks = 3
        return plot

    panels = [("", _with_bands(panel(18 * len(bands), models.Range1d(len(bands), 0)), bands))]
    if "alarm" in bands:
        panels.append(("anomaly score", _with_trace(panel(80, models.Range1d()), "anomaly", RED)))
    for number, name in enumerate(columns):
        height = 64 if len(columns) > 3 else 120
        panels.append((name, _with_trace(panel(height, models.Range1d()), f"signal {number}", BLUE)))
    _show_axis(panels[-1][1], scale)
    for name, plot in panels:
        caption = tag("bdi", shortened(name, 60), title=shortened(name, 200))
        yield tag("div", caption, figures.place(plot, name or ", ".join(bands)))


def _with_bands(plot: Any, bands: Sequence[str]) -> Any:
    source = _source("bands", *_SIDES, "colour", "name")
    quads = plot.quad(*_SIDES, color="colour", source=source)
    plot.add_tools(models.HoverTool(renderers=[quads], tooltips="@name", point_policy="follow_mouse"))
    plot.yaxis.ticker = [place + 0.5 for place in range(len(bands))]
    plot.yaxis.major_label_overrides = {place + 0.5: name for place, name in enumerate(bands)}
    plot.yaxis[0].update(axis_line_color=None, major_tick_line_color=None)
    plot.ygrid.visible = False
    return plot


def _with_trace(plot: Any, name: str, colour: str) -> Any:
    plot.y_range.name = f"{name} heights"
    plot.quad(*_SIDES, color=_PALE, source=_source(f"{name} blocks", *_SIDES))
    plot.line("x", "y", color=colour, source=_source(f"{name} line", "x", "y"))
    plot.scatter("x", "y", size=3, color=colour, source=_source(f"{name} dots", "x", "y"))
    return plot


def _show_axis(plot: Any, scale: _Scale) -> None:
    plot.xaxis[0].update(visible=True, axis_label=scale.name)
    if scale.kind == "linear":
        plot.xaxis.formatter = models.NumeralTickFormatter(format="0,0.[000000]")
        return
    clock = dict.fromkeys(("seconds", "minsec"), "%H:%M:%S") | dict.fromkeys(("minutes", "hourmin", "hours"), "%H:%M")
    fine = {"microseconds": "%H:%M:%S.%f", "milliseconds": "%H:%M:%S.%3N"}
    plot.xaxis.formatter = models.DatetimeTickFormatter(
        **fine, **clock, days="%d %b", months="%b %Y", boundary_scaling=False, context="%Y-%m-%d", context_which="start"
    )


def _source(name: str, *columns: str) -> Any:
    return models.ColumnDataSource({column: [] for column in columns}, name=name)
