"""A whole recipe: reading it, the checks between its tables, and changing it."""

import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import tomlkit
from pydantic import ValidationError, model_validator

from framefold._support.recipe_errors import complaint
from framefold._text import printable_document
from framefold.engine.settings import Limits, Row, Sequence, Window
from framefold.errors import RecipeError, suggest
from framefold.parts import ByKind, Columns, Frames, Rule, Settings, Transform
from framefold.parts.by_kind import choosing_from
from framefold.parts.catalog import as_handed, installed
from framefold.parts.columns import Need
from framefold.parts.durations import length
from framefold.parts.faults import is_built_in, parts_in
from framefold.parts.log_settings import Learnt, Log
from framefold.parts.transform import columns_at, settled
from framefold.recipe.branch import Branch
from framefold.recipe.decision import DecisionSettings
from framefold.recipe.input import Input
from framefold.recipe.needs import feature_needs, needs_before, ordering_needs, with_defaults

RecipeSource: TypeAlias = "Recipe | Mapping[str, Any] | str | os.PathLike[str]"

_PLUGINS: ContextVar[tuple[object, ...]] = ContextVar("plugins", default=())
_BRANCH_TABLES = ("frames", "scorer", "accumulator", "augment")
_DEFAULT_WINDOW = Sequence()
"""Stands in until the frames, which choose the default, have been read."""


def _decides_rows_alone(frames: Frames) -> bool:
    return frames.default_window == "row" and not frames.closes_runs


