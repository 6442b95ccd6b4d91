import pytest

from tests.reader.harness import Reader


@pytest.fixture(scope="package")
def reader():
    with Reader() as running:
        yield running


@pytest.fixture
def secret(outside):
    """A file that only Landlock forbids."""
    (path := outside / "secret").write_text("x\n")
    return path
