"""The conformance checks that every part, built in or not, should pass.

@pytest.mark.parametrize("check", checks_for(Mine), ids=str)
def test_conformance(check):
    check()
"""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from framefold.errors import FramefoldError, FramefoldWarning, PluginError
from framefold.parts import Frames, Part, Reader, Transform, Transport
from framefold.testing import files, steps, streams, transports
from framefold.testing.abilities import ABILITIES
from framefold.testing.cases import Case, cases_of, example_of
from framefold.testing.comparing import EXACT, ROUNDED, CheckError
from framefold.testing.watching import compiled_methods

__all__ = ["EXACT", "ROUNDED", "Check", "CheckError", "checks_for"]


@dataclass(frozen=True)
class Check:
    """Calling it raises `CheckError`, or gives `EXACT` or `ROUNDED` where it compares decisions, or else None."""

    part: Part
    name: str
    case: str
    """What the part is given: a kind of frames, or a file."""
    run: Callable[[], str | None]
    exact: bool = False

    def __str__(self) -> str:
        return "-".join(filter(None, (self.part.kind, self.name, self.case)))

    def __call__(self) -> str | None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FramefoldWarning)  # they are about the small, made-up logs
                agreement = self.run()
        except FramefoldError as error:
            raise CheckError(f"{error}{_hint(self.part, error)}") from error
        if self.exact and agreement == ROUNDED:
            raise CheckError("the decisions agree only to rounding. BLAS (`@`, `dot`) rounds by the size of a block.")
        return agreement


def checks_for(
    *parts: Part | type[Part],
    exact: bool = False,
    samples: Iterable[str | os.PathLike[str]] = (),
    url: str | None = None,
) -> list[Check]:
    """The checks of some parts. Nothing is fitted until one is called.

    A class gets its default settings, and for one that has them the first of its `Field(examples=[...])`. With `exact`,
    decisions that agree only to rounding fail. `samples` are sound files for a reader to read. A part that
    parses text gives some as its `example_rows`. `url` is a topic for a transport to write and read, on a broker that
    is there for tests. Without one, or an `example_url`, a transport has no checks.

    >>> from framefold.testing.samples import sensor_model
    >>> scorer = sensor_model().recipe.branches[0].scorer
    >>> checks = {str(check): check for check in checks_for(scorer)}
    >>> checks["naive_bayes-batch_cuts-numbers"]()
    'exact'
    """
    checks, paths = [], list(map(Path, samples))
    for part in (each if isinstance(each, Part) else example_of(each) for each in parts):
        if isinstance(part, Reader):
            checks += [Check(part, check.__name__, "", partial(check, part)) for check in files.OF_READERS]
            for path in paths:
                checks += [Check(part, c.__name__, path.name, partial(c, part, path)) for c in files.OF_SAMPLES]
        elif isinstance(part, Transport):
            if place := url if url and url.startswith(f"{part.kind}:") else part.example_url:
                checks += [
                    Check(part, c.__name__, "", partial(transports.run, c, part, place)) for c in transports.CHECKS
                ]
        else:
            for case in cases_of(part):
                checks += [Check(part, c.__name__, case.name, partial(c, case), exact) for c in _applying(case)]
    return checks


def _applying(case: Case) -> list[Callable[[Case], str | None]]:
    of_steps = steps.CHECKS if compiled_methods(case.part) else ()
    return [*streams.CHECKS, *of_steps, *(check for check, applies in ABILITIES.items() if applies(case))]


def _hint(part: Part, error: FramefoldError) -> str:
    """For a part that has raised, perhaps only because it could not parse made-up text."""
    if not isinstance(error, PluginError) or error.__cause__ is None or part.example_rows:
        return ""
    if not isinstance(part, Transform | Frames) or "text" not in cases_of(part)[0].features.values():
        return ""
    return " The text was made up. If the part parses it, give the class some `example_rows`."
