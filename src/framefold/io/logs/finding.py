"""Which files a path, glob, folder or URI stands for, and in what order."""

import glob
import os
import re
import stat
import warnings
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from framefold.errors import FileError, FramefoldWarning, suggest
from framefold.io.logs.rotation import LogName, sort_key
from framefold.io.logs.table_formats import DATA_SUFFIXES, Folders

STANDARD_INPUT = "standard input"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_BOOKKEEPING = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_temporary|_spark_metadata|_delta_log|\.hoodie|\..*\.crc"
    r"|\.spark-staging.*|\._.*|~\$.*|__MACOSX|__pycache__|\.(git|hg|svn|venv|ipynb_checkpoints|snapshots?|zfs|Trash.*)"
)
"""What programs keep beside data, and is never data itself."""
_NOTES = re.compile(r"(?i:(readme|licen[cs]e)(\.(md|rst|txt))?)")
_LIKELY_NOTES = re.compile(r"README[-_ ][^.]*(\.txt)?|LICEN[CS]E[-.](?i:MIT|APACHE|BSD|L?GPL|CC)[-\d.A-Z]*(\.txt)?")
_NUMBERED = re.compile(r"\.\d+$")
_NAMES_SHOWN = 5
_OTHER_ENDINGS = "files with other endings"


class MissingLog(FileError):
    """Nothing has the name."""


class Location(NamedTuple):
    """A file. `system` is the pyarrow file system of a URI, and `path` is None for standard input."""

    name: str
    path: str | None
    system: Any = None

    @property
    def suffix(self) -> str:
        """How the name ends, apart from compression and what rotation adds, as in `a.csv.1` or `a.log-20260304`."""
        return os.path.splitext(LogName.parse(self.name).live)[1].lower()  # noqa: PTH122 (several times quicker)

    @property
    def stem(self) -> str:
        """Its own name, without its suffix or that of its compression."""
        return PurePath(LogName.parse(self.name).uncompressed).stem

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once, and may keep its reader waiting."""
        if self.path is None:
            return True
        try:
            return self.system is None and not stat.S_ISREG(Path(self.path).stat().st_mode)
        except OSError:  # rotated since it was listed
            return False

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `device=7` give to every row."""
        pairs = (folder.partition("=") for folder in Path(self.path or "").parent.parts if "=" in folder[1:])
        return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, _, value in pairs}


def find(
    log: str | os.PathLike[str],
    suffixes: Collection[str],
    lesser_suffixes: Collection[str] = (),
    *,
    may_be_empty: bool = False,
) -> list[Location]:
    """The files of a log, `part-2` before `part-10`. In a folder, only those with one of `suffixes` count.

    If there are none, those with one of `lesser_suffixes` do.
    A warning names the other files that may hold data.
    """
    name = os.fspath(log)
    if name == "-":
        return [Location(STANDARD_INPUT, None)]
    search = _Search(suffixes)
    try:
        if re.match(r"[a-z][a-z0-9]+://", name):
            search.at_uri(name)
        else:
            search.on_disk(name)
        search.fall_back_on(lesser_suffixes)
        search.check_tables()
    except (OSError, pa.ArrowException) as error:
        raise FileError(f"{name}: cannot read: {getattr(error, 'strerror', None) or error}. Check the path.") from None
    shown = _without_secrets(name)
    passed_over = "".join(f" Passing over {reason}: {_some_of(files)}." for reason, files in search.passed.items())
    if not search.logs and not may_be_empty:
        endings = ", ".join(sorted(suffixes))
        raise FileError(f"{shown}: no log files are there. Their names end in {endings}.{passed_over}")
    if passed_over:
        warnings.warn(f"{shown}:{passed_over} If they are logs, name them.", FramefoldWarning, stacklevel=1)
    live_names = {LogName.parse(name).uncompressed for name in search.logs}
    return sorted(search.logs.values(), key=lambda file: sort_key(file.name, live_names))


def is_hidden(path: str, root: str) -> bool:
    """Whether the file, or a folder between it and `root`, starts with a dot or an underscore."""
    return any(map(_is_hidden_name, _parts(path, root)))


