"""A model between two brokers: its settings, and the opening and closing of all that it uses."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from framefold import FileError, Model
from framefold._support.extras import extra
from framefold._support.serve_log import log
from framefold.connectors.serving.decoding import Decoder
from framefold.connectors.serving.framing import Registry
from framefold.connectors.serving.guarding import open_sink, open_source
from framefold.connectors.serving.inbox import Inbox
from framefold.connectors.serving.loop import Loop
from framefold.connectors.serving.outbox import Outbox
from framefold.connectors.serving.recovery import recover
from framefold.connectors.serving.routes import Routes
from framefold.connectors.serving.stopping import Deadline, Stopped
from framefold.connectors.serving.store import Store
from framefold.connectors.serving.swapping import ModelWatcher
from framefold.errors import suggest
from framefold.parts import BrokerError, Sink, Transport


@dataclass(frozen=True)
class Service:
    """A model between two brokers.

    >>> from pathlib import Path
    >>> from framefold.connectors.serving import Service
    >>> service = Service("mqtt://localhost/sensors/{device}", "decisions.jsonl", Path("state"), close_after=600)

    With a broker there, `service.run(model, stop.is_set)` serves until the `threading.Event` is set.
    """

    source: str = field(repr=False)
    """The URL of the rows, or "-" for the standard input."""
    to: str | Path = field(repr=False)
    """The URL for decisions, a file of JSON Lines, or "-" for the standard output."""
    state: Path
    """The folder from which the service carries on after any stop."""
    dead_letter: str | Path | None = field(default=None, repr=False)
    """The URL or file for what cannot be used. By default dead-letters.jsonl in the state folder."""
    format: Literal["json", "arrow"] = "json"
    """How decisions are written."""
    close_after: float | None = None
    """Close a key after this many seconds without a row."""
    metrics_port: int | None = None
    """Serve Prometheus metrics on this port of 127.0.0.1."""
    stream: Mapping[str, Any] = field(default_factory=dict)
    """`window`, `limits`, `columns`, `transforms` and `decision`, as for `Model.stream`."""
    schema_registry: str | None = field(default=None, repr=False)
    """The URL of the Schema Registry that has the schemas of Avro messages."""
    plugins: tuple[object, ...] = ()
    """Transports that are not installed, as for `framefold.load`."""
    is_last_run: bool = False
    """Whether the state will be thrown away. A stop then ends the input, and so closes every key."""
    model_file: Path | None = None
    """A file to watch. When it holds another model, that one takes over."""
    silent_after: float | None = None
    """Report a key as faulty after this many seconds without a row."""

    def run(self, model: Model, stopping: Callable[[], bool]) -> None:
        """Serve until `stopping()` is true, or the source ends. Open windows stay in the state folder."""
        routes = Routes.of(self.source, self.to, self.dead_letter, self.state, self.plugins)
        self._check(model, routes)
        deadline = Deadline(stopping)
        with ExitStack() as stack:
            store = stack.enter_context(closing(Store(self.state)))
            if (subject := store.fact("source")) not in (None, routes.subject):
                raise FileError(f"{self.state}: this state is of the {subject}. Give another with --state.")
            decoder = Decoder(routes.source, self._registry(stack, deadline), self.stream.get("columns") or {})
            name = store.fact("name")

            def sink(transport: Transport) -> Sink:
                own_name = name + transport.address.option[1:3]  # each connection needs one
                return stack.enter_context(closing(open_sink(transport, own_name)))

            sinks = sink(routes.decisions), sink(routes.dead_letters), sink(routes.fallback)
            outbox = Outbox(store, *sinks, self.format, deadline.check)
            try:
                journal = recover(store, outbox, model, self.stream)
                source = stack.enter_context(closing(open_source(routes.source, name, store.fact("position"))))
                with store.transaction():
                    store.set_facts({"source": routes.subject})
                ending, pausing = (stopping, _never) if self.is_last_run else (_never, stopping)
                inbox = Inbox(store, source, ending, keeps_backlog=routes.source.keeps_backlog)
                stack.enter_context(inbox.filling())
                watcher = ModelWatcher(self.model_file, model.plugins, journal, outbox) if self.model_file else None
                loop = Loop(inbox, decoder, journal, outbox, self.close_after, self.silent_after, watcher)
                self._expose_metrics(stack, loop)
                log.info("Serving %s to %s. Dead letters go to %s.", *routes[:3])
                loop.run(pausing)
            except Stopped:
                fate = "lost" if self.is_last_run else "kept, for the next start"
                log.warning("A server is not answering. The messages are %s.", fate)

    def _check(self, model: Model, routes: Routes) -> None:
        needs = model.stream(**self.stream).needs
        for name in set(routes.source.columns) - needs.keys():
            raise BrokerError(f'--from: the model reads no column "{name}".{suggest(name, needs)}')
        if self.silent_after and self.close_after and self.close_after <= self.silent_after:
            raise BrokerError("--close-after would forget a key before --silent-after reports it. Make it longer.")
        if self.format == "arrow" and not routes.decisions.carries_bytes:
            raise BrokerError("--format arrow is for a broker. A file or a pipe gets JSON Lines.")

    def _registry(self, stack: ExitStack, deadline: Deadline) -> Registry | None:
        if self.schema_registry is None:
            return None
        with extra("avro"):
            from framefold.connectors.serving.schema_registry import SchemaRegistry
        return stack.enter_context(closing(SchemaRegistry(self.schema_registry, deadline.check)))

    def _expose_metrics(self, stack: ExitStack, loop: Loop) -> None:
        if self.metrics_port is not None:
            with extra("metrics"):
                from framefold.connectors.serving.metrics import exposed
            port = stack.enter_context(exposed(self.metrics_port, loop.counts))
            log.info("Metrics are at http://127.0.0.1:%d/metrics", port)


def _never() -> bool:
    return False
