"""What a model's file says of it, beside its arrays."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, InstanceOf, model_validator
from pydantic.json_schema import SkipJsonSchema

from framefold.errors import PluginError
from framefold.io.archive import MODEL
from framefold.io.row_schema import load_types
from framefold.parts import Label, Settings
from framefold.parts.catalog import installed
from framefold.parts.faults import is_built_in, parts_in
from framefold.parts.registry import Registry
from framefold.training.dataset import Dataset
from framefold.training.labels import family
from framefold.training.summary import DataSummary, class_groups


class Training(Settings):
    """What a model was fitted on."""

    rows_read: int
    """The rows of the logs."""
    rows: int
    """Those that were learnt from: fewer, if they are a sample."""
    labelled_rows: int
    groups: int
    shortest_run: int = 0
    """In rows, or 0 if it is not known."""
    format: int = MODEL.version
    """The format of the release that fitted it. An update keeps it."""
    updates: int = 0
    """How often it has been updated since it was fitted."""
    class_groups: dict[str, int] = Field(default_factory=dict)
    """How many groups each class came from."""
    memory: SkipJsonSchema[InstanceOf[DataSummary]] = Field(default=DataSummary(), exclude=True, repr=False)
    """It is saved among the arrays."""

    @classmethod
    def on(cls, dataset: Dataset) -> "Training":
        labelled, groups = int((dataset.labels >= 0).sum()), int(np.count_nonzero(np.bincount(dataset.groups)))
        counts = {"rows_read": dataset.rows_read, "rows": len(dataset), "labelled_rows": labelled, "groups": groups}
        counts["shortest_run"] = int(np.diff(dataset.offsets).min(initial=len(dataset)))
        return cls(**counts, class_groups=class_groups(dataset), memory=DataSummary.of(dataset))

    def after(self, dataset: Dataset) -> "Training":
        """With an update's dataset too."""
        more = Training.on(dataset)
        sums = {
            name: getattr(self, name) + getattr(more, name) for name in ("rows_read", "rows", "labelled_rows", "groups")
        }
        spread = dict(Counter(self.class_groups) + Counter(more.class_groups))
        changes = {"updates": self.updates + 1, "class_groups": spread, "memory": self.memory.joined(more.memory)}
        sums["shortest_run"] = min(self.shortest_run, more.shortest_run)
        return self.model_copy(update=sums | changes)


class Requirement(Settings):
    """A plugin's part that a model needs. It names a package to install, never code to import."""

    role: str
    """transform, frames, scorer, accumulator, projection, rule or reader."""
    kind: str
    """The name that the recipe picks the part by."""
    package: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    """The package that had it, or null if it was handed over as `plugins=[...]`."""
    version: Annotated[str, Field(pattern=r"^[\w.+!-]+$")] | None = None
    """That package's version. A later one will do."""

    def check(self, registry: Registry) -> None:
        """Refuse to go on without the part, or with one of its name from another package or an earlier version."""
        from packaging.utils import canonicalize_name
        from packaging.version import Version

        needed = f'this model needs the {self.role} "{self.kind}"'
        remedy = "Hand its class over again, as in `load(path, plugins=[...])`, or install a plugin that has it."
        if self.package:
            needed += f" of {self.package} {self.version}"
            remedy = f"Install that: pip install '{self.package}>={self.version}'"
        try:
            part, plugin = registry.find(self.role, self.kind)
        except LookupError as error:
            raise PluginError(f"{needed}. {remedy}\nHere, {error}") from None
        if self.package and (plugin.package or is_built_in(part)):
            same = canonicalize_name(plugin.package or "") == canonicalize_name(self.package)
            if not same or Version(plugin.version or "0") < Version(self.version or "0"):
                raise PluginError(f"{needed}, and found that of {plugin}. {remedy}")


def requirements(recipe: Settings) -> tuple[Requirement, ...]:
    """The parts of a recipe that are not built in."""
    registry, needed = installed(), []
    for part in dict.fromkeys(type(part) for part in parts_in(recipe) if not is_built_in(type(part))):
        plugin = registry.origin(part)
        package, version = (plugin.package, plugin.version) if plugin else (None, None)
        needed.append(Requirement(role=part.role, kind=part.kind, package=package, version=version))
    return tuple(needed)


def handed_parts(recipe: Settings, plugins: Iterable[object]) -> tuple[object, ...]:
    """The classes that a copy of a model needs handing to it. Unlike modules, they can be sent to another process."""
    registry = installed(plugins)
    used = (type(part) for part in parts_in(recipe) if not is_built_in(type(part)))
    return tuple(dict.fromkeys([*registry.handed, *(part for part in used if not registry.origin(part))]))


class Manifest(Settings):
    """The header of a model's file."""

    recipe: dict[str, Any]
    """The recipe, with its defaults filled in."""
    classes: Annotated[tuple[Label, ...], Field(min_length=1)]
    widths: dict[str, int]
    """How many numbers each number column holds."""
    types: str
    """An Arrow schema in base 64, with the types of the key, time, label and kept columns."""
    training: Training
    requires: tuple[Requirement, ...] = ()
    """The parts that come from plugins."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        """That the parts of an edited header agree, as those that `fit` wrote do."""
        json.dumps([self.recipe, self.classes], ensure_ascii=False).encode()  # refuses half a surrogate pair
        label_type = load_types(self.types)["label"]
        if not family(label_type) or tuple(pa.array(self.classes, label_type).to_pylist()) != self.classes:
            raise ValueError(f"the classes are not of the labels' type, {label_type}")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("a class is listed twice")
        return self
