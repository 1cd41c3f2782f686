"""The small charts of a report."""

from statistics import NormalDist
from typing import Any

import numpy as np

from framefold.evaluation.alarm_summary import budget_name
from framefold.evaluation.alarms import Alarms
from framefold.evaluation.formulas import Reliability, Tradeoff
from framefold.evaluation.report.lengths import Lengths
from framefold.evaluation.report.plotting import BLUE, GREY, RED, figure, models
from framefold.evaluation.wording import number

_RATES = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8)
_CURVE_POINTS = 300
_GUIDE = {"line_color": GREY, "line_dash": "dashed"}
_SHARES = (-0.03, 1.03)


def reliability(bins: Reliability) -> Any:
    plot = _chart("confidence", "accuracy", x_range=_SHARES, y_range=_SHARES)
    plot.line([0, 1], [0, 1], **_GUIDE)
    sizes = np.sqrt(16 + 300 * np.sqrt(bins.windows / bins.windows.sum()))
    dots = plot.scatter("confidence", "accuracy", size="size", color=BLUE, source=bins._asdict() | {"size": sizes})
    _explain(plot, dots, "@accuracy{0.0%} of @windows{0,0} windows, at @confidence{0.0%} sure")
    plot.axis.formatter = _percent()
    return plot


def lengths(curve: Lengths) -> Any:
    limits = max(0.0, min(curve.accuracies) - 0.05), min(1.005, max(curve.accuracies) + 0.05)
    plot = _chart(f"window length ({curve.unit})", "accuracy", x_axis_type="log", y_range=limits)
    plot.line(curve.lengths, curve.accuracies, color=BLUE, line_width=2)
    _explain(plot, plot.scatter(curve.lengths, curve.accuracies, size=7, color=BLUE), "@y{0.0%}")
    if curve.evaluated:
        plot.add_layout(models.Span(location=curve.evaluated, dimension="height", **_GUIDE))
    _mark(plot.xaxis, {each: f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in curve.lengths})
    plot.yaxis.formatter = _percent()
    return plot


def tradeoff(curve: Tradeoff) -> Any:
    """On normal deviate scales, where Gaussian scores make a straight line."""
    low, high = _RATES[0] / 10, 0.9

    def deviates(rates: Any) -> list[float]:
        return list(map(NormalDist().inv_cdf, np.clip(rates, low, high)))

    accepts, rejects = curve
    # Thin the curve to points that are evenly spread along it, each with the corner before it.
    along = np.log((rejects + low) / (accepts + low))
    kept = np.searchsorted(along, np.linspace(along[0], along[-1], _CURVE_POINTS)).clip(max=len(along) - 1)
    kept = np.union1d(kept, np.maximum(kept - 1, 0))
    ends = deviates([low, high])
    equal = deviates([curve.equal_error_rate])
    limits = ends[0] - 0.1, ends[1]
    plot = _chart("false accepts", "false rejects", x_range=limits, y_range=limits)
    plot.line(ends, ends, **_GUIDE)
    plot.line(deviates(accepts[kept]), deviates(rejects[kept]), color=BLUE, line_width=2)
    plot.scatter(equal, equal, size=8, color=BLUE)
    _mark(plot.axis, {place: f"{100 * rate:g}%" for place, rate in zip(deviates(_RATES), _RATES, strict=True)})
    return plot


def faults_caught(alarms: Alarms) -> Any:
    plot = _against_false_alarms(alarms, "faults caught", [point.caught / alarms.faults for point in alarms.curve])
    plot.y_range = models.Range1d(*_SHARES)
    plot.yaxis.formatter = _percent()
    return plot


def delays(alarms: Alarms) -> Any:
    heights = [np.nan if point.delay is None else point.delay for point in alarms.curve]
    plot = _against_false_alarms(alarms, f"median delay ({alarms.delay_unit})", heights)
    plot.y_range.start = 0
    return plot


def _against_false_alarms(alarms: Alarms, y_label: str, heights: list[float]) -> Any:
    """The scale is logarithmic, but for the step from none to one."""
    days = alarms.healthy_days or 1
    places = np.arcsinh([point.false_alarms for point in alarms.curve])
    plot = _chart("false alarms a day" if alarms.healthy_days else "false alarms", y_label)
    plot.line(places, heights, color=BLUE, line_width=2)
    is_own = [point.budget == alarms.budget for point in alarms.curve]
    source = {
        "x": places,
        "y": heights,
        "budget": list(map(budget_name, alarms.curve)),
        "colour": np.where(is_own, RED, BLUE).tolist(),
        "size": np.where(is_own, 12, 7),
    }
    _explain(plot, plot.scatter("x", "y", size="size", color="colour", source=source), "budget @budget")
    first = np.ceil(np.log10(1 / days))
    rates = [0, *10 ** np.arange(first, first + 9)]
    _mark(plot.xaxis, {float(np.arcsinh(rate * days)): number(rate) for rate in rates})
    return plot


def _chart(x_label: str, y_label: str, **options: Any) -> Any:
    return figure(height=290, sizing_mode="stretch_width", x_axis_label=x_label, y_axis_label=y_label, **options)


def _explain(plot: Any, dots: Any, template: str) -> None:
    plot.add_tools(models.HoverTool(renderers=[dots], tooltips=template))


def _percent() -> Any:
    return models.NumeralTickFormatter(format="0%")


def _mark(axes: Any, labels: dict[float, str]) -> None:
    axes.ticker = list(labels)
    axes.major_label_overrides = labels