class Recipe(Settings):
    """The tables of a recipe file. `frames`, `scorer` and `accumulator` at the top are short for one branch.

    >>> import framefold as ff
    >>> ff.Recipe(frames={"kind": "words", "column": "text"}).window.kind
    'row'
    """

    input: Input = Input()
    transforms: tuple[Annotated[Transform, ByKind()], ...] = ()
    """What is done to the rows, in order, before any frames read them."""
    branches: tuple[Branch, ...]
    window: Window
    """By default, as the frames say: each row for words and characters, and for most others the whole sequence."""
    decision: DecisionSettings = DecisionSettings()
    limits: Limits = Limits()
    log: Log = Log()

    def __init__(self, /, **tables: Any) -> None:
        short, known = "branches" not in tables, [*Recipe.model_fields, *_BRANCH_TABLES]
        if unknown := next((name for name in tables if name not in known), None):
            raise RecipeError(
                f"recipe, {unknown}: no such setting.{suggest(unknown, known)} Choose from: {', '.join(known)}."
            )
        if short:
            tables["branches"] = [{name: tables.pop(name) for name in _BRANCH_TABLES if name in tables}]
        elif any(name in tables for name in _BRANCH_TABLES):
            raise RecipeError("recipe, branches: give [[branches]], or [frames] and its fellows at the top, not both.")
        if isinstance(tables.get("window"), str):
            tables["window"] = {"kind": tables["window"]}
        windowless = tables.get("window") is None
        try:
            with choosing_from(installed(_PLUGINS.get())):
                super().__init__(**tables | {"window": _DEFAULT_WINDOW if windowless else tables["window"]})
        except ValidationError as error:
            raise RecipeError(complaint(error, skip=("branches", 0) if short else ())) from None

    @classmethod
    def read(cls, source: RecipeSource, plugins: Iterable[object] = ()) -> "Recipe":
        """A recipe from a TOML file or a dict, which may also name the parts of `plugins`.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> ff.Recipe.read(SENSOR_RECIPE).input.key
        ('pump',)
        """
        if isinstance(source, Recipe):
            return source
        if not isinstance(source, Mapping | str | os.PathLike):
            raise RecipeError(f"expected a recipe (a path, a dict or a Recipe), found {type(source).__name__}.")
        token = _PLUGINS.set(as_handed(plugins))
        try:
            if isinstance(source, Mapping):
                return cls(**{str(name): table for name, table in source.items()})
            return cls(**tomllib.loads(Path(source).read_text("utf-8-sig")))
        except OSError as error:
            raise RecipeError(f"{source}: cannot read the recipe: {error.strerror}. Check the path.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise RecipeError(f"{source}: not a recipe: {error}. A recipe is a TOML file in UTF-8.") from None
        except RecipeError as error:
            if isinstance(source, Mapping):
                raise
            lines = (f"{source}{line.removeprefix('recipe')}" for line in str(error).splitlines())
            raise RecipeError("\n".join(lines)) from None
        finally:
            _PLUGINS.reset(token)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.branches:
            raise ValueError("branches is empty. Give at least one")
        if self.window is _DEFAULT_WINDOW:
            are_alone = all(_decides_rows_alone(branch.first_frames) for branch in self.branches)
            object.__setattr__(self, "window", Row() if are_alone else Sequence())
        if not self.input.time and (durations := self.window.durations()):
            raise ValueError(f"window.{durations[0]} is a duration, which needs a time column. Set input.time")
        if getattr(self.window, "unit", None) == "frames" and len(self.branches) > 1:
            raise ValueError('window.unit = "frames" needs a single branch, as branches differ in their frames')
        self._check_early_transforms()
        self._settle_sample_rate()
        object.__setattr__(self, "transforms", settled(self.transforms, self.input.sample_rate, bool(self.input.time)))
        read = self.feature_columns
        if self.input.label in read:
            raise ValueError(f'"{self.input.label}" is both the label and a feature. Remove it from the frames')
        if self.input.burst and (set(read.values()) != {"numbers"} or set(self.burst_columns) - set(read)):
            raise ValueError("input.burst must name columns that the frames read, and those must all be numbers")
        for branch in self.branches:
            branch.first_frames.check(self.window.model_dump(exclude_none=True))
        for rule in self.decision.rules:
            if rule.needs_time and not self.input.time:
                raise ValueError(f'the rule "{rule.kind}" has a duration, which needs a time column. Set input.time')
            rule.check(self.window.model_dump(exclude_none=True))
        if any(branch.accumulator.prior_setting not in ("learned", self.prior) for branch in self.branches):
            raise ValueError("the branches give different priors, and a model has one. Give it in just one branch")
        object.__setattr__(self, "branches", tuple(branch.with_prior(self.prior) for branch in self.branches))
        return self

    def _settle_sample_rate(self) -> None:
        """Bursts that have a time need a sample rate. Take it from any frames that read the waveform unresampled."""
        if not (self.input.burst and self.input.time):
            return
        keeps_rate = not any(each.changes_rows or each.holds_rows for each in self.transforms)
        for frames in (branch.first_frames for branch in self.branches):
            if keeps_rate and (rate := frames.waveform_rate):
                if self.input.sample_rate not in (None, rate):
                    raise ValueError(
                        f'the frames "{frames.kind}" read {rate} samples a second. Remove input.sample_rate'
                    )
                object.__setattr__(self, "input", self.input.model_copy(update={"sample_rate": float(rate)}))
        if not self.input.sample_rate:
            raise ValueError("input.burst needs sample_rate, in samples a second, to give each sample its time")

    def _check_early_transforms(self) -> None:
        for early, placed in zip(self.early_transforms, self.transforms, strict=False):
            made = self._input_columns_made_by(early)
            makes = f'the transform "{early.kind}" ' + (f'makes "{made[0]}" for [input]' if made else "rejects rows")
            if early is not placed:
                raise ValueError(f'{makes}, so it must come before "{placed.kind}". Move it there')
            if early.changes_rows or early.holds_rows or early.needs_time:
                raise ValueError(f"{makes}, which only one that takes each row alone can. Name another column")

    @property
    def prior(self) -> Any:
        """The model's, whichever branch gives it."""
        priors = (branch.accumulator.prior_setting for branch in self.branches)
        return next((prior for prior in priors if prior != "learned"), "learned")

    @property
    def frame_columns(self) -> Columns:
        """The columns that the frames read, once the rows have been transformed."""
        return {name: branch.first_frames.reads for branch in self.branches for name in branch.first_frames.inputs}

    @property
    def reading_columns(self) -> tuple[str, ...]:
        """The number columns that frames read, less waveforms and those that only hold another system's scores."""
        branches = [each for each in self.branches if not (each.scorer and each.scorer.takes_scores)]
        frames = [branch.first_frames for branch in branches if branch.first_frames.reads == "numbers"]
        names = (name for each in frames if not each.waveform_rate for name in each.inputs)
        return tuple(dict.fromkeys(name for name in names if name not in self.operating_columns))

    @property
    def operating_columns(self) -> tuple[str, ...]:
        """The columns that set what is normal, such as speed. The input check skips them, as they are set at will."""
        return tuple(dict.fromkeys(name for rule in self.decision.rules for name in rule.conditions))

    @property
    def feature_columns(self) -> Columns:
        """The columns that the frames are made from, before any transform that follows ordering."""
        return columns_at(self.later_transforms, self.frame_columns)[0]

    @property
    def early_transforms(self) -> tuple[Transform, ...]:
        """Those that make a column of `[input]`, such as the key, or reject rows. They run before ordering."""
        return tuple(each for each in self.transforms if each.rejects_rows or self._input_columns_made_by(each))

    @property
    def later_transforms(self) -> tuple[Transform, ...]:
        return self.transforms[len(self.early_transforms) :]

    def _input_columns_made_by(self, transform: Transform) -> list[str]:
        made, read = transform.makes(self.frame_columns), transform.reads(self.frame_columns)
        return [name for name in self.input.columns if name in made and name not in read]

    @property
    def slow_columns(self) -> frozenset[str]:
        """Where rows are bursts, the columns that still have one value for each message after the transforms."""
        if not self.input.burst or self.input.slow_columns != "once":
            return frozenset()
        slow = set(self.feature_columns) - set(self.burst_columns)
        transforms = self.later_transforms
        for part, wanted in zip(transforms, columns_at(transforms, self.frame_columns)[1:], strict=True):
            if part.changes_rows or part.holds_rows:  # its rows belong to no one message
                return frozenset()
            if slow.issuperset(part.reads(wanted)):
                slow |= set(part.makes(wanted))
        return frozenset(slow)

    @property
    def sorts_logs(self) -> bool:
        return self.log.sort and bool(self.input.time or self.input.serial)

    @property
    def burst_columns(self) -> tuple[str, ...]:
        if self.input.burst is True:
            return tuple(self.feature_columns)
        return tuple(dict.fromkeys(self.input.burst or ()))

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(name for name, holds in self.feature_columns.items() if holds == "text")

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """The columns whose value in a window's last row is needed."""
        return tuple(dict.fromkeys([*self.input.keep, *(name for rule in self.decision.rules for name in rule.inputs)]))

    def with_rules(self, rules: Iterable[Rule], **settings: Any) -> "Recipe":
        """With some of its rules, and maybe other settings of `[decision]`.

        >>> import framefold as ff
        >>> recipe = ff.Recipe(frames={"kind": "words", "column": "text"}, decision={"rules": [{"kind": "unknown"}]})
        >>> recipe.with_rules([]).decision.rules
        ()
        """
        decision = self.decision.model_copy(update={"rules": tuple(rules), **settings})
        return self.model_copy(update={"decision": decision})

    def needs(self, labelled: bool = False) -> dict[str, Need]:
        """The columns that a log must have: to stream, or if `labelled` to fit and evaluate.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> sorted(ff.Recipe.read(SENSOR_RECIPE).needs())
        ['noise', 'pump', 'second', 'vibration']
        """
        frames = [branch.first_frames for branch in self.branches]
        features = feature_needs(frames, self.later_transforms, self.frame_columns)
        needs = ordering_needs(self.input, self.kept_columns, features, labelled)
        needs = with_defaults(needs, self.log.learnt.path_columns)
        if (half := self.log.learnt.time_half) and self.input.time and half not in needs:
            needs[half] = Need("half", "input.time", default="")
        return needs_before(self.early_transforms, needs, self.frame_columns)

    def for_messages(self, needs: Mapping[str, Need]) -> dict[str, Need]:
        """The needs of one push, which may have just some of the channels that a transform merges.

        >>> import framefold as ff
        >>> recipe = ff.Recipe(frames={"kind": "numeric", "columns": ["x"]})
        >>> recipe.for_messages(recipe.needs())["x"].is_optional
        False
        """
        first = next((each for each in self.later_transforms if each.changes_rows or each.holds_rows), None)
        channels = self.feature_columns if first and first.merges_columns else {}
        return {
            name: need._replace(is_channel=channels.get(name) == need.holds == "numbers")
            for name, need in needs.items()
        }

    def preceded_by(
        self, transforms: Iterable[Transform | Mapping[str, Any]], plugins: Iterable[object] = ()
    ) -> "Recipe":
        """With more transforms, which run before its own. Its `max_gap` is raised to any silence that they fill.

        >>> import framefold as ff
        >>> recipe = ff.Recipe(frames={"kind": "numeric", "columns": ["x"]})
        >>> recipe.preceded_by([{"kind": "scale", "by": {"x": 2}}]).transforms[0].kind
        'scale'
        """
        if isinstance(transforms, str | Mapping | Transform) or not isinstance(transforms, Iterable):
            raise RecipeError('transforms: expected a list, such as [{"kind": "resample", "rate": 50}].')
        recipe = Recipe.read(vars(self) | {"transforms": [*transforms, *self.transforms]}, plugins)
        added = recipe.transforms[: len(recipe.transforms) - len(self.transforms)]
        filled = max((each.longest_fill for each in added), default=0)
        is_cut = self.window.max_gap and length(self.window.max_gap) < filled
        return recipe.adjusted(window={"max_gap": f"{filled}ns"}) if is_cut else recipe

    def after_early_transforms(self) -> "Recipe":
        """The recipe for rows that have been through its `early_transforms`.

        >>> import framefold as ff
        >>> ff.Recipe(frames={"kind": "numeric", "columns": ["x"]}).after_early_transforms().transforms
        ()
        """
        return self.model_copy(update={"transforms": self.later_transforms}) if self.early_transforms else self

    def having_learnt(self, learnt: Learnt) -> "Recipe":
        """With what a fit has worked out from its log.

        >>> import framefold as ff
        >>> from framefold.parts.log_settings import Learnt
        >>> recipe = ff.Recipe(frames={"kind": "numeric", "columns": ["x"]})
        >>> recipe.having_learnt(Learnt(decimal=",")).log.spelling.decimal
        ','
        """
        return self.model_copy(update={"log": self.log.model_copy(update={"learnt": learnt})})

    def requiring(self, columns: Collection[object]) -> "Recipe":
        """The recipe for rows that must have these columns, even if training took them from the paths of files.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> ff.Recipe.read(SENSOR_RECIPE).requiring(["pump"]).needs()["pump"].default
        """
        optional = tuple(name for name in self.log.learnt.path_columns if name not in columns)
        return self.having_learnt(self.log.learnt.model_copy(update={"path_columns": optional}))

    def tables(self) -> dict[str, Any]:
        """The recipe as plain data with its defaults filled in, which `read` takes back.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> ff.Recipe.read(SENSOR_RECIPE).tables()["scorer"]["kind"]
        'naive_bayes'
        """
        tables = self.model_dump(mode="json", exclude_none=True)
        if not self.transforms:
            del tables["transforms"]
        if len(self.branches) == 1 and self.branches[0].weight is None:
            first: dict[str, Any] = {name: tables.pop(name) for name in ("input", "transforms") if name in tables}
            tables = {**first, **tables.pop("branches")[0], **tables}
        return tables

    def replace(self, **tables: Any) -> "Recipe":
        """This recipe with some tables replaced.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> ff.Recipe.read(SENSOR_RECIPE).replace(window={"kind": "row"}).window.kind
        'row'
        """
        if any(name in tables for name in _BRANCH_TABLES) and len(self.branches) == 1:
            tables["branches"] = [dict(self.branches[0]) | {n: tables.pop(n) for n in _BRANCH_TABLES if n in tables}]
        own = [type(part) for part in parts_in(self) if not is_built_in(type(part))]
        return Recipe.read({**dict(self), **tables}, own)

    def adjusted(self, **tables: Any) -> "Recipe":
        """With some tables replaced or, where they name no `kind`, with just those settings changed.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> ff.Recipe.read(SENSOR_RECIPE).adjusted(window={"hop": 5}).window.size
        10
        """
        changes = {
            name: vars(getattr(self, name)) | dict(table)
            if isinstance(table, Mapping) and "kind" not in table
            else table
            for name, table in tables.items()
            if table is not None
        }
        return self.replace(**changes) if changes else self

    def to_toml(self) -> str:
        """The recipe as the text of a file, which `read` takes back.

        >>> import framefold as ff
        >>> from framefold.testing.samples import SENSOR_RECIPE
        >>> print(ff.Recipe.read(SENSOR_RECIPE).to_toml()[:22])
        [input]
        key = ["pump"]
        """
        tables = self.tables()
        for name in ("input", "limits", "log"):
            tables[name] = getattr(self, name).model_dump(mode="json", exclude_defaults=True)
        return printable_document(tomlkit.dumps({name: table for name, table in tables.items() if table}))
