"""What one plugin offers. pluggy only registers parts: no hook is called on the data path."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import get_args

import pluggy
from pydantic import TypeAdapter, ValidationError

from framefold.parts.base import Part
from framefold.parts.faults import described, is_built_in

CONTRACT = 1
"""The version of the contracts. A plugin says which it was written for as `framefold_contract`; by default, 1."""
KIND = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")

hookspec = pluggy.HookspecMarker("framefold")
hookimpl = pluggy.HookimplMarker("framefold")


class Hooks:
    @hookspec
    def framefold_parts(self) -> Iterable[type[Part]]:
        """The parts that this plugin offers."""
        raise NotImplementedError


@dataclass(frozen=True)
class Plugin:
    """Some parts and where they come from. One that was handed over as `plugins=[...]` has no package."""

    name: str
    package: str | None = None
    version: str | None = None
    parts: tuple[type[Part], ...] = ()
    faults: tuple[str, ...] = ()
    """Why it, or some of its parts, cannot be used."""

    def __str__(self) -> str:
        return f'the plugin "{self.name}"' + (f" ({self.package} {self.version})" if self.package else "")

    def loaded(self, load: Callable[[], object]) -> "Plugin":
        """With the parts of what `load` gives: a part's class, or a module or object that has the hook."""
        try:
            source = load()
            contract = getattr(source, "framefold_contract", 1)
            if contract != CONTRACT:
                fault = f"is written for version {contract!r} of the contracts, and this framefold has {CONTRACT}"
                return replace(self, faults=(fault,))
            flaws = {offer: _flaw(offer) for offer in _offers(source)}
        except (Exception, SystemExit) as error:
            return replace(self, faults=(f"failed to load: {described(error)}",))
        parts = tuple(offer for offer, flaw in flaws.items() if not flaw)
        return replace(self, parts=parts, faults=tuple(filter(None, flaws.values())))


def _offers(source: object) -> list[type[Part]]:
    if isinstance(source, Part):
        return [type(source)]
    if isinstance(source, type) and issubclass(source, Part):
        return [source]
    manager = pluggy.PluginManager("framefold")
    manager.add_hookspecs(Hooks)
    manager.register(source)
    manager.check_pending()
    if not manager.hook.framefold_parts.get_hookimpls():
        raise TypeError("it is not a part's class, and has no `framefold_parts` marked with @hookimpl")
    return [part for parts in manager.hook.framefold_parts() for part in parts]


def _flaw(offer: object) -> str | None:
    if not isinstance(offer, type) or not issubclass(offer, Part) or not hasattr(offer, "role"):
        return f"offers {offer!r}, which is not a class derived from one of the contracts in framefold.parts"
    if not KIND.fullmatch(str(getattr(offer, "kind", ""))):
        example = '`kind = "mine"`' + (", with no annotation" if "kind" in offer.model_fields else "")
        return f"offers {offer.__name__}, which needs a name of letters, digits, _ and -, such as {example}"
    if inspect.isabstract(offer):
        return f'offers the {offer.role} "{offer.kind}", which lacks `{"`, `".join(sorted(offer.__abstractmethods__))}`'
    return None if is_built_in(offer) else _misdeclared(offer)


def _misdeclared(part: type[Part]) -> str | None:
    """A slip such as `missing = "marginalize"` would otherwise be taken, unseen, for another choice."""
    for contract in (base for base in part.__mro__ if issubclass(base, Part) and is_built_in(base)):
        for name, hint in inspect.get_annotations(contract).items():
            if name in contract.__class_vars__ and not isinstance(value := getattr(part, name), property):
                try:
                    TypeAdapter(get_args(hint)[0]).validate_python(value)
                except ValidationError as error:
                    expected = error.errors()[0]["msg"].replace("Input should be", "expected")
                    return f'offers the {part.role} "{part.kind}" with `{name} = {value!r}`: {expected}'
    return None
