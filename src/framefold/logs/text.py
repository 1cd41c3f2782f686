"""A text file as blocks of whole records in UTF-8."""

import codecs
from collections.abc import Callable, Iterator

from framefold.errors import DataError
from framefold.parts import LogFile

BLOCK_BYTES = 2 << 20
LONGEST_RECORD = 64 << 20
_SAMPLE_BYTES = 1 << 14
_SURE = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_UNSURE = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030")
"""A few words do not tell these apart, so they are only suggested."""


def whole_lines(block: bytes) -> int:
    """How many bytes of a block are whole lines."""
    end = block.rfind(b"\n") + 1
    return max(end, block.rfind(b"\r", end, -1) + 1)  # a last \r may be half of \r\n


class Text:
    """Gives what has arrived as soon as its records are whole, which a reader that fills its buffers would not."""

    def __init__(self, file: LogFile) -> None:
        self._pieces = _in_utf8(file)
        self.ahead = b""
        """What has been read from the file and not yet given."""

    def read_ahead(self) -> bool:
        """Add to `ahead`, unless the file has ended."""
        if len(self.ahead) > LONGEST_RECORD:
            raise DataError(f"a row is over the limit of {LONGEST_RECORD >> 20} MB. Look for a quote left open.")
        # Doubling keeps a long record from being searched again and again.
        wanted = len(self.ahead) if len(self.ahead) > BLOCK_BYTES else 1
        pieces = [self.ahead]
        while wanted > 0 and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
            wanted -= len(piece)
        self.ahead = b"".join(pieces)
        return len(pieces) > 1

    def blocks(self, whole: Callable[[bytes], int] = whole_lines) -> Iterator[bytes]:
        """The rest of the file. `whole` says how many of some bytes are whole records."""
        more = True
        while more:
            if end := whole(self.ahead):
                block, self.ahead = self.ahead[:end], self.ahead[end:]
                yield block
            more = self.read_ahead()
        if whole(self.ahead + b"\n") <= len(self.ahead):
            raise ValueError(f"a quote is never closed, in {self.ahead[:80].decode(errors='replace')!r}")
        if self.ahead:
            yield self.ahead


def _in_utf8(file: LogFile) -> Iterator[bytes]:
    stream, encoding = file.stream(), file.settings.encoding
    decoder = None
    while piece := stream.read1(BLOCK_BYTES):
        if decoder is None and (encoding or not piece.isascii()):
            if not encoding and piece[-1] > 127:  # perhaps half of a character
                piece += stream.readline(_SAMPLE_BYTES)
            name = codecs.lookup(encoding or _encoding_of(piece)).name
            decoder = codecs.getincrementaldecoder("utf-8-sig" if name == "utf-8" else name)()
        yield piece if decoder is None else _recoded(decoder, piece)
    if decoder is not None:
        yield _recoded(decoder, b"")


def _recoded(decoder: codecs.IncrementalDecoder, piece: bytes) -> bytes:
    try:
        return decoder.decode(piece, final=not piece).encode()
    except UnicodeDecodeError as error:
        if b"\0" in error.object:
            remedy = "Give Arrow, Parquet, CSV or JSON Lines (save a spreadsheet as CSV), or install a reader for it."
            raise DataError(f"not a log in a known format. {remedy}") from None
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise DataError(f"not text in {error.encoding}, near {near!r}. Set log.encoding.") from None


def _encoding_of(piece: bytes) -> str:
    import chardet

    wide = piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    telling = piece if wide else b"\n".join([line for line in piece.splitlines() if not line.isascii()][:200])
    name = codecs.lookup(chardet.detect(telling, include_encodings=_SURE + _UNSURE)["encoding"] or "utf-8").name
    if name not in _SURE:
        raise DataError(f'not text in UTF-8. It may be in {name}: if so, set log.encoding to "{name}".')
    return name
