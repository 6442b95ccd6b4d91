import os
import shutil

import pytest

import cagework
from tests.support import musl_root
from tests.support.builds import Shell, open_directory
from tests.support.instance import up

pytest_plugins = ["tests.support.audit"]


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """No test reads the developer's cache or services, or fills that cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAGEWORK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("CAGEWORK_DIR", raising=False)
        yield


@pytest.fixture(scope="session")
def instance(_private_cache):
    with up() as running:
        yield running


@pytest.fixture
def services(instance, monkeypatch):
    """Points this test's commands and clients at the session's services, which is quicker than embedding them."""
    monkeypatch.setenv("CAGEWORK_DIR", instance.directory)
    return instance


@pytest.fixture
def client(services):
    with cagework.connect() as connected:
        yield connected


@pytest.fixture
def src(tmp_path, monkeypatch):
    """An empty working directory, and so the default sources."""
    (path := tmp_path / "src").mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def shell(client, src, tmp_path):
    return Shell(client, tmp_path)


@pytest.fixture(scope="session")
def above_outside():
    """So that /opt, which caches and ready cages watch, does not change under a test that runs beside ours."""
    with open_directory("/opt") as path:
        yield path


@pytest.fixture
def outside(above_outside):
    """A directory that a build's view shows and Unix permissions leave open, so that only Landlock forbids it."""
    with open_directory(above_outside) as path:
        yield path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"a skipped test is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture
def root(tmp_path):
    """A small root of the test's own."""
    return shutil.copytree(musl_root.build(), tmp_path / "root", symlinks=True)
