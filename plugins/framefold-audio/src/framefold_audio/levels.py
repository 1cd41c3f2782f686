"""How loud sound is, and which levels are silence."""

from itertools import pairwise

import numpy as np

from framefold.parts import Array, Rows

_INT16_FULL_SCALE = 2**15
_LOUD_SHARE = 0.95
"""A recording is as loud as this quantile of its frames."""
_QUIET_SHARE = 0.05
"""The quiet recordings are as loud as this quantile of all."""
_MARGIN_DB = 15
"""Silence begins this far under the quiet recordings."""
_QUIETEST_DB = -85
"""Above the dither of 16-bit sound."""
_OVER_DB = 20
"""A frame this far over both full scale and the loudest recording is taken to be on another scale."""
_ENDING_SHARE = 0.2
"""The share of a frame, at its end, that must hold sound too."""
_FRAMES_AT_ONCE = 4096


def at_full_scale(spans: Array) -> Array:
    """Scale (frames, samples) to run from -1 to 1.

    A message does not say how its samples are coded, so a frame of nothing but whole numbers is taken for 16-bit PCM.
    """
    is_pcm = (spans == np.rint(spans)).all(axis=1, keepdims=True)
    return np.where(is_pcm, spans / _INT16_FULL_SCALE, spans) if is_pcm.any() else spans


def decibels(spans: Array) -> Array:
    """The power of each frame, less any constant offset, in dB of full scale."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        levels: Array = 10 * np.log10(spans.var(axis=1))
    return levels


def are_heard(spans: Array, silence: float, loudest: float) -> Array:
    """Which frames lie between these levels.

    A frame belongs to the window of its last sample. So it must end in sound too, or it would carry the sound before
    a silent window into that.
    """
    levels = decibels(spans)
    ending = max(int(spans.shape[1] * _ENDING_SHARE), 2)
    heard: Array = (levels >= silence) & (levels <= loudest) & (decibels(spans[:, -ending:]) >= silence)
    return heard


def learnt_range(rows: Rows, size: int) -> tuple[float, float] | None:
    """The level below which frames of this size are silence, and that above which they are on another scale.

    None if there is no sound to tell by.
    """
    samples = rows.numbers[:, 0]
    loudness = []
    for start, stop in pairwise([0, len(samples)] if rows.runs is None else rows.runs):
        frames = samples[start : stop - (stop - start) % size].reshape(-1, size)
        blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        levels = np.concatenate([decibels(at_full_scale(block)) for block in blocks])
        levels = levels[np.isfinite(levels) & (levels > _QUIETEST_DB)]
        if len(levels):
            loudness.append(float(np.quantile(levels, _LOUD_SHARE)))
    if not loudness:
        return None
    quiet = float(np.quantile(loudness, _QUIET_SHARE, method="lower"))
    return max(quiet - _MARGIN_DB, _QUIETEST_DB), max(0, *loudness) + _OVER_DB
