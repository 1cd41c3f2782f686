"""framefold warm"""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Argument

import framefold as ff
from framefold.cli.terminal import note, status


def warm(
    models: Annotated[
        list[Path] | None, Argument(metavar="[MODEL]...", help="Compile only what streaming these needs.")
    ] = None,
) -> None:
    """Fill the cache of compiled kernels, as for a container image."""
    with status("Loading kernels"):
        from framefold.kernels.cache import cache_folder

        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()  # a cache that cannot be written is otherwise passed over in silence
        for model in models or ():
            ff.load(model).stream()
        if not models:
            _preload_all()
    note(f"The kernels for this processor are in {folder}.")


def _preload_all() -> None:
    """Every kernel of the package, those that only fitting uses too."""
    from importlib import import_module

    from framefold.kernels import preload

    root = Path(ff.__file__).parent
    for path in sorted(root.rglob("*.py")):
        if "\n@kernel" in path.read_text("utf-8"):  # other modules may need an extra that is not installed
            module = import_module(".".join([root.name, *path.relative_to(root).with_suffix("").parts]))
            preload(*(each for each in vars(module).values() if hasattr(each, "py_func") and hasattr(each, "load")))
