"""Compiling kernels ahead of their first use."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

from framefold.kernels import preload
from framefold.kernels.cache import cache_folder
from framefold.model import Model


def warm(*models: Model) -> Path:
    """Compile the kernels that streaming these models needs, or with none, all of them. Returns the cache's folder."""
    folder = cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()  # a cache that cannot be written is otherwise passed over in silence
    for model in models:
        model.stream()
    if not models:
        _preload_all()
    return folder


def _preload_all() -> None:
    """Every kernel of the package, those that only fitting uses too."""
    root = Path(__file__).parent
    for path in sorted(root.rglob("*.py")):
        if "\n@kernel" in path.read_text("utf-8"):  # other modules may need an extra that is not installed
            module = import_module(".".join([root.name, *path.relative_to(root).with_suffix("").parts]))
            preload(*(each for each in vars(module).values() if hasattr(each, "py_func") and hasattr(each, "load")))
