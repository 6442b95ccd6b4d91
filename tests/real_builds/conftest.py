import pytest


@pytest.fixture(autouse=True)
def _running(services):
    """These tests are about policies, so they share one set of services."""
