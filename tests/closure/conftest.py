import pytest

from tests.closure.elf_files import GLIBC_LOADER, MUSL_LOADER
from tests.closure.roots import Root


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache") / "cagework"
    monkeypatch.setenv("CAGEWORK_CACHE", str(folder))
    return folder


@pytest.fixture
def glibc(tmp_path):
    return Root(tmp_path / "root", GLIBC_LOADER)


@pytest.fixture
def musl(tmp_path):
    return Root(tmp_path / "root", MUSL_LOADER)


@pytest.fixture(params=["glibc", "musl"])
def either(request):
    return request.getfixturevalue(request.param)
