"""framefold evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import framefold as ff
from framefold._text import shortened, text_table
from framefold.cli.options import (
    Changes,
    Json,
    Labels,
    Logs,
    Rejected,
    Sort,
    Transforms,
    changed_tables,
    check_output,
    transform_tables,
)
from framefold.cli.rejected import rejecting_to
from framefold.cli.terminal import note, print_json, print_table, status

_MOST_CLASSES = 50
_MOST_CONFUSED = 12


def evaluate(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="A model that fit wrote; or with --folds, a recipe.", show_default=False)
    ],
    logs: Logs,
    labels: Labels = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of labels, if it is not the recipe's.")
    ] = None,
    healthy: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A label that should not alarm. The others are faults.")
    ] = None,
    json: Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page that shows the data.")] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="N", help="Cross-validate the recipe on the logs, holding out whole groups.")
    ] = None,
    rejected: Rejected = None,
    sort: Sort = False,
    changes: Changes = None,
    transforms: Transforms = None,
) -> None:
    """Evaluate a model's decisions and alarms, against labels if the logs have any."""
    tables = changed_tables(changes)
    added = transform_tables(transforms)
    is_recipe = model.suffix.lower() == ".toml"
    if is_recipe and not folds:
        raise ff.FileError(f"{model}: this is a recipe. Fit it first, or cross-validate it with --folds 5.")
    with rejecting_to(rejected, report, model, labels, *logs) as on_rejected, status("Loading the model") as line:
        if report:
            check_output(report, model, labels, *logs)
            import framefold.evaluation.report.page  # noqa: F401  (so that a missing extra is found before the work)
        if folds:
            if fitted := [name for name in ("decision", "frames") if name in tables]:
                raise BadParameter(f"--folds fits anew, so set [{fitted[0]}] in the recipe.", param_hint="--set")
            if label or healthy:
                raise BadParameter("--folds fits anew, so name the labels in the recipe.", param_hint="--folds")
            recipe = ff.Recipe.read(model) if is_recipe else ff.load(model).recipe
            result = ff.cross_validate(
                recipe.preceded_by(added).adjusted(**tables),
                logs,
                folds,
                labels=labels,
                progress=line,
                on_rejected=on_rejected,
                sort=sort,
            )
        else:
            loaded = ff.load(model)
            result = loaded.evaluate(
                logs,
                labels,
                progress=line,
                on_rejected=on_rejected,
                sort=sort,
                transforms=added,
                label=label,
                healthy=healthy or None,
                **tables,
            )
        if report:
            line("Drawing the report")
            others = " and more" if len(logs) > 1 else ""
            result.save_report(report, f"{model.name} on {Path(logs[0]).name}{others}")
    if json:
        print_json(result.to_dict())
    else:
        _print(result)
    if report:
        note(f"Wrote {report}.")


def _print(result: "ff.Evaluation") -> None:
    from framefold.evaluation import alarm_summary, summary

    print(text_table(None, summary.figures(result), "<><"))
    if result.alarms and result.alarms.curve:
        print()
        print_table(*alarm_summary.curve_table(result.alarms))
    if not result.per_class:
        if len(result.decided) > 1:
            print()
            print_table(summary.DECIDED_COLUMNS, summary.decided_rows(result, _MOST_CLASSES))
        return
    rows, remark = summary.class_rows(result, _MOST_CLASSES)
    print(f"\n{remark}" if remark else "")
    print_table(summary.CLASS_COLUMNS, rows)
    if 1 < len(result.per_class) <= _MOST_CONFUSED:
        print()
        _print_confusion(result)


def _print_confusion(result: "ff.Evaluation") -> None:
    """The classes are numbered, so that the columns stay narrow."""
    from framefold.evaluation import summary

    shown, matrix = summary.most_confused(result, _MOST_CONFUSED)
    titles = {column: str(column + 1) for column in range(len(shown))}
    if result.undecided:
        titles[-1] = "none"
    rows = []
    for number, (index, counts) in enumerate(zip(shown, matrix, strict=True), 1):
        cells = [f"{counts[column]:,}" if counts[column] else "." for column in titles]
        rows.append([f"{number:>2} {shortened(result.classes[index], 24)}", *cells])
    print_table(["truth \\ decision", *titles.values()], rows)
