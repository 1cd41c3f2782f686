"""A parsed pattern as the instructions of a backtracking matcher."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from framefold._support.kernels import Flags, Of
from framefold._support.pattern_syntax import ANY, Anchor, Bytes, Character, Group, Node, Repeat, Uncommon

FIXED, SAVE, GREEDY, LAZY, SPLIT, JUMP, BEGIN, END, BOUNDARY, MATCH = range(10)
"""FIXED takes `value` bytes, one of each of its sets. GREEDY and LAZY take any number of the bytes of their set. SAVE
notes the place in the slot `value`. SPLIT tries the next instruction, and then the one at `value`."""
SET_SIZE = 256
_INSTRUCTION = np.dtype([("kind", np.int32), ("value", np.int32), ("members", np.uint32), ("followers", np.uint32)])
_ANCHORS = {"^": BEGIN, "$": END, "b": BOUNDARY}
_LATER_BYTES = frozenset(range(0x80, 0xC0))
_MOST_ITEMS = 2000


class Program(NamedTuple):
    instructions: Annotated[np.ndarray[Any, Any], Of(_INSTRUCTION)]
    """`members` and `followers` are places in `sets`. The followers are the bytes that the next instruction may start
    at, which are never within a character."""
    sets: Flags


def program_of(pattern: Group, names: Sequence[str]) -> Program:
    """Group i has the slots 2i and 2i + 1. Raises `Uncommon`."""
    builder = _Builder(names)
    if not all(items and isinstance(items[0], Anchor) and items[0].mark == "^" for items in pattern.alternatives):
        builder.add(Repeat(Character(ANY), 0, None, is_lazy=True))
    builder.add(pattern)
    return builder.finished()


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Group):
        return any(all(map(_may_be_empty, items)) for items in node.alternatives)
    if isinstance(node, Repeat):
        return not node.least or _may_be_empty(node.item)
    return isinstance(node, Anchor)


class _Builder:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._kinds: list[int] = []
        self._values: list[int] = []
        self._members: list[list[frozenset[int]]] = []
        self._items = 0
        self._latest_target = 0

    def add(self, node: Node) -> None:
        self._items += 1
        if self._items > _MOST_ITEMS:
            raise Uncommon
        if isinstance(node, Character):
            self._add_byte(node.first_bytes)
            if max(node.first_bytes, default=0) > 0x7F:
                self._emit(GREEDY, members=[_LATER_BYTES])
        elif isinstance(node, Bytes):
            for byte in node.value:
                self._add_byte(frozenset([byte]))
        elif isinstance(node, Anchor):
            self._emit(_ANCHORS[node.mark])
        elif isinstance(node, Repeat):
            self._add_repeat(node)
        elif node.name is None:
            self._add_alternatives(node.alternatives)
        else:
            self._emit(SAVE, 2 * self._names.index(node.name))
            self._add_alternatives(node.alternatives)
            self._emit(SAVE, 2 * self._names.index(node.name) + 1)

    def finished(self) -> Program:
        self._emit(MATCH)
        instructions = np.zeros(len(self._kinds), _INSTRUCTION)
        sets: list[frozenset[int]] = []
        for place, (kind, members) in enumerate(zip(self._kinds, self._members, strict=True)):
            first = SET_SIZE * len(sets)
            instructions[place] = (kind, self._values[place], first, first + SET_SIZE * len(members))
            sets += [*members, self._first_bytes(place + 1)] if kind in (GREEDY, LAZY, SPLIT) else members
        flags = np.zeros((len(sets), SET_SIZE), np.bool_)
        for row, chosen in zip(flags, sets, strict=True):
            row[list(chosen)] = True
        return Program(instructions, flags.ravel())

    def _add_byte(self, members: frozenset[int]) -> None:
        if self._latest_target == len(self._kinds) or self._kinds[-1] != FIXED:
            self._emit(FIXED)
        self._values[-1] += 1
        self._members[-1].append(members)

    def _add_alternatives(self, alternatives: list[list[Node]]) -> None:
        exits = []
        for items in alternatives[:-1]:
            split = self._emit(SPLIT)
            for item in items:
                self.add(item)
            exits.append(self._emit(JUMP))
            self._point_here([split])
        for item in alternatives[-1]:
            self.add(item)
        self._point_here(exits)

    def _add_repeat(self, repeat: Repeat) -> None:
        item, least, most, is_lazy = repeat
        if most != 1 and _may_be_empty(item):  # matchers differ on what an empty turn captures
            raise Uncommon
        if most is None and isinstance(item, Character):
            self._add_run(item.first_bytes, least, is_lazy)
            return
        for _ in range(least):
            self.add(item)
        start = self._latest_target = len(self._kinds)
        exits = []
        for _ in range(1 if most is None else most - least):
            exits.append(self._add_exit(is_lazy))
            self.add(item)
        if most is None:
            self._emit(JUMP, start)
        self._point_here(exits)

    def _add_run(self, first_bytes: frozenset[int], least: int, is_lazy: bool) -> None:
        for _ in range(least - 1):
            self.add(Character(first_bytes))
        if least:
            self._add_byte(first_bytes)  # the run takes the rest of the character
        later_bytes = _LATER_BYTES if max(first_bytes, default=0) > 0x7F else frozenset()
        self._emit(LAZY if is_lazy else GREEDY, members=[first_bytes | later_bytes])

    def _add_exit(self, is_tried_first: bool) -> int:
        """Add a branch that skips what is added next. Gives the instruction that must later be pointed past that."""
        split = self._emit(SPLIT)
        if not is_tried_first:
            return split
        jump = self._emit(JUMP)
        self._point_here([split])
        return jump

    def _emit(self, kind: int, value: int = 0, members: Sequence[frozenset[int]] = ()) -> int:
        self._kinds.append(kind)
        self._values.append(value)
        self._members.append(list(members))
        return len(self._kinds) - 1

    def _point_here(self, instructions: list[int]) -> None:
        for place in instructions:
            self._values[place] = self._latest_target = len(self._kinds)

    def _first_bytes(self, start: int) -> frozenset[int]:
        """Those at which the program may go on to match from an instruction."""
        found, seen, waiting = set[int](), set[int](), [start]
        while waiting:
            place = waiting.pop()
            if place in seen:
                continue
            seen.add(place)
            kind = self._kinds[place]
            found.update(ANY if kind == MATCH else next(iter(self._members[place]), ()))
            if kind in (SPLIT, JUMP):
                waiting.append(self._values[place])
            if kind not in (FIXED, JUMP, END, MATCH):
                waiting.append(place + 1)
        return ANY & found
