import os

import pytest
from harness import FULL


def pytest_collection_modifyitems(config, items):
    if not FULL:
        sweeps = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=sweeps)
        items[:] = [item for item in items if item not in sweeps]


@pytest.fixture(autouse=True, scope="session")
def private_weight_cache(tmp_path_factory):
    """Keeps the tests' packed weights out of the user's cache."""
    os.environ["TRIVET_CACHE"] = str(tmp_path_factory.mktemp("cache"))
