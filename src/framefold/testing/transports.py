"""The checks of a transport. Each writes messages with its sink, and reads them back as `serve` would."""

import json
import pickle
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from framefold.parts import Incoming, Outgoing, Source, Transport
from framefold.parts.urls import parse_url
from framefold.testing.comparing import CheckError

_PATIENCE = 15.0
"""How many seconds a message may take to come."""
_POLL_SECONDS = 0.05
_MOST = 50
_BACKLOG = 900
"""Within the 1,000 that mosquitto keeps by default."""


class Trial:
    """One check's use of a topic.

    It stores what `serve` would, and passes over messages that other trials left there.
    """

    def __init__(self, part: type[Transport], url: str) -> None:
        self.reader = parse_url(url, "--from", lambda _: part)
        self.writer = parse_url(url.partition("?")[0], "--to", lambda _: part)
        self.name = f"framefold-{secrets.token_hex(6)}"
        self.position: Any = None
        self.sent: list[bytes] = []
        self.stored: list[Incoming] = []

    def send(self, count: int, tail: bytes = b"") -> None:
        payloads = [b"%s %d %s" % (self.name.encode(), len(self.sent) + number, tail) for number in range(count)]
        with closing(self.writer.sink(f"{self.name}-t")) as sink:
            sink.keep_alive()
            refused = sink.send([Outgoing("key", payload) for payload in payloads], _deadline())
        if not isinstance(refused, dict):
            raise CheckError(f"`send` gave {refused!r}. It must give a dict, which is empty if all were taken.")
        if refused:
            raise CheckError(f"the sink refused a message: {next(iter(refused.values()))}.")
        self.sent += payloads

    def open(self) -> Source:
        source = self.reader.source(self.name, self.position)
        self.store_position(source)
        return source

    def store_position(self, source: Source) -> None:
        try:
            self.position = json.loads(json.dumps(source.position, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise CheckError(f"the source's `position` is not a JSON value: {error}.") from None

    def poll(self, source: Source, most: int = _MOST) -> list[Incoming]:
        """Our messages among those of one poll, less any that the core would know as sent again."""
        messages = source.poll(_POLL_SECONDS, most)
        if len(messages) > most:
            raise CheckError(f"`poll` gave {len(messages)} messages, and was asked for at most {most}.")
        for message in messages:
            _check_types(message)
        known = {(each.delivery_id, each.origin, each.payload) for each in self.stored if each.delivery_id}
        ours = [each for each in messages if (each.payload or b"").startswith(self.name.encode())]
        return [
            each for each in ours if not each.redelivered or (each.delivery_id, each.origin, each.payload) not in known
        ]

    def read(self, source: Source, until: int, *, acknowledges: bool = True, most: int = _MOST) -> None:
        """Store messages until there are that many. Without `acknowledges`, the last poll's are not acknowledged."""
        deadline = time.monotonic() + _PATIENCE
        while len(self.stored) < until and time.monotonic() < deadline:
            if messages := self.poll(source, min(most, until - len(self.stored))):
                deadline = time.monotonic() + _PATIENCE
            self.stored += messages
            self.store_position(source)
            if acknowledges or len(self.stored) < until:
                source.acknowledge()

    def require_all(self, source: Source, remedy: str) -> None:
        """Read the rest. Each message must then have been stored once, and in order."""
        self.send(1)  # anything that is sent again by mistake comes before this
        self.read(source, len(self.sent))
        for number, payload in enumerate(self.sent):
            found = self.stored[number].payload if number < len(self.stored) else None
            if found != payload:
                came = (
                    f"message {self.sent.index(found)} came" if found in self.sent else "it never came as it was sent"
                )
                raise CheckError(f"message {number} of {len(self.sent)} was due, and {came}. {remedy}")


def round_trip(trial: Trial) -> None:
    """What is sent comes back in order, unchanged."""
    with closing(trial.open()) as source:
        trial.send(20)
        trial.send(2, bytes(range(256)) * 400 if trial.writer.carries_bytes else b"x" * 100_000)
        trial.require_all(source, "Once `source` has returned, it must read all that is sent.")


def quiet_topic(trial: Trial) -> None:
    """With nothing to read, `poll` waits for about the time that it is given, and the source counts as listening."""
    with closing(trial.open()) as source:
        trial.require_all(source, "")
        start = time.monotonic()
        polls = 0
        while time.monotonic() < start + 0.5:
            trial.poll(source)
            polls += 1
        if polls > 50 or time.monotonic() > start + 5:
            raise CheckError(f"{polls} polls of {_POLL_SECONDS} s took {time.monotonic() - start:.1f} s.")
        while not source.connected or source.is_behind:
            trial.poll(source)
            if time.monotonic() > start + _PATIENCE:
                raise CheckError("the source is not `connected`, or `is_behind`, so no silent key would be closed.")


def redelivery(trial: Trial) -> None:
    """After a stop between storing messages and acknowledging them, none counts twice."""
    with closing(trial.open()) as source:
        trial.send(30)
        trial.read(source, 10, acknowledges=False)
    trial.send(10)
    with closing(trial.open()) as source:
        trial.require_all(source, "Carry on from `position`, or mark what comes again with its `delivery_id`.")


def kill_and_restart(trial: Trial) -> None:
    """A process is killed when it has polled messages, and not yet stored them. They come again."""
    trial.open().close()
    trial.send(60)
    with _process_that_has_polled(trial) as (stored, position):
        trial.stored, trial.position = stored, position
    trial.send(10)
    with closing(trial.open()) as source:
        trial.require_all(source, "Acknowledge nothing before `acknowledge` is called.")


def back_pressure(trial: Trial) -> None:
    """A source that is not polled for a while, and is then polled for a few messages at a time, loses none."""
    with closing(trial.open()) as source:
        trial.send(_BACKLOG, b"x" * 100)
        time.sleep(0.5)
        trial.read(source, 100, most=7)
        time.sleep(0.5)
        trial.require_all(source, "Leave with the broker what there is no room for.")


CHECKS = (round_trip, quiet_topic, redelivery, kill_and_restart, back_pressure)


def run(check: Callable[[Trial], None], part: Transport, url: str) -> None:
    with TemporaryDirectory() as folder:
        check(Trial(type(part), url.replace("{folder}", Path(folder).as_uri().removeprefix("file://"))))


def _check_types(message: object) -> None:
    """The core stores each field by its type."""
    if not isinstance(message, Incoming):
        raise CheckError(f"`poll` must give `Incoming` messages, and gave a {type(message).__name__}.")
    for name, kind in Incoming.__annotations__.items():
        if not isinstance(value := getattr(message, name), kind):
            raise CheckError(f"a message's `{name}` must be {getattr(kind, '__name__', kind)}, and is {value!r:.50}.")
    if not 0 <= message.delivery_id < 2**64:
        raise CheckError(f"a message's `delivery_id` must fit 64 bits with no sign, and is {message.delivery_id}.")


def _deadline() -> Callable[[], None]:
    end = time.monotonic() + 4 * _PATIENCE

    def check() -> None:
        if time.monotonic() > end:
            raise CheckError("the sink is still waiting for the broker.")

    return check


@contextmanager
def _process_that_has_polled(trial: Trial) -> Iterator[tuple[list[Incoming], Any]]:
    """Gives what it had stored, and kills it on the way out."""
    program = f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {__name__} as t; t.be_killed()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(sys.path) + pickle.dumps(trial))
            process.stdin.flush()
            yield pickle.load(process.stdout)
        except (pickle.PickleError, AttributeError, EOFError):
            raise CheckError(
                "the source failed in another process. Its class must be one that can be imported."
            ) from None
        finally:
            process.kill()


def be_killed() -> None:
    """What that process runs."""
    trial: Trial = pickle.load(sys.stdin.buffer)
    answer = sys.stdout.buffer
    sys.stdout = sys.stderr  # in case the transport prints
    source = trial.reader.source(trial.name, trial.position)
    trial.read(source, 20)
    unstored: Sequence[Incoming] = ()
    deadline = time.monotonic() + _PATIENCE
    while not unstored and time.monotonic() < deadline:
        unstored = trial.poll(source, 10)
    time.sleep(0.2)  # for an acknowledgement that is sent too soon to reach the broker
    pickle.dump((trial.stored, trial.position), answer)
    answer.flush()
    sys.stdin.buffer.read()
