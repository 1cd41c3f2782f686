"""The report's page. It loads nothing, and a browser runs no script in it but those that it was written with."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from framefold._support.markup import Html, tag
from framefold.evaluation import summary
from framefold.evaluation.metrics import Metrics
from framefold.evaluation.report import charts
from framefold.evaluation.report.lengths import by_length
from framefold.evaluation.report.mistakes import mistake_cards, worst_mistakes
from framefold.evaluation.report.plotting import Figures
from framefold.evaluation.report.strongest_alarms import alarm_cards, strongest_alarms
from framefold.evaluation.report.viewer import viewer
from framefold.parts import Array

_MOST_CLASSES = 100


def page(result: Metrics, title: str, warnings: Sequence[str], column_means: Array) -> str:
    figures = Figures()
    mistakes = worst_mistakes(result.folds)
    alarms = strongest_alarms(result.fold_faults)
    data = viewer(result, [*alarms, *(mistake.place for mistake in mistakes)], figures)
    headline = (
        tag("div", each.name, tag("b", each.value), tag("small", each.meaning)) for each in summary.figures(result)
    )
    sections = [
        tag("h1", title),
        summary.warnings_html(warnings),
        tag("div", *headline, class_="figures"),
        _section("The data", *data),
        tag("div", *_charts(result, figures), *_tables(result), class_="beside"),
        _section("Strongest alarms", *alarm_cards(result.folds, alarms, column_means)),
        _section("Worst mistakes", *mistake_cards(mistakes, column_means)),
        tag("details", tag("summary", "Recipe"), tag("pre", result.folds[0].pipeline.recipe.to_toml())),
    ]
    scripts = [*figures.scripts(), *([_asset("viewer.js")] if data else [])]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", **{"http-equiv": "Content-Security-Policy"}, content=_policy(scripts)),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(_asset("page.css"))),
    )
    body = tag("body", *sections, *(tag("script", Html(script)) for script in scripts))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _policy(scripts: Sequence[str]) -> str:
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src {allowed}"


def _section(title: str, *contents: Html) -> Html | None:
    return tag("section", tag("h2", title), *contents) if contents else None


def _tables(result: Metrics) -> Iterator[Html | None]:
    if result.per_class:
        yield _section("Confusion", summary.confusion_html(result))
        yield _section("Classes", summary.classes_html(result, _MOST_CLASSES))
    elif len(result.folds[0].pipeline.classes) > 1:
        yield _section("Decisions", summary.decided_html(result, _MOST_CLASSES))


def _charts(result: Metrics, figures: Figures) -> Iterator[Html | None]:
    def chart(title: str, plot: Any, caption: str) -> Html | None:
        return _section(title, tag("figure", figures.place(plot, title), tag("figcaption", caption)))

    if (alarms := result.alarms) and alarms.faults and len(alarms.curve) > 1:
        meaning = "Each dot is a budget of false alarms, and the red one is the model's own."
        yield chart("Faults caught", charts.faults_caught(alarms), meaning)
        if any(point.delay is not None for point in alarms.curve):
            yield chart("Delay", charts.delays(alarms), "From a fault's start to its alarm, over the faults caught.")
    if budgets := summary.alarm_curve_html(result):
        yield _section("Budgets", budgets)
    if not result.per_class:
        return
    if len(result.reliability.windows):
        meaning = "Honest confidence lies on the diagonal, and too much of it below. Larger dots hold more windows."
        yield chart("Reliability", charts.reliability(result.reliability), meaning)
    curve = by_length(result.folds, result.outcomes)
    if len(curve.lengths) > 1:
        yield chart("Window length", charts.lengths(curve), curve.meaning)
    if result.verifies and result.tradeoff:
        meaning = "The DET curve, as if every window claimed every class. The dot is the equal error rate."
        yield chart("Verification", charts.tradeoff(result.tradeoff), meaning)
