"""Taking messages off the broker and into the store, on a thread of its own.

A broker's queue is short, and what overflows it is lost. So neither a slow model nor a sink that is away may hold up
the reading. Messages are numbered from 1 in the order that they were stored.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from framefold._support.serve_log import Throttle, log
from framefold.connectors.serving.messages import MOST_MESSAGES, Messages
from framefold.connectors.serving.redelivery import Deliveries
from framefold.connectors.serving.store import Store
from framefold.parts import Incoming, Source

POLL_SECONDS = 0.1
MOST_BYTES = 2**30
"""How much may wait on disk. Beyond it, messages are left with the broker."""
_MOST_BYTES_IN_MEMORY = 2**25
"""How much of what waits is also held in memory. It also limits one batch, and how far we read ahead of a broker that
keeps its own backlog."""
_MESSAGES_AHEAD = 2 * MOST_MESSAGES


class _Stored(NamedTuple):
    """The messages of one poll."""

    last: int
    """The number of the last."""
    size: int
    messages: Messages | None
    """None if they must be read back from the store."""


class Inbox:
    """The messages that are stored and not yet decided on. Once `ending()` is true, the source counts as ended."""

    def __init__(self, store: Store, source: Source, ending: Callable[[], bool], *, keeps_backlog: bool) -> None:
        self._store = store
        self._source = source
        self._ending = ending
        self._keeps_backlog = keeps_backlog
        self._deliveries = Deliveries(store)
        self._position = store.fact("position")
        self._changed = threading.Condition()
        """Guards all that follows."""
        self._waiting = deque(_Stored(last, size, None) for last, size in store.inbox())
        self._bytes = sum(stored.size for stored in self._waiting)
        self._done: int = store.fact("messages") or 0
        """The number of the last message whose rows have been decided on."""
        self._last = self._waiting[-1].last if self._waiting else self._done
        self._is_behind = False
        self._has_ended = False
        self._is_closing = False
        self._failure: BaseException | None = None
        self._throttle = Throttle()

    @property
    def waiting(self) -> int:
        """How many messages are stored, and not yet decided on."""
        return self._last - self._done

    @property
    def lost(self) -> int:
        return self._source.lost

    @property
    def is_connected(self) -> bool:
        return self._source.connected

    @property
    def has_ended(self) -> bool:
        """Whether the source has ended, and all its messages have been decided on."""
        return self._has_ended and not self.waiting

    @property
    def hears_all(self) -> bool:
        """Whether a message that was sent a moment ago would be here by now."""
        return self._source.connected and not self._source.is_behind and not self._is_behind

    @contextmanager
    def filling(self) -> Iterator[None]:
        self._keep([])  # the position of a new source
        thread = threading.Thread(target=self._fill, name="framefold-inbox", daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._is_closing = True
                self._changed.notify_all()
            thread.join()

    def oldest(self, seconds: float) -> tuple[Messages, bool]:
        """A batch of messages, after waiting this long for one, and whether they are all. They stay until `drop`."""
        chosen = []
        size = 0
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._failure or self._has_ended, seconds)
            if self._failure:
                raise self._failure
            for stored in self._waiting:
                chosen.append(stored)
                size += stored.size
                if stored.last - self._done >= MOST_MESSAGES or size >= _MOST_BYTES_IN_MEMORY:
                    break
            are_all = len(chosen) == len(self._waiting)
        messages = Messages()
        for stored in chosen:
            messages.extend(stored.messages or Messages.from_bytes(self._store.inbox_messages(stored.last)))
        done_already = len(messages) - (chosen[-1].last - self._done) if chosen else 0
        return messages[done_already:] if done_already else messages, are_all

    def drop(self, count: int) -> None:
        """Forget the oldest messages. Call it in the transaction that commits their rows."""
        self._store.drop_from_inbox(self._done + count)
        self._store.set_facts({"messages": self._done + count})
        with self._changed:
            self._done += count
            while self._waiting and self._waiting[0].last <= self._done:
                self._bytes -= self._waiting.popleft().size
            self._changed.notify_all()

    def _fill(self) -> None:
        try:
            while self._wait_for_room() and not self._source_has_ended():
                messages = self._source.poll(POLL_SECONDS, MOST_MESSAGES)
                self._is_behind = len(messages) >= MOST_MESSAGES
                if messages or self._source.position != self._position:
                    self._keep(messages)
                    self._source.acknowledge()
        except BaseException as error:
            self._failure = error
        with self._changed:
            self._has_ended = self._source_has_ended() and not self._failure
            self._changed.notify_all()

    def _source_has_ended(self) -> bool:
        return self._source.ended or self._ending()

    def _wait_for_room(self) -> bool:
        """False once the inbox is closing."""
        with self._changed:
            while self._is_full() and not self._is_closing:
                self._is_behind = True
                if not self._keeps_backlog and self._throttle.allows("full"):
                    log.warning("%s messages wait in the state folder. The broker may drop more.", f"{self.waiting:,}")
                self._changed.wait()
            return not self._is_closing

    def _is_full(self) -> bool:
        if self._keeps_backlog:
            return self.waiting >= _MESSAGES_AHEAD or self._bytes >= _MOST_BYTES_IN_MEMORY
        return self._bytes >= MOST_BYTES

    def _keep(self, polled: Sequence[Incoming]) -> None:
        """Store the new ones among some messages, with the source's position after them."""
        messages = Messages.of(self._deliveries.new_among(polled))
        data = messages.to_bytes() if messages else b""
        last = self._last + len(messages)
        position = self._source.position
        with self._store.transaction():
            if messages:
                self._store.add_to_inbox(last, data)
            self._deliveries.save()
            self._store.set_facts({"position": position})
        self._position = position
        if messages:
            with self._changed:
                self._waiting.append(
                    _Stored(last, len(data), messages if self._bytes < _MOST_BYTES_IN_MEMORY else None)
                )
                self._bytes += len(data)
                self._last = last
                self._changed.notify_all()
