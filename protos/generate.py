"""Build hook: generates cagework_core/stubs from the protos. `make stubs` runs it by hand."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STUBS = "cagework_core/stubs"


def generate(root: Path, into: Path) -> None:
    protos = root / "protos"
    with tempfile.TemporaryDirectory() as scratch:
        # protoc wants its plugin as a program, and a build environment's scripts are not always on PATH.
        plugin = Path(scratch, "protoc-gen-mypy")
        plugin.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c 'from mypy_protobuf.main import main; main()'\n")
        plugin.chmod(0o700)
        outputs = [f"--python_out={into}", f"--mypy_out=quiet:{into}"]
        sources = sorted(str(path) for path in protos.rglob("*.proto"))
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--plugin={plugin}", f"-I{protos}"]
        subprocess.run([*protoc, *outputs, *sources], check=True)
    (into / STUBS / "__init__.py").touch()


class GenerateStubs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        into = Path(self.root)
        if version != "editable":
            # `sudo pip install .` must leave nothing of root's in the checkout.
            self._scratch = tempfile.TemporaryDirectory()
            into = Path(self._scratch.name)
            build_data["force_include"][str(into / STUBS)] = STUBS
        generate(Path(self.root), into)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()
            shutil.rmtree(Path(self.root, "protos/__pycache__"), ignore_errors=True)  # Loading this hook made it.


if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent.parent
    generate(checkout, checkout)