class _Search:
    def __init__(self, suffixes: Collection[str]) -> None:
        self._suffixes = suffixes
        self._named: set[str] = set()
        self.logs: dict[str, Location] = {}
        """By name, as a glob may match both a folder and its files."""
        self.passed: dict[str, list[Location]] = {}
        """The files that may hold data and are not read, by the reason."""

    def on_disk(self, name: str) -> None:
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own fails on an unknown user)
        if name and path.is_dir():
            self._add_folder(path)
        elif name and path.exists():
            self._add_named(Location(name, str(path)))
        elif re.search(r"[*?[]", name):
            self._add_glob(str(path))
        else:
            nearby = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            raise MissingLog(f"{name}: no such file or folder.{suggest(path.name, nearby) or ' Check the path.'}")

    def at_uri(self, uri: str) -> None:
        from pyarrow import fs

        address, _, options = uri.partition("?")
        fixed, star, _ = address.partition("*")
        base = fixed.rpartition("/")[0] if star else address
        system, root = fs.FileSystem.from_uri(f"{base}?{options}" if options else base)
        shown = _without_secrets(base)
        if system.get_file_info(root).is_file:
            self._add_named(Location(shown, root, system))
            return
        pattern = root.rstrip("/") + address[len(base) :]
        matches = _glob_expression(pattern).fullmatch
        for info in system.get_file_info(fs.FileSelector(root, recursive=True)):
            if info.is_file and matches(info.path):
                file = Location(f"{shown.rstrip('/')}/{os.path.relpath(info.path, root)}", info.path, system)
                self._add_found(file, root, hidden_too=is_hidden(pattern, root))

    def fall_back_on(self, suffixes: Collection[str]) -> None:
        if not self.logs:
            others = self.passed.pop(_OTHER_ENDINGS, [])
            self.logs = {file.name: file for file in others if file.suffix in suffixes}
            for file in others:
                if file.name not in self.logs:
                    self._pass_over(file, _OTHER_ENDINGS)

    def check_tables(self) -> None:
        """Refuse the files of a table format, and pass over those that Spark has not committed."""
        files = [*self.logs.values(), *chain.from_iterable(self.passed.values())]
        if not files:
            return
        folders = Folders(files[0].system)
        for file in sorted(files, key=lambda file: file.name):
            if file.suffix in DATA_SUFFIXES:
                folders.refuse_table(file.path or "", file.name)
            was_found = file.name in self.logs and file.name not in self._named
            if was_found and "/part-" in f"/{file.name}" and folders.is_uncommitted(file.path or ""):
                del self.logs[file.name]
                self._pass_over(file, "files that Spark has not committed")

    def _add_named(self, file: Location) -> None:
        self.logs[file.name] = file
        self._named.add(file.name)

    def _add_folder(self, folder: Path) -> None:
        for path in _files_under(folder, set()):
            self._add_found(Location(path, path), str(folder))

    def _add_glob(self, pattern: str) -> None:
        root = os.path.dirname(re.split(r"[*?[]", pattern)[0])  # noqa: PTH120
        hidden_too = is_hidden(pattern, root)
        for match in glob.glob(pattern, recursive=True):  # noqa: PTH207
            if not Path(match).is_dir():
                self._add_found(Location(match, match), root, hidden_too=hidden_too, any_suffix=True)
                continue
            for path in _files_under(Path(match), set()):
                self._add_found(Location(path, path), root, hidden_too=hidden_too)

    def _add_found(self, file: Location, root: str, *, hidden_too: bool = False, any_suffix: bool = False) -> None:
        parts = _parts(file.path or "", root)
        if any(map(_BOOKKEEPING.fullmatch, parts)) or _NOTES.fullmatch(parts[-1]):
            return
        hidden = [] if hidden_too else list(filter(_is_hidden_name, parts))
        has_log_suffix = file.suffix in self._suffixes
        if hidden:
            if has_log_suffix or all(name.startswith("_") for name in hidden):
                self._pass_over(file, "names that start with . or _")
        elif _LIKELY_NOTES.fullmatch(parts[-1]):
            self._pass_over(file, "what look like notes")
        elif has_log_suffix or any_suffix or not file.suffix or _NUMBERED.search(LogName.parse(file.name).uncompressed):
            self.logs[file.name] = file
        else:
            self._pass_over(file, _OTHER_ENDINGS)

    def _pass_over(self, file: Location, reason: str) -> None:
        self.passed.setdefault(reason, []).append(file)


def _files_under(folder: Path, seen: set[Path]) -> Iterator[str]:
    """Through links too, but each folder once."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    try:
        # Hidden names and links go last, so that a folder is found under its plain name if it has one.
        paths = sorted(os.scandir(folder), key=lambda path: (_is_hidden_name(path.name), path.is_symlink()))
    except PermissionError:
        if _is_hidden_name(folder.name) and len(seen) > 1:  # it would not have been read
            return
        raise
    for path in paths:
        if _BOOKKEEPING.fullmatch(path.name):
            continue
        if not path.is_dir():
            yield path.path.removeprefix(f".{os.sep}")
        elif not (path.is_symlink() and _is_hidden_name(path.name)):
            yield from _files_under(Path(path), seen)


def _glob_expression(pattern: str) -> re.Pattern[str]:
    """Matches the paths that a glob does, and all that is under them."""
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    parts = re.split(r"(\*\*/?|\*)", pattern.rstrip("/"))
    return re.compile("".join(wildcards.get(part) or re.escape(part) for part in parts) + "(/.*)?", re.DOTALL)


def _parts(path: str, root: str) -> list[str]:
    relative = path[len(root) + 1 :] if root and path.startswith(root + os.sep) else os.path.relpath(path, root or ".")
    return relative.split(os.sep)  # noqa: PTH206


def _is_hidden_name(name: str) -> bool:
    """A Hive partition is not hidden, whatever its column is called."""
    return name.startswith((".", "_")) and name not in (".", "..") and "=" not in name


def _without_secrets(name: str) -> str:
    """A URI without its password and options, for a message."""
    return re.sub(r"//[^/]*@", "//", name).partition("?")[0] if "://" in name else name


def _some_of(files: list[Location]) -> str:
    names = sorted({file.name for file in files})
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
