"""A folder that holds a stream's snapshot, with the position in the logs and the outputs that belongs to it."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from framefold import FileError, Model, RecipeError, Stream
from framefold._support.atomic import written_whole
from framefold.io.archive import SNAPSHOT
from framefold.io.migrations import checkpoints
from framefold.replaying.bookmarks import START_AGAIN
from framefold.replaying.log_reader import PathLike
from framefold.replaying.position import Job, Position

SNAPSHOT_NAME = "replay.snapshot"
_LEAST_WORK_PER_SAVE = 10


class Saved(NamedTuple):
    snapshot: bytes
    position: Position


class Checkpoint:
    """When the logs end in a line with no line ending, there is also a fallback: a snapshot from before that line.

    The line may be whole, or its writer may be about to finish it. Only a later run can tell which.
    """

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder = folder
        self._file = folder / SNAPSHOT_NAME
        self._fallback = folder / "before-last-line.snapshot"
        self.has_fallback = self._fallback.exists()
        self._seconds = seconds
        self._next_save = time.monotonic() + seconds

    def load(self, job: Job, model: Model) -> Saved | None:
        """What was saved, if anything was. It must be of the same job."""
        if not self._file.exists():
            return None
        snapshot = self._file.read_bytes()
        with SNAPSHOT.opened(snapshot, str(self._file)) as (header, _):
            stored = header["position"]
            position = Position.model_validate(stored if "format" in stored else checkpoints.from_format_1(stored))
        if changed := _difference(position.job, job, model):
            raise FileError(f"{self.folder}: this checkpoint is of a replay with another {changed}. {START_AGAIN}")
        return Saved(snapshot, position)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, stream: Stream, position: Position) -> None:
        """Save, and set when the next save is due.

        A large state is saved less often, so that saving takes little of the time.
        """
        start = time.monotonic()
        _write(self._file, stream, position)
        end = time.monotonic()
        interval = max(self._seconds, _LEAST_WORK_PER_SAVE * (end - start)) if self._seconds else 0
        self._next_save = end + interval

    def save_fallback(self, stream: Stream, position: Position) -> None:
        _write(self._fallback, stream, position)
        self.has_fallback = True

    def fall_back(self) -> None:
        self._fallback.replace(self._file)
        self.has_fallback = False

    def drop_fallback(self) -> None:
        if self.has_fallback:
            self._fallback.unlink(missing_ok=True)
            self.has_fallback = False


def _write(path: Path, stream: Stream, position: Position) -> None:
    with written_whole(path) as file:
        file.write(stream.snapshot(position.model_dump(mode="json")))


def _difference(stored: Job, job: Job, model: Model) -> str | None:
    """What differs, if anything does."""
    if stored.model != job.model:
        return "model"
    if stored.transforms != job.transforms:
        return "list of transforms"
    if stored.decision != job.decision:
        return "[decision] table"
    if stored.regrouping != job.regrouping:
        return "setting of input or frames"
    recipe = model.recipe.adjusted(input=job.regrouping.get("input"))
    for name, before, now in (("window", stored.window, job.window), ("log", stored.log, job.log)):
        # Compared as settings, not as text, so that one added since the checkpoint has its default on both sides.
        try:
            if recipe.adjusted(**{name: before}).tables() != recipe.adjusted(**{name: now}).tables():
                return f"[{name}] table"
        except RecipeError:
            return f"[{name}] table"
    if (stored.sort, stored.since, stored.until) != (job.sort, job.since, job.until):
        return "choice of --sort, --since or --until"
    return "output" if stored.outputs != job.outputs else None


@contextmanager
def locked_checkpoint(folder: PathLike, seconds: float) -> Iterator[Checkpoint]:
    """The checkpoint, for this process alone."""
    path = Path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / ".lock").open("ab")
    except OSError as error:
        raise FileError(f"{folder}: cannot keep a checkpoint there: {error.strerror}. Give a folder.") from None
    with lock:
        try:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileError(f"{folder}: another replay is using this checkpoint. Stop it, or give another.") from None
        for draft in path.glob(".*.snapshot.*.tmp"):  # left by a replay that was killed
            draft.unlink()
        yield Checkpoint(path, seconds)
