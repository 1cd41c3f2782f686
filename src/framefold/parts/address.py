"""Where a broker is, and the credentials for it. No error repeats a URL, which may hold a password by mistake."""

import os
import re
from dataclasses import dataclass, field

from framefold._support.serve_log import Throttle, log
from framefold.errors import FramefoldError

_SECRET = re.compile("PASSWORD|PASSPHRASE|SECRET|USERNAME|TOKEN$|PEM|OAUTHBEARER_CONFIG")
_SOURCE_OF_SECRET = re.compile("TOKEN_FILE|CREDS_FILE|OAUTH")
"""These say where a secret is got from. Their own values may be shown."""
_FROM_KUBERNETES = re.compile(r"(.*_)?(SERVICE_HOST|SERVICE_PORT(_.*)?|PORT(_\d+_(TCP|UDP|SCTP)(_.*)?)?)")
"""Kubernetes sets such variables in every pod, for each Service. One named framefold-kafka gives them our prefix."""
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class BrokerError(FramefoldError):
    """A broker that cannot be named, reached or used as asked."""


@dataclass(frozen=True)
class Address:
    """`SCHEME://HOST[:PORT][,HOST...]/TOPIC`, and the environment variables that go with it."""

    option: str
    """The option that gave it: --from, --to or --dead-letter."""
    scheme: str
    hosts: tuple[tuple[str, int], ...]
    """Each with its port. An IPv6 address keeps its brackets."""
    topic: str
    prefix: str
    """How the names of its variables begin, as FRAMEFOLD_MQTT_."""
    names_prefix: bool = False
    """Whether the URL chose that, with `?env=`."""
    _throttle: Throttle = field(default_factory=Throttle, repr=False, compare=False)

    @property
    def reads(self) -> bool:
        """Whether rows come from it. Otherwise it is written to."""
        return self.option == "--from"

    @property
    def servers(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in self.hosts)

    @property
    def is_local(self) -> bool:
        """Whether it is on this machine, so that a password may go to it unencrypted."""
        return all(host in _LOOPBACK for host, _ in self.hosts)

    def shares_host(self, other: "Address") -> bool:
        """Whether the two name one host and port, taking the names of this machine as one."""

        def places(address: Address) -> set[tuple[str, int]]:
            return {("localhost" if host in _LOOPBACK else host.lower(), port) for host, port in address.hosts}

        return self.hosts == other.hosts or not places(self).isdisjoint(places(other))

    def environment(self, *known: str) -> dict[str, str]:
        """Its variables, without their prefix. If any names are given, all others are refused as misspelt."""
        given = {name[len(self.prefix) :]: value for name, value in os.environ.items() if name.startswith(self.prefix)}
        given = {name: value for name, value in given.items() if not _FROM_KUBERNETES.fullmatch(name)}
        if known and (unknown := sorted(set(given) - set(known))):
            raise self.error(f"{self.prefix}{unknown[0]} is not known. After {self.prefix} come {', '.join(known)}")
        return given

    @property
    def has_credentials(self) -> bool:
        """Whether its variables would have a secret sent to the broker."""
        return bool(self._secrets()) or any(map(_SOURCE_OF_SECRET.search, self.environment()))

    def _secrets(self) -> list[str]:
        return [value for name, value in self.environment().items() if value and _SECRET.search(name)]

    def error(self, problem: object) -> BrokerError:
        """The error to raise. It names the place, and hides any secret that `problem` quotes."""
        return BrokerError(f"{self}: {self.redacted(problem)}.")

    def warn(self, problem: object) -> None:
        """Log a warning in the same way. The same words are logged at most once a minute."""
        if self._throttle.allows(str(problem)):
            log.warning("%s: %s.", self, self.redacted(problem))

    def redacted(self, said: object) -> str:
        """The text, with stars for any secret of this address that it quotes."""
        parts = {part for secret in self._secrets() for part in re.split(r"[\s=,]+", secret) if len(part) > 3}
        hidden = sorted({*self._secrets(), *parts}, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, hidden)), "***", str(said)) if hidden else str(said)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.servers}/{self.topic}" if self.hosts else self.topic
