"""The docstrings under a class's settings.

Pydantic can read them as each class is defined, but that would take a third of the time that a command needs to start.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise


def setting_docstrings(table: type) -> dict[str, str]:
    """By the setting's name, with those of the settings that it inherits."""
    return {name: text for owner in reversed(table.__mro__) for name, text in _own_docstrings(owner).items()}


@cache
def _own_docstrings(owner: type) -> dict[str, str]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    except (OSError, TypeError, SyntaxError):  # it is built in, or was typed at a prompt
        return {}
    docstrings = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings
