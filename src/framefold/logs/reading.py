"""Any log, as chunks of the columns that a recipe needs."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from framefold.catalog import installed
from framefold.columns import Need
from framefold.errors import DataError, FileError, RowError, suggest
from framefold.logs.chunks import Chunk, cut, merged
from framefold.logs.files import File
from framefold.logs.finding import Location, find
from framefold.logs.settings import Log
from framefold.logs.tables import batches, is_table
from framefold.parts import Reader

__all__ = ["Chunk", "Reading", "read"]


def read(
    data: Any,
    needs: Mapping[str, Need] | None,
    *,
    settings: Log = Log(),  # noqa: B008 (frozen)
    time_unit: str | None = None,
    plugins: Iterable[object] = (),
    on_rejected: Callable[[RowError], object] | None = None,
) -> Iterator[Chunk]:
    """The rows of `data`, with the columns of `needs` in that order, or with all for None.

    `data` is a path, glob, folder, URI or "-", a table, a dict of arrays, a `Chunk`, or an iterable of those. A row
    that cannot be read is raised as a `RowError`, or given to `on_rejected` as one. Only a log that has no rows
    gives an empty chunk.
    """
    return merged(Reading(needs, settings, time_unit, tuple(plugins), on_rejected).chunks(data))


@dataclass
class Reading:
    """What to read from logs, and how."""

    needs: Mapping[str, Need] | None
    settings: Log
    time_unit: str | None = None
    plugins: tuple[object, ...] = ()
    on_rejected: Callable[[RowError], object] | None = None

    def chunks(self, data: Any) -> Iterator[Chunk]:
        rows_in_memory = 0
        for source in _sources(data):
            if isinstance(source, Chunk):
                yield source._replace(batch=next(batches(source.batch, self.needs)))
            elif is_table(source):
                for batch in batches(source, self.needs):
                    yield from cut(Chunk(batch, None, rows_in_memory))
                    rows_in_memory += batch.num_rows
            else:
                for location in self.find(source):
                    yield from self.file(location)

    def find(self, log: str | os.PathLike[str], *, may_be_empty: bool = False) -> list[Location]:
        suffixes = {suffix for reader in self._readers.values() for suffix in reader.suffixes}
        return find(log, suffixes, may_be_empty=may_be_empty)

    def file(self, location: Location, wait: Callable[[], bool] | None = None) -> Iterator[Chunk]:
        """A file's rows as they come. At its end `wait` is called, if given, and says whether more may come."""
        try:
            with File(location, self.needs, self.settings, wait) as file:
                row = 0
                for part in self._reader(file).read(file):
                    for batch in batches(part, self.needs):
                        batch.validate(full=True)  # kernels trust offsets and indices
                        yield from cut(Chunk(batch, file.name, row))
                        row += batch.num_rows
        except RowError:
            raise
        except DataError as error:
            raise DataError(f"{location.name}: {error}") from None
        except (OSError, ValueError, EOFError, MemoryError, OverflowError, zlib.error, pa.ArrowException) as error:
            if isinstance(error, OSError) and error.errno:
                raise FileError(f"{location.name}: cannot read: {error.strerror}. Check the file.") from None
            cause = " ".join(str(error).split())[:300].rstrip(".") or "a length in it is absurd"
            raise FileError(f"{location.name}: damaged or cut short: {cause}. Copy or export it again.") from None

    @cached_property
    def _readers(self) -> dict[str, type[Reader]]:
        parts = installed(self.plugins).parts.values()
        return {part.kind: part for part in parts if issubclass(part, Reader)}

    def _reader(self, file: File) -> Reader:
        readers = self._readers.values()
        signed = [reader.kind for reader in readers if file.begins().startswith(reader.signatures)]
        named = [reader.kind for reader in readers if file.location.suffix in reader.suffixes]
        kind = next(filter(None, [*signed, self.settings.format, *named]), "csv")
        if kind not in self._readers:
            known = sorted(self._readers)
            raise DataError(f'no reader "{kind}".{suggest(kind, known)} Set log.format to one of: {", ".join(known)}.')
        return next((reader for reader in self.settings.readers if reader.kind == kind), None) or self._readers[kind]()


def _sources(data: Any) -> Iterator[Any]:
    if isinstance(data, str | os.PathLike | Chunk) or is_table(data):
        yield data
    elif isinstance(data, Iterable) and not isinstance(data, bytes) and not hasattr(data, "read"):
        for item in data:
            yield from _sources(item)
    else:
        raise DataError(
            f"expected a log (a path, a table, a dict of arrays, or a list of those), found {type(data).__name__}."
        )
