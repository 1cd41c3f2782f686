"""Durations and counts as settings, such as "2.5s"."""

import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9, "d": 86400 * 10**9}
_UNITS = {**NANOSECONDS, "µs": NANOSECONDS["us"], "min": NANOSECONDS["m"]}
LONGEST = 1500 * NANOSECONDS["d"]
"""Durations are bounded so that adding a few to any admitted time cannot overflow."""


def nanoseconds(duration: str) -> int:
    """The length of a duration such as "2.5s"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(\w+)", duration.strip())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'expected a duration such as "2.5s", in ns, us, ms, s, m, h or d; found "{duration}"')
    length = int(Decimal(match[1]) * _UNITS[match[2]])
    if length > LONGEST:
        raise ValueError(f'"{duration}" is over the limit of 1500d')
    return length


def _duration(value: Any) -> str:
    text = f"{value // timedelta(microseconds=1)}us" if isinstance(value, timedelta) else str(value)
    text = "0s" if text == "0" else text
    nanoseconds(text)
    return text


def _extent(value: Any) -> int | str:
    if isinstance(value, str | timedelta):
        return _duration(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or value > LONGEST:
        raise ValueError(f'expected a whole number or a duration such as "2.5s", found {value!r}')
    return int(value)


def _positive(extent: int | str) -> int | str:
    if length(extent) <= 0:
        raise ValueError(f"expected more than zero, found {extent!r}")
    return extent


def length(extent: int | str | None) -> int:
    """A count as it is, a duration in nanoseconds, and 0 for None."""
    return nanoseconds(extent) if isinstance(extent, str) else extent or 0


Duration = Annotated[str, BeforeValidator(_duration)]
Span = Annotated[Duration, AfterValidator(_positive)]
"""A duration above zero."""
Extent = Annotated[int | str, BeforeValidator(_extent), AfterValidator(_positive)]
"""A count or a duration, above zero."""
