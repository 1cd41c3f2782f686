"""framefold compare"""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import framefold as ff
from framefold._text import printable, repeats_and_gaps
from framefold.cli.options import Changes, Json, Logs, Transforms, changed_tables, transform_tables
from framefold.cli.terminal import counted, note, print_json, print_table, status

if TYPE_CHECKING:
    from framefold.replaying import Comparison


def compare(
    first: Annotated[Path, Argument(metavar="MODEL", help="The model to compare with.", show_default=False)],
    second: Annotated[Path, Argument(metavar="MODEL", help="The other model.", show_default=False)],
    logs: Logs,
    top: Annotated[int, Option(min=0, metavar="N", help="How many changes and disagreements to list.")] = 10,
    json: Json = False,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """Show where two models decide differently over logs."""
    tables = changed_tables(changes)
    added = transform_tables(transforms)
    with status("Loading the models") as line:
        from framefold import replaying

        one = ff.load(first)
        two = ff.load(second)
        result = replaying.compare(one, two, logs, changes=tables, largest=top, progress=line.rows, transforms=added)
        line("Evaluating against the labels")
        serials = repeats_and_gaps(result.repeated, result.gaps)
        with warnings.catch_warnings():
            for sentence in serials:  # each evaluation would say it again
                warnings.filterwarnings("ignore", re.escape(sentence))
            accuracies = _accuracies([one, two], logs, tables | {"transforms": added})
    if json:
        print_json(
            {
                "windows": result.windows,
                "agreement": result.agreement,
                "decisions": result.decisions,
                "repeated": result.repeated,
                "gaps": result.gaps,
                "accuracy": accuracies or None,
                "changes": [dict(zip(("from", "to", "windows"), each, strict=True)) for each in result.changes],
                "largest": [each._asdict() for each in result.largest],
            }
        )
    else:
        _show(result, [printable(first), printable(second)], accuracies, top)
    for sentence in serials:
        note(sentence)


def _accuracies(models: list["ff.Model"], logs: list[str], tables: dict[str, Any]) -> list[float]:
    """Empty where the logs have no labels, or cannot be read a second time."""
    if not all(model.recipe.input.label for model in models) or any(log == "-" or Path(log).is_fifo() for log in logs):
        return []
    try:
        results = [model.evaluate(logs, progress=None, on_rejected=None, sort=False, **tables) for model in models]
        accuracies = [result.accuracy for result in results if result.accuracy is not None]
        return accuracies if len(accuracies) == len(models) else []
    except ff.DataError as error:
        note(f"Accuracy is left out: {str(error).partition('. ')[0]}.")
        return []


def _show(result: "Comparison", names: list[str], accuracies: list[float], top: int) -> None:
    differing = sum(count for *_, count in result.changes)
    windows = counted(result.windows, "window")
    print(f"The models agree on {result.agreement:.1%} of {windows}, and differ on {differing:,}.")
    for name, made in zip(names, result.decisions, strict=True):
        if made > result.windows:
            print(f"{name} also decides {counted(made - result.windows, 'window')} that the other does not.")
    if accuracies:
        print(f"Against the labels, {names[0]} gets {accuracies[0]:.1%} right and {names[1]} {accuracies[1]:.1%}.")
    if differing and top:
        print("\nLabels that change:")
        changes = [(_label(old), _label(new), f"{count:,}") for old, new, count in result.changes[:top]]
        print_table([*names, "windows"], changes, text_columns=2)
        print("\nDisagreements where both are surest:")
        places = [name for name in ("key", "end_row", "end_time") if getattr(result.largest[0], name) is not None]
        rows = [
            [*(getattr(each, name) for name in places), *map(_label, each.labels, each.confidences)]
            for each in result.largest
        ]
        print_table([*places, *names], rows, text_columns=5)


def _label(label: object, confidence: float | None = None) -> str:
    if label is None:
        return "(undecided)"
    return str(label) if confidence is None else f"{label} {confidence:.1%}"
