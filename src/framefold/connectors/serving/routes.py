"""Where a service reads and writes."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, Self

from framefold.parts import BrokerError, Transport
from framefold.parts.catalog import installed
from framefold.parts.urls import transport_of


class Routes(NamedTuple):
    source: Transport
    decisions: Transport
    dead_letters: Transport
    fallback: Transport
    """For the dead letters that their own transport refuses."""

    @classmethod
    def of(
        cls, source: str, to: str | Path, dead_letter: str | Path | None, state: Path, plugins: Iterable[object]
    ) -> Self:
        registry = installed(plugins)
        fallback = state / "dead-letters.jsonl"
        routes = cls(
            transport_of(source, "--from", registry),
            transport_of(to, "--to", registry),
            transport_of(dead_letter or fallback, "--dead-letter", registry),
            transport_of(fallback, "--dead-letter", registry),
        )
        routes._check_for_loop()
        routes._check_credentials()
        return routes

    @property
    def subject(self) -> str:
        """What is read. A state folder serves only one."""
        return f"{_family(self.source)} topic {self.source.subscription}"

    def _check_for_loop(self) -> None:
        for sink in (self.decisions, self.dead_letters):
            same_broker = _family(sink) == _family(self.source) and sink.address.shares_host(self.source.address)
            if same_broker and self.source.hears(sink):
                raise BrokerError(
                    f"{sink.address.option}: --from would read what is sent here, without end. Use another topic."
                )

    def _check_credentials(self) -> None:
        for one, other in combinations([each.address for each in self[:3]], 2):
            alike = (one.scheme, set(one.hosts)) == (other.scheme, set(other.hosts))
            if not alike and one.prefix == other.prefix and not other.names_prefix and one.has_credentials:
                raise BrokerError(
                    f"{other.option}: it is not the broker of {one.option}, and would be sent the same credentials. "
                    "Add ?env=PREFIX to name the variables that it is to use."
                )


def _family(transport: Transport) -> str:
    return transport.family or transport.kind
