"""What has been read of some logs, and so what is left to read."""

import warnings
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from framefold import FileError, FramefoldWarning
from framefold.io.logs.rotation import LogName
from framefold.replaying.fingerprints import first_bytes, hash_of
from framefold.replaying.listing import Listing
from framefold.replaying.matching import FoundFile, Match, Matching
from framefold.replaying.position import Bookmark, LogPosition

START_AGAIN = "Put it back, or start again with a new checkpoint and a new output."
_MOST_GONE = 1000
"""How many deleted files are remembered, in case they were only moved away and come back."""


class LogChanged(FileError):
    """Rows that were read are not in the logs as they were, so there is no telling which rows are new."""


class LineExtended(LogChanged):
    """A line that was taken for a whole row has grown since."""


class Unread(NamedTuple):
    """A file that may have rows that have not been read."""

    file: FoundFile
    bookmark_id: int | None
    """Its bookmark, if it has one."""
    has_grown: bool = False
    is_idle: bool = False
    """True for the newest file, if it was being waited on and has not grown."""


class Bookmarks:
    def __init__(self, listing: Listing, position: LogPosition) -> None:
        self._listing = listing
        self._bookmarks = dict(enumerate(position.bookmarks))
        self._ids = count(len(self._bookmarks))
        self._older_rotations = position.older_rotations
        self._start_hashes: dict[FoundFile, str] = {}
        self._files: list[FoundFile] = []
        self.newest_path: str | None = None
        """As of the latest scan."""
        self.copies: list[FoundFile] = []
        """The files that the latest scan passed over, as they only repeat another."""

    def __getitem__(self, bookmark_id: int) -> Bookmark:
        return self._bookmarks[bookmark_id]

    def __setitem__(self, bookmark_id: int, bookmark: Bookmark) -> None:
        self._bookmarks[bookmark_id] = bookmark

    def add(self, bookmark: Bookmark) -> int:
        bookmark_id = next(self._ids)
        self._bookmarks[bookmark_id] = bookmark
        return bookmark_id

    def position(self) -> LogPosition:
        return LogPosition(tuple(self._bookmarks.values()), self._older_rotations)

    def scan(self, open_id: int | None = None) -> list[Unread]:
        """Look at the logs again, and give what is left to read, in order. `open_id` is the open file's bookmark."""
        matching, new = self._steady_matching(open_id)
        for bookmark_id, match in matching.matches.items():
            _check_growth(self._bookmarks[bookmark_id], match)
        for bookmark_id, bookmark in matching.unmatched.items():
            _check_missing(bookmark, matching, is_open=bookmark_id == open_id)
        for bookmark_id, match in matching.matches.items():
            self._note_match(bookmark_id, match, is_open=bookmark_id == open_id)
        self._note_missing(matching, open_id)
        self.copies = [file for file in matching.copies if file.is_named and file.status.size]

        ids = {match.file.path: bookmark_id for bookmark_id, match in matching.matches.items()}
        files = [file for file in self._files if file.path in ids or file.path in new]
        self.newest_path = files[-1].path if files else None
        unread = []
        for file in files:
            if file.path in new:
                unread.append(Unread(file, None))
                continue
            bookmark_id = ids[file.path]
            state = self._bookmarks[bookmark_id].state
            has_grown = bool(matching.matches[bookmark_id].next_byte)
            if has_grown or state != "finished":
                is_idle = state == "waiting" and not has_grown and file is files[-1]
                unread.append(Unread(file, bookmark_id, has_grown, is_idle))
        return unread

    def _steady_matching(self, open_id: int | None) -> tuple[Matching, set[str]]:
        """A matching during which no file was renamed or truncated, and the paths of the new files to read."""
        files = self._listing.files()
        while True:
            failure = None
            try:
                matching = Matching(self._bookmarks, files, open_id)
                new = self._wanted(matching)
            except OSError as error:
                failure = error
            # Listing twice is slow in a large folder, so it is skipped when there is nothing to act on.
            is_idle = files == self._files and not failure and not new
            later = files if is_idle else self._listing.files()
            if _only_grew(files, later):
                break
            files = later
        if failure:
            raise FileError(
                f"{failure.filename or 'a log'}: cannot read: {failure.strerror or failure}. Check the file."
            )
        self._files = files
        return matching, new

    def _wanted(self, matching: Matching) -> set[str]:
        """The paths of the new files, less the empty ones and those rotated away before the replay began."""
        rotated = [file for file in matching.new.values() if not file.is_named]
        self._start_hashes = {
            file: self._start_hashes.get(file) or hash_of(first_bytes(file.location)) for file in rotated
        }
        if self._older_rotations is None:
            latest = max((bookmark.status.modified_ns for bookmark in self._bookmarks.values()), default=None)
            older = [file for file in rotated if latest is None or file.status.modified_ns < latest]
            self._older_rotations = tuple(self._start_hashes[file] for file in older)
        unwanted = set(self._older_rotations)
        return {
            file.path
            for file in matching.new.values()
            if file.status.size and (file.is_named or self._start_hashes[file] not in unwanted)
        }

    def _note_match(self, bookmark_id: int, match: Match, *, is_open: bool) -> None:
        bookmark = self._bookmarks[bookmark_id]
        # The old status stays until the new bytes are read, so that the file is not taken for unchanged.
        status = bookmark.status if match.next_byte or is_open else match.file.status
        if (bookmark.path, bookmark.status, bookmark.gone) != (match.file.path, status, False):
            self._bookmarks[bookmark_id] = replace(bookmark, path=match.file.path, status=status, gone=False)

    def _note_missing(self, matching: Matching, open_id: int | None) -> None:
        for bookmark_id, bookmark in matching.unmatched.items():
            if bookmark.rows == 0 and bookmark_id != open_id:
                del self._bookmarks[bookmark_id]
            elif not bookmark.gone:
                if bookmark.state == "waiting" and bookmark_id != open_id:
                    message = "it was deleted while it was the newest log. Any rows added since it was read are lost."
                    warnings.warn(f"{bookmark.path}: {message}", FramefoldWarning, stacklevel=1)
                self._bookmarks[bookmark_id] = replace(bookmark, gone=True)
        gone = [
            bookmark_id for bookmark_id, bookmark in self._bookmarks.items() if bookmark.gone and bookmark_id != open_id
        ]
        for bookmark_id in gone[:-_MOST_GONE]:
            del self._bookmarks[bookmark_id]


