"""One of librdkafka's clients, with its settings from the environment and its complaints in our log."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from framefold.connectors.transports.kafka.oauth import token_source
from framefold.parts import Address, BrokerError

_DEFAULTS = {"client.id": "framefold", "enable.metrics.push": False, "log_level": 4}
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "delivery.timeout.ms": "message.timeout.ms",
    "queue.buffering.max.ms": "linger.ms",
    "sasl.mechanisms": "sasl.mechanism",
}
"""librdkafka's other names for the properties that are set or read here."""


class Connection:
    """The user's variables override `defaults`. They cannot override `fixed`, on which the guarantees rest."""

    def __init__(
        self, address: Address, make: Callable[[Any], Any], defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> None:
        self.address = address
        self._last_error = ""
        fixed = {"bootstrap.servers": address.servers, "logger": self, "error_cb": self.note_error, **fixed}
        given = self._given()
        for name in sorted(given.keys() & fixed.keys()):
            if given[name].lower() != str(fixed[name]).lower():
                address.warn(f"{address.prefix}* sets {name}, which is ignored, as the URL or serve itself decides it")
        try:
            self.client = make({**_DEFAULTS, **defaults, **given, **fixed})
        except KafkaException as error:
            raise address.error(f"{error.args[0].str()}. Check the variables {address.prefix}*") from None

    def log(self, _: int, form: str, *values: object) -> None:
        """What librdkafka logs, which may quote its settings."""
        if not str(values[0]).startswith("CONFWARN"):  # the variables are for the consumer and the producer alike
            self.address.warn(re.sub(r" \(after \d.*", "", str(values[-1])))

    def note_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()
        if error.fatal():
            raise self.address.error(error.str())

    def metadata(self, seconds: float) -> Any:
        """That of the cluster and of our topic."""
        cluster = self.client.list_topics(self.address.topic, timeout=seconds)
        error = cluster.topics[self.address.topic].error
        if error and error.code() != KafkaError.LEADER_NOT_AVAILABLE:
            raise self.address.error(f"{error.str()}. Create the topic, and check its access rules")
        return cluster

    def unreachable(self, error: KafkaException) -> BrokerError:
        self.client.poll(0)
        remedy = f"Check the address, and the variables {self.address.prefix}*"
        return self.address.error(f"cannot connect: {self._last_error or error.args[0].str()}. {remedy}")

    def _given(self) -> dict[str, Any]:
        variables = self.address.environment()
        token = token_source(self.address, variables.pop("TOKEN_FILE", None), variables.pop("OAUTH_CALLBACK", None))
        names = {variable: variable.lower().replace("_", ".") for variable in variables}
        given: dict[str, Any] = {_ALIASES.get(name, name): variables[variable] for variable, name in names.items()}
        if token:
            given["oauth_cb"] = token
        if token or "sasl.oauthbearer.method" in given:
            given.setdefault("sasl.mechanism", "OAUTHBEARER")
        if "sasl.password" in given or "sasl.mechanism" in given:
            given.setdefault("security.protocol", "sasl_ssl")
        return given
