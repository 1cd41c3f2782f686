"""The built-in frames, one to a file."""

from framefold.frames.categorical import Categorical
from framefold.frames.characters import Characters
from framefold.frames.convolutions import Convolutions
from framefold.frames.numeric import Numeric
from framefold.frames.segments import Segments
from framefold.frames.tokens import Tokens
from framefold.frames.words import Words
from framefold.parts import Part, hookimpl


@hookimpl
def framefold_parts() -> list[type[Part]]:
    return [Categorical, Characters, Convolutions, Numeric, Segments, Tokens, Words]
