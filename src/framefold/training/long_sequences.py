"""Telling long recordings, of which any clip may come to be decided, from examples that are decided whole."""

import warnings
from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from framefold.errors import FramefoldWarning
from framefold.methods.statistics.moments import LARGEST, safe_divide
from framefold.parts import Array
from framefold.training.window_sizes import LEAST_RECORDING

_MOST_PER_CLASS = 8
_LENGTH_TOLERANCE = 0.1
_PIECES = 10  # of each sequence
_LEAST_GAIN = 0.6  # of the way from chance to no errors
_LEAST_SHORTFALL = 100  # in rows


def are_recordings(lengths: Array, labels: Array, readings: Iterable[Array]) -> bool:
    """`labels` count from 0. `readings` has each sequence as (rows, columns), and is read only if need be."""
    classes = int(labels.max()) + 1
    if np.median(lengths) < LEAST_RECORDING or len(lengths) > _MOST_PER_CLASS * classes:
        return False
    if len(lengths) < 2 * classes or np.abs(lengths / np.median(lengths) - 1).max() > _LENGTH_TOLERANCE:
        return True
    chance = np.bincount(labels).max() / len(labels)
    return bool(_accuracy_on_pieces(readings, labels) > chance + _LEAST_GAIN * (1 - chance))


def _accuracy_on_pieces(readings: Iterable[Array], labels: Array) -> float:
    """Each piece goes to the nearest of the other sequences, by the level and the spread of each column."""
    pieces = np.array([[_described(piece) for piece in np.array_split(each, _PIECES)] for each in readings])
    pieces = safe_divide(pieces, np.broadcast_to(pieces.std(axis=1).mean(axis=0), pieces.shape))
    centres = pieces.mean(axis=1)
    right = 0
    for place, own in enumerate(pieces):
        distances = np.square(centres).sum(axis=1) - 2 * own @ centres.T
        distances[:, place] = np.inf
        right += int((labels[distances.argmin(axis=1)] == labels[place]).sum())
    return right / (_PIECES * len(labels))


def _described(piece: Array) -> Array:
    present = np.ma.masked_invalid(piece.astype(np.float64)).clip(-LARGEST, LARGEST)
    return np.append(present.mean(axis=0).filled(0), present.std(axis=0).filled(0))


def warn_of_clips(sequences: Iterable[Any], shortest_run: int) -> None:
    """For a model that has learnt where in a run things happen."""
    too_few = min(shortest_run / 2, shortest_run - _LEAST_SHORTFALL)
    if too_few > 1 and any(isinstance(each, Sized) and 0 < len(each) < too_few for each in sequences):
        warnings.warn(
            f"this model learnt from whole sequences of {shortest_run:,} rows or more, and some of these have under "
            "half as many, so their labels and confidence are not to be trusted. To decide clips, cut the training "
            'sequences to their length, or fit with scorer="gmm".',
            FramefoldWarning,
            stacklevel=4,
        )
