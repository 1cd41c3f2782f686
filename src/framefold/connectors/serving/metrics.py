"""The service's counts, for Prometheus."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from framefold import FramefoldError

_COUNTERS = {
    "messages": "Messages read since the service started.",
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


class _Counts(Collector):
    def __init__(self, read: Callable[[], dict[str, Any]]) -> None:
        self._read = read

    def collect(self) -> Iterator[Any]:
        counts = self._read()
        for family, helps in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
            yield from (family(f"framefold_{name}", text, counts[name]) for name, text in helps.items())
        letters = CounterMetricFamily("framefold_dead_letters", "Dead letters since it started.", labels=["cause"])
        for cause, count in counts["dead_letters"].items():
            letters.add_metric([cause], count)
        yield letters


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
