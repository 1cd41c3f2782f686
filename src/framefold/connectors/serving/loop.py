"""The service's loop. It takes a batch of messages from the inbox, decides on its rows, commits, and then sends."""

import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from framefold._support.idle_timer import IdleTimer
from framefold._support.serve_log import log
from framefold.connectors.serving.decoding import Decoder, MessageBatch, Tombstones
from framefold.connectors.serving.inbox import POLL_SECONDS, Inbox
from framefold.connectors.serving.journal import Close, CloseIdle, Flush, JournalledStream
from framefold.connectors.serving.outbox import Outbox
from framefold.connectors.serving.reports import Reports
from framefold.connectors.serving.swapping import ModelWatcher

_KEEP_ALIVE_SECONDS = 1.0


class Loop:
    def __init__(
        self,
        inbox: Inbox,
        decoder: Decoder,
        journal: JournalledStream,
        outbox: Outbox,
        close_after: float | None,
        silent_after: float | None,
        watcher: ModelWatcher | None,
    ) -> None:
        self._inbox = inbox
        self._decoder = decoder
        self._journal = journal
        self._outbox = outbox
        self._watcher = watcher
        self._timer = IdleTimer(close_after) if close_after else None
        self._silence_timer = IdleTimer(silent_after) if silent_after else None
        self._reports = Reports(journal.stream)
        self._messages = 0

    def run(self, stopping: Callable[[], bool]) -> None:
        kept_alive_at = time.monotonic()
        while not stopping() and not self._inbox.has_ended:
            start = time.monotonic()
            if self._take_batch():
                listened = min(time.monotonic() - start, 2 * POLL_SECONDS)
                self._mark_silent_keys(listened)
                self._close_silent_keys(listened)
            if start > kept_alive_at + _KEEP_ALIVE_SECONDS:
                kept_alive_at = start
                self._outbox.keep_alive()
            if self._watcher:
                self._watcher.now_and_then()
            self._reports.now_and_then(self._journal.stream)
        self._stop()

    def counts(self) -> dict[str, Any]:
        stats = self._journal.stream.stats
        own = {
            "messages": self._messages,
            "lost_messages": self._inbox.lost,
            "waiting_messages": self._inbox.waiting,
            "dead_letters": dict(self._outbox.causes),
            "connected": self._inbox.is_connected,
        }
        return vars(stats) | {"repeated_rows": stats.repeated, "waiting_rows": stats.waiting} | own

    def _take_batch(self) -> bool:
        """Decide on the next batch, if there is one. True if no rows can be unheard or in a backlog.

        Only then may a key be taken for silent.
        """
        messages, are_all = self._inbox.oldest(POLL_SECONDS)
        if not messages:
            self._outbox.forget_sent()
            return self._inbox.hears_all
        batch = self._decoder.decode(messages, self._journal.stream)
        self._decide(batch)
        return self._inbox.hears_all and are_all and batch.count == len(messages)

    def _decide(self, batch: MessageBatch) -> None:
        journal = self._journal
        decisions: list[pa.RecordBatch] = []
        dead_letters = list(batch.dead_letters)
        for content in batch.contents:
            if isinstance(content, Tombstones):
                decisions += self._close(Close(content.keys))
            else:
                outcome = journal.push(content.batch)
                decisions += outcome.decisions
                dead_letters += content.dead_letters(outcome.rejections)
                self._reports.after_push(journal.stream, content.batch, outcome.decisions)

        def save() -> None:
            journal.save()
            self._inbox.drop(batch.count)

        self._outbox.commit_and_send(save, decisions, dead_letters)
        self._messages += batch.count

    def _mark_silent_keys(self, listened: float) -> None:
        stream = self._journal.stream
        if self._silence_timer and (since := self._silence_timer.advance(listened, lambda: stream.stats.rows)):
            stream.mark_silent(since)

    def _close_silent_keys(self, listened: float) -> None:
        if self._timer and (since := self._timer.advance(listened, lambda: self._journal.stream.stats.rows)):
            self._outbox.commit_and_send(self._journal.save, self._close(CloseIdle(since)))

    def _close(self, entry: Close | CloseIdle | Flush) -> list[pa.RecordBatch]:
        with self._reports.closing_keys(lambda: self._journal.stream):
            return self._journal.close(entry)

    def _stop(self) -> None:
        last_decisions = self._close(Flush()) if self._inbox.has_ended else []
        self._outbox.commit_and_send(lambda: self._journal.save(snapshot_now=True), last_decisions)
        self._outbox.forget_sent()
        self._reports.on_stopping(self._journal.stream)
        log.info("Stopped after %d messages, with %d dead letters.", self._messages, self._outbox.causes.total())
        if self._inbox.waiting:
            log.info("%d more messages wait in the state folder.", self._inbox.waiting)
