"""How the figures of an evaluation are written."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: str
    meaning: str


def percent(share: float | None) -> str:
    """Never rounded to all or none."""
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}"


def number(value: float | None) -> str:
    """To three figures, or whole."""
    if value is None:
        return "-"
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
