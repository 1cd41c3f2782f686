"""The log that `serve` and its transports share."""

import logging
import time

from framefold._text import printable


def _escape(record: logging.LogRecord) -> bool:
    """Records quote what strangers sent, which must not steer a terminal or forge a line, whatever the handler."""
    record.msg = printable(record.getMessage())
    record.args = ()
    return True


log = logging.getLogger("framefold.serve")
log.addFilter(_escape)


class Throttle:
    """Lets each subject into the log once a minute."""

    def __init__(self) -> None:
        self._logged: set[str] = set()
        self._since = time.monotonic()

    def allows(self, subject: str) -> bool:
        if time.monotonic() > self._since + 60:
            self._logged = set()
            self._since = time.monotonic()
        new = subject not in self._logged
        self._logged.add(subject)
        return new
