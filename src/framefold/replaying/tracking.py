"""Reading logs that may grow, be rotated and be deleted: from where an earlier replay stopped, or for ever."""

import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

from framefold import FileError, FramefoldWarning
from framefold.pipeline.replay import LogBatch
from framefold.replaying.bookmarks import Bookmarks, LogChanged, Unread
from framefold.replaying.fingerprints import is_empty
from framefold.replaying.listing import Listing
from framefold.replaying.log_reader import LogReader, PositionedBatch
from framefold.replaying.position import Bookmark, LogPosition
from framefold.replaying.tracked_file import Interrupted, TrackedFile

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 3.0
"""How long a writer is given to finish a line in a rotated file, or to finish overwriting a file."""
_MOST_PASSES = 2
"""How often one file is read to its end between pauses. A second pass finds what was written just before a rotation.
More would let a busy file starve the others."""


class _Stopped(BaseException):
    """Following was told to stop."""


class TrackingReader:
    """Gives each row of the logs once, with the position after it.

    With `stop`, it follows the logs until that is set, and calls `on_idle` whenever they have nothing new.
    """

    def __init__(
        self,
        reader: LogReader,
        position: LogPosition,
        stop: threading.Event | None = None,
        on_idle: Callable[[LogPosition], None] = lambda _: None,
    ) -> None:
        self._reader = reader
        self._stop = stop
        self._on_idle = on_idle
        listing = Listing(reader, expects_rotation=stop is not None or bool(position.bookmarks))
        self._bookmarks = Bookmarks(listing, position)
        self._open_id: int | None = None
        self._passes = Counter[int | None]()
        """How often each file has been read to its end since the last pause."""
        self._queue: deque[Unread] = deque()
        self._set_queue(self._bookmarks.scan())

    def position(self) -> LogPosition:
        return self._bookmarks.position()

    @property
    def ends_in_open_line(self) -> bool:
        """Whether the last row that was replayed had no line ending, in a file that is still there."""
        return any(bookmark.took_open_line and not bookmark.gone for bookmark in self.position().bookmarks[-1:])

    def check_unchanged(self) -> None:
        """A sorted replay reads all its logs again, and must find the same rows."""
        gone = [f"{bookmark.path}: it is gone" for bookmark in self.position().bookmarks if bookmark.gone]
        added = [f"{unread.file.location.name}: it is new or has grown" for unread in self._queue]
        for problem in gone + added:
            raise FileError(f"{problem} since the rows were sorted. Start again with a new checkpoint.")

    def batches(self) -> Iterator[PositionedBatch]:
        try:
            while self._queue or self._stop:
                if self._stop and self._stop.is_set():
                    break
                if not self._queue:
                    self._pause()
                    self._rescan()
                    continue
                try:
                    yield from self._read_next()
                except Interrupted:
                    self._rescan()
        except _Stopped:
            pass
        yield PositionedBatch(LogBatch(), self.position())
        for copy in self._bookmarks.copies:
            message = f"{copy.location.name}: passing over it, as it is a copy of the start of another log."
            warnings.warn(message, FramefoldWarning, stacklevel=1)

    def _read_next(self) -> Iterator[PositionedBatch]:
        file = self._open_next()
        if file is None:
            return
        unread = self._queue.popleft()
        bookmark_id = unread.bookmark_id
        if bookmark_id is None:
            name = unread.file.location.name
            bookmark = Bookmark(unread.file.path, file.status, file.fingerprint, 0, "reading", first_name=name)
            bookmark_id = self._bookmarks.add(bookmark)
        self._open_id = bookmark_id
        try:
            with file:
                yield from self._read(unread, file)
                self._note(file, "finished")
        finally:
            self._open_id = None
        self._passes[bookmark_id] += 1
        self._reader.earlier_bytes += unread.file.status.size
        yield PositionedBatch(LogBatch(), self.position())

    def _open_next(self) -> TrackedFile | None:
        """The first file of the queue, which may have been rotated while earlier ones were read."""
        file = self._open(self._queue[0])
        if file and file.status == self._queue[0].file.status:
            return file
        if file:
            file.close()
        self._rescan()
        if not self._queue:
            return None
        listed = self._queue[0].file.status
        file = self._open(self._queue[0])
        if file and (file.status.inode != listed.inode or file.status.size < listed.size):
            file.close()
            return None
        return file

    def _open(self, unread: Unread) -> TrackedFile | None:
        location = unread.file.location
        try:
            return TrackedFile(location, self._wait_at_end, self._pause_for_footer)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FileError(f"{location.name}: cannot read: {error.strerror or error}. Check the file.") from None

    def _read(self, unread: Unread, file: TrackedFile) -> Iterator[PositionedBatch]:
        assert self._open_id is not None
        if not file.seekable() and not self._has_content(unread):  # an empty log that rotation has compressed
            return
        bookmark = self._bookmarks[self._open_id]
        replayed = bookmark.rows or 0
        length_at_stop = 0
        for span in self._reader.reading.spans(unread.file.location, file, bookmark.first_name):
            if span.stop > replayed:
                unreadable = [error for error in span.errors if error.row >= replayed]
                batch = LogBatch.of(span.chunk, unreadable)
                if len(batch.row_numbers) and batch.row_numbers[0] < replayed:
                    batch = batch.filter(batch.row_numbers >= replayed)
                from_open_line = file.ended and file.ends_in_open_line
                self._note(file, "reading", span.stop, took_open_line=from_open_line)
                is_last = not self._queue and not self._stop
                yield PositionedBatch(batch, self.position(), from_open_line and is_last)
            if self._stop and self._stop.is_set():
                # The rows in hand are given first if they are the last, so that the file counts as read to its end.
                length_at_stop = length_at_stop or file.fingerprint.length
                if not file.is_caught_up or file.fingerprint.length > length_at_stop:
                    raise _Stopped

    def _has_content(self, unread: Unread) -> bool:
        try:
            return not is_empty(unread.file.location)
        except FileNotFoundError:
            raise Interrupted from None

    def _note(
        self,
        file: TrackedFile,
        state: Literal["reading", "waiting", "finished"],
        rows: int | None = None,
        *,
        took_open_line: bool = False,
    ) -> None:
        """Move the open file's bookmark on. `rows` is given if there are more of them."""
        assert self._open_id is not None
        bookmark = replace(self._bookmarks[self._open_id], status=file.status, content=file.fingerprint, state=state)
        if rows is not None:
            bookmark = replace(bookmark, rows=rows, took_open_line=took_open_line)
        elif not file.ends_in_open_line:
            bookmark = replace(bookmark, took_open_line=False)
        self._bookmarks[self._open_id] = bookmark

    def _wait_at_end(self, file: TrackedFile) -> bool:
        """Whether to look for more in the open file. Raises `Interrupted` to come back to it later."""
        if self._stop is None:
            return False
        self._note(file, "waiting")
        if not self._may_leave(file):
            self._pause()
        elif file.is_in_place():
            return False
        own = self._rescan()
        if own and own.has_grown:
            raise Interrupted  # a longer copy has taken its place
        if self._others_have_rows() and file.looks_unfinished and not self._has_later_file():
            raise Interrupted  # the others need not wait for its writer
        return not self._may_leave(file)

    def _may_leave(self, file: TrackedFile) -> bool:
        if not self._others_have_rows():
            return False
        is_quiet = abs(time.time() - file.status.modified_ns / 1e9) > _GRACE_SECONDS
        return not file.looks_unfinished or (is_quiet and self._has_later_file())

    def _others_have_rows(self) -> bool:
        return any(not unread.is_idle for unread in self._queue)

    def _has_later_file(self) -> bool:
        assert self._open_id is not None
        bookmark = self._bookmarks[self._open_id]
        return bookmark.gone or bookmark.path != self._bookmarks.newest_path

    def _rescan(self) -> Unread | None:
        """Fill the queue again. Gives the open file's entry, which is left out of it."""
        deadline = time.monotonic() + (_GRACE_SECONDS if self._stop else 0)
        while True:
            try:
                unread = self._bookmarks.scan(self._open_id)
                break
            except LogChanged:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_POLL_SECONDS)
        own = next(
            (each for each in unread if each.bookmark_id is not None and each.bookmark_id == self._open_id), None
        )
        self._set_queue([each for each in unread if each is not own and self._passes[each.bookmark_id] < _MOST_PASSES])
        return own

    def _set_queue(self, unread: list[Unread]) -> None:
        self._queue = deque(unread)
        self._reader.earlier_bytes = max(self._reader.total_bytes - sum(each.file.status.size for each in unread), 0)

    def _pause_for_footer(self) -> None:
        if not self._others_have_rows():
            self._pause()

    def _pause(self) -> None:
        if self._stop:
            self._passes.clear()
            self._on_idle(self.position())
            if self._stop.wait(_POLL_SECONDS):
                raise _Stopped
