"""Frames from a pretrained sentence encoder."""

from framefold.parts import Part, hookimpl
from framefold_encoders.frames import Encoder

__all__ = ["Encoder"]

framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Encoder]
