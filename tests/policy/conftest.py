import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """So that no test depends on what an earlier run left."""
    monkeypatch.setenv("CAGEWORK_CACHE", str(tmp_path_factory.getbasetemp() / "policy-cache"))
