"""The small charts of a report."""

from statistics import NormalDist
from typing import Any

import numpy as np

from framefold.evaluation.formulas import Reliability, Tradeoff
from framefold.evaluation.report.lengths import Lengths
from framefold.evaluation.report.plotting import BLUE, GREY, figure, models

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


def _chart(x_label: str, y_label: str, **options: Any) -> Any:
    return figure(height=290, sizing_mode="stretch_width", x_axis_label=x_label, y_axis_label=y_label, **options)


def _explain(plot: Any, dots: Any, template: str) -> None:
    plot.add_tools(models.HoverTool(renderers=[dots], tooltips=template))


def _percent() -> Any:
    return models.NumeralTickFormatter(format="0%")


def _mark(axes: Any, labels: dict[float, str]) -> None:
    axes.ticker = list(labels)
    axes.major_label_overrides = labels
