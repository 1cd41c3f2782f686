"""Where decisions and dead letters go."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from framefold.connectors.serving.decoding import Letter
from framefold.connectors.serving.encoding import letter_message
from framefold.connectors.serving.messages import Outgoing, Sink, Stopped, Throttle, log

_GRACE = 5.0
"""Seconds that a broker is given to answer, after the service has been told to stop."""


class Outlets:
    """A decision that its broker will never take becomes a dead letter, and such a letter goes to the last resort."""

    def __init__(self, decisions: Sink, letters: Sink, last_resort: Sink, stopping: Callable[[], bool]) -> None:
        self.causes = Counter[str]()
        self._decisions, self._letters, self._last_resort, self._stopping = decisions, letters, last_resort, stopping
        self._throttle = Throttle()
        self._deadline = float("inf")

    def written(self, letters: Sequence[Letter]) -> list[Outgoing]:
        """Letters as messages. They are counted, and now and then logged."""
        for cause, problem, origin, _ in letters:
            self.causes[cause] += 1
            if self._throttle.allows(cause):
                log.warning("Dead letter (%s, %d so far) from %.200s: %s", cause, self.causes[cause], origin, problem)
        return list(map(letter_message, letters))

    def send(self, decisions: Sequence[Outgoing], letters: Sequence[Outgoing]) -> None:
        refused = self._decisions.send(decisions, self._check) if decisions else {}
        undelivered = [Letter("undeliverable", f"{why}.", "--to", decisions[at].payload) for at, why in refused.items()]
        if letters := [*letters, *self.written(undelivered)]:
            refused = self._letters.send(letters, self._check)
            for why in filter(self._throttle.allows, refused.values()):
                log.warning("Some dead letters are in the state folder instead: %s.", why)
            self._last_resort.send([letters[at] for at in refused], self._check)

    def _check(self) -> None:
        if self._stopping():
            self._deadline = min(self._deadline, time.monotonic() + _GRACE)
            if time.monotonic() > self._deadline:
                raise Stopped
