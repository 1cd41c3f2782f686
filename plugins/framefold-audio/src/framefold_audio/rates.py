"""A column of samples has its rate in its name, so that audio at one rate is never taken for audio at another."""

import re

LOWEST, HIGHEST = 1000, 384_000


def column_at(rate: int) -> str:
    return f"audio_{rate}"


def rate_of(column: str) -> int | None:
    match = re.fullmatch(r"audio_([1-9][0-9]{3,5})", column)
    return int(match[1]) if match and int(match[1]) <= HIGHEST else None
