"""The contract of readers, which turn a file of some format into rows."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BufferedReader
from typing import Any, ClassVar, Protocol

from framefold.parts.base import Part
from framefold.parts.columns import Need


class LogFile(Protocol):
    """One file of a log, wherever it is kept. What it opens is decompressed, and is closed for the reader."""

    @property
    def name(self) -> str:
        """Its path or URI."""

    @property
    def needs(self) -> Mapping[str, Need] | None:
        """The columns that are wanted, or None for all."""

    @property
    def settings(self) -> Any:
        """The recipe's `[log]` table."""

    def stream(self) -> BufferedReader:
        """Its bytes, to read once from start to end. `read1` gives those that have come, where `read` waits for all."""

    def lines(self) -> Iterator[list[str]]:
        """Its text in batches of whole lines, without their endings. Each batch is what has come, however little."""

    def seekable(self) -> Any:
        """Its bytes as a binary file that can seek, at the cost of a temporary copy if it is a pipe or compressed."""

    def pick(self, columns: Sequence[str]) -> list[str]:
        """The wanted ones among the file's `columns`. Raises the usual error if one is missing."""

    def note_half(self, column: str) -> None:
        """Say that the time is being joined with this column, its date or its time of day, so that a fit learns it."""


class Reader(Part):
    """Write `read`, and set `suffixes`."""

    role: ClassVar[str] = "reader"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """How the names of such files end, in lower case: (".wav",)."""
    lesser_suffixes: ClassVar[tuple[str, ...]] = ()
    """Endings that often lie beside logs, as a workbook lies beside its export. In a folder, such files are logs only
    if no others are."""
    signatures: ClassVar[tuple[bytes, ...]] = ()
    """How such files begin, if that tells them from all others. It counts for more than the name."""
    typed: ClassVar[bool] = True
    """False if `read` gives columns of text, which are then converted to what the recipe needs."""
    why_no_draft: ClassVar[str | None] = None
    """Set it if the rows need frames of their own, which `init` cannot guess. `init` then fails with this text."""

    @property
    def path_pattern(self) -> str | None:
        """What takes the place of `log.path_pattern` for its files."""
        return None

    @classmethod
    def recognises(cls, start: str) -> bool:
        """Whether a text file that begins so is of this format. It is asked where the name says little, as .txt does.

        >>> Reader.recognises("time,x")
        False
        """
        return False

    @abstractmethod
    def read(self, file: LogFile) -> Iterable[Any]:
        """The file's rows in order, in batches: Arrow data, or dicts of arrays. Extra columns are ignored.

        Yield the rows that have come without waiting for more, as the file may be a pipe, or be followed.
        Yield a `RowError` in the place of a row that cannot be read. Raise `ValueError` if the file is damaged.
        """
