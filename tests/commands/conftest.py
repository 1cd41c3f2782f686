import io
import shutil
from contextlib import redirect_stdout
from typing import NamedTuple

import pytest

from framefold.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session")
def demo_output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands") / "demo"
    with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit, match="0"):
        main(["demo", str(folder)])
    return folder, printed.getvalue()


@pytest.fixture
def run(demo_output, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds what the demo leaves."""
    shutil.copytree(demo_output[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, *more, code=0):
        with pytest.raises(SystemExit) as end:
            main([*command.split(), *map(str, more)])
        outcome = Outcome(end.value.code, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
