"""The packages of a root that dpkg manages."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from cagework_core.errors import BadInput
from cagework_core.paths import join
from cagework_core.text import show
from policy_svc import cache
from policy_svc.memory import remembered
from policy_svc.providers.packages import Need, Packages

STATUS = b"/var/lib/dpkg/status"
_FORMAT = 1
# What a package's scripts make on every system, and its list leaves out.
_GENERATED = {
    "base-files": [b"/etc/profile"],
    "ca-certificates": [b"/etc/ssl/certs/ca-certificates.crt"],
    "libc-bin": [b"/etc/ld.so.cache"],
    "locales": [b"/usr/lib/locale/locale-archive"],
    "tzdata": [b"/etc/timezone"],
}


class Installed(NamedTuple):
    arch: str
    version: str
    multi_arch: str
    essential: bool


# A name, and who has or provides it in which version. Packages of another architecture are called NAME:ARCH.
Offers = dict[str, list[tuple[str, str]]]


class Status(NamedTuple):
    native: str
    packages: dict[str, tuple[str, str, str, bool]]  # The fields of `Installed`.
    offers: Offers
    needs: dict[str, list[Need]]


class Dpkg(Packages):
    install_command = "apt-get install"

    @cached_property
    def status(self) -> Status:
        def derive(watch: cache.Watch) -> tuple[object, ...]:
            from policy_svc.providers.dpkg_status import parse_status

            return tuple(parse_status(self.read(STATUS, watch) or b"", show(join(self.fs.root, STATUS))))

        return Status._make(remembered(("dpkg", _FORMAT, self.fs.root), derive))

    @property
    def needs(self) -> Mapping[str, Sequence[Need]]:
        return self.status.needs

    def essential(self) -> list[str]:
        packages = self.status.packages
        return [name for name in packages if Installed(*packages[name]).essential and ":" not in name]

    def candidates(self, name: str) -> Sequence[str]:
        name, _, arch = name.partition(":")
        if arch not in ("", "any", "native", "all", self.status.native):
            return [key for key, _ in self.status.offers.get(name, ()) if key.endswith(f":{arch}")]
        return [key for key, _ in self.status.offers.get(name, ()) if ":" not in key]

    def preferred(self, need: Need) -> str | None:
        """With both mawk and gawk installed, `awk` means the one that the alternatives system runs."""
        name, candidates = need
        if name in candidates or len(candidates) == 1:
            return None
        found = self.fs.resolve(b"/etc/alternatives/" + os.fsencode(name))
        if not found.mode:
            return None
        for package, paths in self.listings(candidates, lambda _: None):
            named = (path for path in paths if os.path.basename(path) == os.path.basename(found.real))
            if any(self.fs.resolve(path).real == found.real for path in named):
                return package
        return None

    def listings(self, packages: Iterable[str] | None, watch: cache.Watch) -> Iterator[tuple[str, list[bytes]]]:
        watch(self.fs.resolve(STATUS).host)
        status = Dpkg(self.fs).status if packages is None else self.status  # Read after the watch began.
        lines = (self.read(b"/var/lib/dpkg/diversions", watch) or b"").split(b"\n")
        diversions = {path: (to, by) for path, to, by in zip(lines[::3], lines[1::3], lines[2::3], strict=False)}
        for package in status.packages if packages is None else packages:
            name = package.partition(":")[0]
            installed = Installed(*status.packages[package])
            stem = f"{name}:{installed.arch}" if installed.multi_arch == "same" else name
            listing = self.read(os.fsencode(f"/var/lib/dpkg/info/{stem}.list"), watch)
            if listing is None and packages is not None:
                raise BadInput(f"{show(package)} is installed, but dpkg has no list of its files. Install it again.")
            paths = [path for path in (listing or b"").split(b"\n") if path.startswith(b"/") and path != b"/."]
            if not diversions.keys().isdisjoint(paths):
                moved = {path: to for path, (to, by) in diversions.items() if by != os.fsencode(name)}
                paths = [moved.get(path, path) for path in paths]
            yield package, paths + _GENERATED.get(name, [])
