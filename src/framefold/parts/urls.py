"""The transport that a URL names."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from pydantic import ValidationError

from framefold.parts.address import Address, BrokerError
from framefold.parts.registry import Registry
from framefold.parts.transport import Transport

_URL = re.compile(r"([A-Za-z][\w-]*)://([^/?]*)/([^?]+)(?:\?(.*))?", re.ASCII)
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?")
_MEANT_AS_URL = re.compile(r".*://|\w{2,}:/|[^/\\]+:([^\\]*@|\d+(/|$))", re.DOTALL)
"""Also matches a URL with no scheme, which would otherwise become a file's name, password and all."""
_FORM = "expected mqtt://HOST[:PORT]/TOPIC, or the same with another scheme, such as kafka://"


def transport_of(given: str | Path, option: str, registry: Registry) -> Transport:
    """For a URL, or for `-`. Anything else that is written to is the path of a file."""

    def find(scheme: str) -> type[Transport]:
        try:
            part = registry.find(Transport.role, scheme).part
        except LookupError as error:
            raise BrokerError(f"{option}: {error}") from None
        assert issubclass(part, Transport)
        return part

    if given == "-":
        return parse_url("pipe:///-", option, find)
    if option == "--from" or (isinstance(given, str) and _MEANT_AS_URL.match(given)):
        return parse_url(str(given), option, find)
    return find("file").at(Address(option, "file", (), str(given), "FRAMEFOLD_FILE_"), {})


def parse_url(url: str, option: str, find: Callable[[str], type[Transport]]) -> Transport:
    """`find` gives the transport of a scheme."""
    if "@" in url:
        raise BrokerError(
            f"{option}: a URL may not hold credentials, as other users can see a command line. Set "
            "FRAMEFOLD_MQTT_PASSWORD or FRAMEFOLD_KAFKA_SASL_PASSWORD, and so on. In a topic, write @ as %40."
        )
    match = _URL.fullmatch(url)
    if not match:
        raise BrokerError(f"{option}: {_FORM}.")
    scheme, servers, topic, query = match.groups("")
    part = find(scheme)
    settings = dict(parse_qsl(query, keep_blank_values=True))
    allowed = ("env", *part.model_fields)
    if set(settings) - set(allowed) or "" in settings.values():
        raise BrokerError(f"{option}: after the ? it takes only {', '.join(allowed)}, each as NAME=VALUE.")
    names_prefix = "env" in settings
    prefix = settings.pop("env", f"FRAMEFOLD_{(part.family or scheme).upper().replace('-', '_')}")
    topic = unquote(topic if part.port else f"/{topic}")
    address = Address(option, scheme, _hosts(servers, part, option), topic, prefix.rstrip("_") + "_", names_prefix)
    try:
        if not topic.isprintable() or len(topic) >= 10_000:
            raise ValueError("expected a topic of fewer than 10,000 printable characters")
        transport = part.at(address, settings)
        transport.check()
    except ValidationError as error:
        fault = error.errors()[0]
        raise BrokerError(f"{option}: {''.join(map(str, fault['loc'][:1]))}: {fault['msg']}.") from None
    except ValueError as error:
        raise BrokerError(f"{option}: {error}.") from None
    return transport


def _hosts(servers: str, part: type[Transport], option: str) -> tuple[tuple[str, int], ...]:
    if not part.port:
        if servers:
            raise BrokerError(f"{option}: expected {part.kind}:///PATH, with no host.")
        return ()
    matches = [_HOST.fullmatch(server) for server in servers.split(",")]
    hosts = tuple((match[1], int(match[2] or part.port)) for match in matches if match)
    if len(hosts) < len(matches) or not all(0 < port < 2**16 for _, port in hosts):
        raise BrokerError(f"{option}: {_FORM}.")
    return hosts
