"""Fetching schemas from a Schema Registry, and reading Avro by them."""

import json
import ssl
import time
from collections.abc import Callable
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlsplit

import fastavro
import httpx
from pydantic_core import from_json

from framefold.parts import Address, BrokerError
from framefold.parts.transport import CONNECT_SECONDS

_OPTION = "--schema-registry"
_PORTS = {"http": 80, "https": 443}
_VARIABLES = ("USERNAME", "PASSWORD", "CA_FILE", "PLAINTEXT")
_RETRY_STEPS = 10
"""Of a tenth of a second."""
_FORGET_SECONDS = 60
"""How long an id that gave no reader is not asked for again."""

Reader = Callable[[bytes], Any]


class SchemaRegistry:
    """A registry that is away is waited for, as that is no fault of a message. `check` is called meanwhile."""

    def __init__(self, url: str, check: Callable[[], None]) -> None:
        self._address = address = _address_of(url)
        self._check = check
        self._readers: dict[int, Reader] = {}
        self._problems: dict[int, str] = {}
        self._problems_since = time.monotonic()
        given = address.environment(*_VARIABLES)
        if "PASSWORD" in given and address.scheme == "http" and not address.is_local and given.get("PLAINTEXT") != "1":
            remedy = f"Use https://, or set {address.prefix}PLAINTEXT=1"
            raise address.error(f"http:// would send the password unencrypted. {remedy}")
        try:
            self._client = httpx.Client(
                base_url=url,
                auth=(given.get("USERNAME", ""), given["PASSWORD"]) if "PASSWORD" in given else None,
                verify=ssl.create_default_context(cafile=given.get("CA_FILE")),
                timeout=CONNECT_SECONDS,
                trust_env=False,
            )
            # Were the URL wrong, every schema would seem not to exist, and every message would be a dead letter.
            answer = self._client.get("schemas/types")
        except (httpx.HTTPError, OSError, UnicodeError) as error:
            raise address.error(f"cannot connect: {error}. Check the address, and for https the certificates") from None
        if answer.status_code != httpx.codes.OK:
            raise self._refusal(answer)

    def read(self, schema_id: int, body: bytes) -> Any:
        if schema_id not in self._readers:
            self._fetch(schema_id)
        return self._readers[schema_id](body)

    def close(self) -> None:
        self._client.close()

    def _fetch(self, schema_id: int) -> None:
        if time.monotonic() > self._problems_since + _FORGET_SECONDS:
            self._problems.clear()
            self._problems_since = time.monotonic()
        if schema_id not in self._problems:
            try:
                self._readers[schema_id] = self._reader(self._get(f"schemas/ids/{schema_id}"))
                return
            except (ValueError, fastavro.schema.SchemaParseException) as error:
                self._problems[schema_id] = f"the schema {schema_id} cannot be used: {error}"
        raise ValueError(self._problems[schema_id])

    def _reader(self, entry: Any) -> Reader:
        kind = entry.get("schemaType", "AVRO")
        if kind == "JSON":
            return from_json
        if kind != "AVRO":
            raise ValueError(f"it is {kind}, and only Avro and JSON can be read")
        named: dict[str, Any] = {}
        schema = self._parsed(entry, named, set())
        _check_sizes(schema, named)

        def read(body: bytes) -> Any:
            stream = BytesIO(body)
            try:
                value = fastavro.schemaless_reader(stream, schema, None)
            except (EOFError, IndexError, OverflowError, MemoryError):
                raise ValueError("it does not fit its schema") from None
            if stream.tell() < len(body):
                raise ValueError("it is longer than its schema allows")
            return value

        return read

    def _parsed(self, entry: Any, named: dict[str, Any], seen: set[str]) -> Any:
        """A schema, after those that it refers to. Their types are added to `named`."""
        for reference in entry.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                self._parsed(self._get(path), named, seen)
        return fastavro.parse_schema(json.loads(entry["schema"]), named)

    def _get(self, path: str) -> Any:
        while True:
            try:
                answer = self._client.get(path)
            except httpx.HTTPError as error:
                problem = str(error)
            else:
                if answer.status_code == httpx.codes.OK:
                    return answer.json()
                if answer.status_code == httpx.codes.NOT_FOUND and b"error_code" in answer.content:
                    raise ValueError("the registry does not have it")
                if answer.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                    raise self._refusal(answer)
                problem = f"status {answer.status_code}"
            self._address.warn(f"cannot fetch a schema ({problem}). Trying again")
            for _ in range(_RETRY_STEPS):
                self._check()
                time.sleep(0.1)

    def _refusal(self, answer: httpx.Response) -> BrokerError:
        remedy = f"Check the address, and {self._address.prefix}USERNAME and so on"
        return self._address.error(f"the registry answered {answer.status_code} {answer.reason_phrase}. {remedy}")


def _address_of(url: str) -> Address:
    if "@" in url:
        raise BrokerError(f"{_OPTION}: a URL may not hold credentials. Set FRAMEFOLD_REGISTRY_USERNAME and _PASSWORD.")
    try:
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname or parts.query or parts.fragment:
            raise ValueError
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        hosts = ((host, parts.port or _PORTS[parts.scheme]),)
    except ValueError:
        raise BrokerError(f"{_OPTION}: expected https://HOST[:PORT][/PATH], or the same with http://.") from None
    return Address(_OPTION, parts.scheme, hosts, parts.path.strip("/"), "FRAMEFOLD_REGISTRY_")


def _check_sizes(schema: Any, named: dict[str, Any]) -> None:
    """An item that takes no bytes would let a few bytes stand for an array that fills the memory."""

    def is_empty(kind: Any, within: tuple[str, ...]) -> bool:
        if isinstance(kind, str):
            return kind == "null" or (kind in named and kind not in within and is_empty(named[kind], (*within, kind)))
        if isinstance(kind, list):  # a union, which has a byte for its choice
            return False
        if kind["type"] == "record":
            return all(is_empty(field["type"], within) for field in kind["fields"])
        return bool(kind["type"] == "null" or kind.get("size") == 0)

    def visit(kind: Any) -> None:
        if isinstance(kind, dict) and kind["type"] == "array" and is_empty(kind["items"], ()):
            raise ValueError("it has an array whose items hold nothing")
        if isinstance(kind, dict):
            inner = [kind.get("items"), kind.get("values"), *(field["type"] for field in kind.get("fields", ()))]
        else:
            inner = kind if isinstance(kind, list) else []
        for each in inner:
            visit(each)

    visit([schema, *named.values()])
