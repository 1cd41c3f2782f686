"""Frames that are costly to make, kept for the length of a fit so that each is made once."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from mmap import ACCESS_READ, mmap
from typing import NamedTuple

import numpy as np
import xxhash

from framefold._support.steps import StepTable
from framefold.engine.frame_feed import FrameInput
from framefold.engine.piece_buffers import PieceBuffers
from framefold.engine.slots import offsets_of
from framefold.errors import FileError
from framefold.parts import Array, Layout
from framefold.parts.buffers import FrameBuffers
from framefold.pipeline.frames import FittedFrames


class StoredFrames(NamedTuple):
    """The frames of every row of a dataset."""

    values: Array
    offsets: Array


class FrameStore:
    """Frames that came out of two folds with the same arrays are the same frames, and are stored once."""

    def __init__(self, make: Callable[[FittedFrames], Iterable[tuple[Array, Array]]], most_bytes: int) -> None:
        """`make` gives blocks of all the frames, with how many each row has. Past `most_bytes` they go to disk."""
        self._make, self._spare_bytes = make, most_bytes
        self._stored: dict[bytes, StoredFrames] = {}
        self._seconds: dict[bytes, float] = {}
        self._locks: dict[bytes, threading.Lock] = defaultdict(threading.Lock)

    def get(self, frames: FittedFrames) -> StoredFrames:
        digest = _digest(frames)
        with self._locks[digest]:
            if digest not in self._stored:
                start = time.process_time()
                self._stored[digest] = self._made(frames)
                self._seconds[digest] = time.process_time() - start
            return self._stored[digest]

    def seconds(self, frames: FittedFrames) -> float:
        """The processor time that making them took, or 0 if they are not stored."""
        return self._seconds.get(_digest(frames), 0.0)

    def _made(self, frames: FittedFrames) -> StoredFrames:
        counts, dtype = [np.empty(0, np.int64)], None
        try:
            with tempfile.SpooledTemporaryFile(max(self._spare_bytes, 1)) as file:
                for block, block_counts in self._make(frames):
                    counts.append(block_counts)
                    if len(block):
                        dtype = dtype or block.dtype
                        file.write(np.ascontiguousarray(block, dtype).data)
                offsets = offsets_of(np.concatenate(counts))
                shape, size = (int(offsets[-1]), *frames.example().shape[1:]), file.tell()
                if not size:
                    return StoredFrames(frames.example()[:0], offsets)
                if size > self._spare_bytes:
                    file.flush()
                    return StoredFrames(
                        np.frombuffer(mmap(file.fileno(), 0, access=ACCESS_READ), dtype).reshape(shape), offsets
                    )
                self._spare_bytes -= size
                file.seek(0)
                return StoredFrames(np.frombuffer(file.read(), dtype).reshape(shape), offsets)
        except OSError as error:
            remedy = "Set TMPDIR to a folder with room for them."
            raise FileError(f"{tempfile.gettempdir()}: cannot store frames: {error.strerror}. {remedy}") from None


class StoredFeed:
    """Feeds the stored frames of some of a dataset's rows, which come in order."""

    def __init__(self, stored: StoredFrames, rows: Array, layout: Layout) -> None:
        self._stored, self._rows, self._layout, self._next = stored, rows, layout, 0

    def add_steps(self, steps: StepTable, piece: PieceBuffers) -> FrameInput:
        frames = FrameBuffers.empty(self._layout)
        steps.add(self._fetch, piece, frames)
        return FrameInput(None, frames.offsets, frames.values)

    def _fetch(self, piece: PieceBuffers, frames: FrameBuffers) -> None:
        rows = self._rows[self._next : self._next + len(piece.numbers)]
        self._next += len(rows)
        starts = self._stored.offsets[rows]
        counts = self._stored.offsets[rows + 1] - starts
        offsets = offsets_of(counts)
        places = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        frames.set(self._stored.values.take(places, axis=0), offsets)


def _digest(frames: FittedFrames) -> bytes:
    digest = xxhash.xxh3_128(_digest(frames.earlier) if frames.earlier else b"")
    digest.update(repr((frames.part.kind, frames.part)).encode())
    for name, array in frames.arrays.items():
        digest.update(repr((name, array.dtype, array.shape)).encode())
        digest.update(array.tobytes())
    return digest.digest()
