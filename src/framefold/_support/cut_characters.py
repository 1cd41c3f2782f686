"""Pieces of a text that is cut inside characters: between the bytes of UTF-8, or between the halves of UTF-16.

A piece travels as a string that is UTF-8 except at its ends. A first half is written as the first three bytes of its
character, with zeros for the four bits that it does not know. A second half is two continuation bytes, of which the
first has those four bits. So no half is counted as a character of its own, and no UTF-8 is mistaken for a pair of them.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

HALF = re.compile("[\ud800-\udfff]")
_TAIL = r"[\x80-\xbf]"
_TWO_OF_THREE = rf"(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef]{_TAIL}|\xed[\x80-\x9f])"
_TWO_OF_FOUR = rf"(?:\xf0[\x90-\xbf]|[\xf1-\xf3]{_TAIL}|\xf4[\x80-\x8f])"
_CHARACTER = rf"[\x00-\x7f]|(?:[\xc2-\xdf]|{_TWO_OF_THREE}|{_TWO_OF_FOUR}{_TAIL}){_TAIL}"
_CUT_CHARACTER = rf"[\xc2-\xf4]|{_TWO_OF_THREE}|{_TWO_OF_FOUR}{_TAIL}?"
_PIECE = rf"{_TAIL}{{0,3}}(?:{_CHARACTER})*(?:{_CUT_CHARACTER})?"
_BYTES_OF_PIECE = re.compile(_PIECE.encode())
_TWO_HALVES = re.compile(rf"({_TWO_OF_FOUR})({_TAIL})({_TAIL})(?={_TAIL}(?:{_TAIL}{_TAIL})*+(?!{_TAIL}))".encode())
"""Stray second halves may follow, and may also follow a whole character. The number of bytes tells which it is."""


def encoded_piece(piece: str | bytes) -> bytes:
    """Raises ValueError for bytes that no cutting of UTF-8 gives."""
    if isinstance(piece, str):
        escaped = HALF.sub(lambda half: _bytes_of(ord(half[0])).decode(errors="surrogateescape"), piece)
        return _with_halves_joined(escaped.encode(errors="surrogateescape"))
    if not _BYTES_OF_PIECE.fullmatch(piece):
        raise ValueError("the bytes are no part of UTF-8")
    return piece


def as_pieces(column: pa.Array) -> pa.Array:
    """Bytes as strings, with null for those that no cutting of UTF-8 gives."""
    column = column.cast(pa.large_binary())
    return pc.if_else(pc.match_substring_regex(column, f"^{_PIECE}$"), column, None).view(pa.large_string())


def mended(texts: pa.Array) -> pa.Array:
    """Texts that were joined from pieces, with each pair of halves as its character."""
    encoded = texts.cast(pa.large_binary())
    if not pc.match_substring_regex(encoded, rf"{_TWO_OF_FOUR}{_TAIL}{{3}}").true_count:
        return texts
    return pa.array(map(_with_halves_joined, encoded.to_pylist()), pa.large_binary()).view(pa.large_string())


def readable(pieces: pa.Array) -> str:
    """Some pieces as one text, to be shown."""
    encoded = b"".join(pieces.cast(pa.large_binary()).drop_null().to_pylist())
    return _with_halves_joined(encoded).decode(errors="replace")


def _bytes_of(half: int) -> bytes:
    bits = half & 0x3FF
    if half < 0xDC00:
        return chr(0x10000 + (bits << 10)).encode()[:3]
    return bytes([0x80 | bits >> 6, 0x80 | bits & 0x3F])


def _with_halves_joined(text: bytes) -> bytes:
    return _TWO_HALVES.sub(lambda found: found[1] + bytes([found[2][0] | found[3][0]]), text)
