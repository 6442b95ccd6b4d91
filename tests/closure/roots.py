"""Small roots with a real loader in them, and that loader's own account of what it loads."""

import os
import re
import subprocess
from pathlib import Path

from cagework_core.rootfs import RootFS
from policy_svc.elf.closure import closure
from tests.closure.elf_files import GLIBC_LOADER, elf

PROGRAM = "/app/bin/main"


def fill(folder, files):
    """A str value is a symlink's target, and bytes are an executable file's contents."""
    for name, content in files.items():
        path = folder / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(0o755)
    return folder


def dynamic_programs(folder):
    """The real paths of the glibc programs in a folder."""

    def is_dynamic(path):
        with path.open("rb") as file:
            start = file.read(4096)
        return start.startswith(b"\x7fELF") and b"/ld-linux" in start

    return sorted({path.resolve() for path in folder.iterdir() if path.is_file() and is_dynamic(path)})


def listed(output):
    """The paths loaded and the names not found, from either loader's list."""
    loaded = re.findall(r"^\t(?:\S+ => )?(/\S+) \(0x", output, re.MULTILINE)
    missing = re.findall(r"(\S+) => not found", output) + re.findall(r"Error loading shared library (\S+):", output)
    return loaded, set(missing)


class Root:
    def __init__(self, path, loader):
        self.path, self.loader = path, loader
        self.add({loader: Path(loader).read_bytes()})

    def add(self, files):
        fill(self.path, files)

    def program(self, *needed, **options):
        self.add({PROGRAM: elf(*needed, interpreter=self.loader, **options)})

    def ldconfig(self, *options):
        (self.path / "etc").mkdir(exist_ok=True)
        subprocess.run(["/sbin/ldconfig", "-X", "-r", self.path, *options], check=True, capture_output=True)

    def closure(self, program=PROGRAM, **env):
        env = {name.encode(): value.encode() for name, value in env.items()}
        return closure(RootFS(bytes(self.path)), [program.encode()], env)

    def ours(self, **env):
        """The libraries in the closure, and the names that it misses."""
        found = self.closure(**env)
        libraries = {file.path.decode() for file in found.files if file.why.startswith(("needed", "may be"))}
        return libraries, {missing.name.decode() for missing in found.missing}

    def real(self, **env):
        """The same, according to the loader."""

        def enter():
            os.chroot(self.path)
            os.chdir("/")

        command = [self.loader, *([] if self.loader == GLIBC_LOADER else ["--list"]), PROGRAM]
        env |= {"LD_TRACE_LOADED_OBJECTS": "1"} if self.loader == GLIBC_LOADER else {}
        # gRPC starts its threads again in a forked child, and aborts if their descriptors are closed.
        entering = {"preexec_fn": enter, "close_fds": False}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, **entering)
        loaded, missing = listed(done.stdout + done.stderr)
        assert self.loader in loaded or missing or not done.returncode, done
        fs = RootFS(bytes(self.path))
        return {fs.resolve(path.encode()).real.decode() for path in loaded if path != self.loader}, missing

    def expect(self, *libraries, missing=(), **env):
        assert self.real(**env) == (set(libraries), set(missing)), "the real loader disagrees with the test"
        assert self.ours(**env) == (set(libraries), set(missing))
