"""Build hook: generates cagework_core/stubs from the protos. `make stubs` runs it by hand."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def generate(root: Path) -> None:
    protos = root / "protos"
    with tempfile.TemporaryDirectory() as scratch:
        # protoc wants its plugin as a program, and a build environment's scripts are not always on PATH.
        plugin = Path(scratch, "protoc-gen-mypy")
        plugin.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c 'from mypy_protobuf.main import main; main()'\n")
        plugin.chmod(0o700)
        outputs = [f"--python_out={root}", f"--mypy_out=quiet:{root}"]
        sources = sorted(str(path) for path in protos.rglob("*.proto"))
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--plugin={plugin}", f"-I{protos}"]
        subprocess.run([*protoc, *outputs, *sources], check=True)
    (root / "cagework_core/stubs/__init__.py").touch()


class GenerateStubs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        generate(Path(self.root))


if __name__ == "__main__":
    generate(Path(__file__).resolve().parent.parent)
