"""The service's loop. For each batch of messages it decides, commits, publishes and only then acknowledges.

The commit holds the rows, the place in the source and the messages to send. So whenever the process dies, a decision
that has been seen is on disk, and is sent again as the same bytes; and one that is not on disk has not been seen.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from framefold import FileError, Model, load
from framefold._support.extras import extra
from framefold._support.idle_timer import IdleTimer
from framefold._text import repeats_and_gaps
from framefold.connectors.serving.addresses import Address, check_together
from framefold.connectors.serving.decoding import MessageBatch, decode
from framefold.connectors.serving.encoding import decision_messages
from framefold.connectors.serving.files import FileSink
from framefold.connectors.serving.journal import JournalledStream
from framefold.connectors.serving.messages import MOST_MESSAGES, BrokerError, DeadLetter, Outgoing, Source, Stopped, log
from framefold.connectors.serving.opening import destination, open_sink, open_source
from framefold.connectors.serving.publisher import Publisher
from framefold.connectors.serving.redelivery import Deliveries
from framefold.connectors.serving.store import Store
from framefold.errors import suggest

_REPORT_SECONDS = 60
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Service:
    """A model between two brokers.

    >>> from pathlib import Path
    >>> from framefold.connectors.serving import Service
    >>> service = Service("mqtt://localhost/sensors/{device}", "decisions.jsonl", Path("state"), close_after=600)

    With a broker there, `service.run(model, stop.is_set)` serves until the `threading.Event` is set.
    """

    source: str = field(repr=False)
    """The URL of the rows."""
    to: str | Path = field(repr=False)
    """The URL for decisions, or a file of JSON Lines."""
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

    def run(self, model: Model, stopping: Callable[[], bool]) -> None:
        """Serve until `stopping()` is true. Open windows stay in the state folder."""
        address = Address.parse(self.source, "--from")
        fallback = self.state / "dead-letters.jsonl"
        to = destination(self.to, "--to")
        dead_letter = destination(self.dead_letter or fallback, "--dead-letter")
        self._check(model, address, to, dead_letter)
        with ExitStack() as stack:
            store = stack.enter_context(closing(Store(self.state)))
            topic = f"{address.kind} topic {address.filter}"
            stored_topic = store.fact("source")
            if stored_topic not in (None, topic):
                raise FileError(f"{self.state}: this state is of the {stored_topic}. Give another with --state.")
            name = store.fact("name")
            decision_sink = stack.enter_context(closing(open_sink(to, name)))
            dead_letter_sink = stack.enter_context(closing(open_sink(dead_letter, name)))
            loop = _Loop(self, store, Publisher(decision_sink, dead_letter_sink, FileSink(fallback), stopping))
            try:
                loop.recover(model)
                source = stack.enter_context(closing(open_source(address, name, store.fact("position"))))
                with store.transaction():
                    store.set_facts({"source": topic, "position": source.position})
                if self.metrics_port is not None:
                    with extra("metrics"):
                        from framefold.connectors.serving.metrics import exposed
                    port = stack.enter_context(exposed(self.metrics_port, lambda: loop.counts(source)))
                    log.info("Metrics are at http://127.0.0.1:%d/metrics", port)
                log.info("Serving %s to %s. Dead letters go to %s.", address, to, dead_letter)
                loop.serve(source, stopping)
            except Stopped:
                log.warning("The broker is not answering. The messages for it are kept, to be sent at the next start.")
        log.info("Stopped after %d messages, with %d dead letters.", loop.messages, loop.publisher.causes.total())

    def _check(self, model: Model, source: Address, to: Address | Path, dead_letter: Address | Path) -> None:
        check_together(source, [sink for sink in (to, dead_letter) if isinstance(sink, Address)])
        needs = model.stream(**self.stream).needs
        for name in source.fields.keys() - needs.keys():
            raise BrokerError(f'--from: the model reads no column "{name}".{suggest(name, needs)}')
        if self.format == "arrow" and isinstance(to, Path):
            raise BrokerError("--format arrow is for a broker. A file gets JSON Lines.")


class _Loop:
    def __init__(self, service: Service, store: Store, publisher: Publisher) -> None:
        self.publisher = publisher
        self.messages = 0
        self._service = service
        self._store = store
        self._reported_faults: set[tuple[str | None, str, str]] = set()
        self._journal: JournalledStream
        self._deliveries: Deliveries | None = None
        """Kept only where rows have no serial, by which the stream would know a repeat itself."""
        self._outbox_is_empty = True
        self._reported: list[str] = []
        self._watched_columns: list[str] = []
        """The readings that have not yet been reported as absent."""

    def recover(self, model: Model) -> None:
        """Send what was left, and restore the stream. Where its state cannot carry on, every key is closed."""
        store = self._store
        self.publisher.send(store.outbox(dead=False), store.outbox(dead=True))
        fresh = model.stream(**self._service.stream)
        recipe = fresh.recipe
        options: dict[str, Any] = {**fresh.overrides, "columns": dict(self._service.stream.get("columns") or {})}
        snapshot = b""
        last_decisions = []
        if stored_options := store.fact("options"):
            same_model = store.fact("model") == model.fingerprint
            old_model = model if same_model else load(store.blob("model"), model.plugins)
            old = JournalledStream(store, old_model, stored_options).stream
            try:
                snapshot = model.stream(snapshot=old.snapshot(), **options).snapshot()
            except FileError:
                log.info("The model or its settings have changed, so %d keys are closed under the old.", old.stats.keys)
                last_decisions = [old.flush()]

        def save() -> None:
            store.set_blob("model", model.to_bytes())
            store.set_facts({"model": model.fingerprint, "options": options})
            store.restart_journal(snapshot)

        self._commit_and_send(save, last_decisions)
        self._journal = JournalledStream(store, model, options)
        self._deliveries = None if recipe.input.serial else Deliveries(store)
        needs = recipe.for_messages(self._journal.stream.needs)
        self._watched_columns = [name for name, need in needs.items() if need.is_feature and not need.is_channel]

    def serve(self, source: Source, stopping: Callable[[], bool]) -> None:
        timer = IdleTimer(self._service.close_after) if self._service.close_after else None
        reported_at = time.monotonic()
        while not stopping():
            start = time.monotonic()
            messages = source.poll(_POLL_SECONDS)
            if not messages and not self._outbox_is_empty:
                self._commit_and_send(lambda: None)
            left = self._deliveries.mark_duplicates(messages) if self._deliveries else messages
            while left:
                batch = decode(left, self._journal.stream)
                self._process(batch, source)
                left = left[len(batch.messages) :]
                if left and stopping():  # the broker gives the rest again
                    break
            # A key is not silent while we cannot hear it, or while its rows may be in a backlog.
            if timer and source.connected and not left and len(messages) < MOST_MESSAGES:
                listened = min(time.monotonic() - start, 2 * _POLL_SECONDS)
                if since := timer.advance(listened, lambda: self._journal.stream.stats.rows):
                    self._commit_and_send(self._journal.save, self._journal.close_idle(since))
            if start > reported_at + _REPORT_SECONDS:
                reported_at = start
                self._report_serials()
        self._commit_and_send(lambda: self._journal.save(snapshot_now=True))
        self._report_serials()

    def _report_serials(self) -> None:
        """The totals since the state was new, if they have changed."""
        stats = self._journal.stream.stats
        sentences = repeats_and_gaps(stats.repeated, stats.gaps)
        if sentences and sentences != self._reported:
            log.warning("%s", " ".join(sentences))
        self._reported = sentences

    def counts(self, source: Source) -> dict[str, Any]:
        stats = self._journal.stream.stats
        own = {"messages": self.messages, "dead_letters": dict(self.publisher.causes), "connected": source.connected}
        return vars(stats) | {"repeated_rows": stats.repeated, "waiting_rows": stats.waiting} | own

    def _process(self, batch: MessageBatch, source: Source) -> None:
        decisions: list[pa.RecordBatch] = []
        dead_letters = list(batch.dead_letters)
        for rows in batch.rows:
            self._report_absent_columns(rows.batch)
            outcome = self._journal.push(rows.batch)
            decisions += outcome.decisions
            dead_letters += rows.dead_letters(outcome.rejections)
        source.advance(batch.messages)
        if any(each["reason"].null_count < len(each) for each in decisions):
            self._report_input_faults()

        def save() -> None:
            self._journal.save()
            self._store.set_facts({"position": source.position})
            if self._deliveries:
                self._deliveries.save(batch.messages)

        self._commit_and_send(save, decisions, dead_letters)
        source.acknowledge()
        self.messages += len(batch.messages)

    def _report_input_faults(self) -> None:
        for fault in self._journal.stream.stats.input_faults:
            if (kind := (fault.key, fault.column, fault.reason)) not in self._reported_faults:
                self._reported_faults.add(kind)
                log.warning("Input unlike training gets no label: %s.", fault)

    def _report_absent_columns(self, rows: pa.RecordBatch) -> None:
        """A misspelt field would pass for a reading that is always missing."""
        for name in [name for name in self._watched_columns if len(rows) and rows[name].null_count == len(rows)]:
            self._watched_columns.remove(name)
            log.warning('Rows lack "%s", which counts as missing. If it has another name, give --column.', name)

    def _commit_and_send(
        self,
        save: Callable[[], None],
        decisions: Sequence[pa.RecordBatch] = (),
        dead_letters: Sequence[DeadLetter] = (),
    ) -> None:
        """The commit also takes out of the outbox what the previous one sent."""
        decision_outbox: list[Outgoing] = []
        next_id = self._store.fact("decisions")
        for batch in decisions:
            decision_outbox += decision_messages(batch, next_id, self._service.format)
            next_id += len(batch)
        dead_letter_outbox = self.publisher.record(dead_letters)
        with self._store.transaction():
            save()
            self._store.set_facts({"decisions": next_id})
            self._store.replace_outbox(decision_outbox, dead_letter_outbox)
        self.publisher.send(decision_outbox, dead_letter_outbox)
        self._outbox_is_empty = not (decision_outbox or dead_letter_outbox)
