"""Changing how a fitted model decides, with no new fit: its rules, their thresholds, its costs and its classes."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from framefold._support.recipe_errors import complaint
from framefold.errors import RecipeError, suggest
from framefold.parts import Arrays, Label, Rule, nest, unnest
from framefold.parts.by_kind import choosing_from, part_from
from framefold.parts.catalog import installed
from framefold.parts.class_names import class_index
from framefold.pipeline.fitted import Pipeline
from framefold.recipe.decision import DecisionSettings

DECISION_SETTINGS = ("rules", "costs", "classes", "check_input")
"""Any other name in the table is the kind of a rule."""


def retuned(pipeline: Pipeline, table: Mapping[str, Any] | None, plugins: Iterable[object]) -> Pipeline:
    """The same fitted parts, deciding as the table says."""
    if table is not None and not isinstance(table, Mapping):
        raise RecipeError(
            f'decision: expected a table, such as {{"confidence": {{"least": 0.8}}}}; found {table!r:.60}.'
        )
    if not table:
        return pipeline
    with choosing_from(installed(plugins)):
        settings = _changed(pipeline.recipe.decision, table)
    if settings.check_input and not pipeline.recipe.decision.check_input and not pipeline.profile:
        raise RecipeError("decision.check_input: the model has no profile of its readings. Fit it again with this set.")
    arrays = {name: array for name, array in pipeline.arrays.items() if not name.startswith("rule")}
    unused = dict(enumerate(pipeline.recipe.decision.rules))
    for place, rule in enumerate(settings.rules):
        arrays |= nest(f"rule{place}", _arrays_for(rule, unused, pipeline))
    recipe = pipeline.recipe.model_copy(update={"decision": settings})
    ruled_out = _ruled_out(table.get("classes"), pipeline.classes)
    return Pipeline(recipe, pipeline.row_schema, pipeline.classes, pipeline.branches, arrays, ruled_out)


def decision_table(pipeline: Pipeline) -> dict[str, Any]:
    """All that `retuned` can change, as JSON that it takes."""
    settings, ruled_out = pipeline.recipe.decision, pipeline.context.ruled_out
    return {
        "rules": [{"kind": rule.kind, **rule.model_dump(mode="json")} for rule in settings.rules],
        "costs": settings.model_dump(mode="json", include={"costs"})["costs"] or False,
        "classes": [label for c, label in enumerate(pipeline.classes) if c not in ruled_out] if ruled_out else None,
        "check_input": settings.check_input,
    }


def _changed(own: DecisionSettings, table: Mapping[str, Any]) -> DecisionSettings:
    rules = list(own.rules)
    changes: dict[str, Any] = {}
    if table.get("costs") is not None:
        rules = [rule for rule in rules if rule.kind != "costs"]  # the same table, written as a rule
        changes["costs"] = table["costs"] or None
    if table.get("check_input") is not None:
        changes["check_input"] = table["check_input"]
    if table.get("rules") is not None:
        rules = _listed(table["rules"], own.rules)
    for name in table:
        if name in DECISION_SETTINGS:
            continue
        if name in DecisionSettings.model_fields:
            raise RecipeError(f"decision.{name}: this is settled by the fit. Change it in the recipe, and fit again.")
        rules = _with_rule(rules, name, table[name])
    try:
        return DecisionSettings.model_validate({**vars(own), **changes, "rules": rules})
    except ValidationError as error:
        raise _refusal(error, "decision") from None


def _listed(given: Any, own: Iterable[Rule]) -> list[Rule]:
    """A rule of a kind that the model has keeps the settings that are not given."""
    unused = list(own)
    rules = []
    for place, each in enumerate(given if isinstance(given, list | tuple) else [given]):
        table = {"kind": each} if isinstance(each, str) else each
        kind = table.get("kind") if isinstance(table, Mapping) else None
        earlier = next((rule for rule in unused if rule.kind == kind), None)
        if earlier:
            unused.remove(earlier)
        rules.append(_parsed(table, earlier, f"decision.rules.{place}"))
    return rules


def _with_rule(rules: list[Rule], kind: str, settings: Any) -> list[Rule]:
    """With the rule of this kind changed, added (`True`, or any settings) or left out (`False`)."""
    name = f"decision.{kind}"
    places = [place for place, rule in enumerate(rules) if rule.kind == kind]
    if not places:
        _check_kind(kind)
    if settings is False:
        return [rule for rule in rules if rule.kind != kind]
    if settings is not True and not isinstance(settings, Mapping):
        raise RecipeError(f"{name}: expected a table of the rule's settings, true or false; found {settings!r:.60}.")
    if len(places) > 1:
        raise RecipeError(f'{name}: there are {len(places)} rules "{kind}". Give them all, in decision.rules.')
    table = {**({} if settings is True else settings), "kind": kind}
    if places:
        return [_parsed(table, rule, name) if rule.kind == kind else rule for rule in rules]
    return sorted([*rules, _parsed(table, None, name)], key=lambda rule: (rule.looks_ahead, not rule.judged))


def _check_kind(kind: str) -> None:
    try:
        part_from(Rule.role, kind)
    except ValidationError as error:
        if (fault := error.errors()[0])["loc"] == ("kind",):
            others = f"{suggest(kind, DECISION_SETTINGS)} Besides rules, there are {', '.join(DECISION_SETTINGS)}."
            raise RecipeError(f"decision.{kind}: {fault['msg']}{others}") from None


def _parsed(table: Any, earlier: Rule | None, name: str) -> Rule:
    try:
        if earlier:
            settings = {setting: value for setting, value in table.items() if setting != "kind"}
            return earlier.model_validate(earlier.model_dump() | settings)
        rule: Rule = part_from(Rule.role, dict(table) if isinstance(table, Mapping) else table)
    except ValidationError as error:
        raise _refusal(error, name) from None
    return rule


def _refusal(error: ValidationError, name: str) -> RecipeError:
    return RecipeError(complaint(error, within=name))


def _arrays_for(rule: Rule, unused: dict[int, Rule], pipeline: Pipeline) -> Arrays:
    """What the model's rule of this kind learnt, for these settings. That rule is taken out of `unused`."""
    place = next((place for place, own in unused.items() if own.kind == rule.kind), None)
    if place is None:
        if rule.learns or (rule.needs_likelihoods and not pipeline.context.likelihoods):
            raise RecipeError(
                f'decision: the rule "{rule.kind}" learns from data, and the model was fitted without it. '
                "Add it to the recipe, and fit again."
            )
        return {}
    own = unused.pop(place)
    arrays = unnest(f"rule{place}", pipeline.arrays)
    changed = [name for name, value in rule.model_dump().items() if value != own.model_dump()[name]]
    if not (changed and rule.learns):
        return arrays
    if fixed := [name for name in changed if name not in rule.tunable]:
        raise RecipeError(
            f"decision.{rule.kind}.{fixed[0]}: what the rule learnt depends on this. "
            "Change it in the recipe, and fit again."
        )
    return rule.retune(arrays)


def _ruled_out(wanted: Any, classes: tuple[Label, ...]) -> tuple[int, ...]:
    if wanted is None:
        return ()
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    kept = {class_index(label, classes, "decision.classes") for label in ([wanted] if is_one else wanted)}
    if not kept:
        raise RecipeError("decision.classes: the list is empty. Name at least one class.")
    return tuple(c for c in range(len(classes)) if c not in kept)
