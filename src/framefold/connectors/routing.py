"""Which of several processes a key belongs to, so that all its rows meet in one stream."""

import unicodedata
from collections.abc import Sequence

import xxhash

from framefold import StreamError


def worker_of(key: object, workers: Sequence[str]) -> str:
    """The one of some names that a key belongs to, by rendezvous hashing. Their order makes no difference.

    A key counts as its text, with no spaces around it and its accents composed. One of several columns is a tuple.

    >>> worker_of(7, ["a", "b", "c"]) == worker_of("7", ["c", "b", "a"])
    True
    """
    if isinstance(workers, str) or not workers:
        raise StreamError(f"workers: expected a list of names, found {workers!r:.60}.")
    cells = key if isinstance(key, tuple | list) else [key]
    text = "\0".join(unicodedata.normalize("NFC", str(cell)).strip() for cell in cells)
    return max(workers, key=lambda worker: xxhash.xxh3_64_intdigest(f"{worker}\0{text}".encode(errors="replace")))
