import pytest

from tests.pipeline.harness import FINISHED_FLAGS, Workshop


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A whole search on the digits, with all three stages."""
    shop = Workshop(tmp_path_factory.mktemp("search") / "a földer with spaces")
    shop.output = shop.run(*FINISHED_FLAGS)
    return shop
