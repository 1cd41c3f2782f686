"""What compiled loops are written with. The loops themselves live beside the parts that own them."""

from framefold.kernels.compiler import inline, kernel, preload
from framefold.kernels.direct import undispatched
from framefold.kernels.signatures import (
    Bytes,
    Doubles,
    Doubles2,
    Doubles3,
    Flags,
    Floats,
    Floats2,
    Floats3,
    Hashes,
    Ints,
    Ints2,
    Longs,
    Longs2,
    Longs3,
    Of,
    Out,
)

__all__ = [
    "Bytes",
    "Doubles",
    "Doubles2",
    "Doubles3",
    "Flags",
    "Floats",
    "Floats2",
    "Floats3",
    "Hashes",
    "Ints",
    "Ints2",
    "Longs",
    "Longs2",
    "Longs3",
    "Of",
    "Out",
    "inline",
    "kernel",
    "preload",
    "undispatched",
]
