"""What the log says of the rows that come."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from framefold import Stream
from framefold._support.serve_log import log
from framefold._text import repeats_and_gaps
from framefold.connectors.serving.gap_reports import GapReports
from framefold.connectors.serving.key_reports import KeyReports

_REPORT_SECONDS = 60


class Reports:
    """The stream is given to each call, as the service may have made it anew."""

    def __init__(self, stream: Stream) -> None:
        needs = stream.recipe.for_messages(stream.needs)
        self._watched_columns = [name for name, need in needs.items() if need.is_feature and not need.is_channel]
        """The readings that have not yet been reported as absent."""
        self._faults: set[tuple[str | None, str, str]] = set()
        self._keys = KeyReports()
        self._totals: list[str] = []
        self._totals_at = time.monotonic()
        self._gaps = GapReports()

    def after_push(self, stream: Stream, rows: pa.RecordBatch, decisions: Sequence[pa.RecordBatch]) -> None:
        self._report_absent_columns(rows)
        if any(each["reason"].null_count < len(each) for each in decisions):
            self._report_input_faults(stream)

    @contextmanager
    def closing_keys(self, stream: Callable[[], Stream]) -> Iterator[None]:
        """Wrap the closing of keys in this, to log their unreported gaps before those counts are freed."""
        self._gaps.look(stream())
        yield
        self._gaps.report_closed(stream())

    def now_and_then(self, stream: Stream) -> None:
        self._keys.now_and_then(stream)
        self._gaps.now_and_then(stream)
        if time.monotonic() > self._totals_at + _REPORT_SECONDS:
            self._totals_at = time.monotonic()
            self._report_totals(stream)

    def on_stopping(self, stream: Stream) -> None:
        self._keys.on_stopping(stream)
        self._gaps.report_all(stream)
        self._report_totals(stream)

    def _report_totals(self, stream: Stream) -> None:
        """Those of repeats and gaps since the state was new, if they have changed."""
        stats = stream.stats
        sentences = repeats_and_gaps(stats.repeated, stats.gaps)
        if sentences and sentences != self._totals:
            log.warning("%s", " ".join(sentences))
        self._totals = sentences

    def _report_input_faults(self, stream: Stream) -> None:
        for fault in stream.stats.input_faults:
            if (kind := (fault.key, fault.column, fault.reason)) not in self._faults:
                self._faults.add(kind)
                log.warning("Input unlike training gets no label: %s.", fault)

    def _report_absent_columns(self, rows: pa.RecordBatch) -> None:
        """A misspelt field would pass for a reading that is always missing."""
        for name in [name for name in self._watched_columns if len(rows) and rows[name].null_count == len(rows)]:
            self._watched_columns.remove(name)
            log.warning('Rows lack "%s", which counts as missing. If it has another name, give --column.', name)