def _check_growth(bookmark: Bookmark, match: Match) -> None:
    name = match.file.location.name
    if match.next_byte and bookmark.rows is None:
        raise LogChanged(f"{name}: it has grown, and the checkpoint does not say how many rows it had. {START_AGAIN}")
    if bookmark.took_open_line and match.next_byte not in (b"", b"\n", b"\r"):
        raise LineExtended(
            f"{name}: its last line was taken for a whole row, and has grown since. "
            "Have the logger write whole lines, and start again with a new checkpoint and a new output."
        )


def _check_missing(bookmark: Bookmark, matching: Matching, *, is_open: bool) -> None:
    """A file may be deleted once it has been read, but not changed."""
    if bookmark.rows == 0:
        return
    successor = matching.new.get(bookmark.path)
    if successor and not LogName.parse(bookmark.path).is_reused:
        all_read = bookmark.gone or is_open
        if not all_read or matching.shares_head(bookmark, successor):
            raise LogChanged(
                f"{successor.location.name}: it has changed since it was read, and no log has its earlier rows. "
                f"If it was rotated to another folder, name that folder too. If it was edited: {START_AGAIN}"
            )
    if bookmark.state == "reading" and not bookmark.gone and not is_open:
        raise LogChanged(
            f"{bookmark.path}: it is gone, and only {bookmark.rows:,} of its rows were read. {START_AGAIN}"
        )


def _only_grew(before: list[FoundFile], after: list[FoundFile]) -> bool:
    """Whether every file is where it was, and no shorter. New files may have come after them."""
    return len(before) <= len(after) and all(
        old.path == new.path and old.status.inode == new.status.inode and old.status.size <= new.status.size
        for old, new in zip(before, after, strict=False)
    )
