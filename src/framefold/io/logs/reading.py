"""Any log, as chunks of the columns that a recipe needs."""

import lzma
import os
import re
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import RawIOBase
from itertools import chain, islice
from numbers import Real
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from framefold.errors import DataError, FileError, FramefoldWarning, RowError, suggest
from framefold.io.cells.conventions import Conventions
from framefold.io.cells.years import Years
from framefold.io.logs.chunks import MOST_ROWS, Chunk, merged
from framefold.io.logs.files import File
from framefold.io.logs.finding import Location, find
from framefold.io.logs.live_rows import live_batches
from framefold.io.logs.path_columns import PathColumns, path_columns
from framefold.io.logs.rewinding import RewindablePipe
from framefold.io.logs.sensor_files import first_of_each_folder, merged_spans
from framefold.io.logs.sources import Source, Span
from framefold.io.logs.text import beginning
from framefold.io.rejections import unhandled
from framefold.io.tables import RawRows, check_fields, is_table, of_dicts, pieces_of, row_fields
from framefold.parts import Reader
from framefold.parts.catalog import installed
from framefold.parts.columns import Need, without_channels
from framefold.parts.log_settings import Log, Spelling

__all__ = ["Chunk", "Reading", "Span", "column_names", "read"]

_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_DAMAGE = (OSError, ValueError, EOFError, MemoryError, OverflowError, zlib.error, lzma.LZMAError, pa.ArrowException)


def read(
    data: Any,
    needs: Mapping[str, Need] | None,
    *,
    settings: Log = Log(),  # noqa: B008 (frozen)
    time_unit: str | None = None,
    plugins: Iterable[object] = (),
    on_rejected: Callable[[RowError], object] | None = None,
    learns: bool = False,
    promptly: bool = False,
) -> Iterator[Chunk]:
    """The rows of `data`, with the columns of `needs` in that order, or with all for None.

    `data` is a path, glob, folder, URI or "-", a table, a dict of arrays, a `Chunk`, or an iterable of those
    or of rows as dicts. A row that cannot be read is raised as a `RowError`, or given to `on_rejected` as one.
    Only a log that has no rows gives an empty chunk. `learns` and `promptly` are as in `Reading`.
    """
    is_iterator = isinstance(data, Iterator | pa.RecordBatchReader)
    reading = Reading(needs, settings, time_unit, tuple(plugins), on_rejected, learns, promptly and is_iterator)
    return merged(reading.chunks(data), lambda: reading.may_wait)


def column_names(data: Any, settings: Log, plugins: Iterable[object] = ()) -> list[str]:
    """Those of a log's first rows."""
    first = next(read(data, None, settings=settings, plugins=plugins, on_rejected=lambda _: None), None)
    return [] if first is None else list(first.batch.schema.names)


