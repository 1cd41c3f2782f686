"""Decisions and dead letters: committed to the store with what made them, and only then sent.

So whenever the process dies, a decision that has been seen is on disk, and is sent again as the same bytes; and one
that is not on disk has not been seen.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import pyarrow as pa

from framefold._support.serve_log import Throttle, log
from framefold.connectors.serving.encoding import dead_letter_message, decision_messages
from framefold.connectors.serving.messages import DeadLetter
from framefold.connectors.serving.store import Store
from framefold.parts import Outgoing, Sink


class Outbox:
    """A decision that its broker refuses becomes a dead letter. A dead letter that is refused goes to `fallback`."""

    def __init__(
        self, store: Store, decisions: Sink, dead_letters: Sink, fallback: Sink, format: str, check: Callable[[], None]
    ) -> None:
        self.causes = Counter[str]()
        """How many dead letters there have been of each."""
        self._store = store
        self._decisions = decisions
        self._dead_letters = dead_letters
        self._fallback = fallback
        self._format = format
        self._check = check
        self._next_id: int = store.fact("decisions")
        self._is_empty = False
        self._throttle = Throttle()

    def send_what_was_left(self) -> None:
        self._send(self._store.outbox(dead=False), self._store.outbox(dead=True))

    def commit_and_send(
        self,
        save: Callable[[], None],
        decisions: Sequence[pa.RecordBatch] = (),
        dead_letters: Sequence[DeadLetter] = (),
    ) -> None:
        """Commit these messages in the place of the previous ones, and then send them.

        `save` writes whatever else belongs in the same commit.
        """
        messages: list[Outgoing] = []
        for batch in decisions:
            messages += decision_messages(batch, self._next_id, self._format)
            self._next_id += len(batch)
        letters = self._record(dead_letters)
        with self._store.transaction():
            save()
            self._store.set_facts({"decisions": self._next_id})
            self._store.replace_outbox(messages, letters)
        self._is_empty = not (messages or letters)
        self._send(messages, letters)

    def forget_sent(self) -> None:
        """Empty the stored outbox, so that a restart does not send its messages again."""
        if not self._is_empty:
            self.commit_and_send(lambda: None)

    def keep_alive(self) -> None:
        self._decisions.keep_alive()
        self._dead_letters.keep_alive()

    def _record(self, dead_letters: Sequence[DeadLetter]) -> list[Outgoing]:
        """Count them, log some, and give them as messages."""
        for letter in dead_letters:
            self.causes[letter.cause] += 1
            if self._throttle.allows(letter.cause):
                message = "Dead letter (%s, %d so far) from %.200s: %s"
                log.warning(message, letter.cause, self.causes[letter.cause], letter.origin, letter.problem)
        return list(map(dead_letter_message, dead_letters))

    def _send(self, decisions: Sequence[Outgoing], dead_letters: Sequence[Outgoing]) -> None:
        refused = self._decisions.send(decisions, self._check) if decisions else {}
        undelivered = [
            DeadLetter("undeliverable", f"{reason}.", "--to", decisions[index].payload)
            for index, reason in refused.items()
        ]
        dead_letters = [*dead_letters, *self._record(undelivered)]
        if dead_letters:
            refused = self._dead_letters.send(dead_letters, self._check)
            for reason in filter(self._throttle.allows, refused.values()):
                log.warning("Some dead letters are in the state folder instead: %s.", reason)
            self._fallback.send([dead_letters[index] for index in refused], self._check)
