"""The result of an evaluation: its metrics, its warnings, and the ways to show them."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from framefold._support.atomic import written_whole
from framefold.errors import FramefoldWarning
from framefold.evaluation import alarm_summary, summary
from framefold.evaluation.metrics import Metrics
from framefold.evaluation.predictions import Predictions
from framefold.parts import Array
from framefold.pipeline.input_check.log import report

_MOST_LISTED_CLASSES = 2000
_FIGURES = (
    *("windows", "accuracy", "interval", "resampled", "clusters", "macro_f1", "log_loss", "calibration_error"),
    *("undecided", "reasons", "decided_accuracy", "equal_error_rate"),
    *("false_accepts", "false_rejects", "rows_used", "cost"),
)


class Evaluation(Metrics):
    """Made by `Model.evaluate` and `cross_validate`. A figure that does not apply is None, never NaN.

    An undecided window counts as wrong, but `unknown` is the right answer for a class that the model lacks.

    >>> from framefold.testing.samples import sensor_log, sensor_model
    >>> result = sensor_model().evaluate(sensor_log("efgh"))
    >>> result.accuracy, result.per_class["busy"].windows
    (1.0, 40)
    """

    def __init__(
        self, folds: Sequence[Predictions], data_warnings: Sequence[str], column_means: Array, healthy: Any = None
    ) -> None:
        """`column_means` are those of training, by which the report explains mistakes."""
        super().__init__(folds, healthy)
        self._column_means = column_means
        self.input_faults = tuple(fault for fold in folds for fault in fold.input_faults)
        """The ways in which a key's column was unlike training, and so got no label."""
        self.warnings = [*data_warnings, *([report(self.input_faults)] if self.input_faults else [])]
        """Reasons to doubt the figures."""
        self.warnings += alarm_summary.doubts(self.alarms)
        for message in self.warnings:
            warnings.warn(message, FramefoldWarning, stacklevel=3)

    def save_report(self, path: str | os.PathLike[str], title: str = "Evaluation") -> None:
        """Write one self-contained HTML page. It needs `pip install 'framefold[report]'`.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> result = sensor_model().evaluate(sensor_log("efgh"))
        >>> result.save_report("report.html", title="Pumps")
        """
        from framefold.evaluation.report.page import page  # Bokeh is an extra

        text = page(self, title, self.warnings, self._column_means)
        with written_whole(path) as file:
            file.write(text.encode(errors="replace"))

    def to_dict(self) -> dict[str, Any]:
        """All the figures, as data that JSON can hold. Past 2,000 classes, the confusion matrix is None.

        >>> from framefold.testing.samples import sensor_log, sensor_model
        >>> result = sensor_model().evaluate(sensor_log("efgh"))
        >>> result.to_dict()["confusion"]
        [[40, 0, 0], [0, 40, 0]]
        """
        has_confusion = self.per_class and len(self.classes) <= _MOST_LISTED_CLASSES
        return {name: getattr(self, name) for name in _FIGURES} | {
            "interval": self.interval and list(self.interval),
            "decided": [{"class": label, "windows": count} for label, count in self.decided.items()],
            "changes": self.changes and asdict(self.changes),
            "alarms": self.alarms and asdict(self.alarms),
            "classes": self.classes,
            "per_class": [{"class": label, **figures._asdict()} for label, figures in self.per_class.items()],
            "confusion": self.confusion.tolist() if has_confusion else None,
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        alarms = "".join(f"{each.name.lower()} {each.value}, " for each in alarm_summary.headline(self.alarms))
        if self.interval is None:
            return f"<framefold.Evaluation {alarms}{self.windows:,} windows>"
        low, high = self.interval
        return (
            f"<framefold.Evaluation accuracy {self.accuracy:.1%} ({low:.1%} to {high:.1%}), "
            f"macro F1 {self.macro_f1:.1%}, {alarms}{self.windows:,} windows>"
        )

    def _repr_html_(self) -> str:
        return summary.notebook_html(self, self.warnings)
