"""Bokeh: the look that all figures share, and the scripts that draw them with no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from framefold._support.extras import extra
from framefold._support.markup import Html, tag

with extra("report"):
    from bokeh import models, plotting
    from bokeh.embed import components
    from bokeh.util.paths import static_path

__all__ = ["BLUE", "GREY", "RED", "Figures", "figure", "models"]

BLUE, GREY, RED = "#0072b2", "#999999", "#d62020"


def figure(**options: Any) -> Any:
    """No figure is given a user's text, which Bokeh could take for a formula. The page puts that beside it."""
    plot = plotting.figure(tools=[], toolbar_location=None, outline_line_color=None, **options)
    plot.grid.grid_line_color = "#eeeeee"
    for axis in plot.axis:
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None)
        axis.update(axis_line_color=GREY, major_tick_line_color=GREY)
    return plot


class Figures:
    """Those of one page."""

    def __init__(self) -> None:
        self._plots: list[Any] = []

    def place(self, plot: Any, description: str) -> Html:
        """The element that it will be drawn in."""
        self._plots.append(plot)
        return tag("div", id=f"figure-{plot.id}", role="img", class_="plot", **{"aria-label": description})

    def scripts(self) -> Sequence[str]:
        """Bokeh itself, and a script that draws the figures."""
        if not self._plots:
            return []
        drawing, roots = components(self._plots, wrap_script=False, wrap_plot_info=False)
        for root in roots:
            drawing = drawing.replace(root.elementid, f"figure-{root.id}")
        return [(Path(static_path()) / "js" / "bokeh.min.js").read_text("utf-8"), drawing]
