"""Which parts there are. pluggy only registers them: no hook is called on the data path."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import pluggy
from pydantic_core import CoreSchema, core_schema

from framefold.errors import suggest
from framefold.parts.base import Part, refusal

hookspec = pluggy.HookspecMarker("framefold")
hookimpl = pluggy.HookimplMarker("framefold")


class Hooks:
    @hookspec
    def framefold_parts(self) -> Iterable[type[Part]]:
        """The parts that this plugin offers."""
        raise NotImplementedError


class Registry:
    """Parts by role and kind."""

    def __init__(self, plugins: Iterable[object]) -> None:
        manager = pluggy.PluginManager("framefold")
        manager.add_hookspecs(Hooks)
        for plugin in plugins:
            manager.register(plugin)
        manager.check_pending()
        offered: list[type[Part]] = [part for parts in manager.hook.framefold_parts() for part in parts]
        self.parts = {(part.role, part.kind): part for part in offered}

    def find(self, role: str, kind: str) -> type[Part]:
        if (role, kind) not in self.parts:
            kinds = sorted(known for its_role, known in self.parts if its_role == role)
            raise LookupError(f'no {role} "{kind}".{suggest(kind, kinds)} Installed: {", ".join(kinds)}.')
        return self.parts[role, kind]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, settings that hold a part find it here."""
        token = _IN_USE.set(self)
        try:
            yield
        finally:
            _IN_USE.reset(token)


_IN_USE: ContextVar[Registry] = ContextVar("registry")


def _choose(role: str, table: Any) -> Part:
    if isinstance(table, Part) and table.role == role:
        return table
    settings = {"kind": table} if isinstance(table, str) else table
    if not isinstance(settings, dict):
        raise ValueError(f"expected a table with the kind of {role} and its settings")
    try:
        part = _IN_USE.get().find(role, str(settings.get("kind", "")))
    except LookupError as error:
        raise refusal({"kind": str(error)}) from None
    return part.model_validate({name: value for name, value in settings.items() if name != "kind"})


@dataclass(frozen=True)
class ByKind:
    """Marks a setting that holds a part: `Annotated[Scorer, ByKind()]` is a table with a `kind`, or just the kind."""

    def __get_pydantic_core_schema__(self, part: type[Part], handler: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            partial(_choose, part.role), serialization=core_schema.plain_serializer_function_ser_schema(Part.settings)
        )
