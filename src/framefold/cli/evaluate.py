"""framefold evaluate"""

import framefold as ff
from framefold.cli.options import Changes, Json, Labels, Logs, ModelFile, as_read, changed_tables
from framefold.cli.terminal import counted, print_json, print_table, status


def evaluate(model: ModelFile, logs: Logs, labels: Labels = None, json: Json = False, changes: Changes = None) -> None:
    """Judge a model's decisions against labelled logs."""
    tables = changed_tables(changes, ("window", "log"))
    with status("Loading the model") as line:
        loaded = ff.load(model)
        result = loaded.evaluate(as_read(loaded, logs, tables, labels is None), labels, tables.get("window"), line)
    if json:
        figures = {name: getattr(result, name) for name in ("windows", "accuracy", "macro_f1", "classes")}
        print_json(figures | {"confusion": result.confusion.tolist()})
        return
    print(f"Accuracy {result.accuracy:.1%}, macro F1 {result.macro_f1:.1%}, on {counted(result.windows, 'window')}.\n")
    counts = zip(result.classes, result.confusion, strict=True)
    rows = [
        (label, f"{row.sum():,}", f"{row[n] / row.sum():.1%}") for n, (label, row) in enumerate(counts) if row.any()
    ]
    print_table(["class", "windows", "right"], rows)
