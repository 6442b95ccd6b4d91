import pytest

from tests.support.builds import write


@pytest.fixture
def recipe(tmp_path, src):
    """Writes a recipe beside the sources."""

    def make(script, cage="", deps="[]"):
        text = f"""# Kept as it is.
name = "sample"
[source]
path = "src"
[deps]
build = {deps}  # And this.
[build]
script = '''{script}'''
[cage]
{cage}
"""
        return write(tmp_path / "sample.toml", text)

    return make
