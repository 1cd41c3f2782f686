import io
import os
import shutil
import signal
import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from framefold.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_sets():
    """The folder of public data sets, each as NAME/train.parquet and NAME/test.parquet."""
    folder = os.environ.get("FRAMEFOLD_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("the public data sets are absent: set FRAMEFOLD_DATA (see examples/README.md)")
    return Path(folder).resolve()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a module as a plugin, as pip would, in a folder of its own. Gives what takes it away again."""
    modules = []

    def install(name, source, version="1.0"):
        site, module = tmp_path / f"site{len(modules)}", f"framefold_{name}"
        record = site / f"{module}-{version}.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: framefold-{name}\nVersion: {version}\n")
        (record / "entry_points.txt").write_text(f"[framefold]\n{name} = {module}\n")
        (site / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(site)
        modules.append(module)

        def remove():
            sys.path.remove(str(site))
            sys.modules.pop(module, None)

        return remove

    yield install
    for module in modules:
        sys.modules.pop(module, None)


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


@pytest.fixture
def press_ctrl_c(monkeypatch):
    """Raises KeyboardInterrupt after some seconds of CPU time."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("it needs a timer")
    usual_hook = sys.unraisablehook

    def press(delay):
        signal.setitimer(signal.ITIMER_PROF, delay)

    def press_again(dropped):
        """Python drops an exception in a finaliser or in a callback of the garbage collector, as Hypothesis has."""
        if dropped.exc_type is KeyboardInterrupt:
            press(0.001)
        else:
            usual_hook(dropped)

    monkeypatch.setattr(sys, "unraisablehook", press_again)
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    yield press
    press(0)
    signal.signal(signal.SIGPROF, handler)
