"""Labels as indices among sorted classes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from framefold.errors import DataError
from framefold.io.cells import values
from framefold.io.cells.names import normal_category
from framefold.parts import Array, Label
from framefold.parts.cell_bytes import is_text

MOST_CLASSES = 100_000


class Labeller:
    """Numbers labels as they come. A class is spelt as among the `known` ones, or else as it first came."""

    def __init__(self, known: Sequence[Label] = (), case: str | None = None) -> None:
        self.kind = pa.string()
        self._case, self._known = case, set(known)
        self._texts = [label for label in known if isinstance(label, str)]
        self._classes = {self._identity(label): label for label in self._texts}
        self._by_folded = {self._identity(label).casefold(): label for label in self._texts}
        self._seen: dict[Label, int] = {}

    def codes(self, column: pa.Array, name: str) -> Array:
        column = values.text(column, name) if self._texts else values.plain(column)
        kind = pa.string() if is_text(column.type) else column.type
        if column.null_count == len(column):
            return np.full(len(column), -1, np.int32)
        if family(kind) is None or (self._seen and family(kind) != family(self.kind)):
            wanted = f"{self.kind}, as in the first rows" if self._seen else "text, numbers or true and false"
            raise values.wrong_type(name, wanted, kind)
        if not self._seen:
            self.kind = kind
        elif kind != self.kind:
            self.kind = pa.int64() if pa.types.is_integer(kind) and pa.types.is_integer(self.kind) else pa.float64()
        if pa.types.is_floating(kind):
            column = pc.if_else(pc.is_finite(column), column, None)
        encoded = column.dictionary_encode()
        labels = encoded.dictionary[: MOST_CLASSES + 1].to_pylist()
        classes = [self._class_of(label, name) if isinstance(label, str) else label for label in labels]
        known = [self._seen.setdefault(label, len(self._seen)) for label in classes]
        if max(len(labels), len(self._seen)) > MOST_CLASSES:
            raise DataError(f'column "{name}": it has over {MOST_CLASSES:,} labels. Is it an id rather than a class?')
        codes: Array = np.array([*known, -1], np.int32)[encoded.indices.fill_null(-1).to_numpy()]
        return codes

    def _identity(self, label: str) -> str:
        """What the spellings of one class share: 1 and 1.0 are one."""
        normal = normal_category(label) or ""
        return normal.casefold() if self._case == "ignored" else normal

    def _class_of(self, label: str, name: str) -> str:
        if label in self._known:
            return label
        identity = self._identity(label)
        if self._known and not self._texts:  # to be cast to the model's numbers or truths
            return identity
        if identity not in self._classes:
            other = self._by_folded.setdefault(identity.casefold(), label)
            if other != label and self._case is None:
                raise DataError(
                    f'column "{name}": the labels "{other:.60}" and "{label:.60}" differ only in case. Correct one, '
                    'or set log.label_case to "ignored" for one class, or to "matters" for two.'
                )
            self._classes[identity] = label
        return self._classes[identity]

    def sorted(self, codes: Array) -> tuple[tuple[Label, ...], Array]:
        """The classes that the codes have, and the codes as indices among them."""
        counts = np.bincount(codes + 1, minlength=len(self._seen) + 1)[1:]
        present = sorted((label for label, code in self._seen.items() if counts[code]), key=lambda label: label)
        places = np.full(len(self._seen) + 1, -1, np.int32)
        places[[self._seen[label] for label in present]] = np.arange(len(present))
        return tuple(pa.array(present, self.kind).to_pylist()), places[codes]


def family(kind: pa.DataType) -> str | None:
    if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()):
        return "numbers"
    return {pa.string(): "text", pa.bool_(): "flags"}.get(kind)
