import sys
import textwrap

import pytest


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
