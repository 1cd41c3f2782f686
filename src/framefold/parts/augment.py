"""The settings of a branch's altered copies of its training rows, and which columns are one sensor's axes."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from framefold.parts.base import Settings

_AXIS_LETTER = re.compile("[xyzXYZ]")
_LIST_ITEM = re.compile(r"(.*)\[(\d+)\]")


class Augment(Settings):
    """A branch also learns from altered copies of the training rows, as if from other people or devices.

    Each stretch of a few windows gets its own random change, up to the limits given here. Deciding costs no more.
    """

    rotate: Annotated[float, Field(ge=0, le=180)] = 0
    """The most degrees by which the `axes` are turned, about any direction."""
    mirror: bool = False
    """Whether each of the `axes` may be reversed, as on the other wrist or in a device that is worn upside down."""
    shift: Annotated[float, Field(ge=0, le=1024)] = 0
    """For `columns` that are a ring of sensors in order, as in an armband: the most places by which the ring turns."""
    rescale: Annotated[float, Field(ge=1, le=1000)] = 1
    """The largest factor by which all the `columns` together are made larger or smaller."""
    warp: Annotated[float, Field(ge=1, le=4)] = 1
    """The largest factor by which time runs faster or slower."""
    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Those that `shift` and `rescale` change. By default, all that the frames read."""
    axes: Annotated[tuple[tuple[str, str, str], ...], Field(min_length=1)] | None = None
    """The x, y and z of each sensor, such as [["ax", "ay", "az"]]. By default, columns whose names differ only in
    those letters, and lists of three numbers."""
    copies: Annotated[int, Field(ge=1, le=16)] = 1
    """How many copies, up to 16. Each adds about the time of a fit without any."""
    seed: NonNegativeInt = 0
    """Seeds the changes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.rotate or self.mirror or self.shift or self.rescale > 1 or self.warp > 1):
            raise ValueError("the copies would not differ. Set rotate, mirror, shift, rescale or warp")
        for names in (self.columns or (), [name for axes in self.axes or () for name in axes]):
            if len(set(names)) < len(names):
                raise ValueError("a column is named twice. Name each once")
        return self


def axes_among(names: Iterable[str]) -> list[tuple[str, str, str]]:
    """The x, y and z of each sensor, among the names of some numbers.

    >>> axes_among(["acc_z", "acc_x", "acc_y", "max", "gyro[0]", "gyro[1]", "gyro[2]"])
    [('acc_x', 'acc_y', 'acc_z'), ('gyro[0]', 'gyro[1]', 'gyro[2]')]
    """
    sensors: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for name in names:
        if item := _LIST_ITEM.fullmatch(name):
            sensors[item[1],][int(item[2])] = name
            continue
        for letter in _AXIS_LETTER.finditer(name):
            sensors[name[: letter.start()], name[letter.end() :]]["xyz".index(letter[0].lower())] = name
    return [(axes[0], axes[1], axes[2]) for axes in sensors.values() if axes.keys() == {0, 1, 2}]