@dataclass
class Reading:
    """What to read from logs, and how."""

    needs: Mapping[str, Need] | None
    settings: Log
    time_unit: str | None = None
    plugins: tuple[object, ...] = ()
    on_rejected: Callable[[RowError], object] | None = None
    learns: bool = False
    """Whether this is for a fit. Then a log's spelling is worked out from it. Otherwise `settings` has it."""
    promptly: bool = False
    """Whether the log is an iterator that may be live, whose rows must not wait for later ones."""
    current: File | None = None
    """The file that was opened last."""
    spellings: set[Spelling] = field(default_factory=set)
    """What the logs have shown of their spelling."""
    from_paths: set[str] = field(default_factory=set)
    """The needed columns that files' paths have given."""
    time_halves: set[str] = field(default_factory=set)
    """The columns that readers have joined to the time."""
    _absent: set[str] = field(default_factory=set)
    """The channels that a file has lacked, which are told of once."""
    _years: Years | None = None

    @property
    def may_wait(self) -> bool:
        """Whether the next rows may be long in coming."""
        return self.current.is_pipe if self.current else self.promptly

    def chunks(self, data: Any) -> Iterator[Chunk]:
        in_memory = self._source(None, text_file=False)
        for item in self._items(data):
            if isinstance(item, Chunk):
                yield item._replace(batch=next(pieces_of(item.batch, self.needs)))
            elif isinstance(item, RawRows) or is_table(item):
                yield from self._usable(self._converted(in_memory, item))
            elif isinstance(item, RewindablePipe):
                with closing(item):
                    yield from self._usable(self.spans(item.location, item.from_start(is_last=True)))
            else:
                for location in self.find(item):
                    yield from self._usable(self.spans(location))

    def find(self, log: str | os.PathLike[str], *, may_be_empty: bool = False) -> list[Location]:
        suffixes = {suffix for reader in self._readers.values() for suffix in reader.suffixes}
        lesser = {suffix for reader in self._readers.values() for suffix in reader.lesser_suffixes}
        files = find(log, suffixes, lesser, may_be_empty=may_be_empty)
        wanted = [file for file in files if not any(map(PurePath(file.name).match, self.settings.ignore))]
        if self.settings.sensors and self.needs is not None:
            wanted = first_of_each_folder(wanted, self.settings.sensors)
        if files and not wanted:
            message = f"{files[0].name}: not read as a log of its own, by log.ignore or log.sensors."
            warnings.warn(message, FramefoldWarning, stacklevel=1)
        return wanted

    def _usable(self, spans: Iterable[Span]) -> Iterator[Chunk]:
        for chunk, errors, _ in spans:
            for error in errors:
                (self.on_rejected or unhandled)(error)
            if chunk is not None:
                yield chunk

    def spans(self, location: Location, opened: RawIOBase | None = None, alias: str | None = None) -> Iterator[Span]:
        """A file's rows as they come. `opened` has its bytes, if the caller has opened it.

        The columns of its path are made from `alias`, if it has one.
        """
        named = location._replace(name=alias or location.name)
        if self.needs is None or not self.settings.sensors or location.stem not in self.settings.sensors:
            with self.opened(location, opened) as file:
                yield from self._rows(file, named)
            return

        def spans_of(sensor: Location, needs: Mapping[str, Need]) -> Iterator[Span]:
            reading = replace(self, needs=without_channels(needs))  # it shares the sets of what has been learnt
            with reading.opened(sensor) as file:
                yield from reading._rows(file, named)

        yield from merged_spans(location, self.settings.sensors, self.needs, self.time_unit, spans_of)

    @contextmanager
    def opened(self, location: Location, opened: RawIOBase | None = None) -> Iterator[File]:
        """Within this, an error gets the file's name."""
        try:
            with File(location, self.needs, self.settings, opened) as file:
                self.current = file
                yield file
        except RowError as error:
            raise RowError(error.row, error.cause, error.problem, location.name) from None
        except DataError as error:
            raise DataError(f"{location.name}: {error}") from None
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno:
                raise FileError(f"{location.name}: cannot read: {error.strerror}. Check the file.") from None
            cause = " ".join(str(error).split())[:300].rstrip(".") or "a length in it is absurd"
            raise FileError(f"{location.name}: damaged or cut short: {cause}. Copy or export it again.") from None

    def _rows(self, file: File, named: Location) -> Iterator[Span]:
        file.path_columns = path_columns(named, self.needs, self.settings.path_pattern)
        reader = self.reader(file)
        if reader.path_pattern:
            file.path_columns = path_columns(named, self.needs, reader.path_pattern)
        source = self._source(file.name, text_file=not reader.typed)
        for part in reader.read(file):
            self.time_halves.update(filter(None, [file.time_half]))
            if isinstance(part, RowError):
                yield source.unread(part)
            else:
                yield from self._converted(source, part, file.path_columns)

    def _source(self, name: str | None, text_file: bool) -> Source:
        conventions = Conventions(self.settings, self.time_unit, text_file, self._years)
        self._years = conventions.years or self._years
        return Source(name, self.needs, conventions, self.learns)

    def _converted(self, source: Source, rows: Any, from_path: PathColumns | None = None) -> Iterator[Span]:
        for span in source.convert(rows, from_path or {}):
            self.from_paths |= source.from_path
            self.spellings.add(source.spelling)
            if source.absent - self._absent:
                self._absent |= source.absent
                names = ", ".join(f'"{name}"' for name in sorted(source.absent))
                message = (
                    f"{source.name or 'the table'}: no column {names}, so those readings are missing from its rows."
                )
                warnings.warn(message, FramefoldWarning, stacklevel=1)
            yield span

    def _items(self, data: Any) -> Iterator[Any]:
        """The paths, tables and chunks of a log, and its rows that come as dicts."""
        if isinstance(data, str | os.PathLike | Chunk | RewindablePipe) or is_table(data):
            yield data
            return
        if not isinstance(data, Iterable) or isinstance(data, bytes) or hasattr(data, "read"):
            forms = "a path, a table, a dict of arrays, or a list of those or of dicts"
            raise DataError(f"expected a log ({forms}), found {type(data).__name__}.")
        items = iter(data)
        for item in items:
            if self._is_row(item):
                yield from self._in_batches(chain([item], items))
            else:
                yield from self._items(item)

    def _is_row(self, item: Any) -> bool:
        """A dict of nothing but lists is a table, unless the model reads a list of numbers from each row."""
        if not isinstance(item, Mapping):
            return False
        vectors = [name for name, need in (self.needs or {}).items() if need.holds == "numbers" and need.trained]
        firsts = [first for name in vectors if is_sized(item.get(name)) for first in islice(item[name], 1)]
        return not all(map(is_sized, item.values())) or any(isinstance(first, Real) for first in firsts)

    def _in_batches(self, rows: Iterator[Any]) -> Iterator[RawRows]:
        names: Collection[str] | None = None
        full_batches = iter(lambda: list(islice(rows, MOST_ROWS)), [])
        for batch in live_batches(rows, self._field_watcher()) if self.promptly else full_batches:
            if names is None:
                fields = (name for row in batch if isinstance(row, Mapping) for name in row)
                names = self.needs or list(dict.fromkeys(fields))
                check_fields(batch, without_channels(self.needs) if self.needs else names)
            yield of_dicts(batch, names)

    def _field_watcher(self) -> Callable[[Any], bool]:
        """A function that is given each row in turn, and says whether every needed field has been seen yet."""
        absent = {name for name, need in (self.needs or {}).items() if not need.is_optional}

        def has_seen_all(row: Any) -> bool:
            with suppress(DataError):
                absent.difference_update(row_fields(row, list(absent)))
            return not absent

        return has_seen_all

    @cached_property
    def _readers(self) -> dict[str, type[Reader]]:
        parts = installed(self.plugins).parts.values()
        return {part.kind: part for part in parts if issubclass(part, Reader)}

    def reader(self, file: File) -> Reader:
        """By the file's signature, the setting, the look of its text, or its name."""
        readers = self._readers.values()
        signed = [reader.kind for reader in readers if file.begins().startswith(reader.signatures)]
        named = [reader.kind for reader in readers if file.location.suffix in reader.suffixes]
        recognised = []
        if named in ([], ["lines"], ["jsonl"]):
            start = beginning(file)
            recognised = [reader.kind for reader in readers if reader.recognises(start)]
        lesser = [reader.kind for reader in readers if file.location.suffix in reader.lesser_suffixes]
        named = named or [kind for kind in lesser if kind != "csv"]  # a .dat file may be any kind of text
        if named in ([], ["lines"]):  # .txt, .log and a pipe's lack of a name say little
            needs = (self.needs or {}).items()
            own = [need.holds for name, need in needs if name not in file.path_columns and need.default is None]
            one_text = own in (["text"], ["category"])
            named = ["jsonl" if _JSON_OBJECT.match(file.begins()) else "lines" if one_text else "csv"]
        chosen = self.settings.format or ("lines" if self.settings.line_prefix else None)
        kind = next(filter(None, [*signed, chosen, *recognised, *named]))
        if kind not in self._readers:
            known = sorted(self._readers)
            raise DataError(f'no reader "{kind}".{suggest(kind, known)} Set log.format to one of: {", ".join(known)}.')
        return next((reader for reader in self.settings.readers if reader.kind == kind), None) or self._readers[kind]()


def is_sized(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)
