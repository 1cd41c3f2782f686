"""The service's counts, for Prometheus. However many keys and classes there are, the series are few."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, islice, repeat
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from framefold import Drift, FaultyKeys, FramefoldError, KeyFault

_COUNTERS = {
    "messages": "Messages read since the service started.",
    "lost_messages": "Messages that an MQTT broker was seen to drop since the service started.",
    "rows": "Rows that reached the stream.",
    "repeated_rows": "Rows that their serial showed to be repeats.",
    "missing_readings": "Readings that were absent, null, NaN or infinite.",
    "decisions": "Decisions made.",
}
_GAUGES = {
    "keys": "Live keys.",
    "waiting_rows": "Rows waiting for the lateness to pass.",
    "waiting_messages": "Messages that are stored, and not yet decided on.",
    "gaps": "Serials that were skipped, and have not come since.",
    "state_bytes": "Bytes of state, over all keys.",
    "connected": "1 if the source is connected.",
}
_MOST_LABELS, _OTHERS = 100, "(others)"
"""Classes after the first so many share one series."""


class _Counts(Collector):
    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read

    def collect(self) -> Iterator[Any]:
        counts = self._read()
        for family, helps in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            yield from (family(f"framefold_{name}", text, counts[name]) for name, text in helps.items())
        yield _counter("dead_letters", "Dead letters since it started.", ["cause"], counts["dead_letters"].items())
        yield from _of_decisions(counts)
        yield from _of_drift(counts["drift"])
        yield from _of_keys(counts["faulty_keys"], counts["key_faults"])


def _of_decisions(counts: dict[str, Any]) -> Iterator[Any]:
    names = chain(map(str, islice(counts["labels"], _MOST_LABELS)), repeat(_OTHERS))
    labels = zip(names, counts["labels"].values(), strict=False)
    yield _counter("labels", "Decisions that have a label.", ["label"], labels)
    yield _counter("undecided", "Decisions that have no label.", ["reason"], counts["reasons"].items())
    yield CounterMetricFamily("framefold_alarms", "Separate alarms raised.", counts["alarms"])
    bins, total = counts["confidence"]
    edges = [*(str(edge / len(bins)) for edge in range(1, len(bins) + 1)), "+Inf"]
    buckets = list(zip(edges, accumulate([*bins, 0]), strict=True))
    yield HistogramMetricFamily("framefold_confidence", "Of the decisions that have a label.", buckets, total)


def _of_drift(drift: Mapping[str, Drift]) -> Iterator[Any]:
    shifts = [(column, each.shift) for column, each in drift.items()]
    spreads = [(column, each.spread) for column, each in drift.items()]
    yield _gauge("drift_shift", "The recent mean less that of training, in its deviations.", ["column"], shifts)
    yield _gauge("drift_spread", "The recent standard deviation over that of training.", ["column"], spreads)


def _of_keys(faulty: Mapping[str, FaultyKeys], faults: Sequence[KeyFault]) -> Iterator[Any]:
    counts = [(cause, each.keys) for cause, each in faulty.items()]
    yield _gauge("faulty_keys", "Live keys that are faulty now.", ["cause"], counts)
    named = dict.fromkeys((name, cause, 1) for cause, each in faulty.items() for name in each.names)
    yield _gauge("faulty_key", "1 for each of up to 20 keys that have a fault now.", ["key", "cause"], named)
    latest = [(each.key or "", each.cause, each.column or "", each.times) for each in faults]
    yield _counter("key_faults", "The latest 100 faults in the rows of a key.", ["key", "cause", "column"], latest)


def _family(kind: Any, name: str, text: str, labels: list[str], series: Iterable[tuple[Any, ...]]) -> Any:
    """Each of the `series` is its labels' values, and then its own. Those with the same labels are added up."""
    totals: dict[tuple[str, ...], float] = defaultdict(int)
    for *values, number in series:
        totals[tuple(value.encode(errors="backslashreplace").decode() for value in values)] += number
    family = kind(f"framefold_{name}", text, labels=labels)
    for each in totals.items():
        family.add_metric(*each)
    return family


_counter, _gauge = partial(_family, CounterMetricFamily), partial(_family, GaugeMetricFamily)


@contextmanager
def exposed(port: int, read: Callable[[], dict[str, Any]]) -> Iterator[int]:
    """Serves on loopback only, and gives the port."""
    registry = CollectorRegistry()
    registry.register(_Counts(read))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise FramefoldError(f"--metrics: cannot listen on port {port}: {error.strerror}. Choose another.") from None
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
