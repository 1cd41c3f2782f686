"""Each key's history: the fingerprints of its latest rows, and of a sample of all its older ones, the landmarks.

A row is a landmark if its fingerprint is small enough. So any row says for itself whether it would have been kept, and
one that would have been, yet is not found, is certainly new. The threshold halves as the older rows double.
"""

import numpy as np

from framefold._support.kernels import inline
from framefold._support.kernels.memory import move_bytes, set_word, word_at
from framefold.engine.hashing import MULTIPLIER, mix
from framefold.engine.slots import Arena

FINGERPRINT_BYTES = 8
BLOCK_ROWS = 64
"""How much of a history is searched at once."""


@inline
def fingerprint_of(serial: int, stamp: int) -> int:
    """Two rows that share their serial or their stamp never have the same one."""
    return np.int64(mix(mix(MULTIPLIER, np.uint64(serial)), np.uint64(stamp)))  # type: ignore[return-value]


@inline
def is_among_last(histories: Arena, slot: int, fingerprint: int, rows: int) -> bool:
    """Search from the newest back. The loop over a block has no exit, so that it is vectorised."""
    history = histories.locations[slot]
    end = history.start + history.length
    first = end - min(history.length, rows * FINGERPRINT_BYTES)
    while end > first:
        start = max(first, end - BLOCK_ROWS * FINGERPRINT_BYTES)
        found = False
        for i in range((end - start) // FINGERPRINT_BYTES):
            found |= np.int64(word_at(histories.data, start + i * FINGERPRINT_BYTES)) == fingerprint
        if found:
            return True
        end = start
    return False


@inline
def landmark_mask(forgotten: int, remembered: int) -> int:
    """The high bits that are 0 in a landmark. They leave up to about one landmark for four remembered rows."""
    mask = 0
    while forgotten > remembered // 4:
        forgotten >>= 1
        mask = (mask >> 1) | -(2**63)
    return mask


@inline
def thin(histories: Arena, slot: int, kept_rows: int, mask: int) -> None:
    """Keep the last rows, and the landmarks before them."""
    history = histories.locations[slot]
    kept = min(history.length, kept_rows * FINGERPRINT_BYTES)
    first_kept = history.start + history.length - kept
    end = history.start
    for at in range(history.start, first_kept, FINGERPRINT_BYTES):
        fingerprint = np.int64(word_at(histories.data, at))
        set_word(histories.data, end, fingerprint)
        end += FINGERPRINT_BYTES * (fingerprint & mask == 0)
    move_bytes(histories.data, end, histories.data, first_kept, kept)
    history.length = end - history.start + kept
