import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
