"""framefold warm"""

from pathlib import Path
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
        folder = ff.warm(*map(ff.load, models or ()))
    note(f"The kernels for this processor are in {folder}.")
