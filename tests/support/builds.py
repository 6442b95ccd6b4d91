"""Small builds, trees and policies for tests."""

import contextlib
import os
import tempfile
from pathlib import Path

SYSTEM = ["ro /usr", "ro /bin", "ro /lib", "ro /lib64", "ro /etc"]


def write(path, content, mode=0o644):
    path = Path(os.fsdecode(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def policy_file(folder, *lines):
    return write(folder / f"{len(list(folder.glob('*.policy')))}.policy", "".join(f"{line}\n" for line in lines))


class Shell:
    """Checks shell scripts. `log` is the last one's output."""

    def __init__(self, client, folder):
        self.client, self.folder, self.log = client, folder, ""

    def __call__(self, script, *lines, method="check", **options):
        chunks = []
        policy = [policy_file(self.folder, *lines)] if lines else []
        run = getattr(self.client, method)
        result = run(["bash", "-ec", script], policy=policy, output=chunks.append, **options)
        self.log = b"".join(chunks).decode(errors="replace")
        return result


def debt(report):
    return [os.fsdecode(found.path) or found.peer for found in report.denials if found.kind != "expected"]


@contextlib.contextmanager
def open_directory(parent):
    """A temporary one that every account can read."""
    with tempfile.TemporaryDirectory(prefix="cagework-test-", dir=parent) as path:
        os.chmod(path, 0o755)
        yield Path(path)
