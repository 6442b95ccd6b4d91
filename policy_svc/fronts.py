"""The package by whose link a program is usually run: gcc, for x86_64-linux-gnu-gcc-12 of gcc-12.

Only real paths are recorded, and without the link a fresh installation could not run the same command.
"""

import contextlib
import os
from functools import cached_property

from cagework_core.errors import BadInput
from cagework_core.paths import parent
from policy_svc.clean_room import links_in
from policy_svc.providers.provider import Dependency
from policy_svc.setting import Setting


class Fronts:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    def of(self, path: bytes, owner: str) -> str:
        """The owner itself, unless a package that depends on it has such a link. Of several, the smallest."""
        if not parent(path).endswith(b"/bin") or not (packages := self._setting.packages):
            return owner
        name, sizes = os.path.basename(path), {}
        # golang-go has go, for /usr/lib/go-1.19/bin/go, and pkgconf has pkg-config, for pkgconf.
        for link in (link for each, bare, link in self._programs if each in name or bare.startswith(name)):
            with contextlib.suppress(BadInput):
                if link != path and self._setting.root.resolve(link).real == path:
                    for front in packages.owners(link):
                        brought = [package.name for package in packages.close([Dependency(front)], self._have)]
                        if front != owner and owner in brought:
                            sizes[front] = len(brought)
        return min(sorted(sizes), key=sizes.__getitem__, default=owner)

    @cached_property
    def _have(self) -> list[str]:
        closure = (*self._setting.base_packages, *self._setting.dependencies)
        return [dependency.name for dependency in closure if not dependency.tree]

    @cached_property
    def _programs(self) -> list[tuple[bytes, bytes, bytes]]:
        """Each link's name, without its hyphens too, and its path."""
        fs = self._setting.root
        named = ((os.path.basename(link), link) for link in links_in(fs, fs.resolve(b"/usr/bin").real))
        return [(name, name.replace(b"-", b""), link) for name, link in named]
