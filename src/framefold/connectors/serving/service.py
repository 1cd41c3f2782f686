"""The service's loop. Each turn reads, decides, commits, publishes and only then acknowledges.

The commit holds the rows, the place in the source and the messages to send. So whenever the process dies, a decision
that has been seen is on disk, and is sent again as the same bytes; and one that is not on disk has not been seen.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from framefold import FileError, Model, load
from framefold.connectors.extras import extra
from framefold.connectors.serving.addresses import Address, check_together
from framefold.connectors.serving.decoding import Letter, Turn, decode
from framefold.connectors.serving.encoding import decision_messages
from framefold.connectors.serving.files import FileSink
from framefold.connectors.serving.journal import JournalledStream
from framefold.connectors.serving.messages import MOST_MESSAGES, BrokerError, Source, Stopped, log
from framefold.connectors.serving.opening import destination, open_sink, open_source
from framefold.connectors.serving.outlets import Outlets
from framefold.connectors.serving.silence import Silence
from framefold.connectors.serving.store import Store
from framefold.errors import suggest

_WAIT = 0.1


@dataclass(frozen=True)
class Service:
    """A model between two brokers."""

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
    """`window`, `limits` and `columns`, as for `Model.stream`."""

    def run(self, model: Model, stopping: Callable[[], bool]) -> None:
        """Serve until `stopping()` is true. Open windows stay in the state folder."""
        address, last_resort = Address.parse(self.source, "--from"), self.state / "dead-letters.jsonl"
        places = destination(self.to, "--to"), destination(self.dead_letter or last_resort, "--dead-letter")
        self._check(model, address, places)
        with ExitStack() as stack:
            store = stack.enter_context(closing(Store(self.state)))
            if store["source"] not in (None, reading := f"{address.kind} topic {address.filter}"):
                raise FileError(f"{self.state}: this state is of the {store['source']}. Give another with --state.")
            sinks = [stack.enter_context(closing(open_sink(place, store["name"]))) for place in places]
            loop = _Loop(self, store, Outlets(sinks[0], sinks[1], FileSink(last_resort), stopping))
            try:
                loop.recover(model)
                source = stack.enter_context(closing(open_source(address, store["name"], store["position"])))
                with store.together():
                    store.note({"source": reading, "position": source.position})
                if self.metrics_port is not None:
                    with extra("metrics"):
                        from framefold.connectors.serving.metrics import exposed
                    port = stack.enter_context(exposed(self.metrics_port, lambda: loop.counts(source)))
                    log.info("Metrics are at http://127.0.0.1:%d/metrics", port)
                log.info("Serving %s to %s. Dead letters go to %s.", address, *places)
                loop.serve(source, stopping)
            except Stopped:
                log.warning("The broker is not answering. The messages for it are kept, to be sent at the next start.")
        log.info("Stopped after %d messages, with %d dead letters.", loop.messages, loop.outlets.causes.total())

    def _check(self, model: Model, address: Address, places: Sequence[Address | Path]) -> None:
        check_together(address, [place for place in places if isinstance(place, Address)])
        needs = model.stream(**self.stream).needs
        for name in address.fields.keys() - needs.keys():
            raise BrokerError(f'--from: the model reads no column "{name}".{suggest(name, needs)}')
        if self.format == "arrow" and isinstance(places[0], Path):
            raise BrokerError("--format arrow is for a broker. A file gets JSON Lines.")
        if address.kind == "mqtt" and not model.recipe.input.serial:
            log.warning(
                "The recipe has no input.serial, so a row that the broker sends again, after a crash or a lost "
                "connection, can count twice. Number each key's rows to have them count once."
            )


class _Loop:
    def __init__(self, service: Service, store: Store, outlets: Outlets) -> None:
        self.outlets, self.messages = outlets, 0
        self._service, self._store = service, store
        self._journal: JournalledStream
        self._sent = False
        self._unremarked: list[str] = []

    def recover(self, model: Model) -> None:
        """Send what was left, and restore the stream. Another model or window starts with every key closed."""
        store, given = self._store, self._service.stream
        self.outlets.send(store.outbox(dead=False), store.outbox(dead=True))
        recipe = model.stream(**given).recipe.tables()
        options = {"window": recipe["window"], "limits": recipe["limits"], "columns": dict(given.get("columns") or {})}
        snapshot, last = b"", []
        if earlier := store["options"]:
            same = store["model"] == model.fingerprint
            old = JournalledStream(store, model if same else load(store.blob("model"), model.plugins), earlier).stream
            if same and earlier["window"] == options["window"]:
                snapshot = old.snapshot()
            else:
                log.info("The model or its window has changed, so %d keys are closed under the old.", old.stats.keys)
                last = [old.flush()]

        def start_afresh() -> None:
            store.keep("model", model.to_bytes())
            store.note({"model": model.fingerprint, "options": options})
            store.restart_journal(snapshot)

        self._commit_and_send(start_afresh, last, [])
        self._journal = JournalledStream(store, model, options)
        self._unremarked = [name for name, need in self._journal.stream.needs.items() if need.setting == "frames"]

    def serve(self, source: Source, stopping: Callable[[], bool]) -> None:
        silence = Silence(self._service.close_after) if self._service.close_after else None
        while not stopping():
            start, messages = time.monotonic(), source.poll(_WAIT)
            if self._sent and not messages:
                self._commit_and_send(lambda: None, [], [])
            left = messages
            while left:
                self._take(turn := decode(left, self._journal.stream), source)
                left = left[len(turn.messages) :]
                if left and stopping():  # the broker gives the rest again
                    break
            # A key is not silent while we cannot hear it, or while its rows may be in a backlog.
            if silence and source.connected and not left and len(messages) < MOST_MESSAGES:
                listened = min(time.monotonic() - start, 2 * _WAIT)
                if since := silence.passed(listened, lambda: self._journal.stream.stats.rows):
                    self._commit_and_send(self._journal.save, self._journal.close_idle(since), [])
        self._commit_and_send(lambda: self._journal.save(whole=True), [], [])

    def counts(self, source: Source) -> dict[str, Any]:
        stats = self._journal.stream.stats
        own = {"messages": self.messages, "dead_letters": dict(self.outlets.causes), "connected": source.connected}
        return vars(stats) | {"repeated_rows": stats.repeated, "waiting_rows": stats.waiting} | own

    def _take(self, turn: Turn, source: Source) -> None:
        decisions: list[Any] = []
        letters = turn.letters
        for rows in turn.rows:
            self._look_for_gaps(rows.batch)
            made, rejected = self._journal.push(rows.batch)
            decisions += made
            letters += rows.letters(rejected)
        source.pass_over(turn.messages)

        def save() -> None:
            self._journal.save()
            self._store.note({"position": source.position})

        self._commit_and_send(save, decisions, letters)
        source.acknowledge()
        self.messages += len(turn.messages)

    def _look_for_gaps(self, batch: Any) -> None:
        """A misspelt field would pass for a reading that is always missing."""
        for name in [name for name in self._unremarked if len(batch) and batch[name].null_count == len(batch)]:
            self._unremarked.remove(name)
            log.warning('Rows lack "%s", which counts as missing. If it has another name, give --column.', name)

    def _commit_and_send(self, save: Callable[[], None], decisions: Sequence[Any], letters: Sequence[Letter]) -> None:
        """The commit also forgets what the last one sent."""
        messages, count = [], self._store["decisions"]
        for batch in decisions:
            messages += decision_messages(batch, count, self._service.format)
            count += len(batch)
        dead = self.outlets.written(letters)
        with self._store.together():
            save()
            self._store.note({"decisions": count})
            self._store.replace_outbox(messages, dead)
        self.outlets.send(messages, dead)
        self._sent = bool(messages or dead)
