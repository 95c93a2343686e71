import os

import pytest
from harness import FULL


def pytest_collection_modifyitems(config, items):
    wanted = {"full": FULL, "data": bool(os.environ.get("TRIVET_TEST_DATA"))}
    for marker in [marker for marker, is_wanted in wanted.items() if not is_wanted]:
        config.hook.pytest_deselected(
            items=[item for item in items if item.get_closest_marker(marker)]
        )
        items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture(autouse=True, scope="session")
def private_weight_cache(tmp_path_factory):
    """Keeps the tests' packed weights out of the user's cache."""
    os.environ["TRIVET_CACHE"] = str(tmp_path_factory.mktemp("cache"))
