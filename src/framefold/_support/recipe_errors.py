"""Pydantic's findings about a recipe, put as a user needs them: the place, the cause and the remedy."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from framefold.errors import suggest


def complaint(error: ValidationError, skip: tuple[str | int, ...] = (), within: str | None = None) -> str:
    """A line for each fault. `skip` is a start of a path that the user did not write.

    `within` names the table that was checked, if that was not a whole recipe.
    """
    lines = []
    for fault in error.errors():
        path = fault["loc"][len(skip) :] if fault["loc"][: len(skip)] == skip else fault["loc"]
        if path[:1] == ("window",):  # pydantic names the kind of window next
            path = ("window", *path[2:]) if path[1:] else ("window", "kind")
        if fault["type"] == "too_short" and len(error.errors()) > 1:  # a faulty item also makes its list too short
            continue
        place = f"recipe, {'.'.join(map(str, path))}" if path else "recipe"
        place = ".".join([within, *map(str, path)]) if within else place
        lines.append(f"{place}: {_cause(fault)}")
    return "\n".join(lines)


def _cause(fault: ErrorDetails) -> str:
    context = fault.get("ctx", {})
    match fault["type"]:
        case "missing":
            return "this is required. Add it."
        case "value_error":
            return f"{str(context['error']).rstrip('.')}."
        case "refusal":
            return fault["msg"]
        case "model_attributes_type":
            return f'expected a table such as {{"kind": "sliding", "size": 128}}; found {fault["input"]!r:.60}.'
        case "union_tag_invalid" | "union_tag_not_found":
            kinds = ("row", "sequence", "session", "sliding")
            kind = str(context.get("tag", ""))
            problem = f'no window "{kind}".{suggest(kind, kinds)}' if kind else "this is required."
            return f"{problem} Choose from: {', '.join(kinds)}."
    expected = fault["msg"].replace("Input should be", "expected").replace("a valid tuple", "a list")
    return f"{expected}; found {fault['input']!r}."
