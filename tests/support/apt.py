"""A private apt for any Debian suite and architecture. It changes nothing of the system's own."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = CHECKOUT / ".cache"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class MaterialError(RuntimeError):
    """Something that the tests need could not be fetched or built."""


def run(*command, **options):
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)
    except FileNotFoundError as error:
        raise MaterialError(f"{error.filename} is missing: install the packages in tests/packages.txt") from None
    if done.returncode:
        raise MaterialError(f"{' '.join(map(str, command))} failed:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def once(name, make):
    """The cached directory `name`, which `make(directory)` fills. Nobody sees it half made."""
    final = CACHE / name
    if not final.exists():
        final.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{final}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not final.exists():
                draft = Path(f"{final}.draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                draft.chmod(0o755)
                make(draft)
                draft.rename(final)
    return final


def mirror(suite):
    label = "Debian-Security" if suite.endswith("-security") else "Debian"
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}").split()
    if not found:
        raise MaterialError(f"apt knows no source labelled {label}: add one, and run apt-get update")
    return found[0]


class Apt:
    """The index of one suite: its packages for `arch`, or its sources if `arch` is "source"."""

    def __init__(self, suite, arch):
        self.suite, self.arch = suite, arch
        self.state = once(f"apt/{suite}-{arch}", self._update)

    def get(self, *arguments, cwd=None):
        return run("apt-get", *self._options(self.state), "-qq", *arguments, cwd=cwd)

    def query(self, *arguments):
        return run("apt-cache", *self._options(self.state), *arguments)

    def download(self, packages, into, depends):
        if depends:
            planned = self.get("install", "--simulate", "--no-install-recommends", *packages).splitlines()
            packages = [line.split()[1] for line in planned if line.startswith("Inst ")]
        self.get("download", *packages, cwd=into)
        return sorted(Path(into).glob("*.deb"))

    def _update(self, state):
        kind = "deb-src" if self.arch == "source" else "deb"
        (state / "sources.list").write_text(f"{kind} [signed-by={KEYRING}] {mirror(self.suite)} {self.suite} main\n")
        (state / "lists/partial").mkdir(parents=True)
        run("apt-get", *self._options(state), "-qq", "--error-on=any", "update")

    def _options(self, state):
        settings = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::Etc::Preferences": "-",
            "Dir::Etc::PreferencesParts": "-",
            "Dir::State": state,
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": os.devnull,
            "Dir::Cache": state,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Debug::NoLocking": "true",
        }
        if self.arch != "source":
            settings |= {"APT::Architecture": self.arch, "APT::Architectures": self.arch}
        return [f"-o{name}={value}" for name, value in settings.items()]
