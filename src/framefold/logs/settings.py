"""The `[log]` table of a recipe."""

from framefold.parts import Settings


class Log(Settings):
    """How to read files that do not say it themselves."""
