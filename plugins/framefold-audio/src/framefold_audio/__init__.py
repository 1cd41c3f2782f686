"""A reader of recordings, and frames of mel-frequency cepstral coefficients."""

from framefold.parts import Part, hookimpl
from framefold_audio.mfcc import Mfcc
from framefold_audio.reader import Audio

__all__ = ["Audio", "Mfcc"]

framefold_contract = 1


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Audio, Mfcc]
