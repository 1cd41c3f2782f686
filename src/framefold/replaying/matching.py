"""Which of the files that are there now are the ones that were read before, whatever rotation has done to them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from framefold.io.logs.finding import Location
from framefold.io.logs.rotation import LogName
from framefold.replaying.fingerprints import Content, FileStatus, edge_hash, first_bytes, head_hashes
from framefold.replaying.position import Bookmark


class FoundFile(NamedTuple):
    location: Location
    path: str
    """The whole path, or the URI."""
    status: FileStatus
    is_named: bool = True
    """False for a file that was found only by looking beside a named log for its rotated files."""


class Match(NamedTuple):
    file: FoundFile
    next_byte: bytes = b""
    """What follows the bytes that were read, if the file has grown."""


class Matching:
    """Pairs each bookmark with one file at most, from the surest evidence to the weakest.

    `open_id` is the bookmark of the file that is open, if one is. It is known by its inode.
    """

    def __init__(self, bookmarks: Mapping[int, Bookmark], files: Sequence[FoundFile], open_id: int | None) -> None:
        self.matches: dict[int, Match] = {}
        self.unmatched = dict(bookmarks)
        self.new = {file.path: file for file in files}
        """The files that no bookmark has."""
        self.copies: list[FoundFile] = []
        """Files that only repeat another, as while they are being copied or compressed. They are not in `new`."""
        self._heads: dict[str, tuple[str, ...]] = {}
        if open_id is not None:
            self._match_open(open_id, files)
        self._match_unchanged()
        path_of_inode = {file.status.inode: file.path for file in files if file.status.inode}
        self._match_by_content(lambda bookmark: [path_of_inode.get(bookmark.status.inode, "")])
        self._match_by_content(lambda bookmark: [bookmark.path])
        self._set_copies_apart(files)
        self._match_by_content(lambda bookmark: [] if bookmark.rows == 0 else self.new)
        self._match_shorter_copies()

    def shares_head(self, bookmark: Bookmark, file: FoundFile) -> bool:
        if file.path not in self._heads:
            self._heads[file.path] = head_hashes(first_bytes(file.location))
        return bookmark.content.shares_head(self._heads[file.path])

    def _pair(self, bookmark_id: int, match: Match) -> None:
        self.matches[bookmark_id] = match
        del self.unmatched[bookmark_id]
        del self.new[match.file.path]

    def _match_open(self, bookmark_id: int, files: Sequence[FoundFile]) -> None:
        inode = self.unmatched[bookmark_id].status.inode
        if file := next((file for file in files if file.status.inode == inode), None):
            self._pair(bookmark_id, Match(file))

    def _match_unchanged(self) -> None:
        for bookmark_id, bookmark in list(self.unmatched.items()):
            file = self.new.get(bookmark.path)
            if file and _is_unchanged(bookmark, file.status):
                self._pair(bookmark_id, Match(file))

    def _match_by_content(self, candidate_paths: Callable[[Bookmark], Iterable[str]]) -> None:
        # The longest goes first, as a short one may be the start of several files.
        for bookmark_id, bookmark in sorted(self.unmatched.items(), key=lambda item: -item[1].content.length):
            for file in map(self.new.get, candidate_paths(bookmark)):
                if file is None or (bookmark.content.heads and not self.shares_head(bookmark, file)):
                    continue
                if _could_be_moved(bookmark, file) and (next_byte := _byte_after(bookmark, file)) is not None:
                    self._pair(bookmark_id, Match(file, next_byte))
                    break

    def _match_shorter_copies(self) -> None:
        """Rows written between the copying of a log and its truncation may have been read, and are in no file."""
        for bookmark_id, bookmark in list(self.unmatched.items()):
            for file in () if bookmark.gone else self.new.values():
                if not _is_rotation_of(file.path, bookmark.path) or not self.shares_head(bookmark, file):
                    continue
                with Content(file.location) as content:
                    is_shorter = content.fingerprint(bookmark.content.length).length < bookmark.content.length
                if is_shorter and _could_be_moved(bookmark, file):
                    self._pair(bookmark_id, Match(file))
                    break

    def _set_copies_apart(self, files: Sequence[FoundFile]) -> None:
        if not self.new:
            return
        by_name: dict[str, list[FoundFile]] = {}
        for file in files:
            by_name.setdefault(_name_of(file.path).uncompressed, []).append(file)
        for file in self.new.values():
            if any(_is_start_of(file, original) for original in self._originals(file, by_name)):
                self.copies.append(file)
        for file in self.copies:
            del self.new[file.path]

    def _originals(self, file: FoundFile, by_name: Mapping[str, list[FoundFile]]) -> Iterator[FoundFile]:
        """What rotation may be making this file from: the live log, or the same file before compression."""
        name = _name_of(file.path)
        for live in by_name.get(name.live, ()) if name.generation else ():
            if live.location.partitions == file.location.partitions:
                yield live
        uncompressed = LogName.parse(file.path).uncompressed
        for twin in by_name[name.uncompressed]:
            is_twin = twin is not file and LogName.parse(twin.path).uncompressed == uncompressed
            if is_twin and (twin.path == uncompressed or twin.path not in self.new):
                yield twin


def _is_unchanged(bookmark: Bookmark, status: FileStatus) -> bool:
    known = bookmark.status
    return known.size == status.size and known.modified_ns == status.modified_ns and known.inode in (0, status.inode)


def _byte_after(bookmark: Bookmark, file: FoundFile) -> bytes | None:
    """The byte that follows what was read, or b"" at the end. None if the file does not begin with what was read."""
    known = bookmark.content
    with Content(file.location) as content:
        if known.digest is None and known.length == file.status.size:
            # The edges would not show an edit in the middle, so the time of writing must be the same too.
            same_time = file.status.modified_ns == bookmark.status.modified_ns
            return b"" if same_time and edge_hash(content.file, known.length) == known.edges else None
        found = content.fingerprint(known.length)
        if found.length == known.length and found.edges == known.edges and known.digest in (None, found.digest):
            return content.read(1)
    return None


def _could_be_moved(bookmark: Bookmark, file: FoundFile) -> bool:
    """Whether moving or rotating the bookmark's file could have given this one. Two files may have the same rows."""
    if bookmark.path == file.path:
        return True
    if Location(bookmark.path, bookmark.path).partitions != Location(file.path, file.path).partitions:
        return False
    old = _name_of(bookmark.path)
    new = _name_of(file.path)
    if old.uncompressed == new.uncompressed or (old.live == new.live and old.is_numbered and new.is_numbered):
        return True
    if re.sub(r"\d+", "0", old.uncompressed) == re.sub(r"\d+", "0", new.uncompressed):
        return _is_renamed(bookmark, file)  # otherwise the next of a series, as part-2 is after part-1
    is_compressed = new.uncompressed != Path(file.path).name
    is_elsewhere = Path(file.path).parent != Path(bookmark.path).parent
    has_grown = 0 < bookmark.status.inode == file.status.inode and file.status.size > bookmark.status.size
    return bool(new.generation) or is_compressed or is_elsewhere or has_grown or _is_renamed(bookmark, file)


def _is_renamed(bookmark: Bookmark, file: FoundFile) -> bool:
    """The inode alone does not tell, as that of a deleted file is soon given to a new one."""
    return file.status.inode > 0 and bookmark.status == file.status


def _is_rotation_of(path: str, earlier_path: str) -> bool:
    name = _name_of(path)
    return bool(name.generation) and name.live == _name_of(earlier_path).live


def _is_start_of(file: FoundFile, original: FoundFile) -> bool:
    if not first_bytes(original.location).startswith(first_bytes(file.location)):
        return False
    with Content(file.location) as copy, Content(original.location) as source:
        if copy.is_compressed or source.is_compressed:
            return True
        size = file.status.size
        return size <= original.status.size and edge_hash(copy.file, size) == edge_hash(source.file, size)


def _name_of(path: str) -> LogName:
    """Without its folder, as rotation may move a file to another."""
    return LogName.parse(Path(path).name)
