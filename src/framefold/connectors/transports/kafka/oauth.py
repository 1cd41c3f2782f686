"""Tokens for SASL/OAUTHBEARER that librdkafka cannot fetch by itself."""

import base64
import json
import pkgutil
import time
from collections.abc import Callable
from pathlib import Path

from framefold.parts import Address

_REREAD_SECONDS = 300
"""The life that a token is taken to have, if it does not say."""

TokenSource = Callable[[str | None], tuple[str, float]]
"""Is given `sasl.oauthbearer.config`, and gives a token and when it expires, in seconds since 1970."""


def token_source(address: Address, file: str | None, callback: str | None) -> TokenSource | None:
    """It is tried once here, so that a mistake is named at start-up. Later failures are logged and tried again."""
    if file and callback:
        raise address.error(f"both {address.prefix}TOKEN_FILE and {address.prefix}OAUTH_CALLBACK are set. Keep one")
    if not file and not callback:
        return None
    variable = address.prefix + ("TOKEN_FILE" if file else "OAUTH_CALLBACK")

    def fetch(config: str | None) -> tuple[str, float]:
        try:
            token, expiry = _from_file(Path(file)) if file else pkgutil.resolve_name(callback or "")(config)
            if not token or not token.isascii() or expiry <= time.time():
                raise ValueError("the token is empty, is not ASCII, or has expired")
            return token, float(expiry)
        except Exception as error:
            raise address.error(f"{variable} gave no token: {type(error).__name__}: {error}") from None

    latest = [fetch(address.environment().get("SASL_OAUTHBEARER_CONFIG"))]

    def refresh(config: str | None) -> tuple[str, float]:
        try:
            latest[0] = fetch(config)
        except Exception as error:  # raised from here, it would stop the service
            address.warn(f"{str(error).removeprefix(f'{address}: ')} Trying again")
            return latest[0][0], time.time() + 10
        return latest[0]

    return refresh


def _from_file(path: Path) -> tuple[str, float]:
    token = path.read_text("utf-8-sig", "replace").strip()
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return token, float(claims["exp"])
    except (IndexError, KeyError, TypeError, ValueError):  # not a JSON Web Token
        return token, time.time() + _REREAD_SECONDS
