"""nats-py behind blocking calls. Its event loop runs only within them, so there is no thread."""

import asyncio
import json
import ssl
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote_from_bytes

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error, NoRespondersError

from framefold.parts import Address

ANSWER_SECONDS = 10
FAILURES = (Error, OSError)
"""What any call may raise when the server is away. The connection must then be opened again."""
_RETRY_SECONDS = 1.0
_VARIABLES = ("USERNAME", "PASSWORD", "TOKEN", "CREDS_FILE", "CA_FILE", "CERT_FILE", "KEY_FILE", "PLAINTEXT")


class _Client(Client):
    """A server takes any bytes as a subject, but nats-py stops reading for good at one that is not UTF-8."""

    def _build_message(self, sid: int, subject: bytes, *rest: Any) -> Any:
        try:
            return super()._build_message(sid, subject, *rest)
        except UnicodeDecodeError:
            return super()._build_message(sid, quote_from_bytes(subject).encode(), *rest)


class Connection:
    """A connection to the server. Messages sent to `inbox`.ANYTHING are gathered until `receive` takes them."""

    def __init__(self, address: Address, name: str, *, is_encrypted: bool) -> None:
        self.address = address
        self.inbox = ""
        self.is_open = False
        self._name = name
        self._is_encrypted = is_encrypted
        self._loop = asyncio.new_event_loop()
        self._client = _Client()
        self._received: list[Msg] = []
        self._has_received = asyncio.Event()
        self._last_error = ""
        self._tried_at = 0.0

    @property
    def most_bytes(self) -> int:
        return self._client.max_payload

    def open(self, prepare: Callable[[], object]) -> None:
        """For start-up, when a failure is an error. `prepare` is called once it is connected."""
        try:
            self._open(prepare)
        except BaseException as error:
            self.close()
            if isinstance(error, FAILURES):
                remedy = f"Check the address, and the variables {self.address.prefix}*"
                raise self.address.error(f"cannot connect: {self._last_error or error}. {remedy}") from None
            raise

    def reopen(self, seconds: float, prepare: Callable[[], object]) -> None:
        """Try again, or wait this long if the last try was a moment ago."""
        if time.monotonic() < self._tried_at + _RETRY_SECONDS:
            time.sleep(seconds)
            return
        try:
            self._open(prepare)
        except FAILURES as error:
            self.give_up(error)

    def give_up(self, error: Exception) -> None:
        self.address.warn(f"the connection is lost ({self._last_error or error}). Trying again")
        self._disconnect()
        self._tried_at = time.monotonic()

    def api(self, subject: str, request: dict[str, Any], allowed: int = -1) -> Any:
        """A call of the JetStream API. An error is raised, unless its code is the one that is `allowed`."""
        try:
            reply = self._run(self._client.request(f"$JS.API.{subject}", json.dumps(request).encode(), ANSWER_SECONDS))
        except NoRespondersError:
            raise ConnectionError("JetStream is not enabled, or is not ready") from None
        answer = json.loads(reply.data)
        if "error" in answer and answer["error"].get("err_code") != allowed:
            raise ConnectionError(f"JetStream answered: {answer['error'].get('description')}")
        return answer

    def stream_of(self, subject: str) -> str:
        streams = self.api("STREAM.NAMES", {"subject": subject}).get("streams") or []
        if len(streams) != 1:
            raise ConnectionError(f"one JetStream stream must hold the subject, and {len(streams)} do")
        return str(streams[0])

    def publish(self, messages: Iterable[tuple[str, bytes, str]]) -> None:
        """Each is a subject, a payload, and the subject for its reply."""

        async def publish() -> None:
            for subject, payload, reply in messages:
                await self._client.publish(subject, payload, reply)

        self._run(asyncio.wait_for(publish(), 6 * ANSWER_SECONDS))

    def receive(self, seconds: float) -> list[Msg]:
        """What has come, after waiting this long for the first."""

        async def wait() -> None:
            await asyncio.sleep(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_received.wait(), seconds)

        self._run(wait())
        self._has_received.clear()
        received, self._received = self._received, []
        if "permissions violation" in self._last_error:
            raise self.address.error(f"{self._last_error}. Check the user's permissions")
        if not received and not self._client.is_connected:
            raise ConnectionError("the server closed it")
        return received

    def close(self) -> None:
        self._disconnect()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return self._loop.run_until_complete(work)

    def _open(self, prepare: Callable[[], object]) -> None:
        async def note_error(error: Exception) -> None:
            self._last_error = str(error)

        async def gather(message: Msg) -> None:
            self._received.append(message)
            self._has_received.set()

        async def connect() -> None:
            await self._client.connect(
                [f"nats://{host}:{port}" for host, port in self.address.hosts],
                name=self._name,
                error_cb=note_error,
                allow_reconnect=False,  # a new connection needs a new consumer, so that is done here
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                **self._credentials(),
            )
            self.inbox = self._client.new_inbox()
            await self._client.subscribe(f"{self.inbox}.*", cb=gather)

        self._client = _Client()
        self._received = []
        self._last_error = ""
        self._run(connect())
        self._last_error = ""
        prepare()
        self.is_open = True

    def _disconnect(self) -> None:
        async def disconnect() -> None:
            with suppress(*FAILURES):
                await asyncio.wait_for(self._client.close(), 1)
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.is_open = False
        self._run(disconnect())

    def _credentials(self) -> dict[str, Any]:
        address = self.address
        given = address.environment(*_VARIABLES)
        names = {"user": "USERNAME", "password": "PASSWORD", "token": "TOKEN", "user_credentials": "CREDS_FILE"}
        options: dict[str, Any] = {option: given.get(variable) for option, variable in names.items()}
        if self._is_encrypted:
            options["tls"] = context = ssl.create_default_context(cafile=given.get("CA_FILE"))
            if "CERT_FILE" in given:
                context.load_cert_chain(given["CERT_FILE"], given.get("KEY_FILE"), "")
        elif "CA_FILE" in given or "CERT_FILE" in given:
            raise address.error("certificates are set, but nats:// does not encrypt. Use natss://")
        elif (options["password"] or options["token"]) and not address.is_local and given.get("PLAINTEXT") != "1":
            remedy = f"Use natss://, or set {address.prefix}PLAINTEXT=1"
            raise address.error(f"nats:// would send the password unencrypted. {remedy}")
        return options
